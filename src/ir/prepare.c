// The order of the passes.
#include "ir/passes.h"

static struct ir_function *verified(struct ir_function *f, const char *stage,
                                    struct ir_observer *observer)
{
    ir_verify(f, stage);
    if (observer)
        observer->after(observer, stage, f);
    return f;
}

static void note_slot(struct ir_op *op, void *dtypes)
{
    if (op->opcode == IR_PARAMETER)
        ((tg_dtype *)dtypes)[op->attributes.index] = op->type.dtype;
}

static void list_slots(const struct ir_function *f)
{
    tg_dtype dtypes[MAX_SLOTS] = {0};
    ir_walk(f->body, note_slot, dtypes);
    for (int slot = 0; slot < MAX_SLOTS; slot++)
        if (dtypes[slot] != DTYPE_NONE)
            ARENA_PUSH(f->arena, f->plan->slots, f->plan->slot_count,
                       ((struct plan_slot){slot, dtypes[slot]}));
}

struct ir_function *ir_prepare_observed(struct ir_function *f, const struct ir_traits *traits,
                                        unsigned options, struct ir_observer *observer)
{
    f = verified(f, "lowering", observer);
    if (f->optimize)
        f = verified(ir_fuse_accumulators(ir_canonicalize_loops(f, options)),
                     "canonicalizing loops", observer);
    f = verified(ir_place_checks(f, options), "placing checks", observer);
    f = verified(ir_report_checks(f), "reporting checks", observer);
    if (f->optimize) {
        ir_choose_order(f, traits);
        if (traits->pipeline_loops)
            f = verified(traits->pipeline_loops(f), "overlapping products", observer);
        f = verified(ir_split_loops(f), "splitting loops", observer);
        f = verified(ir_relax_math(f), "relaxing math", observer);
    }
    if (!traits->any_extents)
        f = verified(ir_expand_subscripts(f, traits), "expanding subscripts", observer);
    f = verified(ir_emulate_types(f, traits), "emulating types", observer);
    if (!traits->any_extents && !traits->pads_tiles)
        f = verified(ir_pad_tiles(f, false), "padding tiles", observer);
    if (!traits->any_section)
        f = verified(ir_mask_sections(f), "masking sections", observer);
    if (traits->mark_loads)
        traits->mark_loads(f);
    f = verified(ir_map_programs(f, options), "mapping programs", observer);
    if (!traits->any_arithmetic) {
        f = verified(ir_count_loops(f), "counting loops", observer);
        f = verified(ir_define_arithmetic(f), "defining arithmetic", observer);
    }
    list_slots(f);
    return f;
}

struct ir_function *ir_prepare(struct ir_function *f, const struct ir_traits *traits,
                               unsigned options)
{
    return ir_prepare_observed(f, traits, options, NULL);
}
