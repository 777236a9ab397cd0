// Writes an op from its caller's fields, as the table of ops lays it out.
#include "target/tileir/builder/builder.h"

#include "base/memory.h"

#include <stdlib.h>
#include <string.h>

enum { ANY = -1, MAX_FIELDS = 9, MAX_GIVEN = 32 };

struct writing {
    tg_tileir *b;
    const struct layout *layout;
    const tg_tileir_field *given;
    int given_count;
    uint32_t taken; // a bit for each given field
    struct buffer *code;
    tg_tileir_field results;
};

struct field {
    void (*put)(struct writing *w, const struct field *field); // NULL if its bit says it all
    const char *name;
    int count;
    const char *words, *usual; // of an enumeration; with no usual word it must be given
    bool (*is_set)(struct writing *w, const struct field *field); // if it has a bit of the flags
    int since;                                                    // the oldest version that has it
};

struct layout {
    const char *name;
    int opcode, since, region_count;
    struct field fields[MAX_FIELDS];
};

// The given fields. One that is absent has no name.

static tg_tileir_field take(struct writing *w, const char *name, bool is_text)
{
    for (int i = 0; i < w->given_count; i++) {
        const tg_tileir_field *given = &w->given[i];
        if (!given->name || strcmp(given->name, name) != 0)
            continue;
        if (is_text ? !given->text
                    : given->text || given->count < 0 || (given->count && !given->numbers))
            REFUSE(w->b, "'%s' must be %s", name, is_text ? "a text" : "numbers");
        w->taken |= 1U << i;
        return *given;
    }
    return (tg_tileir_field){0};
}

static tg_tileir_field take_numbers(struct writing *w, const char *name, int count)
{
    tg_tileir_field given = take(w, name, false);
    if (count != ANY && given.count != count)
        REFUSE(w->b, "'%s' needs %d number%s, and has %d", name, count, count == 1 ? "" : "s",
               given.count);
    return given;
}

static int64_t within(struct writing *w, const char *name, int64_t number, int64_t least,
                      int64_t most)
{
    if (number < least || number > most)
        REFUSE(w->b, "'%s' must be from %lld to %lld, not %lld", name, (long long)least,
               (long long)most, (long long)number);
    return number;
}

// Gives 0 if it is absent.
static int64_t take_number(struct writing *w, const char *name, int64_t most)
{
    if (!take(w, name, false).name)
        return 0;
    return within(w, name, take_numbers(w, name, 1).numbers[0], 0, most);
}

static const char *take_text(struct writing *w, const struct field *field)
{
    const char *text = take(w, field->name, true).text;
    if (!text && !field->usual)
        REFUSE(w->b, "'%s' is missing", field->name);
    return text ? text : field->usual;
}

// Results and operands.

static void put_results(struct writing *w, const struct field *field)
{
    w->results = take_numbers(w, field->name, field->count);
    put_types(w->b, w->code, w->results.count, w->results.numbers);
}

static void put_result_list(struct writing *w, const struct field *field)
{
    PUT(w->code, take_numbers(w, field->name, field->count).count);
    put_results(w, field);
}

static void put_operands(struct writing *w, const struct field *field)
{
    tg_tileir_field given = take_numbers(w, field->name, field->count);
    for (int i = 0; i < given.count; i++)
        PUT(w->code, builder_value_number(w->b, given.numbers[i]));
}

static void put_operand_list(struct writing *w, const struct field *field)
{
    PUT(w->code, take_numbers(w, field->name, ANY).count);
    put_operands(w, field);
}

static bool has_operand(struct writing *w, const struct field *field)
{
    return take_number(w, field->name, INT32_MAX) != 0;
}

// Attributes.

static bool is_true(struct writing *w, const struct field *field)
{
    return take_number(w, field->name, 1) != 0;
}

static void put_truth(struct writing *w, const struct field *field)
{
    PUT(w->code, is_true(w, field));
}

static bool has_word(struct writing *w, const struct field *field)
{
    return take(w, field->name, true).text != NULL;
}

static void put_word(struct writing *w, const struct field *field)
{
    PUT(w->code, builder_word(w->b, field->name, field->words, take_text(w, field)));
}

static void put_string(struct writing *w, const struct field *field)
{
    PUT(w->code, builder_string(w->b, take_text(w, field)));
}

static void put_number(struct writing *w, const struct field *field)
{
    PUT(w->code, within(w, field->name, take_numbers(w, field->name, 1).numbers[0], 0, INT32_MAX));
}

static void put_axes(struct writing *w, const struct field *field)
{
    tg_tileir_field given = take_numbers(w, field->name, ANY);
    for (int i = 0; i < given.count; i++)
        within(w, field->name, given.numbers[i], 0, given.count - 1);
    put_array(w->code, given.count, given.numbers, 4);
}

