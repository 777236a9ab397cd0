// Files to one list of tokens: finds the kernel language in C files, and follows the directives.
#ifndef TEGULA_LANG_PREPROCESS_H
#define TEGULA_LANG_PREPROCESS_H

#include "lang/lex.h"
#include "lang/module.h"

// The tokens, ending with TOKEN_END. Records the files and defines in the module.
const struct token *preprocess(struct module *module, const struct module_options *options);

// Drops a byte order mark and ends each line with a line feed, in a buffer of an arena.
void make_plain_text(const char *name, struct buffer *text);

// The lines of a C file between `#ifdef __TEGULA__` and its `#else` or `#endif`, with all other
// lines left empty. False if it has no such line. Notes the macros that those other lines define,
// unless `host_macros` is NULL.
bool extract_kernel_text(const struct source *file, struct buffer *text, struct table *host_macros);

#endif
