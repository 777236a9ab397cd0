// The fragments of docs/library.md.
#include "common.h"

#include <tegula/kernels.h>

int main(void)
{
    tg_shape shape = TG_SHAPE(2, 4);
    tg_tensor x = filled(shape, 3), normed = filled(shape, 0), y = filled(shape, 0);
    tg_tensor weight = filled(TG_SHAPE(4), 1), bias = filled(TG_SHAPE(4), 1);
    tg_tensor weights = filled(TG_SHAPE(4, 4), 2);
#include "first.inc"
    expect_first(y, 0.25);
#include "gemm.inc"
    must(status);
    expect_first(y, 25);
}
