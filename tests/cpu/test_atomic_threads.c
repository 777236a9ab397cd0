// Atomic ops from many threads at once.
#include "harness.h"

enum { THREADS = 4, BLOCKS = 500, PROGRAMS = THREADS * BLOCKS };

SCENARIO(no_update_is_lost)
{
    int32_t integers[3] = {0};
    float single = 0;
    uint16_t half = 0;
    struct ir_function *f = h->f;
    struct ir_op *zero = ir_integer(f, TG_I32, 0), *id = block_id(h);
    struct ir_op *base = memory_argument(h, "integers", integers, TG_I32, 3, 1, true);
    update_at(h, IR_ATOMIC_ADD, IR_RELAXED, base, zero, id);
    update_at(h, IR_ATOMIC_MIN, IR_RELAXED, base, int_argument(h, 1), ir_unary(f, IR_NEG, id));
    write_at(h, IR_RELAXED, base, int_argument(h, 2), int_argument(h, 7));
    read_at(h, IR_RELAXED, TG_I32, base, int_argument(h, 2));
    update_at(h, IR_ATOMIC_ADD, IR_RELAXED,
              memory_argument(h, "single", &single, TG_F32, 1, 1, true), zero,
              ir_real(f, TG_F32, 0.5));
    update_at(h, IR_ATOMIC_ADD, IR_RELAXED, memory_argument(h, "half", &half, TG_F16, 1, 1, true),
              zero, ir_real(f, TG_F16, 1));
    assert_int_equal(launch_on_threads(h, BLOCKS, THREADS), TG_OK);
    assert_int_equal(integers[0], PROGRAMS * (PROGRAMS - 1) / 2);
    assert_int_equal(integers[1], 1 - PROGRAMS);
    assert_int_equal(integers[2], 7);
    assert_true(single == PROGRAMS * 0.5F);
    assert_true(dtype_decode(TG_F16, half) == PROGRAMS);
}

SCENARIO(each_program_draws_its_own_ticket)
{
    int32_t counter = 0, taken[PROGRAMS] = {0};
    struct ir_op *one = ir_integer(h->f, TG_I32, 1);
    struct ir_op *ticket = update_at(h, IR_ATOMIC_ADD, IR_RELAXED,
                                     memory_argument(h, "counter", &counter, TG_I32, 1, 1, true),
                                     ir_integer(h->f, TG_I32, 0), one);
    write_at(h, IR_WEAK, memory_argument(h, "taken", taken, TG_I32, PROGRAMS, 1, true), ticket,
             one);
    assert_int_equal(launch_on_threads(h, BLOCKS, THREADS), TG_OK);
    for (int i = 0; i < PROGRAMS; i++)
        assert_int_equal(taken[i], 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(no_update_is_lost),
        cmocka_unit_test(each_program_draws_its_own_ticket),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
