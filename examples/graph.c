// Captures three launches once, then replays them with another scalar and another input.
// The first two only read what they share, so the graph lets them overlap.
#ifdef __TEGULA__
// clang-format off
kernel void scale<int B = 256>(mut f32 y[N] at [i : B], const f32 x[N], f32 factor)
{
    y[i : B] = factor * x[i : B];
}

kernel void product<int B = 256>(mut f32 z[N] at [i : B], const f32 x[N], const f32 y[N])
{
    z[i : B] = x[i : B] * y[i : B];
}
// clang-format on
#else
#include "example.h"
#include "graph.tile.h"

enum { COUNT = 1000 };

static void replay(tg_graph graph, tg_tensor output, float expected)
{
    static float result[COUNT];
    must(tg_sync(tg_then(tg_replay(graph), tg_read(output, result, sizeof result))));
    printf("%g\n", result[0]);
    for (int i = 0; i < COUNT; i++)
        expect(result[i] == expected, "factor times x cubed");
}

int main(void)
{
    tg_shape shape = TG_SHAPE(COUNT);
    tg_tensor twos = tg_full(TG_F32, shape, 2), threes = tg_full(TG_F32, shape, 3);
    tg_tensor scaled = tg_empty(TG_F32, shape), squared = tg_empty(TG_F32, shape);
    tg_tensor output = tg_empty(TG_F32, shape);

    tg_op both = tg_join(scale(tg_mut(scaled), twos, 10), product(tg_mut(squared), twos, twos));
    tg_graph graph = tg_capture(tg_then(both, product(tg_mut(output), scaled, squared)));
    tg_release(scaled); // the graph keeps what it uses
    tg_release(squared);

    tg_graph_info info;
    must(tg_graph_describe(graph, &info));
    printf("%d nodes, %d deep\n", info.nodes, info.depth);
    expect(info.nodes == 3 && info.depth == 2, "the first two launches to be independent");

    replay(graph, output, 80);
    must(tg_rebind_real(graph, "factor", 0.5));
    replay(graph, output, 4);
    must(tg_rebind_tensor(graph, twos, threes));
    replay(graph, output, 13.5F);

    tg_release(graph);
    tg_release(twos);
    tg_release(threes);
    tg_release(output);
    return 0;
}
#endif
