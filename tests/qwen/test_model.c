// The tiny models of recorded/, on the default device, against the logits that Transformers gave;
// generation and sampling; and checkpoints that must be refused.
#include "json.h"
#include "weights.h"

#include <math.h>
#include <setjmp.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <cmocka.h>

#define RECORDED TEGULA_SOURCE_DIR "/tests/qwen/recorded/"
#define SHARD "model-00002-of-00002.safetensors"
#define SUCCEED(call)                     \
    do {                                  \
        if (!(call))                      \
            fail_msg("%s", qwen_error()); \
    } while (0)

enum { TOKENS = 300, VOCABULARY = 50, CONTEXT = 320, MAX_FILE = 1 << 17 };

static struct qwen_model *qwen;
static struct qwen_sequence *sequence; // of `qwen`
static int32_t tokens[TOKENS];

static size_t read_file(const char *folder, const char *name, void *bytes, size_t room)
{
    char path[QWEN_PATH_SIZE];
    SUCCEED(qwen_path(folder, name, path));
    FILE *file = fopen(path, "rb");
    assert_non_null(file);
    size_t size = fread(bytes, 1, room, file);
    fclose(file);
    return size;
}

// Chunks of every kind: prefill at the start and later, over a chunk's end, and decode over a
// span's.
static void check_logits(struct qwen_sequence *s, const char *folder, double tolerance)
{
    static const int ends[] = {1,   2,   19,  20,  62,  63,  64,  65, 66,
                               127, 128, 129, 130, 299, 300, 290, 3};
    static float expected[TOKENS][VOCABULARY];
    assert_int_equal(read_file(folder, "logits.f32", expected, sizeof expected), sizeof expected);
    for (size_t i = 0; i < sizeof ends / sizeof *ends; i++) {
        float logits[VOCABULARY];
        qwen_sequence_truncate(s, i == 0 || ends[i] == 290 ? 0 : ends[i]);
        int length = qwen_sequence_length(s);
        SUCCEED(qwen_sequence_append(s, tokens + length, ends[i] - length));
        SUCCEED(qwen_sequence_logits(s, logits));
        for (int token = 0; token < VOCABULARY; token++)
            if (!(fabsf(logits[token] - expected[ends[i] - 1][token]) <= tolerance))
                fail_msg("after %d tokens, logit %d is %g, not %g", ends[i], token, logits[token],
                         expected[ends[i] - 1][token]);
    }
}

static void qwen_in_bf16_shards_matches_transformers(void **state)
{
    (void)state;
    check_logits(sequence, RECORDED "qwen", 0.08);
}

static void llama_in_f32_matches_transformers(void **state)
{
    (void)state;
    struct qwen_model *llama = qwen_model_load(RECORDED "llama", NULL, NULL);
    SUCCEED(llama);
    struct qwen_sequence *s = qwen_sequence_open(llama, TOKENS);
    SUCCEED(s);
    check_logits(s, RECORDED "llama", 5e-4);
    qwen_sequence_close(s);
    qwen_model_close(llama);
}

static bool count_down(void *context, int32_t token)
{
    (void)token;
    return --*(int *)context > 0;
}

static void start(int length)
{
    qwen_sequence_truncate(sequence, 0);
    SUCCEED(qwen_sequence_append(sequence, tokens, length));
}

static int32_t generate(struct qwen_sampling sampling, int count, int token_count)
{
    struct qwen_generation generation = {sampling, CONTEXT, token_count, count_down, &count};
    SUCCEED(qwen_sequence_generate(sequence, &generation));
    return qwen_sequence_tokens(sequence)[qwen_sequence_length(sequence) - 1];
}

static void greedy_generation_takes_the_best_and_stops_where_told(void **state)
{
    (void)state;
    int32_t at_once[20];
    start(10);
    generate((struct qwen_sampling){.top_p = 1}, 10, 40);
    assert_int_equal(qwen_sequence_length(sequence), 20);
    memcpy(at_once, qwen_sequence_tokens(sequence), sizeof at_once);
    start(10);
    for (int i = 10; i < 20; i++) {
        float logits[VOCABULARY];
        SUCCEED(qwen_sequence_logits(sequence, logits));
        int32_t token = generate((struct qwen_sampling){.top_p = 1}, 1, 40);
        assert_int_equal(token, at_once[i]);
        assert_in_range(token, 0, 39);
        for (int other = 0; other < 40; other++)
            assert_true(logits[other] <= logits[token]);
    }
    start(TOKENS);
    generate((struct qwen_sampling){.top_p = 1}, 1000, 0);
    assert_int_equal(qwen_sequence_length(sequence), CONTEXT);
}

