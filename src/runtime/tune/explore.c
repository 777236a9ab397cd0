// Derives a space from the kernel, and walks it best first. Each step takes the fastest candidate
// of some tile shape, and proposes the shapes next to it and a change of each hint.
#include "lang/tile_generics.h"
#include "runtime/launch/launch_node.h"
#include "runtime/tune/tuner.h"

#include <string.h>

#define PROMISING_RATIO 1.25 // to the best so far
#define NOISE_RATIO 1.02

enum { LEAST_EXPANSIONS = 3 };

static const struct {
    const char *name;
    enum hint hint;
    bool needs_product;
    int32_t values[7]; // the last is 0, which leaves it to the compiler
} hints[] = {
    {"warps", HINT_WARPS, false, {1, 2, 4, 8, 16, 32}},
    {"occupancy", HINT_OCCUPANCY, false, {1, 2, 3, 4}},
    {"stages", HINT_STAGES, false, {1, 2, 3, 4}},
    {"persistent", HINT_PERSISTENT, false, {1}},
    {"band", HINT_BAND, true, {1, 4, 8, 16}},
    {"cluster", HINT_CLUSTER, true, {1, 2}},
};

static void add_tunable(struct tuner *tuner, const char *name, int index, int64_t value)
{
    tuner->derived.indices[tuner->tunable_count] = index;
    tuner->candidates[0].values[tuner->tunable_count] = value;
    tuner->names[tuner->tunable_count++] = name;
}

static tg_status derive_generics(struct tuner *tuner, const struct loaded_kernel *kernel)
{
    struct derived_space *space = &tuner->derived;
    int64_t defaults[MAX_GENERICS];
    TRY(module_tile_generics(kernel->owner->module, kernel->kernel, space->variant.data, defaults));
    for (int k = 0; k < kernel->kernel->generic_count; k++) {
        const char *name = kernel->kernel->generics[k].name;
        if (defaults[k] > 0 && strlen(name) < sizeof(tg_setting){0}.name &&
            tuner->tunable_count < TG_MAX_TUNABLES - COUNT_OF(hints))
            add_tunable(tuner, name, k, defaults[k]);
    }
    space->generic_count = tuner->tunable_count;
    return TG_OK;
}

// A generic hides a hint of its name.
static void derive_hints(struct tuner *tuner)
{
    const struct derived_space *space = &tuner->derived;
    for (int i = 0; i < COUNT_OF(hints) && tuner->launch->device->info.is_cuda; i++)
        if (space->variant.hints[hints[i].hint] == 0 &&
            (!hints[i].needs_product || space->footprint.operand_bytes > 0) &&
            !tuned_find_generic(launch_kernel(tuner->launch), hints[i].name))
            add_tunable(tuner, hints[i].name, i, 0);
}

static int64_t longest_extent(const struct node *launch)
{
    int64_t longest = 1;
    for (int i = 0; i < launch->access_count; i++) {
        const struct tensor *tensor = launch->accesses[i].tensor;
        for (int axis = 0; tensor && axis < tensor->shape.rank; axis++)
            if (longest < tensor->shape.extents[axis])
                longest = tensor->shape.extents[axis];
    }
    return longest;
}

tg_status explore_begin(struct tuner *tuner)
{
    struct derived_space *space = &tuner->derived;
    struct launch_variants variants;
    TRY(launch_compile(tuner->launch, tuner->launch->device->info.architecture, &variants));
    space->variant = variants.compiled[0]->variant;
    space->longest_extent = longest_extent(tuner->launch);
    TRY(footprint_of(variants.kernel, &space->variant, &space->footprint));
    TRY(derive_generics(tuner, variants.kernel));
    derive_hints(tuner);
    tuner->count = 1;
    return TG_OK;
}

static bool starts_alike(const struct candidate *one, const struct candidate *other, int count)
{
    return memcmp(one->values, other->values, (size_t)count * sizeof one->values[0]) == 0;
}

// Where the kernel's own tiles spill, smaller ones are worth a try whether they spill or not.
static bool is_less_over(const struct footprint *footprint, const struct derived_space *space)
{
    const struct footprint *first = &space->footprint;
    return !footprint_fits(first, space->variant.hints) &&
           footprint->register_bytes <= first->register_bytes &&
           footprint->operand_bytes <= first->operand_bytes &&
           footprint->loaded_bytes <= first->loaded_bytes;
}

