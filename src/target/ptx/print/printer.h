// Prints the GPU IR as PTX, op by op. It decides nothing but the spelling.
#ifndef TEGULA_TARGET_PTX_PRINT_PRINTER_H
#define TEGULA_TARGET_PTX_PRINT_PRINTER_H

#include "target/ptx/element/arithmetic.h"
#include "target/ptx/gpu/ir.h"

void gpu_print(const struct gpu_kernel *k, struct buffer *code);

// The rest is shared by the files of this folder.

struct tile {
    struct layout layout;
    ptx_reg *elements; // by register; 0 where an op has given only a part
};

struct printer {
    struct arena *arena;
    struct ptx_writer *w;
    const struct gpu_kernel *k;
    struct tile *tiles; // by id
    ptx_reg *combining; // by the id of an op of the tile IR that a reduce or a scan combines with

    bool is_producer;
    int thread_bits;     // of the role
    ptx_reg thread;      // its number within the role
    ptx_reg warp_thread; // that of its warp's first thread, which the assembler knows to be uniform
    ptx_reg *places;     // by ring, a variable: twice the next slot, plus its phase
    ptx_reg *policies;   // by the id of a load: how the L2 cache is to keep its data; or 0

    ptx_reg shared;    // the address of the block's shared memory
    ptx_reg rank;      // of the block in its cluster
    ptx_reg is_paired; // the two blocks of a cluster share loads in this launch; 0 with no cluster

    // For overlap.c. The second and third are variables, with a bit for each parameter.
    ptx_reg overlap, unsettled, early_copies;
    ptx_reg is_early; // this is the warp that makes the early copies; 0 if there is none
};

static inline struct tile tile_of(const struct printer *p, const struct gpu_op *value)
{
    return p->tiles[value->id];
}

static inline ptx_reg scalar_of(const struct printer *p, const struct gpu_op *value)
{
    return p->tiles[value->id].elements[0];
}

// control.c, which calls the others whose names begin `print_`.
void print_region(struct printer *p, const struct gpu_region *region);

// threads.c: arithmetic for addresses and masks, and on the thread's number.
ptx_reg ptx_u32(struct ptx_writer *w, enum ir_opcode opcode, ptx_reg a, ptx_reg b);
ptx_reg ptx_u32_with(struct ptx_writer *w, enum ir_opcode opcode, ptx_reg a, int64_t b);
ptx_reg ptx_i64(struct ptx_writer *w, enum ir_opcode opcode, ptx_reg a, ptx_reg b);
ptx_reg ptx_i64_with(struct ptx_writer *w, enum ir_opcode opcode, ptx_reg a, int64_t b);
ptx_reg ptx_true(struct ptx_writer *w);
ptx_reg ptx_both(struct ptx_writer *w, ptx_reg a, ptx_reg b);
ptx_reg ptx_not(struct ptx_writer *w, ptx_reg a);
ptx_reg ptx_special(struct ptx_writer *w, const char *name);
ptx_reg ptx_grid_count(struct ptx_writer *w, int axis); // whose slot the plan must have
void ptx_end_block(struct ptx_writer *w);               // the assembler schedules nothing across it

// Combines, by add or xor, the weights of the bits that are set in a number, or in the thread's.
ptx_reg ptx_weigh_bits(struct ptx_writer *w, enum ir_opcode opcode, ptx_reg number, int count,
                       const int32_t *weights);
ptx_reg ptx_weigh_thread(struct printer *p, enum ir_opcode opcode, const int32_t *weights);
ptx_reg ptx_thread_index(struct printer *p, struct layout layout, struct ir_type type, int axis);
ptx_reg ptx_thread_is(struct printer *p, struct part threads);
ptx_reg ptx_thread_holds(struct printer *p, struct layout layout, uint32_t mask, uint32_t element);

// vectors.c: a run of elements in one access, of up to VECTOR_BYTES and aligned to its size.
struct run {
    const char *space; // with any qualifiers, such as "relaxed.gpu.global"
    tg_dtype dtype;
    int count;
    ptx_reg guard, address;
    int offset;
    ptx_reg policy; // of the L2 cache, for a load; or 0
};
void ptx_load_run(struct ptx_writer *w, struct run run, ptx_reg padding, ptx_reg *elements);
void ptx_store_run(struct ptx_writer *w, struct run run, const ptx_reg *elements);

// values.c
struct tile ptx_new_tile(struct printer *p, struct layout layout);
struct tile ptx_uniform(struct printer *p, struct layout layout, ptx_reg value);
// The tile whose element i is element map(i) | fixed of `source`, which the same thread must hold.
struct tile ptx_renamed(struct printer *p, struct tile source, struct layout layout,
                        struct bit_map map, uint32_t fixed);
struct tile print_compute(struct printer *p, const struct gpu_op *op);
struct tile print_convert(struct printer *p, const struct gpu_op *op);
struct tile print_transpose(struct printer *p, const struct gpu_op *op);
struct tile print_distribute(struct printer *p, const struct gpu_op *op);

// indices.c: one element of an elementwise op; or 0 if it knows no better way than ptx_element.
ptx_reg ptx_index_element(struct ptx_writer *w, const struct ir_op *op, const ptx_reg *elements);
// An i32 without the constant, from 0 to `most`, that it is known to be a sum with.
ptx_reg ptx_peel_constant(struct ptx_writer *w, ptx_reg value, int most, int *constant);
ptx_reg ptx_index_address(struct ptx_writer *w, ptx_reg base, ptx_reg offset, int size);

// combine.c
ptx_reg ptx_shuffle_from(struct ptx_writer *w, ptx_reg value, ptx_reg lane);
struct tile print_shuffle(struct printer *p, const struct gpu_op *op);
struct tile print_reduce(struct printer *p, const struct gpu_op *op);
struct tile print_scan(struct printer *p, const struct gpu_op *op);

