// What the passes make of plain kernels: where checks go, and which forms reach the fast paths.
#include "ir/passes.h"
#include "runtime/launch/bind.h"

#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include <cmocka.h>

struct outcome {
    struct arena arena;
    struct module *module;
    struct variant variant;
    uint64_t frame[MAX_SLOTS];
    struct ir_function *f;
    int counts[IR_OPCODE_COUNT];
    int loops_with_masks;
};

static void find_mask(struct ir_op *op, void *found)
{
    *(bool *)found |= op->opcode == IR_SELECT && op->type.rank == 2;
}

static void count_op(struct ir_op *op, void *context)
{
    struct outcome *outcome = context;
    bool has_mask = false;
    outcome->counts[op->opcode]++;
    if (op->opcode == IR_FOR)
        ir_walk(op->regions[0], find_mask, &has_mask);
    outcome->loops_with_masks += has_mask;
}

static void prepare(struct arena *arena, void *context)
{
    static const struct ir_traits gpu = {.dtypes = DTYPES_ALL, .likes_persistence = true};
    struct outcome *outcome = context;
    struct ir_function *f =
        module_lower(arena, outcome->module, outcome->module->kernels, &outcome->variant);
    outcome->f = ir_prepare(f, &gpu, 0);
    ir_walk(outcome->f->body, count_op, outcome);
}

// Compiles the source's kernel for a GPU, with each extent `extent` and each scalar `scalar`.
static struct outcome *compile(void **state, const char *source, int64_t extent, double scalar)
{
    struct outcome *outcome = *state;
    arena_release(&outcome->arena);
    module_destroy(outcome->module);
    memset(outcome, 0, sizeof *outcome);
    struct module_file file = {.name = "test.tile", .text = source, .size = strlen(source)};
    if (module_create(&(struct module_options){.file_count = 1, .files = &file}, &outcome->module))
        fail_msg("%s", tg_error());

    const struct kernel *kernel = outcome->module->kernels;
    const tg_shape shapes[] = {TG_SCALAR, TG_SHAPE(extent), TG_SHAPE(extent, extent)};
    const int64_t strides[] = {extent, 1};
    struct argument arguments[MAX_PARAMETERS];
    for (int k = 0; k < kernel->parameter_count; k++) {
        const struct parameter *parameter = &kernel->parameters[k];
        arguments[k] = (struct argument){ARGUMENT_TENSOR,
                                         parameter->dtype,
                                         &shapes[parameter->rank],
                                         strides + 2 - parameter->rank,
                                         NULL,
                                         {.address = 256}};
        if (!parameter->rank && dtype_is_float(parameter->dtype))
            arguments[k] = (struct argument){.kind = ARGUMENT_REAL, .real_value = scalar};
        else if (!parameter->rank)
            arguments[k] =
                (struct argument){.kind = ARGUMENT_SIGNED, .signed_value = (int64_t)scalar};
    }
    if (bind_arguments(kernel, &(struct launch_request){.arguments = arguments}, &outcome->variant,
                       outcome->frame) ||
        arena_try(&outcome->arena, prepare, outcome))
        fail_msg("%s", tg_error());
    return outcome;
}

static void bounded_indices_need_no_check(void **state)
{
    static const char *const sources[] = {
        "kernel void k(mut f32 y[N] at [i], const f32 x[N]) { y[i] = x[N - 1 - i]; }",
        "kernel void k(mut f32 y[N] at [i : 8], const f32 x[N])"
        "{ auto t = i + iota<8>(); where (t < N) y[t] = x[t]; }",
        "kernel void k(mut f32 y[N] at [i : 8]) { for (int j = 0; j < 8; j++) if (i + j < N) y[i + "
        "j] = 1; }",
        "kernel void k(mut f32 y[N], const f32 x[N]) { for (int j = N - 1; j >= 0; j--) y[j] = "
        "x[j]; }",
        "kernel void k(mut f32 y[N] at [i], const f32 x[M], const int p[N])"
        "{ int q = p[i]; if (q >= 0 && q < M) y[i] = x[q] + x[clamp(p[0], 0, M - 1)]; }",
        "kernel void k(mut f32 y[N] at [i : 8], int n) { window(y[i : n])[0 : 8] = 1; }",
    };
    for (size_t k = 0; k < sizeof sources / sizeof *sources; k++) {
        const struct plan *plan = compile(state, sources[k], 64, 1)->f->plan;
        if (plan->reports || plan->step_count)
            fail_msg("a check is left in: %s", sources[k]);
    }
}

