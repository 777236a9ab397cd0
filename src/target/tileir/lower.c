// Lowers a prepared function to a Tile IR entry: its parameters, and the ops that have regions.
#include "target/tileir/lower.h"

#include <string.h>

static void lower_region(struct lowering *l, const struct ir_region *region);

static int locate(struct lowering *l, const struct location *location)
{
    int caller = location_caller(location) ? locate(l, location_caller(location)) : 0;
    return tg_tileir_locate(l->b, location->source->name, (int)location->line,
                            (int)location->column, caller);
}

// The types of what an if or a loop hands on: a loop's flag or counter, if `first` is not NULL;
// then its results; then its tokens.
static int64_t *passed_types(struct lowering *l, const struct ir_op *op,
                             const struct ir_type *first, const struct crossing *crossing)
{
    int64_t *types = ARENA_NEW(l->arena, int64_t, 1 + op->result_count + crossing->count);
    int count = 0;
    if (first)
        types[count++] = type_tile(l, *first);
    for (int i = 0; i < op->result_count; i++)
        types[count++] = type_tile(l, op->results[i]->type);
    for (int i = 0; i < crossing->count; i++)
        types[count++] = tg_tileir_token(l->b);
    return types;
}

// The values of `ops`, then the crossing's present tokens, with room for one more.
static int64_t *passed_values(struct lowering *l, int count, struct ir_op *const *ops,
                              const struct crossing *crossing)
{
    int64_t *values = ARENA_NEW(l->arena, int64_t, 1 + count + crossing->count);
    for (int i = 0; i < count; i++)
        values[i] = value_of(l, ops[i]);
    crossing_collect(l, crossing, values + count);
    return values;
}

// Takes consecutive values, from `first` on, as `ops` and then the crossing's tokens.
static void receive(struct lowering *l, int first, int count, struct ir_op *const *ops,
                    const struct crossing *crossing)
{
    for (int i = 0; i < count; i++)
        l->values[ops[i]->id] = first + i;
    crossing_resume(l, crossing, first + count);
}

// Lowers a region that was entered, ends it with its yields from `first_yield` on, and leaves it.
static void lower_body(struct lowering *l, const struct ir_region *region, const char *ending,
                       int first_yield, const struct crossing *crossing)
{
    lower_region(l, region);
    locate(l, region->owner->location);
    int count = region->yield_count - first_yield;
    int64_t *values =
        passed_values(l, count, count ? region->yields + first_yield : NULL, crossing);
    WRITE_OP(l, ending, LIST("operands", count + crossing->count, values));
    tg_tileir_leave(l->b);
}

static void lower_if(struct lowering *l, const struct ir_op *op)
{
    struct crossing crossing = crossing_find(l, op);
    int count = op->result_count + crossing.count;
    int condition = value_of(l, op->operands[0]);
    int results = WRITE_OP(l, "if", LIST("results", count, passed_types(l, op, NULL, &crossing)),
                           OPERANDS(condition));
    for (int i = 0; i < 2; i++) {
        tg_tileir_enter(l->b, NULL, 0);
        crossing_restore(l, &crossing);
        lower_body(l, op->regions[i], "yield", 0, &crossing);
    }
    receive(l, results, op->result_count, op->results, &crossing);
}

static void lower_for(struct lowering *l, const struct ir_op *op)
{
    const struct ir_region *body = op->regions[0];
    struct crossing crossing = crossing_find(l, op);
    int count = op->result_count + crossing.count;
    int64_t *types = passed_types(l, op, &body->arguments[0]->type, &crossing);
    int64_t *operands = passed_values(l, op->operand_count, op->operands, &crossing);
    int results = WRITE_OP(l, "for", LIST("results", count, types + 1),
                           LIST("operands", op->operand_count + crossing.count, operands));
    int first = tg_tileir_enter(l->b, types, 1 + count);
    receive(l, first, body->argument_count, body->arguments, &crossing);
    lower_body(l, body, "continue", 1, &crossing);
    receive(l, results, op->result_count, op->results, &crossing);
}

// Leaves the loop with its own arguments, unless the first of them says to go on.
static void write_loop_test(struct lowering *l, int first_argument, int count)
{
    int64_t *arguments = ARENA_NEW(l->arena, int64_t, count);
    for (int i = 0; i < count; i++)
        arguments[i] = first_argument + i;
    WRITE_OP(l, "if", OPERANDS(first_argument));
    for (int leaves = 0; leaves < 2; leaves++) {
        tg_tileir_enter(l->b, NULL, 0);
        WRITE_OP(l, leaves ? "break" : "yield", LIST("operands", leaves ? count : 0, arguments));
        tg_tileir_leave(l->b);
    }
}

// The assembler is reported to mix up values that a `break` takes from the middle of a loop. So
// whether to go on is carried too, and tested at the top, as in a plain while loop.
static void lower_loop(struct lowering *l, const struct ir_op *op)
{
    const struct ir_region *body = op->regions[0];
    struct ir_type flag = ir_scalar(TG_BOOL);
    struct crossing crossing = crossing_find(l, op);
    int count = 1 + op->result_count + crossing.count;
    int64_t *types = passed_types(l, op, &flag, &crossing);
    int64_t *initial = passed_values(l, op->operand_count, op->operands, &crossing);
    memmove(initial + 1, initial, (size_t)(count - 1) * sizeof *initial);
    initial[0] = write_constant(l, flag, 1);
    int results =
        WRITE_OP(l, "loop", LIST("results", count, types), LIST("operands", count, initial));
    int first = tg_tileir_enter(l->b, types, count);
    write_loop_test(l, first, count);
    receive(l, first + 1, body->argument_count, body->arguments, &crossing);
    lower_body(l, body, "continue", 0, &crossing);
    receive(l, results + 1, op->result_count, op->results, &crossing);
}

