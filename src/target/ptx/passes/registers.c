// Moves registers between the roles, once the needs of both are known.
//
// A producer that gathers holds an address and a mask for each of its rows, and gets what the
// workers' tiles can spare. One that only starts TMA gives all that it can to workers that are
// short.
#include "target/ptx/passes/passes.h"

enum { REGISTER_UNIT = 8, SPARE_REGISTERS = 64, MAX_WORKER_REGISTERS = 240 };
enum { LEAST_PRODUCER_REGISTERS = 24, MAX_PRODUCER_REGISTERS = 120 };

static bool holds(const struct gpu_region *producer, enum gpu_opcode opcode)
{
    GPU_WALK (op, producer)
        if (op->opcode == opcode)
            return true;
    return false;
}

void gpu_share_registers(struct gpu_kernel *k)
{
    struct gpu_block *block = &k->block;
    if (!block->registers)
        return;
    const struct gpu_op *where;
    int spare = block->worker_registers - SPARE_REGISTERS - gpu_peak_pressure(k, &where);
    int unit =
        REGISTER_UNIT << (k->thread_bits - GROUP_BITS); // of the producer's, for the workers'
    bool gathers = holds(k->producer, GPU_CP_GATHER);
    while (gathers && spare >= REGISTER_UNIT &&
           block->worker_registers - REGISTER_UNIT > block->registers &&
           block->producer_registers + unit <= MAX_PRODUCER_REGISTERS) {
        spare -= REGISTER_UNIT;
        block->worker_registers -= REGISTER_UNIT;
        block->producer_registers += unit;
    }
    bool is_light =
        !k->has_cp_async && !holds(k->producer, GPU_LOAD) && !holds(k->producer, GPU_GATHER);
    if (is_light && spare <= 3 * REGISTER_UNIT && block->worker_registers < MAX_WORKER_REGISTERS &&
        block->producer_registers - unit >= LEAST_PRODUCER_REGISTERS) {
        block->worker_registers += REGISTER_UNIT;
        block->producer_registers -= unit;
    }
}
