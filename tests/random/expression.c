// Random expressions of a given type, whose bits every back end must agree on.
//
// So floats are summed only where they are small integers, which is exact in any order, and adding
// 0 settles the sign of a zero that the order could change. Each `write_*` rule that returns a bool
// writes nothing and returns false if it cannot give the type.
#include "random/generator.h"

#include <inttypes.h>
#include <math.h>

enum {
    DTYPES_WHOLE = DTYPES_INTEGER | DTYPES_NIBBLE,
    DTYPES_ARITHMETIC = DTYPES_ALL & ~DTYPES_BOOL,
    DTYPES_ANY_BITS = DTYPES_ARITHMETIC & ~DTYPE_BIT(TG_TF32), // every pattern is a value
    MAX_LANES = 1024,
};

void write_literal(struct generator *g, tg_dtype dtype)
{
    uint64_t bits = random_element(&g->state, dtype);
    double value = dtype_decode(dtype, bits);
    const char *name = tg_dtype_name(dtype);
    if (dtype == TG_BOOL)
        emit(g, NULL, "%s", bits ? "true" : "false");
    else if (!isfinite(value))
        emit(g, NULL, "(%s)%s", name, isnan(value) ? "NAN" : value < 0 ? "-INFINITY" : "INFINITY");
    else if (dtype_is_float(dtype))
        emit(g, NULL, "(%s)%#.9g", name, value);
    else if (fabs(value) < 1000)
        emit(g, NULL, "(%s)%d", name, (int)value);
    else
        emit(g, NULL, "(%s)0x%" PRIx64, name, bits);
}

bool write_variable(struct generator *g, struct ir_type type)
{
    int first = g->variable_count ? below(g, g->variable_count) : 0;
    for (int i = 0; i < g->variable_count; i++) {
        const struct variable *variable = &g->variables[(first + i) % g->variable_count];
        if (ir_same_type(variable->type, type)) {
            emit(g, NULL, "v%d", variable->number);
            return true;
        }
    }
    return false;
}

static bool write_converted_variable(struct generator *g, struct ir_type type)
{
    for (int i = g->variable_count - 1; i >= 0; i--) {
        if (ir_same_shape(g->variables[i].type, type) && chance(g, 60)) {
            emit(g, &type, "($T)v%d", g->variables[i].number);
            return true;
        }
    }
    return false;
}

// The subscripts that read a tile of rank 1 or 2 from `a`, or from a view of it.
static void write_matrix_read(struct generator *g, struct ir_type type)
{
    int rows = type.shape[0], columns = type.shape[type.rank - 1], kind = below(g, 6);
    struct ir_type indices = row_of(TG_I32, rows);
    if (kind == 0)
        expand(g, &type, "a[$[P][$<Q]");
    else if (type.rank == 1 && kind < 4)
        emit(g, NULL, "a[$<P][$w : %d]", columns);
    else if (type.rank == 1)
        emit(g, NULL, "a[$w : %d][$<Q]", rows);
    else if (kind == 1)
        emit(g, &indices, "a[$[P][$w : %d]", columns);
    else if (kind == 2)
        emit(g, NULL, "window(a[$w : $i][$w : $i])[$w : %d][$w : %d]", rows, columns);
    else
        emit(g, NULL, "a[$w : %d][$w : %d]", rows, columns);
}

static void write_row_read(struct generator *g, struct ir_type type, bool is_padded)
{
    if (type.rank > 1 || chance(g, 25))
        expand(g, &type, is_padded ? "b[$I]" : "b[$[R]");
    else if (chance(g, 30))
        emit(g, NULL, "window(b[$w : $i])[$w : %d]", type.shape[0]);
    else
        emit(g, NULL, "b[$w : %d]", type.shape[0]);
}

static bool write_read(struct generator *g, struct ir_type type)
{
    static const char *const elements[] = {"($T)b[$<R]", "($T)a[$<P][$<Q]", "($T)ids[$<S]"};
    if (type.rank == 0) {
        expand(g, &type, PICK(g, elements));
        return true;
    }
    bool reads_a = type.rank <= 2 && chance(g, type.rank == 2 ? 85 : 40);
    bool is_padded = chance(g, 30);
    expand(g, &type, is_padded ? "($T)pad(" : "($T)");
    if (reads_a)
        write_matrix_read(g, type);
    else
        write_row_read(g, type, is_padded);
    struct ir_type padding = ir_scalar(g->trial->tensors[reads_a ? TENSOR_A : TENSOR_B].dtype);
    if (is_padded)
        expand(g, &padding, chance(g, 70) ? ", $k)" : ", ($T)s)");
    return true;
}

