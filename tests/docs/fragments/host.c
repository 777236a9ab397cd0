// The fragments of docs/host.md.
#ifdef __TEGULA__
#include "saxpy.tile"
#else
#include "common.h"
#include "host.tile.h"

static void first(void)
{
#include "first.inc"
    expect(result[1023] == 2, "twice x");
}

static void scoped(void)
{
    tg_tensor x = filled(TG_SHAPE(32), 1), y = filled(TG_SHAPE(32), 0);
#include "scope.inc"
    must(status);
    expect(tg_check(row) == TG_INVALID, "the slice to be released");
    expect_first(y, 3);
}

static void replay(void)
{
    tg_tensor x = filled(TG_SHAPE(8), 1), other = filled(TG_SHAPE(8), 10);
    tg_tensor y = filled(TG_SHAPE(8), 0), z = filled(TG_SHAPE(8), 0);
#include "graph.inc"
    expect_first(y, 7);
    expect_first(z, 8);
}

// Stand-ins for cuBLAS, on the CPU.
static const float two = 2;

static void cublasSetStream(void *handle, void *stream)
{
    (void)handle, (void)stream;
}

static int cublasSscal(void *handle, int count, const float *factor, float *x, int step)
{
    (void)handle;
    for (int i = 0; i < count; i++, x += step)
        *x *= *factor;
    return 0;
}

#include "scale.inc"

static void foreign(void)
{
    must(tg_device_use(tg_device_cpu(0)));
    tg_tensor x = filled(TG_SHAPE(8), 3);
    void *handle = NULL;
#include "foreign.inc"
    must(tg_sync(op));
    expect_first(x, 6);
}

int main(void)
{
    first();
    scoped();
    replay();
    foreign();
}
#endif
