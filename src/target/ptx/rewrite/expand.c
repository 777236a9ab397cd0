// Rewrites the ops that the GPU IR lacks. What it builds keeps to the back end's traits.
#include "ir/pad_tiles.h"
#include "target/ptx/choose/choices.h"
#include "target/ptx/rewrite/rewrite.h"

// A row for each element, with the places of its bytes.
static struct ir_op *byte_shifts(struct ir_function *f, struct ir_type elements, tg_dtype word)
{
    struct ir_type rows =
        ir_tile(word, 2, (int32_t[]){(int32_t)ir_element_count(elements), dtype_size(word)});
    return ir_convert(f, ir_binary_with(f, IR_MUL, ir_element_index(f, rows, 1), 8), word);
}

static struct ir_op *pack(struct ir_function *f, struct ir_op *tile, struct ir_type bytes)
{
    tg_dtype word = dtype_integer(8 * dtype_size(tile->type.dtype), false);
    struct ir_op *shifts = byte_shifts(f, tile->type, word);
    struct ir_type column = ir_tile(word, 2, (int32_t[]){shifts->type.shape[0], 1});
    struct ir_op *words = ir_reshape(f, ir_bitcast(f, tile, word), column);
    return ir_reshape(f, ir_convert(f, ir_binary(f, IR_SHR, words, shifts), TG_U8), bytes);
}

static struct ir_op *unpack(struct ir_function *f, struct ir_op *bytes, struct ir_type type)
{
    tg_dtype word = dtype_integer(8 * dtype_size(type.dtype), false);
    struct ir_op *shifts = byte_shifts(f, type, word);
    struct ir_op *parts =
        ir_binary(f, IR_SHL, ir_convert(f, ir_reshape(f, bytes, shifts->type), word), shifts);
    return ir_bitcast(f, ir_reshape(f, ir_combine(f, IR_REDUCE, parts, 1, IR_OR), type),
                      type.dtype);
}

static struct ir_op *half_of(struct ir_function *f, struct ir_op *tile, int axis, int which)
{
    int size = tile->type.shape[axis] / 2;
    return ir_slice(f, tile, axis, which * size, size);
}

// Halves a product, along its longest axis, until its operands fit in shared memory.
static struct ir_op *multiply(struct ir_function *f, const struct ir_attributes *attributes,
                              struct ir_op *const *x, int room)
{
    struct ir_type a = x[0]->type, sum = x[2]->type;
    struct ir_op draft = {.type = sum, .operands = (struct ir_op **)x};
    int size = product_instruction(&draft, false, false) == USES_FMA ? dtype_size(sum.dtype)
               : dtype_is_float(a.dtype) && dtype_size(a.dtype) == 1 ? dtype_size(TG_F16)
                                                                     : dtype_size(a.dtype);
    if ((ir_element_count(a) + ir_element_count(x[1]->type)) * size <= room)
        return ir_build(f, IR_MMA, sum, attributes, 3, x);

    int rows = a.rank - 2, columns = a.rank - 1, depth = a.shape[columns];
    int axis = sum.shape[rows] > sum.shape[columns] ? rows : columns;
    bool is_by_depth = depth * size > STEP_BYTES && 4 * depth >= sum.shape[axis];
    if (a.rank == 3 && a.shape[0] > 1) {
        axis = 0;
        is_by_depth = false;
    }
    struct ir_op *halves[2] = {x[2]};
    struct ir_attributes padded = {.fast = attributes->fast};
    for (int i = 0; i < 2; i++) {
        struct ir_op *part[3] = {is_by_depth       ? half_of(f, x[0], columns, i)
                                 : axis == columns ? x[0]
                                                   : half_of(f, x[0], axis, i)};
        part[1] = is_by_depth    ? half_of(f, x[1], rows, i)
                  : axis == rows ? x[1]
                                 : half_of(f, x[1], axis, i);
        part[2] = is_by_depth ? halves[0] : half_of(f, x[2], axis, i);
        halves[i] = multiply(f, &padded, part, room);
    }
    return is_by_depth ? halves[1] : ir_concat(f, halves[0], halves[1], axis);
}

