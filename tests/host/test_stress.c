// Eight threads run seeded random ops on shared tensors. Each op draws a ticket as it is submitted;
// running them again in plain C, in the tickets' order, must give all that they read.
#include "kernels.tile.h"
#include "support.h"

#include "runtime/schedule/node.h"

#include <pthread.h>
#include <stdlib.h>

enum { THREADS = 8, ACTIONS = 400, TENSORS = 6, PARTS = 4, PART = 64, LENGTH = PARTS * PART };

enum kind { FILL, COPY, FOREIGN, STEP, THROUGH_TEMPORARY, READ, OWN_GRAPH, SHARED_GRAPH, KINDS };

struct action {
    enum kind kind;
    int to, from, to_part, from_part, value; // `to` and `from` differ
    bool was_read;
    uint32_t read[PART];
};

struct worker {
    pthread_t thread;
    unsigned seed;
    int failures;
    tg_stream stream;
    tg_graph graph; // moves `source` to `target`
    tg_tensor target, source;
    tg_future awaited;
    struct action actions[ACTIONS];
};

struct ticket {
    struct node node;
    struct action *action;
};

static _Atomic uint64_t tensors[TENSORS]; // handles, which any thread may replace and release
static tg_graph shared_graph;             // moves part 0 of tensor 1 to part 0 of tensor 0
static tg_device device;
static bool has_kernels;
static struct action *history[THREADS * ACTIONS];
static int history_length;
static atomic_int notices_due;

static tg_status prepare_ticket(struct node *node)
{
    node->command.kind = COMMAND_NOTHING;
    return TG_OK;
}

// Admission is under the lock that orders submissions.
static tg_status draw_ticket(struct node *node)
{
    history[history_length++] = ((struct ticket *)node)->action;
    return TG_OK;
}

static tg_op with_ticket(tg_op op, struct action *action)
{
    static const struct node_class class = {.prepare = prepare_ticket, .admit = draw_ticket};
    struct node *node = node_create(&class, sizeof(struct ticket), 0);
    if (node)
        ((struct ticket *)node)->action = action;
    return tg_then(op, op_from_node(node ? TG_OK : TG_OUT_OF_MEMORY, node));
}

// Tries again if another thread has just released the handle.
static tg_tensor view_part(int tensor, int64_t part, int64_t parts)
{
    for (;;) {
        uint64_t id = tensors[tensor];
        tg_tensor view = tg_slice((tg_tensor){id}, 0, part * PART, (part + parts) * PART);
        if (tg_check(view) == TG_OK || tensors[tensor] == id)
            return view;
    }
}

static tg_op move(tg_tensor to, tg_tensor from, int value)
{
    return has_kernels ? step(tg_mut(to), from, value) : tg_copy(to, from);
}

static tg_op through_temporary(tg_tensor to, tg_tensor from)
{
    tg_tensor temporary = tg_empty(TG_I32, TG_SHAPE(PART));
    tg_op op = tg_then(tg_copy(temporary, from), tg_copy(to, temporary));
    tg_release(temporary);
    return op;
}

static tg_op rebound_replay(struct worker *worker, tg_tensor *to, tg_tensor *from)
{
    tg_binding bindings[] = {{TG_BIND_TENSOR, .from = worker->target, .to = *to},
                             {TG_BIND_TENSOR, .from = worker->source, .to = *from}};
    worker->failures += tg_rebind(worker->graph, bindings, 2) != TG_OK;
    worker->target = *to;
    worker->source = *from;
    *to = bindings[0].from;
    *from = bindings[1].from;
    return tg_replay(worker->graph);
}

static tg_op make_op(struct worker *worker, struct action *action)
{
    tg_tensor to = view_part(action->to, action->to_part, 1);
    tg_tensor from = view_part(action->from, action->from_part, 1);
    enum kind kind = action->kind;
    tg_op op = kind == FILL                ? tg_fill(to, action->value)
               : kind == COPY              ? tg_copy(to, from)
               : kind == FOREIGN           ? foreign_copy(to, from)
               : kind == STEP              ? move(to, from, action->value)
               : kind == THROUGH_TEMPORARY ? through_temporary(to, from)
               : kind == READ              ? tg_read(from, action->read, sizeof action->read)
               : kind == OWN_GRAPH         ? rebound_replay(worker, &to, &from)
                                           : tg_replay(shared_graph);
    tg_release(to);
    tg_release(from);
    return with_ticket(op, action);
}

static void count_notice(tg_status status, void *unused)
{
    (void)unused;
    if (status == TG_OK)
        notices_due--;
}

static tg_status await_later(struct worker *worker, tg_future future)
{
    tg_status status = tg_wait(worker->awaited);
    tg_release(worker->awaited);
    worker->awaited = future;
    return status;
}

