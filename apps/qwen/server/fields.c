// See fields.h.
#include "fields.h"

#include <math.h>
#include <string.h>

void qwen_blame(const struct qwen_fields *fields, const char *name)
{
    struct qwen_refusal *refusal = fields->refusal;
    snprintf(refusal->field, sizeof refusal->field, "%s%.31s", fields->path, name);
    qwen_set_error("'%s' %s", refusal->field, qwen_error());
}

bool qwen_fields_within(const struct qwen_fields *outer, const char *name, int index, json_t *value,
                        struct qwen_fields *inner)
{
    char place[32];
    snprintf(place, sizeof place, index < 0 ? "%.20s" : "%.20s[%d]", name, index);
    *inner = (struct qwen_fields){value, outer->taken, outer->refusal, ""};
    snprintf(inner->path, sizeof inner->path, "%.36s%.24s.", outer->path, place);
    return !value || json_is_object(value) || QWEN_REFUSE(outer, place, "must be an object");
}

json_t *qwen_take(struct qwen_fields *fields, const char *name)
{
    json_t *value = json_object_get(fields->object, name);
    if (value && json_array_append(fields->taken, value) == 0)
        json_object_del(fields->object, name);
    return json_is_null(value) ? NULL : value;
}

bool qwen_take_flag(struct qwen_fields *fields, const char *name, bool *flag)
{
    const json_t *value = qwen_take(fields, name);
    if (value)
        *flag = json_is_true(value);
    return !value || json_is_boolean(value) || QWEN_REFUSE(fields, name, "must be true or false");
}

bool qwen_take_string(struct qwen_fields *fields, const char *name, const char **string)
{
    const json_t *value = qwen_take(fields, name);
    if (!value)
        return true;
    if (!json_is_string(value) || strlen(json_string_value(value)) != json_string_length(value))
        return QWEN_REFUSE(fields, name, "must be a string without U+0000");
    *string = json_string_value(value);
    return true;
}

bool qwen_take_count(struct qwen_fields *fields, const char *name, int least, int most, int *count)
{
    const json_t *value = qwen_take(fields, name);
    if (!value)
        return true;
    double number = json_number_value(value);
    if (!json_is_number(value) || number != floor(number) || number < least || number > most)
        return QWEN_REFUSE(fields, name, "must be an integer from %d to %d", least, most);
    *count = (int)number;
    return true;
}

bool qwen_take_real(struct qwen_fields *fields, const char *name, double least, double most,
                    float *real)
{
    const json_t *value = qwen_take(fields, name);
    if (!value)
        return true;
    double number = json_number_value(value);
    if (!json_is_number(value) || number < least || number > most)
        return QWEN_REFUSE(fields, name, "must be a number from %g to %g", least, most);
    *real = (float)number;
    return true;
}

// An empty list asks for nothing. An empty object may, as "web_search_options" does.
static bool is_nothing(const json_t *value)
{
    return !value || json_is_null(value) || (json_is_array(value) && json_array_size(value) == 0);
}

bool qwen_take_only(struct qwen_fields *fields, const char *name, const char *usual)
{
    const json_t *value = qwen_take(fields, name);
    if (is_nothing(value))
        return true;
    json_t *expected = json_loads(usual, JSON_DECODE_ANY, NULL);
    bool is_usual = json_is_number(value) && json_is_number(expected)
                        ? json_number_value(value) == json_number_value(expected)
                        : json_equal(value, expected);
    json_decref(expected);
    return is_usual || QWEN_REFUSE(fields, name, "is supported only as %s", usual);
}

bool qwen_refuse_the_rest(const struct qwen_fields *fields)
{
    json_t *object = fields->object;
    for (void *at = json_object_iter(object); at; at = json_object_iter_next(object, at))
        if (!is_nothing(json_object_iter_value(at)))
            return QWEN_REFUSE(fields, json_object_iter_key(at), "is not supported");
    return true;
}
