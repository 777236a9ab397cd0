// The choice of tiles, and of the split of K, for every matrix product of the library.
#ifndef TEGULA_KERNELS_TILING_H
#define TEGULA_KERNELS_TILING_H

#include "support.h"

struct product {
    int64_t batch, rows, columns, depth;
    int splits; // 0 leaves it to be chosen
    tg_dtype dtype;
    tg_device_info device;
    bool uses_ptx;
};

struct tiling {
    int rows, columns, depth, splits;
    int cluster, occupancy, band, warps, stages; // hints; 0 leaves one to the compiler
    bool is_transposed;                          // see shared/products.tile
};

// Of c = a b, perhaps in a batch.
struct product product_of(tg_tensor c, tg_tensor a, int splits);

struct tiling tiling_of_product(const struct product *product);

// For kernels that hold a second tile of sums.
struct tiling tiling_of_scaled(const struct product *product);

// For weights of that type, which pass through registers. A tile of one row means no tensor core.
struct tiling tiling_of_quantized(const struct product *product, tg_dtype codes);

// For rows that fall into groups of any size, each with its own right operand. A program makes
// `sums` tiles.
struct tiling tiling_of_groups(const struct product *product, int64_t groups, int sums);

// Gives the launch BM, BN, BK and the hints; and TRANSPOSED, if that is true.
tg_op tiling_apply(tg_op launch, struct tiling tiling);

#endif
