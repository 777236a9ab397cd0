// What the parts of the PTX generator share. Everything runs inside arena_try.
//
// A block's workers run one program together: each holds a part of every tile, and a copy of every
// scalar, so control flow never parts them. Loads that are staged are made by further threads, the
// producer, which run ahead through the program's scalars and fill rings of shared memory.
#ifndef TEGULA_TARGET_PTX_GENERATOR_H
#define TEGULA_TARGET_PTX_GENERATOR_H

#include "target/ptx/lanes.h"
#include "target/ptx/layout.h"

enum { VECTOR_BYTES = 16, SWIZZLE_BYTES = 128, SHARED_ALIGNMENT = 1024 };

struct tile {
    struct layout layout;
    ptx_reg *lanes; // by register
};

// A lane lies at `base` plus the exclusive or of the offsets of its number's bits, swizzled as the
// copy engine and the tensor cores do for rows of `swizzle` bytes, if that is not 0.
struct shared_tile {
    ptx_reg base;
    int bits, swizzle;
    int32_t offsets[MAX_TILE_BITS];
};

struct value { // what is known of an op
    int uses;
    int position, end; // in the function's order: its own, and that of the last op inside it
    bool repeats;      // it is inside one of the program's own loops

    bool is_lazy;  // it is computed where it is used, in the layout that is wanted there
    bool is_cheap; // lazy, and in no layout dearer than in another
    bool has_layout;
    struct layout layout;
    struct known_tile *known;
    ptx_reg lane; // inside a reduce or a scan: for the lanes that are being combined

    bool passes;                 // a load that should leave the L1 cache to others
    bool is_portable;            // the producer could compute or run it
    bool is_produced;            // and does
    struct staged *staged;       // of a staged load, and of its reshapes and permutations
    struct shared_tile shared;   // theirs, but for the base
    struct batch *begun, *ended; // those of which it is the first user, and the last

    struct product *product;
};

struct generator {
    struct arena *arena;
    struct ptx_writer *w;
    const struct ir_function *f;
    struct value *values; // by id
    int op_count;
    const struct ir_op **ops;         // by position
    const struct ir_op *program_loop; // that of a block which runs many programs, or NULL
    const unsigned char *origins;     // by id
    bool is_hopper;

    int thread_bits;     // of the role that is being written
    ptx_reg thread;      // its number within that role
    ptx_reg warp_thread; // that of its warp's first thread, which the assembler knows to be uniform
    int register_limit;  // of a thread, when the block starts
    bool is_producer;
    int loop_depth;

    ptx_reg shared;        // the address of the block's shared memory
    int fixed_bytes;       // at its start, each with one use
    ptx_reg scratch_start; // a late constant
    int scratch_bytes;
    bool is_scratch_used;
    unsigned char *pending; // by chain: what was done there since the last barrier

    int ring_count;
    struct ring **rings;
    bool has_copying_threads; // the producer copies with all its threads, and not only by TMA
    ptx_reg outbox_start;     // a late constant: where tiles wait for the copy engine to store them
    int outbox_bytes;

    int flight_count;
    struct flight *flights;
    bool takes_turns, has_turn;
    bool may_pair;
    ptx_reg rank;      // of the block in its cluster
    ptx_reg is_paired; // the two blocks of a cluster share loads in this launch; 0 with no cluster
};

static inline struct value *value_of(const struct generator *g, const struct ir_op *op)
{
    return &g->values[op->id];
}

// scalars.c: arithmetic for addresses and masks, and on the thread's number.
ptx_reg ptx_u32(struct ptx_writer *w, enum ir_opcode opcode, ptx_reg a, ptx_reg b);
ptx_reg ptx_u32_with(struct ptx_writer *w, enum ir_opcode opcode, ptx_reg a, int64_t b);
ptx_reg ptx_i64(struct ptx_writer *w, enum ir_opcode opcode, ptx_reg a, ptx_reg b);
ptx_reg ptx_i64_with(struct ptx_writer *w, enum ir_opcode opcode, ptx_reg a, int64_t b);
ptx_reg ptx_true(struct ptx_writer *w);
ptx_reg ptx_both(struct ptx_writer *w, ptx_reg a, ptx_reg b);
ptx_reg ptx_not(struct ptx_writer *w, ptx_reg a);
ptx_reg ptx_special(struct ptx_writer *w, const char *name);

// The exclusive or of the weights of the bits that are set in the thread's number.
ptx_reg ptx_thread_sum(struct generator *g, const int32_t *weights);
ptx_reg ptx_thread_index(struct generator *g, struct layout layout, struct ir_type type, int axis);
ptx_reg ptx_thread_is(struct generator *g, uint32_t mask, uint32_t bits);
ptx_reg ptx_thread_holds(struct generator *g, struct layout layout, uint32_t mask, uint32_t lane);
uint32_t ptx_copy_bits(const struct generator *g, struct layout layout); // of a thread's number
ptx_reg ptx_is_owner(struct generator *g, struct layout layout); // it holds the first of the copies

