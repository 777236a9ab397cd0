// Run-time subscripts of a row, which passes through shared memory for them.
#include "base/memory.h"
#include "target/ptx/lower/lower.h"

static struct gpu_op *share_row(struct lowering *l, const struct ir_op *op)
{
    struct gpu_op *row = lower_chosen(l, op->operands[0]);
    struct shared_format format = {.bits = row->layout.bits, .bytes = dtype_size(row->type.dtype)};
    for (int bit = 0; bit < format.bits; bit++, format.bytes *= 2)
        format.offsets[bit] = format.bytes;
    struct gpu_op *view = lower_buffer(l, op, row->type, format);
    LOWER(l, GPU_WRITE, op, view, row)->threads = layout_owners(row->layout, l->thread_bits);
    return view;
}

struct gpu_op *lower_subscript(struct lowering *l, const struct ir_op *op, struct layout layout)
{
    bool is_take = op->opcode == IR_TAKE;
    struct gpu_op *places =
        is_take ? lower_value(l, op->operands[1], layout) : lower_chosen(l, op->operands[1]);
    struct gpu_op *values = is_take ? NULL : lower_value(l, op->operands[2], places->layout);
    struct gpu_op *view = share_row(l, op);
    if (is_take)
        return lower_typed(LOWER(l, GPU_READ_AT, op, view, places), op->type, layout);
    LOWER(l, GPU_WRITE_AT, op, view, places, values)->threads =
        layout_owners(places->layout, l->thread_bits);
    return lower_typed(LOWER(l, GPU_READ, op, view), op->type, layout);
}
