// Batches on the default device: against the logits that Transformers gave, against one sequence
// alone, and against plain C for what shapes a draw. An argument picks tests by a pattern.
#include "engine.h"
#include "model/run.h"

#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#define RECORDED TEGULA_SOURCE_DIR "/tests/qwen/recorded/llama"
#define SPLIT TEGULA_SOURCE_DIR "/tests/qwen/recorded/qwen2-yarn"
#define SUCCEED(call)                     \
    do {                                  \
        if (!(call))                      \
            fail_msg("%s", qwen_error()); \
    } while (0)

enum { TOKENS = 300, VOCABULARY = 50, MAX_VOCABULARY = 13000, MAX_REPLY = 80, CLIENTS = 12 };

static struct qwen_model *llama;
static int32_t tokens[TOKENS];
static uint64_t compiled_at_opening;

struct client {
    struct qwen_task task;
    struct qwen_choice choices[MAX_REPLY];
    int made, ends, cached_tokens;
    char error[128];
};

static bool take_token(void *context, const struct qwen_choice *choice)
{
    struct client *client = context;
    client->choices[client->made++] = *choice;
    return true;
}

static void note_end(void *context, int cached_tokens, const char *error)
{
    struct client *client = context;
    client->ends++;
    client->cached_tokens = cached_tokens;
    snprintf(client->error, sizeof client->error, "%s", error ? error : "");
}

static struct qwen_task task_for(int first, int length, int limit)
{
    return (struct qwen_task){tokens + first,
                              length,
                              limit,
                              .sampling = {.top_p = 1},
                              .wants_logprobs = true,
                              .on_token = take_token,
                              .on_end = note_end};
}

static struct qwen_ticket *submit(struct qwen_engine *engine, struct client *client,
                                  struct qwen_task task)
{
    task.context = client;
    *client = (struct client){.task = task};
    struct qwen_ticket *ticket = qwen_engine_submit(engine, &task);
    SUCCEED(ticket);
    return ticket;
}

static struct qwen_engine *open_engine(const struct qwen_model *model, int sequences, int cache)
{
    struct qwen_engine *engine = qwen_engine_open(model, (struct qwen_limits){0, sequences, cache});
    SUCCEED(engine);
    compiled_at_opening = tg_cache_statistics().compiled;
    return engine;
}

static struct qwen_statistics drain_and_close(struct qwen_engine *engine)
{
    while (qwen_engine_step(engine))
        continue;
    struct qwen_statistics statistics = qwen_engine_statistics(engine);
    assert_int_equal(statistics.free_pages, statistics.pages);
    assert_int_equal(statistics.running + statistics.waiting, 0);
    assert_int_equal(tg_cache_statistics().compiled, compiled_at_opening); // no step waited for one
    qwen_engine_close(engine);
    return statistics;
}

static double logprob_of(const float *logits, int count, int32_t token)
{
    double total = 0;
    for (int i = 0; i < count; i++)
        total += exp((double)logits[i] - logits[token]);
    return -log(total);
}

static void assert_near(double found, double expected, double tolerance)
{
    if (!(fabs(found - expected) <= tolerance))
        fail_msg("%g is not within %g of %g", found, tolerance, expected);
}

static void packed_prompts_match_transformers(void **state)
{
    (void)state;
    static const int lengths[CLIENTS] = {300, 1, 2, 63, 64, 65, 128, 129, 130, 257, 19, 299};
    static float expected[TOKENS][VOCABULARY];
    static struct client clients[CLIENTS];
    FILE *file = fopen(RECORDED "/logits.f32", "rb");
    assert_true(file && fread(expected, sizeof expected, 1, file) == 1 && fclose(file) == 0);
    struct qwen_engine *engine = open_engine(llama, 8, 0);
    for (int i = 0; i < CLIENTS; i++) {
        struct qwen_task task = task_for(0, lengths[i], 1);
        task.alternatives = QWEN_MAX_ALTERNATIVES;
        submit(engine, &clients[i], task);
    }
    drain_and_close(engine);
    for (int i = 0; i < CLIENTS; i++) {
        const struct qwen_choice *choice = clients[i].choices;
        assert_int_equal(clients[i].cached_tokens, i ? (lengths[i] - 1) / 64 * 64 : 0);
        assert_int_equal(choice->alternative_count, QWEN_MAX_ALTERNATIVES);
        assert_int_equal(choice->token, choice->alternatives[0]);
        for (int n = 0; n < QWEN_MAX_ALTERNATIVES; n++) {
            assert_near(choice->alternative_logprobs[n],
                        logprob_of(expected[lengths[i] - 1], VOCABULARY, choice->alternatives[n]),
                        5e-4);
            assert_true(n == 0 ||
                        choice->alternative_logprobs[n] < choice->alternative_logprobs[n - 1]);
        }
    }
}

