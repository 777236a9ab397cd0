// Plans each product, prepares its operands, and multiplies by warps.
#include "target/ptx/product.h"

#include "target/ptx/staging.h"

enum { MAX_COLUMN_BITS = 8, MAX_PROMOTED_COLUMN_BITS = 7, LANE_RUN_BITS = 2 };
enum { SPARE_REGISTERS = 36 }; // that an instruction must leave, beside its sums

static bool is_f8(tg_dtype dtype)
{
    return dtype == TG_F8E4M3 || dtype == TG_F8E5M2;
}

enum method product_method(const struct ir_op *op, bool has_groups)
{
    struct ir_type a = op->operands[0]->type;
    int rows = a.shape[a.rank - 2], bytes = a.shape[a.rank - 1] * dtype_size(a.dtype);
    if (dtype_in(a.dtype, DTYPES_REAL) || rows < 1 << WARP_ROW_BITS ||
        op->type.shape[a.rank - 1] < 1 << LEAST_COLUMN_BITS || bytes < STEP_BYTES)
        return BY_LANES;
    bool has_mixed_signs = dtype_is_signed(a.dtype) != dtype_is_signed(op->operands[1]->type.dtype);
    return has_groups && !has_mixed_signs && rows >= 1 << GROUP_ROW_BITS ? BY_GROUPS : BY_WARPS;
}

// Warps take rows first where a sum is reduced by rows or multiplied again, so that neither needs
// an exchange. Otherwise square shares read the least.
static void share_among_warps(const struct generator *g, struct product *p, bool prefers_rows)
{
    int columns = p->row_bits[1], row = WARP_ROW_BITS, batch = p->row_bits[0] + p->row_bits[1];
    for (int bit = WARP_BITS; bit < g->thread_bits && bit < MAX_THREAD_BITS; bit++) {
        int own_rows = p->row_bits[0] - (row - WARP_ROW_BITS);
        bool has_columns = columns > LEAST_COLUMN_BITS;
        if (row < p->row_bits[0] && (prefers_rows || own_rows >= columns || !has_columns))
            p->sum.threads[bit] = (signed char)(p->row_bits[1] + row++);
        else if (batch < p->sum.bits)
            p->sum.threads[bit] = (signed char)batch++;
        else if (has_columns)
            p->sum.threads[bit] = (signed char)--columns;
    }
    int most = p->is_promoted ? MAX_PROMOTED_COLUMN_BITS : MAX_COLUMN_BITS;
    while (most > LEAST_COLUMN_BITS && (1 << most) / 2 + SPARE_REGISTERS > g->register_limit)
        most--;
    p->column_bits = p->method == BY_WARPS ? LEAST_COLUMN_BITS : columns < most ? columns : most;
}

static struct layout operand_layout(const struct product *p, int k)
{
    struct layout layout = layout_of_copies(p->sum.bits - p->row_bits[1 - k] + p->depth_bits);
    for (int bit = 0; bit < MAX_THREAD_BITS; bit++) {
        uint32_t lane =
            p->sum.threads[bit] == NO_BIT ? 0 : operand_lane(p, k, 1U << p->sum.threads[bit], 0);
        layout.threads[bit] = (signed char)(lane ? bits_of(lane) : NO_BIT);
    }
    int word_bits = bits_of(ptx_lanes_in_word(p->dtypes[k]));
    for (int bit = 0; bit < WARP_BITS && p->method != BY_LANES; bit++)
        layout.threads[bit] = (signed char)(bit < 2 ? word_bits + bit : p->depth_bits + bit - 2);
    return layout;
}

// The argument that takes the product's result, if it leads lane by lane to its sum and nowhere
// else.
static const struct ir_op *carried_by(const struct generator *g, const struct ir_op *op)
{
    const struct ir_op *loop = op->region->owner, *argument = NULL;
    if (!loop || loop->opcode == IR_IF || value_of(g, op)->uses != 1)
        return NULL;
    for (int k = 0; k < loop->result_count; k++)
        if (op->region->yields[1 + k] == op)
            argument = op->region->arguments[ir_first_carried_argument(loop) + k];
    if (!argument || value_of(g, argument)->uses != 1)
        return NULL;
    const struct ir_op *sum = op->operands[2];
    bool is_near = sum == argument;
    for (int k = 0; k < sum->operand_count && ir_is_lanewise(sum); k++)
        is_near |= sum->operands[k] == argument && value_of(g, sum)->uses == 1;
    return is_near ? argument : NULL;
}

