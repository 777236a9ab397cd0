// Room in shared memory, and tiles' ways in and out of it.
#include "target/ptx/generator.h"

enum { SMALL_BYTES = 512, MAX_FIXED_BYTES = 2048, MATRIX_ROW_BITS = 3, MAX_MATRIX_BITS = 2 };

int aligned_bytes(struct ir_type type)
{
    return ((int)ir_lanes(type) * dtype_size(type.dtype) + SHARED_ALIGNMENT - 1) &
           -SHARED_ALIGNMENT;
}

ptx_reg ptx_reserve(struct generator *g, int bytes)
{
    int start = g->fixed_bytes;
    g->fixed_bytes += (bytes + VECTOR_BYTES - 1) & -VECTOR_BYTES;
    return ptx_u32_with(g->w, IR_ADD, g->shared, start);
}

// Room that nobody can still be reading saves a barrier.
ptx_reg ptx_scratch(struct generator *g, int bytes)
{
    if (!g->loop_depth && bytes < SMALL_BYTES && g->fixed_bytes + bytes <= MAX_FIXED_BYTES)
        return ptx_reserve(g, bytes);
    if (g->loop_depth || g->is_scratch_used)
        ptx_barrier(g);
    g->is_scratch_used = true;
    if (bytes > g->scratch_bytes)
        g->scratch_bytes = bytes;
    return ptx_u32(g->w, IR_ADD, g->shared, g->scratch_start);
}

// Rows of up to SWIZZLE_BYTES, for all the other axes; then the same for the rows' next part.
struct shared_tile shared_format(struct ir_type type, int contiguous_axis)
{
    struct shared_tile tile = {.bits = bits_of(ir_lanes(type))};
    int32_t offset = dtype_size(type.dtype);
    uint32_t axis = axis_mask(type, contiguous_axis);
    for (int pass = 0; pass < 3; pass++) {
        for (int bit = 0; bit < tile.bits; bit++) {
            bool is_due =
                axis >> bit & 1 ? pass == 2 || (pass == 0 && offset < SWIZZLE_BYTES) : pass == 1;
            if (is_due && !tile.offsets[bit]) {
                tile.offsets[bit] = offset;
                offset *= 2;
            }
        }
        if (pass == 0 && offset > VECTOR_BYTES)
            tile.swizzle = offset;
    }
    return tile;
}

struct shared_tile shared_mapped(struct shared_tile tile, struct bit_map map)
{
    struct shared_tile mapped = {.base = tile.base, .bits = map.from_bits, .swizzle = tile.swizzle};
    for (int bit = 0; bit < map.from_bits; bit++)
        mapped.offsets[bit] = map.to[bit] == NO_BIT ? 0 : tile.offsets[map.to[bit]];
    return mapped;
}

int32_t shared_offset(const struct shared_tile *tile, uint32_t lane)
{
    int32_t offset = 0;
    for (; lane; lane &= lane - 1)
        offset ^= tile->offsets[bits_of(lane)];
    return offset;
}

static int32_t swizzled(const struct shared_tile *tile, uint32_t lane)
{
    int32_t offset = shared_offset(tile, lane);
    return tile->swizzle ? offset ^ (offset >> 3 & (tile->swizzle - VECTOR_BYTES)) : offset;
}

static int32_t offset_of_bit(const struct shared_tile *tile, int bit)
{
    return bit == NO_BIT ? 0 : swizzled(tile, 1U << bit);
}

ptx_reg ptx_shared_address(struct generator *g, const struct shared_tile *shared,
                           struct layout layout, uint32_t lane, int *offset)
{
    int32_t weights[MAX_THREAD_BITS], varying = 0, own = swizzled(shared, lane);
    for (int bit = 0; bit < MAX_THREAD_BITS; bit++)
        varying |= weights[bit] = offset_of_bit(shared, layout.threads[bit]);
    ptx_reg sum = ptx_thread_sum(g, weights);
    if (own & varying)
        sum = ptx_u32_with(g->w, IR_XOR, sum, own & varying);
    *offset = own & ~varying;
    return ptx_u32(g->w, IR_ADD, shared->base, sum);
}

