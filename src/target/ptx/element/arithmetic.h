// One element of an element-by-element op, as instructions.
//
// An element lives in one register. A bool is a predicate; f16 and bf16 take 16 bits; 64-bit types
// take
// 64. All else takes 32: narrow integers extended by their own sign, 8-bit floats by zeros.
#ifndef TEGULA_TARGET_PTX_ELEMENT_ARITHMETIC_H
#define TEGULA_TARGET_PTX_ELEMENT_ARITHMETIC_H

#include "ir/ir.h"
#include "target/ptx/element/writer.h"

enum ptx_width ptx_width_of(tg_dtype dtype);
ptx_reg ptx_element_constant(struct ptx_writer *w, tg_dtype dtype, uint64_t bits);

// The element of a type of 32 bits or fewer that the low bits of a 32-bit register hold.
ptx_reg ptx_wrap(struct ptx_writer *w, tg_dtype dtype, ptx_reg word);

ptx_reg ptx_select(struct ptx_writer *w, ptx_reg condition, ptx_reg if_true, ptx_reg if_false);

// As ir_evaluate, for an op that ir_is_elementwise. The integer ops that hardware leaves undefined
// are guarded already, by ir_define_arithmetic. Every thread of a warp comes here together, and
// leaves together. `fast` is the op's attribute.
ptx_reg ptx_element(struct ptx_writer *w, enum ir_opcode opcode, tg_dtype from, tg_dtype to,
                    bool fast, const ptx_reg *operands);

// IR_DIV or IR_REM of integers, by a constant that is not 0. ptx_element calls it by itself.
ptx_reg ptx_divide_by_constant(struct ptx_writer *w, enum ir_opcode opcode, tg_dtype dtype,
                               ptx_reg dividend, ptx_reg divisor);

// As IR_DIV of f32 without `fast`, but quicker if many elements have this divisor.
ptx_reg ptx_divide_by_common(struct ptx_writer *w, ptx_reg dividend, ptx_reg divisor);

// As a cast in the kernel language, for the pairs of types that IR_CONVERT takes, and from a number
// to bool. A float must fit the integer that it becomes. Not every architecture has f8e4m3 and
// f8e5m2.
ptx_reg ptx_convert(struct ptx_writer *w, tg_dtype from, tg_dtype to, ptx_reg value);

// Elements of 8 or 16 bits as the 32-bit word that holds them in memory, the first lowest; and
// back. A word that was only taken apart, or whose elements were just narrowed from f32, costs no
// more than one instruction for each two elements. Elements of 32 bits are their own words.
ptx_reg ptx_pack_word(struct ptx_writer *w, tg_dtype dtype, const ptx_reg *elements);
void ptx_unpack_word(struct ptx_writer *w, tg_dtype dtype, ptx_reg word, ptx_reg *elements);

// The f16 or bf16 that an f32 is known to equal, and the word that elements were taken from; or 0.
ptx_reg ptx_half_behind(struct ptx_writer *w, tg_dtype dtype, ptx_reg single);
ptx_reg ptx_word_behind(struct ptx_writer *w, tg_dtype dtype, const ptx_reg *elements);

// pairs.c, for f16 and bf16. The first narrows two f32 by doing in pairs what made them, or gives
// 0. The second says whether they were made from the halves of one word.
ptx_reg ptx_narrow_pair(struct ptx_writer *w, tg_dtype dtype, const ptx_reg *singles);
bool ptx_were_paired(struct ptx_writer *w, tg_dtype dtype, const ptx_reg *singles);
// Chooses each element of a word, of 8 or 16 bits, from `a` or from `b` by its own condition.
ptx_reg ptx_select_packed(struct ptx_writer *w, int bits, const ptx_reg *conditions, ptx_reg a,
                          ptx_reg b);
ptx_reg ptx_constant_halves(struct ptx_writer *w, tg_dtype dtype, double value);
ptx_reg ptx_fuse_halves(struct ptx_writer *w, tg_dtype dtype, ptx_reg a, ptx_reg b, ptx_reg c);

#endif
