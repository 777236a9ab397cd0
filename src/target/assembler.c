// Finds an assembler and runs it. Every failure names its cause and a remedy.
#include "target/assembler.h"

#include "base/file.h"
#include "base/memory.h"
#include "base/places.h"

#include <errno.h>
#include <ftw.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { DEFAULT_SECONDS = 120, MAX_CUBIN_SIZE = 1 << 30, MAX_QUOTED = 2000, MAX_OPTIONS = 8 };

// Running it.

static tg_status time_limit(const struct assembler *assembler, double *seconds)
{
    char variable[64];
    snprintf(variable, sizeof variable, "%s_TIMEOUT", assembler->variable);
    const char *text = getenv(variable);
    *seconds = DEFAULT_SECONDS;
    if (!text || !*text)
        return TG_OK;
    char *end;
    *seconds = strtod(text, &end);
    if (*end || !(*seconds > 0))
        return FAIL(TG_INVALID, "%s is '%s': set it to a positive number of seconds", variable,
                    text);
    return TG_OK;
}

struct invocation {
    const char *program;
    const char *scratch; // its folder for temporary files, or NULL
    char **environment;
    int count;
};

static bool is_replaced(const char *setting, const struct invocation *invocation)
{
    static const char *const names[] = {"CUDA_HOME=", "CUDA_PATH=", "CUDA_ROOT=", "PATH="};
    for (int i = 0; i < COUNT_OF(names); i++)
        if (strncmp(setting, names[i], strlen(names[i])) == 0)
            return true;
    return invocation->scratch && strncmp(setting, "TMPDIR=", strlen("TMPDIR=")) == 0;
}

// tileiras needs the ptxas and libnvvm of its own version, and would take those of any toolkit that
// the environment names. So it hears of none but its own.
static void build_environment(struct arena *arena, void *context)
{
    struct invocation *it = context;
    for (char **setting = environ; setting && *setting; setting++)
        if (!is_replaced(*setting, it))
            ARENA_PUSH(arena, it->environment, it->count, *setting);

    int length = (int)(strrchr(it->program, '/') - it->program);
    const char *folder = arena_format(arena, "%.*s", length, it->program), *path = getenv("PATH");
    ARENA_PUSH(arena, it->environment, it->count,
               arena_format(arena, "PATH=%s:%s", folder, path ? path : "/usr/bin:/bin"));
    if (access(arena_format(arena, "%s/../nvvm/lib64", folder), F_OK) == 0)
        ARENA_PUSH(arena, it->environment, it->count,
                   arena_format(arena, "CUDA_HOME=%s/..", folder));
    if (it->scratch)
        ARENA_PUSH(arena, it->environment, it->count,
                   arena_format(arena, "TMPDIR=%s", it->scratch));
    ARENA_PUSH(arena, it->environment, it->count, NULL);
}

// `failure` and `remedy` are for a program that ran and went wrong.
static tg_status judge(const struct assembler *assembler, const char *program,
                       const struct process_result *result, double seconds, tg_status failure,
                       const char *remedy)
{
    const char *name = assembler->name, *separator = result->output[0] ? ". It said:\n" : "";
    switch (result->ending) {
    case PROCESS_NOT_RUN:
        return FAIL(TG_UNAVAILABLE, "cannot run %s at %s (%s): %s", name, program,
                    strerror(result->code), assembler->install_remedy);
    case PROCESS_TIMED_OUT:
        return FAIL(TG_TIMEOUT,
                    "%s at %s did not finish in %g seconds, and was stopped: use smaller "
                    "tiles, or raise %s_TIMEOUT",
                    name, program, seconds, assembler->variable);
    case PROCESS_KILLED:
        return FAIL(failure, "%s at %s crashed with signal %d (%s): %s%s%.*s", name, program,
                    result->code, strsignal(result->code), remedy, separator, MAX_QUOTED,
                    result->output);
    default:
        if (result->code == 0)
            return TG_OK;
        return FAIL(failure, "%s at %s failed with exit status %d: %s%s%.*s", name, program,
                    result->code, remedy, separator, MAX_QUOTED, result->output);
    }
}

