// Makes a module: reads, parses, describes each kernel and tries it.
#include "base/memory.h"
#include "lang/ast.h"
#include "lang/preprocess.h"

#include <string.h>

enum { MAX_KERNELS = 8192 }; // each is tried, which takes time and memory

struct creation {
    struct module *module;
    const struct module_options *options;
    struct messages errors;
    const struct function *kernel; // the one being added
};

static void add_kernel(struct arena *arena, void *context)
{
    const struct creation *creation = context;
    struct module *module = creation->module;
    struct kernel kernel;
    describe_kernel(module, creation->kernel, &kernel);
    if (module->kernel_count == MAX_KERNELS)
        source_error(arena, kernel.location, "split the module",
                     "this passes the limit of %d kernels in a module", MAX_KERNELS);
    ARENA_PUSH(arena, module->kernels, module->kernel_count, kernel);
    if (!creation->options->sealed)
        probe_kernel(module, &kernel);
}

static void check(struct arena *arena, void *context)
{
    struct creation *creation = context;
    struct module *module = creation->module;
    const struct unit *unit = module->unit =
        parse_unit(arena, preprocess(module, creation->options), creation->options->no_unsafe,
                   &creation->errors);
    if (!unit)
        return;
    evaluate_globals(module);
    for (int k = 0; k < unit->function_count; k++) {
        creation->kernel = unit->functions[k];
        if (creation->kernel->is_kernel && !creation->kernel->has_error)
            messages_try(&creation->errors, add_kernel, creation);
    }
}

static void create(struct arena *arena, void *context)
{
    struct creation *creation = context;
    creation->errors.text.arena = creation->module->warnings.text.arena = arena;
    messages_try(&creation->errors, check, creation);
    if (creation->errors.count)
        arena_fail(arena, TG_COMPILE_ERROR, "%s", buffer_text(&creation->errors.text));
}

tg_status module_create(const struct module_options *options, struct module **module)
{
    *module = NULL;
    if (options->file_count < 1 || !options->files[0].name)
        return FAIL(TG_INVALID, "a module needs a file, with a name");
    struct creation creation = {.module = memory_allocate(sizeof(struct module)),
                                .options = options};
    if (!creation.module)
        return FAIL_OUT_OF_MEMORY();
    tg_status status = arena_try(&creation.module->arena, create, &creation);
    if (status == TG_OK)
        *module = creation.module;
    else
        module_destroy(creation.module);
    return status;
}

void module_destroy(struct module *module)
{
    if (!module)
        return;
    arena_release(&module->arena);
    memory_free(module);
}

const struct kernel *module_find_kernel(const struct module *module, const char *name)
{
    for (int k = 0; k < module->kernel_count; k++)
        if (strcmp(module->kernels[k].name, name) == 0)
            return &module->kernels[k];
    return NULL;
}
