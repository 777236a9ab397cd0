// Surveys the function, and makes the choices in their order.
#include "target/ptx/choose/choices.h"

static void count_uses(struct ir_op *op, void *choices)
{
    for (int i = 0; i < op->operand_count; i++)
        choice_of(choices, op->operands[i])->uses++;
}

static void survey(struct choices *c, const struct ir_region *region, bool repeats)
{
    struct gpu_kernel *k = c->k;
    int stretch = c->op_count;
    IR_EACH_OP (op, region) {
        struct choice *choice = choice_of(c, op);
        choice->position = c->op_count;
        choice->stretch = stretch;
        choice->repeats = repeats;
        ARENA_PUSH(k->arena, c->ops, c->op_count, op);
        count_uses(op, c);
        if (op->opcode == IR_FOR && k->f->plan->loops && region == k->f->body)
            k->program_loop = op;
        for (int i = 0; i < 2 && op->regions[i] && ir_form_of(op) == IR_FORM_CONTROL; i++) {
            survey(c, op->regions[i], repeats || (op->opcode != IR_IF && op != k->program_loop));
            stretch = -1 - choice->position;
        }
        if (op->regions[0] && ir_form_of(op) != IR_FORM_CONTROL)
            ir_walk(op->regions[0], count_uses, c);
        choice->end = c->op_count - 1;
    }
    for (int i = 0; i < region->yield_count; i++)
        choice_of(c, region->yields[i])->uses++;
}

struct choices choices_begin(struct gpu_kernel *k, struct concessions *concessions)
{
    struct choices c = {k, concessions,
                        .of = ARENA_NEW(k->arena, struct choice, (size_t)k->f->op_count + 1)};
    survey(&c, k->f->body, false);
    return c;
}

bool stages_any(const struct choices *c)
{
    for (int i = 0; i < c->op_count; i++)
        if (choice_of(c, c->ops[i])->staged)
            return true;
    return false;
}

bool choose_all(struct choices *c)
{
    choose_staged(c);
    choose_caching(c);
    orient_products(c);
    choose_warps(c);
    choose_threads(c, stages_any(c));
    choose_instructions(c);
    if (!choose_batches(c))
        return false;
    choose_threads(c, stages_any(c)); // now that it is known whether they all copy
    choose_layouts(c);
    return true;
}
