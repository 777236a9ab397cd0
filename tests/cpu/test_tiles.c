// Random programs of shape ops, arithmetic, reductions and control flow, against a model
// that shares no storage. They exercise strides, reuse of scratch and updates in place.
#include "harness.h"

enum { POOL = 6, CARRIED = 3, PROGRAMS = 400 };

// The model: every op's lanes, dense, as bits.
struct model {
    struct harness *h;
    uint64_t **lanes; // by op id
};

static void place_of(struct ir_type type, int64_t lane, int32_t *place)
{
    for (int axis = type.rank - 1; axis >= 0; lane /= type.shape[axis--])
        place[axis] = (int32_t)(lane % type.shape[axis]);
}

static uint64_t lane_at(const struct model *m, const struct ir_op *op, const int32_t *place)
{
    int64_t lane = 0;
    for (int axis = 0; axis < op->type.rank; axis++)
        lane = lane * op->type.shape[axis] + place[axis] % op->type.shape[axis];
    return m->lanes[op->id][lane];
}

static void model_region(struct model *m, const struct ir_region *region);

static uint64_t model_combination(struct model *m, const struct ir_op *op, int32_t *place)
{
    const struct ir_region *region = op->regions[0];
    int axis = op->attributes.index;
    int32_t count = op->opcode == IR_SCAN ? place[axis] + 1 : op->operands[0]->type.shape[axis];
    uint64_t total = 0, next;
    m->lanes[region->arguments[0]->id] = &total;
    m->lanes[region->arguments[1]->id] = &next;
    for (place[axis] = 0; place[axis] < count; place[axis]++) {
        next = lane_at(m, op->operands[0], place);
        model_region(m, region);
        total = place[axis] == 0 ? next : *m->lanes[region->yields[0]->id];
    }
    return total;
}

static uint64_t model_lane(struct model *m, const struct ir_op *op, int64_t lane)
{
    int32_t place[TG_MAX_RANK] = {0}, moved[TG_MAX_RANK] = {0};
    int axis = op->attributes.index;
    uint64_t operands[3] = {0};
    place_of(op->type, lane, place);
    switch (op->opcode) {
    case IR_CONSTANT:
        return op->attributes.bits;
    case IR_PARAMETER:
        return m->h->frame[op->attributes.index];
    case IR_IOTA:
        return (uint64_t)lane;
    case IR_RESHAPE:
        return m->lanes[op->operands[0]->id][lane];
    case IR_BROADCAST:
        return lane_at(m, op->operands[0], place);
    case IR_PERMUTE:
        for (int k = 0; k < op->type.rank; k++)
            moved[op->attributes.axes[k]] = place[k];
        return lane_at(m, op->operands[0], moved);
    case IR_SLICE:
        for (int k = 0; k < op->type.rank; k++)
            place[k] += op->attributes.axes[k];
        return lane_at(m, op->operands[0], place);
    case IR_CONCAT:
        if (place[axis] < op->operands[0]->type.shape[axis])
            return lane_at(m, op->operands[0], place);
        place[axis] -= op->operands[0]->type.shape[axis];
        return lane_at(m, op->operands[1], place);
    case IR_REDUCE:
    case IR_SCAN:
        return model_combination(m, op, place);
    default:
        for (int k = 0; k < op->operand_count; k++)
            operands[k] = m->lanes[op->operands[k]->id][lane];
        return ir_evaluate(op->opcode, op->operands[0]->type.dtype, op->type.dtype, operands);
    }
}

static uint64_t *copy_lanes(struct model *m, const struct ir_op *op)
{
    return arena_copy(m->h->arena, m->lanes[op->id], (size_t)ir_element_count(op->type),
                      sizeof(uint64_t));
}

static void model_for(struct model *m, const struct ir_op *op)
{
    const struct ir_region *body = op->regions[0];
    for (int k = 0; k < op->result_count; k++)
        m->lanes[op->results[k]->id] = copy_lanes(m, op->operands[3 + k]);
    for (uint64_t turn = 0; turn < *m->lanes[op->operands[1]->id]; turn++) {
        m->lanes[body->arguments[0]->id] = &turn;
        for (int k = 0; k < op->result_count; k++)
            m->lanes[body->arguments[1 + k]->id] = m->lanes[op->results[k]->id];
        model_region(m, body);
        for (int k = 0; k < op->result_count; k++)
            m->lanes[op->results[k]->id] = copy_lanes(m, body->yields[1 + k]);
        if (!*m->lanes[body->yields[0]->id])
            break;
    }
}

