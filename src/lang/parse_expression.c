// Expressions and types.
#include "lang/parser.h"

#include <string.h>

const struct operation_info operations[OPERATION_COUNT] = {
    [OPERATION_NONE] = {"=", 0, IR_CONSTANT},
    [OPERATION_MULTIPLY] = {"*", 10, IR_MUL},
    [OPERATION_DIVIDE] = {"/", 10, IR_DIV},
    [OPERATION_REMAINDER] = {"%", 10, IR_REM},
    [OPERATION_ADD] = {"+", 9, IR_ADD},
    [OPERATION_SUBTRACT] = {"-", 9, IR_SUB},
    [OPERATION_SHIFT_LEFT] = {"<<", 8, IR_SHL},
    [OPERATION_SHIFT_RIGHT] = {">>", 8, IR_SHR},
    [OPERATION_AND] = {"&", 5, IR_AND},
    [OPERATION_XOR] = {"^", 4, IR_XOR},
    [OPERATION_OR] = {"|", 3, IR_OR},
    [OPERATION_LESS] = {"<", 7, IR_LT},
    [OPERATION_LESS_EQUAL] = {"<=", 7, IR_LE},
    [OPERATION_GREATER] = {">", 7, IR_LT},
    [OPERATION_GREATER_EQUAL] = {">=", 7, IR_LE},
    [OPERATION_EQUAL] = {"==", 6, IR_EQ},
    [OPERATION_NOT_EQUAL] = {"!=", 6, IR_NE},
    [OPERATION_BOTH] = {"&&", 2, IR_AND},
    [OPERATION_EITHER] = {"||", 1, IR_OR},
    [OPERATION_NOT] = {"!", 0, IR_XOR},
    [OPERATION_COMPLEMENT] = {"~", 0, IR_XOR},
};

static struct node *parse_unary(struct parser *p);

// An expression in brackets of any kind, where `>` is an operator again.
static struct node *parse_inner(struct parser *p)
{
    bool in_generics = p->in_generics;
    p->in_generics = false;
    struct node *node = parse_expression(p);
    p->in_generics = in_generics;
    return node;
}

// query = ("typeof" | "sizeof") "(" expression ")"
struct node *parse_query(struct parser *p, enum node_kind kind)
{
    struct node *node = node_open(p, kind, p->token++);
    parser_expect(p, "(");
    node->a = parse_inner(p);
    parser_expect(p, ")");
    return node_close(p, node);
}

struct node *parse_generic_argument(struct parser *p)
{
    bool in_generics = p->in_generics;
    p->in_generics = true;
    struct node *node = parse_expression(p);
    p->in_generics = in_generics;
    return node;
}

static void note_assigned(struct parser *p, struct symbol *symbol)
{
    symbol->is_assigned = true;
    ARENA_PUSH(p->arena, p->function->assigned, p->function->assigned_count, symbol);
}

// A helper assigns to the locals that it is given as `mut`.
static void note_mut_arguments(struct parser *p, const struct node *call)
{
    const struct function *callee = call->symbol->function;
    for (int k = 0; callee && k < call->count - call->generic_count && k < MAX_PARAMETERS; k++) {
        const struct node *root = node_root(call->items[call->generic_count + k]);
        if (callee->mut_formals >> k & 1 && root->kind == NODE_NAME &&
            root->symbol->kind <= SYMBOL_PARAMETER && p->token > p->function->body_token)
            note_assigned(p, root->symbol);
    }
}

// call = name ("<" expression, ... ">")? "(" expression, ... ")"
static void parse_call(struct parser *p, struct node *node)
{
    node->kind = NODE_CALL;
    if (parser_accept(p, "<")) {
        while (!parser_at(p, ">") && (node->count == 0 || parser_accept(p, ","))) {
            struct node *argument = parse_generic_argument(p);
            ARENA_PUSH(p->arena, node->items, node->count, argument);
        }
        parser_expect(p, ">");
    }
    node->generic_count = node->count;
    parser_expect(p, "(");
    while (!parser_at(p, ")") && (node->count == node->generic_count || parser_accept(p, ","))) {
        struct node *argument = parse_inner(p);
        ARENA_PUSH(p->arena, node->items, node->count, argument);
    }
    parser_expect(p, ")");
    note_mut_arguments(p, node);
}

