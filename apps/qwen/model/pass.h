// A pass lays out launches: those of one token, of a batch, and of the draws.
#ifndef QWEN_PASS_H
#define QWEN_PASS_H

#include "state.h"

enum { QWEN_MAX_VIEWS = 20, QWEN_MAX_VARIANTS = 1024 };

struct qwen_pass {
    const struct qwen_state *state;
    const struct qwen_model *model;
    const struct qwen_config *config;
    int first_layer, end_layer; // those to lay out
    tg_op chain;
    tg_op *list; // if set, launches go here instead, and only one layer's are made
    int listed;
    tg_tensor views[QWEN_MAX_VIEWS]; // the next launch's, which it will keep alive itself
    int view_count;
};

struct qwen_pass qwen_pass_begin(const struct qwen_state *state, tg_op *list);
void qwen_pass_add(struct qwen_pass *p, tg_op launch);
void qwen_pass_then(struct qwen_pass *p, tg_op op); // any other op

// Views that last until the next launch is added.

static inline tg_tensor view(struct qwen_pass *p, tg_tensor tensor)
{
    return p->views[p->view_count++] = tensor;
}

static inline tg_tensor reshaped(struct qwen_pass *p, tg_tensor tensor, tg_shape shape)
{
    return view(p, tg_reshape(tensor, shape));
}

static inline tg_tensor as_row(struct qwen_pass *p, tg_tensor tensor)
{
    return reshaped(p, tensor, TG_SHAPE(1, -1));
}

static inline tg_tensor sliced(struct qwen_pass *p, tg_tensor tensor, int axis, int64_t start,
                               int64_t count)
{
    return view(p, tg_slice(tensor, axis, start, start + count));
}

static inline tg_tensor leading(struct qwen_pass *p, tg_tensor tensor, int64_t count)
{
    return sliced(p, tensor, 0, 0, count);
}

static inline tg_tensor selected(struct qwen_pass *p, tg_tensor tensor, int axis, int64_t index)
{
    return view(p, tg_select(tensor, axis, index));
}

// The first elements of a buffer, in a shape.
static inline tg_tensor start_of(struct qwen_pass *p, tg_tensor buffer, tg_shape shape)
{
    int64_t count = 1;
    for (int axis = 0; axis < shape.rank; axis++)
        count *= shape.extents[axis];
    return reshaped(p, leading(p, reshaped(p, buffer, TG_SHAPE(-1)), count), shape);
}

// Those for a GPU were the fastest of a search on an H100. 0 keeps the kernel's own choice.
struct qwen_tiles {
    int rows, columns, depth, warps, occupancy;
};

tg_op qwen_formatted(tg_op launch, struct qwen_matrix weight); // for a launch that reads it
tg_op qwen_summing(tg_op launch, int parts); // for one that adds up the parts of a product
tg_op qwen_tiled(tg_op launch, struct qwen_tiles tiles);
int qwen_power_of_two_above(int least, int value);

// For the kernels that make heads: the biases by head, or a stand-in; and what the heads have.
tg_tensor qwen_head_biases(struct qwen_pass *p, const struct qwen_layer *layer);
tg_op qwen_with_head_options(const struct qwen_pass *p, tg_op launch);

// On several devices, adds up what each has of a product.
void qwen_add_all_reduce(struct qwen_pass *p, tg_tensor partial);

// Fills the stream from the tokens of the first `count` of `cursors`, which are rows or draws.
void qwen_add_embedding(struct qwen_pass *p, tg_tensor stream, tg_tensor cursors, int count);

// One new token for each of the first sequences of the table.
struct qwen_few {
    int rows, level;
    tg_tensor cursors;
    tg_tensor qkv, attended; // the buffers that begin with its input, in f32, and with its output
};

// attend.c: also puts the tokens in the cache.
void qwen_add_attention(struct qwen_pass *p, int index, struct qwen_few few);
int qwen_level(int position); // the least that reaches it

// decode.c: runs the first of `cursors` on the first row of the table, and leaves its logits.
void qwen_add_token(struct qwen_pass *p, tg_tensor cursors, int level);
void qwen_add_token_logits(struct qwen_pass *p, tg_tensor stream);
void qwen_add_norm_project(struct qwen_pass *p, tg_tensor y, struct qwen_matrix weight, tg_tensor x,
                           tg_tensor norm);
tg_op qwen_gate_tiled(const struct qwen_pass *p, tg_op launch, struct qwen_matrix weight);
void qwen_add_to_stream(struct qwen_pass *p, tg_op launch, struct qwen_matrix weight, int depth);

// decode_quantized.c: the same for a matrix that qwen_interleaves.
void qwen_add_quantized_project(struct qwen_pass *p, tg_tensor y, struct qwen_matrix weight,
                                tg_tensor x, tg_tensor norm);
void qwen_add_quantized_gate(struct qwen_pass *p, const struct qwen_layer *layer);
void qwen_add_quantized_to_stream(struct qwen_pass *p, struct qwen_matrix weight, tg_tensor y,
                                  int depth);
void qwen_add_quantized_experts_gate(struct qwen_pass *p, const struct qwen_layer *layer);
void qwen_add_quantized_experts(struct qwen_pass *p, struct qwen_matrix weight);

struct qwen_batch {
    int rows, runs;
    int singles; // the first runs, which have one token each
    int draws;   // the first runs, which need logits
    enum qwen_attention attention;
    int level; // by pages, the one that reaches all the runs
};

// attend_batch.c. The plan serves every layer. The others take the projection, at the start of the
// buffer `qkv`, and leave `attended`, with the tokens in the cache.
void qwen_add_plan(struct qwen_pass *p, struct qwen_batch batch);
void qwen_add_unfused_attention(struct qwen_pass *p, int index, struct qwen_batch batch,
                                tg_tensor qkv, int parts);
void qwen_add_attention_by_items(struct qwen_pass *p, int index, int rows, tg_tensor qkv);

// batch.c: runs the rows, and leaves the logits of the draws.
void qwen_add_batch(struct qwen_pass *p, struct qwen_batch batch);
bool qwen_has_tensor_cores(const struct qwen_pass *p);
struct qwen_tiles qwen_linear_tiles(const struct qwen_pass *p, int rows, int columns, int format);
struct qwen_tiles qwen_gate_tiles(const struct qwen_pass *p, int rows, int format);

// mixture.c: the first adds a layer's experts to one token's stream. The second takes the router's
// logits, and leaves the experts' sum in `picked`.
void qwen_add_token_mixture(struct qwen_pass *p, const struct qwen_layer *layer);
void qwen_add_mixture(struct qwen_pass *p, const struct qwen_layer *layer, int rows);

// draw.c: draws a token for each of the first runs; and gives their log-probabilities.
void qwen_add_draws(struct qwen_pass *p, int count, bool has_penalties);
void qwen_add_ranks(struct qwen_pass *p, int count);

#endif
