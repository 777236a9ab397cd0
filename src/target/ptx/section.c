#include "target/ptx/section.h"

#include "target/ptx/staging.h"
#include "target/ptx/streaming.h"

enum { SECTOR_BYTES = 32, MAX_IMMEDIATE_STRIDE = 64, MANY_RUNS = 4 };

static int least(int a, int b)
{
    return a < b ? a : b;
}

struct section section_of(const struct ir_op *access)
{
    const struct ir_op *view = access->operands[0];
    int rank = view->type.rank;
    struct section s = {
        .type = access->opcode == IR_LOAD ? access->type : access->operands[1]->type,
        .base = view->operands[0],
        .offset = view->operands[1],
        .starts = access->operands + 2,
        .extents = view->operands + 2,
        .strides = view->operands + 2 + rank,
    };
    for (int pass = 0; pass < 2; pass++)
        for (int axis = 0; axis < rank; axis++)
            if (s.type.shape[axis] > 1 && (pass == 0 || ir_is_integer(s.strides[axis], 1)))
                s.axis = axis;
    if (!ir_is_integer(s.strides[s.axis], 1))
        return s;

    int bits =
        least(s.base->facts.zeros - bits_of(dtype_size(s.type.dtype)), s.offset->facts.zeros);
    for (int axis = 0; axis < rank; axis++) {
        bool varies = axis != s.axis && s.type.shape[axis] > 1;
        bits =
            least(bits, s.strides[axis]->facts.zeros + (varies ? 0 : s.starts[axis]->facts.zeros));
    }
    s.align_bits = bits > 0 ? least(bits, bits_of(s.type.shape[s.axis])) : 0;
    s.whole_bits = least(s.align_bits, s.extents[s.axis]->facts.zeros);
    return s;
}

struct layout section_layout(const struct generator *g, const struct ir_op *access)
{
    struct section s = section_of(access);
    return layout_along(s.type, s.axis, ptx_run_bits(s.type.dtype, s.align_bits), g->thread_bits);
}

// A warp should use the whole of each sector that it touches, and its first threads share some.
bool section_suits(const struct generator *g, const struct ir_op *access, struct layout layout)
{
    struct section s = section_of(access);
    int size = dtype_size(s.type.dtype), shift = axis_shift(s.type, s.axis);
    if (ir_lanes(s.type) <= 1 << g->thread_bits || layout_equals(layout, section_layout(g, access)))
        return true;
    bool is_shared = false;
    for (int bit = 0; bit < bits_of(s.type.shape[s.axis]); bit++) {
        int thread_bit = layout_thread_bit(layout, shift + bit);
        if (size << bit < SECTOR_BYTES && thread_bit >= WARP_BITS)
            return false;
        is_shared |= size << bit < 4 * SECTOR_BYTES && thread_bit != NO_BIT;
    }
    return is_shared || !(layout_thread_mask(layout) & ~axis_mask(s.type, s.axis));
}

ptx_reg ptx_section_index(struct generator *g, const struct section *s, struct layout layout,
                          int axis, uint32_t lane)
{
    ptx_reg first = ptx_u32(g->w, IR_ADD, ptx_scalar(g, s->starts[axis]),
                            ptx_thread_index(g, layout, s->type, axis));
    return ptx_u32_with(g->w, IR_ADD, first, axis_index(s->type, axis, lane));
}

// An index that is negative, or has passed 2^31, is beyond any extent when taken as unsigned.
ptx_reg ptx_section_has(struct generator *g, const struct section *s, struct layout layout,
                        uint32_t lane)
{
    ptx_reg has = ptx_true(g->w);
    for (int axis = 0; axis < s->type.rank; axis++) {
        struct ir_facts start = s->starts[axis]->facts;
        if (start.low < 0 || start.high + s->type.shape[axis] > s->extents[axis]->facts.low)
            has = ptx_both(g->w, has,
                           ptx_u32(g->w, IR_LT, ptx_section_index(g, s, layout, axis, lane),
                                   ptx_scalar(g, s->extents[axis])));
    }
    return has;
}

ptx_reg ptx_section_address(struct generator *g, const struct section *s, struct layout layout,
                            uint32_t lane, int *offset)
{
    struct ptx_writer *w = g->w;
    int size = dtype_size(s->type.dtype);
    ptx_reg elements = ptx_scalar(g, s->offset);
    for (int axis = 0; axis < s->type.rank; axis++) {
        // An index wraps only where this lane and all of the thread's later ones are outside.
        ptx_reg index = ptx_convert(w, s->starts[axis]->facts.low < 0 ? TG_I32 : TG_U32, TG_I64,
                                    ptx_section_index(g, s, layout, axis, 0));
        elements = ptx_i64(w, IR_ADD, elements,
                           ptx_i64(w, IR_MUL, index, ptx_scalar(g, s->strides[axis])));
    }
    ptx_reg address =
        ptx_i64(w, IR_ADD, ptx_scalar(g, s->base), ptx_i64_with(w, IR_MUL, elements, size));
    *offset = 0;
    for (int axis = 0; axis < s->type.rank; axis++) {
        const struct ir_op *stride = s->strides[axis];
        int bytes = axis_index(s->type, axis, lane) * size;
        if (ir_is_constant(stride) && stride->facts.low >= 0 &&
            stride->facts.low <= MAX_IMMEDIATE_STRIDE)
            *offset += bytes * (int)stride->facts.low;
        else if (bytes)
            address =
                ptx_i64(w, IR_ADD, address, ptx_i64_with(w, IR_MUL, ptx_scalar(g, stride), bytes));
    }
    return address;
}

