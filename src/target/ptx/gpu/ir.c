#include "target/ptx/gpu/ir.h"

#include <stdarg.h>
#include <stdio.h>

const struct gpu_opcode_info gpu_opcodes[GPU_OPCODE_COUNT] = {
#define OP(name, text, space, has_effect, meaning) {text, GPU_IN_##space, has_effect},
#include "target/ptx/gpu/ops.def"
#undef OP
};

struct gpu_op *gpu_new(struct gpu_kernel *k, enum gpu_opcode opcode, const struct ir_op *source)
{
    struct gpu_op *op = ARENA_NEW(k->arena, struct gpu_op, 1);
    *op = (struct gpu_op){.opcode = opcode,
                          .id = k->op_count++,
                          .source = source,
                          .type = ir_scalar(DTYPE_NONE),
                          .layout = layout_of_copies(0)};
    return op;
}

struct gpu_op *gpu_insert(struct gpu_region *region, struct gpu_op *next, struct gpu_op *op)
{
    op->region = region;
    op->next = next;
    op->previous = next ? next->previous : region->last;
    *(op->previous ? &op->previous->next : &region->first) = op;
    *(next ? &next->previous : &region->last) = op;
    return op;
}

void gpu_remove(struct gpu_op *op)
{
    *(op->previous ? &op->previous->next : &op->region->first) = op->next;
    *(op->next ? &op->next->previous : &op->region->last) = op->previous;
}

void gpu_add_operand(struct gpu_kernel *k, struct gpu_op *op, struct gpu_op *operand)
{
    ARENA_PUSH(k->arena, op->operands, op->operand_count, operand);
}

struct gpu_op *gpu_add_result(struct gpu_kernel *k, struct gpu_op *op, const struct ir_op *source,
                              struct ir_type type, struct layout layout)
{
    struct gpu_op *made[2] = {0};
    for (int i = 0; i < 1 + gpu_is_loop(op); i++) {
        made[i] = gpu_new(k, i ? GPU_ARGUMENT : GPU_RESULT, source);
        made[i]->type = type;
        made[i]->layout = layout;
        made[i]->region = i ? op->regions[0] : op->region;
        made[i]->home = op;
        made[i]->count = op->result_count;
    }
    ARENA_PUSH(k->arena, op->results, op->result_count, made[0]);
    if (made[1])
        ARENA_PUSH(k->arena, op->regions[0]->arguments, op->regions[0]->argument_count, made[1]);
    return made[0];
}

bool gpu_is_loop(const struct gpu_op *op)
{
    return op->opcode == GPU_FOR || op->opcode == GPU_LOOP;
}

bool gpu_is_control(const struct gpu_op *op)
{
    return op->opcode == GPU_IF || gpu_is_loop(op);
}

bool gpu_repeats(const struct gpu_kernel *k, const struct gpu_op *op)
{
    while ((op = op->region->owner))
        if (gpu_is_loop(op) && op->source != k->program_loop)
            return true;
    return false;
}

struct gpu_op *gpu_memory_of(const struct gpu_op *value)
{
    return value->opcode == GPU_VIEW ? value->operands[0] : NULL;
}

const struct gpu_op *gpu_slot_of(const struct gpu_op *value)
{
    return value->opcode == GPU_ACQUIRE ? value : value->home->regions[0]->yields[value->count];
}

bool gpu_uses(const struct gpu_op *op, const struct gpu_op *value)
{
    for (int i = 0; i < op->operand_count; i++)
        if (op->operands[i] == value || gpu_memory_of(op->operands[i]) == value)
            return true;
    return op->condition == value;
}

struct gpu_op *gpu_next(const struct gpu_op *op, const struct gpu_region *top)
{
    for (int i = 0; i < 2; i++)
        if (op->regions[i] && op->regions[i]->first)
            return op->regions[i]->first;
    for (; !op->next && op->region != top; op = op->region->owner) {
        const struct gpu_region *other = op->region->owner->regions[1];
        if (other && other != op->region && other->first)
            return other->first;
    }
    return op->next;
}

// `user` is NULL for a yield of `region`.
static void note_use(struct gpu_op *value, struct gpu_op *user, const struct gpu_region *region)
{
    for (; value; value = gpu_memory_of(value)) {
        struct gpu_op *outer = user;
        for (const struct gpu_region *r = region; r->depth > value->region->depth;
             r = r->owner->region)
            outer = r->owner;
        value->uses++;
        value->last_user = outer;
    }
}

static void reset(struct gpu_op *value, int position)
{
    value->uses = 0;
    value->position = value->end = position;
    value->last_user = value;
}

static int number_region(struct gpu_region *region, int position)
{
    if (region->counter)
        reset(region->counter, position - 1);
    for (int i = 0; i < region->argument_count; i++)
        reset(region->arguments[i], position - 1);
    GPU_EACH_OP (op, region) {
        reset(op, position++);
        for (int i = 0; i < op->operand_count; i++)
            note_use(op->operands[i], op, region);
        if (op->condition && op->opcode != GPU_LOOP)
            note_use(op->condition, op, region);
        for (int i = 0; i < 2 && op->regions[i]; i++)
            position = number_region(op->regions[i], position);
        if (op->opcode == GPU_LOOP)
            note_use(op->condition, NULL, op->regions[0]);
        op->end = position - 1;
        for (int i = 0; i < op->result_count; i++)
            reset(op->results[i], op->end);
    }
    for (int i = 0; i < region->yield_count; i++)
        note_use(region->yields[i], NULL, region);
    return position;
}

void gpu_number(struct gpu_region *body)
{
    number_region(body, 0);
}

static void prune_region(struct gpu_region *region)
{
    for (struct gpu_op *op = region->last; op; op = op->previous) {
        for (int i = 0; i < 2 && op->regions[i]; i++)
            prune_region(op->regions[i]);
        bool is_plain_read =
            op->opcode == GPU_GATHER && op->source->attributes.access.order == IR_WEAK;
        if (op->uses || (gpu_opcodes[op->opcode].has_effect && !is_plain_read))
            continue;
        gpu_remove(op);
        for (int i = 0; i < op->operand_count; i++)
            for (struct gpu_op *value = op->operands[i]; value; value = gpu_memory_of(value))
                value->uses--;
    }
}

void gpu_prune(struct gpu_region *body)
{
    gpu_number(body);
    prune_region(body);
    gpu_number(body);
}

void gpu_remark(struct gpu_kernel *k, const struct ir_op *source, const char *format, ...)
{
    char text[512];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    struct gpu_remark remark = {source ? source->location : k->f->location,
                                arena_format(k->arena, "slow: %s", text)};
    ARENA_PUSH(k->arena, k->remarks, k->remark_count, remark);
}