static tg_status run_somehow(struct worker *worker, struct action *action, tg_op op)
{
    int way = rand_r(&worker->seed) % 8;
    action->was_read = action->kind == READ && way < 4;
    if (way == 0)
        return tg_sync(op);
    if (way >= 6 && action->kind != READ)
        return tg_submit(op);
    tg_future future = tg_async(op);
    if (way < 4)
        return await_later(worker, future);
    tg_status status = tg_check(future);
    if (way == 4) {
        notices_due++;
        status = tg_future_notify(future, count_notice, NULL);
    }
    (void)tg_poll(future);
    tg_release(future);
    return status;
}

static void *work(void *argument)
{
    struct worker *worker = argument;
    unsigned *seed = &worker->seed;
    tg_device_use(device);
    for (struct action *action = worker->actions; action < worker->actions + ACTIONS; action++) {
        *action = (struct action){.kind = (enum kind)(rand_r(seed) % KINDS)};
        action->to = rand_r(seed) % TENSORS;
        action->from = (action->to + 1 + rand_r(seed) % (TENSORS - 1)) % TENSORS;
        action->to_part = rand_r(seed) % PARTS;
        action->from_part = rand_r(seed) % PARTS;
        action->value = rand_r(seed);
        tg_op op = make_op(worker, action);
        op = rand_r(seed) % 2 ? tg_on(op, worker->stream) : op;
        if (run_somehow(worker, action, op) != TG_OK && worker->failures++ == 0)
            print_error("%s\n", tg_error());
        if (rand_r(seed) % 4 == 0)
            tg_handle_release(
                atomic_exchange(&tensors[action->to], view_part(action->to, 0, PARTS).id));
    }
    worker->failures += await_later(worker, (tg_future){0}) != TG_OK;
    return NULL;
}

static void run_in_plain_c(const struct action *action, uint32_t model[TENSORS][PARTS][PART])
{
    enum kind kind = action->kind;
    uint32_t *to = kind == SHARED_GRAPH ? model[0][0] : model[action->to][action->to_part];
    uint32_t *from = kind == SHARED_GRAPH ? model[1][0] : model[action->from][action->from_part];
    bool steps = has_kernels && (kind == STEP || kind == OWN_GRAPH || kind == SHARED_GRAPH);
    for (int i = 0; i < PART; i++) {
        if (kind == READ)
            assert_int_equal(action->read[i], action->was_read ? from[i] : 0);
        else if (steps)
            to[i] = to[i] * 3 + from[i] + (kind == STEP ? (uint32_t)action->value : 1);
        else
            to[i] = kind == FILL ? (uint32_t)action->value : from[i];
    }
}

static void prepare_worker(struct worker *worker, unsigned seed)
{
    worker->seed = seed;
    worker->stream = KEEP(tg_stream, tg_stream_create(device));
    worker->target = view_part(0, 0, 1);
    worker->source = view_part(1, 0, 1);
    worker->graph = KEEP(tg_graph, tg_capture(move(worker->target, worker->source, 1)));
    worker->awaited = tg_async(tg_nothing());
}

static void threads_give_a_serial_result(void **state)
{
    (void)state;
    static struct worker workers[THREADS];
    uint32_t model[TENSORS][PARTS][PART] = {0};
    device = tg_device_current();
    has_kernels = can_run_kernels();
    history_length = 0;
    for (int i = 0; i < TENSORS; i++)
        tensors[i] = tg_zeros(TG_I32, TG_SHAPE(LENGTH)).id;
    shared_graph =
        KEEP(tg_graph, tg_capture(move(keep(view_part(0, 0, 1)), keep(view_part(1, 0, 1)), 1)));
    for (int i = 0; i < THREADS; i++)
        prepare_worker(&workers[i], (unsigned)i + 1);
    for (int i = 0; i < THREADS; i++)
        assert_int_equal(pthread_create(&workers[i].thread, NULL, work, &workers[i]), 0);
    for (int i = 0; i < THREADS; i++) {
        pthread_join(workers[i].thread, NULL);
        assert_int_equal(workers[i].failures, 0);
        keep(workers[i].target);
        keep(workers[i].source);
    }

    assert_int_equal(history_length, THREADS * ACTIONS);
    for (int i = 0; i < history_length; i++)
        run_in_plain_c(history[i], model);
    for (int i = 0; i < TENSORS; i++) {
        uint32_t found[LENGTH];
        assert_ok(tg_sync(tg_read(keep((tg_tensor){tensors[i]}), found, sizeof found)));
        assert_memory_equal(found, model[i], sizeof found);
    }
}

static void every_notice_was_given(void **state)
{
    (void)state;
    assert_int_equal(notices_due, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        HOST_TEST(threads_give_a_serial_result),
        HOST_TEST(every_notice_was_given),
    };
    return RUN_ON_EVERY_DEVICE(tests);
}
