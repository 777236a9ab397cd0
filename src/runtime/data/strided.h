// Copies and fills of views that are not contiguous, which are kernels.
#ifndef TEGULA_RUNTIME_DATA_STRIDED_H
#define TEGULA_RUNTIME_DATA_STRIDED_H

#include "runtime/schedule/node.h"

// They consume nothing. The two tensors
// are of one device, shape and type, and not empty; `bits` is one element's encoding.
tg_op strided_copy(struct tensor *to, struct tensor *from);
tg_op strided_fill(struct tensor *to, uint64_t bits);

#endif
