# An assembler that is missing, old or broken gives a cause and a remedy, and no output.
. "$(dirname "$0")/common.sh"

# fake NAME VERSION ARCHITECTURE ACTION: a tileiras that does ACTION when asked to assemble.
fake() {
    cat >"$1" <<T
#!/bin/sh
case \$1 in
--version) echo "Cuda compilation tools, release $2, V$2.0" ;;
--help) echo "=$3" ;;
--list-versions) echo $2 ;;
*) $4 ;;
esac
T
    chmod +x "$1"
}

refused_with() {
    echo before >add.cubin
    TEGULA_TILEIRAS=$scratch/$1 exits 1 \
        tegula emit "$examples/add.c" add B=128 --to cubin --backend tileir --arch sm_90 -o add.cubin
    contains add.cubin '^before$'
    complains "$scratch/$1" TEGULA_TILEIRAS
}

refused_with absent
complains 'cannot find' 'tegula-install-tileiras'
fake ancient 13.1 sm_90 true
refused_with ancient
complains 'too old' '13\.1'
fake blackwell_only 13.2 sm_100 true
refused_with blackwell_only
complains 'too old' sm_90
fake crashing 13.5 sm_90 'kill -KILL $$'
refused_with crashing
complains crashed
fake failing 13.5 sm_90 'echo no luck >&2; exit 5'
refused_with failing
complains 'status 5' 'no luck'
fake silent 13.5 sm_90 true
refused_with silent
complains 'no cubin'
fake hanging 13.5 sm_90 'exec sleep 100'
TEGULA_TILEIRAS_TIMEOUT=2 refused_with hanging
complains 'did not finish'

# What the default back end cannot compile, ptx takes; a back end that was asked for is not replaced.
fake refusing 13.5 sm_80 'echo no luck >&2; exit 5'
(
    unset TEGULA_BACKEND
    export TEGULA_TILEIRAS=$scratch/refusing
    exits 0 tegula emit "$examples/add.c" add B=128 --arch sm_80 --explain
    prints '^tileir cannot compile the kernel, so ptx takes it: .*status 5' 'no luck'
    echo 'kernel void total(atomic bf16 y[1]) { atomic_add(y[0], 1); }' >total.tile
    exits 0 tegula emit total.tile total --grid 1 --arch sm_80 --explain
    prints 'so ptx takes it: .*atomic add of bf16'
    TEGULA_TIMINGS=1 exits 0 tegula cache fill "$examples/add.c" --arch sm_80 -o taken B=128
    complains 'failing, so ptx takes the kernel: .*status 5' 'compile add for ptx sm_80'
    grep -q '\.target sm_80' taken/*.precompiled || fail "the stored kernel is not PTX"
    exits 1 tegula cache fill "$examples/add.c" --arch sm_80 --backend tileir -o never B=128
    complains 'no luck'
    TEGULA_TILEIRAS_TIMEOUT=soon exits 1 tegula cache fill "$examples/add.c" --arch sm_80 -o never B=128
    complains TEGULA_TILEIRAS_TIMEOUT
) || exit

fake ptxas 12.0 sm_90 true
TEGULA_PTXAS=$scratch/ptxas exits 0 tegula doctor --backend cpu
prints "^ptx +compiles for sm_90 with .*/ptxas, from sm_90a's PTX"
TEGULA_PTX_TARGET=sm_80 exits 0 tegula doctor --backend cpu
prints "^ptx +compiles for sm_90 with the driver, from sm_80's PTX"
TEGULA_PTX_TARGET=sm_75 exits 0 tegula doctor --backend cpu
prints "^ptx +unusable: TEGULA_PTX_TARGET is 'sm_75'"
TEGULA_PTXAS=$scratch/absent exits 1 tegula emit "$examples/add.c" add B=128 --to cubin --backend ptx
complains 'cannot find ptxas' TEGULA_PTXAS

# None of that stops the CPU, and nothing falls back to it unasked.
export TEGULA_TILEIRAS=$scratch/absent
echo 'kernel void one(mut f32 y[1]) { y[0] = 1; }' >one.tile
exits 0 tegula run one.tile one --backend cpu --out y=y.npy
exits 0 tegula doctor --backend cpu
prints '^tileir +unusable: .*tegula-install-tileiras'
exits 1 tegula run one.tile one --backend tileir --out y=never.npy
complains 'GPU|tileiras'
[ ! -e never.npy ] || fail "a failed run wrote its output"
exits 1 tegula doctor --backend tileir
