// The IR: structured SSA on tiles. ops.def says what each op means.
//
// An op is its own value. Regions hold lists of ops, and may use any earlier value of the regions
// around them. Everything lives in the function's arena, so all of this runs inside arena_try.
#ifndef TEGULA_IR_IR_H
#define TEGULA_IR_IR_H

#include "base/buffer.h"
#include "base/dtype.h"
#include "base/source.h"
#include "base/table.h"
#include "ir/plan.h"

enum { IR_MAX_TILE_ELEMENTS = 1 << 20, IR_MAX_OPS = 1 << 17 };

// A float from the inverse of this up to this is moderate: products of a few stay positive and
// finite.
#define IR_MODERATE 0x1p40

enum ir_opcode {
#define OP(name, ...) IR_##name,
#include "ir/ops.def"
#undef OP
    IR_OPCODE_COUNT
};

enum ir_form {
    IR_FORM_LEAF,
    IR_FORM_MAP,
    IR_FORM_MATH,
    IR_FORM_COMPARE,
    IR_FORM_ELEMENTS,
    IR_FORM_SHAPE,
    IR_FORM_TILE,
    IR_FORM_ADDRESS, // up to here, an op depends only on its operands and has no effect
    IR_FORM_READ,
    IR_FORM_WRITE,
    IR_FORM_CONTROL,
};

struct ir_opcode_info {
    const char *name;
    enum ir_form form;
    int operand_count;
    unsigned dtypes;
    bool is_builtin;
    const char *meaning;
};

extern const struct ir_opcode_info ir_opcodes[IR_OPCODE_COUNT];

// A scalar has rank 0. An op with no value has DTYPE_NONE. Unused extents are 0, so types compare
// as bytes.
struct ir_type {
    tg_dtype dtype;
    int rank;
    int32_t shape[TG_MAX_RANK];
};

// What holds in every element of an integer or bool value, wherever the value is visible.
struct ir_facts {
    wide low, high; // inclusive
    int zeros;      // its low bits that are zero: it is a multiple of 1 << zeros; at most 62
};

enum ir_order { IR_WEAK, IR_RELAXED, IR_ACQUIRE, IR_RELEASE, IR_ACQUIRE_RELEASE };
enum ir_scope { IR_SCOPE_PROGRAM, IR_SCOPE_DEVICE, IR_SCOPE_SYSTEM };

// Integers of 32 and 64 bits take all of these; f32 and f64 add and exchange; f16 and bf16 add.
enum ir_atomic {
    IR_ATOMIC_ADD,
    IR_ATOMIC_MIN,
    IR_ATOMIC_MAX,
    IR_ATOMIC_AND,
    IR_ATOMIC_OR,
    IR_ATOMIC_XOR,
    IR_ATOMIC_EXCHANGE,
    IR_ATOMIC_COMPARE_EXCHANGE,
};

enum ir_put { IR_PUT_SET, IR_PUT_ADD };

enum {
    IR_CHAIN_NONE = 0,   // memory that nothing writes during the launch, so needs no order
    IR_CHAIN_REPORT = 1, // the struct check_report
    IR_CHAIN_SHARED = 2, // atomic tensors, which may overlap, and printing
    IR_CHAIN_FIRST_FREE = 3,
};

// A load's `index`, if programs that differ only on the grid's last axis but one make it alike: as
// often, and of the same sections. Neighbours in a band do so.
enum { IR_LOAD_OF_PAIR = 1 };

struct ir_access {
    // Accesses on one chain happen in the program's order. Those on different chains need not,
    // except across a fence or an access whose order is stronger than relaxed.
    int32_t chain;
    int32_t parameter;   // the tensor whose checked subscripts gave the address, or -1 if unchecked
    enum ir_order order; // load and store are always weak
    enum ir_scope scope;
};

struct ir_attributes { // ops.def says which an op uses; the rest are zero
    uint64_t bits;
    const char *text;
    int32_t index;
    int32_t axes[TG_MAX_RANK];
    struct ir_access access;
    int32_t fast; // 1 under [[fast_math]]: may approximate and flush subnormals
};

