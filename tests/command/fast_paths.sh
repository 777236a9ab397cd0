# Each fast path of the ptx back end is taken where it should be, and `--explain` says when one is
# not. Results cannot show this, and it needs neither a GPU nor an assembler.
. "$(dirname "$0")/common.sh"
export TEGULA_BACKEND=ptx
unset TEGULA_PTX_TARGET TEGULA_PTXAS
breadth=$root/bench/breadth

# Leaves the remarks and the GPU IR for `prints`.
explain() { exits 0 tegula emit "$@" --explain --to gpu; }
lacks() { ! grep -Eq -- "$1" stdout || fail "stdout has /$1/: $(grep -E -m 1 -- "$1" stdout)"; }
fast() { explain "$@" && lacks 'slow:'; }
ptx() { exits 0 tegula emit "$@" --to ptx; }

in_flight='product: wgmma .*in flight into the next iteration'
overlapped='product: wgmma .*overlapped with the next product'
exchanged='product: wgmma .*operands exchanged, one from registers'
by_tma='load: staged by TMA.*, [2-9] stages'
multicast='load: staged by TMA with multicast'
gathered='gather: staged by cp.async of 16 bytes, [2-9] stages'

# A loop of one product, whose operands come straight from their stages.
streams() {
    fast "$@"
    prints "$in_flight" "$by_tma" 'store: by TMA' 'wgmma_wait count\(1\)' ' tma_store '
}

streams "$examples/matmul.tile" matmul T=f16
prints "$multicast" persistent
for kernel in plain plus_equals while_loop counts_down with_break with_if; do
    streams "$breadth/spellings.tile" $kernel T=f16
    prints "$multicast" 'tma_load .* multicast' persistent m64n256k16
done
streams "$breadth/spellings.tile" reduced_bound T=f16
streams "$examples/experts.tile" experts T=bf16
lacks persistent # blocks that skip spare programs would drift apart, and share nothing in L2
streams "$breadth/spellings.tile" gathered_rows T=f16
prints "$gathered"
streams "$breadth/experts.tile" experts T=bf16
prints "$gathered"
streams "$breadth/convolution.tile" convolution T=bf16 R=3
prints "$gathered"

# Extents of 192 are not padded, and deep steps are cut.
for extents in BN=192 'BM=192 BN=128'; do
    streams "$breadth/spellings.tile" plain T=f16 $extents
    prints m64n192k16 'stages of 24576 bytes'
done
for depth in 96 256; do
    streams "$breadth/spellings.tile" plain T=f16 BK=$depth
    lacks ', [12] stages? of'
done

# Rows that are aligned to only 8 or 4 bytes are staged too.
for bytes in 8 4; do
    explain "$examples/matmul.tile" matmul T=f16 K=$((4096 + bytes / 2))
    prints "load: staged by cp.async of $bytes bytes, [2-9] stages" "$in_flight"
done
ptx "$breadth/unaligned.tile" twice T=f16 C=4100
prints 'ld\.global\.v2\.b32' 'st\.global\.v2\.b32'
ptx "$breadth/unaligned.tile" twice T=f16 C=50257 # its stores are turned to fill whole sectors
prints 'shfl\.sync\.idx'

# Computed operands stay in registers, and are computed two at a time.
fast "$breadth/spellings.tile" scaled_operand T=f16
prints "$exchanged" "$multicast"
ptx "$breadth/spellings.tile" scaled_operand T=f16
prints 'fma\.rn\.f16x2'
lacks 'mul(\.rn)?\.f32'
for extents in '' 'BM=16 BN=64'; do
    fast "$breadth/four_bit.tile" matmul T=bf16 $extents
    prints "$exchanged" "$by_tma"
done
fast "$breadth/four_bit.tile" matvec T=bf16
for kernel in matmul matvec; do
    ptx "$breadth/four_bit.tile" $kernel T=bf16
    prints 'fma\.rn\.bf16x2'
    lacks 'cvt\.rn\.f32\.s32'
done
fast "$breadth/block_scaled.tile" matmul T=bf16
prints 'wgmma m64n128k32 of f8e4m3' "$multicast" 'load: staged .* stages of 512 bytes'

# Two products that the registers cannot hold at once are kept apart. With a single buffer for its
# stores, each warp leaves room for a fourth stage.
halves="$root/kernels/scaled.tile gemm_block_scaled C=bf16 T=f8e4m3 BN=256 --hint warps=8"
fast $halves
prints 'staged by TMA.*, 4 stages of 32768 bytes' ' wgmma .* pinned'

