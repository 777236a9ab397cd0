// Checks a kernel's parameters and pieces, and describes them for the launch.
#include "lang/ast.h"

#include <string.h>

struct grid {
    const struct formal *first;                     // the first parameter with an `at`
    const struct formal_axis **first_cuts;          // by a start's index
    const struct formal_axis *by_axis[TG_MAX_RANK]; // the first cut of each grid axis
    int *axes;                                      // likewise, its grid axis
};

static int index_of(const struct node *node, enum symbol_kind kind)
{
    return node && node->kind == NODE_NAME && node->symbol->kind == kind ? node->symbol->index : -1;
}

static const char *piece_text(struct arena *arena, const struct formal_axis *axis)
{
    return axis->piece ? source_between(arena, axis->piece->first, axis->piece->last) : "1";
}

// A repeated start names its grid axis wherever it stands; a new one takes that of its position.
static int place_cut(struct arena *arena, struct grid *grid, const struct formal_axis *axis,
                     int position)
{
    const struct formal_axis **first = &grid->first_cuts[axis->start->index];
    if (!*first) {
        *first = axis;
        grid->axes[axis->start->index] = position;
    } else if (strcmp(piece_text(arena, axis), piece_text(arena, *first)) != 0) {
        source_error(arena, &axis->cut_token[1].location,
                     "give pieces of another size a start of their own",
                     "the start '%s' has pieces of %s here, but of %s before", axis->start->name,
                     piece_text(arena, axis), piece_text(arena, *first));
    }
    return grid->axes[axis->start->index];
}

static int offsets_parameter(struct arena *arena, const struct function *function,
                             const struct node *offsets)
{
    for (int k = 0; k < function->formal_count; k++) {
        const struct formal *formal = &function->formals[k];
        if (formal->symbol == offsets->symbol && formal->kind == PARAMETER_CONST &&
            formal->rank == 1)
            return k;
    }
    source_error(arena, offsets->location, "take them as in `const int offsets[E + 1]`",
                 "the offsets '%s' must be a `const` tensor of rank 1", offsets->symbol->name);
}

static const char *extent_text(struct arena *arena, const struct formal_axis *axis)
{
    return source_between(arena, axis->extent->first, axis->extent->last);
}

// The programs of a grid axis share one search of the offsets, so they must mean the same in all.
static void require_same_segments(struct arena *arena, const struct formal_axis *first,
                                  const struct formal_axis *axis)
{
    if (!first->offsets && !axis->offsets)
        return;
    if (!first->offsets || !axis->offsets || first->offsets->symbol != axis->offsets->symbol ||
        first->segment != axis->segment ||
        strcmp(extent_text(arena, first), extent_text(arena, axis)) != 0)
        source_error(arena, &axis->cut_token[1].location,
                     "write the same extent, and the same cut with its `in`, in each tensor",
                     "a grid axis with segments must cut every tensor alike");
}

static void describe_cuts(struct arena *arena, struct grid *grid, const struct formal *formal,
                          struct kernel *kernel, struct parameter *parameter)
{
    unsigned taken = 0;
    int count = 0;
    for (int k = 0; k < formal->rank; k++) {
        const struct formal_axis *axis = &formal->axes[k];
        if (axis->cut == CUT_WHOLE)
            continue;
        int grid_axis = parameter->axes[k].grid_axis = place_cut(arena, grid, axis, count++);
        if (taken >> grid_axis & 1)
            source_error(arena, &axis->cut_token[1].location, "cut each grid axis exactly once",
                         "'%s' is cut twice by grid axis %d", parameter->name, grid_axis);
        taken |= 1U << grid_axis;
        if (!grid->by_axis[grid_axis])
            grid->by_axis[grid_axis] = axis;
        require_same_segments(arena, grid->by_axis[grid_axis], axis);
        if (axis->offsets)
            parameter->axes[k].offsets = offsets_parameter(arena, kernel->function, axis->offsets);
    }
    if (!grid->first) {
        grid->first = formal;
        kernel->grid_rank = count;
    }
    if (count != kernel->grid_rank)
        source_error(arena, &formal->at->location,
                     "cut each grid axis exactly once, so that no two programs share a piece",
                     "'%s' is cut on %d of its axes, but the grid that '%s' gives has %d",
                     parameter->name, count, grid->first->symbol->name, kernel->grid_rank);
}

