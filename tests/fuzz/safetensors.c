// A safetensors file, or the index of a sharded one. It is accepted if it yields the tensors `a`
// and `b`, each of whose bytes must then lie in the file.
#include "safetensors.h"

#include "fuzz/fuzz.h"

#include <stdio.h>
#include <string.h>

enum { DATA_SIZE = 64, FILLING = 0x5A };

static void write_with_header(const char *name, const char *header, uint64_t length)
{
    struct buffer file = {0};
    buffer_append(&file, &length, sizeof length);
    buffer_append(&file, header, length);
    for (int i = 0; i < DATA_SIZE; i++)
        buffer_byte(&file, FILLING);
    fuzz_write(name, file.bytes, file.size);
    buffer_release(&file);
}

static bool find(struct safetensors *files, const char *name, tg_shape shape, size_t count,
                 bool is_filled, tg_dtype *dtype)
{
    const volatile char *data = safetensors_find(files, name, shape, dtype);
    for (size_t i = 0; data && i < count * (size_t)tg_dtype_bits(*dtype) / 8; i++)
        FUZZ_REQUIRE(data[i] == FILLING || !is_filled);
    return data != NULL;
}

// Bytes that begin as JSON are a header alone, so that a change of its length does not spoil it.
bool fuzz_input(const char *bytes, size_t size)
{
    static const char shard[] =
        "{\"a\": {\"dtype\": \"F32\", \"shape\": [2, 3], \"data_offsets\": [0, 24]},"
        " \"b\": {\"dtype\": \"F32\", \"shape\": [4], \"data_offsets\": [48, 64]}}";
    bool is_index = memmem(bytes, size, "weight_map", strlen("weight_map")) != NULL;
    bool is_header = size > 0 && bytes[0] == '{';
    if (is_index) {
        remove(fuzz_write("model.safetensors", "", 0));
        write_with_header("shard", shard, strlen(shard));
        fuzz_write("model.safetensors.index.json", bytes, size);
    } else if (is_header) {
        write_with_header("model.safetensors", bytes, size);
    } else {
        fuzz_write("model.safetensors", bytes, size);
    }
    struct safetensors *files = safetensors_open(fuzz_folder());
    tg_dtype dtype = 0;
    bool found = files && find(files, "a", TG_SHAPE(2, 3), 6, is_index || is_header, &dtype) &&
                 find(files, "b", TG_SHAPE(4), 4, is_index || is_header, &dtype);
    safetensors_close(files);
    return found;
}
