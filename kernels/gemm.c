// Chooses the kernel, the tile sizes and the split of K for each matrix product.
#include "call.h"
#include "gemm.tile.h"

enum { MAX_SPLITS = 32, LEAST_STEPS_IN_A_SPLIT = 8, GEMV_TILE = 2048 };
enum { LEAST_TURNS_FOR_PAIRS = 5 };

struct tiling {
    int rows, columns, depth;
    int cluster, occupancy, band; // 0 leaves one to the compiler
};

struct problem {
    int64_t batch, rows, columns, depth;
    tg_dtype dtype;
    tg_device_info device;
    bool uses_ptx;
};

static struct problem problem_of(tg_tensor c, tg_tensor a)
{
    return (struct problem){
        .batch = kernels_describe(c).shape.rank == 3 ? kernels_extent(c, 0) : 1,
        .rows = kernels_extent(c, -2),
        .columns = kernels_extent(c, -1),
        .depth = kernels_extent(a, -1),
        .dtype = kernels_describe(a).dtype,
        .device = kernels_device(c),
        .uses_ptx = kernels_use_ptx(c),
    };
}

// The blocks of the launch, for each multiprocessor.
static double waves(const struct problem *problem, struct tiling tiling)
{
    double tiles = (double)kernels_ceil_div(problem->rows, tiling.rows) *
                   (double)kernels_ceil_div(problem->columns, tiling.columns);
    return tiles * (double)problem->batch * (tiling.cluster ? tiling.cluster : 1) /
           problem->device.processors;
}

// With our own PTX a block has its multiprocessor to itself, and takes tiles until none is left.
// The time is that of its share of them, at the pace that was measured for their shape.
static struct tiling choose_for_hopper(const struct problem *problem, int depth)
{
    static const struct {
        int rows, columns;
        double pace;
    } shapes[] = {{128, 256, 1},   {256, 128, 0.995}, {128, 128, 0.88}, {128, 64, 0.6},
                  {64, 128, 0.59}, {64, 64, 0.35},    {64, 32, 0.2}};
    struct tiling best = {0};
    double least = 0;
    for (size_t i = 0; i < sizeof shapes / sizeof *shapes; i++) {
        struct tiling tiling = {shapes[i].rows, shapes[i].columns, depth, 0, 1, 0};
        int64_t turns = (int64_t)(waves(problem, tiling) - 1e-6) + 1;
        double time = (double)turns * tiling.rows * tiling.columns / shapes[i].pace;
        // Pairs of blocks that share loads pay only when each has several tiles.
        tiling.cluster = turns < LEAST_TURNS_FOR_PAIRS;
        tiling.band = turns == 1; // all run at once, so their order is not worth computing
        if (i == 0 || time < least) {
            best = tiling;
            least = time;
        }
    }
    return best;
}

// The largest tile that still gives nearly every multiprocessor work. A step along K is 128 bytes.
static struct tiling choose_tiling(const struct problem *problem)
{
    int bits = tg_dtype_bits(problem->dtype), depth = bits >= 8 ? 1024 / bits : 128;
    if (!problem->device.is_cuda)
        return (struct tiling){.rows = kernels_tile_size(problem->rows, 8, 128),
                               .columns = kernels_tile_size(problem->columns, 16, 128),
                               .depth = 64};
    if (problem->dtype == TG_F32) { // no tensor core multiplies it exactly
        struct tiling large = {128, 128, 16, 0, 0, 0};
        bool fills = problem->uses_ptx && problem->rows > 64 && waves(problem, large) >= 0.9;
        return fills ? large
                     : (struct tiling){kernels_tile_size(problem->rows, 16, 64), 64, 16, 0, 0, 0};
    }

    if (problem->uses_ptx && problem->device.architecture == 90 &&
        waves(problem, (struct tiling){128, 64, depth, 0, 0, 0}) > 0.5)
        return choose_for_hopper(problem, depth);

    const struct tiling large[] = {
        {256, 256, depth, 2, 0, 0}, {128, 256, depth, 0, 0, 0}, {128, 128, depth, 0, 0, 0}};
    int architecture = problem->device.architecture;
    bool takes_all = architecture >= 90 && architecture < 120 && bits == 16 && !problem->uses_ptx;
    for (int i = takes_all ? 0 : 2; i < 3; i++)
        if (problem->rows > large[i].rows / 2 && problem->columns > large[i].columns / 2 &&
            waves(problem, large[i]) >= (large[i].cluster ? 3 : 0.9))
            return large[i];

