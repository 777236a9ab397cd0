// Sizes a variant's tiles from its IR as lowered, which takes far less time than compiling it.
#include "runtime/tune/footprint.h"

// The most that any supported GPU has, less the registers that addresses and temporaries take.
enum { THREAD_REGISTER_BYTES = 224 * 4, REGISTER_BYTES = 192 << 10, SHARED_BYTES = 227 << 10 };
enum { WARP_THREADS = 32, LEAST_STAGES = 2 };

struct job {
    const struct loaded_kernel *kernel;
    const struct variant *variant;
    struct footprint *footprint;
};

static int64_t bytes_of(const struct ir_op *value)
{
    return ir_element_count(value->type) * tg_dtype_bits(value->type.dtype) / 8;
}

static void raise_to(int64_t *most, int64_t bytes)
{
    if (*most < bytes)
        *most = bytes;
}

static void measure_op(struct ir_op *op, void *context)
{
    struct footprint *footprint = context;
    if (op->opcode == IR_FOR || op->opcode == IR_LOOP) {
        int64_t carried = 0;
        for (int i = 0; i < op->result_count; i++)
            carried += bytes_of(op->results[i]);
        raise_to(&footprint->register_bytes, carried);
    } else if (op->opcode == IR_MMA || op->opcode == IR_MMA_SCALED) {
        raise_to(&footprint->register_bytes, bytes_of(op));
        raise_to(&footprint->operand_bytes, bytes_of(op->operands[0]) + bytes_of(op->operands[1]));
    } else if (op->opcode == IR_LOAD || op->opcode == IR_GATHER) {
        raise_to(&footprint->loaded_bytes, bytes_of(op));
    }
}

static void measure(struct arena *arena, void *context)
{
    const struct job *job = context;
    const struct ir_function *function =
        module_lower(arena, job->kernel->owner->module, job->kernel->kernel, job->variant);
    ir_walk(function->body, measure_op, job->footprint);
}

tg_status footprint_of(const struct loaded_kernel *kernel, const struct variant *variant,
                       struct footprint *footprint)
{
    struct arena arena = {0};
    *footprint = (struct footprint){0};
    tg_status status = arena_try(&arena, measure, &(struct job){kernel, variant, footprint});
    arena_release(&arena);
    return status;
}

bool footprint_fits(const struct footprint *footprint, const int32_t hints[HINT_COUNT])
{
    int64_t blocks = hints[HINT_OCCUPANCY] > 0 ? hints[HINT_OCCUPANCY] : 1;
    int64_t stages = hints[HINT_STAGES] > 0 ? hints[HINT_STAGES] : LEAST_STAGES;
    int64_t threads = (int64_t)hints[HINT_WARPS] * WARP_THREADS;
    int64_t registers = footprint->register_bytes;
    if (footprint->operand_bytes == 0) // a product's loads may go to shared memory instead
        raise_to(&registers, footprint->loaded_bytes);
    return registers * blocks <= REGISTER_BYTES &&
           (threads == 0 || registers <= threads * THREAD_REGISTER_BYTES) &&
           footprint->operand_bytes * stages * blocks <= SHARED_BYTES;
}
