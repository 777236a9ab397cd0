# `tegula gen`: launchers that compile strictly and run, whatever the names and bytes.
. "$(dirname "$0")/common.sh"

cp "$examples/add.c" .
exits 0 tegula gen add.c -o .
compile add add.c add.tile.c
exits 0 ./add
prints '^2$'

# A bare tensor in place of a partition is C's error.
sed 's/tg_partition(z, TG_SHAPE(128))/z/' add.c >bare.c
exits 1 "$compiler" -std=c11 -I "$root/include" -fsyntax-only bare.c
complains tg_pieces

mkdir 'odd $ #folder'
odd='odd $ #folder/9 "??-\xé.tile'
printf '// \001\377 "??/ \\ */ %5000s\r\nconstexpr int one = 1;\r\n' . >'odd $ #folder/part.tile'
cat >"$odd" <<'T'
#include "part.tile"
kernel void exp(mut f32 y[1], f32 errno, /* ??/ */ int new) { y[0] = exp(errno) + new + SHIFT; }
kernel void exp_kernel(mut f32 y[1]) { y[0] += one; }
kernel void read<type T>(mut T y[1], T tg_given, u8 EOF, bool I, i64 int64_t) { y[0] += tg_given; }
unsafe kernel void poke(f32 *p) { *p *= 2; }
kernel void idle() {}
T
exits 0 tegula gen "$odd" -o made/here -D SHIFT=100 -MD -MF rule.d
if tegula doctor --backend cpu | grep -q '^tileir *compiles'; then
    exits 0 tegula gen "$odd" -o assembled -D SHIFT=100 --arch sm_90 T=f32
fi
contains rule.d 'odd\\ \$\$\\ \\#folder/part.tile'
mv made/here/*.tile.h odd.h
mv made/here/*.tile.c odd.c
rm -r 'odd $ #folder'
cat >main.c <<'T'
#include <complex.h>
#include <errno.h>
#include <math.h>
#include <stdio.h>
#include <unistd.h>

#include "add.tile.h"
#include "odd.h"

int main(void)
{
    float real = 0;
    int32_t whole = 0;
    tg_tensor y = tg_zeros(TG_F32, TG_SHAPE(1)), n = tg_ones(TG_I32, TG_SHAPE(1));
    tg_op op = tg_then(exp_kernel_(tg_mut(y), 0, 10), exp_kernel(tg_mut(y)));
    op = tg_then(op, tg_then(tg_grid(poke_unsafe(y), TG_SHAPE(1)), tg_grid(idle(), TG_SHAPE(1))));
    op = tg_then(op, read_kernel(tg_mut(y), 0.5, 0, true, 0));
    op = tg_then(op, read_kernel(tg_mut(n), 6, 0, true, 0));
    op = tg_then(op, tg_join(tg_read(y, &real, sizeof real), tg_read(n, &whole, sizeof whole)));
    if (tg_sync(op) != TG_OK)
        puts(tg_error());
    printf("%g %d\n", real, whole);
    tg_release(y);
    tg_release(n);
    return 0;
}
T
compile odd main.c odd.c add.tile.c
exits 0 ./odd
prints '^224.5 7$'
exits 0 c++ -std=c++11 -Wall -Wextra -Werror -I "$root/include" -fsyntax-only -x c++ -include odd.h /dev/null

: >empty.tile
exits 0 tegula gen empty.tile -o . -MD
contains empty.tile.d '^\./empty.tile.c \./empty.tile.h:'
compile empty.o -c empty.tile.c

# What `tegula gen` wrote in version 1 of the launchers. Programs keep such files, so they are never
# made again. The module has an included file and a define.
cp "$root/tests/command/launchers_1.c.txt" pinned.c
cp "$root/tests/command/launchers_1.h.txt" pinned.h
cat >main.c <<'T'
#include <stdio.h>

#include "pinned.h"

int main(void)
{
    float sum = 0;
    tg_tensor y = tg_zeros(TG_F32, TG_SHAPE(1)), x = tg_ones(TG_F32, TG_SHAPE(1));
    if (tg_sync(tg_then(shift(tg_mut(y), x, 0.5, 1), tg_read(y, &sum, sizeof sum))) != TG_OK)
        puts(tg_error());
    printf("%g\n", sum);
    tg_release(y);
    tg_release(x);
    return 0;
}
T
compile pinned main.c pinned.c
exits 0 ./pinned
prints '^321.5$'
