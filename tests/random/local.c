// Statements that change a local in place: by run-time subscripts, or through a `mut` parameter.
#include "random/generator.h"

// A tile that is in scope, or else a new one.
static struct variable any_tile(struct generator *g, unsigned dtypes)
{
    const struct variable *variable = any_assignable(g);
    if (variable && variable->type.rank > 0 && dtype_in(variable->type.dtype, dtypes))
        return *variable;
    tg_dtype dtype = any_dtype(g, dtypes);
    int rows = any_extent(g);
    struct ir_type type =
        chance(g, 60) ? row_of(dtype, rows) : matrix_of(dtype, rows, any_extent(g));
    return (struct variable){write_variable_of(g, type, "$0"), type, false};
}

// Opens a block in which K and W are the tile's first and last extents.
static void open_block(struct generator *g, struct ir_type type)
{
    begin_line(g);
    emit(g, NULL, "{ const int K = %d, W = %d; ", type.shape[0], type.shape[type.rank - 1]);
}

bool write_element_store(struct generator *g)
{
    struct variable tile = any_tile(g, DTYPES_ALL);
    struct ir_type types[] = {tile.type, ir_scalar(tile.type.dtype)};
    int kind = below(g, 3);
    types[0].shape[0] = any_extent(g);
    open_block(g, tile.type);
    if (kind == 0) // what lies outside is dropped
        emit(g, types, "v%d[($w) + s : %d] = $b; }\n", tile.number, types[0].shape[0]);
    else if (kind == 1 || tile.type.rank == 1) // all get one value, as indices may repeat
        emit(g, types, "v%d[$%cK] = $1; }\n", tile.number, chance(g, 50) ? '<' : '[');
    else
        emit(g, types, "v%d[$<K][$<W] = $1; }\n", tile.number);
    return true;
}

// Of integers, whose sums do not depend on their order.
bool write_histogram(struct generator *g)
{
    struct variable counts = any_tile(g, DTYPES_INTEGER);
    struct ir_type type = row_of(counts.type.dtype, any_extent(g));
    bool is_masked = chance(g, 50), is_matrix = counts.type.rank == 2;
    open_block(g, counts.type);
    expand(g, &type, is_masked ? "auto i = $I; " : "auto i = $[K; ");
    expand(g, &type, is_matrix ? "auto j = $[W; auto weight = $b; " : "auto weight = $b; ");
    emit(g, NULL, "%sv%d[i]%s %c= weight; }\n", is_masked ? "where (i >= 0 && i < K) " : "",
         counts.number, is_matrix ? "[j]" : "", chance(g, 75) ? '+' : '-');
    return true;
}

static void write_exchange(struct generator *g)
{
    struct variable tile = any_tile(g, DTYPES_ALL);
    struct ir_type part = tile.type;
    part.shape[0] = any_extent(g);
    int other = write_variable_of(g, part, "$0");
    begin_line(g);
    emit(g, NULL, "exchange(v%d[($w) + s : %d], v%d);\n", tile.number, part.shape[0], other);
}

bool write_assigning_call(struct generator *g)
{
    for (int i = 0; i < g->helper_count; i++) {
        if (g->assigns[i] && chance(g, 80)) {
            int local = write_variable_of(g, g->helpers[i], "$0");
            begin_line(g);
            emit(g, NULL, "auto v%d = helper%d(v%d, " HELPER_ARGUMENTS ");\n", g->names_taken, i,
                 local);
            declare(g, g->helpers[i], false);
            return true;
        }
    }
    write_exchange(g);
    return true;
}
