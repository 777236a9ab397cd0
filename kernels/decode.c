// Chooses how many programs share the keys of one query.
#include "attending.h"
#include "decode.tile.h"
#include "paged.tile.h"

#include <math.h>

enum { MAX_PARTS = 32, LEAST_KEYS_IN_A_PART = 256, BLOCKS_ON_A_PROCESSOR = 2 };

struct decoding {
    tg_tensor o, q, k, v, table, lengths;
    int64_t page; // its rows; 0 if each sequence has one row of the cache
    tg_attention_options options;
    struct call call;
};

// [B][H][D] as [B][G][H / G][D], which is refused if G does not divide H.
static tg_tensor by_group(struct decoding *d, tg_tensor heads)
{
    int64_t groups = kernels_extent(d->k, 1),
            share = groups ? kernels_extent(heads, 1) / groups : 0;
    tg_shape shape = TG_SHAPE(kernels_extent(heads, 0), groups, share, kernels_extent(heads, 2));
    return call_hold(&d->call, tg_reshape(heads, shape));
}

// A step takes about as long for either type, so FP8 takes twice the keys.
static int keys_in_a_tile(const struct decoding *d)
{
    bool is_small = kernels_type_of(d->v) & TYPES_FP8 && kernels_extent(d->k, 3) <= 128 &&
                    kernels_extent(d->v, 3) <= 128;
    return attending_keys(d->q, d->v, d->page, is_small ? 128 : 64);
}

static void add_parts(struct decoding *d, tg_op launch)
{
    launch = tg_generic(attending_scores(launch, &d->options), "BN", keys_in_a_tile(d));
    call_add(&d->call, tg_generic(launch, "FEW_ROWS", !kernels_device(d->q).is_cuda));
}

static int choose_parts(const struct decoding *d)
{
    double programs = (double)kernels_extent(d->q, 0) * (double)kernels_extent(d->k, 1);
    double room = (double)kernels_extent(d->table, 1) * (double)kernels_extent(d->k, 2);
    double wanted = BLOCKS_ON_A_PROCESSOR * kernels_device(d->q).processors / fmax(programs, 1);
    double keys = fmin(d->options.window, room);
    return (int)fmax(1, fmin(fmin(wanted, keys / LEAST_KEYS_IN_A_PART), MAX_PARTS));
}

// Whether a single part can be written straight to the output.
static bool needs_no_gather(const struct decoding *d)
{
    return !d->options.sinks.id && kernels_extent(d->o, 0) == kernels_extent(d->q, 0) &&
           kernels_extent(d->o, 1) == kernels_extent(d->q, 1) &&
           kernels_extent(d->o, 2) == kernels_extent(d->v, 3) && !kernels_same_view(d->o, d->q);
}

static tg_op decode_evenly(struct decoding *d)
{
    const tg_attention_options *s = &d->options;
    tg_tensor queries = by_group(d, d->q);
    int64_t batch = kernels_extent(queries, 0), groups = kernels_extent(queries, 1);
    int64_t count = choose_parts(d), share = kernels_extent(queries, 2);
    tg_shape shape = TG_SHAPE(batch, groups, count, share, kernels_extent(d->v, 3));
    tg_tensor output = by_group(d, d->o);
    bool is_whole = count == 1 && needs_no_gather(d);
    tg_tensor parts = is_whole ? call_hold(&d->call, tg_reshape(output, shape))
                               : call_scratch(&d->call, queries, TG_F32, shape);
    tg_tensor logs = call_scratch(&d->call, queries, TG_F32, TG_SHAPE(batch, groups, count, share));
    tg_op launch = decode_parts(tg_mut(parts), tg_mut(logs), queries, d->k, d->v, d->table,
                                d->lengths, s->window, s->scale, s->value_scale);
    add_parts(d, tg_generic(launch, "PAGE", d->page));
    if (is_whole)
        return call_end(&d->call, (tg_op){0});
    launch = decode_gather(tg_mut(output), parts, logs, attending_sinks(&d->call, d->q, s));
    return call_end(&d->call, tg_generic(attending_with_sinks(launch, s), "BP",
                                         kernels_tile_size(count, 1, MAX_PARTS)));
}

