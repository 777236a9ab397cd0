// A free list for each size of small block.
#include "runtime/blocks.h"

#include "base/memory.h"
#include "base/status.h"

#include <string.h>

enum { GRAIN = 64, SIZE_CLASSES = 128 };

// Recycling would hide leaks and stale pointers from AddressSanitizer.
#ifdef __SANITIZE_ADDRESS__
enum { MAX_SPARE_BYTES = 0 };
#else
enum { MAX_SPARE_BYTES = 16 << 20 };
#endif

struct spare {
    struct spare *next;
};

static struct spin_lock lock;
static struct spare *spares[SIZE_CLASSES];
static size_t spare_bytes, in_use;

static void *take_spare(size_t grains)
{
    spin_lock(&lock);
    struct spare *spare = grains < SIZE_CLASSES ? spares[grains] : NULL;
    if (spare) {
        spares[grains] = spare->next;
        spare_bytes -= grains * GRAIN;
        in_use++;
    }
    spin_unlock(&lock);
    return spare;
}

void *block_allocate(size_t size)
{
    size_t grains = (size + GRAIN - 1) / GRAIN;
    void *block = NULL;
    if (!fault_point()) {
        block = take_spare(grains);
        if (block)
            return memset(block, 0, size);
        block = memory_allocate(grains * GRAIN);
    }
    if (!block) {
        (void)FAIL_OUT_OF_MEMORY();
        return NULL;
    }
    spin_lock(&lock);
    in_use++;
    spin_unlock(&lock);
    return block;
}

void block_free(void *block, size_t size)
{
    size_t grains = (size + GRAIN - 1) / GRAIN;
    spin_lock(&lock);
    bool keep = grains < SIZE_CLASSES && spare_bytes + grains * GRAIN <= MAX_SPARE_BYTES;
    if (keep) {
        struct spare *spare = block;
        spare->next = spares[grains];
        spares[grains] = spare;
        spare_bytes += grains * GRAIN;
    }
    in_use--;
    spin_unlock(&lock);
    if (!keep)
        memory_free(block);
}

size_t block_count(void)
{
    spin_lock(&lock);
    size_t count = in_use;
    spin_unlock(&lock);
    return count;
}
