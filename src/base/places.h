// The folders in which Tegula keeps the programs that it runs. Any thread may call any of this.
#ifndef TEGULA_BASE_PLACES_H
#define TEGULA_BASE_PLACES_H

#include <limits.h>
#include <stdbool.h>

// Each gives false if there is no such folder to use.

// `libexec/tegula`, beside the folder of the library or program that holds this code.
bool places_prefix_folder(char path[static PATH_MAX]);

// `tegula` in XDG_DATA_HOME or ~/.local/share.
bool places_user_folder(char path[static PATH_MAX]);

#endif
