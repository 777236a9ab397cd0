// Every lane-by-lane op, at every type, as a tile and as a scalar, against ir_evaluate.
#include "harness.h"

#include <inttypes.h>
#include <math.h>

static const double edges[] = {
    0,     -0.0, 1,       -1,     2,      3,      7,       8,      16,       31,        32,
    63,    64,   0.5,     -0.5,   1.5,    -7,     127,     128,    -128,     255,       256,
    448,   464,  57344,   65504,  65520,  0x1p31, -0x1p31, 0x1p32, 0x1p63,   -0x1p63,   0x1p64,
    1e-40, 6e-8, 0x1p-25, 1e-310, -103.9, 88.7,   3e38,    1e300,  INFINITY, -INFINITY, NAN,
};

enum { EDGES = COUNT_OF(edges), PAIRS = EDGES * EDGES, LANES = PAIRS + 203, SCALARS = 60 };

// All pairs of edge values for operands 0 and 1, then random bits.
static uint64_t *make_operand(struct harness *h, tg_dtype dtype, int operand)
{
    uint64_t *lanes = ARENA_NEW(h->arena, uint64_t, LANES), seed = (uint64_t)operand;
    for (int i = 0; i < LANES; i++) {
        int edge = (operand == 0 ? i / EDGES : operand == 1 ? i : i / 7) % EDGES;
        lanes[i] =
            i < PAIRS ? dtype_encode(dtype, edges[edge]) : dtype_wrap(dtype, next_random(&seed));
    }
    return lanes;
}

static bool agrees(enum ir_opcode opcode, tg_dtype dtype, uint64_t got, uint64_t expected)
{
    if (got == expected || !dtype_in(dtype, DTYPES_REAL) || opcode == IR_CONVERT)
        return got == expected;
    if (isnan(dtype_decode(dtype, got)) || isnan(dtype_decode(dtype, expected)))
        return isnan(dtype_decode(dtype, got)) && isnan(dtype_decode(dtype, expected));
    uint64_t distance = got > expected ? got - expected : expected - got;
    return ir_opcodes[opcode].form == IR_FORM_MATH && distance <= 2;
}

static void compare(const struct ir_op *op, uint64_t *const *lanes, int lane, uint64_t got)
{
    tg_dtype from = op->operands[0]->type.dtype, to = op->type.dtype;
    uint64_t operands[3] = {0};
    for (int k = 0; k < op->operand_count; k++)
        operands[k] = lanes[k][lane];
    uint64_t expected = ir_evaluate(op->opcode, from, to, operands);
    if (!agrees(op->opcode, to, got, expected))
        fail_msg("%s from %s to %s, of %#" PRIx64 " and %#" PRIx64 ": %#" PRIx64 ", not %#" PRIx64,
                 ir_opcodes[op->opcode].name, tg_dtype_name(from), tg_dtype_name(to), operands[0],
                 operands[1], got, expected);
}

static struct ir_op *apply(struct harness *h, enum ir_opcode opcode, tg_dtype from,
                           struct ir_type type, uint64_t *const *lanes, int first)
{
    struct ir_op *operands[3];
    int count = ir_opcodes[opcode].operand_count;
    for (int k = 0; k < count; k++) {
        tg_dtype dtype = opcode == IR_SELECT && k == 0 ? TG_BOOL : from;
        operands[k] = input(h, ir_retype(type, dtype), lanes[k] + first);
    }
    return ir_build(h->f, opcode, type, NULL, count, operands);
}

static void check_op(struct harness *h, enum ir_opcode opcode, tg_dtype from, tg_dtype to)
{
    uint64_t *lanes[3];
    for (int k = 0; k < 3; k++)
        lanes[k] = make_operand(h, opcode == IR_SELECT && k == 0 ? TG_BOOL : from, k);
    begin_kernel(h);
    const struct ir_op *op = apply(h, opcode, from, TILE(to, LANES), lanes, 0);
    const uint64_t *tile = output(h, (struct ir_op *)op), *scalars[SCALARS];
    for (int i = 0; i < SCALARS; i++)
        scalars[i] = output(h, apply(h, opcode, from, ir_scalar(to), lanes, i * 35));
    launch(h);
    for (int lane = 0; lane < LANES; lane++)
        compare(op, lanes, lane, tile[lane]);
    for (int i = 0; i < SCALARS; i++)
        compare(op, lanes, i * 35, *scalars[i]);
}

