// `tegula emit`: compiles one variant of a kernel up to a stage, with no GPU and no cache.
#include "base/file.h"
#include "base/memory.h"
#include "bindings.h"
#include "runtime/cache/backend.h"
#include "runtime/cache/explain.h"
#include "runtime/launch/bind.h"
#include "runtime/trace/stages.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum stage { STAGE_IR, STAGE_GPU, STAGE_TILEIR, STAGE_PTX, STAGE_CUBIN };
enum { DEFAULT_ARCHITECTURE = 90, ALIGNED_ADDRESS = 1 << 20 };

static enum stage read_stage(struct command *command)
{
    static const char *const names[] = {"ir", "gpu", "tileir", "ptx", "cubin"};
    const char *name = command_option(command, OPTION_TO);
    for (int i = 0; i < COUNT_OF(names); i++)
        if (!name || strcmp(name, names[i]) == 0)
            return (enum stage)i;
    command_misuse(command, "--to takes ir, gpu, tileir, ptx or cubin, not '%s'", name);
}

static const struct target *choose_target(struct command *command, enum stage stage,
                                          int architecture)
{
    const struct target *named = backend_named(command_option(command, OPTION_BACKEND));
    const struct target *needed = stage == STAGE_TILEIR                      ? &tileir_target
                                  : stage == STAGE_PTX || stage == STAGE_GPU ? &ptx_target
                                                                             : NULL;
    if ((named == &cpu_target && stage != STAGE_IR) || (named && needed && named != needed))
        command_misuse(command, "the %s back end has no stage '%s'", named->name,
                       command_option(command, OPTION_TO));
    return named ? named : needed ? needed : backend_choose(architecture, 0);
}

static void open_toolchain(struct command *command, enum stage stage, struct toolchain *toolchain)
{
    const char *name = command_option(command, OPTION_ARCH);
    int architecture = name ? command_architecture(command, name) : DEFAULT_ARCHITECTURE;
    const struct target *target = choose_target(command, stage, architecture);
    // Bytecode is written for the assembler that the user names, if that works.
    bool wants_assembler = stage == STAGE_TILEIR && getenv("TEGULA_TILEIRAS");
    if (target == &cpu_target || stage == STAGE_CUBIN)
        command_require(command, target->open(target == &cpu_target ? 0 : architecture, toolchain));
    else if (!wants_assembler || target->open(architecture, toolchain) != TG_OK)
        command_require(command, target->open_for_emit(architecture, toolchain));
}

static struct argument contiguous(struct arena *arena, tg_dtype dtype, const tg_shape *shape)
{
    int64_t *strides = ARENA_NEW(arena, int64_t, TG_MAX_RANK);
    int64_t stride = 1;
    for (int axis = shape->rank - 1; axis >= 0; axis--) {
        strides[axis] = stride;
        if (shape->extents[axis] && __builtin_mul_overflow(stride, shape->extents[axis], &stride))
            arena_fail(arena, TG_INVALID, "the extents make a tensor too large for any memory");
    }
    return (struct argument){ARGUMENT_TENSOR, dtype, shape, strides, .address = ALIGNED_ADDRESS};
}

static struct argument describe(struct arena *arena, const tg_argument *given)
{
    if (given->kind == TG_ARGUMENT_SIGNED)
        return (struct argument){ARGUMENT_SIGNED, .signed_value = given->as.signed_value};
    if (given->kind == TG_ARGUMENT_UNSIGNED)
        return (struct argument){ARGUMENT_UNSIGNED, .unsigned_value = given->as.unsigned_value};
    if (given->kind == TG_ARGUMENT_REAL)
        return (struct argument){ARGUMENT_REAL, .real_value = given->as.real_value};
    return contiguous(arena, given->as.like.dtype, &given->as.like.shape);
}

static void select_variant(struct command *command, const struct bindings *bindings,
                           int architecture, struct variant *variant)
{
    const struct kernel *kernel = bindings->kernel;
    struct argument *arguments =
        ARENA_NEW(command->arena, struct argument, kernel->parameter_count);
    for (int i = 0; i < kernel->declared_count; i++)
        arguments[i] = describe(command->arena, &bindings->arguments[i]);
    for (int i = kernel->declared_count; i < kernel->parameter_count; i++) {
        const struct module_variable *variable =
            &command->module->variables[kernel->parameters[i].variable];
        arguments[i] = contiguous(command->arena, variable->dtype, &variable->shape);
    }
    int32_t hints[HINT_COUNT] = {0};
    for (int i = 0; i < command->options[OPTION_HINT].count; i++) {
        int64_t value;
        const char *name = bindings_hint(command, command->options[OPTION_HINT].items[i], &value);
        command_require(command, bind_hint(name, value, architecture, hints));
    }
    struct launch_request request = {
        .module = command->module,
        .arguments = arguments,
        .generics = bindings->generics,
        .hints = hints,
        .grid = bindings->has_grid ? &bindings->grid : NULL,
        .architecture = architecture,
    };
    uint64_t frame[MAX_SLOTS];
    command_require(command, bind_arguments(kernel, &request, variant, frame));
}

