// Runs a guard on the host, for all programs and all rounds of their loops at once.
//
// Steps compute ranges over a box of the variables. Where that does not settle a check, the box is
// halved until it does, or until it is one point, at which ranges are exact. So a launch is refused
// only for a failure that would have happened.
//
// Floats are evaluated only as far as the language defines them. Devices differ in the sign and
// payload of a NaN, so those bits may be anything, and a check that needs them stays undecided.
#include "ir/guard.h"

#include "base/float_mode.h"
#include "base/memory.h"
#include "ir/facts.h"

#include <math.h>

const enum ir_opcode guard_opcodes[] = {
    IR_CONSTANT, IR_PARAMETER, IR_PROGRAM_ID, IR_ARGUMENT, IR_FOR,     IR_CHECK,   IR_ADD,
    IR_SUB,      IR_MUL,       IR_DIV,        IR_REM,      IR_NEG,     IR_AND,     IR_OR,
    IR_XOR,      IR_SHL,       IR_SHR,        IR_MULHI,    IR_ABS,     IR_MIN,     IR_MAX,
    IR_FMIN,     IR_FMAX,      IR_FMA,        IR_FLOOR,    IR_CEIL,    IR_SQRT,    IR_EQ,
    IR_NE,       IR_LT,        IR_LE,         IR_SELECT,   IR_CONVERT, IR_BITCAST,
};
const int guard_opcode_count = COUNT_OF(guard_opcodes);

enum { FIRST_COMPUTED_CODE = 6, STEP_BUDGET = 20000 };

struct guard {
    const struct plan *plan;
    const uint64_t *frame;
    long budget;      // in steps
    bool must_decide; // no other variant could keep the present check
    struct span {
        uint64_t low, high;
    } box[GUARD_MAX_VARIABLES];
    struct ir_facts ranges[GUARD_MAX_STEPS];
};

// first + round * step, or a number beyond every type.
static wide advance(wide first, uint64_t round, wide step)
{
    wide distance, beyond = (wide)1 << 70;
    if (__builtin_mul_overflow((wide)round, wide_max(step, 1), &distance) || distance > beyond)
        return beyond;
    return first + distance;
}

static struct ir_facts loop_range(const struct guard *g, const struct guard_step *step)
{
    struct ir_facts first = g->ranges[step->operands[0]], limit = g->ranges[step->operands[1]];
    struct ir_facts stride = g->ranges[step->operands[2]];
    struct span rounds = g->box[step->index];
    wide low = advance(first.low, rounds.low, stride.low);
    wide high = advance(first.high, rounds.high, stride.high);
    if (guard_opcodes[step->code] == IR_FOR)
        return (struct ir_facts){high < limit.low && stride.low > 0,
                                 low < limit.high && stride.high > 0, 0};
    if (low >= limit.high)
        return (struct ir_facts){first.low, first.low, 0}; // no such round, so any value will do
    if (stride.low == stride.high && first.low == first.high && high >= limit.high)
        high = limit.high - 1 - (limit.high - 1 - low) % wide_max(stride.low, 1);
    return (struct ir_facts){low, wide_min(high, limit.high - 1), 0};
}

static bool reads_computed_nan(const struct guard *g, const struct guard_step *step)
{
    tg_dtype from = (tg_dtype)step->operand_dtype;
    int operand = step->operands[0];
    return dtype_is_float(from) && g->plan->steps[operand].code >= FIRST_COMPUTED_CODE &&
           isnan(dtype_decode(from, (uint64_t)g->ranges[operand].low));
}

static struct ir_facts range_of(const struct guard *g, const struct guard_step *step)
{
    enum ir_opcode opcode = guard_opcodes[step->code];
    tg_dtype dtype = (tg_dtype)step->dtype;
    switch (opcode) {
    case IR_CONSTANT:
        return facts_of_bits(dtype, step->bits);
    case IR_PARAMETER:
        return facts_of_bits(dtype,
                             g->frame[step->index] & UINT64_MAX >> (64 - tg_dtype_bits(dtype)));
    case IR_PROGRAM_ID:
        return (struct ir_facts){g->box[step->index].low, g->box[step->index].high, 0};
    case IR_ARGUMENT:
    case IR_FOR:
        return loop_range(g, step);
    case IR_CHECK:
        return g->ranges[step->operands[0]];
    case IR_BITCAST:
        if (reads_computed_nan(g, step))
            return facts_any(dtype);
        break;
    default:
        break;
    }
    struct ir_facts operands[3];
    for (int k = 0; k < ir_opcodes[opcode].operand_count; k++)
        operands[k] = g->ranges[step->operands[k]];
    if (dtype == TG_BOOL && opcode == IR_AND)
        return (struct ir_facts){operands[0].low & operands[1].low,
                                 operands[0].high & operands[1].high, 0};
    return facts_apply(opcode, (tg_dtype)step->operand_dtype, dtype, operands);
}

static bool surely_passes(const struct guard *g, const struct guard_step *check)
{
    return g->ranges[check->bits].high == 0 || g->ranges[check->operands[0]].low == 1;
}

// The variable in `set` with the most values left, or -1 if each has one.
static int widest(const struct guard *g, uint64_t set)
{
    int best = -1;
    uint64_t most = 0;
    for (int k = 0; k < GUARD_MAX_VARIABLES; k++)
        if (set >> k & 1 && g->box[k].high - g->box[k].low > most) {
            best = k;
            most = g->box[k].high - g->box[k].low;
        }
    return best;
}

