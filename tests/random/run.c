// Runs one trial in several ways, and compares each with the plainest.
//
// Each way has other junk in the guard zones, so a stray read shows as a difference, and a stray
// write as a change in the junk. Both rules of ownership hold even for a launch that fails.
#include "random/run.h"

#include "base/odd_float_mode.h"
#include "lang/module.h"
#include "random/rebind.h"
#include "runtime/launch/launch_options.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>
#include <tegula/tegula.h>

enum {
    DTYPES_EVERYWHERE =
        DTYPES_BOOL | DTYPES_NUMBER | DTYPE_BIT(TG_F16) | DTYPE_BIT(TG_BF16) | DTYPE_BIT(TG_TF32),
};

static const struct ir_traits oldest_gpu = {.dtypes = DTYPES_EVERYWHERE};
static const struct ir_traits newest_gpu = {.dtypes = DTYPES_ALL & ~DTYPE_BIT(TG_I4),
                                            .scaled_mma = true};

static const struct way {
    const char *name;
    const struct ir_traits *traits;
    uint32_t flags;
    bool on_gpu;
    bool varies; // by the seed, it is reached by rebinding, or from a thread in an odd float mode
} ways[] = {
    {"unoptimised, with every check", .flags = VARIANT_UNOPTIMIZED | IR_EVERY_CHECK},
    {"optimised, with every check", .flags = IR_EVERY_CHECK},
    {"optimised, with checks placed", .varies = true},
    {"as for the oldest GPU, sanitized", .flags = VARIANT_SANITIZED, .traits = &oldest_gpu},
    {"as for the newest GPU, checks kept", .flags = IR_KEEP_CHECKS, .traits = &newest_gpu},
    {"on the GPU", .on_gpu = true, .varies = true},
};

struct program {
    tg_module module;
    tg_kernel kernel;
    const struct run_options *options;
};

struct run {
    const struct trial *trial;
    const struct program *program;
    const struct way *way;
    uint32_t backend;
    struct buffer *report;
    tg_status status;
    char message[512];
    struct buffer before[TENSOR_COUNT], after[TENSOR_COUNT]; // whole allocations
    tg_tensor allocations[TENSOR_COUNT];
    struct arguments arguments;
};

static int64_t element_count(const struct layout *tensor)
{
    int64_t count = 1;
    for (int k = 0; k < tensor->shape.rank; k++)
        count *= tensor->shape.extents[k];
    return count;
}

// Where in the allocation an element is, given its place in row-major order.
static int64_t position_of(const struct layout *tensor, int64_t index)
{
    int64_t position = tensor->offset;
    for (int k = tensor->shape.rank - 1; k >= 0; k--) {
        position += index % tensor->shape.extents[k] * tensor->strides[k];
        index /= tensor->shape.extents[k];
    }
    return position;
}

static uint64_t get(const struct layout *tensor, const struct buffer *bytes, int64_t position)
{
    size_t size = (size_t)dtype_size(tensor->dtype);
    uint64_t bits = 0;
    memcpy(&bits, bytes->bytes + (size_t)position * size, size);
    return bits;
}

static void set(const struct layout *tensor, struct buffer *bytes, int64_t position, uint64_t bits)
{
    size_t size = (size_t)dtype_size(tensor->dtype);
    memcpy(bytes->bytes + (size_t)position * size, &bits, size);
}

static void fill(struct run *run, int role)
{
    const struct layout *tensor = &run->trial->tensors[role];
    struct buffer *bytes = &run->before[role];
    uint64_t state = run->trial->seed * TENSOR_COUNT + (uint64_t)role;
    uint64_t junk = ~state + (uint64_t)(run->way - ways);
    uint64_t block[16];
    for (int64_t left = tensor->allocated * dtype_size(tensor->dtype); left > 0;) {
        size_t size = left < (int64_t)sizeof block ? (size_t)left : sizeof block;
        for (size_t i = 0; i < sizeof block / sizeof *block; i++)
            block[i] = random_next(&junk);
        buffer_append(bytes, block, size);
        left -= (int64_t)size;
    }
    bool starts_as_zeros = role == TENSOR_MARK || role == TENSOR_TRACE || role == TENSOR_CLAIMS;
    for (int64_t i = 0, count = element_count(tensor); i < count && bytes->bytes && !bytes->failed;
         i++)
        set(tensor, bytes, position_of(tensor, i),
            starts_as_zeros          ? 0
            : role == TENSOR_OFFSETS ? run->trial->offsets[i]
            : run->trial->family == FAMILY_PIPELINES
                ? dtype_encode(tensor->dtype, random_below(&state, 5) - 2)
                : random_element(&state, tensor->dtype));
    buffer_append(&run->after[role], bytes->bytes, bytes->size);
}

