// What the parts of the CUDA device share: its context, and the arguments of its commands.
#ifndef TEGULA_DEVICE_CUDA_CONTEXT_H
#define TEGULA_DEVICE_CUDA_CONTEXT_H

#include "device/cuda/driver.h"
#include "device/device.h"

// Makes the device's context current; context_leave restores the caller's own, and gives `status`.
tg_status context_enter(const struct device *device, bool *pushed);
tg_status context_leave(bool pushed, tg_status status);

// Returns the status of `call`, made in the device's context.
#define RETURN_IN_CONTEXT(device, call)        \
    do {                                       \
        bool pushed;                           \
        TRY(context_enter((device), &pushed)); \
        return context_leave(pushed, (call));  \
    } while (0)

// Also points `parameters`, which has room for DEVICE_MAX_SLOTS, at the kernel's slots.
static inline struct cuda_kernel_node cuda_kernel_node(const struct command *command,
                                                       void **parameters)
{
    const struct device_code *code = command->kernel.code;
    for (int i = 0; i < code->slot_count; i++)
        parameters[i] = &command->kernel.frame[code->slots[i]];
    return (struct cuda_kernel_node){
        .function = code->function,
        .grid = {command->kernel.blocks, 1, 1},
        .block = {code->threads, 1, 1},
        .shared_bytes = code->shared_bytes,
        .parameters = parameters,
    };
}

// What the driver calls for a COMMAND_HOST.
void cuda_run_host_command(void *command);

tg_status cuda_graph_create(struct device *device, int node_count, struct device_graph **created);
tg_status cuda_graph_add(struct device_graph *graph, const struct command *command,
                         const int *after, int after_count);
tg_status cuda_graph_finish(struct device_graph *graph);
tg_status cuda_graph_update(struct device_graph *graph, int node, const struct command *command);
tg_status cuda_graph_launch(struct device_graph *graph, struct device_stream *stream);
void cuda_graph_destroy(struct device_graph *graph);

#endif
