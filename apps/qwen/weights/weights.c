// Makes a model's tensors, and fills them from a checkpoint or with random numbers.
#include "weights.h"
#include "safetensors.h"

#include <stdlib.h>
#include <string.h>

#define EMBEDDING "model.embed_tokens.weight"
#define HEAD "lm_head.weight"

enum { UPLOAD_BYTES = 8 << 20 };

// A tensor of the checkpoint, and where it goes: a run of elements in one of the model's.
struct weight {
    char name[96];
    tg_shape shape;
    tg_tensor tensor;
    int64_t first;
};

typedef bool weight_visitor(void *context, const struct weight *weight);

static bool visit_layer(const struct qwen_model *model, int index, weight_visitor *visit,
                        void *context)
{
    const struct qwen_config *config = &model->config;
    const struct qwen_layer *layer = &model->layers[index];
    int64_t e = config->hidden, i = config->intermediate, d = config->head_size;
    int64_t q = config->heads * d, k = config->key_heads * d;
    const struct weight weights[] = {
        {"input_layernorm", TG_SHAPE(e), layer->attention_norm, 0},
        {"self_attn.q_proj", TG_SHAPE(q, e), layer->qkv, 0},
        {"self_attn.k_proj", TG_SHAPE(k, e), layer->qkv, q * e},
        {"self_attn.v_proj", TG_SHAPE(k, e), layer->qkv, (q + k) * e},
        {"self_attn.o_proj", TG_SHAPE(e, q), layer->out, 0},
        {"post_attention_layernorm", TG_SHAPE(e), layer->mlp_norm, 0},
        {"mlp.gate_proj", TG_SHAPE(i, e), layer->gate_up, 0},
        {"mlp.up_proj", TG_SHAPE(i, e), layer->gate_up, i * e},
        {"mlp.down_proj", TG_SHAPE(e, i), layer->down, 0},
        {"self_attn.q_norm", TG_SHAPE(d), layer->q_norm, 0},
        {"self_attn.k_norm", TG_SHAPE(d), layer->k_norm, 0},
    };
    size_t count = sizeof weights / sizeof *weights - (config->is_qwen ? 0 : 2);
    for (size_t n = 0; n < count; n++) {
        struct weight weight = weights[n];
        snprintf(weight.name, sizeof weight.name, "model.layers.%d.%.32s.weight", index,
                 weights[n].name);
        if (!visit(context, &weight))
            return false;
    }
    return true;
}

static bool visit_weights(const struct qwen_model *model, weight_visitor *visit, void *context)
{
    const struct qwen_config *config = &model->config;
    tg_shape table = TG_SHAPE(config->vocabulary, config->hidden);
    if (!visit(context, &(struct weight){EMBEDDING, table, model->embedding, 0}))
        return false;
    for (int index = 0; index < config->layers; index++)
        if (!visit_layer(model, index, visit, context))
            return false;
    return visit(context,
                 &(struct weight){"model.norm.weight", TG_SHAPE(config->hidden), model->norm, 0}) &&
           (config->is_tied || visit(context, &(struct weight){HEAD, table, model->head, 0}));
}

static size_t bytes_of(tg_shape shape, tg_dtype dtype)
{
    size_t bytes = (size_t)tg_dtype_bits(dtype) / 8;
    for (int axis = 0; axis < shape.rank; axis++)
        bytes *= (size_t)shape.extents[axis];
    return bytes;
}

struct tally {
    tg_dtype dtype;
    size_t bytes;
};

static bool count_weight(void *context, const struct weight *weight)
{
    struct tally *tally = context;
    tally->bytes += bytes_of(weight->shape, tally->dtype);
    return true;
}

static size_t weight_bytes(const struct qwen_model *model)
{
    struct tally tally = {model->dtype, 0};
    visit_weights(model, count_weight, &tally);
    return tally.bytes;
}

// Making and closing.

// A model with no tensors yet.
static struct qwen_model *model_new(const struct qwen_config *config, tg_dtype dtype)
{
    struct qwen_model *model =
        calloc(1, sizeof *model + (size_t)config->layers * sizeof *model->layers);
    if (!model) {
        qwen_set_error("out of host memory");
        return NULL;
    }
    model->config = *config;
    model->dtype = dtype;
    return model;
}

