// Opens NVIDIA's libraries at run time, so that the examples build without the CUDA toolkit.
#ifndef LIBRARY_H
#define LIBRARY_H

#include "example.h"

#include <dlfcn.h>
#include <string.h>

// The first of the names, which end in NULL, that opens. If none does, the example is skipped.
static inline void *open_library(const char *const *names)
{
    for (const char *const *name = names; *name; name++) {
        void *library = dlopen(*name, RTLD_NOW);
        if (library)
            return library;
    }
    printf("skipped: %s was not found; add its folder to LD_LIBRARY_PATH\n", names[0]);
    exit(EXIT_SKIPPED);
}

// `place` is the address of a pointer to a function.
static inline void find_function(void *library, const char *name, void *place)
{
    void *function = dlsym(library, name);
    expect(function != NULL, name);
    memcpy(place, (const void *)&function, sizeof function);
}

#endif
