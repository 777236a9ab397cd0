// The builder, as a program that writes Tile IR by hand uses it. The back end's tests cover the ops
// that the back end writes.
#include "support.h"

#include "base/file.h"

#include <stdio.h>
#include <string.h>

static const char *const names[] = {
#define OP(name, ...) name,
#include "target/tileir/builder/ops.def"
#undef OP
};

#define OP(name, ...) TG_TILEIR_OP(b, (name), __VA_ARGS__)

struct start {
    tg_tileir *b;
    int integer, truth, x, flag; // two scalar types, and a parameter of each
};

static struct start begin(int version)
{
    struct start s = {.b =
                          tg_tileir_create(&(tg_tileir_options){"sample", 90, .version = version})};
    s.integer = tg_tileir_tile(s.b, TG_I32, TG_SCALAR);
    s.truth = tg_tileir_tile(s.b, TG_BOOL, TG_SCALAR);
    s.x = tg_tileir_parameter(s.b, s.integer);
    s.flag = tg_tileir_parameter(s.b, s.truth);
    return s;
}

static void assert_refused(tg_tileir *b, const char *words)
{
    const void *bytes;
    size_t size;
    assert_int_equal(tg_tileir_token(b), 0);
    assert_int_equal(tg_tileir_bytecode(b, &bytes, &size), TG_INVALID);
    if (!strstr(tg_tileir_error(b), words))
        fail_msg("'%s' lacks '%s'", tg_tileir_error(b), words);
    tg_tileir_destroy(b);
}

#define REFUSES(words, ...)        \
    do {                           \
        struct start s = begin(0); \
        tg_tileir *b = s.b;        \
        __VA_ARGS__;               \
        assert_refused(b, words);  \
    } while (0)
#define OF_TWO RESULTS(s.integer), OPERANDS(s.x, s.x)

static void wrong_ops_are_refused(void **state)
{
    (void)state;
    REFUSES("no op 'add'", OP("add", OF_TWO));
    REFUSES("no op ''", tg_tileir_op(b, NULL, NULL, 0));
    REFUSES("array of up to", tg_tileir_op(b, "return", NULL, 1));
    REFUSES("op 'negi': 'operands' needs 1 number, and has 2", OP("negi", OF_TWO));
    REFUSES("'results' needs 1", OP("addi", OPERANDS(s.x, s.x)));
    REFUSES("'signedness' is missing", OP("shri", OF_TWO));
    REFUSES("one of: unsigned signed", OP("shri", OF_TWO, WORD("signedness", "sign")));
    REFUSES("must be a text", OP("shri", OF_TWO, NUMBERS("signedness", 1)));
    REFUSES("no field 'signedness'", OP("addi", OF_TWO, WORD("signedness", "signed")));
    REFUSES("'operands' is given twice", OP("addi", OF_TWO, OPERANDS(s.x, s.x)));
    REFUSES("3 is not a value", OP("negi", RESULTS(s.integer), OPERANDS(3)));
    REFUSES("is not a type", OP("negi", RESULTS(s.integer - 1), OPERANDS(s.x)));
    REFUSES("from 0 to 1, not 2", OP("constant", RESULTS(s.truth), NUMBERS("value", 2)));
    REFUSES("either 'div_by' or", OP("assume", RESULTS(s.integer), OPERANDS(s.x)));
    REFUSES("it needs version 1303", OP("pack", RESULTS(s.integer), OPERANDS(s.x)));
    REFUSES("'rounding_mode' needs version 1303",
            OP("exp", RESULTS(s.integer), OPERANDS(s.x), WORD("rounding_mode", "approx")));
}

static void wrong_types_and_options_are_refused(void **state)
{
    (void)state;
    REFUSES("power of two, not 3", tg_tileir_tile(b, TG_F32, TG_SHAPE(3)));
    REFUSES("fewer than 2^31", tg_tileir_tile(b, TG_F32, TG_SHAPE(1 << 20, 1LL << 60)));
    REFUSES("not 9", tg_tileir_pointers(b, TG_F32, (tg_shape){.rank = 9}));
    REFUSES("not an element type", tg_tileir_tile(b, (tg_dtype)99, TG_SCALAR));
    REFUSES("a stride for each", tg_tileir_tensor_view(b, TG_F32, TG_SHAPE(4), NULL));
    REFUSES("not a tensor view", tg_tileir_tiled_view(b, s.integer, TG_SCALAR, NULL, NULL));
    REFUSES("not a place", tg_tileir_locate(b, "a.c", 1, 1, 1));
    assert_refused(tg_tileir_create(NULL), "a name");
    assert_refused(tg_tileir_create(&(tg_tileir_options){"k", .architecture = 75}), "not 75");
    assert_refused(tg_tileir_create(&(tg_tileir_options){"k", 90, .version = 1301}), "not 1301");
}

// The bytecode numbers a region's values afresh, so these would name other values in silence.
static void values_stay_in_their_regions(void **state)
{
    (void)state;
    int value;
    REFUSES("outside its region", OP("loop", NO_FIELD),
            value = tg_tileir_enter(b, (int64_t[]){s.integer}, 1), tg_tileir_leave(b),
            OP("negi", RESULTS(s.integer), OPERANDS(value)));
    REFUSES("inside the op whose result", value = OP("if", RESULTS(s.integer), OPERANDS(s.flag)),
            tg_tileir_enter(b, NULL, 0), OP("yield", OPERANDS(value)));
    REFUSES("lacks a region", OP("if", OPERANDS(s.flag)), tg_tileir_enter(b, NULL, 0),
            tg_tileir_leave(b), OP("return", NO_FIELD));
    REFUSES("no further region", tg_tileir_enter(b, NULL, 0));
    REFUSES("no region to leave", tg_tileir_leave(b));
    REFUSES("before the first op", OP("addi", OF_TWO), tg_tileir_parameter(b, s.integer));
    REFUSES("not entered and left", OP("loop", NO_FIELD),
            tg_tileir_bytecode(b, &(const void *){NULL}, &(size_t){0}));
}

