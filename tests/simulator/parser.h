// What the parts of the PTX parser share. A failure jumps out of program_parse.
#ifndef TESTS_SIMULATOR_PARSER_H
#define TESTS_SIMULATOR_PARSER_H

#include "program.h"

#include <search.h>
#include <setjmp.h>

struct symbol {
    const struct function *scope; // NULL at the top level
    enum { UNDECLARED, VALUE, REGISTER_RANGE, CALL_PARAMETER, LABEL, FUNCTION } kind;
    int slot, bits, place;
    struct function *function;
};

struct parser {
    struct program *program;
    const char *next, *start; // after the token, and at it
    char token[160];          // empty at the end
    int line, file, source_line, column;
    struct function *function;
    struct kernel *entry; // if that is one
    struct hsearch_data symbols;
    jmp_buf failed;
    char *error;
    size_t error_size;
};

_Noreturn void parse_fail(struct parser *p, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

void *own(struct parser *p, size_t size); // zeroed, aligned to 64, and freed with the program
char *own_text(struct parser *p, const char *text, size_t length);
void *grown(void *array, int count, size_t size); // with room for one more

void advance(struct parser *p);
bool is_token(const struct parser *p, const char *text);
bool take(struct parser *p, const char *text);
void expect(struct parser *p, const char *text);
uint64_t take_number(struct parser *p); // an integer, or the bits of a float in hexadecimal

struct symbol *symbol_named(struct parser *p, const char *name); // UNDECLARED if out of scope
int add_slot(struct parser *p, struct slot slot);

// Each goes on from the token after its first word.
void parse_instruction(struct parser *p, const char *start, const char *word);
void add_return(struct parser *p);

#endif
