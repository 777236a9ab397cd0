// Makes each read of an `atomic` tensor happen once, where other programs may be writing it.
//
// tileiras 13.5 has every thread that needs an element load it, even for a relaxed load. Threads
// then disagree on one value, and so on a branch that holds a barrier. It makes an atomic update
// only once, and hands the result round. So the read becomes an update that changes nothing.
#include "target/tileir/lower.h"

#include "ir/rewrite.h"

enum { WORD_BYTES = 4 };

static struct ir_op *read_words(struct ir_function *f, struct ir_access access, tg_dtype word,
                                struct ir_op *base, struct ir_op *offsets, struct ir_op *mask)
{
    return ir_atomic(f, IR_ATOMIC_OR, access, base, offsets, mask, ir_integer(f, word, 0), NULL);
}

// No update is narrower than a word, so this reads the aligned word that holds each element.
static struct ir_op *read_narrow(struct ir_function *f, struct ir_access access, tg_dtype bits,
                                 struct ir_op *base, struct ir_op *offsets, struct ir_op *mask)
{
    struct ir_op *lead = ir_convert(f, ir_binary_with(f, IR_AND, base, WORD_BYTES - 1), TG_I64);
    struct ir_op *bytes =
        ir_binary(f, IR_ADD, ir_binary_with(f, IR_MUL, offsets, dtype_size(bits)), lead);
    struct ir_op *words =
        read_words(f, access, TG_U32, ir_binary_with(f, IR_AND, base, -WORD_BYTES),
                   ir_binary_with(f, IR_SHR, bytes, 2), mask);
    struct ir_op *shift = ir_binary_with(f, IR_AND, ir_convert(f, bytes, TG_U32), WORD_BYTES - 1);
    return ir_convert(f, ir_binary(f, IR_SHR, words, ir_binary_with(f, IR_MUL, shift, 8)), bits);
}

static bool is_contended_read(const struct ir_op *op)
{
    struct ir_access access = op->attributes.access;
    return op->opcode == IR_GATHER && access.chain == IR_CHAIN_SHARED && access.parameter >= 0 &&
           access.order == IR_RELAXED;
}

static struct ir_op *rewrite(struct ir_rewriter *r, const struct ir_op *old)
{
    struct ir_function *f = r->f;
    f->ignore_context = true; // or it could drop the guards of ir_define_arithmetic
    if (!is_contended_read(old))
        return ir_copy(r, old);
    int size = dtype_size(old->type.dtype);
    tg_dtype bits = dtype_integer(8 * size, false);
    struct ir_op *mask = ir_mapped(r, old->operands[2]);
    struct ir_op *value = (size < WORD_BYTES ? read_narrow : read_words)(
        f, old->attributes.access, bits, ir_mapped(r, old->operands[0]),
        ir_mapped(r, old->operands[1]), mask);
    struct ir_op *padding = ir_bitcast(f, ir_mapped(r, old->operands[3]), bits);
    return ir_bitcast(f, ir_select(f, mask, value, padding), old->type.dtype);
}

struct survey {
    bool reads, writes;
};

static void survey_op(struct ir_op *op, void *context)
{
    struct survey *survey = context;
    survey->reads |= is_contended_read(op);
    survey->writes |= (op->opcode == IR_SCATTER || op->opcode == IR_ATOMIC) &&
                      op->attributes.access.chain == IR_CHAIN_SHARED;
}

const struct ir_function *tileir_read_atomics_once(const struct ir_function *f)
{
    struct survey survey = {0};
    ir_walk(f->body, survey_op, &survey);
    return survey.reads && survey.writes ? ir_rewrite(&(struct ir_rewriter){.rewrite = rewrite}, f)
                                         : f;
}