static struct product plan_product(const struct generator *g, const struct ir_op *op,
                                   bool prefers_rows)
{
    struct ir_type a = op->operands[0]->type;
    struct product p = {
        .method = product_method(op, g->is_hopper && g->thread_bits >= GROUP_BITS),
        .row_bits = {bits_of(a.shape[a.rank - 2]), bits_of(op->type.shape[a.rank - 1])},
        .depth_bits = bits_of(a.shape[a.rank - 1]),
        .sum = layout_of_copies(bits_of(ir_lanes(op->type))),
    };
    for (int k = 0; k < 2; k++)
        p.dtypes[k] = p.method == BY_LANES                     ? op->type.dtype
                      : p.method == BY_WARPS && is_f8(a.dtype) ? TG_F16
                                                               : op->operands[k]->type.dtype;
    p.carried = carried_by(g, op);
    p.is_promoted = is_f8(p.dtypes[0]) && !op->attributes.fast;
    if (p.method == BY_LANES) {
        p.sum = layout_along(op->type, a.rank - 1, LANE_RUN_BITS, g->thread_bits);
    } else {
        for (int bit = 0; bit < WARP_BITS; bit++)
            p.sum.threads[bit] = (signed char)(bit < 2 ? 1 + bit : p.row_bits[1] + bit - 2);
        share_among_warps(g, &p, prefers_rows || p.method == BY_GROUPS);
    }
    for (int k = 0; k < 2; k++)
        p.fragments[k] = operand_layout(&p, k);
    return p;
}

struct shared_tile product_operand(const struct ir_op *op, int k, struct shared_tile stored)
{
    static const int32_t swapping[][3] = {{1, 0}, {0, 2, 1}};
    struct ir_type type = op->operands[k]->type;
    return k ? shared_mapped(stored, bit_map_permuting(type, swapping[type.rank - 2])) : stored;
}

static bool reads_stage(const struct generator *g, const struct ir_op *op, int k)
{
    const struct product *p = value_of(g, op)->product;
    const struct value *value = value_of(g, op->operands[k]);
    if (!value->staged || p->dtypes[k] != op->operands[k]->type.dtype)
        return false;
    struct shared_tile operand = product_operand(op, k, value->shared);
    return p->method == BY_WARPS || groups_can_read(p, k, &operand);
}

static bool could_stay(const struct generator *g, const struct ir_op *op)
{
    const struct product *p = value_of(g, op)->product;
    return p->method == BY_GROUPS && !p->is_promoted && p->carried == op->operands[2] &&
           reads_stage(g, op, 0) && reads_stage(g, op, 1);
}

static void find_staying(struct generator *g, const struct ir_op *loop)
{
    IR_EACH_OP (op, loop->regions[0])
        if (ir_form_of(op) == IR_FORM_CONTROL || (op->opcode == IR_MMA && !could_stay(g, op)))
            return;
    IR_EACH_OP (op, loop->regions[0])
        if (op->opcode == IR_MMA)
            value_of(g, op)->product->stays = true;
}

void ptx_plan_products(struct generator *g)
{
    bool prefers_rows = false;
    for (int i = 0; i < g->op_count; i++)
        prefers_rows |= g->ops[i]->opcode == IR_REDUCE;
    for (int i = 0; i < g->op_count; i++)
        if (g->ops[i]->opcode == IR_MMA) {
            struct product p = plan_product(g, g->ops[i], prefers_rows);
            value_of(g, g->ops[i])->product = arena_copy(g->arena, &p, 1, sizeof p);
        }
    for (int i = 0; i < g->op_count; i++)
        if (g->ops[i]->opcode == IR_FOR || g->ops[i]->opcode == IR_LOOP)
            find_staying(g, g->ops[i]);
}

// Only 16-bit operands can be read transposed. That suits a tile that threads hold in such runs.
static struct shared_tile scratch_format(const struct ir_op *op, const struct product *p, int k,
                                         struct layout layout)
{
    struct ir_type type = ir_retype(op->operands[k]->type, p->dtypes[k]);
    int depth_axis = type.rank - 1 - k, row_axis = type.rank - 2 + k;
    struct shared_tile by_rows = shared_format(type, row_axis);
    struct shared_tile operand = product_operand(op, k, by_rows);
    bool runs_by_rows = layout_register_mask(layout) >> axis_shift(type, row_axis) & 1;
    bool runs_by_depth = layout_register_mask(layout) >> axis_shift(type, depth_axis) & 1;
    if (dtype_size(type.dtype) == 2 && runs_by_rows && (k == 1 || !runs_by_depth) &&
        (p->method == BY_WARPS || groups_can_read(p, k, &operand)))
        return by_rows;
    return shared_format(type, depth_axis);
}

