// How the bytecode holds numbers, strings, words and hints.
#include "target/tileir/builder/builder.h"

#include <stdio.h>
#include <string.h>

static void put_varint(struct buffer *buffer, uint64_t number)
{
    for (; number >= 0x80; number >>= 7)
        buffer_byte(buffer, (uint8_t)(number | 0x80));
    buffer_byte(buffer, (uint8_t)number);
}

void put_varints(struct buffer *buffer, size_t count, const int64_t *numbers)
{
    for (size_t i = 0; i < count; i++)
        put_varint(buffer, (uint64_t)numbers[i]);
}

void put_signed(struct buffer *buffer, int64_t number)
{
    uint64_t doubled = (uint64_t)number << 1;
    put_varint(buffer, number < 0 ? ~doubled : doubled);
}

void put_fixed(struct buffer *buffer, uint64_t number, int size)
{
    for (int i = 0; i < size; i++)
        buffer_byte(buffer, (uint8_t)(number >> 8 * i));
}

void put_array(struct buffer *buffer, int count, const int64_t *numbers, int size)
{
    PUT(buffer, count);
    for (int i = 0; i < count; i++)
        put_fixed(buffer, (uint64_t)numbers[i], size);
}

void put_buffer(struct buffer *buffer, const struct buffer *contents)
{
    buffer_append(buffer, buffer_text(contents), contents->size);
}

int builder_intern(tg_tileir *b, struct pool *pool)
{
    void **number = table_slot(&b->arena, &pool->numbers, buffer_text(&b->entry), b->entry.size);
    if (!*number) {
        *number = arena_copy(&b->arena, &pool->count, 1, sizeof pool->count);
        ARENA_PUSH(&b->arena, pool->offsets, pool->count, pool->contents.size);
        pool->contents.arena = &b->arena;
        put_buffer(&pool->contents, &b->entry);
    }
    b->entry.size = 0;
    return *(int *)*number;
}

int builder_string(tg_tileir *b, const char *text)
{
    buffer_append(&b->entry, text, strlen(text));
    return builder_intern(b, &b->strings);
}

int builder_word(tg_tileir *b, const char *what, const char *words, const char *word)
{
    const char *next = words;
    for (int place = 0; *next; place++) {
        size_t length = strcspn(next, " ");
        if (strncmp(next, word, length) == 0 && !word[length])
            return place;
        next += length + (next[length] == ' ');
    }
    REFUSE(b, "%s is '%s'; it may be one of: %s", what, word, words);
}

void put_hints(tg_tileir *b, struct buffer *buffer, int count, const struct named_hint *hints)
{
    int given = 0;
    for (int i = 0; i < count; i++)
        given += hints[i].name != NULL;
    char architecture[16];
    snprintf(architecture, sizeof architecture, "sm_%d", b->options.architecture);
    PUT(buffer, 1, builder_string(b, architecture), ATTRIBUTE_DICTIONARY, given);
    for (const struct named_hint *hint = hints; hint < hints + count; hint++) {
        if (!hint->name)
            continue;
        PUT(buffer, builder_string(b, hint->name));
        if (hint->is_bool)
            PUT(buffer, ATTRIBUTE_BOOL, hint->value);
        else
            PUT(buffer, ATTRIBUTE_INTEGER, builder_element_type(b, TG_I32), hint->value);
    }
}
