// Every lane-by-lane op of the PTX back end as a kernel of its own, and operands to try it on.
#ifndef TEGULA_TESTS_PTX_LANE_CASES_H
#define TEGULA_TESTS_PTX_LANE_CASES_H

#include "ir/ir.h"

// A thread's first four lanes come straight from their words and go straight to them. Its last four
// pass through variables, which hide how they were made.
enum { CASE_THREAD_LANES = 8, CASE_THREADS = 32, CASE_BLOCK_LANES = 256 };

struct lane_case {
    enum ir_opcode opcode;
    tg_dtype from, to; // of the first operand, and of the result
    bool fast;
    bool has_common_divisor; // so it goes through ptx_divide_by_common
    bool is_constant[3];
    uint64_t constant; // the bits of those operands
};

struct lane_cases {
    struct arena arena;
    bool is_hopper;
    int count;
    struct lane_case *cases;
    struct buffer
        text; // a module whose entry `case_K` takes the result's and three operands' addresses
};

tg_status lane_cases_make(struct lane_cases *list); // starts zeroed but for is_hopper

tg_dtype lane_case_operand(const struct lane_case *c, int k);

// The operands' bits for one lane: special values come first.
void lane_case_sample(const struct lane_case *c, uint64_t index, uint64_t *operands);

#endif
