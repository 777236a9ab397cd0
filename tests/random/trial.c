// Draws a trial: the kernel's signature and helpers, and the layouts of its tensors.
#include "random/generator.h"

#include <math.h>

enum { GUARD_ELEMENTS = 64 };

static const char preamble[] =
    "auto integer_bits(auto x) { if (sizeof(typeof(x)) < 8) return (u32)x; "
    "else return (u32)x ^ (u32)((u64)x >> 32); }\n"
    "auto float_bits(auto x) { if (sizeof(typeof(x)) < 8) return x != x ? 1 : "
    "bitcast<u32>((f32)x); else return x != x ? 1 : integer_bits(bitcast<u64>((f64)x)); }\n"
    "auto unit(auto x) { return fmin(fmax(x, -1), 1); }\n"
    "auto exclusive_or(auto x, auto y) { return x ^ y; }\n"
    "auto last_nonzero(auto x, auto y) { return y != 0 ? y : x; }\n"
    "struct affine { int times; i64 plus; }; "
    "auto then(auto x, auto y) { return (struct affine){x.times * y.times, "
    "(int)x.plus * y.times + (int)y.plus}; }\n"
    "auto scan_affine(auto x, auto y, int axis) { return scan((struct affine){x, y}, axis, "
    "then, (struct affine){1}).plus; }\n"
    "struct range { i16 low, high; }; auto widest(auto x, auto y) { return "
    "(struct range){min(x.low, y.low), max(x.high, y.high)}; }\n"
    "auto span(auto x, int axis) { auto all = reduce((struct range){x, x}, axis, widest, "
    "(struct range){32767, -32768}); return all.high - all.low; }\n"
    "auto better(auto x, auto y) { return x.plus > y.plus || x.plus == y.plus && "
    "x.times < y.times ? x : y; }\n"
    "auto best(auto x, int axis) { return reduce((struct affine){(int)x, (i8)x}, axis, better, "
    "(struct affine){0, -999}).times; }\n"
    "auto add_modulo(auto x, auto y, int modulus) { return (x + y) % modulus; }\n"
    "void exchange(mut auto x, mut auto y) { auto kept = x; x = y; y = kept; }\n"
    "auto add_at(auto x, auto places) { auto y = (int)x; y[places] += y; return (typeof(x))y; }\n"
    "auto set_from(auto x, int start, auto y) { x[start : extent(y, 0)] = y; return x; }\n"
    "int wander(int x, int y) { for (int k = x & 3; k < (y & 7); k++) switch (x % 3) { case 0: "
    "x += y; case 1: x /= 2; break; case 2: return x; default: continue; } return x ^ y; }\n";

// Dense and aligned as often as not, since that is where back ends take their fast routes.
static void place(struct generator *g, struct layout *tensor)
{
    bool is_plain = chance(g, g->trial->family == FAMILY_PIPELINES ? 85 : 55);
    int rank = tensor->shape.rank;
    bool is_transposed = !is_plain && chance(g, 30);
    int64_t span = !is_plain && chance(g, 20) ? 2 : 1;
    tensor->offset = GUARD_ELEMENTS + (is_plain ? 0 : below(g, 3));
    for (int i = 0; i < rank; i++) {
        int axis = is_transposed ? i : rank - 1 - i;
        int64_t extent = tensor->shape.extents[axis] ? tensor->shape.extents[axis] : 1;
        tensor->strides[axis] = span;
        if (!is_plain && chance(g, 10)) {
            tensor->strides[axis] = -span;
            tensor->offset += (extent - 1) * span;
        }
        span *= extent;
        if (i == 0 && chance(g, 50))
            span = is_plain ? (span + 16) / 16 * 16 : span + below(g, 4);
    }
    tensor->allocated = span + 2 + 2 * (int64_t)GUARD_ELEMENTS;
}

static int input_extent(struct generator *g)
{
    if (g->takes_risks && chance(g, 2))
        return 0;
    int extent = chance(g, 30) ? 16 << below(g, 2) : 1 + below(g, 40);
    return g->trial->family == FAMILY_WIDE ? 4 * extent - below(g, 2) : extent;
}

