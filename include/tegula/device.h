// Devices, their memory and their streams. Any thread may call any of this.
//
// A device is opened on first use and lasts as long as the process. The child of a fork keeps the
// CPU devices, but can use no GPU if its parent had started CUDA.
#ifndef TEGULA_DEVICE_H
#define TEGULA_DEVICE_H

#include <tegula/handle.h>

#define TG_MAX_CPU_DEVICES 16

// The first GPU, or CPU 0 on a machine with none. TEGULA_BACKEND forces the choice. A GPU that is
// present but unusable is an error that names the cause.
TG_API tg_device tg_device_default(void);

// CPU devices share the processor's threads. Each has its own streams and its own figures.
TG_API tg_device tg_device_cpu(int index);
TG_API tg_device tg_device_cuda(int index);

// The count of GPUs: 0 on a machine with none, and an error if there is one that cannot be used.
TG_API tg_status tg_device_cuda_count(int *count);

// Sets the device on which this thread makes tensors. Until then it is the default device.
TG_API tg_status tg_device_use(tg_device device);
TG_API tg_device tg_device_current(void);

typedef struct tg_device_info {
    char name[128];
    bool is_cuda;
    int index;           // among the devices of its kind
    int architecture;    // such as 90; 0 for a CPU
    int processors;      // multiprocessors, or threads
    int driver_version;  // such as 13000; 0 for a CPU
    size_t memory_bytes; // in all
    void *context;       // the CUcontext; NULL for a CPU
    uint64_t spare[8];
} tg_device_info;

TG_API tg_status tg_device_describe(tg_device device, tg_device_info *info);

// Waits for all that was submitted to the device. Reports, once, the first failure among the ops
// that nobody waits for: those given to tg_submit, and those whose futures were released.
TG_API tg_status tg_device_sync(tg_device device);

// In bytes. Borrowed memory is not counted.
typedef struct tg_memory_info {
    size_t in_use;   // by tensors
    size_t peak;     // the most that was in use at once
    size_t reserved; // in use, or pooled for reuse
    size_t pinned;   // host memory, in use or pooled, for host tensors, reads and writes
    uint64_t spare[4];
} tg_memory_info;

TG_API tg_status tg_device_memory(tg_device device, tg_memory_info *info);

// Waits for the device, gives pooled memory back to the system, and starts the peak afresh.
TG_API tg_status tg_device_trim(tg_device device);

// Ops share a pool of streams, unless tg_on names one.
TG_API tg_stream tg_stream_create(tg_device device);

// As tg_device_sync, for one stream.
TG_API tg_status tg_stream_sync(tg_stream stream);

// The same, but it does not wait, and so reports only a failure that has been noticed already.
TG_API tg_status tg_stream_check(tg_stream stream);

#endif