static tg_status upload(struct run *run)
{
    TRY(tg_device_use(run->way->on_gpu ? tg_device_cuda(0) : tg_device_cpu(0)));
    for (int role = 0; role < TENSOR_COUNT; role++) {
        const struct layout *tensor = &run->trial->tensors[role];
        fill(run, role);
        TRY(buffer_status(&run->before[role]));
        TRY(buffer_status(&run->after[role]));
        run->allocations[role] = tg_empty(tensor->dtype, TG_SHAPE(tensor->allocated));
        run->arguments.tensors[role] =
            tg_strided(run->allocations[role], tensor->offset, tensor->shape, tensor->strides);
    }
    run->arguments.s = run->trial->s;
    run->arguments.t = run->trial->t;
    run->arguments.r = run->trial->r;
    tg_op writes = tg_nothing();
    for (int role = 0; role < TENSOR_COUNT; role++)
        writes = tg_then(writes, tg_write(run->allocations[role], run->before[role].bytes,
                                          run->before[role].size));
    return tg_sync(writes);
}

static tg_status download(struct run *run)
{
    tg_op reads = tg_nothing();
    for (int role = 0; role < TENSOR_COUNT; role++)
        reads = tg_then(
            reads, tg_read(run->allocations[role], run->after[role].bytes, run->after[role].size));
    return tg_sync(reads);
}

static tg_op launch_on(const struct run *run, const struct arguments *given)
{
    int first_shared = run->trial->shares_trace ? TENSOR_TRACE : TENSOR_BINS;
    tg_argument arguments[TENSOR_COUNT + 3] = {
        [TENSOR_COUNT] = tg_signed_argument(given->s),
        tg_signed_argument(given->t),
        tg_real_argument(given->r),
    };
    for (int role = 0; role < TENSOR_COUNT; role++)
        arguments[role] = role < first_shared ? tg_pieces_argument(tg_mut(given->tensors[role]))
                                              : tg_tensor_argument(given->tensors[role]);
    return tg_launch(run->program->kernel, arguments, TENSOR_COUNT + 3);
}

static tg_op launch(const void *context, const struct arguments *arguments)
{
    const struct run *run = context;
    tg_op op = launch_with_flags(launch_on(run, arguments), run->way->flags | run->backend);
    return run->way->traits ? launch_with_traits(op, run->way->traits) : op;
}

static void release(struct run *run)
{
    for (int role = 0; role < TENSOR_COUNT; role++) {
        tg_release(run->arguments.tensors[role]);
        tg_release(run->allocations[role]);
        buffer_release(&run->before[role]);
        buffer_release(&run->after[role]);
    }
}

// Starts a line of the report, and gives it.
static struct buffer *complain(const struct run *run)
{
    buffer_print(run->report, "%s: ", run->way->name);
    return run->report;
}

static bool guard_is_intact(struct run *run, int role)
{
    const struct layout *tensor = &run->trial->tensors[role];
    struct buffer *expected = &run->before[role];
    for (int64_t i = 0, count = role < TENSOR_A ? element_count(tensor) : 0; i < count; i++) {
        int64_t position = position_of(tensor, i);
        set(tensor, expected, position, get(tensor, &run->after[role], position));
    }
    if (memcmp(expected->bytes, run->after[role].bytes, expected->size) == 0)
        return true;
    buffer_print(complain(run), "a stray write in or near '%s'\n", tensor->name);
    return false;
}

static uint64_t element(const struct run *run, const struct buffer *bytes, int role, int64_t index)
{
    const struct layout *tensor = &run->trial->tensors[role];
    return get(tensor, &bytes[role], position_of(tensor, index));
}

// What is wrong with one element of the outputs, or NULL. Under bad offsets the language does not
// say who owns it, so the programs tell by their claims.
static const char *judge_element(const struct run *run, int64_t index, int64_t columns)
{
    int32_t owner;
    if (run->trial->has_bad_offsets) {
        int32_t claims = (int32_t)element(run, run->after, TENSOR_CLAIMS, index);
        if (claims / ONE_CLAIM > 1)
            return "has several owners";
        owner = claims % ONE_CLAIM;
    } else {
        owner = trial_owner(run->trial, index / columns, index % columns);
    }
    int32_t mark = (int32_t)element(run, run->after, TENSOR_MARK, index);
    if (mark != 0 && mark != owner)
        return "has the mark of a program that does not own it";
    for (int role = 0; role < TENSOR_TRACE && owner == 0; role++)
        if (element(run, run->after, role, index) != element(run, run->before, role, index))
            return "is in no segment, but was written";
    return NULL;
}