    // A block that has its multiprocessor to itself can have a deeper pipeline.
    struct tiling small = {
        64, kernels_tile_size(problem->columns, 32, 128), depth, 0, 0, problem->uses_ptx};
    small.occupancy = waves(problem, small) <= 1 ? 1 : 2;
    return small;
}

static int choose_splits(const struct problem *problem, struct tiling tiling)
{
    double filled = problem->device.is_cuda ? waves(problem, tiling) : 0;
    int splits = 1;
    while (filled > 0 && 2 * splits * filled <= 1 && splits < MAX_SPLITS &&
           problem->depth / tiling.depth >= 2 * splits * LEAST_STEPS_IN_A_SPLIT)
        splits *= 2;
    return splits;
}

static tg_op tiled(tg_op launch, struct tiling tiling)
{
    launch = tg_generic(tg_generic(launch, "BM", tiling.rows), "BN", tiling.columns);
    launch = tg_generic(launch, "BK", tiling.depth);
    if (tiling.band)
        launch = tg_hint(launch, "band", tiling.band);
    if (tiling.occupancy)
        launch = tg_hint(launch, "occupancy", tiling.occupancy);
    return tiling.cluster ? tg_hint(launch, "cluster", tiling.cluster) : launch;
}

// A new handle to the bias, or to an empty tensor in its place.
static tg_tensor bias_of(tg_tensor c, const tg_gemm_options *options)
{
    if (options->bias.id)
        return tg_read_only(options->bias);
    return kernels_scratch(c, kernels_describe(c).dtype, TG_SHAPE(0));
}

static tg_op finished(tg_op launch, const tg_gemm_options *options)
{
    launch = tg_generic(launch, "BIASED", options->bias.id != 0);
    return tg_generic(launch, "KIND", options->activation);
}

static tg_op split_product(tg_tensor c, tg_tensor a, tg_tensor b, const tg_gemm_options *options,
                           struct tiling tiling)
{
    tg_shape shape = TG_SHAPE(options->splits, kernels_extent(c, 0), kernels_extent(c, 1));
    tg_tensor parts = kernels_scratch(c, TG_F32, shape), bias = bias_of(c, options);
    tg_op multiply = tiled(gemm_parts(tg_mut(parts), a, b), tiling);
    tg_op gather = finished(gemm_gather(tg_mut(c), parts, bias, options->scale), options);
    tg_release(parts);
    tg_release(bias);
    return tg_then(multiply, gather);
}

// A new handle to a batch of one matrix. Its first stride is as aligned as the others are.
static tg_tensor batch_of_one(tg_tensor matrix)
{
    tg_tensor_info info = kernels_describe(matrix);
    if (info.shape.rank != 2)
        return tg_read_only(matrix);
    int64_t across = info.strides[0], along = info.strides[1];
    return tg_strided(matrix, 0, TG_SHAPE(1, info.shape.extents[0], info.shape.extents[1]),
                      (int64_t[]){across > along ? across : along, across, along});
}

static tg_op batched_product(tg_tensor c, tg_tensor a, tg_tensor b, const tg_gemm_options *options,
                             struct tiling tiling)
{
    tg_tensor bias = bias_of(c, options);
    tg_op launch = gemm_batched(tg_mut(c), a, b, bias, options->scale);
    tg_release(bias);
    return finished(tiled(launch, tiling), options);
}

static tg_op fused_product(tg_tensor c, tg_tensor a, tg_tensor b, const tg_gemm_options *options,
                           struct tiling tiling)
{
    tg_tensor batches[] = {batch_of_one(c), batch_of_one(a), batch_of_one(b)};
    tg_op launch = batched_product(batches[0], batches[1], batches[2], options, tiling);
    for (int i = 0; i < 3; i++)
        tg_release(batches[i]);
    return launch;
}

