// Runs a decoded PTX kernel on the host's memory.
#ifndef TESTS_SIMULATOR_SIMULATOR_H
#define TESTS_SIMULATOR_SIMULATOR_H

#include "program.h"

// The driver's numbers for what stopped a kernel.
enum fault {
    NO_FAULT = 0,
    ILLEGAL_ADDRESS = 700,
    DEADLOCK = 702,
    ILLEGAL_INSTRUCTION = 715,
    MISALIGNED_ADDRESS = 716,
    LAUNCH_FAILED = 719, // a trap, a race or a hazard
};

struct range {
    uint64_t start, size;
};

struct launch {
    const struct kernel *entry;
    unsigned grid[3], threads, cluster, shared_bytes; // blocks and clusters have one dimension
    const uint8_t *parameters;
    struct range (*allocation_at)(uint64_t address); // of size 0 if there is none
    uint64_t seed;
};

enum { REPORT_BYTES = 8192 };

// After a fault, `report` says what happened and where.
enum fault simulate(const struct launch *launch, char report[REPORT_BYTES]);

#endif
