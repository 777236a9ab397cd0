// Compile-time values that are wanted outside a kernel's lowering.
#include "lang/lower.h"

static struct module_variable evaluate_variable(struct lowering *l, const struct symbol *symbol)
{
    const struct node *node = symbol->declaration;
    struct module_variable variable = {
        symbol->name, type_of(l, lower_expression(l, node->a)), {node->count, {0}}, 0};
    if (node->count > TG_MAX_RANK)
        lower_error(l, node, "merge some axes", "this passes the limit of rank %d", TG_MAX_RANK);
    if (dtype_in(variable.dtype, DTYPES_PACKED))
        lower_error(l, node, "make it u8, and pack", "the 4-bit variable '%s' cannot be atomic",
                    symbol->name);
    for (int axis = 0; axis < node->count; axis++)
        variable.shape.extents[axis] = extent_of(l, lower_expression(l, node->items[axis]));
    struct ir_op *first = node->b
                              ? convert_implicitly(l, lower_expression(l, node->b), variable.dtype)
                              : ir_real(l->f, variable.dtype, 0);
    if (!ir_is_constant(first) || first->type.rank)
        lower_error(l, node->b, "write one number, for every element",
                    "a module variable starts from a compile-time scalar");
    variable.bits = first->attributes.bits;
    return variable;
}

void evaluate_globals(struct module *module)
{
    const struct unit *unit = module->unit;
    const struct function outside = {.name = "module", .slot_count = FRAME_FIRST_SYMBOL};
    const struct source source = {module->files[0].name, "", 0};
    struct lowering l;
    lowering_start(&l, &module->arena, module, &outside,
                   &(struct location){&source, 0, 1, 1, NULL, NULL});
    for (int k = 0; k < unit->constant_count; k++)
        lower_constant(&l, unit->constants[k]);
    for (int k = 0; k < unit->assertion_count; k++)
        lower_expression(&l, unit->assertions[k]);
    for (int k = 0; k < unit->variable_count; k++)
        ARENA_PUSH(l.arena, module->variables, module->variable_count,
                   evaluate_variable(&l, unit->variables[k]));
}

struct question {
    const struct module *module;
    const struct kernel *kernel;
    int parameter;
    const int64_t *generics, *extents;
    tg_dtype *dtype;
    tg_shape *shape;
};

static void answer(struct arena *arena, void *context)
{
    const struct question *q = context;
    const struct function *function = q->kernel->function;
    const struct formal *formal = &function->formals[q->parameter];
    struct lowering l;
    lowering_start(&l, arena, q->module, function, q->kernel->location);
    lower_generics(&l, q->kernel, q->generics);
    for (int k = 0; k < function->extent_count; k++)
        if (q->extents[k] >= 0 && q->extents[k] <= INT32_MAX)
            l.frame.values[function->extents[k]->slot] =
                data_value(ir_integer(l.f, TG_I32, q->extents[k]));
    *q->dtype = type_of(&l, lower_expression(&l, formal->type));
    *q->shape = (tg_shape){.rank = formal->rank};
    for (int axis = 0; axis < formal->rank; axis++)
        q->shape->extents[axis] =
            constant_of(&l, lower_expression(&l, formal->axes[axis].extent), "this extent");
}

tg_status module_parameter_type(const struct module *module, const struct kernel *kernel,
                                int parameter, const int64_t *generics, const int64_t *extents,
                                tg_dtype *dtype, tg_shape *shape)
{
    int variable = kernel->parameters[parameter].variable;
    if (variable >= 0) {
        *dtype = module->variables[variable].dtype;
        *shape = module->variables[variable].shape;
        return TG_OK;
    }
    struct arena arena = {0};
    tg_status status =
        arena_try(&arena, answer,
                  &(struct question){module, kernel, parameter, generics, extents, dtype, shape});
    arena_release(&arena);
    return status;
}
