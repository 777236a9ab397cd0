# Files as people save and name them, files past the limits, and outputs that cannot be finished.
. "$(dirname "$0")/common.sh"

mkdir 'my kernels' 'my data'
export TEGULA_CACHE_DIR="$scratch/my cache"
cat >clean.c <<'T'
#ifdef __TEGULA__
#include "a part.tile" // √2, größer
#define STEP \
    2
kernel void ramp(mut int y[N] at [i : 4])
{
    y[i : 4] = STEP * (i + iota<4>()) + one; /* 一 */
}
#endif
T
printf '// One.\nconstexpr int one = 1;\n' >clean.tile

# saved_by FILTER...: both files, once through the filter, give the same launchers and values.
saved_by() {
    "$@" <clean.c >'my kernels/my ramp.c'
    "$@" <clean.tile >'my kernels/a part.tile'
    exits 0 tegula run 'my kernels/my ramp.c' ramp N=5 --out 'y=my data/y = 1.npy'
    holds 'my data/y = 1.npy' d4 '1 3 5 7 9'
    exits 0 tegula gen 'my kernels/my ramp.c' -o 'made here'
}
same_launchers() { diff -r 'made here' made >stdout || fail "the launchers differ"; }

saved_by cat
cp -r 'made here' made
cp made/*.c clean.tile.c
saved_by sed 's/$/\r/'
same_launchers
saved_by sed '1s/^/\xEF\xBB\xBF/'
same_launchers
saved_by tr '\n' '\r'
same_launchers
saved_by sed 's/    /\t/; s/#/#\t/'
saved_by head -c -1
saved_by sed 's/√/\xFB/' # another code page

printf '\377\376/\0/\0' >wide.tile
exits 1 tegula check wide.tile
complains '^wide.tile:1:1: error: .*UTF-16' 'UTF-8'

cat >k.tile <<'T'
kernel void copy<type T>(mut T y[M][N] at [i][j], const T x[M][N]) { y[i][j] = x[i][j]; }
kernel void single(mut i16 y[1], const i16 x[1]) { y[0] = x[0]; }
T
# npy FILE TYPE FORTRAN SHAPE BYTES
npy() {
    printf "\223NUMPY\3\0\164\0\0\0%-115s\n$5" \
        "{'descr': '$2', 'fortran_order': $3, 'shape': $4, }" >"$1"
}
npy x.npy '>i2' True '(2, 3)' '\0\1\0\4\0\2\0\5\0\3\1\0'
exits 0 tegula run k.tile copy x=<(cat x.npy) --out y=y.npy
holds y.npy d2 '1 2 3 4 5 256'
npy x.npy '>f8' True '(0, 3)' ''
exits 0 tegula run k.tile copy x=x.npy --out y=empty.npy
contains empty.npy "'<f8'.*\(0, 3\)"
printf 'PK\3\4' >x.npz
exits 1 tegula run k.tile copy x=x.npz
complains 'archive, such as a .npz'

npy x.npy '|u1' False '(1, 2147483648)' ''
truncate -s 20M x.npy
exits 1 tegula run k.tile copy x=<(cat x.npy 2>/dev/null && touch all-read)
complains 'limit of 2\^31 - 1'
[ ! -e all-read ] || fail "the elements were read before the header was judged"
exits 1 tegula check x.npy
complains '^x.npy:1:1: error: .*limit of 16 MiB'

# without_room COMMAND...: it can write no more than 1 KiB to a file.
without_room() { (trap '' XFSZ && ulimit -f 1 && exec "$@"); }
exits 1 without_room tegula run 'my kernels/my ramp.c' ramp N=999 --out y=y.npy
complains "cannot write 'y.npy'"
holds y.npy d2 '1 2 3 4 5 256'
exits 1 without_room tegula emit "$examples/attention.tile" attention T=f16 D=64 -o y.npy
complains "cannot write 'y.npy'"
holds y.npy d2 '1 2 3 4 5 256'
exits 1 without_room tegula gen 'my kernels/my ramp.c' -o made
cmp made/*.c clean.tile.c >stdout || fail "a file that could not be written was changed"
[ -z "$(find . -name '*.tmp')" ] || fail "an unfinished file was left"

echo earlier >log
tegula emit k.tile single -o /dev/stdout >>log
contains log '^earlier$' single
