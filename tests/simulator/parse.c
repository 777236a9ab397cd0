// Parses a PTX module: its directives, variables and functions.
#include "parser.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct declaration {
    char name[sizeof((struct parser *)0)->token + 1];
    enum type type;
    size_t alignment, size;
    bool is_array;
};

static size_t aligned(size_t size, size_t alignment)
{
    return (size + alignment - 1) / alignment * alignment;
}

static void parse_name(struct parser *p, struct declaration *declaration)
{
    memcpy(declaration->name, p->token, sizeof p->token);
    advance(p);
    declaration->size = (size_t)(type_bits(declaration->type) + 7) / 8;
    if (!declaration->alignment)
        declaration->alignment = declaration->size;
    while (take(p, "[")) {
        declaration->is_array = true;
        declaration->size *= is_token(p, "]") ? 0 : take_number(p);
        expect(p, "]");
    }
}

// (.align N | .TYPE)... NAME [N]...
static struct declaration parse_declaration(struct parser *p)
{
    struct declaration declaration = {0};
    while (p->token[0] == '.') {
        if (take(p, ".align")) {
            declaration.alignment = take_number(p);
            continue;
        }
        declaration.type = type_named(p->token + 1);
        if (!declaration.type)
            parse_fail(p, "unknown type '%s'", p->token);
        advance(p);
    }
    if (!declaration.type)
        parse_fail(p, "expected a type, not '%s'", p->token);
    parse_name(p, &declaration);
    return declaration;
}

static int declare(struct parser *p, const char *name, struct slot slot)
{
    *symbol_named(p, name) = (struct symbol){p->function, VALUE, .slot = add_slot(p, slot)};
    return p->program->slot_count - 1;
}

static int declare_register(struct parser *p, struct declaration *declaration, bool is_parameter)
{
    int bits = type_bits(declaration->type);
    if (declaration->is_array)
        parse_fail(p, "'%s' must be a scalar", declaration->name);
    if (take(p, "<")) {
        take_number(p);
        expect(p, ">");
        memcpy(strchr(declaration->name, 0), "<", 2);
        *symbol_named(p, declaration->name) =
            (struct symbol){p->function, REGISTER_RANGE, .bits = bits};
        return 0;
    }
    int slot = declare(p, declaration->name, (struct slot){.bits = bits});
    if (is_parameter)
        symbol_named(p, declaration->name)->kind = CALL_PARAMETER;
    return slot;
}

static void parse_registers(struct parser *p, bool are_parameters)
{
    struct declaration declaration = parse_declaration(p);
    declare_register(p, &declaration, are_parameters);
    while (take(p, ",")) {
        parse_name(p, &declaration);
        declare_register(p, &declaration, are_parameters);
    }
    expect(p, ";");
}

// Gives a variable the next place in a space of which `*used` bytes are taken.
static size_t place(struct parser *p, const struct declaration *declaration, int kind,
                    unsigned *used)
{
    size_t offset = aligned(*used, declaration->alignment);
    *used = (unsigned)(offset + declaration->size);
    declare(p, declaration->name, (struct slot){kind, 64, offset, false});
    return offset;
}

static void parse_placed(struct parser *p, int kind, unsigned *used)
{
    struct declaration declaration = parse_declaration(p);
    place(p, &declaration, kind, used);
    expect(p, ";");
}

static size_t count_initial_values(const struct parser *p)
{
    size_t count = 1;
    for (const char *c = p->start; *c && *c != ';'; c++)
        count += *c == ',';
    return count;
}

static void parse_variable(struct parser *p)
{
    struct declaration declaration = parse_declaration(p);
    size_t element = (size_t)type_bits(declaration.type) / 8;
    struct variable *variable = own(p, sizeof *variable);
    variable->size = declaration.size ? declaration.size : element * count_initial_values(p);
    variable->bytes = own(p, variable->size);
    variable->next = p->program->variables;
    p->program->variables = variable;
    declare(p, declaration.name, (struct slot){IMMEDIATE, 64, (uintptr_t)variable->bytes, false});
    if (take(p, "=")) {
        take(p, "{");
        size_t offset = 0;
        do {
            uint64_t value = take_number(p);
            if (offset == variable->size)
                parse_fail(p, "too many values for '%s'", declaration.name);
            memcpy(variable->bytes + offset, &value, element);
            offset += element;
        } while (take(p, ","));
        take(p, "}");
    }
    expect(p, ";");
}

static void skip_line(struct parser *p, int line)
{
    while (p->token[0] && p->line == line)
        advance(p);
}

