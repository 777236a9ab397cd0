// See checkpoint.h.
#include "checkpoint.h"

#include "gguf/documents.h"
#include "quantized.h"
#include "source.h"

#include <stdlib.h>

enum { NAME_SIZE = 96 };

static const struct {
    const char *module, *in_gguf;
} names[] = {
    [QWEN_EMBEDDING] = {"model.embed_tokens", "token_embd"},
    [QWEN_LAST_NORM] = {"model.norm", "output_norm"},
    [QWEN_HEAD] = {"lm_head", "output"},
    [QWEN_ATTENTION_NORM] = {"input_layernorm", "attn_norm"},
    [QWEN_QUERY] = {"self_attn.q_proj", "attn_q"},
    [QWEN_KEY] = {"self_attn.k_proj", "attn_k"},
    [QWEN_VALUE] = {"self_attn.v_proj", "attn_v"},
    [QWEN_QUERY_BIAS] = {"self_attn.q_proj", "attn_q"},
    [QWEN_KEY_BIAS] = {"self_attn.k_proj", "attn_k"},
    [QWEN_VALUE_BIAS] = {"self_attn.v_proj", "attn_v"},
    [QWEN_QUERY_NORM] = {"self_attn.q_norm", "attn_q_norm"},
    [QWEN_KEY_NORM] = {"self_attn.k_norm", "attn_k_norm"},
    [QWEN_OUT] = {"self_attn.o_proj", "attn_output"},
    [QWEN_MLP_NORM] = {"post_attention_layernorm", "ffn_norm"},
    [QWEN_ROUTER] = {"mlp.gate", "ffn_gate_inp"},
    [QWEN_GATE] = {"gate_proj", "ffn_gate"},
    [QWEN_UP] = {"up_proj", "ffn_up"},
    [QWEN_DOWN] = {"down_proj", "ffn_down"},
};

struct qwen_checkpoint {
    const char *source;
    const struct qwen_config *config;
    tg_dtype dtype;
    struct gguf *gguf; // or else the rest
    struct safetensors *files;
    const struct qwen_encoding *quantization;
};

static bool open_folder(struct qwen_checkpoint *c)
{
    json_t *settings = qwen_source_read(c->source, QWEN_CONFIG);
    bool is_read = settings && qwen_read_quantization(settings, &c->quantization);
    json_decref(settings);
    return is_read && (c->files = safetensors_open(c->source));
}

struct qwen_checkpoint *qwen_checkpoint_open(const char *source, const struct qwen_config *config)
{
    struct qwen_checkpoint *c = qwen_allocate(1, sizeof *c);
    if (!c)
        return NULL;
    *c = (struct qwen_checkpoint){.source = source, .config = config};
    if (qwen_source_is_gguf(source) ? (c->gguf = qwen_gguf_open(source)) != NULL : open_folder(c))
        return c;
    free(c);
    return NULL;
}

void qwen_checkpoint_close(struct qwen_checkpoint *c)
{
    if (!c)
        return;
    qwen_gguf_close(c->gguf);
    safetensors_close(c->files);
    free(c);
}

static const char *suffix_of(enum qwen_tensor_role role)
{
    return role >= QWEN_QUERY_BIAS && role <= QWEN_VALUE_BIAS ? "bias" : "weight";
}

static void name_module(const struct qwen_checkpoint *c, struct qwen_wanted w, char name[NAME_SIZE])
{
    const char *module = names[w.role].module;
    if (w.role < QWEN_ATTENTION_NORM)
        snprintf(name, NAME_SIZE, "%s", module);
    else if (w.role < QWEN_GATE || !c->config->experts)
        snprintf(name, NAME_SIZE, "model.layers.%d.%s%s", w.layer, w.role < QWEN_GATE ? "" : "mlp.",
                 module);
    else
        snprintf(name, NAME_SIZE, "model.layers.%d.mlp.experts.%d.%s", w.layer, w.expert, module);
}

