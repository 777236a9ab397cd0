// Reads a model's configuration, and refuses every option that would change what it computes.
#include "json.h"
#include "model.h"

#include <string.h>
#include <strings.h>

enum { MAX_EXTENT = 1 << 24, MAX_LAYERS = 1024, MAX_HEADS = 1024, MAX_HEAD_SIZE = 512 };

static const json_t *field(const json_t *object, const char *name)
{
    const json_t *value = json_object_get(object, name);
    return json_is_null(value) ? NULL : value;
}

// A field that is absent leaves `*count` as it is, unless that is 0.
static bool read_count(const json_t *object, const char *name, int limit, int *count)
{
    const json_t *value = field(object, name);
    if (!value)
        return *count > 0 || QWEN_FAIL("'%s' is missing", name);
    if (json_integer_value(value) < 1 || json_integer_value(value) > limit)
        return QWEN_FAIL("'%s' must be an integer from 1 to %d", name, limit);
    *count = (int)json_integer_value(value);
    return true;
}

static bool read_real(const json_t *object, const char *name, double low, double high, double *real)
{
    const json_t *value = field(object, name);
    if (!value)
        return true;
    *real = json_number_value(value);
    return (json_is_number(value) && *real >= low && *real <= high) ||
           QWEN_FAIL("'%s' must be a number from %g to %g", name, low, high);
}

static bool is_text(const json_t *value, const char *text)
{
    return json_is_string(value) && strcmp(json_string_value(value), text) == 0;
}

static bool read_architecture(const json_t *root, struct qwen_config *config)
{
    static const char *const options[] = {"attention_bias", "mlp_bias", "use_sliding_window",
                                          "rope_interleaved", "quantization_config"};
    const json_t *type = field(root, "model_type"), *activation = field(root, "hidden_act");
    config->is_qwen = is_text(type, "qwen3");
    config->is_tied = json_is_true(field(root, "tie_word_embeddings"));
    if (!config->is_qwen && !is_text(type, "llama"))
        return QWEN_FAIL(
            "the architecture '%s' is not supported: 'model_type' must be qwen3 or llama",
            json_is_string(type) ? json_string_value(type) : "");
    if (activation && !is_text(activation, "silu"))
        return QWEN_FAIL("a 'hidden_act' other than silu is not supported");
    for (size_t i = 0; i < sizeof options / sizeof *options; i++)
        if (field(root, options[i]) && !json_is_false(field(root, options[i])))
            return QWEN_FAIL("the option '%s' is not supported", options[i]);
    return true;
}

static bool read_shape(const json_t *root, struct qwen_config *config)
{
    if (!read_count(root, "hidden_size", MAX_EXTENT, &config->hidden) ||
        !read_count(root, "intermediate_size", MAX_EXTENT, &config->intermediate) ||
        !read_count(root, "num_hidden_layers", MAX_LAYERS, &config->layers) ||
        !read_count(root, "num_attention_heads", MAX_HEADS, &config->heads) ||
        !read_count(root, "vocab_size", MAX_EXTENT, &config->vocabulary) ||
        !read_count(root, "max_position_embeddings", MAX_EXTENT, &config->max_context))
        return false;
    config->key_heads = config->heads;
    config->head_size = config->is_qwen ? 128 : config->hidden / config->heads;
    if (!read_count(root, "num_key_value_heads", MAX_HEADS, &config->key_heads) ||
        !read_count(root, "head_dim", MAX_HEAD_SIZE, &config->head_size))
        return false;
    if (config->heads % config->key_heads != 0)
        return QWEN_FAIL(
            "'num_attention_heads', %d, is not a multiple of 'num_key_value_heads', %d",
            config->heads, config->key_heads);
    return (config->head_size % 2 == 0 && config->head_size <= MAX_HEAD_SIZE) ||
           QWEN_FAIL("'head_dim' must be even and at most %d, not %d", MAX_HEAD_SIZE,
                     config->head_size);
}

// Versions of Transformers keep these at the top, in `rope_scaling` or in `rope_parameters`.
static bool read_rotation(const json_t *root, struct qwen_config *config)
{
    const json_t *places[] = {root, field(root, "rope_scaling"), field(root, "rope_parameters")};
    config->rope_theta = 10000;
    for (int i = 0; i < 3; i++) {
        const json_t *type = field(places[i], "rope_type");
        double share = 1;
        if (!type && i > 0)
            type = field(places[i], "type");
        if (type && !is_text(type, "default"))
            return QWEN_FAIL("the 'rope_type' '%s' is not supported, only plain rotary embedding",
                             json_is_string(type) ? json_string_value(type) : "");
        if (!read_real(places[i], "rope_theta", 1, 1e30, &config->rope_theta) ||
            !read_real(places[i], "partial_rotary_factor", 1, 1, &share))
            return false;
    }
    return true;
}

static bool read_stop_tokens(const json_t *root, struct qwen_config *config)
{
    const json_t *list = field(root, "eos_token_id");
    if (!list)
        return true;
    size_t count = json_is_array(list) ? json_array_size(list) : 1;
    if (count > QWEN_MAX_STOP_TOKENS)
        return QWEN_FAIL("'eos_token_id' holds more than %d tokens", QWEN_MAX_STOP_TOKENS);
    config->stop_token_count = (int)count;
    for (size_t i = 0; i < count; i++) {
        const json_t *token = json_is_array(list) ? json_array_get(list, i) : list;
        json_int_t id = json_is_integer(token) ? json_integer_value(token) : -1;
        if (id < 0 || id >= config->vocabulary)
            return QWEN_FAIL("'eos_token_id' must hold tokens of the vocabulary");
        config->stop_tokens[i] = (int32_t)id;
    }
    return true;
}

