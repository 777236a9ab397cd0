// Runs the launch checks on the host, for all programs and all iterations of their loops at once.
//
// Steps compute ranges over a box of the variables. Where that does not settle a check, the box is
// halved until it does, or until it is one point, at which ranges are exact. So a launch is refused
// only for a failure that would have happened.
//
// Floats are evaluated only as far as the language defines them. Devices differ in the sign and
// payload of a NaN, so those bits may be anything, and a check that needs them stays undecided.
#include "ir/launch_checks.h"

#include "base/float_mode.h"
#include "base/memory.h"
#include "ir/facts.h"

#include <math.h>

const enum ir_opcode launch_check_opcodes[] = {
    IR_CONSTANT, IR_PARAMETER, IR_PROGRAM_ID, IR_ARGUMENT, IR_FOR,     IR_CHECK,   IR_ADD,
    IR_SUB,      IR_MUL,       IR_DIV,        IR_REM,      IR_NEG,     IR_AND,     IR_OR,
    IR_XOR,      IR_SHL,       IR_SHR,        IR_MULHI,    IR_ABS,     IR_MIN,     IR_MAX,
    IR_FMIN,     IR_FMAX,      IR_FMA,        IR_FLOOR,    IR_CEIL,    IR_SQRT,    IR_EQ,
    IR_NE,       IR_LT,        IR_LE,         IR_SELECT,   IR_CONVERT, IR_BITCAST,
};
const int launch_check_opcode_count = COUNT_OF(launch_check_opcodes);

enum { FIRST_COMPUTED_CODE = 6, STEP_BUDGET = 20000 };

struct evaluator {
    const struct plan *plan;
    const uint64_t *frame;
    long budget;      // in steps
    bool must_decide; // no other variant could keep the present check
    struct span {
        uint64_t low, high;
    } box[LAUNCH_CHECK_MAX_VARIABLES];
    struct ir_facts ranges[LAUNCH_CHECK_MAX_STEPS];
};

// first + iteration * step, or a number beyond every type.
static wide advance(wide first, uint64_t iteration, wide step)
{
    wide distance, beyond = (wide)1 << 70;
    if (__builtin_mul_overflow((wide)iteration, wide_max(step, 1), &distance) || distance > beyond)
        return beyond;
    return first + distance;
}

static struct ir_facts loop_range(const struct evaluator *e, const struct launch_check_step *step)
{
    struct ir_facts first = e->ranges[step->operands[0]], limit = e->ranges[step->operands[1]];
    struct ir_facts stride = e->ranges[step->operands[2]];
    struct span iterations = e->box[step->index];
    wide low = advance(first.low, iterations.low, stride.low);
    wide high = advance(first.high, iterations.high, stride.high);
    if (launch_check_opcodes[step->code] == IR_FOR)
        return (struct ir_facts){high < limit.low && stride.low > 0,
                                 low < limit.high && stride.high > 0, 0};
    if (low >= limit.high)
        return (struct ir_facts){first.low, first.low,
                                 0}; // no such iteration, so any value will do
    if (stride.low == stride.high && first.low == first.high && high >= limit.high)
        high = limit.high - 1 - (limit.high - 1 - low) % wide_max(stride.low, 1);
    return (struct ir_facts){low, wide_min(high, limit.high - 1), 0};
}

static bool reads_computed_nan(const struct evaluator *e, const struct launch_check_step *step)
{
    tg_dtype from = (tg_dtype)step->operand_dtype;
    int operand = step->operands[0];
    return dtype_is_float(from) && e->plan->steps[operand].code >= FIRST_COMPUTED_CODE &&
           isnan(dtype_decode(from, (uint64_t)e->ranges[operand].low));
}

static struct ir_facts range_of(const struct evaluator *e, const struct launch_check_step *step)
{
    enum ir_opcode opcode = launch_check_opcodes[step->code];
    tg_dtype dtype = (tg_dtype)step->dtype;
    switch (opcode) {
    case IR_CONSTANT:
        return facts_of_bits(dtype, step->bits);
    case IR_PARAMETER:
        return facts_of_bits(dtype,
                             e->frame[step->index] & UINT64_MAX >> (64 - tg_dtype_bits(dtype)));
    case IR_PROGRAM_ID:
        return (struct ir_facts){e->box[step->index].low, e->box[step->index].high, 0};
    case IR_ARGUMENT:
    case IR_FOR:
        return loop_range(e, step);
    case IR_CHECK:
        return e->ranges[step->operands[0]];
    case IR_BITCAST:
        if (reads_computed_nan(e, step))
            return facts_any(dtype);
        break;
    default:
        break;
    }
    struct ir_facts operands[3];
    for (int k = 0; k < ir_opcodes[opcode].operand_count; k++)
        operands[k] = e->ranges[step->operands[k]];
    if (dtype == TG_BOOL && opcode == IR_AND)
        return (struct ir_facts){operands[0].low & operands[1].low,
                                 operands[0].high & operands[1].high, 0};
    return facts_apply(opcode, (tg_dtype)step->operand_dtype, dtype, operands);
}

static bool surely_passes(const struct evaluator *e, const struct launch_check_step *check)
{
    return e->ranges[check->bits].high == 0 || e->ranges[check->operands[0]].low == 1;
}

