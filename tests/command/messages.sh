# Warnings, headers that are shared with the host, and several errors in one run.
source "$(dirname "$0")/common.sh"

# warns COUNT BODY: a kernel with that body gets that many warnings.
warns() {
    echo "kernel void k(atomic int bins[4], const u8 x[N] at [i : 64], const int w[N]) ${3:-} { $2 }" >k.tile
    exits 0 tegula check k.tile
    [ "$(grep -c ': warning: ' stderr)" = "$1" ] || fail "not $1 warnings for: $2"
}

warns 1 'bins[0] = reduce_sum(x[i : 64]);'
complains '^k.tile:1:[0-9]+: warning: `reduce_sum\(x\[i : 64\]\)` may wrap in u8 before it becomes i32$' \
    '^fix: cast an operand to `int` first'
exits 1 tegula check -Werror k.tile
complains 'warning: ' 'which -Werror refuses'
exits 1 tegula gen -Werror k.tile -o generated
[ ! -e generated ] || fail "launchers were written"
warns 1 'bins[0] = (x[i] + x[0]) / 2;'
warns 1 'f32 mean = (f32)(x[i] * 3) / 2;'
warns 1 'for (int k = 0; k < 2; k++) [[unroll]] for (int n = 0; n < 3; n++) bins[n] += x[i] + x[n];'
warns 0 'bins[0] = (u8)(x[i] + x[0]) + reduce_sum((int)x[i : 64]) + reduce_max(x[i : 64]);'
warns 0 'u8 wrapped = x[i] + x[0]; bins[0] = wrapped; bins[1] = (x[i] & 15) + (x[0] >> 4);'
exits 0 tegula check -Werror k.tile

warns 1 'atomic_add(bins[x[i : 64] % 4], 1);'
complains 'passes the end of its tensor' '^fix: put this under `where'
warns 1 'int counts[256]; counts[x[i : 64]] += 1;'
warns 0 'where (i + iota<64>() < N) bins[x[i : 64]] += 1;'
warns 0 'bins[x[i : 64]] += w[i : 64];'
warns 0 'bins[x[i : 64]] += i + iota<64>() < N;'
warns 0 'bins[pad(x[i : 64], 3)] += 1;'
warns 0 'bins[x[i : 64]] += 1;' 'requires(N % 64 == 0)'

printf '#define WIDE\n#ifdef __TEGULA__\n#ifdef WIDE\n#endif\n#endif\n' >host.c
exits 0 tegula check host.c
complains '^host.c:3:8: warning: this macro is defined for the host' 'to a header'

# One ordinary header serves the host and the kernels.
cat >shared.h <<'END'
#ifndef SHARED_H
#define SHARED_H
#include <stdint.h>
#define RADIUS 2
#define WIDTH(radius) (2 * (radius) + 1)
typedef struct range range;
struct range { int32_t low, high; };
enum mode { CLAMP, WRAP = 4 };
static const range limits = {-RADIUS, RADIUS};
extern int verbosity;
void report(const char *format, ...);
static inline int span(range r) { return r.high - r.low + 1; }
#endif
END
cat >both.c <<'END'
#include "shared.h"
#ifdef __TEGULA__
#include "shared.h"
kernel void k() { static_assert(span(limits) + WRAP == WIDTH(RADIUS) + 4); }
#else
int main(void) { return span(limits) + WRAP != WIDTH(RADIUS) + 4; }
#endif
END
exits 0 tegula check -Werror both.c
compile both both.c
exits 0 ./both

cat >wrong.tile <<'END'
int broken(int a) { return a + ; }
int narrows(f32 a) { return a; }
kernel void first(int n) { { int inner = missing; } }
kernel void second(int n) { n = inner; }
kernel void third(int n) { n = broken(n); }
kernel void fourth(f32 a) { narrows(a); }
kernel void fifth(f32 a) { narrows(a); }
END
exits 1 tegula check wrong.tile
[ "$(grep ': error: ' stderr | cut -d: -f2 | xargs)" = "1 3 4 2" ] || fail "other errors were reported"

for n in $(seq 100); do echo "kernel void k$n() { wrong$n; }"; done >many.tile
exits 1 tegula check many.tile
[ "$(grep -c ': error: ' stderr)" = 8 ] || fail "the errors have no limit"
