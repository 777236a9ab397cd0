// Loads and stores of a tensor's sections, by the threads themselves.
#include "target/ptx/print/printer.h"

enum { MAX_IMMEDIATE_STRIDE = 64, MAX_IMMEDIATE_INDEX = 1 << 18 };

struct placed_section place_section(const struct printer *p, const struct gpu_op *op)
{
    struct placed_section s = {.known = section_of(op->source)};
    int rank = s.known.type.rank;
    struct gpu_op *const *starts = op->operands + op->operand_count - rank;
    struct gpu_op *const *tensor = starts[-1]->operands;
    s.base = scalar_of(p, tensor[0]);
    s.offset = scalar_of(p, tensor[1]);
    for (int axis = 0; axis < rank; axis++) {
        s.starts[axis] = scalar_of(p, starts[axis]);
        s.extents[axis] = scalar_of(p, tensor[2 + axis]);
        s.strides[axis] = scalar_of(p, tensor[2 + rank + axis]);
    }
    return s;
}

ptx_reg ptx_section_index(struct printer *p, const struct placed_section *s, struct layout layout,
                          int axis, uint32_t element)
{
    ptx_reg first =
        ptx_u32(p->w, IR_ADD, s->starts[axis], ptx_thread_index(p, layout, s->known.type, axis));
    return ptx_u32_with(p->w, IR_ADD, first, axis_index(s->known.type, axis, element));
}

ptx_reg ptx_section_is_real(struct printer *p, const struct placed_section *s, struct layout layout,
                            uint32_t element)
{
    struct ir_type type = s->known.type;
    ptx_reg is_real = ptx_true(p->w);
    for (int axis = 0; axis < type.rank; axis++) {
        int left = s->known.lengths[axis] - axis_index(type, axis, element);
        if (left <= 0)
            return ptx_not(p->w, ptx_true(p->w));
        if (axis_index(type, axis, layout_thread_mask(layout)) >= left)
            is_real =
                ptx_both(p->w, is_real,
                         ptx_u32_with(p->w, IR_LT, ptx_thread_index(p, layout, type, axis), left));
    }
    return is_real;
}

// An index that is negative, or has passed 2^31, is beyond any extent when taken as unsigned.
ptx_reg ptx_section_has(struct printer *p, const struct placed_section *s, struct layout layout,
                        uint32_t element)
{
    ptx_reg has = ptx_section_is_real(p, s, layout, element);
    for (int axis = 0; axis < s->known.type.rank; axis++) {
        struct ir_facts start = s->known.starts[axis]->facts;
        if (start.low < 0 ||
            start.high + s->known.lengths[axis] > s->known.extents[axis]->facts.low)
            has = ptx_both(p->w, has,
                           ptx_u32(p->w, IR_LT, ptx_section_index(p, s, layout, axis, element),
                                   s->extents[axis]));
    }
    return has;
}

ptx_reg ptx_section_address(struct printer *p, const struct placed_section *s, struct layout layout,
                            uint32_t element, int *offset)
{
    struct ptx_writer *w = p->w;
    int size = dtype_size(s->known.type.dtype);
    ptx_reg elements = s->offset;
    *offset = 0;
    for (int axis = 0; axis < s->known.type.rank; axis++) {
        // The steps of an unrolled loop along a row then share one address.
        int step, most = ir_is_integer(s->known.strides[axis], 1) ? MAX_IMMEDIATE_INDEX : 0;
        ptx_reg start = ptx_peel_constant(w, s->starts[axis], most, &step);
        *offset += step * size;
        // An index wraps only where this element and all of the thread's later ones are outside.
        bool is_signed = s->known.starts[axis]->facts.low < step;
        ptx_reg index = ptx_convert(
            w, is_signed ? TG_I32 : TG_U32, TG_I64,
            ptx_u32(w, IR_ADD, start, ptx_thread_index(p, layout, s->known.type, axis)));
        elements = ptx_i64(w, IR_ADD, elements, ptx_i64(w, IR_MUL, index, s->strides[axis]));
    }
    ptx_reg address = ptx_i64(w, IR_ADD, s->base, ptx_i64_with(w, IR_MUL, elements, size));
    for (int axis = 0; axis < s->known.type.rank; axis++) {
        const struct ir_op *stride = s->known.strides[axis];
        int bytes = axis_index(s->known.type, axis, element) * size;
        if (ir_is_constant(stride) && stride->facts.low >= 0 &&
            stride->facts.low <= MAX_IMMEDIATE_STRIDE)
            *offset += bytes * (int)stride->facts.low;
        else if (bytes)
            address = ptx_i64(w, IR_ADD, address, ptx_i64_with(w, IR_MUL, s->strides[axis], bytes));
    }
    return address;
}

