// Makes, keeps and compares the tests' tensors.
#include "samples.h"

#include "base/dtype.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

static struct sample kept[1024];
static size_t kept_count;
static uint64_t next_seed;

static void assert_ok(tg_status status)
{
    if (status != TG_OK)
        fail_msg("%s", tg_error());
}

void assert_runs(tg_op op)
{
    assert_ok(tg_sync(op));
}

void assert_fails(tg_op op, const char *words)
{
    assert_int_not_equal(tg_sync(op), TG_OK);
    if (!strstr(tg_error(), words))
        fail_msg("no \"%s\" in: %s", words, tg_error());
}

bool on_gpu(void)
{
    tg_device_info info;
    assert_ok(tg_device_describe(tg_device_default(), &info));
    return info.is_cuda && !strstr(info.name, "Simulated");
}

static struct sample *keep(tg_tensor tensor)
{
    assert_ok(tg_check(tensor));
    assert_true(kept_count < COUNT(kept));
    kept[kept_count] = (struct sample){.tensor = tensor};
    return &kept[kept_count++];
}

tg_tensor sample_keep(tg_tensor tensor)
{
    return keep(tensor)->tensor;
}

// Decodes on the host, so that reading needs no kernel of its own.
struct sample sample_of(tg_tensor tensor)
{
    struct sample *sample = keep(tensor);
    tg_tensor_info info;
    assert_ok(tg_tensor_describe(tensor, &info));
    sample->count = info.count;
    sample->values = calloc((size_t)info.count + 1, sizeof(double));
    assert_non_null(sample->values);
    assert_runs(tg_read(tensor, sample->values, info.size));

    // From the end, so that each value lands on bytes that were already decoded.
    const uint8_t *bytes = (const uint8_t *)sample->values;
    int size = tg_dtype_bits(info.dtype) / 8;
    for (int64_t i = info.count - 1; i >= 0; i--) {
        uint64_t bits = size ? 0 : bytes[i / 2] >> i % 2 * 4 & 15;
        memcpy(&bits, bytes + i * size, (size_t)size);
        sample->values[i] = dtype_decode(info.dtype, bits);
    }
    return *sample;
}

struct sample sample_normal(tg_dtype dtype, tg_shape shape)
{
    return sample_of(tg_normal(dtype, shape, 0, 1, ++next_seed));
}

struct sample sample_uniform(tg_dtype dtype, tg_shape shape, double low, double high)
{
    return sample_of(tg_uniform(dtype, shape, low, high, ++next_seed));
}

struct sample sample_from(tg_dtype dtype, tg_shape shape, const double *values)
{
    tg_tensor exact = sample_keep(tg_empty(TG_F64, shape)), tensor = tg_empty(dtype, shape);
    tg_tensor_info info;
    assert_ok(tg_tensor_describe(exact, &info));
    assert_runs(tg_then(tg_write(exact, values, info.size), tg_convert(tensor, exact)));
    return sample_of(tensor);
}

struct sample sample_output(tg_dtype dtype, tg_shape shape)
{
    return sample_of(tg_full(dtype, shape, dtype_is_float(dtype) ? NAN : 99));
}

struct sample sample_spaced(struct sample sample)
{
    tg_tensor_info info;
    assert_ok(tg_tensor_describe(sample.tensor, &info));
    tg_shape larger = info.shape;
    for (int axis = 0; axis < larger.rank; axis++)
        larger.extents[axis]++;
    tg_tensor part = sample_keep(tg_zeros(info.dtype, larger));
    for (int axis = 0; axis < larger.rank; axis++)
        part = sample_keep(tg_slice(part, axis, 1, larger.extents[axis]));
    assert_runs(tg_copy(part, sample.tensor));
    sample.tensor = part;
    return sample;
}

tg_tensor sample_laid_out(struct sample matrix, bool transposed)
{
    tg_tensor_info info;
    assert_ok(tg_tensor_describe(matrix.tensor, &info));
    if (!transposed)
        return matrix.tensor;
    tg_shape flipped = TG_SHAPE(info.shape.extents[1], info.shape.extents[0]);
    tg_tensor view =
        sample_keep(tg_permute(sample_keep(tg_empty(info.dtype, flipped)), TG_SHAPE(1, 0)));
    assert_runs(tg_copy(view, matrix.tensor));
    return view;
}

int samples_release(void **state)
{
    (void)state;
    for (; kept_count; kept_count--) {
        tg_release(kept[kept_count - 1].tensor);
        free(kept[kept_count - 1].values);
    }
    return 0;
}

void assert_holds(struct sample expected, double absolute, double relative)
{
    const double *got = sample_of(tg_read_only(expected.tensor)).values;
    for (int64_t i = 0; i < expected.count; i++) {
        double wanted = expected.values[i];
        bool is_same = got[i] == wanted || (isnan(got[i]) && isnan(wanted));
        if (!is_same &&
            !(isfinite(wanted) && fabs(got[i] - wanted) <= absolute + relative * fabs(wanted)))
            fail_msg("element %" PRId64 " of %" PRId64 " is %.9g, not %.9g", i, expected.count,
                     got[i], wanted);
    }
}

double sample_epsilon(tg_dtype dtype)
{
    if (!dtype_is_float(dtype))
        return 0;
    return dtype_decode(dtype, dtype_encode(dtype, 1) + (dtype == TG_TF32 ? 1 << 13 : 1)) - 1;
}
