// Prints a function for people to read: one op to a line, and values numbered in order.
//
//     %7: i32 = mul %5, %6  // in 0..2147483520, multiple of 128
#include "ir/ir.h"

#include <inttypes.h>

struct printer {
    const struct ir_function *f;
    struct buffer *text;
    int *numbers; // by id: a value's number plus 1, or 0 before its definition
    int count;
};

static void print_use(struct printer *p, const struct ir_op *value)
{
    // Broken IR is when a listing is most wanted.
    bool is_defined = value && value->id < p->f->op_count && p->numbers[value->id];
    if (is_defined)
        buffer_print(p->text, "%%%d", p->numbers[value->id] - 1);
    else
        buffer_print(p->text, "%%?");
}

static void print_uses(struct printer *p, struct ir_op *const *values, int count)
{
    for (int i = 0; i < count; i++) {
        buffer_print(p->text, i ? ", " : " ");
        print_use(p, values[i]);
    }
}

static void print_definition(struct printer *p, const struct ir_op *value)
{
    p->numbers[value->id] = ++p->count;
    print_use(p, value);
    if (value->opcode != IR_VIEW) {
        buffer_print(p->text, ": %s", ir_type_text(p->f->arena, value->type));
        return;
    }
    buffer_print(p->text, ": %s", tg_dtype_name(value->type.dtype));
    for (int k = 0; k < value->type.rank; k++)
        buffer_print(p->text, "[]");
}

static void print_definitions(struct printer *p, struct ir_op *const *values, int count)
{
    for (int i = 0; i < count; i++) {
        if (i)
            buffer_print(p->text, ", ");
        print_definition(p, values[i]);
    }
}

static void print_integer(struct buffer *text, wide value)
{
    buffer_print(text, "%s%" PRIu64, value < 0 ? "-" : "", (uint64_t)(value < 0 ? -value : value));
}

static void print_bits(struct buffer *text, tg_dtype dtype, uint64_t bits)
{
    if (dtype == TG_BOOL)
        buffer_print(text, bits ? "true" : "false");
    else if (dtype_is_integer(dtype))
        print_integer(text, dtype_integer_value(dtype, bits));
    else
        buffer_print(text, "%.*g", dtype == TG_F64 ? 17 : 9, dtype_decode(dtype, bits));
}

static void print_quoted(struct buffer *text, const char *string)
{
    buffer_byte(text, '"');
    for (const unsigned char *c = (const unsigned char *)string; *c; c++) {
        if (*c == '\n')
            buffer_print(text, "\\n");
        else if (*c == '"' || *c == '\\')
            buffer_print(text, "\\%c", *c);
        else if (*c < ' ')
            buffer_print(text, "\\%03o", *c);
        else
            buffer_byte(text, *c);
    }
    buffer_byte(text, '"');
}

static const struct ir_memory *memory_of_parameter(const struct ir_function *f, int parameter)
{
    for (int i = 0; i < f->memory_count; i++)
        if (f->memories[i].parameter == parameter)
            return &f->memories[i];
    return NULL;
}

static void print_slot(struct printer *p, int slot)
{
    static const char *const fixed[SLOT_GRID] = {"report", "tag", "programs"};
    buffer_print(p->text, " %d", slot);
    if (slot < SLOT_GRID)
        buffer_print(p->text, " (%s)", fixed[slot]);
    else if (slot < SLOT_FIRST_PARAMETER)
        buffer_print(p->text, " (grid %d)", slot - SLOT_GRID);
    for (int i = 0; i < p->f->memory_count; i++) {
        const struct ir_memory *memory = &p->f->memories[i];
        int place = slot - memory->slot;
        if (place == 0)
            buffer_print(p->text, " (%s)", memory->name);
        else if (place > 0 && place <= 2 * memory->rank)
            buffer_print(p->text, " (%s %d of %s)", place % 2 ? "extent" : "stride",
                         (place - 1) / 2, memory->name);
    }
}

static void print_access(struct printer *p, struct ir_access access)
{
    static const char *const orders[] = {"weak", "relaxed", "acquire", "release", "acq_rel"};
    static const char *const scopes[] = {"program", "device", "system"};
    const struct ir_memory *memory = memory_of_parameter(p->f, access.parameter);
    if (memory)
        buffer_print(p->text, " of %s", memory->name);
    if (access.chain != IR_CHAIN_NONE)
        buffer_print(p->text, " chain %d", access.chain);
    if (access.order != IR_WEAK)
        buffer_print(p->text, " %s %s", orders[access.order], scopes[access.scope]);
}

static void print_axes(struct printer *p, const char *label, const struct ir_op *op)
{
    buffer_print(p->text, " %s ", label);
    for (int k = 0; k < op->type.rank; k++)
        buffer_print(p->text, "[%d]", op->attributes.axes[k]);
}

