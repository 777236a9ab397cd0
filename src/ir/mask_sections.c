// Keeps a load or store as one op where it provably starts inside its view; masks its elements if
// not.
#include "ir/passes.h"
#include "ir/prove.h"
#include "ir/rewrite.h"

#include <math.h>

struct section {
    struct ir_type type;
    struct ir_access access;
    struct ir_op *view, *value;
    struct ir_op *starts[TG_MAX_RANK];
};

static struct ir_op *extent_of(const struct section *s, int axis)
{
    return s->view->operands[2 + axis];
}

static struct ir_op *stride_of(const struct section *s, int axis)
{
    return s->view->operands[2 + s->type.rank + axis];
}

// Each element's place along one axis of the view, with extent 1 on the others.
static struct ir_op *places(struct ir_function *f, const struct section *s, int axis)
{
    struct ir_type line = s->type;
    for (int other = 0; other < line.rank; other++)
        line.shape[other] = other == axis ? line.shape[axis] : 1;
    // A sum that wraps is negative, and so outside the view, as the exact one is.
    return ir_binary(f, IR_ADD, s->starts[axis], ir_element_index(f, line, axis));
}

static struct ir_op *elements_inside(struct ir_function *f, const struct section *s)
{
    struct ir_op *mask = ir_bool(f, true);
    for (int axis = 0; axis < s->type.rank; axis++)
        mask = ir_binary(f, IR_AND, mask, ir_within(f, places(f, s, axis), extent_of(s, axis)));
    return ir_broadcast(f, mask, s->type);
}

static struct ir_op *by_elements(struct ir_function *f, const struct section *s,
                                 enum ir_opcode opcode)
{
    struct ir_op *offsets = s->view->operands[1];
    for (int axis = 0; axis < s->type.rank; axis++) {
        struct ir_op *place = ir_convert(f, places(f, s, axis), TG_I64);
        offsets = ir_binary(f, IR_ADD, offsets, ir_binary(f, IR_MUL, place, stride_of(s, axis)));
    }
    return ir_elements_access(f, opcode, s->access, s->view->operands[0], offsets,
                              elements_inside(f, s), s->value);
}

static bool is_plain_padding(const struct ir_op *padding)
{
    tg_dtype dtype = padding->type.dtype;
    if (!ir_is_constant(padding))
        return false;
    double value = dtype_decode(dtype, padding->attributes.bits);
    return value == 0 || (dtype_is_float(dtype) && !isfinite(value));
}

static struct ir_op *load(struct ir_function *f, const struct section *s)
{
    if (is_plain_padding(s->value))
        return ir_section(f, IR_LOAD, s->type, s->access, s->view, s->value, s->starts);
    struct ir_op *zero = ir_constant(f, s->value->type, 0);
    struct ir_op *tile = ir_section(f, IR_LOAD, s->type, s->access, s->view, zero, s->starts);
    return ir_select(f, elements_inside(f, s), tile, s->value);
}

static void note_product(struct ir_op *op, void *has_product)
{
    *(bool *)has_product |= op->opcode == IR_MMA || op->opcode == IR_MMA_SCALED;
}

// Without TMA, the assembler puts each 16 bytes of a row of run-time length behind a branch, and
// unpacks narrow floats there, so that every load waits for the one before. Masked elements are
// loaded all at once.
static bool prefers_elements(const struct ir_function *f)
{
    bool has_product = false;
    ir_walk(f->body, note_product, &has_product);
    return f->optimize && !has_product && !f->plan->hints[HINT_LATENCY] &&
           f->plan->hints[HINT_STAGES] <= 1;
}

static struct ir_op *rewrite(struct ir_rewriter *r, const struct ir_op *old)
{
    bool is_load = old->opcode == IR_LOAD;
    if (!is_load && old->opcode != IR_STORE)
        return ir_copy(r, old);
    struct ir_function *f = r->f;
    struct section s = {.access = old->attributes.access,
                        .view = ir_mapped(r, old->operands[0]),
                        .value = ir_mapped(r, old->operands[1])};
    s.type = is_load ? old->type : s.value->type;

    bool is_forward = true;
    struct ir_op *zero = ir_integer(f, TG_I32, 0), *before_end = ir_bool(f, true);
    for (int axis = 0; axis < s.type.rank; axis++) {
        s.starts[axis] = ir_mapped(r, old->operands[2 + axis]);
        struct ir_facts stride = stride_of(&s, axis)->facts;
        is_forward &= stride.low > 0 && ir_prove_order(f, zero, 0, s.starts[axis]);
        if (!ir_prove_order(f, s.starts[axis], 1, extent_of(&s, axis)))
            before_end = ir_binary(f, IR_AND, before_end,
                                   ir_binary(f, IR_LT, s.starts[axis], extent_of(&s, axis)));
    }
    bool is_inside = is_forward && ir_is_integer(before_end, 1);
    bool is_half = (s.type.dtype == TG_F16 || s.type.dtype == TG_BF16) &&
                   !ir_is_constant(extent_of(&s, s.type.rank - 1));
    if (is_load)
        return is_inside && !(is_half && *(bool *)r->context) ? load(f, &s)
                                                              : by_elements(f, &s, IR_GATHER);
    if (!is_forward)
        return by_elements(f, &s, IR_SCATTER);

    struct ir_op *branch = is_inside ? NULL : ir_begin_if(f, before_end);
    ir_section(f, IR_STORE, s.type, s.access, s.view, s.value, s.starts);
    if (branch)
        ir_end(f, branch);
    return NULL;
}

struct ir_function *ir_mask_sections(const struct ir_function *f)
{
    bool halves_by_elements = prefers_elements(f);
    return ir_rewrite(&(struct ir_rewriter){.rewrite = rewrite, .context = &halves_by_elements}, f);
}
