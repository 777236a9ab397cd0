// Copies, fills, reads and writes. Contiguous ones are the device's own commands, and need no
// compiler. The caller's buffers reach the device only through pinned memory of the library's.
#include "base/float_mode.h"
#include "runtime/data/strided.h"
#include "runtime/schedule/op.h"

#include <string.h>

struct fill_node {
    struct node node;
    uint32_t pattern, width, pitch, offset; // the last three in bytes
};

static tg_status check_alike(const struct tensor *to, const struct tensor *from)
{
    if (to->dtype != from->dtype || !shapes_equal(&to->shape, &from->shape))
        return FAIL(TG_INVALID, "tg_copy: 'to' is %s%s, but 'from' is %s%s",
                    tg_dtype_name(to->dtype), shape_text(&to->shape).text,
                    tg_dtype_name(from->dtype), shape_text(&from->shape).text);
    return TG_OK;
}

static tg_status check_contiguous(const struct node *node)
{
    for (int i = 0; i < node->access_count; i++)
        if (!node->accesses[i].tensor->contiguous)
            return FAIL(TG_INVALID, "'%s' of this copy or fill must be contiguous",
                        node->accesses[i].name);
    return node_check_overlap(node);
}

static tg_status prepare_copy(struct node *node)
{
    const struct tensor *to = node->accesses[0].tensor;
    const struct tensor *from = node->accesses[1].tensor;
    TRY(check_alike(to, from));
    TRY(check_contiguous(node));
    node->command = (struct command){
        .kind = to->count > 0 ? COMMAND_COPY : COMMAND_NOTHING,
        .copy = {to->address, from->address, tensor_size(to)},
    };
    return TG_OK;
}

static tg_op copy_op(struct tensor *to, struct tensor *from)
{
    static const struct node_class copy_class = {.prepare = prepare_copy, .fixed_name = "copy"};
    tg_status status = check_alike(to, from);
    if (status != TG_OK)
        return op_from_node(status, NULL);
    if ((!to->contiguous || !from->contiguous) && to->device == from->device)
        return strided_copy(to, from);
    struct node *node = node_create(&copy_class, sizeof *node, 2);
    if (!node)
        return op_from_node(TG_OUT_OF_MEMORY, NULL);
    node->device =
        from->device->info.is_cuda && !to->device->info.is_cuda ? from->device : to->device;
    node->accesses[0] = (struct access){tensor_retain(to), ACCESS_WRITE, "to"};
    node->accesses[1] = (struct access){tensor_retain(from), ACCESS_READ, "from"};
    return op_from_node(TG_OK, node);
}

tg_op tg_copy(tg_tensor to, tg_tensor from)
{
    struct tensor *target;
    struct tensor *source = NULL;
    tg_status status = tensor_get(to, &target);
    if (status == TG_OK)
        status = tensor_get(from, &source);
    tg_op op = status == TG_OK ? copy_op(target, source) : op_from_node(status, NULL);
    tensor_release(target);
    tensor_release(source);
    return op;
}

static tg_status stage(const char *caller, const struct tensor *tensor, const void *bytes,
                       size_t size, struct tensor **staged)
{
    if (size != tensor_size(tensor))
        return FAIL(TG_INVALID, "%s: the buffer has %zu bytes, but %s%s takes %zu", caller, size,
                    tg_dtype_name(tensor->dtype), shape_text(&tensor->shape).text,
                    tensor_size(tensor));
    if (!bytes && size > 0)
        return FAIL(TG_INVALID, "%s: the buffer is NULL", caller);
    return tensor_allocate(tensor->device, tensor->dtype, &tensor->shape, true, staged);
}

