// The caller's thread may flush subnormals, round another way or trap. Whatever computes a float
// that a kernel or a check will see does so between these two calls, as a device would.
#ifndef TEGULA_BASE_FLOAT_MODE_H
#define TEGULA_BASE_FLOAT_MODE_H

#include <fenv.h>

// Switches the thread to the default mode, and gives the mode that it had.
static inline femode_t float_mode_reset(void)
{
    femode_t mode;
    fegetmode(&mode);
    fesetmode(FE_DFL_MODE);
    return mode;
}

static inline void float_mode_restore(femode_t mode)
{
    fesetmode(&mode);
}

#endif
