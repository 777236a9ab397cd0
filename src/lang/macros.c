#include "lang/macros.h"

#include "lang/ast.h"

#include <string.h>

struct macro {
    const char *note; // for an error in its tokens
    struct tokens body;
    struct table parameters; // by name, a pointer to its position
    int parameter_count;
    bool takes_arguments, is_variadic, pastes, is_expanding;
};

// Tokens that are being read: a macro's, then what follows its use.
struct context {
    struct tokens tokens;
    int next;
    struct macro *macro; // NULL for the input
    struct token use;    // TOKEN_END if the tokens have their places already
    struct context *outer;
};

struct argument {
    struct tokens written, expanded;
    bool is_expanded;
};

static void charge(struct macros *m, const struct token *token)
{
    if (m->steps++ == MAX_TOKENS)
        source_error(m->arena, &token->location, NULL,
                     "the source is too long: the limit, after #define expansion, is %d tokens",
                     MAX_TOKENS);
    if ((m->bytes += token->length) > MAX_SOURCE_BYTES)
        source_error(m->arena, &token->location, NULL,
                     "the source is too long: the limit, after #define expansion, is 16 MiB");
}

static void descend(struct macros *m, const struct token *use)
{
    if (++m->depth > MAX_NESTING)
        source_error(m->arena, &use->location, NULL,
                     "#define expansion passes the nesting limit of %d", MAX_NESTING);
}

static void add_parameter(struct macros *m, struct macro *macro, const struct token *name)
{
    macro->is_variadic = token_is(name, "...");
    const char *text = macro->is_variadic ? "__VA_ARGS__" : name->text;
    void **slot = table_slot(m->arena, &macro->parameters, text,
                             macro->is_variadic ? strlen(text) : name->length);
    if (*slot || (name->kind != TOKEN_NAME && !macro->is_variadic))
        source_error(m->arena, &name->location, "write `#define NAME(a, b) text`",
                     "a macro's parameter needs a name of its own");
    if (macro->parameter_count == MAX_PARAMETERS)
        source_error(m->arena, &name->location, NULL, "this passes the limit of %d parameters",
                     MAX_PARAMETERS);
    *slot = arena_copy(m->arena, &macro->parameter_count, 1, sizeof(int));
    macro->parameter_count++;
}

// parameters = "(" (name, ... ("," "...")? | "...")? ")". Gives the count of its tokens.
static int read_parameters(struct macros *m, struct macro *macro, struct tokens line)
{
    int k = 1;
    for (; k < line.count && !token_is(&line.items[k], ")") && !macro->is_variadic; k++) {
        if (k % 2)
            add_parameter(m, macro, &line.items[k]);
        else if (!token_is(&line.items[k], ","))
            break;
    }
    if (k == line.count || !token_is(&line.items[k], ")") || (k > 1 && k % 2))
        source_error(m->arena, &line.items[k - (k == line.count)].location,
                     "write `#define NAME(a, b) text`", "this macro's parameters are malformed");
    return k + 1;
}

void macro_define(struct macros *m, const struct token *name, struct tokens line)
{
    struct macro *macro = ARENA_NEW(m->arena, struct macro, 1);
    if ((m->steps += line.count) > MAX_TOKENS)
        source_error(m->arena, &name->location, NULL, "this #define passes the limit of %d tokens",
                     MAX_TOKENS);
    macro->note = arena_format(m->arena, "in the macro '%.*s', defined at %.200s:%u",
                               name->length > 80 ? 80 : (int)name->length, name->text,
                               name->location.source->name, name->location.line);
    macro->takes_arguments =
        line.count && token_is(line.items, "(") && line.items->location.offset == name->end;
    macro->body = line;
    if (macro->takes_arguments) {
        int used = read_parameters(m, macro, line);
        macro->body = (struct tokens){line.count - used, line.items + used};
    }
    for (int k = 0; k < macro->body.count; k++)
        macro->pastes |= token_is(&macro->body.items[k], "##");
    *table_slot(m->arena, &m->by_name, name->text, name->length) = macro;
}