static double penalized(const struct qwen_sequence *sequence, const struct qwen_task *task,
                        double logit, int32_t token)
{
    int seen = 0, made = 0;
    for (int i = 0; i < qwen_sequence_length(sequence); i++) {
        seen += qwen_sequence_tokens(sequence)[i] == token;
        made += qwen_sequence_tokens(sequence)[i] == token && i >= task->prompt_length;
    }
    double repetition =
        seen && task->filters.repetition_penalty ? task->filters.repetition_penalty : 1;
    return (logit > 0 ? logit / repetition : logit * repetition) -
           (made ? task->filters.presence_penalty + task->filters.frequency_penalty * made : 0);
}

// Each token is the best after its penalties, by the logits of one sequence fed a token at a time.
static void check_greedy(struct qwen_sequence *sequence, int vocabulary,
                         const struct client *client, double tolerance)
{
    const struct qwen_task *task = &client->task;
    assert_string_equal(client->error, "");
    assert_true(client->ends == 1 && client->made == task->limit);
    qwen_sequence_truncate(sequence, 0);
    SUCCEED(qwen_sequence_append(sequence, task->prompt, task->prompt_length - 1) &&
            qwen_sequence_append(sequence, task->prompt + task->prompt_length - 1, 1));
    for (const struct qwen_choice *c = client->choices; c < client->choices + client->made; c++) {
        float logits[MAX_VOCABULARY];
        SUCCEED(qwen_sequence_logits(sequence, logits));
        assert_near(c->logprob, logprob_of(logits, vocabulary, c->token), tolerance);
        double chosen = penalized(sequence, task, logits[c->token], c->token);
        for (int token = 0; token < vocabulary; token++)
            assert_true(penalized(sequence, task, logits[token], token) <= chosen + tolerance);
        SUCCEED(qwen_sequence_append(sequence, &c->token, 1));
    }
}

static void replies_in_a_crowded_cache_equal_those_made_alone(void **state)
{
    (void)state;
    static const struct qwen_filters filters[] = {
        {.min_p = 0}, {.repetition_penalty = 3}, {.presence_penalty = 1}, {1.2F, -0.3F, 0.4F, 0}};
    static struct client clients[CLIENTS], leaver;
    struct qwen_engine *engine = open_engine(llama, 5, 6 * 64);
    struct qwen_ticket *ticket = submit(engine, &leaver, task_for(5, 30, MAX_REPLY));
    for (int i = 0; i < CLIENTS; i++) {
        struct qwen_task task = task_for(i % 3, 1 + 13 * i, MAX_REPLY - 3 * i);
        task.filters = filters[i % 4];
        submit(engine, &clients[i], task);
        assert_true(qwen_engine_step(engine));
    }
    qwen_engine_cancel(engine, ticket);
    assert_true(drain_and_close(engine).preemptions > 0);
    assert_true(leaver.ends == 1 && leaver.made == CLIENTS);
    struct qwen_sequence *sequence = qwen_sequence_open(llama, TOKENS);
    for (int i = 0; i < CLIENTS; i++)
        check_greedy(sequence, VOCABULARY, &clients[i], 5e-4);
    qwen_sequence_close(sequence);
}

static void a_batch_on_two_devices_equals_sequences_on_one(void **state)
{
    (void)state;
    static struct client clients[6];
    if (llama->is_gpu)
        skip();
    struct qwen_model *one = qwen_model_load(SPLIT, NULL, NULL);
    struct qwen_model *two = qwen_model_load_on(SPLIT, 2, NULL, NULL);
    SUCCEED(one && two);
    struct qwen_engine *engine = open_engine(two, 5, 0);
    for (int i = 0; i < 6; i++) {
        struct qwen_task task = task_for(i, 1 + 13 * i, 9 + i);
        task.filters.presence_penalty = (float)(i % 2);
        submit(engine, &clients[i], task);
    }
    drain_and_close(engine);
    struct qwen_sequence *sequence = qwen_sequence_open(one, 128);
    for (int i = 0; i < 6; i++)
        check_greedy(sequence, VOCABULARY, &clients[i], 5e-4);
    qwen_sequence_close(sequence);
    qwen_model_close(one);
    qwen_model_close(two);
}

