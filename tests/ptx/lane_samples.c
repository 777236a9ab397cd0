// Operands that find faults: special values, the edges of ranges, ties, and a spread of magnitudes.
#include "lane_cases.h"

#include "base/memory.h"

#include <float.h>
#include <math.h>

static const double specials[] = {0,  -0.0, INFINITY, -INFINITY, NAN,     1,        -1,      2,
                                  -3, 0.5,  0x1p-149, 0x1p-1074, FLT_MAX, -DBL_MAX, FLT_MIN, -0.5};
enum { SPECIAL_COUNT = COUNT_OF(specials) };

// Where a function overflows, underflows or changes its method; and the f32 and the f64 that lie
// closest to a multiple of pi / 2.
static const double edges[] = {
    0.5,   0.625, 1,         M_SQRT2,         M_SQRT1_2,       4,
    10.05, 27.2,  87.336545, 88.7228391,      89.4159863,      103.97208,
    128,   149,   708.3964,  709.78271289338, 710.47586007394, 745.1332,
    1024,  1074,  0x1p18,    0x1p32,          0x1.f37c8ap95,   0x1.6ac5b262ca1ffp849};

static uint64_t next(uint64_t *state)
{
    uint64_t bits = *state += 0x9e3779b97f4a7c15;
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
    return bits ^ bits >> 31;
}

static double noise(uint64_t *state) // from -1 to 1
{
    return (double)(int64_t)next(state) * 0x1p-63;
}

static int below(uint64_t *state, int limit)
{
    return (int)(next(state) % (uint64_t)limit);
}

static double spread(uint64_t *state, int lowest, int highest)
{
    int exponent = lowest + below(state, highest - lowest + 1);
    return ldexp(noise(state), exponent);
}

// At or beside a number of few digits, which is a tie for some narrower type.
static uint64_t near_tie(uint64_t *state, tg_dtype dtype, uint64_t bits)
{
    int dropped = below(state, tg_dtype_bits(dtype));
    return dtype_wrap(dtype, (wide)(bits >> dropped << dropped) + below(state, 3) - 1);
}

static double any_real(uint64_t *state)
{
    static const double reaches[] = {1, 1, 4, 12, 30, 110, 150, 760, 1100};
    double edge = edges[below(state, COUNT_OF(edges))] * (below(state, 2) ? 1 : -1);
    switch (below(state, 6)) {
    case 0:
        return spread(state, -30, 66);
    case 1:
        return edge * (1 + spread(state, -60, -4));
    case 2:
        return rint(spread(state, 0, 34)) * M_PI_2;
    case 3:
        return 1 + spread(state, -24, -1);
    default:
        edge = reaches[below(state, COUNT_OF(reaches))];
        return edge * noise(state);
    }
}

static uint64_t any_bits(uint64_t *state, tg_dtype dtype)
{
    uint64_t bits = dtype_wrap(dtype, next(state));
    int kind = below(state, 8);
    if (kind == 0 || dtype == TG_BOOL || dtype_in(dtype, DTYPES_NARROW))
        return bits;
    if (kind == 1) // small, or subnormal
        return bits >> below(state, tg_dtype_bits(dtype));
    if (dtype_is_float(dtype))
        bits = dtype_encode(dtype, any_real(state));
    return kind < 4 ? near_tie(state, dtype, bits) : bits;
}

// An exponent that leaves a power in range, where its error is magnified most.
static void choose_exponent(uint64_t *state, tg_dtype dtype, uint64_t *operands)
{
    double base = dtype_decode(dtype, operands[0]);
    double exponent = noise(state) * (dtype == TG_F32 ? 152 : 1080) / log2(fabs(base));
    operands[1] = dtype_encode(dtype, base < 0 ? rint(exponent) : exponent);
}

// A quotient that lies halfway between two subnormals.
static void choose_tie(uint64_t *state, uint64_t *operands)
{
    int half = 1 + below(state, 2000);
    operands[0] = (uint64_t)half * (2 * (uint64_t)below(state, 2000) + 1);
    operands[1] = dtype_encode(TG_F32, 2 * half);
}

// At or beside a multiple of the constant, where a quotient steps.
static void choose_multiple(uint64_t *state, const struct lane_case *c, uint64_t *operands)
{
    uint64_t rest = ir_evaluate(IR_REM, c->from, c->from, operands);
    operands[0] = dtype_wrap(c->from, (wide)operands[0] - rest + below(state, 3) - 1);
}

// What ir_define_arithmetic sees to.
static void guard(const struct lane_case *c, uint64_t *operands)
{
    if (!dtype_is_integer(c->to))
        return;
    wide a = dtype_integer_value(c->from, operands[0]),
         b = dtype_integer_value(c->from, operands[1]);
    if ((c->opcode == IR_DIV || c->opcode == IR_REM) &&
        (b == 0 || (b == -1 && a == dtype_lowest(c->from))))
        operands[1] = 1;
    if (c->opcode == IR_SHL || c->opcode == IR_SHR)
        operands[1] %= (uint64_t)tg_dtype_bits(c->from);
    double real = trunc(dtype_decode(c->from, operands[0]));
    if (c->opcode == IR_CONVERT && dtype_is_float(c->from) &&
        !(real >= (double)dtype_lowest(c->to) && real < (double)(dtype_highest(c->to) + 1)))
        operands[0] = 0;
}

void lane_case_sample(const struct lane_case *c, uint64_t index, uint64_t *operands)
{
    int count = ir_opcodes[c->opcode].operand_count;
    bool is_special = index < (count == 1 ? SPECIAL_COUNT : SPECIAL_COUNT * SPECIAL_COUNT);
    uint64_t state = index << 8;
    for (int k = 0; k < count; k++) {
        tg_dtype dtype = lane_case_operand(c, k);
        double special = specials[(k ? index / SPECIAL_COUNT : index) % SPECIAL_COUNT];
        operands[k] = is_special && k < 2 ? dtype_encode(dtype, special) : any_bits(&state, dtype);
        if (c->is_constant[k])
            operands[k] = c->constant;
    }
    if (c->opcode == IR_POW && !is_special && index % 4)
        choose_exponent(&state, c->from, operands);
    if (c->has_common_divisor && !is_special && index % 4 == 0)
        choose_tie(&state, operands);
    if (dtype_is_integer(c->from) && c->is_constant[1] && !is_special && index % 2)
        choose_multiple(&state, c, operands);
    guard(c, operands);
}
