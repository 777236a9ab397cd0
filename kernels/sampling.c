// Chooses how to spread a draw over the device.
#include "call.h"
#include "sampling.tile.h"

enum {
    MOST_HELD = 8192,
    WARP_SHARE = 512,
    LEAST_GROUP = 32,
    MEASURED_TILE = 2048,
    LEAST_PART = 1024,
    MOST_PARTS = 256,
    DIGIT_BITS = 4,
};

struct draw {
    struct call call;
    tg_tensor indices, x, uniform;
    tg_sampling_options rows; // each setting that was not given is empty
    float temperature, p;     // for those
    tg_tensor tops, masses;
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

static tg_shape measure(struct draw *d, int size)
{
    tg_shape shape =
        TG_SHAPE(kernels_extent(d->x, 0), kernels_ceil_div(kernels_extent(d->x, 1), size));
    tg_shape tile = TG_SHAPE(1, size < MEASURED_TILE ? MEASURED_TILE / size : 1);
    d->tops = call_scratch(&d->call, d->x, TG_F32, shape);
    d->masses = call_scratch(&d->call, d->x, TG_F32, shape);
    tg_op op = measure_groups(tg_partition(d->tops, tile), tg_partition(d->masses, tile), d->x,
                              d->rows.temperature, d->temperature);
    call_add(&d->call, tg_generic(op, "G", size));
    return shape;
}

static tg_op draw_from_best_groups(struct draw *d)
{
    int size = kernels_tile_size(kernels_ceil_div(kernels_extent(d->x, 1), MOST_HELD), LEAST_GROUP,
                                 1 << 30);
    int64_t rows = measure(d, size).extents[0];
    tg_tensor lists = call_scratch(&d->call, d->x, TG_I32, TG_SHAPE(rows, 2, MOST_HELD));
    tg_op op = sample_best_groups(tg_mut(d->indices), tg_mut(lists), d->x, d->tops, d->masses,
                                  SETTINGS(d));
    return tg_hint(tg_generic(op, "G", size), "warps", MOST_HELD / WARP_SHARE);
}

static tg_op draw_from_nucleus(struct draw *d, bool is_whole)
{
    int size = kernels_tile_size(kernels_ceil_div(kernels_extent(d->x, 1), MOST_PARTS), LEAST_PART,
                                 MOST_HELD);
    tg_shape shape = measure(d, size);
    tg_tensor above[2], least[2];
    for (int k = 0; k < 2; k++) {
        above[k] = call_scratch(&d->call, d->x, TG_F32,
                                TG_SHAPE(shape.extents[0], shape.extents[1], 1 << DIGIT_BITS));
        least[k] = call_scratch(&d->call, d->x, TG_U32, shape);
    }
    tg_dtype dtype = kernels_describe(d->x).dtype;
    int last = is_whole ? 28 : dtype == TG_BF16 ? 16 : dtype == TG_F16 ? 12 : 0, now = 0;
    for (int shift = 32 - DIGIT_BITS; shift >= last; shift -= DIGIT_BITS) {
        now = !now;
        tg_op op = narrow_nucleus(tg_mut(above[now]), tg_mut(least[now]), above[!now], least[!now],
                                  d->x, d->tops, d->masses, shift, SETTINGS(d));
        call_add(&d->call, tg_hint(tg_generic(op, "G", size), "warps", 4));
    }
    tg_op op = sample_nucleus(tg_mut(d->indices), above[now], least[now], d->x, d->tops, d->masses,
                              last, SETTINGS(d));
    return tg_generic(op, "G", size);
}

static tg_op draw(struct draw *d)
{
    tg_sampling_options *rows = &d->rows;
    bool counts = rows->top_k.id, is_whole = !rows->top_p.id && d->p >= 1;
    rows->temperature = by_row(&d->call, rows->temperature, TG_F32, d->x);
    rows->top_k = by_row(&d->call, rows->top_k, TG_I32, d->x);
    rows->top_p = by_row(&d->call, rows->top_p, TG_F32, d->x);
    rows->min_p = by_row(&d->call, rows->min_p, TG_F32, d->x);
    int64_t length = kernels_extent(d->x, 1);
    if (length > MOST_HELD)
        return call_end(&d->call, counts || length > (int64_t)MOST_PARTS * MOST_HELD
                                      ? draw_from_best_groups(d)
                                      : draw_from_nucleus(d, is_whole));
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
