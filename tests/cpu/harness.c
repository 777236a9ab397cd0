// See harness.h.
#include "harness.h"

#include "runtime/schedule/op.h"

#include <pthread.h>
#include <stdlib.h>

enum { MAX_THREADS = 8 };

static const struct source source = {"test.tile", "", 0};

void at_line(struct harness *h, uint32_t line)
{
    struct location location = {.source = &source, .line = line, .column = 1};
    h->f->position = arena_copy(h->arena, &location, 1, sizeof location);
}

void begin_kernel(struct harness *h)
{
    static const struct location start = {.source = &source, .line = 1, .column = 1};
    h->f = ir_function_new(h->arena, "test", &start);
    h->f->optimize = false;
    h->slot_count = SLOT_FIRST_PARAMETER;
}

struct job {
    void (*scenario)(struct harness *);
    struct toolchain toolchain;
};

static void run_job(struct arena *arena, void *context)
{
    const struct job *job = context;
    struct harness h = {.arena = arena, .toolchain = job->toolchain};
    begin_kernel(&h);
    job->scenario(&h);
}

void run_scenario(void (*scenario)(struct harness *))
{
    struct job job = {.scenario = scenario};
    assert_int_equal(cpu_target.open(0, &job.toolchain), TG_OK);
    for (; job.toolchain.format_version >= 0; job.toolchain.format_version--) {
        struct arena arena = {0};
        tg_status status = arena_try(&arena, run_job, &job);
        arena_release(&arena);
        if (status != TG_OK)
            fail_msg("%s", tg_error());
    }
}

struct ir_op *scalar_argument(struct harness *h, tg_dtype dtype, uint64_t bits)
{
    assert_true(h->slot_count < MAX_SLOTS);
    h->frame[h->slot_count] = bits;
    return ir_leaf(h->f, IR_PARAMETER, dtype, h->slot_count++, NULL);
}

struct ir_op *int_argument(struct harness *h, int32_t value)
{
    return scalar_argument(h, TG_I32, (uint32_t)value);
}

struct ir_op *block_id(struct harness *h)
{
    return ir_leaf(h->f, IR_BLOCK_ID, TG_I32, 0, NULL);
}

struct ir_op *memory_argument(struct harness *h, const char *name, void *data, tg_dtype dtype,
                              int32_t count, int32_t stride, bool is_written)
{
    struct ir_memory memory = {name, h->f->memory_count, h->slot_count, 1, dtype, is_written};
    ARENA_PUSH(h->arena, h->f->memories, h->f->memory_count, memory);
    struct ir_op *base = scalar_argument(h, TG_U64, (uintptr_t)data);
    int_argument(h, count);
    scalar_argument(h, TG_I64, (uint64_t)stride);
    return base;
}

static struct ir_access shared_access(enum ir_order order)
{
    return (struct ir_access){IR_CHAIN_SHARED, -1, order, IR_SCOPE_DEVICE};
}

struct ir_op *read_at(struct harness *h, enum ir_order order, tg_dtype dtype, struct ir_op *base,
                      struct ir_op *index)
{
    return ir_elements_access(h->f, IR_GATHER, shared_access(order), base,
                              ir_convert(h->f, index, TG_I64), ir_bool(h->f, true),
                              ir_constant(h->f, ir_scalar(dtype), 0));
}

void write_at(struct harness *h, enum ir_order order, struct ir_op *base, struct ir_op *index,
              struct ir_op *value)
{
    ir_elements_access(h->f, IR_SCATTER, shared_access(order), base,
                       ir_convert(h->f, index, TG_I64), ir_bool(h->f, true), value);
}

struct ir_op *update_at(struct harness *h, enum ir_atomic kind, enum ir_order order,
                        struct ir_op *base, struct ir_op *index, struct ir_op *value)
{
    return ir_atomic(h->f, kind, shared_access(order), base, ir_convert(h->f, index, TG_I64),
                     ir_bool(h->f, true), value, NULL);
}

static struct ir_op *lane_numbers(struct harness *h, struct ir_type type)
{
    struct ir_type flat = TILE(TG_I32, (int32_t)ir_element_count(type));
    return ir_reshape(h->f, ir_element_index(h->f, flat, 0), type);
}