static struct parameter describe_parameter(struct arena *arena, const struct formal *formal,
                                           struct kernel *kernel, int index)
{
    const struct node *type = formal->type;
    struct parameter parameter = {.name = formal->symbol->name,
                                  .kind = formal->kind,
                                  .dtype = type->dtype,
                                  .generic = index_of(type, SYMBOL_TYPE),
                                  .rank = formal->rank,
                                  .has_pieces = formal->at,
                                  .variable = -1};
    if (parameter.dtype == DTYPE_NONE && parameter.generic < 0)
        source_error(arena, type->location, "name an element type, or add a generic: `<type T>`",
                     "the kernel's parameter '%s' needs a type", parameter.name);
    if (formal->kind == PARAMETER_SCALAR && formal->rank)
        source_error(arena, type->location,
                     "write `const` for an input, `mut` for an output, or `atomic`",
                     "the tensor '%s' needs a qualifier", parameter.name);
    for (int k = 0; k < formal->rank; k++) {
        const struct formal_axis *axis = &formal->axes[k];
        int extent = index_of(axis->extent, SYMBOL_EXTENT);
        parameter.axes[k] =
            (struct parameter_axis){source_between(arena, axis->extent->first, axis->extent->last),
                                    extent,
                                    index_of(axis->extent, SYMBOL_GENERIC),
                                    axis->cut,
                                    -1,
                                    index_of(axis->piece, SYMBOL_GENERIC),
                                    -1};
        if (extent >= 0 && !kernel->extents[extent].name)
            kernel->extents[extent] = (struct extent){axis->extent->symbol->name, index, k};
    }
    return parameter;
}

static struct parameter describe_variable(struct module *module, int index)
{
    const struct module_variable *variable = &module->variables[index];
    struct parameter parameter = {.name = variable->name,
                                  .kind = PARAMETER_ATOMIC,
                                  .dtype = variable->dtype,
                                  .generic = -1,
                                  .rank = variable->shape.rank,
                                  .variable = index};
    for (int k = 0; k < parameter.rank; k++)
        parameter.axes[k] = (struct parameter_axis){
            arena_format(&module->arena, "%d", (int)variable->shape.extents[k]),
            -1,
            -1,
            CUT_WHOLE,
            -1,
            -1,
            -1};
    return parameter;
}

static void add_parameter(struct arena *arena, struct kernel *kernel, struct parameter parameter)
{
    bool is_pointer =
        parameter.kind == PARAMETER_POINTER || parameter.kind == PARAMETER_CONST_POINTER;
    parameter.slot = kernel->slot_count;
    kernel->slot_count += 1 + 2 * (is_pointer ? 1 : parameter.rank);
    kernel->parameters[kernel->parameter_count++] = parameter;
    if (kernel->slot_count > MAX_SLOTS || kernel->parameter_count > MAX_PARAMETERS)
        source_error(arena, kernel->location, "split the kernel",
                     "this passes the limit of %d parameters and module variables, with %d "
                     "addresses, extents and strides",
                     MAX_PARAMETERS, MAX_SLOTS - SLOT_FIRST_PARAMETER);
}

void describe_kernel(struct module *module, const struct function *function, struct kernel *kernel)
{
    struct arena *arena = &module->arena;
    int parameter_count = function->formal_count + __builtin_popcountll(function->variables);
    *kernel = (struct kernel){
        .name = function->name,
        .location = &function->name_token->location,
        .signature = source_between(arena, function->first, function->body_token - 1),
        .is_unsafe = function->is_unsafe,
        .extent_count = function->extent_count,
        .extents = ARENA_NEW(arena, struct extent, (size_t)function->extent_count),
        .declared_count = function->formal_count,
        .parameters = ARENA_NEW(arena, struct parameter, (size_t)parameter_count),
        .slot_count = SLOT_FIRST_PARAMETER,
        .function = function};
    for (int k = 0; k < function->attribute_count; k++)
        kernel->has_fast_math |= strcmp(function->attributes[k].name, "fast_math") == 0;
    for (const struct formal_generic *generic = function->generics;
         kernel->generic_count < function->generic_count; generic++)
        ARENA_PUSH(
            arena, kernel->generics, kernel->generic_count,
            ((struct generic){generic->symbol->name, generic->kind, generic->fallback != NULL}));

    struct grid grid = {NULL,
                        ARENA_NEW(arena, const struct formal_axis *, (size_t)function->start_count),
                        {0},
                        ARENA_NEW(arena, int, (size_t)function->start_count)};
    const struct formal *whole = NULL; // a `mut` with no `at`
    for (int k = 0; k < function->formal_count; k++) {
        const struct formal *formal = &function->formals[k];
        struct parameter parameter = describe_parameter(arena, formal, kernel, k);
        if (formal->at)
            describe_cuts(arena, &grid, formal, kernel, &parameter);
        else if (formal->kind == PARAMETER_MUT && !whole)
            whole = formal;
        add_parameter(arena, kernel, parameter);
    }
    if (whole && grid.first)
        source_error(arena, whole->symbol->location, "cut it with `at`, or make it `atomic`",
                     "every program would write all of '%s': it is `mut` with no `at`, beside the "
                     "`at` of '%s'",
                     whole->symbol->name, grid.first->symbol->name);
    kernel->needs_grid = !whole && !grid.first;
    for (int k = 0; k < module->variable_count; k++)
        if (function->variables >> k & 1)
            add_parameter(arena, kernel, describe_variable(module, k));
}
