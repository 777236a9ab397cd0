// Scans a statement, and parses and evaluates its formulas.
#include "formula.h"

#include "functions.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum formula_kind { LITERAL, VARIABLE, NOISE, LIST, ELEMENT, CAST, CALL, OPERATOR, CHOICE, FOLD };

struct formula {
    enum formula_kind kind;
    struct number literal;
    int variable;
    tg_dtype dtype;
    const char *symbol;
    const struct function *function;
    const struct array *array;
    struct formula **operands;
    int count;
};

static bool is_word(char c)
{
    return isalnum((unsigned char)c) || c == '_';
}

static const char *skip_space(struct scanner *scanner)
{
    return scanner->cursor += strspn(scanner->cursor, " \n");
}

bool scan_is_done(struct scanner *scanner)
{
    return *skip_space(scanner) == '\0';
}

bool scan_symbol(struct scanner *scanner, const char *symbol)
{
    const char *text = skip_space(scanner);
    size_t length = strlen(symbol);
    if (strncmp(text, symbol, length) != 0 || (is_word(*symbol) && is_word(text[length])))
        return false;
    if (length == 1 && strchr("&|<>", *symbol) && text[1] == *symbol)
        return false;
    scanner->cursor += length;
    return true;
}

static _Noreturn void scan_fail(struct scanner *scanner, const char *wanted)
{
    arena_fail(scanner->arena, TG_INVALID, "the script needs %s before `%.20s`", wanted,
               scanner->cursor);
}

void scan_expect(struct scanner *scanner, const char *symbol)
{
    if (!scan_symbol(scanner, symbol))
        scan_fail(scanner, symbol);
}

const char *scan_name(struct scanner *scanner)
{
    const char *start = skip_space(scanner);
    if (!is_word(*start))
        return NULL;
    while (is_word(*scanner->cursor) || strncmp(scanner->cursor, "::", 2) == 0)
        scanner->cursor += *scanner->cursor == ':' ? 2 : 1;
    return arena_string(scanner->arena, start, (size_t)(scanner->cursor - start));
}

const char *scan_string(struct scanner *scanner)
{
    if (!scan_symbol(scanner, "\""))
        return NULL;
    size_t length = strcspn(scanner->cursor, "\"");
    const char *text = arena_string(scanner->arena, scanner->cursor, length);
    scanner->cursor += length;
    scan_expect(scanner, "\"");
    return text;
}

tg_dtype scan_type(struct scanner *scanner)
{
    for (tg_dtype dtype = TG_BOOL; dtype <= TG_U4; dtype++)
        if (scan_symbol(scanner, tg_dtype_name(dtype)))
            return dtype;
    return 0;
}

struct array *scan_array(struct scanner *scanner)
{
    struct array *array = scanner->arrays;
    while (array && !scan_symbol(scanner, array->name))
        array = array->next;
    return array;
}

static struct formula *make(struct scanner *scanner, struct formula formula)
{
    return arena_copy(scanner->arena, &formula, 1, sizeof formula);
}

static struct formula *with(struct scanner *scanner, struct formula *formula,
                            struct formula *operand)
{
    formula->operands = arena_grow(scanner->arena, formula->operands, (size_t)formula->count,
                                   sizeof(struct formula *));
    formula->operands[formula->count++] = operand;
    return formula;
}

static struct formula *literal(struct scanner *scanner, struct number number)
{
    return make(scanner, (struct formula){.kind = LITERAL, .literal = number});
}

static struct formula *operation(struct scanner *scanner, const char *symbol, struct formula *left,
                                 struct formula *right)
{
    struct formula *made = make(scanner, (struct formula){.kind = OPERATOR, .symbol = symbol});
    return with(scanner, with(scanner, made, left), right);
}

// operands = formula ("," formula)* closer
static struct formula *parse_operands(struct scanner *scanner, struct formula formula,
                                      const char *closer)
{
    struct formula *made = make(scanner, formula);
    do
        with(scanner, made, formula_parse(scanner));
    while (scan_symbol(scanner, ","));
    scan_expect(scanner, closer);
    return made;
}

