// The parser's footing: tokens, nodes and scopes.
#include "lang/parser.h"

#include "base/memory.h"

#include <string.h>

bool parser_at(const struct parser *p, const char *text)
{
    return p->token->kind != TOKEN_END && token_is(p->token, text);
}

bool parser_at_word(const struct parser *p, const char *text)
{
    return parser_at(p, text) && !scope_declared(p, p->token);
}

bool parser_accept(struct parser *p, const char *text)
{
    bool is_there = parser_at(p, text);
    p->token += is_there;
    return is_there;
}

const char *parser_text(const struct parser *p, const struct token *token)
{
    return arena_string(p->arena, token->text, token->length);
}

static const char *found(const struct parser *p)
{
    if (p->token->kind == TOKEN_END)
        return "the end of the file";
    return arena_format(p->arena, "'%.*s'", p->token->length > 60 ? 60 : (int)p->token->length,
                        p->token->text);
}

static const char *advice_or(const struct parser *p, const struct token *token, const char *fix)
{
    const char *advice = advice_for_foreign(p->arena, token);
    return advice ? advice : fix;
}

void parser_expected(const struct parser *p, const char *what)
{
    source_error(p->arena, &p->token->location,
                 advice_or(p, p->token, arena_format(p->arena, "write %s here", what)),
                 "expected %s, found %s", what, found(p));
}

void parser_expect(struct parser *p, const char *text)
{
    if (parser_accept(p, text))
        return;
    struct location at = p->token->location;
    const struct token *before = p->token - 1;
    const char *fix = arena_format(p->arena, "add `%s`", text);
    if (strchr(";)]", text[0]) &&
        before->location.line != at.line) { // it belongs on the line before
        at = before->location;
        at.column += before->end - at.offset;
        at.offset = before->end;
    } else if (parser_at(p, "and") || parser_at(p, "or")) {
        fix = advice_or(p, p->token, fix);
    }
    source_error(p->arena, &at, fix, "expected '%s', found %s", text, found(p));
}

static bool is_keyword(const struct token *token)
{
    static const char *const keywords[] = {
        "atomic", "auto",   "break", "const",  "constexpr", "continue", "do",     "double",
        "else",   "false",  "float", "for",    "if",        "int",      "kernel", "mut",
        "return", "sizeof", "true",  "typeof", "unsafe",    "void",     "where",  "while"};
    for (int k = 0; k < COUNT_OF(keywords); k++)
        if (token_is(token, keywords[k]))
            return true;
    tg_dtype dtype = dtype_named(token->text, token->length);
    return dtype != DTYPE_NONE && dtype != TG_U4; // which programs use as a name
}

const struct token *parser_name(struct parser *p)
{
    if (p->token->kind != TOKEN_NAME)
        parser_expected(p, "a name");
    if (is_keyword(p->token))
        source_error(p->arena, &p->token->location, "choose another name",
                     "expected a name, found the keyword %s", found(p));
    return p->token++;
}

void parser_skip_group(struct parser *p)
{
    const struct token *opening = p->token;
    const char *closing = opening->text[0] == '{' ? "}" : opening->text[0] == '(' ? ")" : "]";
    for (int depth = 0; depth || p->token == opening; p->token++) {
        if (p->token->kind == TOKEN_END)
            source_error(p->arena, &opening->location, arena_format(p->arena, "add `%s`", closing),
                         "this '%c' is never closed", opening->text[0]);
        depth += (p->token->text[0] == opening->text[0]) - (p->token->text[0] == closing[0]);
    }
}

void parser_descend(struct parser *p)
{
    if (++p->nesting > MAX_NESTING)
        source_error(p->arena, &p->token->location,
                     "move a part into a variable or a helper function",
                     "this passes the nesting limit of %d", MAX_NESTING);
}

// Most who write a pointer want a tensor, so the safe way comes first.
static const char *way_to_safety(const struct parser *p, const struct token *token)
{
    if (p->function->body_token && token < p->function->body_token)
        return "take a tensor, as in `const f32 x[N]`; or write `unsafe` before the function, as "
               "in `unsafe kernel`";
    if (p->function->body_token && token_is(token, "&") && token_is(token - 1, "(") &&
        strncmp(token[-2].text, "atomic_", strlen("atomic_")) == 0)
        return "remove the `&`: an atomic function takes the element, as in atomic_add(a[i], v)";
    return "put it in `unsafe { ... }`, or in an `unsafe kernel`";
}

void parser_need_unsafe(const struct parser *p, const struct token *token, const char *what)
{
    if (!p->in_unsafe)
        source_error(p->arena, &token->location, way_to_safety(p, token),
                     "%s is allowed only in unsafe code", what);
}

void parser_allow_unsafe(struct parser *p, const struct token *token)
{
    if (p->no_unsafe)
        source_error(p->arena, &token->location, "write it in safe code, or drop --no-unsafe",
                     "`unsafe` is refused under --no-unsafe");
    p->in_unsafe = p->function->has_unsafe = true;
}

