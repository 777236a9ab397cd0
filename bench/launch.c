// The host's costs: a launch, a chain and a graph, each beside the bare driver doing the same.
//
// The two sides of a comparison take turns, and each figure is the median of its turns. The bare
// side launches the very function, parameters and attributes that the runtime prepared, all made
// ready before the clock starts.
#include "device/cuda/context.h"
#include "launch.tile.h"
#include "runtime/schedule/op.h"

#include <stdio.h>
#include <stdlib.h>
#include <tegula/tegula.h>
#include <time.h>

enum {
    LAUNCHES = 512, // few enough for the driver's queue, so that the host never waits for the GPU
    TURNS = 101,
    ELEMENTS = 1024,
};

static tg_device device;
static tg_tensor x, y, z, wholes[3];
static tg_graph graph;

static struct {
    struct cuda_kernel_call call;
    struct cuda_launch_attribute attributes[2];
    struct cuda_launch launch;
    void *stream, *executable;
} bare;

static void require(tg_status status)
{
    if (status != TG_OK) {
        (void)fprintf(stderr, "%s\n", tg_error());
        exit(1);
    }
}

static double microseconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return 1e6 * (double)now.tv_sec + 1e-3 * (double)now.tv_nsec;
}

static tg_op launch(void)
{
    return accumulate(tg_mut(z), x, y);
}

static tg_op chain(void)
{
    tg_op op = launch();
    for (int i = 1; i < LAUNCHES; i++)
        op = tg_then(op, launch());
    return op;
}

static int bare_launch(void)
{
    const struct cuda_kernel_node *kernel = &bare.call.node;
    if (bare.launch.attribute_count > 0)
        return cuda_driver.cuLaunchKernelEx(&bare.launch, kernel->function, kernel->parameters,
                                            NULL);
    return cuda_driver.cuLaunchKernel(kernel->function, kernel->grid[0], 1, 1, kernel->block[0], 1,
                                      1, kernel->shared_bytes, bare.stream, kernel->parameters,
                                      NULL);
}

// Each of these gives the microseconds that LAUNCHES launches took.

static double bare_launches_after(void (*extra)(void))
{
    int result = CUDA_OK;
    double start = microseconds();
    for (int i = 0; i < LAUNCHES && result == CUDA_OK; i++) {
        if (extra)
            extra();
        result = bare_launch();
    }
    double spent = microseconds() - start;
    require(cuda_status(result, "cuLaunchKernel"));
    require(CUDA(cuStreamSynchronize, bare.stream));
    return spent;
}

static double bare_launches(void)
{
    return bare_launches_after(NULL);
}

// The parts of a launch's cost are timed between real launches, which leave the caches cold.

static void make_op(void)
{
    tg_release(launch());
}

static void make_and_check_op(void)
{
    struct object *object;
    require(op_take_object(launch(), &object));
    require(node_prepare(node_of(object)));
    object_release(object);
}

static void ask_for_context(void)
{
    void *context;
    cuda_driver.cuCtxGetCurrent(&context);
}

static double launches_with_making(void)
{
    return bare_launches_after(make_op);
}

static double launches_with_checking(void)
{
    return bare_launches_after(make_and_check_op);
}

static double launches_with_context(void)
{
    return bare_launches_after(ask_for_context);
}

static double submitted_launches(void)
{
    double start = microseconds();
    for (int i = 0; i < LAUNCHES; i++)
        require(tg_submit(launch()));
    double spent = microseconds() - start;
    require(tg_device_sync(device));
    return spent;
}

static double launches_on(tg_tensor (*sets)[3])
{
    double start = microseconds();
    for (int i = 0; i < LAUNCHES; i++)
        require(tg_submit(accumulate(tg_mut(sets[i][0]), sets[i][1], sets[i][2])));
    double spent = microseconds() - start;
    require(tg_device_sync(device));
    for (int i = 0; i < LAUNCHES; i++)
        for (int k = 0; k < 3; k++)
            tg_release(sets[i][k]);
    return spent;
}

// Each launch gets three views that no launch has seen, of `stretch` more elements than the last.
static double launches_on_new_views(int stretch)
{
    static tg_tensor sets[LAUNCHES][3];
    for (int64_t i = 0; i < LAUNCHES; i++)
        for (int k = 0; k < 3; k++)
            sets[i][k] = tg_slice(wholes[k], 0, 16 * i, 16 * i + ELEMENTS + stretch * i);
    return launches_on(sets);
}

static double launches_on_new_tensors(void)
{
    return launches_on_new_views(0);
}

// No launch repeats a recent one, so each makes all its checks.
static double launches_on_new_shapes(void)
{
    return launches_on_new_views(16);
}

static double sync_chain(void)
{
    double start = microseconds();
    require(tg_sync(chain()));
    return microseconds() - start;
}