// fold = ("sum" | "product" | "least" | "greatest") "(" name "<" formula "," formula ")"
static struct formula *parse_fold(struct scanner *scanner, const char *symbol)
{
    scan_expect(scanner, "(");
    const char *name = scan_name(scanner);
    if (!name || scanner->variable_count == MAX_VARIABLES)
        scan_fail(scanner, "a counter");
    scan_expect(scanner, "<");
    struct formula fold = {.kind = FOLD,
                           .symbol = symbol,
                           .function = function_find(symbol),
                           .variable = scanner->variable_count++};
    scanner->variables[fold.variable] = name;
    struct formula *made = parse_operands(scanner, fold, ")");
    scanner->variable_count--;
    if (made->count != 2)
        scan_fail(scanner, "a limit and a term");
    return made;
}

static struct formula *parse_number(struct scanner *scanner)
{
    char *whole_end = NULL, *real_end = NULL;
    uint64_t whole = strtoull(scanner->cursor, &whole_end, 0);
    double real = strtod(scanner->cursor, &real_end);
    scanner->cursor = real_end;
    return literal(scanner, whole_end == real_end ? number_whole(whole) : number_real(real));
}

static struct formula *parse_element(struct scanner *scanner, const struct array *array)
{
    struct formula *made = make(scanner, (struct formula){.kind = ELEMENT, .array = array});
    for (int axis = 0; axis < array->shape.rank; axis++) {
        scan_expect(scanner, "[");
        with(scanner, made, formula_parse(scanner));
        scan_expect(scanner, "]");
    }
    return made;
}

static struct formula *parse_call(struct scanner *scanner)
{
    static const char *const folds[][2] = {
        {"sum", "+"}, {"product", "*"}, {"least", "min"}, {"greatest", "max"}};
    for (size_t i = 0; i < sizeof folds / sizeof *folds; i++)
        if (scan_symbol(scanner, folds[i][0]))
            return parse_fold(scanner, folds[i][1]);
    const char *name = scan_name(scanner);
    const struct function *function = name ? function_find(name) : NULL;
    if (!function)
        scan_fail(scanner, "a known name");
    scan_expect(scanner, "(");
    struct formula *call =
        parse_operands(scanner, (struct formula){.kind = CALL, .function = function}, ")");
    if (call->count != function->arity)
        scan_fail(scanner, "another count of arguments");
    return call;
}

static struct formula *parse_named(struct scanner *scanner)
{
    for (int i = scanner->variable_count - 1; i >= 0; i--)
        if (scan_symbol(scanner, scanner->variables[i]))
            return make(scanner, (struct formula){.kind = VARIABLE, .variable = i});
    const struct array *array = scan_array(scanner);
    if (array)
        return parse_element(scanner, array);
    tg_dtype dtype = scan_type(scanner);
    if (dtype && scan_symbol(scanner, "("))
        return parse_operands(scanner, (struct formula){.kind = CAST, .dtype = dtype}, ")");
    if (dtype)
        return literal(scanner, number_whole(dtype));
    if (scan_symbol(scanner, "inf"))
        return literal(scanner, number_real(INFINITY));
    if (scan_symbol(scanner, "nan"))
        return literal(scanner, number_real(NAN));
    if (scan_symbol(scanner, "noise"))
        return make(scanner, (struct formula){.kind = NOISE});
    return parse_call(scanner);
}

static struct formula *parse_unary(struct scanner *scanner)
{
    if (scan_symbol(scanner, "-"))
        return operation(scanner, "*", literal(scanner, number_whole(-1)), parse_unary(scanner));
    if (scan_symbol(scanner, "~"))
        return operation(scanner, "^", literal(scanner, number_whole(-1)), parse_unary(scanner));
    if (scan_symbol(scanner, "!"))
        return operation(scanner, "==", literal(scanner, number_whole(0)), parse_unary(scanner));
    if (scan_symbol(scanner, "{"))
        return parse_operands(scanner, (struct formula){.kind = LIST}, "}");
    if (scan_symbol(scanner, "(")) {
        struct formula *inner = formula_parse(scanner);
        scan_expect(scanner, ")");
        return inner;
    }
    return isdigit((unsigned char)*scanner->cursor) ? parse_number(scanner) : parse_named(scanner);
}

static struct formula *parse_binary(struct scanner *scanner, int level)
{
    enum { LEVELS = 10 };
    static const char *const symbols[LEVELS][5] = {{"||"},
                                                   {"&&"},
                                                   {"|"},
                                                   {"^"},
                                                   {"&"},
                                                   {"==", "!="},
                                                   {"<=", ">=", "<", ">"},
                                                   {"<<", ">>"},
                                                   {"+", "-"},
                                                   {"*", "/", "%"}};
    if (level == LEVELS)
        return parse_unary(scanner);
    struct formula *left = parse_binary(scanner, level + 1);
    for (const char *const *symbol = symbols[level]; *symbol;) {
        if (scan_symbol(scanner, *symbol)) {
            left = operation(scanner, *symbol, left, parse_binary(scanner, level + 1));
            symbol = symbols[level];
        } else {
            symbol++;
        }
    }
    return left;
}

