// One random kernel with the arguments for it, all drawn from a seed.
//
// The kernel's results are the same bits on every back end, but for the payloads of NaNs and for
// the tensor `near`. Its loops end whatever it reads. Some kernels fail a check on purpose, some
// get bad offsets for their segments, and a few index by the bits of a NaN, or must not compile.
#ifndef TESTS_RANDOM_TRIAL_H
#define TESTS_RANDOM_TRIAL_H

#include "base/buffer.h"
#include "base/dtype.h"

enum tensor_role { // in the order of the kernel's parameters
    TENSOR_Z,      // results, stored in many ways
    TENSOR_MARK,   // a program stores only its own number here, at wild places
    TENSOR_NEAR,   // results that back ends may round differently
    TENSOR_TRACE,  // the bits of the kernel's variables
    TENSOR_BINS,   // atomic
    TENSOR_CLAIMS, // under bad offsets, a program adds ONE_CLAIM and its number to all it owns
    TENSOR_A,      // from here on, inputs
    TENSOR_B,
    TENSOR_IDS,
    TENSOR_OFFSETS,
    TENSOR_COUNT,
};

// A tensor within a larger allocation, the rest of which is its guard zone.
struct layout {
    const char *name;
    tg_dtype dtype;
    tg_shape shape;
    int64_t strides[TG_MAX_RANK];
    int64_t offset, allocated; // in elements
};

enum family {
    FAMILY_SMALL,     // the whole language, on tiles that a warp or two hold
    FAMILY_WIDE,      // the same on larger tiles
    FAMILY_PIPELINES, // large products in loops, on small integers
};

enum { VARIABLE_EXTENT = 48, MAX_OFFSETS = 6, ONE_CLAIM = 1 << 24 };

struct trial {
    uint64_t seed;
    enum family family;
    struct buffer source; // one statement to a line
    struct layout tensors[TENSOR_COUNT];
    bool may_fail;        // else every index is in range
    bool reads_nan_bits;  // for an index into `mark`, so back ends may differ there, and in failing
    bool must_be_refused; // its signature has an effect
    bool has_variable;    // it updates the module's `atomic int visits[VARIABLE_EXTENT]`
    int piece[2];
    bool owns_rows;                // the last axis of the outputs is not cut
    int segmented_axis;            // of the outputs, or -1
    uint64_t offsets[MAX_OFFSETS]; // the bits of that tensor's elements
    bool has_bad_offsets;          // they decrease or leave the tensor, so the launch must fail
    bool shares_trace; // it is atomic, since segments would cut it as they do the outputs
    int32_t s, t;      // the scalar arguments
    double r;
};

// The caller releases the source.
void trial_generate(uint64_t seed, enum family family, struct trial *trial);

// How many places on a grid axis may have a piece.
int64_t trial_places(const struct trial *trial, int axis);

// The mark of the program that owns an element, or 0 if none does. The offsets must be good.
int32_t trial_owner(const struct trial *trial, int64_t row, int64_t column);

uint64_t random_next(uint64_t *state);
int random_below(uint64_t *state, int limit);
uint64_t random_element(uint64_t *state, tg_dtype dtype); // favours small and extreme values

#endif
