// Launches transposes and embeddings.
#include "call.h"
#include "layout.tile.h"

#include <limits.h>

enum { LONG_RUN = 256, SECTOR_BITS = 256 };

// A new handle, in which a matrix has become a batch of one.
static tg_tensor as_batch(tg_tensor tensor)
{
    tg_shape shape = kernels_describe(tensor).shape;
    return tg_broadcast(tensor,
                        shape.rank == 2 ? TG_SHAPE(1, shape.extents[0], shape.extents[1]) : shape);
}

// A run of a row then begins and ends inside sectors, which the L2 cache must first read. Long runs
// have fewer ends.
static bool writes_parts_of_sectors(tg_tensor batch)
{
    tg_tensor_info info = kernels_describe(batch);
    int bits = info.dtype ? tg_dtype_bits(info.dtype) : 0;
    return info.shape.rank == 3 && info.shape.extents[2] >= LONG_RUN && bits >= 8 && bits <= 32 &&
           info.strides[1] % (SECTOR_BITS / bits) && kernels_device(batch).is_cuda;
}

tg_op tg_transpose(tg_tensor y, tg_tensor x)
{
    REQUIRE_ARGUMENTS(ARGUMENT(x, TYPES_ANY, "bMN"), ARGUMENT(y, AS_THE_FIRST, "bNM"));
    tg_tensor output = as_batch(y), input = as_batch(x);
    tg_op op = transposed(tg_mut(output), input);
    if (writes_parts_of_sectors(output))
        op = tg_hint(tg_generic(op, "BM", LONG_RUN), "warps", 8);
    tg_release(output);
    tg_release(input);
    return op;
}

static tg_shape embedding_tile(tg_tensor rows)
{
    int columns = kernels_tile_size(kernels_extent(rows, 1), 16, 1024);
    return TG_SHAPE(2048 / columns, columns);
}

tg_op tg_embedding(tg_tensor y, tg_tensor table, tg_tensor ids)
{
    REQUIRE_ARGUMENTS(ARGUMENT(table, TYPES_ANY, "VD"), ARGUMENT(ids, TYPES_INTEGERS, "N"),
                      ARGUMENT(y, AS_THE_FIRST, "ND"));
    return embedding(tg_partition(y, embedding_tile(y)), table, ids);
}

tg_op tg_embedding_backward(tg_tensor dtable, tg_tensor dy, tg_tensor ids)
{
    REQUIRE_ARGUMENTS(ARGUMENT(dy, TYPES_FLOATS, "ND"), ARGUMENT(ids, TYPES_INTEGERS, "N"),
                      ARGUMENT(dtable, TYPES_FLOATS, "VD"));
    struct call call = {0};
    tg_shape tile = embedding_tile(dy);
    tg_tensor first = call_scratch(&call, dtable, TG_I32, TG_SHAPE(kernels_extent(dtable, 0)));
    tg_tensor sums = call_scratch(&call, dy, TG_F32, kernels_describe(dy).shape);
    call_add(&call, tg_fill(first, INT_MAX));
    call_add(&call, find_first(first, ids));
    call_add(&call, copy_first(tg_partition(sums, tile), dy, first, ids));
    tg_op add = tg_generic(add_others(sums, dy, first, ids), "BN", tile.extents[0]);
    call_add(&call, tg_generic(add, "BD", tile.extents[1]));
    return call_end(&call, spread_sums(tg_partition(dtable, tile), sums, first));
}