static void bounded_sections_stay_whole(void **state)
{
    static const char *const sources[] = {
        "kernel void k(mut f32 y[N] at [i : 8], const f32 x[K])"
        "{ for (int t = 0; t < ceil_div(K, 8); t++) y[i : 8] += x[t * 8 : 8]; }",
        "kernel void k(mut f32 y[N] at [i : 8], const f32 x[K], int n)"
        "{ auto w = window(x[0 : n]); for (int j = 0; j < min(n, K); j += 8) y[i : 8] += w[j : 8]; "
        "}",
        "kernel void k(mut f32 y[N] at [i : 48], const f32 x[N]) { y[i : 48] = x[i : 48]; }",
    };
    for (size_t k = 0; k < sizeof sources / sizeof *sources; k++) {
        const int *counts = compile(state, sources[k], 64, 1)->counts;
        if (counts[IR_GATHER] || counts[IR_SCATTER] || !counts[IR_LOAD])
            fail_msg("a section is read by lanes in: %s", sources[k]);
    }
}

static tg_status run_launch_checks(struct outcome *outcome, uint64_t programs, bool *decided)
{
    outcome->frame[SLOT_PROGRAMS] = outcome->frame[SLOT_GRID] = programs;
    return plan_run_launch_checks(outcome->f->plan, outcome->frame, decided);
}

static void launch_checks_are_exact(void **state)
{
    const char *source = "kernel void k(mut f32 y[N] at [i], const f32 x[N], int n)"
                         "{ for (int j = 0; j < 3; j++) if (i < n) y[i] += x[i + j]; }";
    bool decided = false;
    assert_int_equal(
        run_launch_checks(compile(state, source, 1 << 30, (1 << 30) - 2), 1 << 30, &decided),
        TG_OK);
    assert_true(decided);
    assert_int_equal(
        run_launch_checks(compile(state, source, 1 << 30, (1 << 30) - 1), 1 << 30, &decided),
        TG_CHECK_FAILED);
    assert_non_null(strstr(tg_error(), "index 1073741824 is outside"));
}

static void launch_checks_give_up_rather_than_stall(void **state)
{
    const char *source =
        "kernel void k(mut f32 y[N] at [i], const f32 x[N]) { y[i] = x[(i ^ 1) - i + 1]; }";
    bool decided = true;
    assert_int_equal(run_launch_checks(compile(state, source, 1 << 30, 0), 1 << 30, &decided),
                     TG_OK);
    assert_false(decided);
}

#define MASKED_PRODUCTS(attributes, mask)                                                      \
    attributes "kernel void k(mut f32 o[S][S] at [m : 64][:], const f16 a[S][S], f32 scale) {" \
               "  for (int n = 0; n < min(m + 64, S); n += 64) {"                              \
               "    auto row = m + iota<64, 1>(), column = n + iota<1, 64>();"                 \
               "    auto s = " mask                                                            \
               " ? mma(a[m : 64][0 : 64], a[n : 64][0 : 64]) * scale : -INFINITY;"             \
               "    o[m : 64][n : 64] = exp(s - reduce_max(s, 1)); } }"

static void masks_stay_only_where_they_can_be_false(void **state)
{
    const struct outcome *causal = compile(state, MASKED_PRODUCTS("", "row >= column"), 256, 1);
    assert_int_equal(causal->counts[IR_FOR], 2);
    assert_int_equal(causal->loops_with_masks, 1);
    assert_int_equal(causal->f->reversed_axes, 1);

    const struct outcome *sliding =
        compile(state, MASKED_PRODUCTS("", "row >= column && row - column < 512"), 256, 1);
    assert_int_equal(sliding->counts[IR_FOR], 3);
    assert_int_equal(sliding->loops_with_masks, 2);
}

