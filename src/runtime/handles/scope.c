// Each thread has a stack of the handles that it made, in which a scope's own id marks its start.
#include "runtime/handles/scope.h"

#include "base/memory.h"
#include "runtime/handles/handle_table.h"
#include "runtime/handles/leaks.h"

#include <stdio.h>
#include <string.h>

atomic_int scopes_open;

static _Thread_local struct {
    uint64_t *ids; // NULL outside any scope
    size_t count, capacity;
} stack;

static bool is_scope(uint64_t id)
{
    return handle_kind_of(id) == HANDLE_SCOPE;
}

// So that a long loop in one scope takes no more room than its live handles.
static void drop_ended(void)
{
    size_t kept = 0;
    spin_lock(&handle_table.lock);
    for (size_t i = 0; i < stack.count; i++)
        if (is_scope(stack.ids[i]) || handle_find(stack.ids[i], handle_kind_of(stack.ids[i])))
            stack.ids[kept++] = stack.ids[i];
    spin_unlock(&handle_table.lock);
    stack.count = kept;
}

static bool push(uint64_t id)
{
    if (stack.count == stack.capacity) {
        drop_ended();
        size_t capacity = 2 * stack.count + 64;
        uint64_t *ids = memory_resize(stack.ids, capacity * sizeof *ids);
        if (!ids)
            return false;
        stack.ids = ids;
        stack.capacity = capacity;
    }
    stack.ids[stack.count++] = id;
    return true;
}

// Its place plus one, or 0.
static size_t find(uint64_t id)
{
    size_t end = stack.count;
    while (end > 0 && stack.ids[end - 1] != id)
        end--;
    return end;
}

uint64_t scope_note(uint64_t id)
{
    if (stack.count == 0 || handle_kind_of(id) == HANDLE_DEVICE || push(id))
        return id;
    tg_handle_release(id);
    return handle_failure(FAIL_OUT_OF_MEMORY());
}

tg_scope tg_scope_begin(void)
{
    static _Atomic uint64_t serial;
    uint64_t id = (uint64_t)HANDLE_SCOPE << 60 | ++serial;
    if (!push(id))
        return (tg_scope){handle_failure(FAIL_OUT_OF_MEMORY())};
    scopes_open++;
    return (tg_scope){id};
}

tg_status scope_check(uint64_t id)
{
    return find(id) ? TG_OK : FAIL(TG_INVALID, "this scope has ended, or is another thread's");
}

// A release may call the caller's functions, which may make handles and scopes in their turn.
tg_status scope_end(uint64_t id)
{
    TRY(scope_check(id));
    char message[STATUS_MESSAGE_SIZE];
    (void)snprintf(message, sizeof message, "%s", tg_error());
    for (uint64_t top = 0; top != id && stack.count > 0;) {
        top = stack.ids[--stack.count];
        struct object *object;
        if (is_scope(top)) {
            scopes_open--;
        } else if (handle_take_if_live(top, &object)) {
            leaks_note_dropped(top, object);
            object_release(object);
        }
    }
    if (stack.count == 0) {
        memory_free(stack.ids);
        stack.ids = NULL;
        stack.capacity = 0;
    }
    status_set("%s", message);
    return TG_OK;
}

tg_status tg_handle_keep(uint64_t id)
{
    TRY(tg_handle_check(id));
    if (is_scope(id))
        return FAIL(TG_INVALID, "tg_keep: a scope cannot outlast the one around it");
    size_t end = find(id);
    if (end == 0)
        return TG_OK;
    size_t start = end - 1;
    while (!is_scope(stack.ids[start]))
        start--;
    if (start == 0) {
        memmove(&stack.ids[end - 1], &stack.ids[end], (stack.count - end) * sizeof id);
        stack.count--;
        return TG_OK;
    }
    memmove(&stack.ids[start + 1], &stack.ids[start], (end - 1 - start) * sizeof id);
    stack.ids[start] = id;
    return TG_OK;
}
