// Scopes, which release the handles that a thread makes in them.
#ifndef TEGULA_RUNTIME_HANDLES_SCOPE_H
#define TEGULA_RUNTIME_HANDLES_SCOPE_H

#include "runtime/handles/handle.h"

// In all threads. While it is 0, a new handle need not be noted.
extern atomic_int scopes_open __attribute__((visibility("hidden")));

// Puts a new handle in this thread's innermost scope, if it has one. Gives the handle; or, without
// memory, releases it and gives a failed one.
uint64_t scope_note(uint64_t id);

tg_status scope_check(uint64_t id);
tg_status scope_end(uint64_t id);

#endif
