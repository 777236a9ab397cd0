// Sources at and past the language's limits, and in the encodings that editors produce.
#include "base/buffer.h"

#include <stdio.h>
#include <string.h>
#include <tegula/tegula.h>

#include <cmocka.h>

#define HEAD "kernel void k(mut int z[1], int n) { "

static void append_many(struct buffer *source, const char *text, int count)
{
    for (int i = 0; i < count; i++)
        buffer_append(source, text, strlen(text));
}

// `words` is NULL if the source must be accepted.
static void judge(const char *source, const tg_module_options *options, const char *words)
{
    tg_module module = tg_module_compile(source, options);
    tg_status status = tg_check(module);
    if (!words && status != TG_OK)
        fail_msg("refused: %.300s", tg_error());
    if (words && status != TG_COMPILE_ERROR && status != TG_INVALID)
        fail_msg("status %d, not a refusal that says \"%s\"", status, words);
    if (words && !strstr(tg_error(), words))
        fail_msg("no \"%s\" in: %.300s", words, tg_error());
    tg_release(module);
}

static void judge_buffer(struct buffer *source, const char *words)
{
    assert_int_equal(buffer_status(source), TG_OK);
    judge(source->bytes, NULL, words);
    buffer_release(source);
}

static void rank_is_at_most_8(void **state)
{
    (void)state;
    judge("kernel void k(const int x[1][1][1][1][1][1][1][1]) {}", NULL, NULL);
    judge("kernel void k(const int x[1][1][1][1][1][1][1][1][1]) {}", NULL, "8");
    judge(HEAD "int t[1][1][1][1][1][1][1][1][1]; }", NULL, "8");
    judge(HEAD "auto t = iota<1, 1, 1, 1, 1, 1, 1, 1, 1>(); }", NULL, "8");
    judge("kernel void k(const int x[2][2]) { auto t = x[iota<1, 1, 1, 1, 1, 1, 1, 2>()][:]; }",
          NULL, "8");
}

static void a_tile_has_at_most_2_to_the_20_elements(void **state)
{
    (void)state;
    judge(HEAD "int t[1024][1024]; }", NULL, NULL);
    judge(HEAD "int t[1024][1025]; }", NULL, "2^20");
    judge(HEAD "int t[65536][65536][65536][65536]; }", NULL, "2^20");
    judge(HEAD "auto t = iota<2048, 1>() + iota<1024>(); }", NULL, "2^20");
    judge(HEAD "auto t = z[0 : 2000000]; }", NULL, "2^20");
    judge(HEAD "f16 a[2048][1]; auto t = mma(a, transpose(a)); }", NULL, "2^20");
    judge(HEAD "int t[1 << 20]; auto u = concat(t, t, 0); }", NULL, "2^20");
}

static void an_axis_has_fewer_than_2_to_the_31_elements(void **state)
{
    (void)state;
    judge("kernel void k(const u8 x[2147483647]) {}", NULL, NULL);
    judge("kernel void k(const u8 x[2147483648]) {}", NULL, "2^31 - 1");
    judge("kernel void k(mut u8 z[N] at [i : 2147483648]) {}", NULL, "2^31 - 1");
}

static void a_source_has_at_most_16_mib(void **state)
{
    (void)state;
    for (int extra = 0; extra <= 1; extra++) {
        struct buffer source = {0};
        buffer_print(&source, HEAD "}");
        append_many(&source, "                ", (1 << 20) - 16);
        append_many(&source, " ", (16 << 20) - (int)source.size + extra);
        judge_buffer(&source, extra ? "16 MiB" : NULL);
    }
}

