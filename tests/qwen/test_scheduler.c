// The scheduler, with a stand-in for the model. Each place in its cache holds a hash of the tokens
// up to there, and a draw follows from that hash, so any page that is wrong, stale or overwritten
// shows.
#include "schedule/scheduler.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

enum { MAX_PAGES = 64, MAX_SEQUENCES = 8, MAX_LENGTH = 6 * QWEN_PAGE, CLIENTS = 24 };

struct client {
    struct qwen_job *job; // NULL when it has none
    uint64_t hash;        // of its tokens so far
    int left, cached;
};

static struct {
    struct qwen_scheduler *scheduler;
    int pages, step_tokens;
    uint64_t cache[MAX_PAGES * QWEN_PAGE];
    int32_t drawn[QWEN_STEPS_IN_FLIGHT][MAX_SEQUENCES];
    unsigned started, retired;
    int tokens_run, replies;
} world;

static uint64_t extend(uint64_t hash, int32_t token)
{
    return (hash ^ hash >> 29) * 0x9E3779B97F4A7C15U + (uint64_t)token + 1;
}

static int32_t draw(uint64_t hash)
{
    return (int32_t)(hash >> 40) % 1000;
}

static void begin(int pages, int sequences, int step_tokens)
{
    memset(&world, 0, sizeof world);
    world.scheduler =
        qwen_scheduler_open(world.pages = pages, sequences, world.step_tokens = step_tokens);
    assert_non_null(world.scheduler);
}

static void end(void)
{
    struct qwen_schedule_counts counts = qwen_scheduler_counts(world.scheduler);
    assert_int_equal(counts.free_pages, world.pages);
    assert_int_equal(counts.running + counts.waiting, 0);
    qwen_scheduler_close(world.scheduler);
}

// The prompts of one `family` agree on their first `shared` tokens.
static void ask(struct client *client, int family, int shared, int length, int limit)
{
    static int32_t unique = 1000;
    int32_t prompt[MAX_LENGTH];
    *client = (struct client){.left = limit};
    for (int i = 0; i < length; i++) {
        prompt[i] = i >= shared ? unique++ : i == 0 ? family : 7;
        client->hash = extend(client->hash, prompt[i]);
    }
    client->job = qwen_scheduler_add(world.scheduler, prompt, length, limit, client);
    assert_non_null(client->job);
}

static void leave(struct client *client)
{
    client->cached = qwen_job_cached_tokens(client->job);
    qwen_scheduler_remove(world.scheduler, client->job);
    client->job = NULL;
}

static uint64_t *place(const struct qwen_run *run, int position)
{
    assert_in_range(run->pages[position / QWEN_PAGE], 0, world.pages - 1);
    return &world.cache[run->pages[position / QWEN_PAGE] * QWEN_PAGE + position % QWEN_PAGE];
}

// Writes the run's part of the cache, or checks all of it. Gives the last hash.
static uint64_t walk(const struct qwen_run *run, bool writes)
{
    const int32_t *before = world.drawn[(world.started + 1) % QWEN_STEPS_IN_FLIGHT];
    uint64_t hash = 0;
    for (int i = 0; i < run->position + run->count; i++) {
        hash = extend(hash, run->tokens[i] < 0 ? before[-1 - run->tokens[i]] : run->tokens[i]);
        if (!writes)
            assert_true(*place(run, i) == hash);
        else if (i >= run->position)
            *place(run, i) = hash;
    }
    return hash;
}

static const struct qwen_step *start_step(void)
{
    const struct qwen_step *step = qwen_scheduler_plan(world.scheduler);
    if (!step)
        return NULL;
    int tokens = 0;
    for (int i = 0; i < step->run_count; i++) {
        assert_true(step->runs[i].count > 0);
        tokens += step->runs[i].count;
        walk(&step->runs[i], true);
    }
    assert_in_range(tokens, 1, world.step_tokens);
    for (int i = 0; i < step->run_count; i++)
        world.drawn[world.started % QWEN_STEPS_IN_FLIGHT][i] = draw(walk(&step->runs[i], false));
    world.tokens_run += tokens;
    world.started++;
    return step;
}

