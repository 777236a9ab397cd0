// The files of the cache folder. Processes share it without locks: a file appears by a rename, a
// checksum shows damage, and any file may vanish at any time.
#include "runtime/cache/disk_cache.h"

#include "base/file.h"

#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <tegula/cache.h>
#include <time.h>
#include <unistd.h>

#define ASSEMBLED ".assembled"
#define PRECOMPILED ".precompiled"
#define DEFAULT_LIMIT (UINT64_C(512) << 20)

enum { MAX_ENTRY_BYTES = 256 << 20, ABANDONED_SECONDS = 3600, KEY_LENGTH = DIGEST_TEXT_SIZE - 1 };

enum entry_kind { ENTRY_FOREIGN, ENTRY_ASSEMBLED, ENTRY_PRECOMPILED, ENTRY_UNFINISHED };

struct entry {
    char path[PATH_MAX];
    enum entry_kind kind;
    struct stat file;
};

static const char *setting(const char *name)
{
    const char *value = secure_getenv(name);
    return value && *value ? value : NULL;
}

tg_status tg_cache_folder(char *path, size_t size)
{
    const char *root = setting("TEGULA_CACHE_DIR"), *rest = "";
    const char *shared = setting("XDG_CACHE_HOME");
    if (!root) {
        bool is_usable = shared && shared[0] == '/'; // XDG says to ignore a relative path
        root = is_usable ? shared : setting("HOME");
        rest = is_usable ? "/tegula" : "/.cache/tegula";
    }
    if (!root)
        return FAIL(TG_UNAVAILABLE, "there is no cache folder: set TEGULA_CACHE_DIR or HOME");
    if (!path || (size_t)snprintf(path, size, "%s%s", root, rest) >= size)
        return FAIL(TG_INVALID, "the cache folder's path does not fit in %zu bytes", size);
    return TG_OK;
}

// TEGULA_CACHE_LIMIT is a count of bytes, with an optional K, M or G.
static uint64_t size_limit(void)
{
    const char *text = setting("TEGULA_CACHE_LIMIT");
    if (!text || text[0] < '0' || text[0] > '9')
        return DEFAULT_LIMIT;
    static const char units[] = "KMG";
    char *end;
    uint64_t limit = strtoull(text, &end, 10);
    const char *unit = *end ? strchr(units, *end) : NULL;
    if (*end && (!unit || end[1]))
        return DEFAULT_LIMIT;
    int shift = unit ? 10 * (int)(unit - units + 1) : 0;
    return limit > UINT64_MAX >> shift ? UINT64_MAX : limit << shift;
}

static enum entry_kind kind_of(const char *name)
{
    const char *suffix = strrchr(name, '.');
    if (!suffix)
        return ENTRY_FOREIGN;
    if (strncmp(name, ".tegula-", strlen(".tegula-")) == 0 && strcmp(suffix, ".tmp") == 0)
        return ENTRY_UNFINISHED;
    if (strspn(name, "0123456789abcdef") != KEY_LENGTH)
        return ENTRY_FOREIGN;
    if (strcmp(suffix, ASSEMBLED) == 0)
        return ENTRY_ASSEMBLED;
    return strcmp(suffix, PRECOMPILED) == 0 ? ENTRY_PRECOMPILED : ENTRY_FOREIGN;
}

// Visits the cache's own files whose names begin with `prefix`. A missing folder is an empty one.
static tg_status each_entry(const char *prefix, tg_status (*visit)(const struct entry *, void *),
                            void *context)
{
    char folder[PATH_MAX];
    TRY(tg_cache_folder(folder, sizeof folder));
    DIR *listing = opendir(folder);
    if (!listing)
        return access(folder, F_OK) != 0
                   ? TG_OK
                   : FAIL(TG_IO_ERROR, "cannot list the cache folder '%s'", folder);
    tg_status status = TG_OK;
    struct entry entry;
    for (struct dirent *item; status == TG_OK && (item = readdir(listing));) {
        entry.kind = kind_of(item->d_name);
        if (entry.kind != ENTRY_FOREIGN && strncmp(item->d_name, prefix, strlen(prefix)) == 0 &&
            snprintf(entry.path, sizeof entry.path, "%s/%s", folder, item->d_name) < PATH_MAX &&
            stat(entry.path, &entry.file) == 0 && S_ISREG(entry.file.st_mode))
            status = visit(&entry, context);
    }
    closedir(listing);
    return status;
}

static tg_status entry_path(const char *folder, struct digest key, const char *suffix,
                            char path[PATH_MAX])
{
    char name[DIGEST_TEXT_SIZE];
    digest_text(key, name);
    if (snprintf(path, PATH_MAX, "%s/%s%s", folder, name, suffix) >= PATH_MAX)
        return FAIL(TG_INVALID, "the path '%s' is too long", folder);
    return TG_OK;
}

// The record lives in `arena`.
static tg_status read_entry(struct arena *arena, const char *path, struct stored_kernel *stored)
{
    struct buffer bytes = {.arena = arena};
    TRY(file_read(path, MAX_ENTRY_BYTES, &bytes));
    return stored_read(arena, buffer_text(&bytes), bytes.size, stored);
}

bool disk_cache_find(struct digest key, struct image *image)
{
    char folder[PATH_MAX], path[PATH_MAX];
    if (size_limit() == 0 || tg_cache_folder(folder, sizeof folder) != TG_OK ||
        entry_path(folder, key, ASSEMBLED, path) != TG_OK)
        return false;
    struct arena arena = {0};
    struct stored_kernel stored;
    bool found = read_entry(&arena, path, &stored) == TG_OK && stored.key.low == key.low &&
                 stored.key.high == key.high && stored_to_image(&stored, image) == TG_OK;
    arena_release(&arena);
    if (found)
        utimensat(AT_FDCWD, path, NULL, 0); // eviction goes by this time
    return found;
}