static void nesting_is_at_most_256_deep(void **state)
{
    (void)state;
    static const char *const forms[][5] = {
        {"z[0] = ", "(", "n", ")", ";"},       {"", "{", "z[0] = n;", "}", ""},
        {"z[0] = ", "- ", "n", "", ";"},       {"z[0] = ", "(int)", "n", "", ";"},
        {"z[0] = ", "abs(", "n", ")", ";"},    {"z[0] = ", "z[", "0", "]", ";"},
        {"", "if (n) ", "z[0] = n;", "", ""},  {"", "while (z[0]) ", "z[0] = 0;", "", ""},
        {"z[0] = ", "n ? 1 : ", "n", "", ";"}, {"", "n = ", "1", "", ";"},
    };
    for (size_t form = 0; form < sizeof forms / sizeof *forms; form++) {
        for (int depth = 60; depth <= 60000; depth *= 1000) {
            struct buffer source = {0};
            buffer_print(&source, HEAD "%s", forms[form][0]);
            append_many(&source, forms[form][1], depth);
            append_many(&source, forms[form][2], 1);
            append_many(&source, forms[form][3], depth);
            buffer_print(&source, "%s }", forms[form][4]);
            judge_buffer(&source, depth > 256 ? "256" : NULL);
        }
    }
}

// These are flat on the page, but deep in a tree.
static void long_chains_do_not_exhaust_the_stack(void **state)
{
    (void)state;
    static const char *const forms[][3] = {
        {"z[0] = n", " + n", "; }"},
        {"z[0] = n", " && n", "; }"},
        {"z[0] = z[:]", "[:]", "; }"},
        {"if (n == 0) z[0] = 1;", " else if (z[0]) z[0] = 2;", " }"},
        {"", "if (z[0]) return; ", "}"},
    };
    for (size_t form = 0; form < sizeof forms / sizeof *forms; form++) {
        struct buffer source = {0};
        buffer_print(&source, HEAD "%s", forms[form][0]);
        append_many(&source, forms[form][1], 100000);
        append_many(&source, forms[form][2], 1);
        tg_module module = tg_module_compile(source.bytes, NULL);
        assert_true(tg_check(module) == TG_OK || tg_check(module) == TG_COMPILE_ERROR);
        tg_release(module);
        buffer_release(&source);
    }
}

static void inlining_is_bounded(void **state)
{
    (void)state;
    struct buffer wide = {0}, deep = {0};
    buffer_print(&wide, HEAD "z[0] = g60(n); } int g0(int a) { return a * a; }\n");
    for (int i = 1; i <= 60; i++)
        buffer_print(&wide, "int g%d(int a) { return g%d(g%d(a)); }\n", i, i - 1, i - 1);
    judge_buffer(&wide, "inlin");
    buffer_print(&deep, HEAD "z[0] = g20000(n); } int g0(int a) { return a; }\n");
    for (int i = 1; i <= 20000; i++)
        buffer_print(&deep, "int g%d(int a) { return g%d(a); }\n", i, i - 1);
    judge_buffer(&deep, "256 calls");
}

static void macro_expansion_is_bounded(void **state)
{
    (void)state;
    static const char *const leaves[] = {"n;", ""};
    for (int leaf = 0; leaf < 2; leaf++) {
        struct buffer source = {0};
        buffer_print(&source, "#define M0 %s\n", leaves[leaf]);
        for (int i = 1; i <= 60; i++)
            buffer_print(&source, "#define M%d M%d M%d\n", i, i - 1, i - 1);
        buffer_print(&source, HEAD "M60 }");
        judge_buffer(&source, "expan");
    }
}

static void macros_with_parameters_are_bounded(void **state)
{
    (void)state;
    static const struct {
        const char *definitions, *opening;
        int depth;
        const char *words;
    } forms[] = {
        {"#define F(a) a a", "F(", 60, "2097152 tokens"},
        {"#define F(a) a", "F(", 300, "nesting limit of 256"},
        {"#define J(a) a##a\n#define F(a) J(a)", "F(", 60, "16 MiB"},
        {"#define S(a) #a\n#define F(a) S(a)", "F(", 60, "16 MiB"},
    };
    for (size_t form = 0; form < sizeof forms / sizeof *forms; form++) {
        struct buffer source = {0};
        buffer_print(&source, "%s\n" HEAD, forms[form].definitions);
        append_many(&source, forms[form].opening, forms[form].depth);
        append_many(&source, "n", 1);
        append_many(&source, ")", forms[form].depth);
        buffer_print(&source, "; }");
        judge_buffer(&source, forms[form].words);
    }
    struct buffer condition = {0};
    buffer_print(&condition, "#if ");
    append_many(&condition, "(", 60000);
    judge_buffer(&condition, "256");
}

