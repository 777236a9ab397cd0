// A function's signature. Its parts may name things that come later in it, so names are declared in
// one sweep, and the expressions that use them are parsed in another.
#include "lang/parser.h"

// generics = "<" (("type" | "int" | "bool") name ("=" expression)?), ... ">"
static void parse_generics(struct parser *p, struct function *function)
{
    do {
        struct formal_generic generic = {.kind = GENERIC_INT};
        if (parser_accept(p, "type"))
            generic.kind = GENERIC_TYPE;
        else if (parser_accept(p, "bool"))
            generic.kind = GENERIC_BOOL;
        else if (!parser_accept(p, "int") && !parser_accept(p, "i32"))
            parser_expected(p, "`type`, `int` or `bool`");
        const struct token *name = parser_name(p);
        if (function->generic_count == MAX_GENERICS)
            source_error(p->arena, &name->location, NULL, "this passes the limit of %d generics",
                         MAX_GENERICS);
        if (parser_accept(p, "="))
            generic.fallback = parse_generic_argument(p);
        generic.symbol =
            scope_declare(p, name, generic.kind == GENERIC_TYPE ? SYMBOL_TYPE : SYMBOL_GENERIC);
        generic.symbol->index = function->generic_count;
        ARENA_PUSH(p->arena, function->generics, function->generic_count, generic);
    } while (parser_accept(p, ","));
    parser_expect(p, ">");
}

// Notes where each of a run of brackets opens, and gives their count.
static int skip_brackets(struct parser *p, const struct token **openings)
{
    int count = 0;
    for (; parser_at(p, "["); parser_skip_group(p)) {
        if (count == TG_MAX_RANK)
            source_error(p->arena, &p->token->location, "merge some axes",
                         "this passes the limit of rank %d", TG_MAX_RANK);
        openings[count++] = p->token;
    }
    return count;
}

static void skip_axes(struct parser *p, struct formal *formal)
{
    const struct token *extents[TG_MAX_RANK] = {0}, *cuts[TG_MAX_RANK] = {0};
    formal->rank = skip_brackets(p, extents);
    if (parser_at(p, "at")) {
        formal->at = p->token++;
        int count = skip_brackets(p, cuts);
        if (!p->function->is_kernel)
            source_error(p->arena, &formal->at->location,
                         "write `kernel` before the function; or remove it: a tensor keeps its "
                         "piece when it is passed",
                         "only a kernel's parameter takes `at`");
        if (count != formal->rank || count == 0)
            source_error(p->arena, &formal->at->location,
                         "write `[i : B]`, `[i]` or `[:]` for each axis",
                         "'%s' has rank %d, but its `at` has rank %d", formal->symbol->name,
                         formal->rank, count);
    }
    formal->axes = ARENA_NEW(p->arena, struct formal_axis, (size_t)formal->rank);
    for (int axis = 0; axis < formal->rank; axis++)
        formal->axes[axis] =
            (struct formal_axis){.extent_token = extents[axis], .cut_token = cuts[axis]};
}

// parameter = ("mut" | "atomic")? type "*"? name ("[" expression "]")* ("at" cut+)?
static struct formal parse_formal(struct parser *p)
{
    struct formal formal = {.kind = PARAMETER_SCALAR};
    if (parser_at(p, "mut") || parser_at(p, "atomic"))
        formal.kind = token_is(p->token++, "mut") ? PARAMETER_MUT : PARAMETER_ATOMIC;
    formal.type = parse_type(p);
    bool is_const = formal.type->is_const, is_pointer = parser_at(p, "*");
    if (formal.kind != PARAMETER_SCALAR && (is_const || is_pointer))
        source_error(p->arena, formal.type->location,
                     "keep one of `const`, `mut`, `atomic` and `*`", "these qualifiers conflict");
    if (is_pointer) {
        parser_need_unsafe(p, p->token++, "a pointer");
        formal.kind = is_const ? PARAMETER_CONST_POINTER : PARAMETER_POINTER;
    }
    formal.symbol = scope_declare(p, parser_name(p), SYMBOL_PARAMETER);
    formal.symbol->is_const = is_const && !is_pointer;
    if (!is_pointer)
        skip_axes(p, &formal);
    if (is_const && formal.rank)
        formal.kind = PARAMETER_CONST;
    return formal;
}

// A name alone in brackets that means nothing else yet is a new extent.
static void declare_extent(struct parser *p, const struct token *name)
{
    struct function *function = p->function;
    const struct symbol *old = scope_find(p, name);
    if (name->kind != TOKEN_NAME || !token_is(name + 1, "]") ||
        (old && old->kind < SYMBOL_FUNCTION))
        return;
    p->token = name;
    struct symbol *extent = scope_declare(p, parser_name(p), SYMBOL_EXTENT);
    extent->index = function->extent_count;
    ARENA_PUSH(p->arena, function->extents, function->extent_count, extent);
}

