// Copies by the tensor memory accelerator, for views that are known at the launch.
#include "target/ptx/product.h"
#include "target/ptx/staging.h"

#include <string.h>

enum { MAX_BOX_BITS = 8, STRIDE_BITS = 40, ATOM_LINES = 8, WARP_BOX_ROWS = 16, OUTBOX_BUFFERS = 2 };
enum { MAP_BYTES = 128, MAX_PARAMETER_BYTES = 4096 };
enum { BOX_BYTES = WARP_BOX_ROWS * SWIZZLE_BYTES, WARP_BYTES = OUTBOX_BUFFERS * BOX_BYTES };

ptx_reg ptx_elect(struct generator *g)
{
    ptx_reg is_elected = ptx_variable(g->w, PTX_PREDICATE);
    ptx_define(g->w, 0, "elect.sync _|=, -1", is_elected);
    if (g->is_producer && g->has_copying_threads)
        return ptx_both(g->w, is_elected, ptx_u32_with(g->w, IR_EQ, g->warp_thread, 0));
    return is_elected;
}

static bool take_number(const struct ir_op *op, struct plan_number *number)
{
    number->slot = op->opcode == IR_PARAMETER ? op->attributes.index : -1;
    number->dtype = op->type.dtype;
    number->constant = ir_is_constant(op) ? (int64_t)ir_integer_value(op) : 0;
    return (op->opcode == IR_PARAMETER || ir_is_constant(op)) && op->facts.low >= 1;
}

// The contiguous axis, then the others from the last.
static int axis_at(const struct section *s, int place)
{
    int axis = s->type.rank - place;
    return place == 0 ? s->axis : axis > s->axis ? axis : axis - 1;
}

static bool describe(const struct section *s, uint32_t box_mask, int swizzle, struct plan_map *map)
{
    int size = dtype_size(s->type.dtype), least_zeros = bits_of(VECTOR_BYTES / size);
    if (s->type.rank > PLAN_MAP_RANK || s->base->opcode != IR_PARAMETER ||
        !ir_is_integer(s->offset, 0) || s->align_bits < least_zeros)
        return false;
    map->base_slot = s->base->attributes.index;
    map->element_bytes = size;
    map->rank = s->type.rank;
    map->swizzle_bytes = swizzle;
    for (int i = 0; i < map->rank; i++) {
        int axis = axis_at(s, i);
        struct ir_facts stride = s->strides[axis]->facts;
        map->box[i] = axis_index(s->type, axis, box_mask) + 1;
        if (!take_number(s->extents[axis], &map->extents[i]) ||
            !take_number(s->strides[axis], &map->strides[i]) ||
            (i && (stride.zeros < least_zeros || stride.high * size >> STRIDE_BITS)))
            return false;
    }
    return true;
}

static bool is_same_number(struct plan_number a, struct plan_number b)
{
    return a.slot == b.slot && a.constant == b.constant;
}

static bool is_same_map(const struct plan_map *a, const struct plan_map *b)
{
    bool is_same = a->base_slot == b->base_slot && a->element_bytes == b->element_bytes &&
                   a->rank == b->rank && a->swizzle_bytes == b->swizzle_bytes;
    for (int i = 0; i < a->rank && is_same; i++)
        is_same = a->box[i] == b->box[i] && is_same_number(a->extents[i], b->extents[i]) &&
                  is_same_number(a->strides[i], b->strides[i]);
    return is_same;
}

static int find_map(struct generator *g, const struct section *s, uint32_t box_mask, int swizzle)
{
    struct plan *plan = g->f->plan;
    struct plan_map map = {0};
    if (!g->is_hopper || !describe(s, box_mask, swizzle, &map))
        return NO_MAP;
    for (int i = 0; i < plan->map_count; i++)
        if (is_same_map(&plan->maps[i], &map))
            return i;
    int parameter_bytes =
        plan->slot_count * (int)sizeof(uint64_t) + (plan->map_count + 2) * MAP_BYTES;
    if (plan->map_count == PLAN_MAX_MAPS || parameter_bytes > MAX_PARAMETER_BYTES)
        return NO_MAP;
    ARENA_PUSH(g->arena, plan->maps, plan->map_count, map);
    return plan->map_count - 1;
}

