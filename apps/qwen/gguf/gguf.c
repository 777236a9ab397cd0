// A GGUF file is a header of typed keys and of tensors' shapes, and then the tensors' bytes.
// Nothing in the header is trusted: qwen_gguf_open walks all of it, so later reads need no checks.
#include "gguf.h"

#include "blocks.h"
#include "mapping.h"

#include <stdlib.h>
#include <string.h>

enum value_type { U8, I8, U16, I16, U32, I32, F32, BOOL, STRING, ARRAY, U64, I64, F64, TYPES };
enum { MAX_EXTENT = 1 << 24, USUAL_ALIGNMENT = 32, MAX_ALIGNMENT = 1 << 20, SHOWN_BYTES = 80 };

static const uint8_t value_sizes[TYPES] = {1, 1, 2, 2, 4, 4, 4, 1, [U64] = 8, 8, 8};

struct entry {
    struct gguf_string key;
    struct gguf_items items;
};

struct gguf {
    struct qwen_mapping mapping;
    struct entry *entries;       // in order of their keys
    struct gguf_tensor *tensors; // in order of their names
    size_t entry_count, tensor_count;
    size_t at; // how far the header has been read; in the end, where the tensors start
};

static bool skip(struct gguf *file, uint64_t size)
{
    if (size > file->mapping.size - file->at)
        return QWEN_FAIL("the file is cut short, or its header is damaged");
    file->at += size;
    return file->at <= GGUF_MAX_HEADER ||
           QWEN_FAIL("the header is larger than %d MiB", GGUF_MAX_HEADER >> 20);
}

static bool take(struct gguf *file, void *to, size_t size)
{
    if (!skip(file, size))
        return false;
    memcpy(to, file->mapping.bytes + file->at - size, size);
    return true;
}

static bool take_count(struct gguf *file, const char *things, size_t most, size_t *count)
{
    uint64_t found;
    if (!take(file, &found, sizeof found))
        return false;
    *count = found;
    return found <= most ||
           QWEN_FAIL("it claims %zu %s, and the limit is %zu", *count, things, most);
}

static bool take_string(struct gguf *file, struct gguf_string *string)
{
    uint64_t size;
    if (!take(file, &size, sizeof size) || !skip(file, size))
        return false;
    *string = (struct gguf_string){(const char *)file->mapping.bytes + file->at - size, size};
    return true;
}

static int shown(struct gguf_string string)
{
    return string.size < SHOWN_BYTES ? (int)string.size : SHOWN_BYTES;
}

static bool take_items(struct gguf *file, struct gguf_items *items)
{
    items->count = 1;
    if (!take(file, &items->type, sizeof items->type) ||
        (items->type == ARRAY && (!take(file, &items->type, sizeof items->type) ||
                                  !take_count(file, "items", GGUF_MAX_ITEMS, &items->count))))
        return false;
    if (items->type == ARRAY)
        return QWEN_FAIL("arrays of arrays are not supported");
    if (items->type >= TYPES)
        return QWEN_FAIL("its type, %u, is unknown", items->type);
    items->next = file->mapping.bytes + file->at;
    struct gguf_string string;
    for (size_t i = 0; items->type == STRING && i < items->count; i++)
        if (!take_string(file, &string))
            return false;
    return skip(file, items->count * value_sizes[items->type]);
}

// An entry starts with its key.
static int compare_keys(const void *one, const void *other)
{
    const struct gguf_string *a = one, *b = other;
    return a->size != b->size ? (a->size < b->size ? -1 : 1) : memcmp(a->bytes, b->bytes, a->size);
}

static bool read_entries(struct gguf *file)
{
    struct entry *entries = file->entries, *end = entries + file->entry_count;
    for (struct entry *e = entries; e < end; e++) {
        if (!take_string(file, &e->key))
            return false;
        if (!take_items(file, &e->items))
            return QWEN_FAIL("the key '%.*s': %s", shown(e->key), e->key.bytes, qwen_error());
    }
    qsort(entries, file->entry_count, sizeof *entries, compare_keys);
    for (const struct entry *e = entries; e + 1 < end; e++)
        if (compare_keys(e, e + 1) == 0)
            return QWEN_FAIL("the key '%.*s' comes twice", shown(e->key), e->key.bytes);
    return true;
}