// segments = "in" name "[" name "]"
static void parse_segments(struct parser *p, struct formal_axis *axis)
{
    const struct token *offsets = parser_name(p);
    axis->offsets = node_close(p, node_open(p, NODE_NAME, offsets));
    if (!(axis->offsets->symbol = scope_find(p, offsets)))
        scope_unknown(p, offsets);
    parser_expect(p, "[");
    const struct token *name = parser_name(p);
    axis->segment = scope_find(p, name);
    if (!axis->segment || axis->segment->kind != SYMBOL_SEGMENT) {
        axis->segment = scope_declare(p, name, SYMBOL_SEGMENT);
        axis->segment->index = axis->start->index;
    }
    if (axis->segment->index != axis->start->index)
        source_error(p->arena, &name->location, "choose another name",
                     "'%s' is already the segment of another start", axis->segment->name);
    parser_expect(p, "]");
}

// cut = "[" (":" | name (":" expression)? segments?) "]"
static void parse_cut(struct parser *p, struct formal_axis *axis)
{
    struct function *function = p->function;
    p->token = axis->cut_token + 1;
    if (!parser_accept(p, ":")) {
        const struct token *name = parser_name(p);
        axis->cut = parser_accept(p, ":") ? CUT_SIZED : CUT_ONE;
        axis->piece = axis->cut == CUT_SIZED ? parse_expression(p) : NULL;
        axis->start = scope_find(p, name);
        if (!axis->start || axis->start->kind != SYMBOL_START) {
            axis->start = scope_declare(p, name, SYMBOL_START);
            axis->start->index = function->start_count;
            ARENA_PUSH(p->arena, function->starts, function->start_count, axis->start);
        }
        if (parser_accept(p, "in"))
            parse_segments(p, axis);
    }
    parser_expect(p, "]");
}

static void parse_extent(struct parser *p, struct formal_axis *axis)
{
    p->token = axis->extent_token + 1;
    if (parser_at(p, "]"))
        source_error(p->arena, &p->token->location, "name it, as in `x[N]`",
                     "this axis needs an extent");
    axis->extent = parse_expression(p);
    parser_expect(p, "]");
}

static void parse_axes(struct parser *p, struct function *function)
{
    const struct token *resume = p->token;
    for (int sweep = 0; sweep < 3; sweep++)
        for (int k = 0; k < function->formal_count; k++)
            for (int index = 0; index < function->formals[k].rank; index++) {
                struct formal_axis *axis = &function->formals[k].axes[index];
                if (sweep == 0)
                    declare_extent(p, axis->extent_token + 1);
                else if (sweep == 1)
                    parse_extent(p, axis);
                else if (axis->cut_token)
                    parse_cut(p, axis);
            }
    p->token = resume;
}

static void parse_formals(struct parser *p, struct function *function)
{
    parser_expect(p, "(");
    if (parser_at(p, "void") && token_is(p->token + 1, ")"))
        p->token++;
    while (!parser_at(p, ")") && (function->formal_count == 0 || parser_accept(p, ","))) {
        if (function->formal_count == MAX_PARAMETERS)
            source_error(p->arena, &p->token->location, NULL,
                         "this passes the limit of %d parameters", MAX_PARAMETERS);
        struct formal formal = parse_formal(p);
        ARENA_PUSH(p->arena, function->formals, function->formal_count, formal);
    }
    parser_expect(p, ")");
    parse_axes(p, function);
}

// head = (attributes | "unsafe" | "kernel" | "static" | "inline")* ("void" | type)
static void parse_head(struct parser *p, struct function *function)
{
    do
        parse_attributes(p, &function->attributes, &function->attribute_count);
    while (parser_accept(p, "unsafe") || parser_accept(p, "kernel") || parser_accept(p, "static") ||
           parser_accept(p, "inline"));
    if (function->is_kernel && !parser_at(p, "void"))
        source_error(p->arena, &p->token->location,
                     "write `kernel void`, and store results in a `mut` tensor",
                     "a kernel must return `void`");
    if (!parser_accept(p, "void"))
        function->result = parse_type(p);
    if (p->token != function->name_token)
        source_error(p->arena, &p->token->location,
                     "to return a tile or a pointer, declare the function `auto`",
                     "expected the function's name");
}

// function = head name generics? "(" parameter, ... ")" (attributes | "requires" "(" expression,
// ... ")")* block
void parse_function(struct parser *p, struct function *function)
{
    p->function = function;
    function->is_parsed = true;
    function->slot_count = FRAME_FIRST_SYMBOL;
    p->in_unsafe = false;
    if (function->is_unsafe)
        parser_allow_unsafe(p, function->first);
    int outer = scope_open(p);

    p->token = function->name_token + 1;
    if (parser_accept(p, "<"))
        parse_generics(p, function);
    parse_formals(p, function);
    const struct token *tail = p->token;
    p->token = function->first;
    parse_head(p, function);
    p->token = tail;
    parse_attributes(p, &function->attributes, &function->attribute_count);
    while (parser_accept(p, "requires")) {
        parser_expect(p, "(");
        do {
            struct node *condition = parse_expression(p);
            ARENA_PUSH(p->arena, function->requirements, function->requirement_count, condition);
        } while (parser_accept(p, ","));
        parser_expect(p, ")");
        parse_attributes(p, &function->attributes, &function->attribute_count);
    }
    if (function->attribute_count && !function->is_kernel)
        source_error(p->arena, function->attributes[0].location,
                     "put it on the kernel that calls this", "only a kernel takes attributes");
    if (function->assigned_count)
        source_error(p->arena, &function->name_token->location, "move it into the body",
                     "a signature cannot hold an assignment");
    function->body = parse_block(p);
    scope_close(p, outer);
}
