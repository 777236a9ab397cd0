// Names from the kernel language that a C or C++ header cannot use as they are.
#ifndef TEGULA_TOOL_C_NAMES_H
#define TEGULA_TOOL_C_NAMES_H

#include <stdbool.h>

// A keyword, a macro or a type; or it looks like one of the last two.
bool c_name_is_reserved(const char *name);

// A function or variable of the C library, in C11 or in the usual POSIX headers.
bool c_name_is_in_library(const char *name);

#endif