// Unless it is given, no axis is promised to lie wholly inside the view.
static void put_inbounds(struct writing *w, const struct field *field)
{
    int rank = take_numbers(w, "index", ANY).count;
    const int64_t *given =
        take(w, field->name, false).name ? take_numbers(w, field->name, rank).numbers : NULL;
    PUT(w->code, rank);
    for (int axis = 0; axis < rank; axis++)
        PUT(w->code, given ? within(w, field->name, given[axis], 0, 1) : 0);
}

static bool forbids_tma(struct writing *w)
{
    return take(w, "allow_tma", false).name && !take_number(w, "allow_tma", 1);
}

static bool has_hints(struct writing *w, const struct field *field)
{
    (void)field;
    return forbids_tma(w) || take_number(w, "latency", INT32_MAX);
}

static void put_access_hints(struct writing *w, const struct field *field)
{
    (void)field;
    int64_t latency = take_number(w, "latency", INT32_MAX);
    const struct named_hint hints[] = {{forbids_tma(w) ? "allow_tma" : NULL, false, true},
                                       {latency ? "latency" : NULL, latency, false}};
    put_hints(w->b, w->code, COUNT_OF(hints), hints);
}

static void put_predicate(struct writing *w, const struct field *field)
{
    enum { BOTH_BOUNDS = 3 };
    (void)field;
    int64_t divisor = take_number(w, "div_by", INT64_MAX);
    if ((divisor != 0) == (take(w, "bounded", false).name != NULL))
        REFUSE(w->b, "it needs either 'div_by' or 'bounded'");
    if (divisor) {
        PUT(w->code, ATTRIBUTE_DIV_BY, divisor, 0);
        return;
    }
    const int64_t *bounds = take_numbers(w, "bounded", 2).numbers;
    PUT(w->code, ATTRIBUTE_BOUNDED, BOTH_BOUNDS);
    put_signed(w->code, bounds[0]);
    put_signed(w->code, bounds[1]);
}

// Elements.

static struct type_entry result_tile(struct writing *w, int index)
{
    struct type_entry type = builder_type(w->b, w->results.numbers[index]);
    if (type.kind != TILE_TYPE)
        REFUSE(w->b, "its result must be a tile of numbers");
    return type;
}

// An element is given by its bits; an integer may be negative. Only 19 bits of a tf32 are written.
static uint64_t element_bits(struct writing *w, const char *name, tg_dtype dtype, int64_t given)
{
    int bits = dtype == TG_BOOL ? 1 : tg_dtype_bits(dtype);
    if (bits == 64)
        return (uint64_t)given;
    int64_t most = ((int64_t)1 << bits) - 1;
    within(w, name, given, dtype_is_integer(dtype) ? -most / 2 - 1 : 0, most);
    return (uint64_t)(given & most) >> (dtype == TG_TF32 ? 13 : 0);
}

static void put_contents(struct writing *w, const struct field *field)
{
    struct type_entry type = result_tile(w, 0);
    bool is_whole_bytes = !dtype_in(type.dtype, DTYPES_BOOL | DTYPES_PACKED);
    int count = is_whole_bytes && take(w, field->name, false).count > 1 ? (int)type.elements : 1;
    const int64_t *given = take_numbers(w, field->name, count).numbers;
    int size = type.dtype == TG_TF32 ? 3 : dtype_size(type.dtype);
    PUT(&w->b->entry, (int64_t)count * size);
    for (int i = 0; i < count; i++) {
        uint64_t bits = element_bits(w, field->name, type.dtype, given[i]);
        put_fixed(&w->b->entry, type.dtype == TG_BOOL && bits ? 0xff : bits, size);
    }
    PUT(w->code, builder_intern(w->b, &w->b->constants));
}

static void put_identities(struct writing *w, const struct field *field)
{
    tg_tileir_field given = take_numbers(w, field->name, w->results.count);
    PUT(w->code, given.count);
    for (int i = 0; i < given.count; i++) {
        tg_dtype dtype = result_tile(w, i).dtype;
        int64_t bits = (int64_t)element_bits(w, field->name, dtype, given.numbers[i]);
        PUT(w->code, dtype_is_float(dtype) ? ATTRIBUTE_FLOAT : ATTRIBUTE_INTEGER,
            builder_element_type(w->b, dtype));
        if (!dtype_is_float(dtype))
            PUT(w->code, bits);
        else if (tg_dtype_bits(dtype) <= 8)
            put_fixed(w->code, (uint64_t)bits, 1);
        else
            put_signed(w->code, bits);
    }
}

// The table.

// clang-format off
#define RESULTS(n) {put_results, "results", .count = (n)}
#define ONE_RESULT RESULTS(1)
#define RESULT_LIST(n) {put_result_list, "results", .count = (n)}
#define OPERANDS(n) {put_operands, "operands", .count = (n)}
#define OPERAND_LIST(name) {put_operand_list, name, .count = ANY}
#define OPTIONAL(name) {put_operands, name, 1, .is_set = has_operand}
#define MASK OPTIONAL("mask")
#define TOKEN OPTIONAL("token")