static void write_leaf(struct generator *g, struct ir_type type)
{
    if (chance(g, 60) && (write_variable(g, type) || write_converted_variable(g, type)))
        return;
    static const char *const scalars[] = {"$k", "$k", "($T)$i", "($T)r"};
    static const char *const tiles[] = {"($T)(iota<$S>() * 37 - s)", "($T)$I", "broadcast<$S>($k)",
                                        "($T)((f32)iota<$S>() * r)"};
    if (chance(g, type.rank ? 60 : 15))
        write_read(g, type);
    else
        expand(g, &type, type.rank ? PICK(g, tiles) : PICK(g, scalars));
}

static bool write_lanewise(struct generator *g, struct ir_type type)
{
    static const struct rule {
        unsigned dtypes;
        const char *text; // $1 has any element type
    } rules[] = {
        {DTYPES_ARITHMETIC, "($0 + $b)"},
        {DTYPES_ARITHMETIC, "($b - $0)"},
        {DTYPES_ARITHMETIC, "($0 * $b)"},
        {DTYPES_ARITHMETIC, "($0 / $b)"},
        {DTYPES_ARITHMETIC, "($0 + $k)"},
        {DTYPES_ARITHMETIC, "($k * $0)"},
        {DTYPES_ARITHMETIC, "($0 / $k)"},
        {DTYPES_ARITHMETIC, "(-$0)"},
        {DTYPES_ARITHMETIC, "abs($0)"},
        {DTYPES_ARITHMETIC, "min($0, $b)"},
        {DTYPES_ARITHMETIC, "max($b, $0)"},
        {DTYPES_WHOLE, "($0 % $b)"},
        {DTYPES_WHOLE, "($0 % $k)"},
        {DTYPES_WHOLE, "($0 & $b)"},
        {DTYPES_WHOLE, "($0 | $b)"},
        {DTYPES_WHOLE, "($0 ^ $b)"},
        {DTYPES_WHOLE, "($0 << $b)"},
        {DTYPES_WHOLE, "($0 >> $b)"},
        {DTYPES_WHOLE, "($0 >> $k)"},
        {DTYPES_WHOLE, "(~$0)"},
        {DTYPES_INTEGER, "ceil_div($0, $b)"},
        {DTYPES_INTEGER, "($T)(popcount($0) + 64 * count_leading_zeros($b))"},
        {DTYPES_UNSIGNED, "mulhi($0, $b)"},
        {DTYPES_FLOAT, "floor($0)"},
        {DTYPES_FLOAT, "ceil($0)"},
        {DTYPES_FLOAT, "sqrt($0)"},
        {DTYPES_FLOAT, "fma($0, $b, $b)"},
        {DTYPES_FLOAT, "fmod($0, $b)"},
        {DTYPES_REAL, "(fmin($0, $b) + 0)"},
        {DTYPES_REAL, "(fmax($0, $b) + 0)"},
        {DTYPES_BOOL, "($0 && $b)"},
        {DTYPES_BOOL, "($0 || $b)"},
        {DTYPES_BOOL, "(!$0)"},
        {DTYPES_BOOL, "($1 < $1)"},
        {DTYPES_BOOL, "($1 >= $1)"},
        {DTYPES_BOOL, "($1 == $1)"},
        {DTYPES_BOOL, "($1 != $1)"},
        {DTYPES_BOOL, "($I < $J)"},
        {DTYPES_BOOL, "($I > $J)"},
        {DTYPES_BOOL, "($I <= $J)"},
        {DTYPES_ALL, "($c ? $0 : $0)"},
        {DTYPES_ALL, "($T)$1"},
        {DTYPES_REAL, "($T)convert<f16>($0, FE_UPWARD)"},
        {DTYPES_ALL, "($T)(wander($I, $J) + $I)"},
        {DTYPES_ALL, "($T)$1"},
    };
    const struct rule *rule = &PICK(g, rules);
    while (!dtype_in(type.dtype, rule->dtypes))
        rule = &PICK(g, rules);
    struct ir_type types[] = {type, ir_retype(type, any_dtype(g, DTYPES_ALL))};
    expand(g, types, rule->text);
    return true;
}