// The variable in `set` with the most values left, or -1 if each has one.
static int widest(const struct evaluator *e, uint64_t set)
{
    int best = -1;
    uint64_t most = 0;
    for (int k = 0; k < LAUNCH_CHECK_MAX_VARIABLES; k++)
        if (set >> k & 1 && e->box[k].high - e->box[k].low > most) {
            best = k;
            most = e->box[k].high - e->box[k].low;
        }
    return best;
}

static void compute_before(struct evaluator *e, int end)
{
    for (int k = 0; k < end; k++)
        e->ranges[k] = range_of(e, &e->plan->steps[k]);
    e->budget -= e->must_decide ? 0 : end;
}

// For a check that does not surely pass, when the box is one point.
static tg_status judge_point(struct evaluator *e, const struct launch_check_step *check)
{
    if (e->ranges[check->bits].low == 1 && e->ranges[check->operands[0]].high == 0 &&
        e->plan->sites[check->index].kind != CHECK_SPECULATION)
        return plan_fail(e->plan, check->index, (int64_t)e->ranges[check->operands[1]].low,
                         (int64_t)e->ranges[check->operands[2]].low);
    e->budget = 0;
    return e->must_decide ? plan_fail_undecided(e->plan, check->index) : TG_OK;
}

// Looks for a point of the box at which the check at `position` fails. Leaves the box as it was.
static tg_status search(struct evaluator *e, int position)
{
    const struct launch_check_step *check = &e->plan->steps[position];
    compute_before(e, position);
    if (surely_passes(e, check))
        return TG_OK;
    int variable = widest(e, e->plan->steps[check->operands[0]].variables);
    if (variable < 0)
        variable = widest(e, check->variables);
    if (variable < 0)
        return judge_point(e, check);

    struct span whole = e->box[variable];
    uint64_t middle = whole.low + (whole.high - whole.low) / 2;
    struct span halves[] = {{whole.low, middle}, {middle + 1, whole.high}};
    tg_status status = TG_OK;
    for (int k = 0; k < 2 && status == TG_OK && e->budget > 0; k++) {
        e->box[variable] = halves[k];
        status = search(e, position);
    }
    e->box[variable] = whole;
    return status;
}

static tg_status run_steps(const struct plan *plan, const uint64_t *frame, bool *decided)
{
    struct evaluator e;
    e.plan = plan;
    e.frame = frame;
    e.budget = STEP_BUDGET + 300L * plan->step_count;
    *decided = true;
    for (int k = 0; k < plan->step_count; k++) {
        const struct launch_check_step *step = &plan->steps[k];
        enum ir_opcode opcode = launch_check_opcodes[step->code];
        if (opcode == IR_PROGRAM_ID) {
            uint32_t count = (uint32_t)frame[SLOT_GRID + step->index];
            e.box[step->index] = (struct span){0, count ? count - 1 : 0};
        } else if (opcode == IR_ARGUMENT) {
            e.box[step->index] = (struct span){0, UINT64_MAX >> (64 - tg_dtype_bits(step->dtype))};
        }
        e.ranges[k] = range_of(&e, step);
        if (opcode != IR_CHECK || surely_passes(&e, step))
            continue;
        bool is_requirement = plan->sites[step->index].kind == CHECK_REQUIREMENT;
        if (!frame[SLOT_PROGRAMS] && !is_requirement)
            continue;
        e.must_decide = is_requirement || plan->no_device_checks;
        TRY(search(&e, k));
        if (e.budget <= 0) {
            *decided = false;
            break;
        }
        compute_before(&e, k);
    }
    return TG_OK;
}

tg_status plan_run_launch_checks(const struct plan *plan, const uint64_t *frame, bool *decided)
{
    femode_t mode = float_mode_reset();
    tg_status status = run_steps(plan, frame, decided);
    float_mode_restore(mode);
    return status;
}

// `defined` gathers the variables that the steps so far have given a range.
static bool step_is_valid(const struct plan *plan, int position, uint64_t *defined)
{
    const struct launch_check_step *step = &plan->steps[position];
    if (step->code >= launch_check_opcode_count || !dtype_in(step->dtype, DTYPES_ALL) ||
        !dtype_in(step->operand_dtype, DTYPES_ALL) || step->index < 0)
        return false;
    enum ir_opcode opcode = launch_check_opcodes[step->code];
    bool is_loop = opcode == IR_ARGUMENT || opcode == IR_FOR;
    for (int k = 0; k < (is_loop ? 3 : ir_opcodes[opcode].operand_count); k++)
        if (step->operands[k] < 0 || step->operands[k] >= position)
            return false;
    if (is_loop || opcode == IR_PROGRAM_ID) {
        if (step->index >= (is_loop ? LAUNCH_CHECK_MAX_VARIABLES : TG_MAX_RANK))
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

bool plan_launch_checks_are_valid(const struct plan *plan)
{
    uint64_t defined = 0;
    if (plan->step_count > LAUNCH_CHECK_MAX_STEPS)
        return false;
    for (int k = 0; k < plan->step_count; k++)
        if (!step_is_valid(plan, k, &defined))
            return false;
    return true;
}
