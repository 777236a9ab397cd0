// The safetensors files of a folder, whole or sharded, mapped into memory.
#ifndef QWEN_SAFETENSORS_H
#define QWEN_SAFETENSORS_H

#include "error.h"

struct safetensors *safetensors_open(const char *folder);
void safetensors_close(struct safetensors *files); // NULL is allowed

// The bytes of a tensor that must have this shape, valid until the files are closed; else NULL.
// It must also have the type `*dtype`, unless that is 0, when it is set to bf16, f16 or f32.
const void *safetensors_find(struct safetensors *files, const char *name, tg_shape shape,
                             tg_dtype *dtype);

// Whether the files list a tensor. If they cannot be read, safetensors_find says why.
bool safetensors_has(struct safetensors *files, const char *name);

#endif
