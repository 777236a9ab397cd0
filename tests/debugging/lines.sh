# Machine code carries the kernel's source lines, which NVIDIA's tools read.
. "$(dirname "$0")/../command/common.sh"

cp "$root/tests/debugging/stray.tile" 'a stray.tile'
emit=(tegula emit 'a stray.tile' stray --grid 1)

exits 0 "${emit[@]}" --to ptx
prints '\.file\s+1 "a stray.tile"'
awk '/\.loc/ { line = $3 } /[ \t]st\./ { print line }' stdout >stores
contains stores '^4$'

need_assembler
for backend in ptx tileir; do
    exits 0 "${emit[@]}" --backend $backend --to cubin -o stray.cubin
    exits 0 readelf --wide --debug-dump=decodedline stray.cubin
    prints '^a stray.tile +4 +0x'
done
prints '^a stray.tile +9 +0x' # Tile IR also gives the call that the store is inlined at