static bool go_on(void *context, int32_t token)
{
    (void)context, (void)token;
    return true;
}

static void a_seed_gives_the_same_reply_in_a_batch_and_alone(void **state)
{
    (void)state;
    static struct client clients[4];
    struct qwen_engine *engine = open_engine(llama, 4, 0);
    for (int i = 0; i < 4; i++) {
        struct qwen_task task = task_for(i, 60, 12);
        task.sampling = (struct qwen_sampling){1.5F, 10 * i, 0.9F, (uint64_t)i << 40};
        task.filters =
            (struct qwen_filters){.presence_penalty = (float)(i % 2) * 2, .min_p = 0.05F};
        submit(engine, &clients[i], task);
    }
    drain_and_close(engine);
    struct qwen_sequence *sequence = qwen_sequence_open(llama, TOKENS);
    for (const struct client *c = clients; c < clients + 4; c++) {
        qwen_sequence_truncate(sequence, 0);
        qwen_sequence_set_filters(sequence, c->task.filters);
        struct qwen_generation generation = {c->task.sampling, 12, .on_token = go_on};
        SUCCEED(qwen_sequence_append(sequence, c->task.prompt, 60) &&
                qwen_sequence_generate(sequence, &generation));
        for (int i = 0; i < 12; i++)
            assert_int_equal(c->choices[i].token, qwen_sequence_tokens(sequence)[60 + i]);
    }
    qwen_sequence_close(sequence);
}

// Wide enough for a GPU's tensor cores, and for it to split a product.
static struct qwen_model *wide_model(int vocabulary)
{
    struct qwen_config config;
    SUCCEED(qwen_config_named("4B", &config));
    config.hidden = 64;
    config.intermediate = 640;
    config.layers = 1;
    config.heads = 4;
    config.key_heads = 1;
    config.vocabulary = vocabulary;
    config.max_context = 1024;
    struct qwen_model *model = qwen_model_random_like(&config, NULL, 0);
    SUCCEED(model);
    return model;
}

static void wide_batches_agree_with_one_token_at_a_time(void **state)
{
    (void)state;
    static struct client clients[3];
    struct qwen_model *model = wide_model(VOCABULARY);
    struct qwen_engine *engine = open_engine(model, 4, 0);
    for (int i = 0; i < 3; i++) {
        struct qwen_task task = task_for(i, i == 1 ? 65 : 3, 4 - i / 2);
        task.filters.presence_penalty = (float)i;
        submit(engine, &clients[i], task);
        qwen_engine_step(engine);
    }
    drain_and_close(engine);
    struct qwen_sequence *sequence = qwen_sequence_open(model, 128);
    for (int i = 0; i < 3; i++)
        check_greedy(sequence, VOCABULARY, &clients[i], 0.01);
    qwen_sequence_close(sequence);
    qwen_model_close(model);
}

// The long run has many parts, and the others leave too few items unless the parts are lengthened.
static void uneven_runs_agree_with_one_token_at_a_time(void **state)
{
    (void)state;
    enum { RUNS = 7, LONGEST = 700 };
    static struct client clients[RUNS];
    static int32_t prompt[LONGEST];
    for (int i = 0; i < LONGEST; i++)
        prompt[i] = tokens[i % (TOKENS - 1)];
    struct qwen_model *model = wide_model(VOCABULARY);
    model->processors = 8;
    struct qwen_engine *engine = open_engine(model, 8, 0);
    for (int i = 0; i < RUNS; i++) {
        struct qwen_task task = task_for(0, i == 0 ? LONGEST : i == 1 ? 1 : 180 + i, 6);
        task.prompt = prompt;
        submit(engine, &clients[i], task);
    }
    drain_and_close(engine);
    struct qwen_sequence *sequence = qwen_sequence_open(model, 1024);
    for (int i = 0; i < 3; i++)
        check_greedy(sequence, VOCABULARY, &clients[i < 2 ? i : RUNS - 1], 0.01);
    qwen_sequence_close(sequence);
    qwen_model_close(model);
}

