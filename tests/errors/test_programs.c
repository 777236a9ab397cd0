// Compiles each wrong program of the .wrong files, and compares the error with the one it marks.
//
// A program follows a line `=== title`. Under the line at fault, `// ^ message` puts a caret at the
// column (`//1` or `//2` where no caret fits), and `// fix: text` gives the remedy that must
// follow.
#include "base/file.h"

#include <glob.h>
#include <stdio.h>
#include <string.h>
#include <tegula/tegula.h>

#include <cmocka.h>

struct program {
    const char *source, *heading, *fix;
};

struct collection {
    struct CMUnitTest *tests;
    int count;
};

static void is_rejected(void **state)
{
    const struct program *program = *state;
    tg_module module = tg_module_compile(program->source, &(tg_module_options){.name = "wrong"});
    tg_status status = tg_check(module);
    char message[STATUS_MESSAGE_SIZE];
    snprintf(message, sizeof message, "%s", tg_error());
    tg_release(module);

    assert_int_equal(status, TG_COMPILE_ERROR);
    assert_non_null(program->heading);
    assert_non_null(strstr(message, "^"));
    if (program->fix && !strstr(message, program->fix))
        fail_msg("no fix \"%s\" in:\n%s", program->fix, message);
    message[strcspn(message, "\n")] = '\0';
    assert_string_equal(message, program->heading);
}

// Moves the marks out of the text, so that the error cannot quote them.
static struct program *read_program(struct arena *arena, char *text)
{
    struct program *program = ARENA_NEW(arena, struct program, 1);
    struct buffer source = {.arena = arena};
    int number = 0;
    for (char *line; (line = strsep(&text, "\n"));) {
        const char *mark = strncmp(line, "//", 2) == 0 ? line + 2 + strspn(line + 2, " ") : "";
        if (*mark == '^' || *mark == '1' || *mark == '2') {
            program->heading =
                arena_format(arena, "wrong:%d:%d: error: %s", number,
                             *mark == '^' ? (int)(mark - line) + 1 : *mark - '0', mark + 2);
        } else if (strncmp(mark, "fix: ", 5) == 0) {
            program->fix = mark + 5;
        } else if (*line) {
            buffer_print(&source, "%s\n", line);
            number++;
        }
    }
    program->source = buffer_text(&source);
    return program;
}

static void read_file(struct arena *arena, const char *path, struct collection *collection)
{
    struct buffer contents = {.arena = arena};
    if (file_read(path, 1 << 20, &contents) != TG_OK || !contents.size)
        arena_fail(arena, TG_IO_ERROR, "cannot read %s", path);
    for (char *next = strstr(contents.bytes, "\n=== "); next;) {
        char *text = next + 5;
        if ((next = strstr(text, "\n=== ")))
            *next = '\0';
        struct CMUnitTest test = {.name = strsep(&text, "\n"), .test_func = is_rejected};
        test.initial_state = read_program(arena, text);
        ARENA_PUSH(arena, collection->tests, collection->count, test);
    }
}

static void collect(struct arena *arena, void *collection)
{
    glob_t found;
    if (glob(TEGULA_SOURCE_DIR "/tests/errors/*.wrong", 0, NULL, &found) != 0)
        arena_fail(arena, TG_IO_ERROR, "there are no .wrong files");
    for (size_t i = 0; i < found.gl_pathc; i++)
        read_file(arena, found.gl_pathv[i], collection);
    globfree(&found);
}

int main(void)
{
    struct arena arena = {0};
    struct collection collection = {0};
    int failures = 1;
    if (arena_try(&arena, collect, &collection) == TG_OK)
        failures = _cmocka_run_group_tests("wrong programs", collection.tests,
                                           (size_t)collection.count, NULL, NULL);
    else
        print_error("%s\n", tg_error());
    arena_release(&arena);
    return failures != 0;
}
