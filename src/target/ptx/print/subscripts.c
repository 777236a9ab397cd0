// Accesses to a row in shared memory, at places that are known only at run time.
#include "target/ptx/print/printer.h"

static struct run element_at(struct printer *p, const struct gpu_op *op, int r, const char *space)
{
    const struct gpu_op *view = op->operands[0];
    ptx_reg place = tile_of(p, op->operands[1]).elements[r];
    ptx_reg offset = ptx_u32_with(p->w, IR_MUL, place, dtype_size(view->type.dtype));
    ptx_reg is_inside = ptx_u32_with(p->w, IR_LT, place, view->type.shape[0]);
    return (struct run){.space = space,
                        .dtype = view->type.dtype,
                        .count = 1,
                        .guard = ptx_both(p->w, is_inside, ptx_thread_is(p, op->threads)),
                        .address = ptx_u32(p->w, IR_ADD, shared_tile_of(p, view).base, offset)};
}

struct tile print_read_at(struct printer *p, const struct gpu_op *op)
{
    struct tile tile = ptx_new_tile(p, op->layout);
    ptx_reg zero = ptx_element_constant(p->w, op->type.dtype, 0);
    for (int r = 0, count = layout_registers(op->layout); r < count; r++)
        ptx_load_run(p->w, element_at(p, op, r, "shared"), zero, &tile.elements[r]);
    return tile;
}

void print_write_at(struct printer *p, const struct gpu_op *op)
{
    struct tile values = tile_of(p, op->operands[2]);
    for (int r = 0, count = layout_registers(values.layout); r < count; r++) {
        struct run run = element_at(p, op, r, "relaxed.cta.shared");
        if (op->source->attributes.bits == IR_PUT_SET)
            ptx_store_run(p->w, run, &values.elements[r]);
        else
            ptx_effect(p->w, run.guard, "red.~.add.~# [$], $", run.space,
                       dtype_is_float(run.dtype) ? "f" : "u", tg_dtype_bits(run.dtype), run.address,
                       values.elements[r]);
    }
}
