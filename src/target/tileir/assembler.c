// Finds tileiras and runs it. Every failure names its cause and a remedy.
#include "target/tileir/assembler.h"

#include "base/file.h"
#include "base/memory.h"
#include "base/places.h"
#include "target/tileir/format.h"
#include "target/tileir/process.h"

#include <errno.h>
#include <ftw.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define INSTALL_REMEDY                                                      \
    "run `tegula-install-tileiras`, or install CUDA 13.3 or later, or set " \
    "TEGULA_TILEIRAS to the path of such a tileiras"

enum { DEFAULT_SECONDS = 120, MAX_CUBIN_SIZE = 1 << 30, MAX_QUOTED = 2000 };

// Running it.

static tg_status time_limit(double *seconds)
{
    const char *text = getenv("TEGULA_TILEIRAS_TIMEOUT");
    *seconds = DEFAULT_SECONDS;
    if (!text || !*text)
        return TG_OK;
    char *end;
    *seconds = strtod(text, &end);
    if (*end || !(*seconds > 0))
        return FAIL(TG_INVALID,
                    "TEGULA_TILEIRAS_TIMEOUT is '%s': set it to a positive number of seconds",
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
static tg_status judge(const char *program, const struct process_result *result, double seconds,
                       tg_status failure, const char *remedy)
{
    const char *separator = result->output[0] ? ". It said:\n" : "";
    switch (result->ending) {
    case PROCESS_NOT_RUN:
        return FAIL(TG_UNAVAILABLE, "cannot run tileiras at %s (%s): " INSTALL_REMEDY, program,
                    strerror(result->code));
    case PROCESS_TIMED_OUT:
        return FAIL(TG_TIMEOUT,
                    "tileiras at %s did not finish in %g seconds, and was stopped: use smaller "
                    "tiles, or raise TEGULA_TILEIRAS_TIMEOUT",
                    program, seconds);
    case PROCESS_KILLED:
        return FAIL(failure, "tileiras at %s crashed with signal %d (%s): %s%s%.*s", program,
                    result->code, strsignal(result->code), remedy, separator, MAX_QUOTED,
                    result->output);
    default:
        if (result->code == 0)
            return TG_OK;
        return FAIL(failure, "tileiras at %s failed with exit status %d: %s%s%.*s", program,
                    result->code, remedy, separator, MAX_QUOTED, result->output);
    }
}

// arguments[0] is an absolute path. Only a run that assembles has a `scratch` folder.
static tg_status run(char *const *arguments, const char *scratch, struct process_result *result)
{
    double seconds;
    TRY(time_limit(&seconds));
    struct arena arena = {0};
    struct invocation invocation = {.program = arguments[0], .scratch = scratch};
    tg_status status = arena_try(&arena, build_environment, &invocation);
    if (status == TG_OK)
        process_run(arguments, invocation.environment, seconds, result);
    arena_release(&arena);
    TRY(status);
    if (!scratch)
        return judge(arguments[0], result, seconds, TG_UNAVAILABLE, INSTALL_REMEDY);
    return judge(arguments[0], result, seconds, TG_INTERNAL_ERROR,
                 "check that the ptxas and libnvvm of its version are beside it; if so, try the "
                 "hint stages(1) or other tile sizes, or set TEGULA_TILEIRAS to a newer one");
}

// Finding it.

// It says `Cuda compilation tools, release 13.5, V13.5.79`, and then which build it is.
static tg_status read_version(struct toolchain *toolchain)
{
    struct process_result result;
    TRY(run((char *[]){toolchain->program, "--version", NULL}, NULL, &result));
    const char *release = strstr(result.output, "release ");
    char *end = NULL;
    long major = release ? strtol(release + strlen("release "), &end, 10) : 0;
    long minor = major > 0 && *end == '.' ? strtol(end + 1, NULL, 10) : -1;
    if (minor < 0 || minor > 99 || major > 999)
        return FAIL(TG_UNAVAILABLE, "%s does not report a version of tileiras: " INSTALL_REMEDY,
                    toolchain->program);

    int version = (int)(major * 100 + minor);
    if (version < FORMAT_OLDEST)
        return FAIL(TG_UNAVAILABLE, "tileiras %ld.%ld at %s is too old: " INSTALL_REMEDY, major,
                    minor, toolchain->program);
    toolchain->format_version = version < FORMAT_NEWEST ? version : FORMAT_NEWEST;
    snprintf(toolchain->identity, sizeof toolchain->identity, "tileiras %.200s", release);
    for (char *newline; (newline = strchr(toolchain->identity, '\n'));)
        *newline = newline[1] ? ' ' : '\0';
    return TG_OK;
}

// Its help lists the GPUs that it knows, as `=sm_90 - SM 90`.
static tg_status require_architecture(struct toolchain *toolchain)
{
    struct process_result result;
    TRY(run((char *[]){toolchain->program, "--help", NULL}, NULL, &result));
    for (const char *name = result.output; (name = strstr(name, "sm_")); name++)
        if (strtol(name + strlen("sm_"), NULL, 10) == toolchain->architecture)
            return TG_OK;
    return FAIL(TG_UNAVAILABLE,
                "%s at %s is too old for this GPU, as it has no sm_%d: " INSTALL_REMEDY,
                toolchain->identity, toolchain->program, toolchain->architecture);
}

static tg_status examine(const char *path, struct toolchain *toolchain)
{
    _Static_assert(sizeof toolchain->program >= PATH_MAX, "realpath needs the room");
    if (!realpath(path, toolchain->program))
        return FAIL(TG_UNAVAILABLE, "cannot find tileiras at %s (%s): " INSTALL_REMEDY, path,
                    strerror(errno));
    TRY(read_version(toolchain));
    return require_architecture(toolchain);
}

struct search {
    struct toolchain *toolchain;
    tg_status failure; // of the first copy that was found and could not serve
    char message[STATUS_MESSAGE_SIZE];
};

// Whether the search is over. A copy that cannot serve does not hide a later one that can.
static bool try_folder(struct search *search, const char *folder, size_t length, const char *below)
{
    char path[PATH_MAX];
    if (length == 0 || length >= sizeof path ||
        snprintf(path, sizeof path, "%.*s%s/tileiras", (int)length, folder, below) >=
            (int)sizeof path ||
        access(path, X_OK) != 0)
        return false;
    tg_status status = examine(path, search->toolchain);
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

tg_status assembler_find(struct toolchain *toolchain)
{
    const char *chosen = getenv("TEGULA_TILEIRAS");
    if (chosen && *chosen)
        return examine(chosen, toolchain);

    struct search search = {.toolchain = toolchain};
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
                    "cannot find tileiras, NVIDIA's Tile IR assembler, in Tegula's own folders, "
                    "CUDA_TOOLKIT_PATH, CUDA_HOME, PATH or /usr/local/cuda: " INSTALL_REMEDY);
    return TG_OK;
}

// Assembling.

static tg_status assemble_in(const char *scratch, const struct toolchain *toolchain,
                             const struct buffer *code, struct buffer *cubin)
{
    char input[PATH_MAX + 16], output[PATH_MAX + 16], gpu[32];
    snprintf(input, sizeof input, "%s/kernel.tilebc", scratch);
    snprintf(output, sizeof output, "%s/kernel.cubin", scratch);
    snprintf(gpu, sizeof gpu, "--gpu-name=sm_%d", toolchain->architecture);
    TRY(file_replace(input, code->bytes, code->size));

    struct process_result result;
    char *arguments[] = {
        (char *)toolchain->program, gpu, "-O3", "--lineinfo", "-o", output, input, NULL};
    TRY(run(arguments, scratch, &result));
    if (access(output, F_OK) == 0)
        TRY(file_read(output, MAX_CUBIN_SIZE, cubin));
    if (cubin->size < 4 || memcmp(cubin->bytes, "\177ELF", 4) != 0)
        return FAIL(TG_INTERNAL_ERROR, "tileiras at %s wrote no cubin: " INSTALL_REMEDY,
                    toolchain->program);
    return TG_OK;
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *walk)
{
    (void)status, (void)kind, (void)walk;
    remove(path);
    return 0;
}

tg_status assembler_run(const struct toolchain *toolchain, const struct buffer *code,
                        struct buffer *cubin)
{
    const char *parent = getenv("TMPDIR");
    if (!parent || !*parent)
        parent = "/tmp";
    char scratch[PATH_MAX];
    snprintf(scratch, sizeof scratch, "%s/tegula-XXXXXX", parent);
    if (!mkdtemp(scratch))
        return FAIL(
            TG_IO_ERROR,
            "cannot make a folder for tileiras in %s (%s): set TMPDIR to one that can be written",
            parent, strerror(errno));
    tg_status status = assemble_in(scratch, toolchain, code, cubin);
    nftw(scratch, remove_entry, 4, FTW_DEPTH | FTW_PHYS);
    return status;
}
