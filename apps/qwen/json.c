// See json.h.
#include "json.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

bool qwen_path(const char *folder, const char *name, char path[QWEN_PATH_SIZE])
{
    return snprintf(path, QWEN_PATH_SIZE, "%s/%s", folder, name) < QWEN_PATH_SIZE ||
           QWEN_FAIL("the path of '%s' is too long", name);
}

bool qwen_file_exists(const char *folder, const char *name)
{
    char path[QWEN_PATH_SIZE];
    return qwen_path(folder, name, path) && access(path, F_OK) == 0;
}

json_t *qwen_json_load(const char *folder, const char *name)
{
    char path[QWEN_PATH_SIZE];
    if (!qwen_path(folder, name, path))
        return NULL;
    FILE *file = fopen(path, "rb");
    if (!file) {
        qwen_set_error("%s: %s", path, strerror(errno));
        return NULL;
    }
    json_error_t error;
    json_t *root = json_loadf(file, JSON_ALLOW_NUL, &error);
    fclose(file);
    if (json_is_object(root))
        return root;
    if (root)
        qwen_set_error("%s: it is not a JSON object", path);
    else
        qwen_set_error("%s:%d:%d: %s", path, error.line, error.column, error.text);
    json_decref(root);
    return NULL;
}