static bool read_model(const json_t *root, struct qwen_config *config)
{
    double epsilon = 1e-6;
    bool is_read = read_architecture(root, config) && read_shape(root, config) &&
                   read_rotation(root, config) && read_real(root, "rms_norm_eps", 0, 1, &epsilon) &&
                   read_stop_tokens(root, config);
    config->epsilon = (float)epsilon;
    return is_read;
}

// The first setting that would make Transformers choose other tokens, and that the engine lacks.
static const char *find_unsupported(const json_t *root)
{
    static const struct {
        const char *name;
        double usual;
    } settings[] = {
        {"num_beams", 1},       {"typical_p", 1},      {"epsilon_cutoff", 0},
        {"eta_cutoff", 0},      {"penalty_alpha", 0},  {"no_repeat_ngram_size", 0},
        {"min_length", 0},      {"min_new_tokens", 0}, {"bad_words_ids", 0},
        {"suppress_tokens", 0}, {"sequence_bias", 0},  {"begin_suppress_tokens", 0},
        {"stop_strings", 0},    {"guidance_scale", 1},
    };
    for (size_t i = 0; i < sizeof settings / sizeof *settings; i++) {
        const json_t *value = field(root, settings[i].name);
        if (json_is_number(value) ? json_number_value(value) != settings[i].usual
                                  : json_array_size(value) > 0 || json_is_string(value))
            return settings[i].name;
    }
    return NULL;
}

static bool read_filters(const json_t *root, struct qwen_filters *filters)
{
    double repetition = 0, presence = 0, frequency = 0, min_p = 0;
    bool is_read = read_real(root, "repetition_penalty", 1e-6, 1e6, &repetition) &&
                   read_real(root, "presence_penalty", -1e6, 1e6, &presence) &&
                   read_real(root, "frequency_penalty", -1e6, 1e6, &frequency) &&
                   read_real(root, "min_p", 0, 1, &min_p);
    if (is_read)
        *filters = (struct qwen_filters){(float)repetition, (float)presence, (float)frequency,
                                         (float)min_p};
    return is_read;
}

static bool read_generation(const json_t *root, struct qwen_config *config)
{
    double temperature = 1, top_k = 50, top_p = 1; // the defaults of Transformers
    if (json_is_true(field(root, "do_sample"))) {
        if (!read_real(root, "temperature", 0, 1e6, &temperature) ||
            !read_real(root, "top_k", 0, MAX_EXTENT, &top_k) ||
            !read_real(root, "top_p", 0, 1, &top_p))
            return false;
        config->sampling = (struct qwen_sampling){(float)temperature, (int)top_k, (float)top_p, 0};
    }
    config->unsupported_setting = find_unsupported(root);
    return read_filters(root, &config->filters) && read_stop_tokens(root, config);
}

static bool read_file(const char *folder, const char *name,
                      bool (*read)(const json_t *, struct qwen_config *),
                      struct qwen_config *config)
{
    json_t *root = qwen_json_load(folder, name);
    if (!root)
        return false;
    bool is_read = read(root, config);
    json_decref(root);
    return is_read || QWEN_FAIL("%s/%s: %s", folder, name, qwen_error());
}

bool qwen_config_read(const char *folder, struct qwen_config *config)
{
    *config = (struct qwen_config){.sampling = {.top_p = 1}};
    return read_file(folder, "config.json", read_model, config) &&
           (!qwen_file_exists(folder, "generation_config.json") ||
            read_file(folder, "generation_config.json", read_generation, config));
}

bool qwen_config_named(const char *size, struct qwen_config *config)
{
    static const struct {
        const char *name;
        int hidden, intermediate, layers, heads;
        bool is_tied;
    } sizes[] = {
        {"0.6B", 1024, 3072, 28, 16, true},  {"1.7B", 2048, 6144, 28, 16, true},
        {"4B", 2560, 9728, 36, 32, true},    {"8B", 4096, 12288, 36, 32, false},
        {"14B", 5120, 17408, 40, 40, false}, {"32B", 5120, 25600, 64, 64, false},
    };
    for (size_t i = 0; i < sizeof sizes / sizeof *sizes; i++) {
        if (strcasecmp(size, sizes[i].name) != 0)
            continue;
        *config = (struct qwen_config){
            .is_qwen = true,
            .is_tied = sizes[i].is_tied,
            .hidden = sizes[i].hidden,
            .intermediate = sizes[i].intermediate,
            .layers = sizes[i].layers,
            .heads = sizes[i].heads,
            .key_heads = 8,
            .head_size = 128,
            .vocabulary = 151936,
            .max_context = 40960,
            .epsilon = 1e-6F,
            .rope_theta = 1e6,
            .sampling = {.top_p = 1},
        };
        return true;
    }
    return QWEN_FAIL("'%s' is not a size: use 0.6B, 1.7B, 4B, 8B, 14B or 32B", size);
}
