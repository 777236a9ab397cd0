// The devices that are open, and code on them. Any thread may call any of it.
#ifndef TEGULA_RUNTIME_DEVICES_H
#define TEGULA_RUNTIME_DEVICES_H

#include "device/device.h"
#include "ir/plan.h"

enum { MAX_DEVICES = 64 };

// Devices last for ever, so these give no reference.
tg_status device_get(tg_device handle, struct device **device);
tg_status device_current(struct device **device);

// Those that are open are numbered from 0.
int devices_count(void);
struct device *device_numbered(int number);

// Between these, no device opens.
void devices_hold(void);
void devices_release(void);

int devices_driver_version(void); // 0 until a GPU is open

// Below MAX_DEVICES, and different for each device.
int device_number(const struct device *device);

// Loads the kernel called `name`, whose frames have `frame_size` slots. The plan, and on a CPU the
// image, must outlive the code. Unload it only when no node that launches it is left.
tg_status code_load(struct device *device, const struct image *image, const char *name,
                    const struct plan *plan, int frame_size, struct device_code **code);
void code_unload(struct device_code *code); // takes NULL too

#endif
