// From IR to the text of a PTX module.
#include "target/ptx/emit.h"

struct ir_traits ptx_traits(int format)
{
    (void)format;
    return (struct ir_traits){.dtypes = DTYPES_BOOL | DTYPES_NUMBER | DTYPE_BIT(TG_F16) |
                                        DTYPE_BIT(TG_BF16) | DTYPE_BIT(TG_TF32)};
}

void ptx_emit(const struct toolchain *toolchain, struct ir_function *function, struct buffer *code)
{
    (void)toolchain, (void)code;
    arena_fail(function->arena, TG_UNAVAILABLE, "the ptx back end cannot compile kernels yet");
}