static bool make(const struct qwen_model *model, tg_tensor *tensor, tg_shape shape)
{
    *tensor = tg_empty(model->dtype, shape);
    return qwen_succeeded(tg_check(*tensor));
}

static bool make_tensors(struct qwen_model *model)
{
    const struct qwen_config *config = &model->config;
    int64_t e = config->hidden, i = config->intermediate, d = config->head_size;
    for (struct qwen_layer *l = model->layers; l < model->layers + config->layers; l++)
        if (!make(model, &l->attention_norm, TG_SHAPE(e)) ||
            !make(model, &l->qkv, TG_SHAPE((config->heads + 2 * config->key_heads) * d, e)) ||
            !make(model, &l->q_norm, TG_SHAPE(d)) || !make(model, &l->k_norm, TG_SHAPE(d)) ||
            !make(model, &l->out, TG_SHAPE(e, config->heads * d)) ||
            !make(model, &l->mlp_norm, TG_SHAPE(e)) ||
            !make(model, &l->gate_up, TG_SHAPE(2, i, e)) || !make(model, &l->down, TG_SHAPE(e, i)))
            return false;
    if (!make(model, &model->norm, TG_SHAPE(e)) ||
        !make(model, &model->embedding, TG_SHAPE(config->vocabulary, e)))
        return false;
    if (!config->is_tied)
        return make(model, &model->head, TG_SHAPE(config->vocabulary, e));
    model->head = tg_read_only(model->embedding);
    return qwen_succeeded(tg_check(model->head));
}

static bool allocate(struct qwen_model *model)
{
    tg_device_info device;
    model->device = tg_device_current();
    if (!qwen_succeeded(tg_device_describe(model->device, &device)))
        return false;
    model->is_gpu = device.is_cuda;
    model->processors = device.processors;
    double needed = (double)weight_bytes(model), present = (double)device.memory_bytes;
    if (needed > present)
        return QWEN_FAIL("the model is too large: its weights take %.1f GB, and %s has %.1f GB",
                         needed / 1e9, device.name, present / 1e9);
    return make_tensors(model) || QWEN_FAIL("the model's %.1f GB of weights do not fit on %s: %s",
                                            needed / 1e9, device.name, qwen_error());
}

static struct qwen_model *kept_if(bool is_good, struct qwen_model *model)
{
    if (is_good)
        return model;
    qwen_model_close(model);
    return NULL;
}

struct qwen_model *qwen_model_empty(const struct qwen_config *config, tg_dtype dtype)
{
    struct qwen_model *model = model_new(config, dtype);
    return kept_if(model && allocate(model), model);
}

void qwen_model_close(struct qwen_model *model)
{
    if (!model)
        return;
    for (const struct qwen_layer *l = model->layers; l < model->layers + model->config.layers;
         l++) {
        const tg_tensor tensors[] = {l->attention_norm, l->qkv,     l->q_norm, l->k_norm, l->out,
                                     l->mlp_norm,       l->gate_up, l->down};
        for (size_t i = 0; i < sizeof tensors / sizeof *tensors; i++)
            tg_release(tensors[i]);
    }
    tg_release(model->embedding);
    tg_release(model->norm);
    tg_release(model->head);
    free(model);
}

// Filling.

// `count` elements of a weight, from its element `first`.
static tg_tensor part_of(const struct weight *weight, int64_t first, int64_t count)
{
    return tg_strided(weight->tensor, weight->first + first, TG_SHAPE(count), (int64_t[]){1});
}

struct loader {
    struct qwen_model *model;
    struct safetensors *files;
    tg_future upload; // the last one, which runs while the next is staged
    size_t done, total;
    qwen_progress *progress;
    void *context;
};

static bool check_weight(void *context, const struct weight *weight)
{
    struct loader *loader = context;
    return safetensors_find(loader->files, weight->name, weight->shape, &loader->model->dtype);
}

static bool finish_upload(struct loader *loader, tg_future next)
{
    bool is_done = !loader->upload.id || qwen_succeeded(tg_wait(loader->upload));
    tg_release(loader->upload);
    loader->upload = next;
    return is_done;
}

