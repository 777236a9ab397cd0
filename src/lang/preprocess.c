#include "lang/preprocess.h"

#include "base/file.h"
#include "base/memory.h"
#include "lang/ast.h"
#include "lang/macros.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

struct preprocessor {
    struct arena *arena;
    struct module *module;
    const struct module_options *options;
    struct macros macros;
    struct table opened;      // by device and inode
    struct table host_macros; // that C files define outside their kernels, by name
    size_t bytes;
    struct tokens tokens;
};

struct conditional {
    struct location location;
    bool has_taken; // one of its branches so far
};

struct reader { // of one file
    struct lexer lexer;
    struct token token;
    int file;
    int depth;   // of conditionals
    int skipped; // the depth at which skipping began, or 0
    int most_depth;
    struct conditional *conditionals;
    int include_count, *includes;
};

static void read_file(struct preprocessor *p, int file);

static bool is_host_macro(const struct preprocessor *p, const struct token *token)
{
    return table_find(&p->host_macros, token->text, token->length) &&
           !macro_is_defined(&p->macros, token);
}

static void emit(struct preprocessor *p, struct tokens text)
{
    int first = p->tokens.count;
    macro_expand(&p->macros, text, &p->tokens);
    for (int k = first; k < p->tokens.count; k++) {
        struct token *token = &p->tokens.items[k];
        if (token->kind == TOKEN_BAD)
            lex_refuse(p->arena, token, &token->location);
        token->is_host_macro = is_host_macro(p, token);
    }
}

static struct token take(struct reader *r)
{
    struct token token = r->token;
    r->token = lex_next(&r->lexer);
    return token;
}

static bool at_line_end(const struct reader *r)
{
    return r->token.starts_line;
}

static bool at_text_end(const struct reader *r)
{
    return r->token.kind == TOKEN_END || (r->token.starts_line && token_is(&r->token, "#"));
}

// It stops early with one token more than any source may have, which whatever follows refuses.
static struct tokens take_until(struct reader *r, bool (*at_end)(const struct reader *))
{
    struct tokens tokens = {0};
    while (!at_end(r) && tokens.count <= MAX_TOKENS)
        ARENA_PUSH(r->lexer.arena, tokens.items, tokens.count, take(r));
    return tokens;
}

static struct token take_operand(struct reader *r, const struct token *directive,
                                 enum token_kind kind, const char *example)
{
    if (r->token.starts_line || r->token.kind != kind)
        source_error(r->lexer.arena, &directive->location,
                     arena_format(r->lexer.arena, "write `%s`", example), "`#%.*s` needs %s",
                     (int)directive->length, directive->text,
                     kind == TOKEN_NAME ? "a name" : "a file's name in quotes");
    return take(r);
}

static void define(struct preprocessor *p, struct reader *r, struct token name)
{
    macro_define(&p->macros, &name, take_until(r, at_line_end));
}

static void define_from_option(struct preprocessor *p, const char *definition)
{
    const char *equals = strchr(definition, '=');
    char *text = equals ? arena_format(p->arena, "%.*s %s", (int)(equals - definition), definition,
                                       equals + 1)
                        : arena_format(p->arena, "%s 1", definition);
    struct source *source =
        arena_copy(p->arena, &(struct source){"-D", text, strlen(text)}, 1, sizeof *source);
    struct reader r = {.lexer = lex_start(p->arena, source)};
    take(&r);
    if (r.token.kind != TOKEN_NAME || !strchr(" (", text[r.token.end]))
        arena_fail(p->arena, TG_INVALID, "the definition '%s' must be NAME or NAME=VALUE",
                   definition);
    define(p, &r, take(&r));
}

static bool ends_with(const char *text, const char *ending)
{
    size_t length = strlen(text), tail = strlen(ending);
    return length >= tail && strcmp(text + length - tail, ending) == 0;
}

static int add_file(struct preprocessor *p, struct module_file file)
{
    struct buffer text = {.arena = p->arena}, kernels = {.arena = p->arena};
    if (file.text && file.size <= MAX_SOURCE_BYTES) {
        buffer_append(&text, file.text, file.size);
    } else if (!file.text) {
        struct stat about;
        bool is_large = stat(file.name, &about) == 0 && about.st_size > MAX_SOURCE_BYTES;
        tg_status status = is_large ? TG_OK : file_read(file.name, MAX_SOURCE_BYTES, &text);
        if (status != TG_OK)
            arena_unwind(p->arena, status);
        file.size = is_large ? (size_t)about.st_size : text.size;
    }
    if ((p->bytes += file.size) > MAX_SOURCE_BYTES)
        source_error(p->arena,
                     &(struct location){&(struct source){.name = file.name}, 0, 1, 1, NULL, NULL},
                     NULL, "the source passes the limit of 16 MiB");
    if (!p->options->sealed)
        make_plain_text(file.name, &text);

    struct source source = {arena_string(p->arena, file.name, strlen(file.name)),
                            buffer_text(&text), text.size};
    if (!p->options->sealed && !ends_with(file.name, ".tile")) {
        if (extract_kernel_text(&source, &kernels, NULL)) {
            text = kernels;
            extract_kernel_text(&source, &(struct buffer){.arena = p->arena}, &p->host_macros);
        } else if (ends_with(file.name, ".c"))
            source_error(p->arena, &(struct location){&source, 0, 1, 1, NULL, NULL},
                         "put kernels between `#ifdef __TEGULA__` and `#endif`, or in a .tile file",
                         "this C file has no `#ifdef __TEGULA__`");
    }
    ARENA_PUSH(p->arena, p->module->files, p->module->file_count,
               ((struct module_file){source.name, buffer_text(&text), text.size, 0, NULL}));
    return p->module->file_count - 1;
}

