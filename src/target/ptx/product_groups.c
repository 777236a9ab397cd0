// Products by wgmma, whose operands in shared memory are given by descriptors.
#include "target/ptx/product.h"

enum { ATOM_BITS = 3, MAX_SUMS = 128, ADDRESS_MASK = 0x3ffff };

struct description {
    bool is_valid, is_transposed;
    int32_t leading, stride; // in bytes, as the descriptor has them
};

// Whether `count` bits from `first` have the offsets unit, 2 unit, 4 unit...
static bool doubles(const struct shared_tile *tile, int first, int count, int32_t unit)
{
    for (int i = 0; i < count; i++)
        if (tile->offsets[first + i] != unit << i)
            return false;
    return true;
}

// Memory is atoms of eight swizzled lines. A line runs along the depth, or if it is transposed
// along the rows.
static struct description describe(const struct product *p, int k, const struct shared_tile *tile)
{
    int size = dtype_size(p->dtypes[k]), rows = k ? p->column_bits : GROUP_ROW_BITS;
    int row = p->depth_bits, line = tile->swizzle;
    struct description d = {.is_transposed = tile->offsets[0] != size, .leading = VECTOR_BYTES};
    if (!line)
        return d;
    if (!d.is_transposed) {
        d.stride = rows > ATOM_BITS ? tile->offsets[row + ATOM_BITS] : line << ATOM_BITS;
        d.is_valid = doubles(tile, 0, bits_of(STEP_BYTES / size), size) &&
                     doubles(tile, row, ATOM_BITS, line) &&
                     doubles(tile, row + ATOM_BITS, rows - ATOM_BITS, d.stride);
        return d;
    }
    int in_line = bits_of(line / size);
    d.stride = tile->offsets[ATOM_BITS];
    d.leading = rows > in_line ? tile->offsets[row + in_line] : d.stride;
    d.is_valid = size == 2 && rows >= in_line && doubles(tile, row, in_line, size) &&
                 doubles(tile, 0, ATOM_BITS, line) &&
                 doubles(tile, row + in_line, rows - in_line, d.leading);
    return d;
}

bool groups_can_read(const struct product *p, int k, const struct shared_tile *operand)
{
    return describe(p, k, operand).is_valid;
}

static ptx_reg descriptor(struct generator *g, const struct product *p, int k,
                          const struct shared_tile *tile, uint32_t lane)
{
    struct ptx_writer *w = g->w;
    struct description d = describe(p, k, tile);
    int32_t weights[MAX_THREAD_BITS] = {0};
    for (int bit = GROUP_BITS; bit < MAX_THREAD_BITS; bit++)
        if (p->fragments[k].threads[bit] != NO_BIT)
            weights[bit] = tile->offsets[p->fragments[k].threads[bit]];
    ptx_reg start = ptx_u32(w, IR_ADD, tile->base, ptx_thread_sum(g, weights));
    start = ptx_u32_with(w, IR_SHR, ptx_u32_with(w, IR_AND, start, ADDRESS_MASK), 4);
    int64_t mode = bits_of(2 * SWIZZLE_BYTES / tile->swizzle);
    return PTX(
        w, PTX_64, "mov.b64 =, {$, $}",
        ptx_u32_with(w, IR_ADD, start, shared_offset(tile, lane) >> 4 | d.leading >> 4 << 16),
        ptx_int(w, d.stride >> 4 | mode << 30));
}

struct issue {
    struct generator *g;
    const struct ir_op *op;
    const struct product *p;
    struct tile first; // if it is in registers
    struct shared_tile shared[2];
    const char *ending; // the operands that follow whether to accumulate
};

static const char *ending_of(const struct issue *s)
{
    const struct product *p = s->p;
    if (s->op->type.dtype == TG_I32)
        return "";
    if (dtype_size(p->dtypes[0]) != 2)
        return ", 1, 1";
    bool second = describe(p, 1, &s->shared[1]).is_transposed;
    if (s->first.lanes)
        return arena_format(s->g->arena, ", 1, 1, %d", second);
    return arena_format(s->g->arena, ", 1, 1, %d, %d", describe(p, 0, &s->shared[0]).is_transposed,
                        second);
}

