// Block-scaled FP8 on tensor cores that take no scales: each run's product is made alone, and
// scaled. Short runs are left to have their operands scaled instead, as each costs a pass over all
// the sums.
#include "target/ptx/rewrite/rewrite.h"

enum { LEAST_RUN = 64 };

static bool has_long_runs(const struct ir_op *op)
{
    return op->opcode == IR_MMA_SCALED && op->operands[0]->type.dtype != TG_F4E2M1 &&
           op->operands[0]->type.shape[1] >= LEAST_RUN * op->operands[3]->type.shape[1];
}

static struct ir_op *rewrite(struct ir_rewriter *r, const struct ir_op *old)
{
    if (!has_long_runs(old))
        return ir_copy(r, old);
    struct ir_op *x[4];
    for (int side = 0; side < 2; side++) {
        x[side ? 2 : 0] = ir_mapped(r, old->operands[side]);
        x[side ? 3 : 1] = ir_convert(r->f, ir_mapped(r, old->operands[3 + side]), TG_F32);
    }
    return ir_scale_products(r->f, x, ir_mapped(r, old->operands[2]));
}

static void survey(struct ir_op *op, void *is_needed)
{
    *(bool *)is_needed |= has_long_runs(op);
}

struct ir_function *ptx_scale_products(const struct ir_function *f)
{
    bool is_needed = false;
    ir_walk(f->body, survey, &is_needed);
    return is_needed ? ir_rewrite(&(struct ir_rewriter){.rewrite = rewrite}, f)
                     : (struct ir_function *)f;
}
