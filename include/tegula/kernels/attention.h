// Attention, in f16, bf16 or f32, with heads of any size D up to 256.
//
// The values, and so the output, may have another size of head than the queries and keys. Keys and
// values may both be FP8, but for the backward pass.
//
// H query heads share G heads of keys and values, H / G to each. A query that sees no key gives 0.
// Lengths are i32 tensors of [B], on the device, so one graph serves all of them. A length is
// clipped to its tensor, and what lies beyond it never reaches the result.
#ifndef TEGULA_KERNELS_ATTENTION_H
#define TEGULA_KERNELS_ATTENTION_H

#include <tegula/handle.h>

// Starts zeroed. Each function takes NULL for that.
typedef struct tg_attention_options {
    float scale;     // of the scores; 0 means 1 / sqrt(D)
    bool causal;     // the last query sees the last key, and each query before it one key fewer
    int window;      // if positive, it is causal, and a query sees only that many keys, its latest
    tg_tensor sinks; // [H] floats: each is the score of one more key, whose value is 0; or zeroed
    float soft_cap;  // if positive, a scaled score s becomes soft_cap * tanh(s / soft_cap)
    float key_scale, value_scale; // multiply what k and v hold, as for FP8; 0 means 1
    uint64_t spare[5];
} tg_attention_options;

// o and q are [B][H][S][D]; k and v are [B][G][L][D].
TG_API tg_op tg_attention(tg_tensor o, tg_tensor q, tg_tensor k, tg_tensor v,
                          const tg_attention_options *options);

// As tg_attention, and lse, f32 [B][H][S], gets the natural logarithm of each query's sum of
// exp(score): -INFINITY if it sees no key.
TG_API tg_op tg_attention_lse(tg_tensor o, tg_tensor lse, tg_tensor q, tg_tensor k, tg_tensor v,
                              const tg_attention_options *options);

// The gradients of q, k and v, from that of o. `o`, `lse` and the options are tg_attention_lse's.
TG_API tg_op tg_attention_backward(tg_tensor dq, tg_tensor dk, tg_tensor dv, tg_tensor d_o,
                                   tg_tensor o, tg_tensor lse, tg_tensor q, tg_tensor k,
                                   tg_tensor v, const tg_attention_options *options);

// As tg_attention, where each sequence has its own counts of queries and keys. The rest of o
// becomes 0.
TG_API tg_op tg_attention_ragged(tg_tensor o, tg_tensor q, tg_tensor k, tg_tensor v,
                                 tg_tensor query_lengths, tg_tensor key_lengths,
                                 const tg_attention_options *options);

// Sequences packed end to end. o and q are [M][H][D], and k and v are [N][G][D]. The queries of
// sequence b end at query_ends[b], and its keys at key_ends[b]; both are i32, and may be one
// tensor. Rows of o after the last end are untouched. Ends that fall, or leave their tensor, fail
// the op.
TG_API tg_op tg_attention_packed(tg_tensor o, tg_tensor q, tg_tensor k, tg_tensor v,
                                 tg_tensor query_ends, tg_tensor key_ends,
                                 const tg_attention_options *options);

// One query for each head: o and q are [B][H][D]. The keys are split among programs.
TG_API tg_op tg_attention_decode(tg_tensor o, tg_tensor q, tg_tensor k, tg_tensor v,
                                 tg_tensor lengths, const tg_attention_options *options);

// The same on a paged cache, of [pages][G][page size][D]. Row b of the i32 `table` lists the pages
// of sequence b in order. A page that is needed and does not exist fails the op.
TG_API tg_op tg_attention_paged(tg_tensor o, tg_tensor q, tg_tensor k, tg_tensor v, tg_tensor table,
                                tg_tensor lengths, const tg_attention_options *options);

// The same for lengths that differ widely. It costs one more launch, which cuts all the keys into
// parts of nearly even length.
TG_API tg_op tg_attention_paged_balanced(tg_tensor o, tg_tensor q, tg_tensor k, tg_tensor v,
                                         tg_tensor table, tg_tensor lengths,
                                         const tg_attention_options *options);

// Many queries on a paged cache. o and q are [M][H][D], with the rows of all sequences packed:
// those of sequence b end at ends[b], and are its last tokens. Rows after the last end are
// untouched. Ends that fall, or pass M, fail the op.
TG_API tg_op tg_attention_paged_prefill(tg_tensor o, tg_tensor q, tg_tensor k, tg_tensor v,
                                        tg_tensor table, tg_tensor lengths, tg_tensor ends,
                                        const tg_attention_options *options);

#endif
