// Chooses the kernel for each plain matrix product.
#include "epilogue.h"
#include "gemm.tile.h"

enum { GEMV_TILE = 2048, LEAST_COLUMNS_FOR_GEMV = 1024, SHALLOW = 2048 };

// The bytes to which an operand's rows are worth aligning, if `reuse` columns share each of its
// `count` rows. A GPU copies rows ahead of a product if they are aligned to 4, by TMA if to 16, and
// at its full pace if to 32. That matters less if a tile's other side `is_long`, and does not repay
// a launch if the product is brief.
static int worthwhile_alignment(int64_t count, int64_t depth, int64_t reuse, bool is_long)
{
    bool is_large = count >= 64 && depth >= 512;
    bool is_brief = depth <= SHALLOW && (double)count * (double)depth * (double)reuse < 4e9;
    return is_large && !is_brief && reuse >= (is_long ? 8192 : 2048) ? 32
           : is_large && reuse >= 512                                ? 16
           : reuse >= 256                                            ? 4
                                                                     : 1;
}

// The operand, or a copy whose rows are aligned. One that lies across K and is slight beside the
// other costs little to copy, and is turned too.
static tg_tensor aligned(struct call *call, tg_tensor matrix, int depth_axis, int64_t reuse,
                         int other_side)
{
    tg_tensor_info info = kernels_describe(matrix);
    int size = tg_dtype_bits(info.dtype) / 8, along = info.strides[1] == 1 || info.strides[0] != 1;
    int64_t count = info.shape.extents[!depth_axis], pitch = info.strides[!along] * size;
    int wanted =
        worthwhile_alignment(count, info.shape.extents[depth_axis], reuse, other_side >= 256);
    bool is_short = along != depth_axis && wanted > 1 && count <= reuse / 16;
    if (is_short)
        wanted = count > 8 && info.shape.extents[depth_axis] > SHALLOW ? 32 : 16;
    if (!kernels_device(matrix).is_cuda || info.shape.rank != 2 || !size ||
        info.shape.extents[!along] <= 1 || pitch % wanted == 0)
        return matrix;
    along = is_short ? depth_axis : along;
    int64_t strides[2] = {1, 1};
    strides[!along] = kernels_ceil_div(info.shape.extents[along], 64) * 64;
    tg_tensor room = call_scratch(call, matrix, info.dtype,
                                  TG_SHAPE(info.shape.extents[!along], strides[!along]));
    tg_tensor copy = call_hold(call, tg_strided(room, 0, info.shape, strides));
    call_add(call, tg_copy(copy, matrix));
    return copy;
}

// A batch times one matrix is one taller product, if the batch's rows are evenly spaced.
static tg_op shared_product(tg_tensor c, tg_tensor a, tg_tensor b, const tg_gemm_options *options)
{
    struct call call = {0};
    tg_tensor tall_c = call_hold(&call, tg_reshape(c, kernels_row_shape(c)));
    tg_tensor tall_a = call_hold(&call, tg_reshape(a, kernels_row_shape(a)));
    if (tg_check(tall_c) == TG_OK && tg_check(tall_a) == TG_OK)
        return call_end(&call, tg_gemm_with(tall_c, tall_a, b, options));
    tg_shape batch = TG_SHAPE(kernels_extent(a, 0), kernels_extent(b, 0), kernels_extent(b, 1));
    return call_end(&call, tg_gemm_with(c, a, call_hold(&call, tg_broadcast(b, batch)), options));
}

static tg_op check_types(tg_tensor c, tg_tensor a, tg_tensor b, const tg_gemm_options *options)
{
    tg_dtype left = kernels_describe(a).dtype, right = kernels_describe(b).dtype;
    RETURN_IF_REFUSED(kernels_check_type("tg_gemm", "a", a, TYPES_OPERANDS | 1 << TG_I8));
    REQUIRE_AS("tg_gemm", left == right || !left || !right,
               "'a' is %s and 'b' is %s, and they must have one type; tg_gemm_quantized takes "
               "narrower weights",
               tg_dtype_name(left), tg_dtype_name(right));
    REQUIRE_AS("tg_gemm", (unsigned)options->activation <= TG_ACTIVATION_TANH,
               "there is no such activation as %d", (int)options->activation);
    if (left != TG_I8)
        return (tg_op){0};
    REQUIRE_AS("tg_gemm", kernels_describe(c).dtype != TG_I32 || !epilogue_has_work(options),
               "an i32 'c' takes no scale, bias or activation; give it a float type");
    REQUIRE_AS("tg_gemm", options->splits == 0 || options->splits == 1,
               "a product of i8 is exact, and cannot be split");
    return kernels_check_type("tg_gemm", "c", c, TYPES_FLOATS | 1 << TG_I32);
}

