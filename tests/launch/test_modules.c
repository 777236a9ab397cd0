// Making modules, describing their kernels, and their lifetimes.
#include "base/file.h"
#include "launch/support.h"

#include <limits.h>
#include <stdio.h>
#include <tegula/embedded.h>

static const char setter[] = "kernel void set(mut int y[1]) { y[0] = VALUE; }";

static tg_op launch_set(tg_module module, tg_tensor y)
{
    tg_kernel kernel = tg_module_kernel(module, "set");
    tg_op op = tg_launch(kernel, (tg_argument[]){tg_pieces_argument(tg_mut(y))}, 1);
    tg_release(kernel);
    return op;
}

static tg_module with_define(const char *define)
{
    return tg_module_compile(setter, &(tg_module_options){.define_count = 1, .defines = &define});
}

static void an_op_keeps_its_module_alive(void **state)
{
    (void)state;
    tg_tensor y = TENSOR(tg_zeros(TG_I32, TG_SHAPE(1)));
    tg_module module = with_define("VALUE=4");
    tg_op op = launch_set(module, y);
    tg_release(module);
    EXPECT_OK(tg_sync(op));
    EXPECT_VALUES(y, 4);
    EXPECT_FAILURE(tg_check(tg_module_kernel(module, "set")), TG_INVALID, "");
    assert_int_equal(tg_module_kernel_count(module), 0);
}

static void errors_travel_to_the_launch(void **state)
{
    (void)state;
    tg_tensor y = TENSOR(tg_zeros(TG_I32, TG_SHAPE(1)));
    tg_module broken = tg_module_compile(setter, &(tg_module_options){.name = "mine.tile"});
    EXPECT_FAILURE(tg_sync(launch_set(broken, y)), TG_COMPILE_ERROR, "mine.tile:1:40:");
    EXPECT_FAILURE(tg_check(tg_module_load(scratch_path("absent.tile"), NULL)), TG_IO_ERROR,
                   "absent.tile");
    EXPECT_FAILURE(tg_check(tg_module_compile(NULL, NULL)), TG_INVALID, "NULL");
    EXPECT_FAILURE(tg_check(with_define(NULL)), TG_INVALID, "defines");
    tg_module module = KEEP(tg_module, with_define("VALUE=1"));
    EXPECT_FAILURE(tg_check(tg_module_kernel(module, "get")), TG_INVALID, "it has set");
    EXPECT_FAILURE(tg_check(tg_module_kernel_at(module, 1)), TG_INVALID, "no kernel 1");
    tg_module refused =
        tg_module_compile("unsafe kernel void f() {}", &(tg_module_options){.no_unsafe = true});
    EXPECT_FAILURE(tg_check(refused), TG_COMPILE_ERROR, "unsafe");
}

static void a_file_includes_from_the_given_folders(void **state)
{
    (void)state;
    static const char value[] = "constexpr int VALUE = 6;\n";
    char folder[PATH_MAX], source[256];
    snprintf(folder, sizeof folder, "%s", scratch_path("parts"));
    snprintf(source, sizeof source, "#include \"value.tile\"\n%s\n", setter);
    EXPECT_OK(file_make_folders(folder, 0700));
    EXPECT_OK(file_replace(scratch_path("parts/value.tile"), value, strlen(value)));
    EXPECT_OK(file_replace(scratch_path("set.tile"), source, strlen(source)));
    tg_module_options options = {.folder_count = 1, .folders = (const char *[]){folder}};
    tg_module module = KEEP(tg_module, tg_module_load(scratch_path("set.tile"), &options));
    tg_tensor y = TENSOR(tg_zeros(TG_I32, TG_SHAPE(1)));
    EXPECT_OK(tg_sync(launch_set(module, y)));
    EXPECT_VALUES(y, 6);
}

static void signatures_are_described(void **state)
{
    (void)state;
    tg_module module =
        KEEP(tg_module, tg_module_load(TEGULA_SOURCE_DIR "/tests/launch/kernels.tile", NULL));
    tg_kernel scale = KEEP(tg_kernel, tg_module_kernel_at(module, 1));
    tg_kernel_info kernel;
    EXPECT_OK(tg_kernel_describe(scale, &kernel));
    assert_string_equal(kernel.name, "scale");
    assert_true(kernel.parameter_count == 3 && kernel.generic_count == 2 && !kernel.needs_grid);
    tg_parameter_info parameter;
    EXPECT_OK(tg_kernel_parameter(scale, 0, &parameter));
    assert_true(parameter.kind == TG_PARAMETER_MUT && parameter.generic == 0 &&
                parameter.rank == 1);
    assert_string_equal(parameter.extents[0], "N");
    EXPECT_FAILURE(tg_kernel_parameter(scale, 3, &parameter), TG_INVALID, "no parameter 3");
    tg_generic_info generic;
    EXPECT_OK(tg_kernel_generic(scale, 1, &generic));
    assert_string_equal(generic.name, "B");
    assert_true(generic.kind == TG_GENERIC_INT && generic.has_default);

    EXPECT_OK(tg_kernel_describe(KEEP(tg_kernel, tg_module_kernel(module, "visit")), &kernel));
    assert_true(kernel.parameter_count == 0 && kernel.needs_grid);
}

