// Cuts case files into cases, and expands their `for` lines and `//=` marks.
#include "cases.h"

#include "base/file.h"

#include <glob.h>
#include <string.h>

struct reader {
    struct arena *arena;
    struct case_list *list;
    const char *file;
};

static bool starts_with(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

static const char *next_line(const char *text)
{
    text += strcspn(text, "\n");
    return *text ? text + 1 : text;
}

static int count_lines(const char *text, const char *end)
{
    int count = 0;
    for (; text < end; text++)
        count += *text == '\n';
    return count;
}

int cases_find_line(const char *text, const char *mark)
{
    const char *found = strstr(text, mark);
    return found ? count_lines(text, found) + 1 : 0;
}

static char *replace(struct arena *arena, const char *text, const char *old, const char *new)
{
    struct buffer result = {.arena = arena};
    for (const char *found; (found = strstr(text, old)); text = found + strlen(old))
        buffer_print(&result, "%.*s%s", (int)(found - text), text, new);
    buffer_print(&result, "%s", text);
    return result.bytes;
}

// `z[3][:] = a + b; //= x[i] + y[i]` stands for `expect z[3] = x[i] + y[i]`.
static const char *marked_expectations(struct arena *arena, const char *source)
{
    struct buffer lines = {.arena = arena};
    const char *target = source;
    for (const char *line = source; *line; line = next_line(line)) {
        const char *mark = memmem(line, strcspn(line, "\n"), "//=", 3);
        if (mark != line + strspn(line, " ")) // a mark on its own line is for the line above
            target = line + strspn(line, " ");
        if (!mark)
            continue;
        if (target[strcspn(target, "([ ")] == '(') // a call, such as atomic_add(z[3][:], a)
            target = strchr(target, '(') + 1;
        const char *end = target + strcspn(target, "[ ");
        while (*end == '[' && end[1 + strspn(end + 1, "0123456789")] == ']')
            end = strchr(end, ']') + 1;
        buffer_print(&lines, "expect %.*s %.*s\n", (int)(end - target), target,
                     (int)strcspn(mark + 2, "\n"), mark + 2);
    }
    return buffer_text(&lines);
}

static void add_case(struct reader *reader, const char *name, const char *body, int line)
{
    struct arena *arena = reader->arena;
    const char *rule = strstr(body, "\n---\n");
    if (!rule)
        arena_fail(arena, TG_INVALID, "%s: no --- line", name);
    struct buffer source = {.arena = arena};
    for (int i = 1; i < line; i++)
        buffer_byte(&source, '\n');
    buffer_append(&source, body, (size_t)(rule - body) + 1);
    const char *marked = marked_expectations(arena, source.bytes);
    if (*marked && !strstr(rule, "\nexpect marked\n"))
        arena_fail(arena, TG_INVALID, "%s: has //= marks but no `expect marked`", name);
    struct test_case made = {name,         reader->file,
                             source.bytes, replace(arena, rule + 5, "expect marked\n", marked),
                             line,         0};
    const struct case_list *list = reader->list;
    const struct test_case *last = list->count ? &list->cases[list->count - 1] : NULL;
    if (last && last->file == made.file && last->line == line)
        made.repeat = last->repeat + 1;
    ARENA_PUSH(arena, reader->list->cases, reader->list->count, made);
}

static const char *next_word(struct arena *arena, const char **text)
{
    *text += strspn(*text, " ,");
    size_t length = strcspn(*text, " ,\n");
    *text += length;
    return length ? arena_string(arena, *text - length, length) : NULL;
}

// `for A B in i8 u8, u8 i8` repeats the rest with $A and $B replaced.
static void expand(struct reader *reader, const char *name, const char *body, int line)
{
    struct arena *arena = reader->arena;
    if (!starts_with(body, "for ")) {
        add_case(reader, name, body, line);
        return;
    }
    const char *cursor = body + 4, **variables = NULL, *word = NULL;
    int count = 0;
    while ((word = next_word(arena, &cursor)) && strcmp(word, "in") != 0)
        ARENA_PUSH(arena, variables, count, arena_format(arena, "$%s", word));
    do {
        const char *text = next_line(body), *title = name;
        for (int i = 0; i < count || i == 0; i++) {
            if (count == 0 || !(word = next_word(arena, &cursor)))
                arena_fail(arena, TG_INVALID, "%s: its `for` line is short of a word", name);
            text = replace(arena, text, variables[i], word);
            title = arena_format(arena, "%s, %s", title, word);
        }
        expand(reader, title, text, line + 1);
    } while (*cursor == ' ' || *cursor == ',');
}

static void read_file(struct arena *arena, const char *path, struct case_list *list)
{
    struct buffer contents = {.arena = arena};
    tg_status status = file_read(path, 1 << 20, &contents);
    if (status != TG_OK)
        arena_unwind(arena, status);
    const char *file = arena_format(arena, "%s", strrchr(path, '/') + 1);
    const char *text = buffer_text(&contents);
    struct reader reader = {arena, list, file};
    for (const char *title = strstr(text, "\n=== "); title;) {
        title += 5;
        const char *body = next_line(title), *next = strstr(body, "\n=== ");
        size_t size = next ? (size_t)(next - body) + 1 : strlen(body);
        expand(&reader,
               arena_format(arena, "%.*s: %.*s", (int)strcspn(file, "."), file,
                            (int)strcspn(title, "\n"), title),
               arena_string(arena, body, size), count_lines(text, body) + 1);
        title = next;
    }
}

void cases_read(struct arena *arena, const char *folder, struct case_list *list)
{
    glob_t found;
    if (glob(arena_format(arena, "%s/*.cases", folder), 0, NULL, &found) != 0)
        arena_fail(arena, TG_IO_ERROR, "no case files in %s", folder);
    for (size_t i = 0; i < found.gl_pathc; i++)
        read_file(arena, found.gl_pathv[i], list);
    globfree(&found);
}
