// Prints 42, by a kernel of its own and one of the library's. It is both C and C++.
#include "answer.tile.h"

#include <stdio.h>
#include <tegula/kernels.h>

// A name that Tegula uses inside, which must not clash with it.
int file_read = 0;

int main(void)
{
    int32_t value = file_read;
    tg_tensor half = tg_zeros(TG_I32, TG_SHAPE(1)), whole = tg_zeros(TG_I32, TG_SHAPE(1));
    tg_op work = tg_then(answer(tg_mut(half)), tg_add(whole, half, half));
    if (tg_sync(tg_then(work, tg_read(whole, &value, sizeof value))) != TG_OK) {
        fprintf(stderr, "%s\n", tg_error());
        return 1;
    }
    printf("%d\n", value);
    return 0;
}