static void launchers_of_a_later_version_are_refused(void **state)
{
    (void)state;
    tg_embedded_module later = {.version = TG_EMBEDDED_VERSION + 1};
    EXPECT_REFUSAL(tg_embedded_launch(&later, 0, NULL, 0), "tegula gen");
}

static void a_forced_back_end_never_gives_way(void **state)
{
    (void)state;
    tg_tensor y = TENSOR(tg_zeros(TG_I32, TG_SHAPE(1)));
    tg_module module = KEEP(tg_module, with_define("VALUE=1"));
    const char *name = NULL;
    EXPECT_OK(tg_device_backend(tg_device_current(), &name));
    tg_device_info device;
    EXPECT_OK(tg_device_describe(tg_device_current(), &device));
    const char *chosen = getenv("TEGULA_BACKEND");
    if (!chosen && on_gpu() && device.architecture != 90)
        chosen = strcmp(name, "ptx") == 0 ? "ptx" : "tileir"; // by whether there is an assembler
    assert_string_equal(name, chosen ? chosen : on_gpu() ? "ptx" : "cpu");
    setenv("TEGULA_BACKEND", on_gpu() ? "cpu" : "tileir", 1);
    tg_status status = tg_sync(launch_set(module, y));
    unsetenv("TEGULA_BACKEND");
    EXPECT_FAILURE(status, TG_UNAVAILABLE, "TEGULA_BACKEND");
    EXPECT_VALUES(y, 0);
}

static void any_allocation_may_fail(void **state)
{
    (void)state;
    tg_tensor y = TENSOR(tg_zeros(TG_I32, TG_SHAPE(1)));
    for (long n = 1, left = 0; left == 0; n++) {
        EXPECT_OK(tg_sync(tg_fill(y, 0)));
        fault_arm(n);
        tg_module module = with_define("VALUE=2");
        tg_op op = launch_set(module, y);
        tg_status status = tg_warm_up(&op, 1);
        if (status == TG_OK)
            status = tg_sync(launch_set(module, y));
        left = fault_arm(0);
        tg_release(module);
        if (status == TG_OK)
            EXPECT_VALUES(y, 2);
        else
            assert_int_equal(left, 0);
    }
}

static void collect(void *text, const void *bytes, size_t size)
{
    buffer_append(text, bytes, size);
}

static void a_launch_is_explained_and_not_run(void **state)
{
    (void)state;
    tg_module module = KEEP(tg_module, with_define("VALUE=2"));
    tg_tensor y = TENSOR(tg_empty(TG_I32, TG_SHAPE(1)));
    EXPECT_OK(tg_sync(tg_fill(y, 7)));
    struct buffer text = {0};
    EXPECT_OK(tg_explain(launch_set(module, y), 0, collect, &text));
    assert_non_null(strstr(buffer_text(&text), "check"));
    buffer_release(&text);
    EXPECT_VALUES(y, 7);
    EXPECT_FAILURE(tg_explain(launch_set(module, y), -1, collect, &text), TG_INVALID, "not -1");
    EXPECT_FAILURE(tg_explain(launch_set(module, y), 90, NULL, NULL), TG_INVALID, "a function");
    EXPECT_FAILURE(tg_explain(tg_touch(y), 90, collect, &text), TG_INVALID, "tg_explain");
    assert_int_equal(text.size, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(an_op_keeps_its_module_alive),
        TEST(errors_travel_to_the_launch),
        TEST(a_file_includes_from_the_given_folders),
        TEST(signatures_are_described),
        TEST(launchers_of_a_later_version_are_refused),
        TEST(a_forced_back_end_never_gives_way),
        TEST(any_allocation_may_fail),
        TEST(a_launch_is_explained_and_not_run),
    };
    return run_on_each_device(tests, COUNT_OF(tests));
}
