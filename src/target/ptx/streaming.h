// Loads that stream: each block reads its own part of an input, straight into registers. They are
// bound by memory, so the aim is to have them all under way at once, and early.
#ifndef TEGULA_TARGET_PTX_STREAMING_H
#define TEGULA_TARGET_PTX_STREAMING_H

#include "ir/rewrite.h"
#include "target/ptx/generator.h"

enum origin {
    FROM_BLOCK = 1,  // it differs between blocks
    FROM_MEMORY = 2, // or from a tile, or a loop: the parameters alone do not give it
};

// streaming.c
const unsigned char *ptx_trace_origins(const struct ir_function *f); // by id
bool ptx_streams(const unsigned char *origins, const struct ir_op *op);
struct ir_function *ptx_gather_streams(const struct ir_function *f);

// lookahead.c
struct ir_function *ptx_look_ahead(const struct ir_function *f);

// prefetch.c
void ptx_find_passing(struct generator *g);
void ptx_prefetch(struct generator *g);

#endif
