// The launches of a step of several tokens, and their tiles.
#include "pass.h"

#include "model.tile.h"

#include <limits.h>

enum { TURNED_TOKENS = 32, FEW_TOKENS = 64, SOME_TOKENS = 256, LEAST_STEPS_IN_A_PART = 2 };
enum { WIDEST_GATE = 144 }; // whose two sums fit the registers of four warps

static int ceil_div(int a, int b)
{
    return (a - 1) / b + 1;
}

bool qwen_has_tensor_cores(const struct qwen_pass *p)
{
    return p->model->is_gpu && p->model->dtype != TG_F32;
}

static bool is_turned(const struct qwen_pass *p, int rows)
{
    return qwen_has_tensor_cores(p) && rows <= TURNED_TOKENS;
}

// The width of a tile of 128 rows that wastes the least of its last wave. A narrow tile loads more
// for each product, and so takes as long as if it had 64 more columns.
static int best_width(const struct qwen_pass *p, int rows, int columns)
{
    int best = 128, least = INT_MAX;
    for (int width = 128; width <= 256 && rows > SOME_TOKENS; width += 32) {
        int tiles = ceil_div(rows, 128) * ceil_div(columns, width);
        int time = ceil_div(tiles, p->model->processors) * (width + 64);
        best = time < least ? width : best;
        least = time < least ? time : least;
    }
    return best;
}

// For `rows` tokens times a matrix of `columns` outputs.
struct qwen_tiles qwen_linear_tiles(const struct qwen_pass *p, int rows, int columns, int format)
{
    int height = qwen_power_of_two_above(8, rows < 128 ? rows : 128);
    if (!p->model->is_gpu)
        return (struct qwen_tiles){height, 64, GROUP_OF(format) > 64 ? 256 : 192, 0, 0};
    if (!qwen_has_tensor_cores(p))
        return (struct qwen_tiles){64, 64, format == DENSE ? 16 : 64, 4, 0};
    // Codes become weights in registers, which takes longer than a few tokens' products. Such
    // kernels are also slow to compile, so they come in few heights.
    if (format != DENSE)
        return rows > FEW_TOKENS ? (struct qwen_tiles){128, 128, 128, 8, 0}
                                 : (struct qwen_tiles){height < 16 ? 16 : height, 64, 128, 4, 2};
    if (rows > FEW_TOKENS)
        return (struct qwen_tiles){128, best_width(p, rows, columns), 64, 8, 0};
    // A block that has a processor to itself needs all its shared memory for loads in flight.
    if (ceil_div(columns, 64) > p->model->processors)
        return (struct qwen_tiles){height, 64, 128, 4, 2};
    return (struct qwen_tiles){height, 64, height <= 16 ? 256 : 128, 4, 1};
}

// The narrowest tile that gives each processor as few blocks as any could. Its rows are the tokens,
// padded, because the width of a tile that is turned round would have to be a multiple of 64.
static struct qwen_tiles even_gate_tiles(const struct qwen_pass *p)
{
    int share = ceil_div(p->config->intermediate, p->model->processors);
    int width = 8 * ceil_div(share, 8 * ceil_div(share, WIDEST_GATE));
    return (struct qwen_tiles){FEW_TOKENS, width, width <= 80 ? 128 : 64, 4, 1};
}

struct qwen_tiles qwen_gate_tiles(const struct qwen_pass *p, int rows, int format)
{
    struct qwen_tiles tiles = qwen_linear_tiles(p, rows, 2 * p->config->intermediate, format);
    if (!qwen_has_tensor_cores(p) || format != DENSE)
        return tiles;
    if (rows <= FEW_TOKENS)
        return even_gate_tiles(p);
    tiles.columns /= 2;
    return tiles;
}

// A GPU's product is given the whole buffer: on an H100, a copy that has to pad its rows with zeros
// takes up to 1.6 times as long as one that reads rows which nobody needs.
static tg_tensor operand(struct qwen_pass *p, tg_tensor buffer, int rows)
{
    return p->model->is_gpu ? buffer : leading(p, buffer, rows);
}

// As many parts as give each processor one block, of which none is empty.
static int choose_parts(const struct qwen_pass *p, int rows, int columns, int depth, int format)
{
    struct qwen_tiles tiles = qwen_linear_tiles(p, rows, columns, format);
    int parts =
        p->model->processors / ceil_div(rows, tiles.rows) / ceil_div(columns, tiles.columns);
    int steps = ceil_div(depth, tiles.depth);
    if (parts > steps / LEAST_STEPS_IN_A_PART)
        parts = steps / LEAST_STEPS_IN_A_PART;
    if (!p->model->is_gpu || parts < 2)
        return 1;
    return ceil_div(steps, ceil_div(steps, parts < QWEN_MAX_PARTS ? parts : QWEN_MAX_PARTS));
}

// A product, as it lies in a buffer.
struct product {
    tg_tensor buffer;
    int parts, rows, columns;
};

static tg_tensor parts_of(struct qwen_pass *p, struct product y)
{
    return start_of(p, y.buffer, TG_SHAPE(y.parts, y.rows, y.columns));
}

