// qwen_logits FOLDER: for each line of input, `PROMPT COUNT TOKEN...`, prefills the first PROMPT of
// COUNT tokens and decodes the rest one by one. It writes the logits after each, as raw floats.
#include "model.h"

#include <stdio.h>
#include <stdlib.h>

static bool write_logits(struct qwen_sequence *sequence, int prompt, int count, size_t vocabulary)
{
    int32_t *tokens = calloc((size_t)count, sizeof *tokens);
    float *logits = calloc(vocabulary, sizeof *logits);
    bool is_good = (tokens && logits) || QWEN_FAIL("out of memory");
    for (int i = 0; is_good && i < count; i++)
        is_good = scanf("%d", &tokens[i]) == 1 || QWEN_FAIL("expected %d tokens", count);
    for (int start = 0, end = prompt; is_good && end <= count; start = end++)
        is_good = qwen_sequence_append(sequence, tokens + start, end - start) &&
                  qwen_sequence_logits(sequence, logits) &&
                  fwrite(logits, sizeof *logits, vocabulary, stdout) == vocabulary;
    free(tokens);
    free(logits);
    return is_good;
}

int main(int argc, char **argv)
{
    if (argc != 2) {
        fputs("usage: qwen_logits FOLDER\n", stderr);
        return 2;
    }
    struct qwen_model *model = qwen_model_load(argv[1], NULL, NULL);
    bool is_good = model;
    for (int prompt, count; is_good && scanf("%d %d", &prompt, &count) == 2;) {
        struct qwen_sequence *sequence = qwen_sequence_open(model, count);
        is_good = sequence && write_logits(sequence, prompt, count,
                                           (size_t)qwen_model_config(model)->vocabulary);
        qwen_sequence_close(sequence);
    }
    if (!is_good)
        fprintf(stderr, "%s\n", qwen_error());
    qwen_model_close(model);
    return !is_good;
}