struct use {
    int64_t time; // in nanoseconds
    uint64_t size;
};

static int64_t time_of_use(const struct entry *entry)
{
    int64_t time;
    if (__builtin_mul_overflow(entry->file.st_mtim.tv_sec, 1000000000, &time) ||
        __builtin_add_overflow(time, entry->file.st_mtim.tv_nsec, &time))
        return 0;
    return time;
}

static tg_status note_use(const struct entry *entry, void *uses)
{
    struct use use = {time_of_use(entry), (uint64_t)entry->file.st_size};
    if (entry->kind == ENTRY_ASSEMBLED)
        buffer_append(uses, &use, sizeof use);
    if (entry->kind == ENTRY_UNFINISHED && entry->file.st_mtime < time(NULL) - ABANDONED_SECONDS)
        unlink(entry->path); // its writer was killed
    return buffer_status(uses);
}

static int newest_first(const void *a, const void *b)
{
    const struct use *first = a, *second = b;
    return (first->time < second->time) - (first->time > second->time);
}

static tg_status remove_if_old(const struct entry *entry, void *context)
{
    const struct use *newest_to_go = context;
    if (entry->kind == ENTRY_ASSEMBLED && time_of_use(entry) <= newest_to_go->time)
        unlink(entry->path);
    return TG_OK;
}

static void trim(uint64_t limit)
{
    struct buffer list = {0};
    if (each_entry("", note_use, &list) == TG_OK && list.size > 0) {
        struct use *uses = (struct use *)(void *)list.bytes;
        size_t count = list.size / sizeof *uses, kept = 0;
        qsort(uses, count, sizeof *uses, newest_first);
        for (; kept < count && uses[kept].size <= limit; kept++)
            limit -= uses[kept].size;
        if (kept < count)
            each_entry("", remove_if_old, &uses[kept]);
    }
    buffer_release(&list);
}

static tg_status save(const char *folder, struct digest key, const char *suffix,
                      const struct buffer *record)
{
    char own[PATH_MAX], path[PATH_MAX];
    TRY(buffer_status(record));
    if (!folder)
        TRY(tg_cache_folder(own, sizeof own));
    // The cache is private to its user; a named folder is made to be shipped.
    TRY(file_make_folders(folder ? folder : own, folder ? 0777 : 0700));
    TRY(entry_path(folder ? folder : own, key, suffix, path));
    return file_replace(path, record->bytes, record->size);
}

void disk_cache_store(const struct stored_kernel *stored)
{
    uint64_t limit = size_limit();
    struct buffer record = {0};
    stored_write(stored, &record);
    if (record.size <= limit && save(NULL, stored->key, ASSEMBLED, &record) == TG_OK)
        trim(limit);
    buffer_release(&record);
}

tg_status disk_cache_save_precompiled(const char *folder, struct digest key, struct digest variant,
                                      const struct buffer *record)
{
    char name[DIGEST_TEXT_SIZE], suffix[DIGEST_TEXT_SIZE + sizeof "-" PRECOMPILED];
    digest_text(variant, name);
    snprintf(suffix, sizeof suffix, "-%s" PRECOMPILED, name);
    return save(folder, key, suffix, record);
}

static tg_status gather(const struct entry *entry, void *records)
{
    struct buffer bytes = {0};
    // A cut file would hide the records after it.
    if (entry->kind == ENTRY_PRECOMPILED &&
        file_read(entry->path, MAX_ENTRY_BYTES, &bytes) == TG_OK && bytes.size > 0 &&
        stored_size(bytes.bytes, bytes.size) == bytes.size)
        buffer_append(records, bytes.bytes, bytes.size);
    buffer_release(&bytes);
    return TG_OK;
}

void disk_cache_gather_precompiled(struct digest key, struct buffer *records)
{
    char name[DIGEST_TEXT_SIZE];
    digest_text(key, name);
    each_entry(name, gather, records);
}

struct visitor {
    void (*visit)(void *context, const tg_cache_entry *entry);
    void *context;
};

static tg_status describe(const struct entry *entry, void *context)
{
    const struct visitor *visitor = context;
    if (entry->kind == ENTRY_UNFINISHED)
        return TG_OK;
    struct arena arena = {0};
    struct stored_kernel stored;
    tg_status status = read_entry(&arena, entry->path, &stored);
    tg_cache_entry described = {.path = entry->path,
                                .kernel = status == TG_OK ? stored.name : "",
                                .architecture = status == TG_OK ? stored.architecture : 0,
                                .size = (uint64_t)entry->file.st_size,
                                .is_precompiled = entry->kind == ENTRY_PRECOMPILED,
                                .is_damaged = status != TG_OK};
    if (status != TG_OUT_OF_MEMORY)
        visitor->visit(visitor->context, &described);
    arena_release(&arena);
    return status == TG_OUT_OF_MEMORY ? status : TG_OK;
}

tg_status tg_cache_list(void (*visit)(void *context, const tg_cache_entry *entry), void *context)
{
    if (!visit)
        return FAIL(TG_INVALID, "tg_cache_list needs a function to call");
    return each_entry("", describe, &(struct visitor){visit, context});
}

static tg_status remove_entry(const struct entry *entry, void *context)
{
    (void)context;
    if (unlink(entry->path) != 0 && access(entry->path, F_OK) == 0)
        return FAIL(TG_IO_ERROR, "cannot remove '%s'", entry->path);
    return TG_OK;
}

tg_status tg_cache_clear(void)
{
    return each_entry("", remove_entry, NULL);
}
