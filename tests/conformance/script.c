// Steps through a script's statements, and makes its tensors.
#include "script.h"

#include <stdio.h>
#include <string.h>

void script_complain(struct script *script, const char *message)
{
    size_t length = strcspn(script->statement, "\n");
    buffer_print(&script->complaints, "\n    `%.*s`: %s", length < 80 ? (int)length : 80,
                 script->statement, message);
}

static int64_t script_integer(struct script *script)
{
    return (int64_t)number_value(formula_constant(&script->scanner, BEFORE));
}

tg_shape script_shape(struct script *script)
{
    tg_shape shape = {0};
    do
        shape.extents[shape.rank++] = script_integer(script);
    while (shape.rank < TG_MAX_RANK && scan_symbol(&script->scanner, ","));
    scan_expect(&script->scanner, ")");
    return shape;
}

static bool scan_clause(struct script *script, const char *name, tg_shape *values)
{
    if (!scan_symbol(&script->scanner, name))
        return false;
    scan_expect(&script->scanner, "(");
    *values = script_shape(script);
    return true;
}

// layout = ("[" formula "]")* ["strides" list] ["offset" list] ["watch" list]
static void parse_layout(struct script *script, struct array *array)
{
    while (array->shape.rank < TG_MAX_RANK && scan_symbol(&script->scanner, "[")) {
        array->shape.extents[array->shape.rank++] = script_integer(script);
        scan_expect(&script->scanner, "]");
    }
    int64_t stride = 1;
    for (int axis = array->shape.rank - 1; axis >= 0; axis--) {
        array->strides[axis] = stride;
        stride *= array->shape.extents[axis];
    }
    tg_shape values;
    if (scan_clause(script, "strides", &values))
        memcpy(array->strides, values.extents, sizeof array->strides);
    if (scan_clause(script, "offset", &values))
        array->offset = values.extents[0];
    if (scan_clause(script, "watch", &values))
        array->watched = values.extents[0];
}

static void fill(struct script *script, struct array *array)
{
    const struct formula *formula = formula_parse(&script->scanner);
    struct bindings bindings = {.arena = array->arena, .seed = (uint64_t)script->array_count};
    int64_t index[TG_MAX_RANK] = {array->watched};
    for (bool more = !shape_is_empty(&array->shape); more;
         more = shape_next(&array->shape, 0, index), bindings.position++) {
        memcpy(bindings.variables, index, INDEX_NAMES * sizeof *index);
        array_set(array, index, formula_evaluate(formula, &bindings));
    }
}

// declaration = (type | "let") name layout ["=" formula]
static void declare(struct script *script, tg_dtype dtype)
{
    struct scanner *scanner = &script->scanner;
    struct array *array = ARENA_NEW(scanner->arena, struct array, 1);
    *array = (struct array){.arena = scanner->arena,
                            .next = scanner->arrays,
                            .name = scan_name(scanner),
                            .dtype = dtype};
    if (!array->name)
        arena_fail(scanner->arena, TG_INVALID, "the declaration has no name");
    parse_layout(script, array);
    array_allocate(array, ++script->array_count);
    if (scan_symbol(scanner, "="))
        fill(script, array);
    scanner->arrays = array;
    array_upload(array);
}

static void run_statement(struct script *script)
{
    struct scanner *scanner = &script->scanner;
    bool has_results = script->way->kind != WAY_ASSEMBLE;
    tg_dtype dtype = scan_type(scanner);
    if (dtype || scan_symbol(scanner, "let")) {
        declare(script, dtype);
    } else if (scan_symbol(scanner, "run")) {
        statement_run(script);
    } else if (scan_symbol(scanner, "expect")) {
        if (!has_results)
            return;
        statement_expect(script);
    } else if (scan_symbol(scanner, "check")) {
        if (!has_results)
            return;
        if (number_value(formula_constant(scanner, AFTER)) == 0)
            script_complain(script, "it is false");
    } else if (scan_symbol(scanner, "needs")) {
        script->needed_architecture = (int)script_integer(script);
    } else if (!scan_symbol(scanner, "large") && !scan_symbol(scanner, "sampled")) {
        scan_symbol(scanner, "everywhere");
    }
    if (!scan_is_done(scanner))
        arena_fail(scanner->arena, TG_INVALID, "cannot read `%.20s`", scanner->cursor);
}

// A statement goes on through the indented lines that follow it.
static void run_statements(struct arena *arena, void *context)
{
    struct script *script = context;
    require_ok(arena, tg_check(script->module));
    for (const char *text = script->test->script; *text;) {
        size_t length = strcspn(text, "\n");
        while (text[length] && text[length + 1] == ' ')
            length += 1 + strcspn(text + length + 1, "\n");
        script->statement = script->scanner.cursor = arena_string(arena, text, length);
        if (strncmp(text, "//", 2) != 0)
            run_statement(script);
        text += length + (text[length] != '\0');
    }
}

// Whether the latest error is the refusal that a `needs` line foresees.
static bool is_too_old(const struct script *script)
{
    char words[32];
    snprintf(words, sizeof words, "needs sm_%d ", script->needed_architecture);
    return script->way->architecture < script->needed_architecture && strstr(tg_error(), words);
}

tg_status script_run(const struct test_case *test, const struct way *way)
{
    static const char *const folders[] = {TEGULA_SOURCE_DIR "/examples",
                                          TEGULA_SOURCE_DIR "/tests/conformance/cases"};
    tg_module_options options = {.name = test->file, .folder_count = 2, .folders = folders};
    struct arena arena = {0};
    struct script script = {
        .test = test,
        .way = way,
        .scanner = {.arena = &arena, .variables = {"i", "j", "k", "l"}, .variable_count = 4},
        .statement = "the source",
        .module = tg_module_compile(test->source, &options),
    };
    tg_status status = arena_try(&arena, run_statements, &script);
    if (status == TG_COMPILE_ERROR && is_too_old(&script))
        status = TG_OK;
    if (status != TG_OK)
        script_complain(&script, tg_error());
    else if (script.complaints.size || script.complaints.failed)
        status = TG_CHECK_FAILED;

    for (struct array *array = script.scanner.arrays; array; array = array->next)
        array_release(array);
    tg_release(script.module);
    arena_release(&arena);
    status_set("%s", buffer_text(&script.complaints));
    buffer_release(&script.complaints);
    return status;
}

bool script_has_flag(const struct test_case *test, const char *flag)
{
    size_t length = strlen(flag);
    for (const char *found = test->script; (found = strstr(found, flag)); found += length)
        if ((found == test->script || found[-1] == '\n') && found[length] == '\n')
            return true;
    return false;
}
