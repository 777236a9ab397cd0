// Works out how quantised tensors are grouped, and launches the kernels that make or multiply them.
#include "epilogue.h"
#include "folded.h"
#include "quantize.tile.h"
#include "quantized.tile.h"
#include "scaled.tile.h"

#include <inttypes.h>

enum { BLOCK = 128, LEAST_GROUP = 16, LEAST_SCALED_RUN = 32, WHOLE_ROW = 1 << 30 };
enum { MOST_ROWS_TO_DECODE = 1024 };
enum { TYPES_MICROSCALES = 1 << TG_F8E4M3 | 1 << TG_F8E8M0 };
enum { TYPES_INTEGER_CODES = 1 << TG_U4 | 1 << TG_I4 | 1 << TG_U8 | 1 << TG_I8 };

// The block of a matrix that shares a scale.
struct block {
    int rows, run;
};

// What a tensor of scales may cover, beside a whole row.
struct rule {
    int least_run;
    bool has_blocks;
};

static tg_op find_block(const char *function, const char *name, tg_tensor scales, tg_tensor matrix,
                        struct rule rule, struct block *block)
{
    RETURN_IF_REFUSED(kernels_check_rank(function, name, scales, 2));
    int64_t rows = kernels_extent(matrix, 0), depth = kernels_extent(matrix, 1);
    int64_t down = kernels_extent(scales, 0), across = kernels_extent(scales, 1);
    int run = across ? kernels_tile_size(kernels_ceil_div(depth, across), 1, WHOLE_ROW) : BLOCK;
    *block = (struct block){down == rows ? 1 : BLOCK, across == 1 ? WHOLE_ROW : run};
    bool is_whole = across == 1 || (run * across == depth && run >= rule.least_run);
    bool is_of_blocks = rule.has_blocks && across == kernels_ceil_div(depth, BLOCK);
    REQUIRE_AS(function,
               down == rows ? is_whole || is_of_blocks
                            : is_of_blocks && down == kernels_ceil_div(rows, BLOCK),
               "'%s' is [%" PRId64 "][%" PRId64 "], and must be [%" PRId64 "][%" PRId64
               " / V], where V is all of a row, or a power of two from %d%s",
               name, down, across, rows, depth, rule.least_run,
               rule.has_blocks ? "; or have an element for each block of 128 x 128" : "");
    return (tg_op){0};
}

static tg_op check_codes(const char *function, tg_tensor codes, tg_tensor scales, tg_tensor zeros,
                         bool takes_microscales)
{
    int floats = TYPES_FP8 | (takes_microscales ? 1 << TG_F4E2M1 : 0);
    int scale_types = TYPES_FLOATS | (takes_microscales && !zeros.id ? TYPES_MICROSCALES : 0);
    RETURN_IF_REFUSED(kernels_check_type(function, "codes", codes,
                                         TYPES_INTEGER_CODES | (zeros.id ? 0 : floats)));
    RETURN_IF_REFUSED(kernels_check_type(function, "scales", scales, scale_types));
    if (!zeros.id)
        return (tg_op){0};
    RETURN_IF_REFUSED(kernels_check_type(function, "zeros", zeros, kernels_type_of(scales)));
    return kernels_check_shapes(function, "scales, zeros", (tg_tensor[]){scales, zeros}, 2);
}

static tg_op finish(const struct epilogue *epilogue, tg_op launch, struct tiling tiling)
{
    launch = tg_generic(tiling_apply(launch, tiling), "SPLIT", epilogue->is_split);
    return epilogue_end(epilogue, launch);
}

// An empty tensor's strides need not be those of whole bytes.
static tg_tensor bytes_of(struct call *call, tg_tensor codes)
{
    tg_tensor_info info = kernels_describe(codes);
    int64_t width = info.shape.extents[1] * tg_dtype_bits(info.dtype) / 8;
    return info.count ? call_hold(call, tg_reinterpret(codes, TG_U8))
                      : call_scratch(call, codes, TG_U8, TG_SHAPE(info.shape.extents[0], width));
}

