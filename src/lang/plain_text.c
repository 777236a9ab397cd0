// Undoes what editors add to a source, so that a module is the same however it was saved.
#include "lang/preprocess.h"

#include <string.h>

static bool begins_with(const struct buffer *text, const char *start)
{
    return strncmp(buffer_text(text), start, strlen(start)) == 0;
}

void make_plain_text(const char *name, struct buffer *text)
{
    if (begins_with(text, "\xFF\xFE") || begins_with(text, "\xFE\xFF"))
        source_error(text->arena,
                     &(struct location){&(struct source){.name = name}, 0, 1, 1, NULL, NULL},
                     "save it as UTF-8", "this file is in UTF-16");
    if (text->size == 0)
        return;
    char *bytes = text->bytes;
    // Beside line feeds, a lone carriage return is only a byte of a comment, or a space.
    bool returns_end_lines = !memchr(bytes, '\n', text->size);
    size_t size = 0;
    for (size_t at = begins_with(text, "\xEF\xBB\xBF") ? 3 : 0; at < text->size; at++) {
        if (bytes[at] == '\r' && returns_end_lines)
            bytes[size++] = '\n';
        else if (bytes[at] != '\r' || bytes[at + 1] != '\n')
            bytes[size++] = bytes[at];
    }
    bytes[size] = '\0';
    text->size = size;
}