static bool take_shape(struct gguf *file, struct gguf_tensor *tensor, uint64_t *count)
{
    uint32_t rank;
    if (!take(file, &rank, sizeof rank))
        return false;
    if (rank > GGUF_MAX_RANK)
        return QWEN_FAIL("it has %u axes, and the limit is %d", rank, GGUF_MAX_RANK);
    *count = 1;
    for (uint32_t axis = 0; axis < GGUF_MAX_RANK; axis++) {
        size_t extent = 1;
        if (axis < rank && !take_count(file, "elements on an axis", MAX_EXTENT, &extent))
            return false;
        tensor->extents[axis] = (int64_t)extent;
        if (__builtin_mul_overflow(*count, extent, count) || *count >> 40)
            return QWEN_FAIL("it has 2^40 elements or more");
    }
    return true;
}

static bool take_tensor(struct gguf *file, struct gguf_tensor *tensor)
{
    uint64_t count;
    uint32_t type;
    if (!take_shape(file, tensor, &count) || !take(file, &type, sizeof type) ||
        !take(file, &tensor->offset, sizeof tensor->offset))
        return false;
    const struct qwen_encoding *encoding = tensor->encoding = qwen_gguf_encoding(type);
    if (!encoding)
        return false;
    tensor->size = count / encoding->block * encoding->block_bytes;
    return tensor->extents[0] % encoding->block == 0 ||
           QWEN_FAIL("its rows are not whole blocks of %s", encoding->name);
}

// A tensor starts with its name.
static int compare_names(const void *one, const void *other)
{
    return strcmp(one, other);
}

static bool read_tensors(struct gguf *file, uint64_t alignment)
{
    struct gguf_tensor *tensors = file->tensors, *end = tensors + file->tensor_count;
    uint64_t taken = 0;
    for (struct gguf_tensor *t = tensors; t < end; t++) {
        struct gguf_string name;
        if (!take_string(file, &name))
            return false;
        if (name.size > GGUF_MAX_NAME)
            return QWEN_FAIL("a tensor's name is longer than %d bytes", GGUF_MAX_NAME);
        memcpy(t->name, name.bytes, name.size);
        if (!take_tensor(file, t))
            return QWEN_FAIL("the tensor '%s': %s", t->name, qwen_error());
        if (t->offset < taken || t->offset % alignment != 0 || t->offset >> 62)
            return QWEN_FAIL("the tensor '%s' is misplaced, or overlaps another", t->name);
        taken = t->offset + t->size;
    }
    qsort(tensors, file->tensor_count, sizeof *tensors, compare_names);
    for (const struct gguf_tensor *t = tensors; t + 1 < end; t++)
        if (compare_names(t, t + 1) == 0)
            return QWEN_FAIL("the tensor '%s' comes twice", t->name);
    file->at += -file->at % alignment;
    return true;
}

static double number_or(const struct gguf *file, const char *key, double usual)
{
    struct gguf_items items = qwen_gguf_find(file, key);
    qwen_gguf_next_number(&items, &usual);
    return usual;
}

static bool read_alignment(const struct gguf *file, uint64_t *alignment)
{
    double wanted = number_or(file, "general.alignment", USUAL_ALIGNMENT);
    for (*alignment = 1; *alignment <= MAX_ALIGNMENT; *alignment *= 2)
        if ((double)*alignment == wanted)
            return true;
    return QWEN_FAIL("'general.alignment' must be a power of two, up to %d", MAX_ALIGNMENT);
}

