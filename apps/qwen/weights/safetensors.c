// A safetensors file is a 64-bit length, a JSON header of that length, and the tensors' bytes.
// Shards are mapped when their first tensor is asked for. Nothing in a header is trusted.
#include "safetensors.h"

#include "json.h"
#include "mapping.h"

#include <stdlib.h>
#include <string.h>

#define WHOLE "model.safetensors"
#define INDEX "model.safetensors.index.json"

enum { MAX_HEADER_BYTES = 100 << 20 };

struct shard {
    char path[QWEN_PATH_SIZE];
    struct qwen_mapping mapping;
    size_t data_start;
    json_t *header;
    struct shard *next;
};

struct safetensors {
    const char *folder;
    json_t *index; // NULL for a whole file
    struct shard *shards;
};

static bool read_header(struct shard *shard)
{
    const char *bytes = (const char *)shard->mapping.bytes;
    uint64_t length;
    memcpy(&length, bytes, sizeof length);
    if (length > MAX_HEADER_BYTES || length > shard->mapping.size - sizeof length)
        return QWEN_FAIL("it is cut short, or is not a safetensors file");
    json_error_t error;
    shard->header = json_loadb(bytes + sizeof length, length, JSON_REJECT_DUPLICATES, &error);
    shard->data_start = sizeof length + length;
    return json_is_object(shard->header) ||
           QWEN_FAIL("its header is damaged: %s", shard->header ? "not an object" : error.text);
}

static void close_shard(struct shard *shard)
{
    qwen_unmap(shard->mapping);
    json_decref(shard->header);
    free(shard);
}

static const struct shard *open_shard(struct safetensors *files, const char *name)
{
    char path[QWEN_PATH_SIZE];
    if (!qwen_path(files->folder, name, path))
        return NULL;
    for (const struct shard *shard = files->shards; shard; shard = shard->next)
        if (strcmp(shard->path, path) == 0)
            return shard;
    struct shard *shard = calloc(1, sizeof *shard);
    if (!shard) {
        qwen_set_error("out of host memory");
        return NULL;
    }
    memcpy(shard->path, path, strlen(path) + 1);
    if (!qwen_map(path, &shard->mapping) || !read_header(shard)) {
        qwen_set_error("%s: %s", path, qwen_error());
        close_shard(shard);
        return NULL;
    }
    shard->next = files->shards;
    return files->shards = shard;
}

struct safetensors *safetensors_open(const char *folder)
{
    size_t length = strlen(folder) + 1;
    struct safetensors *files = calloc(1, sizeof *files + length);
    if (!files) {
        qwen_set_error("out of host memory");
        return NULL;
    }
    files->folder = memcpy(files + 1, folder, length);
    if (!qwen_file_exists(folder, WHOLE) && qwen_file_exists(folder, INDEX)) {
        files->index = qwen_json_load(folder, INDEX);
        if (!files->index) {
            free(files);
            return NULL;
        }
    }
    return files;
}

void safetensors_close(struct safetensors *files)
{
    if (!files)
        return;
    for (struct shard *shard = files->shards, *next; shard; shard = next) {
        next = shard->next;
        close_shard(shard);
    }
    json_decref(files->index);
    free(files);
}

static const struct shard *shard_of(struct safetensors *files, const char *tensor)
{
    if (!files->index)
        return open_shard(files, WHOLE);
    const char *name =
        json_string_value(json_object_get(json_object_get(files->index, "weight_map"), tensor));
    if (name && !strchr(name, '/'))
        return open_shard(files, name);
    qwen_set_error("%s/" INDEX ": the tensor '%s' %s", files->folder, tensor,
                   name ? "lies outside the folder" : "is missing");
    return NULL;
}

bool safetensors_has(struct safetensors *files, const char *name)
{
    if (files->index)
        return json_object_get(json_object_get(files->index, "weight_map"), name);
    const struct shard *shard = open_shard(files, WHOLE);
    return shard && json_object_get(shard->header, name);
}

static bool check_dtype(const json_t *entry, tg_dtype *dtype)
{
    const char *name = json_string_value(json_object_get(entry, "dtype"));
    if (!name)
        return QWEN_FAIL("has no type");
    const char *codes = *dtype == TG_I32 ? "I32" : *dtype == TG_F8E4M3 ? "F8_E4M3" : NULL;
    if (codes)
        return strcmp(name, codes) == 0 || QWEN_FAIL("has the type %s, not %s", name, codes);
    tg_dtype found = strcmp(name, "BF16") == 0  ? TG_BF16
                     : strcmp(name, "F16") == 0 ? TG_F16
                                                : TG_F32;
    if (found == TG_F32 && strcmp(name, "F32") != 0)
        return QWEN_FAIL("has the type %s; only BF16, F16 and F32 are supported", name);
    if (*dtype && *dtype != found)
        return QWEN_FAIL("is %s, but others are %s; mixed types are not supported",
                         tg_dtype_name(found), tg_dtype_name(*dtype));
    *dtype = found;
    return true;
}

static bool check_shape(const json_t *entry, tg_shape shape)
{
    const json_t *extents = json_object_get(entry, "shape");
    if (json_array_size(extents) != (size_t)shape.rank)
        return QWEN_FAIL("has %zu axes, not %d", json_array_size(extents), shape.rank);
    for (int axis = 0; axis < shape.rank; axis++) {
        long long extent = json_integer_value(json_array_get(extents, (size_t)axis));
        if (extent != shape.extents[axis])
            return QWEN_FAIL("has extent %lld on axis %d, but config.json implies %lld", extent,
                             axis, (long long)shape.extents[axis]);
    }
    return true;
}

static bool locate(const struct shard *shard, const json_t *entry, tg_shape shape, tg_dtype dtype,
                   size_t *start)
{
    const json_t *offsets = json_object_get(entry, "data_offsets");
    json_int_t first, end, size = tg_dtype_bits(dtype) / 8;
    for (int axis = 0; axis < shape.rank; axis++)
        size *= shape.extents[axis];
    if (!offsets || json_unpack((json_t *)offsets, "[II!]", &first, &end) != 0 || first < 0 ||
        end < first || end - first != size)
        return QWEN_FAIL("has offsets that do not fit its shape");
    if ((size_t)end > shard->mapping.size - shard->data_start)
        return QWEN_FAIL("ends past the end of the file, which is cut short");
    *start = shard->data_start + (size_t)first;
    return true;
}

const void *safetensors_find(struct safetensors *files, const char *name, tg_shape shape,
                             tg_dtype *dtype)
{
    const struct shard *shard = shard_of(files, name);
    if (!shard)
        return NULL;
    const json_t *entry = json_object_get(shard->header, name);
    size_t start;
    if (!entry)
        qwen_set_error("is missing");
    else if (check_dtype(entry, dtype) && check_shape(entry, shape) &&
             locate(shard, entry, shape, *dtype, &start))
        return shard->mapping.bytes + start;
    qwen_set_error("%s: the tensor '%s' %s", shard->path, name, qwen_error());
    return NULL;
}