// A write if `source` is given, and else a read.
static tg_op transfer(const char *caller, tg_tensor handle, const void *source, void *destination,
                      size_t size)
{
    struct tensor *tensor;
    struct tensor *staged = NULL;
    struct op *op = NULL;
    tg_status status = tensor_get(handle, &tensor);
    if (status == TG_OK)
        status = stage(caller, tensor, source ? source : destination, size, &staged);
    if (status == TG_OK && source)
        memcpy(address_pointer(staged->address), source, size);
    if (status == TG_OK)
        status = op_take(source ? copy_op(tensor, staged) : copy_op(staged, tensor), &op);
    for (int i = 0; status == TG_OK && i < op->count; i++) {
        op->nodes[i]->is_transfer = true;
        if (destination && i == op->count - 1) {
            op->nodes[i]->staged = tensor_retain(staged);
            op->nodes[i]->destination = destination;
            op->nodes[i]->is_host_read = true;
        }
    }
    tg_op result = op_handle(status, op);
    tensor_release(staged);
    tensor_release(tensor);
    return result;
}

tg_op tg_write(tg_tensor tensor, const void *bytes, size_t size)
{
    return transfer(__func__, tensor, bytes, NULL, size);
}

tg_op tg_read(tg_tensor tensor, void *bytes, size_t size)
{
    return transfer(__func__, tensor, NULL, bytes, size);
}

static tg_status prepare_fill(struct node *node)
{
    const struct fill_node *fill = (struct fill_node *)node;
    const struct tensor *to = node->accesses[0].tensor;
    TRY(check_contiguous(node));
    node->command = (struct command){
        .kind = to->count > 0 ? COMMAND_FILL : COMMAND_NOTHING,
        .fill = {to->address + fill->offset, fill->pattern, fill->width, fill->pitch,
                 tensor_size(to) / fill->pitch},
    };
    return TG_OK;
}

static tg_op fill_op(struct tensor *to, uint32_t pattern, uint32_t pitch, uint32_t offset)
{
    static const struct node_class fill_class = {.prepare = prepare_fill, .fixed_name = "fill"};
    struct fill_node *fill = (struct fill_node *)node_create(&fill_class, sizeof *fill, 1);
    if (!fill)
        return op_from_node(TG_OUT_OF_MEMORY, NULL);
    fill->node.device = to->device;
    fill->node.accesses[0] = (struct access){tensor_retain(to), ACCESS_WRITE, "tensor"};
    fill->pattern = pattern;
    fill->width = pitch < 4 ? pitch : 4;
    fill->pitch = pitch;
    fill->offset = offset;
    return op_from_node(TG_OK, &fill->node);
}

static tg_op fill_with_bits(struct tensor *to, uint64_t bits)
{
    if (!to->contiguous)
        return strided_fill(to, bits);
    if (dtype_in(to->dtype, DTYPES_PACKED))
        bits |= bits << 4;
    uint32_t size = (uint32_t)dtype_size(to->dtype);
    uint32_t low = (uint32_t)bits;
    uint32_t high = (uint32_t)(bits >> 32);
    if (size < 8 || low == high)
        return fill_op(to, low, size < 8 ? size : 4, 0);
    return tg_then(fill_op(to, low, 8, 0), fill_op(to, high, 8, 4)); // a GPU sets 4 bytes at most
}

tg_op tg_fill(tg_tensor tensor, double value)
{
    struct tensor *to;
    tg_status status = tensor_get(tensor, &to);
    if (status != TG_OK)
        return op_from_node(status, NULL);
    femode_t mode = float_mode_reset();
    uint64_t bits = dtype_encode(to->dtype, value);
    float_mode_restore(mode);
    tg_op op = fill_with_bits(to, bits);
    tensor_release(to);
    return op;
}

static tg_status prepare_touch(struct node *node)
{
    node->command.kind = COMMAND_NOTHING;
    return TG_OK;
}

tg_op tg_touch(tg_tensor tensor)
{
    static const struct node_class touch_class = {.prepare = prepare_touch, .fixed_name = "touch"};
    struct node *node = node_create(&touch_class, sizeof *node, 1);
    if (!node)
        return op_from_node(TG_OUT_OF_MEMORY, NULL);
    node->is_host_read = true;
    node->accesses[0] = (struct access){NULL, ACCESS_WRITE, "tensor"};
    tg_status status = tensor_get(tensor, &node->accesses[0].tensor);
    return op_from_node(status == TG_OK ? node_find_device(node) : status, node);
}
