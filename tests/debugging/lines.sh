# Machine code carries the kernel's source lines, which NVIDIA's tools read.
. "$(dirname "$0")/../command/common.sh"

need_assembler
cp "$root/tests/debugging/stray.tile" 'a stray.tile'
exits 0 tegula emit 'a stray.tile' stray --grid 1 --backend tileir --to cubin -o stray.cubin
exits 0 readelf --wide --debug-dump=decodedline stray.cubin
prints '^a stray.tile +4 +0x' '^a stray.tile +9 +0x' # the store, and the call that it is inlined at
