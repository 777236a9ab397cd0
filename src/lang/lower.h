// Lowering: runs a kernel's tree once, with its generics known, and leaves IR behind.
//
// It is also the type checker. Helpers are inlined as they are met, variables are SSA values in a
// frame, and a branch on a constant lowers only the side that is taken.
#ifndef TEGULA_LANG_LOWER_H
#define TEGULA_LANG_LOWER_H

#include "ir/build.h"
#include "lang/ast.h"

enum value_kind {
    VALUE_VOID,
    VALUE_DATA,
    VALUE_STRUCT, // one, or a tile of them
    VALUE_PLACE,
    VALUE_TYPE,
    VALUE_FUNCTION,
    VALUE_STRING,
    VALUE_TOKEN
};

// Says that a value is the start of a piece plus an offset.
struct origin {
    int start; // its index among the kernel's
    struct ir_op *offset;
    const struct origin *next;
};

struct value {
    enum value_kind kind;
    tg_dtype dtype;  // of a type; or what a pointer, which is u64 data, points to
    bool is_literal; // its type gives way to the other operand's
    bool is_pointer, points_to_const;
    bool may_have_wrapped; // it is the result of arithmetic in fewer than 32 bits
    int chain;             // of a token
    struct ir_op *op;
    const struct origin *origins;
    const struct place *place;
    const struct node *record; // of a struct or its type: the definition
    struct value *members;     // likewise: data of one shape, which is copied to be changed
    struct ir_op *inside;      // for `pad` of a tile's subscript: the elements that are in the tile
    const struct node *node;   // where it was written
};

struct place_axis {
    struct ir_op *extent, *stride; // of the part that exists: an i32 and an i64
    struct ir_op *shift;           // i64: the index of that part's first element; or NULL for 0
    struct ir_op *length;          // what `extent()` gives
    int32_t size;                  // the length, if it is a compile-time value; else 0

    // On a cut axis of a `mut`: the piece, and where it begins in the part that exists.
    const struct symbol *start;
    const char *piece_text; // its size as written; NULL for a piece of one
    struct ir_op *piece_start;
    int32_t piece_size;
    struct ir_op *whole_extent; // the tensor's, where `extent` is the end of a segment; else NULL
    bool is_clipped; // by a window, so only the elements inside that must lie in the piece
    bool is_moved;   // by a window, whose start has shown the start-plus-offset form

    const struct node *subscript;    // or NULL, while it has none
    const struct location *location; // of the subscript
    struct value index;              // or the start of a section; void for `[:]`
    struct ir_op *count;             // of a section
};

// Memory with the subscripts given so far. Nothing is checked or touched until it is accessed.
struct place {
    const char *name;
    enum parameter_kind kind; // const, mut or atomic
    tg_dtype dtype;
    struct ir_access access;
    struct ir_op *base, *offset; // tiles, for a place of rank 0 behind a tile of pointers
    bool is_read_only;           // a helper took it as `const`
    int rank;
    struct place_axis axes[TG_MAX_RANK];
};

struct frame {
    const struct function *function;
    struct value *values; // by slot
    const struct location *caller;
    const struct instance *instance; // see struct location
};

struct lowering {
    struct arena *arena;
    struct ir_function *f;
    const struct module *module;
    struct frame frame;
    struct table constants;    // the module's that were needed so far, by slot
    struct value *variables;   // the module's, by slot
    struct ir_op *mask;        // of the `where`s around; or NULL
    const struct node *padded; // the subscript that `pad` is being given
    int chain;                 // of the token in force; or 0
    bool is_unchecked, in_subscript;
    bool has_open_grid;    // the launch gives the grid, of any rank
    bool has_guesses;      // for generics, whose values a message must not show
    bool failed_assertion; // a static_assert is what stopped it
    int depth, loops_with_jumps;
    int unreached;      // sides of `?:` around that are lowered only for their type
    int run_time_reads; // counts the uses of names whose values are not compile-time ones
    long steps;
    bool wants_warnings;
    int warning_count;
    const char **warnings;
};

struct call {
    const struct node *node;
    const struct builtin *builtin;
    int generic_count, count;
    struct value *generics, *arguments; // places are still unread
    const struct target **locals;       // by argument: the local that a `mut` is given; or NULL
};

// An expression that may be assigned: a variable, or a part of its parent.
struct target {
    const struct node *node;
    struct value value;                // what it holds; or the place, if it is memory
    const struct target *parent;       // of a member, or of a subscript of a tile
    const struct selection *selection; // of the latter
};

// lower_value.c: errors, conversions and the kinds of value.

