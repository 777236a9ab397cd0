# `tegula emit`: every stage that needs no assembler.
. "$(dirname "$0")/common.sh"
export TEGULA_TILEIRAS=/absent/tileiras

exits 0 tegula emit "$examples/matmul.tile" matmul T=f16 BN=256
prints mma 'f32\[128\]\[256\]'
exits 0 tegula emit "$examples/matmul.tile" matmul T=f32 --backend cpu --to ir -o matmul.ir
contains matmul.ir mma
exits 1 tegula emit "$examples/matmul.tile" matmul
complains '\bT\b'

exits 0 tegula emit "$examples/add.c" add B=128 --to tileir --arch sm_90 -o add.tileir
contains add.tileir TileIR
exits 0 tegula emit "$examples/add.c" add B=128 --to tileir
cmp stdout add.tileir

exits 0 tegula emit "$examples/indexed.tile" embed T=f32 D=64 --explain
prints 'indexed.tile:7:[0-9]+'

cat >loops.tile <<'END'
kernel void loops(mut int z[1], const int n[2])
{
    int i = 0, j = 0, limit = n[0];
    while (i <= limit) i += 8;
    while (j < n[1]) j += 8;
    z[0] = i + j;
}
END
exits 0 tegula emit loops.tile loops --explain
prints ':4:5: loop: not counted, as its counter may wrap' ':5:5: loop: not counted, as its limit is read'

exits 0 tegula emit "$examples/add.c" add B=128 --to ptx
prints '^\.target sm_90a' 'entry tile_add'
exits 0 tegula emit "$examples/add.c" add B=128 --to ptx --arch sm_120
prints '^\.target sm_90$'
TEGULA_PTX_TARGET=sm_80 exits 0 tegula emit "$examples/add.c" add B=128 --to ptx
prints '^\.target sm_80'
exits 2 tegula emit "$examples/add.c" add B=128 --to ptx --backend tileir
complains "the tileir back end has no stage 'ptx'"
