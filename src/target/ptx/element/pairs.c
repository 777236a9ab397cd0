// Arithmetic on f16 and bf16 two at a time.
//
// The language computes these types in f32 and rounds back. For a sum, a difference or a product of
// two such values, that is what one rounding gives, so the packed instructions give the same bits.
#include "target/ptx/element/fields.h"

#include <string.h>

ptx_reg ptx_constant_halves(struct ptx_writer *w, tg_dtype dtype, double value)
{
    return ptx_constant(w, PTX_32, dtype_encode(dtype, value) * 0x10001);
}

static const char *fma_name(tg_dtype dtype)
{
    return dtype == TG_F16 ? "fma.rn.f16x2" : "fma.rn.bf16x2";
}

ptx_reg ptx_fuse_halves(struct ptx_writer *w, tg_dtype dtype, ptx_reg a, ptx_reg b, ptx_reg c)
{
    return PTX(w, PTX_32, fma_name(dtype), a, b, c);
}

static struct field field_behind(struct ptx_writer *w, ptx_reg single)
{
    ptx_reg integer = ptx_operand_of(w, single, "cvt.rn.f32.s32");
    return integer ? ptx_field_of(w, integer) : (struct field){0};
}

// Two singles that the type holds exactly, as a word of it; or 0.
static ptx_reg exact_pair(struct ptx_writer *w, tg_dtype dtype, const ptx_reg *singles)
{
    ptx_reg halves[] = {ptx_half_behind(w, dtype, singles[0]),
                        ptx_half_behind(w, dtype, singles[1])};
    if (halves[0] && halves[1])
        return ptx_pack_word(w, dtype, halves);
    return ptx_fields_as_halves(
        w, dtype, (struct field[]){field_behind(w, singles[0]), field_behind(w, singles[1])});
}

static bool are_halves_of_one_word(struct ptx_writer *w, tg_dtype dtype, ptx_reg low, ptx_reg high)
{
    ptx_reg halves[] = {ptx_half_behind(w, dtype, low), ptx_half_behind(w, dtype, high)};
    return halves[0] && halves[1] && low != high && ptx_word_behind(w, dtype, halves);
}

bool ptx_were_paired(struct ptx_writer *w, tg_dtype dtype, const ptx_reg *singles)
{
    struct ptx_definition low = ptx_definition(w, singles[0]), high = ptx_definition(w, singles[1]);
    for (int k = 0; k < 2; k++)
        if (low.operands[k] && high.operands[k] &&
            are_halves_of_one_word(w, dtype, low.operands[k], high.operands[k]))
            return true;
    return false;
}

// The opcodes without a rounding mode are those of fast_math, which may contract.
static ptx_reg add_pairs(struct ptx_writer *w, tg_dtype dtype, ptx_reg a, ptx_reg b, bool contracts)
{
    for (int k = 0; k < 2 && contracts; k++) {
        struct ptx_definition term = ptx_definition(w, k ? b : a);
        if (ptx_operand_of(w, k ? b : a, fma_name(dtype)) &&
            term.operands[2] == ptx_constant_halves(w, dtype, -0.0))
            return ptx_fuse_halves(w, dtype, term.operands[0], term.operands[1], k ? a : b);
    }
    return ptx_fuse_halves(w, dtype, a, ptx_constant_halves(w, dtype, 1), b);
}

ptx_reg ptx_narrow_pair(struct ptx_writer *w, tg_dtype dtype, const ptx_reg *singles)
{
    ptx_reg word = exact_pair(w, dtype, singles), x[2];
    struct ptx_definition low = ptx_definition(w, singles[0]), high = ptx_definition(w, singles[1]);
    if (word || !low.opcode || low.opcode != high.opcode)
        return word;
    static const char *const opcodes[] = {"add.rn.f32", "add.f32",    "sub.rn.f32",
                                          "sub.f32",    "mul.rn.f32", "mul.f32"};
    int which = 0;
    while (which < 6 && strcmp(low.opcode, opcodes[which]) != 0)
        which++;
    for (int k = 0; k < 2; k++)
        if (which == 6 ||
            !(x[k] = exact_pair(w, dtype, (ptx_reg[]){low.operands[k], high.operands[k]})))
            return 0;
    if (which < 2)
        return add_pairs(w, dtype, x[0], x[1], which == 1);
    return which < 4 ? ptx_fuse_halves(w, dtype, x[1], ptx_constant_halves(w, dtype, -1), x[0])
                     : ptx_fuse_halves(w, dtype, x[0], x[1], ptx_constant_halves(w, dtype, -0.0));
}

// A mask along one axis has few distinct conditions, so its words share their selectors.
ptx_reg ptx_select_packed(struct ptx_writer *w, int bits, const ptx_reg *conditions, ptx_reg a,
                          ptx_reg b)
{
    enum { ALL_OF_A = 0x3210, ALL_OF_B = 0x7654 };
    ptx_reg selector = 0;
    bool is_uniform = true;
    for (int i = 0, width = bits / 2; i < 32 / bits; i++) {
        int own = ((1 << width) - 1) << width * i;
        is_uniform &= conditions[i] == conditions[0];
        ptx_reg part =
            ptx_select(w, conditions[i], ptx_int(w, ALL_OF_A & own), ptx_int(w, ALL_OF_B & own));
        selector = i ? PTX(w, PTX_32, "or.b32", selector, part) : part;
    }
    return is_uniform ? ptx_select(w, conditions[0], a, b)
                      : PTX(w, PTX_32, "prmt.b32", a, b, selector);
}
