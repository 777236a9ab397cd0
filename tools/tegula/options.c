// The command line's options: one table, which both parses and describes them.
#include "command.h"

#include <stdio.h>
#include <string.h>

static const struct spelling {
    const char *name;
    const char *value; // what the help calls it; NULL if the option takes none
    const char *help;
} spellings[OPTION_COUNT] = {
    [OPTION_OUTPUT] = {"-o", "PATH", "where to write"},
    [OPTION_FOLDER] = {"-I", "DIR", "look here for included files"},
    [OPTION_DEFINE] = {"-D", "NAME[=VALUE]", "define a macro"},
    [OPTION_DEPENDENCIES] = {"-MD", NULL, "also write NAME.tile.d, a rule for make"},
    [OPTION_DEPENDENCY_FILE] = {"-MF", "FILE", "write that rule to FILE"},
    [OPTION_NO_UNSAFE] = {"--no-unsafe", NULL, "refuse unsafe kernels and blocks"},
    [OPTION_WERROR] = {"-Werror", NULL, "fail if there is a warning"},
    [OPTION_BACKEND] = {"--backend", "NAME", "ptx, tileir or cpu"},
    [OPTION_TO] = {"--to", "STAGE", "ir (the default), gpu, tileir, ptx or cubin"},
    [OPTION_ARCH] = {"--arch", "sm_NN", "compile for this GPU, which need not be present"},
    [OPTION_EXPLAIN] = {"--explain", NULL, "say what became of each check, load and product"},
    [OPTION_HINT] = {"--hint", "NAME=VALUE", "a hint for the launch, such as warps=8"},
    [OPTION_GRID] = {"--grid", "N[,N...]", "the grid, or a prefix of the pieces"},
    [OPTION_OUT] = {"--out", "NAME=FILE.npy", "save a tensor once the kernel has succeeded"},
    [OPTION_AFRESH] = {"--afresh", NULL, "forget what earlier searches found"},
    [OPTION_BUDGET] = {"--budget", "SECONDS", "search for about this long"},
    [OPTION_COMPARE] = {"--compare", NULL, "pass over listed values that change the result"},
    [OPTION_NEARBY] = {"--nearby", NULL, "share the winner with nearby shapes"},
    [OPTION_HELP] = {"--help", NULL, "show this text"},
};

// A value may be joined to its option: directly to a short one, with `=` to a long one.
static bool matches(const struct spelling *spelling, const char *word, const char **joined)
{
    size_t length = strlen(spelling->name);
    *joined = NULL;
    if (strncmp(word, spelling->name, length) != 0)
        return false;
    if (!word[length])
        return true;
    bool is_long = spelling->name[1] == '-';
    *joined = word + length + is_long;
    return spelling->value && (!is_long || word[length] == '=');
}

static enum option find_option(struct command *command, unsigned accepted, const char *word,
                               const char **joined)
{
    for (int option = 0; option < OPTION_COUNT; option++)
        if ((accepted & OPTION_BIT(option)) &&
            matches(&spellings[option], strcmp(word, "-h") == 0 ? "--help" : word, joined))
            return (enum option)option;
    command_misuse(command, "'%s' is not an option of `tegula %s`", word, command->name);
}

void command_parse(struct command *command, unsigned accepted, int count, char **words)
{
    bool options_ended = false;
    for (int i = 0; i < count; i++) {
        const char *value = words[i];
        struct words *list = &command->operands;
        if (!options_ended && strcmp(value, "--") == 0) {
            options_ended = true;
            continue;
        }
        if (!options_ended && value[0] == '-') {
            enum option option = find_option(command, accepted, words[i], &value);
            const struct spelling *spelling = &spellings[option];
            if (!spelling->value)
                value = spelling->name;
            else if (!value && i + 1 < count)
                value = words[++i];
            if (!value || !*value)
                command_misuse(command, "%s needs a value: %s", spelling->name, spelling->value);
            list = &command->options[option];
        }
        ARENA_PUSH(command->arena, list->items, list->count, value);
    }
}

void command_print_options(unsigned accepted)
{
    enum { HELP_COLUMN = 22 };
    for (int option = 0; option < OPTION_COUNT; option++) {
        const struct spelling *spelling = &spellings[option];
        if (accepted & OPTION_BIT(option))
            printf("  %s %-*s%s\n", spelling->name, HELP_COLUMN - (int)strlen(spelling->name),
                   spelling->value ? spelling->value : "", spelling->help);
    }
}

const char *command_option(const struct command *command, enum option option)
{
    const struct words *values = &command->options[option];
    return values->count ? values->items[values->count - 1] : NULL;
}
