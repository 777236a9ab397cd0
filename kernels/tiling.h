// The choice of tiles, and of the split of K, for every matrix product of the library.
#ifndef TEGULA_KERNELS_TILING_H
#define TEGULA_KERNELS_TILING_H

#include "support.h"

enum { MAX_SPLITS = 32, WGMMA_ROWS = 64 };

// How a matrix lies in memory. Zeroed is the best.
struct operand {
    bool lies_across;     // it is not contiguous along K
    bool straddles_lines; // its rows are aligned to the L2 cache's sectors, but not to its lines
    bool defeats_tma;     // they are not aligned to 16 bytes
};

struct product {
    int64_t batch, rows, columns, depth;
    int splits; // 0 leaves it to be chosen
    tg_dtype dtype;
    tg_device_info device;
    bool uses_ptx;
    struct operand left, right;
};

struct tiling {
    int rows, columns, depth, splits;
    int parts; // of a step, that different warps sum; 0 for a kernel that has none
    int cluster, occupancy, band, persistent, warps, stages; // hints; 0 leaves one to the compiler
    bool is_transposed;                                      // see shared/products.tile
};

// Of c = a b, perhaps in a batch.
struct product product_of(tg_tensor c, tg_tensor a, int splits);

// `depth_axis` is -1 or -2.
struct operand operand_of(tg_tensor matrices, int depth_axis);

int tiling_step(const struct product *product); // the usual depth of a tile

// The blocks of the launch, for each multiprocessor.
double tiling_waves(const struct product *product, struct tiling tiling);

struct tiling tiling_of_product(const struct product *product);

// For kernels that hold a second tile of sums.
struct tiling tiling_of_scaled(const struct product *product);

// As that; but a tile may be 256 wide, and is then computed in halves.
struct tiling tiling_of_blocks(const struct product *product);

// For weights of that type, which pass through registers. A tile of one row means no tensor core.
struct tiling tiling_of_quantized(const struct product *product, tg_dtype codes);

// For rows that fall into groups of any size, each with its own right operand. A program makes
// `sums` tiles.
struct tiling tiling_of_groups(const struct product *product, int64_t groups, int sums);

// Gives the launch BM, BN, BK and the hints; and PARTS and TRANSPOSED, unless they are 0.
tg_op tiling_apply(tg_op launch, struct tiling tiling);

#endif
