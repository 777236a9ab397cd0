// Ops: work that is described now and run later. Any thread may call any of this.
//
// A function that takes an op consumes it, even when it fails; tg_share alone does not. An op keeps
// its tensors alive. Ops that conflict on a tensor run in the order in which they were submitted,
// whatever the stream or thread. If any part of an op is refused, no part runs.
#ifndef TEGULA_OP_H
#define TEGULA_OP_H

#include <tegula/handle.h>

// Both take all the elements in row-major order, and neither can be captured. tg_write copies
// `bytes` before it returns. tg_read fills `bytes` only inside a successful wait for its op.
TG_API tg_op tg_write(tg_tensor tensor, const void *bytes, size_t size);
TG_API tg_op tg_read(tg_tensor tensor, void *bytes, size_t size);

// The shapes and types must agree, and the two must not overlap. Between two devices, both must
// be contiguous.
TG_API tg_op tg_copy(tg_tensor to, tg_tensor from);

// Sets every element to `value`, converted as a cast in a kernel would.
TG_API tg_op tg_fill(tg_tensor tensor, double value);

// Does nothing, but is ordered as a write: waiting for it waits for every earlier use of the
// tensor.
TG_API tg_op tg_touch(tg_tensor tensor);

// Does nothing: the start of a chain that a loop builds.
TG_API tg_op tg_nothing(void);

// An op that carries TG_INVALID and a copy of `message`, by which a function of yours that returns
// an op can refuse its arguments as this library's do.
TG_API tg_op tg_refuse(const char *message);

// `second` sees all that `first` wrote.
TG_API tg_op tg_then(tg_op first, tg_op second);

// Each op sees all that those before it wrote. TG_CHAIN(a, b, c) counts them itself.
TG_API tg_op tg_chain(const tg_op *ops, int count);
#ifdef __cplusplus
template <typename... T> inline tg_op tg_chain_of(T... ops)
{
    const tg_op list[] = {ops...};
    return tg_chain(list, static_cast<int>(sizeof...(T)));
}
#define TG_CHAIN(...) tg_chain_of(__VA_ARGS__)
#else
#define TG_CHAIN(...) \
    tg_chain((const tg_op[]){__VA_ARGS__}, (int)(sizeof((tg_op[]){__VA_ARGS__}) / sizeof(tg_op)))
#endif

// Both, in no set order. It is an error if one writes what the other reads or writes.
TG_API tg_op tg_join(tg_op one, tg_op other);

// Another handle to the same work, for another consumer. The work runs once, where it is first
// reached; every consumer waits for it and reports its failure.
TG_API tg_op tg_share(tg_op op);

// Calls `function` on a thread of the library's, after the earlier parts of the op that it is in
// and before the later ones. A result other than TG_OK becomes the op's. The function may release
// handles, but may not allocate tensors, run or wait for ops, or call CUDA.
TG_API tg_op tg_callback(tg_status (*function)(void *data), void *data);

// Runs on `stream` the op's work for that stream's device.
TG_API tg_op tg_on(tg_op op, tg_stream stream);

#define TG_MAX_LABEL 127 // bytes

// Names the op's parts in errors and traces, and for tg_rebind. A part that has a label already,
// or is shared, stays as it is. The text is copied.
TG_API tg_op tg_label(tg_op op, const char *label);

// Runs the op and waits for it.
TG_API tg_status tg_sync(tg_op op);

// Starts the op, at the least cost, and reports only a refusal. tg_device_sync reports a later
// failure; until it has, so does a wait for a tg_read or tg_touch of what depends on the op. The op
// may not hold a tg_read.
TG_API tg_status tg_submit(tg_op op);

#endif
