// Tegula: safe tile kernels for GPUs, from C. This header includes the whole API.
#ifndef TEGULA_TEGULA_H
#define TEGULA_TEGULA_H

#include <tegula/base.h>
#include <tegula/cache.h>
#include <tegula/data.h>
#include <tegula/device.h>
#include <tegula/future.h>
#include <tegula/graph.h>
#include <tegula/handle.h>
#include <tegula/interop.h>
#include <tegula/kernel.h>
#include <tegula/op.h>
#include <tegula/tensor.h>
#include <tegula/trace.h>
#include <tegula/tune.h>

#endif