static double async_chain(void)
{
    double start = microseconds();
    tg_future future = tg_async(chain());
    require(tg_wait(future));
    tg_release(future);
    return microseconds() - start;
}

static double future_for_each(void)
{
    tg_future last = {0};
    double start = microseconds();
    for (int i = 0; i < LAUNCHES; i++) {
        tg_release(last);
        last = tg_async(launch());
    }
    require(tg_wait(last));
    tg_release(last);
    return microseconds() - start;
}

static double bare_graph(void)
{
    double start = microseconds();
    require(CUDA(cuGraphLaunch, bare.executable, bare.stream));
    require(CUDA(cuStreamSynchronize, bare.stream));
    return microseconds() - start;
}

static double replayed_graph(void)
{
    double start = microseconds();
    require(tg_sync(tg_replay(graph)));
    return microseconds() - start;
}

static int compare_times(const void *one, const void *other)
{
    return (*(const double *)one > *(const double *)other) -
           (*(const double *)one < *(const double *)other);
}

static void compare(const char *name, double (*ours)(void), const char *peer_name,
                    double (*peer)(void))
{
    double times[2][TURNS];
    for (int turn = 0; turn < TURNS; turn++) {
        times[0][turn] = ours() / LAUNCHES;
        times[1][turn] = peer() / LAUNCHES;
    }
    qsort(times[0], TURNS, sizeof(double), compare_times);
    qsort(times[1], TURNS, sizeof(double), compare_times);
    double our_time = times[0][TURNS / 2];
    double peer_time = times[1][TURNS / 2];
    printf("%-24s %6.3f   %-20s %6.3f   %+6.3f  %+6.1f%%\n", name, our_time, peer_name, peer_time,
           our_time - peer_time, 100 * (our_time / peer_time - 1));
}

// The op must outlive the bare launches, which point into its frame.
static struct op *prepare_bare_driver(void)
{
    struct op *op;
    require(op_take(launch(), &op));
    require(node_prepare(op->nodes[0]));
    require(CUDA(cuCtxSetCurrent, op->nodes[0]->device->info.context));
    require(CUDA(cuStreamCreate, &bare.stream, CUDA_STREAM_NON_BLOCKING));
    const struct command *command = &op->nodes[0]->command;
    require(cuda_kernel_call(command, &bare.call));
    bare.launch =
        cuda_kernel_configure(command->kernel.code, bare.call.node.grid[0], bare.attributes);
    bare.launch.stream = bare.stream;

    // Capturing gives the graph the same overlap as the launches.
    void *built = NULL;
    require(CUDA(cuStreamBeginCapture_v2, bare.stream, CUDA_CAPTURE_RELAXED));
    for (int i = 0; i < LAUNCHES; i++)
        require(cuda_status(bare_launch(), "cuLaunchKernel"));
    require(CUDA(cuStreamEndCapture, bare.stream, &built));
    require(CUDA(cuGraphInstantiateWithFlags, &bare.executable, built, 0));
    require(CUDA(cuGraphDestroy, built));
    return op;
}

int main(void)
{
    tg_device_info info;
    device = tg_device_default();
    require(tg_device_describe(device, &info));
    x = tg_ones(TG_F32, TG_SHAPE(ELEMENTS));
    y = tg_ones(TG_F32, TG_SHAPE(ELEMENTS));
    z = tg_zeros(TG_F32, TG_SHAPE(ELEMENTS));
    for (int k = 0; k < 3; k++)
        wholes[k] = tg_zeros(TG_F32, TG_SHAPE(ELEMENTS + 32 * LAUNCHES));
    graph = tg_capture(chain());
    require(tg_sync(tg_replay(graph)));

    printf("%s: microseconds for each of %d launches\n", info.name, LAUNCHES);
    if (info.is_cuda) {
        struct op *op = prepare_bare_driver();
        const char *peer = bare.launch.attribute_count > 0 ? "cuLaunchKernelEx" : "cuLaunchKernel";
        compare("tg_submit", submitted_launches, peer, bare_launches);
        compare("  only making the op", launches_with_making, peer, bare_launches);
        compare("  making and checking it", launches_with_checking, peer, bare_launches);
        compare("  finding the context", launches_with_context, peer, bare_launches);
        compare("tg_submit, new tensors", launches_on_new_tensors, peer, bare_launches);
        compare("tg_submit, new shapes", launches_on_new_shapes, peer, bare_launches);
        compare("tg_replay", replayed_graph, "the driver's graph", bare_graph);
        op_release(op);
    }
    compare("tg_async of a chain", async_chain, "tg_sync of a chain", sync_chain);
    compare("tg_async of each launch", future_for_each, "tg_sync of a chain", sync_chain);
    compare("tg_replay", replayed_graph, "tg_sync of a chain", sync_chain);

    tg_release(graph);
    tg_release(x);
    tg_release(y);
    tg_release(z);
    for (int k = 0; k < 3; k++)
        tg_release(wholes[k]);
    return 0;
}
