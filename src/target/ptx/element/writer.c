#include "target/ptx/element/writer.h"

#include <stdarg.h>
#include <string.h>

struct ptx_instruction {
    const char *text;
    const struct location *location;
    bool is_kept, is_label;
    int read_count, written_count;
    ptx_reg *read, *written;
};

static const char *const types[] = {"pred", "b16", "b32", "b64"};
static const char letters[] = "phrd";

static ptx_reg add_register(struct ptx_writer *w, struct ptx_definition definition)
{
    if (w->register_count == 0)
        ARENA_PUSH(w->arena, w->registers, w->register_count, (struct ptx_definition){0});
    ARENA_PUSH(w->arena, w->registers, w->register_count, definition);
    return w->register_count - 1;
}

void ptx_need_version(struct ptx_writer *w, int version)
{
    if (version > w->module->version)
        w->module->version = version;
}

ptx_reg ptx_variable(struct ptx_writer *w, enum ptx_width width)
{
    return add_register(w, (struct ptx_definition){.width = width});
}

struct ptx_definition ptx_definition(const struct ptx_writer *w, ptx_reg reg)
{
    return w->registers[reg];
}

bool ptx_equals(const struct ptx_writer *w, ptx_reg reg, uint64_t bits)
{
    return w->registers[reg].is_constant && w->registers[reg].bits == bits;
}

ptx_reg ptx_operand_of(const struct ptx_writer *w, ptx_reg reg, const char *opcode)
{
    const struct ptx_definition *definition = &w->registers[reg];
    return definition->opcode && !strcmp(definition->opcode, opcode) ? definition->operands[0] : 0;
}

static ptx_reg *known_slot(struct ptx_writer *w, const void *key, size_t size)
{
    void **slot = table_slot(w->arena, &w->known, key, size);
    if (!*slot)
        *slot = ARENA_NEW(w->arena, ptx_reg, 1);
    return *slot;
}

ptx_reg ptx_constant(struct ptx_writer *w, enum ptx_width width, uint64_t bits)
{
    static const uint64_t masks[] = {1, UINT16_MAX, UINT32_MAX, UINT64_MAX};
    uint64_t key[] = {width, bits & masks[width]};
    ptx_reg *known = known_slot(w, key, sizeof key);
    if (!*known)
        *known = add_register(
            w, (struct ptx_definition){.width = width, .is_constant = true, .bits = key[1]});
    return *known;
}

ptx_reg ptx_int(struct ptx_writer *w, int64_t value)
{
    return ptx_constant(w, PTX_32, (uint64_t)value);
}

ptx_reg ptx_float(struct ptx_writer *w, float value)
{
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return ptx_constant(w, PTX_32, bits);
}

ptx_reg ptx_double(struct ptx_writer *w, double value)
{
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    return ptx_constant(w, PTX_64, bits);
}

void ptx_bound(struct ptx_writer *w, ptx_reg reg, uint32_t highest)
{
    if (!w->registers[reg].is_constant)
        w->registers[reg].bits = (uint64_t)highest + 1;
}

static void append_number(struct buffer *text, int64_t number)
{
    char digits[24];
    size_t start = sizeof digits;
    uint64_t rest = number < 0 ? 0 - (uint64_t)number : (uint64_t)number;
    do
        digits[--start] = (char)('0' + rest % 10);
    while (rest /= 10);
    if (number < 0)
        digits[--start] = '-';
    buffer_append(text, digits + start, sizeof digits - start);
}

static void append_register(const struct ptx_writer *w, struct buffer *text, ptx_reg reg)
{
    if (reg <= 0 || reg >= w->register_count)
        arena_fail(w->arena, TG_INTERNAL_ERROR, "a PTX instruction lacks an operand after '%s'",
                   buffer_text(text));
    buffer_append(text, (char[]){'%', letters[w->registers[reg].width]}, 2);
    append_number(text, reg);
}