// Which of the first tokens of `best` are drawn, as bits, where their logits fall by 0.1 each.
static unsigned drawn_among(struct qwen_state *s, const int32_t best[4],
                            struct qwen_drawing drawing)
{
    static float logits[MAX_VOCABULARY];
    for (int i = 0; i < MAX_VOCABULARY; i++)
        logits[i] = -1 - (float)(i % 977) / 100;
    for (int i = 0; i < 4; i++)
        logits[best[i]] = 9 - 0.1F * (float)i;
    struct qwen_run run = {tokens, (int32_t[]){0}, 1, 0, 1, NULL};
    unsigned seen = 0;
    for (; drawing.sampling.seed < 30; drawing.sampling.seed++) {
        int32_t drawn[CURSOR_FIELDS];
        tg_op op = tg_then(qwen_inputs_op(s, &(struct qwen_step){&run, 1, 1}, &drawing),
                           tg_write(s->logits, logits, sizeof logits));
        op = tg_then(op, tg_replay(qwen_token_graph(s, 1, QWEN_DRAW)));
        SUCCEED(qwen_succeeded(tg_sync(tg_then(op, tg_read(s->drawn, drawn, sizeof drawn)))));
        int rank = 0;
        while (rank < 4 && best[rank] != drawn[ROW_TOKEN])
            rank++;
        seen |= 1U << rank;
    }
    return seen;
}

// The sampler's fast way holds two tokens of each lane of 4,096.
static void filters_keep_the_same_tokens_however_they_share_lanes(void **state)
{
    (void)state;
    static const int32_t places[][4] = {{1, 2, 3, 4}, {4101, 5, 9, 12297}, {8197, 5, 12293, 4101}};
    struct qwen_model *model = wide_model(MAX_VOCABULARY);
    struct qwen_state *s = qwen_state_open(model, (struct qwen_capacity){64, 1, 1, 1});
    SUCCEED(s);
    for (int i = 0; i < 3; i++) {
        assert_int_equal(drawn_among(s, places[i], (struct qwen_drawing){.sampling = {1, 3, 1, 0}}),
                         7);
        assert_int_equal(
            drawn_among(s, places[i], (struct qwen_drawing){.sampling = {1, 4, 0.5F, 0}}), 3);
        struct qwen_drawing drawing = {.sampling = {1, 0, 1, 0}, .filters.min_p = 0.8F};
        assert_int_equal(drawn_among(s, places[i], drawing), 7);
    }
    qwen_state_close(s);
    qwen_model_close(model);
}

static void logits_that_are_not_finite_fail_their_task_alone(void **state)
{
    (void)state;
    static struct client clients[4];
    struct qwen_model *model = qwen_model_load(RECORDED, NULL, NULL);
    SUCCEED(model);
    // The head keeps the embedding as it was.
    tg_tensor embedding = model->embedding.data;
    model->embedding.data = tg_empty(TG_F32, TG_SHAPE(VOCABULARY, model->config.hidden));
    tg_tensor row = tg_select(model->embedding.data, 0, VOCABULARY - 1);
    assert_int_equal(tg_sync(tg_then(tg_copy(model->embedding.data, embedding), tg_fill(row, NAN))),
                     TG_OK);
    tg_release(row);
    tg_release(embedding);
    const int32_t poisoned[] = {1, VOCABULARY - 1, 2, 3, 4, 5, 6, 7, 8, 9};
    struct qwen_engine *engine = open_engine(model, 3, 3 * 64);
    for (int i = 0; i < 4; i++) { // the last gets a page that holds NaN
        struct qwen_task task = task_for(0, i < 2 ? 10 : 2, 4);
        task.prompt = i < 2 ? poisoned : tokens;
        task.token_count = VOCABULARY - 1;
        task.sampling.temperature = (float)(i % 2);
        submit(engine, &clients[i], task);
    }
    drain_and_close(engine);
    for (int i = 0; i < 4; i++) {
        assert_int_equal(clients[i].made, i < 2 ? 0 : 4);
        assert_int_equal(strstr(clients[i].error, "not finite") != NULL, i < 2);
    }
    float logits[VOCABULARY];
    struct qwen_sequence *sequence = qwen_sequence_open(model, 16);
    SUCCEED(qwen_sequence_append(sequence, poisoned, 3));
    assert_false(qwen_sequence_logits(sequence, logits));
    assert_false(qwen_sequence_generate(
        sequence, &(struct qwen_generation){{.top_p = 1}, 2, .on_token = go_on}));
    assert_non_null(strstr(qwen_error(), "not finite"));
    qwen_sequence_close(sequence);
    qwen_model_close(model);
}