static bool upload_weight(void *context, const struct weight *weight)
{
    struct loader *loader = context;
    tg_dtype dtype = loader->model->dtype;
    const char *bytes = safetensors_find(loader->files, weight->name, weight->shape, &dtype);
    size_t size = bytes_of(weight->shape, dtype), element = bytes_of(TG_SCALAR, dtype);
    for (size_t start = 0; bytes && start < size; start += UPLOAD_BYTES) {
        size_t length = size - start < UPLOAD_BYTES ? size - start : UPLOAD_BYTES;
        tg_tensor part = part_of(weight, (int64_t)(start / element), (int64_t)(length / element));
        tg_future next = tg_async(tg_write(part, bytes + start, length));
        tg_release(part);
        safetensors_evict(bytes + start, length);
        if (!finish_upload(loader, next))
            return false;
        loader->done += length;
        if (loader->progress)
            loader->progress(loader->context, loader->done, loader->total);
    }
    return bytes;
}

// A checkpoint that is marked as tied may hold a head all the same. Most often it is a copy of the
// embedding; one that differs was trained apart, and is used.
static bool untie_own_head(struct loader *loader)
{
    struct qwen_model *model = loader->model;
    if (!model->config.is_tied || !safetensors_has(loader->files, HEAD))
        return true;
    tg_shape shape = TG_SHAPE(model->config.vocabulary, model->config.hidden);
    const char *head = safetensors_find(loader->files, HEAD, shape, &model->dtype);
    const char *embedding = safetensors_find(loader->files, EMBEDDING, shape, &model->dtype);
    if (!head || !embedding)
        return false;
    size_t size = bytes_of(shape, model->dtype);
    for (size_t start = 0; model->config.is_tied && start < size; start += UPLOAD_BYTES) {
        size_t length = size - start < UPLOAD_BYTES ? size - start : UPLOAD_BYTES;
        model->config.is_tied = memcmp(head + start, embedding + start, length) == 0;
        safetensors_evict(head + start, length);
        safetensors_evict(embedding + start, length);
    }
    return true;
}

// The whole checkpoint is checked before any memory is taken.
static bool load(struct loader *loader)
{
    if (!visit_weights(loader->model, check_weight, loader) || !untie_own_head(loader) ||
        !allocate(loader->model))
        return false;
    loader->total = weight_bytes(loader->model);
    return visit_weights(loader->model, upload_weight, loader) &&
           finish_upload(loader, (tg_future){0});
}

struct qwen_model *qwen_model_load(const char *folder, qwen_progress *progress, void *context)
{
    struct qwen_config config;
    if (!qwen_config_read(folder, &config))
        return NULL;
    struct loader loader = {model_new(&config, 0), safetensors_open(folder), .progress = progress,
                            .context = context};
    bool is_loaded = loader.model && loader.files && load(&loader);
    tg_release(loader.upload);
    safetensors_close(loader.files);
    return kept_if(is_loaded, loader.model);
}

static bool randomize_weight(void *context, const struct weight *weight)
{
    uint64_t *seed = context;
    int64_t count = (int64_t)bytes_of(weight->shape, TG_U8);
    double mean = weight->shape.rank == 1 ? 1 : 0, reach = 0.035;
    tg_tensor values = tg_uniform(TG_BF16, TG_SHAPE(count), mean - reach, mean + reach, ++*seed);
    tg_tensor part = part_of(weight, 0, count);
    tg_status status = tg_sync(tg_copy(part, values));
    tg_release(part);
    tg_release(values);
    return qwen_succeeded(status);
}

struct qwen_model *qwen_model_random_like(const struct qwen_config *config)
{
    uint64_t seed = 0;
    struct qwen_model *model = qwen_model_empty(config, TG_BF16);
    return kept_if(model && visit_weights(model, randomize_weight, &seed), model);
}

struct qwen_model *qwen_model_random(const char *size)
{
    struct qwen_config config;
    return qwen_config_named(size, &config) ? qwen_model_random_like(&config) : NULL;
}

const struct qwen_config *qwen_model_config(const struct qwen_model *model)
{
    return &model->config;
}

size_t qwen_model_bytes_per_token(const struct qwen_model *model)
{
    const struct qwen_config *config = &model->config;
    size_t embedding = bytes_of(TG_SHAPE(config->vocabulary, config->hidden), model->dtype);
    return weight_bytes(model) - (config->is_tied ? 0 : embedding);
}
