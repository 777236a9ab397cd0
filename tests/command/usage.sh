# Help, wrong usage, `check` and `doctor`.
. "$(dirname "$0")/common.sh"

exits 0 tegula --version
prints '^tegula [0-9]+\.[0-9]+\.[0-9]+$'
exits 0 tegula --help
prints 'tegula check' 'tegula gen' 'tegula emit' 'tegula run' 'tegula doctor' 'tegula cache'
exits 0 tegula gen --help
prints '-MF FILE'

exits 2 tegula
exits 2 tegula frobnicate
exits 2 tegula check
exits 2 tegula check "$examples/add.c" --out z=z.npy
complains "'--out' is not an option"
exits 2 tegula check "$examples/add.c" -I
exits 2 tegula gen "$examples/add.c"
exits 2 tegula run "$examples/add.c"
exits 2 tegula run "$examples/add.c" add stray
exits 2 tegula run "$examples/add.c" add B=1 B=2
exits 2 tegula emit "$examples/add.c" add --arch hopper
exits 2 tegula emit "$examples/add.c" add --to nothing
exits 2 tegula doctor --backend nothing
exits 2 tegula cache polish

exits 0 tegula check "$examples"/{add.c,matmul.tile,softmax.tile,attention.tile,indexed.tile}
exits 1 tegula check absent.tile
complains 'absent.tile'

cat >swap.tile <<'T'
kernel void swap(mut f32 y[N][N] at [i][j])
{
    y[j][i] = 1;
}
T
exits 1 tegula check swap.tile
complains '^swap.tile:3:[0-9]+: error: ' 'y\[j\]\[i\] = 1;' '^ +\^' '^fix: '
exits 1 tegula gen swap.tile -o out
[ ! -e out ] || fail "a module with an error left files"

echo 'unsafe kernel void poke(f32 *p) { *p = 1; }' >poke.tile
exits 0 tegula check poke.tile
exits 1 tegula check poke.tile --no-unsafe
complains '^poke.tile:1:' unsafe

mkdir library
echo 'constexpr int piece = WIDTH;' >library/sizes.tile
printf '#include "sizes.tile"\nkernel void one(mut f32 y[N] at [i : piece]) { y[i : piece] = 1; }' >one.tile
exits 1 tegula check one.tile -D WIDTH=4
exits 1 tegula check one.tile -I library
exits 0 tegula check one.tile -Ilibrary -DWIDTH=4

exits 0 tegula doctor --backend cpu
prints '^GPU' '^cpu +works' '^tileir ' '^default +cpu'
