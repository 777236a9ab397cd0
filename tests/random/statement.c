// Random statements. Each takes one line, but for a block, so that lines can be taken away.
//
// Each `write_*` rule that returns a bool writes nothing and returns false if it cannot stand here.
#include "random/generator.h"

enum { MAX_NESTING = 3, MAX_LOOPS = 2 };

void begin_line(struct generator *g)
{
    buffer_print(g->text, "%*s", 4 * (g->nesting + 1), "");
    g->depth = 1 + below(g, 2);
}

int declare(struct generator *g, struct ir_type type, bool is_constant)
{
    if (g->variable_count < MAX_VARIABLES)
        g->variables[g->variable_count++] = (struct variable){g->names_taken, type, is_constant};
    return g->names_taken++;
}

int write_variable_of(struct generator *g, struct ir_type type, const char *value)
{
    begin_line(g);
    emit(g, &type, chance(g, 50) ? "auto v%d = " : "$T v%d$D = ", g->names_taken);
    expand(g, &type, value);
    expand(g, NULL, ";\n");
    return declare(g, type, false);
}

// Adds a variable's bits to rows of the trace that are its alone.
static void write_trace(struct generator *g, const struct variable *variable)
{
    struct ir_type type = variable->type;
    int rows = type.rank == 2 ? type.shape[0] : 1;
    int columns = type.rank ? type.shape[type.rank - 1] : 1;
    begin_line(g);
    emit(g, NULL, "trace[row][column][%d : %d][0 : %d] %s %s_bits(v%d);\n", g->trace_rows, rows,
         columns, g->loops ? "+=" : "=", dtype_is_float(type.dtype) ? "float" : "integer",
         variable->number);
    g->trace_rows += rows;
    if (columns > g->trace_columns)
        g->trace_columns = columns;
}

// Ends the scope that began with that many variables. Most of them are traced; the rest may be
// dead.
static void end_scope(struct generator *g, int variable_count)
{
    for (int i = variable_count; i < g->variable_count && !g->in_helper; i++)
        if (!g->variables[i].is_constant && chance(g, 85))
            write_trace(g, &g->variables[i]);
    g->variable_count = variable_count;
}

// The rest of a block, after its brace. Its scope began with that many variables.
static void write_block(struct generator *g, int variable_count, const char *closing)
{
    g->nesting++;
    g->statements_left += g->statements_left == 0; // so that no block is empty
    write_statements(g, 1 + below(g, 3));
    end_scope(g, variable_count);
    g->nesting--;
    begin_line(g);
    expand(g, NULL, closing);
}

static bool write_declaration(struct generator *g)
{
    if (g->is_about_indices || chance(g, 20))
        write_variable_of(g, ir_scalar(TG_I32), "$i");
    else
        write_variable_of(g, any_type(g), "$0");
    return true;
}

const struct variable *any_assignable(struct generator *g)
{
    const struct variable *variable =
        g->variable_count ? &g->variables[below(g, g->variable_count)] : NULL;
    return variable && !variable->is_constant ? variable : NULL;
}

static bool write_assignment(struct generator *g)
{
    static const char *const operators[] = {"= $0", "= $0", "+= $b", "-= $b", "*= $b"};
    const struct variable *variable = any_assignable(g);
    if (!variable)
        return false;
    begin_line(g);
    emit(g, &variable->type, "v%d %s;\n", variable->number,
         variable->type.dtype == TG_BOOL ? "= $0" : PICK(g, operators));
    return true;
}

static void write_comparison(struct generator *g)
{
    static const char *const rules[] = {
        "$i < $i",  "$i < $i",  "$i <= $i",          "$i <= $i",         "$i >= 0",
        "$i == $i", "$i != $i", "(u32)$i < (u32)$i", "(i64)$i + 1 > $i", "$i < R",
    };
    g->depth = below(g, 3);
    expand(g, NULL, PICK(g, rules));
}

static bool write_if(struct generator *g)
{
    if (g->nesting >= MAX_NESTING)
        return false;
    begin_line(g);
    expand(g, NULL, g->is_about_indices ? "if (" : "if ($c");
    for (int left = g->is_about_indices ? 1 + below(g, 3) : 0; left > 0; left--) {
        write_comparison(g);
        expand(g, NULL, left == 1 ? "" : chance(g, 60) ? " && " : " || ");
    }
    expand(g, NULL, ") {\n");
    bool has_else = chance(g, 40);
    write_block(g, g->variable_count, has_else ? "} else {\n" : "}\n");
    if (has_else)
        write_block(g, g->variable_count, "}\n");
    return true;
}