// The source is an integer, as the bits of a NaN are not fixed.
static bool write_reinterpretation(struct generator *g, struct ir_type type)
{
    if (!dtype_in(type.dtype, DTYPES_ANY_BITS))
        return false;
    struct ir_type types[] = {type, ir_retype(type, any_dtype(g, DTYPES_WHOLE))};
    int from = tg_dtype_bits(types[1].dtype), to = tg_dtype_bits(type.dtype);
    if (from == to) {
        expand(g, types, "bitcast<$T>($1)");
        return true;
    }
    int bits = type.rank ? type.shape[type.rank - 1] * to : 0;
    if (bits == 0 || bits % 8 || bits % from || ir_element_count(type) * to / from > MAX_LANES)
        return false;
    types[1].shape[type.rank - 1] = bits / from;
    expand(g, types, "unpack<$T>(pack($1))");
    return true;
}

static int any_divisor(struct generator *g, int number)
{
    int divisor = 1 + below(g, number < 24 ? number : 24);
    while (number % divisor)
        divisor--;
    return divisor;
}

static bool write_reshape(struct generator *g, struct ir_type type)
{
    if (type.rank == 0)
        return false;
    struct ir_type types[] = {type, ir_scalar(type.dtype)};
    types[1].rank = 1 + below(g, 3);
    int left = (int)ir_element_count(type);
    for (int k = 0; k < types[1].rank; k++) {
        types[1].shape[k] = k + 1 < types[1].rank ? any_divisor(g, left) : left;
        left /= types[1].shape[k];
    }
    expand(g, types, "reshape<$S>($1)");
    return true;
}

static bool write_permutation(struct generator *g, struct ir_type type)
{
    if (type.rank < 2)
        return false;
    struct ir_type source = type;
    bool rotates = type.rank == 3 && chance(g, 50);
    int moved = rotates ? 0 : type.rank - 2; // it comes from the last axis
    source.shape[type.rank - 1] = type.shape[moved];
    for (int k = moved; k + 1 < type.rank; k++)
        source.shape[k] = type.shape[k + 1];
    expand(g, &source, rotates ? "permute<2, 0, 1>($0)" : "transpose($0)");
    return true;
}

static bool write_slice(struct generator *g, struct ir_type type)
{
    struct ir_type source = type;
    int skipped = type.rank == 0 || (type.rank < 3 && chance(g, 20));
    source.rank += skipped;
    for (int k = 0; k < source.rank; k++)
        source.shape[k] = k < skipped ? 3 : type.shape[k - skipped] + below(g, 2) * any_extent(g);
    if (ir_element_count(source) > MAX_LANES)
        return false;
    expand(g, &source, "($0)");
    if (skipped)
        emit(g, NULL, "[%d]", below(g, 3));
    for (int k = 0; k < type.rank; k++) {
        int start = below(g, source.shape[k + skipped] - type.shape[k] + 1);
        emit(g, NULL, "[%d : %d]", start, type.shape[k]);
    }
    return true;
}

// Elements of a tile by run-time subscripts, which may lie anywhere.
static bool write_subscripts(struct generator *g, struct ir_type type)
{
    static const char *const rules[] = {"pad(($1)[$I], $k)", "pad(($1)[(i64)$I * $J], $k)",
                                        "pad(($2)[$I][$J & 0], $k)", "($1)[(u32)$I % 2]"};
    struct ir_type types[] = {type, row_of(type.dtype, 1 + any_extent(g)),
                              matrix_of(type.dtype, 3, 1 + below(g, 8))};
    if (risks(g))
        emit(g, types, "($1)[%s]", chance(g, 50) ? "$I + s" : "(i64)($I & 3) - (t & 1)");
    else if (type.rank == 2 && chance(g, 50))
        emit(g, types, "pad(($2)[$w : %d][$w : %d], $k)", type.shape[0], type.shape[1]);
    else if (type.rank == 1 && chance(g, 50))
        emit(g, types, "add_at($0, ($I & 255) %% %d)", type.shape[0]);
    else if (type.rank == 1 && chance(g, 50))
        expand(g, types, "set_from($0, t, $1)");
    else
        expand(g, types, PICK(g, rules));
    return true;
}

