// Each family and each form of weights, on the default device, against the logits that
// record_formats.py took from Transformers; and on a CPU, split over several devices. An argument
// picks checkpoints by a pattern.
#include "json.h"
#include "model/perplexity.h"
#include "weights.h"

#include <math.h>
#include <setjmp.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#define RECORDED TEGULA_SOURCE_DIR "/tests/qwen/recorded/"
#define SUCCEED(call)                     \
    do {                                  \
        if (!(call))                      \
            fail_msg("%s", qwen_error()); \
    } while (0)

enum { TOKENS = 72, VOCABULARY = 50 };

// Of the logits' relative RMS error. Those for 16 bits are a few of the type's roundings.
#define IN_F32 2e-5
#define IN_F16 2e-3
#define IN_BF16 1.6e-2

static struct checkpoint {
    const char *name;
    double tolerance;
    double bits; // the most that a weight of the down projection may take
    int devices; // the most that can share it
} checkpoints[] = {
    {"qwen2-yarn", IN_F32, 32, 4},
    {"llama3", IN_F32, 32, 1},
    {"experts", IN_F32, 32, 2},
    {"awq", IN_F16, 4.5, 2},
    {"fp8", IN_BF16, 8.5, 1},
    {"q4_k_m.gguf", IN_BF16, 7, 1},
    {"llama3-mixed.gguf", IN_BF16, 8, 2},
    {"qwen2-f16.gguf", IN_F16, 16, 2},
    {"experts-q8_0.gguf", IN_BF16, 10, 2},
};

static int32_t tokens[TOKENS];
static float expected[TOKENS][VOCABULARY];

static void read_expected(const char *name)
{
    char path[QWEN_PATH_SIZE];
    snprintf(path, sizeof path, RECORDED "%.*s.f32", (int)strcspn(name, "."), name);
    FILE *file = fopen(path, "rb");
    assert_true(file && fread(expected, sizeof expected, 1, file) == 1 && fclose(file) == 0);
}

// A chunk, single tokens, and a chunk over a page's end.
static void check_logits(const struct qwen_model *model, double tolerance)
{
    static const int ends[] = {19, 20, 21, 70, 71};
    struct qwen_sequence *sequence = qwen_sequence_open(model, TOKENS);
    SUCCEED(sequence);
    for (size_t i = 0; i < sizeof ends / sizeof *ends; i++) {
        float logits[VOCABULARY];
        int length = qwen_sequence_length(sequence);
        SUCCEED(qwen_sequence_append(sequence, tokens + length, ends[i] - length) &&
                qwen_sequence_logits(sequence, logits));
        double error = 0, size = 0;
        for (int token = 0; token < VOCABULARY; token++) {
            error += pow(logits[token] - expected[ends[i] - 1][token], 2);
            size += pow(expected[ends[i] - 1][token], 2);
        }
        if (!(sqrt(error / size) <= tolerance))
            fail_msg("after %d tokens the error is %g", ends[i], sqrt(error / size));
    }
    qwen_sequence_close(sequence);
}

// This runs a batch of single tokens. Two chunks are alike, and the token after them is dropped.
static void check_perplexity(const struct qwen_model *model, double tolerance)
{
    enum { CONTEXT = 12, SCORED = CONTEXT / 2 - 1 };
    int32_t text[2 * CONTEXT + 1];
    for (int i = 0; i <= 2 * CONTEXT; i++)
        text[i] = i % CONTEXT ? tokens[i % CONTEXT] : 9;
    double sum = 0;
    for (int i = CONTEXT / 2; i < CONTEXT - 1; i++) {
        double total = 0;
        for (int token = 0; token < VOCABULARY; token++)
            total += exp((double)expected[i][token]);
        sum += log(total) - expected[i][tokens[i + 1]];
    }
    struct qwen_perplexity found;
    SUCCEED(qwen_perplexity(model, &(struct qwen_tokens){text, 2 * CONTEXT + 1, 0}, CONTEXT,
                            tokens[0], &found));
    assert_int_equal(found.scored, 2 * SCORED);
    if (!(fabs(log(found.value) - sum / SCORED) <= tolerance))
        fail_msg("the perplexity is %g, not %g", found.value, exp(sum / SCORED));
}

static void check_split(const char *path, const struct checkpoint *checkpoint)
{
    for (int devices = 2; devices <= checkpoint->devices; devices *= 2) {
        struct qwen_model *model = qwen_model_load_on(path, devices, NULL, NULL);
        SUCCEED(model);
        assert_true(qwen_model_config(model)->heads == devices * model->config.heads);
        check_logits(model, checkpoint->tolerance);
        check_perplexity(model, checkpoint->tolerance);
        qwen_model_close(model);
    }
    assert_null(qwen_model_load_on(path, 2 * checkpoint->devices, NULL, NULL));
    assert_non_null(strstr(qwen_error(), " devices "));
}

static void matches_transformers(void **state)
{
    const struct checkpoint *checkpoint = *state;
    char path[QWEN_PATH_SIZE];
    read_expected(checkpoint->name);
    SUCCEED(qwen_path(RECORDED, checkpoint->name, path));
    struct qwen_model *model = qwen_model_load(path, NULL, NULL);
    SUCCEED(model);
    const struct qwen_config *config = &model->config;
    tg_tensor_info down;
    assert_int_equal(tg_tensor_describe(model->layers->down.data, &down), TG_OK);
    assert_true(8.0 * (double)down.size <= checkpoint->bits * config->hidden *
                                               config->intermediate * fmax(config->experts, 1));
    check_logits(model, checkpoint->tolerance);
    check_perplexity(model, checkpoint->tolerance);
    if (!model->is_gpu)
        check_split(path, checkpoint);
    qwen_model_close(model);
}

int main(int count, char **arguments)
{
    struct CMUnitTest tests[sizeof checkpoints / sizeof *checkpoints];
    for (size_t i = 0; i < sizeof tests / sizeof *tests; i++)
        tests[i] = (struct CMUnitTest){checkpoints[i].name, matches_transformers,
                                       .initial_state = &checkpoints[i]};
    for (int i = 0; i < TOKENS; i++)
        tokens[i] = (i * i + 3 * i) / 2 % 47;
    if (count > 1)
        cmocka_set_test_filter(arguments[1]);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
