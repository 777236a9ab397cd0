// A model's tensors by their roles, whichever files hold them. Failures follow error.h.
#ifndef QWEN_CHECKPOINT_H
#define QWEN_CHECKPOINT_H

#include "stored.h"

enum qwen_tensor_role {
    QWEN_EMBEDDING = 1,
    QWEN_LAST_NORM,
    QWEN_HEAD,
    QWEN_ATTENTION_NORM, // from here on, each layer has one
    QWEN_QUERY,
    QWEN_KEY,
    QWEN_VALUE,
    QWEN_QUERY_BIAS,
    QWEN_KEY_BIAS,
    QWEN_VALUE_BIAS,
    QWEN_QUERY_NORM,
    QWEN_KEY_NORM,
    QWEN_OUT,
    QWEN_MLP_NORM,
    QWEN_ROUTER,
    QWEN_GATE, // from here on, each expert has one, if there are experts
    QWEN_UP,
    QWEN_DOWN,
};

// A vector is a matrix of one column.
struct qwen_wanted {
    enum qwen_tensor_role role;
    int layer, expert;
    int64_t rows, columns;
    bool is_vector;
};

// It borrows both.
struct qwen_checkpoint *qwen_checkpoint_open(const char *source, const struct qwen_config *config);
void qwen_checkpoint_close(struct qwen_checkpoint *checkpoint); // NULL is allowed

// Checks the tensor's shape, type and place. Its bytes last until the checkpoint is closed.
bool qwen_checkpoint_find(struct qwen_checkpoint *checkpoint, struct qwen_wanted wanted,
                          struct qwen_stored *stored);

bool qwen_checkpoint_has_head(struct qwen_checkpoint *checkpoint);

// These two are for when every tensor has been found. The first gives the type to compute in.
tg_dtype qwen_checkpoint_dtype(const struct qwen_checkpoint *checkpoint);
bool qwen_checkpoint_check_rest(const struct qwen_checkpoint *checkpoint);

#endif