static void print_memory_attributes(struct printer *p, const struct ir_op *op)
{
    static const char *const atomics[] = {"add", "min", "max",      "and",
                                          "or",  "xor", "exchange", "compare_exchange"};
    if (op->opcode == IR_ATOMIC)
        buffer_print(p->text, " by %s", atomics[op->attributes.index]);
    print_access(p, op->attributes.access);
}

static void print_attributes(struct printer *p, const struct ir_op *op)
{
    const struct ir_attributes *attributes = &op->attributes;
    switch (op->opcode) {
    case IR_CONSTANT:
        buffer_byte(p->text, ' ');
        print_bits(p->text, op->type.dtype, attributes->bits);
        break;
    case IR_PARAMETER:
        print_slot(p, attributes->index);
        break;
    case IR_PROGRAM_ID:
    case IR_CONCAT:
    case IR_TAKE:
        buffer_print(p->text, " axis %d", attributes->index);
        break;
    case IR_PUT:
        buffer_print(p->text, " %s axis %d", attributes->bits == IR_PUT_ADD ? "add" : "set",
                     attributes->index);
        break;
    case IR_PERMUTE:
    case IR_SLICE:
        print_axes(p, op->opcode == IR_SLICE ? "at" : "axes", op);
        break;
    case IR_REDUCE:
    case IR_SCAN:
        buffer_print(p->text, " axis %d identity ", attributes->index);
        print_bits(p->text, op->type.dtype, attributes->bits);
        break;
    case IR_LOAD:
    case IR_STORE:
    case IR_GATHER:
    case IR_SCATTER:
    case IR_ATOMIC:
        print_memory_attributes(p, op);
        break;
    case IR_PRINT:
        buffer_byte(p->text, ' ');
        print_quoted(p->text, attributes->text);
        break;
    case IR_CHECK:
        buffer_print(p->text, " site %d line %u", attributes->index, op->location->line);
        break;
    default:
        break;
    }
}

// Prints the facts that say more than the type does.
static void print_facts(struct printer *p, const struct ir_op *op)
{
    tg_dtype dtype = op->type.dtype;
    if (!dtype_in(dtype, DTYPES_INTEGER) || op->opcode == IR_CONSTANT || op->opcode == IR_VIEW)
        return;
    struct ir_facts facts = op->facts;
    wide step = (wide)1 << facts.zeros;
    bool is_bounded = facts.low > dtype_lowest(dtype) || facts.high + step <= dtype_highest(dtype);
    if (is_bounded) {
        buffer_print(p->text, "  // in ");
        print_integer(p->text, facts.low);
        buffer_print(p->text, "..");
        print_integer(p->text, facts.high);
    }
    if (facts.zeros > 0) {
        buffer_print(p->text, "%s multiple of ", is_bounded ? "," : "  //");
        print_integer(p->text, step);
    }
}

static void print_op(struct printer *p, const struct ir_op *op, int depth);

static void print_region(struct printer *p, const struct ir_region *region, int depth)
{
    buffer_print(p->text, " {");
    if (region->argument_count) {
        buffer_print(p->text, " (");
        print_definitions(p, region->arguments, region->argument_count);
        buffer_byte(p->text, ')');
    }
    if (region->owner && region->owner->opcode == IR_FOR)
        print_facts(p, region->arguments[0]);
    buffer_byte(p->text, '\n');
    IR_EACH_OP (op, region)
        print_op(p, op, depth + 1);
    if (region->yield_count) {
        buffer_print(p->text, "%*syield", 4 * (depth + 1), "");
        print_uses(p, region->yields, region->yield_count);
        buffer_byte(p->text, '\n');
    }
    buffer_print(p->text, "%*s}", 4 * depth, "");
}

static void print_op(struct printer *p, const struct ir_op *op, int depth)
{
    buffer_print(p->text, "%*s", 4 * depth, "");
    bool has_value = op->type.dtype != DTYPE_NONE;
    if (has_value)
        print_definition(p, op);
    print_definitions(p, op->results, op->result_count);
    buffer_print(p->text, "%s%s", has_value || op->result_count ? " = " : "",
                 ir_opcodes[op->opcode].name);
    print_uses(p, op->operands, op->operand_count);
    print_attributes(p, op);
    if (op->attributes.fast)
        buffer_print(p->text, " fast");
    if (op->regions[0])
        print_region(p, op->regions[0], depth);
    if (op->regions[1] && (op->regions[1]->first || op->regions[1]->yield_count)) {
        buffer_print(p->text, " else");
        print_region(p, op->regions[1], depth);
    }
    print_facts(p, op);
    buffer_byte(p->text, '\n');
}

void ir_print(const struct ir_function *function, struct buffer *text)
{
    struct printer printer = {
        .f = function,
        .text = text,
        .numbers = ARENA_NEW(function->arena, int, function->op_count),
    };
    buffer_print(text, "kernel %s", function->name);
    print_region(&printer, function->body, 0);
    buffer_byte(text, '\n');
}