static void choose_tensors(struct generator *g)
{
    static const tg_dtype counters[] = {TG_I32, TG_U32, TG_I64, TG_U64};
    struct trial *trial = g->trial;
    struct layout *tensors = trial->tensors;
    tg_shape outputs = {.rank = 2}, matrix = {.rank = 2};
    for (int k = 0; k < 2; k++) {
        int size = trial->piece[k] = any_extent(g);
        outputs.extents[k] = size * (1 + (int64_t)below(g, 3));
        outputs.extents[k] -= chance(g, 60) ? below(g, size) : 0;
        matrix.extents[k] = input_extent(g);
    }
    trial->owns_rows = chance(g, 25);
    for (int i = 0; i < TENSOR_COUNT; i++) {
        tensors[i].dtype = any_dtype(g, DTYPES_ALL & ~DTYPES_PACKED);
        tensors[i].shape = i < TENSOR_TRACE ? outputs : TG_SHAPE(input_extent(g));
    }
    tensors[TENSOR_A].shape = matrix;
    tensors[TENSOR_MARK].dtype = tensors[TENSOR_IDS].dtype = TG_I32;
    tensors[TENSOR_NEAR].dtype = TG_F32;
    tensors[TENSOR_TRACE].dtype = TG_U32;
    tensors[TENSOR_BINS].dtype = PICK(g, counters);
    choose_segments(g);
    trial->shares_trace = trial->segmented_axis >= 0;
}

static void write_inputs(struct generator *g)
{
    emit(g, NULL, "const %s a[P][Q], const %s b[R], const int ids[S], ",
         tg_dtype_name(g->trial->tensors[TENSOR_A].dtype),
         tg_dtype_name(g->trial->tensors[TENSOR_B].dtype));
}

static void write_helper(struct generator *g)
{
    struct ir_type type = g->helpers[g->helper_count] = any_type(g);
    bool assigns = g->assigns[g->helper_count] = chance(g, 30);
    emit(g, &type, "auto helper%d(%s$T v%d$D, ", g->helper_count, assigns ? "mut " : "",
         declare(g, type, false));
    write_inputs(g);
    expand(g, NULL, "int m, int n, int s, int t, f32 r) {\n");
    g->in_helper = true;
    g->statements_left = below(g, 4);
    write_statements(g, g->statements_left);
    g->depth = 1;
    expand(g, &type, "    return $0;\n}\n");
    g->in_helper = false;
    g->variable_count = 0;
    g->helper_count++;
}

static void write_output(struct generator *g, enum tensor_role role)
{
    const struct trial *trial = g->trial;
    emit(g, NULL, "mut %s %s[M][N] at ", tg_dtype_name(trial->tensors[role].dtype),
         trial->tensors[role].name);
    write_cuts(g);
    expand(g, NULL, ", ");
}

static void write_kernel(struct generator *g, bool is_fast)
{
    static const char *const hints[] = {"[[persistent]] ", "[[band(2)]] ",
                                        "[[persistent, band(2)]] ", "[[warps(8)]] "};
    const struct trial *trial = g->trial;
    expand(g, NULL, is_fast ? "[[fast_math]] " : "");
    emit(g, NULL, "%skernel void trial(", chance(g, 20) ? PICK(g, hints) : "");
    for (int role = TENSOR_Z; role < TENSOR_TRACE; role++)
        write_output(g, (enum tensor_role)role);
    if (trial->shares_trace)
        expand(g, NULL, "atomic u32 trace[G][H][U][V], ");
    else
        emit(g, NULL, "mut u32 trace[G][H][U][V] at [row][%s][:][:], ",
             trial->owns_rows ? ":" : "column");
    emit(g, NULL, "atomic %s bins[L], atomic int claims[C][D], ",
         tg_dtype_name(trial->tensors[TENSOR_BINS].dtype));
    write_inputs(g);
    emit(g, NULL, "const %s offsets[E], int s, int t, f32 r) ",
         tg_dtype_name(trial->tensors[TENSOR_OFFSETS].dtype));
    write_requirements(g);
    expand(g, NULL, trial->owns_rows ? "{\n    const int n = 0, column = 0;\n" : "{\n");
    if (trial->shares_trace)
        emit(g, NULL, "    const int row = program_id(0)%s;\n",
             trial->owns_rows ? "" : ", column = program_id(1)");
    write_own_mark(g);
    if (is_fast)
        write_fast_body(g);
    else
        write_kernel_body(g);
    expand(g, NULL, "}\n");
}