// Loads the tile's lanes if there is a padding; else stores them.
static void access_runs(struct generator *g, const struct section *s, struct tile tile,
                        int run_bits, ptx_reg guard, ptx_reg padding)
{
    struct layout layout = tile.layout;
    int shift = axis_shift(s->type, s->axis);
    int step = run_bits ? layout_register(layout, 1U << shift) : 1;
    bool fills_sectors = layout.threads[0] == shift + run_bits && !ptx_copy_bits(g, layout);
    struct run run = {.space = s->passes && fills_sectors ? "global.L1::no_allocate" : "global",
                      .dtype = s->type.dtype,
                      .count = 1 << run_bits};
    for (int r = 0, count = layout_registers(layout); r < count; r++) {
        uint32_t lane = layout_lane(layout, r);
        if (lane >> shift & (uint32_t)(run.count - 1))
            continue;
        run.guard = ptx_both(g->w, guard, ptx_section_has(g, s, layout, lane));
        run.address = ptx_section_address(g, s, layout, lane, &run.offset);
        ptx_reg lanes[VECTOR_BYTES] = {0};
        if (padding)
            ptx_load_run(g->w, run, padding, lanes);
        for (int i = 0; i < run.count; i++)
            if (padding)
                tile.lanes[r + i * step] = lanes[i];
            else
                lanes[i] = tile.lanes[r + i * step];
        if (!padding)
            ptx_store_run(g->w, run, lanes);
    }
}

static int run_bits_in(const struct section *s, struct layout layout, int most)
{
    uint32_t registers = layout_register_mask(layout) >> axis_shift(s->type, s->axis);
    return ptx_run_bits(s->type.dtype, least(most, bits_of(~registers)));
}

// Where the view's end may cut a run, only the sections that cross it go lane by lane.
static void access_section(struct generator *g, const struct section *s, struct tile tile,
                           ptx_reg guard, ptx_reg padding)
{
    struct ptx_writer *w = g->w;
    int run_bits[] = {run_bits_in(s, tile.layout, s->align_bits),
                      run_bits_in(s, tile.layout, s->whole_bits)};
    if (run_bits[0] == run_bits[1]) {
        access_runs(g, s, tile, run_bits[0], guard, padding);
        return;
    }
    ptx_reg room =
        ptx_u32(w, IR_SUB, ptx_scalar(g, s->extents[s->axis]), ptx_scalar(g, s->starts[s->axis]));
    int edge = ptx_label(w), end = ptx_label(w), count = layout_registers(tile.layout);
    struct tile part = padding ? ptx_new_tile(g, tile.layout) : tile;
    for (int r = 0; r < count && padding; r++)
        tile.lanes[r] = ptx_variable(w, ptx_width_of(s->type.dtype));
    ptx_jump(w, ptx_u32_with(w, IR_LT, room, s->type.shape[s->axis]), edge);
    for (int k = 0; k < 2; k++) {
        int outer = ptx_scope_begin(w);
        access_runs(g, s, part, run_bits[k], guard, padding);
        for (int r = 0; r < count && padding; r++)
            ptx_assign(w, tile.lanes[r], part.lanes[r]);
        ptx_scope_end(w, outer);
        if (k == 0)
            ptx_jump(w, 0, end);
        ptx_place(w, k == 0 ? edge : end);
    }
}

// The assembler would save registers by putting loads off. It moves none past a warp's barrier; and
// it lifts no work on them out of a loop, whose second round it cannot rule out.
static void hold_loads(struct ptx_writer *w, bool holds_work)
{
    int again = ptx_label(w);
    if (holds_work)
        ptx_place(w, again);
    ptx_effect(w, 0, "bar.warp.sync -1");
    if (holds_work)
        ptx_jump(w, ptx_u32_with(w, IR_NE, ptx_special(w, "%ctaid.y"), 0), again);
}

struct tile ptx_load(struct generator *g, const struct ir_op *op)
{
    struct section s = section_of(op);
    struct tile tile = ptx_new_tile(g, value_of(g, op)->layout);
    s.passes = value_of(g, op)->passes;
    ptx_order_before(g, op);
    access_section(g, &s, tile, ptx_true(g->w), ptx_scalar(g, op->operands[1]));
    int bytes = layout_registers(tile.layout) * dtype_size(s.type.dtype);
    if (s.passes)
        hold_loads(g->w, false);
    else if (ptx_streams(g->origins, op) && bytes > MANY_RUNS * VECTOR_BYTES)
        hold_loads(g->w, true);
    return tile;
}

void ptx_store(struct generator *g, const struct ir_op *op)
{
    if (ptx_store_by_engine(g, op))
        return;
    struct section s = section_of(op);
    const struct value *value = value_of(g, op->operands[1]);
    bool stays = !value->is_cheap && section_suits(g, op, value->layout);
    struct tile tile = ptx_tile(g, op->operands[1], stays ? value->layout : section_layout(g, op));
    ptx_order_before(g, op);
    access_section(g, &s, tile, ptx_is_owner(g, tile.layout), 0);
}
