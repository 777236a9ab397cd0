// Lowers a prepared function to a Tile IR entry: its parameters, and the ops that have regions.
#include "target/tileir/lower.h"

#include "base/memory.h"

static void lower_region(struct lowering *l, const struct ir_region *region);

// The types of what an if or a loop hands on: a loop's flag or counter, if `first` is not NULL;
// then its results; then its tokens.
static int *passed_types(struct lowering *l, const struct ir_op *op, const struct ir_type *first,
                         const struct crossing *crossing)
{
    int *types = ARENA_NEW(l->b->arena, int, 1 + op->result_count + crossing->count);
    int count = 0;
    if (first)
        types[count++] = type_tile(l->b, *first);
    for (int i = 0; i < op->result_count; i++)
        types[count++] = type_tile(l->b, op->results[i]->type);
    for (int i = 0; i < crossing->count; i++)
        types[count++] = type_token(l->b);
    return types;
}

// The values of `ops`, then the crossing's present tokens.
static int *passed_values(struct lowering *l, int count, struct ir_op *const *ops,
                          const struct crossing *crossing)
{
    int *values = ARENA_NEW(l->b->arena, int, 1 + count + crossing->count);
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

// Lowers a region, and ends it with its yields from `first_yield` on.
static void lower_body(struct lowering *l, const struct ir_region *region, enum tile_opcode ending,
                       int first_yield, const struct crossing *crossing)
{
    lower_region(l, region);
    bytecode_locate(l->b, region->owner->location);
    int count = region->yield_count - first_yield;
    int *values = passed_values(l, count, count ? region->yields + first_yield : NULL, crossing);
    bytecode_terminator(l->b, ending, count + crossing->count, values);
}

static void lower_if(struct lowering *l, const struct ir_op *op)
{
    struct bytecode *b = l->b;
    struct crossing crossing = crossing_find(l, op);
    int count = op->result_count + crossing.count;
    int condition = value_of(l, op->operands[0]);
    PUT(&b->block.code, TILE_IF);
    put_list(&b->block.code, count, passed_types(l, op, NULL, &crossing));
    PUT(&b->block.code, condition);
    bytecode_regions(b, 2);
    for (int i = 0; i < 2; i++) {
        struct block outer;
        bytecode_enter(b, 0, NULL, &outer);
        crossing_restore(l, &crossing);
        lower_body(l, op->regions[i], TILE_YIELD, 0, &crossing);
        bytecode_leave(b, &outer);
    }
    receive(l, bytecode_results(b, count), op->result_count, op->results, &crossing);
}

static void lower_for(struct lowering *l, const struct ir_op *op)
{
    struct bytecode *b = l->b;
    const struct ir_region *body = op->regions[0];
    const struct ir_op *counter = body->arguments[0];
    struct crossing crossing = crossing_find(l, op);
    int count = op->result_count + crossing.count;
    int *types = passed_types(l, op, &counter->type, &crossing);
    int *operands = passed_values(l, op->operand_count, op->operands, &crossing);
    PUT(&b->block.code, TILE_FOR);
    put_list(&b->block.code, count, types + 1);
    PUT(&b->block.code, 0); // the counter is signed
    put_list(&b->block.code, op->operand_count + crossing.count, operands);
    bytecode_regions(b, 1);

    struct block outer;
    int first = bytecode_enter(b, 1 + count, types, &outer);
    receive(l, first, body->argument_count, body->arguments, &crossing);
    lower_body(l, body, TILE_CONTINUE, 1, &crossing);
    bytecode_leave(b, &outer);
    receive(l, bytecode_results(b, count), op->result_count, op->results, &crossing);
}

// Leaves the loop with its own arguments, unless the first of them says to go on.
static void write_loop_test(struct bytecode *b, int first_argument, int count)
{
    int *arguments = ARENA_NEW(b->arena, int, count);
    for (int i = 0; i < count; i++)
        arguments[i] = first_argument + i;
    struct block outer;
    PUT(&b->block.code, TILE_IF, 0, first_argument);
    bytecode_regions(b, 2);
    bytecode_enter(b, 0, NULL, &outer);
    bytecode_terminator(b, TILE_YIELD, 0, NULL);
    bytecode_leave(b, &outer);
    bytecode_enter(b, 0, NULL, &outer);
    bytecode_terminator(b, TILE_BREAK, count, arguments);
    bytecode_leave(b, &outer);
}

// The assembler is reported to mix up values that a `break` takes from the middle of a loop. So
// whether to go on is carried too, and tested at the top, as in a plain while loop.
static void lower_loop(struct lowering *l, const struct ir_op *op)
{
    struct bytecode *b = l->b;
    const struct ir_region *body = op->regions[0];
    struct ir_type flag = ir_scalar(TG_BOOL);
    struct crossing crossing = crossing_find(l, op);
    int count = 1 + op->result_count + crossing.count;
    int *types = passed_types(l, op, &flag, &crossing);
    int *initial = passed_values(l, op->operand_count, op->operands, &crossing);
    int go_on = write_constant(l, flag, 1);
    PUT(&b->block.code, TILE_LOOP);
    put_list(&b->block.code, count, types);
    PUT(&b->block.code, count, go_on);
    for (int i = 0; i < count - 1; i++)
        PUT(&b->block.code, initial[i]);
    bytecode_regions(b, 1);

    struct block outer;
    int first = bytecode_enter(b, count, types, &outer);
    write_loop_test(b, first, count);
    receive(l, first + 1, body->argument_count, body->arguments, &crossing);
    lower_body(l, body, TILE_CONTINUE, 0, &crossing);
    bytecode_leave(b, &outer);
    receive(l, bytecode_results(b, count) + 1, op->result_count, op->results, &crossing);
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
    struct bytecode *b = l->b;
    const struct ir_region *body = op->regions[0];
    int axis = op->attributes.index;
    int operand = value_of(l, op->operands[0]);
    bool is_scan = op->opcode == IR_SCAN;
    if (is_scan)
        PUT(&b->block.code, TILE_SCAN, 1, type_tile(b, op->type), axis, false);
    else
        PUT(&b->block.code, TILE_REDUCE, 1, type_tile(b, without_axis(op->type, axis)), axis);
    PUT(&b->block.code, 1);
    bytecode_put_scalar(b, op->type.dtype, op->attributes.bits);
    put_list(&b->block.code, 1, &operand);
    bytecode_regions(b, 1);

    struct block outer;
    int scalar = type_tile(b, ir_scalar(op->type.dtype));
    int first = bytecode_enter(b, 2, (int[]){scalar, scalar}, &outer);
    l->values[body->arguments[0]->id] = first;
    l->values[body->arguments[1]->id] = first + 1;
    lower_body(l, body, TILE_YIELD, 0, &(struct crossing){0});
    bytecode_leave(b, &outer);
    int result = bytecode_results(b, 1);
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
        arena_fail(l->b->arena, TG_INTERNAL_ERROR, "slot %d is not in the plan",
                   op->attributes.index);

    tg_dtype dtype = op->type.dtype;
    if (dtype == TG_BOOL)
        return write_convert(l, position, parameter_type(dtype), dtype);
    if (dtype_is_float(dtype))
        return write_bitcast(l, position, parameter_type(dtype), dtype);
    return write_facts(l, position, dtype, op->facts);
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
        bytecode_locate(l->b, op->location);
        lower_op(l, op);
    }
}

