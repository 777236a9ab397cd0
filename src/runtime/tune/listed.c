// The candidates of a search whose caller lists each tunable's values.
#include "runtime/launch/bind.h"
#include "runtime/tune/tuner.h"

#include <inttypes.h>
#include <string.h>

enum { MAX_COMBINATIONS = 1 << 20 };

static tg_status check_tunable(const struct kernel *kernel, const tg_tunable *tunable)
{
    if (!tunable->name || strlen(tunable->name) >= sizeof(tg_setting){0}.name ||
        tunable->count < 1 || !tunable->values)
        return FAIL(TG_INVALID, "a tunable needs a name of under 32 bytes, and at least one value");
    bool is_generic = tuned_find_generic(kernel, tunable->name) != NULL;
    int64_t generics[MAX_GENERICS];
    struct hint_setting hint;
    if (!is_generic && bind_parse_hint(tunable->name, 0, &hint) != TG_OK)
        return FAIL(TG_INVALID, "%s: there is no generic '%s', and %s", kernel->name, tunable->name,
                    tg_error());
    for (int i = 0; i < tunable->count; i++) {
        int64_t value = tunable->values[i];
        TRY(is_generic ? bind_generic(kernel, tunable->name, false, value, generics)
                       : bind_parse_hint(tunable->name, value, &hint));
        for (int k = 0; k < i; k++)
            if (tunable->values[k] == value)
                return FAIL(TG_INVALID, "the tunable '%s' has the value %" PRId64 " twice",
                            tunable->name, value);
    }
    return TG_OK;
}

static tg_status count_combinations(const struct kernel *kernel, const tg_search *search,
                                    int *count)
{
    *count = 1;
    for (int i = 0; i < search->tunable_count; i++) {
        const tg_tunable *tunable = &search->tunables[i];
        if (tunable->count > TG_MAX_CANDIDATES || tunable->count > MAX_COMBINATIONS / *count)
            return FAIL(TG_INVALID,
                        "a search takes up to %d values of a tunable, and 2^20 "
                        "combinations",
                        TG_MAX_CANDIDATES);
        TRY(check_tunable(kernel, tunable));
        for (int k = 0; k < i; k++)
            if (strcmp(search->tunables[k].name, tunable->name) == 0)
                return FAIL(TG_INVALID, "the tunable '%s' is given twice", tunable->name);
        *count *= tunable->count;
    }
    return TG_OK;
}

// The last tunable changes fastest.
static struct candidate candidate_of(const tg_search *search, int combination)
{
    struct candidate candidate = {0};
    for (int i = search->tunable_count - 1; i >= 0; i--) {
        const tg_tunable *tunable = &search->tunables[i];
        candidate.values[i] = tunable->values[combination % tunable->count];
        combination /= tunable->count;
    }
    return candidate;
}

tg_status listed_propose(struct tuner *tuner)
{
    const tg_search *search = tuner->search;
    int combinations;
    TRY(count_combinations(launch_kernel(tuner->launch), search, &combinations));
    for (int i = 0; i < search->tunable_count; i++)
        tuner->names[tuner->tunable_count++] = search->tunables[i].name;
    for (int i = 0; i < combinations; i++) {
        struct candidate candidate = candidate_of(search, i);
        tg_choice choice = tuner_choice(tuner, &candidate);
        if (search->accept && !search->accept(search->context, &choice))
            continue;
        if (tuner->count == TG_MAX_CANDIDATES)
            return FAIL(TG_INVALID, "a search takes up to %d candidates", TG_MAX_CANDIDATES);
        tuner->candidates[tuner->count++] = candidate;
        struct digest own = digest_add_text((struct digest){0}, choice_text(&choice).text);
        tuner->space.low += own.low; // a sum, so that their order does not matter
        tuner->space.high += own.high;
    }
    return tuner->count > 0 ? TG_OK : FAIL(TG_INVALID, "the search accepts no candidate");
}
