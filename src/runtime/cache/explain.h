// Says, by source line, what the compiler does with a variant. Any thread may call this.
#ifndef TEGULA_RUNTIME_CACHE_EXPLAIN_H
#define TEGULA_RUNTIME_CACHE_EXPLAIN_H

#include "lang/module.h"
#include "target/target.h"

// Compiles afresh, with another back end if the default one fails, as a launch would. After a back
// end's failure, `text` has what was known until then.
tg_status explain_variant(const struct module *module, const struct kernel *kernel,
                          const struct variant *variant, const struct toolchain *toolchain,
                          struct buffer *text);

#endif
