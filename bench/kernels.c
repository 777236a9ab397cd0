// The speed of the example kernels beside their peers, on normal random data. A result is checked
// before it is timed. Arguments pick among add, matmul, twin and attention. A CPU gets small sizes.
#include "add.tile.h"
#include "attention.tile.h"
#include "contest.h"
#include "matmul.tile.h"
#include "peers.h"
#include "reference.h"
#include "unchecked.tile.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#define COUNT_OF(array) ((int)(sizeof(array) / sizeof((array)[0])))

enum { ROUNDS = 10, TWIN_ROUNDS = 100, MAX_TENSORS = 4, MAX_SETTINGS = 16 };
enum { CHECKED_ELEMENTS = 1 << 20, CHECKED_MATMUL_ROWS = 5, CHECKED_ATTENTION_ROWS = 50 };

struct setting {
    int rows, columns;                        // of a tile
    int cluster, occupancy, persistent, band; // hints; 0 leaves one out
    bool unchecked;
};

struct problem {
    int count;
    tg_tensor tensors[MAX_TENSORS]; // the output first
    float *inputs[MAX_TENSORS];     // on the host, where the check needs them whole
    int size;
    struct attention_sizes attention;
    tg_op (*launch)(const struct problem *problem, const struct setting *setting);
    double (*error)(const struct problem *problem);
    double tolerance;
    double work; // in bytes or operations
    double unit; // of work in a second, for printing
    const char *unit_name;
};

struct entry {
    const struct problem *problem;
    const struct setting *setting;
};

static bool on_gpu, failed;

static void add_tensor(struct problem *problem, tg_dtype dtype, tg_shape shape, bool fetch)
{
    int i = problem->count++;
    problem->tensors[i] = tg_normal(dtype, shape, 0, 1, (uint64_t)i);
    problem->inputs[i] = fetch ? reference_fetch(problem->tensors[i]) : NULL;
    require(tg_device_sync(tg_device_default()));
}

static void release(struct problem *problem)
{
    for (int i = 0; i < problem->count; i++) {
        tg_release(problem->tensors[i]);
        free(problem->inputs[i]);
    }
}

static tg_op launch_of(struct entry entry)
{
    const struct setting *setting = entry.setting;
    const char *const names[] = {"cluster", "occupancy", "persistent", "band"};
    const int values[] = {setting->cluster, setting->occupancy, setting->persistent, setting->band};
    tg_op launch = entry.problem->launch(entry.problem, setting);
    for (int i = 0; i < COUNT_OF(names); i++)
        if (values[i])
            launch = tg_hint(launch, names[i], values[i]);
    return launch;
}

static void submit_entry(const void *entry)
{
    peers_submit(launch_of(*(const struct entry *)entry));
}

static void print_setting(const struct setting *setting)
{
    enum { WIDTH = 44 };
    int length = printf("  %d", setting->rows);
    if (setting->columns)
        length += printf("x%d", setting->columns);
    if (setting->cluster)
        length += printf(", cluster %d", setting->cluster);
    if (setting->occupancy)
        length += printf(", occupancy %d", setting->occupancy);
    if (setting->persistent)
        length += printf(", persistent");
    if (setting->band)
        length += printf(", band %d", setting->band);
    printf("%*s", WIDTH - length, "");
}

static bool output_is_right(const struct problem *problem)
{
    double error = problem->error(problem);
    if (error <= problem->tolerance)
        return true;
    printf("WRONG: an error of %g exceeds %g\n", error, problem->tolerance);
    failed = true;
    return false;
}

static bool runs_right(struct entry entry)
{
    if (tg_sync(tg_then(tg_fill(entry.problem->tensors[0], NAN), launch_of(entry))) == TG_OK)
        return output_is_right(entry.problem);
    printf("FAILED: %s\n", tg_error());
    failed = true;
    return false;
}

static void compare(const struct problem *problem, const struct setting *settings, int count,
                    struct contender peer, int rounds)
{
    tg_op launches[MAX_SETTINGS] = {0};
    for (int i = 0; i < count; i++)
        launches[i] = launch_of((struct entry){problem, &settings[i]});
    (void)tg_warm_up(launches, count); // a setting that fails says why below