static tg_status judge(const struct tuner *tuner, const struct candidate *candidate, bool *may_win)
{
    const struct derived_space *space = &tuner->derived;
    struct variant variant = space->variant;
    for (int i = 0; i < tuner->tunable_count; i++) {
        if (i < space->generic_count)
            variant.data[space->indices[i]] = candidate->values[i];
        else
            variant.hints[hints[space->indices[i]].hint] = (int32_t)candidate->values[i];
    }
    struct footprint footprint;
    tg_status status = footprint_of(((struct launch *)tuner->launch)->kernel, &variant, &footprint);
    *may_win = status == TG_OK && (variant.architecture == 0 || is_less_over(&footprint, space) ||
                                   footprint_fits(&footprint, variant.hints));
    return status == TG_OUT_OF_MEMORY ? status : TG_OK;
}

static tg_status propose(struct tuner *tuner, const struct candidate *candidate)
{
    for (int i = 0; i < tuner->count; i++)
        if (starts_alike(&tuner->candidates[i], candidate, tuner->tunable_count))
            return TG_OK;
    const tg_search *search = tuner->search;
    tg_choice choice = tuner_choice(tuner, candidate);
    bool may_win = false;
    if (!search->accept || search->accept(search->context, &choice))
        TRY(judge(tuner, candidate, &may_win));
    if (may_win && tuner->count < TG_MAX_CANDIDATES)
        tuner->candidates[tuner->count++] = *candidate;
    return TG_OK;
}

// Moves a size to the next power of two. An even `move` goes down, and an odd one up.
static void move_size(const struct tuner *tuner, struct candidate *candidate, int move)
{
    int64_t *size = &candidate->values[move / 2], below = 1;
    while (2 * below < *size)
        below *= 2;
    if (move % 2 == 0)
        *size = below;
    else if (*size < tuner->derived.longest_extent && *size < IR_MAX_TILE_ELEMENTS)
        *size = 2 * below > *size ? 2 * below : 2 * *size;
}

// One size moves, or two; one also moves with no hints, which may suit only the shape that has
// them.
static tg_status propose_shapes(struct tuner *tuner, const struct candidate *centre)
{
    int generics = tuner->derived.generic_count;
    for (int move = 0; move < 2 * generics; move++) {
        struct candidate next = *centre;
        move_size(tuner, &next, move);
        TRY(propose(tuner, &next));
        memset(&next.values[generics], 0, (TG_MAX_TUNABLES - (size_t)generics) * sizeof(int64_t));
        TRY(propose(tuner, &next));
    }
    for (int move = 0; move < 2 * generics; move++) {
        for (int other = move / 2 * 2 + 2; other < 2 * generics; other++) {
            struct candidate next = *centre;
            move_size(tuner, &next, move);
            move_size(tuner, &next, other);
            TRY(propose(tuner, &next));
        }
    }
    return TG_OK;
}

static tg_status propose_hints(struct tuner *tuner, const struct candidate *centre)
{
    for (int i = tuner->derived.generic_count; i < tuner->tunable_count; i++) {
        struct candidate next = *centre;
        const int32_t *value = hints[tuner->derived.indices[i]].values;
        do {
            next.values[i] = *value;
            TRY(propose(tuner, &next));
        } while (*value++ != 0);
    }
    return TG_OK;
}

// It is the fastest of its shape, and clearly faster than any of that shape that was expanded.
static bool leads_its_shape(const struct tuner *tuner, const struct candidate *candidate)
{
    for (int i = 0; i < tuner->count; i++) {
        const struct candidate *other = &tuner->candidates[i];
        double margin = other->is_expanded ? NOISE_RATIO : 1;
        if (other->seconds > 0 && other->seconds < margin * candidate->seconds &&
            starts_alike(candidate, other, tuner->derived.generic_count))
            return false;
    }
    return true;
}

static struct candidate *most_promising(const struct tuner *tuner)
{
    struct candidate *best = NULL;
    for (int i = 0; i < tuner->count; i++) {
        struct candidate *candidate = &tuner->candidates[i];
        if (candidate->seconds > 0 && (!best || candidate->seconds < best->seconds) &&
            leads_its_shape(tuner, candidate))
            best = candidate;
    }
    bool is_early = tuner->derived.expansions < LEAST_EXPANSIONS;
    return best && (is_early || best->seconds <= PROMISING_RATIO * tuner->fastest) ? best : NULL;
}

tg_status explore_propose(struct tuner *tuner)
{
    int before = tuner->count;
    for (struct candidate *best; tuner->count == before && (best = most_promising(tuner));) {
        struct candidate centre = {0};
        memcpy(centre.values, best->values, sizeof centre.values);
        best->is_expanded = true;
        tuner->derived.expansions++;
        TRY(propose_shapes(tuner, &centre));
        TRY(propose_hints(tuner, &centre));
    }
    return TG_OK;
}
