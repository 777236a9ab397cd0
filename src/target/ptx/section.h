// Loads and stores of a view's sections, by the threads themselves.
#ifndef TEGULA_TARGET_PTX_SECTION_H
#define TEGULA_TARGET_PTX_SECTION_H

#include "target/ptx/generator.h"

struct section {
    struct ir_type type;
    const struct ir_op *base, *offset;
    struct ir_op *const *starts, *const *extents, *const *strides;
    int axis;       // along which lanes are likeliest to be neighbours in memory
    int align_bits; // runs of 1 << this along it are contiguous, and aligned to their size
    bool passes;    // see struct value
    int whole_bits; // and runs of 1 << this lie all inside the view, or all outside
};

struct section section_of(const struct ir_op *access);
struct layout section_layout(const struct generator *g, const struct ir_op *access); // the best
bool section_suits(const struct generator *g, const struct ir_op *access, struct layout layout);

// Of the lane that this thread holds where thread 0 holds `lane`.
ptx_reg ptx_section_index(struct generator *g, const struct section *s, struct layout layout,
                          int axis, uint32_t lane);
ptx_reg ptx_section_has(struct generator *g, const struct section *s, struct layout layout,
                        uint32_t lane);
ptx_reg ptx_section_address(struct generator *g, const struct section *s, struct layout layout,
                            uint32_t lane, int *offset);

struct tile ptx_load(struct generator *g, const struct ir_op *op);
void ptx_store(struct generator *g, const struct ir_op *op);

#endif
