// What the parts of the CPU's compiler share. It makes one pass over the IR, in order, and each
// part defines its steps beside the code that emits them.
#ifndef TEGULA_TARGET_CPU_COMPILER_H
#define TEGULA_TARGET_CPU_COMPILER_H

#include "target/cpu/loops.h"
#include "target/target.h"

// A run of scratch. Times are positions in the IR: see cpu_find_lifetimes.
struct storage {
    int32_t offset, size;
    int needed_until;     // the last use of what it holds
    int reserved_until;   // a loop or an if writes it up to here, so it cannot be given away
    bool is_scalar;       // a slot, which is never given away or overwritten in place
    bool is_uniform;      // a slot that the prologue fills, the same for all blocks
    int serial;           // counts up as storage is made
    struct storage *next; // of the tiles in use, by offset
};

// Where an op's elements are. Broadcasts, slices and permutations share their operand's storage.
struct value {
    struct ir_type type;
    struct storage *storage;
    int32_t offset;
    int32_t strides[TG_MAX_RANK]; // in elements; 0 along an axis of extent 1
};

struct lifetime {
    int start; // the op's own position
    int end;   // a control op's last position
    int last_use;
    int use_count;
    const struct ir_op *user; // the last op that takes it as an operand
    size_t step;              // where a load's step is in the body
};

struct compiler {
    struct arena *arena;
    const struct toolchain *toolchain;
    const struct vector_loops *loops;
    struct buffer prologue, body; // steps: for once before a run of blocks, and for each block
    struct buffer texts;
    struct value *values;       // by op id
    struct lifetime *lifetimes; // by op id
    const struct ir_op *op;     // the one being compiled
    int position;
    struct storage *tiles;
    int storage_count, gather_count;
    int32_t scalar_bytes, tile_bytes;
    bool is_watched; // some step needs a struct watch
    bool acquires;   // some access has acquire order
};

#define EMIT(c, step) buffer_append(&(c)->body, &(step), sizeof(step))

static inline struct value operand_value(const struct compiler *c, const struct ir_op *op, int k)
{
    return c->values[op->operands[k]->id];
}

// cpu.c

void cpu_compile_region(struct compiler *c, const struct ir_region *region);
int32_t cpu_add_text(struct compiler *c, const char *text);
int32_t cpu_add_site(struct compiler *c); // the text `file:line:column` of the current op

// scratch.c

void cpu_find_lifetimes(struct compiler *c, const struct ir_function *function);

// The one op that uses this one, if there is just one and it is in the same region; else NULL.
const struct ir_op *cpu_only_user(const struct compiler *c, const struct ir_op *op);

// A dense value that lasts to the end of the current op, or as long as any op that it is bound to.
struct value cpu_new_value(struct compiler *c, struct ir_type type);
void cpu_bind(struct compiler *c, const struct ir_op *op, struct value value);

// For an op that emits nothing, as its one user does its work: keeps its operands until then.
void cpu_leave_to_user(struct compiler *c, const struct ir_op *op);

// Whether the value fills the start of a tile's storage that nothing needs after the current op.
bool cpu_is_spent(const struct compiler *c, struct value value);

// Gives back the storage made since storage_count was `mark`, but for that of `kept`.
void cpu_release_since(struct compiler *c, int mark, struct value kept);

// layout.c. Those that take no compiler emit nothing.

struct value value_in_order(struct value value, struct ir_type type); // dense, where `value` starts
bool value_is_dense(struct value value);
bool value_is_repeated(struct value value); // all its elements are one
bool value_is_same(struct value a, struct value b);
struct value value_broadcast(struct value value, struct ir_type shape);
struct value value_swap(struct value value, int axis, int other);
struct value value_slice(struct value value, int axis, int32_t start, int32_t count, int32_t step);

void cpu_copy(struct compiler *c, struct value to, struct value from);
struct value cpu_duplicate(struct compiler *c, struct value value);
struct value cpu_dense(struct compiler *c, struct value value);
struct element_run cpu_element_run(struct compiler *c, struct value value);
struct value cpu_reshape(struct compiler *c, struct value value, struct ir_type shape);
struct value cpu_concat(struct compiler *c, struct value a, struct value b, int axis);
struct value cpu_compile_shape(struct compiler *c, const struct ir_op *op);

// elementwise.c. With `overwrite`, the result may take the place of an operand that is spent.

struct value cpu_map_elements(struct compiler *c, enum ir_opcode opcode, tg_dtype dtype, int count,
                              const struct value *operands, bool overwrite);
struct value cpu_convert(struct compiler *c, struct value value, tg_dtype dtype);
struct value cpu_compile_elementwise(struct compiler *c, const struct ir_op *op, bool overwrite);
struct value cpu_compile_leaf(struct compiler *c, const struct ir_op *op);

// Whether the op is a multiplication that the sum which uses it does itself.
bool cpu_sum_multiplies(const struct compiler *c, const struct ir_op *product);

// combine.c, subscript.c, product.c, section.c, gather.c, print.c and control.c

struct value cpu_compile_reduce(struct compiler *c, const struct ir_op *op);
struct value cpu_compile_scan(struct compiler *c, const struct ir_op *op);
struct value cpu_compile_subscript(struct compiler *c, const struct ir_op *op);
struct value cpu_compile_product(struct compiler *c, const struct ir_op *op);
struct value cpu_compile_section(struct compiler *c, const struct ir_op *op);
struct value cpu_compile_elements_access(struct compiler *c, const struct ir_op *op);
void cpu_compile_print(struct compiler *c, const struct ir_op *op);
void cpu_compile_if(struct compiler *c, const struct ir_op *op);
void cpu_compile_loop(struct compiler *c, const struct ir_op *op);

// Lets a load that was compiled leave its rows, of `width` elements, in memory when it can. Nothing
// may then read its tile but through the loan. Returns a loan of zeros if it never can.
struct loan cpu_lend_rows(struct compiler *c, const struct ir_op *load, int32_t width);

// Whether a conversion is left to the product that uses it, which may not need it.
bool cpu_product_converts(const struct compiler *c, const struct ir_op *convert);

// gather_rows.c

bool cpu_gathers_rows(const struct compiler *c, const struct ir_op *op);
struct value cpu_compile_gather_rows(struct compiler *c, const struct ir_op *op);

// If one factor is a gather that was left to the product's sum, adds the product to `*sum`.
bool cpu_add_gathered(struct compiler *c, const struct ir_op *product, struct value *sum);

// Whether the op is a sum that such a gather does itself.
bool cpu_gather_adds(const struct compiler *c, const struct ir_op *sum);

// unroll.c. It may return `f` itself.

struct ir_function *cpu_unroll_gathers(struct ir_function *f);

// rules.c: before an op, tests what it must obey, if the toolchain lacks a trait or sanitizes.

void cpu_check_rules(struct compiler *c, const struct ir_op *op);

#endif
