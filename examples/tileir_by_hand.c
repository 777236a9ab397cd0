// Builds a kernel in Tile IR without the language, and assembles it. If there is a GPU, it runs the
// cubin there as a foreign call. The kernel is y = a x + y, in tiles of 256.
#include "library.h"

#include <tegula/tileir.h>

enum { TILE = 256, COUNT = 1000, HOPPER = 90, OLDEST_DRIVER = 13000 };

#define OP(name, ...) TG_TILEIR_OP(b, (name), __VA_ARGS__)
#define FIELD TG_TILEIR_NUMBERS
#define RESULTS(...) FIELD("results", __VA_ARGS__)
#define OPERANDS(...) FIELD("operands", __VA_ARGS__)

// The tiles of the `count` floats at `pointer`. The last one may hang over the end.
static int tiles_at(tg_tileir *b, int pointer, int count)
{
    int type = tg_tileir_tensor_view(b, TG_F32, TG_SHAPE(TG_TILEIR_DYNAMIC), (int64_t[]){1});
    int tensor = OP("make_tensor_view", RESULTS(type), OPERANDS(pointer), FIELD("shape", count));
    type = tg_tileir_tiled_view(b, type, TG_SHAPE(TILE), NULL, "zero");
    return OP("make_partition_view", RESULTS(type), OPERANDS(tensor));
}

// saxpy(float *y, const float *x, float a, int count)
static void build_saxpy(tg_tileir *b)
{
    int pointer = tg_tileir_pointers(b, TG_F32, TG_SCALAR), token = tg_tileir_token(b);
    int integer = tg_tileir_tile(b, TG_I32, TG_SCALAR);
    int tile = tg_tileir_tile(b, TG_F32, TG_SHAPE(TILE));
    int y = tg_tileir_parameter(b, pointer);
    int x = tg_tileir_parameter(b, pointer);
    int a = tg_tileir_parameter(b, tg_tileir_tile(b, TG_F32, TG_SCALAR));
    int count = tg_tileir_parameter(b, integer);

    int block = OP("get_tile_block_id", RESULTS(integer, integer, integer));
    int xs = tiles_at(b, x, count);
    int ys = tiles_at(b, y, count);
    int given = OP("load_view_tko", RESULTS(tile, token), OPERANDS(xs), FIELD("index", block));
    int old = OP("load_view_tko", RESULTS(tile, token), OPERANDS(ys), FIELD("index", block));
    a = OP("reshape", RESULTS(tg_tileir_tile(b, TG_F32, TG_SHAPE(1))), OPERANDS(a));
    a = OP("broadcast", RESULTS(tile), OPERANDS(a));
    int sum = OP("fma", RESULTS(tile), OPERANDS(a, given, old));
    // A load's second result is a token, which orders the store after it.
    OP("store_view_tko", RESULTS(token), OPERANDS(sum, ys), FIELD("index", block),
       FIELD("token", old + 1));
    tg_tileir_op(b, "return", NULL, 0);
}

struct driver {
    const void *cubin;
    void *module;
    int (*load)(void **module, const void *image);
    int (*find)(void **function, void *module, const char *name);
    int (*launch)(void *function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                  unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_bytes,
                  void *stream, void **parameters, void **extra);
};

// The driver takes a tile kernel's true block size from its cubin.
static tg_status queue_saxpy(const tg_call_context *context)
{
    struct driver *driver = context->data;
    void *function, *y = context->tensors[0].data, *x = context->tensors[1].data;
    void *parameters[] = {(void *)&y, (void *)&x, &(float){3}, &(int){COUNT}};
    bool failed = (!driver->module && driver->load(&driver->module, driver->cubin)) ||
                  driver->find(&function, driver->module, "saxpy") ||
                  driver->launch(function, (COUNT + TILE - 1) / TILE, 1, 1, 1, 1, 1, 0,
                                 context->stream, parameters, NULL);
    return failed ? TG_DEVICE_ERROR : TG_OK;
}

static void run(const void *cubin)
{
    struct driver driver = {.cubin = cubin};
    void *library = open_library((const char *[]){"libcuda.so.1", NULL});
    find_function(library, "cuModuleLoadData", (void *)&driver.load);
    find_function(library, "cuModuleGetFunction", (void *)&driver.find);
    find_function(library, "cuLaunchKernel", (void *)&driver.launch);

    static float before[COUNT], given[COUNT], after[COUNT];
    tg_tensor y = tg_uniform(TG_F32, TG_SHAPE(COUNT), 1, 2, 1);
    tg_tensor x = tg_uniform(TG_F32, TG_SHAPE(COUNT), 1, 2, 2);
    must(tg_sync(tg_read(y, before, sizeof before)));
    must(tg_sync(tg_read(x, given, sizeof given)));
    tg_use uses[] = {{y, true}, {x, false}};
    must(tg_sync(
        tg_foreign(&(tg_call){"saxpy", queue_saxpy, &driver, .uses = uses, .use_count = 2})));
    must(tg_sync(tg_read(y, after, sizeof after)));
    for (int i = 0; i < COUNT; i++)
        expect(after[i] == (float)(3.0 * given[i] + before[i]), "3 x + y, rounded once");
    tg_release(x);
    tg_release(y);
    printf("ran: right\n");
}

int main(void)
{
    tg_device_info device;
    must(tg_device_describe(tg_device_default(), &device));
    int architecture = device.is_cuda ? device.architecture : HOPPER;
    tg_tileir *b = tg_tileir_create(&(tg_tileir_options){"saxpy", .architecture = architecture});
    build_saxpy(b);
    const void *cubin;
    size_t size;
    tg_status status = tg_tileir_cubin(b, &cubin, &size);
    if (status == TG_OK)
        printf("assembled: %zu bytes for sm_%d\n", size, architecture);
    else
        fprintf(stderr, "%s\n", tg_tileir_error(b));
    if (status == TG_OK && device.is_cuda && device.driver_version >= OLDEST_DRIVER)
        run(cubin);
    else if (status == TG_OK)
        printf("not run: that needs a GPU, and a driver for CUDA 13\n");
    tg_tileir_destroy(b);
    return status == TG_OK ? EXIT_SUCCESS : status == TG_UNAVAILABLE ? EXIT_SKIPPED : EXIT_FAILURE;
}
