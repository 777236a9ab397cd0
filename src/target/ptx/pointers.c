// Gathers, scatters and atomics: an address for each lane.
#include "target/ptx/generator.h"

static const char *scope_of(struct ir_access access)
{
    static const char *const scopes[] = {"cta", "gpu", "sys"};
    return access.order == IR_WEAK ? "cta" : scopes[access.scope];
}

// Weak stores to one element would race with each other, so even those are relaxed.
static const char *space_of(struct generator *g, const struct ir_op *op)
{
    static const char *const orders[] = {"relaxed", "relaxed", "acquire", "release", "acq_rel"};
    struct ir_access access = op->attributes.access;
    enum ir_order order = access.order;
    if (op->opcode == IR_GATHER && order == IR_WEAK)
        return "global";
    if (op->opcode != IR_ATOMIC && order > IR_RELAXED)
        order = op->opcode == IR_GATHER ? IR_ACQUIRE : IR_RELEASE;
    return arena_format(g->arena, "%s.%s.global", orders[order], scope_of(access));
}

static const char *atomic_name(struct generator *g, const struct ir_op *op)
{
    static const char *const names[] = {"add", "min", "max", "and", "or", "xor", "exch", "cas"};
    tg_dtype dtype = op->type.dtype;
    int kind = op->attributes.index;
    if (dtype == TG_F16 || dtype == TG_BF16)
        return dtype == TG_F16 ? "add.noftz.f16" : "add.noftz.bf16";
    int letter = kind > IR_ATOMIC_MAX                              ? 'b'
                 : dtype_is_float(dtype)                           ? 'f'
                 : kind != IR_ATOMIC_ADD && dtype_is_signed(dtype) ? 's'
                                                                   : 'u';
    return arena_format(g->arena, "%s.%c%d", names[kind], letter, tg_dtype_bits(dtype));
}

// For a GPU that has no instruction for it.
static void add_bf16(struct ptx_writer *w, struct run run, ptx_reg value, ptx_reg old)
{
    int again = ptx_label(w), done = ptx_label(w);
    ptx_diverge(w, ptx_not(w, run.guard), done);
    int outer = ptx_scope_begin(w);
    ptx_place(w, again);
    ptx_reg guess = ptx_copy(w, old);
    ptx_reg terms[3] = {ptx_convert(w, TG_BF16, TG_F32, guess),
                        ptx_convert(w, TG_BF16, TG_F32, value)};
    ptx_reg sum =
        ptx_convert(w, TG_F32, TG_BF16, ptx_lane(w, IR_ADD, TG_F32, TG_F32, false, terms));
    ptx_effect(w, 0, "atom.~.cas.b16 =, [$], $, $", run.space, old, run.address, guess, sum);
    ptx_diverge(w, PTX(w, PTX_PREDICATE, "setp.ne.b16", old, guess), again);
    ptx_scope_end(w, outer);
    ptx_place(w, done);
}

static ptx_reg update(struct generator *g, const struct ir_op *op, struct run run, ptx_reg value,
                      ptx_reg expected)
{
    struct ptx_writer *w = g->w;
    ptx_reg old = ptx_copy(w, ptx_lane_constant(w, run.dtype, 0));
    if (run.dtype == TG_BF16 && !g->is_hopper)
        add_bf16(w, run, value, old);
    else
        ptx_effect(w, run.guard, "atom.~.~ =, [$], *", run.space, atomic_name(g, op), old,
                   run.address, expected ? 2 : 1, (ptx_reg[]){expected ? expected : value, value});
    return old;
}

static struct layout layout_for(const struct generator *g, const struct ir_op *op)
{
    for (int k = 3; k >= 1 && op->opcode == IR_SCATTER; k--)
        if (!value_of(g, op->operands[k])->is_cheap)
            return value_of(g, op->operands[k])->layout;
    return value_of(g, op->opcode == IR_SCATTER ? op->operands[1] : op)->layout;
}

// Only a weak read may be made by every thread that holds a copy of the lane.
void ptx_access_lanes(struct generator *g, const struct ir_op *op)
{
    enum { BASE, OFFSET, MASK, VALUE, EXPECTED, OPERAND_COUNT };
    struct ptx_writer *w = g->w;
    struct layout layout = layout_for(g, op);
    const ptx_reg *given[OPERAND_COUNT] = {0};
    bool has_bases = op->operands[BASE]->type.rank > 0;
    for (int k = 0; k < op->operand_count; k++)
        given[k] =
            ptx_tile(g, op->operands[k], k || has_bases ? layout : layout_of_copies(0)).lanes;
    bool is_shared = op->opcode == IR_GATHER && op->attributes.access.order == IR_WEAK;
    ptx_reg acts = is_shared ? ptx_true(w) : ptx_is_owner(g, layout);

    ptx_order_before(g, op);
    struct tile tile = ptx_new_tile(g, layout);
    struct run run = {.space = space_of(g, op),
                      .dtype = op->operands[VALUE]->type.dtype,
                      .count =
                          1 << ptx_pointer_run_bits(op, bits_of(~layout_register_mask(layout)))};
    for (int r = 0, count = layout_registers(layout); r < count; r += run.count) {
        run.guard = ptx_both(w, acts, given[MASK][r]);
        run.address = ptx_i64(w, IR_ADD, given[BASE][has_bases ? r : 0],
                              ptx_i64_with(w, IR_MUL, given[OFFSET][r], dtype_size(run.dtype)));
        if (op->opcode == IR_GATHER)
            ptx_load_run(w, run, given[VALUE][r], &tile.lanes[r]);
        else if (op->opcode == IR_SCATTER)
            ptx_store_run(w, run, &given[VALUE][r]);
        else
            tile.lanes[r] =
                update(g, op, run, given[VALUE][r], given[EXPECTED] ? given[EXPECTED][r] : 0);
    }
    ptx_order_after(g, op);
    if (op->opcode != IR_SCATTER && value_of(g, op)->uses)
        ptx_remember(g, op,
                     ptx_equals(w, acts, 1) ? tile : ptx_spread(g, tile, run.dtype, layout, acts));
}
