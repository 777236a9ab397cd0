// What the subcommands share: reading operands, loading the module, and failing.
#include "command.h"

#include <ctype.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

_Noreturn void command_misuse(struct command *command, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    status_set_list(format, arguments);
    va_end(arguments);
    command->is_misused = true;
    arena_unwind(command->arena, TG_INVALID);
}

void command_require(const struct command *command, tg_status status)
{
    if (status != TG_OK)
        arena_unwind(command->arena, status);
}

const char *command_take(struct command *command, const char *what)
{
    if (command->operands.count == 0)
        command_misuse(command, "`tegula %s` needs %s", command->name, what);
    command->operands.count--;
    return *command->operands.items++;
}

void command_refuse_rest(struct command *command)
{
    if (command->operands.count > 0)
        command_misuse(command, "unexpected '%s'", command->operands.items[0]);
}

const char *command_split(struct command *command, const char *word, const char **value)
{
    const char *sign = strchr(word, '=');
    if (!sign || sign == word)
        command_misuse(command, "expected NAME=VALUE, not '%s'", word);
    *value = sign + 1;
    return arena_string(command->arena, word, (size_t)(sign - word));
}

bool parse_integer(const char *text, int64_t *value)
{
    char *end;
    errno = 0;
    *value = strtoll(text, &end, strpbrk(text, "xX") ? 16 : 10);
    return end != text && !*end && errno == 0;
}

int command_architecture(struct command *command, const char *name)
{
    char *end = NULL;
    long number = 0;
    if (strncmp(name, "sm_", 3) == 0 && isdigit((unsigned char)name[3]))
        number = strtol(name + 3, &end, 10);
    if (number < 10 || number > 999 || (*end && strcmp(end, "a") != 0))
        command_misuse(command, "'%s' is not an architecture, such as sm_90", name);
    return (int)number;
}

void command_load(struct command *command, const char *path)
{
    struct module_options options = {
        .file_count = 1,
        .files = &(struct module_file){.name = path},
        .folder_count = command->options[OPTION_FOLDER].count,
        .folders = command->options[OPTION_FOLDER].items,
        .define_count = command->options[OPTION_DEFINE].count,
        .defines = command->options[OPTION_DEFINE].items,
        .no_unsafe = command_option(command, OPTION_NO_UNSAFE) != NULL,
    };
    command_require(command, module_create(&options, &command->module));
    const struct messages *warnings = &command->module->warnings;
    if (warnings->count)
        fprintf(stderr, "%s\n", buffer_text(&warnings->text));
    if (warnings->count && command_option(command, OPTION_WERROR))
        arena_fail(command->arena, TG_COMPILE_ERROR, "%s has warnings, which -Werror refuses",
                   path);
}

tg_module command_runtime_module(struct command *command)
{
    tg_module_options options = {
        .folder_count = command->options[OPTION_FOLDER].count,
        .folders = command->options[OPTION_FOLDER].items,
        .define_count = command->options[OPTION_DEFINE].count,
        .defines = command->options[OPTION_DEFINE].items,
        .no_unsafe = command_option(command, OPTION_NO_UNSAFE) != NULL,
    };
    if (!command->runtime_module.id)
        command->runtime_module = tg_module_load(command->module->files[0].name, &options);
    command_require(command, tg_check(command->runtime_module));
    return command->runtime_module;
}

const struct kernel *command_kernel(const struct command *command, const char *name)
{
    const struct module *module = command->module;
    const struct kernel *kernel = module_find_kernel(module, name);
    if (kernel)
        return kernel;
    struct buffer names = {.arena = command->arena};
    for (int i = 0; i < module->kernel_count; i++)
        buffer_print(&names, "%s%s", i ? ", " : "", module->kernels[i].name);
    arena_fail(command->arena, TG_INVALID, "%s has no kernel '%s'; it has %s",
               module->files[0].name, name, names.size ? names.bytes : "none");
}

tg_tensor command_keep(struct command *command, tg_tensor tensor)
{
    ARENA_PUSH(command->arena, command->tensors, command->tensor_count, tensor);
    return tensor;
}

void command_release(struct command *command)
{
    for (int i = 0; i < command->tensor_count; i++)
        tg_release(command->tensors[i]);
    if (command->runtime_module.id)
        tg_release(command->runtime_module);
    if (command->module)
        module_destroy(command->module);
}
