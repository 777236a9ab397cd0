// Instructions on integers, bits and predicates.
#include "machine.h"

__extension__ typedef __int128 wide;
__extension__ typedef unsigned __int128 unsigned_wide;

// An operand's value, extended to 64 bits; and a number that is ordered as that value is.
#define VALUE(x) ((((x)&in->mask) ^ in->sign_bit) - in->sign_bit)
#define RANK(x) (((x)&in->mask) ^ in->sign_bit)
#define WIDTH type_bits(in->types[0])

uint32_t true_lanes(const uint64_t *predicate)
{
    uint64_t mask = 0;
    for (uint64_t lane = 0; lane < LANES; lane++)
        mask |= (predicate[lane] & 1) << lane;
    return (uint32_t)mask;
}

static wide exact(const struct instruction *in, uint64_t x)
{
    return in->sign_bit ? (wide)(int64_t)VALUE(x) : (wide)VALUE(x);
}

static uint64_t high_product(const struct instruction *in, uint64_t a, uint64_t b)
{
    return (uint64_t)((unsigned_wide)exact(in, a) * (unsigned_wide)exact(in, b) >> WIDTH);
}

static uint64_t shift_right(const struct instruction *in, uint64_t a, uint32_t count)
{
    uint64_t fill = a & in->sign_bit ? UINT64_MAX : 0;
    return (count < 64 ? (VALUE(a) ^ fill) >> count : 0) ^ fill;
}

static uint64_t funnel(const struct instruction *in, uint64_t a, uint64_t b, uint32_t count,
                       bool is_left)
{
    count = HAS(in, WRAP) ? count & 31 : count < 32 ? count : 32;
    uint64_t both = b << 32 | (uint32_t)a;
    return is_left ? both << count >> 32 : both >> count;
}

static uint64_t permute_bytes(uint64_t a, uint64_t b, uint64_t selectors)
{
    uint64_t both = b << 32 | (uint32_t)a, result = 0;
    for (int i = 0; i < 4; i++, selectors >>= 4) {
        uint64_t byte = both >> (selectors & 7) * 8 & 0xff;
        result |= (selectors & 8 ? (byte >> 7) * 0xff : byte) << 8 * i;
    }
    return result;
}

static uint64_t extract_field(const struct instruction *in, uint64_t a, int start, int length)
{
    int last = start + length - 1 < WIDTH ? start + length - 1 : WIDTH - 1;
    bool is_negative = in->sign_bit && length > 0 && (a >> last & 1);
    uint64_t kept = start < WIDTH ? low_bits(last + 1 - start) : 0;
    return (kept ? a >> start & kept : 0) | (is_negative ? ~kept : 0);
}

static uint64_t insert_field(uint64_t field, uint64_t into, int start, int length)
{
    return start < 64 ? (into & ~(low_bits(length) << start)) | (field & low_bits(length)) << start
                      : into;
}

static uint64_t look_up(uint64_t a, uint64_t b, uint64_t c, uint64_t table)
{
    uint64_t result = 0;
    for (int i = 0; i < 8; i++)
        result |= (i & 4 ? a : ~a) & (i & 2 ? b : ~b) & (i & 1 ? c : ~c) & (0 - (table >> i & 1));
    return result;
}

static int significant_bits(uint64_t a)
{
    return a ? 64 - __builtin_clzll(a) : 0;
}

static int find_bit(const struct instruction *in, uint64_t a)
{
    int place = significant_bits((a & in->sign_bit ? ~a : a) & in->mask) - 1;
    return HAS(in, SHIFT_AMOUNT) && place >= 0 ? WIDTH - 1 - place : place;
}

static uint64_t reverse_bits(uint64_t a, int width)
{
    uint64_t result = 0;
    for (int i = 0; i < width; i++)
        result = result << 1 | (a >> i & 1);
    return result;
}

