// Requirements, and the helpers that they call. A few of those touch memory, and must be refused.
#include "random/generator.h"

#define MEASURES "int m, int n, int s, int t, f32 r, int P, int Q, int R"

static void write_effect(struct generator *g)
{
    static const char *const effects[] = {
        "mark[0][0] = -1;",
        "mark[M - 1 : 2][0 : 3] += 1;",
        "window(mark[0 : s][0 : 9])[0 : 2][0 : 2] = -1;",
        "if (t != 7) mark[0][0] = -1;",
        "for (int k = 0; k < M; k++) mark[k][0] = -1;",
        "int seen = mark[0][0];",
        "atomic_add(mark[0][0], 1);",
        "bins[0 : 4] += 1;",
    };
    emit(g, NULL, "int meddle(mut int mark[M][N], auto bins, int s, int t) { %s return 1; }\n",
         PICK(g, effects));
}

void write_signature_helpers(struct generator *g)
{
    g->has_requirements = chance(g, 25);
    g->trial->must_be_refused = g->has_requirements && chance(g, 6);
    if (g->trial->must_be_refused)
        write_effect(g);
    if (!g->has_requirements)
        return;
    g->in_signature = true;
    g->depth = 2;
    expand(g, NULL, "int measure(" MEASURES ") { return $i; }\n");
    g->in_signature = false;
}

// Most hold, and tell the compiler something that it may use.
void write_requirements(struct generator *g)
{
    static const char *const true_ones[] = {"(# ^ # + 1) != 0", "# * # % 4 != 2", "# < 5 || # > 4"};
    static const char *const risky[] = {"# >= 0", "# < R", "# != s", "# <= t", "(u32)# < 40"};
    if (!g->has_requirements)
        return;
    const char *call = chance(g, 30) ? "measure(program_id(0), 1, s, t, r, P, Q, R)"
                                     : "measure(0, 1, s, t, r, P, Q, R)";
    expand(g, NULL, "requires(");
    for (const char *c = risks(g) ? PICK(g, risky) : PICK(g, true_ones); *c; c++)
        expand(g, NULL, *c == '#' ? call : (char[]){*c, '\0'});
    int32_t s = g->trial->s;
    if (s >= 0 && s < 4)
        emit(g, NULL, ", s >= %d && s <= %d", s - below(g, 2), s + below(g, 2));
    expand(g, NULL, g->trial->must_be_refused ? ", meddle(mark, bins, s, t) > 0) " : ") ");
}

void write_measure(struct generator *g)
{
    expand(g, NULL, "measure(0, 1, s, t, r, P, Q, R)");
}
