# Tiles' subscripts, sorts and segments keep their fast paths in PTX.
source "$(dirname "$0")/common.sh"

ptx() { exits 0 tegula emit --backend ptx --arch sm_90 --to ptx "$@"; }
at_most() { [ "$(grep -Ec -- "$2" stdout)" -le "$1" ] || fail "more than $1 of /$2/"; }

ptx "$root/bench/breadth/scans.tile" histogram
prints 'red\.relaxed\.cta\.shared\.add\.u32'
at_most 0 'shfl'

echo 'kernel void k(mut f32 y[512], const int ids[512]) { y[:] = (y[:])[ids[:] & 511]; }' >take.tile
ptx take.tile k
prints 'ld\.shared'
at_most 0 'shfl'

ptx "$root/bench/breadth/scans.tile" sort_rows T=f32 C=1024 --hint warps=4
at_most 24 'bar\.sync'
at_most 240 'shfl'

ptx "$examples/experts.tile" experts T=f16
prints 'cp\.async\.bulk\.tensor\.2d\.shared' 'cp\.async\.bulk\.tensor\.2d\.global'
