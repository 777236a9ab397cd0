// The meaning of each element-wise op, on one element.
#include "ir/ir.h"

#include <math.h>

static uint64_t evaluate_shift(enum ir_opcode opcode, tg_dtype dtype, wide a, uint64_t count)
{
    if (count >= (uint64_t)tg_dtype_bits(dtype))
        return opcode == IR_SHR && a < 0 ? dtype_wrap(dtype, -1) : 0;
    if (opcode == IR_SHL)
        return dtype_wrap(dtype, (uint64_t)a << count);
    return dtype_wrap(dtype, a < 0 ? ~(~a >> count) : a >> count);
}

static uint64_t evaluate_integer(enum ir_opcode opcode, tg_dtype dtype, const uint64_t *bits)
{
    __extension__ typedef unsigned __int128 unsigned_wide;
    wide a = dtype_integer_value(dtype, bits[0]);
    uint64_t second = ir_opcodes[opcode].operand_count > 1 ? bits[1] : 0;
    wide b = dtype_integer_value(dtype, second);
    switch (opcode) {
    case IR_ADD:
        return dtype_wrap(dtype, a + b);
    case IR_SUB:
        return dtype_wrap(dtype, a - b);
    case IR_MUL:
        return dtype_wrap(dtype, (wide)(uint64_t)(bits[0] * second));
    case IR_DIV:
        return dtype_wrap(dtype, b ? a / b : 0);
    case IR_REM:
        return dtype_wrap(dtype, b ? a % b : a);
    case IR_NEG:
        return dtype_wrap(dtype, -a);
    case IR_ABS:
        return dtype_wrap(dtype, a < 0 ? -a : a);
    case IR_AND:
        return bits[0] & second;
    case IR_OR:
        return bits[0] | second;
    case IR_XOR:
        return bits[0] ^ second;
    case IR_SHL:
    case IR_SHR:
        return evaluate_shift(opcode, dtype, a, second);
    case IR_MULHI:
        return (uint64_t)((unsigned_wide)bits[0] * second >> tg_dtype_bits(dtype));
    case IR_MIN:
        return a < b ? bits[0] : second;
    case IR_MAX:
        return a > b ? bits[0] : second;
    case IR_EQ:
        return a == b;
    case IR_NE:
        return a != b;
    case IR_LT:
        return a < b;
    case IR_LE:
        return a <= b;
    default:
        return bits[0];
    }
}

static double extreme(double a, double b, bool wants_greater, bool ignores_nan)
{
    if (isnan(a) || isnan(b))
        return ignores_nan ? (isnan(a) ? b : a) : NAN;
    bool is_less = a < b || (a == b && signbit(a));
    return is_less == wants_greater ? b : a;
}

// Rounding a double's +, -, *, / or square root to f32 gives what f32's own would. fma is apart.
static double evaluate_real(enum ir_opcode opcode, bool is_single, const double *x)
{
    switch (opcode) {
    case IR_ADD:
        return x[0] + x[1];
    case IR_SUB:
        return x[0] - x[1];
    case IR_MUL:
        return x[0] * x[1];
    case IR_DIV:
        return x[0] / x[1];
    case IR_REM:
        return fmod(x[0], x[1]);
    case IR_NEG:
        return -x[0];
    case IR_ABS:
        return fabs(x[0]);
    case IR_MIN:
        return extreme(x[0], x[1], false, false);
    case IR_MAX:
        return extreme(x[0], x[1], true, false);
    case IR_FMIN:
        return extreme(x[0], x[1], false, true);
    case IR_FMAX:
        return extreme(x[0], x[1], true, true);
    case IR_FMA:
        return is_single ? fmaf((float)x[0], (float)x[1], (float)x[2]) : fma(x[0], x[1], x[2]);
    case IR_FLOOR:
        return floor(x[0]);
    case IR_CEIL:
        return ceil(x[0]);
    case IR_SQRT:
        return sqrt(x[0]);
    case IR_RSQRT:
        return 1 / sqrt(x[0]);
    case IR_EXP:
        return exp(x[0]);
    case IR_EXP2:
        return exp2(x[0]);
    case IR_LOG:
        return log(x[0]);
    case IR_LOG2:
        return log2(x[0]);
    case IR_SIN:
        return sin(x[0]);
    case IR_COS:
        return cos(x[0]);
    case IR_TAN:
        return tan(x[0]);
    case IR_SINH:
        return sinh(x[0]);
    case IR_COSH:
        return cosh(x[0]);
    case IR_TANH:
        return tanh(x[0]);
    case IR_ERF:
        return erf(x[0]);
    case IR_ERFC:
        return erfc(x[0]);
    case IR_POW:
        return pow(x[0], x[1]);
    case IR_ATAN2:
        return atan2(x[0], x[1]);
    case IR_EQ:
        return x[0] == x[1];
    case IR_NE:
        return x[0] != x[1];
    case IR_LT:
        return x[0] < x[1];
    case IR_LE:
        return x[0] <= x[1];
    default:
        return x[0];
    }
}

uint64_t ir_evaluate(enum ir_opcode opcode, tg_dtype from, tg_dtype to, const uint64_t *operands)
{
    if (opcode == IR_SELECT)
        return operands[0] ? operands[1] : operands[2];
    if (opcode == IR_CONVERT)
        return dtype_convert(from, to, operands[0]);
    if (opcode == IR_BITCAST || opcode == IR_KNOWN)
        return operands[0];
    if (!dtype_is_float(from))
        return evaluate_integer(opcode, from, operands);

    double values[3] = {0};
    for (int k = 0; k < ir_opcodes[opcode].operand_count; k++)
        values[k] = dtype_decode(from, operands[k]);
    return dtype_encode(to, evaluate_real(opcode, from == TG_F32, values));
}