static bool write_loop(struct generator *g)
{
    static const struct loop {
        tg_dtype dtype; // of its counter
        const char *opening, *closing;
    } loops[] = {
        {TG_I32, "for (int # = 0; # < ($i & 3); #++) {\n", "}\n"},
        {TG_I32, "for (int # = 0; # < 3; #++) {\n", "}\n"},
        {TG_I32, "for (int # = 0; # < Q; # += 8) {\n", "}\n"},
        {TG_I32, "for (int # = 0; # < min(R, 6); #++) {\n", "}\n"},
        {TG_I32, "for (int # = m; # < min(m + 9, P); # += 4) {\n", "}\n"},
        {TG_I32, "for (int # = $i % 4; # <= 3; # += 2) {\n", "}\n"},
        {TG_I32, "for (int # = min(R, 4); # > 0; #--) {\n", "}\n"},
        {TG_I32, "for (int # = R - 1; # >= 0; # -= 16) {\n", "}\n"},
        {TG_I32, "for (int # = INT_MAX - ($i & 7); # < INT_MAX; # += 3) {\n", "}\n"},
        {TG_I32, "for (int # = INT_MIN; # < s; # += 1500000000) {\n", "}\n"},
        {TG_I32, "for (int # = 1; # < 9; # *= 2) {\n", "}\n"},
        {TG_U8, "for (u8 # = 248; # < (u8)t; # += 3) {\n", "}\n"},
        {TG_I64, "for (i64 # = -2; # < s % 3; #++) {\n", "}\n"},
        {TG_I32, "{ int # = 0; while (#++ < 3 && $c) {\n", "} }\n"},
        {TG_I32, "{ int # = 0; while (true) { if (++# > (s & 3)) break;\n", "} }\n"},
        {TG_I32, "{ int # = $i % 4; for (; # < min(Q, 20); # += 8) {\n", "} }\n"},
        {TG_I32, "{ int # = $i & 7; while (#--) {\n", "} }\n"},
        {TG_I32, "{ int # = R; while ((# -= 16) >= 0) {\n", "} }\n"},
        {TG_I32, "for (int # = 0; # != (t & 6); # += 2) {\n", "}\n"},
        {TG_I32, "for (int # = $i, left = s & 3; left > 0; left--, # += 1 << 30) {\n", "}\n"},
        {TG_I32, "{ int # = s; for (; # < 2000000000; # += 1500000001) {\n", "} }\n"},
        {TG_U8, "{ u8 # = (u8)s; do {\n", "} while ((# += 100) <= 200); }\n"},
        {TG_I32, "for (int # = -3; # < 9; # += 3) { if (# * 2 + t > $i) break;\n", "}\n"},
        {TG_I32, "for (int # = 7; # > 0; # -= 2) if ($i <= # && # + s < $i) {\n", "}\n"},
        {TG_I32, "[[unroll]] for (int # = 1; # < 4; # *= 2) {\n", "}\n"},
        {TG_I32, "[[unroll]] for (int # = 2; # > -3; # -= 3) {\n", "}\n"},
        {TG_U8, "[[unroll]] for (u8 # = 255; # != 1; #++) { if ($c) continue;\n", "}\n"},
        {TG_I32, "{ int # = 0; do {\n", "} while (++# < ($i & 3)); }\n"},
    };
    if (g->nesting >= MAX_NESTING || g->loops >= MAX_LOOPS)
        return false;
    const struct loop *loop = &PICK(g, loops);
    int variable_count = g->variable_count;
    begin_line(g);
    expand_with(g, NULL, loop->opening, g->names_taken);
    int counter = declare(g, ir_scalar(loop->dtype), true);
    g->loops++;
    write_block(g, variable_count, "");
    g->loops--;
    expand_with(g, NULL, loop->closing, counter);
    return true;
}

