// The shape of a block: its warps, their registers, and its shared memory.
#ifndef TEGULA_TARGET_PTX_BLOCK_H
#define TEGULA_TARGET_PTX_BLOCK_H

#include "target/ptx/generator.h"

struct block {
    int shared_limit; // of a multiprocessor, less what the system keeps for one block
    int warps;        // of workers
    int occupancy;    // 0 leaves it to the assembler
    bool stages;      // loads may be staged

    int threads, shared_bytes;
    int registers;                            // of each thread at the start, if they are moved
    int worker_registers, producer_registers; // and afterwards
};

struct block block_choose(const struct generator *g, int architecture);
int block_shared_limit(int architecture);
bool block_takes_turns(const struct generator *g);
void block_share_registers(struct generator *g, struct block *block);

// Once all is written: places what is in shared memory. False if there is too little.
bool block_share_memory(struct generator *g, struct block *block);

// Gives up something for more shared memory; false if there is nothing left to give up.
bool block_retreat(struct block *block);

#endif
