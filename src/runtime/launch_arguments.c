// Makes tagged arguments. These are functions, not macros, so that bindings can call them.
#include <tegula/kernel.h>

tg_argument tg_tensor_argument(tg_tensor tensor)
{
    return (tg_argument){TG_ARGUMENT_TENSOR, {.tensor = tensor}};
}

tg_argument tg_pieces_argument(tg_pieces pieces)
{
    return (tg_argument){TG_ARGUMENT_PIECES, {.pieces = pieces}};
}

tg_argument tg_signed_argument(int64_t value)
{
    return (tg_argument){TG_ARGUMENT_SIGNED, {.signed_value = value}};
}

tg_argument tg_unsigned_argument(uint64_t value)
{
    return (tg_argument){TG_ARGUMENT_UNSIGNED, {.unsigned_value = value}};
}

tg_argument tg_real_argument(double value)
{
    return (tg_argument){TG_ARGUMENT_REAL, {.real_value = value}};
}

tg_argument tg_like_argument(tg_dtype dtype, tg_shape shape)
{
    return (tg_argument){TG_ARGUMENT_LIKE, {.like = {dtype, shape}}};
}