cat >few.tile <<'END'
kernel void k<int M, type W>(mut f32 c[M][N] at [:][n : 64], const bf16 a[M][K], const W b[N][K])
{
    f32 sum[M][64] = 0;
    for (int k = 0; k < K; k += 64)
        sum += mma(a[:][k : 64], transpose((bf16)b[n : 64][k : 64]));
    c[:][n : 64] = sum;
}
END
for weights in i8 u8; do
    ptx few.tile k M=16 W=$weights
    lacks 'cvt\.rn\.f32\.s32'
done
for rows in 1 3 4; do # too few for the tensor cores, until they are repeated
    explain few.tile k M=$rows W=bf16
    prints 'wgmma m64n8k16' "$by_tma"
done

# Settled weights are loaded before the wait for the kernel before, and leave L2 first.
early='overlap: in a graph, it may start before the wait if'
first='cache: it leaves L2 first$'
explain few.tile k M=16 W=bf16
prints "5:20: $early 'a' is settled" "5:50: $early 'b' is settled" "5:50: $first"
lacks '5:20: cache:'
explain "$examples/matmul.tile" matmul T=f16
lacks 'cache:'
cat >matvec.tile <<'END'
kernel void k<GENERICS>(mut f32 y[M] at [m : 4], const f32 w[M][K], const f32 x[K])
{
    f32 sums[4][512] = 0;
    for (int k = 0; k < K; k += 512)
        sums += x[k : 512] * w[m : 4][k : 512];
    y[m : 4] = reshape<4>(reduce_sum(sums, 1));
}
END
fast matvec.tile k -D 'GENERICS=int K' K=2048
prints "5:30: $early 'w' is settled" "5:30: $first" "5:17: $early 'w' and 'x' are settled"
ptx matvec.tile k -D 'GENERICS=int K' K=2048
prints 'L2::evict_first' 'ld\.global\.L1::no_allocate\.L2::cache_hint'
fast matvec.tile k -D 'GENERICS=int UNUSED = 0' # the loop is not unrolled, and waits for both
prints "5:30: $early 'w' and 'x' are settled"
sed -i 's/sums += \(.*\);/{ sums += \1; y[m : 4] = 0; }/' matvec.tile
explain matvec.tile k -D 'GENERICS=int UNUSED = 0'
prints 'overlap: it always waits, as .* a write'

# Codes come straight from the words that were loaded, and each product fuses with its addition.
ptx "$root/kernels/quantized.tile" gemv_quantized C=bf16 T=bf16 S=bf16
prints 'lop3\.b32'
lacks 'bfe\.u32'
cat >dot.tile <<'END'
[[fast_math, warps(1)]] kernel void k(mut f32 y[32][1], const f32 a[32][4], const f32 b[32][4])
{
    y[:][:] = reduce_sum(a[:][:] * b[:][:], 1);
}
END
ptx dot.tile k
sum=$(sed -n 's/.*add\.f32 \(%r[0-9]*\),.*/\1/p' stdout | head -n 1)
grep 'add\.f32' stdout | sed -n 2p | grep -q ", $sum," || fail "products are summed as a tree"

# One token's codes reach mma.sync two at a time, with all their loads in flight before the first.
codes=$root/apps/qwen/model/decode_quantized.tile
ptx "$codes" qwen_quantized_add T=bf16 K=9728 BK=2048 PARTS=8 UNROLLED=1 --hint warps=8
lacks 'mov\.b32 %r[0-9]*, \{%h'
sed -i -n '/mma\.sync/,$p' stdout
lacks 'ld\.global\.L1::no_allocate'
# Scales of which a thread has four are read where they are wanted, and not exchanged.
explain "$codes" qwen_quantized_add T=bf16 K=512 BN=32 UNROLLED=1 --hint warps=4
[ "$(grep -c ' write ' stdout)" = 1 ] || fail "more than the sums go through shared memory"

# Wide floats.
streams "$breadth/wide_floats.tile" tf32_nk
prints 'which rounds it to tf32'
fast "$breadth/wide_floats.tile" tf32_kn
prints "$exchanged" 'which rounds it to tf32'
fast "$breadth/wide_floats.tile" matmul T=f64
prints 'mma.sync m16n8k[0-9]+ of f64' "$by_tma"
explain "$breadth/wide_floats.tile" matmul T=f32
prints 'product: FMA of f32, 64 sums' "$by_tma" 'slow: .* cast its operands to tf32'

# Loops of several products.
attends() {
    explain "$@" T=bf16 D=128
    prints "$overlapped" "$by_tma" 'one from registers' ping-pong take_turn 'store: by TMA'
    lacks 'likely to spill|not staged|mma.sync'
}
for arguments in "$examples/attention.tile attention" "$breadth/scans.tile attention" \
    "$examples/packed_attention.tile packed_attention" "$breadth/scans.tile packed_attention" \
    "$breadth/attention_backward.tile keys" "$breadth/attention_backward.tile queries"; do
    attends "${arguments% *}" "${arguments##* }"
    lacks 'slow:'