static void add_operands(struct ptx_writer *w, struct ptx_instruction *instruction,
                         struct buffer *text, bool writes, int count, const ptx_reg *regs)
{
    for (int i = 0; i < count; i++) {
        buffer_append(text, ", ", i ? 2 : 0);
        append_register(w, text, regs[i]);
        if (writes)
            ARENA_PUSH(w->arena, instruction->written, instruction->written_count, regs[i]);
        else
            ARENA_PUSH(w->arena, instruction->read, instruction->read_count, regs[i]);
    }
}

static void add_instruction(struct ptx_writer *w, struct ptx_instruction instruction)
{
    if (w->instruction_count == PTX_MAX_INSTRUCTIONS)
        arena_fail(w->arena, TG_INVALID,
                   "the kernel needs more than %d instructions on the ptx back end; use smaller "
                   "tiles",
                   PTX_MAX_INSTRUCTIONS);
    ARENA_PUSH(w->arena, w->instructions, w->instruction_count, instruction);
}

static void write(struct ptx_writer *w, bool is_kept, ptx_reg guard, const char *format,
                  va_list arguments)
{
    if (guard && ptx_equals(w, guard, 0))
        return;
    struct ptx_instruction instruction = {.location = w->location, .is_kept = is_kept};
    struct buffer text = {.arena = w->arena};
    if (guard && !ptx_equals(w, guard, 1)) {
        buffer_byte(&text, '@');
        add_operands(w, &instruction, &text, false, 1, &guard);
        buffer_byte(&text, ' ');
    }
    for (const char *c = format; *c; c++) {
        if (*c == '$' || *c == '=') {
            add_operands(w, &instruction, &text, *c == '=', 1,
                         &(ptx_reg){va_arg(arguments, ptx_reg)});
        } else if (*c == '*' || *c == '&') {
            int count = va_arg(arguments, int);
            add_operands(w, &instruction, &text, *c == '&', count,
                         va_arg(arguments, const ptx_reg *));
        } else if (*c == '#') {
            append_number(&text, va_arg(arguments, int));
        } else if (*c == '~') {
            const char *string = va_arg(arguments, const char *);
            buffer_append(&text, string, strlen(string));
        } else {
            buffer_byte(&text, (uint8_t)*c);
        }
    }
    instruction.text = text.bytes;
    add_instruction(w, instruction);
}

void ptx_effect(struct ptx_writer *w, ptx_reg guard, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    write(w, true, guard, format, arguments);
    va_end(arguments);
}

void ptx_define(struct ptx_writer *w, ptx_reg guard, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    write(w, false, guard, format, arguments);
    va_end(arguments);
}

ptx_reg ptx_pure(struct ptx_writer *w, enum ptx_width width, const char *opcode,
                 const ptx_reg *operands)
{
    struct {
        ptx_reg operands[3];
        char opcode[52];
    } key;
    size_t length = strnlen(opcode, sizeof key.opcode);
    memcpy(key.operands, operands, sizeof key.operands);
    memcpy(key.opcode, opcode, length);
    // A constant's key is 16 bytes, of which the last four can spell no opcode that is in use.
    ptx_reg *known = known_slot(w, &key, sizeof key.operands + length);
    int scope = *known ? w->registers[*known].scope : 0;
    if (*known && (scope == 0 || w->is_open[scope - 1]))
        return *known;
    *known = add_register(
        w, (struct ptx_definition){
               width, opcode, {operands[0], operands[1], operands[2]}, .scope = w->scope});
    if (strchr(opcode, '='))
        ptx_define(w, 0, opcode, *known, operands[0], operands[1], operands[2]);
    else
        ptx_define(w, 0, "~ =, *", opcode, *known, operands[2] ? 3 : 1 + !!operands[1], operands);
    return *known;
}

