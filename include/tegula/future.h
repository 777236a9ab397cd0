// Futures: ops in flight. Any thread may call any of this.
//
// The caller releases a future, and may do so at any time: the work goes on, its memory stays
// alive, and the buffers of its tg_read calls are never touched.
#ifndef TEGULA_FUTURE_H
#define TEGULA_FUTURE_H

#include <tegula/handle.h>

// Consumes the op and starts it.
TG_API tg_future tg_async(tg_op op);

// Waits, and gives the op's status. Waiting again gives it again.
TG_API tg_status tg_wait(tg_future future);

// The same, but gives TG_TIMEOUT if the op is still running after that long.
TG_API tg_status tg_wait_for(tg_future future, double seconds);

// Whether tg_wait would return at once, as it does for a failed or released future.
TG_API bool tg_poll(tg_future future);

// A file descriptor that becomes readable when the op ends, and stays so, for poll or libuv.
// The future owns it: do not read or close it, and stop watching it before the release.
TG_API tg_status tg_future_fd(tg_future future, int *fd);

// Calls `function` once when the op ends, even if the future is released first: on a thread of the
// library's, or here if it has ended already. A future takes one such function. It may use the
// whole API; while it runs, it delays other notices from the op's stream.
TG_API tg_status tg_future_notify(tg_future future, void (*function)(tg_status status, void *data),
                                  void *data);

#endif