static void unrolling_is_bounded(void **state)
{
    (void)state;
    judge(HEAD "[[unroll]] for (int i = 0; i < 4096; i++) n += i; }", NULL, NULL);
    judge(HEAD "[[unroll]] for (int i = 0; i < 4097; i++) n += i; }", NULL, "4096 unrolled");
    judge(HEAD "[[unroll]] while (true); }", NULL, "4096 unrolled");
    judge(HEAD "[[unroll]] while (true) if (z[0]) break; }", NULL, "limit of 1500");
    judge(HEAD
          "[[unroll]] for (int i = 0; i < 4096; i++) [[unroll]] for (int j = 0; j < 4096; j++);}",
          NULL, "limit on inlining");
}

static void structs_and_enums_are_bounded(void **state)
{
    (void)state;
    struct buffer members = {0}, nested = {0}, enumerators = {0};
    buffer_print(&members, "struct s { int m");
    for (int i = 0; i < 32; i++)
        buffer_print(&members, ", m%d", i);
    buffer_print(&members, "; };");
    judge_buffer(&members, "32 members");
    append_many(&nested, "struct { ", 60000);
    append_many(&nested, "}", 60000);
    judge_buffer(&nested, "256");
    buffer_print(&enumerators, "enum { A = 1");
    for (int i = 0; i < 3000; i++)
        buffer_print(&enumerators, ", A%d", i);
    buffer_print(&enumerators, "}; " HEAD "static_assert(A2999 == 3001); }");
    judge_buffer(&enumerators, NULL);
}

static void an_error_names_its_macro(void **state)
{
    (void)state;
    judge("#define HALF(a) (a / two)\n" HEAD "n = HALF(n); }", &(tg_module_options){.name = "f"},
          "note: in the macro 'HALF', defined at f:1");
    judge("#define RADIUS 2\n#ifdef __TEGULA__\n" HEAD "n = RADIUS; }\n#endif",
          &(tg_module_options){.name = "f.c"}, "move the `#define` to a header");
}

// A long text is little on the page, but much once it is repeated.
static void repeated_text_is_bounded(void **state)
{
    (void)state;
    static const char *const forms[][3] = {{"#define M0 ", "a", "\n"},
                                           {"#define M0 0.", "1", ";\n"},
                                           {"void g0() { printf(\"", "a", "\"); }"},
                                           {"void g0() { assert(1, \"", "a", "\"); }"}};
    for (size_t form = 0; form < sizeof forms / sizeof *forms; form++) {
        bool is_macro = forms[form][0][0] == '#';
        struct buffer source = {0};
        append_many(&source, forms[form][0], 1);
        append_many(&source, forms[form][1], 1 << 20);
        append_many(&source, forms[form][2], 1);
        for (int i = 1; i <= 14; i++)
            buffer_print(&source,
                         is_macro ? "#define M%d M%d M%d\n" : "void g%d() { g%d(); g%d(); }\n", i,
                         i - 1, i - 1);
        buffer_print(&source, HEAD "%s }", is_macro ? "M14" : "g14();");
        judge_buffer(&source, is_macro ? "expansion, is 16 MiB" : "limit on inlining");
    }
}

static void a_long_loop_is_not_unrolled(void **state)
{
    (void)state;
    judge(HEAD "for (int i = 0; i < 2000000000; i++) z[0] += i; }", NULL, NULL);
    judge(HEAD "while (true) z[0]++; }", NULL, NULL);
}

static void signatures_are_bounded(void **state)
{
    (void)state;
    struct buffer parameters = {0}, generics = {0};
    buffer_print(&parameters, "kernel void k(int n");
    buffer_print(&generics, "kernel void k<int N = 1");
    for (int i = 0; i < 64; i++) {
        buffer_print(&parameters, ", int n%d", i);
        buffer_print(&generics, ", int N%d = 1", i);
    }
    buffer_print(&parameters, ") {}");
    buffer_print(&generics, ">() {}");
    judge_buffer(&parameters, "64");
    judge_buffer(&generics, "32");

    struct buffer kernels = {0};
    for (int i = 0; i <= 8192; i++)
        buffer_print(&kernels, "kernel void k%d() {}", i);
    judge_buffer(&kernels, "8192 kernels");
}