// For one of C's functions of a `float`, such as `expf`, the built-in without the suffix; or NULL.
static struct symbol *single_precision(struct parser *p, const struct token *name)
{
    static const char names[] =
        " acos acosh asin asinh atan atan2 atanh cbrt ceil copysign cos cosh erf erfc exp exp10 "
        "exp2 expm1 fabs fdim floor fma fmax fmin fmod hypot log log10 log1p log2 pow rint round "
        "rsqrt sin sinh sqrt tan tanh trunc ";
    struct token plain = *name;
    if (name->text[--plain.length] != 'f' ||
        !strstr(names, arena_format(p->arena, " %s ", parser_text(p, &plain))))
        return NULL;
    return scope_builtin(p, &plain);
}

static void cast_arguments_to_f32(struct parser *p, struct node *call)
{
    for (int k = 0; k < call->count; k++) {
        struct node *cast = node_open(p, NODE_CAST, call->items[k]->first);
        cast->a = node_close(p, node_open(p, NODE_TYPE, call->first));
        cast->a->dtype = TG_F32;
        cast->b = call->items[k];
        call->items[k] = node_close(p, cast);
        cast->last = cast->b->last;
    }
}

static struct node *parse_name(struct parser *p)
{
    const struct token *name = p->token;
    struct node *node = node_open(p, NODE_NAME, p->token++);
    struct symbol *known = scope_find(p, name);
    struct symbol *symbol = node->symbol = known ? known : single_precision(p, name);
    if (!symbol)
        scope_unknown(p, name);
    if (symbol->kind == SYMBOL_FUNCTION || symbol->kind == SYMBOL_VARIABLE)
        ARENA_PUSH(p->arena, p->function->uses, p->function->use_count, node);
    if (symbol->kind < SYMBOL_FUNCTION) {
        if (parser_at(p, "("))
            source_error(p->arena, node->location, "if it hides a function, rename it",
                         "'%s' is not a function", symbol->name);
        return node_close(p, node);
    }

    const struct builtin *builtin = symbol->builtin;
    if (builtin ? builtin->flags & BUILTIN_UNSAFE : symbol->function->is_unsafe)
        parser_need_unsafe(p, name, arena_format(p->arena, "'%s'", symbol->name));
    bool is_generic = builtin ? builtin->generic_count != 0 : symbol->function->is_generic;
    if (parser_at(p, "(") || (is_generic && parser_at(p, "<")))
        parse_call(p, node);
    if (!known)
        cast_arguments_to_f32(p, node);
    return node_close(p, node);
}

// primary = "(" expression ")" | literal | type | "sizeof" "(" expression ")" | name | call
static struct node *parse_primary(struct parser *p)
{
    const struct token *first = p->token;
    if (parser_accept(p, "(")) {
        struct node *node = parse_inner(p);
        parser_expect(p, ")");
        node->first = first;
        node->last = p->token - 1;
        return node;
    }
    if (parser_at(p, "sizeof"))
        return parse_query(p, NODE_SIZEOF);
    if (parser_at_type(p) && !parser_at(p, "auto")) {
        struct node *type = parse_type(p);
        if (parser_at(p, "("))
            source_error(p->arena, type->location, "write a cast as in C: `(type)value`",
                         "a type is not a function");
        return type;
    }
    struct node *literal = parse_literal(p);
    if (!literal && p->token->kind != TOKEN_NAME)
        parser_expected(p, "an expression");
    return literal ? literal : parse_name(p);
}