struct ir_op {
    enum ir_opcode opcode;
    int id; // below the function's op_count, for side tables
    struct ir_type type;
    struct ir_attributes attributes;
    int operand_count, result_count;
    struct ir_op **operands;
    struct ir_op **results;       // of if, for and loop, which have no value of their own
    struct ir_region *regions[2]; // its own, or NULL
    struct ir_op *owner;          // of a result
    struct ir_region *region;     // where it is defined
    struct ir_op *next;
    const struct location *location; // never NULL
    struct ir_facts facts;
};

struct ir_region {
    struct ir_op *owner; // NULL for the function's body
    int depth;
    struct ir_op *first, *last;
    int argument_count, yield_count, assumption_count;
    struct ir_op **arguments, **yields;
    struct ir_op **assumptions; // the conditions of its assume ops
};

#define IR_EACH_OP(op, region) for (struct ir_op *op = (region)->first; op; op = op->next)

// A parameter that is memory, for those that must know which addresses a launch may touch.
struct ir_memory {
    const char *name;
    int parameter;
    int slot; // of its base; each axis then has two: its extent, then its stride
    int rank;
    tg_dtype dtype;
    bool is_written;
};

struct ir_function {
    struct arena *arena;
    const char *name;
    const struct location *location;
    struct ir_region *body;
    int op_count, chain_count;
    int memory_count;
    struct ir_memory *memories;
    struct plan *plan;
    struct buffer *explanation; // if set, passes say there what they did, and why, by source line
    struct buffer *listing;     // if set, a back end that has an IR of its own prints that there
    unsigned reversed_axes;     // grid axes whose programs start from the last
    bool has_ragged_columns;    // data decide how long the programs along the last grid axis are
    bool optimize;              // false: the builder folds constants and nothing else
    bool ignore_context;        // the builder may not use the branches and assumptions around it

    // The builder's state.
    struct ir_region *cursor;        // new ops go at its end
    const struct location *position; // and come from here
    bool fast_math;                  // and get attribute `fast`, if they are float arithmetic
    struct table known_ops;
};

struct ir_type ir_scalar(tg_dtype dtype);
struct ir_type ir_tile(tg_dtype dtype, int rank, const int32_t *shape);
struct ir_type ir_retype(struct ir_type type, tg_dtype dtype);
int64_t ir_element_count(struct ir_type type); // saturates at 2^40
bool ir_same_shape(struct ir_type a, struct ir_type b);
bool ir_same_type(struct ir_type a, struct ir_type b);
const char *ir_type_text(struct arena *arena, struct ir_type type); // such as "f32[4][8]"

enum ir_form ir_form_of(const struct ir_op *op);
bool ir_is_pure(const struct ir_op *op);
bool ir_is_elementwise(const struct ir_op *op);
bool ir_is_constant(const struct ir_op *op);

// Whether it makes integers or bools from computed floats. Two copies of such an op may differ, as
// when one is folded and the other approximated. So no pass may compute it twice for one value: a
// mask could then come from one copy, and the address from the other.
bool ir_must_run_once(const struct ir_op *op);

bool ir_is_integer(const struct ir_op *op, wide value); // that integer or bool constant
wide ir_integer_value(const struct ir_op *constant);

// For a reduce or scan whose region is one op on its two arguments, that op; else IR_CONSTANT.
enum ir_opcode ir_combiner(const struct ir_op *op);

// Where the carried values begin among a for's or loop's operands, and among its arguments.
// Among its yields they begin at 1.
int ir_first_carried_operand(const struct ir_op *loop);
int ir_first_carried_argument(const struct ir_op *loop);

// Calls `visit` on each op of the region and of the regions in it, an op before its regions.
void ir_walk(const struct ir_region *region, void (*visit)(struct ir_op *, void *), void *context);

// One element of an element-wise op, from the bits of its operands, of which `from` is the first's
// type and `to` the result's. This defines the ops; folding and launch checks both use it.
uint64_t ir_evaluate(enum ir_opcode opcode, tg_dtype from, tg_dtype to, const uint64_t *operands);

// Unwinds with TG_INTERNAL_ERROR, naming `stage`, if the function breaks a rule of ops.def.
void ir_verify(const struct ir_function *function, const char *stage);
void ir_print(const struct ir_function *function, struct buffer *text);

#endif
