// The `run` statement: builds a launch, runs or assembles it, and judges how it ended.
#include "script.h"

#include "lang/module.h"
#include "runtime/cache/backend.h"
#include "runtime/launch/launch_options.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum ending { SUCCEEDS, FAILS, IS_REFUSED, PRINTS };

struct setting {
    const char *name;
    enum { SET_VALUE, SET_TYPE, SET_HINT, SET_GRID } kind;
    int64_t value;
    tg_shape grid;
};

struct call {
    struct script *script;
    tg_kernel kernel;
    tg_argument *arguments;
    struct setting *settings;
    const char **texts; // that the message or the output must hold
    int argument_count, setting_count, text_count;
    enum ending ending;
};

// generics = name "=" (type | integer) ("," ...)* ">"
static void parse_generics(struct call *call, struct scanner *scanner)
{
    do {
        struct setting setting = {.name = scan_name(scanner), .kind = SET_TYPE};
        scan_expect(scanner, "=");
        setting.value = scan_type(scanner);
        if (!setting.value) {
            // Alone, so that the closing ">" is not read as a comparison.
            struct scanner value = *scanner;
            size_t length = strcspn(scanner->cursor, ",>");
            value.cursor = arena_string(scanner->arena, scanner->cursor, length);
            scanner->cursor += length;
            setting.kind = SET_VALUE;
            setting.value = (int64_t)number_value(formula_constant(&value, BEFORE));
        }
        ARENA_PUSH(scanner->arena, call->settings, call->setting_count, setting);
    } while (scan_symbol(scanner, ","));
    scan_expect(scanner, ">");
}

// argument = tensor ["pieces" list] | formula
static tg_argument parse_argument(struct call *call, struct scanner *scanner)
{
    tg_parameter_info parameter;
    require_ok(scanner->arena, tg_kernel_parameter(call->kernel, call->argument_count, &parameter));
    if (parameter.kind == TG_PARAMETER_SCALAR) {
        struct number value = formula_constant(scanner, AFTER);
        if (!value.is_integer)
            return tg_real_argument(value.real);
        return value.whole > INT64_MAX ? tg_unsigned_argument((uint64_t)value.whole)
                                       : tg_signed_argument((int64_t)value.whole);
    }
    struct array *array = scan_array(scanner);
    if (!array || !array->dtype)
        arena_fail(scanner->arena, TG_INVALID, "'%s' needs a tensor", parameter.name);
    array->may_change |=
        parameter.kind != TG_PARAMETER_CONST && parameter.kind != TG_PARAMETER_CONST_POINTER;
    if (parameter.kind != TG_PARAMETER_MUT)
        return tg_tensor_argument(array->view);
    if (!scan_symbol(scanner, "pieces"))
        return tg_pieces_argument(tg_mut(array->view));
    scan_expect(scanner, "(");
    return tg_pieces_argument(tg_partition(array->view, script_shape(call->script)));
}

// tail = (name list)* [("fails" | "refused" | "prints") string+]
static void parse_tail(struct call *call, struct scanner *scanner)
{
    static const char *const endings[] = {
        [FAILS] = "fails", [IS_REFUSED] = "refused", [PRINTS] = "prints"};
    for (const char *name; !call->ending && (name = scan_name(scanner));) {
        for (enum ending ending = FAILS; ending <= PRINTS; ending++)
            if (strcmp(name, endings[ending]) == 0)
                call->ending = ending;
        if (call->ending)
            break;
        scan_expect(scanner, "(");
        tg_shape list = script_shape(call->script);
        struct setting setting = {name, strcmp(name, "grid") == 0 ? SET_GRID : SET_HINT,
                                  list.extents[0], list};
        ARENA_PUSH(scanner->arena, call->settings, call->setting_count, setting);
    }
    for (const char *text; (text = scan_string(scanner));)
        ARENA_PUSH(scanner->arena, call->texts, call->text_count, text);
    int line = cases_find_line(call->script->test->source, "// fails here");
    if (call->ending == FAILS && line)
        ARENA_PUSH(scanner->arena, call->texts, call->text_count,
                   arena_format(scanner->arena, "%s:%d:", call->script->test->file, line));
}

static tg_op apply(tg_op launch, const struct setting *setting)
{
    if (setting->kind == SET_VALUE)
        return tg_generic(launch, setting->name, setting->value);
    if (setting->kind == SET_TYPE)
        return tg_generic_type(launch, setting->name, (tg_dtype)setting->value);
    if (setting->kind == SET_HINT)
        return tg_hint(launch, setting->name, setting->value);
    return tg_grid(launch, setting->grid);
}

