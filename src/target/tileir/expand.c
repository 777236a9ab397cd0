// Rewrites the ops that Tile IR lacks, or defines otherwise, in terms of those that it has.
//
// What it builds keeps to the back end's traits, since no other pass follows.
#include "target/tileir/lower.h"

#include "ir/rewrite.h"

#include <float.h>
#include <math.h>

// No sum of this many products of bytes overflows an i32.
enum { MAX_INTEGER_PRODUCTS = 1 << 15 };

static struct ir_op *operand(const struct ir_rewriter *rewriter, const struct ir_op *old, int index)
{
    return ir_mapped(rewriter, old->operands[index]);
}

static struct ir_op *narrow_mulhi(struct ir_function *f, struct ir_op *a, struct ir_op *b)
{
    tg_dtype dtype = a->type.dtype;
    a = ir_convert(f, a, TG_U32);
    struct ir_op *product = ir_binary(f, IR_MUL, a, ir_convert(f, b, TG_U32));
    return ir_convert(f, ir_binary_with(f, IR_SHR, product, tg_dtype_bits(dtype)), dtype);
}

// The assembler takes the result of its absi to be positive, which the lowest integer's is not.
static struct ir_op *signed_abs(struct ir_function *f, struct ir_op *x)
{
    struct ir_op *sign = ir_binary_with(f, IR_SHR, x, tg_dtype_bits(x->type.dtype) - 1);
    return ir_binary(f, IR_SUB, ir_binary(f, IR_XOR, x, sign), sign);
}

// The hardware's conversion is defined only for finite magnitudes.
static struct ir_op *convert_to_scale(struct ir_function *f, struct ir_op *x)
{
    struct ir_op *magnitude = ir_unary(f, IR_ABS, x);
    return ir_convert(f, ir_binary(f, IR_MIN, magnitude, ir_real(f, TG_F32, FLT_MAX)), TG_F8E8M0);
}

// Tile IR cannot select half bytes. Each value survives the trip through f32.
static struct ir_op *select_half_bytes(struct ir_function *f, struct ir_op *condition,
                                       struct ir_op *a, struct ir_op *b)
{
    a = ir_convert(f, a, TG_F32);
    return ir_convert(f, ir_select(f, condition, a, ir_convert(f, b, TG_F32)), TG_F4E2M1);
}

static struct ir_op *integer_mma(struct ir_function *f, struct ir_op *a, struct ir_op *b,
                                 struct ir_op *sum)
{
    int last = a->type.rank - 1, depth = a->type.shape[last];
    int part = depth < MAX_INTEGER_PRODUCTS ? depth : MAX_INTEGER_PRODUCTS;
    for (int start = 0; start < depth; start += part) {
        struct ir_op *operands[3] = {[2] = sum};
        operands[0] = ir_slice(f, a, last, start, part);
        operands[1] = ir_slice(f, b, last - 1, start, part);
        sum = ir_build(f, IR_MMA, sum->type, NULL, 3, operands);
    }
    return sum;
}

// A row of bytes for each of `type`'s elements, as unsigned integers of that width.
static struct ir_type byte_rows(struct ir_type type)
{
    int size = dtype_size(type.dtype);
    return ir_tile(dtype_integer(8 * size, false), 2,
                   (int32_t[]){(int32_t)ir_element_count(type), size});
}

static struct ir_op *byte_shifts(struct ir_function *f, struct ir_type rows)
{
    return ir_convert(f, ir_binary_with(f, IR_MUL, ir_element_index(f, rows, 1), 8), rows.dtype);
}

static struct ir_op *pack_by_shifts(struct ir_function *f, struct ir_op *x, struct ir_type bytes)
{
    struct ir_type rows = byte_rows(x->type), column = rows;
    column.shape[1] = 1;
    x = ir_reshape(f, ir_bitcast(f, x, rows.dtype), column);
    return ir_reshape(f, ir_convert(f, ir_binary(f, IR_SHR, x, byte_shifts(f, rows)), TG_U8),
                      bytes);
}

static struct ir_op *unpack_by_shifts(struct ir_function *f, struct ir_op *bytes,
                                      struct ir_type type)
{
    struct ir_type rows = byte_rows(type);
    struct ir_op *x = ir_convert(f, ir_reshape(f, bytes, rows), rows.dtype);
    x = ir_combine(f, IR_REDUCE, ir_binary(f, IR_SHL, x, byte_shifts(f, rows)), 1, IR_OR);
    return ir_bitcast(f, ir_reshape(f, x, type), type.dtype);
}

static bool is_commutative(enum ir_opcode opcode)
{
    return opcode == IR_ADD || opcode == IR_MUL || opcode == IR_AND || opcode == IR_OR ||
           opcode == IR_XOR || opcode == IR_MIN || opcode == IR_MAX || opcode == IR_FMIN ||
           opcode == IR_FMAX;
}

