// See nccl.h.
#include "nccl.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>

enum { NCCL_SUM = 0, NCCL_F16 = 6, NCCL_F32 = 7, NCCL_BF16 = 9 };

static struct {
    int (*connect)(void **communicators, int count, const int *devices);
    int (*all_reduce)(const void *from, void *to, size_t count, int type, int operation,
                      void *communicator, void *stream);
    const char *(*describe)(int result);
    char failure[256];
} nccl;

static bool find(void *library, const char *name, void *function)
{
    void *symbol = dlsym(library, name);
    memcpy(function, (void *)&symbol, sizeof symbol);
    return symbol;
}

static void open_library(void)
{
    void *library = dlopen("libnccl.so.2", RTLD_NOW | RTLD_LOCAL);
    if (!library || !find(library, "ncclCommInitAll", (void *)&nccl.connect) ||
        !find(library, "ncclAllReduce", (void *)&nccl.all_reduce) ||
        !find(library, "ncclGetErrorString", (void *)&nccl.describe))
        snprintf(nccl.failure, sizeof nccl.failure, "%s", dlerror());
}

bool qwen_nccl_connect(int count, void **communicators)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, open_library);
    if (*nccl.failure)
        return QWEN_FAIL("--devices needs NCCL: install it, or put it on LD_LIBRARY_PATH (%s)",
                         nccl.failure);
    int result = nccl.connect(communicators, count, NULL);
    return result == 0 || QWEN_FAIL("NCCL cannot connect %d GPUs: %s; NCCL_DEBUG=WARN says more",
                                    count, nccl.describe(result));
}

tg_status qwen_nccl_all_reduce(const tg_call_context *call)
{
    const tg_tensor_info *tensor = call->tensors;
    int type = tensor->dtype == TG_F32 ? NCCL_F32 : tensor->dtype == TG_F16 ? NCCL_F16 : NCCL_BF16;
    return nccl.all_reduce(tensor->data, tensor->data, (size_t)tensor->count, type, NCCL_SUM,
                           call->data, call->stream) == 0
               ? TG_OK
               : TG_DEVICE_ERROR;
}
