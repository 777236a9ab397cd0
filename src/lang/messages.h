// The errors or the warnings of one module, gathered so that one run shows several.
#ifndef TEGULA_LANG_MESSAGES_H
#define TEGULA_LANG_MESSAGES_H

#include "base/buffer.h"
#include "base/table.h"

struct messages {
    struct buffer text; // in an arena; they stand on lines of their own
    struct table seen;  // their first lines
    int count, failures;
    bool is_full; // so that looking for more is no use
};

// Leaves out one that is there already, or that a status could not hold with the others.
void messages_add(struct messages *messages, const char *message);

// Runs `job` in the messages' arena, unless they are full, and adds its compile error if it has
// one. Gives whether it succeeded. Any other failure unwinds.
bool messages_try(struct messages *messages, void (*job)(struct arena *, void *), void *context);

#endif
