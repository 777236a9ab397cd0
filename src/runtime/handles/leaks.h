// Under TEGULA_SANITIZE, reports on standard error the ops that never ran, and the handles that are
// still live when the process exits.
#ifndef TEGULA_RUNTIME_HANDLES_LEAKS_H
#define TEGULA_RUNTIME_HANDLES_LEAKS_H

#include "base/buffer.h"
#include "runtime/handles/handle.h"

bool sanitizer_is_wanted(void); // reads the environment

// The owner of a kind of handle may set its entry, before main.
typedef void describer(struct object *object, struct buffer *text);
extern describer *leak_describers[HANDLE_SCOPE] __attribute__((visibility("hidden")));

// For a handle that its scope is releasing.
void leaks_note_dropped(uint64_t id, struct object *object);

#endif