// The directives that may stand both inside and outside a function.
static bool parse_directive(struct parser *p)
{
    struct program *program = p->program;
    int line = p->line;
    if (take(p, ".loc")) {
        p->file = (int)take_number(p);
        p->source_line = (int)take_number(p);
        p->column = (int)take_number(p);
        skip_line(p, line);
    } else if (take(p, ".file")) {
        uint64_t number = take_number(p);
        if (number < sizeof program->files / sizeof *program->files && p->token[0] == '"')
            program->files[number] = own_text(p, p->start + 1, (size_t)(p->next - p->start) - 2);
        skip_line(p, line);
    } else if (take(p, ".pragma") || take(p, ".version") || take(p, ".address_size")) {
        skip_line(p, line);
    } else if (take(p, ".global") || take(p, ".const")) {
        parse_variable(p);
    } else if (take(p, ".shared")) {
        parse_placed(p, SHARED_ADDRESS, &program->static_shared_bytes);
    } else if (take(p, ".local")) {
        parse_placed(p, IMMEDIATE, &program->local_bytes);
    } else {
        return false;
    }
    return true;
}

static void parse_statement(struct parser *p)
{
    char word[sizeof p->token];
    const char *start = p->start;
    memcpy(word, p->token, sizeof word);
    advance(p);
    if (strcmp(word, ".reg") == 0 || strcmp(word, ".param") == 0) {
        parse_registers(p, word[1] == 'p');
    } else if (take(p, ":")) {
        struct symbol *label = symbol_named(p, word);
        if (!label->slot)
            label->slot = add_slot(p, (struct slot){IMMEDIATE, 64, UINT64_MAX, false});
        if (p->program->slots[label->slot].value != UINT64_MAX)
            parse_fail(p, "'%s' is defined twice", word);
        label->kind = LABEL;
        p->program->slots[label->slot].value = (uint64_t)p->program->instruction_count;
    } else {
        parse_instruction(p, start, word);
    }
}

static void parse_body(struct parser *p)
{
    struct program *program = p->program;
    p->function->start = program->instruction_count;
    p->source_line = 0;
    expect(p, "{");
    for (int depth = 1; depth > 0;) {
        if (!p->token[0])
            parse_fail(p, "the text ends inside a function");
        if (take(p, "{"))
            depth++;
        else if (take(p, "}"))
            depth--;
        else if (!parse_directive(p))
            parse_statement(p);
    }
    add_return(p);
    for (int i = p->function->start; i < program->instruction_count; i++) {
        struct instruction *in = &program->instructions[i];
        if (in->target && (in->target = (int)program->slots[in->target].value) < 0)
            parse_fail(p, "no such label: %s", in->text);
    }
}

static int parse_function_parameters(struct parser *p, int first)
{
    int count = 0;
    if (!take(p, "("))
        return 0;
    for (; !take(p, ")"); take(p, ",")) {
        bool is_parameter = take(p, ".param");
        if (!is_parameter)
            expect(p, ".reg");
        struct declaration declaration = parse_declaration(p);
        if (first + count == sizeof p->function->slots / sizeof(int))
            parse_fail(p, "too many parameters");
        p->function->slots[first + count++] = declare_register(p, &declaration, is_parameter);
    }
    return count;
}

static void parse_function(struct parser *p)
{
    struct function *function = p->function = own(p, sizeof *function);
    function->start = -1;
    function->return_slot = add_slot(p, (struct slot){.bits = 32});
    function->result_count = parse_function_parameters(p, 0);
    function->name = own_text(p, p->token, strlen(p->token));
    advance(p);
    function->parameter_count = parse_function_parameters(p, function->result_count);
    if (!take(p, ";"))
        parse_body(p);
    struct symbol *symbol = symbol_named(p, function->name);
    if (symbol->function) // calls were made through its declaration
        *symbol->function = *function;
    else
        *symbol = (struct symbol){.kind = FUNCTION, .function = function};
}

static unsigned take_product(struct parser *p)
{
    uint64_t product = take_number(p);
    while (take(p, ","))
        product *= take_number(p);
    return (unsigned)product;
}

static void parse_entry_directives(struct parser *p)
{
    while (!is_token(p, "{")) {
        if (take(p, ".reqntid"))
            p->entry->required_threads = take_product(p);
        else if (take(p, ".maxntid"))
            p->entry->max_threads = take_product(p);
        else if (take(p, ".maxnreg"))
            p->entry->max_registers = take_product(p);
        else if (take(p, ".minnctapersm"))
            p->entry->min_blocks = take_product(p);
        else if (take(p, ".reqnctapercluster"))
            p->entry->required_cluster = take_product(p);
        else if (!take(p, ".explicitcluster"))
            parse_fail(p, "unknown directive '%s'", p->token);
    }
}

