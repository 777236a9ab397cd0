// The text of the two files that `tegula gen` writes. Both work inside arena_try.
#ifndef TEGULA_TOOL_LAUNCHERS_H
#define TEGULA_TOOL_LAUNCHERS_H

#include "base/buffer.h"
#include "lang/module.h"

// `name` is the module's file name, less its folder and suffix. `out` lives in an arena.
void launchers_write_header(const struct module *module, const char *name, struct buffer *out);
void launchers_write_source(const struct module *module, const char *name,
                            const struct buffer *precompiled, struct buffer *out);

#endif
