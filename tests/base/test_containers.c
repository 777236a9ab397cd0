// Arenas, buffers, tables, files and messages.
#include "base/file.h"
#include "base/memory.h"
#include "base/source.h"
#include "base/table.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <cmocka.h>

static tg_status try_job(void (*job)(struct arena *, void *), void *context)
{
    struct arena arena = {0};
    tg_status status = arena_try(&arena, job, context);
    arena_release(&arena);
    return status;
}

static void fill_containers(struct arena *arena, void *context)
{
    (void)context;
    enum { COUNT = 3000 };
    int *items = NULL, count = 0;
    struct table table = {0};
    struct buffer text = {.arena = arena};
    for (int i = 0; i < COUNT; i++) {
        ARENA_PUSH(arena, items, count, i);
        *table_slot(arena, &table, &i, sizeof i) = arena_format(arena, "%d", i);
        buffer_print(&text, "%04d", i);
    }
    for (int i = 0; i < COUNT; i++) {
        assert_int_equal(items[i], i);
        assert_int_equal(strtol(table_find(&table, &i, sizeof i), NULL, 10), i);
    }
    assert_null(table_find(&table, &count, sizeof count));
    assert_int_equal(table.count, COUNT);
    assert_string_equal(text.bytes + text.size - 8, "29982999");
}

static void containers_grow_and_survive_any_failed_allocation(void **state)
{
    (void)state;
    long n = 1;
    for (;; n++) {
        fault_arm(n);
        tg_status status = try_job(fill_containers, NULL);
        bool was_untouched = fault_arm(0) > 0;
        assert_int_equal(status, was_untouched ? TG_OK : TG_OUT_OF_MEMORY);
        if (was_untouched)
            break;
    }
    assert_true(n > 5);
}

static void allocate_too_much(struct arena *arena, void *context)
{
    (void)context;
    arena_allocate(arena, SIZE_MAX / 2, 4);
}

static void fail_after_inner_failure(struct arena *arena, void *context)
{
    assert_int_equal(arena_try(arena, allocate_too_much, context), TG_OUT_OF_MEMORY);
    arena_fail(arena, TG_INVALID, "outer: %s", tg_error());
}

static void tries_nest(void **state)
{
    (void)state;
    assert_int_equal(try_job(fail_after_inner_failure, NULL), TG_INVALID);
    assert_string_equal(tg_error(), "outer: out of host memory");
}

static void a_buffers_failure_sticks(void **state)
{
    (void)state;
    struct buffer buffer = {0};
    fault_arm(1);
    buffer_print(&buffer, "lost");
    buffer_print(&buffer, "also lost");
    assert_int_equal(buffer_status(&buffer), TG_OUT_OF_MEMORY);
    assert_string_equal(buffer_text(&buffer), "");
    buffer_release(&buffer);
}

static void files_are_replaced_and_read(void **state)
{
    (void)state;
    char root[] = TEGULA_BINARY_DIR "/files-XXXXXX", folder[sizeof root + 8],
         path[sizeof root + 16];
    assert_non_null(mkdtemp(root));
    snprintf(folder, sizeof folder, "%s/a", root);
    snprintf(path, sizeof path, "%s/file", folder);
    assert_int_equal(file_replace(path, "old", 3), TG_IO_ERROR);
    assert_non_null(strstr(tg_error(), path));
    assert_int_equal(file_make_folders(folder, 0700), TG_OK);
    assert_int_equal(file_replace(path, "older", 5), TG_OK);
    assert_int_equal(file_replace(path, "new", 3), TG_OK);
    assert_int_equal(file_make_folders(path, 0700), TG_IO_ERROR);

    struct buffer contents = {0};
    assert_int_equal(file_read(path, 2, &contents), TG_INVALID);
    assert_int_equal(file_read(folder, 9, &contents), TG_IO_ERROR);
    assert_int_equal(file_read(path, 3, &contents), TG_OK);
    assert_string_equal(buffer_text(&contents), "new");
    buffer_release(&contents);
    assert_int_equal(unlink(path) | rmdir(folder) | rmdir(root), 0); // nothing else was left
}

static void report(struct arena *arena, void *location)
{
    source_error(arena, location, "mend it", "bad %s", "thing");
}

static const char *error_at(const char *text, const struct instance *instance)
{
    struct source source = {"a.tile", text, strlen(text)};
    struct location location = {&source, (uint32_t)(strchr(text, '@') - text), 2, 7, instance,
                                NULL};
    assert_int_equal(try_job(report, &location), TG_COMPILE_ERROR);
    return tg_error();
}

static void errors_point_at_their_place(void **state)
{
    (void)state;
    struct location caller = {&(struct source){"b.tile", "", 0}, 0, 9, 3, NULL, NULL};
    assert_string_equal(error_at("one\r\n\t/*\xc3\xa9*/@ x\r\nthree",
                                 &(struct instance){.name = "f", .caller = &caller}),
                        "a.tile:2:7: error: bad thing\n"
                        "\t/*\xc3\xa9*/@ x\n"
                        "\t     ^\n"
                        "note: in f\n"
                        "note: called from b.tile:9:3\n"
                        "fix: mend it");
}

static void long_lines_are_trimmed(void **state)
{
    (void)state;
    char text[10000] = {0};
    memset(text, 'x', sizeof text - 1);
    text[5000] = '@';
    const char *line = strchr(error_at(text, NULL), '\n') + 1, *caret = strchr(line, '\n') + 1;
    assert_in_range(caret - line, 40, 200);
    assert_int_equal(strchr(line, '@') - line, strchr(caret, '^') - caret);
    assert_non_null(strstr(caret, "fix: mend it"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(containers_grow_and_survive_any_failed_allocation),
        cmocka_unit_test(tries_nest),
        cmocka_unit_test(a_buffers_failure_sticks),
        cmocka_unit_test(files_are_replaced_and_read),
        cmocka_unit_test(errors_point_at_their_place),
        cmocka_unit_test(long_lines_are_trimmed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
