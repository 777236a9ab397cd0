// Statements and local declarations.
#include "lang/parser.h"

#include <string.h>

static struct node *parse_statement(struct parser *p);

// attributes = ("[[" (name ("::" name)? ("(" expression ")")?), ... "]]")*
void parse_attributes(struct parser *p, struct attribute **attributes, int *count)
{
    while (parser_at(p, "[") && token_is(p->token + 1, "[")) {
        p->token += 2;
        do {
            struct attribute attribute = {.location = &p->token->location};
            attribute.name = parser_text(p, parser_name(p));
            if (parser_accept(p, "::"))
                attribute.name = arena_format(p->arena, "%s::%s", attribute.name,
                                              parser_text(p, parser_name(p)));
            if (strcmp(attribute.name, "unchecked") == 0 ||
                strcmp(attribute.name, "ordered_by") == 0)
                parser_need_unsafe(p, p->token - 1,
                                   arena_format(p->arena, "[[%s]]", attribute.name));
            if (parser_accept(p, "(")) {
                attribute.value = parse_expression(p);
                parser_expect(p, ")");
            }
            ARENA_PUSH(p->arena, *attributes, *count, attribute);
        } while (parser_accept(p, ","));
        parser_expect(p, "]");
        parser_expect(p, "]");
    }
}

// item = ("." name "=")? initialiser
static struct node *parse_item(struct parser *p)
{
    if (!parser_accept(p, "."))
        return parse_initialiser(p);
    struct node *node = node_open(p, NODE_DESIGNATED, parser_name(p));
    node->text = parser_text(p, node->first);
    parser_expect(p, "=");
    node->b = parse_initialiser(p);
    return node_close(p, node);
}

// initialiser = expression | "{" item, ... ","? "}"
struct node *parse_initialiser(struct parser *p)
{
    if (!parser_at(p, "{"))
        return parse_expression(p);
    parser_descend(p);
    struct node *list = node_open(p, NODE_LIST, p->token++);
    for (bool has_more = true; has_more && !parser_at(p, "}"); has_more = parser_accept(p, ",")) {
        struct node *item = parse_item(p);
        ARENA_PUSH(p->arena, list->items, list->count, item);
    }
    parser_expect(p, "}");
    p->nesting--;
    return node_close(p, list);
}

// The extent that `[]` stands for.
static struct node *count_of_items(struct parser *p, const struct node *declaration)
{
    const struct node *list = declaration->b;
    if (!list || list->kind != NODE_LIST)
        source_error(p->arena, declaration->location, "give the extent, or a list in braces",
                     "'%s' has no extent", parser_text(p, declaration->first));
    struct node *count = node_close(p, node_open(p, NODE_LITERAL, list->first));
    count->dtype = TG_I32;
    count->bits = (uint64_t)list->count;
    return count;
}

// declarator = "*"? name ("[" expression? "]")* ("=" initialiser)?
// The caller declares the name, which is the node's first token, so the initialiser cannot see it.
struct node *parse_declarator(struct parser *p, struct node *type)
{
    if (parser_at(p, "*")) {
        parser_need_unsafe(p, p->token, "a pointer");
        type = node_around(p, NODE_POINTER, type);
        p->token++;
        node_close(p, type);
    }
    struct node *node = node_open(p, NODE_DECLARATION, parser_name(p));
    node->a = type;
    node->is_const = type->is_const;
    while (parser_accept(p, "[")) {
        struct node *extent = node->count == 0 && parser_at(p, "]") ? NULL : parse_expression(p);
        ARENA_PUSH(p->arena, node->items, node->count, extent);
        parser_expect(p, "]");
    }
    if (parser_accept(p, "="))
        node->b = parse_initialiser(p);
    if (node->count && !node->items[0])
        node->items[0] = count_of_items(p, node);
    return node_close(p, node);
}

static bool at_token_declaration(const struct parser *p)
{
    return parser_at(p, "token") && p->token[1].kind == TOKEN_NAME;
}

