// Moves elements between threads: by selecting, by shuffling, or through shared memory.
#include "base/memory.h"
#include "target/ptx/lower/lower.h"

enum { MAX_ROUND_BYTES = 32 << 10, BANK_BYTES = 4, ALL_BANKS_BYTES = 128 };

// The bits that choose among rounds, where a tile is too large for one. They cost least where both
// layouts have them in registers.
static uint32_t round_bits(struct layout from, struct layout to, int size)
{
    uint32_t a = layout_register_mask(from), b = layout_register_mask(to), chosen = 0;
    const uint32_t preferences[] = {a & b, b, UINT32_MAX};
    int64_t bytes = (int64_t)size << from.bits;
    for (int pass = 0; pass < 3; pass++)
        for (int bit = from.bits - 1; bit >= 0 && bytes > MAX_ROUND_BYTES; bit--)
            if ((preferences[pass] & ~chosen) >> bit & 1) {
                chosen |= 1U << bit;
                bytes /= 2;
            }
    return chosen;
}

struct arrangement {
    struct shared_format format;
    uint32_t placed;
};

static void place(struct arrangement *a, int bit)
{
    if (bit == NO_BIT || a->placed >> bit & 1)
        return;
    a->placed |= 1U << bit;
    a->format.offsets[bit] = a->format.bytes;
    a->format.bytes *= 2;
}

// Runs that both sides hold, then the writers side by side. Readers that would then meet in a bank
// are sent to banks that they do not use.
static struct arrangement arrange(struct layout from, struct layout to, int size, uint32_t rounds)
{
    struct arrangement a = {{.bits = from.bits, .bytes = size}, rounds};
    uint32_t common = layout_register_mask(from) & layout_register_mask(to);
    for (; common && a.format.bytes < VECTOR_BYTES; common &= common - 1)
        place(&a, bits_of(common));
    int unit = a.format.bytes > BANK_BYTES ? a.format.bytes : BANK_BYTES;
    for (int bit = 0; bit < WARP_BITS; bit++)
        place(&a, from.threads[bit]);
    for (int bit = 0; bit < from.bits; bit++)
        place(&a, bit);

    int32_t unused = ALL_BANKS_BYTES - unit;
    for (int pass = 0; pass < 2; pass++)
        for (int bit = 0; bit < bits_of(ALL_BANKS_BYTES / unit); bit++) {
            if (to.threads[bit] == NO_BIT)
                continue;
            int32_t *offset = &a.format.offsets[to.threads[bit]];
            if (pass == 1 && *offset >= ALL_BANKS_BYTES)
                *offset |= unused & -unused;
            unused &= ~*offset;
        }
    return a;
}

struct gpu_op *lower_view(struct lowering *l, struct gpu_op *memory, struct ir_type type,
                          struct shared_format format, int offset)
{
    struct gpu_op *view = LOWER(l, GPU_VIEW, memory->source, memory);
    view->type = type;
    view->format = arena_copy(l->k->arena, &format, 1, sizeof format);
    view->offset = offset;
    return view;
}

struct gpu_op *lower_buffer(struct lowering *l, const struct ir_op *source, struct ir_type type,
                            struct shared_format format)
{
    struct gpu_op *buffer = lower_add(l, GPU_ALLOCATE, source, 0, NULL);
    buffer->count = round_up(format.bytes, format.swizzle ? SHARED_ALIGNMENT : VECTOR_BYTES);
    return lower_view(l, buffer, type, format, 0);
}

static struct gpu_op *through_memory(struct lowering *l, struct gpu_op *tile, struct layout to,
                                     struct part threads)
{
    int size = dtype_size(tile->type.dtype);
    struct part part = {.mask = round_bits(tile->layout, to, size)};
    struct gpu_op *read = NULL,
                  *view = lower_buffer(l, tile->source, tile->type,
                                       arrange(tile->layout, to, size, part.mask).format);
    do {
        struct gpu_op *write = LOWER(l, GPU_WRITE, tile->source, view, tile);
        struct part holders = layout_holders(tile->layout, part);
        write->part = part;
        write->threads = (struct part){threads.mask | holders.mask, threads.bits | holders.bits};
        read = lower_typed(LOWER(l, GPU_READ, tile->source, view, read), tile->type, to);
        read->part = part;
        part.bits = (part.bits - part.mask) & part.mask;
    } while (part.bits);
    return read;
}

// Whether each thread already holds all that it is to.
static bool has_all(struct layout from, struct layout to)
{
    for (int bit = 0; bit < MAX_THREAD_BITS; bit++)
        if (from.threads[bit] != NO_BIT && from.threads[bit] != to.threads[bit])
            return false;
    return true;
}

struct gpu_op *lower_spread(struct lowering *l, struct gpu_op *tile, struct layout to,
                            struct part threads)
{
    tg_dtype dtype = tile->type.dtype;
    if (!(threads.mask >> WARP_BITS) && has_all(tile->layout, to)) {
        struct gpu_op *shuffle = LOWER(l, GPU_SHUFFLE, tile->source, tile);
        shuffle->threads = threads;
        return lower_relayout(l, lower_typed(shuffle, tile->type, tile->layout), to);
    }
    threads.mask |= layout_owners(tile->layout, l->thread_bits).mask;
    tile = lower_converted(l, tile, dtype == TG_BOOL ? TG_U32 : dtype);
    return lower_converted(l, through_memory(l, tile, to, threads), dtype);
}

struct gpu_op *lower_relayout(struct lowering *l, struct gpu_op *tile, struct layout to)
{
    if (layout_equals(tile->layout, to))
        return tile;
    if (!has_all(tile->layout, to))
        return lower_spread(l, tile, to, (struct part){0});
    return lower_typed(LOWER(l, GPU_DISTRIBUTE, tile->source, tile), tile->type, to);
}
