// The GPU IR's verifier must refuse a kernel that has lost a piece of its synchronisation.
//
// The linker sends the back end's call of gpu_verify here, where each op of one kind is taken out
// in turn, and put back.
#include "target/ptx/gpu/ir.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <tegula/tegula.h>

#include <cmocka.h>

void real_verify(const struct gpu_kernel *k) __asm__("__real_gpu_verify");
void damage_and_verify(struct gpu_kernel *k) __asm__("__wrap_gpu_verify");

static struct trial {
    enum gpu_opcode opcode;
    int removed, refused;
} trial;

static void verify(struct arena *arena, void *k)
{
    (void)arena;
    real_verify(k);
}

void damage_and_verify(struct gpu_kernel *k)
{
    real_verify(k);
    GPU_WALK (op, k->workers) {
        if (op->opcode != trial.opcode)
            continue;
        gpu_remove(op);
        bool is_refused = arena_try(k->arena, verify, k) == TG_INTERNAL_ERROR;
        gpu_insert(op->region, op->next, op);
        trial.removed++;
        trial.refused += is_refused;
        if (!is_refused)
            print_error("'%s' passes without the %s of line %u\n", k->f->name,
                        gpu_opcodes[op->opcode].name, op->source->location->line);
    }
}

static void ignore(void *context, const void *bytes, size_t size)
{
    (void)context, (void)bytes, (void)size;
}

// The kernel's parameters are all square matrices of f16.
static void expect_refusals(enum gpu_opcode opcode, const char *name, int architecture)
{
    tg_module module = tg_module_load(TEGULA_SOURCE_DIR "/tests/ptx/synchronized.tile", NULL);
    tg_kernel kernel = tg_module_kernel(module, name);
    tg_argument matrix = tg_like_argument(TG_F16, TG_SHAPE(1024, 1024));
    tg_op op = tg_launch(kernel, (tg_argument[]){matrix, matrix, matrix}, 3);
    tg_release(kernel);
    tg_release(module);
    trial = (struct trial){opcode, 0, 0};
    if (tg_precompile_to(&op, 1, architecture, ignore, NULL) != TG_OK)
        fail_msg("%s", tg_error());
    if (!trial.removed)
        fail_msg("'%s' has no %s", name, gpu_opcodes[opcode].name);
    assert_int_equal(trial.refused, trial.removed);
}

static void a_lost_wait(void **state)
{
    (void)state;
    expect_refusals(GPU_WGMMA_WAIT, "in_flight", 90);
    expect_refusals(GPU_WGMMA_WAIT, "overlapped", 90);
    expect_refusals(GPU_WGMMA_WAIT, "both_computed", 90);
}

static void a_lost_barrier(void **state)
{
    (void)state;
    expect_refusals(GPU_BARRIER, "both_computed", 90);
    expect_refusals(GPU_BARRIER, "column_sums", 80);
}

static void a_lost_fence(void **state)
{
    (void)state;
    expect_refusals(GPU_PROXY_FENCE, "both_computed", 90);
    expect_refusals(GPU_PROXY_FENCE, "by_cp_async", 90);
    expect_refusals(GPU_PROXY_FENCE, "in_flight", 120);
}

static void a_lost_release(void **state)
{
    (void)state;
    expect_refusals(GPU_RELEASE, "in_flight", 80);
    expect_refusals(GPU_RELEASE, "both_computed", 90);
    expect_refusals(GPU_RELEASE, "overlapped", 90);
    expect_refusals(GPU_RELEASE, "in_flight", 90);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_lost_wait),
        cmocka_unit_test(a_lost_barrier),
        cmocka_unit_test(a_lost_fence),
        cmocka_unit_test(a_lost_release),
    };
    setenv("TEGULA_BACKEND", "ptx", 1);
    unsetenv("TEGULA_PTXAS");
    unsetenv("TEGULA_PTX_TARGET");
    return cmocka_run_group_tests(tests, NULL, NULL) != 0;
}
