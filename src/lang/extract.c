// Finds the kernel language in a C file, without reading the C.
#include "lang/preprocess.h"

#include <string.h>

static const char *skip_spaces(const char *c)
{
    return c + strspn(c, " \t");
}

static bool take(const char **c, const char *word)
{
    const char *start = skip_spaces(*c);
    if (strncmp(start, word, strlen(word)) != 0)
        return false;
    *c = start + strlen(word);
    return true;
}

static bool opens_kernels(const char *c) // just after the `#`
{
    if (!take(&c, "ifdef") && !(take(&c, "if") && take(&c, "defined")))
        return false;
    take(&c, "(");
    return take(&c, "__TEGULA__") && strchr(" \t\r\n)/", *c);
}

// Whether a block comment is open after this line, given whether one was before it.
static bool leaves_comment_open(const char *c, const char *end, bool is_open)
{
    for (char quote = 0; c < end; c++) {
        if (is_open || (!quote && c[0] == '/' && c[1] == '*')) {
            bool toggles = !is_open || (c[0] == '*' && c[1] == '/');
            is_open ^= toggles;
            c += toggles;
        } else if (quote) {
            if (*c == quote)
                quote = 0;
            c += *c == '\\';
        } else if (*c == '"' || *c == '\'') {
            quote = *c;
        } else if (c[0] == '/' && c[1] == '/') {
            break;
        }
    }
    return is_open;
}

bool extract_kernel_text(const struct source *file, struct buffer *text, struct table *host_macros)
{
    const char *line = file->text, *stop = file->text + file->size;
    bool found = false, in_comment = false;
    struct location opening = {file, 0, 0, 1, NULL, NULL};
    int depth = 0;
    for (uint32_t number = 1; line < stop; number++) {
        const char *end = memchr(line, '\n', (size_t)(stop - line)), *c = line;
        end = end ? end : stop;
        bool is_directive = !in_comment && take(&c, "#"), is_kept = depth > 0;
        if (is_directive && depth == 0 && opens_kernels(c)) {
            found = true;
            depth = 1;
            opening = (struct location){file, (uint32_t)(line - file->text), number, 1, NULL, NULL};
        } else if (is_directive && depth > 0) {
            depth += take(&c, "if") ? 1 : -(take(&c, "endif") || (depth == 1 && take(&c, "el")));
            is_kept = depth > 0;
        } else if (is_directive && host_macros && take(&c, "define")) {
            c = skip_spaces(c);
            *table_slot(text->arena, host_macros, c, strcspn(c, " \t(\n")) = host_macros;
        }
        buffer_append(text, line, is_kept ? (size_t)(end - line) : 0);
        buffer_byte(text, '\n');
        in_comment = leaves_comment_open(line, end, in_comment);
        line = end + (end < stop);
    }
    if (depth > 0)
        source_error(text->arena, &opening, "add `#endif`", "this `#ifdef` has no `#endif`");
    return found;
}