// arguments[0] is an absolute path. Only a run that assembles has a `scratch` folder.
static tg_status run(const struct assembler *assembler, const char *const *arguments,
                     const char *scratch, struct process_result *result)
{
    double seconds;
    TRY(time_limit(assembler, &seconds));
    struct arena arena = {0};
    struct invocation invocation = {.program = arguments[0], .scratch = scratch};
    tg_status status = arena_try(&arena, build_environment, &invocation);
    if (status == TG_OK)
        process_run((char *const *)arguments, invocation.environment, seconds, result);
    arena_release(&arena);
    TRY(status);
    return judge(assembler, arguments[0], result, seconds,
                 scratch ? TG_INTERNAL_ERROR : TG_UNAVAILABLE,
                 scratch ? assembler->failure_remedy : assembler->install_remedy);
}

tg_status assembler_ask(const struct assembler *assembler, const struct toolchain *toolchain,
                        const char *option, struct process_result *result)
{
    return run(assembler, (const char *[]){toolchain->program, option, NULL}, NULL, result);
}

// Finding it.

// It says `Cuda compilation tools, release 13.5, V13.5.79`, and then which build it is.
static tg_status read_version(const struct assembler *assembler, struct toolchain *toolchain,
                              int *version)
{
    struct process_result result;
    TRY(assembler_ask(assembler, toolchain, "--version", &result));
    const char *release = strstr(result.output, "release ");
    char *end = NULL;
    long major = release ? strtol(release + strlen("release "), &end, 10) : 0;
    long minor = major > 0 && *end == '.' ? strtol(end + 1, NULL, 10) : -1;
    if (minor < 0 || minor > 99 || major > 999)
        return FAIL(TG_UNAVAILABLE, "%s does not report a version of %s: %s", toolchain->program,
                    assembler->name, assembler->install_remedy);

    *version = (int)(major * 100 + minor);
    if (*version < assembler->oldest_version)
        return FAIL(TG_UNAVAILABLE, "%s %ld.%ld at %s is too old: %s", assembler->name, major,
                    minor, toolchain->program, assembler->install_remedy);
    snprintf(toolchain->identity, sizeof toolchain->identity, "%s %.200s", assembler->name,
             release);
    for (char *newline; (newline = strchr(toolchain->identity, '\n'));)
        *newline = newline[1] ? ' ' : '\0';
    return TG_OK;
}

static tg_status examine(const struct assembler *assembler, const char *path,
                         struct toolchain *toolchain)
{
    _Static_assert(sizeof toolchain->program >= PATH_MAX, "realpath needs the room");
    if (!realpath(path, toolchain->program))
        return FAIL(TG_UNAVAILABLE, "cannot find %s at %s (%s): %s", assembler->name, path,
                    strerror(errno), assembler->install_remedy);
    int version = 0;
    TRY(read_version(assembler, toolchain, &version));
    return assembler->examine ? assembler->examine(toolchain, version) : TG_OK;
}

struct search {
    const struct assembler *assembler;
    struct toolchain *toolchain;
    tg_status failure; // of the first copy that was found and could not serve
    char message[STATUS_MESSAGE_SIZE];
};

// Whether the search is over. A copy that cannot serve does not hide a later one that can.
static bool try_folder(struct search *search, const char *folder, size_t length, const char *below)
{
    char path[PATH_MAX];
    if (length == 0 || length >= sizeof path ||
        snprintf(path, sizeof path, "%.*s%s/%s", (int)length, folder, below,
                 search->assembler->name) >= (int)sizeof path ||
        access(path, X_OK) != 0)
        return false;
    tg_status status = examine(search->assembler, path, search->toolchain);
    if (status == TG_OK || status == TG_OUT_OF_MEMORY || search->failure == TG_OK) {
        search->failure = status;
        snprintf(search->message, sizeof search->message, "%s", tg_error());
    }
    return status == TG_OK || status == TG_OUT_OF_MEMORY;
}

static bool try_toolkit(struct search *search, const char *root)
{
    return root && try_folder(search, root, strlen(root), "/bin");
}