static bool read_header(struct gguf *file)
{
    char magic[4];
    uint32_t version;
    uint64_t alignment;
    if (!take(file, magic, sizeof magic) || memcmp(magic, "GGUF", sizeof magic) != 0)
        return QWEN_FAIL("it is not a GGUF file; for a Hugging Face model, name its folder");
    if (!take(file, &version, sizeof version))
        return false;
    if (version != 2 && version != 3)
        return QWEN_FAIL("GGUF's version %u is not supported, only 2 and 3, little-endian",
                         version);
    if (!take_count(file, "tensors", GGUF_MAX_TENSORS, &file->tensor_count) ||
        !take_count(file, "keys", GGUF_MAX_KEYS, &file->entry_count) ||
        !(file->entries = qwen_allocate(file->entry_count, sizeof *file->entries)) ||
        !(file->tensors = qwen_allocate(file->tensor_count, sizeof *file->tensors)) ||
        !read_entries(file))
        return false;
    if (number_or(file, "split.count", 1) > 1)
        return QWEN_FAIL("it is one of several parts: join them with `llama-gguf-split --merge`");
    return read_alignment(file, &alignment) && read_tensors(file, alignment);
}

struct gguf *qwen_gguf_open(const char *path)
{
    struct gguf *file = qwen_allocate(1, sizeof *file);
    if (file && qwen_map(path, &file->mapping) && read_header(file))
        return file;
    qwen_set_error("%s: %s", path, qwen_error());
    qwen_gguf_close(file);
    return NULL;
}

void qwen_gguf_close(struct gguf *file)
{
    if (!file)
        return;
    qwen_unmap(file->mapping);
    free(file->entries);
    free(file->tensors);
    free(file);
}

struct gguf_items qwen_gguf_find(const struct gguf *file, const char *key)
{
    const struct entry *entry = bsearch(&(struct gguf_string){key, strlen(key)}, file->entries,
                                        file->entry_count, sizeof *entry, compare_keys);
    return entry ? entry->items : (struct gguf_items){0};
}

bool qwen_gguf_next_string(struct gguf_items *items, struct gguf_string *string)
{
    uint64_t size;
    if (items->count == 0 || items->type != STRING)
        return false;
    memcpy(&size, items->next, sizeof size);
    *string = (struct gguf_string){(const char *)items->next + sizeof size, size};
    items->next += sizeof size + size;
    items->count--;
    return true;
}

bool qwen_gguf_next_number(struct gguf_items *items, double *number)
{
    if (items->count == 0 || items->type == STRING)
        return false;
    union {
        uint64_t bits;
        int8_t i8;
        int16_t i16;
        int32_t i32;
        int64_t i64;
        float f32;
        double f64;
    } item = {0};
    uint32_t type = items->type;
    memcpy(&item, items->next, value_sizes[type]);
    items->next += value_sizes[type];
    items->count--;
    *number = type == I8    ? item.i8
              : type == I16 ? item.i16
              : type == I32 ? item.i32
              : type == I64 ? (double)item.i64
              : type == F32 ? item.f32
              : type == F64 ? item.f64
                            : (double)item.bits;
    return true;
}

bool qwen_gguf_string_is(struct gguf_string string, const char *text)
{
    return compare_keys(&string, &(struct gguf_string){text, strlen(text)}) == 0;
}

struct gguf_tensor *qwen_gguf_tensor(const struct gguf *file, const char *name)
{
    return bsearch(name, file->tensors, file->tensor_count, sizeof *file->tensors, compare_names);
}

const struct gguf_tensor *qwen_gguf_unused_tensor(const struct gguf *file)
{
    for (size_t i = 0; i < file->tensor_count; i++)
        if (!file->tensors[i].is_used)
            return &file->tensors[i];
    return NULL;
}

const uint8_t *qwen_gguf_bytes(const struct gguf *file, const struct gguf_tensor *tensor)
{
    if (file->at + tensor->offset + tensor->size <= file->mapping.size)
        return file->mapping.bytes + file->at + tensor->offset;
    qwen_set_error("the tensor '%s' ends past the end of the file, which is cut short",
                   tensor->name);
    return NULL;
}
