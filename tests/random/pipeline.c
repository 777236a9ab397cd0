// Draws a kernel of large matrix products in loops, which GPU back ends stage and overlap.
//
// Inputs are integers from -2 to 2, and every sum stays exact in f32.
#include "random/generator.h"

#include <string.h>

enum { ALIGNED_STEP = 16 }; // in elements of any type

struct pipeline {
    struct generator *g;
    int rows, columns, depth, keys; // of the tiles; keys is the depth of a product of a product
    enum { ANY_ROUNDS, ONE_PRODUCT, NO_PRODUCT } kind; // the last two have routes of their own
    bool is_transposed[2], is_batched;
    const char *operand, *sum; // types
    bool adds_tiles;           // to `bins`, which then holds floats
};

static void write_start_of(struct pipeline *p, const char *start)
{
    struct generator *g = p->g;
    emit(g, NULL, "%s", start);
    if (chance(g, 10))
        emit(g, NULL, chance(g, 50) ? " + %d" : " - %d",
             chance(g, 50) ? ALIGNED_STEP : 1 << below(g, 4));
    else if (chance(g, 4))
        emit(g, NULL, " + ids[3] * %d", ALIGNED_STEP);
}

// Of which some are repeated, or outside the tensor.
static void write_gathered_rows(struct pipeline *p, const char *start, int count)
{
    emit(p->g, NULL, "%s + iota<%d>()", start, count);
    if (chance(p->g, 50))
        emit(p->g, NULL, " + ids[(%s + iota<%d>()) & 3]", start, count);
    else
        emit(p->g, NULL, " / 8 * 16 %% 40 + iota<%d>() %% 8", count);
}

// Input `k` as a tile of [first : rows][second : columns].
static void write_section(struct pipeline *p, int k, const char *first, int rows,
                          const char *second, int columns)
{
    static const char *const batches[] = {"[s & 1]", "[s & 1]", "[ids[0] & 1]", "[ids[0] + 1]"};
    struct generator *g = p->g;
    bool is_transposed = p->is_transposed[k], is_gathered = chance(g, 10);
    bool is_padded = is_gathered || chance(g, 3);
    int batch = p->is_batched ? below(g, COUNT_OF(batches)) : -1;
    g->trial->may_fail |= batch == COUNT_OF(batches) - 1;
    const char *by_batch = batch < 0 ? "" : batches[batch];
    if (batch == 0 && g->trial->segmented_axis >= 0) // as experts pick their weights
        by_batch = "[g & 1]";
    emit(g, NULL, "(%s)%s(%s%c%s[", p->operand, is_transposed ? "transpose" : "",
         is_padded ? "pad(" : "", "ab"[k], by_batch);
    if (is_gathered) {
        write_gathered_rows(p, is_transposed ? second : first, is_transposed ? columns : rows);
        emit(g, NULL, "][");
    } else {
        write_start_of(p, is_transposed ? second : first);
        emit(g, NULL, " : %d][", is_transposed ? columns : rows);
    }
    write_start_of(p, is_transposed ? first : second);
    emit(g, NULL, " : %d]%s)", is_transposed ? rows : columns,
         !is_padded                     ? ""
         : is_gathered && chance(g, 85) ? ", 0)"
                                        : ", 1)");
}