static bool at_declaration(struct parser *p)
{
    return parser_at_type(p) || parser_at(p, "constexpr") || at_token_declaration(p) ||
           parser_at_word(p, "typedef") || parser_at_word(p, "static");
}

// declaration = "static"? "constexpr"? type declarator, ... | "token" name, ... | type-declaration
static void parse_declaration(struct parser *p, struct node *block)
{
    if (parser_at_word(p, "static")) {
        p->token++;
        if (!parser_at(p, "const") && !parser_at(p, "constexpr"))
            source_error(p->arena, &p->token[-1].location,
                         "write `static const`; what lasts between launches is an `atomic` "
                         "variable of the module",
                         "a local that changes cannot be `static`");
    }
    bool is_token = at_token_declaration(p), is_constexpr = parser_accept(p, "constexpr");
    if (is_token)
        parser_need_unsafe(p, p->token++, "a token");
    p->block = block;
    struct node *type = is_token ? NULL : parse_declared_type(p);
    p->block = NULL;
    if (!type && !is_token)
        return;
    do {
        struct node *node = is_token ? node_close(p, node_open(p, NODE_DECLARATION, parser_name(p)))
                                     : parse_declarator(p, type);
        node->symbol = scope_declare(p, node->first, is_token ? SYMBOL_TOKEN : SYMBOL_LOCAL);
        node->symbol->is_const = is_constexpr || node->is_const;
        node->is_literal = is_constexpr;
        ARENA_PUSH(p->arena, block->items, block->count, node);
    } while (parser_accept(p, ","));
}

static void parse_block_item(struct parser *p, struct node *block)
{
    if (at_declaration(p)) {
        parse_declaration(p, block);
        parser_expect(p, ";");
        return;
    }
    struct node *statement = parse_statement(p);
    ARENA_PUSH(p->arena, block->items, block->count, statement);
    block->never_ends |= statement->never_ends;
}

// block = "{" (declaration ";" | statement)* "}", in the current scope
struct node *parse_block(struct parser *p)
{
    struct node *block = node_open(p, NODE_BLOCK, p->token);
    parser_expect(p, "{");
    while (!parser_accept(p, "}"))
        parse_block_item(p, block);
    return node_close(p, block);
}

static struct node *parse_condition(struct parser *p)
{
    parser_expect(p, "(");
    struct node *condition = parse_expression(p);
    parser_expect(p, ")");
    return condition;
}

// clause = (declaration | expression, ...)?
static struct node *parse_clause(struct parser *p, const char *ending)
{
    struct node *block = node_open(p, NODE_BLOCK, p->token);
    if (ending[0] == ';' && at_declaration(p))
        parse_declaration(p, block);
    else
        while (!parser_at(p, ending) && (block->count == 0 || parser_accept(p, ","))) {
            struct node *expression = parse_expression(p);
            ARENA_PUSH(p->arena, block->items, block->count, expression);
        }
    parser_expect(p, ending);
    return node_close(p, block);
}

// loop = "for" "(" clause ";" expression? ";" clause ")" statement
//      | "while" "(" expression ")" statement | "do" statement "while" "(" expression ")" ";"
static struct node *parse_loop(struct parser *p)
{
    int outer = scope_open(p);
    struct node *loop = node_open(p, NODE_LOOP, p->token++);
    loop->is_postfix = token_is(loop->first, "do");
    if (token_is(loop->first, "for")) {
        parser_expect(p, "(");
        loop->d = parse_clause(p, ";");
        loop->a = parser_at(p, ";") ? NULL : parse_expression(p);
        parser_expect(p, ";");
        loop->c = parse_clause(p, ")");
    } else if (!loop->is_postfix) {
        loop->a = parse_condition(p);
    }
    p->loops++;
    loop->b = parse_statement(p);
    p->loops--;
    if (loop->is_postfix) {
        parser_expect(p, "while");
        loop->a = parse_condition(p);
        parser_expect(p, ";");
    }
    scope_close(p, outer);
    node_close(p, loop);
    bool is_endless = !loop->a || (loop->a->kind == NODE_LITERAL && loop->a->bits);
    loop->never_ends = is_endless && !(loop->jumps & JUMP_BREAK);
    loop->jumps &= JUMP_RETURN;
    return loop;
}

