// The assembler's own remarks show that the example kernels get TMA and tensor cores on sm_90.
#include "support.h"

#include "base/file.h"
#include "runtime/launch/bind.h"
#include "target/process.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define OUTPUT TEGULA_BINARY_DIR "/tileir_example"

struct example {
    const char *path;
    int tensor_count; // its other parameter, if any, is a float
    tg_shape shape;   // of each
    struct toolchain toolchain;
    struct module *module;
    int cluster; // that the back end chose
};

static void write_bytecode(struct arena *arena, void *context)
{
    struct example *example = context;
    const struct kernel *kernel = &example->module->kernels[0];
    int64_t strides[TG_MAX_RANK], stride = 1;
    for (int axis = example->shape.rank - 1; axis >= 0; axis--) {
        strides[axis] = stride;
        stride *= example->shape.extents[axis];
    }
    struct argument arguments[MAX_PARAMETERS];
    for (int i = 0; i < example->tensor_count; i++)
        arguments[i] =
            (struct argument){ARGUMENT_TENSOR, TG_F16, &example->shape, strides, .address = 4096};
    arguments[example->tensor_count] = (struct argument){ARGUMENT_REAL, .real_value = 1};

    struct launch_request request = {.arguments = arguments, .architecture = 90};
    struct variant variant = {0};
    uint64_t frame[MAX_SLOTS];
    ASSERT_OK(bind_arguments(kernel, &request, &variant, frame));
    struct ir_function *f = module_lower(arena, example->module, kernel, &variant);
    struct buffer code = {.arena = arena};
    tileir_target.emit(&example->toolchain, ir_prepare(f, &example->toolchain.traits, 0), &code);
    example->cluster = f->plan->hints[HINT_CLUSTER];
    ASSERT_OK(file_replace(OUTPUT ".tilebc", code.bytes, code.size));
}

static int occurrences(const char *text, const char *phrase)
{
    int count = 0;
    for (; (text = strstr(text, phrase)); text++)
        count++;
    return count;
}

static void assert_remarks(struct example example, int products, int cluster)
{
    example.toolchain = open_or_skip(90);
    if (example.toolchain.format_version < FORMAT_13_5)
        skip();
    struct module_file file = {.name = example.path};
    ASSERT_OK(
        module_create(&(struct module_options){.file_count = 1, .files = &file}, &example.module));
    struct arena arena = {0};
    ASSERT_OK(arena_try(&arena, write_bytecode, &example));
    arena_release(&arena);
    module_destroy(example.module);
    assert_int_equal(example.cluster, cluster);

    struct process_result result;
    char *arguments[] = {example.toolchain.program,
                         "--gpu-name=sm_90",
                         "--remarks=all",
                         "--remark-format=command-line",
                         "--output-file=" OUTPUT ".cubin",
                         OUTPUT ".tilebc",
                         NULL};
    process_run(arguments, (char *[]){NULL}, 120, &result);
    if (result.ending != PROCESS_EXITED || result.code != 0 ||
        occurrences(result.output, "= TMA Load") != example.tensor_count - 1 ||
        occurrences(result.output, "= TMA Store") != 1 ||
        occurrences(result.output, "= Tensor-core SM90") != products)
        fail_msg("%s", result.output);
}

static void matmul_uses_tma_and_tensor_cores(void **state)
{
    (void)state;
    assert_remarks((struct example){.path = TEGULA_SOURCE_DIR "/examples/matmul.tile",
                                    .tensor_count = 3,
                                    .shape = TG_SHAPE(1024, 1024)},
                   1, 0);
}

static void attention_uses_tma_and_tensor_cores(void **state)
{
    (void)state;
    assert_remarks((struct example){.path = TEGULA_SOURCE_DIR "/examples/attention.tile",
                                    .tensor_count = 4,
                                    .shape = TG_SHAPE(2, 4, 1024, 128)},
                   2, 2);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(matmul_uses_tma_and_tensor_cores),
        cmocka_unit_test(attention_uses_tma_and_tensor_cores),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
