// See json.h.
#include "json.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

bool qwen_path(const char *folder, const char *name, char path[QWEN_PATH_SIZE])
{
    return snprintf(path, QWEN_PATH_SIZE, "%s/%s", folder, name) < QWEN_PATH_SIZE ||
           QWEN_FAIL("the path of '%s' is too long", name);
}

bool qwen_file_exists(const char *folder, const char *name)
{
    char path[QWEN_PATH_SIZE];
    struct stat about;
    return qwen_path(folder, name, path) && lstat(path, &about) == 0;
}

FILE *qwen_file_open(const char *path)
{
    FILE *file = fopen(path, "rbe");
    if (file)
        return file;
    int cause = errno;
    char target[QWEN_PATH_SIZE];
    ssize_t length = cause == ENOENT ? readlink(path, target, sizeof target) : -1;
    if (length > 0)
        qwen_set_error("it is a symbolic link to %.*s, which is missing", (int)length, target);
    else
        qwen_set_error("%s", strerror(cause));
    return NULL;
}

bool qwen_file_read_text(const char *folder, const char *name, struct qwen_text *text)
{
    char path[QWEN_PATH_SIZE];
    if (!qwen_path(folder, name, path))
        return false;
    FILE *file = qwen_file_open(path);
    if (!file)
        return QWEN_FAIL("%s: %s", path, qwen_error());
    bool ok = qwen_text_read(text, file, path);
    fclose(file);
    return ok;
}

json_t *qwen_json_load(const char *folder, const char *name)
{
    struct qwen_text text = {0};
    if (!qwen_file_read_text(folder, name, &text)) {
        free(text.bytes);
        return NULL;
    }
    json_error_t error;
    json_t *root = json_loadb(text.bytes, text.size, JSON_ALLOW_NUL, &error);
    free(text.bytes);
    if (json_is_object(root))
        return root;
    if (root)
        qwen_set_error("%s/%s: it is not a JSON object", folder, name);
    else
        qwen_set_error("%s/%s:%d:%d: %s", folder, name, error.line, error.column, error.text);
    json_decref(root);
    return NULL;
}

json_t *qwen_json_made(json_t *value)
{
    if (!value)
        qwen_set_error("out of memory");
    return value;
}

bool qwen_json_is(const json_t *value, const char *text)
{
    return json_is_string(value) && strcmp(json_string_value(value), text) == 0;
}