tg_op tg_attention_decode(tg_tensor o, tg_tensor q, tg_tensor k, tg_tensor v, tg_tensor lengths,
                          const tg_attention_options *options)
{
    struct decoding d = {o, q, k, v, .lengths = lengths, .options = attending_options(q, options)};
    REQUIRE_ARGUMENTS(ARGUMENT(q, TYPES_OPERANDS, "BHD"), ARGUMENT(k, TYPES_ANY, "BGLD"),
                      ARGUMENT(v, TYPES_ANY, "BGLV"), ARGUMENT(o, TYPES_ANY, "BHV"),
                      ARGUMENT(lengths, TYPES_I32, "B"));
    RETURN_IF_REFUSED(attending_check(__func__, q, k, v, &d.options));
    // Each sequence is one page, so only the shape of its table matters.
    d.table = call_hold(&d.call, tg_reshape(lengths, TG_SHAPE(kernels_extent(lengths, 0), 1)));
    return decode_evenly(&d);
}

static tg_op check_pages(const char *function, const struct decoding *d)
{
    tg_tensor o = d->o, q = d->q, k = d->k, v = d->v, table = d->table, lengths = d->lengths;
    REQUIRE_ARGUMENTS_AS(function, ARGUMENT(q, TYPES_OPERANDS, "BHD"),
                         ARGUMENT(k, TYPES_ANY, "PGLD"), ARGUMENT(v, TYPES_ANY, "PGLV"),
                         ARGUMENT(o, TYPES_ANY, "BHV"), ARGUMENT(table, TYPES_I32, "BN"),
                         ARGUMENT(lengths, TYPES_I32, "B"));
    REQUIRE_AS(function, tg_check(k) != TG_OK || d->page > 0, "a page must have a row");
    return attending_check(function, q, k, v, &d->options);
}

tg_op tg_attention_paged(tg_tensor o, tg_tensor q, tg_tensor k, tg_tensor v, tg_tensor table,
                         tg_tensor lengths, const tg_attention_options *options)
{
    struct decoding d = {
        o, q, k, v, table, lengths, kernels_extent(k, 2), .options = attending_options(q, options)};
    RETURN_IF_REFUSED(check_pages(__func__, &d));
    return decode_evenly(&d);
}

tg_op tg_attention_paged_balanced(tg_tensor o, tg_tensor q, tg_tensor k, tg_tensor v,
                                  tg_tensor table, tg_tensor lengths,
                                  const tg_attention_options *options)
{
    struct decoding d = {
        o, q, k, v, table, lengths, kernels_extent(k, 2), .options = attending_options(q, options)};
    const tg_attention_options *s = &d.options;
    RETURN_IF_REFUSED(check_pages(__func__, &d));
    tg_tensor queries = by_group(&d, q);
    int64_t batch = kernels_extent(q, 0), groups = kernels_extent(k, 1);
    int64_t blocks = (int64_t)BLOCKS_ON_A_PROCESSOR * kernels_device(q).processors;
    int64_t count = batch + 1 + (blocks - 1) / (groups ? groups : 1),
            share = kernels_extent(queries, 2);
    tg_tensor items = call_scratch(&d.call, queries, TG_I32, TG_SHAPE(count, 4));
    tg_tensor ranges = call_scratch(&d.call, queries, TG_I32, TG_SHAPE(count, 2));
    // The parts of one query lie end to end.
    int64_t width = kernels_extent(v, 3);
    tg_tensor parts = call_scratch(&d.call, queries, TG_F32, TG_SHAPE(groups, share, count, width));
    tg_tensor logs = call_scratch(&d.call, queries, TG_F32, TG_SHAPE(groups, share, count));

    tg_op launch = paged_plan(tg_mut(items), tg_mut(ranges), lengths, (int)kernels_extent(table, 1),
                              (int)kernels_extent(k, 2), s->window, (int)(count - batch));
    launch = tg_generic(launch, "BB", kernels_tile_size(batch, 32, 256));
    call_add(&d.call, tg_generic(launch, "BN", keys_in_a_tile(&d)));
    add_parts(&d, paged_parts(tg_mut(call_hold(&d.call, tg_permute(parts, TG_SHAPE(2, 0, 1, 3)))),
                              tg_mut(call_hold(&d.call, tg_permute(logs, TG_SHAPE(2, 0, 1)))),
                              queries, k, v, table, items, s->scale));
    parts = call_hold(&d.call, tg_reshape(parts, TG_SHAPE(groups, share, count * width)));
    launch = paged_gather(tg_mut(by_group(&d, o)), parts, logs, ranges,
                          attending_sinks(&d.call, q, s), s->value_scale);
    return call_end(&d.call, attending_with_sinks(launch, s));
}
