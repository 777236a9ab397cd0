// Ranges and divisibility. A range that might wrap widens to its whole type.
//
// The facts of a float are those of its bits: one value or any, or for a parameter a range.
#ifndef TEGULA_IR_FACTS_H
#define TEGULA_IR_FACTS_H

#include "ir/ir.h"

static inline wide wide_min(wide a, wide b)
{
    return a < b ? a : b;
}

static inline wide wide_max(wide a, wide b)
{
    return a > b ? a : b;
}

struct ir_facts facts_any(tg_dtype dtype);
struct ir_facts facts_of_bits(tg_dtype dtype, uint64_t bits);
struct ir_facts facts_either(struct ir_facts a, struct ir_facts b);
struct ir_facts facts_both(struct ir_facts a, struct ir_facts b); // `a`, if they contradict
bool facts_fit(struct ir_facts facts, tg_dtype dtype);

// Of an element-wise op, as ir_evaluate takes it.
struct ir_facts facts_apply(enum ir_opcode opcode, tg_dtype from, tg_dtype to,
                            const struct ir_facts *operands);

// Of an op that is being built, from its operands'.
struct ir_facts facts_derive(const struct ir_op *op);

// Whether an integer add, sub, mul, neg, shl or convert surely gives the exact result.
bool facts_never_wraps(const struct ir_op *op);

#endif
