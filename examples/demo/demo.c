// Runs add, matmul and attention on the default device, checks them against plain C, and says how
// fast they were.
#include "add.tile.h"
#include "attention.tile.h"
#include "matmul.tile.h"
#include "reference.h"

#include <math.h>
#include <stdlib.h>
#include <time.h>

enum { RUNS = 5, CHECKED_ROWS = 24, MAX_TENSORS = 4 };

// One kernel's tensors, the output first, and the same on the host once it has run.
struct work {
    int count;
    tg_tensor tensors[MAX_TENSORS];
    float *values[MAX_TENSORS];
    float scale;
};

static void require(tg_status status)
{
    if (status != TG_OK) {
        fprintf(stderr, "%s\n", tg_error());
        exit(EXIT_FAILURE);
    }
}

static void add_tensor(struct work *work, tg_dtype dtype, tg_shape shape)
{
    work->tensors[work->count] = tg_normal(dtype, shape, 0, 1, (uint64_t)work->count);
    work->count++;
}

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

// Gives the seconds of one launch. The first compiles the kernel, and is left out.
static double run(struct work *work, tg_op (*launch)(const struct work *))
{
    require(tg_sync(launch(work)));
    tg_op chain = tg_nothing();
    for (int i = 0; i < RUNS; i++)
        chain = tg_then(chain, launch(work));
    double start = now();
    require(tg_sync(chain));
    double seconds = (now() - start) / RUNS;
    for (int i = 0; i < work->count; i++)
        work->values[i] = reference_fetch(work->tensors[i]);
    return seconds;
}

static bool finish(struct work *work, double error, double tolerance)
{
    bool is_right = error <= tolerance;
    printf("  %s plain C (error %.1e)\n", is_right ? "matches" : "DIFFERS FROM", error);
    for (int i = 0; i < work->count; i++) {
        tg_release(work->tensors[i]);
        free(work->values[i]);
    }
    return is_right;
}

static tg_op launch_add(const struct work *work)
{
    const tg_tensor *t = work->tensors;
    return add(tg_partition(t[0], TG_SHAPE(2048)), t[1], t[2]);
}

static bool show_add(int count)
{
    struct work work = {0};
    for (int i = 0; i < 3; i++)
        add_tensor(&work, TG_F32, TG_SHAPE(count));
    double seconds = run(&work, launch_add);
    printf("add        f32, %9d elements     %9.1f GB/s   ", count,
           3.0 * sizeof(float) * count / seconds / 1e9);
    float **v = work.values;
    return finish(&work, reference_add_error(v[0], v[1], v[2], count), 1e-7);
}

static tg_op launch_matmul(const struct work *work)
{
    const tg_tensor *t = work->tensors;
    return matmul(tg_partition(t[0], TG_SHAPE(128, 256)), t[1], t[2]);
}

static bool show_matmul(tg_dtype dtype, int size)
{
    struct work work = {0};
    for (int i = 0; i < 3; i++)
        add_tensor(&work, dtype, TG_SHAPE(size, size));
    double seconds = run(&work, launch_matmul);
    printf("matmul     %s, %4d x %4d x %4d     %9.1f GFLOP/s", tg_dtype_name(dtype), size, size,
           size, 2.0 * size * size * size / seconds / 1e9);
    float **v = work.values;
    struct matmul_sizes sizes = {size, size, size};
    return finish(&work, reference_matmul_error(v[0], v[1], v[2], sizes, CHECKED_ROWS),
                  dtype == TG_F32 ? 1e-6 : 2e-4);
}

static tg_op launch_attention(const struct work *work)
{
    const tg_tensor *t = work->tensors;
    return attention(tg_mut(t[0]), t[1], t[2], t[3], work->scale);
}

static bool show_attention(tg_dtype dtype, struct attention_sizes sizes)
{
    struct work work = {.scale = 1 / sqrtf((float)sizes.depth)};
    for (int i = 0; i < 4; i++)
        add_tensor(
            &work, dtype,
            TG_SHAPE(sizes.batch, i < 2 ? sizes.heads : sizes.groups, sizes.length, sizes.depth));
    double seconds = run(&work, launch_attention);
    printf("attention  %s, %2d heads of %4d x %3d %9.1f GFLOP/s", tg_dtype_name(dtype),
           sizes.batch * sizes.heads, sizes.length, sizes.depth,
           reference_attention_flops(sizes) / seconds / 1e9);
    float **v = work.values;
    return finish(
        &work, reference_attention_error(v[0], v[1], v[2], v[3], sizes, work.scale, CHECKED_ROWS),
        dtype == TG_F32 ? 1e-5 : 2e-3);
}

int main(void)
{
    tg_device_info device;
    const char *backend;
    if (tg_device_backend(tg_device_default(), &backend) != TG_OK) {
        // Asking for a back end by name is asking for that one alone.
        if (getenv("TEGULA_BACKEND"))
            require(TG_UNAVAILABLE);
        printf("The GPU cannot be used, so this demo runs on the CPU: %s\n\n", tg_error());
        require(tg_device_use(tg_device_cpu(0)));
    }
    require(tg_device_backend(tg_device_current(), &backend));
    require(tg_device_describe(tg_device_current(), &device));
    printf("back end: %s, on %s\n", backend, device.name);

    bool gpu = device.is_cuda;
    tg_dtype dtype = gpu ? TG_F16 : TG_F32;
    bool right = show_add(gpu ? 1 << 26 : 1 << 21);
    right &= show_matmul(dtype, gpu ? 4096 : 512);
    right &= show_attention(dtype, gpu ? (struct attention_sizes){2, 32, 8, 4096, 128}
                                       : (struct attention_sizes){1, 4, 2, 512, 64});
    return right ? EXIT_SUCCESS : EXIT_FAILURE;
}
