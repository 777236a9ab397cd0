// What the parts of the generator share. They write source text from left to right.
#ifndef TESTS_RANDOM_GENERATOR_H
#define TESTS_RANDOM_GENERATOR_H

#include "base/memory.h"
#include "ir/ir.h"
#include "random/trial.h"

enum { MAX_VARIABLES = 64, MAX_HELPERS = 2, FAVOURITES = 3 };

struct variable { // named `v` and its number
    int number;
    struct ir_type type;
    bool is_constant;
};

struct generator {
    uint64_t state;
    struct trial *trial;
    struct buffer *text;
    bool takes_risks;      // some indices may fail their checks
    bool is_about_indices; // it is all integers, comparisons and branches, to try the prover
    bool indexes_by_floats;
    bool has_requirements; // and the helper `measure`, which they call
    bool in_signature;     // so nothing may read memory

    // Types and extents come mostly from a few, so that values meet again.
    tg_dtype dtypes[FAVOURITES];
    int extents[FAVOURITES];

    int depth; // how much deeper the current expression may go
    int nesting, loops, statements_left;
    int variable_count, names_taken;
    struct variable variables[MAX_VARIABLES]; // those in scope
    int helper_count;
    struct ir_type helpers[MAX_HELPERS]; // each takes and gives its type
    bool assigns[MAX_HELPERS];           // its argument is `mut`
    bool in_helper;                      // the one after those
    const char *atomic;
    int trace_rows, trace_columns;
};

#define PICK(g, array) ((array)[below((g), COUNT_OF(array))])

int below(struct generator *g, int limit);
bool chance(struct generator *g, int percent);
bool risks(struct generator *g); // whether to write something that may fail, this time
tg_dtype any_dtype(struct generator *g, unsigned set);
int any_extent(struct generator *g);
struct ir_type any_type(struct generator *g);
struct ir_type matrix_of(tg_dtype dtype, int rows, int columns);
struct ir_type row_of(tg_dtype dtype, int length);

// Writes a template, filling its holes. "The type" is types[0].
//   $0 to $4  an expression of that one of `types`     $k  a literal of the element type
//   $b  an expression that broadcasts to the type      $c  a condition of the type's shape
//   $T  the element type    $S  the extents, as 2, 3   $D  the extents, as [2][3]
//   $i  a scalar int        $I  ints of the shape      $J  either of those
//   $w  the start of a section, anywhere
//   $<E a scalar index for the extent named E          $[E  such indices, of the shape
void expand(struct generator *g, const struct ir_type *types, const char *text);
void emit(struct generator *g, const struct ir_type *types, const char *format, ...)
    PRINTF_LIKE(3, 4); // formats, then expands

// Expands a template in which # is the name of the variable with that number.
void expand_with(struct generator *g, const struct ir_type *types, const char *rule, int number);

void write_literal(struct generator *g, tg_dtype dtype);
bool write_variable(struct generator *g, struct ir_type type); // false if none has the type
void write_expression(struct generator *g, struct ir_type type);
void write_integers(struct generator *g, struct ir_type shape);
void write_start(struct generator *g);
void write_index(struct generator *g, struct ir_type shape, char extent);
void write_nan_bit(struct generator *g, struct ir_type shape); // a bool that devices differ on

void write_signature_helpers(struct generator *g);
void write_requirements(struct generator *g);
void write_measure(struct generator *g); // an int of which the requirements may speak

void choose_segments(struct generator *g); // once the pieces and the outputs' shape are chosen
void write_cuts(struct generator *g);      // what follows an output's `at`
void write_own_mark(struct generator *g);  // declares `me`, and claims the piece

// Rules for statements that change a local. Each gives false if it cannot stand here.
bool write_element_store(struct generator *g);
bool write_histogram(struct generator *g);
bool write_assigning_call(struct generator *g);

void begin_line(struct generator *g);
const struct variable *any_assignable(struct generator *g);                         // or NULL
int write_variable_of(struct generator *g, struct ir_type type, const char *value); // a template
int declare(struct generator *g, struct ir_type type, bool is_constant); // gives its number
void write_statements(struct generator *g, int count);
void write_kernel_body(struct generator *g);
void write_mask(struct generator *g, struct ir_type matrix, int counter); // as attention has
void write_approximation(struct generator *g);                            // into `near`
void write_pipeline(struct generator *g);  // a whole kernel, and its tensors but for their places
void write_fast_body(struct generator *g); // for [[fast_math]], where no float is exact

// What a helper takes after its own argument, so that its expressions can be a kernel's.
#define HELPER_ARGUMENTS "a, b, ids, m, n, s, t, r"

#endif
