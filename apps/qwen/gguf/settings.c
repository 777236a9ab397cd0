// See documents.h. This file gives the model's shape and its sampling, which config.c then checks.
#include "documents.h"

#include "weights/settings.h"

#include <math.h>
#include <string.h>

enum { KEY_SIZE = 96 };

struct translation {
    const char *key, *field; // GGUF's, after a prefix; and Hugging Face's
    bool is_required;
};

json_t *qwen_gguf_value(const struct gguf *file, const char *key)
{
    struct gguf_items items = qwen_gguf_find(file, key);
    struct gguf_string string;
    double number;
    if (items.count != 1)
        return NULL;
    if (qwen_gguf_next_string(&items, &string))
        return json_stringn(string.bytes, string.size);
    qwen_gguf_next_number(&items, &number);
    bool is_whole = fabs(number) < 0x1p53 && number == floor(number);
    return is_whole ? json_integer((json_int_t)number) : json_real(number);
}

// The table ends with an empty row.
static bool translate(const struct gguf *file, const char *prefix, const struct translation *table,
                      json_t *object)
{
    for (const struct translation *t = table; t->key; t++) {
        char key[KEY_SIZE];
        snprintf(key, sizeof key, "%s.%s", prefix, t->key);
        bool is_present = qwen_gguf_find(file, key).count > 0;
        if (!is_present && t->is_required)
            return QWEN_FAIL("the key '%s' is missing", key);
        if (is_present && json_object_set_new(object, t->field, qwen_gguf_value(file, key)) != 0)
            return QWEN_FAIL("the key '%s' must be one finite number, or one string", key);
    }
    return true;
}

static json_t *kept_if(bool is_good, json_t *object)
{
    if (is_good)
        return object;
    json_decref(object);
    return NULL;
}

static bool add(json_t *object, const char *field, json_t *value)
{
    return json_object_set_new(object, field, value) == 0 || QWEN_FAIL("out of memory");
}

// Llama 3's scaling comes as a tensor, with a factor for each frequency. It may lie past the end of
// a file that is still being fetched, which loading would refuse.
static bool add_rope_factors(const struct gguf *file, json_t *rope)
{
    const struct gguf_tensor *tensor = qwen_gguf_tensor(file, GGUF_ROPE_FACTORS);
    if (!tensor)
        return true;
    if (tensor->encoding != &qwen_f32 || tensor->size > QWEN_MAX_HEAD_SIZE / 2 * sizeof(float))
        return QWEN_FAIL("the tensor '%s' must be an F32 for each frequency", tensor->name);
    const uint8_t *bytes = qwen_gguf_bytes(file, tensor);
    if (!bytes)
        return true;
    json_t *factors = json_array();
    for (size_t at = 0; at < tensor->size; at += sizeof(float)) {
        float factor;
        memcpy(&factor, bytes + at, sizeof factor);
        json_array_append_new(factors, isfinite(factor) ? json_real(factor) : json_null());
    }
    return add(rope, "frequency_factors", factors);
}

static bool add_rope(const struct gguf *file, const char *architecture, json_t *config)
{
    static const struct translation table[] = {
        {"rope.freq_base", "rope_theta", false},
        {"rope.scaling.type", "rope_type", false},
        {"rope.scaling.factor", "factor", false},
        {"rope.scaling.original_context_length", "original_max_position_embeddings", false},
        {"rope.scaling.yarn_attn_factor", "attention_factor", false},
        {"rope.scaling.yarn_beta_fast", "beta_fast", false},
        {"rope.scaling.yarn_beta_slow", "beta_slow", false},
        {"rope.scaling.yarn_truncate", "truncate", false},
        {"rope.scaling.yarn_log_multiplier", "mscale", false},
        {"rope.scaling.yarn_ext_factor", "yarn_ext_factor", false},
        {"rope.scaling.attn_factor", "attn_factor", false},
        {"rope.dimension_count", "rotary_dim", false},
        {0},
    };
    json_t *rope = json_object();
    if (!add(config, "rope_parameters", rope) || !translate(file, architecture, table, rope))
        return false;
    double one;
    if (!qwen_read_real(rope, "yarn_ext_factor", 1, 1, &one) ||
        !qwen_read_real(rope, "attn_factor", 1, 1, &one))
        return false;
    if (qwen_json_is(json_object_get(rope, "rope_type"), "none"))
        json_object_del(rope, "rope_type");
    return add_rope_factors(file, rope);
}

static bool add_shape(const struct gguf *file, const char *architecture, json_t *config)
{
    static const struct translation table[] = {
        {"block_count", "num_hidden_layers", true},
        {"context_length", "max_position_embeddings", true},
        {"embedding_length", "hidden_size", true},
        {"feed_forward_length", "intermediate_size", false},
        {"attention.head_count", "num_attention_heads", true},
        {"attention.head_count_kv", "num_key_value_heads", false},
        {"attention.key_length", "head_dim", false},
        {"attention.layer_norm_rms_epsilon", "rms_norm_eps", true},
        {"expert_count", "num_experts", false},
        {"expert_used_count", "num_experts_per_tok", false},
        {"expert_feed_forward_length", "moe_intermediate_size", false},
        {0},
    };
    const struct gguf_tensor *embedding = qwen_gguf_tensor(file, GGUF_EMBEDDING);
    if (!embedding)
        return QWEN_FAIL("the tensor '" GGUF_EMBEDDING "' is missing");
    return translate(file, architecture, table, config) &&
           add(config, "vocab_size", json_integer(embedding->extents[1])) &&
           add(config, "tie_word_embeddings",
               json_boolean(!qwen_gguf_tensor(file, "output.weight"))) &&
           add(config, "norm_topk_prob", json_true());
}

json_t *qwen_gguf_config(const struct gguf *file)
{
    static const char *const architectures[][2] = {
        {"qwen3", "qwen3"}, {"qwen3moe", "qwen3_moe"}, {"qwen2", "qwen2"}, {"llama", "llama"}};
    json_t *name = qwen_gguf_value(file, "general.architecture");
    const char *const *found = NULL;
    for (size_t i = 0; i < sizeof architectures / sizeof *architectures; i++)
        found = qwen_json_is(name, architectures[i][0]) ? architectures[i] : found;
    if (!found)
        qwen_set_error("the architecture '%s' is not supported: 'general.architecture' must be "
                       "qwen3, qwen3moe, qwen2 or llama",
                       json_is_string(name) ? json_string_value(name) : "");
    json_decref(name);
    json_t *config = found ? qwen_json_made(json_pack("{ss}", "model_type", found[1])) : NULL;
    return kept_if(config && add_shape(file, found[0], config) && add_rope(file, found[0], config),
                   config);
}

json_t *qwen_gguf_generation_config(const struct gguf *file)
{
    static const struct translation table[] = {
        {"temp", "temperature", false},
        {"top_k", "top_k", false},
        {"top_p", "top_p", false},
        {"min_p", "min_p", false},
        {"penalty_repeat", "repetition_penalty", false},
        {"mirostat", "mirostat", false},
        {"xtc_probability", "xtc_probability", false},
        {0},
    };
    json_t *config = qwen_json_made(json_pack("{so}", "eos_token_id", qwen_gguf_stop_tokens(file)));
    return kept_if(
        config && translate(file, "general.sampling", table, config) &&
            add(config, "do_sample", json_boolean(json_object_get(config, "temperature"))),
        config);
}
