// What the programs that hold the manual's fragments share.
#ifndef TEGULA_TESTS_DOCS_COMMON_H
#define TEGULA_TESTS_DOCS_COMMON_H

#include "example.h"

#include <math.h>

static inline tg_tensor filled(tg_shape shape, double value)
{
    return tg_full(TG_F32, shape, value);
}

static inline void expect_first(tg_tensor tensor, double wanted)
{
    float value = 0;
    tg_tensor first = tg_strided(tensor, 0, TG_SHAPE(1), (int64_t[]){1});
    must(tg_sync(tg_read(first, &value, sizeof value)));
    if (!(fabs(value - wanted) <= 1e-5 * fabs(wanted))) {
        fprintf(stderr, "expected %g, not %g\n", wanted, value);
        exit(EXIT_FAILURE);
    }
}

#endif
