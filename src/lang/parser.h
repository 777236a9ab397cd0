// What the parser's files share: recursive descent that resolves names as it goes.
#ifndef TEGULA_LANG_PARSER_H
#define TEGULA_LANG_PARSER_H

#include "lang/ast.h"

struct parser {
    struct arena *arena;
    struct unit *unit;
    const struct token *token;
    struct table globals, prelude, locals; // of symbols, by name
    struct table prototypes;               // by name
    struct function *function;
    int scope_count, scope_start; // the visible locals, and where the innermost scope begins
    struct symbol **scope;
    struct node *block; // that a declaration is being added to; or NULL
    int nesting, loops, switches;
    bool no_unsafe, in_unsafe;
    bool in_generics; // so `>` ends an expression
};

bool parser_at(const struct parser *p, const char *text);
bool parser_at_word(const struct parser *p, const char *text); // and nothing has that name
bool parser_accept(struct parser *p, const char *text);
void parser_expect(struct parser *p, const char *text);
_Noreturn void parser_expected(const struct parser *p, const char *what);
const struct token *parser_name(struct parser *p);
const char *parser_text(const struct parser *p, const struct token *token);
void parser_skip_group(struct parser *p); // from an opening bracket to past its partner

void parser_descend(struct parser *p); // the caller undoes it with `p->nesting--`
void parser_need_unsafe(const struct parser *p, const struct token *token, const char *what);
void parser_allow_unsafe(struct parser *p, const struct token *token);

// A node is opened at its first token and closed after its last, which sums up its parts.
struct node *node_open(struct parser *p, enum node_kind kind, const struct token *token);
struct node *node_around(struct parser *p, enum node_kind kind, struct node *first_part);
struct node *node_close(struct parser *p, struct node *node);

int scope_open(struct parser *p);
void scope_close(struct parser *p, int outer);
struct symbol *scope_declare(struct parser *p, const struct token *name, enum symbol_kind kind);
struct symbol *scope_declared(const struct parser *p, const struct token *name); // by the source
struct symbol *scope_builtin(struct parser *p, const struct token *name);
struct symbol *scope_find(struct parser *p, const struct token *name); // or NULL
_Noreturn void scope_unknown(struct parser *p, const struct token *name);
const char *advice_for_name(struct parser *p, const struct token *unknown);

bool parser_at_type(struct parser *p);
struct node *parse_type(struct parser *p); // takes a `const`, and notes it on the node
void parser_skip_type(struct parser *p);

// The type that begins a declaration; NULL if that declares only types, and is done.
struct node *parse_declared_type(struct parser *p);
void declare_constant(struct parser *p, struct node *declaration);
bool is_named_constant(const struct token *name);

struct node *parse_query(struct parser *p, enum node_kind kind);
struct node *parse_initialiser(struct parser *p);
struct node *parse_expression(struct parser *p);
struct node *parse_generic_argument(struct parser *p);
struct node *parse_literal(struct parser *p); // a number, string or named constant; or NULL
struct node *parse_declarator(struct parser *p, struct node *type);
struct node *parse_block(struct parser *p);
void parse_attributes(struct parser *p, struct attribute **attributes, int *count);
void parse_function(struct parser *p, struct function *function);

#endif
