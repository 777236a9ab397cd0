// The kinds of value, and the rules by which types meet and convert.
#include "lang/lower.h"

#include "ir/facts.h"

#include <stdio.h>

enum { MOST_QUOTED_TOKENS = 40, MOST_QUOTED_BYTES = 200 };

// A place in the prelude would tell a user nothing, so the call stands for it.
const struct location *lower_location(const struct lowering *l, const struct location *location)
{
    if (!l->frame.caller && !l->frame.instance)
        return location;
    if (l->frame.function->in_prelude)
        return l->frame.caller;
    struct location *inlined = arena_copy(l->arena, location, 1, sizeof *location);
    inlined->instance = l->frame.instance;
    return inlined;
}

void lower_error(const struct lowering *l, const struct node *node, const char *fix,
                 const char *format, ...)
{
    char message[1024];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    source_error(l->arena, node ? lower_location(l, node->location) : l->f->position, fix, "%s",
                 message);
}

const char *node_text(const struct lowering *l, const struct node *node)
{
    if (!node)
        return "the value";
    const struct token *end = node->first;
    for (size_t bytes = 0; end <= node->last && end - node->first <= MOST_QUOTED_TOKENS; end++)
        if ((bytes += end->length) > MOST_QUOTED_BYTES)
            break;
    if (end == node->first)
        return arena_format(l->arena, "%.*s ...", MOST_QUOTED_BYTES, end->text);
    const char *text = source_between(l->arena, node->first, end - 1);
    return end > node->last ? text : arena_format(l->arena, "%s ...", text);
}

const char *tile_text(const struct lowering *l, struct ir_type type)
{
    return type.rank ? ir_type_text(l->arena, ir_retype(type, TG_U8)) + 2 : "a scalar";
}

struct value data_value(struct ir_op *op)
{
    return (struct value){.kind = VALUE_DATA, .op = op};
}

struct value read_value(struct lowering *l, struct value value)
{
    static const char *const kinds[] = {[VALUE_VOID] = "gives no value",
                                        [VALUE_STRUCT] = "is a struct, not a number",
                                        [VALUE_TYPE] = "is a type, not a value",
                                        [VALUE_FUNCTION] = "is a function, not a value",
                                        [VALUE_STRING] = "is a string, not a number",
                                        [VALUE_TOKEN] = "is a token, not a value"};
    if (value.kind == VALUE_PLACE)
        return (struct value){
            .kind = VALUE_DATA, .op = read_place(l, value, NULL, NULL), .node = value.node};
    if (value.kind != VALUE_DATA)
        lower_error(l, value.node,
                    value.kind == VALUE_FUNCTION ? "call it"
                    : value.kind == VALUE_STRUCT ? "name a member"
                                                 : "write a number or a tile here",
                    "`%s` %s", node_text(l, value.node), kinds[value.kind]);
    return value;
}

struct value read_object(struct lowering *l, struct value value)
{
    return value.kind == VALUE_STRUCT ? value : read_value(l, value);
}

struct value read_number_value(struct lowering *l, struct value value)
{
    value = read_value(l, value);
    if (value.is_pointer)
        lower_error(l, value.node, "read through it with `*`, or cast it to u64",
                    "`%s` is a pointer, not a number", node_text(l, value.node));
    return value;
}

struct value bound_value(struct lowering *l, struct value value)
{
    if (value.kind != VALUE_PLACE)
        return value;
    bool is_open = false, is_cut = false;
    for (int k = 0; k < value.place->rank; k++) {
        const struct place_axis *axis = &value.place->axes[k];
        is_open |= !axis->subscript;
        is_cut |=
            axis->subscript && (axis->subscript->kind == NODE_SECTION || axis->index.op->type.rank);
    }
    return is_open && !is_cut ? value : read_value(l, value);
}

struct ir_op *truth_of(struct lowering *l, struct value value)
{
    return ir_convert(l->f, read_value(l, value).op, TG_BOOL);
}

struct ir_op *scalar_of(struct lowering *l, struct value value)
{
    struct ir_op *op = read_value(l, value).op;
    if (ir_element_count(op->type) != 1)
        lower_error(l, value.node, "reduce it, or choose elements with `?:` or `where`",
                    "`%s` is a tile of shape %s, but a scalar is needed", node_text(l, value.node),
                    tile_text(l, op->type));
    return ir_reshape(l->f, op, ir_scalar(DTYPE_NONE));
}

