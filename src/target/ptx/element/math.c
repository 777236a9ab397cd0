// Chooses how each math function is computed: by the hardware, in line, or by a call.
//
// A thread may hold a hundred elements, so what is long or has branches is written once in a
// module.
#include "target/ptx/element/real.h"

#include <math.h>

static ptx_reg real_rsqrt(struct real r, ptx_reg x)
{
    return REAL(r, "rcp.rn", REAL(r, "sqrt.rn", x));
}

static const struct function {
    ptx_reg (*unary)(struct real r, ptx_reg x);
    ptx_reg (*binary)(struct real r, ptx_reg a, ptx_reg b);
    ptx_reg (*in_line)(struct real r, ptx_reg x); // for f32
    const char *instruction, *fast_instruction;   // for f32
} functions[IR_OPCODE_COUNT] = {
    [IR_RSQRT] = {real_rsqrt, .instruction = "rsqrt.approx.f32",
                  .fast_instruction = "rsqrt.approx.ftz.f32"},
    [IR_EXP] = {real_exp, .in_line = single_exp, .fast_instruction = "ex2.approx.ftz.f32"},
    [IR_EXP2] = {real_exp2, .instruction = "ex2.approx.f32",
                 .fast_instruction = "ex2.approx.ftz.f32"},
    [IR_LOG] = {real_log, .in_line = single_log, .fast_instruction = "lg2.approx.ftz.f32"},
    [IR_LOG2] = {real_log2, .in_line = single_log2, .fast_instruction = "lg2.approx.ftz.f32"},
    [IR_SIN] = {real_sin, .fast_instruction = "sin.approx.ftz.f32"},
    [IR_COS] = {real_cos, .fast_instruction = "cos.approx.ftz.f32"},
    [IR_TAN] = {.unary = real_tan},
    [IR_SINH] = {.unary = real_sinh},
    [IR_COSH] = {.unary = real_cosh},
    [IR_TANH] = {real_tanh, .in_line = single_tanh, .fast_instruction = "tanh.approx.f32"},
    [IR_ERF] = {real_erf, .in_line = single_erf},
    [IR_ERFC] = {.unary = real_erfc},
    [IR_POW] = {.binary = real_pow},
    [IR_ATAN2] = {.binary = real_atan2},
    [IR_REM] = {.binary = real_remainder},
};

// The hardware's sine loses accuracy in proportion to the angle, and rotary angles are large.
static ptx_reg without_turns(struct real r, ptx_reg angle)
{
    ptx_reg turns = real_nearest_whole(r, angle, 0.5 * M_1_PI);
    angle = fused(r, turns, number(r, -2 * M_PI), angle);
    return fused(r, turns, number(r, (float)(2 * M_PI) - 2 * M_PI), angle);
}

static ptx_reg approximate(struct real r, enum ir_opcode opcode, ptx_reg x)
{
    if (opcode == IR_EXP)
        x = multiply(r, x, number(r, M_LOG2E));
    if (opcode == IR_SIN || opcode == IR_COS)
        x = without_turns(r, x);
    ptx_reg result = PTX(r.w, PTX_32, functions[opcode].fast_instruction, x);
    return opcode == IR_LOG ? REAL(r, "mul", result, number(r, M_LN2)) : result;
}

static ptx_reg read_parameter(struct real r, const char *type, const char *name)
{
    ptx_reg value = ptx_variable(r.w, real_width(r));
    ptx_define(r.w, 0, "mov.~ =, ~", type, value, name);
    return value;
}

// Adds the function to the module, and gives the format of a call of it.
static char *define(struct ptx_module *module, enum ir_opcode opcode, bool is_double)
{
    const struct function *function = &functions[opcode];
    const char *type = is_double ? "b64" : "b32";
    const char *name = arena_format(module->arena, "__tegula_%s_f%s", ir_opcodes[opcode].name,
                                    is_double ? "64" : "32");
    struct ptx_writer w = {.arena = module->arena, .module = module};
    struct real r = {&w, is_double};
    ptx_reg a = read_parameter(r, type, "a"), b = read_parameter(r, type, "b");
    ptx_reg result = function->unary ? function->unary(r, a) : function->binary(r, a, b);
    ptx_effect(&w, 0, "mov.~ result, $", type, result);
    ptx_effect(&w, 0, "ret");

    struct buffer *text = &module->preamble;
    buffer_print(text, ".func (.reg .%s result) %s(.reg .%s a", type, name, type);
    if (function->binary)
        buffer_print(text, ", .reg .%s b", type);
    buffer_print(text, ")\n{\n");
    ptx_print_body(&w, text);
    buffer_print(text, "}\n\n");
    return arena_format(module->arena, "call.uni (=), %s, (%s)", name,
                        function->binary ? "$, $" : "$");
}

static ptx_reg call(struct real r, enum ir_opcode opcode, const ptx_reg *operands)
{
    struct ptx_module *module = r.w->module;
    int key[] = {opcode, r.is_double};
    char *format = table_find(&module->declared, key, sizeof key);
    if (!format) {
        format = define(module, opcode, r.is_double);
        *table_slot(module->arena, &module->declared, key, sizeof key) = format;
    }
    return PTX(r.w, real_width(r), format, operands[0], functions[opcode].binary ? operands[1] : 0);
}

ptx_reg real_function(struct real r, enum ir_opcode opcode, bool fast, const ptx_reg *operands)
{
    const struct function *function = &functions[opcode];
    if (!r.is_double && fast && function->fast_instruction)
        return approximate(r, opcode, operands[0]);
    if (!r.is_double && function->instruction)
        return PTX(r.w, PTX_32, function->instruction, operands[0]);
    if (!r.is_double && function->in_line)
        return function->in_line(r, operands[0]);
    return call(r, opcode, operands);
}
