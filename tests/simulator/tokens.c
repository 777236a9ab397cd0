// The parser's tokens, names and memory.
#include "parser.h"

#include <ctype.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { CHUNK_BYTES = 1 << 16, ALIGNMENT = 64 };

struct owned {
    struct owned *next;
    size_t used, size;
    _Alignas(ALIGNMENT) char bytes[];
};

void parse_fail(struct parser *p, const char *format, ...)
{
    char message[400];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    (void)snprintf(p->error, p->error_size, "PTX line %d: %s", p->line, message);
    longjmp(p->failed, 1);
}

void *own(struct parser *p, size_t size)
{
    size = (size + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
    struct owned *chunk = p->program->owned;
    if (!chunk || size > chunk->size - chunk->used) {
        chunk = aligned_alloc(ALIGNMENT, sizeof *chunk + size + CHUNK_BYTES);
        if (!chunk)
            parse_fail(p, "out of memory");
        *chunk = (struct owned){p->program->owned, 0, size + CHUNK_BYTES};
        p->program->owned = chunk;
    }
    chunk->used += size;
    return memset(chunk->bytes + chunk->used - size, 0, size);
}

char *own_text(struct parser *p, const char *text, size_t length)
{
    return memcpy(own(p, length + 1), text, length);
}

void *grown(void *array, int count, size_t size)
{
    if (count & (count - 1))
        return array;
    array = realloc(array, (count ? 2 * (size_t)count : 1) * size);
    if (!array)
        abort();
    return array;
}

void program_free(struct program *program)
{
    for (struct owned *chunk = program->owned, *next; chunk; chunk = next) {
        next = chunk->next;
        free(chunk);
    }
    free(program->instructions);
    free(program->slots);
    free(program->common_slots);
    free(program);
}

static const char *skip_blanks(struct parser *p, const char *c)
{
    for (;; c++) {
        if (c[0] == '/' && c[1] == '/')
            c += strcspn(c, "\n");
        if (!isspace((unsigned char)*c))
            return c;
        p->line += *c == '\n';
    }
}

static const char *token_end(const char *c)
{
    const char *start = c;
    if (*c == '"') {
        for (c++; *c && *c != '"'; c++)
            c += c[0] == '\\' && c[1];
        return c + (*c != 0);
    }
    while (isalnum((unsigned char)*c) || (*c && strchr("_$%.", *c)) || (c[0] == ':' && c[1] == ':'))
        c += *c == ':' ? 2 : 1;
    return c + (c == start && *c);
}

void advance(struct parser *p)
{
    p->start = skip_blanks(p, p->next);
    p->next = token_end(p->start);
    size_t length = (size_t)(p->next - p->start);
    if (length >= sizeof p->token)
        length = sizeof p->token - 1;
    memcpy(p->token, p->start, length);
    p->token[length] = 0;
}

bool is_token(const struct parser *p, const char *text)
{
    return p->token[0] == text[0] && strcmp(p->token, text) == 0;
}

bool take(struct parser *p, const char *text)
{
    bool is_there = is_token(p, text);
    if (is_there)
        advance(p);
    return is_there;
}

void expect(struct parser *p, const char *text)
{
    if (!take(p, text))
        parse_fail(p, "expected '%s', not '%s'", text, p->token);
}

uint64_t take_number(struct parser *p)
{
    bool is_negative = take(p, "-");
    bool is_float = p->token[0] == '0' && p->token[1] && strchr("fFdD", p->token[1]);
    char *end;
    uint64_t value = is_float ? strtoull(p->token + 2, &end, 16) : strtoull(p->token, &end, 0);
    if (end == p->token || (*end && strcmp(end, "U") != 0) || (is_float && is_negative))
        parse_fail(p, "expected an integer or a float's bits, not '%s'", p->token);
    advance(p);
    return is_negative ? 0 - value : value;
}

struct symbol *symbol_named(struct parser *p, const char *name)
{
    ENTRY *found;
    if (!hsearch_r((ENTRY){(char *)name, NULL}, FIND, &found, &p->symbols)) {
        ENTRY entry = {own_text(p, name, strlen(name)), own(p, sizeof(struct symbol))};
        if (!hsearch_r(entry, ENTER, &found, &p->symbols))
            parse_fail(p, "too many names");
    }
    struct symbol *symbol = found->data;
    if (symbol->kind == UNDECLARED || (symbol->scope && symbol->scope != p->function))
        *symbol = (struct symbol){.scope = p->function};
    return symbol;
}

int add_slot(struct parser *p, struct slot slot)
{
    struct program *program = p->program;
    program->slots = grown(program->slots, program->slot_count, sizeof slot);
    program->slots[program->slot_count] = slot;
    if (!p->entry) {
        program->common_slots =
            grown(program->common_slots, program->common_slot_count, sizeof(int));
        program->common_slots[program->common_slot_count++] = program->slot_count;
    }
    return program->slot_count++;
}