static void parse_entry_parameters(struct parser *p)
{
    struct kernel *entry = p->entry;
    struct parameter parameters[MAX_PARAMETER_BYTES / 4];
    unsigned used = 0;
    for (expect(p, "("); !take(p, ")"); take(p, ",")) {
        expect(p, ".param");
        struct declaration declaration = parse_declaration(p);
        int offset = (int)place(p, &declaration, IMMEDIATE, &used);
        if (used > MAX_PARAMETER_BYTES || entry->parameter_count == MAX_PARAMETER_BYTES / 4)
            parse_fail(p, "the parameters take more than %d bytes", MAX_PARAMETER_BYTES);
        parameters[entry->parameter_count++] = (struct parameter){offset, (int)declaration.size};
    }
    size_t size = (size_t)entry->parameter_count * sizeof *parameters;
    entry->parameters = memcpy(own(p, size), parameters, size);
    entry->parameter_bytes = (int)used;
}

static void parse_entry(struct parser *p)
{
    struct program *program = p->program;
    struct kernel *entry = p->entry = own(p, sizeof *entry);
    *entry = (struct kernel){{.name = own_text(p, p->token, strlen(p->token))},
                             program,
                             program->slot_count,
                             .next = program->entries};
    program->entries = entry;
    p->function = &entry->function;
    advance(p);
    parse_entry_parameters(p);
    parse_entry_directives(p);
    parse_body(p);
    entry->end_slot = program->slot_count;
    p->entry = NULL;
}

static void declare_special_registers(struct parser *p)
{
    // clang-format off
    static const char *const names[SPECIAL_COUNT] = {
        "%tid.x", "%tid.y", "%tid.z", "%ntid.x", "%ntid.y", "%ntid.z", "%ctaid.x", "%ctaid.y",
        "%ctaid.z", "%nctaid.x", "%nctaid.y", "%nctaid.z", "%laneid", "%warpid", "%cluster_ctarank",
        "%cluster_ctaid.x", "%cluster_nctarank", "%cluster_nctaid.x", "%clusterid.x",
        "%nclusterid.x", "%lanemask_lt", "%dynamic_smem_size"};
    // clang-format on
    for (int i = 0; i < SPECIAL_COUNT; i++)
        declare(p, names[i], (struct slot){SPECIAL, 32, (uint64_t)i, false});
}

static void mark_wgmma_operands(struct program *program)
{
    for (int i = 0; i < program->instruction_count; i++) {
        struct instruction *in = &program->instructions[i];
        for (int k = 0; k < in->operand_count && !strstr(in->text, "wgmma.mma_async"); k++)
            for (int j = 0; j < in->operands[k].count; j++)
                in->touches_wgmma_operand |=
                    program->slots[in->operands[k].slots[j]].is_wgmma_operand;
    }
}

static void parse_module(struct parser *p)
{
    add_slot(p, (struct slot){.bits = 64});
    declare_special_registers(p);
    for (advance(p); p->token[0]; p->function = NULL) {
        int line = p->line;
        if (take(p, ".target")) {
            char *suffix;
            p->program->target.number = (int)strtol(p->token + strlen("sm_"), &suffix, 10);
            p->program->target.is_specific = *suffix == 'a';
            skip_line(p, line);
        } else if (take(p, ".func")) {
            parse_function(p);
        } else if (take(p, ".entry")) {
            parse_entry(p);
        } else if (!take(p, ".visible") && !take(p, ".extern") && !parse_directive(p)) {
            parse_fail(p, "unknown directive '%s'", p->token);
        }
    }
    if (!p->program->entries)
        parse_fail(p, "the module has no entry");
    mark_wgmma_operands(p->program);
}

static bool try_parse(struct parser *p)
{
    if (setjmp(p->failed))
        return false;
    parse_module(p);
    return true;
}

struct program *program_parse(const char *text, char *error, size_t error_size)
{
    struct parser p = {calloc(1, sizeof *p.program), text, .line = 1, .error = error,
                       .error_size = error_size};
    if (!p.program || !hcreate_r(strlen(text) / 4 + 256, &p.symbols))
        abort();
    bool is_parsed = try_parse(&p);
    hdestroy_r(&p.symbols);
    if (is_parsed)
        return p.program;
    program_free(p.program);
    return NULL;
}
