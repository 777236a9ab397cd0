// How well a model predicts a text. Failures follow error.h.
#ifndef QWEN_PERPLEXITY_H
#define QWEN_PERPLEXITY_H

#include "lists.h"
#include "model.h"

struct qwen_perplexity {
    double value, error; // and its standard error
    size_t scored, chunks;
};

// Cuts the tokens into chunks of `context`, and drops what is left over. Each chunk starts afresh,
// with `beginning` in place of its first token unless that is -1, and its second half is scored.
// This is llama.cpp's method, so the figures can be compared.
bool qwen_perplexity(const struct qwen_model *model, struct qwen_tokens *tokens, int context,
                     int32_t beginning, struct qwen_perplexity *result);

#endif
