// The interpreter's program: a run of steps, each a struct that begins with the function that runs
// it. A step holds no pointer to another, so the program can be moved as bytes.
//
// Steps name their operands by byte offsets from `scratch`. Scalars lie below it, in 8-byte slots
// that are never shared; at it lies the struct machine; above that lie the tiles.
#ifndef TEGULA_TARGET_CPU_STEP_H
#define TEGULA_TARGET_CPU_STEP_H

#include "base/dtype.h"
#include "base/image.h"

#include <stdatomic.h>
#include <string.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "a slot's low bits must come first");

// Runs one step, and returns the next, or NULL at the end.
typedef const void *step_function(const void *step, char *scratch);

// What a launch keeps while it is being watched for broken rules.
struct watch {
    atomic_bool failed; // whoever sets it writes the status and the message
    tg_status status;
    char message[1024];
    struct sanitizer *sanitizer; // or NULL
};

struct machine {
    const uint64_t *frame;
    const char *texts;   // the program's strings, which steps name by offset
    struct watch *watch; // NULL unless a step needs it
    uint32_t block, block_count;
};

// Fails the launch, unless it has failed already. Any thread may call it.
void watch_fail(struct watch *watch, tg_status status, const char *format, ...) PRINTF_LIKE(3, 4);

static inline const struct machine *machine_of(const char *scratch)
{
    return (const struct machine *)(const void *)scratch;
}

// Scratch is reused for elements of every type, so they are reached through types that alias.
#define ELEMENT_TYPE(type, name) typedef type __attribute__((may_alias)) name
ELEMENT_TYPE(int8_t, i8);
ELEMENT_TYPE(int16_t, i16);
ELEMENT_TYPE(int32_t, i32);
ELEMENT_TYPE(int64_t, i64);
ELEMENT_TYPE(uint8_t, u8);
ELEMENT_TYPE(uint16_t, u16);
ELEMENT_TYPE(uint32_t, u32);
ELEMENT_TYPE(uint64_t, u64);
ELEMENT_TYPE(float, f32);
ELEMENT_TYPE(double, f64);

#define ELEMENT_AT(type, address) (*(type *)(void *)(address))
#define ALWAYS_INLINE static inline __attribute__((always_inline))

// The bits of an element of 1, 2, 4 or 8 bytes, at any alignment.
ALWAYS_INLINE uint64_t element_read(const void *element, int size)
{
    uint16_t half;
    uint32_t word;
    uint64_t bits;
    switch (size) {
    case 1:
        return *(const u8 *)element;
    case 2:
        memcpy(&half, element, sizeof half);
        return half;
    case 4:
        memcpy(&word, element, sizeof word);
        return word;
    default:
        memcpy(&bits, element, sizeof bits);
        return bits;
    }
}

ALWAYS_INLINE void element_write(void *element, int size, uint64_t bits)
{
    if (size == 1)
        memcpy(element, &bits, 1);
    else if (size == 2)
        memcpy(element, &bits, 2);
    else if (size == 4)
        memcpy(element, &bits, 4);
    else
        memcpy(element, &bits, 8);
}

// Addresses are computed as integers, which wrap where pointers would be undefined.
ALWAYS_INLINE void *pointer_to(uint64_t address)
{
    return (void *)(uintptr_t)address; // NOLINT(performance-no-int-to-ptr)
}

// An operand that is walked element by element: dense, or with a stride of 0 one element repeated.
struct element_run {
    int32_t offset, stride; // in bytes
};

ALWAYS_INLINE char *element_of(char *scratch, struct element_run run, int32_t element)
{
    return scratch + run.offset + (ptrdiff_t)element * run.stride;
}

#endif
