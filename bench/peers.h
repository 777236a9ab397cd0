// The stream that everything is timed on, and what Tegula is compared with there: the driver's copy
// and cuBLAS. Both libraries are opened at run time. Any failure ends the program.
#ifndef TEGULA_BENCH_PEERS_H
#define TEGULA_BENCH_PEERS_H

#include <tegula/tegula.h>

void require(tg_status status);

// Opens the default device. The rest may be called only after this.
tg_device_info peers_open(void);
bool peers_have_cublas(void);

void peers_submit(tg_op op);
void peers_copy(tg_tensor to, tg_tensor from);
void peers_matmul(tg_tensor c, tg_tensor a, tg_tensor b); // square, f16, summed in f32

// The seconds between the two on the stream: by the device's events, or on a CPU by the clock.
void peers_start_timer(void);
double peers_stop_timer(void);

#endif
