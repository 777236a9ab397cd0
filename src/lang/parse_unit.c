// The top level. Functions may come in any order, so one sweep finds their names and another parses
// them; of the prelude, only those that are used.
#include "lang/parser.h"

#include <string.h>

extern const char prelude_source[];

enum { MAX_VARIABLES = 64 };

void declare_constant(struct parser *p, struct node *declaration)
{
    struct unit *unit = p->unit;
    bool is_local = p->function->name_token;
    if (is_local && !p->block)
        source_error(p->arena, declaration->location, "define it in a declaration of its own",
                     "an enum cannot be defined here");
    struct symbol *symbol = declaration->symbol =
        scope_declare(p, declaration->first, is_local ? SYMBOL_LOCAL : SYMBOL_CONSTANT);
    declaration->is_literal = symbol->is_const = true;
    if (is_local) {
        ARENA_PUSH(p->arena, p->block->items, p->block->count, declaration);
        return;
    }
    symbol->declaration = declaration;
    symbol->slot = unit->constant_count;
    ARENA_PUSH(p->arena, unit->constants, unit->constant_count, symbol);
}

static void declare_variable(struct parser *p, struct node *declaration)
{
    struct unit *unit = p->unit;
    struct symbol *symbol = declaration->symbol =
        scope_declare(p, declaration->first, SYMBOL_VARIABLE);
    symbol->declaration = declaration;
    symbol->slot = unit->variable_count;
    if (symbol->slot == MAX_VARIABLES)
        source_error(p->arena, declaration->location, NULL,
                     "this passes the limit of %d module variables", MAX_VARIABLES);
    ARENA_PUSH(p->arena, unit->variables, unit->variable_count, symbol);
}

static _Noreturn void refuse_global(const struct parser *p, const struct token *first)
{
    source_error(p->arena, &first->location,
                 "a value outside a function must be `constexpr` or `atomic`",
                 "expected a kernel, a function, a constant or an atomic variable");
}

// global = (("constexpr" | "const" | "atomic") type declarator, ... | type-declaration) ";"
static void parse_global(struct parser *p)
{
    const struct token *first = p->token;
    bool is_variable = parser_accept(p, "atomic"), is_constexpr = parser_accept(p, "constexpr");
    struct node *type = parse_declared_type(p);
    if (type && !is_variable && !is_constexpr && !type->is_const)
        refuse_global(p, first);
    for (bool has_more = type; has_more; has_more = parser_accept(p, ","))
        (is_variable ? declare_variable : declare_constant)(p, parse_declarator(p, type));
    parser_expect(p, ";");
}

// Moves to the token that ends a top-level declaration's first name: `(`, `<`, `=` or `;`.
static void skip_head(struct parser *p, struct function *function)
{
    while (p->token->kind != TOKEN_END &&
           !(p->token->kind == TOKEN_PUNCTUATION && strchr("(<=;{}", p->token->text[0]))) {
        function->is_kernel |= parser_at(p, "kernel");
        function->is_unsafe |= parser_at(p, "unsafe");
        if (parser_at(p, "[") || (parser_accept(p, "typeof") && parser_at(p, "(")))
            parser_skip_group(p);
        else if (p->token->kind != TOKEN_END)
            p->token++;
    }
}

static void declare_function(struct parser *p, struct function *function, struct table *kernels)
{
    struct unit *unit = p->unit;
    const struct token *name = function->name_token;
    function->name = parser_text(p, name);
    ARENA_PUSH(p->arena, unit->functions, unit->function_count, function);
    if (!function->is_kernel) {
        scope_declare(p, name, SYMBOL_FUNCTION)->function = function;
        return;
    }
    void **slot = table_slot(p->arena, kernels, name->text, name->length);
    const struct function *old = *slot;
    if (old)
        source_error(p->arena, &name->location, "choose another name",
                     "the kernel '%s' is already declared, on line %u", old->name,
                     old->name_token->location.line);
    *slot = function;
}

// Passes a group in parentheses, noting which of its items hold a `mut`.
static void skip_formals(struct parser *p, struct function *function)
{
    int index = 0;
    for (p->token++; p->token->kind != TOKEN_END && !strchr("){;", p->token->text[0]);) {
        index += parser_at(p, ",");
        if (parser_at(p, "mut") && index < MAX_PARAMETERS)
            function->mut_formals |= UINT64_C(1) << index;
        if (parser_at(p, "(") || parser_at(p, "["))
            parser_skip_group(p);
        else
            p->token++;
    }
}

// Passes over a function or a prototype, noting its name. False, and nothing is passed, if this is
// neither.
static bool find_function(struct parser *p, struct table *kernels)
{
    struct function *function = ARENA_NEW(p->arena, struct function, 1);
    *function = (struct function){.first = p->token, .in_prelude = p->function->in_prelude};
    skip_head(p, function);
    function->is_generic = parser_at(p, "<");
    if (p->token == function->first || (!function->is_generic && !parser_at(p, "("))) {
        if (function->is_kernel)
            parser_expected(p, "the kernel's parameters");
        p->token = function->first;
        return false;
    }
    p->token--;
    function->name_token = parser_name(p);
    while (!parser_at(p, "{") && !parser_at(p, ";") && p->token->kind != TOKEN_END)
        if (parser_at(p, "("))
            skip_formals(p, function);
        else
            p->token++;
    if (!parser_at(p, "{")) {
        parser_expect(p, ";");
        const struct token *name = function->name_token;
        *table_slot(p->arena, &p->prototypes, name->text, name->length) = function;
        return true;
    }
    function->body_token = p->token;
    parser_skip_group(p);
    declare_function(p, function, kernels);
    return true;
}