static bool writes_are_own(const struct run *run)
{
    const struct layout *tensor = &run->trial->tensors[TENSOR_MARK];
    int64_t columns = tensor->shape.extents[1];
    for (int64_t i = 0, count = element_count(tensor); i < count; i++) {
        const char *fault = judge_element(run, i, columns);
        if (fault) {
            buffer_print(complain(run), "element [%" PRId64 "][%" PRId64 "] %s\n", i / columns,
                         i % columns, fault);
            return false;
        }
    }
    return true;
}

// Whether the latest error is one that the trial ran the risk of.
static bool was_risked(const struct trial *trial, tg_status status)
{
    bool is_known_bad =
        status == TG_COMPILE_ERROR && (strstr(tg_error(), "access leaves the piece") ||
                                       strstr(tg_error(), "outside the tile's extent"));
    bool is_sanitizers = strstr(tg_error(), ": race: ") || strstr(tg_error(), ": stray access: ");
    bool is_unmet = status == TG_INVALID && strstr(tg_error(), "requires `");
    if (trial->must_be_refused && status == TG_COMPILE_ERROR && strstr(tg_error(), "signature"))
        return true;
    return trial->may_fail && !is_sanitizers &&
           (status == TG_CHECK_FAILED || is_known_bad || is_unmet);
}

// Sets the run's status. False if an unsafe rebinding was accepted on the way.
static bool reach_launch(struct run *run)
{
    uint64_t route = run->way->varies ? run->trial->seed % 4 : 0;
    struct rebinding rebinding = {run->trial, run->program->module, &run->arguments, launch,
                                  .context = run};
    if (route & 1)
        odd_float_mode_enter();
    bool is_rebound = route & 2 && run_by_rebinding(&rebinding);
    run->status = is_rebound ? rebinding.status : tg_sync(launch(run, &run->arguments));
    fesetenv(FE_DFL_ENV);
    *run->program->options->rebound += is_rebound;
    if (rebinding.accepted)
        buffer_print(complain(run), "rebinding accepted %s\n", rebinding.accepted);
    return !rebinding.accepted;
}

// Runs one way, and judges it by itself.
static enum verdict execute(struct run *run)
{
    tg_status status = upload(run);
    if (status == TG_OK) {
        if (!reach_launch(run))
            return VERDICT_NOT_REFUSED;
        if (run->status != TG_OK)
            strncat(run->message, tg_error(), sizeof run->message - 1);
        if (run->status == TG_COMPILE_ERROR && was_risked(run->trial, run->status))
            return VERDICT_REJECTED;
        status = run->status == TG_OK || was_risked(run->trial, run->status) ? download(run)
                                                                             : run->status;
    }
    if (status != TG_OK) {
        buffer_print(complain(run), "%s\n", tg_error());
        return status == TG_COMPILE_ERROR ? VERDICT_NOT_COMPILED : VERDICT_ERROR;
    }
    if (!writes_are_own(run))
        return VERDICT_STRAY_WRITE;
    for (int role = 0; role < TENSOR_COUNT; role++)
        if (!guard_is_intact(run, role))
            return VERDICT_STRAY_WRITE;
    if (run->trial->has_bad_offsets && run->status == TG_OK) {
        buffer_print(complain(run), "bad offsets did not fail the launch\n");
        return VERDICT_NOT_REFUSED;
    }
    if (run->trial->must_be_refused) {
        buffer_print(complain(run), "a signature with an effect was compiled\n");
        return VERDICT_NOT_REFUSED;
    }
    return run->status == TG_OK ? VERDICT_AGREED : VERDICT_CHECK_FAILED;
}

static bool agree(int role, tg_dtype dtype, uint64_t expected_bits, uint64_t actual_bits)
{
    if (expected_bits == actual_bits)
        return true;
    double expected = dtype_decode(dtype, expected_bits), actual = dtype_decode(dtype, actual_bits);
    if (isnan(expected) && isnan(actual))
        return true;
    return role == TENSOR_NEAR && fabs(actual - expected) <= NEAR_BOUND * fmax(1, fabs(expected));
}

