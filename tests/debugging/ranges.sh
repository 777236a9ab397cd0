# A profiler gets NVTX ranges.
. "$(dirname "$0")/../command/common.sh"

export NVTX_INJECTION64_PATH=$build/lib/librange_printer.so
echo 'kernel void one(mut f32 y[N] at [i]) { y[i] = 1; }' >k.tile
exits 0 tegula run k.tile one N=2 --out y=y.npy
prints '^domain Tegula$' '^push check k.tile$' '^push compile one for ' '^push load one$' \
    '^push queue one$' '^push wait$'
[ "$(grep -c ^push stdout)" = "$(grep -c ^pop stdout)" ] || fail "a range was left open"
holds y.npy f4 '1 1'