// A counted loop with a mask that only some of its rounds need, and a product, without which
// the loop would not be worth splitting.
static bool write_masked_loop(struct generator *g)
{
    static const char *const ranges[] = {
        "0; # < min(m + 9, P)",
        "0; # < Q",
        "0; # < R",
        "s % 5; # < 20",
        "max(m - 7, 0); # < m + 9",
        "INT_MAX - 19; # < INT_MAX",
    };
    if (g->nesting >= MAX_NESTING || g->loops >= MAX_LOOPS)
        return false;
    struct ir_type tile = matrix_of(TG_U32, 1, any_extent(g));
    tile.shape[0] = any_extent(g);
    int sum = write_variable_of(g, tile, "$0"), variable_count = g->variable_count;
    int counter = g->names_taken;
    begin_line(g);
    emit(g, NULL, "for (int v%d = ", counter);
    expand_with(g, NULL, PICK(g, ranges), counter);
    emit(g, NULL, "; v%d += %d) {\n", counter, tile.shape[1] < 3 ? 5 : tile.shape[1]);
    g->nesting++;
    begin_line(g);
    g->nesting--;
    emit(g, NULL, "v%d = v%d * 3 + (", sum, sum);
    write_mask(g, tile, counter);
    declare(g, ir_scalar(TG_I32), true);
    expand(g, &tile, chance(g, 70) ? " ? $0 : $k)" : " ? $k : $0)");
    emit(g, NULL, " + (u32)mma((u8)v%d, (u8)iota<%d, %d>());\n", sum, tile.shape[1], tile.shape[1]);
    g->loops++;
    write_block(g, variable_count, "}\n");
    g->loops--;
    return true;
}

static bool write_jump(struct generator *g)
{
    bool returns = !g->loops || chance(g, 20);
    if (returns && !g->in_helper && chance(g, 60))
        return false;
    begin_line(g);
    expand(g, NULL, returns ? "if ($i % 4 == 1) " : "if ($c) ");
    if (!returns)
        expand(g, NULL, chance(g, 50) ? "break;\n" : "continue;\n");
    else if (g->in_helper)
        expand(g, &g->helpers[g->helper_count], "return $0;\n");
    else
        expand(g, NULL, "return;\n");
    return true;
}

// A read that a condition makes safe, or nearly.
static bool write_guarded_read(struct generator *g)
{
    static const char *const safe[] = {"# >= 0 && # < R", "(u32)# < (u32)R", "!(# < 0 || R <= #)",
                                       "# > -1 && # <= R - 1"};
    static const char *const risky[] = {
        "# < R",           "# >= 0 && # <= R", "# >= 0 && # + 1 <= R",
        "# >= 0 && # < Q", "# >= 0 || # < R",  "# * 2 < R"};
    struct ir_type type = any_type(g);
    int index = write_variable_of(g, ir_retype(type, TG_I32), "$I");
    int value = write_variable_of(g, type, type.rank ? "broadcast<$S>($k)" : "$k");
    begin_line(g);
    expand(g, NULL, type.rank || chance(g, 20) ? "where (" : "if (");
    expand_with(g, NULL, risks(g) ? PICK(g, risky) : PICK(g, safe), index);
    emit(g, &type, ") v%d = ($T)b[v%d];\n", value, index);
    return true;
}

// An offset at which `size` lanes lie in the piece, or nearly.
static void write_offset(struct generator *g, int axis, int size)
{
    static const char *const risky[] = {" + $i % 4", " + (s & 7)", " + s", " - (t & 1)", " + t"};
    int places = g->trial->piece[axis] - size + 1;
    if (risks(g))
        expand(g, NULL, PICK(g, risky));
    else if (axis == 1 && g->trial->owns_rows)
        expand(g, NULL, " + ($w)");
    else if (places > 1 && chance(g, 50))
        emit(g, NULL, " + (int)((u32)$i %% %d)", places);
    else if (places > 1)
        emit(g, NULL, " + %d", below(g, places));
}

// A part of the piece, with the element type of `z`.
static struct ir_type any_part(struct generator *g)
{
    struct ir_type part = matrix_of(g->trial->tensors[TENSOR_Z].dtype, 1, 1);
    for (int k = 0; k < 2; k++)
        part.shape[k] = chance(g, 50) ? g->trial->piece[k] : 1 + below(g, g->trial->piece[k]);
    return part;
}

static void write_section(struct generator *g, const char *tensor, struct ir_type part)
{
    emit(g, NULL, "%s[m", tensor);
    write_offset(g, 0, part.shape[0]);
    emit(g, NULL, " : %d][n", part.shape[0]);
    write_offset(g, 1, part.shape[1]);
    emit(g, NULL, " : %d]", part.shape[1]);
}