void macro_undefine(struct macros *m, const struct token *name)
{
    *table_slot(m->arena, &m->by_name, name->text, name->length) = NULL;
}

static struct macro *macro_named(const struct macros *m, const struct token *name)
{
    return name->kind == TOKEN_NAME ? table_find(&m->by_name, name->text, name->length) : NULL;
}

bool macro_is_defined(const struct macros *m, const struct token *name)
{
    return macro_named(m, name) != NULL;
}

// A token of a macro's body stands where the macro was used.
static struct token placed(struct token token, const struct macro *macro, const struct token *use)
{
    token.location = use->location;
    token.location.note = macro->note;
    token.end = use->end;
    return token;
}

// The next token, or NULL. Leaves the macros that have run out.
static const struct token *peek(struct macros *m, struct context **top)
{
    for (; (*top)->next == (*top)->tokens.count; *top = (*top)->outer) {
        if (!(*top)->macro)
            return NULL;
        (*top)->macro->is_expanding = false;
        m->depth--;
    }
    return &(*top)->tokens.items[(*top)->next];
}

static struct token take(struct macros *m, struct context *context)
{
    struct token token = context->tokens.items[context->next++];
    if (context->use.kind != TOKEN_END)
        token = placed(token, context->macro, &context->use);
    charge(m, &token);
    const struct macro *macro = macro_named(m, &token);
    token.never_expands |= macro && macro->is_expanding;
    return token;
}

static struct argument *take_arguments(struct macros *m, struct context **top,
                                       const struct macro *macro, const struct token *use)
{
    int wanted = macro->parameter_count, count = 1;
    struct argument *arguments = ARENA_NEW(m->arena, struct argument, (size_t)wanted + 1);
    m->steps += m->steps < MAX_TOKENS - wanted ? wanted : 0;
    take(m, *top);
    for (int depth = 0;;) {
        if (!peek(m, top))
            source_error(m->arena, &use->location, "add `)`, before any directive",
                         "the arguments of this macro never end");
        struct token token = take(m, *top);
        if ((depth += token_is(&token, "(") - token_is(&token, ")")) < 0)
            break;
        struct tokens *written = &arguments[count <= wanted ? count - 1 : wanted].written;
        if (depth == 0 && token_is(&token, ",") && !(macro->is_variadic && count == wanted))
            count++;
        else
            ARENA_PUSH(m->arena, written->items, written->count, token);
    }
    count -= wanted == 0 && count == 1 && arguments->written.count == 0;
    if (count != wanted && !(macro->is_variadic && count == wanted - 1))
        source_error(m->arena, &use->location,
                     "give one for each parameter; put one that holds a comma in parentheses",
                     "the macro '%.*s' takes %d arguments, but is given %d", (int)use->length,
                     use->text, wanted - macro->is_variadic, count);
    return arguments;
}

static struct argument *argument_at(const struct macro *macro, struct argument *arguments, int k)
{
    const struct token *name = k < macro->body.count ? &macro->body.items[k] : NULL;
    const int *position = name ? table_find(&macro->parameters, name->text, name->length) : NULL;
    return position ? &arguments[*position] : NULL;
}

// The one token that a text spells, in the place of `model`.
static struct token respelt(struct macros *m, struct token model, const char *text)
{
    struct source source = {"", text, strlen(text)};
    struct lexer lexer = lex_start(m->arena, &source);
    bool is_comment = text[0] == '/' && (text[1] == '/' || text[1] == '*');
    struct token token = is_comment ? (struct token){0} : lex_next(&lexer);
    if (token.length != source.size)
        source_error(m->arena, &model.location, "remove the `##`",
                     "`##` gives `%.60s`, which is not one token", text);
    token.location = model.location;
    token.end = model.end;
    charge(m, &token);
    return token;
}

