// The files of a model's folder, most of which are JSON.
#ifndef QWEN_JSON_H
#define QWEN_JSON_H

#include "lists.h"

#include <jansson.h>

enum { QWEN_PATH_SIZE = 4096 };

bool qwen_path(const char *folder, const char *name, char path[QWEN_PATH_SIZE]);
bool qwen_file_exists(const char *folder, const char *name); // a broken link counts

FILE *qwen_file_open(const char *path); // for reading; the message gives only the cause

// Reads as qwen_text_read does. The caller frees the text even if this fails.
bool qwen_file_read_text(const char *folder, const char *name, struct qwen_text *text);

// The file's object, for the caller to json_decref.
json_t *qwen_json_load(const char *folder, const char *name);

json_t *qwen_json_made(json_t *value); // gives it back, and leaves a message if it is NULL
bool qwen_json_is(const json_t *value, const char *text);

#endif
