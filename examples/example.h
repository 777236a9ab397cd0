// How the examples stop at a failure.
#ifndef EXAMPLE_H
#define EXAMPLE_H

#include <stdio.h>
#include <stdlib.h>
#include <tegula/tegula.h>

enum { EXIT_SKIPPED = 77 }; // the machine lacks what the example needs

static inline void must(tg_status status)
{
    if (status != TG_OK) {
        fprintf(stderr, "%s\n", tg_error());
        exit(EXIT_FAILURE);
    }
}

static inline void expect(bool condition, const char *what)
{
    if (!condition) {
        fprintf(stderr, "expected %s\n", what);
        exit(EXIT_FAILURE);
    }
}

#endif
