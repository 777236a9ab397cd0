// What the library's launch functions share.
//
// None of this reports an error. A bad tensor looks empty here, and the launch that is then made
// from it carries its error, or refuses its rank or type by name.
#ifndef TEGULA_KERNELS_SUPPORT_H
#define TEGULA_KERNELS_SUPPORT_H

#include <tegula/kernels.h>
#include <tegula/tegula.h>

tg_tensor_info kernels_describe(tg_tensor tensor); // zeroed for a bad handle
tg_device_info kernels_device(tg_tensor tensor);   // likewise
bool kernels_use_ptx(tg_tensor tensor);            // that back end compiles for its device

// A negative axis counts from the end. 0 if there is no such axis.
int64_t kernels_extent(tg_tensor tensor, int axis);

// The least power of two that is at least `count`, kept within two powers of two.
int kernels_tile_size(int64_t count, int least, int most);

// A new handle, with every axis but the last merged into one.
tg_tensor kernels_rows(tg_tensor tensor);

// A new tensor on the device of `neighbor`. Release it once the ops that use it are made.
tg_tensor kernels_scratch(tg_tensor neighbor, tg_dtype dtype, tg_shape shape);

// With a scale, and with INT_MAX for no window.
tg_attention_options kernels_attention_options(tg_tensor q, const tg_attention_options *options);

// A new handle to [B][H][D] as [B][G][H / G][D], which is refused if G does not divide H.
tg_tensor kernels_by_group(tg_tensor heads, int64_t groups);

// No tile of keys may cross the end of a page.
int kernels_keys_in_a_tile(tg_tensor k, bool is_paged);

#endif
