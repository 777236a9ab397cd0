// The memory that steps work in, and its cache. Letters are as in weights.h; S is the context,
// R = H / G, M the tokens in a step, B its runs, P the pages in a row of the table, and C the
// experts that a token uses, or 1.
#ifndef QWEN_STATE_H
#define QWEN_STATE_H

#include "layout.h"
#include "schedule/step.h"
#include "weights/weights.h"

enum { QWEN_MAX_PARTS = 4 };    // of a product that is split along its depth
enum { QWEN_MAX_LANES = 4096 }; // into which a draw deals the logits
enum { QWEN_RANKS = 1 + QWEN_MAX_ALTERNATIVES };

// One token's attention has programs for the first QWEN_LEAST_REACH << level tokens only, since
// even an idle program holds up the launches behind it.
enum { QWEN_LEAST_REACH = 1024, QWEN_LEVELS = 22 };
enum { QWEN_TILED_LEVELS = 4 }; // later levels have the tiles of the last of these

// The attention of a batch. Where every run has one token, the rotation is fused in, and the cache
// is written last. So it can be read while the kernel before still runs.
enum qwen_attention { QWEN_UNFUSED, QWEN_BY_ITEMS, QWEN_BY_PAGES };
enum { QWEN_MOST_FUSED = 64 }; // runs; with more, the projection is split along its depth
enum { QWEN_FEW = 4 }; // the most runs, times 1 << level, that go by pages as one token does
enum { QWEN_FEW_LEVELS = 2, QWEN_BATCH_FORMS = QWEN_BY_PAGES + QWEN_FEW_LEVELS };

struct qwen_capacity {
    int context, pages, runs, tokens;
};

// What a graph does before it runs one token.
enum qwen_opening { QWEN_GIVEN_TOKEN, QWEN_DRAW, QWEN_PENALIZED_DRAW, QWEN_OPENINGS };

struct qwen_state {
    const struct qwen_model *model;
    struct qwen_state *next; // that of the model's next share
    struct qwen_capacity capacity;
    int width;         // P
    int spare_items;   // of decoding's attention, beyond one for each run
    int64_t part_room; // the elements of `parts`
    tg_tensor angles;  // f32 [S][D]: cosines, then sines

    tg_tensor inputs;  // i32: the next three, end to end, so that a step takes one write
    tg_tensor runs;    // [B + 1][RUN_FIELDS]
    tg_tensor rows;    // [M][ROW_FIELDS]
    tg_tensor table;   // [B][P]
    tg_tensor history; // i32 [B S]: the tokens of the runs that have penalties
    struct {           // the same on the host
        int32_t *runs, *rows, *table, *history;
    } staged;

    tg_tensor stream;   // f32 [M][E]: the residual stream
    tg_tensor normed;   // [M][E]
    tg_tensor parts;    // f32: a product, or its parts
    tg_tensor qkv;      // [M][(H + 2 G) D], where that product is not split
    tg_tensor queries;  // [M][H D]
    tg_tensor attended; // [M][H D]
    tg_tensor gated;    // [M C][I]
    tg_tensor picked;   // [M][E]: the rows that need logits, or the experts' sum

    struct {              // attention for runs of one token, in W items
        tg_tensor items;  // i32 [W][4]
        tg_tensor ranges; // i32 [W][2]
        tg_tensor means;  // f32 [G][R][W D]
        tg_tensor logs;   // f32 [G][R][W]
    } singles;

    struct {                     // only with experts
        tg_tensor logits;        // f32 [M][X]
        tg_tensor choices;       // i32 [M][C]
        tg_tensor shares;        // f32 [M][C]
        tg_tensor offsets;       // i32 [X + 1]: where each expert's slots start
        tg_tensor tokens, slots; // i32 [M C]: the token of each slot, and the slot of each choice
        tg_tensor results;       // [M C][E]
    } mixture;

    struct {             // attention for a few such runs, in U parts
        tg_tensor means; // f32 [U][G][R][D]
        tg_tensor logs;  // f32 [U][G][R]
        tg_tensor fresh; // [U][G][2][D]
    } few;

    struct {                // a step of one token
        tg_tensor stream;   // f32 [E]
        tg_tensor qkv;      // f32 [(H + 2 G) D]
        tg_tensor attended; // [H D]
        tg_tensor gated;    // [I]
    } one;

    tg_tensor logits;   // f32 [B][V]
    tg_tensor scores;   // f32 [B][V]: the same after penalties
    tg_tensor marks;    // i32 [B][V]
    tg_tensor leaders;  // f32 [B][3][QWEN_MAX_LANES]
    tg_tensor places;   // i32 [B][QWEN_MAX_LANES]
    tg_tensor drawn;    // i32 [B][CURSOR_FIELDS]
    tg_tensor ranked;   // i32 [B][QWEN_RANKS]
    tg_tensor logprobs; // f32 [B][QWEN_RANKS]

    // Each is captured when it is first needed.
    tg_graph token_graphs[QWEN_LEVELS][QWEN_OPENINGS];
    tg_graph (*batch_graphs)[QWEN_BATCH_FORMS]; // by rows, then by attention plus level

    tg_tensor caches[]; // [pages][G][QWEN_PAGE][D]: each layer's keys, then its values
};

// On the model's devices.
struct qwen_state *qwen_state_open(const struct qwen_model *model, struct qwen_capacity capacity);
void qwen_state_close(struct qwen_state *state); // NULL is allowed

size_t qwen_page_bytes(const struct qwen_model *model);

// The tokens in a step that keep the device busy.
static inline int qwen_usual_step(const struct qwen_model *model)
{
    return model->is_gpu ? 2048 : 256;
}

bool qwen_check_context(const struct qwen_model *model, int context);

#endif
