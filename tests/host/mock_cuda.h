// What a test can ask of the mock driver, beyond the driver's own functions.
#ifndef TESTS_HOST_MOCK_CUDA_H
#define TESTS_HOST_MOCK_CUDA_H

#include <stdatomic.h>
#include <stdint.h>

// A mock cubin is one of these. Each of its parameters has 64 bits.
struct mock_cubin {
    void (*run)(const uint64_t *parameters, unsigned blocks);
    int parameter_count;
};

// The driver exports one, as `mock_state`.
struct mock_state {
    atomic_long allocations, modules, graphs, events; // that are live
    atomic_long calls;                                // that queue or ask for anything
    atomic_int fault;                                 // if set, what every such call gives
};

enum { MOCK_GPUS = 2, MOCK_MEMORY = 256 << 20, MOCK_MAX_PARAMETERS = 8 };

#endif