static bool try_folders(struct search *search, const char *list)
{
    while (list && *list) {
        size_t length = strcspn(list, ":");
        if (try_folder(search, list, length, ""))
            return true;
        list += length + (list[length] == ':');
    }
    return false;
}

tg_status assembler_find(const struct assembler *assembler, struct toolchain *toolchain)
{
    const char *chosen = getenv(assembler->variable);
    if (chosen && *chosen && strcmp(chosen, assembler->name) != 0)
        return examine(assembler, chosen, toolchain);

    struct search search = {.assembler = assembler, .toolchain = toolchain};
    char own[PATH_MAX];
    bool is_over = (places_prefix_folder(own) && try_toolkit(&search, own)) ||
                   (places_user_folder(own) && try_toolkit(&search, own)) ||
                   try_toolkit(&search, getenv("CUDA_TOOLKIT_PATH")) ||
                   try_toolkit(&search, getenv("CUDA_HOME")) ||
                   try_folders(&search, getenv("PATH")) ||
                   try_folders(&search, "/usr/local/cuda/bin:/usr/local/cuda-13/bin:/opt/cuda/bin");
    if (search.failure != TG_OK)
        return FAIL(search.failure, "%s", search.message);
    if (!is_over)
        return FAIL(TG_UNAVAILABLE,
                    "cannot find %s, %s, in Tegula's own folders, CUDA_TOOLKIT_PATH, CUDA_HOME, "
                    "PATH or /usr/local/cuda: %s",
                    assembler->name, assembler->description, assembler->install_remedy);
    return TG_OK;
}

// Assembling.

struct assembly {
    const struct assembler *assembler;
    const char *arguments[MAX_OPTIONS + 5]; // the program and its options; the files are added
    int count;
    const struct buffer *code;
    struct buffer *cubin;
    struct process_result *result;
};

static tg_status assemble_in(const char *scratch, struct assembly job)
{
    char input[PATH_MAX + 16], output[PATH_MAX + 16];
    snprintf(input, sizeof input, "%s/kernel", scratch);
    snprintf(output, sizeof output, "%s/kernel.cubin", scratch);
    TRY(file_replace(input, job.code->bytes, job.code->size));
    job.arguments[job.count++] = "-o";
    job.arguments[job.count++] = output;
    job.arguments[job.count++] = input;
    TRY(run(job.assembler, job.arguments, scratch, job.result));
    if (access(output, F_OK) == 0)
        TRY(file_read(output, MAX_CUBIN_SIZE, job.cubin));
    if (job.cubin->size < 4 || memcmp(job.cubin->bytes, "\177ELF", 4) != 0)
        return FAIL(TG_INTERNAL_ERROR, "%s at %s wrote no cubin: %s", job.assembler->name,
                    job.arguments[0], job.assembler->install_remedy);
    return TG_OK;
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *walk)
{
    (void)status, (void)kind, (void)walk;
    remove(path);
    return 0;
}

tg_status assembler_run(const struct assembler *assembler, const struct toolchain *toolchain,
                        const char *const *options, const struct buffer *code, struct buffer *cubin,
                        struct process_result *result)
{
    struct assembly job = {assembler, {toolchain->program}, 1, code, cubin, result};
    for (int i = 0; i < MAX_OPTIONS && options[i]; i++)
        job.arguments[job.count++] = options[i];
    const char *parent = getenv("TMPDIR");
    if (!parent || !*parent)
        parent = "/tmp";
    char scratch[PATH_MAX];
    snprintf(scratch, sizeof scratch, "%s/tegula-XXXXXX", parent);
    if (!mkdtemp(scratch))
        return FAIL(TG_IO_ERROR,
                    "cannot make a folder for %s in %s (%s): set TMPDIR to one that can be written",
                    assembler->name, parent, strerror(errno));
    tg_status status = assemble_in(scratch, job);
    nftw(scratch, remove_entry, 4, FTW_DEPTH | FTW_PHYS);
    if (status != TG_OK)
        buffer_release(cubin);
    return status;
}