// Whether each access of a warp takes whole sectors, which no other access then needs.
static bool warp_fills_sectors(const struct printer *p, const struct placed_section *s,
                               struct layout layout, int run_bits)
{
    int shift = axis_shift(s->known.type, s->known.axis);
    for (int bit = run_bits; dtype_size(s->known.type.dtype) << bit < SECTOR_BYTES; bit++) {
        int thread_bit = layout_thread_bit(layout, shift + bit);
        if (thread_bit == NO_BIT || thread_bit >= WARP_BITS)
            return false;
    }
    return !layout_owners(layout, p->thread_bits).mask;
}

// Loads the tile's elements if there is a padding; else stores them.
static void access_runs(struct printer *p, const struct placed_section *s, struct tile tile,
                        int run_bits, ptx_reg guard, ptx_reg padding)
{
    struct layout layout = tile.layout;
    if (!padding && run_bits == s->known.run_bits && ptx_store_spans(p, s, tile, guard))
        return;
    int shift = axis_shift(s->known.type, s->known.axis);
    int step = run_bits ? layout_register(layout, 1U << shift) : 1;
    bool fills_sectors = warp_fills_sectors(p, s, layout, run_bits);
    struct run run = {.space =
                          s->bypasses_l1 && fills_sectors ? "global.L1::no_allocate" : "global",
                      .dtype = s->known.type.dtype,
                      .count = 1 << run_bits,
                      .policy = fills_sectors ? s->policy : 0};
    for (int r = 0, count = layout_registers(layout); r < count; r++) {
        uint32_t element = layout_element(layout, r);
        if (element >> shift & (uint32_t)(run.count - 1))
            continue;
        run.guard = ptx_both(p->w, guard, ptx_section_has(p, s, layout, element));
        run.address = ptx_section_address(p, s, layout, element, &run.offset);
        ptx_reg elements[VECTOR_BYTES] = {0};
        if (padding)
            ptx_load_run(p->w, run, padding, elements);
        for (int i = 0; i < run.count; i++)
            if (padding)
                tile.elements[r + i * step] = elements[i];
            else
                elements[i] = tile.elements[r + i * step];
        if (!padding)
            ptx_store_run(p->w, run, elements);
    }
}

static int run_bits_in(const struct placed_section *s, struct layout layout, int most)
{
    uint32_t registers = layout_register_mask(layout) >> axis_shift(s->known.type, s->known.axis);
    return vector_bits(s->known.type.dtype,
                       most < bits_of(~registers) ? most : bits_of(~registers));
}

// Whether the view's end cuts a run that this warp holds.
static ptx_reg cuts_a_run(struct printer *p, const struct placed_section *s, struct layout layout,
                          int run_bits)
{
    struct ptx_writer *w = p->w;
    int axis = s->known.axis, of_warps = 0;
    for (int bit = 0; bit < bits_of(s->known.type.shape[axis]); bit++)
        if (layout_thread_bit(layout, axis_shift(s->known.type, axis) + bit) >= WARP_BITS)
            of_warps |= 1 << bit;
    ptx_reg room = ptx_u32(w, IR_SUB, s->extents[axis], s->starts[axis]);
    ptx_reg apart = ptx_u32(w, IR_XOR, room, ptx_thread_index(p, layout, s->known.type, axis));
    ptx_reg is_cut =
        ptx_both(w, ptx_u32_with(w, IR_LT, room, s->known.lengths[axis]),
                 ptx_u32_with(w, IR_NE, ptx_u32_with(w, IR_AND, room, (1 << run_bits) - 1), 0));
    return ptx_both(w, is_cut, ptx_u32_with(w, IR_EQ, ptx_u32_with(w, IR_AND, apart, of_warps), 0));
}