LANEWISE(copy, a)
LANEWISE(add, a + b)
LANEWISE(subtract, a - b)
LANEWISE(multiply, VALUE(a) * VALUE(b))
LANEWISE(multiply_add, VALUE(a) * VALUE(b) + c)
LANEWISE(multiply_high, high_product(in, a, b))
LANEWISE(multiply_add_high, high_product(in, a, b) + c)
// Division by zero gives an unspecified value, here one that no test expects.
LANEWISE(divide, VALUE(b) ? exact(in, a) / exact(in, b) : 0x5bad5bad)
LANEWISE(remainder_of, VALUE(b) ? exact(in, a) % exact(in, b) : 0x5bad5bad)
LANEWISE(negate, 0 - a)
LANEWISE(absolute, a & in->sign_bit ? 0 - a : a)
LANEWISE(minimum, RANK(a) < RANK(b) ? a : b)
LANEWISE(maximum, RANK(a) > RANK(b) ? a : b)
LANEWISE(bit_and, a &b)
LANEWISE(bit_or, a | b)
LANEWISE(bit_xor, a ^ b)
LANEWISE(bit_not, ~a)
LANEWISE(logical_not, (a & in->mask) == 0)
LANEWISE(shl, (uint32_t)b < 64 ? a << (b & 63) : 0)
LANEWISE(shr, shift_right(in, a, (uint32_t)b))
LANEWISE(funnel_left, funnel(in, a, b, (uint32_t)c, true))
LANEWISE(funnel_right, funnel(in, a, b, (uint32_t)c, false))
LANEWISE(selp, (c & 1) != in->operands[3].is_negated ? a : b)
LANEWISE(prmt, permute_bytes(a, b, c))
LANEWISE(bfe, extract_field(in, a, b & 0xff, c & 0xff))
LANEWISE(bfi, insert_field(a, b, c & 0xff, d & 0xff))
LANEWISE(lop3, look_up(a, b, c, d))
LANEWISE(popc, __builtin_popcountll(a & in->mask))
LANEWISE(clz, WIDTH - significant_bits(a & in->mask))
LANEWISE(bfind, find_bit(in, a))
LANEWISE(brev, reverse_bits(a, WIDTH))

static void move(struct warp *warp, const struct instruction *in)
{
    int parts = in->operands[0].count * in->operands[1].count, bits = WIDTH / parts;
    if (parts == 1) {
        copy(warp, in);
        return;
    }
    lanes whole = {0}, part;
    for (int i = 0; i < in->operands[1].count; i++)
        for (int lane = 0; lane < LANES; lane++)
            whole[lane] |= (element(warp, in, 1, i)[lane] & low_bits(WIDTH / in->operands[1].count))
                           << i * bits;
    for (int i = 0; i < in->operands[0].count; i++) {
        for (int lane = 0; lane < LANES; lane++)
            part[lane] = whole[lane] >> i * bits & low_bits(WIDTH / in->operands[0].count);
        set_lanes(warp, element(warp, in, 0, i), part);
    }
}

// add, sub and mad, with a carry in if a 'c' ends their name, and out if they have .cc.
static void carry(struct warp *warp, const struct instruction *in, bool subtracts, bool multiplies,
                  bool takes_carry)
{
    EACH_LANE (lane, warp->mask) {
        uint64_t a = operand(warp, in, 1)[lane], b = operand(warp, in, 2)[lane];
        if (multiplies) {
            a = HAS(in, HI) ? high_product(in, a, b) : a * b;
            b = operand(warp, in, 3)[lane];
        }
        wide other = (wide)(b & in->mask) + (takes_carry && (warp->carries >> lane & 1));
        wide result = (wide)(a & in->mask) + (subtracts ? -other : other);
        operand(warp, in, 0)[lane] = (uint64_t)result & in->mask;
        if (HAS(in, CARRY))
            warp->carries = (warp->carries & ~(1U << lane)) |
                            (uint32_t)(result < 0 || result > in->mask) << lane;
    }
}

VARIANT(add_cc, carry, false, false, false)
VARIANT(addc, carry, false, false, true)
VARIANT(sub_cc, carry, true, false, false)
VARIANT(subc, carry, true, false, true)
VARIANT(mad_cc, carry, false, true, false)
VARIANT(madc, carry, false, true, true)

