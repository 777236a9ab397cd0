// See error.h.
#include "error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static _Thread_local char message[4096];

const char *qwen_error(void)
{
    return message;
}

void qwen_set_error(const char *format, ...)
{
    char text[sizeof message];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    memcpy(message, text, strlen(text) + 1);
}

bool qwen_succeeded(tg_status status)
{
    return status == TG_OK || QWEN_FAIL("%s", tg_error());
}
