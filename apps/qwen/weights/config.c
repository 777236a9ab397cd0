// Reads a model's configuration, and refuses every option that would change what it computes.
#include "quantized.h"
#include "settings.h"
#include "source.h"

#include <strings.h>

enum { MAX_LAYERS = 1024, MAX_HEADS = 1024, MAX_EXPERTS = 1024, MAX_ACTIVE_EXPERTS = 32 };

static bool read_architecture(const json_t *root, struct qwen_config *config)
{
    static const char *const options[] = {"attention_bias", "mlp_bias", "use_sliding_window",
                                          "rope_interleaved"};
    const json_t *type = qwen_setting(root, "model_type"),
                 *activation = qwen_setting(root, "hidden_act");
    config->is_qwen = qwen_json_is(type, "qwen3") || qwen_json_is(type, "qwen3_moe");
    config->has_biases = qwen_json_is(type, "qwen2");
    config->is_tied = json_is_true(qwen_setting(root, "tie_word_embeddings"));
    if (!type)
        return QWEN_FAIL("'model_type' is missing");
    if (!config->is_qwen && !config->has_biases && !qwen_json_is(type, "llama"))
        return QWEN_FAIL("the architecture '%s' is not supported: 'model_type' must be qwen3, "
                         "qwen3_moe, qwen2 or llama",
                         json_is_string(type) ? json_string_value(type) : "");
    if (activation && !qwen_json_is(activation, "silu"))
        return QWEN_FAIL("a 'hidden_act' other than silu is not supported");
    for (size_t i = 0; i < sizeof options / sizeof *options; i++)
        if (qwen_setting(root, options[i]) && !json_is_false(qwen_setting(root, options[i])))
            return QWEN_FAIL("the option '%s' is not supported", options[i]);
    return qwen_read_quantization(root, &(const struct qwen_encoding *){NULL});
}

static bool read_mlp(const json_t *root, struct qwen_config *config)
{
    const char *count =
        qwen_setting(root, "num_local_experts") ? "num_local_experts" : "num_experts";
    double step = 1;
    if (!qwen_json_is(qwen_setting(root, "model_type"), "qwen3_moe"))
        return json_integer_value(qwen_setting(root, count)) > 0
                   ? QWEN_FAIL("experts are supported only in Qwen3's architecture")
                   : qwen_read_count(root, "intermediate_size", QWEN_MAX_EXTENT,
                                     &config->intermediate);
    if (json_array_size(qwen_setting(root, "mlp_only_layers")) > 0)
        return QWEN_FAIL("the option 'mlp_only_layers' is not supported");
    config->normalizes_experts = json_is_true(qwen_setting(root, "norm_topk_prob"));
    return qwen_read_real(root, "decoder_sparse_step", 1, 1, &step) &&
           qwen_read_count(root, "moe_intermediate_size", QWEN_MAX_EXTENT, &config->intermediate) &&
           qwen_read_count(root, count, MAX_EXPERTS, &config->experts) &&
           qwen_read_count(root, "num_experts_per_tok",
                           config->experts < MAX_ACTIVE_EXPERTS ? config->experts
                                                                : MAX_ACTIVE_EXPERTS,
                           &config->active_experts);
}

static bool read_shape(const json_t *root, struct qwen_config *config)
{
    if (!qwen_read_count(root, "hidden_size", QWEN_MAX_EXTENT, &config->hidden) ||
        !read_mlp(root, config) ||
        !qwen_read_count(root, "num_hidden_layers", MAX_LAYERS, &config->layers) ||
        !qwen_read_count(root, "num_attention_heads", MAX_HEADS, &config->heads) ||
        !qwen_read_count(root, "vocab_size", QWEN_MAX_EXTENT, &config->vocabulary) ||
        !qwen_read_count(root, "max_position_embeddings", QWEN_MAX_EXTENT, &config->max_context))
        return false;
    config->key_heads = config->heads;
    config->head_size = config->is_qwen ? 128 : config->hidden / config->heads;
    if (!qwen_read_count(root, "num_key_value_heads", MAX_HEADS, &config->key_heads) ||
        !qwen_read_count(root, "head_dim", QWEN_MAX_HEAD_SIZE, &config->head_size))
        return false;
    if (config->heads % config->key_heads != 0)
        return QWEN_FAIL(
            "'num_attention_heads', %d, is not a multiple of 'num_key_value_heads', %d",
            config->heads, config->key_heads);
    return (config->head_size % 2 == 0 && config->head_size <= QWEN_MAX_HEAD_SIZE) ||
           QWEN_FAIL("'head_dim' must be even and at most %d, not %d", QWEN_MAX_HEAD_SIZE,
                     config->head_size);
}

