// GGUF files that must be refused, and the narrow floats that repacking rests on.
#include "conversation.h"
#include "floats.h"
#include "json.h"

#include <setjmp.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <cmocka.h>

#define GOOD TEGULA_SOURCE_DIR "/tests/qwen/recorded/qwen2-f16.gguf"
#define BYTES(text) text, sizeof(text) - 1

enum { MAX_FILE = 1 << 15 };

static char good[MAX_FILE];
static size_t good_size;

// Bytes are overwritten, so far from the end of the first place that has some text.
static const struct damage {
    const char *after;
    int distance;
    const char *bytes;
    size_t size;
    const char *message;
} damages[] = {
    {"GGUF", -1, BYTES("X"), "not a GGUF file"},
    {"GGUF", -4, BYTES("version "), "Git LFS pointer"},
    {"GGUF", 0, BYTES("\0\0\0\3"), "only 2 and 3, little-endian"},
    {"GGUF", 4, BYTES("\1\0\1"), "65537 tensors, and the limit is 65536"},
    {"GGUF", 12, BYTES("\xFF\xFF\xFF\xFF\xFF\xFF\xFF\xFF"), "keys, and the limit is 4096"},
    {"GGUF", 20, BYTES("\xFF\xFF\xFF\xFF\xFF\xFF\xFF\xFF"), "header is damaged"},
    {"general.architecture", 0, BYTES("\x0D"), "its type, 13, is unknown"},
    {"general.architecture", 12, BYTES("gemma"), "the architecture 'gemma' is not supported"},
    {"general.name", -4, BYTES("type"), "the key 'general.type' comes twice"},
    {"qwen2.block_count", -1, BYTES("_"), "the key 'qwen2.block_count' is missing"},
    {"qwen2.block_count", 4, BYTES("\2"), "'blk.1.attn_norm.weight' is missing"},
    {"qwen2.embedding_length", 4, BYTES("\x40"), "extent 32 on axis 0, but the keys imply 64"},
    {"qwen2.rope.scaling.type", 12, BYTES("warp"), "'warp' is not supported"},
    {"tokenizer.ggml.pre", 12, BYTES("gpt-4"), "the pre-tokenizer 'gpt-4' is not supported"},
    {"tokenizer.ggml.tokens", 4, BYTES("\x09"), "arrays of arrays"},
    {"tokenizer.ggml.tokens", 10, BYTES("\x41"), "items, and the limit is 4194304"},
    {"tokenizer.ggml.tokens", 24, BYTES("\xFF"), "token 0 is not UTF-8"},
    {"tokenizer.ggml.tokens", 24, BYTES("b"), "the token \"b\" comes twice"},
    {"tokenizer.ggml.token_type", -1, BYTES("_"), "as many numbers"},
    {"token_embd.weight", 0, BYTES("\5"), "5 axes, and the limit is 4"},
    {"token_embd.weight", 4, BYTES("\x21"), "not whole blocks of Q8_0"},
    {"token_embd.weight", 8, BYTES("\1"), "elements on an axis"},
    {"token_embd.weight", 20, BYTES("\x0A"), "its type, Q2_K, is not supported"},
    {"token_embd.weight", 20, BYTES("\xF0"), "its type, 240, is unknown"},
    {"token_embd.weight", 24, BYTES("\0\0"), "overlaps another"},
    {"attn_k.weight", -8, BYTES("v"), "'blk.0.attn_v.weight' comes twice"},
    {"output.weight", -1, BYTES("_"), "'output.weigh_' is not supported in this architecture"},
};

static void assert_refused(const char *bytes, size_t size, const char *message)
{
    char path[] = TEGULA_BINARY_DIR "/damaged-XXXXXX";
    int file = mkstemp(path);
    assert_true(file >= 0 && write(file, bytes, size) == (ssize_t)size && close(file) == 0);
    struct qwen_assistant assistant;
    bool is_loaded = qwen_assistant_load(path, NULL, NULL, &assistant);
    unlink(path);
    if (is_loaded || !strstr(qwen_error(), message) || !strstr(qwen_error(), path))
        fail_msg("expected \"%s\" in: %s", message, is_loaded ? "success" : qwen_error());
}

static void damaged_files_are_refused(void **state)
{
    (void)state;
    static char bytes[MAX_FILE];
    for (const struct damage *d = damages; d < damages + sizeof damages / sizeof *d; d++) {
        char *found = memmem(memcpy(bytes, good, good_size), good_size, d->after, strlen(d->after));
        assert_non_null(found);
        memcpy(found + strlen(d->after) + d->distance, d->bytes, d->size);
        assert_refused(bytes, good_size, d->message);
    }
}

static void a_file_that_is_cut_anywhere_says_so(void **state)
{
    (void)state;
    for (size_t size = 0; size < good_size; size += 1 + size / 16)
        assert_refused(good, size, "cut short");
    assert_refused(good, good_size - 32, "cut short"); // the last tensor may be padded
}

static void halves_round_to_the_nearest_and_ties_to_even(void **state)
{
    (void)state;
    for (uint16_t bits = 0; bits < 0x7C00; bits++) {
        float low = qwen_f16_at((uint8_t *)&bits);
        float high = bits == 0x7BFF ? 65536 : qwen_f16_at((uint8_t *)&(uint16_t){bits + 1});
        float middle = (low + high) / 2;
        assert_true(low == ldexpf((float)(bits % 1024 + (bits >= 1024) * 1024),
                                  bits / 1024 + (bits < 1024) - 25));
        assert_int_equal(qwen_to_f16(-low), bits | 0x8000);
        assert_int_equal(qwen_to_f16(nextafterf(middle, 0)), bits);
        assert_int_equal(qwen_to_f16(middle), bits + bits % 2);
        assert_int_equal(qwen_to_f16(nextafterf(middle, INFINITY)), bits + 1);
    }
    assert_true(isnan(qwen_f16_at((uint8_t *)&(uint16_t){qwen_to_f16(NAN)})));
    assert_int_equal(qwen_to_bf16(1 + 0x1p-8F), 0x3F80);
    assert_int_equal(qwen_to_bf16(1 + 0x3p-8F), 0x3F82);
}

static int read_good(void **state)
{
    (void)state;
    FILE *file = fopen(GOOD, "rb");
    assert_non_null(file);
    good_size = fread(good, 1, sizeof good, file);
    return fclose(file);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(damaged_files_are_refused),
        cmocka_unit_test(a_file_that_is_cut_anywhere_says_so),
        cmocka_unit_test(halves_round_to_the_nearest_and_ties_to_even),
    };
    return cmocka_run_group_tests(tests, read_good, NULL);
}
