// From NAME=VALUE words to a launch's arguments. The launch itself checks how they fit together.
#include "bindings.h"

#include "runtime/launch/bind.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

// Unknown extents when compiling. Parts such as [K / 32] stay divisible by 16, while the strides of
// a high rank stay small.
enum { USUAL_EXTENT = 1024, USUAL_RANK = 4, HIGH_RANK_EXTENT = 32 };

struct binder {
    struct command *command;
    const struct kernel *kernel;
    enum purpose purpose;
    struct bindings *bindings;
    const char *texts[MAX_PARAMETERS]; // NULL where a parameter was not given
    int64_t *extents;                  // -1 where unknown
    bool *extent_was_given;
};

enum name_kind { NAME_NONE, NAME_PARAMETER, NAME_GENERIC, NAME_EXTENT };

static enum name_kind find_name(const struct kernel *kernel, const char *name, int *index)
{
    for (*index = 0; *index < kernel->declared_count; ++*index)
        if (strcmp(kernel->parameters[*index].name, name) == 0)
            return NAME_PARAMETER;
    for (*index = 0; *index < kernel->generic_count; ++*index)
        if (strcmp(kernel->generics[*index].name, name) == 0)
            return NAME_GENERIC;
    for (*index = 0; *index < kernel->extent_count; ++*index)
        if (strcmp(kernel->extents[*index].name, name) == 0)
            return NAME_EXTENT;
    return NAME_NONE;
}

static _Noreturn void refuse_value(const struct binder *binder, const char *name,
                                   const char *wanted, const char *text)
{
    arena_fail(binder->command->arena, TG_INVALID, "'%s' takes %s, not '%s'", name, wanted, text);
}

static bool parse_bool_or_integer(const char *text, int64_t *value)
{
    *value = strcmp(text, "true") == 0;
    return *value || strcmp(text, "false") == 0 || parse_integer(text, value);
}

static tg_dtype parse_dtype(const char *text)
{
    return strcmp(text, "int") == 0      ? TG_I32
           : strcmp(text, "float") == 0  ? TG_F32
           : strcmp(text, "double") == 0 ? TG_F64
                                         : dtype_named(text, strlen(text));
}

static void set_generic(struct binder *binder, const struct generic *generic, const char *text)
{
    bool is_type = generic->kind == GENERIC_TYPE;
    int64_t value = parse_dtype(text);
    if (is_type && value == DTYPE_NONE)
        refuse_value(binder, generic->name, "an element type, such as f32", text);
    if (!is_type && !parse_bool_or_integer(text, &value))
        refuse_value(binder, generic->name,
                     generic->kind == GENERIC_BOOL ? "true or false" : "an integer", text);
    command_require(binder->command, bind_generic(binder->kernel, generic->name, is_type, value,
                                                  binder->bindings->generics));
}

static void set_extent(struct binder *binder, int index, const char *text)
{
    int64_t *extent = &binder->extents[index];
    if (!parse_integer(text, extent) || *extent < 0 || *extent > INT32_MAX)
        refuse_value(binder, binder->kernel->extents[index].name, "an extent from 0 to 2^31 - 1",
                     text);
    binder->extent_was_given[index] = true;
}

static void read_words(struct binder *binder, struct words words)
{
    const struct kernel *kernel = binder->kernel;
    for (int i = 0; i < words.count; i++) {
        const char *text;
        const char *name = command_split(binder->command, words.items[i], &text);
        for (int earlier = 0; earlier < i; earlier++)
            if (strncmp(words.items[earlier], words.items[i], strlen(name) + 1) == 0)
                command_misuse(binder->command, "'%s' is given twice", name);
        int index;
        switch (find_name(kernel, name, &index)) {
        case NAME_PARAMETER:
            binder->texts[index] = text;
            break;
        case NAME_GENERIC:
            set_generic(binder, &kernel->generics[index], text);
            break;
        case NAME_EXTENT:
            set_extent(binder, index, text);
            break;
        case NAME_NONE:
            arena_fail(binder->command->arena, TG_INVALID,
                       "'%s' is not a parameter, generic or extent of\n    %s", name,
                       kernel->signature);
        }
    }
}

