// Runs one case in one way.
#ifndef TEGULA_CONFORMANCE_SCRIPT_H
#define TEGULA_CONFORMANCE_SCRIPT_H

#include "base/buffer.h"
#include "cases.h"
#include "formula.h"

struct way {
    const char *name;
    enum { WAY_CPU, WAY_GPU, WAY_ASSEMBLE } kind;
    int architecture; // what to assemble for; on the CPU, whose traits to take, or 0
    bool is_ptx;      // which back end assembles
    bool is_unoptimized;
    bool is_sample; // takes only some of the cases
};

// What the statements of a script share.
struct script {
    const struct test_case *test;
    const struct way *way;
    struct scanner scanner;
    const char *statement;
    int array_count;
    int needed_architecture; // an older GPU must refuse the kernel, by naming this one
    tg_module module;
    struct buffer complaints;
};

// On the current device. A failure's message is in tg_error(), as the library's are.
tg_status script_run(const struct test_case *test, const struct way *way);

// Whether the script has a line that is just `flag`.
bool script_has_flag(const struct test_case *test, const char *flag);

// Fails the case for the statement under way, but lets the script go on.
void script_complain(struct script *script, const char *message);

// The statements that have files of their own, from just after their first word.
void statement_run(struct script *script);
void statement_expect(struct script *script);

// A list of integers, after its "(".
tg_shape script_shape(struct script *script);

#endif
