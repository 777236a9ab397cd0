// What a harness gives to libFuzzer and to the replay, and what it gets from them.
#ifndef TEGULA_TESTS_FUZZ_FUZZ_H
#define TEGULA_TESTS_FUZZ_FUZZ_H

#include "base/buffer.h"
#include "base/memory.h"

// Each harness defines this. It gives whether its parser accepted the bytes.
bool fuzz_input(const char *bytes, size_t size);

// Aborts unless the condition holds. A failed call's message goes with it.
#define FUZZ_REQUIRE(condition) ((condition) ? (void)0 : fuzz_abort(#condition, __FILE__, __LINE__))
_Noreturn void fuzz_abort(const char *condition, const char *file, int line);

// A folder that is removed at exit. It is also the cache folder.
const char *fuzz_folder(void);

// Writes a file there, and gives its path, which lasts until the next call.
const char *fuzz_write(const char *name, const void *bytes, size_t size);

#endif
