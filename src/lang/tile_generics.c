// Finds the generics that size a kernel's tiles, for a tuner to vary.
#include "lang/tile_generics.h"

#include "lang/lower.h"

struct question {
    const struct module *module;
    const struct kernel *kernel;
    const int64_t *generics;
    int64_t *defaults;
};

// A bit for each generic that is named in the length of a section, or anywhere if `is_size`.
static uint32_t find_sizes(const struct node *node, bool is_size)
{
    if (!node)
        return 0;
    if (node->kind == NODE_NAME)
        return is_size && node->symbol->kind == SYMBOL_GENERIC ? 1U << node->symbol->index : 0;
    uint32_t found = find_sizes(node->a, is_size) | find_sizes(node->c, is_size) |
                     find_sizes(node->b, is_size || node->kind == NODE_SECTION) |
                     find_sizes(node->d, is_size);
    for (int i = 0; i < node->count; i++)
        found |= find_sizes(node->items[i], is_size);
    return found;
}

static void answer(struct arena *arena, void *context)
{
    const struct question *q = context;
    const struct function *function = q->kernel->function;
    uint32_t sizes = find_sizes(function->body, false);
    for (int i = 0; i < function->formal_count; i++)
        for (int axis = 0; axis < function->formals[i].rank; axis++)
            sizes |= find_sizes(function->formals[i].axes[axis].piece, true);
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
