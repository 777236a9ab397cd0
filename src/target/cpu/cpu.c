// The back end for the host's processor: it compiles the IR to steps for an interpreter, each of
// which is a vectorised loop over a tile. It is the reference for the other back ends.
#include "target/cpu/program.h"

#include <stdio.h>

static const struct {
    const char *name;
    const struct vector_loops *loops;
} instruction_sets[] = {
    [INSTRUCTIONS_BASELINE] = {"baseline", &baseline_loops},
#ifdef __x86_64__
    [INSTRUCTIONS_AVX2] = {"AVX2", &avx2_loops},
    [INSTRUCTIONS_AVX512] = {"AVX-512", &avx512_loops},
#endif
};

static enum instruction_set best_instruction_set(void)
{
#ifdef __x86_64__
    // Every processor with these two has F16C, which not every compiler can ask about.
    if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma"))
        return INSTRUCTIONS_BASELINE;
    if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
        __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl"))
        return INSTRUCTIONS_AVX512;
    return INSTRUCTIONS_AVX2;
#else
    return INSTRUCTIONS_BASELINE;
#endif
}

static tg_status open_toolchain(int architecture, struct toolchain *toolchain)
{
    (void)architecture;
    *toolchain = (struct toolchain){
        .target = &cpu_target,
        .traits = {.dtypes = DTYPES_ALL,
                   .scaled_mma = true,
                   .any_extents = true,
                   .any_section = true,
                   .any_arithmetic = true},
        .format_version = (int)best_instruction_set(),
    };
    snprintf(toolchain->identity, sizeof toolchain->identity, "%s",
             instruction_sets[toolchain->format_version].name);
    return TG_OK;
}

int32_t cpu_add_text(struct compiler *c, const char *text)
{
    int32_t offset = (int32_t)c->texts.size;
    buffer_append(&c->texts, text, strlen(text) + 1);
    return offset;
}

int32_t cpu_add_site(struct compiler *c)
{
    const struct location *at = c->op->location;
    return cpu_add_text(c, arena_format(c->arena, "%s:%u:%u", at->source ? at->source->name : "",
                                        at->line, at->column));
}

// Returns the op's value, if it has one.
static struct value compile_op(struct compiler *c, const struct ir_op *op)
{
    switch (op->opcode) {
    case IR_REDUCE:
        return cpu_compile_reduce(c, op);
    case IR_SCAN:
        return cpu_compile_scan(c, op);
    case IR_TAKE:
    case IR_PUT:
        return cpu_compile_subscript(c, op);
    case IR_MMA:
    case IR_MMA_SCALED:
        return cpu_compile_product(c, op);
    case IR_LOAD:
    case IR_STORE:
        return cpu_compile_section(c, op);
    case IR_GATHER:
    case IR_SCATTER:
    case IR_ATOMIC:
        return cpu_gathers_rows(c, op) ? cpu_compile_gather_rows(c, op)
                                       : cpu_compile_elements_access(c, op);
    case IR_PRINT:
        cpu_compile_print(c, op);
        break;
    case IR_IF:
        cpu_compile_if(c, op);
        break;
    case IR_FOR:
    case IR_LOOP:
        cpu_compile_loop(c, op);
        break;
    case IR_VIEW:  // loads and stores read its operands
    case IR_FENCE: // a program's accesses already happen in order
    case IR_ASSUME:
        break;
    case IR_CHECK:
    case IR_PROGRAM_ID:
        arena_fail(c->arena, TG_INTERNAL_ERROR, "the cpu back end was given a %s op",
                   ir_opcodes[op->opcode].name);
    default:
        if (ir_form_of(op) == IR_FORM_LEAF)
            return cpu_compile_leaf(c, op);
        if (cpu_gather_adds(c, op) || cpu_sum_multiplies(c, op)) {
            cpu_leave_to_user(c, op);
            break;
        }
        return ir_form_of(op) == IR_FORM_SHAPE ? cpu_compile_shape(c, op)
                                               : cpu_compile_elementwise(c, op, true);
    }
    return (struct value){0};
}

void cpu_compile_region(struct compiler *c, const struct ir_region *region)
{
    IR_EACH_OP (op, region) {
        c->op = op;
        c->position = c->lifetimes[op->id].start;
        cpu_check_rules(c, op);
        struct value value = compile_op(c, op);
        if (value.storage)
            cpu_bind(c, op, value);
        c->position = c->lifetimes[op->id].end;
    }
}

static void build(const struct toolchain *toolchain, struct ir_function *function,
                  struct image *image)
{
    // IR that was prepared for a GPU's traits is run as it is.
    if (function->optimize && toolchain->traits.any_arithmetic && toolchain->traits.any_section)
        function = cpu_unroll_gathers(function);
    struct arena *arena = function->arena;
    struct compiler c = {
        .arena = arena,
        .toolchain = toolchain,
        .loops = instruction_sets[toolchain->format_version].loops,
        .prologue = {.arena = arena},
        .body = {.arena = arena},
        .texts = {.arena = arena},
        .values = ARENA_NEW(arena, struct value, function->op_count),
        .tile_bytes = FIRST_TILE,
    };
    cpu_find_lifetimes(&c, function);
    cpu_compile_region(&c, function->body);
    image->host = cpu_program_new(&c, function);
}

const struct target cpu_target = {.name = "cpu", .open = open_toolchain, .build = build};