// Where the view's end may cut a run, only the warps that hold such a run go element by element.
static void access_section(struct printer *p, const struct placed_section *s, struct tile tile,
                           ptx_reg guard, ptx_reg padding)
{
    struct ptx_writer *w = p->w;
    int run_bits[] = {run_bits_in(s, tile.layout, s->known.align_bits),
                      run_bits_in(s, tile.layout, s->known.whole_bits)};
    if (run_bits[0] == run_bits[1]) {
        access_runs(p, s, tile, run_bits[0], guard, padding);
        return;
    }
    int edge = ptx_label(w), end = ptx_label(w), count = layout_registers(tile.layout);
    struct tile part = padding ? ptx_new_tile(p, tile.layout) : tile;
    for (int r = 0; r < count && padding; r++)
        tile.elements[r] = ptx_variable(w, ptx_width_of(s->known.type.dtype));
    ptx_jump(w, cuts_a_run(p, s, tile.layout, run_bits[0]), edge);
    for (int k = 0; k < 2; k++) {
        int outer = ptx_scope_begin(w);
        access_runs(p, s, part, run_bits[k], guard, padding);
        for (int r = 0; r < count && padding; r++)
            ptx_assign(w, tile.elements[r], part.elements[r]);
        ptx_scope_end(w, outer);
        if (k == 0)
            ptx_jump(w, 0, end);
        ptx_place(w, k == 0 ? edge : end);
    }
}

// What is read once should be the first to leave the L2 cache. Naming the usual priority instead
// of leaving it unchanged is slower on an H100.
static ptx_reg cache_policy(struct printer *p, uint64_t apart)
{
    struct ptx_writer *w = p->w;
    ptx_reg is_once = ptx_true(w), all = ptx_float(w, 1);
    for (int axis = 0; axis < p->k->f->plan->grid_rank; axis++)
        if (!(apart >> axis & 1))
            is_once = ptx_both(w, is_once, ptx_u32_with(w, IR_EQ, ptx_grid_count(w, axis), 1));
    return ptx_select(w, is_once,
                      PTX(w, PTX_64, "createpolicy.fractional.L2::evict_first.b64", all),
                      PTX(w, PTX_64, "createpolicy.fractional.L2::evict_unchanged.b64", all));
}

void ptx_make_policies(struct printer *p, const struct gpu_region *body)
{
    p->policies = ARENA_NEW(p->arena, ptx_reg, (size_t)p->k->op_count + 1);
    ptx_reg by_axes[1 << TG_MAX_RANK] = {0};
    GPU_WALK (op, body) {
        if ((op->opcode != GPU_LOAD && op->opcode != GPU_TMA_LOAD) ||
            !(op->count & GPU_MAY_BE_READ_ONCE))
            continue;
        uint64_t apart = op->source->attributes.bits;
        by_axes[apart] = by_axes[apart] ? by_axes[apart] : cache_policy(p, apart);
        p->policies[op->id] = by_axes[apart];
    }
}

// The writer keeps these addresses and masks for the load itself.
void ptx_prepare_load(struct printer *p, const struct gpu_op *op)
{
    struct placed_section s = place_section(p, op);
    int shift = axis_shift(s.known.type, s.known.axis), offset;
    uint32_t in_run = (1U << run_bits_in(&s, op->layout, s.known.align_bits)) - 1;
    for (int r = 0, count = layout_registers(op->layout); r < count; r++) {
        uint32_t element = layout_element(op->layout, r);
        if (element >> shift & in_run)
            continue;
        ptx_section_has(p, &s, op->layout, element);
        ptx_section_address(p, &s, op->layout, element, &offset);
    }
}

struct tile print_load(struct printer *p, const struct gpu_op *op)
{
    struct placed_section s = place_section(p, op);
    struct tile tile = ptx_new_tile(p, op->layout);
    s.bypasses_l1 = op->count & GPU_BYPASSES_L1;
    s.policy = p->policies[op->id];
    access_section(p, &s, tile, ptx_true(p->w), scalar_of(p, op->operands[0]));
    // The assembler would save registers by putting loads off. It moves none past a warp's barrier.
    if (op->count & GPU_PINS_WORK)
        ptx_end_block(p->w);
    else if (op->count & GPU_PINS_LOADS)
        ptx_effect(p->w, 0, "bar.warp.sync -1");
    return tile;
}

void print_store(struct printer *p, const struct gpu_op *op)
{
    struct placed_section s = place_section(p, op);
    access_section(p, &s, tile_of(p, op->operands[0]), ptx_thread_is(p, op->threads), 0);
}