struct ir_op *input(struct harness *h, struct ir_type type, const uint64_t *lanes)
{
    struct ir_function *f = h->f;
    struct ir_op *base = scalar_argument(h, TG_U64, (uintptr_t)lanes);
    struct ir_op *bits = read_at(h, IR_WEAK, TG_U64, base, lane_numbers(h, type));
    if (type.dtype == TG_BOOL)
        return ir_binary_with(f, IR_NE, bits, 0);
    if (dtype_in(type.dtype, DTYPES_PACKED))
        return ir_bitcast(f, ir_convert(f, ir_convert(f, bits, TG_I8), TG_I4), type.dtype);
    tg_dtype word = dtype_integer(tg_dtype_bits(type.dtype), false);
    return ir_bitcast(f, ir_convert(f, bits, word), type.dtype);
}

const uint64_t *output(struct harness *h, struct ir_op *value)
{
    struct ir_function *f = h->f;
    tg_dtype dtype = value->type.dtype;
    uint64_t *lanes = ARENA_NEW(h->arena, uint64_t, (size_t)ir_element_count(value->type));
    if (dtype_in(dtype, DTYPES_PACKED))
        value = ir_binary_with(f, IR_AND, ir_convert(f, ir_bitcast(f, value, TG_I4), TG_I8), 15);
    else if (dtype != TG_BOOL)
        value = ir_bitcast(f, value, dtype_integer(tg_dtype_bits(dtype), false));
    write_at(h, IR_WEAK, scalar_argument(h, TG_U64, (uintptr_t)lanes), lane_numbers(h, value->type),
             ir_convert(f, value, TG_U64));
    return lanes;
}

struct worker {
    pthread_t thread;
    const struct host_code *code;
    const struct host_launch *launch;
    uint32_t first, count;
};

static void *work(void *context)
{
    const struct worker *worker = context;
    size_t size = worker->code->scratch_size;
    void *scratch = aligned_alloc(64, size);
    memset(scratch, 0xA5, size);
    worker->code->run(worker->code, worker->launch, worker->first, worker->count, scratch);
    free(scratch);
    return NULL;
}

static tg_status run_code(const struct host_code *code, struct host_launch *launch, int threads)
{
    if (code->begin)
        TRY(code->begin(code, launch));
    uint32_t share = launch->block_count / (uint32_t)threads;
    struct worker workers[MAX_THREADS];
    for (int i = 0; i < threads; i++) {
        workers[i] = (struct worker){0, code, launch, (uint32_t)i * share, share};
        if (threads == 1)
            work(&workers[i]);
        else
            assert_int_equal(pthread_create(&workers[i].thread, NULL, work, &workers[i]), 0);
    }
    for (int i = 0; threads > 1 && i < threads; i++)
        pthread_join(workers[i].thread, NULL);
    return code->end ? code->end(code, launch) : TG_OK;
}

tg_status launch_on_threads(struct harness *h, uint32_t blocks, int threads)
{
    struct image image = {0};
    cpu_target.build(&h->toolchain, h->f, &image);
    struct host_launch launch = {h->frame, blocks * (uint32_t)threads, NULL};
    tg_status status = run_code(image.host, &launch, threads);
    image_release(&image);
    return status;
}

void launch(struct harness *h)
{
    if (launch_on_threads(h, 1, 1) != TG_OK)
        fail_msg("%s", tg_error());
}

uint64_t next_random(uint64_t *seed)
{
    uint64_t bits = *seed += UINT64_C(0x9E3779B97F4A7C15);
    bits = (bits ^ bits >> 30) * UINT64_C(0xBF58476D1CE4E5B9);
    bits = (bits ^ bits >> 27) * UINT64_C(0x94D049BB133111EB);
    return bits ^ bits >> 31;
}

size_t scratch_of(tg_op launch)
{
    struct op *op;
    assert_int_equal(op_take(launch, &op), TG_OK);
    assert_int_equal(node_prepare(op->nodes[0]), TG_OK);
    size_t size = op->nodes[0]->command.kernel.code->host->scratch_size;
    op_release(op);
    return size;
}