static void decode_agrees_with_prefill_as_its_graphs_change(void **state)
{
    (void)state;
    enum { LONG_CONTEXT = 2100, STEPS = 6 };
    static int32_t run[LONG_CONTEXT];
    struct qwen_model *llama = qwen_model_load(RECORDED "llama", NULL, NULL);
    SUCCEED(llama);
    ((struct qwen_config *)qwen_model_config(llama))->max_context = LONG_CONTEXT;
    struct qwen_sequence *s = qwen_sequence_open(llama, LONG_CONTEXT);
    SUCCEED(s);
    for (int edge = 1024; edge < LONG_CONTEXT; edge *= 2) {
        for (int i = 0; i < edge; i++)
            run[i] = tokens[i % TOKENS];
        qwen_sequence_truncate(s, 0);
        SUCCEED(qwen_sequence_append(s, run, edge - STEPS / 2));
        int left = STEPS + 1;
        struct qwen_generation generation = {{.top_p = 1}, STEPS, 0, count_down, &left};
        float decoded[VOCABULARY], prefilled[VOCABULARY];
        SUCCEED(qwen_sequence_generate(s, &generation) && qwen_sequence_logits(s, decoded));
        memcpy(run, qwen_sequence_tokens(s), (size_t)(edge + STEPS / 2) * sizeof *run);
        qwen_sequence_truncate(s, edge - STEPS);
        SUCCEED(qwen_sequence_append(s, run + edge - STEPS, STEPS + STEPS / 2) &&
                qwen_sequence_logits(s, prefilled));
        for (int token = 0; token < VOCABULARY; token++)
            assert_true(fabsf(decoded[token] - prefilled[token]) <= 5e-4);
    }
    qwen_sequence_close(s);
    qwen_model_close(llama);
}

// The chances that top-k, then top-p, leave, as Transformers defines them.
static void expected_chances(const float *logits, struct qwen_sampling sampling, double *chances)
{
    double total = 0, kept = 0, better[VOCABULARY] = {0};
    for (int i = 0; i < VOCABULARY; i++) {
        int rank = 0;
        for (int j = 0; j < VOCABULARY; j++) {
            rank += logits[j] > logits[i];
            better[i] += logits[j] > logits[i] ? exp((double)logits[j] / sampling.temperature) : 0;
        }
        bool is_kept = !sampling.top_k || rank < sampling.top_k;
        total += chances[i] = is_kept ? exp((double)logits[i] / sampling.temperature) : 0;
    }
    for (int i = 0; i < VOCABULARY; i++)
        kept += chances[i] *= better[i] < sampling.top_p * total;
    for (int i = 0; i < VOCABULARY; i++)
        chances[i] /= kept;
}

static void sampling_follows_the_distribution(void **state)
{
    (void)state;
    enum { DRAWS = 400 };
    const struct qwen_sampling settings[] = {{0.7F, 0, 1, 0}, {2, 4, 1, 0}, {1.5F, 12, 0.5F, 0}};
    for (size_t n = 0; n < sizeof settings / sizeof *settings; n++) {
        struct qwen_sampling sampling = settings[n];
        float logits[VOCABULARY];
        double chances[VOCABULARY];
        int counts[VOCABULARY] = {0};
        start(1);
        SUCCEED(qwen_sequence_logits(sequence, logits));
        expected_chances(logits, sampling, chances);
        for (; sampling.seed < DRAWS; sampling.seed++) {
            qwen_sequence_truncate(sequence, 1);
            counts[generate(sampling, 1, 0)]++;
        }
        for (int i = 0; i < VOCABULARY; i++) {
            double mean = DRAWS * chances[i], slack = mean > 0 ? 4 * sqrt(mean) + 1 : 0;
            if (fabs(counts[i] - mean) > slack)
                fail_msg("setting %zu drew token %d %d times, not about %.1f", n, i, counts[i],
                         mean);
        }
    }
}

static void assert_refused(bool succeeded, const char *text)
{
    assert_false(succeeded);
    if (!strstr(qwen_error(), text))
        fail_msg("'%s' lacks '%s'", qwen_error(), text);
}

static void bad_requests_are_refused(void **state)
{
    (void)state;
    float logits[VOCABULARY];
    start(100);
    assert_refused(qwen_sequence_append(sequence, tokens, TOKENS), "do not fit in the context");
    assert_refused(qwen_sequence_append(sequence, &(int32_t){VOCABULARY}, 1), "vocabulary");
    assert_refused(qwen_sequence_generate(sequence, &(struct qwen_generation){.sampling.top_p = 2}),
                   "top-p");
    assert_int_equal(qwen_sequence_length(sequence), 100);
    qwen_sequence_truncate(sequence, 0);
    assert_refused(qwen_sequence_logits(sequence, logits), "empty");
    assert_refused(qwen_sequence_open(qwen, CONTEXT + 1), "1 to 320 tokens");
    assert_refused(qwen_model_random("5B"), "not a size");
}

static void a_model_that_is_too_large_says_what_it_needs(void **state)
{
    (void)state;
    struct qwen_config config = *qwen_model_config(qwen);
    config.hidden = config.vocabulary = 1000000;
    assert_refused(qwen_model_random_like(&config, NULL, 0), "its weights need 4002.0 GB");
    double available = 0, total = 0;
    assert_int_equal(
        sscanf(strstr(qwen_error(), " has "), " has %lf GB free, of %lf", &available, &total), 2);
    assert_true(available > 0 && available <= total);
}

