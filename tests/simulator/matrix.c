// ldmatrix, stmatrix, movmatrix, mma.sync and wgmma, by the manual's fragments and canonical
// layouts.
//
// Lane 4g + t holds row g (and g + 8) of A and D, and column g of B. Products are summed in
// doubles and rounded once, so they are a little closer than hardware's.
#include "formats.h"
#include "machine.h"

enum { ROWS = 16, MAX_N = 256, MAX_K = 32, CHUNK = 16 };

struct factors {
    double a[ROWS][MAX_K], b[MAX_K][MAX_N];
};

static void move_matrices(struct warp *warp, const struct instruction *in, bool stores)
{
    uint16_t rows[LANES][8];
    require_whole_warp(warp, in);
    if (in->operands[stores].count != in->vector)
        fail(warp, in, ILLEGAL_INSTRUCTION, "this needs %d registers", in->vector);
    for (int i = 0; stores && i < in->vector * LANES * 2; i++) {
        int matrix = i / 64, lane = i / 2 % LANES, g = lane / 4, x = lane % 4 * 2 + i % 2;
        *(HAS(in, TRANS) ? &rows[matrix * 8 + x][g] : &rows[matrix * 8 + g][x]) =
            (uint16_t)(element(warp, in, 1, matrix)[lane] >> i % 2 * 16);
    }
    for (uint32_t row = 0; row < 8 * (uint32_t)in->vector; row++) {
        struct place place =
            locate(warp, in, in->spaces[0], address_in(warp, in, !stores, row), CHUNK, CHUNK);
        if (!place.block)
            fail(warp, in, ILLEGAL_ADDRESS, "a matrix must be in shared memory");
        track(warp, in, place, CHUNK, stamp_of(warp, stores ? WRITES : READS, WHOLE_WARP),
              stores ? rows[row] : NULL);
        memcpy(stores ? (void *)place.bytes : rows[row], stores ? (void *)rows[row] : place.bytes,
               CHUNK);
    }
    for (int i = 0; !stores && i < in->vector * LANES; i++) {
        int first = i / LANES * 8, lane = i % LANES, g = lane / 4, x = lane % 4 * 2;
        element(warp, in, 0, i / LANES)[lane] =
            HAS(in, TRANS) ? rows[first + x][g] | (uint32_t)rows[first + x + 1][g] << 16
                           : rows[first + g][x] | (uint32_t)rows[first + g][x + 1] << 16;
    }
}

VARIANT(load_matrices, move_matrices, false)
VARIANT(store_matrices, move_matrices, true)

static void transpose_matrix(struct warp *warp, const struct instruction *in)
{
    lanes results = {0};
    require_whole_warp(warp, in);
    for (int i = 0; i < LANES * 2; i++) {
        int row = i / 8, column = i % 8;
        uint16_t value = (uint16_t)(operand(warp, in, 1)[column * 4 + row / 2] >> row % 2 * 16);
        results[i / 2] |= (uint64_t)value << i % 2 * 16;
    }
    set_lanes(warp, operand(warp, in, 0), results);
}

// The values of a type of 16 bits or fewer. A launch holds a lock, so one thread comes at a time.
static const float *table_of(enum type type)
{
    static float tables[TYPE_COUNT][1 << 16];
    float *table = tables[type];
    if (table[1] == 0)
        for (uint64_t bits = 0; bits < BIT(type_bits(type)); bits++)
            table[bits] = BIT(type) & INTEGER_TYPES ? (float)(int64_t)extend(type, bits)
                                                    : (float)float_value(type, bits);
    return table;
}

// Writes the elements of `size` bytes, each `stride` after the last.
static void unpack(enum type type, const uint8_t *bytes, int size, double *to, int stride)
{
    const float *table = type == TF32 ? NULL : table_of(type);
    int step = type_bits(type) / 8;
    for (const uint8_t *end = bytes + size; bytes < end; bytes += step, to += stride) {
        uint32_t word;
        if (table) {
            *to = table[step == 1 ? bytes[0] : bytes[0] | bytes[1] << 8];
        } else {
            memcpy(&word, bytes, sizeof word);
            *to = float_value(TF32, word);
        }
    }
}