static struct ir_op *repeated(struct ir_function *f, struct ir_op *tile, int axis, int extent)
{
    struct ir_type whole = tile->type, parts = ir_tile(whole.dtype, 3, (int32_t[]){1, 1, 1});
    for (int k = 0; k < whole.rank; k++)
        parts.shape[k < axis ? 0 : 2] *= whole.shape[k];
    tile = ir_reshape(f, tile, parts);
    parts.shape[1] = extent / whole.shape[axis];
    whole.shape[axis] = extent;
    return ir_reshape(f, ir_broadcast(f, tile, parts), whole);
}

// A product with too few rows or columns for the tensor cores repeats them until it has enough.
static struct ir_op *multiply_widened(struct ir_function *f, struct ir_attributes attributes,
                                      struct ir_op **x, int room)
{
    enum { LEAST = 1 << LEAST_COLUMN_BITS, WORTHWHILE = 32 };
    struct ir_type a = x[0]->type, sum = x[2]->type;
    int side = sum.shape[sum.rank - 1] < LEAST, axis = sum.rank - 2 + side;
    if (!f->optimize || a.dtype == TG_F32 || sum.shape[axis] >= LEAST ||
        sum.shape[sum.rank - 1 - side] < WORTHWHILE || ir_element_count(sum) > LEAST * 1024 ||
        a.shape[a.rank - 1] < product_step(&(struct product){.dtypes = {a.dtype}}))
        return multiply(f, &attributes, x, room);
    x[side] = repeated(f, x[side], axis, LEAST);
    x[2] = repeated(f, x[2], axis, LEAST);
    if (attributes.axes[side])
        attributes.axes[side] = LEAST;
    return ir_slice(f, multiply(f, &attributes, x, room), axis, 0, sum.shape[axis]);
}

static bool loops_with_product(const struct ir_region *region)
{
    bool has_product = false;
    IR_EACH_OP (op, region)
        has_product |= op->opcode == IR_MMA;
    return has_product && region->owner && region->owner->opcode != IR_IF;
}

// Copies can pad only with zeros, so a load that might be staged selects its padding afterwards.
static struct ir_op *pad_by_selecting(struct ir_rewriter *r, const struct ir_op *old)
{
    struct ir_function *f = r->f;
    const struct ir_op *padding = old->operands[1];
    if ((ir_is_constant(padding) && !padding->attributes.bits) ||
        old->attributes.access.chain != IR_CHAIN_NONE || !loops_with_product(old->region))
        return ir_copy(r, old);
    struct ir_op *x[2 + TG_MAX_RANK] = {ir_mapped(r, old->operands[0]),
                                        ir_constant(f, padding->type, 0)};
    struct ir_op *inside = ir_bool(f, true);
    for (int axis = 0; axis < old->type.rank; axis++) {
        struct ir_type line = old->type;
        for (int other = 0; other < line.rank; other++)
            line.shape[other] = other == axis ? line.shape[axis] : 1;
        x[2 + axis] = ir_mapped(r, old->operands[2 + axis]);
        struct ir_op *index = ir_binary(f, IR_ADD, x[2 + axis], ir_element_index(f, line, axis));
        inside = ir_binary(f, IR_AND, inside, ir_within(f, index, x[0]->operands[2 + axis]));
    }
    return ir_select(f, inside, ir_copy_with(r, old, x), ir_mapped(r, padding));
}

static struct ir_op *rewrite(struct ir_rewriter *r, const struct ir_op *old)
{
    enum ir_opcode code = old->opcode;
    struct ir_op *quotient = code == IR_DIV || code == IR_REM ? ptx_divide(r, old) : NULL;
    if (quotient)
        return quotient;
    if (code == IR_LOAD && r->f->optimize)
        return pad_by_selecting(r, old);
    if (code != IR_PACK && code != IR_UNPACK && code != IR_MMA && code != IR_PRINT)
        return ir_copy(r, old);
    struct ir_op **x = ARENA_NEW(r->f->arena, struct ir_op *, (size_t)old->operand_count + 1);
    for (int k = 0; k < old->operand_count; k++)
        x[k] = ir_mapped(r, old->operands[k]);
    if (code == IR_PRINT) {
        padded_print(r->f, old, x, true);
        return NULL;
    }
    return code == IR_PACK ? pack(r->f, x[0], old->type)
           : code == IR_UNPACK
               ? unpack(r->f, x[0], old->type)
               : multiply_widened(r->f, old->attributes, x, *(const int *)r->context);
}

struct ir_function *ptx_expand(const struct ir_function *f, int room)
{
    return ir_rewrite(&(struct ir_rewriter){.rewrite = rewrite, .context = &room}, f);
}