static void model_region(struct model *m, const struct ir_region *region)
{
    IR_EACH_OP (op, region) {
        if (op->opcode == IR_FOR) {
            model_for(m, op);
        } else if (op->opcode == IR_IF) {
            const struct ir_region *taken = op->regions[!*m->lanes[op->operands[0]->id]];
            model_region(m, taken);
            for (int k = 0; k < op->result_count; k++)
                m->lanes[op->results[k]->id] = copy_lanes(m, taken->yields[k]);
        } else {
            if (!m->lanes[op->id])
                m->lanes[op->id] =
                    ARENA_NEW(m->h->arena, uint64_t, (size_t)ir_element_count(op->type));
            for (int64_t lane = 0, count = ir_element_count(op->type); lane < count; lane++)
                m->lanes[op->id][lane] = model_lane(m, op, lane);
        }
    }
}

// The generator keeps a pool of i32 tiles of one shape, of rank 3.
struct generator {
    struct harness *h;
    struct ir_function *f;
    uint64_t seed;
    struct ir_type type;
    struct ir_op *pool[POOL];
};

static int below(struct generator *g, int limit)
{
    return (int)(next_random(&g->seed) % (uint64_t)limit);
}

static struct ir_op *any_tile(struct generator *g)
{
    return g->pool[below(g, POOL)];
}

static struct ir_op *any_condition(struct generator *g)
{
    struct ir_op *lane = any_tile(g);
    for (int axis = 0; axis < 3; axis++)
        lane = ir_slice(g->f, lane, axis, below(g, g->type.shape[axis]), 1);
    return ir_binary_with(g->f, IR_LT, ir_reshape(g->f, lane, ir_scalar(TG_I32)), 1 << 29);
}

// The last lane that is not even: associative, but not commutative.
static struct ir_op *last_odd(struct generator *g, enum ir_opcode opcode, struct ir_op *a, int axis)
{
    struct ir_op *op = ir_begin_combine(g->f, opcode, a, axis, 0);
    struct ir_op **arguments = op->regions[0]->arguments;
    struct ir_op *odd =
        ir_binary_with(g->f, IR_NE, ir_binary_with(g->f, IR_AND, arguments[1], 1), 0);
    ir_yield(g->f, op->regions[0], ir_select(g->f, odd, arguments[1], arguments[0]));
    ir_end(g->f, op);
    return op;
}

static struct ir_op *any_op(struct generator *g)
{
    static const enum ir_opcode opcodes[] = {IR_ADD, IR_XOR, IR_MAX, IR_SUB, IR_MUL};
    static const int32_t orders[][3] = {{0, 2, 1}, {1, 0, 2}, {2, 1, 0}, {1, 2, 0}};
    struct ir_function *f = g->f;
    struct ir_op *a = any_tile(g), *b = any_tile(g);
    int axis = below(g, 3), extent = g->type.shape[axis], cut = below(g, extent);
    enum ir_opcode across = below(g, 2) ? IR_REDUCE : IR_SCAN;
    switch (below(g, 12)) {
    case 0:
        return ir_reshape(f, ir_permute(f, a, orders[below(g, COUNT_OF(orders))]), g->type);
    case 1:
        return ir_slice(f, a, axis, cut, 1);
    case 2:
        return ir_slice(f, ir_concat(f, a, b, axis), axis, cut, extent);
    case 3:
        return ir_combine(f, across, a, axis, opcodes[below(g, 3)]);
    case 4:
        return last_odd(g, across, a, axis);
    case 5:
        return ir_select(f, ir_binary(f, IR_LT, a, b), any_tile(g), a);
    case 6:
        return ir_convert(f, ir_convert(f, a, below(g, 2) ? TG_I16 : TG_F64), TG_I32);
    case 7:
        return ir_binary(f, IR_ADD, a, ir_element_index(f, g->type, axis));
    default:
        return ir_binary(f, opcodes[below(g, COUNT_OF(opcodes))], a, b);
    }
}

static void generate(struct generator *g, int depth);

static void generate_control(struct generator *g, int depth, bool loops)
{
    struct ir_function *f = g->f;
    struct ir_op *outer[POOL];
    memcpy(outer, g->pool, sizeof outer);
    struct ir_op *op = loops
                           ? ir_begin_for(f, ir_integer(f, TG_I32, 0),
                                          int_argument(g->h, below(g, 4)), ir_integer(f, TG_I32, 1))
                           : ir_begin_if(f, any_condition(g));
    for (int k = 0; loops && k < CARRIED; k++)
        g->pool[k] = ir_carry(f, op, outer[below(g, POOL)]);
    for (int side = 0; side < (loops ? 1 : 2); side++) {
        f->cursor = op->regions[side];
        generate(g, depth + 1);
        if (loops)
            ir_yield(f, op->regions[0], below(g, 3) ? ir_bool(f, true) : any_condition(g));
        for (int k = 0; k < CARRIED; k++)
            ir_yield(f, op->regions[side], below(g, 2) ? g->pool[k] : any_tile(g));
        memcpy(g->pool, outer, sizeof outer);
    }
    ir_end(f, op);
    for (int k = 0; k < CARRIED; k++)
        g->pool[k] = ir_result(f, op, k);
}

