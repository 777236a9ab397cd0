// The sizes of the structs that programs allocate, which may change only with the soname.
#include <assert.h>
#include <tegula/embedded.h>
#include <tegula/kernels.h>
#include <tegula/tegula.h>
#include <tegula/tileir.h>

#define SIZE(type, bytes) static_assert(sizeof(type) == (bytes), "take new fields from `spare`")

SIZE(tg_adamw_options, 120);
SIZE(tg_argument, 96);
SIZE(tg_attention_options, 80);
SIZE(tg_binding, 64);
SIZE(tg_cache_counts, 96);
SIZE(tg_call, 80);
SIZE(tg_choice, 656);
SIZE(tg_device_info, 232);
SIZE(tg_embedded_file, 40);
SIZE(tg_foreign_memory, 88);
SIZE(tg_gemm_options, 88);
SIZE(tg_generic_info, 48);
SIZE(tg_graph_info, 48);
SIZE(tg_kernel_info, 64);
SIZE(tg_like, 80);
SIZE(tg_memory_info, 64);
SIZE(tg_module_options, 128);
SIZE(tg_parameter_info, 120);
SIZE(tg_pieces, 88);
SIZE(tg_sampling_options, 96);
SIZE(tg_search, 120);
SIZE(tg_setting, 40);
SIZE(tg_shape, 72);
SIZE(tg_tensor_info, 200);
SIZE(tg_tileir_field, 32);
SIZE(tg_tileir_options, 80);
SIZE(tg_tunable, 24);
SIZE(tg_use, 16);