SCENARIO(arithmetic_matches_its_definition)
{
    for (enum ir_opcode opcode = IR_ADD; opcode <= IR_LE; opcode++)
        for (tg_dtype dtype = TG_BOOL; dtype <= TG_I4; dtype++)
            if (dtype_in(dtype, ir_opcodes[opcode].dtypes))
                check_op(h, opcode, dtype, opcode >= IR_EQ ? TG_BOOL : dtype);
}

SCENARIO(select_moves_every_type)
{
    for (tg_dtype dtype = TG_BOOL; dtype <= TG_I4; dtype++)
        check_op(h, IR_SELECT, dtype, dtype);
}

SCENARIO(conversions_match_their_definition)
{
    for (tg_dtype from = TG_BOOL; from <= TG_I4; from++) {
        for (tg_dtype to = TG_BOOL; to <= TG_I4; to++)
            if (from != to && dtype_in(from, DTYPES_NUMBER | DTYPES_BOOL) &&
                dtype_in(to, DTYPES_NUMBER))
                check_op(h, IR_CONVERT, from, to);
        if (dtype_in(from, DTYPES_NARROW)) {
            check_op(h, IR_CONVERT, from, TG_F32);
            check_op(h, IR_CONVERT, TG_F32, from);
        }
    }
    check_op(h, IR_CONVERT, TG_F64, TG_F16);
    check_op(h, IR_CONVERT, TG_F64, TG_BF16);
    check_op(h, IR_CONVERT, TG_I8, TG_I4);
    check_op(h, IR_CONVERT, TG_I4, TG_I8);
}

static void check_unary(struct harness *h, enum ir_opcode opcode, tg_dtype from, tg_dtype to,
                        uint64_t *lanes, int count)
{
    begin_kernel(h);
    struct ir_op *op = apply(h, opcode, from, TILE(to, count), &lanes, 0);
    const uint64_t *results = output(h, op);
    launch(h);
    for (int lane = 0; lane < count; lane++)
        compare(op, &lanes, lane, results[lane]);
}

// Each encoding, and the floats at, just below and just above the tie between it and the next.
SCENARIO(narrow_floats_round_at_every_tie)
{
    static const tg_dtype dtypes[] = {TG_F16, TG_BF16, TG_F8E4M3, TG_F8E5M2, TG_F4E2M1};
    for (int i = 0; i < COUNT_OF(dtypes); i++) {
        size_t count = (size_t)1 << tg_dtype_bits(dtypes[i]);
        uint64_t *all = ARENA_NEW(h->arena, uint64_t, count);
        uint64_t *ties = ARENA_NEW(h->arena, uint64_t, 3 * count);
        for (uint64_t bits = 0; bits < count; bits++) {
            double tie = (dtype_decode(dtypes[i], bits) + dtype_decode(dtypes[i], bits + 1)) / 2;
            all[bits] = bits;
            for (uint64_t k = 0; k < 3; k++)
                ties[3 * bits + k] = (uint32_t)(dtype_encode(TG_F32, tie) + k - 1);
        }
        check_unary(h, IR_CONVERT, dtypes[i], TG_F32, all, (int)count);
        check_unary(h, IR_CONVERT, TG_F32, dtypes[i], ties, 3 * (int)count);
    }
}

SCENARIO(exponentials_are_accurate_over_their_range)
{
    enum { COUNT = 100000 };
    uint64_t *lanes = ARENA_NEW(h->arena, uint64_t, COUNT);
    for (int i = 0; i < COUNT; i++)
        lanes[i] = dtype_encode(TG_F32, -155 + 290.0 * i / COUNT);
    check_unary(h, IR_EXP, TG_F32, TG_F32, lanes, COUNT);
    check_unary(h, IR_EXP2, TG_F32, TG_F32, lanes, COUNT);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(arithmetic_matches_its_definition),
        cmocka_unit_test(select_moves_every_type),
        cmocka_unit_test(conversions_match_their_definition),
        cmocka_unit_test(narrow_floats_round_at_every_tie),
        cmocka_unit_test(exponentials_are_accurate_over_their_range),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