// One row is faster by plain loads than by TMA, if there are enough columns to fill the GPU.
static bool is_one_row(const struct product *p, tg_tensor a, tg_tensor b)
{
    tg_tensor_info left = kernels_describe(a), right = kernels_describe(b);
    return p->uses_ptx && p->rows == 1 && p->splits == 0 && (TYPES_FLOATS >> p->dtype & 1) &&
           left.shape.rank == 2 && left.shape.extents[0] == 1 && right.shape.rank == 2 &&
           right.shape.extents[0] == p->depth && right.shape.extents[1] == p->columns &&
           right.strides[0] == 1 && p->columns >= LEAST_COLUMNS_FOR_GEMV;
}

static tg_op row_product(tg_tensor c, tg_tensor a, tg_tensor b)
{
    struct call call = {0};
    return call_end(&call, tg_gemv(call_hold(&call, tg_select(c, 0, 0)), call_transposed(&call, b),
                                   call_hold(&call, tg_select(a, 0, 0))));
}

tg_op tg_gemm_with(tg_tensor c, tg_tensor a, tg_tensor b, const tg_gemm_options *options)
{
    tg_gemm_options settled = epilogue_options(options);
    RETURN_IF_REFUSED(check_types(c, a, b, &settled));
    tg_tensor bias = settled.bias;
    REQUIRE_ARGUMENTS_AS("tg_gemm", ARGUMENT(a, TYPES_ANY, "bMK"), ARGUMENT(b, TYPES_ANY, "bKN"),
                         ARGUMENT(c, TYPES_ANY, "bMN"), ARGUMENT(bias, kernels_type_of(c), "N"));
    bool is_batched = kernels_describe(c).shape.rank != 2;
    if (kernels_describe(c).shape.rank == 3 && kernels_describe(a).shape.rank == 3 &&
        kernels_describe(b).shape.rank == 2)
        return shared_product(c, a, b, options);
    REQUIRE_AS("tg_gemm", is_batched || settled.splits >= 0,
               "'splits' is %d, and may not be negative", settled.splits);
    struct product product = product_of(c, a, settled.splits);
    if (is_batched || product.dtype == TG_I8)
        product.splits = 1;
    if (is_one_row(&product, a, b) && !is_batched && !epilogue_has_work(&settled))
        return row_product(c, a, b);
    product.left = operand_of(a, -1);
    product.right = operand_of(b, -2);
    struct tiling tiling = tiling_of_product(&product);
    struct call call = {0};
    a = aligned(&call, a, 1, product.columns, tiling.columns);
    b = aligned(&call, b, 0, product.rows, tiling.rows);
    if (!is_batched && tiling.splits == 1 && !epilogue_has_work(&settled))
        return call_end(&call, tiling_apply(gemm(tg_mut(c), a, b), tiling));

    struct epilogue e = epilogue_begin(&call, c, &settled, tiling);
    if (tiling.splits != 1)
        return epilogue_end(&e, tiling_apply(gemm_parts(tg_mut(e.sums), a, b), tiling));
    tg_op launch = gemm_batched(tg_mut(e.sums), call_batch_of_one(&call, a),
                                call_batch_of_one(&call, b), e.bias, e.scale);
    return epilogue_end(&e, tiling_apply(launch, tiling));
}

tg_op tg_gemm(tg_tensor c, tg_tensor a, tg_tensor b)
{
    return tg_gemm_with(c, a, b, NULL);
}

tg_op tg_gemv(tg_tensor y, tg_tensor a, tg_tensor x)
{
    const int narrow = ((2 << TG_I4) - 1) & ~(1 | 1 << TG_I64 | 1 << TG_U64 | 1 << TG_F64);
    REQUIRE_ARGUMENTS(ARGUMENT(a, narrow, "MK"), ARGUMENT(x, narrow, "K"),
                      ARGUMENT(y, TYPES_ANY, "M"));
    tg_tensor_info matrix = kernels_describe(a);
    int depth = kernels_tile_size(kernels_extent(a, 1), 16, GEMV_TILE), rows = GEMV_TILE / depth;
    if (matrix.strides[0] == 1 && matrix.strides[1] != 1) // its columns are contiguous
        rows = depth = 64;
    return tg_generic(gemv(tg_partition(y, TG_SHAPE(rows)), a, x), "BK", depth);
}
