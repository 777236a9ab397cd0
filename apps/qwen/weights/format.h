// How a matrix lies in a device's memory. The host and the kernels both include this.
//
// A dense row is its weights. A quantised row is bytes, in planes that zeros pad to multiples of
// 16: the codes; their bits above the fourth, if they have five or six; and the scales of the
// groups. Narrow fields fill a byte from its low end. As a row holds all that it needs, matrices
// are stacked, cut and looked up by rows whatever their format.
//
// A tile that passes a row's end needs no mask: its codes are from the next plane, but its scales
// are 0. FP8 has its planes the other way round, as a scale's byte could be a code for NaN, while
// four finite codes are a finite f32.
#ifndef QWEN_FORMAT_H
#define QWEN_FORMAT_H

// The kinds of format, with what a group has among the scales. Codes of 8 bits are signed.
#define DENSE 0
#define CENTERED 1    // an f16 scale. A narrower code counts from the middle of its range
#define WITH_OFFSET 2 // an f16 scale and offset: scale * code + offset
#define WITH_ZERO 3   // an f16 scale and zero point: scale * (code - zero)
#define FLOAT8 4      // an f32 scale, for codes that are f8e4m3

// A format is one integer, so that a kernel takes it as one generic.
#define FORMAT_OF(kind, bits, group) ((kind) | (bits) << 4 | (group) << 8)
#define KIND_OF(format) ((format) % 16)
#define BITS_OF(format) ((format) / 16 % 16)
#define GROUP_OF(format) ((format) / 256)

#define SCALE_BYTES(format) (KIND_OF(format) == CENTERED ? 2 : 4)
#define HIGH_BITS(format) (BITS_OF(format) % 4)
#define LOW_BITS(format) (BITS_OF(format) - HIGH_BITS(format))

// For a quantised row of k weights, which are whole groups.
#define PLANE(bytes) (((bytes) + 15) / 16 * 16)
#define CODES_SIZE(format, k) PLANE((k) / 8 * LOW_BITS(format))
#define HIGH_SIZE(format, k) PLANE((k) / 8 * HIGH_BITS(format))
#define SCALES_SIZE(format, k) PLANE((k) / GROUP_OF(format) * SCALE_BYTES(format))
#define ROW_BYTES(format, k) (CODES_SIZE(format, k) + HIGH_SIZE(format, k) + SCALES_SIZE(format, k))

#define CODES_START(format, k) (KIND_OF(format) == FLOAT8 ? SCALES_SIZE(format, k) : 0)
#define HIGH_START(format, k) CODES_SIZE(format, k)
#define SCALES_START(format, k) \
    (KIND_OF(format) == FLOAT8 ? 0 : CODES_SIZE(format, k) + HIGH_SIZE(format, k))

#endif
