// A model's weights on its device. E is the hidden size, I the intermediate, V the vocabulary,
// H and G the counts of query and key heads, and D their size.
#ifndef QWEN_WEIGHTS_H
#define QWEN_WEIGHTS_H

#include "model.h"

#include <tegula/tegula.h>

struct qwen_layer {
    tg_tensor attention_norm; // [E]
    tg_tensor qkv;            // [(H + 2 G) D][E]: the queries' rows, the keys', the values'
    tg_tensor q_norm, k_norm; // [D]; Llama's are never read
    tg_tensor out;            // [E][H D]
    tg_tensor mlp_norm;       // [E]
    tg_tensor gate_up;        // [2][I][E]
    tg_tensor down;           // [E][I]
};

struct qwen_model {
    struct qwen_config config;
    tg_device device;
    bool is_gpu;
    int processors;
    tg_dtype dtype;
    tg_tensor embedding; // [V][E]
    tg_tensor norm;      // [E]
    tg_tensor head;      // [V][E]; a view of the embedding, if they are tied
    struct qwen_layer layers[];
};

// A model on the current device whose weights are not yet set.
struct qwen_model *qwen_model_empty(const struct qwen_config *config, tg_dtype dtype);

struct qwen_model *qwen_model_random_like(const struct qwen_config *config); // in bf16

#endif
