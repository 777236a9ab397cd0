// What surrounds attention: the rotation of queries and keys, and the cache.
#ifndef TEGULA_KERNELS_SEQUENCE_H
#define TEGULA_KERNELS_SEQUENCE_H

#include <tegula/handle.h>

// x and y are [B][H][S][D], and `starts` is i32 [B]: row s of sequence b has position
// starts[b] + s. Elements d and d + D / 2 turn together, by position * theta^(-2 d / D).
// The output may be the input itself.
TG_API tg_op tg_rotary(tg_tensor y, tg_tensor x, tg_tensor starts, float theta);
TG_API tg_op tg_rotary_backward(tg_tensor dx, tg_tensor dy, tg_tensor starts, float theta);

// Writes x [B][H][S][D] into cache [B][H][L][D], from row starts[b] of each sequence. A row outside
// the cache fails the op. Here and with pages, floats are rounded if the cache is FP8.
TG_API tg_op tg_attention_append(tg_tensor cache, tg_tensor x, tg_tensor starts);

// The same for pages [P][H][L][D]: position p of sequence b is row p % L of page table[b][p / L].
// If two rows name one place, each element there comes from one of them.
TG_API tg_op tg_attention_append_paged(tg_tensor pages, tg_tensor x, tg_tensor starts,
                                       tg_tensor table);

#endif
