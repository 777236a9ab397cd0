// Matrix products. The second operand is handled transposed, so both are [batch][row][depth].
#ifndef TEGULA_TARGET_PTX_PRODUCT_H
#define TEGULA_TARGET_PTX_PRODUCT_H

#include "target/ptx/generator.h"

enum method {
    BY_LANES,  // fused multiply-adds
    BY_WARPS,  // mma.sync, from registers
    BY_GROUPS, // wgmma, from shared memory, while the threads go on
};

enum {
    STEP_BYTES = 32,    // of depth, in one instruction of the tensor cores
    WARP_ROW_BITS = 4,  // of the rows of one warp's instruction
    GROUP_ROW_BITS = 6, // and of a warp group's
    LEAST_COLUMN_BITS = 3,
};

struct product {
    enum method method;
    tg_dtype dtypes[2]; // as the instructions take the operands
    int row_bits[2], depth_bits;
    int column_bits; // of one instruction
    struct layout sum, fragments[2];
    bool is_promoted; // the tensor cores would sum too coarsely, so their results are added here
    const struct ir_op *carried; // the loop's argument in whose registers it sums, or NULL
    bool stays;                  // in flight from one round of its loop to the next
};

static inline uint32_t operand_lane(const struct product *p, int k, uint32_t sum_lane, int depth)
{
    uint32_t columns = (1U << p->row_bits[1]) - 1;
    uint32_t row = k == 0 ? sum_lane >> p->row_bits[1]
                          : (sum_lane >> p->row_bits[0] & ~columns) | (sum_lane & columns);
    return row << p->depth_bits | (uint32_t)depth;
}

// product.c
enum method product_method(const struct ir_op *op, bool has_groups);
void ptx_plan_products(struct generator *g);
struct tile ptx_multiply(struct generator *g, const struct ir_op *op);
struct shared_tile product_operand(const struct ir_op *op, int k, struct shared_tile stored);
const char *product_type_name(tg_dtype dtype);
// Puts operands where the instructions can read them: those that are `wanted`, by
// [batch][row][depth]. Says whether any went to the scratch memory.
bool ptx_share_operands(struct generator *g, const struct ir_op *op, const bool *wanted,
                        struct shared_tile *operands);
void ptx_fragment(struct generator *g, const struct product *p, int k, struct tile tile,
                  uint32_t lane, ptx_reg *words);
bool product_holds_first(const struct generator *g, const struct ir_op *op); // in registers
struct tile ptx_first_fragments(struct generator *g, const struct ir_op *op);
bool product_begins_at(const struct product *p, uint32_t sum_lane); // an instruction does
void product_sum_registers(const struct product *p, uint32_t sum_lane, int *registers);

// product_lanes.c and product_groups.c
struct tile ptx_multiply_by_lanes(struct generator *g, const struct ir_op *op);
struct tile ptx_multiply_by_groups(struct generator *g, const struct ir_op *op);
bool groups_can_read(const struct product *p, int k, const struct shared_tile *operand);

// flight.c: products that were issued and may not have ended.
void ptx_take_off(struct generator *g, const struct ir_op *product);
void ptx_land(struct generator *g, const struct ir_op *product); // if it is in flight
void ptx_land_all(struct generator *g);
void ptx_land_readers(struct generator *g, const struct ring *ring);
bool ptx_release_on_landing(struct generator *g, struct batch *batch); // false if none reads it

// Two warp groups issue products in turn, so that one's arithmetic hides behind the other's. A
// group passes the turn before it waits for anything that the other may have to do.
void ptx_begin_turns(struct generator *g);
void ptx_take_turn(struct generator *g);
void ptx_pass_turn(struct generator *g);

#endif