// The ops and fields that the back end has no use for.
static void write_the_rest(struct start s)
{
    tg_tileir *b = s.b;
    int token = tg_tileir_token(b), line = tg_tileir_tile(b, TG_I32, TG_SHAPE(4));
    int floats = tg_tileir_tile(b, TG_F32, TG_SHAPE(4)),
        pointer = tg_tileir_pointers(b, TG_I32, TG_SCALAR);
    int given = tg_tileir_parameter(b, tg_tileir_pointers(b, TG_F32, TG_SCALAR));
    int ready = OP("gdc_wait_tko", RESULTS(token));
    OP("assert", WORD("message", "the flag is set"), OPERANDS(s.flag));
    OP("ptr_to_int", RESULTS(tg_tileir_tile(b, TG_I64, TG_SCALAR)), OPERANDS(given));
    int type = tg_tileir_tensor_view(b, TG_I32, TG_SHAPE(64), (int64_t[]){1});
    int base = OP("ptr_to_ptr", RESULTS(pointer), OPERANDS(given));
    int tensor = OP("make_tensor_view", RESULTS(type), OPERANDS(base));
    type = tg_tileir_tiled_view(b, type, TG_SHAPE(4), NULL, NULL);
    int view = OP("make_partition_view", RESULTS(type), OPERANDS(tensor));
    OP("get_tensor_shape", RESULTS(s.integer), OPERANDS(tensor));
    OP("get_index_space_shape", RESULTS(s.integer), OPERANDS(view));
    int powers = OP("constant", RESULTS(line), NUMBERS("value", 1, -2, 3, 77));
    int x = OP("load_view_tko", RESULTS(line, token), OPERANDS(view), NUMBERS("index", s.x),
               NUMBERS("inbounds", 1), NUMBERS("token", ready));
    x = OP("absi", RESULTS(line), OPERANDS(x));
    x = OP("itof", RESULTS(floats), OPERANDS(x), WORD("signedness", "signed"));
    x = OP("fpowi", RESULTS(floats), OPERANDS(x, powers));
    x = OP("ftoi", RESULTS(line), OPERANDS(x), WORD("signedness", "signed"),
           NUMBERS("saturating", 1));
    int half = OP("iota", RESULTS(tg_tileir_tile(b, TG_I32, TG_SHAPE(2))));
    int zero = OP("constant", RESULTS(s.integer), NUMBERS("value", 0));
    x = OP("insert", RESULTS(line), OPERANDS(half, x, zero));
    x = OP("scan", RESULTS(line), OPERANDS(x), NUMBERS("dim", 0), NUMBERS("reverse", 1),
           NUMBERS("identities", -1));
    int pair = tg_tileir_enter(b, (int64_t[]){s.integer, s.integer}, 2);
    int both = OP("andi", RESULTS(s.integer), OPERANDS(pair, pair + 1));
    OP("yield", OPERANDS(both));
    tg_tileir_leave(b);
    int stored = OP("store_view_tko", RESULTS(token), OPERANDS(x, view), NUMBERS("index", s.x));
    OP("gdc_launch_dependents_tko", RESULTS(token), NUMBERS("token", stored));
    OP("return", NO_FIELD);
}

static void the_other_ops_assemble(void **state)
{
    (void)state;
    if (open_or_skip(90).format_version < FORMAT_13_4)
        skip();
    struct start s = begin(FORMAT_13_4);
    write_the_rest(s);
    const void *cubin;
    size_t size;
    if (tg_tileir_cubin(s.b, &cubin, &size) != TG_OK)
        fail_msg("%s", tg_tileir_error(s.b));
    assert_non_null(memmem(cubin, size, "the flag is set", strlen("the flag is set")));
    tg_tileir_destroy(s.b);
}

static void any_allocation_may_fail(void **state)
{
    (void)state;
    for (long n = 1, left = 0; left == 0; n++) {
        fault_arm(n);
        struct start s = begin(FORMAT_13_4);
        write_the_rest(s);
        tg_status status = tg_tileir_bytecode(s.b, &(const void *){NULL}, &(size_t){0});
        left = fault_arm(0);
        assert_int_equal(status, left ? TG_OK : TG_OUT_OF_MEMORY);
        assert_int_equal(*tg_tileir_error(s.b) == 0, left != 0);
        tg_tileir_destroy(s.b);
    }
}

static void each_op_can_be_found_and_is_in_the_manual(void **state)
{
    (void)state;
    struct buffer page = {0};
    ASSERT_OK(file_read(TEGULA_SOURCE_DIR "/docs/tileir-builder.md", 1 << 20, &page));
    for (int i = 0; i < COUNT_OF(names); i++) {
        char quoted[64];
        (void)snprintf(quoted, sizeof quoted, "`%s`", names[i]);
        if (!strstr(page.bytes, quoted) || (i > 0 && strcmp(names[i - 1], names[i]) >= 0))
            fail_msg("%s is not in the manual, or is out of order in the table", quoted);
    }
    buffer_release(&page);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(wrong_ops_are_refused),
        cmocka_unit_test(wrong_types_and_options_are_refused),
        cmocka_unit_test(values_stay_in_their_regions),
        cmocka_unit_test(the_other_ops_assemble),
        cmocka_unit_test(any_allocation_may_fail),
        cmocka_unit_test(each_op_can_be_found_and_is_in_the_manual),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
