// The passes between the front end and a back end. ir_prepare lists them in order.
#ifndef TEGULA_IR_PASSES_H
#define TEGULA_IR_PASSES_H

#include "ir/ir.h"

enum { IR_BAND = 8 }; // the usual count of rows in a band of programs

// How a kernel's programs differ across the grid. A set of axes has one bit for each.
struct ir_grid_survey {
    unsigned longer, uneven; // the axes along which some loop grows; or changes at all
    unsigned sliding;        // and those along which both ends of one rise
    int64_t accumulator;     // the elements of the largest product that bands would help
    int64_t repeated;        // and of the largest in any loop
    bool is_wide; // that first one has more columns than rows, so a taller band is squarer
    bool has_atomics, has_data_bounds;
};

// What a back end can take. Passes rewrite the rest in terms of it.
struct ir_traits {
    unsigned dtypes;  // the element types that it has; all have bool, numbers, f16, bf16 and tf32
    bool scaled_mma;  // mma_scaled, for the formats that hardware has: see emulate_types.c
    bool any_extents; // else: tile extents are powers of two, a slice starts on a multiple of its
                      // size, and concat joins tiles of one shape
    bool any_section; // else: a load or store starts inside its view, the view's strides are
                      // positive, and padding is a constant 0, or a float's -0, NaN or infinity
    bool any_arithmetic; // else: no integer is divided by 0, nor the lowest by -1; shift counts are
                         // below the width; a float converted to an integer fits it; a for counts
                         // from 0 by 1, in i32 or i64, and always yields that it goes on
    int indexed_bytes;   // without any_extents, the longest row that it takes from and puts in; its
                         // puts have no mask, and add only 32 or 64 bits
    bool likes_persistence; // a block that stays for many large products overlaps their ends
    bool pads_tiles;        // it lacks any_extents, but calls ir_pad_tiles itself

    // Its own passes, or NULL. The first chooses the order of programs where no hint has; the
    // second runs before masked loops are split, and the third before programs are given to blocks.
    void (*order_programs)(struct ir_function *f, const struct ir_grid_survey *survey);
    struct ir_function *(*pipeline_loops)(const struct ir_function *f);
    void (*mark_loads)(struct ir_function *f);
};

enum ir_options {
    IR_KEEP_CHECKS = 1, // proves what it can, but the launch tests only requirements
    IR_EVERY_CHECK = 2, // leaves every other check where it stands
    IR_HUGE_GRID = 4,   // there are more than IMAGE_MAX_BLOCKS programs
};

// Runs all passes, verifying after each, and completes the plan. The result has no check and no
// program_id; its parameters are the plan's slots.
struct ir_function *ir_prepare(struct ir_function *f, const struct ir_traits *traits,
                               unsigned options);

// Sees the function after each pass.
struct ir_observer {
    void (*after)(struct ir_observer *observer, const char *pass, const struct ir_function *f);
};

struct ir_function *ir_prepare_observed(struct ir_function *f, const struct ir_traits *traits,
                                        unsigned options, struct ir_observer *observer);

// Give one form to loops that mean the same, and to sums of products. Both may return `f` itself.
struct ir_function *ir_canonicalize_loops(struct ir_function *f, unsigned options);
struct ir_function *ir_fuse_accumulators(struct ir_function *f);

// Proves checks, moves them to the launch, or lifts them out of loops.
struct ir_function *ir_place_checks(const struct ir_function *f, unsigned options);

// Turns the checks that are left into writes of a struct check_report.
struct ir_function *ir_report_checks(const struct ir_function *f);

// These only make it faster. The first sets the plan's hints and `reversed_axes`.
void ir_choose_order(struct ir_function *f, const struct ir_traits *traits);
struct ir_function *ir_relax_math(struct ir_function *f);
struct ir_function *ir_split_loops(const struct ir_function *f);

// Holds the element types that the traits lack as u8, and expands mma_scaled if they lack that.
struct ir_function *ir_emulate_types(const struct ir_function *f, const struct ir_traits *traits);

// Leaves only the takes and puts that indexed_bytes allows, for a back end without any_extents.
struct ir_function *ir_expand_subscripts(const struct ir_function *f,
                                         const struct ir_traits *traits);

// Each of these makes a function fit a back end that lacks one trait.
struct ir_function *ir_mask_sections(const struct ir_function *f);     // any_section
struct ir_function *ir_count_loops(const struct ir_function *f);       // any_arithmetic
struct ir_function *ir_define_arithmetic(const struct ir_function *f); // any_arithmetic

// For any_extents. With `keeps_lengths`, a load, a store or a product gives its real extents in
// `axes`, as {M, N, K} for the last; the back end must then take a section's padding to be outside.
struct ir_function *ir_pad_tiles(const struct ir_function *f, bool keeps_lengths);

// Derives program ids from block ids, in the order that the hints ask for.
struct ir_function *ir_map_programs(const struct ir_function *f, unsigned options);

#endif
