// The syntax tree. Every name in it is resolved; types wait for the generics.
#ifndef TEGULA_LANG_AST_H
#define TEGULA_LANG_AST_H

#include "lang/lex.h"
#include "lang/module.h"

enum { MAX_NESTING = 256, MAX_HEIGHT = 1024, MAX_MEMBERS = 32 };

enum {
    BUILTIN_EFFECT = 1,
    BUILTIN_UNSAFE = 2,
    BUILTIN_PLACE = 4,      // its first argument is memory, and is not read
    BUILTIN_MEMBERWISE = 8, // it only moves elements, so it takes a tile of structs too
};

enum { MEMORY_SCOPE_BASE = 16 }; // added to a scope in the language, to tell it from an order

struct lowering;
struct call;

struct builtin {
    const char *name;
    struct value (*lower)(struct lowering *l, const struct call *call);
    int generic_count, fewest, most;
    unsigned flags;
    const char *usage;
    enum ir_opcode opcode; // of one that is a single op
};

// NULL if there is none. The result lives in `arena` or for ever.
const struct builtin *builtin_named(struct arena *arena, const char *name);

enum symbol_kind {
    SYMBOL_LOCAL,
    SYMBOL_PARAMETER,
    SYMBOL_GENERIC,
    SYMBOL_TYPE, // a generic that is a type
    SYMBOL_EXTENT,
    SYMBOL_START,
    SYMBOL_SEGMENT, // the number of a program's segment
    SYMBOL_TOKEN,
    SYMBOL_TYPEDEF,  // or a tag; the parser puts its declaration in the place of each use
    SYMBOL_CONSTANT, // from here on they are global, and have no place in a function's frame
    SYMBOL_VARIABLE,
    SYMBOL_FUNCTION,
    SYMBOL_BUILTIN,
};

struct symbol {
    const char *name;
    enum symbol_kind kind;
    const struct location *location;
    int slot;  // in its function's frame; or its place among the constants or the variables
    int index; // among its function's generics, extents or starts
    bool is_const, is_assigned;
    struct node *declaration; // of a constant, a variable or a typedef
    struct function *function;
    const struct builtin *builtin;
    struct symbol *shadowed; // while parsing
};

// A frame begins with the state of the jumps.
enum { FRAME_RESULT, FRAME_RETURNED, FRAME_LEAVING, FRAME_SKIPPING, FRAME_FIRST_SYMBOL };

enum node_kind {
    NODE_LITERAL,     // dtype, bits
    NODE_STRING,      // text
    NODE_NAME,        // symbol
    NODE_TYPE,        // dtype; DTYPE_NONE is `auto`
    NODE_STRUCT,      // a type: text, record, and its members in items, each a type designated
    NODE_TYPEOF,      // a
    NODE_SIZEOF,      // a
    NODE_POINTER,     // to type a; is_const
    NODE_CAST,        // (a) b
    NODE_DISCARD,     // (void) b
    NODE_COMPOUND,    // (a) b, which is a list
    NODE_MEMBER,      // a . text
    NODE_UNARY,       // operation a
    NODE_BINARY,      // a operation b
    NODE_ASSIGN,      // a operation= b; is_postfix
    NODE_CONDITIONAL, // a ? b : c
    NODE_SUBSCRIPT,   // a items
    NODE_SECTION,     // a : b, or neither
    NODE_CALL,        // symbol < the first generic_count items > ( the other items )
    NODE_LIST,        // { items }
    NODE_DESIGNATED,  // . text = b
    NODE_BLOCK,       // { items }
    NODE_DECLARATION, // type a, symbol, extents in items, initialiser b
    NODE_IF,          // if (a) b else c
    NODE_LOOP,        // for (; a; c) b, after d; is_postfix for a do-while; is_unrolled
    NODE_SWITCH,      // switch (a) b, a block of cases; symbol holds the place of the first to run
    NODE_CASE,        // labels in items, or is_default; then b. It is case `bits` of switch symbol
    NODE_BREAK,
    NODE_CONTINUE,
    NODE_RETURN,    // a
    NODE_WHERE,     // where (a) b
    NODE_UNCHECKED, // b
    NODE_ORDERED,   // b, on token a
};

