// Compiles a variant only for what the passes and the back end say about it.
#include "runtime/cache/explain.h"

#include "runtime/cache/backend.h"
#include "runtime/trace/stages.h"

struct job {
    const struct module *module;
    const struct kernel *kernel;
    const struct variant *variant;
    struct toolchain toolchain;
    struct stages stages;
    struct buffer remarks;
    bool is_prepared; // so a failure is the back end's
};

// Whether another back end would take the kernel shows only when this one has assembled it.
static bool tries_assembler(struct job *job)
{
    struct toolchain opened;
    const struct target *target = job->toolchain.target;
    if (!backend_fallback(target, job->variant->flags, TG_INTERNAL_ERROR) ||
        backend_open(target, job->toolchain.architecture, &opened) != TG_OK)
        return false;
    job->toolchain = opened;
    return true;
}

static void compile(struct arena *arena, void *context)
{
    struct job *job = context;
    const struct toolchain *toolchain = &job->toolchain;
    bool assembles = tries_assembler(job);
    struct ir_function *function = module_lower(arena, job->module, job->kernel, job->variant);
    function->explanation = &job->remarks;
    function = ir_prepare_observed(function, &toolchain->traits,
                                   job->variant->flags & (IR_KEEP_CHECKS | IR_HUGE_GRID),
                                   &job->stages.observer);
    job->is_prepared = true;
    if (!job->remarks.size)
        buffer_print(&job->remarks, "the kernel needs no checks\n");
    struct buffer code = {.arena = arena};
    if (assembles || toolchain->target == &ptx_target)
        stages_emit(&job->stages, toolchain, function, &code);
    if (!assembles)
        return;
    struct image image = {0};
    tg_status status = toolchain->target->assemble(toolchain, &code, &image);
    if (status != TG_OK)
        arena_unwind(arena, status);
    stages_assembled(&job->stages, "assembling", &image);
    image_release(&image);
}

tg_status explain_variant(const struct module *module, const struct kernel *kernel,
                          const struct variant *variant, const struct toolchain *toolchain,
                          struct buffer *text)
{
    struct arena arena = {0};
    struct job job = {module, kernel, variant, *toolchain, .remarks = {.arena = &arena}};
    stages_begin_kernel(&job.stages, kernel, variant, toolchain);
    tg_status status = arena_try(&arena, compile, &job);
    const struct target *next =
        job.is_prepared ? backend_fallback(toolchain->target, variant->flags, status) : NULL;
    if (next)
        stages_fall_back(&job.stages, next);
    else if (job.is_prepared)
        buffer_append(text, job.remarks.bytes, job.remarks.size);
    stages_end(&job.stages);
    arena_release(&arena);
    if (!next)
        return status == TG_OK ? buffer_status(text) : status;
    buffer_print(text, "%s cannot compile the kernel, so %s takes it: %s\n",
                 toolchain->target->name, next->name, tg_error());
    TRY(next->open_for_emit(toolchain->architecture, &job.toolchain));
    return explain_variant(module, kernel, variant, &job.toolchain, text);
}