void ptx_assign(struct ptx_writer *w, ptx_reg variable, ptx_reg value)
{
    if (variable != value)
        ptx_define(w, 0, "mov.~ =, $", types[w->registers[variable].width], variable, value);
}

ptx_reg ptx_copy(struct ptx_writer *w, ptx_reg value)
{
    ptx_reg copy = ptx_variable(w, w->registers[value].width);
    ptx_assign(w, copy, value);
    return copy;
}

int ptx_scope_begin(struct ptx_writer *w)
{
    int outer = w->scope;
    ARENA_PUSH(w->arena, w->is_open, w->scope_count, true);
    w->scope = w->scope_count;
    return outer;
}

void ptx_scope_end(struct ptx_writer *w, int outer)
{
    w->is_open[w->scope - 1] = false;
    w->scope = outer;
}

int ptx_label(struct ptx_writer *w)
{
    return ++w->label_count;
}

void ptx_place(struct ptx_writer *w, int label)
{
    add_instruction(w, (struct ptx_instruction){.text = arena_format(w->arena, "L%d", label),
                                                .is_kept = true,
                                                .is_label = true});
}

void ptx_jump(struct ptx_writer *w, ptx_reg guard, int label)
{
    ptx_effect(w, guard, "bra.uni L#", label);
}

void ptx_diverge(struct ptx_writer *w, ptx_reg guard, int label)
{
    ptx_effect(w, guard, "bra L#", label);
}

// Keeps what writes a register that something kept reads. Gives which registers are named.
static bool *keep_needed(struct ptx_writer *w)
{
    bool *is_read = ARENA_NEW(w->arena, bool, (size_t)w->register_count + 1);
    for (bool has_grown = true; has_grown;) {
        has_grown = false;
        for (int i = w->instruction_count - 1; i >= 0; i--) {
            struct ptx_instruction *instruction = &w->instructions[i];
            for (int k = 0; k < instruction->written_count; k++)
                instruction->is_kept |= is_read[instruction->written[k]];
            for (int k = 0; k < instruction->read_count && instruction->is_kept; k++) {
                has_grown |= !is_read[instruction->read[k]];
                is_read[instruction->read[k]] = true;
            }
        }
    }
    return is_read;
}

static void print_location(struct ptx_module *module, const struct location *location,
                           struct buffer *text)
{
    const char *name = location->source->name;
    int file = 0;
    while (file < module->file_count && strcmp(module->files[file], name) != 0)
        file++;
    if (file == module->file_count)
        ARENA_PUSH(module->arena, module->files, module->file_count, name);
    buffer_print(text, "\t.loc %d %d %d\n", file + 1, location->line, location->column);
}

static void print_registers(struct ptx_writer *w, const bool *is_read, struct buffer *text)
{
    for (int width = 0; width < PTX_WIDTH_COUNT; width++)
        buffer_print(text, "\t.reg .%s %%%c<%d>;\n", types[width], letters[width],
                     w->register_count + 1);
    for (ptx_reg reg = 1; reg < w->register_count; reg++) {
        const struct ptx_definition *definition = &w->registers[reg];
        if (is_read[reg] && definition->is_constant)
            buffer_print(text, "\tmov.%s %%%c%d, %#llx;\n", types[definition->width],
                         letters[definition->width], reg, (unsigned long long)definition->bits);
    }
}

void ptx_print_body(struct ptx_writer *w, struct buffer *text)
{
    print_registers(w, keep_needed(w), text);
    const struct location *last = NULL;
    for (int i = 0; i < w->instruction_count; i++) {
        const struct ptx_instruction *instruction = &w->instructions[i];
        if (!instruction->is_kept)
            continue;
        if (instruction->location && instruction->location != last && instruction->location->source)
            print_location(w->module, last = instruction->location, text);
        buffer_append(text, "\t", !instruction->is_label);
        buffer_append(text, instruction->text, strlen(instruction->text));
        buffer_append(text, instruction->is_label ? ":\n" : ";\n", 2);
    }
}
