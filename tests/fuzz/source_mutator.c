// Changes to kernel source that mostly leave it parsing, so that the fuzzer gets to the checker and
// the passes: a word for another of its kind, an expression for another, a line from elsewhere.
#include "base/buffer.h"
#include "base/memory.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

size_t LLVMFuzzerMutate(uint8_t *bytes, size_t size, size_t room);

struct span {
    const char *start, *end;
};

// Each word has a space on both sides.
static const char *const kinds[] = {
    " bool i8 i16 i32 i64 u8 u16 u32 u64 f16 bf16 f32 f64 tf32 f8e4m3 f8e5m2 f8e8m0 f4e2m1 i4 int "
    "auto unsigned long size_t ",
    " 0 1 2 3 4 5 7 8 16 32 64 128 255 1024 1048576 2147483647 2147483648 4294967295 -1 0.5 1e40 "
    "9223372036854775807 18446744073709551615 INT_MIN NAN INFINITY true false ",
    " + - * / % & | ^ << >> < <= > >= == != && || ",
    " = += -= *= /= %= &= |= ^= <<= >>= ",
    " const mut atomic constexpr ",
    " if while where switch ",
    " break continue return ",
    " min max fmod pow ceil_div mulhi mma pad atomic_add atomic_max atomic_exchange reduce_sum "
    "reduce_max reduce_argmin reduce_any scan_sum extent random sort argsort flip ",
    " abs exp sqrt tanh isnan transpose pack window rank program_id assert assume typeof sizeof "
    "popcount count_leading_zeros sigmoid expf ",
    " reshape broadcast permute bitcast unpack ",
};

// Each `@` is the expression that the form replaces; a `$` is any other.
static const char *const expressions[] = {"$",
                                          "$",
                                          "(@ + $)",
                                          "(@ * $)",
                                          "($ ? @ : $)",
                                          "($ < @)",
                                          "(f16)@",
                                          "(i64)@",
                                          "(int)@",
                                          "-@",
                                          "min(@, $)",
                                          "(@)[$]",
                                          "(@)[0 : 2]",
                                          "(@)[:]",
                                          "pad(@, $)",
                                          "window(@)",
                                          "iota<3, 1>()",
                                          "(@ = $)",
                                          "reduce_sum(@, 0)",
                                          "concat(@, $, 0)",
                                          "(@ && $)",
                                          "&@",
                                          "mma(@, $)",
                                          "extent(@, 0)",
                                          "scan_sum(@, -1)",
                                          "reduce_max(@)",
                                          "argsort(@, 0)",
                                          "(@)[$ : 3]",
                                          "(@)[$][$]",
                                          "(@).a",
                                          "(typeof(@)){@, $}",
                                          "reduce(@, max, $)",
                                          "scan(@, 0, min, $)",
                                          "pad((@)[$], $)",
                                          "convert<f16>(@, FE_UPWARD)"};

static const char *const statements[] = {
    "",
    "@\n@",
    "$\n@",
    "if (program_id(0)) { @ } else { $ }",
    "if (program_id(0)) return; @",
    "for (int r = 0; r < program_count(0); r++) { @ }",
    "for (i64 r = 9; r >= 0; r -= 2) { if (r == 3) break; @ }",
    "do { @ continue; } while (program_id(0));",
    "where (iota<8>() < 3) { @ }",
    "[[unroll]] for (int r = 1; r < 5; r *= 2) { if (program_id(0)) continue; @ }",
    "switch (program_id(0)) { case 1: @ default: $ break; case 2: return; }",
    "#define M(a, ...) a __VA_ARGS__\nM(@, $)",
    "#if defined(M) || 1\n@\n#elif 0\n$\n#endif",
    "struct s { int a; f16 b; } v[4] = {{1, 2}}; v[program_id(0)].a += 1; @",
    "enum { E = 2 }; typedef u8 t; t h[] = {1, E}; h[iota<3>() - program_id(0)] += 1; @",
    "#define C(a, b) a##b #b\n#undef C\n@",
    "unsafe { [[unchecked]] @ }"};

static size_t roll(unsigned *seed, size_t sides)
{
    return (size_t)rand_r(seed) % sides;
}

static bool is_word(char c)
{
    return isalnum((unsigned char)c) || c == '_' || c == '.';
}

static bool is_operator(char c)
{
    return c && strchr("+-*/%&|^<>=!", c);
}