// A tap of a stencil.
static bool write_weighted_gather(struct generator *g, struct ir_type type)
{
    if (type.rank != 2)
        return false;
    struct ir_type rows = matrix_of(TG_I32, type.shape[0], 1);
    expand(g, &type, "($T)((f32)$0 + r * (f32)a[");
    expand(g, &rows, "$[P][");
    emit(g, NULL, "clamp($w + iota<1, %d>(), 0, Q - 1)])", type.shape[1]);
    return true;
}

static bool write_reordering(struct generator *g, struct ir_type type)
{
    static const char *const rules[] = {"flip($0", "sort($0", "($T)argsort($0",
                                        "($T)scan_affine($I, $J"};
    if (type.rank == 0 || ir_element_count(type) == 1 ||
        ir_element_count(type) > (g->trial->family == FAMILY_WIDE ? MAX_LANES : MAX_LANES / 8))
        return false;
    emit(g, &type, "%s, %d)", PICK(g, rules), below(g, type.rank));
    return true;
}

static bool write_concat(struct generator *g, struct ir_type type)
{
    int axis = type.rank ? below(g, type.rank) : 0, extent = type.shape[axis];
    if (extent < 2)
        return false;
    struct ir_type parts[] = {type, type};
    parts[0].shape[axis] = chance(g, 40) ? extent / 2 : 1 + below(g, extent - 1);
    parts[1].shape[axis] = extent - parts[0].shape[axis];
    emit(g, parts, "concat($0, $1, %d)", axis);
    return true;
}

static bool write_reduction(struct generator *g, struct ir_type type)
{
    static const struct rule {
        unsigned dtypes; // of the source
        const char *before, *after;
    } rules[] = {
        {DTYPES_INTEGER, "reduce_sum($0", ")"},
        {DTYPES_INTEGER, "reduce_prod($0 | ($T)1", ")"},
        {DTYPES_INTEGER, "reduce($0", ", exclusive_or, 0)"},
        {DTYPES_INTEGER, "span((i16)$0", ")"},
        {DTYPES_INTEGER, "best($0", ")"},
        {DTYPES_INTEGER, "reduce((int)$0 & 7", ", add_modulo, 0, 8 + (s & 7))"},
        {DTYPES_ARITHMETIC, "reduce_max($0", ")"},
        {DTYPES_ARITHMETIC, "reduce_min($0", ")"},
        {DTYPES_ARITHMETIC, "reduce_argmax($0", ")"},
        {DTYPES_ARITHMETIC, "reduce_argmin($0", ")"},
        {DTYPES_FLOAT, "reduce_sum(($T)(($I & 3) + 1)", ")"},
        {DTYPES_BOOL, "reduce_any($0", ")"},
        {DTYPES_BOOL, "reduce_all($0", ")"},
        {DTYPES_BOOL, "reduce_sum($0", ")"},
    };
    if (type.rank == 3)
        return false;
    const struct rule *rule = &PICK(g, rules);
    int axis = below(g, type.rank + 1);
    struct ir_type source = ir_scalar(any_dtype(g, rule->dtypes));
    source.rank = type.rank + 1;
    for (int k = 0; k < source.rank; k++)
        source.shape[k] = k == axis ? any_extent(g) : type.shape[k - (k > axis)];
    if (ir_element_count(source) > MAX_LANES)
        return false;
    expand(g, &type, type.rank ? "($T)reshape<$S>(" : "($T)(");
    emit(g, &source, "%s, %d%s)%s", rule->before, axis, rule->after, type.rank ? "" : "[0]");
    return true;
}

static bool write_scan(struct generator *g, struct ir_type type)
{
    if (type.rank == 0)
        return false;
    struct ir_type types[] = {type, ir_retype(type, any_dtype(g, DTYPES_INTEGER))};
    int axis = below(g, type.rank), kind = below(g, 3);
    if (kind == 0)
        emit(g, types, "($T)scan($1, %d, last_nonzero, 0)", axis);
    else
        emit(g, types, "($T)scan_sum(%s, %d)", kind == 1 ? "$1" : "(f32)($I & 63)", axis);
    return true;
}

