// Integer expressions of the kinds that the range analysis reasons about, and subscripts of them.
#include "random/generator.h"

static void write_scalar_leaf(struct generator *g)
{
    static const char *const names[] = {"m", "m", "n", "s", "s", "t", "P", "Q", "R"};
    static const char *const extremes[] = {"INT_MAX", "INT_MIN",    "(-2000000000)", "(-1)",
                                           "65536",   "1073741824", "2147483640",    "256"};
    static const char *const segments[] = {
        "g", "g", "(int)offsets[g]", "(int)offsets[g + 1]", "extent(z, 0)", "extent(z, 1)"};
    int kind = below(g, 10);
    bool sees_segments = g->trial->segmented_axis >= 0 && !g->in_helper && !g->in_signature;
    if ((kind < 4 || (g->is_about_indices && chance(g, 30))) &&
        write_variable(g, ir_scalar(TG_I32)))
        return;
    if (kind == 4 && g->has_requirements && !g->in_signature)
        write_measure(g);
    else if (kind == 5 && sees_segments)
        expand(g, NULL, PICK(g, segments));
    else if (kind < 7)
        expand(g, NULL, PICK(g, names));
    else if (kind < 9)
        emit(g, NULL, "%d", below(g, 9));
    else
        expand(g, NULL, PICK(g, extremes));
}

static void write_leaf(struct generator *g, struct ir_type shape)
{
    if (shape.rank == 0)
        write_scalar_leaf(g);
    else if (chance(g, 70) || !write_variable(g, shape))
        expand(g, &shape, "iota<$S>()");
}

// The language defines each of these, though some depend on subnormals or on the last bit.
static const char *any_by_floats(struct generator *g)
{
    static const char *const rules[] = {
        "(int)((f32)$I * r)",
        "(int)floor((f64)$I / 3 + r)",
        "(int)(f16)((f32)$I * r)",
        "(int)(f8e4m3)((f32)$I + r)",
        "(int)fmod((f32)$I, 7)",
        "(int)sqrt((f32)$I)",
        "(int)fmax(fmin((f32)$I * r, 9), -1)",
        "(int)((f32)$I * r > 0)",
        "(int)((f32)$I * 1e-30f * 1e-10f != 0)",
        "(int)((f64)$I * 1e-300 * 1e-20 > 0)",
        "(int)(float_bits((f32)$I / r) >> 28)",
        "(int)(float_bits((f32)$I / 3) & 3)",
        "(int)(float_bits((f64)$I * 0.1) & 3)",
        "(int)isnan((f32)$I * r)",
        "(int)signbit(bitcast<f32>($I & ~0x40000000))", // never a NaN
        "(int)(bitcast<f32>($I) > 0)",
    };
    return PICK(g, rules);
}

void write_nan_bit(struct generator *g, struct ir_type shape)
{
    static const char *const nans[] = {
        "(f32)$I * INFINITY * 0",
        "(f32)$I * INFINITY - (f32)$I * INFINITY",
        "sqrt(-1 - abs((f32)$I))",
        "(f32)$I * 0 / (r * 0)",
        "abs(bitcast<f32>($I & 255 | 0x7f800001))",
        "-bitcast<f32>($I & 255 | 0x7f800001)",
        "bitcast<f32>($I | 0x7f800001) + r",
        "max(bitcast<f32>($I | 0x7f800001), r)",
        "(f32)(bf16)bitcast<f32>($I | 0x7f800001)",
        "(f32)((f64)$I * INFINITY * 0)",
    };
    static const char *const bits[] = {"31", "31", "22", "22", "0"};
    g->depth = 0;
    shape = ir_retype(shape, TG_I32);
    emit(g, &shape, "((bitcast<u32>(%s) >> %s & 1) == %d)", PICK(g, nans), PICK(g, bits),
         below(g, 2));
}