static bool is_pointer(const struct parameter *parameter)
{
    return parameter->kind == PARAMETER_POINTER || parameter->kind == PARAMETER_CONST_POINTER;
}

static void infer_generic(struct binder *binder, int generic, int64_t value)
{
    if (generic >= 0 && binder->bindings->generics[generic] == GENERIC_UNSET)
        binder->bindings->generics[generic] = value;
}

// Learns from a given tensor what the tensors that were not given need.
static void infer(struct binder *binder, const struct parameter *parameter, tg_like type)
{
    struct arena *arena = binder->command->arena;
    infer_generic(binder, parameter->generic, type.dtype);
    if (is_pointer(parameter))
        return;
    if (type.shape.rank != parameter->rank)
        arena_fail(arena, TG_INVALID, "'%s' must have rank %d, but its file has rank %d",
                   parameter->name, parameter->rank, type.shape.rank);
    for (int axis = 0; axis < parameter->rank; axis++) {
        int index = parameter->axes[axis].extent;
        int64_t found = type.shape.extents[axis];
        infer_generic(binder, parameter->axes[axis].generic, found);
        if (index >= 0 && binder->extents[index] < 0)
            binder->extents[index] = found;
        if (index >= 0 && binder->extent_was_given[index] && binder->extents[index] != found)
            arena_fail(arena, TG_INVALID,
                       "extent %s is %" PRId64 " in '%s', but was given as %" PRId64,
                       parameter->axes[axis].text, found, parameter->name, binder->extents[index]);
    }
}

static tg_like type_of(const struct binder *binder, const struct parameter *parameter,
                       tg_tensor tensor)
{
    tg_tensor_info info;
    tg_status status = tg_tensor_describe(tensor, &info);
    if (status != TG_OK)
        arena_fail(binder->command->arena, status, "'%s': %s", parameter->name, tg_error());
    return (tg_like){info.dtype, info.shape};
}

static tg_argument tensor_argument(const struct parameter *parameter, tg_tensor tensor)
{
    return parameter->kind == PARAMETER_MUT ? tg_pieces_argument(tg_mut(tensor))
                                            : tg_tensor_argument(tensor);
}

static tg_argument load_tensor(struct binder *binder, int index)
{
    const struct parameter *parameter = &binder->kernel->parameters[index];
    tg_tensor tensor = command_keep(binder->command, tg_load_npy(binder->texts[index]));
    tg_like type = type_of(binder, parameter, tensor);
    infer(binder, parameter, type);
    return binder->purpose != FOR_COMPILING ? tensor_argument(parameter, tensor)
                                            : tg_like_argument(type.dtype, type.shape);
}

static void make_up_extents(struct binder *binder)
{
    const struct kernel *kernel = binder->kernel;
    int64_t extent = USUAL_EXTENT;
    for (int i = 0; i < kernel->declared_count; i++)
        if (kernel->parameters[i].rank > USUAL_RANK)
            extent = HIGH_RANK_EXTENT;
    for (int i = 0; i < kernel->extent_count; i++)
        if (binder->extents[i] < 0)
            binder->extents[i] = extent;
}

static tg_like declared_type(const struct binder *binder, int index)
{
    tg_like type = {0};
    tg_status status = module_parameter_type(binder->command->module, binder->kernel, index,
                                             binder->bindings->generics, binder->extents,
                                             &type.dtype, &type.shape);
    if (status != TG_OK)
        arena_fail(binder->command->arena, status, "%s\nfix: give it as NAME=VALUE", tg_error());
    return type;
}