static void editors_habits_are_accepted(void **state)
{
    (void)state;
    judge("#define ONE 1\r\n#ifdef ONE\r\n" HEAD "\r\nz[0] = ONE; // c\r\n}\r\n#endif\r\n", NULL,
          NULL);
    judge("\xEF\xBB\xBF#define ONE 1\n" HEAD "z[0] = ONE; }", NULL, NULL);
    judge("#\tdefine\tONE\t1\nkernel\tvoid\tk()\n{\n\tint\tn = ONE;\f\n}", NULL, NULL);
    judge("#define SUM 1 + \\\n 2\n#define MORE 1 + \\\r\n 2\r\n" HEAD "z[0] = SUM + MORE; }", NULL,
          NULL);
    judge(HEAD "/* \xFF\xFE \xE2\x88\x9A \x01 ' \" */ } // \xC3 no newline", NULL, NULL);
}

static void pasted_characters_are_named(void **state)
{
    (void)state;
    judge(HEAD "n =\xC2\xA0 1; }", NULL, "U+00A0");
    judge(HEAD "n =\xC2\xA0 1; }", NULL, "write a plain space");
    judge(HEAD "n = \xE2\x88\x92n; }", NULL, "write `-`");
    judge(HEAD "printf(\xE2\x80\x9Cn\xE2\x80\x9D); }", NULL, "write `\"`");
    judge(HEAD "int \xF0\x9F\x99\x82; }", NULL, "U+1F642");
    judge(HEAD "n = \xE2\x88", NULL, "byte 0xE2");
}

static void positions_count_lines_and_characters(void **state)
{
    (void)state;
    tg_module_options options = {.name = "f"};
    judge(HEAD "\r\n\r\n  n = y;\r\n}", &options, "f:3:7: error:");
    judge(HEAD "\n\tn = y;\n}", &options, "f:2:6: error:");
    judge(HEAD "\n/* \xE2\x88\x9A */ n = y;\n}", &options, "f:2:13: error:");
    judge("\xEF\xBB\xBF@", &options, "f:1:1: error:");
}

static void no_unsafe_refuses_kernels_and_blocks(void **state)
{
    (void)state;
    static const char *const sources[] = {"unsafe kernel void k(int *p) { *p = 1; }",
                                          HEAD "unsafe { assume(n > 0); } }",
                                          "void f(int n) { unsafe { assume(n > 0); } }" HEAD "}"};
    for (int i = 0; i < 3; i++) {
        judge(sources[i], NULL, NULL);
        judge(sources[i], &(tg_module_options){.no_unsafe = true}, "unsafe");
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(rank_is_at_most_8),
        cmocka_unit_test(a_tile_has_at_most_2_to_the_20_elements),
        cmocka_unit_test(an_axis_has_fewer_than_2_to_the_31_elements),
        cmocka_unit_test(a_source_has_at_most_16_mib),
        cmocka_unit_test(nesting_is_at_most_256_deep),
        cmocka_unit_test(long_chains_do_not_exhaust_the_stack),
        cmocka_unit_test(inlining_is_bounded),
        cmocka_unit_test(macro_expansion_is_bounded),
        cmocka_unit_test(macros_with_parameters_are_bounded),
        cmocka_unit_test(unrolling_is_bounded),
        cmocka_unit_test(structs_and_enums_are_bounded),
        cmocka_unit_test(an_error_names_its_macro),
        cmocka_unit_test(repeated_text_is_bounded),
        cmocka_unit_test(a_long_loop_is_not_unrolled),
        cmocka_unit_test(signatures_are_bounded),
        cmocka_unit_test(editors_habits_are_accepted),
        cmocka_unit_test(pasted_characters_are_named),
        cmocka_unit_test(positions_count_lines_and_characters),
        cmocka_unit_test(no_unsafe_refuses_kernels_and_blocks),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
