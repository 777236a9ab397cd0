// Parses one instruction, and gives each of its operands a slot.
#include "parser.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

enum { MAX_GROUP = 128 };

static int immediate(struct parser *p, uint64_t value)
{
    char name[24];
    (void)snprintf(name, sizeof name, "%llx#", (unsigned long long)value);
    struct symbol *symbol = symbol_named(p, name);
    if (symbol->kind == UNDECLARED)
        *symbol = (struct symbol){p->function, VALUE,
                                  .slot = add_slot(p, (struct slot){IMMEDIATE, 64, value, false})};
    return symbol->slot;
}

// A register of a range such as %r<100> gets its slot when it is first named.
static void declare_from_range(struct parser *p, struct symbol *symbol)
{
    char range[sizeof p->token + 1];
    int length = (int)strlen(p->token);
    while (length > 0 && isdigit((unsigned char)p->token[length - 1]))
        length--;
    (void)snprintf(range, sizeof range, "%.*s<", length, p->token);
    const struct symbol *declared = symbol_named(p, range);
    if (declared->kind != REGISTER_RANGE)
        parse_fail(p, "'%s' is not declared", p->token);
    symbol->kind = VALUE;
    symbol->slot = add_slot(p, (struct slot){.bits = declared->bits});
}

// `*is_variable` is set if this is a .param variable of a call, which lives in its slot.
static int parse_value(struct parser *p, bool *is_variable)
{
    if (take(p, "_"))
        return 0;
    if (isdigit((unsigned char)p->token[0]) || is_token(p, "-"))
        return immediate(p, take_number(p));
    struct symbol *symbol = symbol_named(p, p->token);
    if (symbol->kind == UNDECLARED)
        declare_from_range(p, symbol);
    if (symbol->kind != VALUE && symbol->kind != CALL_PARAMETER)
        parse_fail(p, "'%s' is no value", p->token);
    *is_variable |= symbol->kind == CALL_PARAMETER;
    advance(p);
    return symbol->slot;
}

static struct operand parse_operand(struct parser *p, bool *is_variable)
{
    struct operand operand = {.is_negated = take(p, "!"), .is_address = is_token(p, "[")};
    int slots[MAX_GROUP];
    int depth = 0;
    do {
        while (take(p, "[") || take(p, "{") || take(p, "("))
            depth++;
        if (operand.count == MAX_GROUP)
            parse_fail(p, "too many registers in one operand");
        if (!is_token(p, ")"))
            slots[operand.count++] = parse_value(p, is_variable);
        if (operand.is_address && (take(p, "+") || is_token(p, "-")))
            operand.offset = (int64_t)take_number(p);
        while (depth > 0 && (take(p, "]") || take(p, "}") || take(p, ")")))
            depth--;
    } while (take(p, depth > 0 ? "," : "|"));
    size_t size = (size_t)operand.count * sizeof *slots;
    operand.slots = memcpy(own(p, size + 1), slots, size);
    return operand;
}

// call (results), function, (arguments)
static void parse_call(struct parser *p, struct instruction *in)
{
    bool is_variable = false;
    if (is_token(p, "(")) {
        in->operands[0] = parse_operand(p, &is_variable);
        expect(p, ",");
    }
    in->function = symbol_named(p, p->token)->function;
    if (!in->function)
        parse_fail(p, "'%s' is no function", p->token);
    advance(p);
    if (take(p, ","))
        in->operands[1] = parse_operand(p, &is_variable);
    if (in->operands[0].count != in->function->result_count ||
        in->operands[1].count != in->function->parameter_count)
        parse_fail(p, "the call does not match the parameters of '%s'", in->function->name);
    in->operand_count = 2;
}

// A branch holds its label's slot until the function ends; that slot's value is the label's place.
static void parse_branch(struct parser *p, struct instruction *in)
{
    struct symbol *label = symbol_named(p, p->token);
    if (!label->slot)
        label->slot = add_slot(p, (struct slot){IMMEDIATE, 64, UINT64_MAX, false});
    label->kind = LABEL;
    in->target = label->slot;
    advance(p);
}

// Gives the opcode, which is a move if this loads or stores a .param variable of a call.
static const char *parse_operands(struct parser *p, struct instruction *in, const char *opcode)
{
    bool is_variable = false;
    while (!is_token(p, ";")) {
        if (in->operand_count == MAX_OPERANDS)
            parse_fail(p, "too many operands");
        if (in->operand_count > 0)
            expect(p, ",");
        in->operands[in->operand_count++] = parse_operand(p, &is_variable);
    }
    if (is_variable && (in->operands[0].offset || in->operands[1].offset))
        parse_fail(p, "a call's parameters must be scalars");
    return is_variable ? "mov.b64" : opcode;
}

static void finish(struct parser *p, struct instruction *in, const char *opcode)
{
    struct program *program = p->program;
    const char *problem = decode_opcode(opcode, program->target, in);
    if (problem)
        parse_fail(p, "%s: %s", problem, in->text);
    for (int i = 0; i < in->operand_count && i < 5; i++)
        in->slots[i] = in->operands[i].count ? in->operands[i].slots[0] : 0;
    in->result_mask = low_bits(program->slots[in->slots[0]].bits);
    if (strncmp(opcode, "wgmma.mma_async", 15) == 0)
        for (int i = 0; i < 2; i++)
            for (int k = 0; k < in->operands[i].count && in->operands[i].count > 1; k++)
                program->slots[in->operands[i].slots[k]].is_wgmma_operand = true;
    size_t size = (size_t)in->operand_count * sizeof *in->operands;
    in->operands = size ? memcpy(own(p, size), in->operands, size) : NULL;
    in->line = p->line;
    in->file = p->file;
    in->source_line = p->source_line;
    in->column = p->column;
    program->instructions = grown(program->instructions, program->instruction_count, sizeof *in);
    program->instructions[program->instruction_count++] = *in;
}

void parse_instruction(struct parser *p, const char *start, const char *word)
{
    struct operand operands[MAX_OPERANDS] = {0};
    struct instruction in = {.operands = operands, .function = p->function};
    char guarded[sizeof p->token];
    if (strcmp(word, "@") == 0) {
        bool is_variable = false;
        in.is_guard_negated = take(p, "!");
        in.guard = parse_value(p, &is_variable);
        word = memcpy(guarded, p->token, sizeof guarded);
        advance(p);
    }
    if (strncmp(word, "call", 4) == 0)
        parse_call(p, &in);
    else if (strncmp(word, "bra", 3) == 0)
        parse_branch(p, &in);
    else
        word = parse_operands(p, &in, word);
    in.text = own_text(p, start, (size_t)(p->start - start));
    finish(p, &in, word);
    expect(p, ";");
}

void add_return(struct parser *p)
{
    finish(p, &(struct instruction){.function = p->function, .text = "}"}, "ret");
}
