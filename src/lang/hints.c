// The names of the hints, and the values that each takes.
#include "lang/hints.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

static const struct {
    const char *name;
    int highest;
    bool is_power_of_two;
} hint_rules[HINT_COUNT] = {
    [HINT_WARPS] = {"warps", 32, true},      [HINT_OCCUPANCY] = {"occupancy", 32, false},
    [HINT_CLUSTER] = {"cluster", 16, true},  [HINT_STAGES] = {"stages", 16, false},
    [HINT_LATENCY] = {"latency", 10, false}, [HINT_PERSISTENT] = {"persistent", 1, false},
    [HINT_BAND] = {"band", 1 << 16, false},
};

// Skips a leading `sm_90::`. Anything else stays, and then matches no hint.
static const char *skip_architecture(const char *name, int16_t *architecture)
{
    *architecture = 0;
    if (strncmp(name, "sm_", 3) != 0 || name[3] < '1' || name[3] > '9')
        return name;
    char *end;
    long number = strtol(name + 3, &end, 10);
    if (number > 9999 || strncmp(end, "::", 2) != 0)
        return name;
    *architecture = (int16_t)number;
    return end + 2;
}

tg_status bind_parse_hint(const char *name, int64_t value, struct hint_setting *setting)
{
    const char *plain = skip_architecture(name, &setting->architecture);
    for (int hint = 0; hint < HINT_COUNT; hint++) {
        if (strcmp(hint_rules[hint].name, plain) != 0)
            continue;
        bool is_power_of_two = hint_rules[hint].is_power_of_two;
        if (value < 0 || value > hint_rules[hint].highest ||
            (is_power_of_two && (value & (value - 1)) != 0))
            return FAIL(TG_INVALID, "the hint '%s' must be %sfrom 1 to %d, or 0, not %" PRId64,
                        plain, is_power_of_two ? "a power of two " : "", hint_rules[hint].highest,
                        value);
        setting->hint = (int16_t)hint;
        setting->value = (int32_t)value;
        return TG_OK;
    }
    return FAIL(TG_INVALID,
                "there is no hint '%s'; the hints are warps, occupancy, cluster, stages, latency, "
                "persistent and band, each with an optional prefix such as sm_90::",
                name);
}

tg_status bind_hint(const char *name, int64_t value, int architecture, int32_t *hints)
{
    struct hint_setting setting;
    TRY(bind_parse_hint(name, value, &setting));
    if (setting.architecture == 0 || setting.architecture == architecture)
        hints[setting.hint] = setting.value;
    return TG_OK;
}