_Noreturn void lower_error(const struct lowering *l, const struct node *node, const char *fix,
                           const char *format, ...) PRINTF_LIKE(4, 5);
const struct location *lower_location(const struct lowering *l, const struct location *location);
const char *node_text(const struct lowering *l, const struct node *node);
const char *tile_text(const struct lowering *l, struct ir_type type);

struct value data_value(struct ir_op *op);
struct value read_value(struct lowering *l, struct value value);  // a place's contents; data as is
struct value read_object(struct lowering *l, struct value value); // the same, or a struct
struct value read_number_value(struct lowering *l, struct value value); // the same, but no pointer
struct value bound_value(struct lowering *l, struct value value);       // keeps a sub-view unread
struct ir_op *truth_of(struct lowering *l, struct value value);         // bools of any shape
struct ir_op *scalar_of(struct lowering *l, struct value value);
struct ir_op *integer_of(struct lowering *l, struct value value); // of any shape; i32 or wider
int32_t constant_of(struct lowering *l, struct value value, const char *what);
int32_t extent_of(struct lowering *l, struct value value); // a constant of 1 or more
tg_dtype type_of(struct lowering *l, struct value value);
int axis_of(struct lowering *l, struct value value, int rank);

void require_tile_size(const struct lowering *l, const struct node *node, struct ir_type type);
struct ir_type common_shape(const struct lowering *l, const struct node *node, struct ir_type a,
                            struct ir_type b);
struct value common_type(struct value a, struct value b); // a type, and whether it is literal
tg_dtype working_type(tg_dtype dtype);                    // what its arithmetic is done in
struct ir_op *convert_implicitly(struct lowering *l, struct value value, tg_dtype dtype);
struct ir_op *fit_shape(struct lowering *l, const struct node *node, struct ir_op *op,
                        struct ir_type shape);

// Adds a check, and gives its condition. `message` may hold CHECK_FIRST and CHECK_SECOND.
struct ir_op *lower_check(struct lowering *l, const struct location *at, enum check_kind kind,
                          struct ir_op *condition, struct ir_op *first, struct ir_op *second,
                          const char *message);

// warnings.c: what is defined, but almost surely a mistake.

// Whether an op on integers, or a reduction by it, is done in fewer than 32 bits and may wrap.
bool may_wrap(enum ir_opcode opcode, struct ir_op *a, struct ir_op *b, tg_dtype dtype);
void warn_if_widened(struct lowering *l, struct value value, tg_dtype dtype);
void warn_if_padding_counts(struct lowering *l, const struct node *node,
                            const struct ir_op *indices, const struct ir_op *values);

// lower_expression.c, lower_operator.c, lower_declaration.c and lower_assignment.c

// Around each node: moves the position to it, and keeps to the limits. Gives the outer position.
const struct location *lower_enter(struct lowering *l, const struct node *node);
void lower_leave(struct lowering *l, const struct location *outer);

// Counts the work of reading or copying a text against the limit on inlining. Gives the text.
const char *lower_charge_text(struct lowering *l, const char *text);

struct value lower_constant(struct lowering *l, const struct symbol *symbol);

struct value lower_expression(struct lowering *l, const struct node *node);
struct value lower_number(struct lowering *l, const struct node *node);
struct value lower_operator(struct lowering *l, const struct node *node, struct value a,
                            struct value b);
struct value lower_unary(struct lowering *l, const struct node *node);
struct value lower_elementwise(struct lowering *l, const struct node *node, enum ir_opcode opcode,
                               int count, const struct value *operands);
struct value lower_cast(struct lowering *l, struct value type, struct value value);
struct value lower_assignment(struct lowering *l, const struct node *node);
struct value lower_declaration(struct lowering *l,
                               const struct node *node); // gives its first value
struct value convert_like(struct lowering *l, struct value value, struct value model);
struct value lower_compound(struct lowering *l, const struct node *node);
struct value subscript_value(struct lowering *l, const struct node *node, struct value base);
struct target *lower_target(struct lowering *l, const struct node *node);
struct value assign_target(struct lowering *l, const struct target *target, struct value value);

// lower_struct.c. The parts of a struct are its members, and the one part of data is itself.

int part_count(struct value value);
struct value part_of(struct value value, int index);
struct value *own_parts(struct lowering *l, struct value *value); // to be changed in place
struct ir_type shape_of(struct value value);
struct value broadcast_parts(struct lowering *l, struct value value, struct ir_type shape);
struct value lower_struct_type(struct lowering *l, const struct node *node);
int member_of(struct lowering *l, const struct node *node, struct value value);
void require_same_struct(struct lowering *l, const struct node *node, struct value a,
                         struct value b);

