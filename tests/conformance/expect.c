// The `expect` statement: compares a tensor, or part of one, with a formula.
#include "script.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

struct expectation {
    const struct array *array;
    int fixed; // the leading axes that the statement subscripts
    int64_t index[TG_MAX_RANK];
    const struct formula *value, *tolerance; // without a tolerance, it is exact
    bool in_ulps;
};

// expectation = name ("[" formula "]")* "=" formula ["within" formula ["ulp"]]
static struct expectation parse_expectation(struct scanner *scanner)
{
    struct expectation parsed = {.array = scan_array(scanner)};
    if (!parsed.array || !parsed.array->dtype)
        arena_fail(scanner->arena, TG_INVALID, "there is no such tensor");
    while (parsed.fixed < parsed.array->shape.rank && scan_symbol(scanner, "[")) {
        parsed.index[parsed.fixed++] = (int64_t)number_value(formula_constant(scanner, BEFORE));
        scan_expect(scanner, "]");
    }
    scan_expect(scanner, "=");
    parsed.value = formula_parse(scanner);
    if (scan_symbol(scanner, "within")) {
        parsed.tolerance = formula_parse(scanner);
        parsed.in_ulps = scan_symbol(scanner, "ulp");
    }
    return parsed;
}

static bool agrees(const struct expectation *expectation, struct bindings *bindings,
                   struct number got, struct number exact)
{
    tg_dtype dtype = expectation->array->dtype;
    struct number wanted = number_cast(dtype, exact);
    if (got.is_integer)
        return got.whole == wanted.whole;
    if (isnan(got.real) || isnan(wanted.real))
        return isnan(got.real) && isnan(wanted.real);
    // An integer 0, or an absolute tolerance, leaves the sign of zero open.
    bool any_zero = exact.is_integer || (expectation->tolerance && !expectation->in_ulps);
    if (got.real == wanted.real)
        return any_zero || !signbit(got.real) == !signbit(wanted.real);
    if (!expectation->tolerance || isinf(wanted.real))
        return false;
    long double bound = number_value(formula_evaluate(expectation->tolerance, bindings));
    if (expectation->in_ulps)
        bound *= number_ulp(dtype, wanted.real);
    return fabsl((long double)got.real - wanted.real) <= bound;
}

static void describe(const struct expectation *expectation, struct number got, struct number wanted,
                     struct buffer *message)
{
    char texts[2][32];
    number_format(got, texts[0], sizeof texts[0]);
    number_format(number_cast(expectation->array->dtype, wanted), texts[1], sizeof texts[1]);
    buffer_print(message, "%s", expectation->array->name);
    for (int axis = 0; axis < expectation->array->shape.rank; axis++)
        buffer_print(message, "[%" PRId64 "]", expectation->index[axis]);
    buffer_print(message, " is %s, not %s; ", texts[0], texts[1]);
}

void statement_expect(struct script *script)
{
    struct arena *arena = script->scanner.arena;
    struct expectation expectation = parse_expectation(&script->scanner);
    const tg_shape *shape = &expectation.array->shape;
    struct bindings bindings = {.arena = arena, .moment = BEFORE};
    struct buffer message = {.arena = arena};
    int64_t wrong = 0;
    do {
        for (int i = 0; i < INDEX_NAMES && expectation.fixed + i < shape->rank; i++)
            bindings.variables[i] = expectation.index[expectation.fixed + i];
        struct number got = array_get(expectation.array, AFTER, expectation.index);
        struct number wanted = formula_evaluate(expectation.value, &bindings);
        if (!agrees(&expectation, &bindings, got, wanted) && wrong++ < 2)
            describe(&expectation, got, wanted, &message);
        bindings.position++;
    } while (shape_next(shape, expectation.fixed, expectation.index));
    if (wrong)
        script_complain(script, arena_format(arena, "%s%" PRId64 " of %" PRId64 " differ",
                                             message.bytes, wrong, bindings.position));
}
