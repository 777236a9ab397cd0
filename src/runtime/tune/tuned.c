// Applies choices to launches, and keeps the latest in memory so that tg_tuned seldom reads a file.
#include "runtime/tune/tuned.h"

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

tg_status tuned_take(tg_op op, const char *caller, struct node **node, struct digest *key)
{
    TRY(launch_take(op, caller, node));
    if (!(*node)->device)
        TRY(node_find_device(*node));
    TRY(launch_digest(*node, key));
    const struct device *device = (*node)->device;
    *key = digest_add_number(digest_add_text(*key, tuning_device_name(device)),
                             device->info.processors);
    return TG_OK;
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

static tg_status look_up(const struct node *node, struct digest key, tg_choice *choice)
{
    if (recall(key, choice))
        return TG_OK;
    struct tuning_record record = {0};
    tg_status status = tuning_record_open(&record, node, key, false);
    *choice = record.has_best ? record.best : (tg_choice){0};
    tuning_record_release(&record);
    if (status == TG_OK)
        tuned_remember(key, choice);
    return status;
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
