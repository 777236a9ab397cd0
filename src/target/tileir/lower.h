// Lowering the IR to Tile IR: what its files share. It all runs inside arena_try.
#ifndef TEGULA_TARGET_TILEIR_LOWER_H
#define TEGULA_TARGET_TILEIR_LOWER_H

#include "target/target.h"
#include "target/tileir/builder/tileiras.h"

#include <tegula/tileir.h>

// The tokens of one chain.
struct chain {
    int written; // follows its last write: what a read waits for
    int settled; // follows all its accesses: what a write waits for
};

struct lowering {
    struct arena *arena;
    tg_tileir *b;
    const struct toolchain *toolchain;
    const struct ir_function *function;
    int *values;     // by an op's id
    int *parameters; // by their place in the plan
    int chain_count;
    struct chain *chains;
    bool wants_tma;
};

// Short forms of the builder's ops and fields.
#define WRITE_OP(l, name, ...) TG_TILEIR_OP((l)->b, (name), __VA_ARGS__)
#define NUMBERS TG_TILEIR_NUMBERS
#define WORD TG_TILEIR_TEXT
#define RESULTS(...) NUMBERS("results", __VA_ARGS__)
#define OPERANDS(...) NUMBERS("operands", __VA_ARGS__)
#define LIST(name, count, numbers) ((tg_tileir_field){(name), NULL, (numbers), (count)})
#define NO_FIELD ((tg_tileir_field){0})
#define SIGN(name, dtype) WORD((name), dtype_is_signed(dtype) ? "signed" : "unsigned")

// expand.c: rewrites the ops that Tile IR lacks, or defines otherwise, in terms of the rest.
struct ir_function *tileir_expand(const struct toolchain *toolchain, const struct ir_function *f);

// atomic_reads.c
const struct ir_function *tileir_read_atomics_once(const struct ir_function *f);

// sliced_loads.c
struct ir_function *tileir_shield_sliced_loads(struct ir_function *f);

// error_function.c
struct ir_op *tileir_erf(struct ir_function *f, struct ir_op *x);
struct ir_op *tileir_erfc(struct ir_function *f, struct ir_op *x);

// hints.c: settles the plan's hints at values that the toolchain takes.
void tileir_choose_hints(const struct toolchain *toolchain, const struct ir_function *f);
bool tileir_wants_tma(const struct ir_function *f);

// lower.c: the entry and its control flow.
void tileir_emit(const struct toolchain *toolchain, struct ir_function *function,
                 struct buffer *code);

// values.c: types, and ops without effects.
tg_shape tileir_shape(struct ir_type type);
int type_tile(struct lowering *l, struct ir_type type);

// Each of these may write ops, and gives a Tile IR value.
int value_of(struct lowering *l, const struct ir_op *op);
int write_constant(struct lowering *l, struct ir_type type, uint64_t bits);
int write_divisible(struct lowering *l, int value, int type, int zeros);
int write_facts(struct lowering *l, int value, tg_dtype dtype, struct ir_facts facts); // a scalar's
int write_reshape(struct lowering *l, int value, struct ir_type type);
int write_convert(struct lowering *l, int value, struct ir_type from, tg_dtype to);
int write_bitcast(struct lowering *l, int value, struct ir_type from, tg_dtype to);
int lower_pure(struct lowering *l, const struct ir_op *op);

struct ir_type single_element(struct ir_type type); // of the same rank

// access.c: ops that read or write. Gives the op's value, if it has one.
int lower_access(struct lowering *l, const struct ir_op *op);

// tokens.c: the order of accesses.
void tokens_begin(struct lowering *l);
int token_before(struct lowering *l, const struct ir_op *access);
void token_after(struct lowering *l, const struct ir_op *access, int token);

// The chains that an if or a loop touches, each of which passes through it as one token.
struct crossing {
    int count;
    int *chains;
    bool *is_written;    // by chain
    struct chain *saved; // all chains, as they were before it
};

struct crossing crossing_find(struct lowering *l, const struct ir_op *op);
void crossing_collect(const struct lowering *l, const struct crossing *crossing, int64_t *tokens);
void crossing_restore(struct lowering *l, const struct crossing *crossing);
void crossing_resume(struct lowering *l, const struct crossing *crossing, int first_token);

#endif