static bool read_stop_tokens(const json_t *root, struct qwen_config *config)
{
    const json_t *list = qwen_setting(root, "eos_token_id");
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
                   qwen_read_rotation(root, config) &&
                   qwen_read_real(root, "rms_norm_eps", 0, 1, &epsilon) &&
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
        {"stop_strings", 0},    {"guidance_scale", 1}, {"mirostat", 0},
        {"xtc_probability", 0},
    };
    for (size_t i = 0; i < sizeof settings / sizeof *settings; i++) {
        const json_t *value = qwen_setting(root, settings[i].name);
        if (json_is_number(value) ? json_number_value(value) != settings[i].usual
                                  : json_array_size(value) > 0 || json_is_string(value))
            return settings[i].name;
    }
    return NULL;
}

static bool read_filters(const json_t *root, struct qwen_filters *filters)
{
    double repetition = 0, presence = 0, frequency = 0, min_p = 0;
    bool is_read = qwen_read_real(root, "repetition_penalty", 1e-6, 1e6, &repetition) &&
                   qwen_read_real(root, "presence_penalty", -1e6, 1e6, &presence) &&
                   qwen_read_real(root, "frequency_penalty", -1e6, 1e6, &frequency) &&
                   qwen_read_real(root, "min_p", 0, 1, &min_p);
    if (is_read)
        *filters = (struct qwen_filters){(float)repetition, (float)presence, (float)frequency,
                                         (float)min_p};
    return is_read;
}

static bool read_generation(const json_t *root, struct qwen_config *config)
{
    double temperature = 1, top_k = 50, top_p = 1; // the defaults of Transformers
    if (json_is_true(qwen_setting(root, "do_sample"))) {
        if (!qwen_read_real(root, "temperature", 0, 1e6, &temperature) ||
            !qwen_read_real(root, "top_k", 0, QWEN_MAX_EXTENT, &top_k) ||
            !qwen_read_real(root, "top_p", 0, 1, &top_p))
            return false;
        config->sampling = (struct qwen_sampling){(float)temperature, (int)top_k, (float)top_p, 0};
    }
    config->unsupported_setting = find_unsupported(root);
    return read_filters(root, &config->filters) && read_stop_tokens(root, config);
}

static bool read_document(const char *source, enum qwen_document document,
                          bool (*read)(const json_t *, struct qwen_config *),
                          struct qwen_config *config)
{
    json_t *root = qwen_source_read(source, document);
    if (!root)
        return false;
    bool is_read = read(root, config);
    json_decref(root);
    return is_read || qwen_source_blame(source, document);
}

bool qwen_config_read(const char *folder, struct qwen_config *config)
{
    *config = (struct qwen_config){.sampling = {.top_p = 1}};
    return read_document(folder, QWEN_CONFIG, read_model, config) &&
           read_document(folder, QWEN_GENERATION_CONFIG, read_generation, config);
}

bool qwen_config_named(const char *size, struct qwen_config *config)
{
    static const struct {
        const char *name;
        int hidden, intermediate, layers, heads;
        bool is_tied;
        int experts;
    } sizes[] = {
        {"0.6B", 1024, 3072, 28, 16, true, 0},      {"1.7B", 2048, 6144, 28, 16, true, 0},
        {"4B", 2560, 9728, 36, 32, true, 0},        {"8B", 4096, 12288, 36, 32, false, 0},
        {"14B", 5120, 17408, 40, 40, false, 0},     {"32B", 5120, 25600, 64, 64, false, 0},
        {"30B-A3B", 2048, 768, 48, 32, false, 128},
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
            .key_heads = sizes[i].experts ? 4 : 8,
            .head_size = 128,
            .vocabulary = 151936,
            .max_context = 40960,
            .epsilon = 1e-6F,
            .rope_theta = 1e6,
            .sampling = {.top_p = 1},
            .experts = sizes[i].experts,
            .active_experts = sizes[i].experts ? 8 : 0,
            .normalizes_experts = true,
        };
        return true;
    }
    return QWEN_FAIL("'%s' is not a size: use 0.6B, 1.7B, 4B, 8B, 14B, 32B or 30B-A3B", size);
}
