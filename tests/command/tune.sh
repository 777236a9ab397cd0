# `tegula tune`: the winner, progress, records across processes, and wrong usage.
. "$(dirname "$0")/common.sh"

cat >k.tile <<'T'
kernel void twice<int B, bool BROKEN = false>(mut f32 y[N] at [i : B])
{
    static_assert(!BROKEN, "asked to break");
    y[i : B] *= 2;
}

kernel void count<int B = 64>(mut int y[N] at [i : B])
{
    y[i : B] = iota<B>();
}
T
exits 0 tegula tune k.tile twice B=32,64 BROKEN=false,true N=256 --hint warps=4,8
prints '^B=(32|64) BROKEN=0 warps=[48]  [0-9.]+ us$'
complains '^\[1/8\] B=32 BROKEN=0 warps=4  [0-9.]+ us$' '^\[8/8\] .*cannot run: .*asked to break'
mv stdout first
exits 0 tegula tune k.tile twice B=32,64 BROKEN=false,true N=256 --hint warps=4,8
cmp first stdout || fail "another winner was remembered"
[ "$(grep -c remembered stderr)" = 8 ] || fail "a candidate was timed again"

for change in N=512 "N=256 --afresh" "N=256 -DOTHER"; do
    exits 0 tegula tune k.tile twice B=32,64 BROKEN=false,true --hint warps=4,8 $change
    ! grep -q remembered stderr || fail "a timing was remembered despite $change"
done

exits 0 tegula tune k.tile count N=256 --budget 1 --nearby
prints '^B=64 '
complains "B=128 .*'y' differs"
exits 0 tegula tune k.tile count N=200 --budget 1 --nearby
[ ! -s stderr ] || fail "a nearby shape was searched again"
exits 0 tegula tune k.tile count B=32,64,128 --compare
prints '^B=64 '

exits 1 tegula tune k.tile twice B=32,64 BROKEN=true
complains 'asked to break' 'none of the 2 candidates'
exits 1 tegula tune k.tile twice B=32 --hint wraps=4,8
complains "no hint 'wraps'"
exits 2 tegula tune k.tile twice B=32 --budget soon
complains 'number of seconds'
exits 2 tegula tune k.tile twice B=32,many
