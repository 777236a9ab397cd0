// Writes a module as C.
//
// The source file holds only data, under one external name that includes a hash of the module. The
// launchers are inline functions in the header. So no kernel can displace another's symbol or the C
// library's, and a stale header fails to link.
#include "launchers.h"

#include "c_names.h"

#include <ctype.h>
#include <inttypes.h>
#include <string.h>
#include <tegula/embedded.h>
#define XXH_INLINE_ALL
#include <xxhash.h>

static const char notice[] = "// Written by `tegula gen`. Edit the kernels' source instead.\n";

static const char *identifier(struct arena *arena, const char *name)
{
    char *text = arena_format(arena, "%s%s", isalpha((unsigned char)*name) ? "" : "tile_", name);
    for (char *c = text; *c; c++)
        if (!isalnum((unsigned char)*c))
            *c = '_';
    return text;
}

static const char *module_symbol(struct arena *arena, const struct module *module, const char *name)
{
    uint64_t hash = 0;
    for (int i = 0; i < module->file_count; i++)
        hash = XXH3_64bits_withSeed(module->files[i].text, module->files[i].size, hash);
    for (int i = 0; i < module->define_count; i++)
        hash = XXH3_64bits_withSeed(module->defines[i], strlen(module->defines[i]), hash);
    return arena_format(arena, "tegula_%s_%016" PRIx64, identifier(arena, name), hash);
}

// Takes the name in a scope, with underscores added until it is the only one there.
static const char *claim(struct arena *arena, struct table *scope, const char *name)
{
    for (;; name = arena_format(arena, "%s_", name)) {
        void **slot = table_slot(arena, scope, name, strlen(name));
        if (!*slot) {
            *slot = scope;
            return name;
        }
    }
}

// A backslash, or a trigraph for one, could join the next line to the comment.
static void write_comment(struct buffer *out, const char *text)
{
    buffer_print(out, "// ");
    for (const char *c = text; *c; c++) {
        bool is_plain = isprint((unsigned char)*c) && *c != '\\' && !(c[0] == '?' && c[1] == '?');
        buffer_byte(out, is_plain ? (uint8_t)*c : ' ');
    }
    buffer_byte(out, '\n');
}

struct passing {
    const char *type; // in C
    const char *kind; // the X of tg_X_argument
};

static struct passing passing_of(struct arena *arena, const struct parameter *parameter)
{
    tg_dtype dtype = parameter->dtype;
    if (parameter->kind == PARAMETER_MUT)
        return (struct passing){"tg_pieces", "pieces"};
    if (parameter->kind != PARAMETER_SCALAR)
        return (struct passing){"tg_tensor", "tensor"};
    if (dtype == TG_BOOL)
        return (struct passing){"bool", "signed"};
    if (dtype_is_signed(dtype))
        return (struct passing){arena_format(arena, "int%d_t", 8 * dtype_size(dtype)), "signed"};
    if (dtype_is_integer(dtype))
        return (struct passing){arena_format(arena, "uint%d_t", 8 * dtype_size(dtype)), "unsigned"};
    // A double reaches a narrow float with one rounding, and suits most types of a generic.
    return (struct passing){dtype == TG_F32 ? "float" : "double", "real"};
}

static void write_launcher(struct buffer *out, const struct kernel *kernel, int index,
                           const char *name, const char *symbol)
{
    struct arena *arena = out->arena;
    struct table scope = {0};
    struct buffer arguments = {.arena = arena};
    buffer_byte(out, '\n');
    write_comment(out, kernel->signature);
    buffer_print(out, "static inline tg_op %s(%s", name, kernel->declared_count ? "" : "void");
    for (int i = 0; i < kernel->declared_count; i++) {
        const char *parameter = kernel->parameters[i].name;
        if (c_name_is_reserved(parameter))
            parameter = arena_format(arena, "the_%s", parameter);
        parameter = claim(arena, &scope, parameter);
        struct passing passing = passing_of(arena, &kernel->parameters[i]);
        buffer_print(out, "%s%s %s", i ? ", " : "", passing.type, parameter);
        buffer_print(&arguments, "        tg_%s_argument(%s),\n", passing.kind, parameter);
    }
    buffer_print(out, ")\n{\n");
    if (arguments.size)
        buffer_print(out, "    const tg_argument tg_given[] = {\n%s    };\n", arguments.bytes);
    buffer_print(out, "    return tg_embedded_launch(&%s, %d, %s, %d);\n}\n", symbol, index,
                 arguments.size ? "tg_given" : "NULL", kernel->declared_count);
}

static bool needs_suffix(const struct kernel *kernel)
{
    return kernel->is_unsafe || c_name_is_reserved(kernel->name) ||
           c_name_is_in_library(kernel->name);
}

