// Reads case files. README.md describes their format.
#ifndef TEGULA_CONFORMANCE_CASES_H
#define TEGULA_CONFORMANCE_CASES_H

#include "base/arena.h"

struct test_case {
    const char *name;   // `file: title, values of its for lines`
    const char *file;   // without its folder
    const char *source; // after enough empty lines that its line numbers are the file's
    const char *script;
    int line;   // of its source, which its repeats share
    int repeat; // how many repeats of it come before
};

struct case_list {
    struct test_case *cases;
    int count;
};

// Appends the cases of every `.cases` file in the folder, in order. Inside arena_try.
void cases_read(struct arena *arena, const char *folder, struct case_list *list);

// The number of the first line of `text` that holds `mark`, or 0.
int cases_find_line(const char *text, const char *mark);

#endif
