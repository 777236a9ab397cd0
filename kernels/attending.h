// What the launches of attention share: their options, their checks and their tiles of keys.
#ifndef TEGULA_KERNELS_ATTENDING_H
#define TEGULA_KERNELS_ATTENDING_H

#include "call.h"

// With both scales set, the keys' folded into `scale`, and INT_MAX for no window. Takes NULL.
tg_attention_options attending_options(tg_tensor q, const tg_attention_options *options);

// Refuses keys, values, heads or options that do not suit q. The heads are axis 1 of q and of k.
tg_op attending_check(const char *function, tg_tensor q, tg_tensor k, tg_tensor v,
                      const tg_attention_options *options);

tg_tensor attending_sinks(struct call *call, tg_tensor q, const tg_attention_options *options);

// Each gives the launch its generics: SLIDES and CAP; SINKS.
tg_op attending_scores(tg_op launch, const tg_attention_options *options);
tg_op attending_with_sinks(tg_op launch, const tg_attention_options *options);

// The keys in a tile, for decoding and for pages. It is `wanted` only if that is a few whole pages,
// or part of one. A `page` of 0 is none.
int attending_keys(tg_tensor q, tg_tensor v, int64_t page, int wanted);

// [M][H][D] as [H][M][D].
tg_tensor attending_by_head(struct call *call, tg_tensor packed);

// The offsets of the sequences in a packed tensor. Ends that fall or leave it fail the op.
tg_tensor attending_offsets(struct call *call, tg_tensor ends, tg_tensor packed);

#endif
