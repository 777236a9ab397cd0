// Chooses back ends, and remembers their toolchains, since finding one runs the assembler.
#include "runtime/backend.h"

#include "base/memory.h"
#include "runtime/devices.h"
#include "runtime/digest.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <tegula/kernel.h>

struct known_toolchain {
    struct toolchain toolchain;
    struct digest stamp;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct known_toolchain known[8];
static int next_to_replace;

static const struct target *target_for(int architecture)
{
    return architecture == 0 ? &cpu_target : &tileir_target;
}

tg_status backend_check_choice(int architecture)
{
    const char *name = getenv("TEGULA_BACKEND");
    if (!name || !*name || strcmp(name, target_for(architecture)->name) == 0)
        return TG_OK;
    if (strcmp(name, cpu_target.name) != 0 && strcmp(name, tileir_target.name) != 0)
        return FAIL(TG_INVALID, "TEGULA_BACKEND is '%s'; it must be %s or %s", name,
                    cpu_target.name, tileir_target.name);
    return FAIL(TG_UNAVAILABLE,
                "TEGULA_BACKEND is '%s', which cannot run on a %s; unset it, or use another device",
                name, architecture == 0 ? "CPU" : "GPU");
}

// Changes when the user names another assembler, or replaces the one that was found.
static struct digest stamp_of(const struct toolchain *toolchain)
{
    const char *named = getenv("TEGULA_TILEIRAS");
    struct stat file;
    if (stat(toolchain->program, &file) != 0)
        file = (struct stat){0};
    int64_t marks[] = {(int64_t)file.st_ino, file.st_size, file.st_mtim.tv_sec,
                       file.st_mtim.tv_nsec};
    return digest_add_text(digest_of(marks, sizeof marks), named ? named : "");
}

static tg_status open_locked(int architecture, struct toolchain *toolchain)
{
    for (int i = 0; i < COUNT_OF(known); i++) {
        if (!known[i].toolchain.target || known[i].toolchain.architecture != architecture)
            continue;
        struct digest stamp = stamp_of(&known[i].toolchain);
        if (stamp.low == known[i].stamp.low && stamp.high == known[i].stamp.high) {
            *toolchain = known[i].toolchain;
            return TG_OK;
        }
    }
    *toolchain = (struct toolchain){0};
    TRY(target_for(architecture)->open(architecture, toolchain));
    known[next_to_replace] = (struct known_toolchain){*toolchain, stamp_of(toolchain)};
    next_to_replace = (next_to_replace + 1) % COUNT_OF(known);
    return TG_OK;
}

tg_status backend_open(int architecture, struct toolchain *toolchain)
{
    if (architecture == 0) {
        *toolchain = (struct toolchain){0};
        return cpu_target.open(0, toolchain);
    }
    pthread_mutex_lock(&lock);
    tg_status status = open_locked(architecture, toolchain);
    pthread_mutex_unlock(&lock);
    return status;
}

tg_status tg_device_backend(tg_device device, const char **name)
{
    struct device *found;
    struct toolchain toolchain;
    if (!name)
        return FAIL(TG_INVALID, "the back end's name has nowhere to go");
    TRY(device_get(device, &found));
    TRY(backend_check_choice(found->info.architecture));
    TRY(backend_open(found->info.architecture, &toolchain));
    *name = toolchain.target->name;
    return TG_OK;
}