struct ir_op *integer_of(struct lowering *l, struct value value)
{
    struct ir_op *op = read_number_value(l, value).op;
    if (dtype_is_float(op->type.dtype))
        lower_error(l, value.node, "cast it with `(int)`", "`%s` is %s, but an integer is needed",
                    node_text(l, value.node), tg_dtype_name(op->type.dtype));
    return tg_dtype_bits(op->type.dtype) < 32 ? ir_convert(l->f, op, TG_I32) : op;
}

int32_t constant_of(struct lowering *l, struct value value, const char *what)
{
    const struct ir_op *op = integer_of(l, value);
    if (!ir_is_constant(op) || op->type.rank)
        lower_error(l, value.node, "use a literal, a `constexpr` or a generic such as `<int B>`",
                    "%s must be a compile-time value, and `%s` is not", what,
                    node_text(l, value.node));
    if (!facts_fit(op->facts, TG_I32))
        lower_error(l, value.node, NULL, "%s must fit an `int`: the limit is 2^31 - 1", what);
    return (int32_t)ir_integer_value(op);
}

int32_t extent_of(struct lowering *l, struct value value)
{
    int32_t extent = constant_of(l, value, "a tile's extent");
    if (extent < 1)
        lower_error(l, value.node, "use an extent of 1 or more",
                    "a tile's extent must be positive, and this is %d", extent);
    return extent;
}

tg_dtype type_of(struct lowering *l, struct value value)
{
    if (value.kind != VALUE_TYPE || value.dtype == DTYPE_NONE || value.is_pointer)
        lower_error(l, value.node, "name one, such as f32", "`%s` is not an element type",
                    node_text(l, value.node));
    return value.dtype;
}

int axis_of(struct lowering *l, struct value value, int rank)
{
    int axis = constant_of(l, value, "an axis");
    if (axis < -rank || axis >= rank)
        lower_error(l, value.node, "axes count from 0", "there is no axis %d in rank %d", axis,
                    rank);
    return axis < 0 ? axis + rank : axis;
}

void require_tile_size(const struct lowering *l, const struct node *node, struct ir_type type)
{
    if (ir_element_count(type) > IR_MAX_TILE_ELEMENTS)
        lower_error(l, node, "loop over smaller tiles",
                    "a tile of shape %s passes the limit of 2^20 elements", tile_text(l, type));
}

struct ir_type common_shape(const struct lowering *l, const struct node *node, struct ir_type a,
                            struct ir_type b)
{
    struct ir_type both;
    if (!ir_broadcast_shape(a, b, &both))
        lower_error(l, node,
                    "from the last axis back, extents must be equal or 1: use reshape or transpose",
                    "the shapes %s and %s do not broadcast together", tile_text(l, a),
                    tile_text(l, b));
    require_tile_size(l, node, both);
    return both;
}

// The floats that hold every value of this one, itself included.
static unsigned supersets(tg_dtype dtype)
{
    unsigned set = DTYPE_BIT(dtype) | DTYPE_BIT(TG_F64);
    if (dtype != TG_F64)
        set |= DTYPE_BIT(TG_F32);
    if (dtype_in(dtype, DTYPES_NARROW))
        set |= DTYPE_BIT(TG_TF32);
    if (tg_dtype_bits(dtype) <= 8)
        set |= DTYPE_BIT(TG_BF16) | (dtype == TG_F8E8M0 ? 0 : DTYPE_BIT(TG_F16));
    return dtype == TG_F4E2M1 ? set | DTYPE_BIT(TG_F8E4M3) | DTYPE_BIT(TG_F8E5M2) : set;
}

static tg_dtype wider(tg_dtype a, tg_dtype b)
{
    if (a == b || b == TG_BOOL || a == TG_BOOL)
        return a == TG_BOOL ? b : a;
    if (dtype_is_float(a) != dtype_is_float(b))
        return dtype_is_float(a) ? a : b;
    if (dtype_is_float(a)) {
        unsigned both = supersets(a) & supersets(b);
        return dtype_in(a, both)        ? a
               : dtype_in(b, both)      ? b
               : dtype_in(TG_F16, both) ? TG_F16
                                        : TG_F32;
    }
    if (tg_dtype_bits(a) != tg_dtype_bits(b))
        return tg_dtype_bits(a) > tg_dtype_bits(b) ? a : b;
    return dtype_is_signed(a) ? b : a;
}

static tg_dtype dtype_of(struct value value)
{
    return value.kind == VALUE_TYPE ? value.dtype : value.op->type.dtype;
}

