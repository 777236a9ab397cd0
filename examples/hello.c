// A kernel with no tensors: the launch gives the grid, and each program prints a line.
#ifdef __TEGULA__
kernel void hello()
{
    printf("Hello from program %d of %d\n", program_id(0), program_count(0));
}
#else
#include "example.h"
#include "hello.tile.h"

int main(void)
{
    must(tg_sync(tg_grid(hello(), TG_SHAPE(4))));
    return 0;
}
#endif
