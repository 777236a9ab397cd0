// Wraps a cuBLAS matrix product as an op, follows it with a kernel, and runs the pair in all three
// ways. The op declares what it reads and writes, so Tegula orders it like any launch.
#ifdef __TEGULA__
// clang-format off
kernel void relu<int B = 64>(mut f32 c[M][N] at [m : B][n : B])
{
    c[m : B][n : B] = max(c[m : B][n : B], 0);
}
// clang-format on
#else
#include "cublas.tile.h"
#include "library.h"

#include <math.h>

enum { ROWS = 96, COLUMNS = 80, DEPTH = 64, WORKSPACE_BYTES = 32 << 20 };
enum { USE_C, USE_A, USE_B, USE_WORKSPACE, USE_COUNT };

struct blas {
    void *handle;
    int (*create)(void **handle);
    int (*destroy)(void *handle);
    int (*set_stream)(void *handle, void *stream);
    int (*set_workspace)(void *handle, void *memory, size_t size);
    int (*sgemm)(void *handle, int transpose_a, int transpose_b, int m, int n, int k,
                 const float *alpha, const void *a, int a_stride, const void *b, int b_stride,
                 const float *beta, void *c, int c_stride);
};

static void open_blas(struct blas *blas)
{
    void *library = open_library((const char *[]){"libcublas.so.13", "libcublas.so.12",
                                                  "/usr/local/cuda/lib64/libcublas.so", NULL});
    find_function(library, "cublasCreate_v2", (void *)&blas->create);
    find_function(library, "cublasDestroy_v2", (void *)&blas->destroy);
    find_function(library, "cublasSetStream_v2", (void *)&blas->set_stream);
    find_function(library, "cublasSetWorkspace_v2", (void *)&blas->set_workspace);
    find_function(library, "cublasSgemm_v2", (void *)&blas->sgemm);
    expect(blas->create(&blas->handle) == 0, "cuBLAS to start");
}

// cuBLAS is column-major, so it is asked for the transpose: b' a'. With a workspace of its own it
// allocates nothing, which a graph needs.
static tg_status queue_product(const tg_call_context *context)
{
    const struct blas *blas = context->data;
    const tg_tensor_info *used = context->tensors;
    const float one = 1, zero = 0;
    bool failed =
        blas->set_stream(blas->handle, context->stream) ||
        blas->set_workspace(blas->handle, used[USE_WORKSPACE].data, used[USE_WORKSPACE].size) ||
        blas->sgemm(blas->handle, 0, 0, COLUMNS, ROWS, DEPTH, &one, used[USE_B].data, COLUMNS,
                    used[USE_A].data, DEPTH, &zero, used[USE_C].data, COLUMNS);
    return failed ? TG_DEVICE_ERROR : TG_OK;
}

static tg_op layer(struct blas *blas, const tg_use *uses)
{
    tg_call call = {.name = "cublasSgemm",
                    .function = queue_product,
                    .data = blas,
                    .uses = uses,
                    .use_count = USE_COUNT};
    return tg_then(tg_foreign(&call), relu(tg_mut(uses[USE_C].tensor)));
}

// Also spoils the output, so that the next run must write it.
static void check(const char *way, const tg_use *uses)
{
    static float a[ROWS][DEPTH], b[DEPTH][COLUMNS], c[ROWS][COLUMNS];
    must(tg_sync(tg_read(uses[USE_A].tensor, a, sizeof a)));
    must(tg_sync(tg_read(uses[USE_B].tensor, b, sizeof b)));
    must(tg_sync(tg_read(uses[USE_C].tensor, c, sizeof c)));
    must(tg_sync(tg_fill(uses[USE_C].tensor, NAN)));
    for (int m = 0; m < ROWS; m++) {
        for (int n = 0; n < COLUMNS; n++) {
            double sum = 0;
            for (int k = 0; k < DEPTH; k++)
                sum += (double)a[m][k] * b[k][n];
            expect(fabs(c[m][n] - fmax(sum, 0)) < 1e-4, "max(a b, 0)");
        }
    }
    printf("%s: right\n", way);
}

int main(void)
{
    tg_device_info device;
    must(tg_device_describe(tg_device_default(), &device));
    if (!device.is_cuda) {
        printf("skipped: cuBLAS needs a GPU\n");
        return EXIT_SKIPPED;
    }
    struct blas blas;
    open_blas(&blas);
    tg_use uses[USE_COUNT] = {
        [USE_C] = {tg_empty(TG_F32, TG_SHAPE(ROWS, COLUMNS)), true},
        [USE_A] = {tg_uniform(TG_F32, TG_SHAPE(ROWS, DEPTH), -1, 1, 1), false},
        [USE_B] = {tg_uniform(TG_F32, TG_SHAPE(DEPTH, COLUMNS), -1, 1, 2), false},
        [USE_WORKSPACE] = {tg_empty(TG_U8, TG_SHAPE(WORKSPACE_BYTES)), true},
    };

    must(tg_sync(layer(&blas, uses)));
    check("sync", uses);

    tg_future future = tg_async(layer(&blas, uses));
    must(tg_wait(future));
    check("async", uses);

    tg_graph graph = tg_capture(layer(&blas, uses));
    must(tg_sync(tg_replay(graph)));
    check("graph", uses);

    tg_release(future);
    tg_release(graph);
    for (int i = 0; i < USE_COUNT; i++)
        tg_release(uses[i].tensor);
    blas.destroy(blas.handle);
    return 0;
}
#endif
