// The functions of angles, and the remainder.
#include "target/ptx/element/polynomials.h"

#include "base/memory.h"

#include <inttypes.h>
#include <math.h>

#define TABLE "__tegula_two_over_pi"

struct angle {
    ptx_reg quarters; // of a turn; an integer of 32 bits, of which the last two count
    ptx_reg rest;     // up to a little more than pi / 4 either way
};

static ptx_reg half_pi_part(struct real r, int part)
{
    static const double parts[2][3] = {
        {0x1.921fb6p0, -0x1.777a5cp-25, -0x1.ee59dap-50},
        {0x1.921fb54442d18p0, 0x1.1a62633145c07p-54, -0x1.f1976b7ed8fbcp-110},
    };
    return number(r, parts[r.is_double][part]);
}

static void declare_table(struct ptx_module *module)
{
    void **known = table_slot(module->arena, &module->declared, TABLE, sizeof TABLE);
    if (*known)
        return;
    *known = module;
    buffer_print(&module->preamble, ".global .align 8 .b64 " TABLE "[%d] = {",
                 (int)COUNT_OF(two_over_pi));
    for (int i = 0; i < (int)COUNT_OF(two_over_pi); i++)
        buffer_print(&module->preamble, "%s%#" PRIx64, i ? ", " : "", two_over_pi[i]);
    buffer_print(&module->preamble, "};\n\n");
}

// The 64 bits that begin `count` bits into the pair.
static ptx_reg funnel(struct real r, ptx_reg high, ptx_reg low, ptx_reg count)
{
    ptx_reg others = PTX(r.w, PTX_32, "sub.s32", ptx_int(r.w, 64), count);
    return BITS(r, "or.b", BITS(r, "shl.b", high, count), BITS(r, "shr.u", low, others));
}

// The 192 bits of 2 / pi that matter to an f64: those before them give whole turns.
static void read_window(struct real r, ptx_reg x, ptx_reg *window)
{
    enum { FIRST_EXPONENT = 1023 + 52 + 2 - 64 }; // whose window begins with the table
    struct ptx_writer *w = r.w;
    ptx_reg top = ptx_convert(w, TG_U64, TG_U32, BITS(r, "shr.u", x, ptx_int(w, 52)));
    ptx_reg exponent = PTX(w, PTX_32, "and.b32", top, ptx_int(w, 0x7ff));
    ptx_reg start = PTX(w, PTX_32, "sub.s32", exponent, ptx_int(w, FIRST_EXPONENT));
    start = PTX(w, PTX_32, "max.s32", start, ptx_int(w, 0));

    declare_table(w->module);
    ptx_reg address = ptx_variable(w, PTX_64), words[4];
    ptx_define(w, 0, "mov.u64 =, " TABLE, address);
    ptx_reg first = PTX(w, PTX_32, "shr.u32", start, ptx_int(w, 6));
    address = BITS(r, "add.s", address, PTX(w, PTX_64, "mul.wide.u32", first, ptx_int(w, 8)));
    for (int i = 0; i < 4; i++)
        ptx_define(w, 0, "ld.global.b64 =, [$+#]", words[i] = ptx_variable(w, PTX_64), address,
                   8 * i);
    for (int i = 0; i < 3; i++)
        window[i] =
            funnel(r, words[i], words[i + 1], PTX(w, PTX_32, "and.b32", start, ptx_int(w, 63)));
}

// `fraction` 2^-64 + `more` 2^-128 quarters of a turn, as an f64. The first is signed.
static ptx_reg to_radians(struct real r, ptx_reg fraction, ptx_reg more)
{
    struct ptx_writer *w = r.w;
    ptx_reg high = ptx_convert(w, TG_I64, TG_F64, fraction), unit = number(r, 0x1p-64);
    ptx_reg lost = BITS(r, "sub.s", fraction, PTX(w, PTX_64, "cvt.rzi.s64.f64", high));
    ptx_reg low =
        fused(r, ptx_convert(w, TG_U64, TG_F64, more), unit, ptx_convert(w, TG_I64, TG_F64, lost));
    low = fused(r, high, half_pi_part(r, 1), multiply(r, low, half_pi_part(r, 0)));
    return multiply(r, fused(r, high, half_pi_part(r, 0), low), unit);
}