static bool write_section_store(struct generator *g)
{
    if (g->in_helper)
        return false;
    struct ir_type part = any_part(g);
    bool marks = chance(g, 40), is_masked = chance(g, 25);
    // `where` would mask the value's own reads too, which have other shapes.
    int value = is_masked && !marks ? write_variable_of(g, part, "$0") : -1;
    begin_line(g);
    if (is_masked)
        expand(g, &part, "where ($c) ");
    if (is_masked)
        emit(g, NULL, "%s[m : %d][n : %d]", marks ? "mark" : "z", part.shape[0], part.shape[1]);
    else
        write_section(g, marks ? "mark" : "z", part);
    if (marks)
        expand(g, NULL, " = me;\n");
    else if (is_masked)
        emit(g, NULL, " = v%d;\n", value);
    else
        expand(g, &part, part.dtype == TG_BOOL || chance(g, 70) ? " = $b;\n" : " += $b;\n");
    return true;
}

static bool write_window_store(struct generator *g)
{
    if (g->in_helper)
        return false;
    struct ir_type part = any_part(g);
    bool marks = chance(g, 50);
    begin_line(g);
    emit(g, NULL, "window(%s[m : ", marks ? "mark" : "z");
    for (int k = 0; k < 2; k++) {
        if (risks(g))
            expand(g, NULL, "s");
        else
            emit(g, NULL, "min($i, %d)", g->trial->piece[k]);
        expand(g, NULL, k ? "])" : "][n : ");
    }
    emit(g, &part, "[$i %% 3 : %d][$i %% 3 : %d] = %s;\n", part.shape[0], part.shape[1],
         marks ? "me" : "$b");
    return true;
}

// Where an axis of the outputs ends for this program.
static const char *end_of(const struct generator *g, int axis)
{
    return axis == g->trial->segmented_axis ? "(int)offsets[g + 1]" : axis ? "N" : "M";
}

// Lanes hit distinct elements of `z`, as otherwise either value may win.
static bool write_scatter(struct generator *g)
{
    if (g->in_helper)
        return false;
    struct ir_type part = any_part(g);
    bool marks = chance(g, 50);
    int value = marks ? -1 : write_variable_of(g, part, "$0");
    begin_line(g);
    for (int k = 0; k < 2; k++) {
        struct ir_type line = part;
        line.shape[1 - k] = 1;
        int size = g->trial->piece[k];
        expand(g, NULL, k ? "auto j = n + " : "{ auto i = m + ");
        if (marks && risks(g))
            expand(g, &line, "($I + s); ");
        else if (marks)
            emit(g, &line, "(int)((u32)$I %% %d); ", size);
        else
            emit(g, &line, "(iota<$S>() + ($i & 7)) %% %d; ", size);
    }
    if (!risks(g))
        emit(g, &part, "where (i < %s && j < %s%s) ", end_of(g, 0), end_of(g, 1),
             chance(g, 30) ? " && $c" : "");
    if (marks)
        expand(g, NULL, "mark[i][j] = me; }\n");
    else
        emit(g, NULL, "z[i][j] = v%d; }\n", value);
    return true;
}

static bool write_read_back(struct generator *g)
{
    if (g->in_helper)
        return false;
    struct ir_type part = any_part(g);
    begin_line(g);
    emit(g, NULL, "auto v%d = ", g->names_taken);
    write_section(g, "z", part);
    expand(g, NULL, ";\n");
    declare(g, part, false);
    return true;
}

// A kernel uses one commutative op throughout, so the order of programs does not show.
static bool write_atomic(struct generator *g)
{
    if (g->in_helper)
        return false;
    struct ir_type type = ir_retype(any_type(g), g->trial->tensors[TENSOR_BINS].dtype);
    begin_line(g);
    if (type.rank == 1 && chance(g, 40))
        emit(g, &type, "atomic_%s(bins[$w : $S], $0);\n", g->atomic);
    else
        emit(g, &type, "atomic_%s(bins[$[L], $0);\n", g->atomic);
    return true;
}

static bool write_assertion(struct generator *g)
{
    if (!risks(g))
        return false;
    struct ir_type type = any_type(g);
    begin_line(g);
    expand(g, &type, "assert($I != s);\n");
    return true;
}

// Keeps the truth of some comparisons, which the optimiser may try to settle.
static bool write_comparisons(struct generator *g)
{
    begin_line(g);
    emit(g, NULL, "u16 v%d = (u16)(0", g->names_taken);
    for (int bit = 0; bit < 6; bit++) {
        expand(g, NULL, " + (");
        write_comparison(g);
        emit(g, NULL, ") * %d", 1 << bit);
    }
    expand(g, NULL, ");\n");
    declare(g, ir_scalar(TG_U16), false);
    return true;
}

