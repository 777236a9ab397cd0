// Products without the tensor cores: each thread adds outer products to its own block of sums.
#include "target/ptx/print/printer.h"

enum { STEP_BITS = 2 };       // of the depths that are read at once
enum { MAX_UNROLLED = 1024 }; // multiply-adds; a deeper product is a loop

static ptx_reg multiply_add(struct ptx_writer *w, tg_dtype dtype, const ptx_reg *terms)
{
    return dtype == TG_I32 ? ptx_u32(w, IR_ADD, ptx_u32(w, IR_MUL, terms[0], terms[1]), terms[2])
                           : ptx_element(w, IR_FMA, dtype, dtype, false, terms);
}

static void add_step(struct printer *p, const struct gpu_op *op, const struct shared_tile *shared,
                     int first, int step, struct tile sum)
{
    const struct product *product = op->product;
    struct part part = {(1U << product->depth_bits) - (uint32_t)step, (uint32_t)first};
    struct tile operands[2];
    for (int k = 0; k < 2; k++)
        operands[k] = ptx_read_shared(p, &shared[k], op->type.dtype, product->fragments[k], part);
    for (int depth = first; depth < first + step; depth++)
        for (int r = 0, count = layout_registers(product->sum); r < count; r++) {
            ptx_reg terms[3] = {[2] = sum.elements[r]};
            for (int k = 0; k < 2; k++)
                terms[k] = operands[k].elements[layout_register(
                    operands[k].layout,
                    product_operand_element(product, k, layout_element(product->sum, r), depth))];
            sum.elements[r] = multiply_add(p->w, op->type.dtype, terms);
        }
}

static void add_in_loop(struct printer *p, const struct gpu_op *op, struct shared_tile *shared,
                        int step, int unrolled, struct tile sum)
{
    struct ptx_writer *w = p->w;
    int count = layout_registers(sum.layout), again = ptx_label(w);
    struct tile next = ptx_new_tile(p, sum.layout);
    for (int r = 0; r < count; r++)
        next.elements[r] = sum.elements[r] = ptx_copy(w, sum.elements[r]);
    ptx_reg depth = ptx_copy(w, ptx_int(w, 0));
    int outer = ptx_scope_begin(w);
    ptx_place(w, again);
    for (int k = 0; k < 2; k++)
        shared[k] = shared_tile_moved(p, shared[k], depth,
                                      (1U << op->product->depth_bits) - (uint32_t)unrolled);
    for (int first = 0; first < unrolled; first += step)
        add_step(p, op, shared, first, step, next);
    for (int r = 0; r < count; r++)
        ptx_assign(w, sum.elements[r], next.elements[r]);
    ptx_reg later = ptx_u32_with(w, IR_ADD, depth, unrolled);
    ptx_assign(w, depth, later);
    ptx_jump(w, ptx_u32_with(w, IR_LT, later, op->product->depth), again);
    ptx_scope_end(w, outer);
}

struct tile print_fma(struct printer *p, const struct gpu_op *op)
{
    const struct product *product = op->product;
    struct tile sum = ptx_sum_of(p, op, op->operands[2]);
    struct shared_tile shared[] = {shared_tile_of(p, op->operands[0]),
                                   shared_tile_of(p, op->operands[1])};
    int step = 1 << (product->depth_bits < STEP_BITS ? product->depth_bits : STEP_BITS);
    int unrolled = MAX_UNROLLED / layout_registers(sum.layout);
    unrolled = unrolled > step ? unrolled : step;
    if (unrolled < product->depth)
        add_in_loop(p, op, shared, step, unrolled, sum);
    for (int first = 0; first < product->depth && unrolled >= product->depth; first += step)
        add_step(p, op, shared, first, step, sum);
    return ptx_result_of(p, op, sum);
}
