// The tuner's public functions. The latest choices stay in memory, so a launch seldom reads a file.
#include "base/fork.h"
#include "runtime/launch/launch_node.h"
#include "runtime/tune/tuner.h"

#include <math.h>
#include <string.h>

enum { KNOWN_PLACES = 256 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct known_choice {
    struct digest key;
    tg_choice choice; // of no settings if there is no record
} known[KNOWN_PLACES];

void tuned_remember(struct digest key, const tg_choice *choice)
{
    pthread_mutex_lock(&lock);
    known[key.low % KNOWN_PLACES] = (struct known_choice){key, *choice};
    pthread_mutex_unlock(&lock);
}

static bool recall(struct digest key, tg_choice *choice)
{
    const struct known_choice *place = &known[key.low % KNOWN_PLACES];
    pthread_mutex_lock(&lock);
    bool found = place->key.low == key.low && place->key.high == key.high;
    if (found)
        *choice = place->choice;
    pthread_mutex_unlock(&lock);
    return found;
}

static struct digest add_device(struct digest key, const struct device *device)
{
    return digest_add_number(digest_add_text(key, tuning_device_name(device)),
                             device->info.processors);
}

tg_status tuned_take(tg_op op, const char *caller, struct node **node, struct digest *key)
{
    TRY(launch_take(op, caller, node));
    if (!(*node)->device)
        TRY(node_find_device(*node));
    TRY(launch_digest(*node, key));
    *key = add_device(*key, (*node)->device);
    return TG_OK;
}

static int64_t round_up(int64_t extent)
{
    int64_t rounded = 1;
    while (rounded < extent && rounded <= INT32_MAX)
        rounded *= 2;
    return rounded;
}

// Of the strides, only what decides the width of accesses counts. The generics that the tensor
// settles are forgotten, so that giving them changes nothing.
static struct digest add_nearby_tensor(struct digest key, const struct parameter *parameter,
                                       const struct tensor *tensor, int64_t *generics)
{
    key = digest_add_number(key, 2 * tensor->dtype + address_is_aligned(tensor->address));
    if (parameter->generic >= 0)
        generics[parameter->generic] = GENERIC_UNSET;
    for (int axis = 0; axis < tensor->shape.rank; axis++) {
        bool is_declared = axis < parameter->rank && !parameter_is_pointer(parameter);
        int generic = is_declared ? parameter->axes[axis].generic : -1;
        int64_t extent = tensor->shape.extents[axis],
                stride = extent > 1 ? tensor->strides[axis] : 0;
        bool is_aligned =
            stride % ALIGNMENT_BITS * tg_dtype_bits(tensor->dtype) % ALIGNMENT_BITS == 0;
        key = digest_add_number(key, generic >= 0 ? extent : round_up(extent));
        key = digest_add_number(key, stride == 1 ? 2 : is_aligned);
        if (generic >= 0)
            generics[generic] = GENERIC_UNSET;
    }
    return key;
}

struct digest tuned_nearby_key(struct node *node)
{
    struct launch *launch = (struct launch *)node;
    const struct kernel *kernel = launch->kernel->kernel;
    size_t size = (size_t)kernel->generic_count * sizeof(int64_t);
    int64_t generics[MAX_GENERICS];
    memcpy(generics, generics_of(launch), size);
    struct digest key = digest_add_text(launch->kernel->owner->digest, "nearby");
    for (int i = 0; i < node->access_count; i++) {
        const struct stored_argument *given = &launch->given[i];
        if (node->accesses[i].tensor)
            key =
                add_nearby_tensor(key, &kernel->parameters[i], node->accesses[i].tensor, generics);
        for (int axis = 0; given->has_piece && axis < given->shape.rank && axis < TG_MAX_RANK;
             axis++)
            key = digest_add_number(key, given->shape.extents[axis]);
    }
    for (int axis = 0; launch->has_grid && axis < launch->grid.rank && axis < TG_MAX_RANK; axis++)
        key = digest_add_number(key, round_up(launch->grid.extents[axis]));
    key = digest_add(key, launch->hints, launch->hint_count * sizeof launch->hints[0]);
    return add_device(digest_add(digest_add_text(key, kernel->name), generics, size), node->device);
}

const struct generic *tuned_find_generic(const struct kernel *kernel, const char *name)
{
    for (int i = 0; i < kernel->generic_count; i++)
        if (strcmp(kernel->generics[i].name, name) == 0)
            return &kernel->generics[i];
    return NULL;
}

static tg_status apply(struct node *node, const tg_choice *choice)
{
    if (!choice || choice->count < 0 || choice->count > TG_MAX_TUNABLES)
        return FAIL(TG_INVALID, "a choice has from 0 to %d settings", TG_MAX_TUNABLES);
    for (int i = 0; i < choice->count; i++) {
        const tg_setting *setting = &choice->settings[i];
        if (!memchr(setting->name, 0, sizeof setting->name))
            return FAIL(TG_INVALID, "setting %d of a choice has a name with no end", i);
        TRY(tuned_find_generic(launch_kernel(node), setting->name)
                ? launch_set_generic(node, setting->name, false, setting->value)
                : launch_set_hint(node, setting->name, setting->value));
    }
    return TG_OK;
}

tg_op tg_choose(tg_op launch, const tg_choice *choice)
{
    struct node *node;
    tg_status status = launch_take(launch, __func__, &node);
    return op_from_node(status == TG_OK ? apply(node, choice) : status, node);
}

bool tuned_suits(const struct node *launch, const tg_choice *choice)
{
    struct node *copy = node_copy(launch);
    struct launch_variants variants;
    bool suits = copy && apply(copy, choice) == TG_OK &&
                 launch_compile(copy, copy->device->info.architecture, &variants) == TG_OK;
    node_release(copy);
    return suits;
}

// The choice has no settings if the record has no winner.
static tg_status read_winner(const struct node *node, struct digest key, tg_choice *choice)
{
    struct tuning_record record = {0};
    tg_status status = tuning_record_open(&record, node, key, false);
    *choice = record.has_best ? record.best : (tg_choice){0};
    tuning_record_release(&record);
    return status;
}

static tg_status look_up(struct node *node, struct digest key, tg_choice *choice)
{
    if (recall(key, choice))
        return TG_OK;
    TRY(read_winner(node, key, choice));
    if (choice->count == 0) {
        TRY(read_winner(node, tuned_nearby_key(node), choice));
        if (choice->count > 0 && !tuned_suits(node, choice))
            *choice = (tg_choice){0};
    }
    tuned_remember(key, choice);
    return TG_OK;
}

tg_op tg_tuned(tg_op launch)
{
    struct node *node;
    struct digest key;
    tg_choice choice;
    tg_status status = tuned_take(launch, __func__, &node, &key);
    if (status == TG_OK)
        status = look_up(node, key, &choice);
    return op_from_node(status == TG_OK ? apply(node, &choice) : status, node);
}

static tg_status check_search(const tg_search *search)
{
    if (!search || search->tunable_count < 0 || search->tunable_count > TG_MAX_TUNABLES ||
        (search->tunable_count > 0 && !search->tunables))
        return FAIL(TG_INVALID, "a search needs from 0 to %d tunables", TG_MAX_TUNABLES);
    if (!isfinite(search->seconds) || search->seconds < 0)
        return FAIL(TG_INVALID, "a search cannot give each candidate %g seconds", search->seconds);
    if (!isfinite(search->budget) || search->budget < 0)
        return FAIL(TG_INVALID, "a search cannot have a budget of %g seconds", search->budget);
    return TG_OK;
}

tg_status tg_tune(tg_op launch, const tg_search *search, tg_choice *best)
{
    struct node *node;
    struct digest key;
    tg_choice found;
    tg_status status = tuned_take(launch, __func__, &node, &key);
    if (status == TG_OK)
        status = check_search(search);
    if (status == TG_OK)
        status = tuner_search(node, key, search, &found);
    node_release(node);
    if (status == TG_OK && best)
        *best = found;
    return status;
}

// Names the outcome of this search for this launch, within the process.
static struct digest add_search(struct digest key, const tg_search *search)
{
    for (int i = 0; i < search->tunable_count; i++) {
        const tg_tunable *tunable = &search->tunables[i];
        key = digest_add_text(key, tunable->name ? tunable->name : "");
        if (tunable->values && tunable->count > 0)
            key = digest_add(key, tunable->values, (size_t)tunable->count * sizeof(int64_t));
    }
    return digest_add_number(key, search->compare);
}

static tg_status settle(struct node *node, struct digest key, const tg_search *search,
                        tg_choice *choice)
{
    TRY(check_search(search));
    if (search->afresh)
        return FAIL(TG_INVALID, "tg_autotune cannot search afresh; call tg_tune for that");
    struct digest own = search_is_derived(search) ? key : add_search(key, search);
    if (recall(own, choice) && choice->count > 0)
        return TG_OK;
    *choice = (tg_choice){0};
    if (search_is_derived(search))
        TRY(read_winner(node, key, choice));
    if (choice->count == 0)
        TRY(tuner_search(node, key, search, choice));
    tuned_remember(own, choice);
    return TG_OK;
}

tg_op tg_autotune(tg_op launch, const tg_search *search, tg_choice *chosen)
{
    struct node *node;
    struct digest key;
    tg_choice choice;
    tg_status status = tuned_take(launch, __func__, &node, &key);
    if (status == TG_OK)
        status = settle(node, key, search, &choice);
    if (status == TG_OK && chosen)
        *chosen = choice;
    return op_from_node(status == TG_OK ? apply(node, &choice) : status, node);
}

static void hold_for_fork(void)
{
    pthread_mutex_lock(&lock);
}

static void release_after_fork(void)
{
    pthread_mutex_unlock(&lock);
}

AT_FORK(FORK_RANK_LEAF, hold_for_fork, release_after_fork, release_after_fork)