// Payne and Hanek's reduction of a positive finite f64, in integers.
static struct angle reduce_large(struct real r, ptx_reg x)
{
    struct ptx_writer *w = r.w;
    const uint64_t leading = UINT64_C(1) << 52;
    ptx_reg window[3], digits = BITS(r, "and.b", x, ptx_constant(w, PTX_64, leading - 1));
    digits = BITS(r, "or.b", digits, ptx_constant(w, PTX_64, leading));
    read_window(r, x, window);
    ptx_reg part = BITS(r, "mul.hi.u", digits, window[2]);
    ptx_reg low = BITS(r, "mad.lo.u", digits, window[1], part);
    ptx_reg carry =
        ptx_convert(w, TG_BOOL, TG_U64, PTX(w, PTX_PREDICATE, "setp.lt.u64", low, part));
    ptx_reg high = BITS(r, "mad.lo.u", digits, window[0], BITS(r, "mul.hi.u", digits, window[1]));
    high = BITS(r, "add.u", high, carry);

    ptx_reg two = ptx_int(w, 2), half = ptx_constant(w, PTX_64, UINT64_C(1) << 61);
    ptx_reg quarters = BITS(r, "shr.u", BITS(r, "add.u", high, half), ptx_int(w, 62));
    return (struct angle){ptx_convert(w, TG_U64, TG_U32, quarters),
                          to_radians(r, funnel(r, high, low, two), BITS(r, "shl.b", low, two))};
}

// Cody and Waite's. An infinity leaves NaN.
static struct angle reduce_small(struct real r, ptx_reg x)
{
    ptx_reg count = real_nearest_whole(r, x, M_2_PI);
    ptx_reg quarters = add(r, count, number(r, real_rounder(r)));
    for (int part = 0; part < 3; part++)
        x = fused(r, negate(r, count), half_pi_part(r, part), x);
    return (struct angle){r.is_double ? ptx_convert(r.w, TG_U64, TG_U32, quarters) : quarters, x};
}

// Of |x|.
static struct angle reduce(struct real r, ptx_reg x)
{
    struct ptx_writer *w = r.w;
    tg_dtype dtype = r.is_double ? TG_F64 : TG_F32;
    x = REAL(r, "abs", x);
    struct angle small = reduce_small(r, x);
    struct angle angle = {ptx_copy(w, small.quarters), ptx_copy(w, small.rest)};
    ptx_reg is_large = PTX(w, PTX_PREDICATE, "and.pred", TEST(r, "lt", x, number(r, INFINITY)),
                           TEST(r, "gt", x, either_number(r, 0x1p18, 0x1p32)));
    int done = ptx_label(w);
    ptx_jump(w, PTX(w, PTX_PREDICATE, "not.pred", real_in_any_thread(r, is_large)), done);
    int outer = ptx_scope_begin(w);
    struct angle large = reduce_large((struct real){w, true}, ptx_convert(w, dtype, TG_F64, x));
    large.rest = ptx_convert(w, TG_F64, dtype, large.rest);
    ptx_assign(w, angle.quarters, ptx_select(w, is_large, large.quarters, small.quarters));
    ptx_assign(w, angle.rest, ptx_select(w, is_large, large.rest, small.rest));
    ptx_scope_end(w, outer);
    ptx_place(w, done);
    return angle;
}

static ptx_reg has_bit(struct real r, ptx_reg word, int mask)
{
    ptx_reg bit = PTX(r.w, PTX_32, "and.b32", word, ptx_int(r.w, mask));
    return ptx_convert(r.w, TG_U32, TG_BOOL, bit);
}

static ptx_reg negate_if(struct real r, ptx_reg condition, ptx_reg x)
{
    return ptx_select(r.w, condition, negate(r, x), x);
}