tg_op tg_gemm_quantized(tg_tensor c, tg_tensor a, tg_tensor codes, tg_tensor scales,
                        tg_tensor zeros, const tg_gemm_options *options)
{
    tg_gemm_options settled = epilogue_options(options);
    struct block group;
    REQUIRE_RANK(a, 2);
    REQUIRE_TYPE(a, TYPES_FLOATS);
    REQUIRE_SHAPE(codes, kernels_extent(codes, 0), kernels_extent(a, 1));
    RETURN_IF_REFUSED(check_codes(__func__, codes, scales, zeros, true));
    RETURN_IF_REFUSED(
        find_block(__func__, "scales", scales, codes, (struct rule){LEAST_GROUP, false}, &group));
    RETURN_IF_REFUSED(epilogue_check(__func__, c, a, codes, &settled));

    tg_dtype type = kernels_describe(codes).dtype;
    struct product product = product_of(c, a, settled.splits);
    struct tiling tiling = tiling_of_quantized(&product, type);
    struct call call = {0};
    struct epilogue e = epilogue_begin(&call, c, &settled, tiling);
    tg_op launch = (tiling.rows == 1 ? gemv_quantized
                    : tiling.parts   ? gemm_quantized_few
                                     : gemm_quantized)(
        tg_mut(e.sums), a, bytes_of(&call, codes), call_transposed(&call, scales),
        call_transposed(&call, zeros.id ? zeros : scales), e.bias, e.scale);
    launch = tg_generic(tg_generic_type(launch, "Q", type), "GROUP", group.run);
    return finish(&e, tg_generic(launch, "ZEROS", zeros.id != 0), tiling);
}

tg_op tg_quantize(tg_tensor codes, tg_tensor scales, tg_tensor zeros, tg_tensor x)
{
    enum { TILE = 4096, LONGEST_READ_ONCE = 16384 };
    struct block block;
    REQUIRE_RANK(x, 2);
    REQUIRE_TYPE(x, TYPES_FLOATS);
    REQUIRE_SHAPES(codes, x);
    RETURN_IF_REFUSED(check_codes(__func__, codes, scales, zeros, false));
    RETURN_IF_REFUSED(
        find_block(__func__, "scales", scales, x, (struct rule){LEAST_GROUP, true}, &block));
    int64_t depth = kernels_extent(x, 1);
    if (!depth)
        return zeros.id ? tg_then(tg_fill(scales, 0), tg_fill(zeros, 0)) : tg_fill(scales, 0);

    int64_t run = block.run == WHOLE_ROW ? depth : block.run;
    int step =
        kernels_tile_size(run, LEAST_GROUP, run > LONGEST_READ_ONCE ? TILE : LONGEST_READ_ONCE);
    struct call call = {0};
    tg_tensor_info info = kernels_describe(scales);
    tg_tensor unused = zeros.id ? zeros : call_scratch(&call, scales, info.dtype, info.shape);
    tg_op launch = quantize(tg_mut(codes), tg_mut(scales), tg_mut(unused), x);
    launch = tg_generic(tg_generic(launch, "V", kernels_ceil_div(run, step) * step), "BK", step);
    launch = tg_generic(launch, "BM", block.rows > 1 ? block.rows : kernels_ceil_div(TILE, step));
    launch = tg_generic(tg_generic(launch, "ROWS", block.rows), "ZEROS", zeros.id != 0);
    return call_end(&call, launch);
}

static const char SCALED[] = "tg_gemm_scaled";

static tg_tensor expanded(struct call *call, tg_tensor codes, tg_tensor scales, int run)
{
    tg_tensor values = call_scratch(call, codes, TG_BF16, kernels_describe(codes).shape);
    call_add(call, tg_generic(expand_microscaled(tg_mut(values), codes, scales), "V", run));
    return values;
}

// Where many rows share b, expanding it once costs less than decoding it for each tile.
static tg_op expanded_product(const struct scaled *s, int run)
{
    struct call call = {0};
    tg_tensor a = expanded(&call, s->a, s->a_scales, run);
    if (kernels_extent(a, 0) <= MOST_ROWS_TO_DECODE)
        return call_end(&call,
                        tg_gemm_quantized(s->c, a, s->b, s->b_scales, (tg_tensor){0}, &s->options));
    tg_tensor b = call_transposed(&call, expanded(&call, s->b, s->b_scales, run));
    return call_end(&call, tg_gemm_with(s->c, a, b, &s->options));
}

static tg_op microscaled_product(const struct scaled *s, const struct product *product)
{
    int64_t count = kernels_extent(s->a_scales, 1);
    int run = count ? kernels_tile_size(product->depth / count, 1, BLOCK) : LEAST_SCALED_RUN;
    RETURN_IF_REFUSED(kernels_check_type(SCALED, "a", s->a, TYPES_FP8 | 1 << TG_F4E2M1));
    REQUIRE_AS(SCALED, run * count == product->depth,
               "each FP8 scale must serve a power of two of elements, up to 128");
    RETURN_IF_REFUSED(
        kernels_check_shape(SCALED, "a_scales", s->a_scales, TG_SHAPE(product->rows, count)));
    RETURN_IF_REFUSED(
        kernels_check_shape(SCALED, "b_scales", s->b_scales, TG_SHAPE(product->columns, count)));
    if (product->rows > MOST_ROWS_TO_DECODE && run >= LEAST_GROUP && folding_suits(s, product))
        return folded_product(s, product, run);
    bool lacks_instruction = product->uses_ptx || product->device.architecture < 100;
    if (product->device.is_cuda && lacks_instruction && run >= LEAST_GROUP)
        return expanded_product(s, run);
    struct tiling tiling = tiling_of_scaled(product);
    tiling.depth = run > 64 || product->device.architecture >= 100 ? 128 : 64;
    tiling.is_transposed = false;
    struct call call = {0};
    struct epilogue e = epilogue_begin(&call, s->c, &s->options, tiling);
    tg_op launch =
        gemm_microscaled(tg_mut(e.sums), s->a, s->a_scales, s->b, s->b_scales, e.bias, e.scale);
    return finish(&e, tg_generic(launch, "V", run), tiling);
}

