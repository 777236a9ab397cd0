// The command line of tegula-qwen.
#ifndef QWEN_OPTIONS_H
#define QWEN_OPTIONS_H

#include "model.h"

struct qwen_options {
    const char *model, *size, *prompt, *system; // NULL if not given
    const char *weights, *scored;               // likewise; the second is the file of --perplexity
    const char *unused; // an option that was given, and that this mode has no use for; or NULL
    const char *source; // the path that `model` names, for the caller to set
    bool wants_help, wants_bench, wants_server, wants_check, is_raw, thinks;
    const char *host, *key, *name; // the last two are NULL if not given
    int port, queue;
    int context; // 0 if not given
    int limit, longest;
    int sequences, cache_tokens, devices; // 0 if not given
    struct qwen_sampling sampling;        // but for the seed, negative where not given
    struct qwen_filters filters;          // likewise
};

extern const char qwen_usage[];

// Fails for wrong usage. The strings are those of `arguments`.
bool qwen_options_read(int count, char **arguments, struct qwen_options *options);

// The sampling that was asked for, with the makers' advice for the rest.
struct qwen_sampling qwen_options_sampling(const struct qwen_options *options,
                                           struct qwen_sampling advice);
struct qwen_filters qwen_options_filters(const struct qwen_options *options,
                                         struct qwen_filters advice);

#endif
