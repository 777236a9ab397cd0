// `tegula gen`: checks a module, then writes its launchers and the rule that says when to do so
// again. A module with an error writes nothing.
#include "base/file.h"
#include "bindings.h"
#include "launchers.h"

#include <string.h>

static const char *module_name(struct arena *arena, const char *path)
{
    const char *slash = strrchr(path, '/');
    const char *name = slash ? slash + 1 : path;
    const char *dot = strrchr(name, '.');
    return arena_string(arena, name, dot && dot != name ? (size_t)(dot - name) : strlen(name));
}

static void collect(void *context, const void *bytes, size_t size)
{
    buffer_append(context, bytes, size);
}

static void precompile(struct command *command, struct buffer *precompiled)
{
    struct words architectures = command->options[OPTION_ARCH];
    command_require(command, tg_device_use(tg_device_cpu(0)));
    struct variants variants = variants_read(command);
    for (int i = 0; i < architectures.count; i++) {
        int architecture = command_architecture(command, architectures.items[i]);
        struct buffer bytes = {0}; // not in the arena, which must not unwind through the runtime
        tg_status status = tg_precompile_to(variants_launch(command, variants), variants.count,
                                            architecture, collect, &bytes);
        if (status == TG_OK)
            status = buffer_status(&bytes);
        buffer_append(precompiled, bytes.bytes, bytes.size);
        buffer_release(&bytes);
        command_require(command, status);
    }
}

static void write_path_for_make(struct buffer *rule, const char *path)
{
    for (const char *c = path; *c; c++) {
        if (*c == '\n')
            arena_fail(rule->arena, TG_INVALID, "make cannot name '%s', which spans lines", path);
        if (strchr(" \t#:$", *c))
            buffer_byte(rule, *c == '$' ? '$' : '\\');
        buffer_byte(rule, (uint8_t)*c);
    }
}

// Each included file also gets a rule of its own, so that removing one does not stop make.
static void write_rule(struct buffer *rule, const struct module *module, const char *stem)
{
    write_path_for_make(rule, stem);
    buffer_print(rule, ".c ");
    write_path_for_make(rule, stem);
    buffer_print(rule, ".h:");
    for (int i = 0; i < module->file_count; i++) {
        buffer_print(rule, " \\\n  ");
        write_path_for_make(rule, module->files[i].name);
    }
    buffer_byte(rule, '\n');
    for (int i = 1; i < module->file_count; i++) {
        write_path_for_make(rule, module->files[i].name);
        buffer_print(rule, ":\n");
    }
}

static void save(const struct command *command, const char *path, const struct buffer *text)
{
    command_require(command, file_replace(path, text->bytes, text->size));
}

void subcommand_gen(struct command *command)
{
    struct arena *arena = command->arena;
    const char *path = command_take(command, "a FILE");
    const char *folder = command_option(command, OPTION_OUTPUT);
    bool embeds_code = command_option(command, OPTION_ARCH) != NULL;
    if (!folder)
        command_misuse(command, "`tegula gen` needs -o DIR");
    if (!embeds_code)
        command_refuse_rest(command);
    command_load(command, path);

    const char *name = module_name(arena, path);
    const char *separator = folder[strlen(folder) - 1] == '/' ? "" : "/";
    const char *stem = arena_format(arena, "%s%s%s.tile", folder, separator, name);
    const char *rule_path = command_option(command, OPTION_DEPENDENCY_FILE);
    if (!rule_path && command_option(command, OPTION_DEPENDENCIES))
        rule_path = arena_format(arena, "%s.d", stem);

    struct buffer precompiled = {.arena = arena}, header = {.arena = arena};
    struct buffer source = {.arena = arena}, rule = {.arena = arena};
    if (embeds_code)
        precompile(command, &precompiled);
    launchers_write_header(command->module, name, &header);
    launchers_write_source(command->module, name, &precompiled, &source);
    if (rule_path)
        write_rule(&rule, command->module, stem);

    command_require(command, file_make_folders(folder, 0777));
    if (rule_path)
        save(command, rule_path, &rule);
    save(command, arena_format(arena, "%s.h", stem), &header);
    save(command, arena_format(arena, "%s.c", stem), &source);
}
