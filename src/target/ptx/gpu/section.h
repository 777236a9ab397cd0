// What is known of the memory that an access of the tile IR touches.
#ifndef TEGULA_TARGET_PTX_GPU_SECTION_H
#define TEGULA_TARGET_PTX_GPU_SECTION_H

#include "target/ptx/gpu/layout.h"

enum { SECTOR_BYTES = 32 }; // the unit in which the L2 cache reads and writes

struct section { // of a load or a store
    struct ir_type type;
    int32_t lengths[TG_MAX_RANK]; // the type's extents without their padding
    const struct ir_op *base, *offset;
    struct ir_op *const *starts, *const *extents, *const *strides;
    int axis;       // along which elements are likeliest to be neighbours in memory
    int align_bits; // runs of 1 << this along it are contiguous, and aligned to their size
    int run_bits;   // and one access takes 1 << this of them
    int whole_bits; // and runs of 1 << this lie all inside the view, or all outside
};

struct section section_of(const struct ir_op *access);
struct layout section_layout(const struct ir_op *access, int thread_bits); // the best
bool section_suits(const struct ir_op *access, struct layout layout, int thread_bits);
// Where rows may start anywhere, a warp is best given a long span of one: 1 << this many runs for
// each lane, with the lanes side by side. 0 if the layout has no such spans.
int section_span_bits(const struct section *s, struct layout layout);
int section_tma_axis(const struct section *s, int place); // the contiguous, then from the last

// Whether the runs of 1 << bits elements of a gather, a scatter or an atomic are each contiguous,
// aligned as far as a vector needs, and all masked or all not. And the longest such vector.
bool pointer_has_runs(const struct ir_op *op, int bits);
int pointer_run_bits(const struct ir_op *op, int most);

#endif