    for (int i = 0; i < count; i++) {
        struct entry entry = {problem, &settings[i]};
        print_setting(&settings[i]);
        if (!runs_right(entry))
            continue;
        struct outcome outcome =
            contest((struct contender){submit_entry, &entry, problem->work}, peer, rounds);
        printf("%8.1f %s", outcome.rate / problem->unit, problem->unit_name);
        if (peer.submit)
            printf(", peer %7.1f, ratio %.4f", outcome.peer_rate / problem->unit, outcome.ratio);
        putchar('\n');
    }
}

static tg_op launch_add(const struct problem *problem, const struct setting *setting)
{
    const tg_tensor *t = problem->tensors;
    return add(tg_partition(t[0], TG_SHAPE(setting->rows)), t[1], t[2]);
}

static double add_error(const struct problem *problem) // at the start, the middle and the end
{
    double worst = 0;
    for (int64_t part = 0; part < 3; part++) {
        int64_t start = part * (problem->size - CHECKED_ELEMENTS) / 2;
        float *values[3];
        for (int i = 0; i < 3; i++) {
            tg_tensor slice = tg_slice(problem->tensors[i], 0, start, start + CHECKED_ELEMENTS);
            values[i] = reference_fetch(slice);
            tg_release(slice);
        }
        worst = fmax(worst, reference_add_error(values[0], values[1], values[2], CHECKED_ELEMENTS));
        for (int i = 0; i < 3; i++)
            free(values[i]);
    }
    return worst;
}

static void submit_copy(const void *problem)
{
    const tg_tensor *t = ((const struct problem *)problem)->tensors;
    peers_copy(t[0], t[1]);
}

static void bench_add(void)
{
    static const struct setting settings[] = {
        {.rows = 512}, {.rows = 1024}, {.rows = 2048}, {.rows = 4096}};
    int size = on_gpu ? 1 << 28 : 1 << 23;
    double bytes = (double)size * sizeof(float);
    struct problem problem = {.size = size,
                              .launch = launch_add,
                              .error = add_error,
                              .tolerance = 1e-7,
                              .work = 3 * bytes,
                              .unit = 1e9,
                              .unit_name = "GB/s"};
    for (int i = 0; i < 3; i++)
        add_tensor(&problem, TG_F32, TG_SHAPE(size), false);
    printf("add, %d f32, beside a copy\n", size);
    compare(&problem, settings, COUNT_OF(settings),
            (struct contender){submit_copy, &problem, 2 * bytes}, ROUNDS);
    release(&problem);
}

static tg_op launch_matmul(const struct problem *problem, const struct setting *setting)
{
    const tg_tensor *t = problem->tensors;
    tg_pieces c = tg_partition(t[0], TG_SHAPE(setting->rows, setting->columns));
    return setting->unchecked ? matmul_unsafe(c, t[1], t[2]) : matmul(c, t[1], t[2]);
}

static double matmul_error(const struct problem *problem)
{
    int size = problem->size;
    float *c = reference_fetch(problem->tensors[0]);
    double error =
        reference_matmul_error(c, problem->inputs[1], problem->inputs[2],
                               (struct matmul_sizes){size, size, size}, CHECKED_MATMUL_ROWS);
    for (int64_t i = 0; i < (int64_t)size * size; i += 64) // no tile was left out
        if (isnan(c[i]))
            error = INFINITY;
    free(c);
    return error;
}

static struct problem matmul_problem(void)
{
    int size = on_gpu ? 8192 : 512;
    struct problem problem = {.size = size,
                              .launch = launch_matmul,
                              .error = matmul_error,
                              .tolerance = 5e-3 / sqrt(size),
                              .work = 2.0 * size * size * size,
                              .unit = on_gpu ? 1e12 : 1e9,
                              .unit_name = on_gpu ? "TFLOP/s" : "GFLOP/s"};
    for (int i = 0; i < 3; i++)
        add_tensor(&problem, TG_F16, TG_SHAPE(size, size), i > 0);
    return problem;
}

static void submit_cublas(const void *problem)
{
    const tg_tensor *t = ((const struct problem *)problem)->tensors;
    peers_matmul(t[0], t[1], t[2]);
}