static void one_token_takes_six_launches_for_each_layer(void **state)
{
    (void)state;
    struct qwen_state *s = qwen_state_open(llama, (struct qwen_capacity){64, 1, 1, 1});
    tg_graph_info graph;
    SUCCEED(s && qwen_succeeded(tg_graph_describe(qwen_token_graph(s, 0, QWEN_DRAW), &graph)));
    assert_int_equal(graph.nodes, 6 * llama->config.layers + 4); // two to draw; embedding; head
    qwen_state_close(s);
}

// The nodes of the graph that a step of single tokens replays, which must have that attention.
static int nodes_for(int count, bool share_a_page, enum qwen_attention attention)
{
    static const int32_t pages[] = {0, 1, 2, 3, 4, 5, 6, 7};
    struct qwen_state *s = qwen_state_open(llama, (struct qwen_capacity){64, 8, 8, 8});
    struct qwen_run runs[8];
    for (int i = 0; i < count; i++)
        runs[i] =
            (struct qwen_run){tokens, pages + i * !share_a_page, 1, i * share_a_page, 1, NULL};
    tg_graph_info graph;
    SUCCEED(s && qwen_run(s, qwen_plain_step_op, &(struct qwen_step){runs, count, count}) &&
            qwen_succeeded(tg_graph_describe(s->batch_graphs[count][attention], &graph)));
    qwen_state_close(s);
    return graph.nodes;
}

static void runs_fuse_attention_unless_one_reads_what_another_writes(void **state)
{
    (void)state;
    assert_int_equal(nodes_for(2, false, QWEN_BY_PAGES), 8 * llama->config.layers + 3);
    assert_int_equal(nodes_for(8, false, QWEN_BY_ITEMS), 8 * llama->config.layers + 4);
    assert_int_equal(nodes_for(2, true, QWEN_UNFUSED), 9 * llama->config.layers + 4);
}

static void assert_refused(const void *made, const char *text)
{
    assert_null(made);
    if (!strstr(qwen_error(), text))
        fail_msg("'%s' lacks '%s'", qwen_error(), text);
}

static void bad_limits_and_tasks_are_refused(void **state)
{
    (void)state;
    assert_refused(qwen_engine_open(llama, (struct qwen_limits){200, 1, 100}), "cannot hold");
    assert_refused(qwen_engine_open(llama, (struct qwen_limits){.sequences = 1025}), "1 to 1024");
    struct qwen_engine *engine = open_engine(llama, 1, 100);
    assert_int_equal(qwen_engine_limits(engine).context, 128);
    struct qwen_task task = task_for(0, 128, 1);
    assert_refused(qwen_engine_submit(engine, &task), "no room in a context of 128");
    task = task_for(0, 0, 1);
    assert_refused(qwen_engine_submit(engine, &task), "empty");
    task = task_for(0, 1, 1);
    task.filters.min_p = 2;
    assert_refused(qwen_engine_submit(engine, &task), "min-p");
    static struct client client;
    submit(engine, &client, task_for(0, 127, 50));
    drain_and_close(engine);
    assert_int_equal(client.made, 1);
}

static int open_model(void **state)
{
    (void)state;
    for (int i = 0; i < TOKENS; i++)
        tokens[i] = (i * i + 3 * i) / 2 % 47;
    llama = qwen_model_load(RECORDED, NULL, NULL);
    SUCCEED(llama);
    return 0;
}

static int close_model(void **state)
{
    (void)state;
    qwen_model_close(llama);
    return 0;
}

int main(int count, char **arguments)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(packed_prompts_match_transformers),
        cmocka_unit_test(replies_in_a_crowded_cache_equal_those_made_alone),
        cmocka_unit_test(a_batch_on_two_devices_equals_sequences_on_one),
        cmocka_unit_test(a_seed_gives_the_same_reply_in_a_batch_and_alone),
        cmocka_unit_test(wide_batches_agree_with_one_token_at_a_time),
        cmocka_unit_test(uneven_runs_agree_with_one_token_at_a_time),
        cmocka_unit_test(filters_keep_the_same_tokens_however_they_share_lanes),
        cmocka_unit_test(logits_that_are_not_finite_fail_their_task_alone),
        cmocka_unit_test(one_token_takes_six_launches_for_each_layer),
        cmocka_unit_test(runs_fuse_attention_unless_one_reads_what_another_writes),
        cmocka_unit_test(bad_limits_and_tasks_are_refused),
    };
    if (count > 1)
        cmocka_set_test_filter(arguments[1]);
    return cmocka_run_group_tests(tests, open_model, close_model);
}
