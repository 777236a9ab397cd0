// `tegula cache`: lists, fills and clears the compiled kernels on disk.
#include "bindings.h"

#include <inttypes.h>
#include <limits.h>
#include <string.h>

struct totals {
    int count;
    uint64_t size;
};

static void print_entry(void *context, const tg_cache_entry *entry)
{
    struct totals *totals = context;
    totals->count++;
    totals->size += entry->size;
    const char *slash = strrchr(entry->path, '/');
    printf("%-24s sm_%-4d %10" PRIu64 "  %s%s\n", entry->is_damaged ? "(damaged)" : entry->kernel,
           entry->architecture, entry->size, slash ? slash + 1 : entry->path,
           entry->is_precompiled ? "  precompiled" : "");
}

static void list(struct command *command)
{
    char folder[PATH_MAX];
    struct totals totals = {0};
    command_require(command, tg_cache_folder(folder, sizeof folder));
    command_require(command, tg_cache_list(print_entry, &totals));
    printf("%d %s, %" PRIu64 " bytes, in %s\n", totals.count,
           totals.count == 1 ? "entry" : "entries", totals.size, folder);
}

static void fill(struct command *command)
{
    struct words architectures = command->options[OPTION_ARCH];
    const char *folder = command_option(command, OPTION_OUTPUT);
    if (folder && architectures.count == 0)
        command_misuse(command, "-o needs --arch");
    command_load(command, command_take(command, "a FILE"));
    if (architectures.count > 0)
        command_require(command, tg_device_use(tg_device_cpu(0)));
    struct variants variants = variants_read(command);
    if (architectures.count == 0)
        command_require(command, tg_warm_up(variants_launch(command, variants), variants.count));
    for (int i = 0; i < architectures.count; i++) {
        int architecture = command_architecture(command, architectures.items[i]);
        command_require(command, tg_precompile(variants_launch(command, variants), variants.count,
                                               architecture, folder));
    }
}

void subcommand_cache(struct command *command)
{
    const char *action = command->operands.count ? command_take(command, "an action") : "list";
    if (strcmp(action, "fill") == 0) {
        fill(command);
    } else if (strcmp(action, "list") == 0) {
        command_refuse_rest(command);
        list(command);
    } else if (strcmp(action, "clear") == 0) {
        command_refuse_rest(command);
        command_require(command, tg_cache_clear());
    } else {
        command_misuse(command, "`tegula cache` takes list, clear or fill, not '%s'", action);
    }
}
