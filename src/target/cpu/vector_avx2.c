// The inner loops for x86-64 with AVX2, FMA and F16C.
#include "target/cpu/loops.h"

#ifdef __x86_64__
#include <immintrin.h>

#define LOOPS avx2_loops
#define TARGET __attribute__((target("avx2,fma,f16c")))
#define VECTOR_BYTES 32
#define PANEL_VECTORS 2

#define LOAD_HALVES(from) _mm_loadu_si128((const void *)(from))
#define MULTIPLY_ADD _mm256_fmadd_ps
#define LOAD_F16(from) _mm256_cvtph_ps(LOAD_HALVES(from))
#define STORE_F16(to, vector) _mm_storeu_si128((void *)(to), _mm256_cvtps_ph(vector, 0))
#define LOAD_BF16(from) \
    _mm256_castsi256_ps(_mm256_slli_epi32(_mm256_cvtepu16_epi32(LOAD_HALVES(from)), 16))
#define LOAD_I8(from) \
    _mm256_cvtepi32_ps(_mm256_cvtepi8_epi32(_mm_loadl_epi64((const void *)(from))))
#define LOAD_BOOLS(from) (-(u32_vector)_mm256_cvtepu8_epi32(_mm_loadl_epi64((const void *)(from))))
#define STORE_BOOLS(to, mask) store_bools(to, (__m256i)(mask))

TARGET ALWAYS_INLINE void store_bools(void *to, __m256i mask)
{
    __m128i halves =
        _mm_packs_epi32(_mm256_castsi256_si128(mask), _mm256_extracti128_si256(mask, 1));
    _mm_storel_epi64(to, _mm_abs_epi8(_mm_packs_epi16(halves, halves)));
}

#include "target/cpu/vector.inc"
#endif
