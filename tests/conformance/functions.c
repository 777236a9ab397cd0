// The references that kernels are compared with.
#include "functions.h"

#include <math.h>
#include <string.h>

static double real(struct number number)
{
    return (double)number_value(number);
}

static struct number operate_on_integers(char symbol, integer a, integer b)
{
    switch (symbol) {
    case '+':
        return number_whole((integer)((natural)a + (natural)b));
    case '-':
        return number_whole((integer)((natural)a - (natural)b));
    case '*':
        return number_whole((integer)((natural)a * (natural)b));
    case '/':
        return b ? number_whole(a / b) : number_real(NAN);
    case '%':
        return b ? number_whole(a % b) : number_real(NAN);
    case '&':
        return number_whole(a & b);
    case '|':
        return number_whole(a | b);
    case '^':
        return number_whole(a ^ b);
    case '<':
        return number_whole((integer)((natural)a << (b & 127)));
    default:
        return number_whole(a >> (b & 127));
    }
}

struct number function_operate(const char *symbol, struct number a, struct number b)
{
    bool is_shift = symbol[0] != '=' && symbol[0] == symbol[1];
    if (!is_shift && strchr("<>=!", symbol[0])) {
        long double x = number_value(a), y = number_value(b);
        if (symbol[0] == '!')
            return number_whole(x != y);
        return number_whole((symbol[0] == '<' && x < y) || (symbol[0] == '>' && x > y) ||
                            (symbol[1] == '=' && x == y));
    }
    if (a.is_integer && b.is_integer)
        return operate_on_integers(symbol[0], a.whole, b.whole);
    switch (symbol[0]) {
    case '+':
        return number_real(real(a) + real(b));
    case '-':
        return number_real(real(a) - real(b));
    case '*':
        return number_real(real(a) * real(b));
    case '/':
        return number_real(real(a) / real(b));
    default:
        return number_real(symbol[0] == '%' ? fmod(real(a), real(b)) : NAN);
    }
}

static bool is_below(struct number a, struct number b)
{
    long double x = number_value(a), y = number_value(b);
    return x < y || (x == y && signbit(x) && !signbit(y));
}

static struct number least(const struct number *a)
{
    return isnan(real(a[0])) || is_below(a[0], a[1]) ? a[0] : a[1];
}

static struct number greatest(const struct number *a)
{
    return isnan(real(a[0])) || is_below(a[1], a[0]) ? a[0] : a[1];
}

static struct number magnitude(const struct number *a)
{
    if (!a->is_integer)
        return number_real(fabs(a->real));
    return number_whole(a->whole < 0 ? -a->whole : a->whole);
}

static struct number fused(const struct number *a)
{
    return number_real(fma(real(a[0]), real(a[1]), real(a[2])));
}

static struct number sign_bit(const struct number *a)
{
    return number_whole(signbit(real(*a)) != 0);
}

static tg_dtype type_in(struct number number)
{
    return number.whole >= TG_BOOL && number.whole <= TG_U4 ? (tg_dtype)number.whole : TG_BOOL;
}

static struct number bits(const struct number *a)
{
    return number_whole(tg_dtype_bits(type_in(*a)));
}

static struct number digits(const struct number *a)
{
    return number_whole(type_digits(type_in(*a)));
}

static struct number edge(const struct number *a)
{
    return number_edge(type_in(a[0]), (int)a[1].whole);
}

static struct number encode(const struct number *a)
{
    return number_whole(number_encode(type_in(a[0]), a[1]));
}

static struct number decode(const struct number *a)
{
    return number_decode(type_in(a[0]), (uint64_t)a[1].whole);
}

// philox(seed, counter, word), after Salmon and others, "Parallel random numbers", 2011.
static struct number philox(const struct number *a)
{
    uint32_t key[2] = {(uint32_t)a[0].whole, (uint32_t)(a[0].whole >> 32)};
    uint32_t words[4] = {(uint32_t)a[1].whole, (uint32_t)(a[1].whole >> 32)};
    for (int pass = 0; pass < 10; pass++) {
        uint64_t first = UINT64_C(0xD2511F53) * words[0], second = UINT64_C(0xCD9E8D57) * words[2];
        words[0] = (uint32_t)(second >> 32) ^ words[1] ^ key[0];
        words[1] = (uint32_t)second;
        words[2] = (uint32_t)(first >> 32) ^ words[3] ^ key[1];
        words[3] = (uint32_t)first;
        key[0] += 0x9E3779B9;
        key[1] += 0xBB67AE85;
    }
    return number_whole(words[a[2].whole & 3]);
}

// clang-format off
#define UNARY(name) {#name, 1, NULL, name, NULL}
#define BINARY(name) {#name, 2, NULL, NULL, name}
#define GENERAL(name, arity, function) {name, arity, function, NULL, NULL}

static const struct function functions[] = {
    UNARY(acos), UNARY(acosh), UNARY(asin), UNARY(asinh), UNARY(atan), UNARY(atanh), UNARY(cbrt),
    UNARY(ceil), UNARY(cos), UNARY(cosh), UNARY(erf), UNARY(erfc), UNARY(exp), UNARY(exp2),
    UNARY(expm1), UNARY(floor), UNARY(log), UNARY(log10), UNARY(log1p), UNARY(log2), UNARY(rint),
    UNARY(round), UNARY(sin), UNARY(sinh), UNARY(sqrt), UNARY(tan), UNARY(tanh), UNARY(trunc),
    BINARY(atan2), BINARY(copysign), BINARY(fdim), BINARY(fmax), BINARY(fmin), BINARY(fmod),
    BINARY(hypot), BINARY(pow),
    GENERAL("abs", 1, magnitude), GENERAL("bits", 1, bits), GENERAL("decode", 2, decode),
    GENERAL("digits", 1, digits), GENERAL("edge", 2, edge), GENERAL("encode", 2, encode),
    GENERAL("fma", 3, fused), GENERAL("max", 2, greatest), GENERAL("min", 2, least),
    GENERAL("philox", 3, philox), GENERAL("signbit", 1, sign_bit),
};
// clang-format on

const struct function *function_find(const char *name)
{
    for (size_t i = 0; i < sizeof functions / sizeof *functions; i++)
        if (strcmp(functions[i].name, name) == 0)
            return &functions[i];
    return NULL;
}

struct number function_call(const struct function *function, const struct number *arguments)
{
    if (function->unary)
        return number_real(function->unary(real(arguments[0])));
    if (function->binary)
        return number_real(function->binary(real(arguments[0]), real(arguments[1])));
    return function->general(arguments);
}
