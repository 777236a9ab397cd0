// One call of the library: refusing its arguments in its own terms, and chaining its launches.
#ifndef TEGULA_KERNELS_CALL_H
#define TEGULA_KERNELS_CALL_H

#include "support.h"

// Sets of element types, with a bit for each.
enum {
    TYPES_FLOATS = 1 << TG_F16 | 1 << TG_BF16 | 1 << TG_F32, // those that f32 computes for
    TYPES_OPERANDS = TYPES_FLOATS | ((2 << TG_F4E2M1) - (1 << TG_TF32)), // every float but f64
    TYPES_FP8 = 1 << TG_F8E4M3 | 1 << TG_F8E5M2,
    TYPES_INDICES = 1 << TG_I32 | 1 << TG_I64,
    TYPES_INTEGERS = (2 << TG_U64) - (1 << TG_I8),
    TYPES_WHOLE_BYTES = (2 << TG_F8E8M0) - (1 << TG_BOOL),
    TYPES_F32 = 1 << TG_F32,
    TYPES_I32 = 1 << TG_I32,
    TYPES_ANY = -1,
    AS_THE_FIRST = 0, // of a list of arguments
};

int kernels_type_of(tg_tensor tensor); // the set of its one type; of all types for a bad handle

// Each gives an op that carries the refusal; or, of the checks, a zeroed one if all is well. A bad
// handle passes the first two checks, as its launch will carry its error; the others give that
// error.
tg_op kernels_refuse(const char *function, const char *format, ...)
    __attribute__((format(printf, 2, 3)));
tg_op kernels_check_type(const char *function, const char *name, tg_tensor tensor, int types);
tg_op kernels_check_shapes(const char *function, const char *names, const tg_tensor *tensors,
                           int count);
tg_op kernels_check_rank(const char *function, const char *name, tg_tensor tensor, int rank);
tg_op kernels_check_shape(const char *function, const char *name, tg_tensor tensor, tg_shape shape);

// What a tensor must be. `axes` has a letter for each, which stands for one extent throughout a
// list; or it is "", for any shape. A first letter in lower case is an axis that may be absent, and
// "*C" is rows of C elements, on any number of axes. A bad or a zeroed handle passes.
struct argument {
    const char *name;
    tg_tensor tensor;
    int types;
    const char *axes;
};

tg_op kernels_check_arguments(const char *function, const struct argument *arguments, int count);

// Likewise, for a tensor that is to be broadcast.
tg_op kernels_check_broadcast(const char *function, const char *name, tg_tensor tensor, int types,
                              tg_shape shape);

#define RETURN_IF_REFUSED(check) \
    do {                         \
        tg_op refusal = (check); \
        if (refusal.id)          \
            return refusal;      \
    } while (0)

// These return from a public function, before it holds anything.
#define REQUIRE_AS(function, condition, ...) \
    RETURN_IF_REFUSED((condition) ? (tg_op){0} : kernels_refuse(function, __VA_ARGS__))
#define REQUIRE(...) REQUIRE_AS(__func__, __VA_ARGS__)
#define REQUIRE_TYPE(tensor, types) \
    RETURN_IF_REFUSED(kernels_check_type(__func__, #tensor, tensor, types))
#define REQUIRE_TYPE_OF(tensor, model) REQUIRE_TYPE(tensor, kernels_type_of(model))
#define REQUIRE_RANK(tensor, rank) \
    RETURN_IF_REFUSED(kernels_check_rank(__func__, #tensor, tensor, rank))
#define REQUIRE_SHAPE(tensor, ...) \
    RETURN_IF_REFUSED(kernels_check_shape(__func__, #tensor, tensor, TG_SHAPE(__VA_ARGS__)))
#define REQUIRE_SHAPES(...)                                                      \
    RETURN_IF_REFUSED(                                                           \
        kernels_check_shapes(__func__, #__VA_ARGS__, (tg_tensor[]){__VA_ARGS__}, \
                             sizeof((tg_tensor[]){__VA_ARGS__}) / sizeof(tg_tensor)))
#define ARGUMENT(tensor, types, axes) ((struct argument){#tensor, tensor, types, axes})
#define REQUIRE_ARGUMENTS_AS(function, ...)                                               \
    RETURN_IF_REFUSED(kernels_check_arguments(function, (struct argument[]){__VA_ARGS__}, \
                                              sizeof((struct argument[]){__VA_ARGS__}) /  \
                                                  sizeof(struct argument)))
#define REQUIRE_ARGUMENTS(...) REQUIRE_ARGUMENTS_AS(__func__, __VA_ARGS__)
#define REQUIRE_BROADCAST(tensor, types, shape) \
    RETURN_IF_REFUSED(kernels_check_broadcast(__func__, #tensor, tensor, types, shape))
#define REQUIRE_ACTIVATION(activation)                                                         \
    REQUIRE((unsigned)(activation) <= TG_ACTIVATION_TANH, "there is no such activation as %d", \
            (int)(activation))

enum { MAX_HELD = 24 };

// Starts zeroed. It holds the tensors that its functions give, until it ends.
struct call {
    tg_op launches, copies_back;
    int count;
    tg_tensor held[MAX_HELD];
};

tg_tensor call_hold(struct call *call, tg_tensor tensor);
tg_tensor call_scratch(struct call *call, tg_tensor neighbor, tg_dtype dtype, tg_shape shape);

// Of the tensor's type and shape, for a parameter that the kernel will not read.
tg_tensor call_stand_in(struct call *call, tg_tensor tensor);

tg_tensor call_transposed(struct call *call, tg_tensor matrix);
tg_tensor call_batch_of_one(struct call *call, tg_tensor matrix); // any other rank stays as it is

// The tensor in another shape. If no view has that, a contiguous copy: an input is copied now, an
// output when the call ends, and one that is updated at both times.
tg_tensor call_input(struct call *call, tg_tensor tensor, tg_shape shape);
tg_tensor call_output(struct call *call, tg_tensor tensor, tg_shape shape);
tg_tensor call_updated(struct call *call, tg_tensor tensor, tg_shape shape);

void call_add(struct call *call, tg_op op);    // after those added before
tg_op call_end(struct call *call, tg_op last); // gives all of them; `last` may be zeroed
void call_release(struct call *call);          // ends a call that holds tensors alone

#endif
