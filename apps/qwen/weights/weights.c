// Lists, makes and closes a model's tensors.
#include "weights.h"

#include "lists.h"
#include "room.h"

#include <stdlib.h>

static struct qwen_plan vector(tg_tensor *tensor, enum qwen_tensor_role role, int64_t count)
{
    return (struct qwen_plan){tensor, NULL, TG_SHAPE(count), {{role, count}}, 0};
}

static struct qwen_plan matrix(struct qwen_matrix *m, enum qwen_tensor_role role, tg_shape shape)
{
    return (struct qwen_plan){
        &m->data, &m->format, shape, {{role, shape.extents[shape.rank - 2]}}, 0};
}

static bool visit_layer(struct qwen_model *model, int index, qwen_plan_visitor *visit,
                        void *context)
{
    const struct qwen_config *config = &model->config;
    struct qwen_layer *l = &model->layers[index];
    int64_t e = config->hidden, i = config->intermediate, d = config->head_size;
    int64_t q = config->heads * d, k = config->key_heads * d, x = config->experts;
    const struct {
        bool is_present;
        struct qwen_plan plan;
    } plans[] = {
        {true, vector(&l->attention_norm, QWEN_ATTENTION_NORM, e)},
        {true,
         {&l->qkv.data, &l->qkv.format, TG_SHAPE(q + 2 * k, e),
          .parts = {{QWEN_QUERY, q}, {QWEN_KEY, k}, {QWEN_VALUE, k}}}},
        {config->has_biases,
         {&l->qkv_bias, NULL, TG_SHAPE(q + 2 * k),
          .parts = {{QWEN_QUERY_BIAS, q}, {QWEN_KEY_BIAS, k}, {QWEN_VALUE_BIAS, k}}}},
        {true, vector(&l->q_norm, config->is_qwen ? QWEN_QUERY_NORM : 0, d)},
        {true, vector(&l->k_norm, config->is_qwen ? QWEN_KEY_NORM : 0, d)},
        {true, matrix(&l->out, QWEN_OUT, TG_SHAPE(e, q))},
        {true, vector(&l->mlp_norm, QWEN_MLP_NORM, e)},
        {x > 0, matrix(&l->router, QWEN_ROUTER, TG_SHAPE(x, e))},
        {true,
         {&l->gate_up.data, &l->gate_up.format, x ? TG_SHAPE(x, 2, i, e) : TG_SHAPE(2, i, e),
          .parts = {{QWEN_GATE, i}, {QWEN_UP, i}}}},
        {true, matrix(&l->down, QWEN_DOWN, x ? TG_SHAPE(x, e, i) : TG_SHAPE(e, i))},
    };
    for (size_t n = 0; n < sizeof plans / sizeof *plans; n++) {
        struct qwen_plan plan = plans[n].plan;
        plan.layer = index;
        if (plans[n].is_present && !visit(context, &plan))
            return false;
    }
    return true;
}

bool qwen_visit_plans(struct qwen_model *model, qwen_plan_visitor *visit, void *context)
{
    const struct qwen_config *config = &model->config;
    tg_shape table = TG_SHAPE(config->vocabulary, config->hidden);
    const struct qwen_plan embedding = matrix(&model->embedding, QWEN_EMBEDDING, table),
                           norm = vector(&model->norm, QWEN_LAST_NORM, config->hidden),
                           head = matrix(&model->head, QWEN_HEAD, table);
    if (!visit(context, &embedding))
        return false;
    for (int index = 0; index < config->layers; index++)
        if (!visit_layer(model, index, visit, context))
            return false;
    return visit(context, &norm) && (config->is_tied || visit(context, &head));
}

struct qwen_layout qwen_plan_layout(const struct qwen_model *model, const struct qwen_plan *plan)
{
    int format = plan->format ? *plan->format : DENSE;
    int64_t columns = plan->format ? plan->shape.extents[plan->shape.rank - 1] : 1;
    return (struct qwen_layout){format, model->dtype, 0, columns,
                                qwen_interleaves(model, format, columns)};
}

int qwen_plan_copies(const struct qwen_model *model, const struct qwen_plan *plan)
{
    return plan->parts->role >= QWEN_GATE && model->config.experts ? model->config.experts : 1;
}

struct tally {
    const struct qwen_model *model;
    bool is_for_a_token;
    size_t bytes;
};

static bool count_bytes(void *context, const struct qwen_plan *plan)
{
    struct tally *tally = context;
    const struct qwen_model *model = tally->model;
    size_t copies = (size_t)qwen_plan_copies(model, plan);
    if (tally->is_for_a_token && copies > 1)
        copies = (size_t)model->config.active_experts;
    if (tally->is_for_a_token && plan->parts->role == QWEN_EMBEDDING && !model->config.is_tied)
        return true;
    for (const struct qwen_plan_part *part = plan->parts; part->role; part++)
        tally->bytes += copies * (size_t)part->rows * qwen_row_bytes(qwen_plan_layout(model, plan));
    return true;
}

