// Takes checked fields out of a request's JSON. Each is removed as it is read, so that those which
// are left can be refused by name. A null is the same as an absent field, and leaves the value
// alone.
#ifndef QWEN_FIELDS_H
#define QWEN_FIELDS_H

#include "request.h"

struct qwen_fields {
    json_t *object;
    json_t *taken; // keeps what has been removed alive
    struct qwen_refusal *refusal;
    char path[64]; // such as "messages[2]."
};

// Names the field in the refusal and in the message, and gives false.
#define QWEN_REFUSE(fields, name, ...) \
    (qwen_set_error(__VA_ARGS__), qwen_blame(fields, name), false)
void qwen_blame(const struct qwen_fields *fields, const char *name);

// The fields of `value`, which stands under `name`, and at `index` there unless that is negative.
bool qwen_fields_within(const struct qwen_fields *outer, const char *name, int index, json_t *value,
                        struct qwen_fields *inner);

json_t *qwen_take(struct qwen_fields *fields, const char *name);
bool qwen_take_flag(struct qwen_fields *fields, const char *name, bool *flag);
bool qwen_take_string(struct qwen_fields *fields, const char *name, const char **string);
bool qwen_take_count(struct qwen_fields *fields, const char *name, int least, int most, int *count);
bool qwen_take_real(struct qwen_fields *fields, const char *name, double least, double most,
                    float *real);

// For a setting of which only one value, given as JSON, can be honoured.
bool qwen_take_only(struct qwen_fields *fields, const char *name, const char *usual);

bool qwen_refuse_the_rest(const struct qwen_fields *fields);

// messages.c: takes a chat's messages, tools and wish to think, and writes its prompt.
bool qwen_take_chat(struct qwen_fields *fields, const struct qwen_service *service,
                    struct qwen_completion *completion);

#endif
