// From a place's subscripts to the elements that an access touches, with the checks that keep it
// inside the tensor and the piece. All of a safe kernel's memory safety passes through here.
#ifndef TEGULA_LANG_ADDRESS_H
#define TEGULA_LANG_ADDRESS_H

#include "lang/lower.h"

enum address_options {
    ADDRESS_BY_ELEMENTS = 1,
    ADDRESS_PADDED = 2, // index tiles may lie outside the tensor
    ADDRESS_WRITE = 4,
    ADDRESS_ONLY = 8, // nothing will be touched, so nothing is checked
};

struct address {
    struct ir_type shape;  // of the value read or written
    struct ir_op *enabled; // false where nothing may be touched

    // Either a section, of `box`, with `enabled` a scalar...
    struct ir_op *view, *starts[TG_MAX_RANK];
    struct ir_type box;
    // Where `is_whole`, the section ends inside its segments, and the tensor's own view serves too.
    // Only that can have a tensor map. Both are NULL without segments.
    struct ir_op *whole_view, *is_whole;
    // ...or a gather or scatter. Offsets count elements, but for 4-bit ones that are written, whose
    // pairs they count.
    struct ir_op *offsets;
};

void find_address(struct lowering *l, struct value target, unsigned options,
                  struct address *address);

// An index as an i64, brought within 2^40 of zero, so that sums of a few are exact.
struct ir_op *exact_index(struct ir_function *f, struct ir_op *index);

// The offset of an axis's subscript from the start of its piece; an error if it has another form.
struct ir_op *piece_offset(struct lowering *l, const struct place *place, int axis);

// Checks that `span` elements from the axis's subscript lie in the piece, where `mask`, which may
// be NULL, is true. Gives the check, and the subscript as the start plus that offset.
struct ir_op *check_piece(struct lowering *l, const struct place *place, int axis, int32_t span,
                          struct ir_op *mask, struct ir_op **index);

// The same on a window's axis, for places in the part that exists.
struct ir_op *check_window_piece(struct lowering *l, const struct place *place, int axis,
                                 struct ir_op *position, struct ir_op *mask);

// A check of a subscript: that `condition` holds where `mask` is true.
struct ir_op *check_subscript(struct lowering *l, const struct place_axis *axis,
                              enum check_kind kind, struct ir_op *mask, struct ir_op *condition,
                              struct ir_op *const *values, const char *message);

struct ir_op *require_even(struct lowering *l, const struct place *place, struct ir_op *number,
                           struct ir_op *mask);

#endif
