// Butterfly networks: steps in which each element of an axis meets the one whose place differs in
// one bit. Sorts, flips, and reductions and scans of structs are made of them.
//
// A step is a reduce over an axis of 2, which the ptx back end does in registers or by a shuffle.
// Slices would pass through shared memory.
#ifndef TEGULA_LANG_NETWORK_H
#define TEGULA_LANG_NETWORK_H

#include "ir/build.h"

// A value of any element type as one of DTYPES_NUMBER, or as unsigned bits, with nothing lost.
struct ir_op *as_number(struct ir_function *f, struct ir_op *value);
struct ir_op *from_number(struct ir_function *f, struct ir_op *number, tg_dtype dtype);
struct ir_op *as_bits(struct ir_function *f, struct ir_op *value);
struct ir_op *from_bits(struct ir_function *f, struct ir_op *bits, tg_dtype dtype);

// Lengthens the axis to a power of two with a scalar, after the tile or before it.
struct ir_op *network_pad(struct ir_function *f, struct ir_op *tile, int axis, struct ir_op *filler,
                          bool before);

// In the rest, the axis has a power of two, and `bit` is one of the bits of a place on it.

// Whether each element's place has the bit; it broadcasts to the shape.
struct ir_op *network_has_bit(struct ir_function *f, struct ir_type shape, int axis, int32_t bit);

// The two of each pair combined by min, max or xor, in the places of both.
struct ir_op *network_combine(struct ir_function *f, enum ir_opcode combiner, struct ir_op *tile,
                              int axis, int32_t bit);

// Of integers: each element's partner.
struct ir_op *network_partners(struct ir_function *f, struct ir_op *tile, int axis, int32_t bit);

// The elements whose places lack the bit, or have it. The axis is half as long.
struct ir_op *network_half(struct ir_function *f, struct ir_op *tile, int axis, int32_t bit,
                           bool has_bit);

// Repeats each element of the axis `count` times in a row.
struct ir_op *network_repeat(struct ir_function *f, struct ir_op *tile, int axis, int32_t count);

#endif