void set_predicates(struct warp *warp, const struct instruction *in, lanes holds)
{
    if (in->operand_count == 3 && in->operands[0].count == 1) {
        set_lanes(warp, operand(warp, in, 0), holds);
        return;
    }
    EACH_LANE (lane, warp->mask) {
        uint64_t other = in->operand_count > 3
                             ? (operand(warp, in, 3)[lane] & 1) ^ in->operands[3].is_negated
                             : 0;
        for (int i = 0; i < in->operands[0].count; i++) {
            uint64_t own = holds[lane] ^ (uint64_t)i;
            element(warp, in, 0, i)[lane] = HAS(in, AND)   ? own & other
                                            : HAS(in, XOR) ? own ^ other
                                                           : own | other;
        }
    }
}

static void compare(struct warp *warp, const struct instruction *in)
{
    const uint64_t *a = operand(warp, in, 1), *b = operand(warp, in, 2);
    uint64_t less = in->comparison & 1, equal = in->comparison >> 1 & 1,
             greater = in->comparison >> 2 & 1;
    lanes holds;
    for (int lane = 0; lane < LANES; lane++)
        holds[lane] = RANK(a[lane]) < RANK(b[lane])    ? less
                      : RANK(a[lane]) == RANK(b[lane]) ? equal
                                                       : greater;
    set_predicates(warp, in, holds);
}

#define INTEGER(name, run, operands, needs)                                                \
    {                                                                                      \
        name, run, operands, INTEGER_TYPES, needs, .lacks = MODIFIER(SAT) | MODIFIER(RELU) \
    }

const struct opcode integer_opcodes[] = {
    {"mov", move, .operands = 2},
    {"selp", selp, .operands = 4},
    INTEGER("add", add_cc, 3, MODIFIER(CARRY)),
    INTEGER("sub", sub_cc, 3, MODIFIER(CARRY)),
    INTEGER("mad", mad_cc, 4, MODIFIER(CARRY)),
    INTEGER("addc", addc, 3, 0),
    INTEGER("subc", subc, 3, 0),
    INTEGER("madc", madc, 4, 0),
    INTEGER("add", add, 3, 0),
    INTEGER("sub", subtract, 3, 0),
    INTEGER("mul", multiply, 3, MODIFIER(LO)),
    INTEGER("mul", multiply, 3, MODIFIER(WIDE)),
    INTEGER("mul", multiply_high, 3, MODIFIER(HI)),
    INTEGER("mad", multiply_add, 4, MODIFIER(LO)),
    INTEGER("mad", multiply_add, 4, MODIFIER(WIDE)),
    INTEGER("mad", multiply_add_high, 4, MODIFIER(HI)),
    INTEGER("div", divide, 3, 0),
    INTEGER("rem", remainder_of, 3, 0),
    INTEGER("neg", negate, 2, 0),
    INTEGER("abs", absolute, 2, 0),
    INTEGER("min", minimum, 3, 0),
    INTEGER("max", maximum, 3, 0),
    INTEGER("and", bit_and, 3, 0),
    INTEGER("or", bit_or, 3, 0),
    INTEGER("xor", bit_xor, 3, 0),
    INTEGER("not", bit_not, 2, 0),
    INTEGER("cnot", logical_not, 2, 0),
    INTEGER("shl", shl, 3, 0),
    INTEGER("shr", shr, 3, 0),
    INTEGER("shf.l", funnel_left, 4, 0),
    INTEGER("shf.r", funnel_right, 4, 0),
    INTEGER("prmt", prmt, 4, 0),
    INTEGER("bfe", bfe, 4, 0),
    INTEGER("bfi", bfi, 5, 0),
    INTEGER("lop3", lop3, 5, 0),
    INTEGER("popc", popc, 2, 0),
    INTEGER("clz", clz, 2, 0),
    INTEGER("bfind", bfind, 2, 0),
    INTEGER("brev", brev, 2, 0),
    INTEGER("setp", compare, 3, 0),
    {0},
};