// A zero of a type, in a shape.
struct value zero_of(struct lowering *l, struct value type, struct ir_type shape);

// selection.c: subscripts of tiles, and of tiles of structs.

const struct selection *select_in_tile(struct lowering *l, const struct node *subscripts,
                                       struct value tile);
const struct ir_op *selection_indices(const struct selection *selection); // a tile of them, or NULL
struct value read_selection(struct lowering *l, const struct selection *selection,
                            struct value tile);

// The tile with `value`, which has the selection's type and shape, put in or added.
struct value write_selection(struct lowering *l, const struct selection *selection,
                             struct value tile, struct value value, enum ir_put kind);

// lower_flow.c, lower_statement.c and lower_loop.c

// Lowers side 0 where the scalar condition is true and side 1 where it is not, and merges the
// variables that `node` assigns. Gives the merger of the sides' values.
typedef struct value lower_side(struct lowering *l, int side, const void *context);
struct value lower_branch(struct lowering *l, const struct node *node, struct ir_op *condition,
                          lower_side *side, const void *context);
int assigned_slots(const struct lowering *l, const struct node *node, int first_inner, int **slots);
struct value common_model(struct lowering *l, const struct node *node, struct value a,
                          struct value b);
struct value convert_to_model(struct lowering *l, struct value value, struct value model);
struct value select_values(struct lowering *l, struct ir_op *condition, struct value a,
                           struct value b);
void set_flag(struct lowering *l, int slot, bool value);
void lower_statement(struct lowering *l, const struct node *node);
struct ir_op *lower_condition(struct lowering *l,
                              const struct node *node); // a scalar; true if NULL
void lower_loop(struct lowering *l, const struct node *node);
void lower_unrolled(struct lowering *l, const struct node *node);
void lower_switch(struct lowering *l, const struct node *node);
void lower_case(struct lowering *l, const struct node *node);

// In the side of a branch where no jump was taken.
void clear_jumps(struct lowering *l);

// lower_call.c and lower_kernel.c

// Records in the current frame the generics that have values by now.
void frame_name_instance(struct lowering *l);
struct frame frame_new(struct lowering *l, const struct function *function,
                       const struct location *caller);
struct value lower_generic(struct lowering *l, const struct formal_generic *generic,
                           struct value value);
int value_lengths(struct lowering *l, struct value value, struct ir_op **lengths);
struct value inline_call(struct lowering *l, const struct function *function,
                         const struct call *call);
struct value lower_call(struct lowering *l, const struct node *node);
void lowering_start(struct lowering *l, struct arena *arena, const struct module *module,
                    const struct function *function, const struct location *location);
struct ir_op *program_id(struct lowering *l, int axis);
struct ir_op *program_count(struct lowering *l, int axis);
void lower_generics(struct lowering *l, const struct kernel *kernel, const int64_t *generics);
void lower_kernel(struct lowering *l, const struct kernel *kernel, const struct variant *variant);

// lower_elements.c: code that is written for one element, and run on whole tiles.

// Begins a region that joins no other. Each `element_of` adds a scalar argument for each part.
struct ir_op *begin_elements(struct lowering *l);
struct value element_of(struct lowering *l, struct ir_op *elements, struct value value);
void end_elements(struct lowering *l, struct ir_op *elements, struct value result);

// Runs the region on the parts of `arguments`, which broadcast to `shape`. Gives `result` again,
// of that shape.
struct value run_elements(struct lowering *l, const struct ir_op *elements, struct value result,
                          struct ir_type shape, int count, const struct value *arguments);

// Calls a helper, for each element if a parameter that is a scalar is given a tile.
struct value call_helper(struct lowering *l, const struct function *function,
                         const struct call *call);

// place.c, address.c and access.c

struct value place_value(struct lowering *l, const struct place *place);
struct value lower_index(struct lowering *l, const struct node *node);
struct value subscript_place(struct lowering *l, const struct node *node,
                             const struct place *place);
struct value pointer_place(struct lowering *l, struct value pointer, const struct node *subscript);
struct value address_of(struct lowering *l, struct value value);

struct ir_op *read_place(struct lowering *l, struct value target, const struct value *padding,
                         const struct ir_access *atomic);
void write_place(struct lowering *l, struct value target, struct value value,
                 const struct ir_access *atomic);
struct ir_op *update_place(struct lowering *l, struct value target, enum ir_atomic kind,
                           struct ir_op *value, struct ir_op *expected,
                           const struct ir_access *atomic);
struct ir_op *mask_for(struct lowering *l, const struct node *node, struct ir_type shape);

#endif