struct node *node_open(struct parser *p, enum node_kind kind, const struct token *token)
{
    struct node *node = ARENA_NEW(p->arena, struct node, 1);
    *node = (struct node){.kind = kind,
                          .location = &token->location,
                          .first = token,
                          .is_unsafe = p->in_unsafe,
                          .first_assigned = p->function->assigned_count,
                          .first_slot = p->function->slot_count};
    return node;
}

struct node *node_around(struct parser *p, enum node_kind kind, struct node *first_part)
{
    struct node *node = node_open(p, kind, p->token);
    node->a = first_part;
    node->first = first_part->first;
    node->first_assigned = first_part->first_assigned;
    return node;
}

static void add_part(struct node *node, const struct node *part)
{
    if (!part)
        return;
    node->height = part->height >= node->height ? part->height + 1 : node->height;
    node->jumps |= part->jumps;
}

struct node *node_close(struct parser *p, struct node *node)
{
    node->last = p->token - 1;
    node->end_assigned = p->function->assigned_count;
    const struct node *parts[] = {node->a, node->b, node->c, node->d};
    for (int k = 0; k < COUNT_OF(parts); k++)
        add_part(node, parts[k]);
    for (int k = 0; k < node->count; k++)
        add_part(node, node->items[k]);
    if (node->height > MAX_HEIGHT)
        source_error(p->arena, node->location, "split it into several statements",
                     "this chain of operations passes the nesting limit of %d", MAX_HEIGHT);
    return node;
}

const struct node *node_root(const struct node *node)
{
    while (node->kind == NODE_SUBSCRIPT || node->kind == NODE_MEMBER)
        node = node->a;
    return node;
}

int scope_open(struct parser *p)
{
    int outer = p->scope_start;
    p->scope_start = p->scope_count;
    return outer;
}

void scope_close(struct parser *p, int outer)
{
    while (p->scope_count > p->scope_start) {
        const struct symbol *symbol = p->scope[--p->scope_count];
        *table_slot(p->arena, &p->locals, symbol->name, strlen(symbol->name)) = symbol->shadowed;
    }
    p->scope_start = outer;
}

struct symbol *scope_declare(struct parser *p, const struct token *name, enum symbol_kind kind)
{
    bool is_global = kind >= SYMBOL_CONSTANT || !p->function->name_token;
    struct table *table = !is_global                ? &p->locals
                          : p->function->in_prelude ? &p->prelude
                                                    : &p->globals;
    struct symbol *old = table_find(table, name->text, name->length);
    bool is_near = old && (is_global || (p->scope_start < p->scope_count &&
                                         old->slot >= p->scope[p->scope_start]->slot));
    if (is_near)
        source_error(p->arena, &name->location, "choose another name",
                     "'%s' is already declared, on line %u", old->name, old->location->line);

    struct symbol *symbol = ARENA_NEW(p->arena, struct symbol, 1);
    *symbol = (struct symbol){
        .name = parser_text(p, name), .kind = kind, .location = &name->location, .shadowed = old};
    *table_slot(p->arena, table, name->text, name->length) = symbol;
    if (!is_global) {
        symbol->slot = p->function->slot_count++;
        ARENA_PUSH(p->arena, p->scope, p->scope_count, symbol);
    }
    return symbol;
}

struct symbol *scope_declared(const struct parser *p, const struct token *name)
{
    struct symbol *symbol = table_find(&p->locals, name->text, name->length);
    return symbol || p->function->in_prelude ? symbol
                                             : table_find(&p->globals, name->text, name->length);
}

struct symbol *scope_find(struct parser *p, const struct token *name)
{
    struct symbol *symbol = scope_declared(p, name);
    return symbol ? symbol : scope_builtin(p, name);
}

struct symbol *scope_builtin(struct parser *p, const struct token *name)
{
    struct symbol *symbol = p->function->in_prelude || name->text[0] != '_'
                                ? table_find(&p->prelude, name->text, name->length)
                                : NULL;
    if (symbol || name->kind != TOKEN_NAME)
        return symbol;

    const struct builtin *builtin = builtin_named(p->arena, parser_text(p, name));
    if (!builtin)
        return NULL;
    symbol = ARENA_NEW(p->arena, struct symbol, 1);
    *symbol = (struct symbol){.name = builtin->name,
                              .kind = SYMBOL_BUILTIN,
                              .location = &name->location,
                              .builtin = builtin};
    *table_slot(p->arena, &p->prelude, name->text, name->length) = symbol;
    return symbol;
}

void scope_unknown(struct parser *p, const struct token *name)
{
    if (is_keyword(name))
        source_error(p->arena, &name->location, advice_or(p, name, "write an expression here"),
                     "unexpected keyword '%s'", parser_text(p, name));
    source_error(p->arena, &name->location, advice_for_name(p, name), "unknown name '%.80s'",
                 parser_text(p, name));
}

const char *source_between(struct arena *arena, const struct token *first, const struct token *last)
{
    struct buffer text = {.arena = arena};
    for (const struct token *token = first; token <= last; token++) {
        bool is_apart = token > first && token->location.offset != token[-1].end;
        buffer_print(&text, "%s%.*s", is_apart ? " " : "", (int)token->length, token->text);
    }
    return buffer_text(&text);
}
