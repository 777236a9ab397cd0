// Each thread's latest message.
#include "base/status.h"

#include <stdio.h>
#include <string.h>

static _Thread_local char message[STATUS_MESSAGE_SIZE];

const char *tg_error(void)
{
    return message;
}

void status_set_list(const char *format, va_list arguments)
{
    char text[STATUS_MESSAGE_SIZE]; // apart from `message`, which may be among the arguments
    if (vsnprintf(text, sizeof text, format, arguments) < 0)
        snprintf(text, sizeof text, "%s", format);
    memcpy(message, text, strlen(text) + 1);
}

void status_set(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    status_set_list(format, arguments);
    va_end(arguments);
}
