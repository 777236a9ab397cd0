// Each launch in flight has a report of its own, so that a failed check blames no other op.
#include "base/memory.h"
#include "runtime/handles/state.h"
#include "runtime/schedule/node.h"

enum { BATCH_SIZE = 1024 }; // pinning memory is slow, so it is done seldom

struct report_batch {
    struct report_batch *next;
    struct report reports[BATCH_SIZE];
};

static tg_status add_batch(struct device *device)
{
    struct report_batch *batch = memory_allocate(sizeof *batch);
    if (!batch)
        return FAIL_OUT_OF_MEMORY();
    uint64_t address = 0;
    tg_status status =
        device->class->allocate(device, BATCH_SIZE * sizeof(struct check_report), true, &address);
    if (status != TG_OK) {
        memory_free(batch);
        return status;
    }
    struct device_state *state = device->state;
    struct check_report *contents = address_pointer(address);
    spin_lock(&state->report_lock);
    for (int i = 0; i < BATCH_SIZE; i++) {
        batch->reports[i] = (struct report){&contents[i], state->spare_reports};
        state->spare_reports = &batch->reports[i];
    }
    batch->next = state->report_batches;
    state->report_batches = batch;
    spin_unlock(&state->report_lock);
    return TG_OK;
}

tg_status report_take(struct device *device, struct report **report)
{
    struct device_state *state = device->state;
    TRY(device_check(device));
    for (;;) {
        spin_lock(&state->report_lock);
        *report = state->spare_reports;
        if (*report)
            state->spare_reports = (*report)->next;
        spin_unlock(&state->report_lock);
        if (*report) {
            *(*report)->contents = (struct check_report){0};
            return TG_OK;
        }
        TRY(add_batch(device));
    }
}

void report_return(struct device *device, struct report *report)
{
    struct device_state *state = device->state;
    spin_lock(&state->report_lock);
    report->next = state->spare_reports;
    state->spare_reports = report;
    spin_unlock(&state->report_lock);
}

tg_status report_status(const struct plan *plan, const struct check_report *report)
{
    uint32_t site = (uint32_t)report->claim - 1;
    if (!plan || site >= (uint32_t)plan->site_count)
        return FAIL(TG_INTERNAL_ERROR, "a kernel reported a check that it does not have");
    return plan_fail(plan, (int)site, report->values[0], report->values[1]);
}