enum operation {
    OPERATION_NONE,
    OPERATION_MULTIPLY,
    OPERATION_DIVIDE,
    OPERATION_REMAINDER,
    OPERATION_ADD,
    OPERATION_SUBTRACT,
    OPERATION_SHIFT_LEFT,
    OPERATION_SHIFT_RIGHT,
    OPERATION_AND,
    OPERATION_XOR,
    OPERATION_OR,
    OPERATION_LESS,
    OPERATION_LESS_EQUAL,
    OPERATION_GREATER,
    OPERATION_GREATER_EQUAL,
    OPERATION_EQUAL,
    OPERATION_NOT_EQUAL,
    OPERATION_BOTH,
    OPERATION_EITHER,
    OPERATION_NOT,
    OPERATION_COMPLEMENT, // only unary; * + - and & are unary too
    OPERATION_COUNT,
};

struct operation_info {
    const char *text;
    int precedence; // 0 if it is not binary
    enum ir_opcode opcode;
};

extern const struct operation_info operations[OPERATION_COUNT];

enum { JUMP_BREAK = 1, JUMP_CONTINUE = 2, JUMP_RETURN = 4 };

struct node {
    enum node_kind kind;
    enum operation operation;
    const struct location *location;
    const struct token *first, *last;
    struct node *a, *b, *c, *d;
    int count, generic_count;
    struct node **items;
    struct symbol *symbol;
    struct node *record; // the definition of a struct, which all its uses share
    const char *text;
    uint64_t bits;
    tg_dtype dtype;
    int height;
    bool is_literal; // its type gives way to the other operand's
    bool is_const, is_postfix, is_unrolled, is_default;
    bool is_unsafe;  // it stands in unsafe code
    bool never_ends; // a statement whose end cannot be reached
    uint8_t jumps;   // those that may leave it
    // What it assigns is its function's `assigned` from here to there. Of those, slots from
    // first_slot on are declared inside it.
    int first_assigned, end_assigned, first_slot;
};

struct attribute {
    const char *name; // with its architecture, if it has one
    const struct location *location;
    struct node *value; // or NULL
};

struct formal_generic {
    struct symbol *symbol;
    enum generic_kind kind;
    struct node *fallback;
};

struct formal_axis {
    struct node *extent;
    enum cut cut;
    struct symbol *start;
    struct node *piece;   // for CUT_SIZED
    struct node *offsets; // of a segmented cut: a name; or NULL
    struct symbol *segment;
    const struct token *extent_token, *cut_token;
};

struct formal {
    struct symbol *symbol;
    enum parameter_kind kind; // PARAMETER_SCALAR for a helper's tile too
    struct node *type;
    int rank;
    struct formal_axis *axes;
    const struct token *at; // or NULL
};

struct function {
    const char *name;
    const struct token *first, *name_token, *body_token;
    bool is_kernel, is_unsafe, in_prelude, is_generic, is_parsed;
    uint64_t mut_formals; // one bit for each; known before it is parsed
    struct node *result;  // its type; NULL for void
    int attribute_count, generic_count, formal_count, extent_count, start_count, requirement_count;
    struct attribute *attributes;
    struct formal_generic *generics;
    struct formal *formals;
    struct symbol **extents, **starts;
    struct node **requirements, *body;
    int slot_count, assigned_count, use_count;
    struct symbol **assigned;
    struct node **uses; // the names in it of functions and module variables
    bool has_unsafe;    // in its own text

    // Through the functions that it uses too.
    enum { REACH_UNKNOWN, REACH_PENDING, REACH_KNOWN } reach;
    bool reaches_unsafe;
    bool has_error;     // so it cannot be lowered
    uint64_t variables; // one bit for each module variable
};

struct unit {
    int function_count, constant_count, variable_count, assertion_count;
    struct function **functions;
    struct symbol **constants, **variables;
    struct node **assertions;
};

// An error inside a function is added to `errors`; any other unwinds. NULL if a constant needs a
// function that has one.
struct unit *parse_unit(struct arena *arena, const struct token *tokens, bool no_unsafe,
                        struct messages *errors);

int member_index(const struct node *record, const char *name); // or -1

// What an expression of subscripts and members begins with.
const struct node *node_root(const struct node *node);

// The source from one token to another, on one line.
const char *source_between(struct arena *arena, const struct token *first,
                           const struct token *last);

// Checks a kernel's signature, and describes it.
void describe_kernel(struct module *module, const struct function *function, struct kernel *kernel);

// Lowers the kernel with its defaults and with guesses for its other generics, and unwinds with the
// error if that shows one which no choice could mend.
void probe_kernel(struct module *module, const struct kernel *kernel);

// Evaluates the module's constants, variables and static assertions.
void evaluate_globals(struct module *module);

#endif
