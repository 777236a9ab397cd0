// What to write in the place of a word or a sign that comes from C, CUDA or Python, or is misspelt.
#include "lang/parser.h"

#include "base/memory.h"

#include <ctype.h>
#include <string.h>

// With one letter changed, a short word is most often another word: `port`, `sort`, `sqrt`.
enum { SHORTEST_GUESSED = 3, SHORTEST_RETYPED = 6, LONGEST_GUESSED = 40 };

// Each word has a space on both sides.
static const char *const foreign[][2] = {
    {" half __half bfloat16 __nv_bfloat16 float16 float32 float64 int8 int32 int64 uint8 uint32 "
     "uint int_fast8_t int_fast16_t int_fast32_t int_fast64_t uint_fast8_t uint_fast16_t "
     "uint_fast32_t uint_fast64_t "
     "int_least8_t int_least16_t int_least32_t int_least64_t uint_least8_t uint_least16_t "
     "uint_least32_t uint_least64_t ",
     "use a sized type, such as i8, i64, u32 or f16"},
    {" goto ", "use `if` and loops"},
    {" case default ", "a label stands directly in the braces of a `switch`"},
    {" union ", "reinterpret bits with bitcast<T>(x)"},
    {" template typename class ", "put generics after the name: `kernel void f<type T, int B>`"},
    {" let var ", "write `auto`"},
    {" static_cast reinterpret_cast astype ", "write a cast as in C, `(f32)x`, or bitcast<T>(x)"},
    {" threadIdx blockIdx blockDim gridDim ",
     "a program works on whole tiles: use `at` or program_id(axis)"},
    {" __syncthreads __syncwarp __shared__ ",
     "remove it: a program works on whole tiles, which the compiler places and orders"},
    {" atomicAdd atomicSub atomicMin atomicMax atomicExch atomicCAS ",
     "declare the tensor `atomic`, and use atomic_add(a[i], v) or its kin"},
    {" __expf __logf __log2f __sinf __cosf __tanf __powf __fdividef ",
     "write the plain function or `/`, in a kernel marked [[fast_math]]"},
    {" __popc __popcll __builtin_popcount __builtin_popcountll ", "write popcount(x)"},
    {" __clz __clzll __builtin_clz __builtin_clzll ", "write count_leading_zeros(x)"},
    {" labs llabs ", "write abs(x), which takes every type"},
    {" nearbyint nearbyintf lrint lrintf llrint lround lroundf llround ",
     "write rint(x) or round(x), and cast the result"},
    {" ldexp ldexpf scalbn scalbnf ", "multiply by exp2((f32)n)"},
    {" sum prod mean reduce_mean argmax argmin amax amin any all ",
     "use reduce_sum(t, axis) or its kin, such as reduce_max and reduce_argmax"},
    {" cumsum ", "write scan_sum(t, axis)"},
    {" dot matmul @ ", "multiply tiles with mma(a, b)"},
    {" arange range ", "write iota<n>()"},
    {" zeros ones full ", "declare a tile: `f32 t[M][N] = 0;`"},
    {" len shape ", "use extent(x, axis)"},
    {" None newaxis expand_dims unsqueeze ", "add an axis with reshape<dims...>(t)"},
    {" axis dim ", "give arguments by position, without their names"},
    {" and or not ", "write `&&`, `||` or `!`"},
    {" where ", "choose elements with `c ? a : b`; `where (mask)` begins a statement"},
    {" ' ", "put text in double quotes"},
};

const char *advice_for_foreign(struct arena *arena, const struct token *token)
{
    const char *word = arena_format(arena, " %.*s ", (int)token->length, token->text);
    for (int k = 0; k < COUNT_OF(foreign) && token->kind != TOKEN_END; k++)
        if (strstr(foreign[k][0], word))
            return foreign[k][1];
    return NULL;
}

// The name, with `removed` bytes from `at` replaced by `added`, if that is known; else NULL.
static const char *try_edit(struct parser *p, const struct token *name, uint32_t at,
                            uint32_t removed, const char *added)
{
    if (at + removed > name->length)
        return NULL;
    struct token edited = *name;
    edited.text = arena_format(p->arena, "%.*s%s%.*s", (int)at, name->text, added,
                               (int)(name->length - at - removed), name->text + at + removed);
    edited.length = (uint32_t)strlen(edited.text);
    return scope_find(p, &edited) ? edited.text : NULL;
}

// A known name that is one slip of the hand away. Short names are all close to each other.
static const char *near_name(struct parser *p, const struct token *name)
{
    const char *text = name->text, *found = NULL;
    for (uint32_t at = 0; at <= name->length && !found; at++) {
        if (at < name->length && isalpha((unsigned char)text[at]))
            found = try_edit(p, name, at, 1, (char[]){(char)(text[at] ^ ('a' - 'A')), 0});
        if (name->length < SHORTEST_GUESSED)
            continue;
        if (!found && at + 1 < name->length)
            found = try_edit(p, name, at, 2, (char[]){text[at + 1], text[at], 0});
        if (!found && name->length > SHORTEST_GUESSED)
            found = try_edit(p, name, at, 1, "");
        for (const char *c = "abcdefghijklmnopqrstuvwxyz_"; *c && !found; c++) {
            found = try_edit(p, name, at, 0, (char[]){*c, 0});
            if (!found && name->length >= SHORTEST_RETYPED)
                found = try_edit(p, name, at, 1, (char[]){*c, 0});
        }
    }
    return found;
}

static const char *advice_in_signature(struct parser *p, const struct token *name)
{
    if (token_is(name - 1, ":"))
        return arena_format(p->arena, "declare it as a generic: `%s<int %s>(...)`",
                            p->function->name, parser_text(p, name));
    if (token_is(name - 1, "[") && token_is(name + 1, ","))
        return "give each axis its own brackets, as in `a[M][N]`";
    if (name[1].kind == TOKEN_NAME)
        return arena_format(p->arena, "name an element type, or declare a generic: `<type %s>`",
                            parser_text(p, name));
    return "check its spelling; an extent must stand alone in some parameter's brackets";
}

const char *advice_for_name(struct parser *p, const struct token *name)
{
    for (int k = 0; k < p->unit->function_count; k++)
        if (token_is(name, p->unit->functions[k]->name) && p->unit->functions[k]->is_kernel)
            return "a kernel cannot be called: move what is shared into a function without "
                   "`kernel`";
    if (name->is_host_macro)
        return ADVICE_FOR_HOST_MACRO;
    if (table_find(&p->prototypes, name->text, name->length))
        return "it has a prototype, but no body: define it";
    const char *advice = advice_for_foreign(p->arena, name);
    if (advice)
        return advice;
    if (name->length > LONGEST_GUESSED)
        return "check its spelling, or declare it first";
    if (p->function->body_token && name > p->function->name_token && name < p->function->body_token)
        return advice_in_signature(p, name);
    const char *near = near_name(p, name);
    return near ? arena_format(p->arena, "write `%s`, or declare it first", near)
                : "check its spelling, or declare it first";
}