static struct token quoted(struct macros *m, struct token model, struct tokens written)
{
    struct buffer text = {.arena = m->arena};
    const char *c = written.count
                        ? source_between(m->arena, written.items, written.items + written.count - 1)
                        : "";
    for (buffer_byte(&text, '"'); *c; c++) {
        if (*c == '"' || *c == '\\')
            buffer_byte(&text, '\\');
        buffer_byte(&text, (uint8_t)*c);
    }
    buffer_byte(&text, '"');
    return respelt(m, model, buffer_text(&text));
}

static struct tokens expanded(struct macros *m, struct argument *argument, const struct token *use)
{
    if (!argument->is_expanded) {
        descend(m, use);
        macro_expand(m, argument->written, &argument->expanded);
        m->depth--;
        argument->is_expanded = true;
    }
    return argument->expanded;
}

// Appends `part`. With `pastes`, its first token joins the last that is there.
static void append(struct macros *m, struct tokens *result, struct tokens part, bool pastes)
{
    for (int k = 0; k < part.count; k++) {
        const struct token *token = &part.items[k];
        charge(m, token);
        if (k > 0 || !pastes) {
            ARENA_PUSH(m->arena, result->items, result->count, *token);
            continue;
        }
        struct token *last = &result->items[result->count - 1];
        *last = respelt(m, *last,
                        arena_format(m->arena, "%.*s%.*s", (int)last->length, last->text,
                                     (int)token->length, token->text));
    }
}

// The macro's body, with its arguments put in and `#` and `##` done.
static struct tokens substitute(struct macros *m, const struct macro *macro,
                                struct argument *arguments, const struct token *use)
{
    const struct token *body = macro->body.items;
    struct tokens result = {0};
    int first = 0; // in the result, of the latest run of parts that `##` joins
    for (int k = 0; k < macro->body.count; k++) {
        bool follows_paste = k > 0 && k + 1 < macro->body.count && token_is(&body[k], "##");
        k += follows_paste;
        first = follows_paste ? first : result.count;
        struct token token = placed(body[k], macro, use);
        struct tokens part = {1, &token};
        struct argument *argument = argument_at(macro, arguments, k);
        if (token_is(&token, "#") && argument_at(macro, arguments, k + 1))
            token = quoted(m, token, argument_at(macro, arguments, ++k)->written);
        else if (argument)
            part = follows_paste || (k + 1 < macro->body.count && token_is(&body[k + 1], "##"))
                       ? argument->written
                       : expanded(m, argument, use);
        if (part.count == 0)
            charge(m, &token);
        // As in GCC, `, ## __VA_ARGS__` drops the comma if there are none.
        bool follows_comma = result.count > first && token_is(&token, "__VA_ARGS__") &&
                             token_is(&result.items[result.count - 1], ",");
        append(m, &result, part, result.count > first && !follows_comma);
        result.count -= follows_comma && part.count == 0;
    }
    return result;
}

static void enter(struct macros *m, struct context **top, struct macro *macro,
                  const struct token *use)
{
    struct context context = {.tokens = macro->body, .macro = macro, .use = *use};
    if (macro->takes_arguments || macro->pastes) {
        context.tokens = substitute(
            m, macro, macro->takes_arguments ? take_arguments(m, top, macro, use) : NULL, use);
        context.use.kind = TOKEN_END;
    }
    descend(m, use);
    macro->is_expanding = true;
    context.outer = *top;
    *top = arena_copy(m->arena, &context, 1, sizeof context);
}

void macro_expand(struct macros *m, struct tokens input, struct tokens *output)
{
    struct context bottom = {.tokens = input}, *top = &bottom;
    while (peek(m, &top)) {
        struct token token = take(m, top);
        struct macro *macro = token.never_expands ? NULL : macro_named(m, &token);
        const struct token *next = macro && macro->takes_arguments ? peek(m, &top) : NULL;
        if (macro && (!macro->takes_arguments || (next && token_is(next, "("))))
            enter(m, &top, macro, &token);
        else
            ARENA_PUSH(m->arena, output->items, output->count, token);
    }
}
