// Writes the machine code of the engine's kernels, for the one-file build to embed.
//
// usage: qwen_precompile OUTPUT WORD...
// A word is an architecture (sm_90), a weight type (bf16), a Qwen3 size (4B) or a model's folder.
// Each model is compiled for the architecture and the type that were named last before it.
#include "model.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct job {
    FILE *output;
    int architecture;
    tg_dtype dtype;
};

static void write_bytes(void *output, const void *bytes, size_t size)
{
    fwrite(bytes, 1, size, output);
}

static bool take_word(struct job *job, const char *word)
{
    static const tg_dtype dtypes[] = {TG_BF16, TG_F16, TG_F32};
    for (size_t i = 0; i < sizeof dtypes / sizeof *dtypes; i++) {
        if (strcmp(word, tg_dtype_name(dtypes[i])) == 0) {
            job->dtype = dtypes[i];
            return true;
        }
    }
    if (strncmp(word, "sm_", 3) == 0) {
        char *end;
        job->architecture = (int)strtol(word + 3, &end, 10);
        return !*end || QWEN_FAIL("'%s' is not an architecture such as sm_90", word);
    }
    struct qwen_config config;
    return (strchr(word, '/') ? qwen_config_read(word, &config)
                              : qwen_config_named(word, &config)) &&
           qwen_precompile(&config, job->dtype, job->architecture, write_bytes, job->output);
}

// The file gets its name only when it is whole, so that a build that was stopped starts it again.
static bool write_file(const char *path, char **words)
{
    char unfinished[PATH_MAX];
    if (snprintf(unfinished, sizeof unfinished, "%s.tmp", path) >= PATH_MAX)
        return QWEN_FAIL("%s: %s", path, strerror(ENAMETOOLONG));
    struct job job = {fopen(unfinished, "wb"), 90, TG_BF16};
    if (!job.output)
        return QWEN_FAIL("%s: %s", path, strerror(errno));
    bool ok = true;
    while (ok && *words)
        ok = take_word(&job, *words++);
    bool was_cut = ferror(job.output);
    if (fclose(job.output) != 0 || was_cut || (ok && rename(unfinished, path) != 0))
        ok = QWEN_FAIL("%s: %s", path, strerror(errno));
    if (!ok)
        remove(unfinished);
    return ok;
}

int main(int count, char **arguments)
{
    if (count < 3) {
        fputs("usage: qwen_precompile OUTPUT [sm_NN | TYPE | SIZE | FOLDER]...\n", stderr);
        return 2;
    }
    if (write_file(arguments[1], arguments + 2))
        return 0;
    fprintf(stderr, "qwen_precompile: %s\n", qwen_error());
    return 1;
}
