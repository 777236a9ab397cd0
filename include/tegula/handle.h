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
TG_HANDLE(tg_future);
TG_HANDLE(tg_graph);
TG_HANDLE(tg_module);
TG_HANDLE(tg_kernel);
TG_HANDLE(tg_scope);
#undef TG_HANDLE

// An op that is dropped never runs, so the compiler warns of a call whose op is not used.
#if defined(__cplusplus) && __cplusplus >= 201703L
#define TG_NO_DISCARD [[nodiscard]]
#elif defined(__clang__)
#define TG_NO_DISCARD __attribute__((warn_unused_result))
#elif defined(__GNUC__) && __GNUC__ >= 11
#define TG_NO_DISCARD [[__nodiscard__]]
#else
#define TG_NO_DISCARD
#endif

__extension__ typedef struct TG_NO_DISCARD tg_op {
    uint64_t id;
} tg_op;
#undef TG_NO_DISCARD

// Gives up any handle. What it names lives on while an op, a view or a graph uses it. Releasing a
// zeroed handle, a failed one or a device does nothing; releasing twice is TG_INVALID.
#define tg_release(handle) tg_handle_release((handle).id)

// TG_OK if the handle can be used; else the error that it carries, with its message in tg_error().
#define tg_check(handle) tg_handle_check((handle).id)

// Releasing a scope releases each live handle that this thread has made since, latest first, in any
// function or library. It also ends the scopes within it, and leaves tg_error() as it was. Only the
// thread that began a scope can use it.
TG_API tg_scope tg_scope_begin(void);

// Takes a handle out of its scope, and into the one around that if there is one.
#define tg_keep(handle) tg_handle_keep((handle).id)

TG_API tg_status tg_handle_keep(uint64_t id);
TG_API tg_status tg_handle_release(uint64_t id);
TG_API tg_status tg_handle_check(uint64_t id);

#endif
