// The handlers of builtins.def. A call's counts of arguments and generics are already checked.
#ifndef TEGULA_LANG_BUILTINS_H
#define TEGULA_LANG_BUILTINS_H

#include "lang/lower.h"

typedef struct value builtin_handler(struct lowering *l, const struct call *call);

// builtins.c
builtin_handler builtin_alias, builtin_ceil_div, builtin_program, builtin_assert,
    builtin_static_assert, builtin_assume, builtin_printf;

// builtin_shapes.c
builtin_handler builtin_iota, builtin_reshape, builtin_broadcast, builtin_transpose,
    builtin_permute, builtin_concat, builtin_bitcast, builtin_pack, builtin_unpack, builtin_extent,
    builtin_rank;

// builtin_reductions.c, builtin_combine.c and builtin_sort.c
builtin_handler builtin_reduction, builtin_search, builtin_combine, builtin_sort, builtin_flip,
    builtin_mma, builtin_mma_scaled;

// builtin_memory.c, and place.c
builtin_handler builtin_pad, builtin_window, builtin_atomic, builtin_atomic_load,
    builtin_atomic_store, builtin_view, builtin_join_tokens;

bool call_is(const struct call *call, const char *name);

// An argument that must be a tile of at least that rank.
struct ir_op *tile_argument(struct lowering *l, const struct call *call, int index, int rank);

#endif
