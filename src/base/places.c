// Finds Tegula's folders at run time, so that no path is compiled in and a prefix may be moved.
#include "base/places.h"

#include <dlfcn.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static const char *own_file(void)
{
    static const char program[] = "/proc/self/exe";
    Dl_info info;
    void *found = NULL;
    const struct link_map *map = dladdr1(program, &info, &found, RTLD_DL_LINKMAP) ? found : NULL;
    return map && map->l_name[0] ? map->l_name : program;
}

// A static program may lie below a folder such as /tmp, where anyone could plant a `libexec`.
static bool is_trusted(const char *folder, const char *file)
{
    struct stat place, own;
    return lstat(folder, &place) == 0 && stat(file, &own) == 0 &&
           (place.st_uid == own.st_uid || place.st_uid == 0 || place.st_uid == geteuid());
}

bool places_prefix_folder(char path[static PATH_MAX])
{
    char file[PATH_MAX];
    if (!realpath(own_file(), file))
        return false;
    int length = (int)(strrchr(file, '/') - file);
    return snprintf(path, PATH_MAX, "%.*s/../libexec", length, file) < PATH_MAX &&
           is_trusted(path, file) &&
           snprintf(path, PATH_MAX, "%.*s/../libexec/tegula", length, file) < PATH_MAX;
}

bool places_user_folder(char path[static PATH_MAX])
{
    const char *data = secure_getenv("XDG_DATA_HOME"), *home = secure_getenv("HOME");
    if (data && data[0] == '/')
        return snprintf(path, PATH_MAX, "%s/tegula", data) < PATH_MAX;
    return home && *home && snprintf(path, PATH_MAX, "%s/.local/share/tegula", home) < PATH_MAX;
}
