// Times an op as the tuner times a launch.
#include "runtime/tune/timer.h"

#include "runtime/schedule/op.h"

#include <tegula/tune.h>

enum { L2_FLUSH_BYTES = 192 << 20 }; // more than any GPU's L2 cache

struct stamp_node {
    struct node node;
    struct stamp *stamp;
};

static tg_status prepare_stamp(struct node *node)
{
    node->command = stamp_command(((struct stamp_node *)node)->stamp);
    return TG_OK;
}

tg_op timer_stamp(struct device *device, struct stamp *stamp)
{
    static const struct node_class stamp_class = {.prepare = prepare_stamp, .fixed_name = "timer"};
    struct node *node = node_create(&stamp_class, sizeof(struct stamp_node), 0);
    if (!node)
        return op_from_node(TG_OUT_OF_MEMORY, NULL);
    node->device = device;
    node->is_barrier = true;
    ((struct stamp_node *)node)->stamp = stamp;
    return op_from_node(TG_OK, node);
}

tg_status timer_l2_flush(struct device *device, tg_tensor *l2_flush)
{
    if (!device->info.is_cuda)
        return TG_OK;
    struct tensor *tensor;
    TRY(tensor_allocate(device, TG_U32, &TG_SHAPE(L2_FLUSH_BYTES / 4), false, &tensor));
    *l2_flush = tensor_handle(TG_OK, tensor);
    return tg_check(*l2_flush);
}

struct timer {
    struct device *device;
    struct stamp stamps[2];
    tg_tensor l2_flush;
};

// It waits for the device, or the op's wait for earlier work would be timed too.
static tg_status open_timer(struct timer *timer, const struct op *op)
{
    TRY(op_device(op, &timer->device));
    TRY(stamp_create(timer->device, &timer->stamps[0]));
    TRY(stamp_create(timer->device, &timer->stamps[1]));
    TRY(timer_l2_flush(timer->device, &timer->l2_flush));
    return device_wait(timer->device);
}

static tg_status run_timed(struct timer *timer, tg_op op, double *seconds)
{
    TRY(tg_sync(TG_CHAIN(timer->l2_flush.id ? tg_fill(timer->l2_flush, 0) : tg_nothing(),
                         timer_stamp(timer->device, &timer->stamps[0]), op,
                         timer_stamp(timer->device, &timer->stamps[1]))));
    return stamp_interval(timer->device, &timer->stamps[0], &timer->stamps[1], seconds);
}

tg_status tg_time(tg_op op, double *seconds)
{
    struct op *taken;
    struct timer timer = {0};
    TRY(op_take(op, &taken));
    tg_status status =
        seconds ? open_timer(&timer, taken) : FAIL(TG_INVALID, "tg_time: 'seconds' is NULL");
    if (status == TG_OK)
        status = run_timed(&timer, op_handle(TG_OK, taken), seconds);
    else
        op_release(taken);
    tg_release(timer.l2_flush);
    for (int i = 0; i < COUNT_OF(timer.stamps); i++)
        stamp_destroy(timer.device, &timer.stamps[i]);
    return status;
}
