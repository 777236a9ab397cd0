// The generator's own arithmetic: addresses, masks, and functions of the thread's number.
#include "target/ptx/generator.h"

static ptx_reg binary(struct ptx_writer *w, enum ir_opcode opcode, tg_dtype dtype, ptx_reg a,
                      ptx_reg b)
{
    tg_dtype to = ir_opcodes[opcode].form == IR_FORM_COMPARE ? TG_BOOL : dtype;
    return ptx_lane(w, opcode, dtype, to, false, (ptx_reg[3]){a, b});
}

ptx_reg ptx_u32(struct ptx_writer *w, enum ir_opcode opcode, ptx_reg a, ptx_reg b)
{
    return binary(w, opcode, TG_U32, a, b);
}

ptx_reg ptx_u32_with(struct ptx_writer *w, enum ir_opcode opcode, ptx_reg a, int64_t b)
{
    return ptx_u32(w, opcode, a, ptx_int(w, b));
}

ptx_reg ptx_i64(struct ptx_writer *w, enum ir_opcode opcode, ptx_reg a, ptx_reg b)
{
    return binary(w, opcode, TG_I64, a, b);
}

ptx_reg ptx_i64_with(struct ptx_writer *w, enum ir_opcode opcode, ptx_reg a, int64_t b)
{
    return ptx_i64(w, opcode, a, ptx_constant(w, PTX_64, (uint64_t)b));
}

ptx_reg ptx_true(struct ptx_writer *w)
{
    return ptx_constant(w, PTX_PREDICATE, 1);
}

ptx_reg ptx_both(struct ptx_writer *w, ptx_reg a, ptx_reg b)
{
    return binary(w, IR_AND, TG_BOOL, a, b);
}

ptx_reg ptx_not(struct ptx_writer *w, ptx_reg a)
{
    return binary(w, IR_XOR, TG_BOOL, a, ptx_true(w));
}

ptx_reg ptx_special(struct ptx_writer *w, const char *name)
{
    ptx_reg value = ptx_variable(w, PTX_32);
    ptx_define(w, 0, "mov.u32 =, ~", value, name);
    return value;
}

static ptx_reg thread_for(const struct generator *g, uint32_t mask)
{
    return mask % (1U << WARP_BITS) ? g->thread : g->warp_thread;
}

// Bits that move equally far are masked and shifted together.
ptx_reg ptx_thread_sum(struct generator *g, const int32_t *weights)
{
    uint32_t masks[MAX_THREAD_BITS + 32] = {0}, all = 0;
    for (int bit = 0; bit < g->thread_bits; bit++)
        for (uint32_t rest = (uint32_t)weights[bit]; rest; rest &= rest - 1) {
            masks[MAX_THREAD_BITS + bits_of(rest) - bit] |= 1U << bit;
            all |= 1U << bit;
        }
    ptx_reg sum = ptx_int(g->w, 0);
    for (int shift = -MAX_THREAD_BITS; shift < 32; shift++) {
        uint32_t mask = masks[MAX_THREAD_BITS + shift];
        if (!mask)
            continue;
        ptx_reg term = ptx_u32_with(g->w, IR_AND, thread_for(g, all), mask);
        if (shift)
            term =
                ptx_u32_with(g->w, shift < 0 ? IR_SHR : IR_SHL, term, shift < 0 ? -shift : shift);
        sum = ptx_equals(g->w, sum, 0) ? term : ptx_u32(g->w, IR_XOR, sum, term);
    }
    return sum;
}

ptx_reg ptx_thread_index(struct generator *g, struct layout layout, struct ir_type type, int axis)
{
    int32_t weights[MAX_THREAD_BITS] = {0};
    for (int bit = 0; bit < MAX_THREAD_BITS; bit++)
        if (layout.threads[bit] != NO_BIT)
            weights[bit] = axis_index(type, axis, 1U << layout.threads[bit]);
    return ptx_thread_sum(g, weights);
}

ptx_reg ptx_thread_is(struct generator *g, uint32_t mask, uint32_t bits)
{
    if (!mask)
        return ptx_true(g->w);
    return ptx_u32_with(g->w, IR_EQ, ptx_u32_with(g->w, IR_AND, thread_for(g, mask), mask), bits);
}

ptx_reg ptx_thread_holds(struct generator *g, struct layout layout, uint32_t mask, uint32_t lane)
{
    uint32_t thread_mask = 0, thread = 0;
    for (int bit = 0; bit < MAX_THREAD_BITS; bit++)
        if (layout.threads[bit] != NO_BIT && mask >> layout.threads[bit] & 1) {
            thread_mask |= 1U << bit;
            thread |= (lane >> layout.threads[bit] & 1) << bit;
        }
    return ptx_thread_is(g, thread_mask, thread);
}

uint32_t ptx_copy_bits(const struct generator *g, struct layout layout)
{
    uint32_t mask = 0;
    for (int bit = 0; bit < g->thread_bits; bit++)
        mask |= (uint32_t)(layout.threads[bit] == NO_BIT) << bit;
    return mask;
}

ptx_reg ptx_is_owner(struct generator *g, struct layout layout)
{
    return ptx_thread_is(g, ptx_copy_bits(g, layout), 0);
}
