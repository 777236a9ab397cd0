// Writes a plan's launch checks: straight-line steps for the checks that need no tensor's data.
#ifndef TEGULA_IR_LAUNCH_CHECKS_H
#define TEGULA_IR_LAUNCH_CHECKS_H

#include "ir/ir.h"

enum { LAUNCH_CHECK_MAX_STEPS = 512, LAUNCH_CHECK_MAX_VARIABLES = 32 };

// A step's code is its op's place in this list, which is a stored format: only ever append to it.
// `argument` is a loop's counter and `for` whether the loop gets that far, each of (first, limit,
// step) and a variable that counts the loop's iterations.
extern const enum ir_opcode launch_check_opcodes[];
extern const int launch_check_opcode_count;

struct launch_check_writer { // starts zeroed, but for `f`
    struct ir_function *f;
    struct table steps; // by an op's id
    int loop_count;
    bool computes_floats[LAUNCH_CHECK_MAX_STEPS]; // the step does, or one that it needs
};

enum launch_check_verdict {
    LAUNCH_CANNOT_CHECK,       // the host cannot compute the check
    LAUNCH_CHECKS_BY_INTEGERS, // and by comparing float arguments as they are given
    LAUNCH_CHECKS_BY_FLOATS,   // it is right only if the device rounds as the host does
};

// Adds a check on (condition, two values), for whenever a program reaches the function's cursor.
// The loops around the cursor must have no early exit.
enum launch_check_verdict launch_check_add(struct launch_check_writer *writer, int site,
                                           struct ir_op *const *operands);

#endif
