// Makes the reference's table of built-ins from the compiler's own tables and the prelude, and
// tests that the page holds it. With --write it puts the table into the page instead.
#include "base/dtype.h"
#include "base/file.h"

#include <stdio.h>
#include <string.h>

#include <cmocka.h>

#define PAGE TEGULA_SOURCE_DIR "/docs/language.md"

static void add_op(struct buffer *table, const char *name, int operands, unsigned dtypes,
                   const char *meaning)
{
    const char *takes = dtypes == DTYPES_UNSIGNED ? ", of unsigned integers" : "";
    if (dtypes == DTYPES_NUMBER)
        takes = ". Integers stay integers";
    buffer_print(table, "| `%s(%.*s)` | %s%s |\n", name, 3 * operands - 2, "a, b, c", meaning,
                 takes);
}

static void add_ops(struct buffer *table)
{
    static const struct {
        const char *name;
        int operands;
        unsigned dtypes;
        bool is_builtin;
        const char *meaning;
    } ops[] = {
#define OP(name, text, form, operands, dtypes, is_builtin, meaning) \
    {text, operands, dtypes, is_builtin, meaning},
#include "ir/ops.def"
#undef OP
    };
    for (size_t i = 0; i < sizeof ops / sizeof *ops; i++)
        if (ops[i].is_builtin)
            add_op(table, ops[i].name, ops[i].operands, ops[i].dtypes, ops[i].meaning);
}

// A public function of the prelude follows a comment `// name(arguments): meaning`.
static tg_status add_prelude(struct buffer *table)
{
    struct buffer prelude = {0};
    tg_status status = file_read(TEGULA_SOURCE_DIR "/src/lang/prelude.tile", 1 << 20, &prelude);
    const char *previous = "";
    for (char *rest = prelude.bytes, *line; status == TG_OK && (line = strsep(&rest, "\n"));
         previous = line) {
        if (strncmp(line, "auto ", 5) != 0 || line[5] == '_')
            continue;
        const char *colon = strstr(previous, "): ");
        if (colon && strncmp(previous + 3, line + 5, strcspn(line + 5, "(") + 1) == 0)
            buffer_print(table, "| `%.*s` | %s |\n", (int)(colon - previous) - 2, previous + 3,
                         colon + 3);
        else
            status = FAIL(TG_INVALID, "the prelude does not describe `%s`", line);
    }
    buffer_release(&prelude);
    return status;
}

static void add_builtins(struct buffer *table)
{
#define BUILTIN(name, handler, generics, fewest, most, flags, usage, meaning) \
    buffer_print(table, "| `%s` | %s |\n", usage, meaning);
#include "lang/builtins.def"
#undef BUILTIN
}

static tg_status make_page(struct buffer *page, struct buffer *current)
{
    TRY(file_read(PAGE, 1 << 20, page));
    const char *start = strstr(buffer_text(page), "--write. -->\n");
    const char *end = start ? strstr(start, "<!-- End of the generated table") : NULL;
    if (!end)
        return FAIL(TG_INVALID, "%s has lost the comments round its table", PAGE);
    buffer_append(current, page->bytes, (size_t)(strchr(start, '\n') - page->bytes));
    buffer_print(current, "\n\n| Built-in | Meaning |\n| --- | --- |\n");
    add_ops(current);
    TRY(add_prelude(current));
    add_builtins(current);
    buffer_print(current, "\n%s", end);
    return buffer_status(current);
}

static tg_status update_page(bool may_write)
{
    struct buffer page = {0}, current = {0};
    tg_status status = make_page(&page, &current);
    if (status == TG_OK && strcmp(buffer_text(&page), buffer_text(&current)) != 0)
        status = may_write ? file_replace(PAGE, current.bytes, current.size)
                           : FAIL(TG_INVALID, "%s is stale: run this program with --write", PAGE);
    if (status != TG_OK)
        fprintf(stderr, "%s\n", tg_error());
    buffer_release(&page);
    buffer_release(&current);
    return status;
}

static void the_table_of_builtins_is_current(void **state)
{
    (void)state;
    assert_int_equal(update_page(false), TG_OK);
}

int main(int count, char **words)
{
    if (count == 2 && strcmp(words[1], "--write") == 0)
        return update_page(true) != TG_OK;
    const struct CMUnitTest tests[] = {cmocka_unit_test(the_table_of_builtins_is_current)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
