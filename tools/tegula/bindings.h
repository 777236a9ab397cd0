// The NAME=VALUE words of a command line, matched to one kernel's signature.
#ifndef TEGULA_TOOL_BINDINGS_H
#define TEGULA_TOOL_BINDINGS_H

#include "command.h"

enum purpose {
    FOR_RUNNING,   // inputs must be given, and outputs start as zeros
    FOR_COMPILING, // a tensor is only a type and a shape, and what is not given is made up
    FOR_TUNING,    // what is not given is made up: floats are random, and integers 0
};

struct bindings {
    const struct kernel *kernel;
    int64_t generics[MAX_GENERICS];        // GENERIC_UNSET where neither given nor inferred
    tg_argument arguments[MAX_PARAMETERS]; // of the declared parameters
    bool has_grid;
    tg_shape grid;
};

struct bindings *bindings_make(struct command *command, const struct kernel *kernel,
                               struct words words, enum purpose purpose);

// Reads one --hint: NAME=VALUE, or NAME for a value of 1.
const char *bindings_hint(struct command *command, const char *word, int64_t *value);

// The launch, with the command's hints.
tg_op bindings_launch(struct command *command, const struct bindings *bindings);

// Compiling ahead of time.

struct variants {
    int count;
    struct bindings **items;
};

// Reads the remaining operands as `KERNEL NAME=VALUE...`, any number of times. With no KERNEL, it
// gives every kernel, each with those of the words that it has a name for.
struct variants variants_read(struct command *command);

// New launches, for a call that consumes them.
tg_op *variants_launch(struct command *command, struct variants variants);

#endif