// A batch times one matrix is one taller product, if the batch's rows are evenly spaced.
static tg_op shared_product(tg_tensor c, tg_tensor a, tg_tensor b, const tg_gemm_options *options)
{
    REQUIRE_AS("tg_gemm",
               kernels_extent(c, 0) == kernels_extent(a, 0) &&
                   kernels_extent(c, 1) == kernels_extent(a, 1),
               "'c' and 'a' must agree in their first two extents");
    struct call call = {0};
    tg_tensor tall_c = call_hold(&call, tg_reshape(c, kernels_row_shape(c)));
    tg_tensor tall_a = call_hold(&call, tg_reshape(a, kernels_row_shape(a)));
    if (tg_check(tall_c) == TG_OK && tg_check(tall_a) == TG_OK)
        return call_end(&call, tg_gemm_with(tall_c, tall_a, b, options));
    tg_shape batch = TG_SHAPE(kernels_extent(a, 0), kernels_extent(b, 0), kernels_extent(b, 1));
    return call_end(&call, tg_gemm_with(c, a, call_hold(&call, tg_broadcast(b, batch)), options));
}

tg_op tg_gemm_with(tg_tensor c, tg_tensor a, tg_tensor b, const tg_gemm_options *options)
{
    RETURN_IF_REFUSED(kernels_check_type("tg_gemm", "a", a, TYPES_OPERANDS));
    if (kernels_describe(c).shape.rank == 3 && kernels_describe(a).shape.rank == 3 &&
        kernels_describe(b).shape.rank == 2)
        return shared_product(c, a, b, options);
    struct problem problem = problem_of(c, a);
    struct tiling tiling = choose_tiling(&problem);
    tg_gemm_options settled = options ? *options : (tg_gemm_options){0};
    if (settled.scale == 0)
        settled.scale = 1;
    if (settled.splits == 0)
        settled.splits = choose_splits(&problem, tiling);

    if (kernels_describe(c).shape.rank != 2)
        return batched_product(c, a, b, &settled, tiling);
    if (settled.splits != 1)
        return split_product(c, a, b, &settled, tiling);
    if (settled.scale != 1 || settled.bias.id || settled.activation != TG_ACTIVATION_IDENTITY)
        return fused_product(c, a, b, &settled, tiling);
    return tiled(gemm(tg_mut(c), a, b), tiling);
}

tg_op tg_gemm(tg_tensor c, tg_tensor a, tg_tensor b)
{
    return tg_gemm_with(c, a, b, NULL);
}

// For kernels that keep more than one accumulator's worth of registers.
static struct tiling choose_modest_tiling(tg_tensor c, tg_tensor a)
{
    struct problem problem = problem_of(c, a);
    struct tiling tiling = choose_tiling(&problem);
    return tiling.columns > 128 || tiling.rows > 128
               ? (struct tiling){128, 128, tiling.depth, 0, 0, 0}
               : tiling;
}

tg_op tg_gemm_grouped(tg_tensor c, tg_tensor a, tg_tensor b, tg_tensor ends)
{
    REQUIRE_TYPE(a, TYPES_OPERANDS);
    return tiled(gemm_grouped(tg_mut(c), a, b, ends), choose_modest_tiling(c, a));
}

tg_op tg_gemm_scaled(tg_tensor c, tg_tensor a, tg_tensor a_scales, tg_tensor b, tg_tensor b_scales)
{
    REQUIRE_TYPE(a, 1 << TG_F8E4M3 | 1 << TG_F8E5M2 | 1 << TG_F4E2M1);
    REQUIRE_TYPE(a_scales, 1 << TG_F8E4M3 | 1 << TG_F8E8M0);
    int64_t scales = kernels_extent(a_scales, 1);
    int run = scales ? kernels_tile_size(kernels_extent(a, 1) / scales, 1, 128) : 32;
    struct tiling tiling = choose_modest_tiling(c, a);
    tiling.depth = run > 64 || kernels_device(c).architecture >= 100 ? 128 : 64;
    return tg_generic(tiled(gemm_scaled(tg_mut(c), a, a_scales, b, b_scales), tiling), "V", run);
}

tg_op tg_gemv(tg_tensor y, tg_tensor a, tg_tensor x)
{
    const int narrow = ((2 << TG_I4) - 1) & ~(1 | 1 << TG_I64 | 1 << TG_U64 | 1 << TG_F64);
    REQUIRE_TYPE(a, narrow);
    REQUIRE_TYPE(x, narrow);
    tg_tensor_info matrix = kernels_describe(a);
    int depth = kernels_tile_size(kernels_extent(a, 1), 16, GEMV_TILE), rows = GEMV_TILE / depth;
    if (matrix.strides[0] == 1 && matrix.strides[1] != 1) // its columns are contiguous
        rows = depth = 64;
    return tg_generic(gemv(tg_partition(y, TG_SHAPE(rows)), a, x), "BK", depth);
}