// An access whose check passes or fails by a little, on some programs or rounds only.
static bool write_close_call(struct generator *g)
{
    if (!g->takes_risks || g->in_helper || chance(g, 50))
        return false;
    if (chance(g, 70)) {
        write_variable_of(g, ir_scalar(TG_I32),
                          chance(g, 50) ? "(int)b[$i]" : "(int)b[abs($i) / 4]");
        return true;
    }
    begin_line(g);
    expand(g, NULL, "mark[m + (s & 1) * $i : 1][n : 1] = me;\n");
    return true;
}

// A loop whose later rounds would fail a check, but for a jump that comes first.
static bool write_search(struct generator *g)
{
    static const char *const ends[] = {"R", "min(R, 3)", "(s & 7) % R", "R - 1"};
    if (chance(g, 50))
        return false;
    int sum = write_variable_of(g, ir_scalar(TG_I32), "$i");
    begin_line(g);
    emit(g, NULL, "for (int k = 0; k < 50; k++) { if (k == (%s)) ",
         risks(g) ? "$i" : PICK(g, ends));
    emit(g, NULL, "%s; v%d += (int)b[k]; }\n", g->in_helper || chance(g, 70) ? "break" : "return",
         sum);
    return true;
}

// A store that stays in the piece, or leaves it, as a bit of a NaN falls.
static void write_store_by_nan(struct generator *g)
{
    struct ir_type shape = chance(g, 70) ? ir_scalar(TG_I32) : row_of(TG_I32, any_extent(g));
    int far = g->trial->owns_rows ? (int)g->trial->tensors[TENSOR_MARK].shape.extents[1]
                                  : g->trial->piece[1];
    bool branches = shape.rank == 0 && chance(g, 30);
    begin_line(g);
    expand(g, NULL, branches ? "if (" : "mark[m][n + (");
    write_nan_bit(g, shape);
    emit(g, NULL, branches ? ") mark[m][n + min(N, %d)] = me;\n" : " ? 0 : %d)] = me;\n", far);
}

static bool (*const index_rules[])(struct generator *) = {
    write_declaration, write_declaration, write_comparisons, write_comparisons, write_if,
    write_if,          write_if,          write_loop,        write_search,      write_masked_loop,
    write_close_call,  write_close_call,  write_jump,        write_assignment,
};

void write_statements(struct generator *g, int count)
{
    static bool (*const rules[])(struct generator *) = {
        write_declaration,   write_declaration,   write_declaration,  write_assignment,
        write_assignment,    write_assignment,    write_assignment,   write_if,
        write_loop,          write_loop,          write_jump,         write_jump,
        write_section_store, write_section_store, write_window_store, write_scatter,
        write_guarded_read,  write_read_back,     write_atomic,       write_assertion,
        write_masked_loop,   write_element_store, write_histogram,    write_assigning_call,
    };
    for (int i = 0; i < count && g->statements_left > 0; i++) {
        g->statements_left--;
        for (bool is_written = false; !is_written;)
            is_written = (g->is_about_indices ? PICK(g, index_rules) : PICK(g, rules))(g);
    }
}

// Runs the statements on many pairs of integers, the extreme ones among them.
static void write_samples(struct generator *g)
{
    expand(g, NULL, "    for (int sample = 0; sample < S; sample++) {\n");
    g->nesting = g->loops = 1;
    write_variable_of(g, ir_scalar(TG_I32), "ids[sample]");
    write_variable_of(g, ir_scalar(TG_I32), "ids[(sample + me) % S]");
    write_statements(g, g->statements_left);
    end_scope(g, 0);
    expand(g, NULL, "    }\n");
}

void write_kernel_body(struct generator *g)
{
    g->statements_left = 3 + below(g, 8);
    if (g->trial->has_variable)
        expand(g, NULL, "    visits[:] += 1;\n");
    if (g->trial->reads_nan_bits)
        write_store_by_nan(g);
    if (g->is_about_indices && !g->takes_risks) {
        write_samples(g);
        return;
    }
    write_declaration(g);
    write_statements(g, g->statements_left);
    if (!g->is_about_indices && chance(g, 50))
        write_approximation(g);
    end_scope(g, 0);
}
