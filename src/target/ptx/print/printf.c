// Prints scalars, by the driver's vprintf.
#include "target/ptx/print/printer.h"

#include <string.h>

enum { MAX_PRINTED = 32 }; // operands in one call

static void declare_vprintf(struct ptx_module *module)
{
    void **declared = table_slot(module->arena, &module->declared, "vprintf", strlen("vprintf"));
    if (!*declared)
        buffer_print(&module->preamble, ".extern .func (.param .b32 count) vprintf"
                                        "(.param .b64 format, .param .b64 operands);\n");
    *declared = module;
}

// Declares the format of the next MAX_PRINTED operands under `name`, and gives the rest of it.
static const char *declare_format(struct ptx_module *module, const char *name, const char *text)
{
    struct buffer *out = &module->preamble;
    buffer_print(out, ".global .align 1 .b8 %s[] = {", name);
    bool in_conversion = false;
    for (int count = 0; *text && count < MAX_PRINTED; text++) {
        if (*text == '%') {
            in_conversion = !in_conversion;
        } else if (in_conversion && strchr("duxXofegEG", *text)) {
            if (strchr("duxXo", *text))
                buffer_print(out, "%d, %d, ", 'l', 'l');
            in_conversion = false;
            count++;
        }
        buffer_print(out, "%d, ", (unsigned char)*text);
    }
    buffer_print(out, "0};\n");
    return text;
}

static void call_vprintf(struct ptx_writer *w, const char *name, int count, const ptx_reg *operands)
{
    ptx_reg format = ptx_variable(w, PTX_64), list = ptx_variable(w, PTX_64);
    ptx_effect(w, 0, "{\n\t.local .align 8 .b8 list[#]", 8 * MAX_PRINTED);
    for (int i = 0; i < count; i++)
        ptx_effect(w, 0, "st.local.b64 [list+#], $", 8 * i, operands[i]);
    ptx_effect(w, 0, "cvta.global.u64 =, ~", format, name);
    ptx_effect(w, 0, "cvta.local.u64 =, list", list);
    ptx_effect(w, 0, ".param .b64 format;\n\t.param .b64 operands;\n\t.param .b32 count");
    ptx_effect(w, 0, "st.param.b64 [format], $", format);
    ptx_effect(w, 0, "st.param.b64 [operands], $", list);
    ptx_effect(w, 0, "call (count), vprintf, (format, operands);\n\t}\n\tmov.b64 =, $", list, list);
}

void print_printf(struct printer *p, const struct gpu_op *op)
{
    struct ptx_writer *w = p->w;
    ptx_reg *operands = ARENA_NEW(p->arena, ptx_reg, (size_t)op->operand_count + 1);
    for (int k = 0; k < op->operand_count; k++)
        operands[k] = scalar_of(p, op->operands[k]);
    declare_vprintf(w->module);
    int done = ptx_label(w);
    ptx_diverge(w, ptx_u32_with(w, IR_NE, p->thread, 0), done);
    const char *text = op->source->attributes.text;
    for (int first = 0; *text; first += MAX_PRINTED) {
        const char *name = arena_format(p->arena, "text%d_%d", op->id, first);
        int count = op->operand_count - first;
        text = declare_format(w->module, name, text);
        call_vprintf(w, name, count < MAX_PRINTED ? count : MAX_PRINTED, operands + first);
    }
    ptx_place(w, done);
}
