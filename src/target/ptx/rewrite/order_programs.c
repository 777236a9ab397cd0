// The order of programs, where a block's producer runs on into its next program.
#include "target/ptx/rewrite/rewrite.h"

enum { GROUP_ACCUMULATOR = 64 * 64 }; // one this large keeps a warp group busy

void ptx_order_programs(struct ir_function *f, const struct ir_grid_survey *s)
{
    int32_t *hints = f->plan->hints;
    if (s->accumulator) {
        hints[HINT_BAND] = s->is_wide ? 2 * IR_BAND : IR_BAND;
        hints[HINT_PERSISTENT] =
            s->accumulator >= GROUP_ACCUMULATOR && !s->uneven && !s->has_atomics;
        return;
    }
    int rank = f->plan->grid_rank;
    unsigned known = s->has_data_bounds ? s->uneven : s->longer | s->sliding;
    unsigned dealt = rank ? known & 1U << (rank - 1) : 0;
    hints[HINT_PERSISTENT] = s->repeated >= 2 * GROUP_ACCUMULATOR && !(s->uneven & ~dealt) &&
                             !s->has_atomics && (!s->has_data_bounds || (dealt && rank > 1));
    f->has_ragged_columns = hints[HINT_PERSISTENT] && s->has_data_bounds;
    f->reversed_axes |= hints[HINT_PERSISTENT] ? dealt : 0; // a window may grow at first
}