static void only_fast_math_folds_a_scale(void **state)
{
    const int *counts = compile(state, MASKED_PRODUCTS("", "row >= column"), 256, 0.5)->counts;
    assert_int_equal(counts[IR_EXP2] + counts[IR_FMA], 0);

    const char *source = MASKED_PRODUCTS("[[fast_math]]", "row >= column");
    counts = compile(state, source, 256, 0.5)->counts;
    assert_int_equal(counts[IR_EXP], 0);
    assert_int_equal(counts[IR_FMA], 2);
    // A negative scale would turn the mask's -INFINITY round, so it stays before the mask.
    assert_int_equal(compile(state, source, 256, -0.5)->counts[IR_FMA], 1);
}

#define PRODUCT(attributes, width)                                                             \
    attributes "kernel void k(mut f32 c[M][N] at [m : 128][n : " width "], const f16 a[M][N])" \
               "{ c[m : 128][n : " width "] = mma(a[m : 128][0 : 64], a[0 : 64][n : " width    \
               "]); }"

static void products_choose_their_order(void **state)
{
    const int32_t *hints = compile(state, PRODUCT("", "128"), 256, 0)->f->plan->hints;
    assert_true(hints[HINT_BAND] > 1 && !hints[HINT_PERSISTENT]);
    hints = compile(state, PRODUCT("", "256"), 256, 0)->f->plan->hints;
    assert_true(hints[HINT_BAND] > 1 && hints[HINT_PERSISTENT]);
    hints = compile(state, PRODUCT("[[band(1)]]", "256"), 256, 0)->f->plan->hints;
    assert_true(hints[HINT_BAND] == 1 && !hints[HINT_PERSISTENT]);
}

#define MATMUL(loop)                                                                           \
    "kernel void k(mut f32 c[M][N] at [m : 64][n : 64], const f16 a[M][K], const f16 b[K][N]," \
    "              int bound) { f32 acc[64][64] = 0;" loop "c[m : 64][n : 64] = acc; }"
#define FACTORS "a[m : 64][k : 64], b[k : 64][n : 64]"
#define STEP "acc = mma(" FACTORS ", acc);"
#define EACH_K "for (int k = 0; k < K; k += 64)"

// Counts the products that add to their loop's own sum, from aligned sections, in every round.
static void count_plain_product(struct ir_op *op, void *count)
{
    if (op->opcode != IR_MMA || !op->region->owner || op->region->owner->opcode != IR_FOR)
        return;
    const struct ir_op *a = op->operands[0], *b = op->operands[1];
    *(int *)count += op->region->yield_count == 2 && op->region->yields[1] == op &&
                     op->operands[2] == op->region->arguments[1] && a->opcode == IR_LOAD &&
                     b->opcode == IR_LOAD && a->operands[3]->facts.zeros >= 3;
}

