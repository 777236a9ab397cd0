// Estimates the registers that the workers' tiles need.
//
// A change of shape only renames registers, so it keeps its operand alive instead. Constants and
// what is made of indices alone are computed again by the assembler wherever they are used.
#include "target/ptx/gpu/ir.h"

struct estimate {
    int *changes;  // by position
    int *ends;     // by id: the position before which it is live
    bool *is_free; // by id
};

static bool renames(const struct gpu_op *op)
{
    return op->opcode == GPU_TRANSPOSE ||
           (op->opcode == GPU_COMPUTE && ir_form_of(op->source) == IR_FORM_SHAPE);
}

// Of a padded tile, only a product tells how much is real.
int gpu_registers(const struct gpu_op *value)
{
    if (gpu_opcodes[value->opcode].space != GPU_IN_REGISTERS || !value->type.rank ||
        value->type.dtype == TG_BOOL)
        return 0;
    int64_t elements = layout_registers(value->layout);
    const struct gpu_op *maker = value->opcode == GPU_ARGUMENT || value->opcode == GPU_RESULT
                                     ? value->home->regions[0]->yields[value->count]
                                     : value;
    if (value->opcode == GPU_WGMMA)
        elements >>= __builtin_popcount(value->part.mask);
    if (maker->opcode == GPU_WGMMA && !maker->part.mask)
        elements = elements * maker->product->rows[1] >> maker->product->row_bits[1];
    int size = dtype_size(value->type.dtype);
    return (int)((elements * size + 3) / 4);
}

static int end_of(const struct gpu_op *value)
{
    const struct gpu_op *user = value->last_user;
    if (!user)
        return value->region->owner->end + 1;
    bool only_starts_it = gpu_is_loop(user) && value->uses == 1 && gpu_uses(user, value);
    return gpu_is_control(user) && user != value && !only_starts_it ? user->end + 1
                                                                    : user->position;
}

static void add_value(const struct estimate *e, const struct gpu_op *value)
{
    int *end = &e->ends[value->id];
    *end = end_of(value) > *end ? end_of(value) : *end;
    for (int i = 0; i < value->operand_count && renames(value); i++)
        if (e->ends[value->operands[i]->id] < *end)
            e->ends[value->operands[i]->id] = *end;
    // Until its op has ended, what a region yields stands for a result.
    int start = value->position + (value->opcode == GPU_RESULT);
    if (renames(value) || e->is_free[value->id] || *end <= start)
        return;
    e->changes[start] += gpu_registers(value);
    e->changes[*end] -= gpu_registers(value);
}

static void add_region(const struct estimate *e, const struct gpu_region *region)
{
    for (const struct gpu_op *op = region->last; op; op = op->previous) {
        for (int i = 0; i < op->result_count; i++)
            add_value(e, op->results[i]);
        for (int i = 0; i < 2 && op->regions[i]; i++)
            add_region(e, op->regions[i]);
        add_value(e, op);
    }
    for (int i = 0; i < region->argument_count; i++)
        add_value(e, region->arguments[i]);
}

int *gpu_pressure(const struct gpu_kernel *k, const struct gpu_region *body)
{
    size_t positions = body->last ? (size_t)body->last->end + 3 : 1;
    struct estimate e = {ARENA_NEW(k->arena, int, positions),
                         ARENA_NEW(k->arena, int, (size_t)k->op_count + 1),
                         ARENA_NEW(k->arena, bool, (size_t)k->op_count + 1)};
    GPU_WALK (op, body) {
        e.is_free[op->id] = op->opcode == GPU_COMPUTE;
        for (int i = 0; i < op->operand_count; i++)
            e.is_free[op->id] &= e.is_free[op->operands[i]->id] || !op->operands[i]->type.rank;
    }
    add_region(&e, body);
    for (size_t i = 1; i < positions; i++)
        e.changes[i] += e.changes[i - 1];
    return e.changes;
}

// Elementwise work goes element by element, so only where a whole tile must exist does it count.
int gpu_peak_pressure(const struct gpu_kernel *k, const struct gpu_op **where)
{
    const int *pressure = gpu_pressure(k, k->workers);
    int peak = 0;
    GPU_WALK (op, k->workers) {
        bool counts = op->product || op->opcode == GPU_BARRIER || gpu_is_loop(op);
        if (counts && pressure[op->position] > peak) {
            peak = pressure[op->position];
            *where = op;
        }
    }
    return peak;
}