static bool gives_way(struct value value, tg_dtype dtype)
{
    if (!value.is_literal)
        return false;
    if (dtype_is_float(dtype_of(value)))
        return dtype_is_float(dtype);
    return dtype_is_integer(dtype) && value.op && facts_fit(value.op->facts, dtype);
}

struct value common_type(struct value a, struct value b)
{
    tg_dtype x = dtype_of(a), y = dtype_of(b);
    struct value type = {.kind = VALUE_TYPE, .dtype = wider(x, y)};
    if (a.is_literal != b.is_literal && (gives_way(a, y) || gives_way(b, x)))
        type.dtype = a.is_literal ? y : x;
    else if (dtype_is_float(type.dtype))
        type.is_literal =
            (a.is_literal || !dtype_is_float(x)) && (b.is_literal || !dtype_is_float(y));
    else
        type.is_literal = a.is_literal && b.is_literal;
    return type;
}

tg_dtype working_type(tg_dtype dtype)
{
    return dtype_in(dtype, DTYPES_NARROW) ? TG_F32
           : dtype == TG_I4               ? TG_I8
           : dtype == TG_U4               ? TG_U8
           : dtype == TG_BOOL             ? TG_I32
                                          : dtype;
}

struct ir_op *convert_implicitly(struct lowering *l, struct value value, tg_dtype dtype)
{
    value = read_number_value(l, value);
    tg_dtype from = value.op->type.dtype;
    bool fits = (value.is_literal || ir_is_constant(value.op)) && !dtype_is_float(from) &&
                !dtype_is_float(dtype) && facts_fit(value.op->facts, dtype);
    if (!fits && value.is_literal && dtype_is_integer(from) && dtype_is_integer(dtype) &&
        wider(from, dtype) != dtype)
        lower_error(l, value.node, "use a wider type, or a cast to wrap it", "`%s` does not fit %s",
                    node_text(l, value.node), tg_dtype_name(dtype));
    if (!fits && !gives_way(value, dtype) && wider(from, dtype) != dtype)
        lower_error(l, value.node,
                    arena_format(l->arena, "cast it: `(%s)`, or `(T)` for a generic type",
                                 tg_dtype_name(dtype)),
                    "converting %s to %s narrows it, which needs a cast", tg_dtype_name(from),
                    tg_dtype_name(dtype));
    warn_if_widened(l, value, dtype);
    return ir_convert(l->f, value.op, dtype);
}

struct ir_op *fit_shape(struct lowering *l, const struct node *node, struct ir_op *op,
                        struct ir_type shape)
{
    struct ir_type from = op->type, both;
    while (from.rank > shape.rank && from.shape[0] == 1)
        from = ir_tile(from.dtype, from.rank - 1, from.shape + 1);
    if (!ir_broadcast_shape(from, shape, &both) || !ir_same_shape(both, shape))
        lower_error(l, node,
                    shape.rank ? "make the shapes agree, with reshape, transpose or a reduction"
                               : "reduce it, or use `auto` or a tile to hold it",
                    "a value of shape %s does not fit %s", tile_text(l, op->type),
                    tile_text(l, shape));
    return ir_broadcast(l->f, ir_reshape(l->f, op, from), shape);
}

struct ir_op *lower_check(struct lowering *l, const struct location *at, enum check_kind kind,
                          struct ir_op *condition, struct ir_op *first, struct ir_op *second,
                          const char *message)
{
    struct ir_function *f = l->f;
    const struct location *position = f->position;
    struct buffer text = {.arena = l->arena};
    buffer_print(&text, "%s:%u:%u: error: %s", at->source->name, at->line, at->column, message);
    source_write_notes(&text, at);
    struct check_site site = {kind, first && first->type.dtype == TG_U64, text.bytes};
    lower_charge_text(l, text.bytes);
    struct ir_op *operands[] = {condition, first, second};
    for (int k = 1; k < 3; k++)
        operands[k] = ir_broadcast(
            f, operands[k] ? ir_convert(f, operands[k], TG_I64) : ir_integer(f, TG_I64, 0),
            condition->type);
    f->position = at;
    struct ir_op *check =
        ir_build(f, IR_CHECK, condition->type,
                 &(struct ir_attributes){.index = f->plan->site_count}, 3, operands);
    f->position = position;
    ARENA_PUSH(l->arena, f->plan->sites, f->plan->site_count, site);
    return ir_is_integer(condition, 1) ? condition : check;
}
