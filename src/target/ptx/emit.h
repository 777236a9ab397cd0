// From the tile IR to the text of a PTX module.
#ifndef TEGULA_TARGET_PTX_EMIT_H
#define TEGULA_TARGET_PTX_EMIT_H

#include "target/ptx/gpu/architecture.h"
#include "target/target.h"

struct ir_traits ptx_traits(const struct gpu_architecture *architecture);

// Also fills in the plan's `launch` and `maps`, and the function's explanation and listing.
void ptx_emit(const struct toolchain *toolchain, struct ir_function *function, struct buffer *code);

#endif
