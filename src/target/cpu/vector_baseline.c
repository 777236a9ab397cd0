// The inner loops for any processor: SSE2 on x86-64, Neon on 64-bit Arm.
#define LOOPS baseline_loops
#define TARGET
#define VECTOR_BYTES 16

#ifdef __aarch64__
#include <arm_neon.h>
#define PANEL_VECTORS 4
#define MULTIPLY_ADD(a, b, c) vfmaq_f32(c, a, b)
#define LOAD_F16(from) vcvt_f32_f16(vreinterpret_f16_u16(vld1_u16(from)))
#define STORE_F16(to, vector) vst1_u16(to, vreinterpret_u16_f16(vcvt_f16_f32(vector)))
#define LOAD_BF16(from) vreinterpretq_f32_u32(vshll_n_u16(vld1_u16(from), 16))
#define LOAD_BOOLS(from) (-(u32_vector){(from)[0], (from)[1], (from)[2], (from)[3]})
#define STORE_BOOLS(to, mask) \
    element_write(to, 4, vaddvq_u32((mask) & (u32_vector){1, 1 << 8, 1 << 16, 1 << 24}))
#else
#define PANEL_VECTORS 2
#endif

#include "target/cpu/vector.inc"