// Fills $A and $B with operands at k, $Q and $K with those of a score, $V with what follows it,
// $F with $B at 0, $H with half of $B's columns, and $C and $R with a column and a row beside the
// operands; some are computed from their sections. $T and $S are types; $M, $N, $D and $J extents.
static void write_rule(struct pipeline *p, const char *rule)
{
    static const char holes[] = "ABQKVFHCR";
    const struct {
        int input;
        const char *first, *second;
        int rows, columns;
    } sections[] = {{0, "m", "k", p->rows, p->depth},
                    {1, "k", "n", p->depth, p->columns},
                    {0, "m", "0", p->rows, p->depth},
                    {1, "0", "k", p->depth, p->keys},
                    {1, "k", "n", p->keys, p->columns},
                    {1, "0", "n", p->depth, p->columns},
                    {1, "k", "n", p->depth, p->columns / 2},
                    {0, "m", "k", p->rows, 1},
                    {1, "k", "n", 1, p->columns}};
    struct generator *g = p->g;
    for (; *rule; rule++) {
        if (*rule != '$') {
            buffer_byte(g->text, (uint8_t)*rule);
        } else if (*++rule == 'T' || *rule == 'S') {
            emit(g, NULL, "%s", *rule == 'T' ? p->operand : p->sum);
        } else if (strchr("MNDJ", *rule)) {
            const int extents[] = {p->rows, p->columns, p->depth, p->keys};
            emit(g, NULL, "%d", extents[strcspn("MNDJ", (char[]){*rule, 0})]);
        } else {
            int i = (int)(strchr(holes, *rule) - holes);
            bool is_computed = chance(g, 10);
            if (is_computed)
                emit(g, NULL, "(%s)abs((f32)", p->operand);
            write_section(p, sections[i].input, sections[i].first, sections[i].rows,
                          sections[i].second, sections[i].columns);
            if (is_computed)
                emit(g, NULL, ")");
        }
    }
}

static void write_round(struct pipeline *p)
{
    static const char *const others[] = {
        "other = mma($A, $B, other);",
        "sum += mma($A, $B);",
        "sum = mma($A, $B, sum - 1);",
        "sum = mma(query, $B, sum);",
        "sum = mma($A, fixed, sum);",
        "{ auto x = $A; sum = mma(x, $B, sum); other = mma(x, $B, other); }",
        "{ auto x = $A; auto y = $B; other = mma(x, y, other); sum = mma(x, y, sum); }",
        "{ auto x = $A; sum = mma(x, $B, sum); top += reduce_sum(($S)x, 1); }",
        "{ auto y = $B; if (k != $D) sum = mma($A, y, sum); }",
        "{ auto y = $B; for (int i = 0; i < s; i++) sum = mma($A, y, sum); }",
        "{ auto y = $B; sum = mma($A, before, sum); before = y; }",
        "{ auto x = mma($A, $B); auto y = mma($A, $B); other = max(x, y); sum += x; }",
        "sum += transpose(mma(transpose($B), transpose($A)));",
        "sum += reshape<$M, $N>(mma(reshape<2, $M / 2, $D>($A), broadcast<2, $D, $N>($B)));",
        "{ auto x = $A; sum = mma(($T)((f32)x * 2), $B, sum); other = mma($A, $B, other); }",
        "{ auto x = sum; sum = mma($A, $B, other); other = x; }",
        "sum = mma($A, $B, mma($A, $B, sum));",
        "sum += mma($A, $B) * ($S)$C + ($S)$R;",
        "sum = mma($A, ($T)((f16)$B * (f16)$R - 1), sum);",
        "sum = mma(($T)((bf16)$A * 2 + (bf16)$C), $B, sum);",
        "sum = mma($A, ($T)((bf16)unpack<i4>((u8)((int)$H * 17)) * (bf16)$R), sum);",
        ("{ auto x = ($T)min(max(mma(transpose($K), transpose(query)), 0), 2); "
         "sum = mma(transpose(x), $V, sum); }"),
        ("{ auto x = min(max(mma(query, $K), 0), 2); sum = mma(($T)x, $V, sum); "
         "other = mma(($T)(x * min(max(mma($Q, $K), -1), 1)), $V, other); }"),
        ("{ auto v = $V; auto x = ($T)min(max(mma(query, $K), 0), 2); sum = mma(x, v, sum); "
         "auto y = ($T)min(max(mma($Q, $K), -1), 1); other = mma(y, v, other); "
         "sum += transpose(mma(transpose(v), transpose(y))); }"),
        "z[m : $M][n : $N] = (Z)(mma($A, $B) + 1);",
        "top = max(top, reduce_max(sum, 1));",
        "near[m : $M][n : $N] += (f32)sum;",
        "sum = mma(($T)min(max(mma(query, $K), 0), 2), $V, sum);",
        ("{ auto score = mma($Q, $K); top = max(top, reduce_max(score, 1)); "
         "sum = mma(($T)(score == top), $V, sum); }"),
        ("{ auto score = (f32)mma(query, $K); "
         "score = m + iota<$M, 1>() >= k + iota<1, $J>() ? score : -9; "
         "auto weight = floor(exp2(max(score - reduce_max(score, 1), -3) + 1) + 0.25); "
         "top += ($S)reduce_sum(weight, 1); sum = mma(($T)weight, $V, sum - 1); }"),
        ("{ auto score = mma(query, $K); "
         "auto weight = floor(exp2((f32)min(max(score, -3), 1)) + 0.25); "
         "sum = mma(($T)weight, $V, sum); }"),
    };
    static const char *const conditions[] = {"if (k != $D) ",
                                             "if (k < m) ",
                                             "if (m == $M && k > 0) return; ",
                                             "if (ids[1] > 0) ",
                                             "if (k == 2 * $D) continue; ",
                                             "if ((int)reduce_max(top, 0) > 9) break; "};
    struct generator *g = p->g;
    expand(g, NULL, "        ");
    write_rule(p, p->kind == ANY_ROUNDS && chance(g, 12) ? PICK(g, conditions) : "");
    write_rule(p, p->kind == NO_PRODUCT
                      ? "top += reduce_sum(($S)$A * ($S)transpose(reduce_max(($S)$K, 1)), 1);"
                  : p->kind == ONE_PRODUCT || chance(g, 35) ? "sum = mma($A, $B, sum);"
                                                            : PICK(g, others));
    expand(g, NULL, "\n");
}