// A register of A or B holds the next four bytes along k; a quad of lanes, the next sixteen.
static void read_fragment(const struct warp *warp, const struct instruction *in, int index,
                          struct factors *factors)
{
    int per_word = 32 / type_bits(in->types[index]);
    if (in->operands[index].count != in->k / per_word / (index == 1 ? 2 : 4))
        fail(warp, in, ILLEGAL_INSTRUCTION, "a fragment has the wrong number of registers");
    for (int i = 0; i < in->operands[index].count; i++)
        for (int lane = 0; lane < LANES; lane++) {
            const uint8_t *bytes = (const uint8_t *)&element(warp, in, index, i)[lane];
            int k = ((index == 1 ? i / 2 : i) * 4 + lane % 4) * per_word, g = lane / 4;
            if (index == 1)
                unpack(in->types[1], bytes, 4, &factors->a[g + i % 2 * 8][k], 1);
            else
                unpack(in->types[2], bytes, 4, &factors->b[k][g], MAX_N);
        }
}

static uint64_t accumulated(const struct instruction *in, double product, uint64_t old)
{
    if (in->types[0] != S32)
        return float_encode(in->types[0], product + float_value(in->types[0], old), NEAREST, false);
    int64_t sum = (int64_t)product + (int32_t)old;
    if (HAS(in, SATFINITE))
        sum = sum > INT32_MAX ? INT32_MAX : sum < INT32_MIN ? INT32_MIN : sum;
    return (uint32_t)sum;
}

// Gives the first operand `scale` times the product, plus the operand `addend` unless that is -1.
static void multiply(struct warp *warp, const struct instruction *in, const struct factors *factors,
                     double scale, int addend)
{
    double sums[ROWS][MAX_N];
    int n = in->n, per_word = in->types[0] == F16 ? 2 : 1;
    if (in->operands[0].count * per_word != n / 2 ||
        (addend > 0 && in->operands[addend].count != in->operands[0].count))
        fail(warp, in, ILLEGAL_INSTRUCTION, "the accumulator has the wrong number of registers");
    for (int row = 0; row < ROWS; row++)
        for (int first = 0; first < n; first += 8) {
            double part[8] = {0};
            for (int k = 0; k < in->k; k++)
                for (int i = 0; i < 8; i++)
                    part[i] += factors->a[row][k] * factors->b[k][first + i];
            memcpy(&sums[row][first], part, sizeof part);
        }
    for (int word = 0; word < in->operands[0].count; word++) {
        const uint64_t *olds = addend < 0 ? (lanes){0} : element(warp, in, addend, word);
        lanes results = {0};
        for (int half = 0, i = word * per_word; half < per_word; half++, i++)
            for (int lane = 0; lane < LANES; lane++) {
                double sum =
                    scale * sums[lane / 4 + i / 2 % 2 * 8][i / 4 * 8 + lane % 4 * 2 + i % 2];
                results[lane] |= in->types[0] == F32
                                     ? float_bits((float)(sum + as_float(olds[lane])))
                                     : accumulated(in, sum, olds[lane] >> 16 * half) << 16 * half;
            }
        set_lanes(warp, element(warp, in, 0, word), results);
    }
}

static void check_shape(const struct warp *warp, const struct instruction *in, int rows)
{
    const uint64_t inputs =
        BIT(F16) | BIT(BF16) | BIT(TF32) | BIT(E4M3) | BIT(E5M2) | BIT(S8) | BIT(U8);
    require_whole_warp(warp, in);
    if (!(BIT(in->types[1]) & inputs) || !(BIT(in->types[2]) & inputs) || in->m != rows ||
        in->n % 8 || in->n <= 0 || in->n > MAX_N || in->k <= 0 ||
        in->k * type_bits(in->types[1]) > 256 || type_bits(in->types[1]) != type_bits(in->types[2]))
        fail(warp, in, ILLEGAL_INSTRUCTION, "these types and this shape are not simulated");
}

static void mma(struct warp *warp, const struct instruction *in)
{
    struct factors factors;
    check_shape(warp, in, ROWS);
    read_fragment(warp, in, 1, &factors);
    read_fragment(warp, in, 2, &factors);
    multiply(warp, in, &factors, 1, 3);
}

