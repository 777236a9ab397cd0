// The model as launches, and the memory that one sequence's launches work in. Letters are as in
// weights.h; S is the capacity, R = H / G, M the tokens in a chunk, and P the spans of the cache.
#ifndef QWEN_FORWARD_H
#define QWEN_FORWARD_H

#include "weights/weights.h"

struct qwen_state {
    const struct qwen_model *model;
    int capacity, chunk;
    tg_tensor angles; // f32 [S][D]: cosines, then sines
    tg_tensor logits; // f32 [V]

    tg_tensor tokens;   // i32 [M]
    tg_tensor stream;   // f32 [M][E]: the residual stream
    tg_tensor normed;   // [M][E]
    tg_tensor qkv;      // [M][(H + 2 G) D]
    tg_tensor queries;  // [M][H D]
    tg_tensor attended; // [M][H D]
    tg_tensor gated;    // [M][I]

    struct {                // decode's
        tg_tensor stream;   // f32 [E]
        tg_tensor qkv;      // f32 [(H + 2 G) D]
        tg_tensor means;    // f32 [G][P][R][D]
        tg_tensor logs;     // f32 [G][P][R]
        tg_tensor attended; // [H D]
        tg_tensor gated;    // [I]
    } one;

    tg_tensor cursor;   // i32 [2]: a token, and its position
    tg_tensor reals;    // f32 [2]: the temperature, top-p
    tg_tensor integers; // i64 [3]: top-k, the count of tokens to draw from, the seed

    tg_tensor caches[]; // [G][S][D]: each layer's keys, then its values
};

// On the model's device.
struct qwen_state *qwen_state_open(const struct qwen_model *model, int capacity);
void qwen_state_close(struct qwen_state *state);

// The cached tokens that one program of decode's attention covers.
static inline int qwen_span(const struct qwen_model *model)
{
    return model->is_gpu ? 64 : 128;
}

// Runs the first `count` of `tokens`, which stand at `position`, and leaves the last one's logits.
tg_op qwen_prefill_op(const struct qwen_state *state, int position, int count);

// Decode launches programs for the cache's first QWEN_LEAST_REACH << level tokens only, since even
// an idle program holds up the launches behind it. This is the least level for a position.
enum { QWEN_LEAST_REACH = 1024, QWEN_LEVELS = 22 };
int qwen_level(const struct qwen_state *state, int position);

// Runs the cursor's token, and leaves its logits.
tg_op qwen_decode_op(const struct qwen_state *state, int level);

// Moves the cursor on, to a token drawn from the logits.
tg_op qwen_draw_op(const struct qwen_state *state);

// One launch of each variant of each kernel that the three above may use; returns their count.
enum { QWEN_MAX_VARIANTS = 64 };
int qwen_variants(const struct qwen_state *state, tg_op launches[QWEN_MAX_VARIANTS]);

#endif