static bool same_elements(const struct run *reference, const struct run *run, int role)
{
    const struct layout *tensor = &run->trial->tensors[role];
    for (int64_t i = 0, count = element_count(tensor); i < count; i++) {
        uint64_t expected = get(tensor, &reference->after[role], position_of(tensor, i));
        uint64_t actual = get(tensor, &run->after[role], position_of(tensor, i));
        if (agree(role, tensor->dtype, expected, actual))
            continue;
        buffer_print(complain(run), "%s", tensor->name);
        int64_t block = count;
        for (int k = 0; k < tensor->shape.rank; k++) {
            block /= tensor->shape.extents[k];
            buffer_print(run->report, "[%" PRId64 "]", i / block % tensor->shape.extents[k]);
        }
        buffer_print(run->report, " has bits %" PRIx64 ", not %" PRIx64 "\n", actual, expected);
        return false;
    }
    return true;
}

static enum verdict compare(const struct run *reference, const struct run *run,
                            enum verdict verdict)
{
    // An access that would surely fail is refused unless it is known to be out of reach, and the
    // optimiser knows more of both.
    if (reference->status == TG_COMPILE_ERROR || run->status == TG_COMPILE_ERROR)
        return VERDICT_REJECTED;
    bool may_differ = run->trial->reads_nan_bits;
    if (run->status != reference->status && may_differ)
        return VERDICT_CHECK_FAILED;
    if (run->status != reference->status) {
        buffer_print(complain(run), "status %d (%s), not %d (%s)\n", run->status, run->message,
                     reference->status, reference->message);
        return VERDICT_OTHER_STATUS;
    }
    for (int role = 0; role < TENSOR_A && run->status == TG_OK; role++)
        if (!(may_differ && role == TENSOR_MARK) && !same_elements(reference, run, role))
            return VERDICT_OTHER_RESULT;
    return verdict;
}

static void discard(void *context, const void *bytes, size_t size)
{
    (void)context;
    (void)bytes;
    (void)size;
}

static bool assembles(const struct run *run)
{
    const struct run_options *options = run->program->options;
    int architecture = options->architecture;
    tg_op op = launch_with_flags(launch_on(run, &run->arguments), options->backend);
    tg_status status = tg_precompile_to(&op, 1, architecture, discard, NULL);
    if (status == TG_OK || status == run->status) // a refused launch has no code
        return true;
    buffer_print(run->report, "for sm_%d: %s\n", architecture, tg_error());
    return false;
}

static enum verdict run_every_way(const struct trial *trial, const struct program *program,
                                  struct buffer *report)
{
    const struct run_options *options = program->options;
    struct run reference = {.trial = trial, .program = program, .way = ways, .report = report};
    enum verdict verdict = execute(&reference);
    for (size_t i = 1; i < sizeof ways / sizeof *ways && verdict < VERDICT_FIRST_FAULT; i++) {
        // The larger families are for a GPU, and slow on the CPU.
        if (ways[i].on_gpu ? !options->uses_gpu
                           : options->uses_gpu && trial->family != FAMILY_SMALL)
            continue;
        struct run run = {.trial = trial, .program = program, .way = &ways[i], .report = report};
        run.backend = ways[i].on_gpu ? options->backend : 0;
        verdict = execute(&run);
        if (verdict < VERDICT_FIRST_FAULT)
            verdict = compare(&reference, &run, verdict);
        release(&run);
    }
    if (verdict < VERDICT_REJECTED && options->architecture && !assembles(&reference))
        verdict = VERDICT_ERROR;
    release(&reference);
    return verdict;
}

enum verdict run_trial(const struct trial *trial, const char *source,
                       const struct run_options *options, struct buffer *report)
{
    tg_module module = tg_module_compile(source, &(tg_module_options){.name = "trial.tile"});
    tg_kernel kernel = tg_module_kernel(module, "trial");
    tg_status status = tg_check(kernel);
    enum verdict verdict = VERDICT_REJECTED;
    if (status == TG_OK) {
        verdict = run_every_way(trial, &(struct program){module, kernel, options}, report);
    } else if (!was_risked(trial, status)) {
        buffer_print(report, "%s\n", tg_error());
        verdict = status == TG_COMPILE_ERROR ? VERDICT_NOT_COMPILED : VERDICT_ERROR;
    }
    tg_release(kernel);
    tg_release(module);
    return verdict;
}
