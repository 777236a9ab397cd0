// Statements whose results back ends may round differently. They go to the tensor `near` alone.
#include "random/generator.h"

// One inexact op, on values of a moderate size, so that one bound holds for all.
void write_approximation(struct generator *g)
{
    static const char *const rules[] = {
        "exp(unit($0) * 8)",
        "exp2(unit($0) * 8)",
        "log(unit($0) + 1.5)",
        "log2(unit($0) + 1.5)",
        "sin(unit($0) * 8)",
        "cos(unit($0) * 8)",
        "tan(unit($0))",
        "sinh(unit($0) * 4)",
        "tanh(unit($0) * 4)",
        "erf(unit($0) * 3)",
        "rsqrt(unit($0) + 1.5)",
        "pow(unit($0) + 2, unit($b) * 3)",
        "atan2(unit($0), unit($b) + 2)",
        "reduce_sum(unit($0), 1)",
        "scan_sum(unit($0), 0)",
        "mma(unit($1), unit($2))",
        "mma((f16)unit($1), (f16)unit($2), unit($0))",
        "mma((bf16)unit($1), (bf16)unit($2))",
    };
    const int *piece = g->trial->piece;
    int inner = any_extent(g);
    struct ir_type types[] = {matrix_of(TG_F32, piece[0], piece[1]),
                              matrix_of(TG_F32, piece[0], inner),
                              matrix_of(TG_F32, inner, piece[1])};
    g->depth = 0;
    emit(g, types, "    near[m : %d][n : %d] = %s;\n", piece[0], piece[1], PICK(g, rules));
}

// A softmax over the rounds of a loop, as attention has it, with the scale in several places.
static void write_running_softmax(struct generator *g, const struct ir_type *tile)
{
    static const char *const limits[] = {"Q", "min(m + 8, Q)", "R", "20"};
    static const char *const scores[] = {" ? x * r : -INFINITY",    " ? r * x : -INFINITY",
                                         " ? x * 0.25 : -INFINITY", " ? x * r : -2",
                                         " ? x / 4 : -INFINITY",    " ? x * r + 1 : x"};
    int rows = tile->shape[0], columns = tile->shape[1], counter = g->names_taken++;
    emit(g, tile, "    f32 top[%d][1] = %s, total[%d][1] = 0, sum$D = 0;\n", rows,
         chance(g, 70) ? "-INFINITY" : "-1", rows);
    emit(g, NULL, "    for (int v%d = 0; v%d < %s; v%d += %d) {\n", counter, counter,
         PICK(g, limits), counter, columns);
    emit(g, NULL, "        auto x = unit((f32)a[m : %d][v%d : %d]) * 2;\n", rows, counter, columns);
    bool scales_last = chance(g, 20);
    expand(g, NULL, "        auto score = (");
    write_mask(g, *tile, counter);
    emit(g, NULL, "%s)%s;\n", scales_last ? " ? x : -INFINITY" : PICK(g, scores),
         scales_last ? " * r" : "");
    expand(g, NULL,
           "        auto peak = max(top, reduce_max(score, 1));\n"
           "        auto weight = exp(score - peak);\n"
           "        auto fade = exp(top - peak);\n"
           "        total = total * fade + reduce_sum(weight, 1);\n"
           "        top = peak;\n");
    emit(g, NULL, "        sum = mma(weight, (f32)(iota<%d, %d>() %% 3), sum * fade);\n    }\n",
         columns, columns);
}

void write_fast_body(struct generator *g)
{
    static const char *const running[] = {"sum / total", "sum / total", "top + log(total)",
                                          "sum + top"};
    static const char *const direct[] = {
        "exp(x * r)",
        "exp(x * r - reduce_max(x * r, 1))",
        "exp(x * r - reduce_min(x * r, 0))",
        "exp(max(x * r, 0.5) - x * 2)",
        "exp(x * -1.5 - reduce_max(x * -1.5, 1))",
        "exp((x - reduce_max(x, 1)) * r) + x * r",
        "exp(x < 0 ? x * r : -INFINITY)",
        "exp(x < 0 ? x * r : 1)",
        "reduce_max(x * r, 1) + exp(r)",
        "x / (1 + exp(-x))",
    };
    struct ir_type tile = matrix_of(TG_F32, g->trial->piece[0], g->trial->piece[1]);
    bool runs = chance(g, 60);
    g->depth = 0;
    if (runs)
        write_running_softmax(g, &tile);
    else
        expand(g, &tile, "    auto x = unit($0) * 2;\n");
    emit(g, NULL, "    near[m : %d][n : %d] = %s;\n", tile.shape[0], tile.shape[1],
         runs ? PICK(g, running) : PICK(g, direct));
}
