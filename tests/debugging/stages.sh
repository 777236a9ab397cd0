# TEGULA_DUMP, TEGULA_TIMINGS and TEGULA_TRACE.
. "$(dirname "$0")/../command/common.sh"

echo 'kernel void one<int B>(mut f32 y[N] at [i : B]) { y[i : B] = 1; }' >k.tile
one=(k.tile one B=4 N=2)

exits 0 tegula run "${one[@]}" --backend cpu
[ ! -s stderr ] || fail "it printed though nothing was asked for"
exits 0 env TEGULA_TIMINGS=1 tegula run "${one[@]}" --backend cpu
complains ' ms  check k.tile$' ' ms  compile one for cpu, B = 4$' \
    '^ +[0-9]+\.[0-9]{3} ms    lowering$' ' ms    placing checks$' ' ms    building$' ' ms  load one$'

# The last IR is what `emit` shows, and a second compilation leaves the first one's dump alone.
exits 0 env TEGULA_DUMP='a folder/dump' tegula run "${one[@]}" --backend cpu
exits 0 env TEGULA_DUMP='a folder/dump' tegula emit "${one[@]}" --backend cpu --to ir
contains 'a folder/dump/one.1/00-variant.txt' '^one for cpu, B = 4$'
contains 'a folder/dump/one.1/01-lowering.ir' program_id store
passes=('a folder'/dump/one.2/*.ir)
cmp -s stdout "${passes[-1]}" ||
    fail "${passes[-1]} is not the final IR"

exits 0 env TEGULA_DUMP=gpu tegula emit "${one[@]}" --to tileir -o one.tilebc
cmp -s one.tilebc gpu/one.1/*-emitting.tilebc || fail "the dumped bytecode differs"

# What cannot be written is reported, and the run goes on.
exits 0 env TEGULA_DUMP=k.tile/dump TEGULA_TRACE=k.tile/trace tegula run "${one[@]}" --out y=y.npy
complains "TEGULA_DUMP: .*'k.tile'" "TEGULA_TRACE: .*k.tile/trace'"
holds y.npy f4 '1 1'

cp k.tile 'a "b".tile'
exits 0 env TEGULA_TRACE=trace.json tegula run 'a "b".tile' one B=4 N=2
contains trace.json '"name":"one"' '"name":"queue one"' '"name":"stream [0-9]+"' \
    '"name":"check a \\u0022b\\u0022.tile"' '^\]\}$'

need_assembler
exits 0 env TEGULA_DUMP=gpu TEGULA_TIMINGS=1 tegula emit "${one[@]}" --backend tileir --to cubin -o one.cubin
complains ' ms    emitting$' ' ms    assembling$'
cmp -s one.cubin gpu/one.2/*-assembling.cubin || fail "the dumped cubin differs"