static bool write_product(struct generator *g, struct ir_type type)
{
    static const tg_dtype floats[] = {TG_F16, TG_BF16,   TG_TF32,  TG_F32,
                                      TG_F64, TG_F8E4M3, TG_F8E5M2};
    if (type.rank < 2 || ir_element_count(type) > MAX_LANES / 2)
        return false;
    struct ir_type types[] = {type, ir_retype(type, TG_I32), ir_retype(type, TG_I32),
                              ir_retype(type, TG_I32)};
    types[1].shape[type.rank - 1] = types[2].shape[type.rank - 2] = any_extent(g);
    if (ir_element_count(types[1]) > MAX_LANES || ir_element_count(types[2]) > MAX_LANES)
        return false;
    if (chance(g, 35)) {
        types[1].dtype = chance(g, 50) ? TG_I8 : TG_U8;
        types[2].dtype = chance(g, 50) ? TG_I8 : TG_U8;
        expand(g, types, chance(g, 50) ? "($T)mma($1, $2)" : "($T)mma($1, $2, $3)");
        return true;
    }
    tg_dtype dtype = PICK(g, floats);
    const char *name = tg_dtype_name(dtype);
    emit(g, types, "($T)(mma((%s)($1 %% 4), (%s)($2 %% 4), (%s)($3 %% 64)) + 0)", name, name,
         dtype == TG_F64 ? "f64" : "f32");
    return true;
}

static bool write_scaled_product(struct generator *g, struct ir_type type)
{
    static const struct format {
        const char *elements, *scales;
        int run;
    } formats[] = {{"f8e4m3", "f8e8m0", 32},
                   {"f8e5m2", "f8e8m0", 32},
                   {"f4e2m1", "f8e8m0", 32},
                   {"f4e2m1", "f8e4m3", 16},
                   {"f8e4m3", "f8e4m3", 3}};
    if (type.rank != 2 || type.shape[0] > 16 || type.shape[1] > 16 || chance(g, 60))
        return false;
    const struct format *format = &PICK(g, formats);
    int rows = type.shape[0], columns = type.shape[1], runs = 1 + below(g, 3);
    struct ir_type types[] = {
        type,
        matrix_of(TG_I32, rows, runs * format->run),
        matrix_of(TG_I32, rows, runs),
        matrix_of(TG_I32, runs * format->run, columns),
        matrix_of(TG_I32, runs, columns),
    };
    emit(g, types,
         "($T)(mma_scaled((%s)($1 %% 4), (%s)(($2 & 3) + 1), (%s)($3 %% 4), (%s)(($4 & 3) + 1)) + "
         "0)",
         format->elements, format->scales, format->elements, format->scales);
    return true;
}

static bool write_call(struct generator *g, struct ir_type type)
{
    for (int i = 0; i < g->helper_count; i++) {
        if (ir_same_shape(g->helpers[i], type) && !g->assigns[i]) {
            struct ir_type types[] = {type, g->helpers[i]};
            emit(g, types, "($T)helper%d($1, " HELPER_ARGUMENTS ")", i);
            return true;
        }
    }
    return false;
}

void write_expression(struct generator *g, struct ir_type type)
{
    static bool (*const rules[])(struct generator *, struct ir_type) = {
        write_lanewise,
        write_lanewise,
        write_lanewise,
        write_lanewise,
        write_lanewise,
        write_lanewise,
        write_lanewise,
        write_lanewise,
        write_read,
        write_reshape,
        write_slice,
        write_permutation,
        write_reduction,
        write_concat,
        write_scan,
        write_reinterpretation,
        write_product,
        write_call,
        write_call,
        write_scaled_product,
        write_subscripts,
        write_reordering,
        write_weighted_gather,
    };
    bool is_leaf = g->depth <= 0 || chance(g, 15);
    g->depth--;
    if (is_leaf)
        write_leaf(g, type);
    for (bool is_written = is_leaf; !is_written;)
        is_written = PICK(g, rules)(g, type);
    g->depth++;
}