// A staged operand that must be transposed is read in words, and written in whole vectors.
static struct layout transposing_layout(const struct generator *g, const struct ir_op *op, int k)
{
    const struct value *value = value_of(g, op->operands[k]);
    struct ir_type type = op->operands[k]->type;
    int size = dtype_size(type.dtype), depth = axis_shift(type, type.rank - 1 - k);
    if (!value->staged || size == 2 || value->shared.offsets[depth] == size)
        return value->layout;
    int run_bits = bits_of(VECTOR_BYTES / size), row = axis_shift(type, type.rank - 2 + k);
    int word_bits = bits_of(ptx_lanes_in_word(type.dtype));
    uint32_t taken = ((1U << run_bits) - 1) << depth | ((1U << word_bits) - 1) << row;
    struct layout layout = layout_of_copies(value->shared.bits);
    int bit = 0;
    for (int i = 0; i < WARP_BITS + layout.bits && bit < g->thread_bits; i++) {
        int lane_bit = i >= WARP_BITS ? i - WARP_BITS
                       : i == 2       ? depth + run_bits // spreads the writes over more banks
                                      : row + word_bits + i - (i > 2);
        if (lane_bit < layout.bits && !(taken >> lane_bit & 1))
            layout.threads[bit++] = (signed char)lane_bit;
        taken |= 1U << lane_bit;
    }
    return layout;
}

bool ptx_share_operands(struct generator *g, const struct ir_op *op, const bool *wanted,
                        struct shared_tile *operands)
{
    const struct product *p = value_of(g, op)->product;
    struct tile tiles[2] = {0};
    int starts[3] = {0};
    for (int k = 0; k < 2; k++) {
        const struct ir_op *operand = op->operands[k];
        starts[k + 1] = starts[k];
        if (wanted[k] && reads_stage(g, op, k)) {
            operands[k] = product_operand(op, k, ptx_staged_tile(g, operand));
            value_of(g, operand)->staged->batch->is_read_by_threads |= p->method != BY_GROUPS;
        } else if (wanted[k]) {
            tiles[k] = ptx_converted(g, ptx_tile(g, operand, transposing_layout(g, op, k)),
                                     operand->type.dtype, p->dtypes[k]);
            starts[k + 1] += aligned_bytes(ir_retype(operand->type, p->dtypes[k]));
        }
    }
    if (!starts[2])
        return false;
    ptx_reg scratch = ptx_scratch(g, starts[2]);
    for (int k = 0; k < 2; k++) {
        if (!tiles[k].lanes)
            continue;
        struct shared_tile stored = scratch_format(op, p, k, tiles[k].layout);
        stored.base = ptx_u32_with(g->w, IR_ADD, scratch, starts[k]);
        ptx_write_shared(g, &stored, p->dtypes[k], tiles[k], (struct part){0},
                         ptx_is_owner(g, tiles[k].layout));
        operands[k] = product_operand(op, k, stored);
    }
    if (p->method == BY_GROUPS)
        ptx_effect(g->w, 0, "fence.proxy.async.shared::cta");
    ptx_barrier(g);
    return true;
}

bool product_holds_first(const struct generator *g, const struct ir_op *op)
{
    const struct value *first = value_of(g, op->operands[0]);
    const struct product *p = value_of(g, op)->product;
    return p->method != BY_LANES && !reads_stage(g, op, 0) &&
           (first->is_cheap || layout_equals(first->layout, p->fragments[0]));
}

struct tile ptx_first_fragments(struct generator *g, const struct ir_op *op)
{
    const struct product *p = value_of(g, op)->product;
    return ptx_converted(g, ptx_tile(g, op->operands[0], p->fragments[0]),
                         op->operands[0]->type.dtype, p->dtypes[0]);
}

