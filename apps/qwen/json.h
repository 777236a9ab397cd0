// The JSON files of a model's folder.
#ifndef QWEN_JSON_H
#define QWEN_JSON_H

#include "error.h"

#include <jansson.h>

enum { QWEN_PATH_SIZE = 4096 };

bool qwen_path(const char *folder, const char *name, char path[QWEN_PATH_SIZE]);
bool qwen_file_exists(const char *folder, const char *name);

// The file's object, for the caller to json_decref.
json_t *qwen_json_load(const char *folder, const char *name);

#endif
