// Matches a launch's arguments to a kernel's signature. Nothing here allocates.
//
//     bind_arguments(kernel, &request, &variant, frame);
//     do {
//         plan = the compilation of `variant`;
//         bind_plan(kernel, &request, plan, &variant, frame, &again);
//     } while (again);
//
// Overlap between arguments is the runtime's to judge. Messages quote the parameter.
#ifndef TEGULA_RUNTIME_LAUNCH_BIND_H
#define TEGULA_RUNTIME_LAUNCH_BIND_H

#include "base/launch_plan.h"
#include "lang/hints.h"

enum argument_kind { ARGUMENT_TENSOR, ARGUMENT_SIGNED, ARGUMENT_UNSIGNED, ARGUMENT_REAL };

struct argument {
    enum argument_kind kind;
    tg_dtype dtype;         // of a tensor
    const tg_shape *shape;  // of a tensor
    const int64_t *strides; // in elements, also for 4-bit types
    const tg_shape *piece;  // the partition of a `mut`, one extent for each axis; or NULL
    union {
        uint64_t address;
        int64_t signed_value; // an integer must fit its parameter's type
        uint64_t unsigned_value;
        double real_value; // is rounded to a float parameter's type
    };
};

struct launch_request {
    const struct argument *arguments; // one for each of the kernel's parameter_count
    const int64_t *generics;          // one for each, GENERIC_UNSET where not given; or NULL
    const int32_t *hints;             // HINT_COUNT of them; or NULL
    const tg_shape *grid;             // an explicit grid, or a prefix of the pieces; or NULL
    int architecture;
    uint32_t flags;              // the variant's, to start from
    const struct module *module; // the kernel's; may be NULL if it has no variables
};

// Infers the generics, checks types, ranks and extents, and fills in the variant and the
// parameters' slots of `frame`, which has room for kernel->slot_count.
tg_status bind_arguments(const struct kernel *kernel, const struct launch_request *request,
                         struct variant *variant, uint64_t *frame);

// Checks the partitions, fills in the grid's slots and runs the launch checks. Sets `*again` if it
// changed the variant's flags, as this launch needs another compilation. SLOT_PROGRAMS may then be
// 0, and nothing is to run. The caller fills in SLOT_REPORT and SLOT_TAG.
tg_status bind_plan(const struct kernel *kernel, const struct launch_request *request,
                    const struct plan *plan, struct variant *variant, uint64_t *frame, bool *again);

// The two halves of bind_plan, for a caller that may know the checks' verdict already. The second
// is due only if the first leaves `*again` false.
tg_status bind_grid(const struct kernel *kernel, const struct launch_request *request,
                    const struct plan *plan, struct variant *variant, uint64_t *frame, bool *again);
tg_status bind_checks(const struct kernel *kernel, const struct plan *plan, struct variant *variant,
                      const uint64_t *frame, bool *again);

// How many blocks to launch on a device with that many multiprocessors or threads.
uint32_t bind_block_count(const struct plan *plan, const uint64_t *frame, int processors);

// Records a generic by name in `generics`, checking its kind and range. A type is its tg_dtype.
tg_status bind_generic(const struct kernel *kernel, const char *name, bool is_type, int64_t value,
                       int64_t *generics);

#endif
