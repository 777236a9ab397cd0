// Checks a generic kernel before its generics are known, by lowering it with guesses.
//
// One guess that works clears the kernel. An error is reported only if it is plain that no choice
// would work: every choice of types fails, each in the same words whatever the integers are. Any
// other error waits for the launch that meets it.
#include "lang/lower.h"

#include "base/memory.h"
#include "ir/passes.h"

#include <stdio.h>
#include <string.h>

enum { NUMBER_GUESSES = 3, MOST_TYPE_GUESSES = 400, STEP_BUDGET = 1 << 19 };

static const tg_dtype dtypes[] = {
    TG_F32, TG_F16, TG_I32, TG_BF16, TG_U8,  TG_F8E4M3, TG_F8E8M0, TG_F4E2M1, TG_I8,   TG_U32,
    TG_F64, TG_I64, TG_U64, TG_I16,  TG_U16, TG_TF32,   TG_F8E5M2, TG_I4,     TG_BOOL, TG_U4};

struct probe {
    struct module *module;
    const struct kernel *kernel;
    struct variant variant;
    struct lowering lowering;
    bool has_open_numbers;
    long steps;
};

static void lower_guess(struct arena *arena, void *context)
{
    struct probe *p = context;
    lowering_start(&p->lowering, arena, p->module, p->kernel->function, p->kernel->location);
    for (int k = 0; k < p->kernel->generic_count; k++)
        p->lowering.has_guesses |= !p->kernel->generics[k].has_default;
    p->lowering.wants_warnings = true;
    lower_kernel(&p->lowering, p->kernel, &p->variant);
    ir_place_checks(p->lowering.f, 0);
}

// Contiguous, aligned and not empty.
static void guess_layouts(struct probe *p)
{
    uint8_t *classes = (uint8_t *)(p->variant.data + p->kernel->generic_count);
    for (int k = 0; k < p->kernel->parameter_count; k++) {
        const struct parameter *parameter = &p->kernel->parameters[k];
        uint8_t *own = classes + parameter->slot - SLOT_FIRST_PARAMETER;
        own[0] = parameter->kind == PARAMETER_SCALAR ? CLASS_ANY : CLASS_ALIGNED;
        for (int axis = 0; axis < parameter->rank; axis++) {
            own[1 + 2 * axis] = CLASS_POSITIVE;
            own[2 + 2 * axis] = axis == parameter->rank - 1 ? CLASS_UNIT : CLASS_ALIGNED;
        }
    }
}

// Guess `types` has one digit for each open type: the first picks it, and the others are counted
// from it, so that the earliest guesses make all types equal. False when the guesses have run out.
static bool guess_generics(struct probe *p, int types, int numbers)
{
    static const int32_t sizes[NUMBER_GUESSES][4] = {
        {64, 64, 64, 64}, {32, 16, 128, 8}, {2, 2, 2, 2}};
    int first = -1, open = 0;
    for (int k = 0; k < p->kernel->generic_count; k++) {
        const struct generic *generic = &p->kernel->generics[k];
        int64_t *value = &p->variant.data[k];
        if (generic->has_default) {
            *value = GENERIC_UNSET;
        } else if (generic->kind == GENERIC_TYPE) {
            int digit = (types + (first < 0 ? 0 : first)) % COUNT_OF(dtypes);
            first = first < 0 ? digit : first;
            *value = dtypes[digit];
            types /= COUNT_OF(dtypes);
        } else {
            *value = generic->kind == GENERIC_BOOL ? (numbers + open * numbers) % 2
                                                   : sizes[numbers][open % 4];
            p->has_open_numbers = true;
            open++;
        }
    }
    return types == 0;
}

static void keep_warnings(struct arena *arena, void *context)
{
    (void)arena;
    const struct probe *p = context;
    for (int k = 0; k < p->lowering.warning_count; k++)
        messages_add(&p->module->warnings, p->lowering.warnings[k]);
}

static tg_status try_guess(struct probe *p)
{
    struct arena arena = {0};
    p->lowering = (struct lowering){0};
    tg_status status = arena_try(&arena, lower_guess, p);
    if (status == TG_OK)
        status = arena_try(&p->module->arena, keep_warnings, p);
    p->steps += p->lowering.steps + (p->lowering.f ? 8L * p->lowering.f->op_count : 0);
    arena_release(&arena);
    return status;
}

void probe_kernel(struct module *module, const struct kernel *kernel)
{
    struct probe p = {.module = module, .kernel = kernel, .variant = {.grid_rank = TG_MAX_RANK}};
    char first[STATUS_MESSAGE_SIZE] = "", latest[STATUS_MESSAGE_SIZE] = "";
    bool all_alike = true;
    guess_layouts(&p);
    for (int types = 0; guess_generics(&p, types, 0); types++) {
        if (types == MOST_TYPE_GUESSES || p.steps > STEP_BUDGET) {
            if (all_alike)
                break;
            return;
        }
        for (int numbers = 0; numbers < (p.has_open_numbers ? NUMBER_GUESSES : 1); numbers++) {
            guess_generics(&p, types, numbers);
            tg_status status = try_guess(&p);
            if (status != TG_OK && status != TG_COMPILE_ERROR)
                arena_unwind(&module->arena, status);
            if (status == TG_OK || (p.has_open_numbers && p.lowering.failed_assertion) ||
                (numbers && strcmp(latest, tg_error()) != 0))
                return;
            (void)snprintf(latest, sizeof latest, "%s", tg_error());
            if (p.steps > STEP_BUDGET && numbers)
                break;
        }
        if (types == 0)
            memcpy(first, latest, sizeof first);
        all_alike &= strcmp(first, latest) == 0;
    }
    arena_fail(&module->arena, TG_COMPILE_ERROR, "%s", first);
}
