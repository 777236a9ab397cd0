// Warnings, for what is defined but almost surely a mistake.
#include "lang/lower.h"

#include "ir/facts.h"
#include "ir/prove.h"

enum { MOST_WARNINGS = 64, MOST_VISITS = 64 };

static void warn(struct lowering *l, const struct node *node, const char *message, const char *fix)
{
    struct buffer text = {.arena = l->arena};
    source_write_message(&text, lower_location(l, node->location), "warning", message, fix);
    ARENA_PUSH(l->arena, l->warnings, l->warning_count, buffer_text(&text));
}

static bool may_warn(const struct lowering *l, const struct node *node)
{
    return l->wants_warnings && l->warning_count < MOST_WARNINGS && !l->unreached && node &&
           !l->frame.function->in_prelude;
}

bool may_wrap(enum ir_opcode opcode, struct ir_op *a, struct ir_op *b, tg_dtype dtype)
{
    if (!dtype_is_integer(dtype) || tg_dtype_bits(dtype) >= 32 ||
        (opcode != IR_ADD && opcode != IR_SUB && opcode != IR_MUL))
        return false;
    return !b ||
           !facts_fit(facts_apply(opcode, TG_I64, TG_I64, (struct ir_facts[]){a->facts, b->facts}),
                      dtype);
}

void warn_if_widened(struct lowering *l, struct value value, tg_dtype dtype)
{
    if (!value.may_have_wrapped || !may_warn(l, value.node))
        return;
    tg_dtype from = value.op->type.dtype;
    if (tg_dtype_bits(dtype) > tg_dtype_bits(from) || dtype_is_float(dtype))
        warn(
            l, value.node,
            arena_format(l->arena, "`%s` may wrap in %s before it becomes %s",
                         node_text(l, value.node), tg_dtype_name(from), tg_dtype_name(dtype)),
            arena_format(l->arena,
                         "cast an operand to `int` first; or cast the result to %s, if it is meant "
                         "to wrap",
                         tg_dtype_name(from)));
}

static void note_divisibility(struct ir_op *op, void *found)
{
    const struct ir_op *condition = op->opcode == IR_CHECK ? op->operands[0] : NULL;
    *(bool *)found |= condition && condition->opcode == IR_EQ && !condition->type.rank &&
                      condition->operands[0]->opcode == IR_REM;
}

// Whether a load that pads with zeros may pass the end of its tensor.
static bool may_be_ragged(const struct ir_function *f, const struct ir_op *load)
{
    const struct ir_op *padding = load->operands[1], *view = load->operands[0];
    bool is_ragged = false, is_divisible = false;
    for (int k = 0; k < load->type.rank; k++) {
        const struct ir_op *start = load->operands[2 + k], *extent = view->operands[2 + k];
        int32_t span = load->type.shape[k];
        bool is_even = ir_is_constant(extent) && ir_integer_value(extent) % span == 0;
        is_ragged |= span > 1 && !is_even && !ir_prove_order(f, start, span, extent);
    }
    if (!is_ragged || !ir_is_constant(padding) || padding->attributes.bits)
        return false;
    ir_walk(f->body, note_divisibility, &is_divisible); // such as `requires(N % B == 0)`
    return !is_divisible;
}

enum { USES_PADDING = 1, USES_CHOICE = 2 };

// What is found among the ops that an op's elements come from, in a few visits.
static unsigned sources_of(const struct ir_function *f, const struct ir_op *op, int *visits)
{
    if (op->opcode == IR_LOAD)
        return may_be_ragged(f, op) ? USES_PADDING : 0;
    if (ir_form_of(op) == IR_FORM_COMPARE || op->opcode == IR_RESULT || op->opcode == IR_ARGUMENT ||
        ++*visits > MOST_VISITS)
        return op->type.rank ? USES_CHOICE : 0;
    unsigned found = 0;
    for (int k = 0; k < op->operand_count && op->type.rank; k++)
        found |= sources_of(f, op->operands[k], visits);
    return found;
}

// Values that are padded too, or that were chosen by a comparison, may well be 0 where it matters.
void warn_if_padding_counts(struct lowering *l, const struct node *node,
                            const struct ir_op *indices, const struct ir_op *values)
{
    if (!may_warn(l, node) || l->mask || !indices || !indices->type.rank)
        return;
    l->steps += l->f->op_count / 64;
    if (sources_of(l->f, indices, &(int){0}) == USES_PADDING &&
        !sources_of(l->f, values, &(int){0}))
        warn(
            l, node,
            "where a section passes the end of its tensor it reads 0, and those indices count here",
            "put this under `where (i + iota<B>() < N)`");
}