struct formula *formula_parse(struct scanner *scanner)
{
    struct formula *condition = parse_binary(scanner, 0);
    if (!scan_symbol(scanner, "?"))
        return condition;
    struct formula *choice = make(scanner, (struct formula){.kind = CHOICE});
    with(scanner, with(scanner, choice, condition), formula_parse(scanner));
    scan_expect(scanner, ":");
    return with(scanner, choice, formula_parse(scanner));
}

static struct number operand(const struct formula *formula, int64_t which,
                             struct bindings *bindings)
{
    return formula_evaluate(formula->operands[which], bindings);
}

static bool is_true(struct number number)
{
    return number_value(number) != 0;
}

static struct number evaluate_operator(const struct formula *formula, struct bindings *bindings)
{
    struct number left = operand(formula, 0, bindings);
    const char *symbol = formula->symbol;
    if (symbol[0] == '&' && symbol[1])
        return number_whole(is_true(left) && is_true(operand(formula, 1, bindings)));
    if (symbol[0] == '|' && symbol[1])
        return number_whole(is_true(left) || is_true(operand(formula, 1, bindings)));
    return function_operate(symbol, left, operand(formula, 1, bindings));
}

static struct number evaluate_fold(const struct formula *formula, struct bindings *bindings)
{
    int64_t limit = (int64_t)number_value(operand(formula, 0, bindings));
    struct number pair[2] = {number_whole(formula->symbol[0] == '*')};
    for (int64_t n = 0; n < limit; n++) {
        bindings->variables[formula->variable] = n;
        pair[1] = operand(formula, 1, bindings);
        if (formula->function)
            pair[0] = n == 0 ? pair[1] : function_call(formula->function, pair);
        else
            pair[0] = function_operate(formula->symbol, pair[0], pair[1]);
    }
    return pair[0];
}

static struct number evaluate_element(const struct formula *formula, struct bindings *bindings)
{
    int64_t index[TG_MAX_RANK];
    for (int axis = 0; axis < formula->count; axis++)
        index[axis] = (int64_t)number_value(operand(formula, axis, bindings));
    return array_get(formula->array, bindings->moment, index);
}

// Uniform in [-1, 1), by SplitMix64's finaliser.
static double noise(uint64_t seed, int64_t position)
{
    uint64_t x = ((seed << 32) + (uint64_t)position + 1) * UINT64_C(0x9E3779B97F4A7C15);
    x = (x ^ x >> 30) * UINT64_C(0xBF58476D1CE4E5B9);
    x = (x ^ x >> 27) * UINT64_C(0x94D049BB133111EB);
    return ldexp((double)((x ^ x >> 31) >> 11), -52) - 1;
}

struct number formula_evaluate(const struct formula *formula, struct bindings *bindings)
{
    switch (formula->kind) {
    case LITERAL:
        return formula->literal;
    case VARIABLE:
        return number_whole(bindings->variables[formula->variable]);
    case NOISE:
        return number_real(noise(bindings->seed, bindings->position));
    case LIST:
        if (bindings->position >= formula->count)
            arena_fail(bindings->arena, TG_INVALID, "the list is too short");
        return operand(formula, bindings->position, bindings);
    case ELEMENT:
        return evaluate_element(formula, bindings);
    case CAST:
        return number_cast(formula->dtype, operand(formula, 0, bindings));
    case OPERATOR:
        return evaluate_operator(formula, bindings);
    case CHOICE:
        return operand(formula, is_true(operand(formula, 0, bindings)) ? 1 : 2, bindings);
    case FOLD:
        return evaluate_fold(formula, bindings);
    case CALL:
        break;
    }
    struct number arguments[3];
    for (int i = 0; i < formula->count; i++)
        arguments[i] = operand(formula, i, bindings);
    return function_call(formula->function, arguments);
}

struct number formula_constant(struct scanner *scanner, enum moment moment)
{
    struct bindings bindings = {.arena = scanner->arena, .moment = moment};
    return formula_evaluate(formula_parse(scanner), &bindings);
}
