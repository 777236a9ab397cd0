// Launches transposes and embeddings.
#include "layout.tile.h"
#include "support.h"

// A new handle, in which a matrix has become a batch of one.
static tg_tensor as_batch(tg_tensor tensor)
{
    tg_shape shape = kernels_describe(tensor).shape;
    return tg_broadcast(tensor,
                        shape.rank == 2 ? TG_SHAPE(1, shape.extents[0], shape.extents[1]) : shape);
}

tg_op tg_transpose(tg_tensor y, tg_tensor x)
{
    tg_tensor output = as_batch(y), input = as_batch(x);
    tg_op op = transposed(tg_mut(output), input);
    tg_release(output);
    tg_release(input);
    return op;
}

tg_op tg_embedding(tg_tensor y, tg_tensor table, tg_tensor ids)
{
    int columns = kernels_tile_size(kernels_extent(y, 1), 16, 1024);
    return embedding(tg_partition(y, TG_SHAPE(2048 / columns, columns)), table, ids);
}
