// A compiled kernel as the CPU device runs it.
#ifndef TEGULA_TARGET_CPU_PROGRAM_H
#define TEGULA_TARGET_CPU_PROGRAM_H

#include "target/cpu/compiler.h"

// A toolchain's format_version. Each level's processors run the levels below it too.
enum instruction_set { INSTRUCTIONS_BASELINE, INSTRUCTIONS_AVX2, INSTRUCTIONS_AVX512 };

// Copies the compiler's steps and texts into one block of the heap, which `destroy` frees.
struct host_code *cpu_program_new(struct compiler *c, const struct ir_function *function);

#endif
