// Cuts a step that is too deep to stage several of. Each part of the product gets loads of its own,
// and repeats whatever work lies between them and the operands.
#include "target/ptx/rewrite/rewrite.h"

enum { LEAST_STAGES = 3, GOOD_STAGES = 4, LEAST_DEPTH = 16, LEAST_DEPTH_BYTES = 32 };
enum { MAX_PARTS = 16, MAX_VISITS = 256 };

struct cutter {
    struct ir_rewriter *r;
    int room;
    int *uses; // by id
    const struct ir_op *product;
    int visits;
    int64_t bytes; // that the cut loads bring
};

struct span { // of an axis
    int axis, start, size;
};

static int64_t inner_elements(struct ir_type type, int axis)
{
    return ir_element_count(ir_tile(type.dtype, type.rank - 1 - axis, type.shape + axis + 1));
}

// The span of an operand that gives that span of the op: of size 0 if it needs all of the operand,
// and on axis -1 if there is none.
static struct span span_in(const struct ir_op *op, int k, struct span span)
{
    struct ir_type from = op->operands[k]->type;
    bool is_last = span.axis == op->type.rank - 1;
    int bytes = dtype_size(op->opcode == IR_PACK ? from.dtype : op->type.dtype);
    if (!from.rank || (op->opcode == IR_BROADCAST && from.shape[span.axis] == 1))
        return (struct span){0};
    if (op->opcode == IR_PERMUTE)
        span.axis = op->attributes.axes[span.axis];
    if (op->opcode == IR_UNPACK && is_last)
        return (struct span){span.axis, span.start * bytes, span.size * bytes};
    if (op->opcode == IR_PACK && is_last)
        return (struct span){span.size % bytes ? -1 : span.axis, span.start / bytes,
                             span.size / bytes};
    if (op->opcode != IR_RESHAPE)
        return span;
    int axis = from.rank - 1;
    while (axis >= 0 && (from.shape[axis] != op->type.shape[span.axis] ||
                         inner_elements(from, axis) != inner_elements(op->type, span.axis)))
        axis--;
    return (struct span){axis, span.start, span.size};
}

// A load that anything else sees, even through a view, would be made twice.
static bool can_cut(struct cutter *c, const struct ir_op *op, struct span span, bool is_own)
{
    if (!span.size)
        return true;
    bool is_read = op->opcode == IR_LOAD || op->opcode == IR_GATHER;
    is_own &= c->uses[op->id] == 1 && op->region == c->product->region;
    bool follows =
        ir_is_elementwise(op) || ir_form_of(op) == IR_FORM_LEAF ||
        (ir_form_of(op) == IR_FORM_SHAPE && op->opcode != IR_SLICE && op->opcode != IR_CONCAT);
    if (span.axis < 0 || ++c->visits > MAX_VISITS || op->opcode == IR_ARGUMENT ||
        op->opcode == IR_RESULT || ir_must_run_once(op) ||
        (is_read ? !is_own || op->attributes.access.chain != IR_CHAIN_NONE : !follows))
        return false;
    c->bytes += is_read ? ir_element_count(op->type) * dtype_size(op->type.dtype) : 0;
    for (int k = 0; k < op->operand_count && op->opcode != IR_LOAD; k++)
        if (!can_cut(c, op->operands[k], span_in(op, k, span), is_own))
            return false;
    return true;
}

// A start that wraps is negative, and so outside the tensor, as the exact one is.
static struct ir_op *part_of(struct cutter *c, const struct ir_op *op, struct span span)
{
    struct ir_function *f = c->r->f;
    if (!span.size)
        return ir_mapped(c->r, op);
    struct ir_op part = *op,
                 **operands = ARENA_NEW(f->arena, struct ir_op *, (size_t)op->operand_count + 1);
    part.type.shape[span.axis] = span.size;
    for (int k = 0; k < op->operand_count; k++)
        operands[k] = part_of(c, op->operands[k],
                              op->opcode == IR_LOAD ? (struct span){0} : span_in(op, k, span));
    f->position = op->location;
    if (op->opcode == IR_LOAD)
        operands[2 + span.axis] = ir_binary_with(f, IR_ADD, operands[2 + span.axis], span.start);
    struct ir_op *value = ir_copy_with(c->r, &part, operands);
    return op->opcode == IR_IOTA ? ir_binary_with(f, IR_ADD, value, span.start) : value;
}

static struct span depth_span(const struct ir_op *product, int k, int start, int size)
{
    return (struct span){product->type.rank - 1 - k, start, size};
}

// The depth of a part, which is a power of two; or 0 if the step should stay whole.
static int choose_part(struct cutter *c)
{
    struct ir_type a = c->product->operands[0]->type;
    int depth = a.shape[a.rank - 1], part = depth & -depth;
    int least = LEAST_DEPTH_BYTES / dtype_size(a.dtype);
    least = least < LEAST_DEPTH && dtype_size(a.dtype) < 4 ? LEAST_DEPTH : least;
    c->visits = 0;
    c->bytes = 0;
    for (int k = 0; k < 2; k++)
        if (!can_cut(c, c->product->operands[k], depth_span(c->product, k, 0, least), true))
            return 0;
    if (c->bytes * LEAST_STAGES <= c->room)
        return 0;
    while (part > least && c->bytes * part / depth * GOOD_STAGES > c->room)
        part /= 2;
    return part >= least && part < depth && depth <= part * MAX_PARTS ? part : 0;
}

static struct ir_op *rewrite(struct ir_rewriter *r, const struct ir_op *old)
{
    struct cutter *c = r->context;
    c->r = r;
    c->product = old;
    int part = old->opcode == IR_MMA ? choose_part(c) : 0;
    if (!part)
        return ir_copy(r, old);
    struct ir_op *operands[3] = {[2] = ir_mapped(r, old->operands[2])};
    for (int start = 0; start < old->operands[0]->type.shape[old->type.rank - 1]; start += part) {
        for (int k = 0; k < 2; k++)
            operands[k] = part_of(c, old->operands[k], depth_span(old, k, start, part));
        r->f->position = old->location;
        operands[2] = ir_copy_with(r, old, operands);
    }
    return operands[2];
}

static void count_uses(struct ir_op *op, void *context)
{
    struct cutter *c = context;
    for (int k = 0; k < op->operand_count; k++)
        c->uses[op->operands[k]->id]++;
    c->product = op->opcode == IR_MMA ? op : c->product;
}

struct ir_function *ptx_cut_steps(const struct ir_function *f, int room)
{
    struct cutter c = {.room = room, .uses = ARENA_NEW(f->arena, int, (size_t)f->op_count + 1)};
    ir_walk(f->body, count_uses, &c);
    if (!c.product)
        return (struct ir_function *)f;
    return ir_rewrite(&(struct ir_rewriter){.rewrite = rewrite, .context = &c}, f);
}