static bool at_label(const struct parser *p)
{
    return parser_at_word(p, "case") || parser_at_word(p, "default");
}

// case = ("case" expression ":" | "default" ":")+ (declaration ";" | statement)*
static struct node *parse_case(struct parser *p, bool *has_default)
{
    struct node *node = node_open(p, NODE_CASE, p->token);
    if (!at_label(p))
        parser_expected(p, "`case` or `default`");
    for (; at_label(p); parser_expect(p, ":")) {
        if (parser_accept(p, "case")) {
            struct node *label = parse_expression(p);
            ARENA_PUSH(p->arena, node->items, node->count, label);
            continue;
        }
        if (*has_default)
            source_error(p->arena, &p->token->location, "remove one",
                         "this `switch` has a `default` already");
        node->is_default = *has_default = parser_accept(p, "default");
    }
    int outer = scope_open(p);
    node->b = node_open(p, NODE_BLOCK, p->token);
    while (!at_label(p) && !parser_at(p, "}"))
        parse_block_item(p, node->b);
    scope_close(p, outer);
    node_close(p, node->b);
    return node_close(p, node);
}

// switch = "switch" "(" expression ")" "{" case* "}"
static struct node *parse_switch(struct parser *p)
{
    struct node *node = node_open(p, NODE_SWITCH, p->token++);
    node->a = parse_condition(p);
    node->symbol = ARENA_NEW(p->arena, struct symbol, 1);
    node->symbol->slot = p->function->slot_count++;
    struct node *cases = node->b = node_open(p, NODE_BLOCK, p->token);
    bool has_default = false;
    parser_expect(p, "{");
    for (p->switches++; !parser_accept(p, "}");) {
        struct node *next = parse_case(p, &has_default);
        next->symbol = node->symbol;
        next->bits = (uint64_t)cases->count;
        ARENA_PUSH(p->arena, cases->items, cases->count, next);
    }
    p->switches--;
    node_close(p, cases);
    node_close(p, node);
    node->never_ends =
        has_default && !(node->jumps & JUMP_BREAK) && cases->items[cases->count - 1]->b->never_ends;
    node->jumps &= (uint8_t)~JUMP_BREAK;
    return node;
}

// jump = ("break" | "continue" | "return" expression?) ";"
static struct node *parse_jump(struct parser *p, enum node_kind kind, unsigned jump)
{
    struct node *node = node_open(p, kind, p->token++);
    if (kind != NODE_RETURN && !p->loops && !(kind == NODE_BREAK && p->switches))
        source_error(p->arena, node->location, "use `return` to leave the function",
                     "`%s` is outside any loop", parser_text(p, node->first));
    if (kind == NODE_RETURN && !parser_at(p, ";"))
        node->a = parse_expression(p);
    if (kind == NODE_RETURN && !node->a != !p->function->result)
        source_error(p->arena, node->location,
                     !node->a                 ? "return a value"
                     : p->function->is_kernel ? "store it in a `mut` tensor"
                                              : "declare the function `auto`",
                     node->a ? "'%s' returns no value" : "'%s' must return a value",
                     p->function->name);
    parser_expect(p, ";");
    node->jumps = (uint8_t)jump;
    node->never_ends = true;
    return node_close(p, node);
}