static bool is_in_line(char c)
{
    return c != '\n';
}

// A run of characters of one class; it is empty if none follows the place that was drawn.
static struct span pick(unsigned *seed, struct span text, bool (*is_part)(char))
{
    const char *start = text.start + roll(seed, (size_t)(text.end - text.start));
    while (start < text.end && !is_part(*start))
        start++;
    const char *end = start;
    while (start > text.start && is_part(start[-1]))
        start--;
    while (end < text.end && is_part(*end))
        end++;
    return (struct span){start, end};
}

// A word, with the brackets that follow it.
static struct span pick_expression(unsigned *seed, struct span text)
{
    struct span found = pick(seed, text, is_word);
    for (int depth = 0; found.end < text.end; found.end++) {
        depth += *found.end == '(' || *found.end == '[';
        if (depth == 0)
            break;
        depth -= *found.end == ')' || *found.end == ']';
    }
    return found;
}

static struct span pick_line(unsigned *seed, struct span text)
{
    return pick(seed, text, is_in_line);
}

static void append(struct buffer *out, struct span span)
{
    buffer_append(out, span.start, (size_t)(span.end - span.start));
}

static void append_form(unsigned *seed, const char *form, struct span old, struct span text,
                        struct span (*pick_other)(unsigned *, struct span), struct buffer *out)
{
    for (const char *c = form; *c; c++)
        append(out, *c == '@' ? old : *c == '$' ? pick_other(seed, text) : (struct span){c, c + 1});
}

static bool is_not_space(char c)
{
    return c != ' ';
}

static void append_kindred(unsigned *seed, struct span old, struct span text, struct buffer *out)
{
    struct buffer word = {0};
    buffer_print(&word, " %.*s ", (int)(old.end - old.start), old.start);
    const char *kind = isdigit((unsigned char)word.bytes[1]) ? kinds[1] : NULL;
    for (int k = 0; k < COUNT_OF(kinds) && !kind; k++)
        kind = strstr(kinds[k], word.bytes) ? kinds[k] : NULL;
    buffer_release(&word);
    append(out, kind ? pick(seed, (struct span){kind, strchr(kind, 0) - 1}, is_not_space)
                     : pick(seed, text, is_word));
}

// Gives the new size. The old text stays if the new would not fit.
static size_t splice(struct span text, struct span old, struct buffer *fresh, uint8_t *bytes,
                     size_t room)
{
    size_t before = (size_t)(old.start - text.start), size = (size_t)(text.end - text.start);
    append(fresh, (struct span){old.end, text.end});
    if (before + fresh->size <= room) {
        memcpy(bytes + before, buffer_text(fresh), fresh->size);
        size = before + fresh->size;
    }
    buffer_release(fresh);
    return size;
}

size_t LLVMFuzzerCustomMutator(uint8_t *bytes, size_t size, size_t room, unsigned seed)
{
    size_t way = roll(&seed, 10);
    if (way == 0 || size == 0)
        return LLVMFuzzerMutate(bytes, size, room);
    struct span text = {(char *)bytes, (char *)bytes + size}, old;
    struct buffer fresh = {0};
    if (way < 5) {
        old = pick(&seed, text, way == 1 ? is_operator : is_word);
        append_kindred(&seed, old, text, &fresh);
    } else if (way < 8) {
        old = pick_expression(&seed, text);
        append_form(&seed, expressions[roll(&seed, COUNT_OF(expressions))], old, text,
                    pick_expression, &fresh);
    } else {
        old = pick_line(&seed, text);
        append_form(&seed, statements[roll(&seed, COUNT_OF(statements))], old, text, pick_line,
                    &fresh);
    }
    return splice(text, old, &fresh, bytes, room);
}

size_t LLVMFuzzerCustomCrossOver(const uint8_t *first, size_t first_size, const uint8_t *second,
                                 size_t second_size, uint8_t *bytes, size_t room, unsigned seed)
{
    if (first_size == 0 || second_size == 0 || first_size > room)
        return 0;
    struct span text = {memcpy(bytes, first, first_size), (char *)bytes + first_size};
    struct span other = {(const char *)second, (const char *)second + second_size};
    struct span (*pick_part)(unsigned *, struct span) = seed % 2 ? pick_line : pick_expression;
    struct buffer fresh = {0};
    append(&fresh, pick_part(&seed, other));
    return splice(text, pick_part(&seed, text), &fresh, bytes, room);
}
