// A kernel's recent launches. Tensors never change, so a launch that repeats one of them, with the
// same tensors, scalars and modifiers, has passed its checks already. Any thread may call this.
#ifndef TEGULA_RUNTIME_REPEATS_H
#define TEGULA_RUNTIME_REPEATS_H

#include "runtime/node.h"

enum { REPEAT_PLACES = 32 };

struct repeats { // starts zeroed
    struct spin_lock lock;
    struct repeat *places[REPEAT_PLACES];
};

// A launch, in sizes that are the same for all those of one kernel.
struct launch_image {
    struct node *node;
    const void *request; // all that was asked for, but the tensors
    size_t request_size;
    uint64_t *frame;
    size_t frame_size; // in bytes
};

// If the launch is a repeat, sets its command and its frame, and gives its compilation; else NULL.
struct compiled *repeats_find(struct repeats *repeats, const struct launch_image *launch);

// Remembers a launch that was just prepared, if there is memory for it.
void repeats_add(struct repeats *repeats, const struct launch_image *launch,
                 struct compiled *compiled);

void repeats_release(struct repeats *repeats);

#endif