// branch = "if" "(" expression ")" statement ("else" statement)? | "where" "(" expression ")"
// statement
static struct node *parse_branch(struct parser *p, enum node_kind kind)
{
    struct node *node = node_open(p, kind, p->token++);
    node->a = parse_condition(p);
    node->b = parse_statement(p);
    if (kind == NODE_IF && parser_accept(p, "else"))
        node->c = parse_statement(p);
    node->never_ends = node->c && node->b->never_ends && node->c->never_ends;
    node_close(p, node);
    if (kind == NODE_WHERE && node->jumps)
        source_error(p->arena, node->location, "use `if` on a scalar condition",
                     "a jump cannot leave a `where`, which masks only tensor accesses");
    return node;
}

// attributed = attributes statement
static struct node *parse_attributed(struct parser *p)
{
    struct attribute *attributes = NULL;
    int count = 0;
    parse_attributes(p, &attributes, &count);
    struct node *statement = parse_statement(p), *loop = statement;
    for (int k = 0; k < count; k++) {
        struct node *value = attributes[k].value;
        if (strcmp(attributes[k].name, "unroll") == 0 && !value) {
            if (loop->kind != NODE_LOOP)
                source_error(p->arena, attributes[k].location, "put it just before `for`",
                             "only a loop can be unrolled");
            loop->is_unrolled = true;
            continue;
        }
        bool is_ordered = strcmp(attributes[k].name, "ordered_by") == 0 && value &&
                          value->kind == NODE_NAME && value->symbol->kind == SYMBOL_TOKEN;
        if (!is_ordered && (value || strcmp(attributes[k].name, "unchecked") != 0))
            source_error(p->arena, attributes[k].location,
                         "a statement takes [[unroll]], [[unchecked]] or [[ordered_by(token)]]; "
                         "put hints before `kernel`",
                         "'%s' is not an attribute of a statement in this form",
                         attributes[k].name);
        struct node *inner = statement;
        statement = node_around(p, is_ordered ? NODE_ORDERED : NODE_UNCHECKED, inner);
        statement->first_slot = inner->first_slot;
        statement->never_ends = inner->never_ends;
        statement->a = value;
        statement->b = inner;
        node_close(p, statement);
    }
    return statement;
}

// scoped = "unsafe"? block
static struct node *parse_scoped(struct parser *p)
{
    bool in_unsafe = p->in_unsafe;
    if (parser_at(p, "unsafe"))
        parser_allow_unsafe(p, p->token++);
    int outer = scope_open(p);
    struct node *block = parse_block(p);
    scope_close(p, outer);
    p->in_unsafe = in_unsafe;
    return block;
}

static struct node *parse_any_statement(struct parser *p)
{
    if (parser_at(p, "{") || parser_at(p, "unsafe"))
        return parse_scoped(p);
    if (parser_at(p, "[") && token_is(p->token + 1, "["))
        return parse_attributed(p);
    if (parser_at(p, "if") || parser_at(p, "where"))
        return parse_branch(p, parser_at(p, "if") ? NODE_IF : NODE_WHERE);
    if (parser_at(p, "for") || parser_at(p, "while") || parser_at(p, "do"))
        return parse_loop(p);
    if (parser_at_word(p, "switch"))
        return parse_switch(p);
    if (parser_at(p, "break"))
        return parse_jump(p, NODE_BREAK, JUMP_BREAK);
    if (parser_at(p, "continue"))
        return parse_jump(p, NODE_CONTINUE, JUMP_CONTINUE);
    if (parser_at(p, "return"))
        return parse_jump(p, NODE_RETURN, JUMP_RETURN);
    if (at_declaration(p))
        source_error(p->arena, &p->token->location, "declare it before, or add braces",
                     "a declaration cannot stand alone here");
    struct node *node =
        parser_at(p, ";") ? node_close(p, node_open(p, NODE_BLOCK, p->token)) : parse_expression(p);
    if (parser_at(p, ","))
        source_error(p->arena, &p->token->location, "write `;`, with braces around the statements",
                     "the comma operator exists only in the clauses of a `for`");
    parser_expect(p, ";");
    return node;
}

static struct node *parse_statement(struct parser *p)
{
    parser_descend(p);
    struct node *node = parse_any_statement(p);
    p->nesting--;
    return node;
}
