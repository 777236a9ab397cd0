// Loads and stores of sections: clips the section to its view, and copies what is left as a box.
#include "target/cpu/box.h"
#include "target/cpu/compiler.h"
#include "target/cpu/sanitizer.h"

struct section_step {
    step_function *run;
    struct access access;
    int32_t base, offset, tile, padding;
    int32_t rank, elements;
    struct loan loan;
    struct {
        int32_t start, extent, stride; // where those scalars are
        int32_t count, tile_stride;    // the tile's extent, and its stride in bytes
    } axes[TG_MAX_RANK];
};

// The part of a section that lies in its view.
struct clipped {
    struct box box;
    uint64_t to, from;
    bool is_whole;
};

// Returns false if no part does.
ALWAYS_INLINE bool clip(const struct section_step *step, char *scratch, bool stores,
                        struct clipped *part)
{
    uint64_t size = (uint64_t)step->access.size, tile = (uintptr_t)(scratch + step->tile);
    uint64_t memory =
        ELEMENT_AT(u64, scratch + step->base) + ELEMENT_AT(u64, scratch + step->offset) * size;
    part->box.size = step->access.size;
    part->box.rank = 0;
    part->is_whole = true;
    for (int axis = step->rank - 1; axis >= 0; axis--) {
        int64_t start = ELEMENT_AT(i32, scratch + step->axes[axis].start);
        int64_t extent = ELEMENT_AT(i32, scratch + step->axes[axis].extent);
        int64_t first = start < 0 ? 0 : start, end = start + step->axes[axis].count;
        int64_t count = (end < extent ? end : extent) - first;
        if (count <= 0)
            return false;
        uint64_t stride = ELEMENT_AT(u64, scratch + step->axes[axis].stride) * size;
        uint64_t tile_stride = (uint64_t)step->axes[axis].tile_stride;
        memory += (uint64_t)first * stride;
        tile += (uint64_t)(first - start) * tile_stride;
        part->is_whole &= count == step->axes[axis].count;
        box_add_axis(&part->box, (struct box_axis){(uint64_t)count, stores ? stride : tile_stride,
                                                   stores ? tile_stride : stride});
    }
    part->to = stores ? memory : tile;
    part->from = stores ? tile : memory;
    return true;
}

static void pad_tile(const struct section_step *step, char *scratch)
{
    fill_elements(scratch + step->tile, (uint64_t)step->elements, step->access.size,
                  element_read(scratch + step->padding, step->access.size));
}

static const void *run_load(const void *code, char *scratch)
{
    const struct section_step *step = code;
    struct clipped part;
    bool any = clip(step, scratch, false, &part);
    if (!any || !part.is_whole)
        pad_tile(step, scratch);
    if (any)
        box_copy(&part.box, part.to, part.from);
    return step + 1;
}

// A matrix that is whole, and whose rows are dense and aligned, is read where it lies.
static const void *run_lend(const void *code, char *scratch)
{
    const struct section_step *step = code;
    struct clipped part;
    int last = step->rank - 1;
    int64_t size = step->access.size;
    u64 *address = &ELEMENT_AT(u64, scratch + step->loan.address);
    i64 *stride = &ELEMENT_AT(i64, scratch + step->loan.stride);
    *stride = step->axes[last].count;
    if (!clip(step, scratch, false, &part) || !part.is_whole || part.box.rank == 0 ||
        part.box.axes[0].from != (uint64_t)size || part.from % (uint64_t)size != 0) {
        *address = (uintptr_t)(scratch + step->tile);
        return run_load(step, scratch);
    }
    *address = part.from;
    if (part.box.rank == 2)
        *stride = (int64_t)part.box.axes[1].from / size;
    return step + 1;
}

static const void *run_store(const void *code, char *scratch)
{
    const struct section_step *step = code;
    struct clipped part;
    if (clip(step, scratch, true, &part))
        box_copy(&part.box, part.to, part.from);
    return step + 1;
}

static void copy_sanitized(const struct machine *machine, const struct access *access,
                           const struct box *box, int rank, uint64_t to, uint64_t from)
{
    if (rank > 0) {
        struct box_axis axis = box->axes[rank - 1];
        for (uint64_t i = 0; i < axis.extent; i++, to += axis.to, from += axis.from)
            copy_sanitized(machine, access, box, rank - 1, to, from);
    } else if (sanitizer_admits(machine, access, access->writes ? to : from)) {
        sanitizer_record(machine, access, access->writes ? to : from);
        element_write(pointer_to(to), box->size, element_read(pointer_to(from), box->size));
    }
}

static const void *run_sanitized(const void *code, char *scratch)
{
    const struct section_step *step = code;
    struct clipped part;
    if (step->access.reads)
        pad_tile(step, scratch);
    if (clip(step, scratch, step->access.writes, &part))
        copy_sanitized(machine_of(scratch), &step->access, &part.box, part.box.rank, part.to,
                       part.from);
    return step + 1;
}

struct value cpu_compile_section(struct compiler *c, const struct ir_op *op)
{
    const struct ir_op *view = op->operands[0];
    bool loads = op->opcode == IR_LOAD, sanitizes = c->toolchain->sanitize;
    struct value tile = loads ? cpu_new_value(c, op->type) : operand_value(c, op, 1);
    struct section_step step = {
        .run = sanitizes ? run_sanitized
               : loads   ? run_load
                         : run_store,
        .access = access_of(op, tile.type.dtype, sanitizes ? cpu_add_site(c) : 0),
        .base = operand_value(c, view, 0).offset,
        .offset = operand_value(c, view, 1).offset,
        .tile = tile.offset,
        .padding = operand_value(c, op, 1).offset,
        .rank = tile.type.rank,
        .elements = (int32_t)ir_element_count(tile.type),
    };
    for (int axis = 0; axis < step.rank; axis++) {
        step.axes[axis].start = operand_value(c, op, 2 + axis).offset;
        step.axes[axis].extent = operand_value(c, view, 2 + axis).offset;
        step.axes[axis].stride = operand_value(c, view, 2 + step.rank + axis).offset;
        step.axes[axis].count = tile.type.shape[axis];
        step.axes[axis].tile_stride = tile.strides[axis] * step.access.size;
    }
    c->lifetimes[op->id].step = c->body.size;
    EMIT(c, step);
    return tile;
}

struct loan cpu_lend_rows(struct compiler *c, const struct ir_op *load, int32_t width)
{
    int long_axes = 0;
    for (int axis = 0; axis < load->type.rank; axis++)
        long_axes += load->type.shape[axis] > 1;
    if (c->toolchain->sanitize || load->attributes.access.chain != IR_CHAIN_NONE || long_axes > 2 ||
        load->type.shape[load->type.rank - 1] != width)
        return (struct loan){0};
    struct section_step step;
    char *place = c->body.bytes + c->lifetimes[load->id].step;
    memcpy(&step, place, sizeof step);
    step.run = run_lend;
    step.loan.address = cpu_new_value(c, ir_scalar(TG_U64)).offset;
    step.loan.stride = cpu_new_value(c, ir_scalar(TG_I64)).offset;
    memcpy(place, &step, sizeof step);
    return step.loan;
}
