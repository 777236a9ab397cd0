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

#include "target/cpu/vector.inc"
#endif
