// The constants are fits to timings of each tile and split on an H100 and an H200, with a cold
// cache.
#include "fastest.h"

#include <math.h>

enum { LEAST_TURNS_FOR_PAIRS = 5 };

struct candidate {
    int rows, columns;
    int steps;   // in its depth
    double time; // that a multiprocessor takes for that depth
};

struct kernel_costs {
    const struct candidate *tiles; // to a zeroed one
    double (*estimate)(const struct product *, const struct kernel_costs *, struct candidate,
                       int splits);
    double start;   // of a tile, for each of its sums
    double padding; // of the whole GPU, for each line that TMA fills with zeros
    double reread;  // weights that several tiles of a few rows read, as a multiple of one reading
    double pair;    // two small blocks on a multiprocessor, as a multiple of one
    int right_bits; // of an element of the right operand
};

static double turns(const struct product *p, struct candidate tile, int splits)
{
    struct tiling tiling = {.rows = tile.rows, .columns = tile.columns};
    return fmax(ceil(tiling_waves(p, tiling) * splits - 1e-6), 1);
}

static bool is_small(struct candidate tile)
{
    return tile.rows <= WGMMA_ROWS && tile.columns <= 64;
}

// What a tile and a split ask of the GPU. Times are in nanoseconds, and paces in bytes for each.
struct demand {
    double turns, rounds; // of the busiest multiprocessor; in a round, small blocks go in pairs
    double steps, starts; // of one block; the time that the turns take to start and end
    double bytes;         // of the operands
    double left, right;   // the bytes of each that all the blocks load
    double padding;       // the time that TMA takes to pad those loads
};

static struct demand demand_of(const struct product *p, const struct kernel_costs *costs,
                               struct candidate tile, int splits)
{
    double count = turns(p, tile, splits), depth = (double)p->batch * (double)p->depth;
    double left = depth * (double)p->rows * tg_dtype_bits(p->dtype) / 8;
    double right = depth * (double)p->columns * costs->right_bits / 8;
    int64_t steps = kernels_ceil_div(p->depth, (int64_t)tile.steps * tiling_step(p));
    double down = (double)kernels_ceil_div(p->rows, tile.rows);
    double across = (double)kernels_ceil_div(p->columns, tile.columns);
    double zeros = (down * tile.rows - (double)p->rows) * across +
                   (across * tile.columns - (double)p->columns) * down; // lines, in a step
    return (struct demand){
        .turns = count,
        .rounds = is_small(tile) ? floor(count / 2) * costs->pair + fmod(count, 2) : count,
        .steps = (double)kernels_ceil_div(steps, splits),
        .starts = count * costs->start * tile.rows * tile.columns,
        .bytes = left + right,
        .left = left * across,
        .right = right * down,
        .padding = zeros * depth / tiling_step(p) * costs->padding,
    };
}

// Of four bounds: the multiprocessors, the memory, the L2 cache, and padding, which is no faster on
// more multiprocessors.
static double soft_maximum(int sharpness, double work, double memory, double cache, double padding)
{
    double sum = __builtin_powi(work, sharpness) + __builtin_powi(memory, sharpness) +
                 __builtin_powi(cache, sharpness) + __builtin_powi(padding, sharpness);
    return pow(sum, 1.0 / sharpness);
}

// An operand that lies across K takes more boxes to load, unless its side is of whole lines.
static double cost_of_boxes(struct operand operand, int side)
{
    return !operand.lies_across || side % 64 == 0 ? 1 : side % 32 == 0 ? 1.07 : INFINITY;
}

// Fitted to 1 to 1,536 rows, by weights of 2 to 60 million elements.
static double estimate(const struct product *p, const struct kernel_costs *costs,
                       struct candidate tile, int splits)
{
    enum { SHARPNESS = 6 };
    const double memory_pace = 2250, cache_pace = 10500;
    struct demand d = demand_of(p, costs, tile, splits);
    double work = d.rounds * d.steps * tile.time + d.starts;
    if (tile.rows > 32)
        work *= cost_of_boxes(p->left, tile.rows);
    if (p->rows > tile.rows && p->rows <= WGMMA_ROWS)
        d.bytes *= costs->reread;
    if (p->right.defeats_tma) // and cp.async pads at no cost
        d.padding = 0;
    if (d.turns == 1 && tile.rows == 256 && tile.steps == 1)
        work *= 0.97; // in one turn, it was faster than the wide tile
    return soft_maximum(SHARPNESS, work, d.bytes / memory_pace, (d.left + d.right) / cache_pace,
                        d.padding);
}

// Fitted to 3,000 products of 16 bits, of 65 to 8,192 rows. A last turn that leaves multiprocessors
// idle is shorter; TMA is slow to pad; and the L2 cache is a bound for loads that straddle its
// lines.
static double estimate_tall(const struct product *p, const struct kernel_costs *costs,
                            struct candidate tile, int splits)
{
    enum { SHARPNESS = 3 };
    const double memory_pace = 2890, cache_pace = 10300;
    const double saved_by_idling = 0.32, padded_row = 0.1;
    struct demand d = demand_of(p, costs, tile, splits);
    double idle = d.turns - splits * tiling_waves(p, (struct tiling){.rows = tile.rows,
                                                                     .columns = tile.columns});
    double step =
        tile.time * fmax(cost_of_boxes(p->left, tile.rows), cost_of_boxes(p->right, tile.columns));
    int64_t padding = kernels_ceil_div(p->rows, tile.rows) * tile.rows - p->rows +
                      kernels_ceil_div(p->columns, tile.columns) * tile.columns - p->columns;
    double work = d.starts + d.steps * ((d.rounds - saved_by_idling * idle) * step +
                                        padded_row * (double)(padding * tile.steps));
    double loads = p->left.straddles_lines * d.left + p->right.straddles_lines * d.right;
    return soft_maximum(SHARPNESS, work, d.bytes / memory_pace, loads / cache_pace, d.padding);
}

