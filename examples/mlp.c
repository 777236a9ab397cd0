// Trains a two-layer perceptron, data-parallel: each device holds the weights and a share of the
// batch, and an all-reduce sums their gradients. GPUs use NCCL for that; CPU devices use copies.
//
//   example_mlp [cpu]
#ifdef __TEGULA__
// clang-format off
constexpr int B = 32;

// The backward pass gives these kernels transposed views, so no data moves for it.
auto product(auto a, auto b, int m, int n)
{
    f32 acc[B][B] = 0;
    for (int k = 0; k < extent(a, 1); k += B)
        acc = mma(a[m : B][k : B], b[k : B][n : B], acc);
    return acc;
}

kernel void linear(mut f32 c[M][N] at [m : B][n : B], const f32 a[M][K], const f32 b[K][N])
{
    c[m : B][n : B] = product(a, b, m, n);
}

kernel void linear_relu(mut f32 c[M][N] at [m : B][n : B], const f32 a[M][K], const f32 b[K][N])
{
    c[m : B][n : B] = max(product(a, b, m, n), 0);
}

kernel void linear_error(mut f32 c[M][N] at [m : B][n : B], const f32 a[M][K], const f32 b[K][N],
                         const f32 target[M][N])
{
    c[m : B][n : B] = product(a, b, m, n) - target[m : B][n : B];
}

kernel void linear_gated(mut f32 c[M][N] at [m : B][n : B], const f32 a[M][K], const f32 b[K][N],
                         const f32 gate[M][N])
{
    c[m : B][n : B] = gate[m : B][n : B] > 0 ? product(a, b, m, n) : 0;
}

kernel void add_scaled(mut f32 y[L][M][N] at [l][m : B][n : B], const f32 x[L][M][N], f32 factor)
{
    y[l][m : B][n : B] += factor * x[l][m : B][n : B];
}
// clang-format on
#else
#include "library.h"
#include "mlp.tile.h"

#include <math.h>

enum { WIDTH = 32, BATCH = 840, STEPS = 30, MAX_RANKS = 8, CPU_RANKS = 3 }; // 1 to 8 divide 840
enum { WEIGHT_COUNT = 2 * WIDTH * WIDTH, NCCL_FLOAT = 7, NCCL_SUM = 0 };

// One device's part.
struct rank {
    tg_device device;
    tg_stream stream;
    void *communicator;
    tg_tensor weights, gradient, total;    // [2][WIDTH][WIDTH]: both layers
    tg_tensor input, hidden, error, blame; // [rows][WIDTH]
};

static struct {
    int (*init_all)(void **communicators, int count, const int *devices);
    int (*destroy)(void *communicator);
    int (*group_start)(void);
    int (*group_end)(void);
    int (*all_reduce)(const void *from, void *to, size_t count, int type, int operation,
                      void *communicator, void *stream);
} nccl;

static void connect_ranks(struct rank *ranks, int count)
{
    void *library = open_library((const char *[]){"libnccl.so.2", NULL});
    find_function(library, "ncclCommInitAll", (void *)&nccl.init_all);
    find_function(library, "ncclCommDestroy", (void *)&nccl.destroy);
    find_function(library, "ncclGroupStart", (void *)&nccl.group_start);
    find_function(library, "ncclGroupEnd", (void *)&nccl.group_end);
    find_function(library, "ncclAllReduce", (void *)&nccl.all_reduce);
    void *communicators[MAX_RANKS];
    expect(nccl.init_all(communicators, count, NULL) == 0, "NCCL to start");
    for (int i = 0; i < count; i++)
        ranks[i].communicator = communicators[i];
}

static void set_up(struct rank *rank, int first_row, int rows)
{
    must(tg_device_use(rank->device));
    rank->stream = tg_stream_create(rank->device);
    tg_shape layers = TG_SHAPE(2, WIDTH, WIDTH), share = TG_SHAPE(rows, WIDTH);
    rank->weights = tg_uniform(TG_F32, layers, -0.3, 0.3, 1); // one seed, so one model
    rank->gradient = tg_empty(TG_F32, layers);
    rank->total = tg_empty(TG_F32, layers);
    tg_tensor batch = tg_uniform(TG_F32, TG_SHAPE(BATCH, WIDTH), -1, 1, 2);
    rank->input = tg_slice(batch, 0, first_row, first_row + rows);
    rank->hidden = tg_empty(TG_F32, share);
    rank->error = tg_empty(TG_F32, share);
    rank->blame = tg_empty(TG_F32, share);
}

// The network learns to give back its input.
static tg_op find_gradient(const struct rank *rank)
{
    tg_shape swap = TG_SHAPE(1, 0);
    tg_tensor first = tg_select(rank->weights, 0, 0), second = tg_select(rank->weights, 0, 1);
    tg_tensor of_first = tg_select(rank->gradient, 0, 0);
    tg_tensor of_second = tg_select(rank->gradient, 0, 1);
    tg_tensor input_t = tg_permute(rank->input, swap), hidden_t = tg_permute(rank->hidden, swap);
    tg_tensor second_t = tg_permute(second, swap);

    return TG_CHAIN(linear_relu(tg_mut(rank->hidden), rank->input, first),
                    linear_error(tg_mut(rank->error), rank->hidden, second, rank->input),
                    linear(tg_mut(of_second), hidden_t, rank->error),
                    linear_gated(tg_mut(rank->blame), rank->error, second_t, rank->hidden),
                    linear(tg_mut(of_first), input_t, rank->blame));
}