static bool advance(void)
{
    while (start_step())
        continue;
    const struct qwen_step *step = qwen_scheduler_oldest(world.scheduler);
    if (!step)
        return false;
    for (int i = 0; i < step->draw_count; i++) {
        struct client *client = step->runs[i].owner;
        if (!client)
            continue;
        int32_t token = world.drawn[world.retired % QWEN_STEPS_IN_FLIGHT][i];
        assert_int_equal(token, draw(client->hash));
        client->hash = extend(client->hash, token);
        qwen_scheduler_record(world.scheduler, client->job, token);
        if (--client->left == 0) {
            leave(client);
            world.replies++;
        }
    }
    qwen_scheduler_retire(world.scheduler);
    world.retired++;
    return true;
}

static void drain(void)
{
    while (advance())
        continue;
}

static void prompts_are_cut_and_run_beside_decoding(void **state)
{
    (void)state;
    struct client first, second;
    begin(16, 2, 100);
    ask(&first, 0, 0, 10, 5);
    ask(&second, 0, 0, 250, 1);
    const struct qwen_step *step = start_step();
    assert_true(step->run_count == 2 && step->draw_count == 1 && step->runs[1].count == 90);
    step = start_step(); // before the first token is known
    assert_int_equal(step->runs[0].count, 1);
    assert_int_equal(step->runs[0].tokens[10], qwen_pending_token(0));
    assert_true(step->runs[1].position == 90 && step->runs[1].count == 99);
    assert_null(start_step());
    drain();
    assert_int_equal(world.tokens_run, 10 + 4 + 250);
    end();
}

static void prefixes_are_shared_until_their_pages_are_needed(void **state)
{
    (void)state;
    struct client clients[3];
    begin(6, 4, 512);
    for (int i = 0; i < 3; i++)
        ask(&clients[i], 1, 140, 150, 2);
    assert_int_equal(start_step()->run_count, 3); // nine pages' worth, in five
    drain();
    assert_int_equal(world.tokens_run, 150 + 2 * 22 + 3);
    static const struct {
        int family, length, cached;
    } later[] = {{1, 129, 128}, {1, 128, 64}, {2, 129, 0}, {3, 129, 0}, {1, 129, 64}};
    for (size_t i = 0; i < sizeof later / sizeof *later; i++) {
        ask(clients, later[i].family, later[i].length, later[i].length, 1);
        drain();
        assert_int_equal(clients->cached, later[i].cached);
    }
    qwen_scheduler_forget(world.scheduler);
    ask(clients, 1, 129, 129, 1);
    drain();
    assert_int_equal(clients->cached, 0);
    end();
}

static void the_youngest_gives_way_and_still_finishes(void **state)
{
    (void)state;
    struct client old, young;
    begin(4, 2, 64);
    ask(&old, 0, 0, 20, 230);
    ask(&young, 0, 0, 20, 200);
    while (old.job)
        assert_true(advance() && young.job);
    assert_int_equal(qwen_scheduler_counts(world.scheduler).preemptions, 1);
    drain();
    assert_int_equal(world.replies, 2);
    end();
}

static int below(int count)
{
    static uint64_t seed;
    seed = extend(seed, 1);
    return (int)((seed >> 33) % (uint64_t)count);
}

static void random_traffic_loses_no_reply_and_no_page(void **state)
{
    (void)state;
    uint64_t preemptions = 0;
    for (int round = 0; round < 40; round++) {
        struct client clients[CLIENTS] = {0};
        int sequences = 1 + below(MAX_SEQUENCES), asked = 0, left = 0;
        begin(6 + below(round % 2 ? 4 : 40), sequences, sequences + below(200));
        for (int turn = 0; turn < 1000; turn++) {
            struct client *client = &clients[below(CLIENTS)];
            int length = below(2) ? 1 + below(250) : QWEN_PAGE * (1 + below(3)) - 2 + below(4);
            if (!client->job) {
                ask(client, below(3), below(300), length, 1 + below(below(2) ? 4 : 130));
                asked++;
            } else if (below(8) == 0) {
                leave(client);
                left++;
            }
            advance();
        }
        drain();
        assert_int_equal(world.replies, asked - left);
        preemptions += qwen_scheduler_counts(world.scheduler).preemptions;
        end();
    }
    assert_true(preemptions > 100);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(prompts_are_cut_and_run_beside_decoding),
        cmocka_unit_test(prefixes_are_shared_until_their_pages_are_needed),
        cmocka_unit_test(the_youngest_gives_way_and_still_finishes),
        cmocka_unit_test(random_traffic_loses_no_reply_and_no_page),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
