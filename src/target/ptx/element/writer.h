// Writes the instructions of one PTX function. Everything runs inside arena_try.
//
// Registers are untyped, and every operand is a register, constants included. Equal pure
// instructions are written once in a scope, and those whose results nobody uses are not printed.
#ifndef TEGULA_TARGET_PTX_ELEMENT_WRITER_H
#define TEGULA_TARGET_PTX_ELEMENT_WRITER_H

#include "base/buffer.h"
#include "base/source.h"
#include "base/table.h"
#include "target/ptx/gpu/architecture.h"

#include <stdint.h>

enum { PTX_MAX_INSTRUCTIONS = 1 << 20 };

enum ptx_width { PTX_PREDICATE, PTX_16, PTX_32, PTX_64, PTX_WIDTH_COUNT };

typedef int32_t ptx_reg; // 0 is none

struct ptx_definition {
    enum ptx_width width;
    const char *opcode; // if ptx_pure made it, else NULL
    ptx_reg operands[3];
    bool is_constant;
    uint64_t bits; // of a constant; else, unless 0, a bound that it stays below
    int scope;
};

struct ptx_module { // what the functions of one text share; starts zeroed but for the arenas
    struct arena *arena;
    const struct gpu_architecture *architecture;
    int version;            // of PTX, if something in it needs a later one than the architecture
    struct buffer preamble; // functions and data, printed before the entry
    struct table declared;  // the names of those
    int file_count;
    const char **files; // of the line directives, which count from 1
};

struct ptx_writer { // starts zeroed but for the first two
    struct arena *arena;
    struct ptx_module *module;
    const struct location *location; // of the instructions to come, or NULL
    int register_count, instruction_count, label_count, scope_count, scope;
    struct ptx_definition *registers;
    struct ptx_instruction *instructions;
    bool *is_open; // by scope
    struct table known;
};

void ptx_need_version(struct ptx_writer *w, int version); // such as 81

ptx_reg ptx_constant(struct ptx_writer *w, enum ptx_width width, uint64_t bits);
ptx_reg ptx_int(struct ptx_writer *w, int64_t value); // of 32 bits
ptx_reg ptx_float(struct ptx_writer *w, float value);
ptx_reg ptx_double(struct ptx_writer *w, double value);

void ptx_bound(struct ptx_writer *w, ptx_reg reg, uint32_t highest); // what it never exceeds

struct ptx_definition ptx_definition(const struct ptx_writer *w, ptx_reg reg);
bool ptx_equals(const struct ptx_writer *w, ptx_reg reg, uint64_t bits); // is that constant

// The first operand of the pure instruction that made the register, if it has that opcode; else 0.
ptx_reg ptx_operand_of(const struct ptx_writer *w, ptx_reg reg, const char *opcode);

// `opcode result, operands...` with one to three operands. `opcode` must outlive the writer. An
// operand that is a variable must keep its value until the scope ends; else read it by ptx_copy.
// An instruction of another shape gives a format instead, with one `=` and then a `$` for each.
#define PTX(w, width, opcode, ...) ptx_pure((w), (width), (opcode), (const ptx_reg[3]){__VA_ARGS__})
ptx_reg ptx_pure(struct ptx_writer *w, enum ptx_width width, const char *opcode,
                 const ptx_reg *operands);

ptx_reg ptx_variable(struct ptx_writer *w, enum ptx_width width); // with no value yet
ptx_reg ptx_copy(struct ptx_writer *w, ptx_reg value);            // a new variable
void ptx_assign(struct ptx_writer *w, ptx_reg variable, ptx_reg value);

// Any other instruction, run where the predicate `guard` is true, or everywhere if that is 0.
// These characters of the format take arguments:
//   $  a register that it reads       *  a count, and an array of such
//   =  a register that it writes      &  a count, and an array of such
//   #  an int, in decimal             ~  a string
// What ptx_define writes is left out if nothing reads the registers that it writes.
void ptx_effect(struct ptx_writer *w, ptx_reg guard, const char *format, ...);
void ptx_define(struct ptx_writer *w, ptx_reg guard, const char *format, ...);

// Code that a branch may skip or repeat goes in a scope, so that what follows does not reuse its
// results. ptx_scope_end takes what ptx_scope_begin gave.
int ptx_scope_begin(struct ptx_writer *w);
void ptx_scope_end(struct ptx_writer *w, int outer);

int ptx_label(struct ptx_writer *w);
void ptx_place(struct ptx_writer *w, int label);
void ptx_jump(struct ptx_writer *w, ptx_reg guard, int label); // the same way in all of a warp
void ptx_diverge(struct ptx_writer *w, ptx_reg guard, int label);

// The function's registers and instructions, without the braces round them.
void ptx_print_body(struct ptx_writer *w, struct buffer *text);

#endif
