// The library, at the sizes that it chooses for real work, must compile for each GPU that the
// manual lists: through tileiras, and to PTX. Neither back end may fall back on the other.
//
// The mock driver only stands for the GPU while those sizes are chosen: nothing runs.
#include "support.h"

#include "runtime/cache/backend.h"
#include "runtime/launch/launch.h"
#include "runtime/schedule/op.h"

#include <stdlib.h>
#include <tegula/kernels.h>

enum { SKIPPED = 77 };

static const struct gpu {
    int architecture, processors;
} gpus[] = {{80, 108}, {86, 82}, {89, 128}, {90, 132}, {100, 148}, {120, 170}, {121, 48}};

static const struct gpu *gpu;
static bool is_by_tileiras;
static int faults, turn;

static void compile(tg_op handle, bool is_wanted, int line)
{
    struct op *op;
    assert_ok(op_take(handle, &op));
    assert_true(op->count > 0);
    for (int i = 0; i < op->count && is_wanted; i++) {
        struct launch_variants variants;
        if (launch_compile(op->nodes[i], gpu->architecture, &variants) != TG_OK) {
            print_error("%s:%d: sm_%d: %s\n", __FILE__, line, gpu->architecture, tg_error());
            faults++;
        }
    }
    op_release(op);
}

// tileiras is slow. So a kind of product is assembled for every GPU that has instructions for it,
// and the GPUs take turns at the rest.
static bool has_turn(void)
{
    return turn++ % COUNT_OF(gpus) == gpu - gpus || !is_by_tileiras;
}

#define FROM(oldest, op) compile((op), !is_by_tileiras || gpu->architecture >= (oldest), __LINE__)
#define IN_TURN(op) compile((op), has_turn(), __LINE__)
#define TENSOR(dtype, ...) keep(tg_empty((dtype), TG_SHAPE(__VA_ARGS__)))

static void products(void)
{
    enum { N = 2048 };
    tg_tensor c = TENSOR(TG_BF16, N, N), a = TENSOR(TG_BF16, N, N), words = TENSOR(TG_TF32, N, N);
    tg_tensor bytes = TENSOR(TG_F8E4M3, N, N), scales = TENSOR(TG_F8E8M0, N, N / 32);
    tg_gemm_options fused = {.bias = TENSOR(TG_BF16, N), .activation = TG_ACTIVATION_GELU};
    FROM(80, tg_gemm(c, a, a));
    FROM(80, tg_gemm(c, words, words));
    FROM(89, tg_gemm(c, bytes, keep(tg_strided(bytes, 0, TG_SHAPE(N, N), (int64_t[]){1, N}))));
    FROM(100, tg_gemm_scaled(c, bytes, scales, bytes, scales));
    IN_TURN(tg_gemm_grouped(c, a, TENSOR(TG_BF16, 2, N, N), TENSOR(TG_I32, 2)));
    IN_TURN(tg_gemm_with(c, a, a, &fused));
    IN_TURN(tg_gemv(TENSOR(TG_BF16, N), a, fused.bias));
}

static void attention(void)
{
    tg_tensor o = TENSOR(TG_BF16, 1, 8, 4096, 128), x = TENSOR(TG_BF16, 1, 8, 4096, 128);
    tg_tensor token = TENSOR(TG_BF16, 1, 32, 128), query = TENSOR(TG_BF16, 1, 32, 128);
    tg_tensor pages = TENSOR(TG_BF16, 64, 8, 64, 128);
    tg_tensor table = TENSOR(TG_I32, 1, 64), lengths = TENSOR(TG_I32, 1);
    FROM(80, tg_attention(o, x, x, x, &(tg_attention_options){.causal = true}));
    IN_TURN(tg_attention_paged(token, query, pages, pages, table, lengths, NULL));
    IN_TURN(tg_rotary(o, x, lengths, 1e4F));
    IN_TURN(tg_attention_append_paged(pages, x, lengths, table));
}

static void rows(void)
{
    enum { ROWS = 64, WIDTH = 4096 };
    tg_tensor y = TENSOR(TG_BF16, ROWS, WIDTH), x = TENSOR(TG_BF16, ROWS, WIDTH);
    tg_tensor row = TENSOR(TG_BF16, WIDTH), ids = TENSOR(TG_I32, ROWS);
    IN_TURN(tg_softmax(y, x));
    IN_TURN(tg_rms_norm(y, x, row, 1e-6F));
    IN_TURN(tg_layer_norm(y, x, row, row, 1e-6F));
    IN_TURN(tg_gated(y, x, x, TG_ACTIVATION_SILU));
    IN_TURN(tg_scan_sum(y, x));
    IN_TURN(tg_transpose(TENSOR(TG_BF16, WIDTH, ROWS), x));
    IN_TURN(tg_embedding(y, x, ids));
    IN_TURN(tg_argmax(ids, x));
    IN_TURN(tg_top_k(TENSOR(TG_BF16, ROWS, 16), TENSOR(TG_I32, ROWS, 16), x));
    IN_TURN(tg_top_p(ids, x, TENSOR(TG_F32, ROWS), 0.9F, 1));
}

static void the_library_compiles(void **state)
{
    struct device *device;
    struct toolchain toolchain;
    assert_ok(device_current(&device));
    faults = 0;
    for (gpu = gpus; gpu < gpus + COUNT_OF(gpus); gpu++) {
        if (is_by_tileiras && backend_open(&tileir_target, gpu->architecture, &toolchain) != TG_OK)
            skip();
        device->info.architecture = gpu->architecture;
        device->info.processors = gpu->processors;
        turn = 0;
        products();
        attention();
        rows();
        assert_int_equal(check_nothing_is_left(state), 0);
    }
    assert_int_equal(faults, 0);
}

// A process keeps one variant for each architecture, so it tries one back end.
int main(void)
{
    const char *backend = getenv("TEGULA_BACKEND");
    const struct CMUnitTest tests[] = {cmocka_unit_test(the_library_compiles)};
    if (!backend || !mock_driver())
        return SKIPPED;
    is_by_tileiras = strcmp(backend, "tileir") == 0;
    unsetenv("TEGULA_PTX_TARGET");
    return run_on(tg_device_default(), tests, COUNT_OF(tests)) != 0;
}
