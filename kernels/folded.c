#include "folded.h"

#include "epilogue.h"
#include "folded.tile.h"

enum { FOLDED_TILE = 8192, LEAST_STEP = 128, EXPANDED_ROWS = 16, EXPANDED_STEP = 512 };

static struct tiling tiling_of_expanded(struct product product)
{
    product.dtype = TG_BF16;
    return tiling_of_product(&product);
}

// An output of f32 would show what sums of FP8 products drop.
bool folding_suits(const struct scaled *s, const struct product *product)
{
    return product->uses_ptx && product->device.architecture == 90 &&
           (TYPES_FP8 >> product->dtype & 1) && kernels_describe(s->a_scales).dtype == TG_F8E8M0 &&
           tg_dtype_bits(kernels_describe(s->c).dtype) <= 16 && product->columns &&
           product->depth && tiling_of_product(product).splits == 1 &&
           tiling_of_expanded(*product).splits == 1;
}

// Both operands' rows are in one tensor, and b's start at `second`.
struct stack {
    struct call call;
    const struct scaled *arguments;
    int64_t second;
    tg_tensor row_scales, is_lost;
};

static tg_tensor rows_of_a(struct stack *stack, tg_tensor both)
{
    return call_hold(&stack->call, tg_slice(both, 0, 0, kernels_extent(stack->arguments->a, 0)));
}

static tg_tensor columns_of_b(struct stack *stack, tg_tensor both)
{
    tg_tensor rows = tg_slice(both, 0, stack->second, kernels_extent(both, 0));
    return call_transposed(&stack->call, call_hold(&stack->call, rows));
}

static tg_op multiply(struct stack *stack, tg_tensor both, struct tiling tiling)
{
    struct call call = {0};
    struct epilogue e =
        epilogue_begin(&call, stack->arguments->c, &stack->arguments->options, tiling);
    tg_op launch =
        gemm_either(tg_mut(e.sums), rows_of_a(stack, both), rows_of_a(stack, stack->row_scales),
                    columns_of_b(stack, both), columns_of_b(stack, stack->row_scales),
                    stack->is_lost, e.bias, e.scale);
    return epilogue_end(&e, tiling_apply(launch, tiling));
}

tg_op folded_product(const struct scaled *s, const struct product *product, int run)
{
    int step = kernels_tile_size(product->depth, LEAST_STEP, FOLDED_TILE);
    int height = kernels_tile_size(FOLDED_TILE / step, 1, EXPANDED_ROWS);
    struct stack stack = {.arguments = s,
                          .second = kernels_ceil_div(product->rows, EXPANDED_ROWS) * EXPANDED_ROWS};
    struct call *call = &stack.call;
    int64_t rows = stack.second + product->columns, steps = kernels_ceil_div(product->depth, step);
    int64_t bands = kernels_ceil_div(rows, height);

    tg_tensor folded = call_scratch(call, s->c, product->dtype, TG_SHAPE(rows, product->depth));
    tg_tensor scales = call_scratch(call, s->c, TG_F32, TG_SHAPE(rows, steps));
    tg_tensor losses = call_scratch(call, s->c, TG_BOOL, TG_SHAPE(bands, steps));
    tg_op op = fold_scales(tg_partition(folded, TG_SHAPE(height, step)), tg_mut(scales),
                           tg_mut(losses), s->a, s->a_scales, s->b, s->b_scales, (int)stack.second);
    call_add(call, tg_hint(tg_generic(op, "V", run), "warps", 4));
    stack.row_scales = call_hold(call, tg_slice(scales, 1, 0, 1));

    tg_tensor values = call_scratch(call, s->c, TG_BF16, TG_SHAPE(rows, product->depth));
    stack.is_lost =
        call_scratch(call, s->c, TG_I32, TG_SHAPE(kernels_ceil_div(rows, EXPANDED_ROWS)));
    op = expand_if_lost(tg_mut(values), tg_mut(stack.is_lost),
                        call_input(call, losses, TG_SHAPE(bands * steps)), s->a, s->a_scales, s->b,
                        s->b_scales, (int)stack.second);
    op = tg_generic(op, "BK", step < EXPANDED_STEP ? step : EXPANDED_STEP);
    call_add(call, tg_generic(tg_generic(op, "V", run), "BM", EXPANDED_ROWS));

    call_add(call, multiply(&stack, folded, tiling_of_product(product)));
    return call_end(call, multiply(&stack, values, tiling_of_expanded(*product)));
}
