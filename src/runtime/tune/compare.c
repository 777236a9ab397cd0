// Compares results on their device, with the kernel of compare.tile.
#include "runtime/tune/compare.h"

#include <string.h>

extern const char compare_source[];

enum { LONGEST_RUN = 1 << 30 };

// The rest are compared exactly, as bytes.
static bool is_rounded(tg_dtype dtype)
{
    return dtype_is_float(dtype) && dtype != TG_F8E8M0 && tg_dtype_bits(dtype) >= 8;
}

// A kernel is likely to round its intermediate values as coarsely as its narrowest tensor.
static double tolerance_of(const struct node *launch, tg_dtype result)
{
    if (!is_rounded(result))
        return 0;
    int bits = tg_dtype_bits(result);
    if (bits == 8)
        return 0.25;
    for (int i = 0; i < launch->access_count; i++) {
        const struct tensor *tensor = launch->accesses[i].tensor;
        if (tensor && dtype_is_float(tensor->dtype) && tg_dtype_bits(tensor->dtype) < bits)
            bits = tg_dtype_bits(tensor->dtype);
    }
    return bits == 64 ? 1e-9 : bits == 32 ? 2e-3 : 5e-2;
}

// Up to LONGEST_RUN bytes of the tensor's span, from `offset`.
static tg_tensor run_of(const struct tensor *tensor, uint64_t offset)
{
    tg_dtype dtype = is_rounded(tensor->dtype) ? tensor->dtype : TG_U8;
    uint64_t left = tensor->high - tensor->low - offset;
    int64_t count = (left < LONGEST_RUN ? (int64_t)left : LONGEST_RUN) / dtype_size(dtype);
    struct layout layout = {tensor->low + offset, dtype, TG_SHAPE(count), {1}};
    struct tensor *run = NULL;
    tg_status status = tensor_create(tensor->storage, &layout, true, &run);
    return tensor_handle(status, run);
}

static tg_status open_kernel(struct loaded_kernel **kernel)
{
    static void *state;
    struct module_file file = {"compare.tile", compare_source, strlen(compare_source), 0, NULL};
    struct module_options options = {.file_count = 1, .files = &file, .sealed = true};
    struct loaded_module *loaded;
    TRY(module_open_once(&state, &options, NULL, 0, true, &loaded));
    *kernel = &loaded->kernels[0];
    return TG_OK;
}

tg_status compare_results(const struct node *launch, const struct tensor *got,
                          const struct tensor *wanted, uint64_t *differences)
{
    struct loaded_kernel *kernel;
    struct tensor *counter;
    TRY(open_kernel(&kernel));
    TRY(tensor_allocate(got->device, TG_U64, &TG_SHAPE(1), false, &counter));
    tg_tensor count = tensor_handle(TG_OK, counter);
    tg_op op = tg_fill(count, 0);
    for (uint64_t offset = 0; offset < got->high - got->low; offset += LONGEST_RUN) {
        tg_tensor one = run_of(got, offset), other = run_of(wanted, offset);
        tg_argument arguments[] = {tg_tensor_argument(count), tg_tensor_argument(one),
                                   tg_tensor_argument(other),
                                   tg_real_argument(tolerance_of(launch, got->dtype))};
        op = tg_then(op, launch_create(kernel, arguments, COUNT_OF(arguments), NULL));
        tg_release(one);
        tg_release(other);
    }
    op = tg_then(op, tg_read(count, differences, sizeof *differences));
    tg_release(count);
    return tg_sync(op);
}