#define FLAG(name, version) {NULL, name, .is_set = is_true, .since = (version)}
#define FLUSH_TO_ZERO FLAG("flush_to_zero", 0)
#define TRUTH(text) {put_truth, .name = (text)}
#define NUMBER(text) {put_number, .name = (text)}
#define STRING(text) {put_string, .name = (text)}
#define AXES(text) {put_axes, .name = (text)}
#define INBOUNDS {put_inbounds, "inbounds", .since = FORMAT_13_4}
#define HINTS {put_access_hints, "latency", .is_set = has_hints}
#define PREDICATE {put_predicate, .name = "div_by"}
#define CONTENTS {put_contents, .name = "value"}
#define IDENTITIES {put_identities, .name = "identities"}

#define WORD(name, all, ...) {put_word, name, .words = (all), __VA_ARGS__}
#define SIGN(name) WORD(name, "unsigned signed", .usual = NULL)
#define OVERFLOW WORD("overflow", "none no_signed_wrap no_unsigned_wrap no_wrap", .usual = "none")
#define ROUNDINGS "nearest_even zero negative_inf positive_inf approx full nearest_int_to_zero nearest_away"
#define ROUNDING_SINCE(word, version) WORD("rounding_mode", ROUNDINGS, .usual = (word), .since = (version))
#define ROUNDING(word) ROUNDING_SINCE(word, 0)
#define COMPARISONS "equal not_equal less_than less_than_or_equal greater_than greater_than_or_equal"
#define COMPARISON WORD("comparison", COMPARISONS, .usual = NULL)
#define ORDERING WORD("ordering", "unordered ordered", .usual = NULL)
#define ORDER(word) WORD("memory_ordering", "weak relaxed acquire release acq_rel", .usual = (word))
#define SCOPES "tl_blk device sys"
#define SCOPE WORD("memory_scope", SCOPES, .usual = NULL)
#define OPTIONAL_SCOPE WORD("memory_scope", SCOPES, .is_set = has_word)
#define ATOMIC_MODE WORD("mode", "and or xor add addf max min umax umin xchg", .usual = NULL)

static const struct layout layouts[] = {
#define OP(name, opcode, since, regions, ...) {name, opcode, since, regions, {__VA_ARGS__}},
#include "target/tileir/builder/ops.def"
#undef OP
};
// clang-format on

static int compare_with_name(const void *name, const void *layout)
{
    return strcmp(name, ((const struct layout *)layout)->name);
}

static bool is_in_version(const struct writing *w, const struct field *field)
{
    return field->since <= w->b->options.version;
}

static void put_flags(struct writing *w)
{
    int flags = 0, count = 0;
    for (const struct field *field = w->layout->fields; field->name; field++)
        if (field->is_set && is_in_version(w, field))
            flags |= field->is_set(w, field) << count++;
    if (count)
        PUT(w->code, flags);
}

static void refuse_field(const struct writing *w, const char *name)
{
    for (const struct field *field = w->layout->fields; field->name; field++)
        if (strcmp(field->name, name) == 0 && !is_in_version(w, field))
            REFUSE(w->b, "'%s' needs version %d or later", name, field->since);
    for (int i = 0; i < w->given_count; i++)
        if (w->taken >> i & 1 && w->given[i].name && strcmp(w->given[i].name, name) == 0)
            REFUSE(w->b, "'%s' is given twice", name);
    REFUSE(w->b, "it has no field '%s'", name);
}

static void put_op(struct arena *arena, void *context)
{
    (void)arena;
    struct writing *w = context;
    const struct field *fields = w->layout->fields;
    if (w->layout->since > w->b->options.version)
        REFUSE(w->b, "it needs version %d or later", w->layout->since);
    if (w->b->block->regions_due)
        REFUSE(w->b, "the op before it lacks a region");
    if (w->given_count < 0 || w->given_count > MAX_GIVEN || (w->given_count && !w->given))
        REFUSE(w->b, "it must be given an array of up to %d fields", MAX_GIVEN);
    PUT(w->code, w->layout->opcode);
    fields[0].put(w, &fields[0]);
    put_flags(w);
    for (const struct field *field = fields + 1; field->name; field++)
        if (field->put && is_in_version(w, field) && (!field->is_set || field->is_set(w, field)))
            field->put(w, field);
    for (int i = 0; i < w->given_count; i++)
        if (w->given[i].name && !(w->taken >> i & 1))
            refuse_field(w, w->given[i].name);
}

int tg_tileir_op(tg_tileir *builder, const char *name, const tg_tileir_field *fields, int count)
{
    BEGIN(builder, 0);
    const struct layout *layout =
        name ? bsearch(name, layouts, COUNT_OF(layouts), sizeof *layouts, compare_with_name) : NULL;
    if (!layout)
        REFUSE(builder, "the builder has no op '%s'", name ? name : "");
    struct writing w = {builder, layout, fields, count, .code = &builder->block->code};
    tg_status status = arena_try(&builder->arena, put_op, &w);
    if (status != TG_OK)
        arena_unwind(&builder->arena, FAIL(status, "op '%s': %s", name, tg_error()));
    return builder_end_op(builder, w.results.count, layout->region_count);
}
