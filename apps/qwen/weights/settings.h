// The fields of config.json. A field that is null counts as absent. Failures follow error.h.
#ifndef QWEN_SETTINGS_H
#define QWEN_SETTINGS_H

#include "json.h"
#include "model.h"

enum { QWEN_MAX_EXTENT = 1 << 24 };

const json_t *qwen_setting(const json_t *object, const char *name);

// A field that is absent leaves the value as it is. That is an error for a count of 0.
bool qwen_read_count(const json_t *object, const char *name, int limit, int *count);
bool qwen_read_real(const json_t *object, const char *name, double low, double high, double *real);

// rotary.c: needs the head's size and the context.
bool qwen_read_rotation(const json_t *root, struct qwen_config *config);

#endif
