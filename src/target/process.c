// A child process in a group of its own, so that a time limit ends its children too.
#include "target/process.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

// The child inherits none of the host program's blocked or ignored signals. Gives an errno.
static int spawn_with(char *const *arguments, char *const *environment,
                      const posix_spawn_file_actions_t *actions, pid_t *child)
{
    posix_spawnattr_t attributes;
    int error = posix_spawnattr_init(&attributes);
    if (error)
        return error;
    sigset_t signals;
    sigemptyset(&signals);
    posix_spawnattr_setsigmask(&attributes, &signals);
    sigfillset(&signals);
    posix_spawnattr_setsigdefault(&attributes, &signals);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGMASK |
                                              POSIX_SPAWN_SETSIGDEF);
    error = posix_spawn(child, arguments[0], actions, &attributes, arguments, environment);
    posix_spawnattr_destroy(&attributes);
    return error;
}

static int spawn(char *const *arguments, char *const *environment, int output, pid_t *child)
{
    posix_spawn_file_actions_t actions;
    int error = posix_spawn_file_actions_init(&actions);
    if (error)
        return error;
    error = posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
    if (!error)
        error = posix_spawn_file_actions_adddup2(&actions, output, STDERR_FILENO);
    if (!error)
        error = posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    if (!error)
        error = spawn_with(arguments, environment, &actions, child);
    posix_spawn_file_actions_destroy(&actions);
    return error;
}

// Waits a little for output, and keeps what fits. Gives whether there was any. At its end, the
// pipe is set to -1.
static bool read_some(int *pipe, int milliseconds, struct process_result *result)
{
    struct pollfd ready = {.fd = *pipe, .events = POLLIN};
    if (poll(&ready, 1, milliseconds) <= 0)
        return false;
    char bytes[4096];
    ssize_t count = read(*pipe, bytes, sizeof bytes);
    if (count == 0 || (count < 0 && errno != EINTR))
        *pipe = -1;
    if (count <= 0)
        return false;
    size_t used = strlen(result->output), room = sizeof result->output - 1 - used;
    size_t kept = (size_t)count < room ? (size_t)count : room;
    memcpy(result->output + used, bytes, kept);
    result->output[used + kept] = '\0';
    return true;
}

// The end of the pipe cannot stand for the end of the child: another thread's fork may hold it.
static void await(pid_t child, int pipe, double deadline, struct process_result *result)
{
    // A host that reaps all children takes the status; the caller then judges by the output.
    int status = 0;
    while (waitpid(child, &status, WNOHANG) == 0) {
        if (now() >= deadline) {
            kill(-child, SIGKILL);
            while (waitpid(child, &status, 0) < 0 && errno == EINTR)
                continue;
            result->ending = PROCESS_TIMED_OUT;
            return;
        }
        read_some(&pipe, pipe < 0 ? 1 : 50, result);
    }
    while (read_some(&pipe, 0, result) && now() < deadline)
        continue;
    result->ending = WIFSIGNALED(status) ? PROCESS_KILLED : PROCESS_EXITED;
    result->code = WIFSIGNALED(status) ? WTERMSIG(status) : WEXITSTATUS(status);
}

void process_run(char *const *arguments, char *const *environment, double seconds,
                 struct process_result *result)
{
    result->ending = PROCESS_NOT_RUN;
    result->output[0] = '\0';
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0) {
        result->code = errno;
        return;
    }
    pid_t child = 0;
    result->code = spawn(arguments, environment, ends[1], &child);
    close(ends[1]);
    if (result->code == 0)
        await(child, ends[0], now() + seconds, result);
    close(ends[0]);
}
