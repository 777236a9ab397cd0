// Whole files in and out. Messages name the path and the cause.
#ifndef TEGULA_BASE_FILE_H
#define TEGULA_BASE_FILE_H

#include "base/buffer.h"

// Appends the file to `contents`. One of more than `limit` bytes is TG_INVALID.
tg_status file_read(const char *path, size_t limit, struct buffer *contents);

// Replaces the file whole or not at all. A device, a pipe or /dev/stdout is appended to.
tg_status file_replace(const char *path, const void *bytes, size_t size);

// Makes the folder and its parents, with permissions `mode`.
tg_status file_make_folders(const char *path, unsigned mode);

#endif
