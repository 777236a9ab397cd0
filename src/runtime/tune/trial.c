// One run is: restore the copies, empty the GPU's cache, stamp, launch, stamp; all on one stream.
#include "runtime/tune/trial.h"

#include "runtime/memory/storage.h"
#include "runtime/tune/compare.h"
#include "runtime/tune/timer.h"

#include <inttypes.h>

// The same layout and alignment, so the copy selects the same variant.
static tg_status copy_layout(const struct tensor *tensor, struct tensor **copy)
{
    size_t lead = tensor->low % DEVICE_ALIGNMENT;
    struct storage *storage;
    TRY(storage_allocate(tensor->device, lead + (tensor->high - tensor->low),
                         tensor->storage->on_host, &storage));
    struct layout layout = tensor_layout(tensor);
    layout.address = storage->address + lead + (tensor->address - tensor->low);
    tg_status status = tensor_create(storage, &layout, tensor->read_only, copy);
    object_release(&storage->object);
    return status;
}

tg_status trial_open(struct trial *trial, const struct node *launch)
{
    struct device *device = launch->device;
    trial->original = launch;
    TRY(device_wait(device)); // a lender's stream may still be making the inputs
    for (int i = 0; i < launch->access_count; i++) {
        const struct access *access = &launch->accesses[i];
        if (access->tensor && access->mode != ACCESS_READ && access->tensor->count > 0)
            TRY(copy_layout(access->tensor, &trial->copies[i]));
    }
    trial->stream = tg_stream_create((tg_device){device->id});
    TRY(tg_check(trial->stream));
    TRY(timer_l2_flush(device, &trial->l2_flush));
    for (int run = 0; run < TRIAL_MAX_RUNS; run++)
        for (int side = 0; side < 2; side++)
            TRY(stamp_create(device, &trial->stamps[run][side]));
    return TG_OK;
}

void trial_close(struct trial *trial)
{
    if (!trial->original)
        return;
    tg_release(trial->stream); // which waits, so no stamp is in flight
    tg_release(trial->l2_flush);
    for (int i = 0; i < MAX_PARAMETERS; i++) {
        tensor_release(trial->copies[i]);
        tensor_release(trial->expected[i]);
    }
    for (int run = 0; run < TRIAL_MAX_RUNS; run++)
        for (int side = 0; side < 2; side++)
            stamp_destroy(trial->original->device, &trial->stamps[run][side]);
}

static tg_op op_of(struct node *node)
{
    return op_from_node(node ? TG_OK : TG_OUT_OF_MEMORY, node);
}

tg_op trial_launch(const struct trial *trial)
{
    struct node *node = node_copy(trial->original);
    for (int i = 0; node && i < node->access_count; i++) {
        if (trial->copies[i]) {
            tensor_release(node->accesses[i].tensor);
            node->accesses[i].tensor = tensor_retain(trial->copies[i]);
        }
    }
    return op_of(node);
}

// It takes every byte of the span, gaps included, and so needs no kernel whatever the strides.
static tg_status prepare_copy_span(struct node *node)
{
    const struct tensor *to = node->accesses[0].tensor, *from = node->accesses[1].tensor;
    node->command =
        (struct command){.kind = COMMAND_COPY, .copy = {to->low, from->low, to->high - to->low}};
    return TG_OK;
}

static tg_op copy_span(struct tensor *to, struct tensor *from)
{
    static const struct node_class copy_class = {.prepare = prepare_copy_span,
                                                 .fixed_name = "copy"};
    struct node *node = node_create(&copy_class, sizeof *node, 2);
    if (node) {
        node->device = to->device;
        node->accesses[0] = (struct access){tensor_retain(to), ACCESS_WRITE, "the copy"};
        node->accesses[1] = (struct access){tensor_retain(from), ACCESS_READ, "the original"};
    }
    return op_of(node);
}

tg_status trial_run(struct trial *trial, const struct node *launch, int runs, double *seconds)
{
    tg_op op = {0};
    for (int run = 0; run < runs; run++) {
        tg_op one = timer_stamp(launch->device, &trial->stamps[run][0]);
        if (trial->l2_flush.id)
            one = tg_then(tg_fill(trial->l2_flush, 0), one);
        for (int i = 0; i < launch->access_count; i++)
            if (trial->copies[i])
                one =
                    tg_then(copy_span(trial->copies[i], trial->original->accesses[i].tensor), one);
        one = tg_then(one, op_of(node_copy(launch)));
        one = tg_then(one, timer_stamp(launch->device, &trial->stamps[run][1]));
        op = run == 0 ? one : tg_then(op, one);
    }
    TRY(tg_sync(tg_on(op, trial->stream)));
    for (int run = 0; run < runs; run++)
        TRY(stamp_interval(launch->device, &trial->stamps[run][0], &trial->stamps[run][1],
                           &seconds[run]));
    return TG_OK;
}

// The launch runs again, since a result that differs from itself says nothing of any candidate.
static tg_status keep_result(struct trial *trial, const struct node *launch)
{
    for (int i = 0; i < launch->access_count; i++) {
        if (trial->copies[i] && !trial->expected[i])
            TRY(copy_layout(trial->copies[i], &trial->expected[i]));
        if (trial->copies[i])
            TRY(tg_sync(copy_span(trial->expected[i], trial->copies[i])));
    }
    double seconds;
    TRY(trial_run(trial, launch, 1, &seconds));
    for (int i = 0; i < launch->access_count; i++) {
        uint64_t differences = 0;
        if (trial->expected[i])
            TRY(compare_results(launch, trial->copies[i], trial->expected[i], &differences));
        if (differences > 0) {
            tensor_release(trial->expected[i]);
            trial->expected[i] = NULL;
        }
    }
    trial->has_expected = true;
    return TG_OK;
}

tg_status trial_compare(struct trial *trial, const struct node *launch)
{
    if (!trial->has_expected)
        return keep_result(trial, launch);
    for (int i = 0; i < launch->access_count; i++) {
        uint64_t differences = 0;
        if (trial->expected[i])
            TRY(compare_results(launch, trial->copies[i], trial->expected[i], &differences));
        if (differences > 0)
            return FAIL(TG_CHECK_FAILED, "'%s' differs from the default's in %" PRIu64 " places",
                        launch->accesses[i].name, differences);
    }
    return TG_OK;
}
