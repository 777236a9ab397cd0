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
// The constants are a fit to timings on an H100 with a cold cache: of 1 to 1,536 rows by weights of
// 2 to 60 million elements, for each tile and up to 16 splits.

struct candidate {
    int rows, columns;
    int steps;   // in its depth
    double time; // that a multiprocessor takes for that depth
};

struct kernel_costs {
    const struct candidate *tiles; // to a zeroed one
    double start;                  // of a tile, for each of its sums
    double pair;                   // two small blocks on a multiprocessor, as a multiple of one
    int right_bits;                // of an element of the right operand
};

// In nanoseconds, and in bytes a nanosecond.
static const double GATHER_START = 2000, GATHER_PACE = 2100, MEMORY_PACE = 2250, CACHE_PACE = 10500;

static double turns(const struct product *p, struct candidate tile, int splits)
{
    struct tiling tiling = {.rows = tile.rows, .columns = tile.columns};
    return fmax(ceil(waves(p, tiling) * splits - 1e-6), 1);
}

static bool is_small(struct candidate tile)
{
    return tile.rows <= WGMMA_ROWS && tile.columns <= 64;
}

// A soft maximum of three bounds: the multiprocessors, the memory and the L2 cache.
static double estimate(const struct product *p, const struct kernel_costs *costs,
                       struct candidate tile, int splits)
{
    enum { SHARPNESS = 6 };
    double count = turns(p, tile, splits), depth = (double)p->batch * (double)p->depth;
    int64_t steps =
        kernels_ceil_div(kernels_ceil_div(p->depth, (int64_t)tile.steps * step_of(p)), splits);
    double rounds = is_small(tile) ? floor(count / 2) * costs->pair + fmod(count, 2) : count;
    double work =
        rounds * (double)steps * tile.time + count * costs->start * tile.rows * tile.columns;
    if (count == 1 && tile.rows == 256 && tile.steps == 1)
        work *= 0.97; // in one turn, it was faster than the wide tile
    double left = depth * (double)p->rows * tg_dtype_bits(p->dtype) / 8;
    double right = depth * (double)p->columns * costs->right_bits / 8;
    double loads = left * (double)kernels_ceil_div(p->columns, tile.columns) +
                   right * (double)kernels_ceil_div(p->rows, tile.rows);
    double sum = pow(work, SHARPNESS) + pow((left + right) / MEMORY_PACE, SHARPNESS) +
                 pow(loads / CACHE_PACE, SHARPNESS);
    double parts = splits * (double)p->rows * (double)p->columns * sizeof(float);
    // Sides that are not powers of two take more boxes to load, so they must win clearly.
    double handicap = __builtin_popcount((unsigned)(tile.rows * tile.columns)) > 1 ? 1.02 : 1;
    return handicap * pow(sum, 1.0 / SHARPNESS) +
           (splits > 1 ? GATHER_START + parts / GATHER_PACE : 0);
}

static struct tiling with_hints(const struct product *p, struct candidate tile, int splits)
{
    double count = turns(p, tile, splits > 0 ? splits : 1);
    bool is_shared = count > 1 && tile.rows <= WGMMA_ROWS && tile.columns <= 128;
    bool suits_pairs = tile.rows % 128 == 0 && tile.columns % 128 == 0;
    return (struct tiling){
        .rows = tile.rows,
        .columns = tile.columns,
        .depth = tile.steps * step_of(p),
        .splits = splits,
        .occupancy = is_shared ? 2 : 1,
        .cluster = !suits_pairs || count < LEAST_TURNS_FOR_PAIRS, // pairs need several tiles each
        .band = count == 1 || is_shared, // they run at once, so no order is worth computing
        .warps = count == 1 && tile.rows == 128 && tile.columns == 128 ? 8 : 0,
        .is_transposed = tile.rows < WGMMA_ROWS,
    };
}

static struct tiling fastest(const struct product *p, const struct kernel_costs *costs)
{
    struct candidate best = costs->tiles[0];
    int best_splits = 1;
    int tallest = kernels_tile_size(p->rows, 8, 256); // TMA is slow to pad many rows with zeros
    double least = INFINITY;
    for (const struct candidate *tile = costs->tiles; tile->rows; tile++)
        for (int splits = p->splits > 0 ? p->splits : 1; tile->rows <= tallest; splits++) {
            double time = estimate(p, costs, *tile, splits);
            if (time < least) {
                least = time;
                best = *tile;
                best_splits = splits;
            }
            if (p->splits || splits == MAX_SPLITS ||
                turns(p, *tile, splits + 1) > 1 + is_small(*tile))
                break;
        }
    return with_hints(p, best, p->splits ? p->splits : best_splits);
}

// clang-format off
static const struct candidate plain_tiles[] = {
    // For 16 bits. A tall one is computed transposed, and is taken to cost what the wide one does.
    {128, 192, 1, 473}, {128, 160, 1, 387}, {128, 96, 1, 251}, {64, 256, 1, 336},
    {192, 128, 1, 478}, {160, 128, 1, 392}, {96, 128, 1, 256},
    // These leave no registers for a second tile of sums.
    {128, 256, 1, 603}, {256, 128, 1, 604},
    // For any product.
    {128, 128, 1, 311}, {128, 64, 1, 168}, {64, 128, 1, 213}, {64, 64, 2, 279}, {64, 32, 2, 190},
    {32, 64, 2, 190}, {16, 64, 2, 180}, {8, 64, 2, 180}, {0}};

static const struct candidate quantized_tiles[] = {
    {256, 128, 2, 1160}, {128, 128, 2, 813}, {64, 128, 2, 689}, {64, 64, 2, 472},
    {32, 64, 2, 427}, {16, 64, 2, 400}, {8, 64, 2, 400}, {0}};
// clang-format on

enum { FIRST_WIDE_TILE = 7, FIRST_MODEST_TILE = 9 };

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
    int bits = tg_dtype_bits(p->dtype);
    int first = !may_be_wide ? FIRST_MODEST_TILE : bits == 16 ? 0 : FIRST_WIDE_TILE;
    if (is_for_hopper(p))
        return fastest(p, &(struct kernel_costs){plain_tiles + first, 0.047, 2, bits});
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
    int bits = tg_dtype_bits(codes);
    if (p->rows == 1 && codes != TG_F4E2M1)
        return (struct tiling){.rows = 1,
                               .columns = 8,
                               .depth = kernels_tile_size(p->depth, 128, 8192 / bits),
                               .splits = p->splits ? p->splits : 1,
                               .warps = 4};
    if (!is_for_hopper(p))
        return choose(p, false);
    struct tiling tiling = fastest(p, &(struct kernel_costs){quantized_tiles, 0.144, 1.45, bits});
    tiling.is_transposed = false; // the compiler does that for an operand that is computed
    tiling.warps = 0;
    if (tiling.occupancy == 2 && tiling.columns > 64)
        tiling.occupancy = 1;
    if (tiling.occupancy == 2 && tiling.rows <= 16 && bits == 4)
        tiling.occupancy = 3;
    if (tiling.rows == 256 && bits == 8) // for want of shared memory
        tiling.depth = 64;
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
    if (mean > 80)
        return (struct tiling){
            .rows = 128, .columns = 256 / sums, .depth = step_of(p), .splits = 1, .occupancy = 1};
    // With smaller tiles, a second block works while the first looks for its segment.
    int rows = kernels_tile_size(most, 16, 64);
    return (struct tiling){.rows = rows,
                           .columns = rows < WGMMA_ROWS ? 64 : 128 / sums,
                           .depth = step_of(p),
                           .splits = 1,
                           .occupancy = 2,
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
