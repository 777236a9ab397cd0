// An op that is given to tg_release was dropped on purpose, and is not reported.
#include "runtime/handles/leaks.h"

#include "runtime/handles/handle_table.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_LISTED = 20 };

describer *leak_describers[HANDLE_SCOPE];

bool sanitizer_is_wanted(void)
{
    const char *setting = getenv("TEGULA_SANITIZE");
    return setting && *setting && strcmp(setting, "0") != 0;
}

static void describe(unsigned kind, struct object *object, struct buffer *text)
{
    if (kind == HANDLE_OP)
        buffer_print(text, "tegula: TEGULA_SANITIZE: an op was made but never run");
    else
        buffer_print(text, "tegula: TEGULA_SANITIZE: a %s was never released",
                     handle_kind_name(kind));
    if (leak_describers[kind]) {
        buffer_print(text, ": ");
        leak_describers[kind](object, text);
    }
    buffer_byte(text, '\n');
}

static void print(struct buffer *text)
{
    (void)fputs(buffer_text(text), stderr);
    buffer_release(text);
}

void leaks_note_dropped(uint64_t id, struct object *object)
{
    if (handle_kind_of(id) != HANDLE_OP || !sanitizer_is_wanted())
        return;
    struct buffer text = {0};
    describe(HANDLE_OP, object, &text);
    print(&text);
}

// Under the table's lock. Adds to the count of those found.
static void describe_live(bool are_ops, struct buffer *text, size_t *count)
{
    for (uint32_t i = 0; i < handle_table.count; i++) {
        const struct handle_slot *slot = &handle_table.slots[i];
        unsigned kind = handle_kind_of(slot->id);
        if (slot->id && kind != HANDLE_DEVICE && (kind == HANDLE_OP) == are_ops &&
            ++*count <= MAX_LISTED)
            describe(kind, slot->object, text);
    }
}

// It runs after the program's own exit handlers. Ops go first, as they are the likelier mistakes.
__attribute__((destructor)) static void report_live(void)
{
    if (!sanitizer_is_wanted())
        return;
    struct buffer text = {0};
    size_t count = 0;
    spin_lock(&handle_table.lock);
    describe_live(true, &text, &count);
    describe_live(false, &text, &count);
    spin_unlock(&handle_table.lock);
    if (count > MAX_LISTED)
        buffer_print(&text, "tegula: TEGULA_SANITIZE: and %zu more handles\n", count - MAX_LISTED);
    print(&text);
}