// The most of the tile's start in shared memory that is one box, up to `bytes`.
static uint32_t first_box(const struct section *s, const struct shared_tile *tile, int bytes)
{
    uint32_t mask = 0;
    for (int offset = dtype_size(s->type.dtype); offset < bytes; offset *= 2) {
        int bit = 0, axis = 0;
        while (tile->offsets[bit] != offset)
            bit++;
        while (!(axis_mask(s->type, axis) >> bit & 1))
            axis++;
        if (axis == s->axis ? offset >= SWIZZLE_BYTES
                            : bit - axis_shift(s->type, axis) == MAX_BOX_BITS)
            break;
        mask |= 1U << bit;
    }
    return mask;
}

void ptx_map_load(struct generator *g, struct staged *staged)
{
    struct section s = section_of(staged->load);
    const struct value *value = value_of(g, staged->load);
    int size = dtype_size(s.type.dtype), bytes = size << value->shared.bits;
    bool is_halved = g->may_pair && staged->load->attributes.index == IR_LOAD_OF_PAIR &&
                     bytes >= 2 * SHARED_ALIGNMENT;
    staged->box_mask = first_box(&s, &value->shared, is_halved ? bytes / 2 : bytes);
    int box_bytes = size << __builtin_popcount(staged->box_mask);
    bool is_aligned = box_bytes == bytes || box_bytes >= ATOM_LINES * value->shared.swizzle;
    staged->map = is_aligned ? find_map(g, &s, staged->box_mask, value->shared.swizzle) : NO_MAP;
    staged->is_halved = is_halved && staged->map != NO_MAP;
}

static ptx_reg map_address(struct ptx_writer *w, int map)
{
    ptx_reg address = ptx_variable(w, PTX_64);
    ptx_define(w, 0, "mov.b64 =, map#", address, map);
    return PTX(w, PTX_64, "cvta.param.u64", address);
}

void ptx_fetch_maps(struct generator *g)
{
    ptx_reg is_producer = ptx_u32_with(g->w, IR_EQ, g->warp_thread, 1 << g->thread_bits);
    for (int i = 0; i < g->f->plan->map_count; i++)
        ptx_effect(g->w, ptx_both(g->w, is_producer, ptx_elect(g)), "prefetch.tensormap [$]",
                   map_address(g->w, i));
}

// A box that begins past 2^31 wraps to a negative
// place, which is outside too.
static void place_box(struct generator *g, const struct section *s, struct layout layout,
                      uint32_t lane, ptx_reg *places)
{
    for (int i = 0; i < s->type.rank; i++)
        places[i] = ptx_section_index(g, s, layout, axis_at(s, i), lane);
}

void ptx_load_by_engine(struct generator *g, const struct staged *staged)
{
    struct ptx_writer *w = g->w;
    struct section s = section_of(staged->load);
    struct shared_tile tile = ptx_staged_tile(g, staged->load);
    uint32_t rest = ((1U << tile.bits) - 1) & ~staged->box_mask, lane = 0;
    ptx_reg map = map_address(w, staged->map), places[PLAN_MAP_RANK];
    for (int box = 0; box == 0 || lane; box++, lane = (lane - rest) & rest) {
        place_box(g, &s, layout_of_copies(tile.bits), lane, places);
        ptx_reg to = ptx_u32_with(w, IR_ADD, tile.base, shared_offset(&tile, lane));
        ptx_reg alone = staged->is_halved ? ptx_not(w, g->is_paired) : ptx_true(w);
        const char *copy = "shared::cluster.global.mbarrier::complete_tx::bytes";
        ptx_effect(w, ptx_both(w, ptx_elect(g), alone),
                   "cp.async.bulk.tensor.#d.~ [$], [$, {*}], [$]", s.type.rank, copy, to, map,
                   s.type.rank, places, staged->batch->barrier);
        if (!staged->is_halved)
            continue;
        ptx_reg is_mine = ptx_both(w, g->is_paired, ptx_u32_with(w, IR_EQ, g->rank, box & 1));
        ptx_effect(w, ptx_both(w, ptx_elect(g), is_mine),
                   "cp.async.bulk.tensor.#d.~.multicast::cluster [$], [$, {*}], [$], $",
                   s.type.rank, copy, to, map, s.type.rank, places, staged->batch->barrier,
                   ptx_constant(w, PTX_16, 3));
    }
}

