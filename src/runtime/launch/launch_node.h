// What a launch holds, for the files that make, modify, bind and remember it.
//
// Access i is parameter i. Only what comes before `grid` starts zeroed.
#ifndef TEGULA_RUNTIME_LAUNCH_LAUNCH_NODE_H
#define TEGULA_RUNTIME_LAUNCH_LAUNCH_NODE_H

#include "runtime/cache/variants.h"
#include "runtime/launch/bind.h"
#include "runtime/launch/launch.h"

enum { MAX_HINT_SETTINGS = 16 };

// An argument, but for its tensor.
struct stored_argument {
    tg_argument_kind kind;
    tg_dtype dtype; // of a placeholder
    bool has_piece;
    uint64_t bits;  // a scalar, as tg_argument holds it
    tg_shape shape; // a partition's piece, or a placeholder's
};

struct launch {
    struct node node;
    struct loaded_kernel *kernel; // holds a reference to its owner
    struct compiled *compiled;    // by the last `prepare` of this node, or of its original
    launch_adapter *adapter;
    uint32_t flags;
    bool has_grid, has_placeholder;
    uint8_t hint_count;
    tg_shape grid;
    struct hint_setting hints[MAX_HINT_SETTINGS];
    struct stored_argument given[]; // one for each parameter; then the generics, then the frame
};

static inline int64_t *generics_of(struct launch *launch)
{
    return (int64_t *)(void *)&launch->given[launch->kernel->kernel->parameter_count];
}

static inline uint64_t *frame_of(struct launch *launch)
{
    return (uint64_t *)&generics_of(launch)[launch->kernel->kernel->generic_count];
}

// Makes every check but that of overlap, compiles if need be, and sets the command and the plan.
tg_status launch_bind(struct launch *launch);

#endif
