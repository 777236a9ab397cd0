// The `tegula` command: chooses the subcommand, and turns its failure into a message and a status.
#include "base/memory.h"
#include "command.h"
#include "runtime/cache/backend.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { EXIT_REFUSED = 1, EXIT_MISUSED = 2 };

enum {
    ANYWHERE = OPTION_BIT(OPTION_HELP) | OPTION_BIT(OPTION_BACKEND),
    READS_SOURCE = ANYWHERE | OPTION_BIT(OPTION_FOLDER) | OPTION_BIT(OPTION_DEFINE) |
                   OPTION_BIT(OPTION_NO_UNSAFE) | OPTION_BIT(OPTION_WERROR),
    LAUNCHES = READS_SOURCE | OPTION_BIT(OPTION_HINT) | OPTION_BIT(OPTION_GRID),
    COMPILES = LAUNCHES | OPTION_BIT(OPTION_OUTPUT) | OPTION_BIT(OPTION_ARCH),
};

static void subcommand_check(struct command *command)
{
    do {
        if (command->module)
            module_destroy(command->module);
        command->module = NULL;
        command_load(command, command_take(command, "a FILE"));
    } while (command->operands.count > 0);
}

static const struct subcommand {
    const char *name, *operands, *summary;
    unsigned options;
    void (*run)(struct command *command);
} subcommands[] = {
    {"check", "FILE...", "Reports the errors in a module.", READS_SOURCE, subcommand_check},
    {"gen", "FILE -o DIR [--arch sm_NN [KERNEL NAME=VALUE...]...]",
     "Writes the launchers NAME.tile.h and NAME.tile.c; --arch embeds compiled kernels.",
     COMPILES | OPTION_BIT(OPTION_DEPENDENCIES) | OPTION_BIT(OPTION_DEPENDENCY_FILE),
     subcommand_gen},
    {"emit", "FILE KERNEL [--to STAGE] [--arch sm_NN] [-o OUT] [NAME=VALUE...]",
     "Shows or saves a stage of one kernel's compilation; needs no GPU.",
     COMPILES | OPTION_BIT(OPTION_TO) | OPTION_BIT(OPTION_EXPLAIN), subcommand_emit},
    {"run", "FILE KERNEL [NAME=VALUE...] [--out NAME=FILE.npy]...", "Runs a kernel on .npy files.",
     LAUNCHES | OPTION_BIT(OPTION_OUT), subcommand_run},
    {"doctor", "", "Says which GPU, driver and back ends work here, and how to mend the others.",
     ANYWHERE, subcommand_doctor},
    {"tune", "FILE KERNEL [NAME=VALUE,VALUE...] [--hint NAME=VALUE,VALUE...] [NAME=VALUE...]",
     "Finds and remembers a kernel's fastest generics and hints, among any that are listed.",
     LAUNCHES | OPTION_BIT(OPTION_AFRESH) | OPTION_BIT(OPTION_BUDGET) | OPTION_BIT(OPTION_COMPARE) |
         OPTION_BIT(OPTION_NEARBY),
     subcommand_tune},
    {"cache", "list | clear | fill FILE [--arch sm_NN [-o DIR]] [KERNEL NAME=VALUE...]...",
     "Lists, clears or fills the cache of compiled kernels.", COMPILES, subcommand_cache},
};

static void print_usage(FILE *stream, const char *prefix, const struct subcommand *subcommand)
{
    fprintf(stream, "%stegula %s%s%s\n", prefix, subcommand->name, *subcommand->operands ? " " : "",
            subcommand->operands);
}

static void print_overview(FILE *stream)
{
    fputs("usage: tegula COMMAND [OPTION...]\n\n", stream);
    for (int i = 0; i < COUNT_OF(subcommands); i++) {
        print_usage(stream, "  ", &subcommands[i]);
        fprintf(stream, "      %s\n", subcommands[i].summary);
    }
    fputs("\nNAME=VALUE binds a tensor to a .npy file, or a scalar, generic or extent to a value.\n"
          "`tegula COMMAND --help` lists a command's options; `tegula --version` gives the "
          "version.\n",
          stream);
}

struct call {
    struct command command;
    const struct subcommand *subcommand;
    int count;
    char **words;
};

static void choose_backend(struct command *command)
{
    const char *name = command_option(command, OPTION_BACKEND);
    if (!name)
        return;
    if (!backend_named(name))
        command_misuse(command, "there is no '%s' back end; use ptx, tileir or cpu", name);
    if (setenv("TEGULA_BACKEND", name, 1) != 0)
        arena_unwind(command->arena, FAIL_OUT_OF_MEMORY());
}

static void perform(struct arena *arena, void *context)
{
    struct call *call = context;
    const struct subcommand *subcommand = call->subcommand;
    command_parse(&call->command, subcommand->options, call->count, call->words);
    if (command_option(&call->command, OPTION_HELP)) {
        print_usage(stdout, "usage: ", subcommand);
        printf("\n%s\n\n", subcommand->summary);
        command_print_options(subcommand->options);
        return;
    }
    choose_backend(&call->command);
    subcommand->run(&call->command);
    if (fflush(stdout) != 0 || ferror(stdout))
        arena_fail(arena, TG_IO_ERROR, "cannot write the output: %s", strerror(errno));
}

// A message that begins with its place stays as it is, for editors to follow.
static bool begins_with_place(const char *message)
{
    for (const char *c = message; *c && *c != '\n' && strncmp(c, ": ", 2) != 0; c++) {
        int length = 0;
        sscanf(c, ":%*[0-9]:%*[0-9]:%n", &length);
        if (length > 0)
            return true;
    }
    return false;
}

static int run_subcommand(const struct subcommand *subcommand, int count, char **words)
{
    struct arena arena = {0};
    struct call call = {{.arena = &arena, .name = subcommand->name}, subcommand, count, words};
    tg_status status = arena_try(&arena, perform, &call);
    if (status != TG_OK) {
        fflush(stdout);
        bool is_whole =
            begins_with_place(tg_error()) || strstr(tg_error(), "error: ") == tg_error();
        fprintf(stderr, "%s%s\n", is_whole ? "" : "tegula: error: ", tg_error());
    }
    if (call.command.is_misused)
        print_usage(stderr, "usage: ", subcommand);
    command_release(&call.command);
    arena_release(&arena);
    return status == TG_OK ? EXIT_SUCCESS : call.command.is_misused ? EXIT_MISUSED : EXIT_REFUSED;
}

int main(int count, char **words)
{
    const char *name = count > 1 ? words[1] : "";
    for (int i = 0; i < COUNT_OF(subcommands); i++)
        if (strcmp(name, subcommands[i].name) == 0)
            return run_subcommand(&subcommands[i], count - 2, words + 2);
    if (strcmp(name, "--version") == 0) {
        puts("tegula " TG_VERSION);
        return EXIT_SUCCESS;
    }
    if (strcmp(name, "--help") == 0 || strcmp(name, "-h") == 0 || strcmp(name, "help") == 0) {
        print_overview(stdout);
        return EXIT_SUCCESS;
    }
    if (count > 1)
        fprintf(stderr, "tegula: error: '%s' is not a command\n", name);
    print_overview(stderr);
    return EXIT_MISUSED;
}
