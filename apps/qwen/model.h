// The engine on token ids: a model, and the sequences that run on it. Failures follow error.h.
//
// A model is immutable, so any number of threads may share it. A sequence belongs to one thread at
// a time, and must be closed before its model.
#ifndef QWEN_MODEL_H
#define QWEN_MODEL_H

#include "error.h"

#include <tegula/handle.h>

#ifdef __cplusplus
extern "C" {
#endif

enum { QWEN_MAX_STOP_TOKENS = 8, QWEN_MAX_ALTERNATIVES = 20, QWEN_MAX_HEAD_SIZE = 512 };

struct qwen_sampling {
    float temperature; // 0 is greedy
    int top_k;         // 0 keeps all
    float top_p;       // 1 keeps all, and 0 only the best
    uint64_t seed;
};

// What else shapes a draw. 0 turns each off. Penalties come first, and apply to greedy choice too.
struct qwen_filters {
    float repetition_penalty; // divides the sequence's tokens' logits, but multiplies negative ones
    float presence_penalty;   // is taken from the logits of the reply's tokens
    float frequency_penalty;  // likewise, for each time that they came
    float min_p; // after top-p, drops tokens with less than this share of the best's chance
};

// What config.json and generation_config.json say, or a GGUF file's keys.
struct qwen_config {
    bool is_qwen; // Qwen3's architecture: the others have no norms on queries and keys
    bool is_tied; // the embedding is also the output's weights
    int hidden, intermediate, layers;
    int heads, key_heads, head_size;
    int vocabulary; // rows of the embedding; the tokenizer may have fewer tokens
    int max_context;
    float epsilon;
    double rope_theta;
    int stop_token_count;
    int32_t stop_tokens[QWEN_MAX_STOP_TOKENS];
    struct qwen_sampling sampling;   // the makers' advice; greedy if they give none
    struct qwen_filters filters;     // likewise
    const char *unsupported_setting; // the name of one in generation_config.json, or NULL
    bool has_biases;                 // on queries, keys and values, as in Qwen2.5
    int experts, active_experts;     // 0 in a dense model; else `intermediate` is an expert's
    bool normalizes_experts;         // the weights of the active ones add up to 1
    float rope_factors[QWEN_MAX_HEAD_SIZE / 2]; // divide the rotary frequencies; 0 stands for 1
    float rope_gain;                            // multiplies their cosines and sines; likewise
};

// Called on the loading thread as the weights reach the device; `done` ends equal to `total`.
typedef void qwen_progress(void *context, size_t done, size_t total);

// Loads a Hugging Face folder onto the thread's current device. `progress` may be NULL. Here and in
// the other headers, a GGUF file may stand for a folder.
struct qwen_model *qwen_model_load(const char *folder, qwen_progress *progress, void *context);

// A model of a Qwen3 size, such as "4B", with random weights.
struct qwen_model *qwen_model_random(const char *size);

void qwen_model_close(struct qwen_model *model); // NULL is allowed

const struct qwen_config *qwen_model_config(const struct qwen_model *model);
size_t qwen_model_bytes_per_token(const struct qwen_model *model); // of weights that decoding reads

// An empty sequence with a cache for `capacity` tokens, at most the model's max_context.
struct qwen_sequence *qwen_sequence_open(const struct qwen_model *model, int capacity);
void qwen_sequence_close(struct qwen_sequence *sequence); // NULL is allowed

int qwen_sequence_length(const struct qwen_sequence *sequence);
const int32_t *qwen_sequence_tokens(const struct qwen_sequence *sequence); // that many

// Replaces the filters of later draws, which start as those of the model's configuration.
void qwen_sequence_set_filters(struct qwen_sequence *sequence, struct qwen_filters filters);

// Keeps only the first `length` tokens, and their cache.
void qwen_sequence_truncate(struct qwen_sequence *sequence, int length);

// Appends tokens, runs the model on them, and waits. If they do not fit, nothing changes.
bool qwen_sequence_append(struct qwen_sequence *sequence, const int32_t *tokens, int count);

// The scores of the next token: one for each row of the vocabulary. The sequence must not be empty,
// and scores that are not finite are an error, here and in generation.
bool qwen_sequence_logits(struct qwen_sequence *sequence, float *logits);

struct qwen_generation {
    struct qwen_sampling sampling;
    int limit;       // the most tokens to make; it also ends when the sequence is full
    int token_count; // only ids below this are drawn, such as the tokenizer's; 0 allows all
    // Gets each token as it arrives, on the calling thread, and returns whether to go on.
    bool (*on_token)(void *context, int32_t token);
    void *context;
};

// Extends a sequence that is not empty. Afterwards it ends with exactly the tokens that `on_token`
// was given, the one that it refused included. Stop tokens are the caller's to notice.
bool qwen_sequence_generate(struct qwen_sequence *sequence,
                            const struct qwen_generation *generation);

// Compiles every kernel that models of this shape and weight type launch on a GPU, as
// tg_precompile_to does. It needs no GPU and no weights.
bool qwen_precompile(const struct qwen_config *config, tg_dtype dtype, int architecture,
                     void (*write)(void *context, const void *bytes, size_t size), void *context);

// The configuration of a named Qwen3 size, or of a folder.
bool qwen_config_named(const char *size, struct qwen_config *config);
bool qwen_config_read(const char *folder, struct qwen_config *config);

// Prints the speed of prefill and decode for prompts of several lengths, up to `longest`.
bool qwen_bench(const struct qwen_model *model, int longest);

#ifdef __cplusplus
}
#endif

#endif
