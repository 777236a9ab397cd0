// What the sanitizer reports and what it lets pass; and the rules that a GPU's traits add.
#include "harness.h"

enum { PROGRAMS = 8 };

static void begin_sanitized(struct harness *h)
{
    begin_kernel(h);
    h->toolchain.sanitize = true;
}

static void expect(struct harness *h, tg_status status, const char *first, const char *second)
{
    assert_int_equal(launch_on_threads(h, PROGRAMS, 1), status);
    if (!strstr(tg_error(), first) || !strstr(tg_error(), second))
        fail_msg("'%s' lacks '%s' or '%s'", tg_error(), first, second);
}

static void expect_clean(struct harness *h)
{
    if (launch_on_threads(h, PROGRAMS, 1) != TG_OK)
        fail_msg("%s", tg_error());
}

// Each program writes its own element on line 3, and reads element 0 on line 4.
static void share_an_element(struct harness *h, int32_t *data, enum ir_order write,
                             enum ir_order read)
{
    begin_sanitized(h);
    struct ir_op *base = memory_argument(h, "z", data, TG_I32, PROGRAMS, 1, true);
    at_line(h, 3);
    write_at(h, write, base, block_id(h), block_id(h));
    at_line(h, 4);
    read_at(h, read, TG_I32, base, int_argument(h, 0));
}

SCENARIO(a_race_needs_one_weak_access_and_names_both_lines)
{
    int32_t data[PROGRAMS];
    share_an_element(h, data, IR_WEAK, IR_WEAK);
    expect(h, TG_CHECK_FAILED, "test.tile:4:1: race: program 1's read, at byte 0 of 'z'",
           "test.tile:3:1: program 0's write");
    share_an_element(h, data, IR_RELAXED, IR_WEAK);
    expect(h, TG_CHECK_FAILED, "program 1's read", "program 0's atomic write");
    share_an_element(h, data, IR_WEAK, IR_RELAXED);
    expect(h, TG_CHECK_FAILED, "program 1's atomic read", "program 0's write");
    share_an_element(h, data, IR_RELAXED, IR_RELAXED);
    expect_clean(h);
}

SCENARIO(a_byte_races_with_the_word_around_it)
{
    int32_t data[PROGRAMS + 1] = {0};
    begin_sanitized(h);
    struct ir_op *base = memory_argument(h, "z", data, TG_I32, PROGRAMS + 1, 1, true);
    read_at(h, IR_WEAK, TG_I32, base, ir_binary_with(h->f, IR_ADD, block_id(h), 1));
    struct ir_op *byte =
        ir_binary_with(h->f, IR_ADD, ir_binary_with(h->f, IR_MUL, block_id(h), 4), 3);
    write_at(h, IR_WEAK, base, byte, ir_integer(h->f, TG_U8, 1));
    expect(h, TG_CHECK_FAILED, "program 1's write, at byte 7", "program 0's read");
}

// Each program writes a part and counts itself; the last then reads all the parts.
static void gather_parts(struct harness *h, int32_t *data, enum ir_order order, bool writes_late)
{
    begin_sanitized(h);
    struct ir_function *f = h->f;
    struct ir_op *base = memory_argument(h, "z", data, TG_I32, PROGRAMS + 1, 1, true);
    data[PROGRAMS] = 0;
    write_at(h, IR_WEAK, base, block_id(h), block_id(h));
    struct ir_op *arrived =
        update_at(h, IR_ATOMIC_ADD, order, base, int_argument(h, PROGRAMS), int_argument(h, 1));
    if (writes_late)
        write_at(h, IR_WEAK, base, block_id(h), arrived);
    struct ir_op *last = ir_begin_if(f, ir_binary_with(f, IR_EQ, arrived, PROGRAMS - 1));
    read_at(h, IR_WEAK, TG_I32, base, ir_element_index(f, TILE(TG_I32, PROGRAMS), 0));
    ir_end(f, last);
}

SCENARIO(only_release_then_acquire_orders_accesses)
{
    int32_t data[PROGRAMS + 1];
    gather_parts(h, data, IR_ACQUIRE_RELEASE, false);
    expect_clean(h);
    gather_parts(h, data, IR_ACQUIRE_RELEASE, true);
    expect(h, TG_CHECK_FAILED, "program 7's read", "program 0's write");
    for (enum ir_order order = IR_RELAXED; order <= IR_RELEASE; order++) {
        gather_parts(h, data, order, false);
        expect(h, TG_CHECK_FAILED, "program 7's read", "program 0's write");
    }
}

// Each program acquires only its predecessor's flag, then reads what all before it wrote.
SCENARIO(order_passes_along_a_chain)
{
    int32_t data[PROGRAMS] = {0}, flags[PROGRAMS + 1] = {0};
    begin_sanitized(h);
    struct ir_function *f = h->f;
    struct ir_op *z = memory_argument(h, "z", data, TG_I32, PROGRAMS, 1, true), *id = block_id(h);
    struct ir_op *flag = memory_argument(h, "flags", flags, TG_I32, PROGRAMS + 1, 1, true);
    read_at(h, IR_ACQUIRE, TG_I32, flag, id);
    read_at(h, IR_WEAK, TG_I32, z, ir_element_index(f, TILE(TG_I32, PROGRAMS), 0));
    write_at(h, IR_WEAK, z, id, id);
    write_at(h, IR_RELEASE, flag, ir_binary_with(f, IR_ADD, id, 1), id);
    expect_clean(h);
}

