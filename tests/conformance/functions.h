// The operators and functions that formulas may use: plain C, and its math library.
#ifndef TEGULA_CONFORMANCE_FUNCTIONS_H
#define TEGULA_CONFORMANCE_FUNCTIONS_H

#include "number.h"

struct function {
    const char *name;
    int arity;
    struct number (*general)(const struct number *arguments); // one of these three is set
    double (*unary)(double);
    double (*binary)(double, double);
};

const struct function *function_find(const char *name); // or NULL
struct number function_call(const struct function *function, const struct number *arguments);

// One of C's binary operators but && and ||. Integers wrap at 128 bits; a real makes it real.
struct number function_operate(const char *symbol, struct number a, struct number b);

#endif
