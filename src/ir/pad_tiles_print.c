// Prints the real elements of padded tiles, one at a time, as a back end prints a whole tile.
#include "ir/pad_tiles.h"

#include <string.h>

struct printed_tile {
    struct ir_type real;
    const char *conversion; // such as "%5d"
    struct ir_attributes attributes;
};

static void print(struct ir_function *f, struct ir_attributes attributes, const char *text,
                  int count, struct ir_op *const *operands)
{
    attributes.text = text;
    if (*text)
        ir_build(f, IR_PRINT, ir_scalar(DTYPE_NONE), &attributes, count, operands);
}

// The part of a tile at a run-time index on one axis. It is summed as bits, to be exact.
static struct ir_op *pick(struct ir_function *f, struct ir_op *tile, int axis, struct ir_op *index)
{
    struct ir_op *chosen = ir_binary(f, IR_EQ, ir_element_index(f, tile->type, axis), index);
    struct ir_op *bits =
        ir_select(f, chosen, ir_bitcast(f, tile, TG_U64), ir_integer(f, TG_U64, 0));
    return ir_bitcast(f, ir_combine(f, IR_REDUCE, bits, axis, IR_ADD), tile->type.dtype);
}

static void print_axis(struct ir_function *f, const struct printed_tile *tile, struct ir_op *part,
                       int axis)
{
    if (axis == tile->real.rank) {
        struct ir_op *element = ir_reshape(f, part, ir_scalar(part->type.dtype));
        print(f, tile->attributes, tile->conversion, 1, &element);
        return;
    }
    print(f, tile->attributes, "[", 0, NULL);
    struct ir_op *zero = ir_integer(f, TG_I32, 0), *one = ir_integer(f, TG_I32, 1);
    struct ir_op *loop = ir_begin_for(f, zero, ir_integer(f, TG_I32, tile->real.shape[axis]), one);
    struct ir_op *index = loop->regions[0]->arguments[0];
    struct ir_op *after_first = ir_begin_if(f, ir_binary(f, IR_LT, zero, index));
    print(f, tile->attributes, ", ", 0, NULL);
    ir_end(f, after_first);
    print_axis(f, tile, pick(f, part, axis, index), axis + 1);
    ir_yield(f, loop->regions[0], ir_bool(f, true));
    ir_end(f, loop);
    print(f, tile->attributes, "]", 0, NULL);
}

// Finds the next conversion that takes an operand, and its length.
static const char *next_conversion(const char *text, size_t *length)
{
    for (;; text += *length) {
        text = strchr(text, '%');
        *length = 2 + strcspn(text + 1, "%duxXofegEG");
        if (text[*length - 1] != '%')
            return text;
    }
}

void padded_print(struct ir_function *f, const struct ir_op *old, struct ir_op *const *operands,
                  bool element_by_element)
{
    const char *pending = old->attributes.text, *rest = pending;
    int first_pending = 0;
    for (int i = 0; i < old->operand_count; i++) {
        size_t length = 0;
        const char *conversion = next_conversion(rest, &length);
        rest = conversion + length;
        if (element_by_element ? operands[i]->type.rank == 0
                               : ir_same_shape(old->operands[i]->type, operands[i]->type))
            continue;
        print(f, old->attributes, arena_string(f->arena, pending, (size_t)(conversion - pending)),
              i - first_pending, operands + first_pending);
        struct printed_tile tile = {
            .real = old->operands[i]->type,
            .conversion = arena_string(f->arena, conversion, length),
            .attributes = old->attributes,
        };
        print_axis(f, &tile, operands[i], 0);
        pending = rest;
        first_pending = i + 1;
    }
    print(f, old->attributes, pending, old->operand_count - first_pending,
          operands + first_pending);
}
