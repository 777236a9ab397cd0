// Handles: small values that name the library's objects.
//
// Any thread may use any handle. Using one that was released or consumed is an error, never a wild
// access. A constructor that fails returns a handle that carries the error into whatever uses it,
// so one check at the end suffices; such a handle needs no release.
#ifndef TEGULA_HANDLE_H
#define TEGULA_HANDLE_H

#include <tegula/base.h>

#define TG_HANDLE(name)   \
    typedef struct name { \
        uint64_t id;      \
    } name

TG_HANDLE(tg_device);
TG_HANDLE(tg_stream);
TG_HANDLE(tg_tensor);
TG_HANDLE(tg_op);
TG_HANDLE(tg_future);
TG_HANDLE(tg_graph);
TG_HANDLE(tg_module);
TG_HANDLE(tg_kernel);
#undef TG_HANDLE

// Gives up any handle. What it names lives on while an op, a view or a graph uses it. Releasing a
// zeroed handle, a failed one or a device does nothing; releasing twice is TG_INVALID.
#define tg_release(handle) tg_handle_release((handle).id)

// TG_OK if the handle can be used; else the error that it carries, with its message in tg_error().
#define tg_check(handle) tg_handle_check((handle).id)

TG_API tg_status tg_handle_release(uint64_t id);
TG_API tg_status tg_handle_check(uint64_t id);

#endif
