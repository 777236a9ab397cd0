// Each launch has one place, by the serial numbers of its tensors, and displaces what was there.
#include "runtime/repeats.h"

#include "base/memory.h"

#include <string.h>

struct repeat {
    const struct device *device;
    struct compiled *compiled;
    struct command command;
    uint64_t serials[]; // one for each access; then the request, then the frame
};

static uint64_t serial_of(const struct access *access)
{
    return access->tensor ? access->tensor->serial : 0;
}

static struct repeat **place_of(struct repeats *repeats, const struct node *node)
{
    uint64_t mixed = 0;
    for (int i = 0; i < node->access_count; i++)
        mixed = (mixed + serial_of(&node->accesses[i])) * 0x9e3779b97f4a7c15;
    return &repeats->places[(mixed >> 32) % REPEAT_PLACES];
}

static char *request_of(struct repeat *repeat, const struct node *node)
{
    return (char *)&repeat->serials[node->access_count];
}

static bool matches(struct repeat *repeat, const struct launch_image *launch)
{
    const struct node *node = launch->node;
    for (int i = 0; i < node->access_count; i++)
        if (repeat->serials[i] != serial_of(&node->accesses[i]))
            return false;
    return repeat->device == node->device &&
           memcmp(request_of(repeat, node), launch->request, launch->request_size) == 0;
}

struct compiled *repeats_find(struct repeats *repeats, const struct launch_image *launch)
{
    struct node *node = launch->node;
    struct repeat **place = place_of(repeats, node);
    struct compiled *compiled = NULL;
    spin_lock(&repeats->lock);
    if (*place && matches(*place, launch)) {
        compiled = (*place)->compiled;
        node->command = (*place)->command;
        node->command.kernel.frame = launch->frame;
        memcpy(launch->frame, request_of(*place, node) + launch->request_size, launch->frame_size);
    }
    spin_unlock(&repeats->lock);
    return compiled;
}

void repeats_add(struct repeats *repeats, const struct launch_image *launch,
                 struct compiled *compiled)
{
    const struct node *node = launch->node;
    struct repeat **place = place_of(repeats, node);
    spin_lock(&repeats->lock);
    if (!*place)
        *place = memory_allocate(sizeof **place + (size_t)node->access_count * sizeof(uint64_t) +
                                 launch->request_size + launch->frame_size);
    struct repeat *repeat = *place;
    if (repeat) {
        repeat->device = node->device;
        repeat->compiled = compiled;
        repeat->command = node->command;
        for (int i = 0; i < node->access_count; i++)
            repeat->serials[i] = serial_of(&node->accesses[i]);
        memcpy(request_of(repeat, node), launch->request, launch->request_size);
        memcpy(request_of(repeat, node) + launch->request_size, launch->frame, launch->frame_size);
    }
    spin_unlock(&repeats->lock);
}

void repeats_release(struct repeats *repeats)
{
    for (int i = 0; i < REPEAT_PLACES; i++)
        memory_free(repeats->places[i]);
}