// vectors.c: a run of lanes in one access, of up to VECTOR_BYTES and aligned to its size.
struct run {
    const char *space; // with any qualifiers, such as "relaxed.gpu.global"
    tg_dtype dtype;
    int count;
    ptx_reg guard, address;
    int offset;
};
int ptx_run_bits(tg_dtype dtype, int available_bits); // of the longest that one access takes
void ptx_load_run(struct ptx_writer *w, struct run run, ptx_reg padding, ptx_reg *lanes);
void ptx_store_run(struct ptx_writer *w, struct run run, const ptx_reg *lanes);
int ptx_lanes_in_word(tg_dtype dtype);

// values.c
struct tile ptx_new_tile(struct generator *g, struct layout layout);
struct tile ptx_tile(struct generator *g, const struct ir_op *op, struct layout layout);
struct tile ptx_planned_tile(struct generator *g, const struct ir_op *op);
ptx_reg ptx_scalar(struct generator *g, const struct ir_op *op);
void ptx_remember(struct generator *g, const struct ir_op *op, struct tile tile);
struct tile ptx_compute(struct generator *g, const struct ir_op *op, struct layout layout);
struct tile ptx_converted(struct generator *g, struct tile tile, tg_dtype from, tg_dtype to);
// The tile whose lane i is lane map(i) | fixed of `source`, which the same thread must hold.
struct tile ptx_renamed(struct generator *g, struct tile source, struct layout layout,
                        struct bit_map map, uint32_t fixed);

// indices.c: one lane of a lane-by-lane op; or 0 if it knows no better way than ptx_lane.
ptx_reg ptx_index_lane(struct ptx_writer *w, const struct ir_op *op, const ptx_reg *lanes);

// assign.c
void ptx_assign_layouts(struct generator *g);

// shared.c
struct part { // of a tile: the lanes whose numbers have these bits under the mask
    uint32_t mask, bits;
};
int aligned_bytes(struct ir_type type); // its size, rounded up to SHARED_ALIGNMENT
ptx_reg ptx_reserve(struct generator *g, int bytes);
ptx_reg ptx_scratch(struct generator *g, int bytes); // free to write until the next call
struct shared_tile shared_format(struct ir_type type, int contiguous_axis);
struct shared_tile shared_mapped(struct shared_tile tile, struct bit_map map);
int32_t shared_offset(const struct shared_tile *tile, uint32_t lane); // before the swizzle
ptx_reg ptx_shared_address(struct generator *g, const struct shared_tile *shared,
                           struct layout layout, uint32_t lane, int *offset);
void ptx_write_shared(struct generator *g, const struct shared_tile *shared, tg_dtype dtype,
                      struct tile tile, struct part part, ptx_reg guard);
struct tile ptx_read_shared(struct generator *g, const struct shared_tile *shared, tg_dtype dtype,
                            struct layout layout, struct part part);

// exchange.c
struct tile ptx_relayout(struct generator *g, struct tile tile, tg_dtype dtype, struct layout to);
// The same where only some of the copies are good: those of the threads where `is_good`.
struct tile ptx_spread(struct generator *g, struct tile tile, tg_dtype dtype, struct layout to,
                       ptx_reg is_good);
// The lanes of the thread whose number differs in that bit.
struct tile ptx_neighbour(struct generator *g, struct tile tile, tg_dtype dtype, int thread_bit);

// combine.c
struct tile ptx_reduce(struct generator *g, const struct ir_op *op);
struct tile ptx_scan(struct generator *g, const struct ir_op *op);

// order.c: barriers between the workers' accesses.
void ptx_barrier(struct generator *g);
void ptx_order_before(struct generator *g, const struct ir_op *access);
void ptx_order_after(struct generator *g, const struct ir_op *access);
void ptx_assume_done(struct generator *g, const struct ir_op *control); // the accesses in it
bool ptx_is_only_access(const struct generator *g, const struct ir_op *access);

// runs.c: how many low bits of a gather's or scatter's lane numbers, up to `most`, one access
// spans.
int ptx_pointer_run_bits(const struct ir_op *op, int most);

// pointers.c and print.c
void ptx_access_lanes(struct generator *g, const struct ir_op *op);
void ptx_print(struct generator *g, const struct ir_op *op);

// control.c
void ptx_write_region(struct generator *g, const struct ir_region *region);

// divide.c: an integer div or rem by cheaper ops; or NULL.
struct ir_rewriter;
struct ir_op *ptx_divide(struct ir_rewriter *r, const struct ir_op *old);

// expand.c: rewrites what the generator does not take in terms of what it does.
const struct ir_function *ptx_expand(const struct ir_function *f, int operand_bytes);

#endif
