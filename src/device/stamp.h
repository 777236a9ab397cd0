// Stamps: moments in a stream's order, by the device's own clock. One thread uses each.
#ifndef TEGULA_DEVICE_STAMP_H
#define TEGULA_DEVICE_STAMP_H

#include "device/device.h"

struct stamp {   // starts zeroed
    void *event; // on a GPU
    int64_t nanoseconds;
};

tg_status stamp_create(struct device *device, struct stamp *stamp);
void stamp_destroy(struct device *device, struct stamp *stamp); // takes a zeroed one too

// The command that sets the stamp, which must last until it has run.
struct command stamp_command(struct stamp *stamp);

// Once both commands have run.
tg_status stamp_interval(struct device *device, const struct stamp *start, const struct stamp *end,
                         double *seconds);

#endif
