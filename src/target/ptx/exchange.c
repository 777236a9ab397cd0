// Moves lanes between threads.
#include "target/ptx/generator.h"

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
    struct shared_tile tile;
    uint32_t placed;
    int32_t bytes;
};

static void place(struct arrangement *a, int bit)
{
    if (bit == NO_BIT || a->placed >> bit & 1)
        return;
    a->placed |= 1U << bit;
    a->tile.offsets[bit] = a->bytes;
    a->bytes *= 2;
}

// Runs that both sides hold, then the writers side by side. Readers that would then meet in a bank
// are sent to banks that they do not use.
static struct arrangement arrange(struct layout from, struct layout to, int size, uint32_t rounds)
{
    struct arrangement a = {{.bits = from.bits}, rounds, size};
    uint32_t common = layout_register_mask(from) & layout_register_mask(to);
    for (; common && a.bytes < VECTOR_BYTES; common &= common - 1)
        place(&a, bits_of(common));
    int unit = a.bytes > BANK_BYTES ? a.bytes : BANK_BYTES;
    for (int bit = 0; bit < WARP_BITS; bit++)
        place(&a, from.threads[bit]);
    for (int bit = 0; bit < from.bits; bit++)
        place(&a, bit);

    int32_t unused = ALL_BANKS_BYTES - unit;
    for (int pass = 0; pass < 2; pass++)
        for (int bit = 0; bit < bits_of(ALL_BANKS_BYTES / unit); bit++) {
            if (to.threads[bit] == NO_BIT)
                continue;
            int32_t *offset = &a.tile.offsets[to.threads[bit]];
            if (pass == 1 && *offset >= ALL_BANKS_BYTES)
                *offset |= unused & -unused;
            unused &= ~*offset;
        }
    return a;
}

struct tile ptx_spread(struct generator *g, struct tile tile, tg_dtype dtype, struct layout to,
                       ptx_reg is_good)
{
    if (dtype == TG_BOOL)
        return ptx_converted(
            g, ptx_spread(g, ptx_converted(g, tile, dtype, TG_U32), TG_U32, to, is_good), TG_U32,
            dtype);
    struct part part = {.mask = round_bits(tile.layout, to, dtype_size(dtype))};
    struct arrangement a = arrange(tile.layout, to, dtype_size(dtype), part.mask);
    struct tile result = ptx_new_tile(g, to);
    do {
        a.tile.base = ptx_scratch(g, a.bytes);
        ptx_reg writes = ptx_thread_holds(g, tile.layout, part.mask, part.bits);
        ptx_write_shared(g, &a.tile, dtype, tile, part, ptx_both(g->w, is_good, writes));
        ptx_barrier(g);
        struct tile read = ptx_read_shared(g, &a.tile, dtype, to, part);
        ptx_reg reads = ptx_thread_holds(g, to, part.mask, part.bits);
        for (int r = 0, count = layout_registers(to); r < count; r++)
            if (read.lanes[r] && result.lanes[r])
                result.lanes[r] = ptx_select(g->w, reads, read.lanes[r], result.lanes[r]);
            else if (read.lanes[r])
                result.lanes[r] = read.lanes[r];
        part.bits = (part.bits - part.mask) & part.mask;
    } while (part.bits);
    return result;
}

// Threads that held copies each keep the half that is theirs.
static struct tile keep_half(struct generator *g, struct tile tile, int thread_bit, int lane_bit)
{
    struct layout layout = tile.layout;
    layout.threads[thread_bit] = (signed char)lane_bit;
    struct bit_map same = bit_map_dropping(layout.bits, 0);
    struct tile low = ptx_renamed(g, tile, layout, same, 0);
    struct tile high = ptx_renamed(g, tile, layout, same, 1U << lane_bit);
    ptx_reg is_low = ptx_thread_is(g, 1U << thread_bit, 0);
    for (int r = 0, count = layout_registers(layout); r < count; r++)
        low.lanes[r] = ptx_select(g->w, is_low, low.lanes[r], high.lanes[r]);
    return low;
}

struct tile ptx_relayout(struct generator *g, struct tile tile, tg_dtype dtype, struct layout to)
{
    for (int bit = 0; bit < MAX_THREAD_BITS; bit++)
        if (tile.layout.threads[bit] != NO_BIT && tile.layout.threads[bit] != to.threads[bit])
            return ptx_spread(g, tile, dtype, to, ptx_is_owner(g, tile.layout));
    for (int bit = 0; bit < MAX_THREAD_BITS; bit++)
        if (tile.layout.threads[bit] != to.threads[bit])
            tile = keep_half(g, tile, bit, to.threads[bit]);
    return tile;
}

// Only of the types that are reduced and scanned.
static ptx_reg shuffle(struct ptx_writer *w, ptx_reg value, int thread_bit)
{
    enum ptx_width width = ptx_definition(w, value).width;
    if (width == PTX_PREDICATE)
        return ptx_u32_with(w, IR_NE,
                            shuffle(w, ptx_convert(w, TG_BOOL, TG_U32, value), thread_bit), 0);
    ptx_reg result = ptx_variable(w, width);
    if (width == PTX_64) {
        ptx_reg halves[] = {ptx_variable(w, PTX_32), ptx_variable(w, PTX_32)};
        ptx_define(w, 0, "mov.b64 {&}, $", 2, halves, value);
        for (int i = 0; i < 2; i++)
            halves[i] = shuffle(w, halves[i], thread_bit);
        ptx_define(w, 0, "mov.b64 =, {*}", result, 2, halves);
    } else {
        ptx_define(w, 0, "shfl.sync.bfly.b32 =, $, #, 31, -1", result, value, 1 << thread_bit);
    }
    return result;
}

// Brings both warps' lanes to each, which then keeps the other's.
static struct tile neighbouring_warp(struct generator *g, struct tile tile, tg_dtype dtype,
                                     int thread_bit)
{
    struct layout layout = tile.layout, both = layout;
    both.threads[thread_bit] = NO_BIT;
    struct tile whole = ptx_relayout(g, tile, dtype, both), swapped = ptx_new_tile(g, both);
    int flip = layout_register(both, 1U << layout.threads[thread_bit]);
    for (int r = 0, count = layout_registers(both); r < count; r++)
        swapped.lanes[r] = whole.lanes[r ^ flip];
    return ptx_relayout(g, swapped, dtype, layout);
}

struct tile ptx_neighbour(struct generator *g, struct tile tile, tg_dtype dtype, int thread_bit)
{
    if (thread_bit >= WARP_BITS)
        return neighbouring_warp(g, tile, dtype, thread_bit);
    struct tile result = ptx_new_tile(g, tile.layout);
    for (int r = 0, count = layout_registers(tile.layout); r < count; r++)
        result.lanes[r] = shuffle(g->w, tile.lanes[r], thread_bit);
    return result;
}