static void add_linear(struct qwen_pass *p, struct product y, tg_tensor x,
                       struct qwen_matrix weight)
{
    tg_op launch = qwen_linear(tg_mut(parts_of(p, y)), operand(p, x, y.rows), weight.data);
    launch = tg_generic(qwen_formatted(launch, weight), "TURNED", is_turned(p, y.rows));
    qwen_pass_add(p, qwen_tiled(launch, qwen_linear_tiles(p, y.rows, y.columns, weight.format)));
}

// Adds a product to the stream, and leaves the stream's norm.
static void add_norm(struct qwen_pass *p, struct product y, tg_tensor weight)
{
    const struct qwen_state *s = p->state;
    if (y.parts > 0)
        qwen_add_all_reduce(p, parts_of(p, y));
    tg_op launch =
        qwen_add_norm(tg_mut(leading(p, s->normed, y.rows)), tg_mut(leading(p, s->stream, y.rows)),
                      parts_of(p, y), weight, p->config->epsilon);
    // With few rows, the time is that of one thread's instructions.
    if (p->model->is_gpu && y.rows <= FEW_TOKENS && p->config->hidden > 2048)
        launch = tg_hint(launch, "warps", 16);
    qwen_pass_add(p, qwen_summing(launch, y.parts));
}

static void add_residual(struct qwen_pass *p, int rows, tg_tensor x, int depth,
                         struct qwen_matrix weight, tg_tensor next_norm)
{
    int hidden = p->config->hidden;
    struct product y = {p->state->parts, choose_parts(p, rows, hidden, depth, weight.format), rows,
                        hidden};
    add_linear(p, y, x, weight);
    add_norm(p, y, next_norm);
}

static int qkv_width(const struct qwen_pass *p)
{
    return (p->config->heads + 2 * p->config->key_heads) * p->config->head_size;
}

static void add_attention(struct qwen_pass *p, int index, struct qwen_batch batch)
{
    const struct qwen_state *s = p->state;
    struct qwen_matrix weight = p->model->layers[index].qkv;
    struct product qkv = {s->parts, 1, batch.rows, qkv_width(p)};
    if (batch.attention == QWEN_UNFUSED) {
        qkv.parts = choose_parts(p, qkv.rows, qkv.columns, p->config->hidden, weight.format);
        qkv.buffer = qkv.parts > 1 ? s->parts : s->qkv;
    }
    add_linear(p, qkv, s->normed, weight);
    if (batch.attention == QWEN_BY_PAGES)
        qwen_add_attention(
            p, index, (struct qwen_few){batch.rows, batch.level, s->rows, s->parts, s->attended});
    else if (batch.attention == QWEN_BY_ITEMS)
        qwen_add_attention_by_items(p, index, batch.rows, s->parts);
    else
        qwen_add_unfused_attention(p, index, batch, qkv.buffer, qkv.parts);
}

static void add_layer(struct qwen_pass *p, int index, struct qwen_batch batch)
{
    const struct qwen_state *s = p->state;
    const struct qwen_layer *l = &p->model->layers[index];
    int rows = batch.rows;
    add_attention(p, index, batch);
    add_residual(p, rows, s->attended, p->config->heads * p->config->head_size, l->out,
                 l->mlp_norm);
    tg_tensor next_norm = index + 1 < p->config->layers ? l[1].attention_norm : p->model->norm;
    if (p->config->experts) {
        add_linear(p, (struct product){s->mixture.logits, 1, rows, p->config->experts}, s->normed,
                   l->router);
        qwen_add_mixture(p, l, rows);
        add_norm(p, (struct product){s->picked, 1, rows, p->config->hidden}, next_norm);
        return;
    }
    tg_op gate =
        qwen_gate(tg_mut(leading(p, s->gated, rows)), operand(p, s->normed, rows), l->gate_up.data);
    struct qwen_tiles tiles = qwen_gate_tiles(p, rows, l->gate_up.format);
    gate = tg_generic(qwen_formatted(gate, l->gate_up), "TURNED", is_turned(p, tiles.rows));
    qwen_pass_add(p, qwen_tiled(gate, tiles));
    add_residual(p, rows, s->gated, p->config->intermediate, l->down, next_norm);
}

static void add_logits(struct qwen_pass *p, struct qwen_batch batch)
{
    const struct qwen_state *s = p->state;
    tg_tensor x = s->normed;
    if (batch.draws > batch.singles) {
        x = s->picked;
        qwen_pass_add(p, qwen_pick(tg_mut(leading(p, x, batch.draws)), s->normed,
                                   leading(p, s->runs, batch.draws)));
    }
    add_linear(p, (struct product){s->logits, 1, batch.draws, p->config->vocabulary}, x,
               p->model->head);
}

void qwen_add_batch(struct qwen_pass *p, struct qwen_batch batch)
{
    const struct qwen_state *s = p->state;
    if (batch.singles > 0 && batch.attention != QWEN_BY_PAGES)
        qwen_add_plan(p, batch);
    qwen_add_embedding(p, leading(p, s->stream, batch.rows), s->rows, batch.rows);
    add_norm(p, (struct product){s->parts, 0, batch.rows, p->config->hidden},
             p->model->layers->attention_norm);
    for (int index = p->first_layer; index < p->end_layer; index++)
        add_layer(p, index, batch);
    if (batch.draws == 1 && batch.runs == 1)
        qwen_add_token_logits(p, selected(p, s->stream, 0, batch.rows - 1));
    else if (batch.draws > 0)
        add_logits(p, batch);
}