// One file of a checkpoint is edited, cut to a size, or left out.
struct damage {
    const char *file, *message;
    const char *text, *replacement;
    long size; // -1 leaves it out
};

static void copy_damaged(const char *folder, const char *name, const struct damage *damage)
{
    static char bytes[MAX_FILE];
    size_t size = read_file(RECORDED "qwen", name, bytes, sizeof bytes), start = size, end = size;
    bool is_damaged = strcmp(name, damage->file) == 0;
    if (is_damaged && damage->size < 0)
        return;
    if (is_damaged && damage->text) {
        const char *found = memmem(bytes, size, damage->text, strlen(damage->text));
        assert_non_null(found);
        start = (size_t)(found - bytes);
        end = start + strlen(damage->text);
    } else if (is_damaged) {
        start = (size_t)damage->size;
    }
    char path[QWEN_PATH_SIZE];
    SUCCEED(qwen_path(folder, name, path));
    FILE *file = fopen(path, "wb");
    assert_non_null(file);
    fwrite(bytes, 1, start, file);
    fputs(is_damaged && damage->text ? damage->replacement : "", file);
    fwrite(bytes + end, 1, size - end, file);
    fclose(file);
}

static void damaged_checkpoints_are_refused(void **state)
{
    (void)state;
    static const char *const files[] = {"config.json", "model.safetensors.index.json", SHARD,
                                        "model-00001-of-00002.safetensors"};
    static const struct damage damages[] = {
        {"config.json", "config.json: No such file", .size = -1},
        {"config.json", "config.json:", .size = 100},
        {"config.json", "'gpt2' is not supported", "\"qwen3\"", "\"gpt2\"", 0},
        {"config.json", "'dynamic' is not supported", "\"default\"", "\"dynamic\"", 0},
        {"config.json", "'attention_bias'", "bias\": false", "bias\": true", 0},
        {"config.json", "not a multiple", "value_heads\": 2", "value_heads\": 3", 0},
        {"config.json", "'vocab_size' must be", "size\": 50", "size\": -50", 0},
        {"config.json", "config.json implies 64", "size\": 48", "size\": 64", 0},
        {"config.json", "'model.layers.2.input_layernorm.weight' is missing", "hidden_layers\": 2",
         "hidden_layers\": 3", 0},
        {"model.safetensors.index.json", "outside the folder", "\"model-0", "\"../model-0", 0},
        {SHARD, SHARD ": No such file", .size = -1},
        {SHARD, "cut short", .size = 4},
        {SHARD, "cut short", .size = 100},
        {SHARD, "past the end of the file", .size = 9000},
        {SHARD, "header is damaged", "\"shape\"", "[shape]", 0},
        {SHARD, "only BF16, F16 and F32", "\"BF16\"", "\"BOOL\"", 0},
        {SHARD, "mixed types", "\"BF16\"", " \"F16\"", 0},
        {SHARD, "offsets that do not fit", "offsets\":[0,", "offsets\":[2,", 0},
    };
    for (size_t n = 0; n < sizeof damages / sizeof *damages; n++) {
        char folder[] = TEGULA_BINARY_DIR "/damaged-XXXXXX", path[QWEN_PATH_SIZE];
        assert_non_null(mkdtemp(folder));
        for (size_t i = 0; i < sizeof files / sizeof *files; i++)
            copy_damaged(folder, files[i], &damages[n]);
        assert_refused(qwen_model_load(folder, NULL, NULL), damages[n].message);
        for (size_t i = 0; i < sizeof files / sizeof *files; i++)
            if (qwen_path(folder, files[i], path))
                unlink(path);
        rmdir(folder);
    }
}

static int open_model(void **state)
{
    (void)state;
    for (int i = 0; i < TOKENS; i++)
        tokens[i] = (i * i + 3 * i) / 2 % 47;
    qwen = qwen_model_load(RECORDED "qwen", NULL, NULL);
    sequence = qwen ? qwen_sequence_open(qwen, CONTEXT) : NULL;
    if (!sequence)
        print_error("%s\n", qwen_error());
    return !sequence;
}

static int close_model(void **state)
{
    (void)state;
    qwen_sequence_close(sequence);
    qwen_model_close(qwen);
    return 0;
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(qwen_in_bf16_shards_matches_transformers),
        cmocka_unit_test(llama_in_f32_matches_transformers),
        cmocka_unit_test(greedy_generation_takes_the_best_and_stops_where_told),
        cmocka_unit_test(decode_agrees_with_prefill_as_its_graphs_change),
        cmocka_unit_test(sampling_follows_the_distribution),
        cmocka_unit_test(bad_requests_are_refused),
        cmocka_unit_test(a_model_that_is_too_large_says_what_it_needs),
        cmocka_unit_test(damaged_checkpoints_are_refused),
    };
    return cmocka_run_group_tests(tests, open_model, close_model);
}