static tg_status save(const char *path, const struct buffer *output)
{
    if (path)
        return file_replace(path, output->bytes, output->size);
    fwrite(buffer_text(output), 1, output->size, stdout);
    return TG_OK;
}

struct emission {
    const struct module *module;
    const struct kernel *kernel;
    struct variant variant;
    enum stage stage;
    struct toolchain toolchain;
    struct stages stages;
    bool is_prepared; // so a failure is the back end's
    struct buffer output;
};

static void assemble(struct arena *arena, struct emission *job, const struct buffer *code)
{
    struct image image = {0};
    tg_status status = job->toolchain.target->assemble(&job->toolchain, code, &image);
    if (status != TG_OK)
        arena_unwind(arena, status);
    stages_assembled(&job->stages, "assembling", &image);
    buffer_append(&job->output, image.cubin.bytes, image.cubin.size);
    image_release(&image);
}

static void compile(struct arena *arena, void *context)
{
    struct emission *job = context;
    const struct toolchain *toolchain = &job->toolchain;
    struct ir_function *function = module_lower(arena, job->module, job->kernel, &job->variant);
    function = ir_prepare_observed(function, &toolchain->traits, 0, &job->stages.observer);
    job->is_prepared = true;
    if (job->stage == STAGE_IR) {
        ir_print(function, &job->output);
        return;
    }
    struct buffer code = {.arena = arena};
    function->listing = job->stage == STAGE_GPU ? &job->output : NULL;
    stages_emit(&job->stages, toolchain, function, &code);
    if (job->stage == STAGE_CUBIN)
        assemble(arena, job, &code);
    else if (job->stage > STAGE_GPU)
        job->output = code;
}

// Compiles as a launch would, so with another back end if the default one fails.
static tg_status run_back_ends(struct command *command, struct emission *job)
{
    job->output = (struct buffer){.arena = command->arena};
    job->is_prepared = false;
    stages_begin_kernel(&job->stages, job->kernel, &job->variant, &job->toolchain);
    tg_status status = arena_try(command->arena, compile, job);
    const struct target *failed = job->toolchain.target, *next = NULL;
    if (job->is_prepared && job->stage != STAGE_TILEIR)
        next = backend_fallback(failed, 0, status);
    if (next)
        stages_fall_back(&job->stages, next);
    stages_end(&job->stages);
    if (!next)
        return status;
    TRY((job->stage == STAGE_CUBIN ? next->open : next->open_for_emit)(job->toolchain.architecture,
                                                                       &job->toolchain));
    return run_back_ends(command, job);
}

static void explain(struct command *command, const struct emission *job, FILE *file)
{
    struct buffer text = {0};
    tg_status status =
        explain_variant(job->module, job->kernel, &job->variant, &job->toolchain, &text);
    fputs(buffer_text(&text), file);
    buffer_release(&text);
    command_require(command, status);
}

void subcommand_emit(struct command *command)
{
    const char *path = command_take(command, "a FILE");
    const char *name = command_take(command, "a KERNEL");
    const char *output = command_option(command, OPTION_OUTPUT);
    bool explains = command_option(command, OPTION_EXPLAIN) != NULL;
    enum stage stage = read_stage(command);
    bool prints_bytes = stage > STAGE_GPU && !output;
    if (prints_bytes && stage != STAGE_PTX && isatty(STDOUT_FILENO))
        command_misuse(command, "that stage is not text; give -o OUT");
    struct emission job = {.stage = stage};
    open_toolchain(command, stage, &job.toolchain);

    command_load(command, path);
    job.module = command->module;
    job.kernel = command_kernel(command, name);
    command_require(command, tg_device_use(tg_device_cpu(0))); // where .npy files are read to
    struct bindings *bindings =
        bindings_make(command, job.kernel, command->operands, FOR_COMPILING);
    select_variant(command, bindings, job.toolchain.architecture, &job.variant);

    if (explains)
        explain(command, &job, prints_bytes ? stderr : stdout);
    if (explains && !output && !command_option(command, OPTION_TO))
        return;
    command_require(command, run_back_ends(command, &job));
    command_require(command, save(output, &job.output));
}