void write_integers(struct generator *g, struct ir_type shape)
{
    static const char *const rules[] = {
        "($I + $J)",
        "($J + $I)",
        "($I + 1)",
        "($I - $J)",
        "($J - $I)",
        "($I * $J)",
        "($I * 4)",
        "($I / $J)",
        "($I / 2)",
        "($I % $J)",
        "($I % 3)",
        "($I & $J)",
        "($I | $J)",
        "($I ^ $J)",
        "($I << $J)",
        "($I >> $J)",
        "($I >> 1)",
        "($I - 1)",
        "($I * 3)",
        "($I * -2)",
        "($I << 2)",
        "($I & 7)",
        "($I & -4)",
        "($I % 4)",
        "min($I, 5)",
        "max($I, 0)",
        "(-$I)",
        "(~$I)",
        "abs($I)",
        "min($I, $J)",
        "max($I, $J)",
        "ceil_div($I, $J)",
        "($I < $J ? $J : $I)",
        "($J == $J ? $I : $I)",
        "(int)(u8)$I",
        "(int)(i8)$I",
        "(int)((u32)$I / (u32)$J)",
        "(int)min((u32)$I, (u32)$J)",
        "(int)((i64)$I * (i64)$J >> 8)",
        "(int)((u64)$I >> 33)",
        "ids[$[S]", // from here on, they may read memory
        "$0",
    };
    shape = ir_retype(shape, TG_I32);
    if (g->depth <= 0 || chance(g, 35)) {
        write_leaf(g, shape);
        return;
    }
    g->depth--;
    expand(g, &shape,
           g->indexes_by_floats && chance(g, 30)
               ? any_by_floats(g)
               : rules[below(g, COUNT_OF(rules) - (g->in_signature ? 2 : 0))]);
    g->depth++;
}

void write_start(struct generator *g)
{
    static const char *const starts[] = {
        "0", "0", "m", "n", "m - 1", "n + 2", "s", "$i", "$i", "$i % 8", "($i & 1) * 16", "-2",
    };
    expand(g, NULL, PICK(g, starts));
}

void write_index(struct generator *g, struct ir_type shape, char extent)
{
    // In these, # is the extent. The safe ones fail only if that is 0.
    static const char *const safe[] = {
        "(int)((u32)$I % (u32)#)", "min(max($I, 0), # - 1)", "max(min($I, # - 1), 0)",
        "($I % # + #) % #",        "($I & 255) % #",         "(u32)$I % (u32)#",
        "(i64)(u16)$I % (i64)#",   "# - 1 - ($I & 15) % #",
    };
    static const char *const risky[] = {
        "$I",
        "$I",
        "$I % #",
        "abs($I) % #",
        "$I & 7",
        "min($I, # - 1)",
        "max($I, 0)",
        "(u8)$I",
        "(i64)$I * 65536",
        "min(max($I, 0), #)",
        "(u64)$I",
        "$I % (# + 1)",
    };
    const char *rule = risks(g) ? PICK(g, risky) : PICK(g, safe);
    char text[64] = {0};
    for (int i = 0; rule[i]; i++)
        text[i] = (char)(rule[i] == '#' ? extent : rule[i]);
    expand(g, &shape, text);
}

void write_mask(struct generator *g, struct ir_type matrix, int counter)
{
    // In these, # is the counter, $1 counts the rows from some start, and $2 the columns from 0.
    static const char *const rules[] = {
        "$1 >= # + $2",      "$1 >= # + $2",      "# + $2 <= $1",      "$1 > # + $2",
        "$1 < # + $2",       "# + $2 < R",        "# + $2 < $i",       "# + $2 >= $i",
        "$1 - (# + $2) < 6", "$1 - (# + $2) < s", "# + $2 > $1 - t",   "$1 != # + $2",
        "$1 >= # * 2 + $2",  "$1 >= $2 - #",      "(u32)(# + $2) < 9", "$1 + Q - P >= # + $2",
    };
    static const char *const starts[] = {"m", "m", "m", "m + s", "$i", "INT_MAX - 3"};
    for (int left = 1 + below(g, 2); left > 0; left--) {
        struct buffer text = {0};
        for (const char *rule = PICK(g, rules); *rule; rule++) {
            if (rule[0] != '$' || rule[1] == 'i')
                buffer_byte(&text, (uint8_t)*rule);
            else if (*++rule == '1')
                buffer_print(&text, "(%s + iota<%d, 1>())", PICK(g, starts), matrix.shape[0]);
            else
                buffer_print(&text, "iota<1, %d>()", matrix.shape[1]);
        }
        expand_with(g, NULL, buffer_text(&text), counter);
        buffer_release(&text);
        expand(g, NULL, left == 1 ? "" : chance(g, 80) ? " && " : " || ");
    }
}