// The box of a few whole lines that one warp holds, as the tensor cores leave their sums; or 0.
static uint32_t warp_box(const struct generator *g, const struct section *s, struct layout layout)
{
    int line = SWIZZLE_BYTES / dtype_size(s->type.dtype);
    uint32_t mask = (uint32_t)(line - 1) << axis_shift(s->type, s->axis);
    if (s->type.shape[s->axis] < line || ptx_copy_bits(g, layout))
        return 0;
    for (int axis = 0; axis < s->type.rank; axis++)
        if (axis != s->axis && s->type.shape[axis] >= WARP_BOX_ROWS) {
            mask |= (uint32_t)(WARP_BOX_ROWS - 1) << axis_shift(s->type, axis);
            break;
        }
    for (int bit = 0; bit < g->thread_bits; bit++)
        if ((mask >> layout.threads[bit] & 1) != (bit < WARP_BITS))
            return 0;
    return __builtin_popcount(mask) == bits_of(line * WARP_BOX_ROWS) ? mask : 0;
}

// The engine takes no negative place for a store, and is trusted only with whole runs.
static bool can_store(const struct generator *g, const struct ir_op *store, const struct section *s)
{
    for (int axis = 0; axis < s->type.rank; axis++)
        if (s->starts[axis]->facts.low < 0 ||
            s->starts[axis]->facts.high + s->type.shape[axis] - 1 > INT32_MAX)
            return false;
    return g->ring_count && dtype_size(s->type.dtype) << s->whole_bits >= VECTOR_BYTES &&
           !value_of(g, store->operands[1])->is_cheap && ptx_is_only_access(g, store);
}

static void send_boxes(struct generator *g, const struct section *s, int map,
                       struct shared_tile shared, struct tile tile, uint32_t box)
{
    struct ptx_writer *w = g->w;
    struct layout warps = tile.layout;
    memset(warps.threads, NO_BIT, WARP_BITS);
    struct part part = {.mask = layout_register_mask(tile.layout) & ~box};
    ptx_reg own = shared.base, buffers[OUTBOX_BUFFERS], places[OUTBOX_BUFFERS][PLAN_MAP_RANK];
    do {
        ptx_effect(w, 0, "cp.async.bulk.wait_group.read 0");
        ptx_effect(w, 0, "bar.warp.sync -1");
        int count = 0;
        do {
            shared.base = buffers[count] = ptx_u32_with(w, IR_ADD, own, (int64_t)count * BOX_BYTES);
            ptx_write_shared(g, &shared, s->type.dtype, tile, part, ptx_true(w));
            place_box(g, s, warps, part.bits, places[count++]);
            part.bits = (part.bits - part.mask) & part.mask;
        } while (part.bits && count < OUTBOX_BUFFERS);
        ptx_effect(w, 0, "fence.proxy.async.shared::cta");
        ptx_effect(w, 0, "bar.warp.sync -1");
        for (int i = 0; i < count; i++)
            ptx_effect(w, ptx_elect(g),
                       "cp.async.bulk.tensor.#d.global.shared::cta.bulk_group [$, {*}], [$]",
                       s->type.rank, map_address(w, map), s->type.rank, places[i], buffers[i]);
        ptx_effect(w, 0, "cp.async.bulk.commit_group");
    } while (part.bits);
}

// Each warp sends its own lines through its own buffers, and goes on while they are written.
bool ptx_store_by_engine(struct generator *g, const struct ir_op *store)
{
    struct ptx_writer *w = g->w;
    struct section s = section_of(store);
    struct layout layout = value_of(g, store->operands[1])->layout;
    uint32_t box = can_store(g, store, &s) ? warp_box(g, &s, layout) : 0;
    int map = box ? find_map(g, &s, box, SWIZZLE_BYTES) : NO_MAP;
    if (map == NO_MAP)
        return false;
    struct ir_type box_type = s.type;
    for (int axis = 0; axis < s.type.rank; axis++)
        box_type.shape[axis] = axis_index(s.type, axis, box) + 1;
    struct shared_tile shared =
        shared_mapped(shared_format(box_type, s.axis), bit_map_dropping(layout.bits, ~box));
    g->outbox_bytes = WARP_BYTES << (g->thread_bits - WARP_BITS);
    shared.base = ptx_u32(w, IR_ADD, ptx_u32(w, IR_ADD, g->shared, g->outbox_start),
                          ptx_u32_with(w, IR_MUL, g->warp_thread, WARP_BYTES >> WARP_BITS));

    send_boxes(g, &s, map, shared, ptx_tile(g, store->operands[1], layout), box);
    return true;
}
