// The verifier names each kind of damage to a sound function, and the printer lists that function.
#include "ir/lanes.h"

#include <string.h>

struct sample {
    struct ir_op *loop, *scaled, *sum, *slice, *scatter;
};

static struct sample build_sample(struct ir_function *f)
{
    struct sample sample;
    struct ir_op *limit = ir_leaf(f, IR_PARAMETER, TG_I32, SLOT_GRID, &(struct ir_facts){0, 9, 0});
    struct ir_op *zero = ir_integer(f, TG_I32, 0), *two = ir_integer(f, TG_I32, 2);
    struct ir_op *lanes = ir_element_index(f, ir_tile(TG_I32, 1, (int32_t[]){4}), 0);
    sample.loop = ir_begin_for(f, zero, limit, two);
    struct ir_op *carried = ir_carry(f, sample.loop, lanes);
    sample.scaled = ir_binary(f, IR_MUL, lanes, sample.loop->regions[0]->arguments[0]);
    sample.sum = ir_binary(f, IR_ADD, carried, sample.scaled);
    ir_yield(f, f->cursor, ir_bool(f, true));
    ir_yield(f, f->cursor, sample.sum);
    ir_end(f, sample.loop);
    sample.slice = ir_slice(f, ir_result(f, sample.loop, 0), 0, 3, 1);
    keep_value(f, ir_reshape(f, sample.slice, ir_scalar(TG_I32)));
    sample.scatter = f->body->last;
    return sample;
}

static const char *const faults[] = {
    "not defined before it", "not defined before it",
    "element types differ",  "does not take that element",
    "leaves its operand",    "yields do not match",
    "whether to go on",      "a write needs a chain",
    "count of operands",     "its id is taken",
    "names another region",
};

static void damage_job(struct ir_function *f, const void *which)
{
    struct sample s = build_sample(f);
    ir_verify(f, "building");
    switch (*(const int *)which) {
    case 0:
        s.slice->operands[0] = s.sum;
        break;
    case 1:
        s.scaled->operands[0] = s.sum;
        break;
    case 2:
        s.sum->type.dtype = TG_U32;
        break;
    case 3:
        s.sum->opcode = IR_POW;
        break;
    case 4:
        s.slice->attributes.axes[0] = 4;
        break;
    case 5:
        s.loop->regions[0]->yield_count = 1;
        break;
    case 6:
        s.loop->regions[0]->yields[0] = s.sum;
        break;
    case 7:
        s.scatter->attributes.access.chain = IR_CHAIN_NONE;
        break;
    case 8:
        s.sum->operand_count = 1;
        break;
    case 9:
        s.sum->id = s.scaled->id;
        break;
    default:
        s.sum->region = f->body;
    }
    ir_verify(f, "damage");
}

static void each_damage_is_named(void **state)
{
    (void)state;
    for (int which = 0; which < COUNT_OF(faults); which++) {
        assert_int_equal(with_function(damage_job, &which), TG_INTERNAL_ERROR);
        assert_non_null(strstr(tg_error(), "after damage"));
        assert_non_null(strstr(tg_error(), faults[which]));
    }
}

static void print_job(struct ir_function *f, const void *expected)
{
    struct buffer text = {.arena = f->arena};
    build_sample(f);
    ir_print(f, &text);
    assert_string_equal(buffer_text(&text), expected);
}

static void a_listing_numbers_values_in_order(void **state)
{
    (void)state;
    static const char expected[] =
        "kernel test {\n"
        "    %0: i32 = parameter 3 (grid 0)  // in 0..9\n"
        "    %1: i32 = constant 0\n"
        "    %2: i32 = constant 2\n"
        "    %3: i32[4] = iota  // in 0..3\n"
        "    %4: bool = constant true\n"
        "    %5: i32[4] = for %1, %0, %2, %3 { (%6: i32, %7: i32[4])  // in 0..8, multiple of 2\n"
        "        %8: i32[4] = broadcast %6  // in 0..8, multiple of 2\n"
        "        %9: i32[4] = mul %3, %8  // in 0..24, multiple of 2\n"
        "        %10: i32[4] = add %7, %9\n"
        "        yield %4, %10\n"
        "    }\n"
        "    %11: i32[1] = slice %5 at [3]\n"
        "    %12: i32 = reshape %11\n"
        "    %13: u64 = constant 0\n"
        "    %14: i64 = constant 0\n"
        "    scatter %13, %14, %4, %12 chain 2\n"
        "}\n";
    assert_int_equal(with_function(print_job, expected), TG_OK);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_damage_is_named),
        cmocka_unit_test(a_listing_numbers_values_in_order),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
