// The few calls of the CUDA driver and of cuBLAS that the benchmarks make. Each returns 0 if it
// succeeds.
#include "peers.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { CUBLAS_OP_N = 0, CUDA_R_16F = 2, CUBLAS_COMPUTE_32F = 68, CUBLAS_GEMM_DEFAULT = -1 };

static struct {
    int (*cuCtxSetCurrent)(void *context);
    int (*cuEventCreate)(void **event, unsigned flags);
    int (*cuEventRecord)(void *event, void *stream);
    int (*cuEventSynchronize)(void *event);
    int (*cuEventElapsedTime)(float *milliseconds, void *start, void *end);
    int (*cuMemcpyDtoDAsync_v2)(uint64_t to, uint64_t from, size_t size, void *stream);
    int (*cublasCreate_v2)(void **handle);
    int (*cublasSetStream_v2)(void *handle, void *stream);
    int (*cublasGemmEx)(void *handle, int a_form, int b_form, int m, int n, int k,
                        const void *alpha, const void *a, int a_type, int a_stride, const void *b,
                        int b_type, int b_stride, const void *beta, void *c, int c_type,
                        int c_stride, int compute_type, int algorithm);
} api;

static tg_stream stream;
static void *cuda_stream, *start_event, *stop_event, *cublas;
static bool is_cuda;
static struct timespec start_time;

#define LOAD(library, name) load((library), #name, (void *)&api.name)
#define CALL(name, ...) require_zero(#name, api.name(__VA_ARGS__))

void require(tg_status status)
{
    if (status != TG_OK) {
        fprintf(stderr, "%s\n", tg_error());
        exit(EXIT_FAILURE);
    }
}

static void require_zero(const char *name, int result)
{
    if (result != 0) {
        fprintf(stderr, "%s failed with %d\n", name, result);
        exit(EXIT_FAILURE);
    }
}

static void load(void *library, const char *name, void *function)
{
    void *symbol = library ? dlsym(library, name) : NULL;
    if (!symbol) {
        fprintf(stderr, "cannot find %s\n", name);
        exit(EXIT_FAILURE);
    }
    memcpy(function, (void *)&symbol, sizeof symbol);
}

static void open_cublas(void)
{
    static const char *const paths[] = {"libcublas.so.13", "/usr/local/cuda/lib64/libcublas.so",
                                        "libcublas.so.12", NULL};
    void *library = NULL;
    for (const char *const *path = paths; *path && !library; path++)
        library = dlopen(*path, RTLD_NOW);
    if (!library)
        return;
    LOAD(library, cublasCreate_v2);
    LOAD(library, cublasSetStream_v2);
    LOAD(library, cublasGemmEx);
    CALL(cublasCreate_v2, &cublas);
    CALL(cublasSetStream_v2, cublas, cuda_stream);
}

tg_device_info peers_open(void)
{
    tg_device_info device;
    require(tg_device_describe(tg_device_default(), &device));
    stream = tg_stream_create(tg_device_default());
    require(tg_stream_native(stream, &cuda_stream));
    is_cuda = device.is_cuda;
    if (!is_cuda)
        return device;
    void *driver = dlopen("libcuda.so.1", RTLD_NOW);
    LOAD(driver, cuCtxSetCurrent);
    LOAD(driver, cuEventCreate);
    LOAD(driver, cuEventRecord);
    LOAD(driver, cuEventSynchronize);
    LOAD(driver, cuEventElapsedTime);
    LOAD(driver, cuMemcpyDtoDAsync_v2);
    CALL(cuCtxSetCurrent, device.context);
    CALL(cuEventCreate, &start_event, 0);
    CALL(cuEventCreate, &stop_event, 0);
    open_cublas();
    return device;
}

bool peers_have_cublas(void)
{
    return cublas != NULL;
}

void peers_submit(tg_op op)
{
    require(tg_submit(tg_on(op, stream)));
}

static tg_tensor_info describe(tg_tensor tensor)
{
    tg_tensor_info info;
    require(tg_tensor_describe(tensor, &info));
    return info;
}

void peers_copy(tg_tensor to, tg_tensor from)
{
    if (is_cuda)
        CALL(cuMemcpyDtoDAsync_v2, (uintptr_t)describe(to).data, (uintptr_t)describe(from).data,
             describe(to).size, cuda_stream);
    else
        peers_submit(tg_copy(to, from));
}

// cuBLAS is column-major, so it is asked for the transpose: b' a'.
void peers_matmul(tg_tensor c, tg_tensor a, tg_tensor b)
{
    const float one = 1, zero = 0;
    int size = (int)describe(c).shape.extents[0];
    CALL(cublasGemmEx, cublas, CUBLAS_OP_N, CUBLAS_OP_N, size, size, size, &one, describe(b).data,
         CUDA_R_16F, size, describe(a).data, CUDA_R_16F, size, &zero, describe(c).data, CUDA_R_16F,
         size, CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DEFAULT);
}

void peers_start_timer(void)
{
    if (is_cuda) {
        CALL(cuEventRecord, start_event, cuda_stream);
    } else {
        require(tg_stream_sync(stream));
        clock_gettime(CLOCK_MONOTONIC, &start_time);
    }
}

double peers_stop_timer(void)
{
    if (is_cuda) {
        float milliseconds;
        CALL(cuEventRecord, stop_event, cuda_stream);
        CALL(cuEventSynchronize, stop_event);
        CALL(cuEventElapsedTime, &milliseconds, start_event, stop_event);
        require(tg_stream_sync(stream));
        return milliseconds / 1e3;
    }
    struct timespec end;
    require(tg_stream_sync(stream));
    clock_gettime(CLOCK_MONOTONIC, &end);
    return (double)(end.tv_sec - start_time.tv_sec) +
           1e-9 * (double)(end.tv_nsec - start_time.tv_nsec);
}
