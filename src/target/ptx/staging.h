// Loads that the producer makes ahead of the workers, into rings of slots in shared memory.
//
// Each slot has two barriers: full, on which the workers wait before a load's first use, and empty,
// at which they arrive after its last. Both roles go round a ring in the program's order.
#ifndef TEGULA_TARGET_PTX_STAGING_H
#define TEGULA_TARGET_PTX_STAGING_H

#include "target/ptx/section.h"

enum { MAX_RING_DEPTH = 8, MAX_BATCH = 4, NO_MAP = -1 };

struct staged {
    const struct ir_op *load;
    const struct ir_op *first_user, *last_user; // ops of the load's own region
    bool is_refused;
    struct batch *batch;
    int offset;        // in its slot
    int map;           // in the plan, if the copy engine moves it; else NO_MAP
    uint32_t box_mask; // the lane bits that one of the engine's copies spans
    bool is_halved;    // each block of a pair may load half of it for both
};

struct batch { // loads that arrive and leave together, in one slot
    int count;
    struct staged *members[MAX_BATCH];
    struct ring *ring;
    bool is_read_by_threads; // with ld.shared or ldmatrix, and not only by wgmma
    struct batch *next_begun, *next_ended, *next_in_ring;
    ptx_reg data, barrier; // of its slot, once it has one; the barrier is the full one
    ptx_reg held;          // where products stay in flight: the barrier of the round before
};

struct ring {
    int slot_bytes;
    bool streams; // it is filled in one of the program's loops, so it should be deep
    bool is_paired;
    struct batch *batches;
    ptx_reg start, depth; // late constants
    ptx_reg barriers;
    ptx_reg place; // a variable of the role that is being written: twice its slot, plus its phase
};

// staging.c
bool suits_staging(const struct ir_op *load); // by its section alone
void ptx_choose_staged(struct generator *g);

// ring.c
void ptx_prepare_rings(struct generator *g);
void ptx_rewind_rings(struct generator *g);
void ptx_produce(struct generator *g, const struct ir_op *load);
void ptx_await_loads(struct generator *g, const struct ir_op *user);
void ptx_release_loads(struct generator *g, const struct ir_op *user);
void ptx_release(struct generator *g, const struct batch *batch);
struct shared_tile ptx_staged_tile(const struct generator *g, const struct ir_op *op);

// For a loop whose products stay in flight: before it, at the end of a round, and after the last.
void ptx_begin_holding(struct generator *g, const struct ir_op *loop);
void ptx_release_held(struct generator *g, const struct ir_op *loop, bool is_last);

// engine.c: the copy engine, TMA.
ptx_reg ptx_elect(struct generator *g); // one thread of the warp, always the same
void ptx_map_load(struct generator *g, struct staged *staged);
void ptx_load_by_engine(struct generator *g, const struct staged *staged);
bool ptx_store_by_engine(struct generator *g, const struct ir_op *store); // false if it cannot
void ptx_fetch_maps(struct generator *g);

#endif
