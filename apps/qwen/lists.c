// See lists.h.
#include "lists.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

void *qwen_allocate(size_t count, size_t size)
{
    void *memory = calloc(count ? count : 1, size);
    if (!memory)
        qwen_set_error("out of memory");
    return memory;
}

// The array with room for `needed` items; or NULL, and then the old one is untouched.
static void *with_room(void *items, size_t *capacity, size_t needed, size_t item_size)
{
    if (needed <= *capacity)
        return items;
    void *larger = reallocarray(items, needed, 2 * item_size);
    if (larger)
        *capacity = 2 * needed;
    else
        qwen_set_error("out of memory");
    return larger;
}

bool qwen_text_reserve(struct qwen_text *text, size_t size)
{
    char *room = with_room(text->bytes, &text->capacity, text->size + size + 1, 1);
    if (room)
        text->bytes = room;
    return room != NULL;
}

bool qwen_text_append(struct qwen_text *text, const char *bytes, size_t size)
{
    if (!qwen_text_reserve(text, size))
        return false;
    memcpy(text->bytes + text->size, bytes, size);
    text->size += size;
    text->bytes[text->size] = '\0';
    return true;
}

size_t qwen_make_plain(char *bytes, size_t size)
{
    size_t kept = 0;
    for (size_t at = size >= 3 && memcmp(bytes, "\xEF\xBB\xBF", 3) == 0 ? 3 : 0; at < size; at++)
        if (bytes[at] != '\r' || bytes[at + 1] != '\n')
            bytes[kept++] = bytes[at];
    bytes[kept] = '\0';
    return kept;
}

bool qwen_text_read(struct qwen_text *text, FILE *stream, const char *name)
{
    char block[4096];
    size_t size;
    do {
        size = fread(block, 1, sizeof block, stream);
        if (ferror(stream))
            return QWEN_FAIL("%s: %s", name, strerror(errno));
        if (!qwen_text_append(text, block, size))
            return false;
    } while (size == sizeof block);
    text->size = qwen_make_plain(text->bytes, text->size);
    return true;
}

bool qwen_tokens_append(struct qwen_tokens *tokens, int32_t id)
{
    int32_t *room = with_room(tokens->ids, &tokens->capacity, tokens->count + 1, sizeof id);
    if (!room)
        return false;
    tokens->ids = room;
    room[tokens->count++] = id;
    return true;
}
