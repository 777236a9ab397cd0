// The part of XLA's foreign function interface that a handler needs, as of its version 0.3. Its
// structs grow only at their ends.
#ifndef TEGULA_PYTHON_XLA_FFI_H
#define TEGULA_PYTHON_XLA_FFI_H

#include <stddef.h>
#include <stdint.h>

enum {
    XLA_MAJOR = 0,
    XLA_MINOR = 1, // the earliest that has all of this
    XLA_EXTENSION_METADATA = 1,
    XLA_ATTRIBUTE_SCALAR = 3,
    XLA_TYPE_S64 = 5,
    XLA_INVALID_ARGUMENT = 3,
};

struct xla_error;

struct xla_header { // of nearly every struct
    size_t size;
    struct xla_extension *extension;
};

struct xla_version {
    struct xla_header header;
    int major, minor;
};

struct xla_metadata {
    size_t size;
    struct xla_version version;
    uint32_t traits;
};

struct xla_extension {
    size_t size;
    int type;
    struct xla_extension *next;
    struct xla_metadata *metadata; // if it is of that type
};

struct xla_buffer { // row-major, unless the call asks for another layout
    struct xla_header header;
    int type;
    void *data;
    int64_t rank;
    const int64_t *extents;
};

struct xla_buffers {
    struct xla_header header;
    int64_t count;
    const int *kinds;
    struct xla_buffer **items;
};

struct xla_scalar {
    int type;
    const void *value;
};

struct xla_attributes {
    struct xla_header header;
    int64_t count;
    const int *kinds;
    void *names;
    void **items;
};

struct xla_error_query {
    struct xla_header header;
    const char *message;
    int code;
};

struct xla_stream_query {
    struct xla_header header;
    void *context, *stream;
};

struct xla_ordinal_query {
    struct xla_header header;
    void *context;
    int32_t ordinal;
};

struct xla_api {
    struct xla_header header;
    struct xla_version version;
    const void *internal;
    struct xla_error *(*create_error)(struct xla_error_query *query);
    void (*before_stream[3])(void);
    struct xla_error *(*get_stream)(struct xla_stream_query *query);
    void (*before_ordinal[12])(void);
    struct xla_error *(*get_ordinal)(struct xla_ordinal_query *query);
};

struct xla_frame {
    struct xla_header header;
    const struct xla_api *api;
    void *context;
    int stage;
    struct xla_buffers operands, results;
    struct xla_attributes attributes;
};

#endif
