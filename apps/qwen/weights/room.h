// Whether weights or a cache fit in the memory of the current device, which `device` describes.
#ifndef QWEN_ROOM_H
#define QWEN_ROOM_H

#include "error.h"

#include <tegula/device.h>

bool qwen_may_fit(const tg_device_info *device, size_t needed); // on a GPU, only trying can tell

// Says what is needed and what is free, after `opening`, and gives false.
bool qwen_refuse_size(const tg_device_info *device, const char *opening, size_t needed);

#endif