static tg_argument make_tensor(struct binder *binder, int index)
{
    const struct parameter *parameter = &binder->kernel->parameters[index];
    tg_like type = declared_type(binder, index);
    if (binder->purpose == FOR_COMPILING)
        return tg_like_argument(type.dtype,
                                is_pointer(parameter) ? TG_SHAPE(USUAL_EXTENT) : type.shape);
    // A GPU multiplies zeros faster than real data, since they draw less power.
    bool is_random = binder->purpose == FOR_TUNING && dtype_is_float(type.dtype);
    tg_tensor tensor = command_keep(
        binder->command, is_random ? tg_normal(type.dtype, type.shape, 0, 1, (uint64_t)index)
                                   : tg_zeros(type.dtype, type.shape));
    type_of(binder, parameter, tensor);
    return tensor_argument(parameter, tensor);
}

static tg_argument read_scalar(struct binder *binder, int index)
{
    const char *name = binder->kernel->parameters[index].name;
    const char *text = binder->texts[index] ? binder->texts[index] : "1";
    tg_dtype dtype = declared_type(binder, index).dtype;
    char *end;
    if (dtype_is_float(dtype)) {
        double value = strtod(text, &end);
        if (end == text || *end)
            refuse_value(binder, name, "a number", text);
        return tg_real_argument(value);
    }
    int64_t value;
    if (parse_bool_or_integer(text, &value))
        return tg_signed_argument(value);
    errno = 0;
    uint64_t large = strtoull(text, &end, strpbrk(text, "xX") ? 16 : 10);
    if (end == text || *end || errno != 0 || strchr(text, '-'))
        refuse_value(
            binder, name,
            arena_format(binder->command->arena, "a value of type %s", tg_dtype_name(dtype)), text);
    return tg_unsigned_argument(large);
}

static void require_inputs(const struct binder *binder)
{
    for (int i = 0; i < binder->kernel->declared_count; i++) {
        const struct parameter *parameter = &binder->kernel->parameters[i];
        bool is_output = parameter->kind == PARAMETER_MUT || parameter->kind == PARAMETER_ATOMIC;
        bool is_made_up = binder->purpose == FOR_TUNING && !is_pointer(parameter);
        if (!binder->texts[i] && !is_output && !is_made_up)
            arena_fail(binder->command->arena, TG_INVALID, "'%s' has no value\nfix: give %s=%s",
                       parameter->name, parameter->name,
                       parameter->kind == PARAMETER_SCALAR ? "VALUE" : "FILE.npy");
    }
}

static void read_grid(struct binder *binder)
{
    struct command *command = binder->command;
    struct bindings *bindings = binder->bindings;
    const char *given = command_option(command, OPTION_GRID);
    bindings->has_grid = given || binder->kernel->needs_grid;
    if (!given && bindings->has_grid && binder->purpose != FOR_COMPILING)
        arena_fail(command->arena, TG_INVALID,
                   "kernel '%s' has no `at` and no `mut`, so it needs a grid\nfix: give --grid N",
                   binder->kernel->name);
    char *rest = arena_format(command->arena, "%s", given ? given : "1");
    while (rest) {
        tg_shape *grid = &bindings->grid;
        int64_t count;
        if (grid->rank == TG_MAX_RANK || !parse_integer(strsep(&rest, ",x"), &count) || count < 0)
            command_misuse(command, "'%s' is not a grid of 1 to %d counts, such as 4,8", given,
                           TG_MAX_RANK);
        grid->extents[grid->rank++] = count;
    }
}

struct bindings *bindings_make(struct command *command, const struct kernel *kernel,
                               struct words words, enum purpose purpose)
{
    struct bindings *bindings = ARENA_NEW(command->arena, struct bindings, 1);
    struct binder binder = {command, kernel, purpose, .bindings = bindings};
    bindings->kernel = kernel;
    binder.extents = ARENA_NEW(command->arena, int64_t, kernel->extent_count);
    binder.extent_was_given = ARENA_NEW(command->arena, bool, kernel->extent_count);
    for (int i = 0; i < kernel->extent_count; i++)
        binder.extents[i] = -1;
    for (int i = 0; i < MAX_GENERICS; i++)
        bindings->generics[i] = GENERIC_UNSET;
    read_words(&binder, words);
    read_grid(&binder);
    if (purpose != FOR_COMPILING)
        require_inputs(&binder);

