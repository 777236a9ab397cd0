// Numbers, strings and named constants.
#include "lang/parser.h"

#include "base/memory.h"

#include <errno.h>
#include <float.h>
#include <locale.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

static bool read_real(struct parser *p, struct node *node, const char *text)
{
    locale_t plain = newlocale(LC_ALL_MASK, "C", (locale_t)0); // the caller's may use a comma
    if (!plain)
        arena_unwind(p->arena, FAIL_OUT_OF_MEMORY());
    char *end;
    double value = strtod_l(text, &end, plain);
    node->dtype = strcasecmp(end, "f") == 0 ? TG_F32 : TG_F64;
    if (node->dtype == TG_F32)
        value = strtof_l(text, NULL, plain);
    freelocale(plain);
    if (isinf(value))
        source_error(p->arena, node->location, "write INFINITY", "this number is too large for %s",
                     tg_dtype_name(node->dtype));
    node->bits = dtype_encode(node->dtype, value);
    return !*end || node->dtype == TG_F32;
}

static bool read_integer(struct parser *p, struct node *node, const char *text)
{
    bool is_binary = strncasecmp(text, "0b", 2) == 0 && (text[2] == '0' || text[2] == '1');
    char *suffix;
    errno = 0;
    node->bits = is_binary ? strtoull(text + 2, &suffix, 2) : strtoull(text, &suffix, 0);
    if (errno == ERANGE)
        source_error(p->arena, node->location, "write it as a float",
                     "this integer is too large for 64 bits");
    size_t length = strlen(suffix);
    bool is_unsigned = strpbrk(suffix, "uU"), is_long = strpbrk(suffix, "lL");
    bool may_be_unsigned = is_unsigned || text[0] == '0'; // as in C, for all but decimal numbers
    if (!is_long && node->bits <= (may_be_unsigned ? UINT32_MAX : INT32_MAX))
        node->dtype = is_unsigned || node->bits > INT32_MAX ? TG_U32 : TG_I32;
    else
        node->dtype = is_unsigned || node->bits > INT64_MAX ? TG_U64 : TG_I64;
    node->is_literal = length == 0;
    return length <= 3 && strspn(suffix, "uUlL") == length;
}

static void read_number(struct parser *p, struct node *node)
{
    const char *text = parser_text(p, p->token++);
    bool is_real = strpbrk(text, strncasecmp(text, "0x", 2) == 0 ? ".pP" : ".eE");
    node->is_literal = true;
    if (!(is_real ? read_real(p, node, text) : read_integer(p, node, text)))
        source_error(p->arena, node->location,
                     "write a number as in C, such as 12, 0xff, 1.5 or 2e-3f",
                     "'%.60s' is not a number", text);
}

// Reads a character or an escape, and moves past it.
static char read_character(const struct parser *p, const char **c)
{
    static const char written[] = "ntr\\\"'", meant[] = "\n\t\r\\\"'";
    char first = *(*c)++;
    if (first != '\\')
        return first;
    const char *escape = strchr(written, *(*c)++);
    if (!escape)
        source_error(p->arena, &p->token->location, "use \\n, \\t, \\r, \\\\ or \\\"",
                     "unknown escape in this string");
    return meant[escape - written];
}

static void read_quoted_character(struct parser *p, struct node *node)
{
    const char *c = p->token->text + 1;
    node->dtype = TG_I32;
    node->bits = token_is(p->token, "'\\0'") ? 0 : (uint8_t)read_character(p, &c);
    node->is_literal = true;
    p->token++;
}

static void read_string(struct parser *p, struct node *node)
{
    struct buffer text = {.arena = p->arena};
    for (; p->token->kind == TOKEN_STRING; p->token++)
        for (const char *c = p->token->text + 1; *c != '"';)
            buffer_byte(&text, (uint8_t)read_character(p, &c));
    node->kind = NODE_STRING;
    node->text = buffer_text(&text);
}

