# `tegula run`: bindings, outputs, and launches that are refused.
. "$(dirname "$0")/common.sh"

cat >k.tile <<'T'
atomic int calls = 10;
kernel void ramp<type T>(mut T y[N] at [i : 4], T first) { y[i : 4] = (T)(i + iota<4>()) + first; }
kernel void square(mut f32 y[N][N] at [i][j]) { y[i][j] = 1; }
kernel void twice(mut f32 y[N] at [i : 4]) { y[i : 4] *= 2; }
kernel void pick(mut f32 y[1], const f32 x[N], int j) { y[0] = x[j]; }
kernel void tally(atomic int seen[N]) { atomic_add(seen[program_id(0)], 1); atomic_add(calls, 1); }
kernel void keep(mut u64 y[1], u64 value, bool really) { y[0] = really ? value : 0; }
T
exits 0 tegula run k.tile ramp T=f32 N=6 first=0.5 --out y=x.npy
holds x.npy f4 '0.5 1.5 2.5 3.5 4.5 5.5'
exits 0 tegula run k.tile ramp T=int N=6 first=-2 --out y=ints.npy
holds ints.npy d4 '-2 -1 0 1 2 3'
exits 0 tegula run k.tile ramp T=f32 N=5 first=0 --out y=short.npy
exits 0 tegula run k.tile square N=2 --out y=square.npy
exits 0 tegula run k.tile keep value=18446744073709551615 really=true --out y=large.npy
holds large.npy u8 18446744073709551615

exits 0 tegula run "$examples/add.c" add B=4 x=x.npy y=x.npy --hint persistent --out z=z.npy
holds z.npy f4 '1 3 5 7 9 11'
exits 0 tegula run k.tile twice y=z.npy --grid 1 --out y=z.npy
holds z.npy f4 '2 6 10 14 9 11'
exits 0 tegula run k.tile tally N=4 --grid 3 --out seen=seen.npy --out calls=calls.npy
holds seen.npy d4 '1 1 1 0'
holds calls.npy d4 13

# refused ARGUMENT...: the run of add fails, and leaves its output's file as it was.
refused() {
    exits 1 tegula run "$examples/add.c" add "$@" --out z=z.npy
    holds z.npy f4 '2 6 10 14 9 11'
}
refused B=4 x=x.npy y=short.npy
complains "'y'" '\bN\b' '\b5\b' '\b6\b'
refused B=4 x=x.npy y=x.npy N=7
complains "'x'" '\bN\b' '\b6\b' '\b7\b'
refused B=4 x=x.npy y=ints.npy
complains "'y'" f32 i32
refused B=4 x=square.npy y=x.npy
complains "'x'" rank
refused B=4 x=x.npy
complains "'y'" 'y=FILE.npy'
refused B=4 x=x.npy y=absent.npy
complains "'y'" absent.npy
refused B=4 x=x.npy y=k.tile
complains "'y'" k.tile
refused x=x.npy y=x.npy
complains '\bB\b'
refused B=four x=x.npy y=x.npy
complains "'B'" four
refused B=4 x=x.npy y=x.npy w=1
complains "'w'"
refused B=4 x=x.npy y=x.npy --out x=copy.npy
complains "'x'"
refused B=4 x=x.npy y=x.npy --hint haste=1
complains haste

exits 1 tegula run k.tile pick x=x.npy j=6 --out y=picked.npy
complains '^k.tile:5:[0-9]+:' '\b6\b'
[ ! -e picked.npy ] || fail "a failed run wrote its output"
exits 1 tegula run k.tile pick x=x.npy j=4294967296
complains "'j'"
exits 1 tegula run k.tile square
complains '\bN\b'
exits 1 tegula run k.tile tally N=4
complains --grid
exits 1 tegula run k.tile absent
complains "'absent'" 'ramp, square'
exits 1 tegula run k.tile square N=2 --out y=no/such/folder.npy
complains no/such/folder.npy
