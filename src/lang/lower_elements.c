// Helpers that are written for one element, and given tiles. The body is lowered once, on scalars,
// and then vectorised.
#include "lang/lower.h"

#include "ir/vectorize.h"

struct ir_op *begin_elements(struct lowering *l)
{
    return ir_begin_loop(l->f); // of which only the region is used
}

struct value element_of(struct lowering *l, struct ir_op *elements, struct value value)
{
    struct value element = zero_of(l, value, ir_scalar(DTYPE_NONE));
    struct value *parts = own_parts(l, &element);
    for (int k = 0; k < part_count(element); k++)
        parts[k].op = ir_carry(l->f, elements, parts[k].op);
    element.node = value.node;
    return element;
}

void end_elements(struct lowering *l, struct ir_op *elements, struct value result)
{
    for (int k = 0; result.kind != VALUE_VOID && k < part_count(result); k++)
        ir_yield(l->f, elements->regions[0], part_of(result, k).op);
    l->f->cursor = elements->region;
}

struct value run_elements(struct lowering *l, const struct ir_op *elements, struct value result,
                          struct ir_type shape, int count, const struct value *arguments)
{
    struct ir_op **parts = NULL;
    int total = 0;
    for (int k = 0; k < count; k++)
        for (int part = 0; part < part_count(arguments[k]); part++)
            ARENA_PUSH(l->arena, parts, total, part_of(arguments[k], part).op);
    IR_EACH_OP (op, elements->regions[0])
        l->steps++;
    struct ir_op *mask = l->mask ? mask_for(l, NULL, shape) : ir_bool(l->f, true);
    struct ir_op **tiles = ir_vectorize(l->f, elements->regions[0], shape, parts, mask);
    struct value *own = own_parts(l, &result);
    for (int k = 0; result.kind != VALUE_VOID && k < part_count(result); k++) {
        own[k].op = tiles[k];
        own[k].origins = NULL;
    }
    return result;
}

static bool takes_one_element(const struct formal *formal)
{
    return formal->kind == PARAMETER_SCALAR && !formal->rank &&
           (formal->type->kind != NODE_TYPE || formal->type->dtype != DTYPE_NONE);
}

struct value call_helper(struct lowering *l, const struct function *function,
                         const struct call *call)
{
    struct value tiles[MAX_PARAMETERS];
    struct ir_type shape = ir_scalar(DTYPE_NONE);
    int count = 0, positions[MAX_PARAMETERS];
    for (int k = 0; k < call->count && call->count == function->formal_count; k++) {
        if (!takes_one_element(&function->formals[k]))
            continue;
        struct value argument = call->arguments[k] = read_object(l, call->arguments[k]);
        if (ir_element_count(shape_of(argument)) == 1)
            continue;
        shape = common_shape(l, argument.node, shape, shape_of(argument));
        positions[count] = k;
        tiles[count++] = argument;
    }
    if (count == 0)
        return inline_call(l, function, call);
    for (int k = 0; k < call->count; k++)
        if (call->locals[k])
            lower_error(l, call->arguments[k].node, "declare the helper's scalars `auto`",
                        "'%s' is applied to each element, so it cannot assign to a local",
                        function->name);

    struct ir_op *mask = l->mask, *elements = begin_elements(l);
    for (int k = 0; k < count; k++)
        call->arguments[positions[k]] = element_of(l, elements, tiles[k]);
    l->mask = NULL;
    struct value result = inline_call(l, function, call);
    result = result.kind == VALUE_VOID ? result : read_object(l, result);
    l->mask = mask;
    end_elements(l, elements, result);
    return run_elements(l, elements, result, shape, count, tiles);
}
