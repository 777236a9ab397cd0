// tg_top_k for any K, by a radix selection and a radix sort.
#ifndef TEGULA_KERNELS_RADIX_H
#define TEGULA_KERNELS_RADIX_H

#include "call.h"

// Gives a copy of each row's greatest, as many as `places` has room for, in the order in which they
// stand.
tg_tensor radix_select(struct call *call, tg_tensor places, tg_tensor x);

tg_op radix_top_k(tg_tensor values, tg_tensor indices, tg_tensor x);

#endif
