// See mapping.h.
#include "mapping.h"

#include "json.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

bool qwen_map(const char *path, struct qwen_mapping *mapping)
{
    static const char pointer[8] = {'v', 'e', 'r', 's', 'i', 'o', 'n', ' '};
    FILE *file = qwen_file_open(path);
    if (!file)
        return false;
    struct stat status;
    if (fstat(fileno(file), &status) != 0 || !S_ISREG(status.st_mode) ||
        status.st_size < (off_t)sizeof pointer) {
        fclose(file);
        return QWEN_FAIL("it is cut short, or is not a file of weights");
    }
    void *bytes = mmap(NULL, (size_t)status.st_size, PROT_READ, MAP_PRIVATE, fileno(file), 0);
    int cause = errno;
    fclose(file);
    if (bytes == MAP_FAILED)
        return QWEN_FAIL("%s", strerror(cause));
    *mapping = (struct qwen_mapping){bytes, (size_t)status.st_size};
    return memcmp(bytes, pointer, sizeof pointer) != 0 ||
           QWEN_FAIL("it is a Git LFS pointer, not the weights: run `git lfs pull`");
}

void qwen_unmap(struct qwen_mapping mapping)
{
    if (mapping.bytes)
        munmap((void *)mapping.bytes, mapping.size);
}

void qwen_evict(const void *bytes, size_t size)
{
    size_t before = (uintptr_t)bytes % (size_t)sysconf(_SC_PAGESIZE);
    madvise((char *)bytes - before, before + size, MADV_DONTNEED);
}
