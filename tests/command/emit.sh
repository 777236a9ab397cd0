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

exits 0 tegula emit "$examples/add.c" add B=128 --to ptx
prints '^\.target sm_90a' 'entry tile_add'
exits 0 tegula emit "$examples/add.c" add B=128 --to ptx --arch sm_120
prints '^\.target sm_90$'
TEGULA_PTX_TARGET=sm_80 exits 0 tegula emit "$examples/add.c" add B=128 --to ptx
prints '^\.target sm_80'
exits 2 tegula emit "$examples/add.c" add B=128 --to ptx --backend tileir
complains "the tileir back end has no stage 'ptx'"