// section.c. Indices, masks and addresses are of the element that this thread holds where thread 0
// holds `element`.
struct placed_section {
    struct section known;
    ptx_reg base, offset, starts[TG_MAX_RANK], extents[TG_MAX_RANK], strides[TG_MAX_RANK];
    bool bypasses_l1;
    ptx_reg policy;
};
struct placed_section place_section(const struct printer *p, const struct gpu_op *op);
ptx_reg ptx_section_index(struct printer *p, const struct placed_section *s, struct layout layout,
                          int axis, uint32_t element);
ptx_reg ptx_section_is_real(struct printer *p, const struct placed_section *s, struct layout layout,
                            uint32_t element); // not the tile's padding
ptx_reg ptx_section_has(struct printer *p, const struct placed_section *s, struct layout layout,
                        uint32_t element);
ptx_reg ptx_section_address(struct printer *p, const struct placed_section *s, struct layout layout,
                            uint32_t element, int *offset);
void ptx_make_policies(struct printer *p, const struct gpu_region *body); // at a role's start
void ptx_prepare_load(struct printer *p, const struct gpu_op *op);
struct tile print_load(struct printer *p, const struct gpu_op *op);
void print_store(struct printer *p, const struct gpu_op *op);

// spans.c. It gives false, and stores nothing, unless the tile's layout has spans.
bool ptx_store_spans(struct printer *p, const struct placed_section *s, struct tile tile,
                     ptx_reg guard);

// pointers.c and printf.c
ptx_reg ptx_pointer(struct printer *p, struct gpu_op *const *base_and_offsets, tg_dtype dtype,
                    int r);
struct tile print_address(struct printer *p, const struct gpu_op *op);
struct tile print_pointers(struct printer *p, const struct gpu_op *op);
void print_printf(struct printer *p, const struct gpu_op *op);

// shared.c
struct shared_tile {
    struct shared_format format;
    ptx_reg base;
    ptx_reg skew; // joins each offset by exclusive or; or 0
    int32_t skew_bits;
};
struct shared_tile shared_tile_of(struct printer *p, const struct gpu_op *view);
// The tile that begins at `element`, which has only the bits of `mask`.
struct shared_tile shared_tile_moved(struct printer *p, struct shared_tile tile, ptx_reg element,
                                     uint32_t mask);
ptx_reg ptx_shared_address(struct printer *p, const struct shared_tile *shared,
                           struct layout layout, uint32_t element, int *offset);
void ptx_write_shared(struct printer *p, const struct shared_tile *shared, tg_dtype dtype,
                      struct tile tile, struct part part, ptx_reg guard);
struct tile ptx_read_shared(struct printer *p, const struct shared_tile *shared, tg_dtype dtype,
                            struct layout layout, struct part part);
void print_write(struct printer *p, const struct gpu_op *op);
struct tile print_read(struct printer *p, const struct gpu_op *op);

// subscripts.c
struct tile print_read_at(struct printer *p, const struct gpu_op *op);
void print_write_at(struct printer *p, const struct gpu_op *op);

// barriers.c
void ptx_initialize_rings(struct printer *p);
ptx_reg ptx_full_barrier(struct printer *p, const struct gpu_op *slot);
struct tile print_acquire(struct printer *p, const struct gpu_op *op);
struct tile print_no_slot(struct printer *p, const struct gpu_op *op);
void print_release(struct printer *p, const struct gpu_op *op);
void print_synchronization(struct printer *p, const struct gpu_op *op);

// overlap.c. The first three are for the start of the block, of a role, and of the producer.
void ptx_begin_overlap(struct printer *p);
void ptx_begin_waits(struct printer *p);
ptx_reg ptx_begin_early_copies(struct printer *p); // gives the last `warp_thread` that has work
ptx_reg ptx_end_early_copies(struct printer *p, ptx_reg phase); // whether this warp takes the slot
ptx_reg ptx_makes_copy(struct printer *p, const struct gpu_op *op);
void print_grid_wait(struct printer *p, const struct gpu_op *op);

// cp_async.c and tma.c
void print_cp_async(struct printer *p, const struct gpu_op *op);
void print_cp_gather(struct printer *p, const struct gpu_op *op);
void print_commit(struct printer *p, const struct gpu_op *op);
ptx_reg ptx_elect(struct printer *p); // one thread of the warp, always the same
void ptx_prefetch_maps(struct printer *p);
void print_tma_load(struct printer *p, const struct gpu_op *op);
void print_tma_store(struct printer *p, const struct gpu_op *op);
void print_bulk_add(struct printer *p, const struct gpu_op *op);

// mma_sync.c, wgmma.c and fma.c
const char *ptx_product_type(tg_dtype dtype);
struct tile ptx_sum_of(struct printer *p, const struct gpu_op *product, const struct gpu_op *sum);
struct tile ptx_result_of(struct printer *p, const struct gpu_op *product, struct tile sum);
// The words of one instruction's operand that begins at `element`: four of the first, two of the
// second. And the registers of its sums, in the order that it takes them.
void ptx_fragment(struct printer *p, const struct product *product, int k, struct tile tile,
                  uint32_t element, ptx_reg *words);
int ptx_sum_register(const struct product *product, uint32_t element, int i);
struct tile print_mma_sync(struct printer *p, const struct gpu_op *op);
struct tile print_pack(struct printer *p, const struct gpu_op *op);
struct tile print_wgmma(struct printer *p, const struct gpu_op *op);
struct tile print_add_part(struct printer *p, const struct gpu_op *op);
struct tile print_fma(struct printer *p, const struct gpu_op *op);

#endif
