// How a matrix lies in a device's memory. The host and the kernels both include this.
//
// A dense row is its weights. A quantised row is bytes, in three planes that each start on a
// multiple of 16: the scales of its groups, the codes' bits above their fourth if they have five
// or six, and the codes. Narrow fields fill a byte from its low end. As a row holds all that it
// needs, matrices are stacked, cut and looked up by rows whatever their format.
#ifndef QWEN_FORMAT_H
#define QWEN_FORMAT_H

// The kinds of format, with what a group has in the first plane. Codes of 8 bits are signed.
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
#define HIGH_START(format, k) PLANE((k) / GROUP_OF(format) * SCALE_BYTES(format))
#define CODES_START(format, k) (HIGH_START(format, k) + PLANE((k) / 8 * HIGH_BITS(format)))
#define ROW_BYTES(format, k) (CODES_START(format, k) + PLANE((k) / 8 * LOW_BITS(format)))

#endif
