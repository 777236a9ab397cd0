// The formulas of case files: C expressions on exact integers and doubles. Everything here runs
// inside arena_try, and unwinds on a mistake in the file.
#ifndef TEGULA_CONFORMANCE_FORMULA_H
#define TEGULA_CONFORMANCE_FORMULA_H

#include "array.h"

enum { INDEX_NAMES = 4, MAX_VARIABLES = 12 };

// A place in one statement of a script, and the names that it may use.
struct scanner {
    struct arena *arena;
    const char *cursor;
    struct array *arrays;
    const char *variables[MAX_VARIABLES]; // i, j, k and l, then those of the enclosing sums
    int variable_count;
};

bool scan_symbol(struct scanner *scanner, const char *symbol); // consumes it if it is next
void scan_expect(struct scanner *scanner, const char *symbol);
const char *scan_name(struct scanner *scanner);    // NULL if none is next
const char *scan_string(struct scanner *scanner);  // NULL if none is next
tg_dtype scan_type(struct scanner *scanner);       // 0 if none is next
struct array *scan_array(struct scanner *scanner); // NULL if none is next
bool scan_is_done(struct scanner *scanner);

struct formula *formula_parse(struct scanner *scanner);

// What a formula's names stand for.
struct bindings {
    struct arena *arena;
    int64_t variables[MAX_VARIABLES];
    int64_t position; // of the element in row-major order: `{...}` and `noise` follow it
    uint64_t seed;
    enum moment moment;
};

struct number formula_evaluate(const struct formula *formula, struct bindings *bindings);

// Parses and evaluates a formula that needs no element.
struct number formula_constant(struct scanner *scanner, enum moment moment);

#endif