// subscript = "[" (expression | expression ":" expression | ":") "]"
static struct node *parse_subscript(struct parser *p)
{
    parser_expect(p, "[");
    struct node *section = node_open(p, NODE_SECTION, p->token);
    struct node *node = section->a =
        parser_at(p, ":") || parser_at(p, "::") ? NULL : parse_inner(p);
    if (parser_accept(p, ":")) {
        if (!section->a != parser_at(p, "]"))
            source_error(p->arena, section->location,
                         "write `[start : length]`, or `[:]` for the whole axis",
                         "a section needs both a start and a length");
        section->b = section->a ? parse_inner(p) : NULL;
        node = node_close(p, section);
    }
    if (parser_at(p, ":") || parser_at(p, "::"))
        source_error(p->arena, &p->token->location,
                     "a section is `[start : length]`; for every second element, write "
                     "`a[start + 2 * iota<n>()]`",
                     "a section takes no step");
    if (parser_at(p, ","))
        source_error(p->arena, &p->token->location, "write `a[i][j]`",
                     "each axis takes its own brackets");
    parser_expect(p, "]");
    return node;
}

static struct node *finish_assignment(struct parser *p, struct node *node)
{
    const struct node *target = node_root(node->a);
    struct symbol *symbol = target->kind == NODE_NAME ? target->symbol : NULL;
    if (symbol && symbol->kind <= SYMBOL_PARAMETER) {
        note_assigned(p, symbol);
    } else if (symbol && symbol->kind != SYMBOL_VARIABLE) {
        const char *what = symbol->kind == SYMBOL_START     ? "the start of a piece"
                           : symbol->kind == SYMBOL_SEGMENT ? "the number of a segment"
                           : symbol->kind == SYMBOL_EXTENT  ? "an extent"
                                                            : "not a variable";
        source_error(p->arena, target->location, "copy it into a new variable",
                     "'%s' is %s, and is read-only", symbol->name, what);
    }
    return node_close(p, node);
}

// Makes `++` or `--` an assignment of 1.
static void take_increment(struct parser *p, struct node *node)
{
    node->operation = parser_at(p, "++") ? OPERATION_ADD : OPERATION_SUBTRACT;
    node->b = node_open(p, NODE_LITERAL, p->token++);
    node->b->dtype = TG_I32;
    node->b->bits = 1;
    node->b->is_literal = true;
    node_close(p, node->b);
}

// postfix = (primary | compound) (subscript | "." name | "++" | "--")*
static struct node *parse_postfix(struct parser *p, struct node *node)
{
    while (parser_at(p, "[") || parser_at(p, ".") || parser_at(p, "++") || parser_at(p, "--")) {
        if (parser_at(p, ".")) {
            node = node_around(p, NODE_MEMBER, node);
            p->token++;
            node->text = parser_text(p, parser_name(p));
            node_close(p, node);
            continue;
        }
        node = node_around(p, parser_at(p, "[") ? NODE_SUBSCRIPT : NODE_ASSIGN, node);
        if (node->kind == NODE_ASSIGN) {
            node->is_postfix = true;
            take_increment(p, node);
            finish_assignment(p, node);
            continue;
        }
        node->location = node->a->location;
        while (parser_at(p, "[")) {
            struct node *subscript = parse_subscript(p);
            ARENA_PUSH(p->arena, node->items, node->count, subscript);
        }
        node_close(p, node);
    }
    return node;
}

// discard = "(" "void" ")" unary
static struct node *parse_discard(struct parser *p)
{
    struct node *node = node_open(p, NODE_DISCARD, p->token);
    p->token += 2;
    parser_expect(p, ")");
    node->b = parse_unary(p);
    return node_close(p, node);
}

// cast = "(" type "*"? ")" unary; compound = "(" type ")" initialiser.
// NULL if these parentheses hold something else, such as `T == f16`.
static struct node *parse_cast(struct parser *p)
{
    if (token_is(p->token + 1, "void"))
        return parse_discard(p);
    const struct token *first = p->token++;
    const struct token *type = p->token;
    bool is_cast = parser_at_type(p);
    if (is_cast) { // looks ahead without parsing, as nested `typeof`s would be parsed twice each
        parser_skip_type(p);
        is_cast = parser_at(p, ")") || parser_at(p, "*") || parser_at(p, "const");
    }
    p->token = is_cast ? type : first;
    if (!is_cast)
        return NULL;

