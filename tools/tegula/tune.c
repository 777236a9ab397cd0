// `tegula tune`: searches the generics and hints that were given lists of values, or else those
// that the tuner derives. Progress goes to standard error, and the winner to standard output.
#include "bindings.h"

#include <inttypes.h>
#include <string.h>

struct space {
    int count;
    tg_tunable *tunables;
};

static bool is_generic(const struct kernel *kernel, const char *name)
{
    for (int i = 0; i < kernel->generic_count; i++)
        if (strcmp(kernel->generics[i].name, name) == 0)
            return true;
    return false;
}

static tg_tunable read_tunable(struct command *command, const char *name, const char *list)
{
    int64_t *values = NULL;
    int count = 0;
    for (char *rest = arena_format(command->arena, "%s", list); rest;) {
        const char *text = strsep(&rest, ",");
        int64_t value = strcmp(text, "true") == 0;
        if (!value && strcmp(text, "false") != 0 && !parse_integer(text, &value))
            command_misuse(command, "'%s' takes a list of integers or bools, not '%s'", name, list);
        ARENA_PUSH(command->arena, values, count, value);
    }
    return (tg_tunable){name, count, values};
}

// Moves the words that list values for a hint, or for a generic of `kernel`, into the space.
static void take_lists(struct command *command, const struct kernel *kernel, struct words *words,
                       struct space *space)
{
    int kept = 0;
    for (int i = 0; i < words->count; i++) {
        const char *word = words->items[i], *list;
        const char *name = strchr(word, ',') ? command_split(command, word, &list) : NULL;
        if (!name || (kernel && !is_generic(kernel, name))) {
            words->items[kept++] = word;
            continue;
        }
        tg_tunable tunable = read_tunable(command, name, list);
        ARENA_PUSH(command->arena, space->tunables, space->count, tunable);
    }
    words->count = kept;
}

static double read_budget(struct command *command)
{
    const char *text = command_option(command, OPTION_BUDGET);
    int64_t seconds = 0;
    if (text && (!parse_integer(text, &seconds) || seconds < 1))
        command_misuse(command, "--budget takes a whole number of seconds, not '%s'", text);
    return (double)seconds;
}

static void print_choice(FILE *stream, const tg_choice *choice)
{
    for (int i = 0; i < choice->count; i++)
        fprintf(stream, "%s=%" PRId64 " ", choice->settings[i].name, choice->settings[i].value);
    if (choice->seconds > 0)
        fprintf(stream, " %.1f us", choice->seconds * 1e6);
}

static bool show_progress(void *context, const tg_search_progress *progress)
{
    (void)context;
    fprintf(stderr, "[%d/%d] ", progress->done, progress->total);
    print_choice(stderr, progress->choice);
    if (progress->error)
        fprintf(stderr, " cannot run: %.*s", (int)strcspn(progress->error, "\n"), progress->error);
    fputs(progress->was_remembered ? " (remembered)\n" : "\n", stderr);
    return true;
}

void subcommand_tune(struct command *command)
{
    const char *path = command_take(command, "a FILE");
    const char *name = command_take(command, "a KERNEL");
    command_load(command, path);
    const struct kernel *kernel = command_kernel(command, name);
    struct space space = {0};
    take_lists(command, kernel, &command->operands, &space);
    take_lists(command, NULL, &command->options[OPTION_HINT], &space);
    double budget = read_budget(command);
    const char *backend; // asked first, so that an unusable one is not blamed on a parameter
    command_require(command, tg_device_backend(tg_device_default(), &backend));
    struct bindings *bindings = bindings_make(command, kernel, command->operands, FOR_TUNING);

    tg_search search = {.tunable_count = space.count,
                        .tunables = space.tunables,
                        .afresh = command_option(command, OPTION_AFRESH) != NULL,
                        .progress = show_progress,
                        .budget = budget,
                        .compare = command_option(command, OPTION_COMPARE) != NULL,
                        .nearby = command_option(command, OPTION_NEARBY) != NULL};
    tg_choice best;
    command_require(command, tg_tune(bindings_launch(command, bindings), &search, &best));
    print_choice(stdout, &best);
    putchar('\n');
}
