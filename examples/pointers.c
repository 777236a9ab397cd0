// Raw pointers, in a kernel whose author answers for every address. Its launcher's name says so.
#ifdef __TEGULA__
// clang-format off
// Each program owns B elements of `to`; nothing checks that, or that `from` has n elements.
unsafe kernel void reverse<int B = 128>(f32 *to, const f32 *from, int n)
{
    auto index = program_id(0) * B + iota<B>();
    where (index < n)
        to[index] = from[n - 1 - index];
}

// A view built from a pointer pads and clips at its edges, as a tensor does.
unsafe kernel void diagonal<int B = 128>(mut f32 to[N] at [i : B], const f32 *matrix)
{
    auto elements = strided_view(matrix, N, N + 1);
    to[i : B] = elements[i : B];
}
// clang-format on
#else
#include "example.h"
#include "pointers.tile.h"

enum { SIDE = 30, COUNT = SIDE * SIDE, BLOCK = 128 };

int main(void)
{
    tg_tensor rising = tg_arange(TG_F32, 0, COUNT, 1);
    tg_tensor falling = tg_empty(TG_F32, TG_SHAPE(COUNT));
    tg_tensor picked = tg_empty(TG_F32, TG_SHAPE(SIDE));
    float result[SIDE];

    tg_op op = reverse_unsafe(falling, rising, COUNT);
    op = tg_grid(tg_generic(op, "B", BLOCK), TG_SHAPE((COUNT + BLOCK - 1) / BLOCK));
    op = tg_then(op, diagonal_unsafe(tg_mut(picked), falling));
    must(tg_sync(tg_then(op, tg_read(picked, result, sizeof result))));
    must(tg_print(picked, stdout));
    for (int i = 0; i < SIDE; i++)
        expect(result[i] == (float)(COUNT - 1 - i * (SIDE + 1)), "the reversed matrix's diagonal");

    tg_release(rising);
    tg_release(falling);
    tg_release(picked);
    return 0;
}
#endif