    struct node *node = node_open(p, NODE_CAST, first);
    node->a = parse_type(p);
    if (parser_at(p, "*")) {
        parser_need_unsafe(p, p->token, "a pointer");
        node->a = node_around(p, NODE_POINTER, node->a);
        p->token++;
        node_close(p, node->a);
    }
    parser_expect(p, ")");
    node->kind = parser_at(p, "{") ? NODE_COMPOUND : NODE_CAST;
    node->b = node->kind == NODE_CAST ? parse_unary(p) : parse_initialiser(p);
    node_close(p, node);
    return node->kind == NODE_CAST ? node : parse_postfix(p, node);
}

static enum operation operation_at(const struct parser *p, uint32_t length)
{
    for (int k = OPERATION_NONE + 1; k < OPERATION_COUNT && p->token->kind == TOKEN_PUNCTUATION;
         k++)
        if (strlen(operations[k].text) == length &&
            memcmp(operations[k].text, p->token->text, length) == 0)
            return (enum operation)k;
    return OPERATION_NONE;
}

// unary = ("+" | "-" | "!" | "~" | "*" | "&" | "++" | "--") unary | cast | postfix
static struct node *parse_unary(struct parser *p)
{
    parser_descend(p);
    struct node *node = parser_at(p, "(") ? parse_cast(p) : NULL;
    if (!node && (parser_at(p, "++") || parser_at(p, "--"))) {
        node = node_open(p, NODE_ASSIGN, p->token);
        take_increment(p, node);
        node->a = parse_unary(p);
        finish_assignment(p, node);
    } else if (!node && p->token->kind == TOKEN_PUNCTUATION && p->token->length == 1 &&
               strchr("+-!~*&", p->token->text[0])) {
        if (parser_at(p, "*") || parser_at(p, "&"))
            parser_need_unsafe(p, p->token, "a pointer");
        node = node_open(p, NODE_UNARY, p->token);
        node->operation = operation_at(p, 1);
        p->token++;
        node->a = parse_unary(p);
        node_close(p, node);
    } else if (!node) {
        node = parse_postfix(p, parse_primary(p));
    }
    p->nesting--;
    return node;
}

// binary = unary (operator unary)*, by C's precedence
static struct node *parse_binary(struct parser *p, int lowest)
{
    struct node *node = parse_unary(p);
    for (;;) {
        enum operation operation = operation_at(p, p->token->length);
        if (operations[operation].precedence < lowest ||
            (p->in_generics && p->token->text[0] == '>'))
            return node;
        if (operation == OPERATION_MULTIPLY && token_is(p->token + 1, "*") && !p->in_unsafe)
            source_error(p->arena, &p->token->location, "write pow(a, b), or `a * a`",
                         "there is no `**` operator");
        node = node_around(p, NODE_BINARY, node);
        node->operation = operation;
        p->token++;
        node->b = parse_binary(p, operations[operation].precedence + 1);
        node_close(p, node);
    }
}

// expression = binary ("?" expression ":" expression | ("=" | "+=" | ...) expression)?
struct node *parse_expression(struct parser *p)
{
    struct node *node = parse_binary(p, 1);
    const struct token *token = p->token;
    bool assigns = token->kind == TOKEN_PUNCTUATION && token->text[token->length - 1] == '=' &&
                   !p->in_generics;
    if (!assigns && !parser_at(p, "?"))
        return node;

    parser_descend(p);
    node = node_around(p, assigns ? NODE_ASSIGN : NODE_CONDITIONAL, node);
    node->operation = operation_at(p, token->length - 1);
    p->token++;
    node->b = parse_expression(p);
    if (!assigns) {
        parser_expect(p, ":");
        node->c = parse_expression(p);
    }
    p->nesting--;
    return assigns ? finish_assignment(p, node) : node_close(p, node);
}