static void compute_before(struct guard *g, int end)
{
    for (int k = 0; k < end; k++)
        g->ranges[k] = range_of(g, &g->plan->steps[k]);
    g->budget -= g->must_decide ? 0 : end;
}

// For a check that does not surely pass, when the box is one point.
static tg_status judge_point(struct guard *g, const struct guard_step *check)
{
    if (g->ranges[check->bits].low == 1 && g->ranges[check->operands[0]].high == 0 &&
        g->plan->sites[check->index].kind != CHECK_SPECULATION)
        return plan_fail(g->plan, check->index, (int64_t)g->ranges[check->operands[1]].low,
                         (int64_t)g->ranges[check->operands[2]].low);
    g->budget = 0;
    return g->must_decide ? plan_fail_undecided(g->plan, check->index) : TG_OK;
}

// Looks for a point of the box at which the check at `position` fails. Leaves the box as it was.
static tg_status search(struct guard *g, int position)
{
    const struct guard_step *check = &g->plan->steps[position];
    compute_before(g, position);
    if (surely_passes(g, check))
        return TG_OK;
    int variable = widest(g, g->plan->steps[check->operands[0]].variables);
    if (variable < 0)
        variable = widest(g, check->variables);
    if (variable < 0)
        return judge_point(g, check);

    struct span whole = g->box[variable];
    uint64_t middle = whole.low + (whole.high - whole.low) / 2;
    struct span halves[] = {{whole.low, middle}, {middle + 1, whole.high}};
    tg_status status = TG_OK;
    for (int k = 0; k < 2 && status == TG_OK && g->budget > 0; k++) {
        g->box[variable] = halves[k];
        status = search(g, position);
    }
    g->box[variable] = whole;
    return status;
}

static tg_status run_steps(const struct plan *plan, const uint64_t *frame, bool *decided)
{
    struct guard g;
    g.plan = plan;
    g.frame = frame;
    g.budget = STEP_BUDGET + 300L * plan->step_count;
    *decided = true;
    for (int k = 0; k < plan->step_count; k++) {
        const struct guard_step *step = &plan->steps[k];
        enum ir_opcode opcode = guard_opcodes[step->code];
        if (opcode == IR_PROGRAM_ID) {
            uint32_t count = (uint32_t)frame[SLOT_GRID + step->index];
            g.box[step->index] = (struct span){0, count ? count - 1 : 0};
        } else if (opcode == IR_ARGUMENT) {
            g.box[step->index] = (struct span){0, UINT64_MAX >> (64 - tg_dtype_bits(step->dtype))};
        }
        g.ranges[k] = range_of(&g, step);
        if (opcode != IR_CHECK || surely_passes(&g, step))
            continue;
        bool is_requirement = plan->sites[step->index].kind == CHECK_REQUIREMENT;
        if (!frame[SLOT_PROGRAMS] && !is_requirement)
            continue;
        g.must_decide = is_requirement || plan->no_device_checks;
        TRY(search(&g, k));
        if (g.budget <= 0) {
            *decided = false;
            break;
        }
        compute_before(&g, k);
    }
    return TG_OK;
}

tg_status plan_run_guard(const struct plan *plan, const uint64_t *frame, bool *decided)
{
    femode_t mode = float_mode_reset();
    tg_status status = run_steps(plan, frame, decided);
    float_mode_restore(mode);
    return status;
}

// `defined` gathers the variables that the steps so far have given a range.
static bool step_is_valid(const struct plan *plan, int position, uint64_t *defined)
{
    const struct guard_step *step = &plan->steps[position];
    if (step->code >= guard_opcode_count || !dtype_in(step->dtype, DTYPES_ALL) ||
        !dtype_in(step->operand_dtype, DTYPES_ALL) || step->index < 0)
        return false;
    enum ir_opcode opcode = guard_opcodes[step->code];
    bool is_loop = opcode == IR_ARGUMENT || opcode == IR_FOR;
    for (int k = 0; k < (is_loop ? 3 : ir_opcodes[opcode].operand_count); k++)
        if (step->operands[k] < 0 || step->operands[k] >= position)
            return false;
    if (is_loop || opcode == IR_PROGRAM_ID) {
        if (step->index >= (is_loop ? GUARD_MAX_VARIABLES : TG_MAX_RANK))
            return false;
        *defined |= opcode == IR_FOR ? 0 : UINT64_C(1) << step->index;
        if (!(*defined >> step->index & 1))
            return false;
    }
    if (step->variables & ~*defined)
        return false;
    if (opcode == IR_CHECK)
        return step->index < plan->site_count && step->bits < (uint64_t)position;
    if (step->code >= FIRST_COMPUTED_CODE)
        return dtype_in(step->operand_dtype, ir_opcodes[opcode].dtypes);
    return step->index < MAX_SLOTS;
}

bool plan_guard_is_valid(const struct plan *plan)
{
    uint64_t defined = 0;
    if (plan->step_count > GUARD_MAX_STEPS)
        return false;
    for (int k = 0; k < plan->step_count; k++)
        if (!step_is_valid(plan, k, &defined))
            return false;
    return true;
}
