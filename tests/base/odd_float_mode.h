// A floating-point mode in which nearly every inexact result is another than the language's.
#ifndef TESTS_BASE_ODD_FLOAT_MODE_H
#define TESTS_BASE_ODD_FLOAT_MODE_H

#include <fenv.h>
#include <stdint.h>

// Flushes subnormals, as PyTorch's set_flush_denormal does, and rounds up. fesetenv undoes it.
static inline void odd_float_mode_enter(void)
{
    fesetround(FE_UPWARD);
#ifdef __x86_64__
    __builtin_ia32_ldmxcsr(__builtin_ia32_stmxcsr() | 0x8040);
#else
    uint64_t control;
    __asm__ volatile("mrs %0, fpcr" : "=r"(control));
    __asm__ volatile("msr fpcr, %0" : : "r"(control | 1 << 24));
#endif
}

#endif
