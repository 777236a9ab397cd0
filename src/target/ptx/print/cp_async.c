// Copies by the producer's threads. What lies outside is not read, and becomes zeros.
#include "target/ptx/print/printer.h"

// Only the widest copy can bypass L1. `bytes` is 0 if the vector is all inside or all outside.
static void copy_vector(struct printer *p, const struct gpu_op *op, uint32_t element, ptx_reg from,
                        int from_offset, ptx_reg is_inside, ptx_reg bytes)
{
    ptx_need_version(p->w, 75);
    ptx_reg last =
        bytes ? ptx_select(p->w, is_inside, bytes, ptx_int(p->w, 0)) : ptx_not(p->w, is_inside);
    struct shared_tile shared = shared_tile_of(p, op->operands[0]);
    int size = dtype_size(op->source->type.dtype) << op->count, to_offset;
    ptx_reg to = ptx_shared_address(p, &shared, op->layout, element, &to_offset);
    ptx_effect(p->w, ptx_thread_is(p, op->threads), "cp.async.~.shared.global [$+#], [$+#], #, $",
               size == VECTOR_BYTES && !op->is_cached ? "cg" : "ca", to, to_offset, from,
               from_offset, size, last);
}

void print_cp_async(struct printer *p, const struct gpu_op *op)
{
    struct ptx_writer *w = p->w;
    struct placed_section s = place_section(p, op);
    int axis = s.known.axis, size = dtype_size(s.known.type.dtype), run = 1 << op->count;
    for (int r = 0, count = layout_registers(op->layout); r < count; r++) {
        uint32_t element = layout_element(op->layout, r);
        if (axis_index(s.known.type, axis, element) % run)
            continue;
        ptx_reg bytes = 0;
        if (s.known.whole_bits < op->count) {
            ptx_reg room = ptx_u32(w, IR_SUB, s.extents[axis],
                                   ptx_section_index(p, &s, op->layout, axis, element));
            bytes = ptx_u32_with(w, IR_MUL, ptx_u32_with(w, IR_MIN, room, run), size);
        }
        int offset;
        ptx_reg from = ptx_section_address(p, &s, op->layout, element, &offset);
        copy_vector(p, op, element, from, offset, ptx_section_has(p, &s, op->layout, element),
                    bytes);
    }
}

void print_cp_gather(struct printer *p, const struct gpu_op *op)
{
    tg_dtype dtype = op->source->type.dtype;
    const ptx_reg *mask = tile_of(p, op->operands[3]).elements;
    for (int r = 0, count = layout_registers(op->layout); r < count; r += 1 << op->count)
        copy_vector(p, op, layout_element(op->layout, r),
                    ptx_pointer(p, op->operands + 1, dtype, r), 0, mask[r], 0);
}

void print_commit(struct printer *p, const struct gpu_op *op)
{
    ptx_effect(p->w, 0, "cp.async.mbarrier.arrive.noinc.shared.b64 [$]",
               ptx_full_barrier(p, op->operands[0]));
}
