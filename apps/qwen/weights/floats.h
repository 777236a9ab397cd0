// Narrow floats on the host, where C has no types for them. Narrowing rounds to nearest, with ties
// to even.
#ifndef QWEN_FLOATS_H
#define QWEN_FLOATS_H

#include <math.h>
#include <stdint.h>
#include <string.h>

static inline float qwen_float_of(uint32_t bits)
{
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static inline uint32_t qwen_bits_of(float value)
{
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

static inline float qwen_bf16_at(const uint8_t *bytes)
{
    return qwen_float_of((uint32_t)bytes[1] << 24 | (uint32_t)bytes[0] << 16);
}

static inline float qwen_f16_at(const uint8_t *bytes)
{
    uint32_t size = (uint32_t)(bytes[1] & 0x7F) << 8 | bytes[0];
    float value = size < 0x400
                      ? (float)size * 0x1p-24F
                      : qwen_float_of((size << 13) + ((size < 0x7C00 ? 112U : 224U) << 23));
    return bytes[1] & 0x80 ? -value : value;
}

static inline uint16_t qwen_to_bf16(float value)
{
    uint32_t bits = qwen_bits_of(value);
    return isnan(value) ? 0x7FC0 : (uint16_t)((bits + 0x7FFF + (bits >> 16 & 1)) >> 16);
}

static inline uint16_t qwen_to_f16(float value)
{
    float size = fabsf(value);
    uint32_t bits = qwen_bits_of(size), sign = qwen_bits_of(value) >> 31 << 15;
    if (!(size < 65520))
        return (uint16_t)(sign | (isnan(size) ? 0x7E00 : 0x7C00));
    if (size < 0x1p-14F) // adding a half leaves the subnormal's bits, rounded, at the low end
        return (uint16_t)(sign | (qwen_bits_of(size + 0.5F) - qwen_bits_of(0.5F)));
    return (uint16_t)(sign | (bits - (112U << 23) + 0xFFF + (bits >> 13 & 1)) >> 13);
}

#endif
