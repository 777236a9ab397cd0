// Quotients of one element that are quicker as products. The assembler finds none of them.
#include "target/ptx/element/real.h"

#include <math.h>

__extension__ typedef unsigned __int128 unsigned_wide;

struct integers { // of 32 or 64 bits
    struct ptx_writer *w;
    tg_dtype dtype;
    int bits;
};

static ptx_reg apply(struct integers n, enum ir_opcode opcode, ptx_reg a, ptx_reg b)
{
    return ptx_element(n.w, opcode, n.dtype, n.dtype, false, (ptx_reg[3]){a, b});
}

static ptx_reg apply_with(struct integers n, enum ir_opcode opcode, ptx_reg a, uint64_t b)
{
    return apply(n, opcode, a, ptx_constant(n.w, ptx_width_of(n.dtype), b));
}

static int log2_rounded_up(uint64_t value)
{
    return value > 1 ? 64 - __builtin_clzll(value - 1) : 0;
}

static bool is_power_of_two(uint64_t value)
{
    return value < 2 || (value & (value - 1)) == 0;
}

// These two follow Granlund and Montgomery, "Division by invariant integers using multiplication".
static ptx_reg unsigned_quotient(struct integers n, ptx_reg a, uint64_t divisor)
{
    int places = log2_rounded_up(divisor);
    if (is_power_of_two(divisor))
        return apply_with(n, IR_SHR, a, places);
    unsigned_wide unit = (unsigned_wide)1 << (n.bits + places - 1);
    if (divisor - unit % divisor <= (unsigned_wide)1 << (places - 1))
        return apply_with(n, IR_SHR, apply_with(n, IR_MULHI, a, unit / divisor + 1), places - 1);
    // The factor needs one bit more than a register has, so its leading one is a sum.
    unsigned_wide excess = ((unsigned_wide)1 << places) - divisor;
    ptx_reg part = apply_with(n, IR_MULHI, a, (excess << n.bits) / divisor + 1);
    ptx_reg mean = apply(n, IR_ADD, apply_with(n, IR_SHR, apply(n, IR_SUB, a, part), 1), part);
    return apply_with(n, IR_SHR, mean, places - 1);
}

static ptx_reg signed_quotient(struct integers n, ptx_reg a, uint64_t divisor)
{
    int places = log2_rounded_up(divisor);
    ptx_reg sign = apply_with(n, IR_SHR, a, n.bits - 1);
    if (is_power_of_two(divisor))
        return apply_with(n, IR_SHR, apply(n, IR_ADD, a, apply_with(n, IR_AND, sign, divisor - 1)),
                          places);
    uint64_t factor = ((unsigned_wide)1 << (n.bits + places - 1)) / divisor + 1;
    ptx_reg high = PTX(n.w, ptx_width_of(n.dtype), n.bits == 64 ? "mul.hi.s64" : "mul.hi.s32", a,
                       ptx_constant(n.w, ptx_width_of(n.dtype), factor));
    return apply(n, IR_SUB, apply_with(n, IR_SHR, apply(n, IR_ADD, high, a), places - 1), sign);
}

ptx_reg ptx_divide_by_constant(struct ptx_writer *w, enum ir_opcode opcode, tg_dtype dtype,
                               ptx_reg dividend, ptx_reg divisor)
{
    int bits = ptx_width_of(dtype) == PTX_64 ? 64 : 32;
    bool is_signed = dtype_is_signed(dtype);
    struct integers n = {w, dtype_integer(bits, is_signed), bits};
    wide value = dtype_integer_value(dtype, ptx_definition(w, divisor).bits);
    uint64_t size = (uint64_t)(value < 0 ? -value : value);
    if (opcode == IR_REM && !is_signed && is_power_of_two(size))
        return apply_with(n, IR_AND, dividend, size - 1);
    ptx_reg quotient = (is_signed ? signed_quotient : unsigned_quotient)(n, dividend, size);
    if (opcode == IR_REM)
        return apply(n, IR_SUB, dividend, apply_with(n, IR_MUL, quotient, size));
    return value < 0 ? apply(n, IR_NEG, quotient, 0) : quotient;
}

// The value of a float that is a constant, else NaN.
static double constant_value(struct real r, ptx_reg x)
{
    struct ptx_definition definition = ptx_definition(r.w, x);
    return definition.is_constant ? dtype_decode(r.is_double ? TG_F64 : TG_F32, definition.bits)
                                  : NAN;
}

ptx_reg real_short_quotient(struct real r, bool fast, ptx_reg a, ptx_reg b)
{
    double divisor = constant_value(r, b);
    int exponent;
    bool is_moderate = fabs(divisor) >= 1 / IR_MODERATE && fabs(divisor) <= IR_MODERATE;
    if (is_moderate && (fast || fabs(frexp(divisor, &exponent)) == 0.5))
        return multiply(r, a, number(r, 1 / divisor));
    if (constant_value(r, a) != 1)
        return 0;
    return fast && !r.is_double ? REAL(r, "rcp.approx.ftz", b) : REAL(r, "rcp.rn", b);
}

// div.rn branches for each element, and is slow for a zero. Hopper's f64 is quick, and a quotient
// that is right to 53 bits rounds rightly to 24. The inverse has two parts, so that an exact tie
// stays one; they have one sign, so that an infinity stays one.
ptx_reg ptx_divide_by_common(struct ptx_writer *w, ptx_reg dividend, ptx_reg divisor)
{
    if (!w->module->architecture->has_fast_f64 || ptx_definition(w, divisor).is_constant)
        return ptx_element(w, IR_DIV, TG_F32, TG_F32, false, (ptx_reg[3]){dividend, divisor});
    struct real r = {w, true};
    ptx_reg a = ptx_convert(w, TG_F32, TG_F64, dividend),
            b = ptx_convert(w, TG_F32, TG_F64, divisor);
    ptx_reg high = multiply(r, REAL(r, "rcp.rn", b), number(r, 1 - 0x1p-50));
    ptx_reg missed = REAL(r, "max", fused(r, negate(r, high), b, number(r, 1)), number(r, 0x1p-60));
    ptx_reg low = multiply(r, missed, high);
    return ptx_convert(w, TG_F64, TG_F32, fused(r, a, high, multiply(r, a, low)));
}