// Beside quantised matrices the other tensors may differ in type, and the first one's is used.
static bool find_in_folder(struct qwen_checkpoint *c, struct qwen_wanted w, struct qwen_stored *s)
{
    char module[NAME_SIZE], name[2 * NAME_SIZE];
    name_module(c, w, module);
    if (!w.is_vector && qwen_is_quantized(c->files, module, c->quantization)) {
        s->encoding = c->quantization;
        return qwen_find_quantized(c->files, module, s);
    }
    snprintf(name, sizeof name, "%s.%s", module, suffix_of(w.role));
    tg_dtype dtype = c->quantization ? 0 : c->dtype;
    s->bytes = safetensors_find(
        c->files, name, w.is_vector ? TG_SHAPE(w.rows) : TG_SHAPE(w.rows, w.columns), &dtype);
    s->encoding = qwen_dense_encoding(dtype);
    c->dtype = c->dtype ? c->dtype : dtype;
    return s->bytes;
}

static bool check_extents(const struct gguf_tensor *tensor, struct qwen_wanted w, int experts)
{
    int64_t extents[GGUF_MAX_RANK] = {w.is_vector ? w.rows : w.columns, w.is_vector ? 1 : w.rows,
                                      experts, 1};
    for (int axis = 0; axis < GGUF_MAX_RANK; axis++)
        if (tensor->extents[axis] != extents[axis])
            return QWEN_FAIL("the tensor '%s' has extent %lld on axis %d, but the keys imply %lld",
                             tensor->name, (long long)tensor->extents[axis], axis,
                             (long long)extents[axis]);
    return !w.is_vector || tensor->encoding->dtype ||
           QWEN_FAIL("the tensor '%s' is a vector, and must not be quantised", tensor->name);
}

static bool find_in_gguf(struct qwen_checkpoint *c, struct qwen_wanted w, struct qwen_stored *s)
{
    char name[NAME_SIZE];
    bool has_experts = w.role >= QWEN_GATE && c->config->experts;
    int used = w.role < QWEN_ATTENTION_NORM ? 0 : snprintf(name, sizeof name, "blk.%d.", w.layer);
    snprintf(name + used, sizeof name - (size_t)used, "%s%s.%s", names[w.role].in_gguf,
             has_experts ? "_exps" : "", suffix_of(w.role));
    struct gguf_tensor *tensor = qwen_gguf_tensor(c->gguf, name);
    if (!tensor)
        return QWEN_FAIL("the tensor '%s' is missing", name);
    if (!check_extents(tensor, w, has_experts ? c->config->experts : 1) ||
        !(s->bytes = qwen_gguf_bytes(c->gguf, tensor)))
        return false;
    tensor->is_used = true;
    s->encoding = tensor->encoding;
    s->bytes += qwen_stored_size(s, w.expert * w.rows);
    // llama.cpp rotates neighbours in a Llama, and so reorders these rows.
    if ((w.role == QWEN_QUERY || w.role == QWEN_KEY) && !c->config->is_qwen &&
        !c->config->has_biases)
        s->paired_head = c->config->head_size;
    // Norms are always F32 there, so a layer's matrix tells the type.
    if (w.role == QWEN_QUERY && !c->dtype)
        c->dtype = s->encoding->dtype ? s->encoding->dtype : TG_BF16;
    return true;
}

bool qwen_checkpoint_find(struct qwen_checkpoint *c, struct qwen_wanted wanted,
                          struct qwen_stored *stored)
{
    *stored = (struct qwen_stored){.rows = wanted.rows, .columns = wanted.columns};
    if (!c->gguf)
        return find_in_folder(c, wanted, stored);
    return find_in_gguf(c, wanted, stored) || qwen_source_blame(c->source, QWEN_CONFIG);
}

bool qwen_checkpoint_has_head(struct qwen_checkpoint *c)
{
    return c->files && safetensors_has(c->files, "lm_head.weight");
}

tg_dtype qwen_checkpoint_dtype(const struct qwen_checkpoint *c)
{
    return c->dtype;
}

// GGUF has no keys for such things as biases: only its tensors show them.
bool qwen_checkpoint_check_rest(const struct qwen_checkpoint *c)
{
    if (!c->gguf)
        return true;
    struct gguf_tensor *factors = qwen_gguf_tensor(c->gguf, GGUF_ROPE_FACTORS);
    if (factors && !qwen_gguf_bytes(c->gguf, factors))
        return qwen_source_blame(c->source, QWEN_CONFIG);
    if (factors)
        factors->is_used = true;
    const struct gguf_tensor *unused = qwen_gguf_unused_tensor(c->gguf);
    return !unused || QWEN_FAIL("%s: the tensor '%s' is not supported in this architecture",
                                c->source, unused->name);
}
