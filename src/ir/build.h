// Building IR. Ops go at the end of the function's cursor.
//
// The builder folds, simplifies, reuses equal ops, and lifts pure scalar ops and constants to the
// outermost region that has their operands. So what it returns may be any op of the right type.
#ifndef TEGULA_IR_BUILD_H
#define TEGULA_IR_BUILD_H

#include "ir/ir.h"

struct ir_function *ir_function_new(struct arena *arena, const char *name,
                                    const struct location *location);

// Any op without regions. `attributes` may be NULL. The rest of this file is shorthand for it.
struct ir_op *ir_build(struct ir_function *f, enum ir_opcode opcode, struct ir_type type,
                       const struct ir_attributes *attributes, int count,
                       struct ir_op *const *operands);

struct ir_op *ir_constant(struct ir_function *f, struct ir_type type, uint64_t bits);
struct ir_op *ir_integer(struct ir_function *f, tg_dtype dtype, wide value); // wraps; a scalar
struct ir_op *ir_real(struct ir_function *f, tg_dtype dtype, double value);  // rounds; a scalar
struct ir_op *ir_bool(struct ir_function *f, bool value);

// A parameter, program id, block id or block count. `facts` may be NULL.
struct ir_op *ir_leaf(struct ir_function *f, enum ir_opcode opcode, tg_dtype dtype, int index,
                      const struct ir_facts *facts);
struct ir_op *ir_known(struct ir_function *f, struct ir_op *value, struct ir_facts facts);

// Each element's i32 position along `axis`, in the shape of `type`.
struct ir_op *ir_element_index(struct ir_function *f, struct ir_type type, int axis);

// These broadcast their operands together as NumPy does; the element types must agree.
struct ir_op *ir_unary(struct ir_function *f, enum ir_opcode opcode, struct ir_op *a);
struct ir_op *ir_binary(struct ir_function *f, enum ir_opcode opcode, struct ir_op *a,
                        struct ir_op *b);
struct ir_op *ir_binary_with(struct ir_function *f, enum ir_opcode opcode, struct ir_op *a, wide b);
struct ir_op *ir_select(struct ir_function *f, struct ir_op *condition, struct ir_op *a,
                        struct ir_op *b);
struct ir_op *ir_not(struct ir_function *f, struct ir_op *condition);
struct ir_op *ir_within(struct ir_function *f, struct ir_op *index, struct ir_op *extent); // 0 <= <

// The shape that two shapes broadcast to, with a's element type; false if there is none.
bool ir_broadcast_shape(struct ir_type a, struct ir_type b, struct ir_type *both);

struct ir_op *ir_convert(struct ir_function *f, struct ir_op *a, tg_dtype dtype); // any to any
struct ir_op *ir_bitcast(struct ir_function *f, struct ir_op *a, tg_dtype dtype);

// These take only the shape from a type. Broadcasting adds leading axes as needed.
struct ir_op *ir_broadcast(struct ir_function *f, struct ir_op *a, struct ir_type shape);
struct ir_op *ir_reshape(struct ir_function *f, struct ir_op *a, struct ir_type shape);
struct ir_op *ir_permute(struct ir_function *f, struct ir_op *a, const int32_t *axes);
struct ir_op *ir_slice(struct ir_function *f, struct ir_op *a, int axis, int start, int size);
struct ir_op *ir_concat(struct ir_function *f, struct ir_op *a, struct ir_op *b, int axis);
struct ir_op *ir_pack(struct ir_function *f, struct ir_op *a);
struct ir_op *ir_unpack(struct ir_function *f, struct ir_op *bytes, tg_dtype dtype);

struct ir_op *ir_take(struct ir_function *f, struct ir_op *tile, int axis, struct ir_op *indices);
struct ir_op *ir_put(struct ir_function *f, enum ir_put kind, struct ir_op *tile, int axis,
                     struct ir_op *indices, struct ir_op *values, struct ir_op *mask);

// A reduce or scan by add, mul, min, max, and, or or xor.
struct ir_op *ir_combine(struct ir_function *f, enum ir_opcode reduce_or_scan, struct ir_op *a,
                         int axis, enum ir_opcode combiner);

// mma_scaled of {a, its f32 scales, b, its scales}, as a product for each run, which is then
// scaled.
struct ir_op *ir_scale_products(struct ir_function *f, struct ir_op *const *x, struct ir_op *sum);

struct ir_op *ir_view(struct ir_function *f, tg_dtype dtype, int rank, struct ir_op *base,
                      struct ir_op *offset, struct ir_op *const *extents,
                      struct ir_op *const *strides);

// A load of the shape of `type` with padding `value`, or a store of the tile `value`.
struct ir_op *ir_section(struct ir_function *f, enum ir_opcode opcode, struct ir_type type,
                         struct ir_access access, struct ir_op *view, struct ir_op *value,
                         struct ir_op *const *starts);

// A gather with padding `value`, or a scatter of `value`. Broadcasts all but a scalar base
// together.
struct ir_op *ir_elements_access(struct ir_function *f, enum ir_opcode opcode,
                                 struct ir_access access, struct ir_op *base, struct ir_op *offsets,
                                 struct ir_op *mask, struct ir_op *value);

// The same for an atomic op; `expected` is NULL but for compare_exchange.
struct ir_op *ir_atomic(struct ir_function *f, enum ir_atomic kind, struct ir_access access,
                        struct ir_op *base, struct ir_op *offsets, struct ir_op *mask,
                        struct ir_op *value, struct ir_op *expected);

void ir_assume(struct ir_function *f, struct ir_op *condition);

// An op with regions is begun, which moves the cursor into its first region; filled, moving the
// cursor to an if's second region by hand; and ended, which appends it and moves the cursor back.
struct ir_op *ir_begin_if(struct ir_function *f, struct ir_op *condition);
struct ir_op *ir_begin_for(struct ir_function *f, struct ir_op *first, struct ir_op *limit,
                           struct ir_op *step);
struct ir_op *ir_begin_loop(struct ir_function *f);
struct ir_op *ir_begin_combine(struct ir_function *f, enum ir_opcode reduce_or_scan,
                               struct ir_op *a, int axis, uint64_t identity);

// Whether the cursor is in the region, or in one within it.
bool ir_region_is_open(const struct ir_function *f, const struct ir_region *region);

// Adds a carried value to an open loop, and returns its argument. `initial` is from outside it.
struct ir_op *ir_carry(struct ir_function *f, struct ir_op *loop, struct ir_op *initial);
void ir_yield(struct ir_function *f, struct ir_region *region, struct ir_op *value); // appends one
void ir_end(struct ir_function *f, struct ir_op *op);

// A result of an ended if, for or loop, or something simpler that equals it.
struct ir_op *ir_result(struct ir_function *f, struct ir_op *op, int index);

#endif