static void finish_entry(struct lowering *l, struct buffer *code)
{
    struct bytecode *b = l->b;
    const struct plan *plan = l->function->plan;
    int *types = ARENA_NEW(b->arena, int, plan->slot_count + 1);
    for (int i = 0; i < plan->slot_count; i++)
        types[i] = type_tile(b, parameter_type(plan->slots[i].dtype));

    const struct bytecode_hint hints[] = {
        {"num_cta_in_cga", plan->hints[HINT_CLUSTER], false},
        {"num_worker_warps_per_cta", plan->hints[HINT_WARPS], false},
        {"occupancy", plan->hints[HINT_OCCUPANCY], false},
    };
    struct buffer encoded = {.arena = b->arena};
    bytecode_put_hints(b, &encoded, l->toolchain->architecture, COUNT_OF(hints), hints);
    bytecode_finish(b, types, plan->slot_count, &encoded, code);
}

void tileir_emit(const struct toolchain *toolchain, struct ir_function *function,
                 struct buffer *code)
{
    struct arena *arena = function->arena;
    tileir_choose_hints(toolchain, function);
    const struct ir_function *f = tileir_expand(toolchain, function);

    struct bytecode b;
    const char *name = arena_format(arena, IMAGE_ENTRY_PREFIX "%s", f->name);
    bytecode_begin(&b, arena, toolchain->format_version, name, f->location, f->plan->slot_count);
    struct lowering l = {
        .b = &b,
        .toolchain = toolchain,
        .function = f,
        .wants_tma = tileir_wants_tma(f),
        .values = ARENA_NEW(arena, int, f->op_count + 1),
    };
    tokens_begin(&l);
    lower_region(&l, f->body);
    bytecode_locate(&b, f->location);
    bytecode_terminator(&b, TILE_RETURN, 0, NULL);
    finish_entry(&l, code);
}
