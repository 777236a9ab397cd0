// Small functions built by hand, and the lanes of their values, for testing a pass by itself.
#ifndef TESTS_IR_LANES_H
#define TESTS_IR_LANES_H

#include "base/memory.h"
#include "ir/build.h"
#include "ir/passes.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

// Calls `job` with an empty function, and returns the status that it unwound with.
tg_status with_function(void (*job)(struct ir_function *f, const void *context),
                        const void *context);

// Counts from `first` in row-major order, in i32.
struct ir_op *counting_tile(struct ir_function *f, struct ir_type shape, int first);

// Scatters a value, so that passes keep it; and finds it again, as the function's last op.
void keep_value(struct ir_function *f, struct ir_op *value);
const struct ir_op *kept_value(const struct ir_function *f);

// The bits of each lane, in the arena. The value may depend only on iotas and constants, through
// ops that work lane by lane or move lanes.
const uint64_t *lanes_of(const struct ir_function *f, const struct ir_op *value);

// A lane's place on each axis, and the reverse.
void lane_places(struct ir_type type, int64_t lane, int32_t *places);
int64_t lane_at(struct ir_type type, const int32_t *places);

int count_ops(const struct ir_function *f, enum ir_opcode opcode);

#endif
