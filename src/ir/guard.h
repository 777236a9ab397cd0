// Writes a plan's guard: straight-line steps that compute the checks which need no tensor's data.
#ifndef TEGULA_IR_GUARD_H
#define TEGULA_IR_GUARD_H

#include "ir/ir.h"

enum { GUARD_MAX_STEPS = 512, GUARD_MAX_VARIABLES = 32 };

// A step's code is its op's place in this list, which is a stored format: only ever append to it.
// `argument` is a loop's counter and `for` whether the loop gets that far, each of (first, limit,
// step) and a variable that counts the loop's rounds.
extern const enum ir_opcode guard_opcodes[];
extern const int guard_opcode_count;

struct guard_writer { // starts zeroed, but for `f`
    struct ir_function *f;
    struct table steps; // by an op's id
    int loop_count;
    bool computes_floats[GUARD_MAX_STEPS]; // the step does, or one that it needs
};

enum guard_verdict {
    GUARD_CANNOT,      // the host cannot compute the check
    GUARD_BY_INTEGERS, // and by comparing float arguments as they are given
    GUARD_BY_FLOATS,   // it is right only if the device rounds as the host does
};

// Adds a check on (condition, two values), for whenever a program reaches the function's cursor.
// The loops around the cursor must have no early exit.
enum guard_verdict guard_add_check(struct guard_writer *writer, int site,
                                   struct ir_op *const *operands);

#endif
