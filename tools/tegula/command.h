// One call of the `tegula` command: what it was asked, and the subcommands that do it.
//
// A subcommand runs inside arena_try, and fails by unwinding with a message.
#ifndef TEGULA_TOOL_COMMAND_H
#define TEGULA_TOOL_COMMAND_H

#include "base/buffer.h"
#include "lang/module.h"

#include <tegula/tegula.h>

struct words {
    int count;
    const char **items;
};

enum option {
    OPTION_OUTPUT,
    OPTION_FOLDER,
    OPTION_DEFINE,
    OPTION_DEPENDENCIES,
    OPTION_DEPENDENCY_FILE,
    OPTION_NO_UNSAFE,
    OPTION_WERROR,
    OPTION_BACKEND,
    OPTION_TO,
    OPTION_ARCH,
    OPTION_EXPLAIN,
    OPTION_HINT,
    OPTION_GRID,
    OPTION_OUT,
    OPTION_AFRESH,
    OPTION_BUDGET,
    OPTION_COMPARE,
    OPTION_NEARBY,
    OPTION_HELP,
    OPTION_COUNT,
};

#define OPTION_BIT(option) (1U << (option))

struct command {
    struct arena *arena;
    const char *name;                   // of the subcommand
    struct words operands;              // the words that are not options
    struct words options[OPTION_COUNT]; // the values of each, in order
    bool is_misused;                    // the failure is wrong usage

    // Released when the command ends, however it does.
    struct module *module;
    tg_module runtime_module;
    int tensor_count;
    tg_tensor *tensors;
};

// Sorts the words after the subcommand. `accepted` is a set of OPTION_BITs.
void command_parse(struct command *command, unsigned accepted, int count, char **words);
void command_print_options(unsigned accepted);
const char *command_option(const struct command *command, enum option option); // last, or NULL

_Noreturn void command_misuse(struct command *command, const char *format, ...) PRINTF_LIKE(2, 3);
void command_require(const struct command *command, tg_status status); // unwinds unless TG_OK

// Takes the first operand that is left. `what` names it if it is missing.
const char *command_take(struct command *command, const char *what);
void command_refuse_rest(struct command *command);

// Splits NAME=VALUE: gives the name, and points `value` at the rest.
const char *command_split(struct command *command, const char *word, const char **value);
bool parse_integer(const char *text, int64_t *value); // all of it, in decimal or with 0x
int command_architecture(struct command *command, const char *name); // 90 for "sm_90"

// Reads and checks a file, into `module`; the second opens the same file for the runtime.
void command_load(struct command *command, const char *path);
tg_module command_runtime_module(struct command *command);
const struct kernel *command_kernel(const struct command *command, const char *name);

tg_tensor command_keep(struct command *command, tg_tensor tensor); // to be released at the end
void command_release(struct command *command);

void subcommand_gen(struct command *command);
void subcommand_emit(struct command *command);
void subcommand_run(struct command *command);
void subcommand_doctor(struct command *command);
void subcommand_tune(struct command *command);
void subcommand_cache(struct command *command);

#endif
