// The op that launches a kernel. Any thread may call any of this.
#ifndef TEGULA_RUNTIME_LAUNCH_LAUNCH_H
#define TEGULA_RUNTIME_LAUNCH_LAUNCH_H

#include "runtime/cache/kernel_cache.h"
#include "runtime/launch/module.h"
#include "runtime/schedule/node.h"

// Shows a kernel its tensors in other layouts over the same bytes, and may set its generics. Both
// arrays follow the signature. It runs at each binding, so a graph can rebind the real tensors.
typedef tg_status launch_adapter(struct layout *layouts, int64_t *generics);

// `adapter` may be NULL. The op takes its own reference to the kernel's owner.
tg_op launch_create(struct loaded_kernel *kernel, const tg_argument *arguments, int count,
                    launch_adapter *adapter);

// Consumes an op that is one launch, and gives its node.
tg_status launch_take(tg_op op, const char *caller, struct node **node);

const struct kernel *launch_kernel(const struct node *node);
tg_status launch_set_generic(struct node *node, const char *name, bool is_type, int64_t value);
tg_status launch_set_hint(struct node *node, const char *name, int64_t value);

// Of all about a launch that bears on its speed, but for its device, which it must have, and the
// values of its scalars and elements. Giving a generic that is inferred anyway changes nothing.
tg_status launch_digest(struct node *node, struct digest *digest);

// The variants that one launch goes through; it runs the last. Each adds a flag to the one before.
struct launch_variants {
    struct loaded_kernel *kernel;
    int count;
    struct compiled *compiled[3];
};

// Checks and compiles a launch, for an architecture, and runs nothing.
tg_status launch_compile(struct node *node, int architecture, struct launch_variants *variants);

// The same, but without the fine classes of alignment.
tg_status launch_compile_coarse(struct node *node, int architecture,
                                struct launch_variants *variants);

// The same for the node's device, on which it also loads the code.
tg_status launch_warm_up(struct node *node);

// Warms up all the launches in parallel, each with its own outcome.
void launch_warm_up_each(struct node *const *nodes, int count, struct outcome *outcomes);

#endif
