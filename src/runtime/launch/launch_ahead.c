// Compiles launches without running them, on several threads: to warm up, precompile or explain.
#include "base/memory.h"
#include "runtime/cache/backend.h"
#include "runtime/cache/explain.h"
#include "runtime/cache/precompiled.h"
#include "runtime/launch/launch.h"

#include <pthread.h>
#include <sched.h>
#include <tegula/cache.h>

enum { MAX_THREADS = 32, STACK_BYTES = 16 << 20 }; // the compiler recurses as deep as the source

struct task {
    struct node *node;
    struct launch_variants variants[2]; // its own, and the coarse ones, which are often the same
};

struct batch {
    int architecture; // 0 for each launch's own device
    int count;
    struct task *tasks;
    atomic_int next;
    struct outcome outcome;
};

static tg_status precompile(struct task *task, int architecture)
{
    TRY(launch_compile(task->node, architecture, &task->variants[0]));
    return launch_compile_coarse(task->node, architecture, &task->variants[1]);
}

static void *work(void *context)
{
    struct batch *batch = context;
    for (int i; batch->outcome.status == TG_OK && (i = batch->next++) < batch->count;) {
        struct task *task = &batch->tasks[i];
        outcome_record(&batch->outcome, batch->architecture == 0
                                            ? launch_warm_up(task->node)
                                            : precompile(task, batch->architecture));
    }
    return NULL;
}

// The calling thread works too, so a thread that cannot start only costs time.
static void in_parallel(void *(*function)(void *), void *context, int tasks)
{
    cpu_set_t allowed;
    int processors = sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed) : 1;
    int wanted = (tasks < processors ? tasks : processors) - 1, started = 0;
    pthread_t threads[MAX_THREADS];
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_BYTES);
    while (started < wanted && started < MAX_THREADS &&
           pthread_create(&threads[started], &attributes, function, context) == 0)
        started++;
    pthread_attr_destroy(&attributes);
    function(context);
    for (int i = 0; i < started; i++)
        pthread_join(threads[i], NULL);
}

struct each {
    struct node *const *nodes;
    struct outcome *outcomes;
    int count;
    atomic_int next;
};

static void *warm_up_each(void *context)
{
    struct each *each = context;
    for (int i; (i = each->next++) < each->count;)
        outcome_record(&each->outcomes[i], launch_warm_up(each->nodes[i]));
    return NULL;
}

void launch_warm_up_each(struct node *const *nodes, int count, struct outcome *outcomes)
{
    in_parallel(warm_up_each, &(struct each){nodes, outcomes, count, 0}, count);
}

// Consumes the launches whatever happens. `status` is that of the caller's other arguments.
static tg_status compile_batch(struct batch *batch, tg_status status, const char *caller,
                               const tg_op *launches, int count)
{
    if (count < 0 || (count > 0 && !launches))
        return FAIL(TG_INVALID, "%s needs as many launches as its count", caller);
    outcome_record(&batch->outcome, status);
    batch->tasks = memory_allocate(((size_t)count + 1) * sizeof *batch->tasks);
    if (!batch->tasks)
        outcome_record(&batch->outcome, FAIL_OUT_OF_MEMORY());
    for (int i = 0; i < count; i++) {
        if (!batch->tasks) {
            tg_release(launches[i]);
            continue;
        }
        struct node **node = &batch->tasks[batch->count++].node;
        status = launch_take(launches[i], caller, node);
        if (status == TG_OK && batch->architecture == 0 && !(*node)->device)
            status = node_find_device(*node);
        outcome_record(&batch->outcome, status);
    }
    if (batch->outcome.status == TG_OK)
        in_parallel(work, batch, batch->count);
    return outcome_status(&batch->outcome);
}

static tg_status end_batch(struct batch *batch, tg_status status)
{
    for (int i = 0; i < batch->count; i++)
        node_release(batch->tasks[i].node);
    memory_free(batch->tasks);
    outcome_clear(&batch->outcome);
    return status;
}