static void write_one(struct harness *h, int32_t *data, int32_t stride, bool is_written,
                      int32_t byte)
{
    begin_sanitized(h);
    struct ir_op *base = memory_argument(h, "z", data, TG_I32, 2, stride, is_written);
    at_line(h, 9);
    write_at(h, IR_RELAXED, ir_binary_with(h->f, IR_ADD, base, byte), int_argument(h, 0),
             int_argument(h, -1));
}

SCENARIO(a_stray_write_is_reported_and_not_made)
{
    int32_t data[6] = {0};
    const int32_t zeros[6] = {0};
    write_one(h, data + 1, 1, true, 8);
    expect(h, TG_CHECK_FAILED, "test.tile:9:1: stray access", "at byte 8 of 'z', is outside");
    write_one(h, data + 1, 1, true, -4);
    expect(h, TG_CHECK_FAILED, "at byte -4 of 'z'", "outside");
    write_one(h, data + 1, 3, true, 4);
    expect(h, TG_CHECK_FAILED, "at byte 4 of 'z'", "outside");
    write_one(h, data + 1, 1, true, 1);
    expect(h, TG_CHECK_FAILED, "at byte 1 of 'z'", "misaligned");
    write_one(h, data + 1, 1, false, 0);
    expect(h, TG_CHECK_FAILED, "'z'", "read-only");
    assert_memory_equal(data, zeros, sizeof data);
    write_one(h, data + 4, -3, true, -12);
    expect_clean(h);
    assert_int_equal(data[1], -1);
}

static const uint64_t *load_section(struct harness *h, int32_t *data, int32_t extent, int32_t start)
{
    struct ir_op *base = memory_argument(h, "x", data, TG_I32, 2, 1, false);
    struct ir_op *extents[] = {int_argument(h, extent)}, *starts[] = {int_argument(h, start)};
    struct ir_op *strides[] = {ir_integer(h->f, TG_I64, 1)};
    struct ir_op *view =
        ir_view(h->f, TG_I32, 1, base, ir_integer(h->f, TG_I64, 0), extents, strides);
    struct ir_op *tile = ir_section(h->f, IR_LOAD, TILE(TG_I32, 4), (struct ir_access){0}, view,
                                    ir_integer(h->f, TG_I32, 9), starts);
    return h->toolchain.sanitize ? NULL : output(h, tile);
}

SCENARIO(a_section_is_clipped_to_its_view_not_to_memory)
{
    int32_t data[] = {1, 2};
    const uint64_t *lanes = load_section(h, data, 2, -1), expected[] = {9, 1, 2, 9};
    launch(h);
    assert_memory_equal(lanes, expected, sizeof expected);
    begin_sanitized(h);
    load_section(h, data, 2, -1);
    expect_clean(h);
    begin_sanitized(h);
    load_section(h, data, 3, 0);
    expect(h, TG_CHECK_FAILED, "4-byte read, at byte 8 of 'x'", "outside");
}

SCENARIO(a_false_assumption_is_reported)
{
    begin_sanitized(h);
    ir_assume(h->f, ir_binary_with(h->f, IR_LT, block_id(h), 5));
    expect(h, TG_CHECK_FAILED, "an assumption is false", "program 5");
}

SCENARIO(missing_traits_become_rules)
{
    int32_t data[] = {1, 2};
    h->toolchain.traits.any_section = h->toolchain.traits.any_arithmetic = false;
    load_section(h, data, 2, 2);
    expect(h, TG_INTERNAL_ERROR, "test.tile:", "a section starts outside its view");
    begin_kernel(h);
    ir_binary(h->f, IR_DIV, int_argument(h, 1), block_id(h));
    expect(h, TG_INTERNAL_ERROR, "divided by 0", "program 0");
    begin_kernel(h);
    ir_binary(h->f, IR_SHL, int_argument(h, 1), ir_binary_with(h->f, IR_ADD, block_id(h), 30));
    expect(h, TG_INTERNAL_ERROR, "shift", "program 2");
    begin_kernel(h);
    ir_convert(h->f, scalar_argument(h, TG_F32, dtype_encode(TG_F32, 0x1p31)), TG_I32);
    expect(h, TG_INTERNAL_ERROR, "does not fit", "program 0");
}

SCENARIO(running_out_of_memory_fails_the_launch)
{
    int32_t data[PROGRAMS + 1];
    gather_parts(h, data, IR_ACQUIRE_RELEASE, false);
    struct image image = {0};
    cpu_target.build(&h->toolchain, h->f, &image);
    const struct host_code *code = image.host;
    char *scratch = arena_allocate(h->arena, code->scratch_size + 64, 1);
    scratch += -(uintptr_t)scratch % 64;
    for (long fault = 1, left = 0; left == 0; fault++) {
        struct host_launch launch = {h->frame, PROGRAMS, NULL};
        data[PROGRAMS] = 0;
        fault_arm(fault);
        tg_status status = code->begin(code, &launch);
        if (status == TG_OK) {
            code->run(code, &launch, 0, PROGRAMS, scratch);
            status = code->end(code, &launch);
        }
        left = fault_arm(0);
        assert_int_equal(status, left ? TG_OK : TG_OUT_OF_MEMORY);
    }
    image_release(&image);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_race_needs_one_weak_access_and_names_both_lines),
        cmocka_unit_test(a_byte_races_with_the_word_around_it),
        cmocka_unit_test(only_release_then_acquire_orders_accesses),
        cmocka_unit_test(order_passes_along_a_chain),
        cmocka_unit_test(a_stray_write_is_reported_and_not_made),
        cmocka_unit_test(a_section_is_clipped_to_its_view_not_to_memory),
        cmocka_unit_test(a_false_assumption_is_reported),
        cmocka_unit_test(missing_traits_become_rules),
        cmocka_unit_test(running_out_of_memory_fails_the_launch),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