static void place_tensors(struct generator *g)
{
    struct trial *trial = g->trial;
    trial->tensors[TENSOR_TRACE].shape = TG_SHAPE(trial_places(trial, 0), trial_places(trial, 1),
                                                  g->trace_rows + 1, g->trace_columns + 1);
    for (int i = 0; i < TENSOR_COUNT; i++)
        place(g, &trial->tensors[i]);
}

static void choose_scalars(struct generator *g)
{
    static const double special[] = {INFINITY, -INFINITY, NAN, 0, -0.0, 1e-40, 0x1p-149, 3e38};
    struct trial *trial = g->trial;
    trial->s = chance(g, 60) ? below(g, 4) : (int32_t)random_element(&g->state, TG_I32);
    trial->t = (int32_t)random_element(&g->state, TG_I32);
    trial->r = dtype_decode(TG_F32, random_element(&g->state, TG_F32));
    if (g->indexes_by_floats && chance(g, 30))
        trial->r = (float)PICK(g, special);
}

// All that stands before the kernel.
static void write_declarations(struct generator *g)
{
    g->trial->reads_nan_bits = g->takes_risks && g->indexes_by_floats && chance(g, 40);
    g->trial->has_variable = chance(g, 15);
    if (g->trial->has_variable)
        emit(g, NULL, "atomic int visits[%d];\n", VARIABLE_EXTENT);
    write_signature_helpers(g);
    for (int count = below(g, MAX_HELPERS + 1); count > 0; count--)
        write_helper(g);
}

static void write_general(struct generator *g)
{
    static const char *const atomics[] = {"add", "add", "min", "max", "and", "or", "xor"};
    static const int wide_extents[] = {32, 32, 33, 48, 64, 64, 128};
    struct trial *trial = g->trial;
    trial->may_fail = g->takes_risks = chance(g, 50);
    g->is_about_indices = chance(g, 30);
    g->atomic = PICK(g, atomics);
    for (int i = 0; i < FAVOURITES; i++) {
        struct generator fresh = {.state = random_next(&g->state)};
        g->dtypes[i] = any_dtype(&fresh, i == 0 ? DTYPES_NUMBER : DTYPES_ALL);
        g->extents[i] = any_extent(&fresh);
        if (trial->family == FAMILY_WIDE && i > 0)
            g->extents[i] = PICK(g, wide_extents);
    }
    choose_tensors(g);

    buffer_print(g->text, "%s", preamble);
    bool is_fast = chance(g, 8);
    g->indexes_by_floats = !is_fast && chance(g, 40);
    choose_scalars(g);
    if (!is_fast)
        write_declarations(g);
    write_kernel(g, is_fast);
    place_tensors(g);
    if (is_fast) // a scale of either sign or 0, small enough for the bound
        trial->r = (below(g, 9) - 3) * 0.375;
}

void trial_generate(uint64_t seed, enum family family, struct trial *trial)
{
    *trial = (struct trial){.seed = seed, .family = family};
    struct generator generator = {.state = seed, .trial = trial, .text = &trial->source};
    struct generator *g = &generator;
    g->state = random_next(&g->state); // so that neighbouring seeds share no draws
    static const char *const names[] = {"z",      "mark", "near", "trace", "bins",
                                        "claims", "a",    "b",    "ids",   "offsets"};
    for (int i = 0; i < TENSOR_COUNT; i++)
        trial->tensors[i].name = names[i];
    if (family == FAMILY_PIPELINES) {
        write_pipeline(g);
        for (int i = 0; i < TENSOR_COUNT; i++)
            place(g, &trial->tensors[i]);
    } else {
        write_general(g);
    }
}