// All steps along the depth for the sums that begin at `lane`.
static void issue_steps(const struct issue *s, uint32_t lane, const ptx_reg *sums, bool accumulates)
{
    struct generator *g = s->g;
    const struct product *p = s->p;
    int step = STEP_BYTES / dtype_size(p->dtypes[0]);
    for (int depth = 0; depth < 1 << p->depth_bits; depth += step) {
        ptx_reg first[4];
        if (s->first.lanes)
            ptx_fragment(g, p, 0, s->first, operand_lane(p, 0, lane, depth), first);
        else
            first[0] = descriptor(g, p, 0, &s->shared[0], operand_lane(p, 0, lane, depth));
        ptx_reg second = descriptor(g, p, 1, &s->shared[1], operand_lane(p, 1, lane, depth));
        ptx_effect(g->w, 0,
                   s->first.lanes ? "wgmma.mma_async.sync.aligned.m64n#k#.~.~.~ {&}, {*}, $, $~"
                                  : "wgmma.mma_async.sync.aligned.m64n#k#.~.~.~ {&}, *, $, $~",
                   1 << p->column_bits, step, product_type_name(s->op->type.dtype),
                   product_type_name(p->dtypes[0]), product_type_name(p->dtypes[1]),
                   1 << (p->column_bits - 1), sums, s->first.lanes ? 4 : 1, first, second,
                   ptx_constant(g->w, PTX_PREDICATE, accumulates || depth), s->ending);
    }
}

static void add_promoted(const struct issue *s, uint32_t lane, const int *registers,
                         struct tile sum)
{
    struct ptx_writer *w = s->g->w;
    int count = 1 << (s->p->column_bits - 1);
    ptx_reg parts[MAX_SUMS];
    for (int i = 0; i < count; i++)
        parts[i] = ptx_variable(w, PTX_32);
    ptx_effect(w, 0, "wgmma.fence.sync.aligned");
    issue_steps(s, lane, parts, false);
    ptx_take_off(s->g, s->op);
    ptx_land(s->g, s->op);
    for (int i = 0; i < count; i++)
        sum.lanes[registers[i]] = ptx_lane(w, IR_ADD, TG_F32, TG_F32, false,
                                           (ptx_reg[3]){sum.lanes[registers[i]], parts[i]});
}

// Registers that a product reads must be written before its fence, and nothing else may even read
// them until it ends. So it gets copies of its own.
static void pack_first(struct issue *s)
{
    struct ptx_writer *w = s->g->w;
    tg_dtype dtype = s->p->dtypes[0];
    struct tile given = ptx_first_fragments(s->g, s->op);
    s->first = ptx_new_tile(s->g, given.layout);
    for (int r = 0, count = layout_registers(given.layout); r < count;
         r += ptx_lanes_in_word(dtype))
        ptx_unpack_word(w, dtype, ptx_copy(w, ptx_pack_word(w, dtype, &given.lanes[r])),
                        &s->first.lanes[r]);
}

// The assembler would lift an operand's descriptors out of a loop that does not load it, and they
// would take half of the warp's uniform registers. So it is tied to the other's top bit, which is
// 0.
static void keep_in_loop(struct issue *s)
{
    for (int k = 0; k < 2 && !s->first.lanes; k++)
        if (s->op->operands[k]->region != s->op->region)
            s->shared[k].base = ptx_u32(s->g->w, IR_ADD, s->shared[k].base,
                                        ptx_u32_with(s->g->w, IR_SHR, s->shared[!k].base, 31));
}

struct tile ptx_multiply_by_groups(struct generator *g, const struct ir_op *op)
{
    const struct product *p = value_of(g, op)->product;
    struct issue s = {.g = g, .op = op, .p = p};
    struct tile given = ptx_tile(g, op->operands[2], p->sum), sum = ptx_new_tile(g, p->sum);
    if (product_holds_first(g, op))
        pack_first(&s);
    bool uses_scratch = ptx_share_operands(g, op, (bool[]){!s.first.lanes, true}, s.shared);
    s.ending = ending_of(&s);
    keep_in_loop(&s);

    bool is_zero = ir_is_constant(op->operands[2]) && op->operands[2]->attributes.bits == 0;
    int count = layout_registers(p->sum);
    const ptx_reg *own = p->is_promoted ? given.lanes
                         : p->carried   ? ptx_tile(g, p->carried, p->sum).lanes
                                        : NULL;
    for (int r = 0; r < count; r++) {
        sum.lanes[r] = own ? own[r] : ptx_variable(g->w, PTX_32);
        if (!is_zero)
            ptx_assign(g->w, sum.lanes[r], given.lanes[r]);
    }
    if (!p->is_promoted) {
        ptx_take_turn(g);
        ptx_effect(g->w, 0, "wgmma.fence.sync.aligned");
    }
    for (int r = 0; r < count; r++) {
        uint32_t lane = layout_lane(p->sum, r);
        if (!product_begins_at(p, lane))
            continue;
        int registers[MAX_SUMS];
        ptx_reg sums[MAX_SUMS];
        product_sum_registers(p, lane, registers);
        for (int i = 0; i < 1 << (p->column_bits - 1); i++)
            sums[i] = sum.lanes[registers[i]];
        if (p->is_promoted)
            add_promoted(&s, lane, registers, sum);
        else
            issue_steps(&s, lane, sums, !is_zero);
    }
    if (!p->is_promoted)
        ptx_take_off(g, op);
    if (uses_scratch)
        ptx_land(g, op);
    return sum;
}
