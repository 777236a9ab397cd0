# An error inside a helper or a generic kernel shows the calls and the generics that led there.
. "$(dirname "$0")/../command/common.sh"

cat >k.tile <<'T'
T at_most<type T, int LIMIT, bool STRICT = true>(const T x[N], int j) {
    static_assert(LIMIT < 100, "too large");
    return x[j];
}
auto twice<int B>(const auto x[N], int j) { return at_most<f32, 2 * B>(x, j); }
kernel void pick<int B, int SPARE = 3>(mut f32 y[1], const f32 x[N], int j) { y[0] = twice<B>(x, j); }
kernel void chase(mut f32 y[1], const f32 x[N], const int j[1]) { y[0] = twice<1>(x, j[0] + 9); }
kernel void own<int B>(mut f32 y[1]) { static_assert(B > 1, "too small"); }
kernel void zeros<type T>(mut T y[N]) {}
T
exits 0 tegula run k.tile zeros T=f32 N=4 --out y=x.npy
exits 0 tegula run k.tile zeros T=int N=1 --out y=j.npy

# led_by LIMIT B CALL
led_by() {
    [ "$(grep '^note' stderr)" = "note: in at_most<T = f32, LIMIT = $1, STRICT = true>
note: called from k.tile:5:52 in twice<B = $2>
note: called from $3" ] || fail "the notes differ"
}

exits 1 tegula emit k.tile pick B=64
complains '^k.tile:2:.*too large'
led_by 128 64 'k.tile:6:86 in pick<B = 64, SPARE = 3>'

# One check fails at the launch, and one in the kernel.
exits 1 tegula run k.tile pick B=8 x=x.npy j=4
complains '^k.tile:3:'
led_by 16 8 'k.tile:6:86 in pick<B = 8, SPARE = 3>'
exits 1 tegula run k.tile chase x=x.npy j=j.npy
complains '^k.tile:3:'
led_by 2 1 k.tile:7:74

exits 1 tegula emit k.tile own B=1
complains 'too small' '^note: in own<B = 1>$'

# A kernel that no generics could mend is refused before it has any, so none are shown.
cat >wrong.tile <<'T'
int half<int B>(int n) { return n[0]; }
kernel void wrong<int B>(mut int y[1]) { y[0] = half<B>(1); }
T
exits 1 tegula check wrong.tile
complains '^note: in half$' '^note: called from wrong.tile:2:49$'
