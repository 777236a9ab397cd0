// Unpacks GGUF's quantised blocks. One of 32 weights has an f16 scale, and perhaps an offset. One
// of 256, a K-quant, has small integers for its groups, which multiply those.
#include "blocks.h"

#include "weights/floats.h"

#include <string.h>

// The low halves of `count` bytes, and then their high halves.
static void split_nibbles(const uint8_t *restrict bytes, int count, int8_t *restrict codes)
{
    for (int i = 0; i < count; i++) {
        codes[i] = (int8_t)(bytes[i] & 15);
        codes[count + i] = (int8_t)(bytes[i] >> 4);
    }
}

// Q4_0, Q4_1, Q5_0 and Q5_1: the scale, the offset if any, the fifth bits if any, and the nibbles.
static void unpack_small(const uint8_t *block, int format, struct qwen_codes to)
{
    bool has_offset = KIND_OF(format) == WITH_OFFSET;
    uint32_t fifths = 0;
    *to.scales = qwen_f16_at(block);
    if (has_offset)
        *to.offsets = qwen_f16_at(block + 2);
    block += has_offset ? 4 : 2;
    if (BITS_OF(format) == 5) {
        memcpy(&fifths, block, sizeof fifths);
        block += sizeof fifths;
    }
    split_nibbles(block, 16, to.codes);
    int middle = has_offset ? 0 : 1 << (BITS_OF(format) - 1);
    for (int i = 0; i < 32; i++)
        to.codes[i] = (int8_t)(to.codes[i] + (int)(fifths >> i & 1) * 16 - middle);
}

static void unpack_q8_0(const uint8_t *block, int format, struct qwen_codes to)
{
    (void)format;
    *to.scales = qwen_f16_at(block);
    memcpy(to.codes, block + 2, 32);
}

// Q4_K and Q5_K: two f16, twelve bytes of 6-bit scales and minimums, the fifth bits if any, and
// the nibbles. The last four groups keep their top two bits above those of the first four.
static void unpack_k(const uint8_t *block, int format, struct qwen_codes to)
{
    const uint8_t *small = block + 4, *fifths = block + 16;
    const uint8_t *nibbles = BITS_OF(format) == 5 ? fifths + 32 : fifths;
    float scale = qwen_f16_at(block), offset = -qwen_f16_at(block + 2);
    for (int g = 0; g < 4; g++) {
        to.scales[g] = scale * (float)(small[g] & 63);
        to.offsets[g] = offset * (float)(small[g + 4] & 63);
        to.scales[g + 4] = scale * (float)((small[g + 8] & 15) | small[g] >> 6 << 4);
        to.offsets[g + 4] = offset * (float)(small[g + 8] >> 4 | small[g + 4] >> 6 << 4);
        split_nibbles(nibbles + 32 * g, 32, to.codes + 64 * g);
    }
    for (int g = 0; BITS_OF(format) == 5 && g < 8; g++)
        for (int i = 0; i < 32; i++)
            to.codes[32 * g + i] = (int8_t)(to.codes[32 * g + i] | (fifths[i] >> g & 1) << 4);
}

// The nibbles, the top two bits, sixteen signed scales, and an f16.
static void unpack_q6_k(const uint8_t *block, int format, struct qwen_codes to)
{
    (void)format;
    float scale = qwen_f16_at(block + 208);
    for (int g = 0; g < 16; g++)
        to.scales[g] = scale * (float)(int8_t)block[192 + g];
    for (int half = 0; half < 2; half++) {
        const uint8_t *tops = block + 128 + 32 * half;
        int8_t *codes = to.codes + 128 * half;
        split_nibbles(block + 64 * half, 64, codes);
        for (int run = 0; run < 4; run++, codes += 32)
            for (int i = 0; i < 32; i++)
                codes[i] = (int8_t)(codes[i] + (tops[i] >> 2 * run & 3) * 16 - 32);
    }
}

static void unpack_row(struct qwen_stored *stored, int64_t row, struct qwen_codes to)
{
    const struct qwen_encoding *encoding = stored->encoding;
    const uint8_t *block = qwen_stored_row(stored, row);
    int groups = encoding->block / GROUP_OF(encoding->format);
    for (int64_t k = 0; k < stored->columns; k += encoding->block) {
        encoding->unpack_block(block, encoding->format, to);
        block += encoding->block_bytes;
        to = (struct qwen_codes){to.codes + encoding->block, to.scales + groups,
                                 to.offsets + groups};
    }
}

#define BLOCKS(name, block, bytes, kind, bits, group, unpack)                   \
    &(const struct qwen_encoding)                                               \
    {                                                                           \
        name, block, bytes, 0, FORMAT_OF(kind, bits, group), unpack_row, unpack \
    }

static const struct qwen_encoding *const encodings[] = {
    [0] = &qwen_f32,
    [1] = &qwen_f16,
    [2] = BLOCKS("Q4_0", 32, 18, CENTERED, 4, 32, unpack_small),
    [3] = BLOCKS("Q4_1", 32, 20, WITH_OFFSET, 4, 32, unpack_small),
    [6] = BLOCKS("Q5_0", 32, 22, CENTERED, 5, 32, unpack_small),
    [7] = BLOCKS("Q5_1", 32, 24, WITH_OFFSET, 5, 32, unpack_small),
    [8] = BLOCKS("Q8_0", 32, 34, CENTERED, 8, 32, unpack_q8_0),
    [12] = BLOCKS("Q4_K", 256, 144, WITH_OFFSET, 4, 32, unpack_k),
    [13] = BLOCKS("Q5_K", 256, 176, WITH_OFFSET, 5, 32, unpack_k),
    [14] = BLOCKS("Q6_K", 256, 210, CENTERED, 6, 16, unpack_q6_k),
    [30] = &qwen_bf16,
};

const struct qwen_encoding *qwen_gguf_encoding(uint32_t type)
{
    static const char *const others[] = {
        [9] = "Q8_1", "Q2_K",   "Q3_K",  [15] = "Q8_K", "IQ2_XXS",      "IQ2_XS", "IQ3_XXS",
        "IQ1_S",      "IQ4_NL", "IQ3_S", "IQ2_S",       "IQ4_XS",       "I8",     "I16",
        "I32",        "I64",    "F64",   "IQ1_M",       [34] = "TQ1_0", "TQ2_0",  [39] = "MXFP4",
    };
    if (type < sizeof encodings / sizeof *encodings && encodings[type])
        return encodings[type];
    if (type < sizeof others / sizeof *others && others[type])
        qwen_set_error("its type, %s, is not supported: use a file such as Q4_K_M, Q5_K_M, Q6_K or "
                       "Q8_0",
                       others[type]);
    else
        qwen_set_error("its type, %u, is unknown", type);
    return NULL;
}