// The sine of the angle plus some quarters of a turn.
static ptx_reg sine(struct real r, struct angle angle, int more)
{
    ptx_reg quarters = PTX(r.w, PTX_32, "add.s32", angle.quarters, ptx_int(r.w, more));
    ptx_reg square = multiply(r, angle.rest, angle.rest);
    ptx_reg even = fused(r, real_polynomial(r, cos_terms, square), square, number(r, 1));
    ptx_reg odd = real_odd_polynomial(r, sin_terms, angle.rest);
    return negate_if(r, has_bit(r, quarters, 2),
                     ptx_select(r.w, has_bit(r, quarters, 1), even, odd));
}

ptx_reg real_sin(struct real r, ptx_reg x)
{
    return negate_if(r, real_has_sign(r, x), sine(r, reduce(r, x), 0));
}

ptx_reg real_cos(struct real r, ptx_reg x)
{
    return sine(r, reduce(r, x), 1);
}

ptx_reg real_tan(struct real r, ptx_reg x)
{
    struct angle angle = reduce(r, x);
    return negate_if(r, real_has_sign(r, x), divide(r, sine(r, angle, 0), sine(r, angle, 1)));
}

ptx_reg real_atan2(struct real r, ptx_reg y, ptx_reg x)
{
    struct ptx_writer *w = r.w;
    ptx_reg rise = REAL(r, "abs", y), run = REAL(r, "abs", x), zero = number(r, 0);
    ptx_reg is_steep = TEST(r, "gt", rise, run);
    ptx_reg slope =
        divide(r, ptx_select(w, is_steep, run, rise), ptx_select(w, is_steep, rise, run));
    ptx_reg of_equals = ptx_select(w, TEST(r, "eq", run, zero), zero, number(r, 1));
    slope = ptx_select(w, TEST(r, "eq", rise, run), of_equals, slope); // 0 / 0, or two infinities
    ptx_reg angle = real_odd_polynomial(r, atan_terms, slope);
    angle = ptx_select(w, is_steep, subtract(r, number(r, M_PI_2), angle), angle);
    angle = ptx_select(w, real_has_sign(r, x), subtract(r, number(r, M_PI), angle), angle);
    return with_sign(r, angle, y);
}

// Takes from `rest` as many of the divisor as one quotient can count. Every step is exact.
static ptx_reg reduce_once(struct real r, ptx_reg rest, ptx_reg divisor)
{
    ptx_reg mask = ptx_constant(r.w, real_width(r), (UINT64_C(1) << fraction_bits(r)) - 1);
    ptx_reg aligned = BITS(r, "or.b", BITS(r, "and.b", rest, number(r, INFINITY)),
                           BITS(r, "and.b", real_normalize(r, divisor, NULL), mask));
    ptx_reg step = multiply(r, aligned, number(r, ldexp(2, -fraction_bits(r))));
    step = REAL(r, "max", step, divisor);
    rest = fused(r, negate(r, ROUND(r, "rzi", divide(r, rest, step))), step, rest);
    return ptx_select(r.w, TEST(r, "lt", rest, number(r, 0)), add(r, rest, step), rest);
}

ptx_reg real_remainder(struct real r, ptx_reg a, ptx_reg b)
{
    struct ptx_writer *w = r.w;
    ptx_reg size = REAL(r, "abs", a), divisor = REAL(r, "abs", b);
    ptx_reg is_defined = PTX(w, PTX_PREDICATE, "and.pred", TEST(r, "lt", size, number(r, INFINITY)),
                             TEST(r, "gt", divisor, number(r, 0)));
    ptx_reg rest = ptx_copy(w, ptx_select(w, is_defined, size, number(r, NAN)));
    int again = ptx_label(w), outer = ptx_scope_begin(w);
    ptx_place(w, again);
    ptx_reg now = ptx_copy(w, rest);
    ptx_reg next = ptx_select(w, TEST(r, "ge", now, divisor), reduce_once(r, now, divisor), now);
    ptx_assign(w, rest, next);
    ptx_jump(w, real_in_any_thread(r, TEST(r, "ge", next, divisor)), again);
    ptx_scope_end(w, outer);
    return with_sign(r, rest, a);
}