// A step of a butterfly network, as slices; or NULL. tileiras 13.5 takes half a minute over a chain
// of thirty such reduces.
static struct ir_op *reduce_pair(struct ir_rewriter *rewriter, const struct ir_op *old)
{
    const struct ir_op *yield = old->regions[0]->yields[0];
    int axis = old->attributes.index;
    if (old->operands[0]->type.shape[axis] != 2 ||
        (yield->opcode != IR_ARGUMENT && !is_commutative(ir_combiner(old))))
        return NULL;
    struct ir_op *halves[2];
    for (int k = 0; k < 2; k++)
        halves[k] = ir_slice(rewriter->f, operand(rewriter, old, 0), axis, k, 1);
    return yield->opcode == IR_ARGUMENT
               ? halves[yield->attributes.index]
               : ir_binary(rewriter->f, ir_combiner(old), halves[0], halves[1]);
}

// Tile IR's reduce takes the elements in any order, so where that may matter this takes the last
// element of a scan. Bools are combined as integers.
static struct ir_op *combine(struct ir_rewriter *rewriter, const struct ir_op *old)
{
    struct ir_function *f = rewriter->f;
    const struct ir_region *old_body = old->regions[0];
    tg_dtype dtype = old->type.dtype, held = dtype == TG_BOOL ? TG_I32 : dtype;
    enum ir_opcode opcode = is_commutative(ir_combiner(old)) ? old->opcode : IR_SCAN;
    int axis = old->attributes.index;
    struct ir_op *pair = old->opcode == IR_REDUCE ? reduce_pair(rewriter, old) : NULL;
    if (pair)
        return pair;

    struct ir_op *x = ir_convert(f, operand(rewriter, old, 0), held);
    struct ir_op *op = ir_begin_combine(f, opcode, x, axis, old->attributes.bits);
    struct ir_region *body = op->regions[0];
    for (int i = 0; i < 2; i++)
        rewriter->values[old_body->arguments[i]->id] = ir_convert(f, body->arguments[i], dtype);
    ir_rewrite_region(rewriter, old_body);
    ir_yield(f, body, ir_convert(f, ir_mapped(rewriter, old_body->yields[0]), held));
    ir_end(f, op);
    if (opcode != old->opcode)
        op = ir_slice(f, op, axis, x->type.shape[axis] - 1, 1);
    // Each thread reduces in its own order, which the payload of an f64 NaN shows. All must agree.
    if (opcode == IR_REDUCE && dtype == TG_F64)
        op = ir_select(f, ir_binary(f, IR_EQ, op, op), op, ir_real(f, dtype, NAN));
    return ir_convert(f, op, dtype);
}

// NULL for an op that stays as it is.
static struct ir_op *expansion(struct ir_rewriter *rewriter, const struct ir_op *old)
{
    const struct toolchain *toolchain = rewriter->context;
    struct ir_function *f = rewriter->f;
    if (old->operand_count == 0)
        return NULL;
    struct ir_op *a = operand(rewriter, old, 0);
    struct ir_op *b = old->operand_count > 1 ? operand(rewriter, old, 1) : a;
    tg_dtype dtype = old->type.dtype;
    bool has_pack = toolchain->format_version >= FORMAT_13_3;
    switch (old->opcode) {
    case IR_ABS:
        return dtype_is_float(dtype) ? NULL : dtype_is_signed(dtype) ? signed_abs(f, a) : a;
    case IR_ERF:
        return tileir_erf(f, a);
    case IR_ERFC:
        return tileir_erfc(f, a);
    case IR_MULHI:
        return dtype_size(dtype) < 4 ? narrow_mulhi(f, a, b) : NULL;
    case IR_CONVERT:
        return dtype == TG_F8E8M0 ? convert_to_scale(f, a) : NULL;
    case IR_SELECT:
        return dtype == TG_F4E2M1 ? select_half_bytes(f, a, b, operand(rewriter, old, 2)) : NULL;
    case IR_PACK:
        return has_pack ? NULL : pack_by_shifts(f, a, old->type);
    case IR_UNPACK:
        return has_pack ? NULL : unpack_by_shifts(f, a, old->type);
    case IR_MMA:
        return dtype == TG_I32 ? integer_mma(f, a, b, operand(rewriter, old, 2)) : NULL;
    case IR_REDUCE:
    case IR_SCAN:
        return combine(rewriter, old);
    default:
        return NULL;
    }
}

static struct ir_op *expand_op(struct ir_rewriter *rewriter, const struct ir_op *old)
{
    rewriter->f->ignore_context = true; // or it could drop the guards of ir_define_arithmetic
    struct ir_op *replacement = expansion(rewriter, old);
    return replacement ? replacement : ir_copy(rewriter, old);
}

static void find_half_byte(struct ir_op *op, void *found)
{
    if (op->type.dtype == TG_F4E2M1 && ir_element_count(op->type) == 1)
        *(bool *)found = true;
}

struct ir_function *tileir_expand(const struct toolchain *toolchain, const struct ir_function *f)
{
    // A Tile IR tile is whole bytes, so a function with a lone f4e2m1 does without that type.
    bool has_half_byte = false;
    ir_walk(f->body, find_half_byte, &has_half_byte);
    if (has_half_byte) {
        struct ir_traits traits = toolchain->traits;
        traits.dtypes &= ~DTYPE_BIT(TG_F4E2M1);
        traits.scaled_mma = false;
        f = ir_define_arithmetic(ir_emulate_types(f, &traits));
    }
    struct ir_rewriter rewriter = {.rewrite = expand_op, .context = (void *)toolchain};
    return tileir_shield_sliced_loads(ir_rewrite(&rewriter, tileir_read_atomics_once(f)));
}
