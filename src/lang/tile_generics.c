// Finds the generics that size a kernel's tiles, for a tuner to vary.
#include "lang/tile_generics.h"

#include "lang/lower.h"

struct question {
    const struct module *module;
    const struct kernel *kernel;
    const int64_t *generics;
    int64_t *defaults;
};

// A bit for each generic.
struct uses {
    uint32_t sizes;      // of a piece, or of a section that moves
    uint32_t capacities; // of a section with a fixed start, which likely has to cover a whole row
};

// Notes in `found`, unless that is NULL, each generic that the node names.
static void find_uses(const struct node *node, struct uses *uses, uint32_t *found)
{
    if (!node)
        return;
    if (found && node->kind == NODE_NAME && node->symbol->kind == SYMBOL_GENERIC)
        *found |= 1U << node->symbol->index;
    uint32_t *in_b = found;
    if (node->kind == NODE_SECTION && node->a)
        in_b = node->a->kind == NODE_LITERAL ? &uses->capacities : &uses->sizes;
    find_uses(node->a, uses, found);
    find_uses(node->b, uses, in_b);
    find_uses(node->c, uses, found);
    find_uses(node->d, uses, found);
    for (int i = 0; i < node->count; i++)
        find_uses(node->items[i], uses, found);
}

static uint32_t find_sizes(const struct function *function)
{
    struct uses uses = {0};
    find_uses(function->body, &uses, NULL);
    for (int i = 0; i < function->formal_count; i++)
        for (int axis = 0; axis < function->formals[i].rank; axis++)
            find_uses(function->formals[i].axes[axis].piece, &uses, &uses.sizes);
    return uses.sizes & ~uses.capacities;
}

static void answer(struct arena *arena, void *context)
{
    const struct question *q = context;
    const struct function *function = q->kernel->function;
    uint32_t sizes = find_sizes(function);
    struct lowering l;
    lowering_start(&l, arena, q->module, function, q->kernel->location);
    lower_generics(&l, q->kernel, q->generics);
    for (int k = 0; k < function->generic_count; k++) {
        const struct formal_generic *generic = &function->generics[k];
        bool is_free = q->generics[k] == GENERIC_UNSET && generic->fallback;
        q->defaults[k] = is_free && generic->kind == GENERIC_INT && (sizes >> k & 1)
                             ? constant_of(&l, l.frame.values[generic->symbol->slot], "a generic")
                             : 0;
    }
}

tg_status module_tile_generics(const struct module *module, const struct kernel *kernel,
                               const int64_t *generics, int64_t *defaults)
{
    struct arena arena = {0};
    tg_status status =
        arena_try(&arena, answer, &(struct question){module, kernel, generics, defaults});
    arena_release(&arena);
    return status;
}
