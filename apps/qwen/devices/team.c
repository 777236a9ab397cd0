// See team.h. GPUs add up through NCCL. CPU devices share their memory, so there each rank adds up
// a slice for all.
#include "team.h"

#include "lists.h"
#include "nccl.h"
#include "weights/stored.h"

#include <pthread.h>
#include <stdlib.h>

enum { ERROR_SIZE = 1024 };

struct member {
    struct qwen_team *team;
    int rank;
    tg_device device;
    tg_tensor turn; // every sum writes it, so that all the ranks make theirs in one order
    void *partial;  // a CPU's part of the sum in progress
};

struct qwen_team {
    int size;
    void *communicators[QWEN_MAX_DEVICES]; // NULL on CPUs
    struct member members[QWEN_MAX_DEVICES];
    bool (*work)(void *context, int rank);
    void *context;

    pthread_mutex_t lock; // for the rest
    pthread_cond_t changed;
    uint64_t arrivals;
    char error[ERROR_SIZE]; // the first failure; empty before it
};

static bool enrol(struct qwen_team *team, int rank, bool is_gpu)
{
    struct member *member = &team->members[rank];
    *member =
        (struct member){team, rank, .device = (is_gpu ? tg_device_cuda : tg_device_cpu)(rank)};
    tg_device before = tg_device_current();
    if (!qwen_succeeded(tg_device_use(member->device)))
        return QWEN_FAIL("cannot use %d devices: %s", team->size, qwen_error());
    member->turn = tg_empty(TG_I32, TG_SHAPE(1));
    tg_device_use(before);
    return qwen_succeeded(tg_check(member->turn));
}

struct qwen_team *qwen_team_open(int size)
{
    tg_device_info kind;
    if (!qwen_succeeded(tg_device_describe(tg_device_current(), &kind)))
        return NULL;
    struct qwen_team *team = qwen_allocate(1, sizeof *team);
    if (!team)
        return NULL;
    team->size = size;
    pthread_mutex_init(&team->lock, NULL);
    pthread_cond_init(&team->changed, NULL);
    bool ok = true;
    for (int rank = 0; ok && rank < size; rank++)
        ok = enrol(team, rank, kind.is_cuda);
    if (ok && (!kind.is_cuda || qwen_nccl_connect(size, team->communicators)))
        return team;
    qwen_team_close(team);
    return NULL;
}

void qwen_team_close(struct qwen_team *team)
{
    if (!team)
        return;
    for (const struct member *m = team->members; m < team->members + team->size; m++) {
        if (m->turn.id && !team->communicators[0]) // a CPU's sums use the team as they run
            tg_sync(tg_touch(m->turn));
        tg_release(m->turn);
    }
    pthread_cond_destroy(&team->changed);
    pthread_mutex_destroy(&team->lock);
    free(team);
}

tg_device qwen_team_device(const struct qwen_team *team, int rank)
{
    return team->members[rank].device;
}

// A barrier that a failure breaks. After that it lets nobody through who would touch the memory of
// a rank that has left.
static bool meet(struct qwen_team *team, bool may_break)
{
    pthread_mutex_lock(&team->lock);
    uint64_t goal = (team->arrivals / (uint64_t)team->size + 1) * (uint64_t)team->size;
    team->arrivals += !(may_break && *team->error);
    pthread_cond_broadcast(&team->changed);
    while (team->arrivals < goal && !(may_break && *team->error))
        pthread_cond_wait(&team->changed, &team->lock);
    bool all_came = team->arrivals >= goal;
    pthread_mutex_unlock(&team->lock);
    return all_came;
}

static tg_status add_up_on_cpu(const tg_call_context *call)
{
    struct member *own = call->data;
    struct qwen_team *team = own->team;
    const tg_tensor_info *tensor = call->tensors;
    own->partial = tensor->data;
    if (!meet(team, true))
        return TG_DEVICE_ERROR;
    int64_t end = tensor->count * (own->rank + 1) / team->size;
    for (int64_t i = tensor->count * own->rank / team->size; i < end; i++) {
        float sum = 0;
        for (int rank = 0; rank < team->size; rank++)
            sum += qwen_float_at(team->members[rank].partial, tensor->dtype, i);
        for (int rank = 0; rank < team->size; rank++)
            qwen_set_float(team->members[rank].partial, tensor->dtype, i, sum);
    }
    meet(team, false);
    return TG_OK;
}

tg_op qwen_all_reduce(struct qwen_team *team, int rank, tg_tensor tensor)
{
    void *communicator = team->communicators[rank];
    const tg_use uses[] = {{tensor, true}, {team->members[rank].turn, true}};
    return tg_foreign(&(tg_call){"all_reduce", communicator ? qwen_nccl_all_reduce : add_up_on_cpu,
                                 communicator ? communicator : &team->members[rank], .uses = uses,
                                 .use_count = 2});
}

static void note_failure(struct qwen_team *team, int rank)
{
    pthread_mutex_lock(&team->lock);
    if (!*team->error)
        snprintf(team->error, sizeof team->error, "device %d: %.1000s", rank, qwen_error());
    pthread_cond_broadcast(&team->changed);
    pthread_mutex_unlock(&team->lock);
}

static void *work_as(void *member)
{
    const struct member *own = member;
    if (!own->team->work(own->team->context, own->rank))
        note_failure(own->team, own->rank);
    return NULL;
}

// Only these threads write the error, and the last call joined them.
bool qwen_team_run(struct qwen_team *team, bool (*work)(void *context, int rank), void *context)
{
    if (*team->error)
        return QWEN_FAIL("%s", team->error);
    pthread_t threads[QWEN_MAX_DEVICES];
    int started = 1;
    team->work = work;
    team->context = context;
    while (started < team->size &&
           pthread_create(&threads[started], NULL, work_as, &team->members[started]) == 0)
        started++;
    if (started == team->size) {
        work_as(team->members);
    } else {
        qwen_set_error("cannot start a thread");
        note_failure(team, started);
    }
    while (--started > 0)
        pthread_join(threads[started], NULL);
    return !*team->error || QWEN_FAIL("%s", team->error);
}