static void write_loop(struct pipeline *p)
{
    static const char *const heads[] = {
        "for (int k = 0; k < t; k += $D)",
        "for (int k = 0; k < t; k += $D)",
        "for (int k = 0; k < t; k += $D)",
        "for (int k = 0; k < min(m + $M, t); k += $D)",
        "for (int k = 0; k < min(n + $N, t); k += $D)",
        "for (int k = 0; k < 3 * $D; k += $D)",
        "for (int k = n; k < t; k += $D)",
        "for (int k = 0; k * k < t * t; k += $D)",
        "for (int k = t / $D * $D; k >= 0; k -= $D)",
        "for (int k = 0; k < (ids[2] + 2) * $D; k += $D)",
        "for (int k = 0; k < (int)reduce_sum(abs(ids[0 : 4]), 0) * $D / 2; k += $D)",
        "for (int j = 0; j < s; j++) for (int k = j * $D; k < t; k += $D)",
        "if (m > 0) for (int k = 0; k < t; k += $D)",
        "for (int k = 0; k < 1; k++)",
    };
    expand(p->g, NULL, "    ");
    write_rule(p, PICK(p->g, heads));
    expand(p->g, NULL, " {\n");
    for (int count = p->kind != ANY_ROUNDS || chance(p->g, 45) ? 1 : 2 + below(p->g, 2); count > 0;
         count--)
        write_round(p);
    expand(p->g, NULL, "    }\n");
}

static void write_hints(struct generator *g)
{
    static const int warps[] = {1, 2, 4, 4, 4, 8, 8, 8, 16}, stages[] = {1, 2, 2, 2, 2, 3, 3, 5};
    static const char *const orders[] = {"[[persistent]] ", "[[persistent, band(2)]] ",
                                         "[[persistent, band(4)]] ", "[[persistent, band(3)]] "};
    if (chance(g, 30))
        emit(g, NULL, "[[warps(%d)]] ", PICK(g, warps));
    if (chance(g, 60))
        emit(g, NULL, "[[stages(%d)]] ", PICK(g, stages));
    if (chance(g, 10))
        emit(g, NULL, "[[occupancy(%d)]] ", 1 + below(g, 3));
    emit(g, NULL, "%s", chance(g, 45) ? PICK(g, orders) : "");
    expand(g, NULL, chance(g, 25) ? "[[fast_math]] " : "");
}

