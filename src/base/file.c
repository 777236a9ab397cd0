// Reading and replacing whole files.
#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { CHUNK_SIZE = 16 << 10 };

static tg_status fail(const char *verb, const char *path, int cause)
{
    return FAIL(TG_IO_ERROR, "cannot %s '%s': %s", verb, path, strerror(cause));
}

static tg_status read_all(int descriptor, const char *path, size_t limit, struct buffer *contents)
{
    char chunk[CHUNK_SIZE];
    for (size_t total = 0;;) {
        ssize_t count = read(descriptor, chunk, sizeof chunk);
        if (count < 0 && errno == EINTR)
            continue;
        if (count < 0)
            return fail("read", path, errno);
        if (count == 0 || contents->failed)
            return buffer_status(contents);
        total += (size_t)count;
        if (total > limit)
            return FAIL(TG_INVALID, "'%s' is larger than the limit of %zu bytes", path, limit);
        buffer_append(contents, chunk, (size_t)count);
    }
}

struct reading {
    int descriptor;
    const char *path;
    size_t limit;
    struct buffer *contents;
    tg_status status;
};

static void read_job(struct arena *arena, void *context)
{
    (void)arena;
    struct reading *job = context;
    job->status = read_all(job->descriptor, job->path, job->limit, job->contents);
}

tg_status file_read(const char *path, size_t limit, struct buffer *contents)
{
    struct reading job = {open(path, O_RDONLY | O_CLOEXEC), path, limit, contents, TG_OK};
    if (job.descriptor < 0)
        return fail("read", path, errno);
    // A buffer in an arena unwinds when it cannot grow, which must not leave the file open.
    tg_status unwound = TG_OK;
    if (contents->arena)
        unwound = arena_try(contents->arena, read_job, &job);
    else
        read_job(NULL, &job);
    close(job.descriptor);
    if (unwound != TG_OK && contents->arena->escape)
        arena_unwind(contents->arena, unwound);
    return unwound != TG_OK ? unwound : job.status;
}

// Gives 0, or the cause of failure.
static int write_and_close(int descriptor, const char *bytes, size_t size)
{
    int cause = 0;
    while (size > 0 && cause == 0) {
        ssize_t count = write(descriptor, bytes, size);
        if (count > 0) {
            bytes += count;
            size -= (size_t)count;
        } else if (count == 0 || errno != EINTR) {
            cause = count == 0 ? EIO : errno;
        }
    }
    return close(descriptor) != 0 && cause == 0 ? errno : cause;
}

// Opens a new file in the folder of `path`. Its name is short, since that of `path` may be as long
// as names get.
static int open_beside(const char *path, char name[PATH_MAX])
{
    static atomic_uint serial;
    const char *slash = strrchr(path, '/');
    int folder_length = slash ? (int)(slash - path) + 1 : 0;
    for (;;) {
        if (snprintf(name, PATH_MAX, "%.*s.tegula-%d-%u.tmp", folder_length, path, getpid(),
                     atomic_fetch_add(&serial, 1)) >= PATH_MAX) {
            errno = ENAMETOOLONG;
            return -1;
        }
        int descriptor = open(name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
        if (descriptor >= 0 || errno != EEXIST)
            return descriptor;
    }
}

// Such a path may lead to a file that the shell has opened, and that holds earlier output.
static bool names_descriptor(const char *path)
{
    static const char *const starts[] = {"/dev/std", "/dev/fd/", "/proc/self/fd/"};
    for (size_t i = 0; i < sizeof starts / sizeof *starts; i++)
        if (strncmp(path, starts[i], strlen(starts[i])) == 0)
            return true;
    return false;
}

tg_status file_replace(const char *path, const void *bytes, size_t size)
{
    struct stat old;
    bool exists = stat(path, &old) == 0;
    bool in_place = exists && (!S_ISREG(old.st_mode) || names_descriptor(path));
    char resolved[PATH_MAX], temporary[PATH_MAX];
    const char *target = exists && realpath(path, resolved) ? resolved : path; // keeps a link
    int descriptor =
        in_place ? open(path, O_WRONLY | O_APPEND | O_CLOEXEC) : open_beside(target, temporary);
    if (descriptor < 0)
        return fail("write", path, errno);
    if (exists && !in_place)
        fchmod(descriptor, old.st_mode & ACCESSPERMS);
    int cause = write_and_close(descriptor, bytes, size);
    if (!in_place && cause == 0 && rename(temporary, target) != 0)
        cause = errno;
    if (!in_place && cause != 0)
        unlink(temporary);
    return cause == 0 ? TG_OK : fail("write", path, cause);
}

static tg_status make_folder(const char *path, unsigned mode)
{
    if (mkdir(path, mode) == 0)
        return TG_OK;
    int cause = errno;
    struct stat found;
    if (stat(path, &found) == 0 && S_ISDIR(found.st_mode))
        return TG_OK;
    return fail("make the folder", path, cause == EEXIST ? ENOTDIR : cause);
}

tg_status file_make_folders(const char *path, unsigned mode)
{
    char prefix[PATH_MAX];
    if (snprintf(prefix, sizeof prefix, "%s", path) >= PATH_MAX)
        return fail("make the folder", path, ENAMETOOLONG);
    for (size_t i = 0; prefix[i]; i++) {
        if (i == 0 || prefix[i] != '/')
            continue;
        prefix[i] = 0;
        TRY(make_folder(prefix, mode));
        prefix[i] = '/';
    }
    return make_folder(prefix, mode);
}