static void generate(struct generator *g, int depth)
{
    for (int left = below(g, depth ? 6 : 14); left > 0; left--) {
        if (depth < 2 && below(g, 5) == 0) {
            generate_control(g, depth, below(g, 3));
        } else {
            struct ir_op *value = ir_broadcast(g->f, any_op(g), g->type);
            g->pool[below(g, POOL)] = value;
        }
    }
}

static void check_program(struct harness *h, uint64_t seed)
{
    static const int32_t extents[] = {1, 2, 3, 4, 8, 9, 16, 20};
    begin_kernel(h);
    struct generator g = {h, h->f, seed, .type = TILE(TG_I32, 1, 1, 1)};
    for (int axis = 0; axis < 3; axis++)
        g.type.shape[axis] = extents[below(&g, axis ? COUNT_OF(extents) : 3)];
    struct ir_op *lanes = ir_element_index(g.f, TILE(TG_I32, (int32_t)ir_element_count(g.type)), 0);
    for (int k = 0; k < POOL; k++) {
        struct ir_op *factor = int_argument(h, below(&g, INT32_MAX));
        struct ir_op *start = ir_binary(g.f, IR_ADD, ir_reshape(g.f, lanes, g.type), factor);
        g.pool[k] = ir_binary(g.f, IR_MUL, start, factor);
    }
    generate(&g, 0);

    struct model m = {h, ARENA_NEW(h->arena, uint64_t *, (size_t)g.f->op_count)};
    model_region(&m, g.f->body);
    const uint64_t *results[CARRIED];
    for (int k = 0; k < CARRIED; k++)
        results[k] = output(h, g.pool[k]);
    launch(h);
    for (int k = 0; k < CARRIED; k++)
        if (memcmp(results[k], m.lanes[g.pool[k]->id], (size_t)ir_element_count(g.type) * 8) != 0)
            fail_msg("result %d of program %d is wrong", k, (int)seed);
}

SCENARIO(random_programs_match_the_model)
{
    for (int i = 0; i < PROGRAMS; i++)
        check_program(h, (uint64_t)h->toolchain.format_version * PROGRAMS + (uint64_t)i);
}

SCENARIO(a_long_chain_reuses_its_scratch)
{
    struct ir_op *tile = ir_element_index(h->f, TILE(TG_I32, 1024), 0);
    for (int i = 0; i < 200; i++)
        tile = ir_binary(h->f, IR_ADD, ir_binary_with(h->f, IR_MUL, tile, 3), tile);
    struct image image = {0};
    cpu_target.build(&h->toolchain, h->f, &image);
    assert_true(image.host->scratch_size < (size_t)4 * 4096);
    image_release(&image);
}

SCENARIO(a_counter_never_wraps)
{
    struct ir_function *f = h->f;
    struct ir_op *loop =
        ir_begin_for(f, scalar_argument(h, TG_I8, 0x80), scalar_argument(h, TG_I8, 127),
                     scalar_argument(h, TG_I8, 100));
    struct ir_op *sum = ir_carry(f, loop, ir_integer(f, TG_I32, 0));
    struct ir_op *counter = ir_convert(f, loop->regions[0]->arguments[0], TG_I32);
    ir_yield(f, loop->regions[0], ir_bool(f, true));
    ir_yield(f, loop->regions[0], ir_binary(f, IR_ADD, sum, counter));
    ir_end(f, loop);
    const uint64_t *result = output(h, ir_result(f, loop, 0));
    launch(h);
    assert_int_equal(*result, (uint32_t)(-128 - 28 + 72));
}

SCENARIO(packing_is_little_endian)
{
    const uint64_t nibbles[] = {1, 2, 3, 15}, bytes[] = {0x21, 0xF3}, half[] = {0xF321};
    const uint64_t *packed = output(h, ir_pack(h->f, input(h, TILE(TG_I4, 4), nibbles)));
    struct ir_op *tile = input(h, TILE(TG_U8, 2), bytes);
    const uint64_t *unpacked = output(h, ir_unpack(h->f, tile, TG_F4E2M1));
    const uint64_t *joined = output(h, ir_unpack(h->f, tile, TG_U16));
    const uint64_t *split = output(h, ir_pack(h->f, input(h, TILE(TG_F16, 1), half)));
    launch(h);
    assert_memory_equal(packed, bytes, sizeof bytes);
    assert_memory_equal(unpacked, nibbles, sizeof nibbles);
    assert_memory_equal(joined, half, sizeof half);
    assert_memory_equal(split, bytes, sizeof bytes);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(random_programs_match_the_model),
        cmocka_unit_test(a_long_chain_reuses_its_scratch),
        cmocka_unit_test(a_counter_never_wraps),
        cmocka_unit_test(packing_is_little_endian),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