// Kernels that can keep their names get them first.
static const char **name_launchers(struct arena *arena, const struct module *module,
                                   struct table *scope)
{
    const char **names = ARENA_NEW(arena, const char *, module->kernel_count);
    for (int i = 0; i < module->kernel_count; i++)
        if (!needs_suffix(&module->kernels[i]))
            names[i] = claim(arena, scope, module->kernels[i].name);
    for (int i = 0; i < module->kernel_count; i++) {
        const struct kernel *kernel = &module->kernels[i];
        if (names[i])
            continue;
        const char *suffix = kernel->is_unsafe ? "unsafe" : "kernel";
        bool is_in_api = strncmp(kernel->name, "tg_", 3) == 0;
        names[i] =
            claim(arena, scope,
                  arena_format(arena, "%s%s_%s", is_in_api ? "the_" : "", kernel->name, suffix));
    }
    return names;
}

void launchers_write_header(const struct module *module, const char *name, struct buffer *out)
{
    struct arena *arena = out->arena;
    const char *symbol = module_symbol(arena, module, name);
    buffer_print(out,
                 "%s#ifndef %s_h\n#define %s_h\n\n"
                 "#include <tegula/embedded.h>\n#include <tegula/tegula.h>\n\n"
                 "#ifdef __cplusplus\nextern \"C\" {\n#endif\n\n"
                 "extern const tg_embedded_module %s;\n",
                 notice, symbol, symbol, symbol);
    struct table scope = {0};
    const char **names = name_launchers(arena, module, &scope);
    for (int i = 0; i < module->kernel_count; i++)
        write_launcher(out, &module->kernels[i], i, names[i], symbol);
    const char *stem = strcmp(name, "tg") == 0 ? "the_tg" : identifier(arena, name);
    buffer_print(out,
                 "\n// A new handle to the module, which the caller releases.\n"
                 "static inline tg_module %s(void)\n{\n    return tg_embedded_open(&%s);\n}\n\n"
                 "#ifdef __cplusplus\n}\n#endif\n\n#endif\n",
                 claim(arena, &scope, arena_format(arena, "%s_module", stem)), symbol);
}

// Numbers, as a string literal may be no longer than 4095 bytes. A zero follows them.
static void write_bytes(struct buffer *out, const char *name, int index, const char *bytes,
                        size_t size)
{
    enum { ROW = 20 };
    buffer_print(out, "static const unsigned char %s_%d[] = {", name, index);
    for (size_t i = 0; i < size; i++)
        buffer_print(out, "%s%d,", i % ROW ? "" : "\n    ", (unsigned char)bytes[i]);
    buffer_print(out, "0};\n");
}

static void write_files(struct buffer *out, const struct module *module)
{
    struct buffer rows = {.arena = out->arena};
    for (int i = 0; i < module->file_count; i++) {
        const struct module_file *file = &module->files[i];
        write_bytes(out, "name", i, file->name, strlen(file->name));
        write_bytes(out, "text", i, file->text, file->size);
        buffer_print(out, "static const int includes_%d[] = {", i);
        for (int k = 0; k < file->include_count; k++)
            buffer_print(out, "%d, ", file->includes[k]);
        buffer_print(out, "0};\n");
        buffer_print(&rows,
                     "    {(const char *)name_%d, (const char *)text_%d, %zu, %d, includes_%d},\n",
                     i, i, file->size, file->include_count, i);
    }
    buffer_print(out, "static const tg_embedded_file files[] = {\n%s};\n", buffer_text(&rows));
}

void launchers_write_source(const struct module *module, const char *name,
                            const struct buffer *precompiled, struct buffer *out)
{
    buffer_print(out,
                 "%s#include <tegula/embedded.h>\n\n#if TG_EMBEDDED_VERSION < %d\n"
                 "#error \"these launchers need a later version of Tegula\"\n#endif\n\n",
                 notice, TG_EMBEDDED_VERSION);
    write_files(out, module);
    for (int i = 0; i < module->define_count; i++)
        write_bytes(out, "define", i, module->defines[i], strlen(module->defines[i]));
    buffer_print(out, "static const char *const defines[] = {");
    for (int i = 0; i < module->define_count; i++)
        buffer_print(out, "(const char *)define_%d, ", i);
    buffer_print(out, "NULL};\n");
    if (precompiled->size)
        write_bytes(out, "precompiled", 0, precompiled->bytes, precompiled->size);
    const char *symbol = module_symbol(out->arena, module, name);
    buffer_print(out,
                 "static void *state;\n\nextern const tg_embedded_module %s;\n"
                 "const tg_embedded_module %s = {\n"
                 "    %d, %d, files, %d, defines, %s, %zu, &state,\n};\n",
                 symbol, symbol, TG_EMBEDDED_VERSION, module->file_count, module->define_count,
                 precompiled->size ? "precompiled_0" : "NULL", precompiled->size);
}