static void bench_matmul(void)
{
    static const struct setting settings[] = {
        {.rows = 128, .columns = 128},
        {.rows = 128, .columns = 256},
        {.rows = 256, .columns = 128},
        {128, 256, .cluster = 1},
        {128, 256, .band = 1},
        {128, 128, .cluster = 1},
        {128, 256, .persistent = 1, .band = 8},
    };
    struct problem problem = matmul_problem();
    struct contender peer = {0};
    printf("matmul, f16 at %d, 64 deep at a step, %s\n", problem.size,
           peers_have_cublas() ? "beside cuBLAS" : "with no cuBLAS to compare");
    if (peers_have_cublas()) {
        peers_start_timer();
        submit_cublas(&problem);
        peers_stop_timer();
        if (output_is_right(&problem))
            peer = (struct contender){submit_cublas, &problem, problem.work};
    }
    compare(&problem, settings, COUNT_OF(settings), peer, ROUNDS);
    release(&problem);
}

static void bench_twin(void)
{
    static const struct setting safe = {128, 256, .persistent = 1, .band = 8};
    struct setting unchecked = safe;
    unchecked.unchecked = true;
    struct problem problem = matmul_problem();
    struct entry twin = {&problem, &unchecked};
    printf("matmul, f16 at %d, beside its unchecked twin\n", problem.size);
    if (runs_right(twin))
        compare(&problem, &safe, 1, (struct contender){submit_entry, &twin, problem.work},
                on_gpu ? TWIN_ROUNDS : ROUNDS);
    release(&problem);
}

static float attention_scale(const struct problem *problem)
{
    return 1 / sqrtf((float)problem->attention.depth);
}

static tg_op launch_attention(const struct problem *problem, const struct setting *setting)
{
    const tg_tensor *t = problem->tensors;
    tg_op launch = attention(tg_mut(t[0]), t[1], t[2], t[3], attention_scale(problem));
    return tg_generic(tg_generic(launch, "BM", setting->rows), "BN", setting->columns);
}

static double attention_error(const struct problem *problem)
{
    float *o = reference_fetch(problem->tensors[0]);
    double error = reference_attention_error(o, problem->inputs[1], problem->inputs[2],
                                             problem->inputs[3], problem->attention,
                                             attention_scale(problem), CHECKED_ATTENTION_ROWS);
    free(o);
    return error;
}

static void bench_attention(void)
{
    static const struct setting settings[] = {{.rows = 128, .columns = 128},
                                              {64, 128, .occupancy = 2}};
    struct attention_sizes sizes = on_gpu ? (struct attention_sizes){4, 32, 8, 4096, 128}
                                          : (struct attention_sizes){1, 4, 2, 512, 128};
    struct problem problem = {.attention = sizes,
                              .launch = launch_attention,
                              .error = attention_error,
                              .tolerance = 1e-2,
                              .work = reference_attention_flops(sizes),
                              .unit = on_gpu ? 1e12 : 1e9,
                              .unit_name = on_gpu ? "TFLOP/s" : "GFLOP/s"};
    for (int i = 0; i < 4; i++) {
        int heads = i < 2 ? sizes.heads : sizes.groups;
        add_tensor(&problem, TG_BF16, TG_SHAPE(sizes.batch, heads, sizes.length, sizes.depth),
                   i > 0);
    }
    printf("causal attention, bf16, %d heads of %d x %d\n", sizes.batch * sizes.heads, sizes.length,
           sizes.depth);
    compare(&problem, settings, COUNT_OF(settings), (struct contender){0}, ROUNDS);
    release(&problem);
}

int main(int count, char **words)
{
    static const struct {
        const char *name;
        void (*run)(void);
    } benchmarks[] = {{"add", bench_add},
                      {"matmul", bench_matmul},
                      {"twin", bench_twin},
                      {"attention", bench_attention}};
    unsigned chosen = count > 1 ? 0 : ~0U;
    for (int word = 1; word < count; word++) {
        int i = 0;
        while (i < COUNT_OF(benchmarks) && strcmp(words[word], benchmarks[i].name) != 0)
            i++;
        if (i == COUNT_OF(benchmarks)) {
            fprintf(stderr, "usage: %s [add] [matmul] [twin] [attention]\n", words[0]);
            return 2;
        }
        chosen |= 1U << i;
    }
    setvbuf(stdout, NULL, _IOLBF, 0);
    tg_device_info device = peers_open();
    on_gpu = device.is_cuda;
    printf("%s; medians of rounds taken by turns\n", device.name);
    for (int i = 0; i < COUNT_OF(benchmarks); i++)
        if (chosen & (1U << i))
            benchmarks[i].run();
    return failed ? EXIT_FAILURE : EXIT_SUCCESS;
}