// Whether the file exists and is seen for the first time; `*exists` tells which is not so.
static bool is_new_file(struct preprocessor *p, const char *path, bool *exists)
{
    struct stat about;
    *exists = stat(path, &about) == 0 && !S_ISDIR(about.st_mode);
    if (!*exists)
        return false;
    uint64_t identity[] = {about.st_dev, about.st_ino};
    void **seen = table_slot(p->arena, &p->opened, identity, sizeof identity);
    bool is_new = !*seen;
    *seen = p;
    return is_new;
}

static int open_from_disk(struct preprocessor *p, const struct reader *r,
                          const struct token *quoted)
{
    const char *name = arena_string(p->arena, quoted->text + 1, quoted->length - 2);
    const char *parent = p->module->files[r->file].name, *slash = strrchr(parent, '/');
    for (int k = -1; k < p->options->folder_count; k++) {
        const char *path = name;
        if (name[0] != '/' && k >= 0)
            path = arena_format(p->arena, "%s/%s", p->options->folders[k], name);
        else if (name[0] != '/' && slash)
            path = arena_format(p->arena, "%.*s/%s", (int)(slash - parent), parent, name);
        bool exists;
        if (is_new_file(p, path, &exists))
            return add_file(p, (struct module_file){.name = path});
        if (exists)
            return -1;
    }
    source_error(p->arena, &quoted->location, "name its folder with -I", "cannot find '%s'", name);
}

// Sealed files were recorded in the order in which they are opened.
static int open_sealed(struct preprocessor *p, const struct reader *r)
{
    const struct module_file *parent = &p->options->files[r->file];
    int file =
        r->include_count < parent->include_count ? parent->includes[r->include_count] : INT_MAX;
    if (file >= p->options->file_count || (file >= 0 && file != p->module->file_count))
        arena_fail(p->arena, TG_INVALID, "%s: the embedded module lacks an included file",
                   parent->name);
    return file < 0 ? -1 : add_file(p, p->options->files[file]);
}

// What these declare for kernels is always there.
static void include_standard(struct preprocessor *p, const struct token *opening)
{
    static const char *const headers[] = {"<assert.h>", "<fenv.h>",  "<float.h>",   "<inttypes.h>",
                                          "<limits.h>", "<math.h>",  "<stdbool.h>", "<stddef.h>",
                                          "<stdint.h>", "<stdio.h>", "<stdlib.h>",  "<tgmath.h>"};
    for (int k = 0; k < COUNT_OF(headers); k++)
        if (strncmp(opening->text, headers[k], strlen(headers[k])) == 0)
            return;
    source_error(p->arena, &opening->location,
                 "put it under `#ifndef __TEGULA__`; or name a file of your own in quotes",
                 "kernels have no header %.*s", (int)strcspn(opening->text, " \r\n"),
                 opening->text);
}

static void include(struct preprocessor *p, struct reader *r, const struct token *directive)
{
    if (!r->token.starts_line && token_is(&r->token, "<")) {
        include_standard(p, &r->token);
        return;
    }
    struct token quoted = take_operand(r, directive, TOKEN_STRING, "#include \"file.tile\"");
    int file = p->options->sealed ? open_sealed(p, r) : open_from_disk(p, r, &quoted);
    ARENA_PUSH(p->arena, r->includes, r->include_count, file);
    if (++p->macros.depth > MAX_NESTING)
        source_error(p->arena, &quoted.location, NULL, "includes pass the nesting limit of %d",
                     MAX_NESTING);
    if (file >= 0)
        read_file(p, file);
    p->macros.depth--;
}

// In a condition, a macro that only the host sees is no error, but counts as undefined.
static void warn_of_host_macros(struct preprocessor *p, struct tokens condition)
{
    for (int k = 0; k < condition.count && !p->module->warnings.is_full; k++) {
        if (!is_host_macro(p, &condition.items[k]))
            continue;
        struct buffer text = {.arena = p->arena};
        source_write_message(&text, &condition.items[k].location, "warning",
                             "this macro is defined for the host, but not for kernels",
                             ADVICE_FOR_HOST_MACRO);
        messages_add(&p->module->warnings, buffer_text(&text));
    }
}

static bool branch_holds(struct preprocessor *p, struct reader *r, const struct token *word)
{
    if (token_is(word, "if") || token_is(word, "elif")) {
        struct tokens condition = take_until(r, at_line_end);
        warn_of_host_macros(p, condition);
        return condition_holds(&p->macros, word, condition);
    }
    struct token name = take_operand(r, word, TOKEN_NAME, "#ifdef NAME");
    warn_of_host_macros(p, (struct tokens){1, &name});
    return macro_is_defined(&p->macros, &name) == token_is(word, "ifdef");
}

