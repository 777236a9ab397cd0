// Chooses how to spread a draw over the device.
#include "call.h"
#include "sampling.tile.h"

enum { MOST_HELD = 8192, WARP_SHARE = 512, LEAST_GROUP = 32, LEAST_PART = 2048, MOST_PARTS = 256 };

struct draw {
    struct call call;
    tg_tensor indices, x, uniform;
    tg_sampling_options rows; // each setting that was not given is empty
    float temperature, p;     // for those
};

#define SETTINGS(d)                                                                         \
    (d)->uniform, (d)->rows.temperature, (d)->rows.top_k, (d)->rows.top_p, (d)->rows.min_p, \
        (d)->temperature, (d)->p

// One value for each row of x; or none, for a zeroed handle.
static tg_tensor by_row(struct call *call, tg_tensor setting, tg_dtype dtype, tg_tensor x)
{
    if (!setting.id)
        return call_scratch(call, x, dtype, TG_SHAPE(0));
    return call_hold(call, tg_broadcast(setting, TG_SHAPE(kernels_extent(x, 0))));
}

static tg_op draw_from_long_rows(struct draw *d)
{
    int64_t rows = kernels_extent(d->x, 0), length = kernels_extent(d->x, 1);
    int group = kernels_tile_size(kernels_ceil_div(length, MOST_HELD), LEAST_GROUP, 1 << 30);
    int part = kernels_tile_size(kernels_ceil_div(length, MOST_PARTS), LEAST_PART, MOST_HELD);
    part = group > part ? group : part;
    int64_t parts = kernels_ceil_div(length, part);
    int size = parts <= MOST_PARTS ? part : 1; // of a sorted part

    tg_tensor tops =
        call_scratch(&d->call, d->x, TG_F32, TG_SHAPE(rows, kernels_ceil_div(length, group)));
    tg_tensor sorted =
        call_scratch(&d->call, d->x, kernels_describe(d->x).dtype, TG_SHAPE(rows, parts * size));
    tg_tensor sums = call_scratch(&d->call, d->x, TG_F32, TG_SHAPE(rows, parts * size));
    tg_op op = survey_parts(tg_partition(tops, TG_SHAPE(1, part / group)), tg_mut(sorted),
                            tg_mut(sums), d->x, SETTINGS(d));
    bool gathers = !kernels_use_ptx(d->x); // and then it has more warps, which compile faster
    op = tg_hint(tg_generic(op, "GATHERS", gathers), "warps", gathers ? 16 : part / WARP_SHARE);
    call_add(&d->call, tg_generic(tg_generic(op, "G", group), "S", size));

    tg_tensor lists = call_scratch(&d->call, d->x, TG_I32, TG_SHAPE(rows, 2, MOST_HELD));
    op = sample_long(tg_mut(d->indices), tg_mut(lists), d->x, tops, sorted, sums, SETTINGS(d));
    op = tg_generic(op, "BP", kernels_tile_size(parts, 32, MOST_PARTS));
    op = tg_generic(tg_generic(op, "G", group), "S", size);
    return tg_hint(op, "warps", MOST_HELD / WARP_SHARE);
}

static tg_op draw(struct draw *d)
{
    tg_sampling_options *rows = &d->rows;
    rows->temperature = by_row(&d->call, rows->temperature, TG_F32, d->x);
    rows->top_k = by_row(&d->call, rows->top_k, TG_I32, d->x);
    rows->top_p = by_row(&d->call, rows->top_p, TG_F32, d->x);
    rows->min_p = by_row(&d->call, rows->min_p, TG_F32, d->x);
    int64_t length = kernels_extent(d->x, 1);
    if (length > MOST_HELD)
        return call_end(&d->call, draw_from_long_rows(d));
    int held = kernels_tile_size(length, 32, MOST_HELD);
    tg_op op = tg_generic(sample_short(tg_mut(d->indices), d->x, SETTINGS(d)), "B", held);
    return call_end(&d->call, tg_hint(op, "warps", kernels_ceil_div(held, WARP_SHARE)));
}

static tg_op check_draw(const char *function, tg_tensor indices, tg_tensor x, tg_tensor uniform)
{
    REQUIRE_ARGUMENTS_AS(function, ARGUMENT(x, TYPES_FLOATS, "RC"),
                         ARGUMENT(indices, TYPES_INDICES, "R"), ARGUMENT(uniform, TYPES_F32, "R"));
    REQUIRE_AS(function, tg_check(x) != TG_OK || kernels_extent(x, 1), "the rows are empty");
    return (tg_op){0};
}

tg_op tg_top_p(tg_tensor indices, tg_tensor x, tg_tensor uniform, float p, float temperature)
{
    RETURN_IF_REFUSED(check_draw(__func__, indices, x, uniform));
    REQUIRE(temperature > 0, "it needs temperature > 0, and that is %g", temperature);
    return draw(&(struct draw){
        .indices = indices, .x = x, .uniform = uniform, .temperature = temperature, .p = p});
}

tg_op tg_sample(tg_tensor indices, tg_tensor x, tg_tensor uniform,
                const tg_sampling_options *options)
{
    RETURN_IF_REFUSED(check_draw(__func__, indices, x, uniform));
    struct draw d = {.indices = indices, .x = x, .uniform = uniform, .temperature = 1, .p = 1};
    if (options)
        d.rows = *options;
    tg_shape rows = TG_SHAPE(kernels_extent(x, 0));
    RETURN_IF_REFUSED(
        kernels_check_broadcast(__func__, "temperature", d.rows.temperature, TYPES_F32, rows));
    RETURN_IF_REFUSED(kernels_check_broadcast(__func__, "top_k", d.rows.top_k, TYPES_I32, rows));
    RETURN_IF_REFUSED(kernels_check_broadcast(__func__, "top_p", d.rows.top_p, TYPES_F32, rows));
    RETURN_IF_REFUSED(kernels_check_broadcast(__func__, "min_p", d.rows.min_p, TYPES_F32, rows));
    return draw(&d);
}

tg_op tg_penalize(tg_tensor x, tg_tensor counts, tg_tensor repetition, tg_tensor presence,
                  tg_tensor frequency)
{
    REQUIRE_ARGUMENTS(ARGUMENT(x, TYPES_FLOATS, "RC"), ARGUMENT(counts, TYPES_I32, "RC"));
    tg_shape rows = TG_SHAPE(kernels_extent(x, 0));
    REQUIRE_BROADCAST(repetition, TYPES_F32, rows);
    REQUIRE_BROADCAST(presence, TYPES_F32, rows);
    REQUIRE_BROADCAST(frequency, TYPES_F32, rows);
    struct call call = {0};
    repetition = by_row(&call, repetition, TG_F32, x);
    presence = by_row(&call, presence, TG_F32, x);
    frequency = by_row(&call, frequency, TG_F32, x);
    return call_end(&call, penalize(tg_mut(x), counts, repetition, presence, frequency));
}
