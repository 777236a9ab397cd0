// The generator's dice, and the templates that its rules are written in.
#include "random/generator.h"

#include <math.h>
#include <stdio.h>

uint64_t random_next(uint64_t *state) // SplitMix64
{
    uint64_t bits = *state += 0x9e3779b97f4a7c15;
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
    return bits ^ bits >> 31;
}

int random_below(uint64_t *state, int limit)
{
    return (int)(random_next(state) % (uint64_t)limit);
}

static uint64_t random_float(uint64_t *state, tg_dtype dtype)
{
    static const double special[] = {0,     -0.0,   INFINITY, -INFINITY,    NAN,    1e-40,
                                     65520, 3.3e38, 464,      2147483648.0, -129.5, 1e19};
    int kind = random_below(state, 16);
    if (kind == 0)
        return dtype_encode(dtype, special[random_below(state, COUNT_OF(special))]);
    if (kind < 6)
        return dtype_encode(dtype, (random_below(state, 65) - 32) / 4.0);
    double fraction = (double)(int64_t)random_next(state) / 0x1p63;
    return dtype_encode(dtype, ldexp(fraction, random_below(state, 16) - 6));
}

uint64_t random_element(uint64_t *state, tg_dtype dtype)
{
    if (dtype_is_float(dtype))
        return random_float(state, dtype);
    switch (random_below(state, 8)) {
    case 0:
        return dtype_wrap(dtype, dtype_lowest(dtype) + random_below(state, 3));
    case 1:
        return dtype_wrap(dtype, dtype_highest(dtype) - random_below(state, 3));
    case 2:
    case 3:
        return dtype_wrap(dtype, random_next(state));
    default:
        return dtype_wrap(dtype, random_below(state, 40) - 6);
    }
}

int below(struct generator *g, int limit)
{
    return random_below(&g->state, limit);
}

bool chance(struct generator *g, int percent)
{
    return below(g, 100) < percent;
}

bool risks(struct generator *g)
{
    return g->takes_risks && chance(g, 25);
}

tg_dtype any_dtype(struct generator *g, unsigned set)
{
    tg_dtype dtype = chance(g, 75) ? PICK(g, g->dtypes) : DTYPE_NONE;
    while (!dtype_in(dtype, set))
        dtype = (tg_dtype)below(g, DTYPE_COUNT);
    return dtype;
}

int any_extent(struct generator *g)
{
    static const int extents[] = {1, 2, 2, 3, 3, 4, 4, 5, 6, 7, 8, 8, 8, 12, 16, 16, 17, 24};
    int favourite = chance(g, 70) ? PICK(g, g->extents) : 0;
    return favourite ? favourite : PICK(g, extents);
}

struct ir_type any_type(struct generator *g)
{
    struct ir_type type = ir_scalar(any_dtype(g, DTYPES_ALL));
    type.rank = below(g, 3);
    for (int k = 0; k < type.rank; k++)
        type.shape[k] = any_extent(g);
    return type;
}

struct ir_type matrix_of(tg_dtype dtype, int rows, int columns)
{
    return ir_tile(dtype, 2, (int32_t[]){rows, columns});
}

struct ir_type row_of(tg_dtype dtype, int length)
{
    return ir_tile(dtype, 1, (int32_t[]){length});
}

static struct ir_type any_that_broadcasts(struct generator *g, struct ir_type type)
{
    if (chance(g, 50))
        return type;
    int dropped = below(g, type.rank + 1);
    type = ir_tile(type.dtype, type.rank - dropped, type.shape + dropped);
    for (int k = 0; k < type.rank; k++)
        if (chance(g, 40))
            type.shape[k] = 1;
    return type;
}

static void write_extents(struct generator *g, struct ir_type type, bool in_brackets)
{
    for (int k = 0; k < type.rank; k++)
        buffer_print(g->text, in_brackets ? "[%d]" : k ? ", %d" : "%d", type.shape[k]);
}

// Returns the last character of the hole's name.
static const char *fill_hole(struct generator *g, const struct ir_type *types, const char *name)
{
    struct ir_type scalar = ir_scalar(TG_I32), type = types ? types[0] : scalar;
    switch (*name) {
    case 'k':
        write_literal(g, type.dtype);
        break;
    case 'b':
        write_expression(g, any_that_broadcasts(g, type));
        break;
    case 'c':
        write_expression(g, ir_retype(type, TG_BOOL));
        break;
    case 'T':
        buffer_print(g->text, "%s", tg_dtype_name(type.dtype));
        break;
    case 'S':
    case 'D':
        write_extents(g, type, *name == 'D');
        break;
    case 'i':
    case 'I':
    case 'J':
        write_integers(g, *name == 'I' || (*name == 'J' && chance(g, 30)) ? type : scalar);
        break;
    case 'w':
        write_start(g);
        break;
    case '<':
    case '[':
        write_index(g, *name == '[' ? type : scalar, name[1]);
        return name + 1;
    default:
        write_expression(g, types ? types[*name - '0'] : scalar);
    }
    return name;
}

void expand(struct generator *g, const struct ir_type *types, const char *text)
{
    for (; *text; text++) {
        if (*text == '$')
            text = fill_hole(g, types, text + 1);
        else
            buffer_byte(g->text, (uint8_t)*text);
    }
}

void emit(struct generator *g, const struct ir_type *types, const char *format, ...)
{
    char text[512];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    expand(g, types, text);
}

void expand_with(struct generator *g, const struct ir_type *types, const char *rule, int number)
{
    struct buffer text = {0};
    for (; *rule; rule++) {
        if (*rule == '#')
            buffer_print(&text, "v%d", number);
        else
            buffer_byte(&text, (uint8_t)*rule);
    }
    expand(g, types, buffer_text(&text));
    buffer_release(&text);
}