// A register holds one element, and a quad of lanes four along k. Each step is a fused
// multiply-add.
static void mma_of_doubles(struct warp *warp, const struct instruction *in)
{
    int halves = in->m / 8, quads = in->k / 4; // of the rows, and along k
    lanes results[4];
    require_whole_warp(warp, in);
    if (in->n != 8 ||
        !(in->m == 8 ? in->k == 4 : in->m == 16 && (in->k == 4 || in->k == 8 || in->k == 16)))
        fail(warp, in, ILLEGAL_INSTRUCTION, "mma has no such shape for f64");
    if (in->operands[1].count != halves * quads || in->operands[2].count != quads ||
        in->operands[0].count != 2 * halves || in->operands[3].count != 2 * halves)
        fail(warp, in, ILLEGAL_INSTRUCTION, "a fragment has the wrong number of registers");
    for (int i = 0; i < 2 * halves; i++)
        for (int lane = 0; lane < LANES; lane++) {
            int row = lane / 4, column = lane % 4 * 2 + i % 2;
            double sum = as_double(element(warp, in, 3, i)[lane]);
            for (int k = 0; k < in->k; k++)
                sum = fma(as_double(element(warp, in, 1, k / 4 * halves + i / 2)[row * 4 + k % 4]),
                          as_double(element(warp, in, 2, k / 4)[column * 4 + k % 4]), sum);
            results[i][lane] = double_bits(sum);
        }
    for (int i = 0; i < 2 * halves; i++)
        set_lanes(warp, element(warp, in, 0, i), results[i]);
}

struct descriptor {
    uint32_t start, leading, stride, span; // in bytes; a span of 16 is no swizzle
    bool is_transposed;
};

static struct descriptor descriptor_of(const struct warp *warp, const struct instruction *in,
                                       int index, bool is_transposed)
{
    static const uint32_t spans[] = {16, 128, 64, 32};
    uint64_t bits = uniform(warp, in, index);
    if (bits & ~UINT64_C(0xc0003fff3fff3fff))
        fail(warp, in, ILLEGAL_INSTRUCTION, "descriptor %#llx has a base offset or reserved bits",
             (unsigned long long)bits);
    return (struct descriptor){(bits & 0x3fff) << 4, (bits >> 16 & 0x3fff) << 4,
                               (bits >> 32 & 0x3fff) << 4, spans[bits >> 62], is_transposed};
}

// The address of 16 bytes: chunk `chunk` of line `line`. A line runs along k, or if the matrix is
// transposed, along m or n.
static uint32_t chunk_address(const struct descriptor *d, uint32_t line, uint32_t chunk)
{
    uint32_t address = d->start + line % 8 * d->span, per_span = d->span / CHUNK;
    if (d->is_transposed && d->span == CHUNK)
        address += line / 8 * d->leading + chunk * d->stride;
    else
        address += line / 8 * d->stride + chunk % per_span * CHUNK + chunk / per_span * d->leading;
    return swizzled(address, d->span);
}

static int wgmma_agent(const struct warp *warp)
{
    return warp->block->first_wgmma_agent + warp->number / 4;
}

// A warp reads its own rows of A, and all of B. The warps take turns to track B, which is slow.
static void read_shared(struct warp *warp, const struct instruction *in, int index,
                        bool is_transposed, struct factors *factors)
{
    struct descriptor descriptor = descriptor_of(warp, in, index, is_transposed);
    int per_chunk = 128 / type_bits(in->types[index]), count = index == 1 ? ROWS : in->n;
    int first = index == 1 ? warp->number % 4 * ROWS : 0;
    int strides[] = {index == 1 ? MAX_K : 1, index == 1 ? 1 : MAX_N}; // along m or n, and k
    bool is_tracked =
        index == 1 || (warp->wgmmas + warp->wgmma_groups) % 4 == (uint32_t)warp->number % 4;
    struct stamp stamp = {READS_ASYNC, wgmma_agent(warp), WHOLE_WARP, warp->wgmma_groups + 1};
    for (int i = 0; i < count; i += is_transposed ? per_chunk : 1)
        for (int k = 0; k < in->k; k += is_transposed ? 1 : per_chunk) {
            uint32_t address = is_transposed
                                   ? chunk_address(&descriptor, k, (first + i) / per_chunk)
                                   : chunk_address(&descriptor, first + i, k / per_chunk);
            struct place place =
                locate(warp, in, SHARED, address | warp->block->rank << RANK_SHIFT, CHUNK, CHUNK);
            if (is_tracked)
                track(warp, in, place, CHUNK, stamp, NULL);
            unpack(in->types[index], place.bytes, CHUNK,
                   index == 1 ? &factors->a[i][k] : &factors->b[k][i], strides[!is_transposed]);
        }
}

static void put_in_flight(struct warp *warp, const struct instruction *in, int index)
{
    for (int i = 0; i < in->operands[index].count; i++) {
        struct wgmma_use *use = &warp->wgmma_uses[in->operands[index].slots[i]];
        if (use->fences == warp->wgmma_fences)
            fail(warp, in, LAUNCH_FAILED, "wgmma.fence is missing after a register's last use");
        if (use->group > warp->wgmma_done && use->n != (index ? 0 : in->n))
            fail(warp, in, LAUNCH_FAILED, "a register belongs to another kind of wgmma in flight");
        use->group = warp->wgmma_groups + 1;
        use->n = index ? 0 : in->n;
    }
}