done
attends "$breadth/scans.tile" packed_attention
prints persistent
# Under fast_math a row keeps 8 sums, which need no shuffle until the loop has ended.
attends "$breadth/scans.tile" attention
prints '= reduce .* : f32\[128\]\[1\]\[8\]'
for depth in 192 256; do # a query that two products share is not cut, and so loaded twice
    fast "$breadth/scans.tile" attention T=bf16 D=$depth BN=64
    lacks 'm64n64k16 .*one from registers'
    explain "$breadth/scans.tile" attention T=bf16 D=$depth
    prints 'slow: a load in a loop has only one stage'
    lacks 'likely to spill|not staged'
done
fast "$breadth/assorted.tile" nearest T=bf16 D=128
prints "$overlapped"
explain "$breadth/attention_backward.tile" one_pass T=bf16 D=128
lacks 'ping-pong|likely to spill|not staged'
prints "$overlapped" 'atomic: by TMA' ' bulk_add ' 'load: staged .* stages of 256 bytes'

# A tile that is joined from pages is one slot, which wgmma reads.
for page in 16 64; do
    fast "$root/kernels/paged.tile" paged_packed T=bf16 D=128 L=$page BN=128
    prints 'load: staged by TMA, 2 stages of 32768 bytes' "$overlapped"
    lacks "$exchanged"
done
# Pages are read once, and so evicted first, if just one axis of the grid has a single program.
ptx "$root/kernels/paged.tile" paged_parts T=bf16 D=128 L=16
[ "$(grep -A 4 'L2::evict_first' stdout | grep -c 'ld\.param')" = 1 ] || fail "pages are not read once"
# Bytes that are widened for a product are read two at a time, along its depth or its rows.
ptx "$root/kernels/decode.tile" decode_parts T=bf16 C=f8e4m3 D=128 PAGE=64 L=64
prints 'ld\.shared\.u16'
lacks 'ld\.shared\.u8'
# A window of an atomic tensor is written in vectors.
ptx "$root/kernels/rows.tile" softmax_unaligned T=bf16 M=8192 N=8193
prints 'ld\.global[.a-zA-Z1:_]*\.v4' 'st\.relaxed[.a-z]*\.v4'

# Epilogues. The addresses of a row are one register, and offsets.
streams "$breadth/assorted.tile" residual T=bf16
explain "$breadth/assorted.tile" weight_gradient T=bf16 --grid 16,4,4
prints 'atomic: in vectors of 8 bytes' 'slow: this tile is not added by TMA'
ptx "$breadth/assorted.tile" weight_gradient T=bf16 --grid 16,4,4
[ "$(grep -c 'mul\.lo\.s64' stdout)" -lt 16 ] || fail "each element's address is computed apart"

# Kernels with no product.
for type in f32 bf16; do
    fast "$breadth/add_rows.tile" add_rows T=$type
    prints 'atomic: in vectors of 16 bytes'
done
fast "$examples/indexed.tile" embed T=f16 D=128
prints 'gather: in vectors of 16 bytes'
fast "$examples/indexed.tile" append T=f16 D=128
fast "$examples/indexed.tile" histogram
fast "$examples/softmax.tile" softmax T=f16
fast "$examples/fft.tile" fft N=1024
fast "$examples/recurrence.tile" recurrence
fast "$examples/welford.tile" welford T=f32
fast "$examples/experts.tile" route E=64
fast "$breadth/attention_backward.tile" deltas T=bf16 D=128
fast "$breadth/scans.tile" sort_rows T=f32 C=1024
fast "$breadth/scans.tile" histogram

# A function of indices alone is computed before the loop that uses it.
cat >angles.tile <<'END'
kernel void k(mut f32 y[S][H][128] at [s][:][:], const f32 x[S][H][128])
{
    auto turn = cos(s * exp(iota<128>() * -0.1f));
    for (int h = 0; h < H; h += 8)
        y[s][h : 8][:] = x[s][h : 8][:] * turn;
}
END
fast angles.tile k
sed -n '/^ *for /,$p' stdout | grep -Eq '= (cos|exp) ' && fail "cos is computed in each iteration"

# A tile whose columns are updated in turn stays in the registers of its rows' threads.
cat >columns.tile <<END
kernel void k(mut f32 z[M][64] at [m : 128][:])
{
    auto t = z[m : 128][:];
    $(for c in $(seq 63); do echo "t[:][$c] += t[:][$c - 1] * 0.5f;"; done)
    z[m : 128][:] = t;
}
END
fast columns.tile k
[ "$(grep -Ec '^ *barrier| = shuffle' stdout)" -lt 16 ] || fail "columns move between threads"