static const struct constant {
    const char *name;
    tg_dtype dtype;
    double value; // saturates in its type
} constants[] = {
    {"true", TG_BOOL, 1},
    {"false", TG_BOOL, 0},
    {"INFINITY", TG_F32, INFINITY},
    {"NAN", TG_F32, NAN},
    {"HUGE_VALF", TG_F32, INFINITY},
    {"HUGE_VAL", TG_F64, INFINITY},
#define LIMITS(name, dtype, low, high)      \
    {#name "_MIN", dtype, (double)(low)},   \
    {                                       \
#name "_MAX", dtype, (double)(high) \
    }
    LIMITS(INT8, TG_I32, INT8_MIN, INT8_MAX),
    LIMITS(CHAR, TG_I32, INT8_MIN, INT8_MAX),
    LIMITS(SCHAR, TG_I32, INT8_MIN, INT8_MAX),
    LIMITS(INT16, TG_I32, INT16_MIN, INT16_MAX),
    LIMITS(SHRT, TG_I32, INT16_MIN, INT16_MAX),
    LIMITS(INT32, TG_I32, INT32_MIN, INT32_MAX),
    LIMITS(INT, TG_I32, INT32_MIN, INT32_MAX),
    LIMITS(INT64, TG_I64, INT64_MIN, INT64_MAX),
    LIMITS(LONG, TG_I64, INT64_MIN, INT64_MAX),
    LIMITS(LLONG, TG_I64, INT64_MIN, INT64_MAX),
    LIMITS(INTMAX, TG_I64, INT64_MIN, INT64_MAX),
    LIMITS(INTPTR, TG_I64, INT64_MIN, INT64_MAX),
    LIMITS(PTRDIFF, TG_I64, INT64_MIN, INT64_MAX),
    LIMITS(FLT, TG_F32, FLT_MIN, FLT_MAX),
    LIMITS(DBL, TG_F64, DBL_MIN, DBL_MAX),
#undef LIMITS
    {"CHAR_BIT", TG_I32, 8},
    {"UINT8_MAX", TG_I32, UINT8_MAX},
    {"UCHAR_MAX", TG_I32, UINT8_MAX},
    {"UINT16_MAX", TG_I32, UINT16_MAX},
    {"USHRT_MAX", TG_I32, UINT16_MAX},
    {"UINT32_MAX", TG_U32, INFINITY},
    {"UINT_MAX", TG_U32, INFINITY},
    {"UINT64_MAX", TG_U64, INFINITY},
    {"ULONG_MAX", TG_U64, INFINITY},
    {"ULLONG_MAX", TG_U64, INFINITY},
    {"UINTMAX_MAX", TG_U64, INFINITY},
    {"UINTPTR_MAX", TG_U64, INFINITY},
    {"SIZE_MAX", TG_U64, INFINITY},
    {"FLT_EPSILON", TG_F32, FLT_EPSILON},
    {"DBL_EPSILON", TG_F64, DBL_EPSILON},
    {"M_PI", TG_F64, M_PI},
    {"M_PI_2", TG_F64, M_PI_2},
    {"M_PI_4", TG_F64, M_PI_4},
    {"M_1_PI", TG_F64, M_1_PI},
    {"M_2_PI", TG_F64, M_2_PI},
    {"M_2_SQRTPI", TG_F64, M_2_SQRTPI},
    {"M_E", TG_F64, M_E},
    {"M_LN2", TG_F64, M_LN2},
    {"M_LN10", TG_F64, M_LN10},
    {"M_LOG2E", TG_F64, M_LOG2E},
    {"M_LOG10E", TG_F64, M_LOG10E},
    {"M_SQRT2", TG_F64, M_SQRT2},
    {"M_SQRT1_2", TG_F64, M_SQRT1_2},
    {"FE_TONEAREST", TG_I32, 0},
    {"FE_DOWNWARD", TG_I32, 1},
    {"FE_UPWARD", TG_I32, 2},
    {"FE_TOWARDZERO", TG_I32, 3},
    {"memory_order_relaxed", TG_I32, IR_RELAXED},
    {"memory_order_acquire", TG_I32, IR_ACQUIRE},
    {"memory_order_release", TG_I32, IR_RELEASE},
    {"memory_order_acq_rel", TG_I32, IR_ACQUIRE_RELEASE},
    {"memory_scope_program", TG_I32, MEMORY_SCOPE_BASE + IR_SCOPE_PROGRAM},
    {"memory_scope_device", TG_I32, MEMORY_SCOPE_BASE + IR_SCOPE_DEVICE},
    {"memory_scope_system", TG_I32, MEMORY_SCOPE_BASE + IR_SCOPE_SYSTEM},
};

static const struct constant *constant_named(const struct token *name)
{
    for (int k = 0; k < COUNT_OF(constants); k++)
        if (token_is(name, constants[k].name))
            return &constants[k];
    return NULL;
}

bool is_named_constant(const struct token *name)
{
    return constant_named(name) != NULL;
}

static bool read_constant(struct parser *p, struct node *node)
{
    const struct constant *constant = constant_named(p->token);
    if (!constant)
        return false;
    p->token++;
    node->dtype = constant->dtype;
    node->bits = dtype_encode(node->dtype, constant->value);
    node->is_literal = node->dtype != TG_BOOL;
    return true;
}

struct node *parse_literal(struct parser *p)
{
    if (p->token->kind == TOKEN_NAME && scope_find(p, p->token))
        return NULL;
    struct node *node = node_open(p, NODE_LITERAL, p->token);
    if (p->token->text[0] == '\'')
        read_quoted_character(p, node);
    else if (p->token->kind == TOKEN_NUMBER)
        read_number(p, node);
    else if (p->token->kind == TOKEN_STRING)
        read_string(p, node);
    else if (!read_constant(p, node))
        return NULL;
    return node_close(p, node);
}
