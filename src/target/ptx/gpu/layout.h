// Which thread holds each element of a tile.
//
// Extents are powers of two, so an element's row-major number is a string of bits. A layout ties
// each bit of a thread's number to one of those, or to none, and then threads that differ in it
// hold copies. The element's other bits, lowest first, number the thread's registers.
//
// An extent such as 192 is numbered as if it were 256. Its high bits are given to registers, so the
// layout repeats three times where it could four, and the fourth is never loaded, computed or
// stored.
#ifndef TEGULA_TARGET_PTX_GPU_LAYOUT_H
#define TEGULA_TARGET_PTX_GPU_LAYOUT_H

#include "ir/ir.h"

enum {
    WARP_BITS = 5,  // the low bits of a thread's number: its place in its warp
    GROUP_BITS = 7, // and in its warp group
    MAX_THREAD_BITS = 10,
    MAX_TILE_BITS = 24,
    NO_BIT = -1,
    VECTOR_BYTES = 16, // of a thread's widest access
};

// The elements of a tile, or the threads of a role, whose numbers have these bits under the mask.
struct part {
    uint32_t mask, bits;
};

struct layout { // compares as bytes
    signed char bits;
    signed char threads[MAX_THREAD_BITS];
};

// For each bit of one tile's element numbers, the bit of another tile's that it stands for, or
// NO_BIT.
struct bit_map {
    int from_bits, to_bits;
    signed char to[MAX_TILE_BITS];
};

int bits_of(int64_t power_of_two);
int elements_in_word(tg_dtype dtype);
int vector_bits(tg_dtype dtype, int available_bits); // of the longest run that one access takes
int axis_shift(struct ir_type type, int axis);       // its lowest bit
uint32_t axis_mask(struct ir_type type, int axis);   // all its bits
int axis_index(struct ir_type type, int axis, uint32_t element);

// From the result of a shape op or a reduce to its operand.
struct bit_map bit_map_of(const struct ir_op *op);
uint32_t slice_start(const struct ir_op *op); // the operand's element that is its first; else 0
struct bit_map bit_map_permuting(struct ir_type operand, const int32_t *axes);
struct bit_map bit_map_transposing(struct ir_type operand); // its last two axes
struct bit_map bit_map_dropping(int bits, uint32_t dropped);
struct bit_map bit_map_inverse(struct bit_map map);
uint32_t bit_map_apply(const struct bit_map *map, uint32_t element);

struct layout layout_of_copies(int bits); // every thread holds all
struct layout layout_mapped(struct layout layout, struct bit_map map);
bool layout_equals(struct layout a, struct layout b);

// Neighbouring threads hold neighbouring runs along `axis`, of at most 1 << run_bits elements.
struct layout layout_along(struct ir_type type, int axis, int run_bits, int thread_bits);

uint32_t layout_thread_mask(struct layout layout); // the element bits that are tied to threads
uint32_t layout_register_mask(struct layout layout);
int layout_thread_bit(struct layout layout, int element_bit); // or NO_BIT
int layout_registers(struct layout layout);
uint32_t layout_element(struct layout layout, int reg); // that thread 0 holds there
int layout_register(struct layout layout, uint32_t element);

// The threads that hold the first copy of each element; and those that hold a part's elements.
struct part layout_owners(struct layout layout, int thread_bits);
struct part layout_holders(struct layout layout, struct part elements);

struct ir_type type_transposed(struct ir_type type);

#endif