static void write_kernel(struct pipeline *p)
{
    static const char *const endings[] = {
        "z[m : $M][n : $N] = (Z)(sum + other + top + 1);",
        "z[m : $M][n : $N] = (Z)(sum + other + top + 1);",
        "z[m : $M][n : $N] = (Z)(sum + top + 1 + ($S)z[m : $M][n : $N]); near[m : $M][n : $N] += "
        "(f32)other;",
        "z[m : $M][n : $N] = (Z)(sum + 1); near[m : $M][n : $N] = (f32)(other + top + 1);",
        "z[m : $M][n : $N] = (Z)(sum - reduce_max(sum, 0) + other + top + 1);",
        "z[m : $M][n : $N] = (Z)(sum + top + 1); atomic_add(bins[0 : $N], "
        "(int)reshape<$N>(reduce_max(other, 0)));",
    };
    static const char *const additions[] = {
        "z[m : $M][n : $N] = (Z)(sum + other + top + 1); "
        "bins[m : $M][0 : $N] += (W)min(max(sum, -9), 9);",
        "z[m : $M][n : $N] = (Z)(other + top + 1); where (iota<$M, 1>() % 3 != s) "
        "bins[m : $M][0 : $N] += (W)min(max(sum, -9), 9);",
    };
    struct generator *g = p->g;
    const struct layout *tensors = g->trial->tensors;
    const char *batch = p->is_batched ? "[2]" : "";
    emit(g, NULL, "#define Z %s\n", tg_dtype_name(tensors[TENSOR_Z].dtype));
    emit(g, NULL, "#define W %s\n", tg_dtype_name(tensors[TENSOR_BINS].dtype));
    write_hints(g);
    expand(g, NULL, "kernel void trial(");
    for (int role = 0; role < TENSOR_BINS; role++) {
        emit(g, NULL, "mut %s %s[M][N] at ", tg_dtype_name(tensors[role].dtype),
             tensors[role].name);
        write_cuts(g);
        expand(g, NULL, ", ");
    }
    emit(g, NULL, "atomic W bins[L]");
    write_rule(p, p->adds_tiles ? "[$N], " : ", ");
    emit(g, NULL, "atomic int claims[C][D], const %s a%s[P][Q], const %s b%s[R][U], ",
         tg_dtype_name(tensors[TENSOR_A].dtype), batch, tg_dtype_name(tensors[TENSOR_B].dtype),
         batch);
    emit(g, NULL, "const int ids[4], const %s offsets[E], int s, int t, f32 r) {\n",
         tg_dtype_name(tensors[TENSOR_OFFSETS].dtype));
    write_own_mark(g);
    write_rule(p, "    $S sum[$M][$N] = 0, other[$M][$N] = 0, top[$M][1] = 0;\n"
                  "    auto query = $Q;\n    auto fixed = $F;\n"
                  "    auto before = fixed;\n");
    for (int count = chance(g, 75) ? 1 : 2; count > 0; count--)
        write_loop(p);
    expand(g, NULL, "    ");
    write_rule(p, p->adds_tiles ? PICK(g, additions) : PICK(g, endings));
    expand(g, NULL, "\n}\n");
}

// Up to `most` tiles, the last of which may be cut short.
static int64_t extent_for(struct generator *g, int tile, int most)
{
    int64_t extent = (int64_t)tile * (1 + below(g, most));
    return chance(g, 50) ? extent
                         : extent - (chance(g, 60) ? below(g, tile) & -16 : below(g, tile));
}

