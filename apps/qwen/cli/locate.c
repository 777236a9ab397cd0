// Finds the model that --model names: a path, or else a repository in Hugging Face's cache.
#include "commands.h"
#include "source.h"

#include <dirent.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

// The first of these that is set says where the cache is, as for Hugging Face's own tools.
static bool find_cache(char cache[QWEN_PATH_SIZE])
{
    static const char *const places[][2] = {{"HF_HUB_CACHE", "."},
                                            {"HUGGINGFACE_HUB_CACHE", "."},
                                            {"HF_HOME", "hub"},
                                            {"XDG_CACHE_HOME", "huggingface/hub"},
                                            {"HOME", ".cache/huggingface/hub"}};
    for (size_t i = 0; i < sizeof places / sizeof *places; i++) {
        const char *root = getenv(places[i][0]);
        if (root && *root)
            return qwen_path(root, places[i][1], cache);
    }
    return QWEN_FAIL("HOME is not set, so there is no Hugging Face cache");
}

// `name` is OWNER/NAME, and perhaps a file in it. Its main branch names a folder of links.
static bool find_snapshot(const char *name, char path[QWEN_PATH_SIZE])
{
    char cache[QWEN_PATH_SIZE], part[QWEN_PATH_SIZE], repository[QWEN_PATH_SIZE];
    const char *second = strchr(name, '/') + 1, *rest = second + strcspn(second, "/");
    snprintf(part, sizeof part, "models--%.*s--%.*s", (int)(second - 1 - name), name,
             (int)(rest - second), second);
    if (!find_cache(cache) || !qwen_path(cache, part, repository))
        return false;
    struct qwen_text commit = {0};
    bool is_found = qwen_file_read_text(repository, "refs/main", &commit);
    if (is_found) {
        snprintf(part, sizeof part, "snapshots/%.*s%s", (int)strcspn(commit.bytes, "\n"),
                 commit.bytes, rest);
        is_found = qwen_path(repository, part, path) && access(path, F_OK) == 0;
    }
    free(commit.bytes);
    return is_found ||
           QWEN_FAIL("%s is not a folder or a file, and is not in the Hugging Face "
                     "cache, %s: fetch it with `hf download %.*s%s%s`",
                     name, cache, (int)(rest - name), name, *rest ? " " : "", rest + (*rest != 0));
}

static int is_gguf(const struct dirent *entry)
{
    const char *ending = strrchr(entry->d_name, '.');
    return ending && strcmp(ending, ".gguf") == 0;
}

// A folder with no configuration stands for its GGUF file, if it has just one.
static bool find_gguf(const char *name, char path[QWEN_PATH_SIZE])
{
    char folder[QWEN_PATH_SIZE];
    struct dirent **files = NULL;
    int count =
        qwen_file_exists(path, "config.json") ? 0 : scandir(path, &files, is_gguf, alphasort);
    memcpy(folder, path, sizeof folder);
    bool ok = count < 1 || (count == 1 ? qwen_path(folder, files[0]->d_name, path)
                                       : QWEN_FAIL("%s has %d GGUF files: name one, as in %s/%s",
                                                   name, count, name, files[0]->d_name));
    for (int i = 0; i < count; i++)
        free(files[i]);
    free(files);
    return ok;
}

bool qwen_locate(const char *name, char path[QWEN_PATH_SIZE])
{
    if (snprintf(path, QWEN_PATH_SIZE, "%s", name) >= QWEN_PATH_SIZE)
        return QWEN_FAIL("the path of the model is too long");
    if (access(name, F_OK) == 0)
        return find_gguf(name, path);
    const char *slash = strchr(name, '/');
    if (*name == '/' || *name == '.' || !slash || !slash[1])
        return QWEN_FAIL("%s: %s", name, strerror(errno));
    return find_snapshot(name, path) && find_gguf(name, path);
}
