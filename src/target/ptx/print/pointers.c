// Gathers, scatters and atomics: an address for each element.
#include "target/ptx/print/printer.h"

static const char *scope_of(struct ir_access access)
{
    static const char *const scopes[] = {"cta", "gpu", "sys"};
    return access.order == IR_WEAK ? "cta" : scopes[access.scope];
}

// Weak stores to one element would race with each other, so even those are relaxed.
static const char *space_of(struct printer *p, const struct ir_op *op)
{
    static const char *const orders[] = {"relaxed", "relaxed", "acquire", "release", "acq_rel"};
    struct ir_access access = op->attributes.access;
    enum ir_order order = access.order;
    if (op->opcode == IR_GATHER && order == IR_WEAK)
        return "global";
    if (op->opcode != IR_ATOMIC && order > IR_RELAXED)
        order = op->opcode == IR_GATHER ? IR_ACQUIRE : IR_RELEASE;
    return arena_format(p->arena, "%s.%s.global", orders[order], scope_of(access));
}

static const char *atomic_name(struct printer *p, const struct ir_op *op)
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
    return arena_format(p->arena, "%s.%c%d", names[kind], letter, tg_dtype_bits(dtype));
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
        ptx_convert(w, TG_F32, TG_BF16, ptx_element(w, IR_ADD, TG_F32, TG_F32, false, terms));
    ptx_effect(w, 0, "atom.~.cas.b16 =, [$], $, $", run.space, old, run.address, guess, sum);
    ptx_diverge(w, PTX(w, PTX_PREDICATE, "setp.ne.b16", old, guess), again);
    ptx_scope_end(w, outer);
    ptx_place(w, done);
}

// For no result. `run` is of halves in pairs, or of singles.
static void add_vector(struct printer *p, struct run run, const ptx_reg *values)
{
    int each = elements_in_word(run.dtype), count = run.count / each;
    ptx_reg words[VECTOR_BYTES / sizeof(uint32_t)] = {0};
    for (int i = 0; i < count; i++, values += each)
        words[i] = ptx_pack_word(p->w, run.dtype, values);
    const char *type = each == 1 ? "f32" : run.dtype == TG_F16 ? "f16x2" : "bf16x2";
    const char *subnormals = each == 1 ? "" : ".noftz";
    if (count > 1)
        ptx_need_version(p->w, 81);
    if (count == 1)
        ptx_effect(p->w, run.guard, "red.~.add~.~ [$], $", run.space, subnormals, type, run.address,
                   words[0]);
    else
        ptx_effect(p->w, run.guard, "red.~.add~.v#.~ [$], {*}", run.space, subnormals, count, type,
                   run.address, count, words);
}

static ptx_reg update(struct printer *p, const struct gpu_op *op, struct run run,
                      const ptx_reg *values, ptx_reg expected)
{
    struct ptx_writer *w = p->w;
    const struct ir_op *source = op->source;
    bool only_reduces = op->type.dtype == DTYPE_NONE &&
                        source->attributes.index < IR_ATOMIC_EXCHANGE &&
                        source->attributes.access.order <= IR_RELAXED;
    ptx_reg old = ptx_copy(w, ptx_element_constant(w, run.dtype, 0));
    if (run.count > 1)
        add_vector(p, run, values);
    else if (run.dtype == TG_BF16 && !p->k->architecture->has_bf16_atomics)
        add_bf16(w, run, *values, old);
    else if (only_reduces)
        ptx_effect(w, run.guard, "red.~.~ [$], $", run.space, atomic_name(p, source), run.address,
                   *values);
    else
        ptx_effect(w, run.guard, "atom.~.~ =, [$], *", run.space, atomic_name(p, source), old,
                   run.address, expected ? 2 : 1,
                   (ptx_reg[]){expected ? expected : *values, *values});
    return old;
}

ptx_reg ptx_pointer(struct printer *p, struct gpu_op *const *operands, tg_dtype dtype, int r)
{
    ptx_reg base = tile_of(p, operands[0]).elements[operands[0]->type.rank ? r : 0];
    return ptx_index_address(p->w, base, tile_of(p, operands[1]).elements[r], dtype_size(dtype));
}

struct tile print_address(struct printer *p, const struct gpu_op *op)
{
    struct tile tile = ptx_new_tile(p, op->layout);
    for (int r = 0, count = layout_registers(op->layout); r < count; r++)
        tile.elements[r] = ptx_pointer(p, op->operands, op->source->type.dtype, r);
    return tile;
}

struct tile print_pointers(struct printer *p, const struct gpu_op *op)
{
    enum { MASK = 2, VALUES, EXPECTED };
    const ptx_reg *values = tile_of(p, op->operands[VALUES]).elements;
    struct tile tile = ptx_new_tile(p, op->layout);
    struct run run = {.space = space_of(p, op->source),
                      .dtype = op->operands[VALUES]->type.dtype,
                      .count = 1 << op->count};
    for (int r = 0, count = layout_registers(op->layout); r < count; r += run.count) {
        run.guard = ptx_both(p->w, ptx_thread_is(p, op->threads),
                             tile_of(p, op->operands[MASK]).elements[r]);
        run.address = ptx_pointer(p, op->operands, run.dtype, r);
        if (op->opcode == GPU_GATHER)
            ptx_load_run(p->w, run, values[r], &tile.elements[r]);
        else if (op->opcode == GPU_SCATTER)
            ptx_store_run(p->w, run, &values[r]);
        else
            tile.elements[r] = update(
                p, op, run, &values[r],
                op->operand_count > EXPECTED ? tile_of(p, op->operands[EXPECTED]).elements[r] : 0);
    }
    return tile;
}