// One instruction's share of a tile: the lanes that differ only in some of the register bits.
struct stride {
    int count;
    int bits[MAX_TILE_BITS]; // of lane numbers, from that which varies fastest in the registers
    uint32_t mask;
    int matrices; // for ldmatrix and stmatrix; else 0
    bool is_transposed;
    struct layout addresses; // which thread gives the address of which lane
};

static void add_bit(struct stride *s, int bit)
{
    s->bits[s->count++] = bit;
    s->mask |= 1U << bit;
}

static bool are_others_aligned(const struct shared_tile *shared, uint32_t mask, int bytes)
{
    for (int bit = 0; bit < shared->bits; bit++)
        if (!(mask >> bit & 1) && offset_of_bit(shared, bit) % bytes)
            return false;
    return true;
}

// Takes the register bits that lie side by side in memory, up to `most` of them.
static struct stride neighbours(const struct shared_tile *shared, int size, uint32_t registers,
                                int most)
{
    struct stride s = {0};
    for (int bit = 0; bit < shared->bits && s.count < most; bit++)
        if (registers >> bit & 1 && offset_of_bit(shared, bit) == size << s.count) {
            add_bit(&s, bit);
            bit = -1;
        }
    return s;
}

// A matrix is eight rows of 16 bytes. A thread holds a word of one row, or if it is transposed an
// element of each of two rows.
static struct stride as_matrices(const struct shared_tile *shared, tg_dtype dtype,
                                 struct layout layout, uint32_t registers)
{
    int size = dtype_size(dtype), word_bits = bits_of(ptx_lanes_in_word(dtype));
    struct stride s = neighbours(shared, size, registers, word_bits);
    const signed char *threads = layout.threads;
    s.addresses = layout;
    s.is_transposed = size == 2 && registers && offset_of_bit(shared, threads[2]) == size;
    uint32_t row = s.mask;
    for (int i = 0; i < (s.is_transposed ? 3 : 2); i++) {
        signed char bit = threads[s.is_transposed ? 2 + i : i];
        if (offset_of_bit(shared, bit) != (s.is_transposed ? 2 : 4) << i)
            return (struct stride){0};
        row |= 1U << bit;
    }
    if (s.is_transposed && !s.count)
        add_bit(&s, bits_of(registers));
    if (size > 4 || s.count != word_bits || !are_others_aligned(shared, row, VECTOR_BYTES))
        return (struct stride){0};
    for (int i = 0; i < MATRIX_ROW_BITS; i++)
        s.addresses.threads[i] = !s.is_transposed ? threads[2 + i]
                                 : i              ? threads[i - 1]
                                                  : (signed char)s.bits[0];
    s.matrices = 1;
    for (int i = 0; i < MAX_MATRIX_BITS; i++) {
        uint32_t rest = registers & ~s.mask;
        s.addresses.threads[MATRIX_ROW_BITS + i] = (signed char)(rest ? bits_of(rest) : NO_BIT);
        if (rest) {
            add_bit(&s, bits_of(rest));
            s.matrices *= 2;
        }
    }
    return s;
}

static struct stride best_stride(const struct shared_tile *shared, tg_dtype dtype,
                                 struct layout layout, struct part part, bool has_matrices)
{
    uint32_t registers = layout_register_mask(layout) & ~part.mask;
    int size = dtype_size(dtype);
    struct stride s =
        has_matrices ? as_matrices(shared, dtype, layout, registers) : (struct stride){0};
    if (s.matrices)
        return s;
    for (int most = ptx_run_bits(dtype, MAX_TILE_BITS);; most--) {
        s = neighbours(shared, size, registers, most);
        s.addresses = layout;
        if (s.count == ptx_run_bits(dtype, s.count) &&
            are_others_aligned(shared, s.mask, size << s.count))
            return s;
    }
}