static void choose_tensors(struct pipeline *p, tg_dtype operand)
{
    static const tg_dtype stored[] = {TG_I8, TG_U8, TG_F8E4M3, TG_F16, TG_F32};
    static const tg_dtype results[] = {TG_F16, TG_BF16, TG_F32, TG_I32};
    struct generator *g = p->g;
    struct layout *tensors = g->trial->tensors;
    int64_t rows = extent_for(g, p->rows, 4), columns = extent_for(g, p->columns, 3);
    int64_t depth = extent_for(g, p->depth, chance(g, 30) ? 10 : 4);
    const int64_t inputs[2][2] = {{rows, depth}, {depth, columns}};
    for (int role = 0; role < TENSOR_COUNT; role++) {
        tensors[role].dtype = TG_I32;
        tensors[role].shape = role < TENSOR_BINS ? TG_SHAPE(rows, columns) : TG_SHAPE(4);
    }
    for (int k = 0; k < 2; k++) {
        int64_t first = inputs[k][p->is_transposed[k]], second = inputs[k][!p->is_transposed[k]];
        tensors[TENSOR_A + k].dtype = chance(g, 85) ? operand : PICK(g, stored);
        tensors[TENSOR_A + k].shape =
            p->is_batched ? TG_SHAPE(2, first, second) : TG_SHAPE(first, second);
    }
    tensors[TENSOR_Z].dtype = PICK(g, results);
    tensors[TENSOR_NEAR].dtype = TG_F32;
    tensors[TENSOR_TRACE].dtype = TG_U32;
    tensors[TENSOR_BINS].shape = p->adds_tiles ? TG_SHAPE(rows, p->columns) : TG_SHAPE(p->columns);
    if (p->adds_tiles)
        tensors[TENSOR_BINS].dtype = results[below(g, 3)];
    choose_segments(g);
    g->trial->s = below(g, 3);
    g->trial->t = chance(g, 5) ? 0 : (int32_t)depth;
}

void write_pipeline(struct generator *g)
{
    static const tg_dtype operands[] = {TG_F16, TG_F16,    TG_F16,    TG_BF16, TG_BF16, TG_TF32,
                                        TG_I8,  TG_F8E4M3, TG_F8E5M2, TG_F32,  TG_F64};
    static const int rows[] = {8, 16, 32, 48, 64, 64, 64, 96, 128, 128, 128, 160, 192, 256};
    static const int columns[] = {8, 16, 32, 40, 64, 64, 96, 128, 128, 160, 192, 256};
    static const int depths[] = {16, 24, 32, 32, 64, 64, 64, 96, 128};
    static const int deep[] = {160, 192, 256, 512};
    tg_dtype operand = PICK(g, operands);
    struct pipeline p = {g, .operand = tg_dtype_name(operand),
                         .sum = operand == TG_I8    ? "int"
                                : operand == TG_F64 ? "f64"
                                                    : "f32"};
    g->trial->piece[0] = p.rows = PICK(g, rows);
    do
        g->trial->piece[1] = p.columns = PICK(g, columns);
    while (p.rows * p.columns > 128 * 256);
    p.depth = PICK(g, depths);
    p.keys = PICK(g, depths);
    p.kind = chance(g, 65) ? ANY_ROUNDS : chance(g, 60) ? ONE_PRODUCT : NO_PRODUCT;
    if (p.kind == ONE_PRODUCT && chance(g, 25))
        p.depth = PICK(g, deep);
    if (p.kind == NO_PRODUCT) {
        g->trial->piece[0] = p.rows = 2 << below(g, 5);
        g->trial->piece[1] = p.columns = 8;
        p.depth = 128 << below(g, 3);
        p.keys = 1;
    }
    p.is_transposed[0] = chance(g, 25);
    p.is_transposed[1] = chance(g, 50);
    p.is_batched = chance(g, 25);
    p.adds_tiles = chance(g, 20);
    choose_tensors(&p, operand);
    write_kernel(&p);
}
