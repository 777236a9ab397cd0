// Chooses back ends, and remembers their toolchains, since finding one runs the assembler.
#include "runtime/cache/backend.h"

#include "base/fork.h"
#include "base/memory.h"
#include "runtime/cache/digest.h"
#include "runtime/handles/devices.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <tegula/kernel.h>

enum { HOPPER = 90, OLDEST_DRIVER_FOR_TILEIR = 13000 };

struct known_toolchain {
    struct toolchain toolchain;
    struct digest fingerprint;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct known_toolchain known[8];
static int next_to_replace;

static bool is_set(const char *variable)
{
    const char *value = getenv(variable);
    return value && *value;
}

tg_status backend_check_choice(int architecture)
{
    const struct target *forced;
    TRY(backend_forced(&forced));
    if (!forced || (forced == &cpu_target) == (architecture == 0))
        return TG_OK;
    return FAIL(TG_UNAVAILABLE,
                "TEGULA_BACKEND is '%s', which cannot run on a %s; unset it, or use another device",
                forced->name, architecture == 0 ? "CPU" : "GPU");
}

static const struct target *forced_for_gpus(void)
{
    const struct target *forced = backend_named(getenv("TEGULA_BACKEND"));
    return forced == &cpu_target ? NULL : forced;
}

// Ahead of time there is no driver to stand in the way.
static bool driver_takes_tileir(void)
{
    int version = devices_driver_version();
    return version == 0 || version >= OLDEST_DRIVER_FOR_TILEIR;
}

// An assembler that the user named is never passed over: if it does not work, that is reported.
static bool tileir_is_there(int architecture)
{
    struct toolchain toolchain;
    return driver_takes_tileir() &&
           (is_set("TEGULA_TILEIRAS") ||
            backend_open(&tileir_target, architecture, &toolchain) != TG_UNAVAILABLE);
}

const struct target *backend_choose(int architecture, uint32_t variant_flags)
{
    if (architecture == 0)
        return &cpu_target;
    if (variant_flags & (VARIANT_BY_PTX | VARIANT_BY_TILEIR))
        return variant_flags & VARIANT_BY_PTX ? &ptx_target : &tileir_target;
    const struct target *forced = forced_for_gpus();
    if (forced)
        return forced;
    return architecture != HOPPER && tileir_is_there(architecture) ? &tileir_target : &ptx_target;
}

const struct target *backend_fallback(const struct target *failed, uint32_t variant_flags,
                                      tg_status status)
{
    bool is_default =
        failed == &tileir_target && !(variant_flags & VARIANT_BY_TILEIR) && !forced_for_gpus();
    bool is_of_kernel =
        status == TG_COMPILE_ERROR || status == TG_INTERNAL_ERROR || status == TG_TIMEOUT;
    return is_default && is_of_kernel ? &ptx_target : NULL;
}

bool backend_admits(const struct plan *plan)
{
    const struct target *maker = plan->launch.threads > 0 ? &ptx_target : &tileir_target;
    const struct target *forced = forced_for_gpus();
    return forced ? maker == forced : maker == &ptx_target || driver_takes_tileir();
}

// Changes when the user names another assembler or target, or replaces the assembler that was
// found.
static struct digest fingerprint_of(const struct toolchain *toolchain)
{
    static const char *const variables[] = {"TEGULA_TILEIRAS", "TEGULA_PTXAS", "TEGULA_PTX_TARGET"};
    struct stat file;
    if (stat(toolchain->program, &file) != 0)
        file = (struct stat){0};
    int64_t marks[] = {(int64_t)file.st_ino, file.st_size, file.st_mtim.tv_sec,
                       file.st_mtim.tv_nsec};
    struct digest fingerprint = digest_of(marks, sizeof marks);
    for (int i = 0; i < COUNT_OF(variables); i++) {
        const char *value = getenv(variables[i]);
        fingerprint = digest_add_text(fingerprint, value ? value : "");
    }
    return fingerprint;
}

static tg_status open_locked(const struct target *target, int architecture,
                             struct toolchain *toolchain)
{
    for (int i = 0; i < COUNT_OF(known); i++) {
        if (known[i].toolchain.target != target || known[i].toolchain.architecture != architecture)
            continue;
        struct digest fingerprint = fingerprint_of(&known[i].toolchain);
        if (fingerprint.low == known[i].fingerprint.low &&
            fingerprint.high == known[i].fingerprint.high) {
            *toolchain = known[i].toolchain;
            return TG_OK;
        }
    }
    TRY(target->open(architecture, toolchain));
    known[next_to_replace] = (struct known_toolchain){*toolchain, fingerprint_of(toolchain)};
    next_to_replace = (next_to_replace + 1) % COUNT_OF(known);
    return TG_OK;
}

tg_status backend_open(const struct target *target, int architecture, struct toolchain *toolchain)
{
    *toolchain = (struct toolchain){0};
    if (target == &cpu_target)
        return target->open(0, toolchain);
    if (target == &ptx_target && !is_set("TEGULA_PTXAS"))
        return ptx_open(architecture, devices_driver_version(), toolchain);
    pthread_mutex_lock(&lock);
    tg_status status = open_locked(target, architecture, toolchain);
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
    int architecture = found->info.architecture;
    TRY(backend_check_choice(architecture));
    TRY(backend_open(backend_choose(architecture, 0), architecture, &toolchain));
    *name = toolchain.target->name;
    return TG_OK;
}

// Another thread may have been running an assembler, which a fork does not wait for.
static void forget_in_child(void)
{
    lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    memset(known, 0, sizeof known);
}

AT_FORK(FORK_RANK_LEAF, NULL, NULL, forget_in_child)