    for (int i = 0; i < kernel->declared_count; i++)
        if (binder.texts[i] && kernel->parameters[i].kind != PARAMETER_SCALAR)
            bindings->arguments[i] = load_tensor(&binder, i);
    if (purpose != FOR_RUNNING)
        make_up_extents(&binder);
    for (int i = 0; i < kernel->declared_count; i++) {
        if (kernel->parameters[i].kind == PARAMETER_SCALAR)
            bindings->arguments[i] = read_scalar(&binder, i);
        else if (!binder.texts[i])
            bindings->arguments[i] = make_tensor(&binder, i);
    }
    return bindings;
}

const char *bindings_hint(struct command *command, const char *word, int64_t *value)
{
    const char *text = "1";
    const char *name = strchr(word, '=') ? command_split(command, word, &text) : word;
    if (!parse_bool_or_integer(text, value))
        command_misuse(command, "hint '%s' takes an integer, not '%s'", name, text);
    return name;
}

tg_op bindings_launch(struct command *command, const struct bindings *bindings)
{
    const struct kernel *kernel = bindings->kernel;
    tg_kernel handle = tg_module_kernel(command_runtime_module(command), kernel->name);
    tg_op launch = tg_launch_unsafe(handle, bindings->arguments, kernel->declared_count);
    tg_release(handle);
    for (int i = 0; i < kernel->generic_count; i++) {
        const struct generic *generic = &kernel->generics[i];
        int64_t value = bindings->generics[i];
        if (value != GENERIC_UNSET)
            launch = generic->kind == GENERIC_TYPE
                         ? tg_generic_type(launch, generic->name, (tg_dtype)value)
                         : tg_generic(launch, generic->name, value);
    }
    struct words hints = command->options[OPTION_HINT];
    for (int i = 0; i < hints.count; i++) {
        int64_t value;
        const char *name = bindings_hint(command, hints.items[i], &value);
        launch = tg_hint(launch, name, value);
    }
    return bindings->has_grid ? tg_grid(launch, bindings->grid) : launch;
}

static void add_variant(struct command *command, struct variants *variants,
                        const struct kernel *kernel, struct words words)
{
    struct bindings *bindings = bindings_make(command, kernel, words, FOR_COMPILING);
    ARENA_PUSH(command->arena, variants->items, variants->count, bindings);
}

static struct variants variants_of_all(struct command *command)
{
    const struct module *module = command->module;
    struct words words = command->operands;
    struct variants variants = {0};
    bool *is_used = ARENA_NEW(command->arena, bool, words.count);
    for (int k = 0; k < module->kernel_count; k++) {
        struct words own = {0};
        for (int i = 0; i < words.count; i++) {
            const char *text;
            int index;
            if (find_name(&module->kernels[k], command_split(command, words.items[i], &text),
                          &index) == NAME_NONE)
                continue;
            ARENA_PUSH(command->arena, own.items, own.count, words.items[i]);
            is_used[i] = true;
        }
        add_variant(command, &variants, &module->kernels[k], own);
    }
    for (int i = 0; i < words.count; i++)
        if (!is_used[i])
            arena_fail(command->arena, TG_INVALID, "no kernel has a use for '%s'", words.items[i]);
    return variants;
}

struct variants variants_read(struct command *command)
{
    struct words *rest = &command->operands;
    if (rest->count == 0 || strchr(rest->items[0], '='))
        return variants_of_all(command);
    struct variants variants = {0};
    while (rest->count > 0) {
        const struct kernel *kernel = command_kernel(command, command_take(command, "a KERNEL"));
        struct words own = {0, rest->items};
        for (; rest->count > 0 && strchr(rest->items[0], '='); own.count++)
            command_take(command, "NAME=VALUE");
        add_variant(command, &variants, kernel, own);
    }
    return variants;
}

tg_op *variants_launch(struct command *command, struct variants variants)
{
    tg_op *launches = ARENA_NEW(command->arena, tg_op, variants.count);
    for (int i = 0; i < variants.count; i++)
        launches[i] = bindings_launch(command, variants.items[i]);
    return launches;
}
