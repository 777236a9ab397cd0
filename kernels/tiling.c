#include "tiling.h"

#include <math.h>

enum { STEP_BITS = 1024 }; // of a row, in one step along K
enum { MAX_SPLITS = 32, LEAST_STEPS_IN_A_SPLIT = 8, LEAST_TURNS_FOR_PAIRS = 5 };
enum { WGMMA_ROWS = 64 };

struct product product_of(tg_tensor c, tg_tensor a, int splits)
{
    return (struct product){
        .batch = kernels_describe(c).shape.rank == 3 ? kernels_extent(c, 0) : 1,
        .rows = kernels_extent(c, -2),
        .columns = kernels_extent(c, -1),
        .depth = kernels_extent(a, -1),
        .splits = splits,
        .dtype = kernels_describe(a).dtype,
        .device = kernels_device(c),
        .uses_ptx = kernels_use_ptx(c),
    };
}

static bool is_for_hopper(const struct product *p)
{
    return p->uses_ptx && p->device.architecture == 90 && p->dtype != TG_F32;
}

static int step_of(const struct product *p)
{
    int bits = tg_dtype_bits(p->dtype);
    return bits >= 8 ? STEP_BITS / bits : 128;
}

// The blocks of the launch, for each multiprocessor.
static double waves(const struct product *p, struct tiling tiling)
{
    double tiles = (double)kernels_ceil_div(p->rows, tiling.rows) *
                   (double)kernels_ceil_div(p->columns, tiling.columns);
    return tiles * (double)p->batch * (tiling.cluster ? tiling.cluster : 1) / p->device.processors;
}

// Hopper, with our own PTX: the time of each tile and split is estimated, and the least is taken.

struct candidate {
    int rows, columns;
    double step; // the nanoseconds that a multiprocessor takes for one step
};

// In nanoseconds, and in bytes a nanosecond.
static const double TILE_START = 500, GATHER_START = 2000, BANDWIDTH = 2800;

static double turns(const struct product *p, struct candidate tile, int splits)
{
    struct tiling tiling = {.rows = tile.rows, .columns = tile.columns};
    return fmax(ceil(waves(p, tiling) * splits - 1e-6), 1);
}

static double estimate(const struct product *p, struct candidate tile, int splits, int right_bits)
{
    double steps = (double)kernels_ceil_div(kernels_ceil_div(p->depth, step_of(p)), splits);
    double work = turns(p, tile, splits) * (steps * tile.step + TILE_START);
    double bits = (double)p->rows * tg_dtype_bits(p->dtype) + (double)p->columns * right_bits;
    double reading = (double)p->batch * (double)p->depth * bits / 8 / BANDWIDTH;
    double parts = splits * (double)p->rows * (double)p->columns * sizeof(float);
    return cbrt(pow(work, 3) + pow(reading, 3)) +
           (splits > 1 ? GATHER_START + 2 * parts / BANDWIDTH : 0);
}

// The list ends with a zeroed candidate.
static struct tiling fastest(const struct product *p, const struct candidate *tiles, int right_bits)
{
    struct candidate best = tiles[0];
    int best_splits = p->splits ? p->splits : 1;
    int tallest = kernels_tile_size(p->rows, 8, 256); // TMA is slow to pad many rows with zeros
    double least = INFINITY;
    for (const struct candidate *tile = tiles; tile->rows; tile++)
        for (int splits = p->splits > 0 ? p->splits : 1; tile->rows <= tallest; splits++) {
            double time = estimate(p, *tile, splits, right_bits);
            if (time < least) {
                least = time;
                best = *tile;
                best_splits = p->splits ? p->splits : splits;
            }
            if (p->splits || splits == MAX_SPLITS || turns(p, *tile, splits) > 2)
                break;
        }
    double count = turns(p, best, best_splits);
    return (struct tiling){
        .rows = best.rows,
        .columns = best.columns,
        .depth = step_of(p),
        .splits = best_splits,
        .occupancy = best.rows < WGMMA_ROWS && count > 1 ? 2 : 1,
        .cluster = count < LEAST_TURNS_FOR_PAIRS, // pairs that share loads need several tiles each
        .band = count == 1, // all run at once, so their order is not worth computing
        .is_transposed = best.rows < WGMMA_ROWS,
    };
}

static const struct candidate plain_tiles[] = {{128, 256, 723},
                                               {256, 128, 727},
                                               {128, 128, 411},
                                               {128, 64, 301},
                                               {64, 128, 306},
                                               {64, 64, 258},
                                               {64, 32, 226},
                                               {8, 64, 200},
                                               {16, 64, 205},
                                               {32, 64, 220},
                                               {0}};
enum { WIDE_TILES = 2 }; // the first, which leave no registers for a second tile of sums

// Any other GPU or back end: the largest tile that still gives nearly every multiprocessor work.
static struct tiling largest_that_fills(const struct product *p, bool may_be_wide)
{
    int depth = step_of(p), architecture = p->device.architecture;
    if (p->dtype == TG_F32) { // no tensor core multiplies it exactly
        struct tiling large = {.rows = 128, .columns = 128, .depth = 16};
        if (p->uses_ptx && p->rows > 64 && waves(p, large) >= 0.9 && may_be_wide)
            return large;
        return (struct tiling){
            .rows = kernels_tile_size(p->rows, 16, 64), .columns = 64, .depth = 16};
    }
    const struct tiling large[] = {{.rows = 256, .columns = 256, .depth = depth, .cluster = 2},
                                   {.rows = 128, .columns = 256, .depth = depth},
                                   {.rows = 128, .columns = 128, .depth = depth}};
    bool takes_all = may_be_wide && architecture >= 90 && architecture < 120 &&
                     tg_dtype_bits(p->dtype) == 16 && !p->uses_ptx;
    for (int i = takes_all ? 0 : 2; i < 3; i++)
        if (p->rows > large[i].rows / 2 && p->columns > large[i].columns / 2 &&
            waves(p, large[i]) >= (large[i].cluster ? 3 : 0.9))
            return large[i];