static size_t bytes_of(const struct qwen_model *model, bool is_for_a_token)
{
    struct tally tally = {model, is_for_a_token, 0};
    qwen_visit_plans((struct qwen_model *)model, count_bytes, &tally); // which only reads
    return tally.bytes;
}

size_t qwen_model_bytes(const struct qwen_model *model)
{
    return bytes_of(model, false);
}

size_t qwen_model_bytes_per_token(const struct qwen_model *model)
{
    return bytes_of(model, true);
}

struct maker {
    const struct qwen_model *model;
    tg_status status;
};

static bool make_tensor(void *context, const struct qwen_plan *plan)
{
    struct maker *maker = context;
    const struct qwen_model *model = maker->model;
    struct qwen_layout layout = qwen_plan_layout(model, plan);
    tg_shape shape = plan->shape;
    tg_dtype dtype = layout.format == DENSE ? model->dtype : layout.is_interleaved ? TG_U32 : TG_U8;
    if (layout.format != DENSE)
        shape.extents[shape.rank - 1] = 8 * (int64_t)qwen_row_bytes(layout) / tg_dtype_bits(dtype);
    *plan->tensor = tg_empty(dtype, shape);
    return qwen_succeeded(maker->status = tg_check(*plan->tensor));
}

static bool release_tensor(void *context, const struct qwen_plan *plan)
{
    (void)context;
    tg_release(*plan->tensor);
    *plan->tensor = (tg_tensor){0};
    return true;
}

bool qwen_model_allocate(struct qwen_model *model)
{
    tg_device_info device;
    model->device = tg_device_current();
    if (!qwen_succeeded(tg_device_describe(model->device, &device)))
        return false;
    model->is_gpu = device.is_cuda;
    model->processors = device.processors;
    size_t needed = qwen_model_bytes(model);
    struct maker maker = {model, TG_OUT_OF_MEMORY};
    if (!qwen_may_fit(&device, needed) || !qwen_visit_plans(model, make_tensor, &maker)) {
        qwen_visit_plans(model, release_tensor, NULL);
        return maker.status == TG_OUT_OF_MEMORY &&
               qwen_refuse_size(&device, "the model is too large: its weights need", needed);
    }
    if (model->config.is_tied)
        model->head =
            (struct qwen_matrix){tg_read_only(model->embedding.data), model->embedding.format};
    return qwen_succeeded(tg_check(model->head.data));
}

static bool divide(struct qwen_config *config, int ranks)
{
    if (config->key_heads % ranks != 0 || config->intermediate % ranks != 0)
        return QWEN_FAIL(
            "%d devices cannot share %d key heads and an intermediate size of %d evenly", ranks,
            config->key_heads, config->intermediate);
    config->heads /= ranks;
    config->key_heads /= ranks;
    config->intermediate /= ranks;
    return true;
}

struct qwen_model *qwen_model_build(const struct qwen_config *config, int devices,
                                    qwen_share_filler *fill, void *context)
{
    struct qwen_model start = {*config, *config, .ranks = devices ? devices : 1};
    if (!divide(&start.config, start.ranks) || (devices && !(start.team = qwen_team_open(devices))))
        return NULL;
    tg_device before = tg_device_current();
    struct qwen_model *first = NULL, **link = &first;
    bool ok = true;
    for (; ok && start.rank < start.ranks; start.rank++) {
        struct qwen_model *share = *link =
            qwen_allocate(1, sizeof *share + (size_t)config->layers * sizeof *share->layers);
        if (!(ok = share))
            break;
        *share = start;
        link = &share->next;
        if (devices)
            tg_device_use(qwen_team_device(start.team, start.rank));
        ok = fill(context, share);
        share->whole.is_tied = share->config.is_tied;
    }
    if (devices)
        tg_device_use(before);
    if (ok)
        return first;
    if (!first)
        qwen_team_close(start.team);
    qwen_model_close(first);
    return NULL;
}

void qwen_model_close(struct qwen_model *model)
{
    if (model)
        qwen_team_close(model->team);
    for (struct qwen_model *next; model; model = next) {
        next = model->next;
        model->config.is_tied = false; // so that the view is visited too
        qwen_visit_plans(model, release_tensor, NULL);
        free(model);
    }
}

const struct qwen_config *qwen_model_config(const struct qwen_model *model)
{
    return model->team ? &model->whole : &model->config;
}
