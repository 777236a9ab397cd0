// `tegula run`: one launch on .npy files. No file is written unless the launch succeeds.
#include "bindings.h"

#include <string.h>

static tg_tensor find_output(struct command *command, const struct bindings *bindings,
                             const char *name)
{
    const struct kernel *kernel = bindings->kernel;
    for (int i = 0; i < kernel->declared_count; i++) {
        enum parameter_kind kind = kernel->parameters[i].kind;
        if (strcmp(kernel->parameters[i].name, name) != 0)
            continue;
        if (kind == PARAMETER_MUT)
            return bindings->arguments[i].as.pieces.tensor;
        if (kind == PARAMETER_ATOMIC || kind == PARAMETER_POINTER)
            return bindings->arguments[i].as.tensor;
    }
    for (int i = 0; i < command->module->variable_count; i++)
        if (strcmp(command->module->variables[i].name, name) == 0)
            return command_keep(command, tg_module_variable(command_runtime_module(command), name));
    arena_fail(command->arena, TG_INVALID,
               "--out takes a `mut` or `atomic` tensor, and '%s' is not one in\n    %s", name,
               kernel->signature);
}

void subcommand_run(struct command *command)
{
    const char *path = command_take(command, "a FILE");
    const char *name = command_take(command, "a KERNEL");
    struct words outs = command->options[OPTION_OUT];
    struct output {
        const char *name, *path;
        tg_tensor tensor;
    } *outputs = ARENA_NEW(command->arena, struct output, outs.count);
    for (int i = 0; i < outs.count; i++)
        outputs[i].name = command_split(command, outs.items[i], &outputs[i].path);

    command_load(command, path);
    const struct kernel *kernel = command_kernel(command, name);
    const char *backend; // asked first, so that an unusable one is not blamed on a parameter
    command_require(command, tg_device_backend(tg_device_default(), &backend));
    struct bindings *bindings = bindings_make(command, kernel, command->operands, FOR_RUNNING);
    for (int i = 0; i < outs.count; i++)
        outputs[i].tensor = find_output(command, bindings, outputs[i].name);

    command_require(command, tg_sync(bindings_launch(command, bindings)));
    for (int i = 0; i < outs.count; i++)
        command_require(command, tg_save_npy(outputs[i].tensor, outputs[i].path));
}