void touch_wgmma_operands(struct warp *warp, const struct instruction *in)
{
    for (int index = 0; index < in->operand_count; index++)
        for (int i = 0; i < in->operands[index].count; i++) {
            struct wgmma_use *use = &warp->wgmma_uses[in->operands[index].slots[i]];
            if (use->group > warp->wgmma_done)
                fail(warp, in, LAUNCH_FAILED, "a register belongs to a wgmma in flight");
            use->fences = warp->wgmma_fences;
        }
}

static int immediate_or(const struct warp *warp, const struct instruction *in, int index,
                        int absent)
{
    return index < in->operand_count ? (int)element(warp, in, index, 0)[0] : absent;
}

// d, a, b, scale-d, scale-a, scale-b, transpose-a (unless a is in registers), transpose-b. It
// computes at once: whatever could tell the difference is reported.
static void wgmma(struct warp *warp, const struct instruction *in)
{
    struct factors factors;
    bool is_a_shared = in->operands[1].count == 1;
    check_shape(warp, in, 4 * ROWS);
    if (in->k * type_bits(in->types[1]) != 256 || (in->types[0] == S32 && in->n > 32 && in->n % 16))
        fail(warp, in, ILLEGAL_INSTRUCTION, "wgmma has no such shape for these types");
    if (warp->number / 4 >= warp->machine->warps_per_block / 4)
        fail(warp, in, ILLEGAL_INSTRUCTION, "the warp is in no whole warpgroup");
    put_in_flight(warp, in, 0);
    if (is_a_shared) {
        read_shared(warp, in, 1, immediate_or(warp, in, 6, 0), &factors);
    } else {
        put_in_flight(warp, in, 1);
        read_fragment(warp, in, 1, &factors);
    }
    read_shared(warp, in, 2, immediate_or(warp, in, 6 + is_a_shared, 0), &factors);
    bool accumulates = (uniform(warp, in, 3) & 1) != in->operands[3].is_negated;
    multiply(warp, in, &factors, immediate_or(warp, in, 4, 1) * immediate_or(warp, in, 5, 1),
             accumulates ? 0 : -1);
    warp->wgmmas++;
    warp->last_wgmma_group = warp->wgmma_groups + 1;
}

static void fence(struct warp *warp, const struct instruction *in)
{
    require_whole_warp(warp, in);
    warp->wgmma_fences++;
}

static void commit(struct warp *warp, const struct instruction *in)
{
    require_whole_warp(warp, in);
    warp->wgmma_groups++;
}

// A group is complete when all four warps have done their parts.
static void wait(struct warp *warp, const struct instruction *in)
{
    uint32_t done = first_left(warp, in, warp->wgmma_groups);
    const struct warp *group = warp - warp->number % 4;
    require_whole_warp(warp, in);
    if (done <= warp->wgmma_done || warp->last_wgmma_group <= warp->wgmma_done)
        return;
    for (int i = 0; i < 4; i++)
        if (group[i].wgmma_groups < done) {
            retry_later(warp);
            return;
        }
    warp->wgmma_done = done;
    if (warp->clocks.known[wgmma_agent(warp)] < done)
        warp->clocks.known[wgmma_agent(warp)] = done;
}

#define ACCUMULATORS (BIT(F32) | BIT(F16) | BIT(S32))

const struct opcode matrix_opcodes[] = {
    {"ldmatrix", load_matrices, 2, .types = BIT(B16)},
    {"stmatrix", store_matrices, 2, .types = BIT(B16), .target = 90},
    {"movmatrix", transpose_matrix, 2, BIT(B16), .needs = MODIFIER(TRANS)},
    {"mma", mma, 4, .types = ACCUMULATORS},
    {"mma", mma_of_doubles, 4, BIT(F64), .lacks = MODIFIER(DIRECTED)},
    {"wgmma.mma_async", wgmma, 4, .types = ACCUMULATORS, .target = 90, ON_THAT_SPECIFIC},
    {"wgmma.fence", fence, .target = 90, ON_THAT_SPECIFIC},
    {"wgmma.commit_group", commit, .target = 90, ON_THAT_SPECIFIC},
    {"wgmma.wait_group", wait, 1, .target = 90, ON_THAT_SPECIFIC},
    {0},
};
