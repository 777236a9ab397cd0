// From IR to the text of a PTX module.
#ifndef TEGULA_TARGET_PTX_EMIT_H
#define TEGULA_TARGET_PTX_EMIT_H

#include "target/target.h"

// A toolchain's format_version: the PTX target that is written. Any later GPU runs the first.
enum { PTX_TARGET_SM_80 = 80, PTX_TARGET_SM_90A = 90 };

struct ir_traits ptx_traits(int format);

// Also fills in the plan's `launch` and `maps`.
void ptx_emit(const struct toolchain *toolchain, struct ir_function *function, struct buffer *code);

#endif
