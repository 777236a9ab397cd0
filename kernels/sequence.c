// Launches the rotary embedding and the cache's appends.
#include "sequence.tile.h"
#include "support.h"

tg_op tg_rotary(tg_tensor y, tg_tensor x, tg_tensor starts, float theta)
{
    int heads = kernels_tile_size(kernels_extent(y, 1), 1, 8);
    int rows = kernels_extent(y, 2) == 1 ? 1 : 32 / heads;
    return rotary(tg_partition(y, TG_SHAPE(1, heads, rows, kernels_extent(y, 3))), x, starts,
                  theta);
}

tg_op tg_attention_append(tg_tensor cache, tg_tensor x, tg_tensor starts)
{
    // For a few rows, one program takes the whole head, rather than many that find nothing to do.
    int rows = kernels_extent(x, 2) <= 64 ? 1 << 20 : 128;
    return cache_append(tg_partition(cache, TG_SHAPE(1, 1, rows, kernels_extent(cache, 3))), x,
                        starts);
}

tg_op tg_attention_append_paged(tg_tensor pages, tg_tensor x, tg_tensor starts, tg_tensor table)
{
    return cache_append_paged(pages, x, starts, table);
}