static void spellings_of_a_loop_have_one_form(void **state)
{
    static const char *const sources[] = {
        MATMUL(EACH_K STEP),
        MATMUL(EACH_K "acc += mma(" FACTORS ");"),
        MATMUL(EACH_K "acc = mma(" FACTORS ") + acc;"),
        MATMUL(EACH_K "acc -= mma(" FACTORS ");"),
        MATMUL("acc = c[m : 64][n : 64];" EACH_K "acc += mma(" FACTORS ");"),
        MATMUL("int k = 0; while (k < K) {" STEP "k += 64; }"),
        MATMUL("int k = 0; do {" STEP "k += 64; } while (k < K);"),
        MATMUL("for (int k = 0;; k += 64) { if (k >= K) break;" STEP "}"),
        MATMUL("for (int k = 0; k != K; k += 64)" STEP),
        MATMUL("for (int k = 0; k <= K - 1; k += 64)" STEP),
        MATMUL("int k; for (k = 0; k < K; k += 64)" STEP),
        MATMUL("for (int t = 0, k = 0; t < ceil_div(K, 64); t++, k += 64)" STEP),
        MATMUL("int k = 0, left = K; while (left > 0) {" STEP "k += 64; left -= 64; }"),
        MATMUL("int t = 0; while (t * 64 < K) { int k = t++ * 64;" STEP "}"),
        MATMUL("for (int k = K - 64; k >= 0; k -= 64)" STEP),
        MATMUL("int t = ceil_div(K, 64); while (t--) { int k = t * 64;" STEP "}"),
        MATMUL(EACH_K "{ if (k + 64 > bound) break;" STEP "}"),
        MATMUL(EACH_K "{ if (k < bound) continue;" STEP "}"),
        MATMUL(EACH_K "if (bound > 0)" STEP),
        MATMUL("int k = 0; while (k < K) { if (k < bound) acc += mma(" FACTORS "); k += 64; }"),
    };
    for (size_t k = 0; k < sizeof sources / sizeof *sources; k++) {
        const struct outcome *outcome = compile(state, sources[k], 256, 1);
        int plain = 0;
        ir_walk(outcome->f->body, count_plain_product, &plain);
        if (plain != 1 || outcome->counts[IR_MMA] != 1 || outcome->counts[IR_LOOP] ||
            outcome->counts[IR_IF] || !outcome->f->plan->hints[HINT_BAND])
            fail_msg("this loop is not the plain one: %s", sources[k]);
    }
}

static void a_counter_that_would_wrap_needs_another_variant(void **state)
{
    const char *source = "kernel void k(mut int y[N] at [i], int n)"
                         "{ int k = 0; while (k < n) { y[i] += k; k += 64; } }";
    bool decided = false;
    assert_int_equal(run_launch_checks(compile(state, source, 8, INT32_MAX - 63), 8, &decided),
                     TG_OK);
    assert_true(decided);
    assert_int_equal(run_launch_checks(compile(state, source, 8, INT32_MAX - 62), 8, &decided),
                     TG_OK);
    assert_false(decided);
}

static void count_in_loop(struct ir_op *op, void *counts)
{
    ((int *)counts)[op->opcode] += op->region->owner && op->region->owner->opcode == IR_FOR;
}

static void invariant_indices_leave_their_loop(void **state)
{
    const char *source =
        "kernel void k(mut f32 y[P][P] at [m : 64][:], const f32 x[M][K], const int rows[P])"
        "{ for (int k = 0; k < K; k += 64) y[m : 64][0 : 64] += x[rows[m : 64]][k : 64]; }";
    int counts[IR_OPCODE_COUNT] = {0};
    const struct outcome *outcome = compile(state, source, 256, 0);
    ir_walk(outcome->f->body, count_in_loop, counts);
    assert_int_equal(outcome->counts[IR_ATOMIC], 1); // the check's report
    assert_int_equal(counts[IR_ATOMIC], 0);
    assert_int_equal(counts[IR_LOAD] + counts[IR_GATHER], 2); // of x and y
}

static int start(void **state)
{
    static struct outcome outcome;
    *state = &outcome;
    return 0;
}

static int finish(void **state)
{
    struct outcome *outcome = *state;
    arena_release(&outcome->arena);
    module_destroy(outcome->module);
    return 0;
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(bounded_indices_need_no_check),
        cmocka_unit_test(bounded_sections_stay_whole),
        cmocka_unit_test(launch_checks_are_exact),
        cmocka_unit_test(launch_checks_give_up_rather_than_stall),
        cmocka_unit_test(masks_stay_only_where_they_can_be_false),
        cmocka_unit_test(only_fast_math_folds_a_scale),
        cmocka_unit_test(products_choose_their_order),
        cmocka_unit_test(spellings_of_a_loop_have_one_form),
        cmocka_unit_test(a_counter_that_would_wrap_needs_another_variant),
        cmocka_unit_test(invariant_indices_leave_their_loop),
    };
    return cmocka_run_group_tests(tests, start, finish);
}