static double time_to_gather(const struct product *p, int splits)
{
    const double start = 2000, pace = 2100;
    double parts = splits * (double)p->rows * (double)p->columns * sizeof(float);
    return splits > 1 ? start + parts / pace : 0;
}

// Blocks that run at once may go row by row, unless that parts those that load the same columns.
static bool needs_bands(const struct product *p, struct candidate tile, double count)
{
    enum { FEW_COLUMNS = 8 };
    int64_t down = kernels_ceil_div(p->rows, tile.rows);
    int64_t across = kernels_ceil_div(p->columns, tile.columns);
    return count > 1 || (down > 1 && (across > FEW_COLUMNS || across > down));
}

// Pairs share their loads of the right operand. They need several tiles each, or dear loads.
static bool gains_by_pairs(const struct product *p, struct candidate tile, double count)
{
    bool is_even = tile.rows % 128 == 0 && tile.columns % 128 == 0;
    return (is_even && count >= LEAST_TURNS_FOR_PAIRS) ||
           (p->right.straddles_lines && count > 1 && tile.rows > WGMMA_ROWS);
}

static struct tiling with_hints(const struct product *p, struct candidate tile, int splits)
{
    double count = turns(p, tile, splits > 0 ? splits : 1);
    bool is_shared = count > 1 && tile.rows <= WGMMA_ROWS && tile.columns <= 128;
    bool takes_two_groups = tile.rows * tile.columns > 128 * 256 ||
                            (count == 1 && tile.rows == 128 && tile.columns == 128);
    return (struct tiling){
        .rows = tile.rows,
        .columns = tile.columns,
        .depth = tile.steps * tiling_step(p),
        .splits = splits,
        .occupancy = is_shared ? 2 : 1,
        .cluster = !gains_by_pairs(p, tile, count),
        .band = is_shared || !needs_bands(p, tile, count),
        .warps = takes_two_groups ? 8 : 0,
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
            double time = costs->estimate(p, costs, *tile, splits) + time_to_gather(p, splits);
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
static const struct candidate tall_tiles[] = {
    {128, 256, 1, 583}, {128, 240, 1, 567}, {128, 192, 1, 449}, {128, 144, 1, 366},
    {256, 160, 1, 722}, {256, 144, 1, 697}, {256, 128, 1, 612},
    {176, 256, 1, 828}, {160, 256, 1, 750}, {144, 256, 1, 686}, {112, 256, 1, 535},
    {96, 256, 1, 488}, {80, 256, 1, 417},
    {208, 128, 1, 511}, {192, 128, 1, 471}, {176, 128, 1, 441}, {160, 128, 1, 404},
    {144, 128, 1, 374}, {128, 128, 1, 326}, {112, 128, 1, 308}, {96, 128, 1, 274},
    {80, 128, 1, 262}, {64, 128, 1, 223},
    {128, 64, 1, 220}, {112, 64, 1, 210}, {96, 64, 1, 197}, {80, 64, 1, 186},
    {64, 64, 2, 289}, {48, 64, 2, 265}, {64, 32, 2, 227}, {0}};

static const struct candidate plain_tiles[] = {
    {48, 64, 2, 230},  // for 16 bits, by TMA
    {64, 256, 1, 336}, // for 16 bits
    // These leave no registers for a second tile of sums.
    {128, 256, 1, 603}, {256, 128, 1, 604},
    // For any product.
    {128, 128, 1, 311}, {128, 64, 1, 168}, {64, 128, 1, 213}, {64, 64, 2, 279}, {64, 32, 2, 190},
    {32, 64, 2, 190}, {16, 64, 2, 180}, {8, 64, 2, 180}, {0}};

static const struct candidate quantized_tiles[] = {
    {256, 128, 2, 1160}, {128, 128, 2, 813}, {64, 128, 2, 689}, {64, 64, 2, 472},
    {32, 64, 2, 427}, {16, 64, 2, 400}, {8, 64, 2, 400}, {0}};
// clang-format on

enum { FIRST_WIDE_TILE = 2, FIRST_MODEST_TILE = 4 };

struct tiling fastest_tiling(const struct product *p, bool may_be_wide)
{
    int bits = tg_dtype_bits(p->dtype);
    if (may_be_wide && bits == 16 && p->rows > WGMMA_ROWS)
        return fastest(p,
                       &(struct kernel_costs){tall_tiles, estimate_tall, 0.092, 0.062, 1, 2, bits});
    int first = !may_be_wide ? FIRST_MODEST_TILE
                : bits == 16 ? p->right.defeats_tma
                             : FIRST_WIDE_TILE;
    return fastest(
        p, &(struct kernel_costs){plain_tiles + first, estimate, 0.047, 0.07, 1.1, 2, bits});
}

struct tiling fastest_quantized_tiling(const struct product *p, int code_bits)
{
    return fastest(p,
                   &(struct kernel_costs){quantized_tiles, estimate, 0.144, 0, 1, 1.45, code_bits});
}
