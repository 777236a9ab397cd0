// The suite's own numbers and encodings. They share no code with the library's, so that a fault in
// one shows against the other.
#ifndef TEGULA_CONFORMANCE_NUMBER_H
#define TEGULA_CONFORMANCE_NUMBER_H

#include <tegula/base.h>

__extension__ typedef __int128 integer;
__extension__ typedef unsigned __int128 natural;

struct number {
    bool is_integer;
    integer whole;
    double real;
};

struct number number_whole(integer value);
struct number number_real(double value);
long double number_value(struct number number);

bool type_is_float(tg_dtype dtype);
int type_digits(tg_dtype dtype); // a float's significant bits

// As a cast in the kernel language: integers wrap, and floats round or saturate.
uint64_t number_encode(tg_dtype dtype, struct number number);
struct number number_decode(tg_dtype dtype, uint64_t bits);
struct number number_cast(tg_dtype dtype, struct number number);

// The gap between neighbouring values of a float type at `value`.
double number_ulp(tg_dtype dtype, double value);

// One of 16 values of the type at which arithmetic tends to go wrong.
struct number number_edge(tg_dtype dtype, int which);

// What fills guard zones and unwritten outputs: a NaN if the type has one. It varies with `salt`,
// so that a copy from one guard zone to another shows.
uint64_t number_poison(tg_dtype dtype, int salt);

void number_format(struct number number, char *text, size_t size);

#endif
