// A compiled kernel: what a back end makes and a device runs.
//
// A launch is a line of 1 to IMAGE_MAX_BLOCKS blocks and a frame: an array of 64-bit slots, each
// holding one parameter in its low bits.
#ifndef TEGULA_BASE_IMAGE_H
#define TEGULA_BASE_IMAGE_H

#include "base/buffer.h"

enum { IMAGE_MAX_BLOCKS = (1 << 24) - 1 }; // Tile IR's block ids are unreliable beyond this

struct host_launch {
    const uint64_t *frame;
    uint32_t block_count;
    void *state; // the code's own, from `begin` to `end`; starts NULL
};

// Code for the host's processor. It is immutable: any number of launches may run it at once.
struct host_code {
    size_t scratch_size; // what `run` needs for each thread, aligned to 64 and not initialised
    bool serial;         // blocks must run on one thread, in order
    // Optional, around each launch. If `begin` fails nothing runs; `end` gives the launch's status.
    tg_status (*begin)(const struct host_code *code, struct host_launch *launch);
    tg_status (*end)(const struct host_code *code, struct host_launch *launch);
    void (*run)(const struct host_code *code, const struct host_launch *launch,
                uint32_t first_block, uint32_t count, void *scratch);
    void (*destroy)(struct host_code *code);
};

#define IMAGE_ENTRY_PREFIX "tile_" // a cubin's entry is this, then the kernel's name

struct image {
    struct host_code *host; // for a CPU; or else
    struct buffer cubin;   // for a GPU: a cubin or PTX, which takes the plan's slots, then its maps
    uint32_t threads;      // the block size to launch it with, unless the plan gives one
    uint32_t shared_bytes; // and its dynamic shared memory
};

void image_release(struct image *image);

#endif