static tg_op make_launch(struct arena *arena, const struct call *call)
{
    const struct way *way = call->script->way;
    bool borrows_traits = way->kind == WAY_CPU && way->architecture;
    struct toolchain *toolchain = ARENA_NEW(arena, struct toolchain, 1);
    if (borrows_traits)
        require_ok(arena, tileir_target.open_for_emit(way->architecture, toolchain));
    tg_kernel_info info;
    require_ok(arena, tg_kernel_describe(call->kernel, &info));

    tg_op launch = (info.is_unsafe ? tg_launch_unsafe : tg_launch)(call->kernel, call->arguments,
                                                                   call->argument_count);
    for (int i = 0; i < call->setting_count; i++)
        launch = apply(launch, &call->settings[i]);
    if (way->is_unoptimized)
        launch = launch_with_flags(launch, VARIANT_UNOPTIMIZED);
    return borrows_traits ? launch_with_traits(launch, &toolchain->traits) : launch;
}

static void count_bytes(void *total, const void *bytes, size_t size)
{
    (void)bytes;
    *(size_t *)total += size;
}

static void assemble(struct arena *arena, const struct call *call)
{
    if (call->ending == IS_REFUSED)
        return;
    tg_op launch = launch_with_flags(
        make_launch(arena, call), call->script->way->is_ptx ? VARIANT_BY_PTX : VARIANT_BY_TILEIR);
    size_t size = 0;
    tg_status status =
        tg_precompile_to(&launch, 1, call->script->way->architecture, count_bytes, &size);
    if (status == TG_CHECK_FAILED && call->ending == FAILS)
        return;
    require_ok(arena, status);
    if (size == 0)
        arena_fail(arena, TG_INTERNAL_ERROR, "assembling gave no bytes");
}

// Gives what the launch wrote to standard output.
static const char *run_printing(struct arena *arena, tg_op launch)
{
    enum { ROOM = 4096 };
    char *output = ARENA_NEW(arena, char, ROOM);
    FILE *file = tmpfile();
    if (!file)
        arena_fail(arena, TG_IO_ERROR, "cannot make a temporary file");
    fflush(stdout);
    int saved = dup(STDOUT_FILENO);
    dup2(fileno(file), STDOUT_FILENO);
    tg_status status = tg_sync(launch);
    fflush(stdout);
    dup2(saved, STDOUT_FILENO);
    close(saved);
    ssize_t size = pread(fileno(file), output, ROOM - 1, 0);
    fclose(file);
    require_ok(arena, status);
    return size > 0 ? output : "";
}

// Gives the message of a launch that must fail.
static const char *run_failing(struct arena *arena, tg_op launch, enum ending ending)
{
    tg_status status = tg_sync(launch);
    if (status == TG_OK)
        arena_fail(arena, TG_INVALID, "it succeeded");
    bool is_refusal = status == TG_INVALID || status == TG_COMPILE_ERROR;
    if (status != TG_CHECK_FAILED && !(ending == IS_REFUSED && is_refusal))
        arena_unwind(arena, status);
    return arena_format(arena, "%s", tg_error());
}

static void execute(struct arena *arena, const struct call *call)
{
    tg_op launch = make_launch(arena, call);
    const char *said = "";
    if (call->ending == SUCCEEDS)
        require_ok(arena, tg_sync(launch));
    else
        said = call->ending == PRINTS ? run_printing(arena, launch)
                                      : run_failing(arena, launch, call->ending);
    for (int i = 0; i < call->text_count; i++)
        if (!strstr(said, call->texts[i]))
            script_complain(call->script,
                            arena_format(arena, "\"%s\" is not in: %s", call->texts[i], said));
    for (struct array *array = call->script->scanner.arrays; array; array = array->next) {
        array->may_change &= call->ending != IS_REFUSED;
        array_download(array);
        array->may_change = false;
    }
}

// run = kernel ["<" generics] "(" [argument ("," argument)*] ")" tail
static void parse_and_run(struct arena *arena, void *context)
{
    struct call *call = context;
    struct scanner *scanner = &call->script->scanner;
    require_ok(arena, tg_check(call->kernel));
    if (scan_symbol(scanner, "<"))
        parse_generics(call, scanner);
    scan_expect(scanner, "(");
    while (!scan_symbol(scanner, ")")) {
        if (call->argument_count)
            scan_expect(scanner, ",");
        tg_argument argument = parse_argument(call, scanner);
        ARENA_PUSH(arena, call->arguments, call->argument_count, argument);
    }
    parse_tail(call, scanner);
    (call->script->way->kind == WAY_ASSEMBLE ? assemble : execute)(arena, call);
}

void statement_run(struct script *script)
{
    struct arena *arena = script->scanner.arena;
    struct call call = {.script = script,
                        .kernel = tg_module_kernel(script->module, scan_name(&script->scanner))};
    tg_status status = arena_try(arena, parse_and_run, &call);
    tg_release(call.kernel);
    require_ok(arena, status);
}
