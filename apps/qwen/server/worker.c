// See worker.h. One lock guards all that threads share, and is never held across a call of the
// engine. An order belongs to the thread that placed it, which frees it only after it has ended.
#include "worker.h"

#include "clock.h"

#include <math.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/queue.h>

const double qwen_latency_bounds[QWEN_LATENCY_BUCKETS] = {0.01, 0.025, 0.05, 0.1, 0.25, 0.5,
                                                          1,    2.5,   5,    15,  60,   INFINITY};

struct delivery {
    STAILQ_ENTRY(delivery) link;
    struct qwen_choice choice;
    bool is_end;
};

struct qwen_order {
    struct qwen_worker *worker;
    struct qwen_task task;
    bool ignores_eos;
    double start;               // until its first token, and then 0
    struct qwen_ticket *ticket; // the worker's thread's alone
    TAILQ_ENTRY(qwen_order) link;
    bool is_in_inbox, is_cancelled, has_ended;
    STAILQ_HEAD(, delivery) deliveries;
    int cached_tokens;
    char error[512];
    pthread_cond_t changed;
};

struct qwen_worker {
    const struct qwen_assistant *assistant;
    struct qwen_engine *engine;
    pthread_t thread;
    pthread_mutex_t lock;
    pthread_cond_t has_mail;
    TAILQ_HEAD(, qwen_order) inbox; // orders to submit or to cancel
    int orders, most_orders;        // that have not ended
    bool is_stopping;
    struct qwen_worker_statistics statistics;
};

static void note_first_token(struct qwen_order *order)
{
    struct qwen_worker_statistics *statistics = &order->worker->statistics;
    double seconds = qwen_seconds() - order->start;
    order->start = 0;
    statistics->first_token_seconds += seconds;
    for (int i = 0; i < QWEN_LATENCY_BUCKETS; i++)
        statistics->first_tokens[i] += seconds <= qwen_latency_bounds[i];
}

static bool deliver(void *context, const struct qwen_choice *choice)
{
    struct qwen_order *order = context;
    struct qwen_worker *worker = order->worker;
    bool is_end =
        !order->ignores_eos && qwen_assistant_ends_reply(worker->assistant, choice->token);
    struct delivery *delivery = malloc(sizeof *delivery);
    pthread_mutex_lock(&worker->lock);
    if (order->start > 0)
        note_first_token(order);
    if (delivery) {
        *delivery = (struct delivery){.choice = *choice, .is_end = is_end};
        STAILQ_INSERT_TAIL(&order->deliveries, delivery, link);
    } else {
        snprintf(order->error, sizeof order->error, "out of memory");
    }
    pthread_mutex_unlock(&worker->lock);
    pthread_cond_signal(&order->changed);
    return delivery && !is_end;
}

static void end_order(void *context, int cached_tokens, const char *error)
{
    struct qwen_order *order = context;
    struct qwen_worker *worker = order->worker;
    pthread_mutex_lock(&worker->lock);
    if (order->is_in_inbox)
        TAILQ_REMOVE(&worker->inbox, order, link);
    if (error)
        snprintf(order->error, sizeof order->error, "%s", error);
    order->cached_tokens = cached_tokens;
    order->has_ended = true;
    worker->orders--;
    pthread_cond_signal(&order->changed);
    pthread_mutex_unlock(&worker->lock);
}

static void handle(struct qwen_engine *engine, struct qwen_order *order, bool is_cancelled)
{
    if (order->ticket)
        qwen_engine_cancel(engine, order->ticket);
    else if (is_cancelled)
        end_order(order, 0, NULL);
    else if (!(order->ticket = qwen_engine_submit(engine, &order->task)))
        end_order(order, 0, qwen_error());
}

static void *work(void *context)
{
    struct qwen_worker *worker = context;
    pthread_mutex_lock(&worker->lock);
    for (bool is_busy = false; !worker->is_stopping;) {
        struct qwen_order *order = TAILQ_FIRST(&worker->inbox);
        worker->statistics.engine = qwen_engine_statistics(worker->engine);
        if (order) {
            bool is_cancelled = order->is_cancelled;
            TAILQ_REMOVE(&worker->inbox, order, link);
            order->is_in_inbox = false;
            pthread_mutex_unlock(&worker->lock);
            handle(worker->engine, order, is_cancelled);
            is_busy = true;
            pthread_mutex_lock(&worker->lock);
        } else if (is_busy) {
            pthread_mutex_unlock(&worker->lock);
            is_busy = qwen_engine_step(worker->engine);
            pthread_mutex_lock(&worker->lock);
        } else {
            pthread_cond_wait(&worker->has_mail, &worker->lock);
        }
    }
    pthread_mutex_unlock(&worker->lock);
    return NULL;
}