// The words of one instruction's operand that begins at `lane`: four of the first, two of the
// second.
void ptx_fragment(struct generator *g, const struct product *p, int k, struct tile tile,
                  uint32_t lane, ptx_reg *words)
{
    uint32_t half_step = (uint32_t)(STEP_BYTES / 2 / dtype_size(p->dtypes[k]));
    for (uint32_t half = 0; half < 2; half++)
        for (uint32_t row = 0; row < (k ? 1 : 2); row++) {
            int r =
                layout_register(tile.layout, lane | half * half_step | row * 8 << p->depth_bits);
            *words++ = ptx_pack_word(g->w, p->dtypes[k], &tile.lanes[r]);
        }
}

const char *product_type_name(tg_dtype dtype)
{
    static const char *const names[DTYPE_COUNT] = {
        [TG_F16] = "f16",     [TG_BF16] = "bf16",   [TG_TF32] = "tf32",
        [TG_F8E4M3] = "e4m3", [TG_F8E5M2] = "e5m2", [TG_I8] = "s8",
        [TG_U8] = "u8",       [TG_F32] = "f32",     [TG_I32] = "s32"};
    return names[dtype];
}

// The sums of one instruction that begins at `lane`, in the order that it takes them.
void product_sum_registers(const struct product *p, uint32_t lane, int *registers)
{
    for (uint32_t i = 0; i < 1U << (p->column_bits - 1); i++)
        registers[i] = layout_register(p->sum, lane | (i & 1) | (i >> 1 & 1) * 8 << p->row_bits[1] |
                                                   (i >> 2) * 8);
}

bool product_begins_at(const struct product *p, uint32_t lane)
{
    return !(lane & (((1U << p->column_bits) - 1) | 8U << p->row_bits[1]));
}

static void step_by_warps(struct generator *g, const struct ir_op *op, const struct tile *operands,
                          int depth, struct tile sum)
{
    const struct product *p = value_of(g, op)->product;
    const char *sum_name = product_type_name(op->type.dtype);
    for (int r = 0, count = layout_registers(p->sum); r < count; r++) {
        uint32_t lane = layout_lane(p->sum, r);
        if (!product_begins_at(p, lane))
            continue;
        int registers[4] = {0};
        ptx_reg words[2][4], before[4], after[4];
        product_sum_registers(p, lane, registers);
        for (int k = 0; k < 2; k++)
            ptx_fragment(g, p, k, operands[k], operand_lane(p, k, lane, depth), words[k]);
        for (int i = 0; i < 4; i++) {
            before[i] = sum.lanes[registers[i]];
            after[i] = sum.lanes[registers[i]] = ptx_variable(g->w, PTX_32);
        }
        ptx_define(g->w, 0, "mma.sync.aligned.m16n8k#.row.col.~.~.~.~ {&}, {*}, {*}, {*}",
                   STEP_BYTES / dtype_size(p->dtypes[0]), sum_name, product_type_name(p->dtypes[0]),
                   product_type_name(p->dtypes[1]), sum_name, 4, after, 4, words[0], 2, words[1], 4,
                   before);
    }
}

static struct tile multiply_by_warps(struct generator *g, const struct ir_op *op)
{
    const struct product *p = value_of(g, op)->product;
    struct tile sum = ptx_renamed(g, ptx_tile(g, op->operands[2], p->sum), p->sum,
                                  bit_map_dropping(p->sum.bits, 0), 0);
    bool is_shared[] = {!product_holds_first(g, op), true};
    struct tile operands[2] = {0};
    struct shared_tile shared[2];
    if (!is_shared[0])
        operands[0] = ptx_first_fragments(g, op);
    ptx_share_operands(g, op, is_shared, shared);
    int step = STEP_BYTES / dtype_size(p->dtypes[0]);
    for (int depth = 0; depth < 1 << p->depth_bits; depth += step) {
        struct part part = {(1U << p->depth_bits) - (uint32_t)step, (uint32_t)depth};
        for (int k = 0; k < 2; k++)
            if (is_shared[k])
                operands[k] = ptx_read_shared(g, &shared[k], p->dtypes[k], p->fragments[k], part);
        step_by_warps(g, op, operands, depth, sum);
    }
    return sum;
}

struct tile ptx_multiply(struct generator *g, const struct ir_op *op)
{
    enum method method = value_of(g, op)->product->method;
    return method == BY_LANES   ? ptx_multiply_by_lanes(g, op)
           : method == BY_WARPS ? multiply_by_warps(g, op)
                                : ptx_multiply_by_groups(g, op);
}
