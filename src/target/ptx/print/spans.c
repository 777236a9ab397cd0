// Stores to rows that may start anywhere in a sector.
#include "target/ptx/print/printer.h"

enum { LEAST_SPAN_BITS = 3 }; // of a span that gains more than its extra store costs

// Whether the element that lies `shift` further along the contiguous axis is to be stored.
static ptx_reg has_shifted(struct printer *p, const struct placed_section *s, struct layout layout,
                           uint32_t element, ptx_reg shift)
{
    struct ptx_writer *w = p->w;
    ptx_reg has = ptx_true(w);
    for (int axis = 0; axis < s->known.type.rank; axis++) {
        ptx_reg index = ptx_section_index(p, s, layout, axis, element);
        if (axis == s->known.axis)
            index = ptx_u32(w, IR_ADD, index, shift);
        has = ptx_both(w, has, ptx_u32(w, IR_LT, index, s->extents[axis]));
        if (s->known.lengths[axis] < s->known.type.shape[axis])
            has = ptx_both(w, has,
                           ptx_u32_with(w, IR_LT, ptx_u32(w, IR_SUB, index, s->starts[axis]),
                                        s->known.lengths[axis]));
    }
    return has;
}

// To write part of a sector, the L2 cache first reads it from memory. So a warp passes the runs of
// its span `turn` lanes on, and each store but the first and the last then fills whole sectors.
static void store_span(struct printer *p, const struct placed_section *s, struct tile tile,
                       int first, ptx_reg guard)
{
    struct ptx_writer *w = p->w;
    tg_dtype dtype = s->known.type.dtype;
    int count = 1 << section_span_bits(&s->known, tile.layout), bits = s->known.run_bits;
    int shift = axis_shift(s->known.type, s->known.axis), bytes = dtype_size(dtype) << bits;
    int step = layout_register(tile.layout, 1U << (shift + (bits ? 0 : WARP_BITS))), offset;
    uint32_t element = layout_element(tile.layout, first);
    ptx_reg address = ptx_section_address(p, s, tile.layout, element, &offset);
    ptx_reg lane = ptx_u32_with(w, IR_AND, p->thread, (1 << WARP_BITS) - 1);
    ptx_reg turn = ptx_u32_with(w, IR_ADD, ptx_convert(w, TG_U64, TG_U32, address), offset);
    turn = ptx_u32(w, IR_SUB, ptx_u32_with(w, IR_SHR, turn, bits_of(bytes)), lane);
    turn = ptx_u32_with(w, IR_AND, turn, SECTOR_BYTES / bytes - 1);
    ptx_reg sender = ptx_u32_with(w, IR_AND, ptx_u32(w, IR_SUB, lane, turn), (1 << WARP_BITS) - 1);
    ptx_reg wraps = ptx_u32(w, IR_LE, ptx_int(w, 1 << WARP_BITS), ptx_u32(w, IR_ADD, lane, turn));
    ptx_reg is_early = ptx_u32(w, IR_LT, lane, turn), before = 0, own = 0;
    ptx_reg back = ptx_u32(w, IR_SUB, ptx_int(w, 0), ptx_u32_with(w, IR_SHL, turn, bits));
    struct run run = {.space = "global", .dtype = bits ? TG_U32 : dtype, .count = 1};
    run.address =
        ptx_i64(w, IR_ADD, address,
                ptx_i64_with(w, IR_MUL, ptx_convert(w, TG_I32, TG_I64, back), dtype_size(dtype)));
    for (int i = 0; i <= count; i++, before = own) {
        ptx_reg elements[sizeof(uint32_t)] = {0};
        for (int k = 0; k < 1 << bits && i < count; k++)
            elements[k] = tile.elements[first + ((i << bits) + k) * step];
        own = i == count ? own : bits ? ptx_pack_word(w, dtype, elements) : elements[0];
        ptx_reg value = ptx_shuffle_from(w, i ? ptx_select(w, wraps, before, own) : own, sender);
        ptx_reg is_in_span = i == 0 ? ptx_not(w, is_early) : i == count ? is_early : ptx_true(w);
        ptx_reg along = ptx_u32_with(w, IR_ADD, back, i << (WARP_BITS + bits));
        run.guard = ptx_both(w, ptx_both(w, guard, is_in_span),
                             has_shifted(p, s, tile.layout, element, along));
        run.offset = offset + (i * bytes << WARP_BITS);
        ptx_store_run(w, run, &value);
    }
}

// An index that may be negative is widened with its sign, which an earlier one may not share.
bool ptx_store_spans(struct printer *p, const struct placed_section *s, struct tile tile,
                     ptx_reg guard)
{
    int bits = section_span_bits(&s->known, tile.layout);
    if (bits < LEAST_SPAN_BITS || s->known.starts[s->known.axis]->facts.low < 0)
        return false;
    int length = 1 << (s->known.run_bits + WARP_BITS + bits);
    for (int r = 0, count = layout_registers(tile.layout); r < count; r++)
        if (axis_index(s->known.type, s->known.axis, layout_element(tile.layout, r)) % length == 0)
            store_span(p, s, tile, r, guard);
    return true;
}