static bool at_global(const struct parser *p)
{
    return parser_at(p, "constexpr") || parser_at(p, "const") || parser_at(p, "atomic") ||
           parser_at(p, "struct") || parser_at(p, "enum") || parser_at(p, "typedef");
}

static void skip_global(struct parser *p)
{
    while (p->token->kind != TOKEN_END && !parser_accept(p, ";"))
        if (parser_at(p, "{"))
            parser_skip_group(p);
        else
            p->token++;
}

// unit = (function | global | "static_assert" "(" ... ")" ";" | ";")*
static void parse_top_level(struct parser *p, const struct token *tokens, bool in_prelude)
{
    struct table kernels = {0};
    const struct token **globals = NULL;
    int global_count = 0;
    p->function->in_prelude = in_prelude;
    for (p->token = tokens; p->token->kind != TOKEN_END;) {
        bool is_assertion = parser_at(p, "static_assert");
        if (parser_accept(p, ";") ||
            (!is_assertion && !parser_at(p, "typedef") && find_function(p, &kernels)))
            continue;
        parser_accept(p, "static");
        if (parser_at(p, "extern")) { // the host's
            skip_global(p);
            continue;
        }
        if (!at_global(p) && !is_assertion)
            refuse_global(p, p->token);
        ARENA_PUSH(p->arena, globals, global_count, p->token);
        skip_global(p);
    }
    for (int k = 0; k < global_count; k++) {
        p->token = globals[k];
        if (at_global(p)) {
            parse_global(p);
            continue;
        }
        struct node *assertion = parse_expression(p);
        ARENA_PUSH(p->arena, p->unit->assertions, p->unit->assertion_count, assertion);
        parser_expect(p, ";");
    }
}

// Parses what the function uses, refuses recursion, and sums up what it reaches.
static void follow_uses(struct parser *p, struct function *function, int depth)
{
    function->reach = REACH_PENDING;
    function->reaches_unsafe = function->has_unsafe;
    for (int k = 0; k < function->use_count; k++) {
        const struct node *use = function->uses[k];
        struct function *callee = use->symbol->function;
        if (!callee) {
            function->variables |= UINT64_C(1) << use->symbol->slot;
            continue;
        }
        if (callee->reach == REACH_PENDING)
            source_error(p->arena, use->location, "use a loop",
                         "'%s' is recursive, so it cannot be inlined", callee->name);
        if (depth == MAX_NESTING)
            source_error(p->arena, use->location, NULL,
                         "inlining passes the nesting limit of %d calls", MAX_NESTING);
        if (!callee->is_parsed)
            parse_function(p, callee);
        if (callee->reach == REACH_UNKNOWN)
            follow_uses(p, callee, depth + 1);
        function->reaches_unsafe |= callee->reaches_unsafe;
        function->variables |= callee->variables;
        function->has_error |= callee->has_error;
    }
    function->reach = REACH_KNOWN;
}

static const struct token *lex_prelude(struct arena *arena)
{
    struct source source = {"<prelude>", prelude_source, strlen(prelude_source)};
    struct lexer lexer = lex_start(arena, arena_copy(arena, &source, 1, sizeof source));
    struct token *tokens = NULL;
    int count = 0;
    do
        ARENA_PUSH(arena, tokens, count, lex_next(&lexer));
    while (tokens[count - 1].kind != TOKEN_END);
    return tokens;
}

static void parse_current_function(struct arena *arena, void *context)
{
    (void)arena;
    struct parser *p = context;
    parse_function(p, p->function);
}

// An error leaves the parser in the middle of the function.
static void try_function(struct parser *p, struct function *function, struct messages *errors)
{
    p->function = function;
    function->is_parsed = true;
    function->has_error = !messages_try(errors, parse_current_function, p);
    p->scope_start = p->nesting = p->loops = p->switches = 0;
    p->in_generics = false;
    p->block = NULL;
    scope_close(p, 0);
}

struct unit *parse_unit(struct arena *arena, const struct token *tokens, bool no_unsafe,
                        struct messages *errors)
{
    struct unit *unit = ARENA_NEW(arena, struct unit, 1);
    struct function outside = {.name = "the module"};
    struct parser p = {.arena = arena, .unit = unit, .function = &outside, .no_unsafe = no_unsafe};
    parse_top_level(&p, lex_prelude(arena), true);
    int first = unit->function_count;
    parse_top_level(&p, tokens, false);
    for (int k = first; k < unit->function_count; k++)
        try_function(&p, unit->functions[k], errors);
    for (int k = first; k < unit->function_count; k++)
        if (unit->functions[k]->reach == REACH_UNKNOWN)
            follow_uses(&p, unit->functions[k], 0);
    follow_uses(&p, &outside, 0);
    return outside.has_error ? NULL : unit;
}
