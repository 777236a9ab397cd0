#include "tiling.h"

#include "fastest.h"

#include <math.h>

enum { STEP_BITS = 1024 }; // of a row, in one step along K
enum { LEAST_STEPS_IN_A_SPLIT = 8, LEAST_STEPS_FOR_HALVES = 16 };
enum { TMA_BYTES = 16, SECTOR_BYTES = 32, LINE_BYTES = 128 };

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

struct operand operand_of(tg_tensor matrices, int depth_axis)
{
    tg_tensor_info info = kernels_describe(matrices);
    if (info.shape.rank < 2)
        return (struct operand){0};
    int64_t along = info.strides[info.shape.rank + depth_axis];
    int64_t pitch = along == 1 ? info.strides[info.shape.rank - 3 - depth_axis] : along;
    int64_t bytes = pitch * tg_dtype_bits(info.dtype) / 8;
    return (struct operand){.lies_across = along != 1,
                            .straddles_lines = bytes % SECTOR_BYTES == 0 && bytes % LINE_BYTES,
                            .defeats_tma = bytes % TMA_BYTES != 0};
}

static bool is_for_hopper(const struct product *p)
{
    return p->uses_ptx && p->device.architecture == 90 && p->dtype != TG_F32;
}

int tiling_step(const struct product *p)
{
    int bits = tg_dtype_bits(p->dtype);
    return bits >= 8 ? STEP_BITS / bits : 128;
}

double tiling_waves(const struct product *p, struct tiling tiling)
{
    double tiles = (double)kernels_ceil_div(p->rows, tiling.rows) *
                   (double)kernels_ceil_div(p->columns, tiling.columns);
    return tiles * (double)p->batch * (tiling.cluster ? tiling.cluster : 1) / p->device.processors;
}

// Any other GPU or back end: the largest tile that still gives nearly every multiprocessor work.
static struct tiling largest_that_fills(const struct product *p, bool may_be_wide)
{
    int depth = tiling_step(p), architecture = p->device.architecture;
    if (p->dtype == TG_F32) { // no tensor core multiplies it exactly
        struct tiling large = {.rows = 128, .columns = 128, .depth = 16};
        if (p->uses_ptx && p->rows > 64 && tiling_waves(p, large) >= 0.9 && may_be_wide)
            return large;
        if (p->uses_ptx && p->rows > 32 && may_be_wide)
            return (struct tiling){
                .rows = 64, .columns = 64, .depth = 32, .warps = 4, .occupancy = 3};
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
            tiling_waves(p, large[i]) >= (large[i].cluster ? 3 : 0.9))
            return large[i];

    // A block that has its multiprocessor to itself can have a deeper pipeline.
    struct tiling small = {.rows = 64,
                           .columns = kernels_tile_size(p->columns, 32, 128),
                           .depth = depth,
                           .band = p->uses_ptx};
    small.occupancy = tiling_waves(p, small) <= 1 ? 1 : 2;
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
    double filled = p->device.is_cuda && !p->splits ? tiling_waves(p, tiling) : 0;
    if (p->dtype == TG_F32 && tiling.occupancy) // such small blocks fill a multiprocessor together
        filled /= tiling.occupancy;
    tiling.splits = p->splits ? p->splits : 1;
    while (filled > 0 && 2 * tiling.splits * filled <= 1 && tiling.splits < MAX_SPLITS &&
           p->depth / tiling.depth >= 2 * tiling.splits * LEAST_STEPS_IN_A_SPLIT)
        tiling.splits *= 2;
    return tiling;
}

static struct tiling choose(const struct product *p, bool may_be_wide)
{
    if (is_for_hopper(p))
        return fastest_tiling(p, may_be_wide);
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

// Two halves load less than two tiles do, but their store hides behind no other work.
struct tiling tiling_of_blocks(const struct product *p)
{
    struct tiling tiling = tiling_of_scaled(p), halves = tiling;
    halves.columns = 256;
    halves.cluster = halves.persistent = 1;
    halves.band = 16;
    halves.warps = 8;
    bool is_large = is_for_hopper(p) && tiling.rows == 128 && tiling.columns == 128 &&
                    tiling.splits == 1 && p->depth / tiling.depth >= LEAST_STEPS_FOR_HALVES;
    return is_large && 2 * ceil(tiling_waves(p, halves)) <= ceil(tiling_waves(p, tiling)) ? halves
                                                                                          : tiling;
}

// Where a block for each 32 columns gives most multiprocessors work, and all run at once.
static struct tiling for_few_rows(const struct product *p)
{
    struct tiling tiling = {
        .rows = kernels_tile_size(p->rows, 8, 16), .columns = 32, .splits = 1, .band = 1};
    double blocks = tiling_waves(p, tiling);
    tiling.parts = blocks <= 2 ? 4 : 2;
    tiling.depth = 128 * tiling.parts;
    tiling.warps = 2 * tiling.parts;
    tiling.occupancy = 8 / tiling.parts;
    bool suits = p->rows <= tiling.rows && p->splits <= 1 && blocks >= 0.7 && blocks <= 4;
    return suits ? tiling : (struct tiling){0};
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
    if (codes != TG_F4E2M1 && for_few_rows(p).parts)
        return for_few_rows(p);
    struct tiling tiling = fastest_quantized_tiling(p, bits);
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
        return (struct tiling){.rows = 128,
                               .columns = 256 / sums,
                               .depth = tiling_step(p),
                               .splits = 1,
                               .occupancy = 1};
    // With smaller tiles, a second block works while the first looks for its segment.
    int rows = kernels_tile_size(most, 16, 64);
    return (struct tiling){.rows = rows,
                           .columns = rows < WGMMA_ROWS ? 64 : 128 / sums,
                           .depth = tiling_step(p),
                           .splits = 1,
                           .occupancy = 2,
                           .is_transposed = rows < WGMMA_ROWS};
}

tg_op tiling_apply(tg_op launch, struct tiling tiling)
{
    const struct {
        const char *name;
        int value;
    } hints[] = {{"cluster", tiling.cluster}, {"occupancy", tiling.occupancy},
                 {"band", tiling.band},       {"warps", tiling.warps},
                 {"stages", tiling.stages},   {"persistent", tiling.persistent}};
    for (size_t i = 0; i < sizeof hints / sizeof *hints; i++)
        if (hints[i].value)
            launch = tg_hint(launch, hints[i].name, hints[i].value);
    if (tiling.parts)
        launch = tg_generic(launch, "PARTS", tiling.parts);
    if (tiling.is_transposed)
        launch = tg_generic(launch, "TRANSPOSED", true);
    launch = tg_generic(tg_generic(launch, "BM", tiling.rows), "BN", tiling.columns);
    return tg_generic(launch, "BK", tiling.depth);
}