static void open_conditional(struct preprocessor *p, struct reader *r, const struct token *word)
{
    struct conditional conditional = {word->location, false};
    if (r->depth == r->most_depth)
        ARENA_PUSH(p->arena, r->conditionals, r->most_depth, conditional);
    r->conditionals[r->depth++] = conditional;
}

static bool follow_conditional(struct preprocessor *p, struct reader *r, const struct token *word)
{
    bool is_else = token_is(word, "else"), is_end = token_is(word, "endif");
    if (token_is(word, "if") || token_is(word, "ifdef") || token_is(word, "ifndef"))
        open_conditional(p, r, word);
    else if (!is_else && !is_end && !token_is(word, "elif"))
        return false;
    if (r->depth == 0)
        source_error(p->arena, &word->location, "remove it", "`#%.*s` has no `#ifdef`",
                     (int)word->length, word->text);
    if (!r->skipped || r->skipped == r->depth) {
        bool *has_taken = &r->conditionals[r->depth - 1].has_taken;
        bool takes = is_end || (!*has_taken && (is_else || branch_holds(p, r, word)));
        r->skipped = takes ? 0 : r->depth;
        *has_taken = takes || (*has_taken && !is_else);
    }
    r->depth -= is_end;
    return true;
}

// `#pragma unroll` is `[[unroll]]`.
static void follow_pragma(struct preprocessor *p, struct reader *r, const struct token *word)
{
    struct token name = take_operand(r, word, TOKEN_NAME, "#pragma unroll");
    if (token_is(&name, "once"))
        return;
    if (!token_is(&name, "unroll") || !r->token.starts_line)
        source_error(p->arena, &name.location,
                     "kernels have `#pragma once`, and `#pragma unroll` with no count",
                     "this `#pragma` is not supported");
    for (const char *c = "[[u]]"; *c; c++) {
        struct token token = name;
        if (*c != 'u') {
            token.kind = TOKEN_PUNCTUATION;
            token.text = c;
            token.length = 1;
        }
        token.never_expands = true;
        emit(p, (struct tokens){1, &token});
    }
}

static void follow_directive(struct preprocessor *p, struct reader *r)
{
    if (r->token.starts_line)
        return;
    struct token word = take(r);
    if (follow_conditional(p, r, &word) || r->skipped) {
        // The rest of the line says nothing more.
    } else if (token_is(&word, "define")) {
        define(p, r, take_operand(r, &word, TOKEN_NAME, "#define NAME value"));
    } else if (token_is(&word, "undef")) {
        struct token name = take_operand(r, &word, TOKEN_NAME, "#undef NAME");
        macro_undefine(&p->macros, &name);
    } else if (token_is(&word, "pragma")) {
        follow_pragma(p, r, &word);
    } else if (token_is(&word, "include")) {
        include(p, r, &word);
    } else if (token_is(&word, "error")) {
        source_error(p->arena, &word.location, NULL, "#%.*s", (int)strcspn(word.text, "\r\n"),
                     word.text);
    } else {
        source_error(
            p->arena, &word.location,
            "use #include, #define, #undef, #if, #ifdef, #ifndef, #elif, #else, #endif or #error",
            "the directive `#%.*s` is not supported", (int)word.length, word.text);
    }
    while (!r->token.starts_line)
        take(r);
}

static void read_file(struct preprocessor *p, int file)
{
    struct module_file about = p->module->files[file];
    struct source *source = arena_copy(
        p->arena, &(struct source){about.name, about.text, about.size}, 1, sizeof *source);
    struct reader r = {.lexer = lex_start(p->arena, source), .file = file};
    for (take(&r); r.token.kind != TOKEN_END;) {
        if (at_text_end(&r)) {
            take(&r);
            follow_directive(p, &r);
        } else if (r.skipped) {
            take(&r);
        } else {
            emit(p, take_until(&r, at_text_end));
        }
    }
    if (r.depth)
        source_error(p->arena, &r.conditionals->location, "add `#endif`",
                     "this conditional has no `#endif`");
    p->module->files[file].include_count = r.include_count;
    p->module->files[file].includes = r.includes;
    if (file == 0)
        ARENA_PUSH(p->arena, p->tokens.items, p->tokens.count, r.token);
}

const struct token *preprocess(struct module *module, const struct module_options *options)
{
    struct preprocessor p = {.arena = &module->arena, .module = module, .options = options};
    p.macros.arena = p.arena;
    define_from_option(&p, "__TEGULA__");
    for (int k = 0; k < options->define_count; k++) {
        const char *definition =
            arena_string(p.arena, options->defines[k], strlen(options->defines[k]));
        ARENA_PUSH(p.arena, module->defines, module->define_count, definition);
        define_from_option(&p, definition);
    }
    bool exists;
    if (!options->files[0].text)
        is_new_file(&p, options->files[0].name, &exists);
    read_file(&p, add_file(&p, options->files[0]));
    return p.tokens.items;
}
