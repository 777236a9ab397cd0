// See quantized.h.
#include "quantized.h"

#include "settings.h"

#include <string.h>

enum { FP8_BLOCK = 128, STRIP_WORDS = QWEN_STRIP_ROWS / 8, NAME_SIZE = 128 };

// AWQ's matrices are transposed. A word has a code of each of eight rows, the even ones first.
static int awq_shift(int64_t row)
{
    return (int)(row % 8 / 2 + row % 2 * 4) * 4;
}

// Reading one row at a time would take a cache line for each weight.
static void gather_strip(struct qwen_stored *stored, int64_t first_word)
{
    int64_t width = stored->rows / 8;
    int64_t count = width - first_word < STRIP_WORDS ? width - first_word : STRIP_WORDS;
    for (int64_t k = 0; k < stored->columns; k++)
        for (int64_t i = 0; i < count; i++)
            memcpy(stored->strip + k + i * stored->columns,
                   stored->bytes + 4 * (k * width + first_word + i), 4);
    stored->strip_end = first_word + STRIP_WORDS;
}

static void unpack_awq(struct qwen_stored *stored, int64_t row, struct qwen_codes to)
{
    int64_t first_word = row / QWEN_STRIP_ROWS * STRIP_WORDS, columns = stored->columns;
    if (stored->strip_end != first_word + STRIP_WORDS)
        gather_strip(stored, first_word);
    const uint32_t *words = stored->strip + (row / 8 - first_word) * columns;
    int shift = awq_shift(row);
    for (int64_t k = 0; k < columns; k++)
        to.codes[k] = (int8_t)(words[k] >> shift & 15);
    for (int64_t g = 0; g < columns / GROUP_OF(stored->encoding->format); g++) {
        int64_t place = g * stored->rows + row;
        to.scales[g] = qwen_float_at(stored->scales, stored->scale_dtype, place);
        to.offsets[g] = (float)(stored->zeros[place / 8 * 4 + shift / 8] >> shift % 8 & 15);
    }
}

static void unpack_fp8(struct qwen_stored *stored, int64_t row, struct qwen_codes to)
{
    int64_t groups = stored->columns / FP8_BLOCK;
    memcpy(to.codes, qwen_stored_row(stored, row), (size_t)stored->columns);
    for (int64_t g = 0; g < groups; g++)
        to.scales[g] =
            qwen_float_at(stored->scales, stored->scale_dtype, row / FP8_BLOCK * groups + g);
}

static const struct qwen_encoding awqs[] = {
    {"AWQ", 8, 4, 0, FORMAT_OF(WITH_ZERO, 4, 32), unpack_awq, NULL},
    {"AWQ", 8, 4, 0, FORMAT_OF(WITH_ZERO, 4, 64), unpack_awq, NULL},
    {"AWQ", 8, 4, 0, FORMAT_OF(WITH_ZERO, 4, 128), unpack_awq, NULL},
};
static const struct qwen_encoding fp8 = {"FP8",      1,   1, 0, FORMAT_OF(FLOAT8, 8, FP8_BLOCK),
                                         unpack_fp8, NULL};

static bool is_absent_or(const json_t *settings, const char *name, const char *text)
{
    const json_t *value = qwen_setting(settings, name);
    return !value || (json_is_string(value) && strcasecmp(json_string_value(value), text) == 0) ||
           QWEN_FAIL("its '%s' must be %s", name, text);
}

static bool read_awq(const json_t *settings, const struct qwen_encoding **encoding)
{
    if (json_integer_value(qwen_setting(settings, "bits")) != 4 ||
        json_is_false(qwen_setting(settings, "zero_point")))
        return QWEN_FAIL("AWQ must have 4 'bits' and a 'zero_point'");
    for (size_t i = 0; i < sizeof awqs / sizeof *awqs; i++)
        if (json_integer_value(qwen_setting(settings, "group_size")) == GROUP_OF(awqs[i].format))
            *encoding = &awqs[i];
    return (*encoding || QWEN_FAIL("its 'group_size' must be 32, 64 or 128")) &&
           is_absent_or(settings, "version", "gemm") && is_absent_or(settings, "format", "gemm");
}

static bool read_fp8(const json_t *settings, const struct qwen_encoding **encoding)
{
    const json_t *block = qwen_setting(settings, "weight_block_size");
    *encoding = &fp8;
    if (json_array_size(block) != 2 || json_integer_value(json_array_get(block, 0)) != FP8_BLOCK ||
        json_integer_value(json_array_get(block, 1)) != FP8_BLOCK)
        return QWEN_FAIL("its 'weight_block_size' must be [128, 128]");
    return is_absent_or(settings, "fmt", "e4m3") &&
           is_absent_or(settings, "activation_scheme", "dynamic");
}

bool qwen_read_quantization(const json_t *config, const struct qwen_encoding **encoding)
{
    const json_t *settings = qwen_setting(config, "quantization_config");
    const json_t *method = qwen_setting(settings, "quant_method");
    *encoding = NULL;
    if (!settings || json_is_false(settings))
        return true;
    if (!qwen_json_is(method, "awq") && !qwen_json_is(method, "fp8"))
        return QWEN_FAIL("the 'quantization_config' '%s' is not supported, only awq and fp8",
                         json_is_string(method) ? json_string_value(method) : "");
    return (qwen_json_is(method, "awq") ? read_awq : read_fp8)(settings, encoding) ||
           QWEN_FAIL("this 'quantization_config' is not supported: %s", qwen_error());
}

bool qwen_is_quantized(struct safetensors *files, const char *module,
                       const struct qwen_encoding *encoding)
{
    char name[NAME_SIZE];
    snprintf(name, sizeof name, "%s.%s", module, encoding == &fp8 ? "weight_scale_inv" : "qweight");
    return encoding && safetensors_has(files, name);
}

static const uint8_t *find(struct safetensors *files, const char *module, const char *part,
                           tg_shape shape, tg_dtype *dtype)
{
    char name[NAME_SIZE];
    snprintf(name, sizeof name, "%s.%s", module, part);
    return safetensors_find(files, name, shape, dtype);
}

bool qwen_find_quantized(struct safetensors *files, const char *module, struct qwen_stored *s)
{
    int group = GROUP_OF(s->encoding->format);
    int64_t n = s->rows, k = s->columns;
    if (k % group != 0 || n % s->encoding->block != 0)
        return QWEN_FAIL("'%s' is not whole groups of %s", module, s->encoding->name);
    if (s->encoding == &fp8)
        return (s->bytes = find(files, module, "weight", TG_SHAPE(n, k), &(tg_dtype){TG_F8E4M3})) &&
               (s->scales = find(files, module, "weight_scale_inv",
                                 TG_SHAPE((n - 1) / FP8_BLOCK + 1, k / group), &s->scale_dtype));
    tg_dtype word = TG_I32;
    return (s->bytes = find(files, module, "qweight", TG_SHAPE(k, n / 8), &word)) &&
           (s->zeros = find(files, module, "qzeros", TG_SHAPE(k / group, n / 8), &word)) &&
           (s->scales = find(files, module, "scales", TG_SHAPE(k / group, n), &s->scale_dtype));
}
