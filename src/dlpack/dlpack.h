// The ABI of DLPack 1.x, from its specification.
#ifndef TEGULA_DLPACK_DLPACK_H
#define TEGULA_DLPACK_DLPACK_H

#include <stdint.h>

enum {
    DLPACK_MAJOR = 1,
    DLPACK_MINOR = 1,

    DLPACK_CPU = 1,
    DLPACK_CUDA = 2,
    DLPACK_CUDA_HOST = 3,
    DLPACK_CUDA_MANAGED = 13,

    DLPACK_READ_ONLY = 1,
    DLPACK_PADDED = 4, // types of less than a byte take a byte each
};

struct dlpack_tensor {
    void *data;
    int32_t device_type, device_id;
    int32_t rank;
    uint8_t code, bits;
    uint16_t lanes;
    int64_t *extents;
    int64_t *strides; // in elements; NULL means row-major
    uint64_t byte_offset;
};

struct DLManagedTensorVersioned {
    uint32_t major, minor;
    void *manager;
    void (*deleter)(struct DLManagedTensorVersioned *self);
    uint64_t flags;
    struct dlpack_tensor tensor;
};

#endif
