#include "support.h"

#include "base/source.h"

// Its folder has a name that the assembler cannot take as it is.
static const struct source source = {"\303\251\"/sample.tile", "kernel\ncall\nhelper\n", 19};
static const struct location kernel = {&source, 0, 1, 1, NULL, NULL};
static const struct location call = {&source, 7, 2, 1, NULL, NULL};
static const struct instance inlined = {.name = "helper", .caller = &call};
static const struct location helper = {&source, 12, 3, 1, &inlined, NULL};

static const struct ir_access in_order = {.chain = IR_CHAIN_FIRST_FREE, .parameter = -1};

struct toolchain open_or_skip(int architecture)
{
    struct toolchain toolchain;
    tg_status status = tileir_target.open(architecture, &toolchain);
    if (status == TG_UNAVAILABLE)
        skip();
    ASSERT_OK(status);
    return toolchain;
}

struct sample sample_new(struct arena *arena, const struct toolchain *toolchain)
{
    struct ir_function *f = ir_function_new(arena, "sample", &kernel);
    f->position = &helper;
    f->chain_count = IR_CHAIN_FIRST_FREE + 1;
    struct ir_facts aligned = {0, UINT64_MAX - 15, 4};
    struct ir_op *base = ir_leaf(f, IR_PARAMETER, TG_U64, SLOT_FIRST_PARAMETER, &aligned);
    return (struct sample){.f = f, .toolchain = toolchain, .base = base};
}

static struct ir_op *next_section(struct sample *sample, enum ir_opcode opcode, struct ir_type type,
                                  struct ir_op *value)
{
    struct ir_function *f = sample->f;
    struct ir_op *extent = ir_integer(f, TG_I32, type.shape[0]), *stride = ir_integer(f, TG_I64, 1);
    struct ir_op *offset = ir_integer(f, TG_I64, sample->used / dtype_size(type.dtype));
    struct ir_op *view = ir_view(f, type.dtype, 1, sample->base, offset, &extent, &stride);
    struct ir_op *start = ir_integer(f, TG_I32, 0);
    sample->used += (ir_element_count(type) * dtype_size(type.dtype) + 63) / 64 * 64;
    return ir_section(f, opcode, type, in_order, view, value, &start);
}

struct ir_op *sample_input(struct sample *sample, struct ir_type type)
{
    struct ir_function *f = sample->f;
    if (type.dtype == TG_BOOL)
        return ir_binary_with(f, IR_NE, sample_input(sample, ir_retype(type, TG_U8)), 0);
    int32_t count = (int32_t)ir_element_count(type);
    if (dtype_in(type.dtype, DTYPES_PACKED))
        return ir_reshape(
            f, ir_unpack(f, sample_input(sample, line_of(TG_U8, count / 2)), type.dtype), type);
    struct ir_op *padding = ir_constant(f, ir_scalar(type.dtype), 0);
    return ir_reshape(f, next_section(sample, IR_LOAD, line_of(type.dtype, count), padding), type);
}

void sample_output(struct sample *sample, struct ir_op *value)
{
    struct ir_function *f = sample->f;
    value =
        ir_reshape(f, value, line_of(value->type.dtype, (int32_t)ir_element_count(value->type)));
    if (value->type.dtype == TG_BOOL)
        value = ir_convert(f, value, TG_U8);
    if (dtype_in(value->type.dtype, DTYPES_PACKED))
        value = ir_pack(f, value);
    next_section(sample, IR_STORE, value->type, value);
}

struct ir_type line_of(tg_dtype dtype, int32_t count)
{
    return ir_tile(dtype, 1, &count);
}

struct ir_type matrix_of(tg_dtype dtype, int32_t rows, int32_t columns)
{
    return ir_tile(dtype, 2, (int32_t[]){rows, columns});
}