static bool scales_rows(tg_tensor scales, int64_t rows)
{
    tg_tensor_info info = kernels_describe(scales);
    return info.shape.rank == 2 && info.shape.extents[1] == 1 &&
           (info.count == 1 || info.count == rows);
}

static tg_op row_scaled_product(const struct scaled *s, const struct product *product)
{
    struct tiling tiling = tiling_of_product(product);
    struct call call = {0};
    struct epilogue e = epilogue_begin(&call, s->c, &s->options, tiling);
    tg_tensor left = call_hold(&call, tg_broadcast(s->a_scales, TG_SHAPE(product->rows, 1)));
    tg_tensor right = call_hold(&call, tg_broadcast(s->b_scales, TG_SHAPE(product->columns, 1)));
    return finish(&e,
                  gemm_row_scaled(tg_mut(e.sums), s->a, left, call_transposed(&call, s->b),
                                  call_transposed(&call, right), e.bias, e.scale),
                  tiling);
}

static tg_op block_scaled_product(const struct scaled *s, const struct product *product)
{
    struct block right;
    struct rule rule = {LEAST_SCALED_RUN, true};
    RETURN_IF_REFUSED(find_block(SCALED, "b_scales", s->b_scales, s->b, rule, &right));
    RETURN_IF_REFUSED(kernels_check_shape(SCALED, "a_scales", s->a_scales,
                                          TG_SHAPE(product->rows, kernels_extent(s->b_scales, 1))));
    struct tiling tiling =
        right.rows == BLOCK ? tiling_of_blocks(product) : tiling_of_scaled(product);
    tiling.depth = right.run < BLOCK ? right.run : BLOCK;
    struct call call = {0};
    struct epilogue e = epilogue_begin(&call, s->c, &s->options, tiling);
    tg_op launch = gemm_block_scaled(tg_mut(e.sums), s->a, call_transposed(&call, s->a_scales),
                                     s->b, call_transposed(&call, s->b_scales), e.bias, e.scale);
    return finish(&e, tg_generic(tg_generic(launch, "V", right.run), "ROWS", right.rows), tiling);
}

tg_op tg_gemm_scaled_with(tg_tensor c, tg_tensor a, tg_tensor a_scales, tg_tensor b,
                          tg_tensor b_scales, const tg_gemm_options *options)
{
    struct scaled s = {c, a, a_scales, b, b_scales, epilogue_options(options)};
    const int scale_types = 1 << TG_F32 | TYPES_MICROSCALES;
    RETURN_IF_REFUSED(kernels_check_rank(SCALED, "a", a, 2));
    RETURN_IF_REFUSED(kernels_check_rank(SCALED, "a_scales", a_scales, 2));
    RETURN_IF_REFUSED(
        kernels_check_shape(SCALED, "b", b, TG_SHAPE(kernels_extent(b, 0), kernels_extent(a, 1))));
    RETURN_IF_REFUSED(kernels_check_type(SCALED, "b", b, kernels_type_of(a)));
    RETURN_IF_REFUSED(kernels_check_type(SCALED, "a_scales", a_scales, scale_types));
    RETURN_IF_REFUSED(kernels_check_type(SCALED, "b_scales", b_scales, kernels_type_of(a_scales)));
    RETURN_IF_REFUSED(epilogue_check(SCALED, c, a, b, &s.options));

    struct product product = product_of(c, a, s.options.splits);
    if (kernels_describe(a_scales).dtype != TG_F32)
        return microscaled_product(&s, &product);
    RETURN_IF_REFUSED(kernels_check_type(SCALED, "a", a, TYPES_FP8 | 1 << TG_I8));
    if (scales_rows(a_scales, product.rows) && scales_rows(b_scales, product.columns))
        return row_scaled_product(&s, &product);
    return block_scaled_product(&s, &product);
}

tg_op tg_gemm_scaled(tg_tensor c, tg_tensor a, tg_tensor a_scales, tg_tensor b, tg_tensor b_scales)
{
    return tg_gemm_scaled_with(c, a, a_scales, b, b_scales, NULL);
}
