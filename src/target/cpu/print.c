// A kernel's printf. Each call's text reaches standard output whole, whatever other threads print.
#include "target/cpu/compiler.h"

#include <stdio.h>

struct print_operand {
    struct ir_type type;
    struct element_run elements;
};

struct print_step {
    step_function *run;
    int32_t text, count;
    struct print_operand operands[];
};

_Static_assert(sizeof(struct print_operand) % 8 == 0, "the next step must be aligned");

// `format` is one conversion, with the length modifier that a 64-bit element needs.
static void print_element(const char *format, bool is_real, const char *element)
{
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wformat-nonliteral"
    if (is_real)
        printf(format, ELEMENT_AT(const f64, element));
    else
        printf(format, (unsigned long long)ELEMENT_AT(const u64, element));
#pragma GCC diagnostic pop
}

static void print_axis(const char *format, bool is_real, const struct print_operand *operand,
                       char *scratch, int axis, int32_t *element)
{
    if (axis == operand->type.rank) {
        print_element(format, is_real, element_of(scratch, operand->elements, (*element)++));
        return;
    }
    putchar('[');
    for (int32_t i = 0; i < operand->type.shape[axis]; i++) {
        if (i > 0)
            fputs(", ", stdout);
        print_axis(format, is_real, operand, scratch, axis + 1, element);
    }
    putchar(']');
}

// Prints an operand by the conversion at `text`, and returns the text after that.
static const char *print_conversion(const char *text, const struct print_operand *operand,
                                    char *scratch)
{
    char format[64];
    size_t length = 1 + strspn(text + 1, "-+ #0123456789.");
    char letter = text[length];
    if (!letter || !strchr("duxXofegEG", letter) || length + 4 > sizeof format)
        return text + length;
    bool is_real = strchr("fegEG", letter) != NULL;
    snprintf(format, sizeof format, "%.*s%s%c", (int)length, text, is_real ? "" : "ll", letter);
    int32_t element = 0;
    print_axis(format, is_real, operand, scratch, 0, &element);
    return text + length + 1;
}

static const void *run_print(const void *code, char *scratch)
{
    const struct print_step *step = code;
    const char *text = machine_of(scratch)->texts + step->text;
    flockfile(stdout);
    for (int32_t used = 0; *text;) {
        if (text[0] == '%' && text[1] != '%' && used < step->count) {
            text = print_conversion(text, &step->operands[used++], scratch);
        } else {
            putchar(text[0]);
            text += text[0] == '%' && text[1] == '%' ? 2 : 1;
        }
    }
    fflush(stdout);
    funlockfile(stdout);
    return step->operands + step->count;
}

void cpu_compile_print(struct compiler *c, const struct ir_op *op)
{
    struct print_operand *operands = ARENA_NEW(c->arena, struct print_operand, op->operand_count);
    for (int k = 0; k < op->operand_count; k++)
        operands[k] = (struct print_operand){op->operands[k]->type,
                                             cpu_element_run(c, operand_value(c, op, k))};
    struct print_step step = {run_print, cpu_add_text(c, op->attributes.text), op->operand_count};
    EMIT(c, step);
    buffer_append(&c->body, operands, (size_t)op->operand_count * sizeof *operands);
}
