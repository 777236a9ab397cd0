// CUDA graphs, built node by node. A foreign call is captured from a stream, as a child graph.
#include "device/cuda/context.h"

struct device_graph {
    struct device *device;
    void *graph, *executable;
    void *capture_stream; // made for the first foreign call
    int node_count;
    void **after;  // room for one node's predecessors
    void *nodes[]; // followed by that room
};

static tg_status create(struct device_graph *graph)
{
    RETURN_IN_CONTEXT(graph->device, CUDA(cuGraphCreate, &graph->graph, 0));
}

tg_status cuda_graph_create(struct device *device, int node_count, struct device_graph **created)
{
    struct device_graph *graph =
        memory_allocate(sizeof *graph + 2 * (size_t)node_count * sizeof(void *));
    if (!graph)
        return FAIL_OUT_OF_MEMORY();
    graph->device = device;
    graph->after = graph->nodes + node_count;
    tg_status status = create(graph);
    if (status == TG_OK)
        *created = graph;
    else
        memory_free(graph);
    return status;
}

static struct cuda_copy_node copy_node(const struct command *command)
{
    return (struct cuda_copy_node){
        .from = {.memory_type = CUDA_MEMORY_UNIFIED, .address = command->copy.from},
        .to = {.memory_type = CUDA_MEMORY_UNIFIED, .address = command->copy.to},
        .width = command->copy.size,
        .height = 1,
        .depth = 1,
    };
}

static struct cuda_fill_node fill_node(const struct command *command)
{
    bool is_dense = command->fill.pitch == command->fill.width;
    return (struct cuda_fill_node){
        .to = command->fill.to,
        .pitch = is_dense ? 0 : command->fill.pitch,
        .value = command->fill.pattern,
        .element_size = command->fill.width,
        .width = is_dense ? command->fill.count : 1,
        .height = is_dense ? 1 : command->fill.count,
    };
}

static tg_status capture(struct device_graph *graph, const struct command *command, void **child)
{
    if (!graph->capture_stream)
        TRY(CUDA(cuStreamCreate, &graph->capture_stream, CUDA_STREAM_NON_BLOCKING));
    TRY(CUDA(cuStreamBeginCapture_v2, graph->capture_stream, CUDA_CAPTURE_RELAXED));
    tg_status status = command->call.function(command->call.data, graph->capture_stream);
    int ended = cuda_driver.cuStreamEndCapture(graph->capture_stream, child);
    return status != TG_OK ? status : cuda_status(ended, "the capture of a foreign call");
}

// Adds the node after `count` others; or, once the graph is finished, updates it.
#define PLACE(add, update, ...)                                              \
    (graph->executable ? CUDA(update, graph->executable, *node, __VA_ARGS__) \
                       : CUDA(add, node, graph->graph, after, count, __VA_ARGS__))

static tg_status place_node(struct device_graph *graph, const struct command *command, void **node,
                            size_t count)
{
    void *const *after = count > 0 ? graph->after : NULL;
    void *context = graph->device->info.context;
    switch (command->kind) {
    case COMMAND_KERNEL: {
        void *parameters[DEVICE_MAX_SLOTS];
        struct cuda_kernel_node kernel = cuda_kernel_node(command, parameters);
        return PLACE(cuGraphAddKernelNode_v2, cuGraphExecKernelNodeSetParams_v2, &kernel);
    }
    case COMMAND_COPY: {
        struct cuda_copy_node copy = copy_node(command);
        return PLACE(cuGraphAddMemcpyNode, cuGraphExecMemcpyNodeSetParams, &copy, context);
    }
    case COMMAND_FILL: {
        struct cuda_fill_node fill = fill_node(command);
        return PLACE(cuGraphAddMemsetNode, cuGraphExecMemsetNodeSetParams, &fill, context);
    }
    case COMMAND_HOST: {
        struct cuda_host_node host = {cuda_run_host_command, (void *)command};
        return PLACE(cuGraphAddHostNode, cuGraphExecHostNodeSetParams, &host);
    }
    case COMMAND_FOREIGN: {
        void *child = NULL;
        tg_status status = capture(graph, command, &child);
        if (status == TG_OK)
            status = PLACE(cuGraphAddChildGraphNode, cuGraphExecChildGraphNodeSetParams, child);
        if (child)
            cuda_driver.cuGraphDestroy(child); // the driver has made its own copy
        return status;
    }
    default:
        return graph->executable ? TG_OK
                                 : CUDA(cuGraphAddEmptyNode, node, graph->graph, after, count);
    }
}

tg_status cuda_graph_add(struct device_graph *graph, const struct command *command,
                         const int *after, int after_count)
{
    for (int i = 0; i < after_count; i++)
        graph->after[i] = graph->nodes[after[i]];
    void **node = &graph->nodes[graph->node_count++];
    RETURN_IN_CONTEXT(graph->device, place_node(graph, command, node, (size_t)after_count));
}

tg_status cuda_graph_finish(struct device_graph *graph)
{
    RETURN_IN_CONTEXT(graph->device,
                      CUDA(cuGraphInstantiateWithFlags, &graph->executable, graph->graph, 0));
}

tg_status cuda_graph_update(struct device_graph *graph, int node, const struct command *command)
{
    RETURN_IN_CONTEXT(graph->device, place_node(graph, command, &graph->nodes[node], 0));
}

tg_status cuda_graph_launch(struct device_graph *graph, struct device_stream *stream)
{
    RETURN_IN_CONTEXT(graph->device, CUDA(cuGraphLaunch, graph->executable, stream));
}

void cuda_graph_destroy(struct device_graph *graph)
{
    bool pushed;
    if (context_enter(graph->device, &pushed) == TG_OK) {
        if (graph->executable)
            cuda_driver.cuGraphExecDestroy(graph->executable);
        if (graph->capture_stream)
            cuda_driver.cuStreamDestroy_v2(graph->capture_stream);
        cuda_driver.cuGraphDestroy(graph->graph);
        context_leave(pushed, TG_OK);
    }
    memory_free(graph);
}
