// The inner loops for x86-64 with AVX-512.
#include "target/cpu/loops.h"

#ifdef __x86_64__
#include <immintrin.h>

#define LOOPS avx512_loops
#define TARGET __attribute__((target("avx512f,avx512bw,avx512dq,avx512vl,fma,f16c")))
#define VECTOR_BYTES 64
#define PANEL_VECTORS 4

#define LOAD_HALVES(from) _mm256_loadu_si256((const void *)(from))
#define MULTIPLY_ADD _mm512_fmadd_ps
#define LOAD_F16(from) _mm512_cvtph_ps(LOAD_HALVES(from))
#define STORE_F16(to, vector) \
    _mm256_storeu_si256((void *)(to), _mm512_maskz_cvtps_ph(0xFFFF, vector, 0))
#define LOAD_BF16(from) \
    _mm512_castsi512_ps(_mm512_slli_epi32(_mm512_cvtepu16_epi32(LOAD_HALVES(from)), 16))
#define LOAD_I8(from) \
    _mm512_cvtepi32_ps(_mm512_cvtepi8_epi32(_mm_loadu_si128((const void *)(from))))
#define LOAD_BOOLS(from) (-(u32_vector)_mm512_cvtepu8_epi32(_mm_loadu_si128((const void *)(from))))
#define STORE_BOOLS(to, mask) \
    _mm_storeu_si128((void *)(to), _mm512_cvtepi32_epi8((__m512i)((mask) >> 31)))

#include "target/cpu/vector.inc"
#endif