# Nor does the PTX hold the signed extremes that ptxas 13.0 may get wrong.
echo 'kernel void k(mut int z[32]) { z[:] = min(max(abs(z[:]), z[0]), z[1]); }' >extremes.tile
ptx extremes.tile k
lacks '(min|max)\.s32'

# What makes short kernels shorter.
cat >short.tile <<'END'
[[warps(1)]] kernel void k(mut bf16 z[8][256], mut int sum[1], const bf16 x[N], const int c[32], int at)
{
    [[unroll]] for (int i = 0; i < 8; i++)
        z[i][:] = iota<256>() < at ? x[at * 8 + 256 * i : 256] : (bf16)0;
    sum[0] = reduce_sum(c[:]);
}
END
ptx short.tile k
prints 'redux.sync.add' 'ld.global.*\+3584\]' 'prmt.b32'
lacks 'selp.b16|shfl'
explain "$root/apps/qwen/model/attend.tile" qwen_attend_items -I "$root/kernels" T=bf16 D=128 C=64 R=4
prints "$by_tma" "before the wait if 'keys' and 'table' and 'items' are settled"

# Other GPUs.
fast "$examples/matmul.tile" matmul T=f16 --arch sm_80
prints 'mma.sync m16n8k16 of f16' 'staged by cp.async of 16 bytes, [2-9] stages'
fast "$breadth/block_scaled.tile" matmul T=bf16 --arch sm_89
prints 'mma.sync m16n8k32 of f8e4m3'
fast "$examples/matmul.tile" matmul T=f16 --arch sm_120
prints 'mma.sync m16n8k16 of f16' "$by_tma" 'store: by TMA'

# Each remark, for a kernel that deserves it.
cat >slow.tile <<'END'
kernel void k<int BM = 128, int BN = 128, int BK = 64>(
    mut f16 c[M][N] at [m : BM][n : BN], const f16 a[M][K], const f16 b[K][N])
{
    f32 sum[BM][BN] = 0;
    for (int k = 0; k < K; k += BK) {
        auto x = a[m : BM][k : BK];
        auto y = b[k : BK][n : BN];
        sum = mma(OPERANDS, sum);
    }
    c[m : BM][n : BN] = (f16)sum;
}
END
# slow REMARK OPERANDS ARGUMENT...
slow() {
    explain slow.tile k -D "OPERANDS=$2" "${@:3}"
    prints "^slow.tile:[0-9]+:[0-9]+: slow: .*$1"
}
fast slow.tile k -D 'OPERANDS=x, y'
slow 'not staged .*aligned to 4 bytes' 'a[m : BM][k + 1 : BK], y'
prints 'slow: this section is accessed 2 bytes at a time'
fast slow.tile k -D 'OPERANDS=pad(a[m : BM][k : BK], 1), y'
slow 'not staged .*pads with a value other than 0' 'pad(a[iota<BM>() * 2 + m][k : BK], 1), y'
slow 'not staged .*only the workers compute' \
    'a[m : BM][(int)reduce_max(reduce_max(sum, 0), 1) * 8 : BK], y'
slow 'not staged .*may write its tensor' 'c[m : BM][n : BN], b[k : BN][n : BN]'
prints 'slow: this tile is not stored by TMA: .*also reads or writes that tensor'
slow 'not staged .*do not fit in shared memory' \
    'reshape<BM, BK>(a[m : BK / 2][k : 2 * BM]), y' BM=256 BK=256
slow 'cp.async, not TMA: .*aligned to 16 bytes' 'a[m : BM][k + 4 : BK], y'
slow "cp.async, not TMA: .*tensor's edges" 'window(a[m : BM][k : 48])[0 : BM][0 : BK], y'
slow 'cp.async, not TMA: its padding' 'x, y' BK=24
slow 'goes through shared memory in each iteration' 'abs(x), abs(y)'
slow 'uses mma.sync, not wgmma' 'x, y' BM=32 BN=32
slow 'does not use the tensor cores: they need sides' 'x, y' BK=8
slow 'no room for a producer' 'x, y' --hint warps=32
slow 'likely to spill' 'x, y' BM=256 BN=256 --hint warps=4
slow 'the occupancy is [0-9], not the 4' 'x, y' --hint occupancy=4
slow 'there are [2-7] stages, not the 8 .*shared memory' 'x, y' --hint stages=8
slow 'results are not stored by TMA' '(f16)(x - reduce_max(x, 1)), y' BN=256 BK=256
