#include "lang/messages.h"

#include <string.h>

enum { MOST_MESSAGES = 8 };

void messages_add(struct messages *messages, const char *message)
{
    struct buffer *text = &messages->text;
    void **seen = table_slot(text->arena, &messages->seen, message, strcspn(message, "\n"));
    if (*seen || messages->is_full)
        return;
    *seen = messages;
    messages->is_full = text->size && text->size + 1 + strlen(message) >= STATUS_MESSAGE_SIZE;
    if (messages->is_full)
        return;
    buffer_print(text, "%s%s", text->size ? "\n" : "", message);
    messages->is_full = ++messages->count == MOST_MESSAGES;
}

bool messages_try(struct messages *messages, void (*job)(struct arena *, void *), void *context)
{
    if (messages->is_full)
        return false;
    tg_status status = arena_try(messages->text.arena, job, context);
    if (status == TG_COMPILE_ERROR)
        messages_add(messages, tg_error());
    else if (status != TG_OK)
        arena_unwind(messages->text.arena, status);
    messages->is_full |= status != TG_OK && ++messages->failures == MOST_MESSAGES;
    return status == TG_OK;
}
