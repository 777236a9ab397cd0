// One lane of a lane-by-lane op, as instructions.
//
// A lane lives in one register. A bool is a predicate; f16 and bf16 take 16 bits; 64-bit types take
// 64. All else takes 32: narrow integers extended by their own sign, 8-bit floats by zeros.
#ifndef TEGULA_TARGET_PTX_LANES_H
#define TEGULA_TARGET_PTX_LANES_H

#include "ir/ir.h"
#include "target/ptx/writer.h"

enum ptx_width ptx_width_of(tg_dtype dtype);
ptx_reg ptx_lane_constant(struct ptx_writer *w, tg_dtype dtype, uint64_t bits);

// The lane of a type of 32 bits or fewer that the low bits of a 32-bit register hold.
ptx_reg ptx_wrap(struct ptx_writer *w, tg_dtype dtype, ptx_reg word);

ptx_reg ptx_select(struct ptx_writer *w, ptx_reg condition, ptx_reg if_true, ptx_reg if_false);

// As ir_evaluate, for an op that ir_is_lanewise. The integer ops that hardware leaves undefined
// are guarded already, by ir_define_arithmetic. Every thread of a warp comes here together, and
// leaves together. `fast` is the op's attribute.
ptx_reg ptx_lane(struct ptx_writer *w, enum ir_opcode opcode, tg_dtype from, tg_dtype to, bool fast,
                 const ptx_reg *operands);

// IR_DIV or IR_REM of integers, by a constant that is not 0. ptx_lane calls it by itself.
ptx_reg ptx_divide_by_constant(struct ptx_writer *w, enum ir_opcode opcode, tg_dtype dtype,
                               ptx_reg dividend, ptx_reg divisor);

// As IR_DIV of f32 without `fast`, but quicker if many lanes have this divisor.
ptx_reg ptx_divide_by_common(struct ptx_writer *w, ptx_reg dividend, ptx_reg divisor);

// As a cast in the kernel language, for the pairs of types that IR_CONVERT takes, and from a number
// to bool. A float must fit the integer that it becomes. Only Hopper has f8e4m3 and f8e5m2.
ptx_reg ptx_convert(struct ptx_writer *w, tg_dtype from, tg_dtype to, ptx_reg value);

// Lanes of 8 or 16 bits as the 32-bit word that holds them in memory, the first lowest; and back.
// A word that was only taken apart, or whose lanes were just narrowed from f32, costs no more than
// one instruction for each two lanes. Lanes of 32 bits are their own words.
ptx_reg ptx_pack_word(struct ptx_writer *w, tg_dtype dtype, const ptx_reg *lanes);
void ptx_unpack_word(struct ptx_writer *w, tg_dtype dtype, ptx_reg word, ptx_reg *lanes);

#endif
