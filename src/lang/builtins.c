// Finds built-ins by name, and lowers those on scalars, assertions and printing.
#include "lang/builtins.h"

#include "base/memory.h"

#include <string.h>

static const struct builtin builtins[] = {
#define BUILTIN(name, handler, generics, fewest, most, flags, usage, meaning) \
    {#name, builtin_##handler, generics, fewest, most, flags, usage, IR_CONSTANT},
#include "lang/builtins.def"
#undef BUILTIN
};

static struct value lower_op(struct lowering *l, const struct call *call)
{
    return lower_elementwise(l, call->node, call->builtin->opcode, call->count, call->arguments);
}

const struct builtin *builtin_named(struct arena *arena, const char *name)
{
    for (int k = 0; k < COUNT_OF(builtins); k++)
        if (strcmp(builtins[k].name, name) == 0)
            return &builtins[k];
    for (int opcode = 0; opcode < IR_OPCODE_COUNT; opcode++) {
        const struct ir_opcode_info *op = &ir_opcodes[opcode];
        if (!op->is_builtin || strcmp(op->name, name) != 0)
            continue;
        const char *usage =
            arena_format(arena, "%s(%.*s)", name, 3 * op->operand_count - 2, "a, b, c");
        struct builtin builtin = {op->name,          lower_op, 0,     op->operand_count,
                                  op->operand_count, 0,        usage, (enum ir_opcode)opcode};
        return arena_copy(arena, &builtin, 1, sizeof builtin);
    }
    return NULL;
}

bool call_is(const struct call *call, const char *name)
{
    return strcmp(call->builtin->name, name) == 0;
}

struct value builtin_alias(struct lowering *l, const struct call *call)
{
    return lower_elementwise(l, call->node, call_is(call, "fabs") ? IR_ABS : IR_REM, call->count,
                             call->arguments);
}

struct value builtin_ceil_div(struct lowering *l, const struct call *call)
{
    struct ir_function *f = l->f;
    struct value x = read_number_value(l, call->arguments[0]),
                 y = read_number_value(l, call->arguments[1]);
    tg_dtype dtype = common_type(x, y).dtype, working = working_type(dtype);
    if (dtype_is_float(dtype))
        lower_error(l, call->node, "write ceil(a / b)", "`ceil_div` does not take %s",
                    tg_dtype_name(dtype));
    common_shape(l, call->node, x.op->type, y.op->type);
    struct ir_op *a = ir_convert(f, x.op, working), *b = ir_convert(f, y.op, working), *quotient;
    if (dtype_is_signed(working) && a->facts.low >= 0 && b->facts.low > 0) {
        // In this form the prover sees that `(quotient - 1) * b < a`. The unsigned sum cannot wrap.
        tg_dtype roomy = dtype_integer(tg_dtype_bits(working), false);
        b = ir_convert(f, b, roomy);
        quotient = ir_binary(
            f, IR_DIV,
            ir_binary(f, IR_ADD, ir_convert(f, a, roomy), ir_binary_with(f, IR_SUB, b, 1)), b);
    } else {
        struct ir_op *rest = ir_binary(f, IR_REM, a, b);
        struct ir_op *is_inexact =
            ir_binary(f, IR_AND, ir_binary_with(f, IR_NE, rest, 0), ir_binary_with(f, IR_NE, b, 0));
        struct ir_op *signs_differ =
            ir_binary(f, IR_XOR, ir_binary_with(f, IR_LT, rest, 0), ir_binary_with(f, IR_LT, b, 0));
        struct ir_op *rounds_up = ir_binary(f, IR_AND, is_inexact, ir_not(f, signs_differ));
        quotient =
            ir_binary(f, IR_ADD, ir_binary(f, IR_DIV, a, b), ir_convert(f, rounds_up, working));
    }
    return data_value(ir_convert(f, quotient, dtype == TG_BOOL ? working : dtype));
}

struct value builtin_program(struct lowering *l, const struct call *call)
{
    int axis = constant_of(l, call->arguments[0], "a grid axis");
    if (axis < 0 || axis >= (l->has_open_grid ? TG_MAX_RANK : l->f->plan->grid_rank))
        lower_error(l, call->arguments[0].node,
                    "each cut of the first `at` is one axis, counted from 0",
                    "the grid has no axis %d", axis);
    bool is_id = call_is(call, "program_id");
    if (axis >= l->f->plan->grid_rank) // the launch gave fewer axes
        return data_value(ir_integer(l->f, TG_I32, !is_id));
    return data_value(is_id ? program_id(l, axis) : program_count(l, axis));
}

static const char *text_argument(struct lowering *l, const struct call *call, int index)
{
    if (call->arguments[index].kind != VALUE_STRING)
        lower_error(l, call->arguments[index].node, "write it in quotes",
                    "'%s' needs a string here", call->builtin->name);
    return lower_charge_text(l, call->arguments[index].node->text);
}

static const char *assertion_text(struct lowering *l, const struct call *call)
{
    return call->count > 1 ? text_argument(l, call, 1) : node_text(l, call->arguments[0].node);
}

// True in the elements that a `where` leaves out.
static struct ir_op *masked_truth(struct lowering *l, const struct call *call)
{
    struct ir_op *condition = truth_of(l, call->arguments[0]);
    return l->mask ? ir_binary(l->f, IR_OR, ir_not(l->f, mask_for(l, call->node, condition->type)),
                               condition)
                   : condition;
}

struct value builtin_assert(struct lowering *l, const struct call *call)
{
    const char *message = arena_format(l->arena, "assertion failed: %s", assertion_text(l, call));
    lower_check(l, l->f->position, CHECK_ASSERTION, masked_truth(l, call), NULL, NULL, message);
    return (struct value){0};
}

struct value builtin_static_assert(struct lowering *l, const struct call *call)
{
    struct value condition = call->arguments[0];
    const char *text = assertion_text(l, call);
    condition =
        (struct value){.kind = VALUE_DATA, .op = truth_of(l, condition), .node = condition.node};
    if (!constant_of(l, condition, "a static_assert's condition") && !l->unreached) {
        l->failed_assertion = true;
        lower_error(l, call->node, NULL, "static assertion failed: %s", text);
    }
    return (struct value){0};
}

struct value builtin_assume(struct lowering *l, const struct call *call)
{
    ir_assume(l->f, masked_truth(l, call));
    return (struct value){0};
}

// Copies one conversion without its length modifier, and widens its argument. Gives its end.
static const char *take_conversion(struct lowering *l, const char *c, struct buffer *format,
                                   struct value *argument)
{
    size_t flags = 1 + strspn(c + 1, "-+ #0"), width = strspn(c + flags, "0123456789"),
           length = flags + width;
    size_t precision = c[length] == '.' ? 1 + strspn(c + length + 1, "0123456789") : 0;
    buffer_append(format, c, length + precision);
    c += length + precision;
    c += strspn(c, "hlz");
    if (!*c || !strchr("diuxXofegEG", *c) || flags > 6 || width > 2 || precision > 3)
        lower_error(l, NULL,
                    "use d, i, u, x, X, o, f, e, g, E or G, with a width and precision below 100",
                    "printf cannot take this conversion");
    buffer_byte(format, (uint8_t)(*c == 'i' ? 'd' : *c));

    struct ir_op *op = read_value(l, *argument).op;
    bool wants_float = strchr("fegEG", *c), wants_signed = *c == 'd' || *c == 'i';
    if (wants_float != dtype_is_float(op->type.dtype))
        lower_error(l, argument->node, wants_float ? "use %d, or cast it" : "use %g, or cast it",
                    "`%%%c` cannot print %s", *c, tg_dtype_name(op->type.dtype));
    if (!wants_float && !wants_signed && tg_dtype_bits(op->type.dtype) <= 32)
        op = ir_convert(l->f, op, TG_U32);
    argument->op = ir_convert(l->f, op, wants_float ? TG_F64 : wants_signed ? TG_I64 : TG_U64);
    return c;
}

struct value builtin_printf(struct lowering *l, const struct call *call)
{
    struct buffer format = {.arena = l->arena};
    struct ir_op **operands = NULL;
    int count = 0;
    for (const char *c = text_argument(l, call, 0); *c; c++) {
        if (c[0] != '%' || c[1] == '%') {
            buffer_append(&format, c, c[0] == '%' ? 2 : 1);
            c += c[0] == '%';
            continue;
        }
        if (count + 1 == call->count)
            lower_error(l, call->node, "give one argument for each conversion",
                        "printf has too few arguments for its format");
        c = take_conversion(l, c, &format, &call->arguments[count + 1]);
        ARENA_PUSH(l->arena, operands, count, call->arguments[count + 1].op);
    }
    if (count + 1 != call->count)
        lower_error(l, call->node, "give one argument for each conversion",
                    "printf has too many arguments for its format");
    struct ir_attributes attributes = {.text = buffer_text(&format),
                                       .access = {.chain = IR_CHAIN_SHARED, .parameter = -1}};
    ir_build(l->f, IR_PRINT, ir_scalar(DTYPE_NONE), &attributes, count, operands);
    return (struct value){0};
}
