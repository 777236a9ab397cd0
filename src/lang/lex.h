// Source text to tokens.
#ifndef TEGULA_LANG_LEX_H
#define TEGULA_LANG_LEX_H

#include "base/source.h"

enum token_kind { TOKEN_END, TOKEN_NAME, TOKEN_NUMBER, TOKEN_STRING, TOKEN_PUNCTUATION, TOKEN_BAD };

struct token {
    const char *text; // not terminated
    uint32_t length;
    uint32_t end; // the offset just past it, or past the macro that it came from
    uint8_t kind; // enum token_kind
    bool starts_line;
    bool never_expands;       // it names a macro, but came from that macro's own expansion
    bool is_host_macro;       // a C file defines it, but outside its kernels
    struct location location; // for a macro's token, where the macro was used
};

struct lexer {
    struct arena *arena;
    struct location at;
};

struct lexer lex_start(struct arena *arena, const struct source *source);

// Text that is no token gives TOKEN_BAD, which is an error only if it is used.
struct token lex_next(struct lexer *lexer);

_Noreturn void lex_refuse(struct arena *arena, const struct token *bad, const struct location *at);

// What serves here for a word or sign of another language; or NULL.
const char *advice_for_foreign(struct arena *arena, const struct token *token);

#define ADVICE_FOR_HOST_MACRO                                                                  \
    "kernels see only what is under `#ifdef __TEGULA__`: move the `#define` to a header, and " \
    "include that both there and for the host"

bool token_is(const struct token *token, const char *text);

#endif
