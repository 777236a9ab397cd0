// See settings.h.
#include "settings.h"

const json_t *qwen_setting(const json_t *object, const char *name)
{
    const json_t *value = json_object_get(object, name);
    return json_is_null(value) ? NULL : value;
}

bool qwen_read_count(const json_t *object, const char *name, int limit, int *count)
{
    const json_t *value = qwen_setting(object, name);
    if (!value)
        return *count > 0 || QWEN_FAIL("'%s' is missing", name);
    if (json_integer_value(value) < 1 || json_integer_value(value) > limit)
        return QWEN_FAIL("'%s' must be an integer from 1 to %d", name, limit);
    *count = (int)json_integer_value(value);
    return true;
}

bool qwen_read_real(const json_t *object, const char *name, double low, double high, double *real)
{
    const json_t *value = qwen_setting(object, name);
    if (!value)
        return true;
    *real = json_number_value(value);
    return (json_is_number(value) && *real >= low && *real <= high) ||
           QWEN_FAIL("'%s' must be a number from %g to %g", name, low, high);
}