struct qwen_worker *qwen_worker_start(const struct qwen_assistant *assistant,
                                      struct qwen_engine *engine, int queue)
{
    struct qwen_worker *worker = qwen_allocate(1, sizeof *worker);
    if (!worker)
        return NULL;
    worker->assistant = assistant;
    worker->engine = engine;
    worker->most_orders = qwen_engine_limits(engine).sequences + queue;
    worker->statistics.engine = qwen_engine_statistics(engine);
    pthread_mutex_init(&worker->lock, NULL);
    pthread_cond_init(&worker->has_mail, NULL);
    TAILQ_INIT(&worker->inbox);
    if (pthread_create(&worker->thread, NULL, work, worker) == 0)
        return worker;
    qwen_set_error("cannot start the engine's thread");
    free(worker);
    return NULL;
}

void qwen_worker_stop(struct qwen_worker *worker)
{
    if (!worker)
        return;
    pthread_mutex_lock(&worker->lock);
    worker->is_stopping = true;
    pthread_cond_signal(&worker->has_mail);
    pthread_mutex_unlock(&worker->lock);
    pthread_join(worker->thread, NULL);
    pthread_cond_destroy(&worker->has_mail);
    pthread_mutex_destroy(&worker->lock);
    free(worker);
}

struct qwen_worker_statistics qwen_worker_statistics(struct qwen_worker *worker)
{
    pthread_mutex_lock(&worker->lock);
    struct qwen_worker_statistics statistics = worker->statistics;
    pthread_mutex_unlock(&worker->lock);
    return statistics;
}

static void post(struct qwen_order *order)
{
    if (!order->is_in_inbox)
        TAILQ_INSERT_TAIL(&order->worker->inbox, order, link);
    order->is_in_inbox = true;
    pthread_cond_signal(&order->worker->has_mail);
}

struct qwen_order *qwen_order_place(struct qwen_worker *worker, const struct qwen_task *task,
                                    bool ignores_eos)
{
    struct qwen_order *order = qwen_allocate(1, sizeof *order);
    if (!order)
        return NULL;
    *order = (struct qwen_order){worker, *task, ignores_eos, .start = qwen_seconds()};
    order->task.on_token = deliver;
    order->task.on_end = end_order;
    order->task.context = order;
    STAILQ_INIT(&order->deliveries);
    pthread_cond_init(&order->changed, NULL);
    pthread_mutex_lock(&worker->lock);
    bool has_room = worker->orders < worker->most_orders;
    if (has_room) {
        worker->orders++;
        post(order);
    }
    pthread_mutex_unlock(&worker->lock);
    if (has_room)
        return order;
    qwen_set_error("the queue is full, with %d requests in progress", worker->most_orders);
    pthread_cond_destroy(&order->changed);
    free(order);
    return NULL;
}

static enum qwen_news take_delivery(struct qwen_order *order, struct qwen_choice *choice)
{
    struct delivery *first = STAILQ_FIRST(&order->deliveries);
    enum qwen_news news = first->is_end ? QWEN_END_TOKEN : QWEN_TOKEN;
    *choice = first->choice;
    STAILQ_REMOVE_HEAD(&order->deliveries, link);
    free(first);
    return news;
}

enum qwen_news qwen_order_next(struct qwen_order *order, double seconds, struct qwen_choice *choice)
{
    struct timespec deadline;
    timespec_get(&deadline, TIME_UTC);
    int64_t nanoseconds = deadline.tv_nsec + (int64_t)(seconds * 1e9);
    deadline.tv_sec += nanoseconds / 1000000000;
    deadline.tv_nsec = nanoseconds % 1000000000;
    pthread_mutex_lock(&order->worker->lock);
    if (seconds > 0 && STAILQ_EMPTY(&order->deliveries) && !order->has_ended)
        pthread_cond_timedwait(&order->changed, &order->worker->lock, &deadline);
    enum qwen_news news = !STAILQ_EMPTY(&order->deliveries) ? take_delivery(order, choice)
                          : !order->has_ended               ? QWEN_NO_NEWS
                          : *order->error                   ? QWEN_ORDER_FAILED
                                                            : QWEN_NO_MORE;
    pthread_mutex_unlock(&order->worker->lock);
    if (news == QWEN_ORDER_FAILED)
        qwen_set_error("%s", order->error);
    return news;
}

int qwen_order_close(struct qwen_order *order)
{
    pthread_mutex_lock(&order->worker->lock);
    order->is_cancelled = true;
    if (!order->has_ended)
        post(order);
    while (!order->has_ended)
        pthread_cond_wait(&order->changed, &order->worker->lock);
    pthread_mutex_unlock(&order->worker->lock);
    for (struct qwen_choice unread; !STAILQ_EMPTY(&order->deliveries);)
        take_delivery(order, &unread);
    int cached_tokens = order->cached_tokens;
    pthread_cond_destroy(&order->changed);
    free(order);
    return cached_tokens;
}
