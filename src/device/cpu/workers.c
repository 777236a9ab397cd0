// A pool of threads that claim runs of blocks from whichever launches are open.
#include "device/cpu/workers.h"

#include "base/fork.h"
#include "base/memory.h"
#include "device/device.h"

#include <fenv.h>
#include <pthread.h>
#include <sched.h>

enum {
    SCRATCH_ALIGNMENT = 64,
    RUNS_PER_THREAD = 8, // enough to even out blocks of unequal cost
};

struct job {
    const struct host_code *code;
    struct host_launch launch;
    uint32_t run_length;
    _Atomic uint64_t next_block;
    int helpers; // under the pool's lock, as is `next`
    struct job *next;
};

static struct pool {
    pthread_mutex_t lock;
    pthread_cond_t opened, left;
    struct job *open;
    int started;
} pool = {PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER, PTHREAD_COND_INITIALIZER, NULL, 0};

int workers_count(void)
{
    static atomic_int count;
    if (count == 0) {
        cpu_set_t allowed;
        count = sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed) : 1;
    }
    return count;
}

static void *reserve(struct scratch *scratch, size_t size)
{
    if (!scratch->block || scratch->size < size) {
        memory_free(scratch->block);
        scratch->block = memory_resize(NULL, size + SCRATCH_ALIGNMENT);
        scratch->size = size;
    }
    if (!scratch->block)
        return NULL;
    return (char *)scratch->block + (-(uintptr_t)scratch->block % SCRATCH_ALIGNMENT);
}

static void run_blocks(struct job *job, void *memory)
{
    uint64_t first;
    while ((first = atomic_fetch_add(&job->next_block, job->run_length)) <
           job->launch.block_count) {
        uint64_t left = job->launch.block_count - first;
        uint32_t count = left < job->run_length ? (uint32_t)left : job->run_length;
        job->code->run(job->code, &job->launch, (uint32_t)first, count, memory);
    }
}

static void close_job(const struct job *job)
{
    struct job **link = &pool.open;
    while (*link && *link != job)
        link = &(*link)->next;
    if (*link)
        *link = job->next;
}

static void *work(void *unused)
{
    (void)unused;
    struct scratch scratch = {0};
    fesetenv(FE_DFL_ENV);
    pthread_mutex_lock(&pool.lock);
    for (;;) {
        while (!pool.open)
            pthread_cond_wait(&pool.opened, &pool.lock);
        struct job *job = pool.open;
        job->helpers++;
        pthread_mutex_unlock(&pool.lock);

        // A worker with no memory leaves the blocks to the job's owner.
        void *memory = reserve(&scratch, job->code->scratch_size);
        if (memory)
            run_blocks(job, memory);

        pthread_mutex_lock(&pool.lock);
        close_job(job);
        if (--job->helpers == 0)
            pthread_cond_broadcast(&pool.left);
    }
    return NULL;
}

static void run_with_helpers(struct job *job, void *memory)
{
    pthread_mutex_lock(&pool.lock);
    while (pool.started < workers_count() - 1 && thread_start(work, NULL) == TG_OK)
        pool.started++;
    job->next = pool.open;
    pool.open = job;
    pthread_cond_broadcast(&pool.opened);
    pthread_mutex_unlock(&pool.lock);

    run_blocks(job, memory);

    pthread_mutex_lock(&pool.lock);
    close_job(job);
    while (job->helpers > 0)
        pthread_cond_wait(&pool.left, &pool.lock);
    pthread_mutex_unlock(&pool.lock);
}

tg_status workers_run(const struct host_code *code, const uint64_t *frame, uint32_t blocks,
                      struct scratch *scratch)
{
    void *memory = reserve(scratch, code->scratch_size);
    if (!memory)
        return FAIL_OUT_OF_MEMORY();
    struct job job = {
        .code = code,
        .launch = {.frame = frame, .block_count = blocks},
        .run_length = blocks / (uint32_t)(workers_count() * RUNS_PER_THREAD) + 1,
    };
    if (code->begin)
        TRY(code->begin(code, &job.launch));
    if (code->serial || blocks == 1 || workers_count() == 1)
        code->run(code, &job.launch, 0, blocks, memory);
    else
        run_with_helpers(&job, memory);
    return code->end ? code->end(code, &job.launch) : TG_OK;
}

// The child of a fork has none of the threads.
static void forget_in_child(void)
{
    pool = (struct pool){.lock = PTHREAD_MUTEX_INITIALIZER,
                         .opened = PTHREAD_COND_INITIALIZER,
                         .left = PTHREAD_COND_INITIALIZER};
}

AT_FORK(FORK_RANK_LEAF, NULL, NULL, forget_in_child)
