// Reads the rotary embedding's settings. Each kind of scaling slows some of the frequencies, so
// that a longer context turns them no further than training did.
#include "settings.h"

#include <math.h>

#define TRAINED "original_max_position_embeddings"

static bool need_real(const json_t *object, const char *name, double low, double *real)
{
    return qwen_setting(object, name) ? qwen_read_real(object, name, low, 1e6, real)
                                      : QWEN_FAIL("'%s' is missing", name);
}

// `share` of the frequency is slowed by `factor`, and the rest is kept.
static float blend(double share, double factor)
{
    share = fmin(fmax(share, 0), 1);
    return (float)(1 / (share / factor + 1 - share));
}

static bool read_linear(const json_t *settings, struct qwen_config *config)
{
    double factor;
    if (!need_real(settings, "factor", 1, &factor))
        return false;
    for (int i = 0; i < config->head_size / 2; i++)
        config->rope_factors[i] = (float)factor;
    return true;
}

// Llama 3.1 blends by how many turns a frequency makes in the context that it was trained on.
static bool read_llama3(const json_t *settings, struct qwen_config *config)
{
    double factor, few, many;
    int trained = 0;
    if (!need_real(settings, "factor", 1, &factor) ||
        !need_real(settings, "low_freq_factor", 0, &few) ||
        !need_real(settings, "high_freq_factor", few + 1e-6, &many) ||
        !qwen_read_count(settings, TRAINED, QWEN_MAX_EXTENT, &trained))
        return false;
    for (int i = 0; i < config->head_size / 2; i++) {
        double turns = trained / (2 * M_PI * pow(config->rope_theta, 2.0 * i / config->head_size));
        config->rope_factors[i] = blend((many - turns) / (many - few), factor);
    }
    return true;
}

// The index of the frequency that makes so many turns in a context.
static double index_of(const struct qwen_config *config, int context, double turns)
{
    return config->head_size / 2.0 * log(context / (2 * M_PI * turns)) / log(config->rope_theta);
}

// YaRN blends by a frequency's index, and also sharpens attention.
static bool read_yarn(const json_t *settings, struct qwen_config *config)
{
    double factor, many = 32, few = 1;
    int trained = config->max_context;
    if (qwen_setting(settings, "mscale") || qwen_setting(settings, "mscale_all_dim"))
        return QWEN_FAIL("YaRN's 'mscale' is not supported");
    if (!need_real(settings, "factor", 1, &factor))
        return false;
    double gain = 1 + log(factor) / 10;
    if (!qwen_read_count(settings, TRAINED, QWEN_MAX_EXTENT, &trained) ||
        !qwen_read_real(settings, "beta_fast", 1e-6, 1e6, &many) ||
        !qwen_read_real(settings, "beta_slow", 1e-6, 1e6, &few) ||
        !qwen_read_real(settings, "attention_factor", 1e-6, 1e6, &gain))
        return false;
    const json_t *truncates = qwen_setting(settings, "truncate");
    double low = index_of(config, trained, many), high = index_of(config, trained, few);
    if (!truncates || json_is_true(truncates) || json_integer_value(truncates)) {
        low = floor(low);
        high = ceil(high);
    }
    low = fmax(low, 0);
    high = fmin(high, config->head_size - 1);
    for (int i = 0; i < config->head_size / 2; i++)
        config->rope_factors[i] = blend((i - low) / (high == low ? 0.001 : high - low), factor);
    config->rope_gain = (float)gain;
    // Qwen's instructions add the scaling, and leave 'max_position_embeddings' as it was.
    config->max_context = (int)fmax(config->max_context, fmin(trained * factor, QWEN_MAX_EXTENT));
    return true;
}

// GGUF lists the factors themselves.
static bool read_listed(const json_t *factors, struct qwen_config *config)
{
    bool is_good = json_array_size(factors) == (size_t)config->head_size / 2;
    for (int i = 0; is_good && i < config->head_size / 2; i++) {
        double factor = json_number_value(json_array_get(factors, (size_t)i));
        is_good = factor >= 1e-6 && factor <= 1e6;
        config->rope_factors[i] *= is_good ? (float)factor : 1;
    }
    return is_good || QWEN_FAIL("the rotary embedding needs a positive factor for each frequency");
}

static bool read_scaling(const json_t *settings, const json_t *type, struct qwen_config *config)
{
    if (!type || qwen_json_is(type, "default"))
        return true;
    if (qwen_json_is(type, "linear"))
        return read_linear(settings, config);
    if (qwen_json_is(type, "llama3"))
        return read_llama3(settings, config);
    if (qwen_json_is(type, "yarn"))
        return read_yarn(settings, config);
    return QWEN_FAIL("the 'rope_type' '%s' is not supported, only linear, llama3 and yarn",
                     json_is_string(type) ? json_string_value(type) : "");
}

// Versions of Transformers keep these at the top, in `rope_scaling` or in `rope_parameters`.
bool qwen_read_rotation(const json_t *root, struct qwen_config *config)
{
    const json_t *places[] = {root, qwen_setting(root, "rope_parameters"),
                              qwen_setting(root, "rope_scaling")};
    const json_t *scaling = NULL, *type = NULL;
    config->rope_theta = 10000;
    for (int i = 0; i < 3; i++) {
        const json_t *named = qwen_setting(places[i], "rope_type");
        double share = 1, size = config->head_size;
        if (!named && i > 0)
            named = qwen_setting(places[i], "type");
        if (named && !qwen_json_is(named, "default")) {
            scaling = places[i];
            type = named;
        }
        if (!qwen_read_real(places[i], "rope_theta", 1, 1e30, &config->rope_theta) ||
            !qwen_read_real(places[i], "partial_rotary_factor", 1, 1, &share) ||
            !qwen_read_real(places[i], "rotary_dim", size, size, &size))
            return false;
    }
    config->rope_gain = 1;
    for (int i = 0; i < config->head_size / 2; i++)
        config->rope_factors[i] = 1;
    const json_t *factors = qwen_setting(places[1], "frequency_factors");
    return read_scaling(scaling, type, config) && (!factors || read_listed(factors, config));
}