    // A block that has its multiprocessor to itself can have a deeper pipeline.
    struct tiling small = {.rows = 64,
                           .columns = kernels_tile_size(p->columns, 32, 128),
                           .depth = depth,
                           .band = p->uses_ptx};
    small.occupancy = waves(p, small) <= 1 ? 1 : 2;
    return small;
}

static struct tiling for_a_cpu(const struct product *p)
{
    return (struct tiling){.rows = kernels_tile_size(p->rows, 8, 128),
                           .columns = kernels_tile_size(p->columns, 16, 128),
                           .depth = 64};
}

static struct tiling split_to_fill(const struct product *p, struct tiling tiling)
{
    double filled = p->device.is_cuda && !p->splits ? waves(p, tiling) : 0;
    tiling.splits = p->splits ? p->splits : 1;
    while (filled > 0 && 2 * tiling.splits * filled <= 1 && tiling.splits < MAX_SPLITS &&
           p->depth / tiling.depth >= 2 * tiling.splits * LEAST_STEPS_IN_A_SPLIT)
        tiling.splits *= 2;
    return tiling;
}

static struct tiling choose(const struct product *p, bool may_be_wide)
{
    if (is_for_hopper(p))
        return fastest(p, plain_tiles + (may_be_wide ? 0 : WIDE_TILES), tg_dtype_bits(p->dtype));
    return split_to_fill(p, p->device.is_cuda ? largest_that_fills(p, may_be_wide) : for_a_cpu(p));
}

struct tiling tiling_of_product(const struct product *p)
{
    // Tiny products are too short for a pipeline. Many small blocks hide each other's loads.
    if (p->uses_ptx && p->batch > 1 && p->rows <= 32 && p->columns <= 32 && p->depth <= 128)
        return (struct tiling){.rows = kernels_tile_size(p->rows, 16, 32),
                               .columns = kernels_tile_size(p->columns, 16, 32),
                               .depth = 32,
                               .splits = 1,
                               .band = 1,
                               .warps = 2,
                               .stages = 1};
    return choose(p, true);
}

struct tiling tiling_of_scaled(const struct product *p)
{
    return choose(p, false);
}

struct tiling tiling_of_quantized(const struct product *p, tg_dtype codes)
{
    static const struct candidate tiles[] = {{256, 128, 760},
                                             {128, 128, 470},
                                             {64, 128, 290},
                                             {32, 64, 130},
                                             {16, 64, 110},
                                             {8, 64, 105},
                                             {0}};
    int bits = tg_dtype_bits(codes);
    if (p->rows == 1 && codes != TG_F4E2M1) {
        struct tiling row = {.rows = 1, .columns = 16, .splits = p->splits ? p->splits : 1};
        row.depth = kernels_tile_size(p->depth, 128, 4096 / bits);
        row.warps = 4;
        return row;
    }
    if (!is_for_hopper(p))
        return choose(p, false);
    struct tiling tiling = fastest(p, tiles, bits);
    tiling.depth = tiling.rows == 256 ? 64 : 128;
    tiling.is_transposed = false; // the compiler does that for an operand that is computed
    return tiling;
}

struct tiling tiling_of_groups(const struct product *p, int64_t groups, int sums)
{
    // Nearly every group should fit in one tile, so that its right operand is read once.
    double mean = (double)p->rows / fmax((double)groups, 1);
    int64_t most = (int64_t)fmin(mean + 3 * sqrt(mean), (double)p->rows);
    if (!is_for_hopper(p)) {
        struct product typical = *p;
        typical.rows = most;
        typical.batch = groups;
        typical.splits = 1;
        return choose(&typical, false);
    }
    int rows = kernels_tile_size(most, 16, 128);
    return (struct tiling){.rows = rows,
                           .columns = rows == 128  ? 256 / sums
                                      : rows == 64 ? 128 / sums
                                                   : 64,
                           .depth = step_of(p),
                           .splits = 1,
                           .is_transposed = rows < WGMMA_ROWS};
}

tg_op tiling_apply(tg_op launch, struct tiling tiling)
{
    const struct {
        const char *name;
        int value;
    } hints[] = {{"cluster", tiling.cluster},
                 {"occupancy", tiling.occupancy},
                 {"band", tiling.band},
                 {"warps", tiling.warps},
                 {"stages", tiling.stages}};
    for (size_t i = 0; i < sizeof hints / sizeof *hints; i++)
        if (hints[i].value)
            launch = tg_hint(launch, hints[i].name, hints[i].value);
    if (tiling.is_transposed)
        launch = tg_generic(launch, "TRANSPOSED", true);
    launch = tg_generic(tg_generic(launch, "BM", tiling.rows), "BN", tiling.columns);
    return tg_generic(launch, "BK", tiling.depth);
}
