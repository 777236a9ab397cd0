// Chooses the hints that the programmer left unset, and fits the others to the toolchain.
//
// Left to itself the assembler gives a block four worker warps, however large its tiles, and a
// large accumulator then spills. The thresholds here come from measurements on an H100.
#include "target/tileir/lower.h"

enum { MAX_OCCUPANCY = 32, MAX_PORTABLE_CLUSTER = 8, MAX_LATENCY = 10 };

enum { WARP_GROUP_ROWS = 64 }; // a product of fewer cannot take its operands from shared memory

struct tile_sizes {
    int64_t accumulator; // the elements of the largest product
    int64_t tile;        // and of the largest value
    int32_t rows;        // of the tallest product
    bool has_softmax;    // which feeds a product
    bool is_tangled;     // it does more with memory than read inputs and store sections
};

static bool is_exponential(const struct ir_op *op)
{
    while (ir_form_of(op) == IR_FORM_SHAPE || op->opcode == IR_CONVERT)
        op = op->operands[0];
    return op->opcode == IR_EXP || op->opcode == IR_EXP2;
}

static void measure(struct ir_op *op, void *context)
{
    struct tile_sizes *sizes = context;
    enum ir_form form = ir_form_of(op);
    sizes->is_tangled |=
        (form == IR_FORM_READ && op->attributes.access.chain != IR_CHAIN_NONE) ||
        (form == IR_FORM_WRITE && op->opcode != IR_STORE && op->opcode != IR_ASSUME);
    if (op->opcode == IR_VIEW || op->type.dtype == DTYPE_NONE)
        return;
    int64_t elements = ir_element_count(op->type);
    if (elements > sizes->tile)
        sizes->tile = elements;
    if (op->opcode != IR_MMA && op->opcode != IR_MMA_SCALED)
        return;
    sizes->has_softmax |= is_exponential(op->operands[0]);
    if (elements > sizes->accumulator)
        sizes->accumulator = elements;
    if (op->type.shape[op->type.rank - 2] > sizes->rows)
        sizes->rows = op->type.shape[op->type.rank - 2];
}

// TMA costs a block extra warps and most of a multiprocessor's registers. That pays where it feeds
// a large product; other kernels are better served by many small blocks that load for themselves.
// Asking for a pipeline asks for TMA too, and asking for one stage declines it.
bool tileir_wants_tma(const struct ir_function *f)
{
    struct tile_sizes sizes = {0};
    ir_walk(f->body, measure, &sizes);
    if (f->plan->hints[HINT_STAGES] == 1)
        return false;
    return sizes.rows >= WARP_GROUP_ROWS || f->plan->hints[HINT_LATENCY] > 0;
}

// 0 leaves the choice to the assembler.
static int32_t warps_for(struct tile_sizes sizes, int architecture)
{
    if (sizes.accumulator == 0)
        return sizes.tile >= 16384 ? 16 : sizes.tile >= 4096 ? 8 : 0;
    bool has_tensor_memory = architecture >= 100 && architecture < 120; // which holds the sums
    return sizes.accumulator >= 128 * 128 && !has_tensor_memory ? 8 : 0;
}

// The tensor cores wait while attention computes its softmax. Split over two
// blocks that share their loads, it leaves each multiprocessor room for another, which fills in.
static bool gains_from_pairs(const struct toolchain *toolchain, const struct plan *plan,
                             struct tile_sizes sizes)
{
    const int32_t *hints = plan->hints;
    bool is_free = !hints[HINT_WARPS] && !hints[HINT_OCCUPANCY] && !hints[HINT_CLUSTER] &&
                   !hints[HINT_STAGES] && !plan->loops;
    return is_free && toolchain->architecture == 90 && toolchain->format_version >= FORMAT_13_5 &&
           sizes.has_softmax && !sizes.is_tangled && sizes.rows == 128 &&
           sizes.accumulator == 128 * 128 && sizes.tile == sizes.accumulator;
}

// An unset hint stays unset.
static int32_t clamp(int32_t hint, int32_t low, int32_t high)
{
    return hint <= 0 ? 0 : hint < low ? low : hint > high ? high : hint;
}

static int32_t power_of_two_below(int32_t hint)
{
    while (hint & (hint - 1))
        hint &= hint - 1;
    return hint;
}

static int32_t fit_warps(int32_t warps, int version)
{
    if (version < FORMAT_13_3)
        return 0;
    return power_of_two_below(version == FORMAT_13_3 ? clamp(warps, 4, 8) : clamp(warps, 1, 32));
}

void tileir_choose_hints(const struct toolchain *toolchain, const struct ir_function *f)
{
    int32_t *hints = f->plan->hints;
    int architecture = toolchain->architecture;
    struct tile_sizes sizes = {0};
    ir_walk(f->body, measure, &sizes);

    if (gains_from_pairs(toolchain, f->plan, sizes)) {
        hints[HINT_CLUSTER] = hints[HINT_OCCUPANCY] = 2;
        hints[HINT_WARPS] = 4;
    }
    // A small product leaves room for a second block, whose sums fill the first one's waits.
    bool is_small_product =
        sizes.accumulator >= 64 * 64 && sizes.tile <= 128 * 128 && sizes.accumulator < 128 * 128;
    if (!hints[HINT_OCCUPANCY] && !hints[HINT_WARPS] && is_small_product && architecture == 90)
        hints[HINT_OCCUPANCY] = 2;
    if (!hints[HINT_WARPS])
        hints[HINT_WARPS] = warps_for(sizes, architecture);
    // Tile IR has no count of stages: it deepens a pipeline as the latency of its loads grows.
    if (!hints[HINT_LATENCY])
        hints[HINT_LATENCY] = hints[HINT_STAGES];

    hints[HINT_WARPS] = fit_warps(hints[HINT_WARPS], toolchain->format_version);
    hints[HINT_OCCUPANCY] = clamp(hints[HINT_OCCUPANCY], 1, MAX_OCCUPANCY);
    hints[HINT_LATENCY] = clamp(hints[HINT_LATENCY], 1, MAX_LATENCY);
    hints[HINT_CLUSTER] = power_of_two_below(
        clamp(hints[HINT_CLUSTER], 1, architecture < 90 ? 1 : MAX_PORTABLE_CLUSTER));
}