tg_status tg_warm_up(const tg_op *launches, int count)
{
    struct batch batch = {0};
    return end_batch(&batch, compile_batch(&batch, TG_OK, __func__, launches, count));
}

static tg_status check_architecture(int architecture)
{
    if (architecture <= 0)
        return FAIL(TG_INVALID, "precompiling needs a GPU's architecture, such as 90, not %d",
                    architecture);
    return TG_OK;
}

static const struct launch_variants *variants_at(const struct batch *batch, int place)
{
    return &batch->tasks[place / 2].variants[place % 2];
}

static bool came_before(const struct batch *batch, int place, const struct compiled *compiled)
{
    for (int i = 0; i < place; i++)
        for (int k = 0; k < variants_at(batch, i)->count; k++)
            if (variants_at(batch, i)->compiled[k] == compiled)
                return true;
    return false;
}

// Each variant goes once: to `records` if that is given, else to the folder.
static tg_status deliver(const struct batch *batch, const char *folder, struct buffer *records)
{
    for (int i = 0; i < 2 * batch->count; i++) {
        const struct launch_variants *variants = variants_at(batch, i);
        for (int k = 0; k < variants->count; k++) {
            if (came_before(batch, i, variants->compiled[k]))
                continue;
            if (records)
                precompiled_write(variants->kernel, variants->compiled[k], records);
            else
                TRY(precompiled_save(variants->kernel, variants->compiled[k], folder));
        }
    }
    return records ? buffer_status(records) : TG_OK;
}

tg_status tg_precompile(const tg_op *launches, int count, int architecture, const char *folder)
{
    struct batch batch = {.architecture = architecture};
    tg_status status =
        compile_batch(&batch, check_architecture(architecture), __func__, launches, count);
    return end_batch(&batch, status == TG_OK ? deliver(&batch, folder, NULL) : status);
}

tg_status tg_precompile_to(const tg_op *launches, int count, int architecture,
                           void (*write)(void *context, const void *bytes, size_t size),
                           void *context)
{
    struct batch batch = {.architecture = architecture};
    struct buffer records = {0};
    tg_status status = write ? check_architecture(architecture)
                             : FAIL(TG_INVALID, "tg_precompile_to needs a function to call");
    status = compile_batch(&batch, status, __func__, launches, count);
    if (status == TG_OK)
        status = deliver(&batch, NULL, &records);
    if (status == TG_OK && write && records.size > 0)
        write(context, records.bytes, records.size);
    buffer_release(&records);
    return end_batch(&batch, status);
}

static tg_status explain_launch(struct node *node, int architecture, struct buffer *text)
{
    enum { USUAL_ARCHITECTURE = 90 };
    if (architecture < 0)
        return FAIL(TG_INVALID, "tg_explain needs a GPU's architecture, such as 90, or 0; not %d",
                    architecture);
    if (!architecture && node->device)
        architecture = node->device->info.architecture;
    architecture = architecture ? architecture : USUAL_ARCHITECTURE;
    struct launch_variants variants;
    struct toolchain toolchain;
    TRY(launch_compile(node, architecture, &variants));
    const struct variant *variant = &variants.compiled[variants.count - 1]->variant;
    TRY(backend_open(backend_choose(architecture, variant->flags), architecture, &toolchain));
    return explain_variant(variants.kernel->owner->module, variants.kernel->kernel, variant,
                           &toolchain, text);
}

tg_status tg_explain(tg_op launch, int architecture,
                     void (*write)(void *context, const void *bytes, size_t size), void *context)
{
    struct node *node;
    struct buffer text = {0};
    TRY(launch_take(launch, __func__, &node));
    tg_status status = write ? explain_launch(node, architecture, &text)
                             : FAIL(TG_INVALID, "tg_explain needs a function to call");
    if (status == TG_OK && write)
        write(context, buffer_text(&text), text.size);
    buffer_release(&text);
    node_release(node);
    return status;
}