static tg_status queue_all_reduce(const tg_call_context *context)
{
    int result = nccl.all_reduce(context->tensors[0].data, context->tensors[1].data, WEIGHT_COUNT,
                                 NCCL_FLOAT, NCCL_SUM, context->data, context->stream);
    return result == 0 ? TG_OK : TG_DEVICE_ERROR;
}

// In a group, NCCL queues its work only at the end. So all of a rank's ops keep to its one stream,
// whose order then holds for that work too.
static void all_reduce_by_nccl(const struct rank *ranks, int count)
{
    expect(nccl.group_start() == 0, "an NCCL group to start");
    for (int i = 0; i < count; i++) {
        tg_use uses[] = {{ranks[i].gradient, false}, {ranks[i].total, true}};
        tg_call call = {.name = "ncclAllReduce",
                        .function = queue_all_reduce,
                        .data = ranks[i].communicator,
                        .uses = uses,
                        .use_count = 2};
        must(tg_submit(tg_on(tg_foreign(&call), ranks[i].stream)));
    }
    expect(nccl.group_end() == 0, "an NCCL group to end");
}

// The sum travels up the ranks, and the last hands it to the rest.
static void all_reduce_by_copies(const struct rank *ranks, int count)
{
    tg_op op = tg_copy(ranks[0].total, ranks[0].gradient);
    for (int i = 1; i < count; i++) {
        op = tg_then(op, tg_copy(ranks[i].total, ranks[i - 1].total));
        op = tg_then(op, add_scaled(tg_mut(ranks[i].total), ranks[i].gradient, 1));
    }
    for (int i = 0; i < count - 1; i++)
        op = tg_then(op, tg_copy(ranks[i].total, ranks[count - 1].total));
    must(tg_submit(op));
}

static double read_loss(const struct rank *ranks, int count)
{
    static float errors[BATCH * WIDTH];
    size_t share = (size_t)(BATCH / count) * WIDTH;
    for (int i = 0; i < count; i++)
        must(tg_sync(tg_read(ranks[i].error, &errors[(size_t)i * share], share * sizeof(float))));
    double sum = 0;
    for (int i = 0; i < BATCH * WIDTH; i++)
        sum += (double)errors[i] * errors[i];
    return sum / BATCH;
}

static void take_step(const struct rank *ranks, int count)
{
    tg_scope views = tg_scope_begin();
    for (int i = 0; i < count; i++)
        must(tg_submit(tg_on(find_gradient(&ranks[i]), ranks[i].stream)));
    tg_release(views);
    if (ranks[0].communicator)
        all_reduce_by_nccl(ranks, count);
    else
        all_reduce_by_copies(ranks, count);
    for (int i = 0; i < count; i++) {
        tg_op update = add_scaled(tg_mut(ranks[i].weights), ranks[i].total, -0.5F / BATCH);
        must(tg_submit(tg_on(update, ranks[i].stream)));
    }
}

// Gives the last step's loss.
static double train(struct rank *ranks, int count)
{
    tg_scope scope = tg_scope_begin();
    for (int i = 0; i < count; i++)
        set_up(&ranks[i], i * (BATCH / count), BATCH / count);
    take_step(ranks, count);
    double first = read_loss(ranks, count);
    for (int step = 1; step < STEPS; step++)
        take_step(ranks, count);
    double last = read_loss(ranks, count);
    for (int i = 0; i < count; i++) {
        must(tg_device_sync(ranks[i].device));
        if (ranks[i].communicator)
            nccl.destroy(ranks[i].communicator);
    }
    tg_release(scope);
    printf("ranks: %d; the loss fell from %.4f to %.4f\n", count, first, last);
    expect(last < first / 2, "the loss to halve");
    return last;
}

int main(int argc, char **argv)
{
    expect(argc == 1 || strcmp(argv[1], "cpu") == 0, "`cpu`, or no argument");
    tg_device_info device = {0};
    if (argc == 1)
        must(tg_device_describe(tg_device_default(), &device));
    int count = CPU_RANKS;
    if (device.is_cuda)
        must(tg_device_cuda_count(&count));
    count = count < MAX_RANKS ? count : MAX_RANKS;

    struct rank ranks[MAX_RANKS] = {0};
    for (int i = 0; i < count; i++)
        ranks[i].device = device.is_cuda ? tg_device_cuda(i) : tg_device_cpu(i);
    if (device.is_cuda)
        connect_ranks(ranks, count);
    printf("all-reduce by %s\n", device.is_cuda ? "NCCL" : "copies between CPU devices");
    double together = train(ranks, count);
    double alone = train(&(struct rank){.device = ranks[0].device}, 1);
    expect(fabs(together - alone) < 1e-3 * alone, "the loss of one device with the whole batch");
    return 0;
}
#endif