static struct ir_type without_axis(struct ir_type type, int axis)
{
    for (type.rank--; axis < type.rank; axis++)
        type.shape[axis] = type.shape[axis + 1];
    type.shape[type.rank] = 0;
    return type;
}

static int lower_reduce_or_scan(struct lowering *l, const struct ir_op *op)
{
    const struct ir_region *body = op->regions[0];
    int axis = op->attributes.index;
    int operand = value_of(l, op->operands[0]);
    bool is_scan = op->opcode == IR_SCAN;
    int type = type_tile(l, is_scan ? op->type : without_axis(op->type, axis));
    int result = WRITE_OP(l, is_scan ? "scan" : "reduce", RESULTS(type), NUMBERS("dim", axis),
                          NUMBERS("identities", (int64_t)op->attributes.bits), OPERANDS(operand));
    int scalar = type_tile(l, ir_scalar(op->type.dtype));
    int first = tg_tileir_enter(l->b, (int64_t[]){scalar, scalar}, 2);
    l->values[body->arguments[0]->id] = first;
    l->values[body->arguments[1]->id] = first + 1;
    lower_body(l, body, "yield", 0, &(struct crossing){0});
    return is_scan ? result : write_reshape(l, result, op->type);
}

// Each parameter is declared as an integer of its size, which is all that a launch knows of it.
static struct ir_type parameter_type(tg_dtype dtype)
{
    return ir_scalar(dtype_integer(8 * dtype_size(dtype), false));
}

static int lower_parameter(struct lowering *l, const struct ir_op *op)
{
    const struct plan *plan = l->function->plan;
    int position = 0;
    while (position < plan->slot_count && plan->slots[position].slot != op->attributes.index)
        position++;
    if (position == plan->slot_count)
        arena_fail(l->arena, TG_INTERNAL_ERROR, "slot %d is not in the plan", op->attributes.index);

    tg_dtype dtype = op->type.dtype;
    int value = l->parameters[position];
    if (dtype == TG_BOOL)
        return write_convert(l, value, parameter_type(dtype), dtype);
    if (dtype_is_float(dtype))
        return write_bitcast(l, value, parameter_type(dtype), dtype);
    return write_facts(l, value, dtype, op->facts);
}

static void lower_op(struct lowering *l, const struct ir_op *op)
{
    switch (op->opcode) {
    case IR_CONSTANT: // these two are written where they are used
    case IR_VIEW:
    case IR_ASSUME:
        break;
    case IR_IF:
        lower_if(l, op);
        break;
    case IR_FOR:
        lower_for(l, op);
        break;
    case IR_LOOP:
        lower_loop(l, op);
        break;
    case IR_REDUCE:
    case IR_SCAN:
        l->values[op->id] = lower_reduce_or_scan(l, op);
        break;
    case IR_PARAMETER:
        l->values[op->id] = lower_parameter(l, op);
        break;
    default:
        l->values[op->id] = ir_form_of(op) < IR_FORM_READ ? lower_pure(l, op) : lower_access(l, op);
    }
}

static void lower_region(struct lowering *l, const struct ir_region *region)
{
    IR_EACH_OP (op, region) {
        locate(l, op->location);
        lower_op(l, op);
    }
}

struct emission {
    struct lowering l;
    struct buffer *code;
};

static void lower_entry(struct arena *arena, void *context)
{
    struct emission *job = context;
    struct lowering *l = &job->l;
    const struct ir_function *f = l->function;
    l->values = ARENA_NEW(arena, int, f->op_count + 1);
    l->parameters = ARENA_NEW(arena, int, f->plan->slot_count + 1);
    for (int i = 0; i < f->plan->slot_count; i++)
        l->parameters[i] =
            tg_tileir_parameter(l->b, type_tile(l, parameter_type(f->plan->slots[i].dtype)));
    tokens_begin(l);
    lower_region(l, f->body);
    locate(l, f->location);
    WRITE_OP(l, "return", NO_FIELD);

    const void *bytes;
    size_t size;
    tg_status status = tg_tileir_bytecode(l->b, &bytes, &size);
    if (status != TG_OK)
        arena_fail(arena, status == TG_INVALID ? TG_INTERNAL_ERROR : status,
                   "cannot write Tile IR: %s", tg_tileir_error(l->b));
    buffer_append(job->code, bytes, size);
}

void tileir_emit(const struct toolchain *toolchain, struct ir_function *function,
                 struct buffer *code)
{
    struct arena *arena = function->arena;
    tileir_choose_hints(toolchain, function);
    const struct ir_function *f = tileir_expand(toolchain, function);
    tg_tileir_options options = {
        .name = arena_format(arena, IMAGE_ENTRY_PREFIX "%s", f->name),
        .architecture = toolchain->architecture,
        .version = toolchain->format_version,
        .file = f->location->source->name,
        .line = (int)f->location->line,
        .column = (int)f->location->column,
        .num_cta_in_cga = f->plan->hints[HINT_CLUSTER],
        .num_worker_warps_per_cta = f->plan->hints[HINT_WARPS],
        .occupancy = f->plan->hints[HINT_OCCUPANCY],
    };
    struct emission job = {
        {arena, .toolchain = toolchain, .function = f, .wants_tma = tileir_wants_tma(f)}, code};
    job.l.b = tg_tileir_create(&options);
    tg_status status = arena_try(arena, lower_entry, &job);
    tg_tileir_destroy(job.l.b);
    if (status != TG_OK)
        arena_unwind(arena, status);
}
