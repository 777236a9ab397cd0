// What the back end fits to a GPU and a version: hints, and the ops that it refuses.
#include "support.h"

#include <string.h>

struct choice {
    int architecture, version;
    int32_t rows, columns;
    bool multiplies;
    int32_t given[HINT_COUNT], expected[HINT_COUNT];
};

static void choose(struct arena *arena, void *context)
{
    const struct choice *choice = context;
    struct toolchain toolchain;
    ASSERT_OK(tileir_target.open_for_emit(choice->architecture, &toolchain));
    toolchain.format_version = choice->version;
    struct sample s = sample_new(arena, &toolchain);
    struct ir_op *x = sample_input(&s, matrix_of(TG_F32, choice->rows, choice->columns));
    if (choice->multiplies) {
        struct ir_op *a = sample_input(&s, matrix_of(TG_F16, choice->rows, 16));
        struct ir_op *b = sample_input(&s, matrix_of(TG_F16, 16, choice->columns));
        x = ir_build(s.f, IR_MMA, x->type, NULL, 3, (struct ir_op *[]){a, b, x});
    }
    sample_output(&s, x);
    memcpy(s.f->plan->hints, choice->given, sizeof choice->given);

    struct buffer code = {.arena = arena};
    struct ir_function *f = ir_prepare(s.f, &toolchain.traits, 0);
    tileir_target.emit(&toolchain, f, &code);
    assert_memory_equal(f->plan->hints, choice->expected, sizeof choice->expected);
    bool names_warps =
        memmem(code.bytes, code.size, "num_worker_warps", strlen("num_worker_warps")) != NULL;
    assert_int_equal(names_warps, choice->expected[HINT_WARPS] != 0);
}

static void assert_choice(struct choice choice)
{
    struct arena arena = {0};
    ASSERT_OK(arena_try(&arena, choose, &choice));
    arena_release(&arena);
}

static void tile_sizes_choose_unset_hints(void **state)
{
    (void)state;
    assert_choice((struct choice){90, FORMAT_13_5, 128, 256, true, {0}, {[HINT_WARPS] = 8}});
    assert_choice((struct choice){90, FORMAT_13_5, 64, 128, true, {0}, {[HINT_OCCUPANCY] = 2}});
    assert_choice((struct choice){100, FORMAT_13_5, 128, 256, true, {0}, {0}});
    assert_choice((struct choice){90, FORMAT_13_5, 1, 1024, false, {0}, {0}});
    assert_choice((struct choice){90, FORMAT_13_5, 1, 4096, false, {0}, {[HINT_WARPS] = 8}});
    assert_choice((struct choice){90, FORMAT_13_5, 1, 32768, false, {0}, {[HINT_WARPS] = 16}});
}

static void given_hints_are_fitted(void **state)
{
    (void)state;
    assert_choice(
        (struct choice){90, FORMAT_13_5, 128, 256, true, {[HINT_WARPS] = 6}, {[HINT_WARPS] = 4}});
    assert_choice(
        (struct choice){90, FORMAT_13_3, 4, 4, false, {[HINT_WARPS] = 16}, {[HINT_WARPS] = 8}});
    assert_choice((struct choice){80, FORMAT_13_2, 4, 4, false, {[HINT_WARPS] = 8}, {0}});
    assert_choice(
        (struct choice){80, FORMAT_13_5, 4, 4, false, {[HINT_CLUSTER] = 2}, {[HINT_CLUSTER] = 1}});
    assert_choice(
        (struct choice){90, FORMAT_13_5, 4, 4, false, {[HINT_CLUSTER] = 16}, {[HINT_CLUSTER] = 8}});
    assert_choice((struct choice){90,
                                  FORMAT_13_5,
                                  4,
                                  4,
                                  false,
                                  {[HINT_STAGES] = 12},
                                  {[HINT_STAGES] = 12, [HINT_LATENCY] = 10}});
}

static void add_bf16(struct arena *arena, void *toolchain)
{
    struct sample s = sample_new(arena, toolchain);
    struct ir_access access = {IR_CHAIN_SHARED, -1, IR_RELAXED, IR_SCOPE_DEVICE};
    struct ir_op *offset = ir_integer(s.f, TG_I64, 0), *always = ir_bool(s.f, true);
    ir_atomic(s.f, IR_ATOMIC_ADD, access, s.base, offset, always, ir_real(s.f, TG_BF16, 1), NULL);
    tileir_target.emit(toolchain, ir_prepare(s.f, &s.toolchain->traits, 0),
                       &(struct buffer){.arena = arena});
}

static void assert_lacks_add(int architecture, int version, const char *cause)
{
    struct toolchain toolchain;
    ASSERT_OK(tileir_target.open_for_emit(architecture, &toolchain));
    toolchain.format_version = version;
    struct arena arena = {0};
    assert_int_equal(arena_try(&arena, add_bf16, &toolchain), TG_COMPILE_ERROR);
    arena_release(&arena);
    assert_non_null(strstr(tg_error(), "sample.tile:3:1: error"));
    assert_non_null(strstr(tg_error(), cause));
}

static void a_missing_op_is_an_error_at_its_line(void **state)
{
    (void)state;
    assert_lacks_add(80, FORMAT_13_5, "needs sm_90");
    assert_lacks_add(100, FORMAT_13_2, "needs tileiras 13.3");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(tile_sizes_choose_unset_hints),
        cmocka_unit_test(given_hints_are_fitted),
        cmocka_unit_test(a_missing_op_is_an_error_at_its_line),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
