// CUDA graphs, built node by node. A foreign call is captured from a stream, as a child graph.
#include "device/cuda/context.h"

struct device_graph {
    struct device *device;
    void *graph, *executable;
    void *capture_stream; // made for the first foreign call
    int node_count;
    void **after;    // room for one node's predecessors
    bool *is_kernel; // for each node
    void *nodes[];   // followed by those two
};

static tg_status create(struct device_graph *graph)
{
    RETURN_IN_CONTEXT(graph->device, CUDA(cuGraphCreate, &graph->graph, 0));
}

tg_status cuda_graph_create(struct device *device, int node_count, struct device_graph **created)
{
    struct device_graph *graph =
        memory_allocate(sizeof *graph + (size_t)node_count * (2 * sizeof(void *) + sizeof(bool)));
    if (!graph)
        return FAIL_OUT_OF_MEMORY();
    graph->device = device;
    graph->after = graph->nodes + node_count;
    graph->is_kernel = (bool *)(graph->after + node_count);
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
        struct cuda_kernel_call call;
        TRY(cuda_kernel_call(command, &call));
        return PLACE(cuGraphAddKernelNode_v2, cuGraphExecKernelNodeSetParams_v2, &call.node);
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

// A kernel that overlaps waits for its predecessors itself, so it may start once those that are
// kernels allow it. It ends after them, so the edges that others imply still hold.
static tg_status add_node(struct device_graph *graph, const struct command *command,
                          const int *after, int after_count)
{
    static const struct cuda_edge early = {.from_port = CUDA_EDGE_PROGRAMMATIC,
                                           .type = CUDA_EDGE_PROGRAMMATIC};
    const struct device_code *code = command->kind == COMMAND_KERNEL ? command->kernel.code : NULL;
    bool overlaps = code && code->launch.overlaps && cuda_driver.cuGraphAddDependencies_v2;
    size_t plain = 0;
    for (int i = 0; i < after_count; i++)
        if (!overlaps || !graph->is_kernel[after[i]])
            graph->after[plain++] = graph->nodes[after[i]];
    graph->is_kernel[graph->node_count] = code != NULL;
    void **node = &graph->nodes[graph->node_count++];
    TRY(place_node(graph, command, node, plain));
    if (code && code->launch.cluster > 1) {
        struct cuda_launch_attribute cluster = cuda_cluster_of(code);
        TRY(CUDA(cuGraphKernelNodeSetAttribute, *node, cluster.id, cluster.values));
    }
    for (int i = 0; overlaps && i < after_count; i++)
        if (graph->is_kernel[after[i]])
            TRY(CUDA(cuGraphAddDependencies_v2, graph->graph, &graph->nodes[after[i]], node, &early,
                     1));
    return TG_OK;
}

tg_status cuda_graph_add(struct device_graph *graph, const struct command *command,
                         const int *after, int after_count)
{
    RETURN_IN_CONTEXT(graph->device, add_node(graph, command, after, after_count));
}

tg_status cuda_graph_finish(struct device_graph *graph)
{
    RETURN_IN_CONTEXT(graph->device,
                      CUDA(cuGraphInstantiateWithFlags, &graph->executable, graph->graph, 0));
}

// CUDA 12.0 updates only 1-D memset nodes, and later drivers may refuse one that changes its size.
bool cuda_graph_can_update(const struct command *before, const struct command *after)
{
    return after->kind != COMMAND_FILL ||
           (after->fill.pitch == after->fill.width && after->fill.count == before->fill.count);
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
