// Applying choices to launches. Any thread may call any of this.
#ifndef TEGULA_RUNTIME_TUNE_TUNED_H
#define TEGULA_RUNTIME_TUNE_TUNED_H

#include "runtime/tune/tuning_record.h"

// Consumes an op that is one launch. Gives its node, which has a device, and its record's key.
// The caller releases the node even if this fails.
tg_status tuned_take(tg_op op, const char *caller, struct node **node, struct digest *key);

// Makes tg_tuned give this choice for the key from now on, without reading the record again.
void tuned_remember(struct digest key, const tg_choice *choice);

// The key of the record that the launch shares with those of nearby shapes.
struct digest tuned_nearby_key(struct node *launch);

// Whether the launch compiles and passes its checks with this choice.
bool tuned_suits(const struct node *launch, const tg_choice *choice);

// The kernel's generic of that name, or NULL.
const struct generic *tuned_find_generic(const struct kernel *kernel, const char *name);

#endif