static int register_in(const struct stride *s, struct layout layout, uint32_t lane, int i)
{
    for (int k = 0; k < s->count; k++)
        lane |= (uint32_t)(i >> k & 1) << s->bits[k];
    return layout_register(layout, lane);
}

static bool begins_stride(const struct stride *s, struct layout layout, struct part part,
                          uint32_t lane)
{
    return !(lane & s->mask) && !((lane ^ part.bits) & part.mask & layout_register_mask(layout));
}

static void write_matrices(struct ptx_writer *w, const struct stride *s, struct run run,
                           const ptx_reg *lanes)
{
    ptx_reg words[1 << MAX_MATRIX_BITS];
    for (int i = 0; i < s->matrices; i++, lanes += ptx_lanes_in_word(run.dtype))
        words[i] = ptx_pack_word(w, run.dtype, lanes);
    ptx_effect(w, run.guard, "stmatrix.sync.aligned.m8n8.x#~.shared.b16 [$+#], {*}", s->matrices,
               s->is_transposed ? ".trans" : "", run.address, run.offset, s->matrices, words);
}

static void read_matrices(struct ptx_writer *w, const struct stride *s, struct run run,
                          ptx_reg *lanes)
{
    ptx_reg words[1 << MAX_MATRIX_BITS];
    for (int i = 0; i < s->matrices; i++)
        words[i] = ptx_variable(w, PTX_32);
    ptx_define(w, 0, "ldmatrix.sync.aligned.m8n8.x#~.shared.b16 {&}, [$+#]", s->matrices,
               s->is_transposed ? ".trans" : "", s->matrices, words, run.address, run.offset);
    for (int i = 0; i < s->matrices; i++, lanes += ptx_lanes_in_word(run.dtype))
        ptx_unpack_word(w, run.dtype, words[i], lanes);
}

void ptx_write_shared(struct generator *g, const struct shared_tile *shared, tg_dtype dtype,
                      struct tile tile, struct part part, ptx_reg guard)
{
    struct layout layout = tile.layout;
    struct stride s =
        best_stride(shared, dtype, layout, part, g->is_hopper && ptx_equals(g->w, guard, 1));
    struct run run = {.space = "shared", .dtype = dtype, .count = 1 << s.count, .guard = guard};
    for (int r = 0, count = layout_registers(layout); r < count; r++) {
        uint32_t lane = layout_lane(layout, r);
        if (!begins_stride(&s, layout, part, lane))
            continue;
        ptx_reg lanes[VECTOR_BYTES] = {0};
        for (int i = 0; i < run.count; i++)
            lanes[i] = tile.lanes[register_in(&s, layout, lane, i)];
        run.address = ptx_shared_address(g, shared, s.addresses, lane, &run.offset);
        if (s.matrices)
            write_matrices(g->w, &s, run, lanes);
        else
            ptx_store_run(g->w, run, lanes);
    }
}

struct tile ptx_read_shared(struct generator *g, const struct shared_tile *shared, tg_dtype dtype,
                            struct layout layout, struct part part)
{
    struct tile tile = ptx_new_tile(g, layout);
    struct stride s = best_stride(shared, dtype, layout, part, true);
    struct run run = {.space = "shared", .dtype = dtype, .count = 1 << s.count};
    for (int r = 0, count = layout_registers(layout); r < count; r++) {
        uint32_t lane = layout_lane(layout, r);
        if (!begins_stride(&s, layout, part, lane))
            continue;
        ptx_reg lanes[VECTOR_BYTES] = {0};
        run.address = ptx_shared_address(g, shared, s.addresses, lane, &run.offset);
        if (s.matrices)
            read_matrices(g->w, &s, run, lanes);
        else
            ptx_load_run(g->w, run, 0, lanes);
        for (int i = 0; i < run.count; i++)
            tile.lanes[register_in(&s, layout, lane, i)] = lanes[i];
    }
    return tile;
}
