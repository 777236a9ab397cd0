// The sanitizer as a user meets it: kernels from source, with TEGULA_SANITIZE set.
#include <tegula/tegula.h>

#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

enum { PROGRAMS = 4 };

// Runs the source's one kernel, which takes a pointer to 8 zeros, and returns the last of them.
static int32_t run(const char *source, tg_status expected)
{
    int32_t values[8] = {0};
    tg_module module = tg_module_compile(source, &(tg_module_options){.name = "k.tile"});
    tg_kernel kernel = tg_module_kernel_at(module, 0);
    tg_tensor tensor = tg_zeros(TG_I32, TG_SHAPE(8));
    tg_argument argument = tg_tensor_argument(tensor);
    tg_op launch = tg_grid(tg_launch_unsafe(kernel, &argument, 1), TG_SHAPE(PROGRAMS));
    tg_status status = tg_sync(tg_then(launch, tg_read(tensor, values, sizeof values)));
    tg_release(tensor);
    tg_release(kernel);
    tg_release(module);
    if (status != expected)
        fail_msg("status %d: %s", status, tg_error());
    return values[7];
}

static void assert_said(const char *text)
{
    if (!strstr(tg_error(), text))
        fail_msg("'%s' lacks '%s'", tg_error(), text);
}

static void a_race_names_both_lines(void **state)
{
    (void)state;
    run("unsafe kernel void k(int *p) {\n"
        "    p[program_id(0) + 1] = 1;\n"
        "    p[4 + program_id(0)] = p[program_id(0)];\n"
        "}\n",
        TG_CHECK_FAILED);
    assert_said("race");
    assert_said("k.tile:2:");
    assert_said("k.tile:3:");
}

static void a_stray_read_names_its_line_and_argument(void **state)
{
    (void)state;
    run("unsafe kernel void k(int *p) {\n"
        "    if (program_id(0) == 3)\n"
        "        p[0] = reduce_sum(p[1 + iota<8>()], 0);\n"
        "}\n",
        TG_CHECK_FAILED);
    assert_said("k.tile:3:");
    assert_said("at byte 32 of 'p'");
}

static void the_last_program_may_read_what_the_others_released(void **state)
{
    (void)state;
    int32_t sum = run("atomic int done;\n"
                      "unsafe kernel void k(int *p) {\n"
                      "    p[program_id(0)] = program_id(0) + 1;\n"
                      "    if (atomic_add(done, 1, memory_order_acq_rel) == 3)\n"
                      "        p[7] = reduce_sum(p[iota<4>()], 0);\n"
                      "}\n",
                      TG_OK);
    assert_int_equal(sum, 10);
}

static int use_sanitizer(void **state)
{
    (void)state;
    return setenv("TEGULA_SANITIZE", "1", 1) || setenv("TEGULA_BACKEND", "cpu", 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_race_names_both_lines),
        cmocka_unit_test(a_stray_read_names_its_line_and_argument),
        cmocka_unit_test(the_last_program_may_read_what_the_others_released),
    };
    return cmocka_run_group_tests(tests, use_sanitizer, NULL);
}
