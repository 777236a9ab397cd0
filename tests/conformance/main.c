// Runs every case in every way that this machine allows, and counts the outcomes.
//
// The work is shared among processes, not threads, so that a crash, a hang or a lost GPU context
// costs one case. The parent never calls the driver, which does not survive a fork.
#include "script.h"

#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

enum { MAX_WORKERS = 12, SECONDS_FOR_A_CASE = 200, EXIT_SKIPPED = 77 };
enum { SAMPLE_PERIOD = 48, REPEAT_PERIOD = 8 };

static const struct way ways[] = {
    {.name = "gpu", .kind = WAY_GPU},
    {.name = "cpu", .kind = WAY_CPU},
    {.name = "unoptimized", .kind = WAY_CPU, .is_unoptimized = true},
    {.name = "like_sm_90", .kind = WAY_CPU, .architecture = 90},
    {.name = "like_sm_80", .kind = WAY_CPU, .architecture = 80},
    {.name = "ptx_sm_90", .kind = WAY_ASSEMBLE, .architecture = 90, .is_ptx = true},
    {.name = "ptx_sm_80", .kind = WAY_ASSEMBLE, .architecture = 80, .is_ptx = true},
    {.name = "sm_90", .kind = WAY_ASSEMBLE, .architecture = 90},
    {.name = "sm_80", .kind = WAY_ASSEMBLE, .architecture = 80, .is_sample = true},
    {.name = "sm_100", .kind = WAY_ASSEMBLE, .architecture = 100, .is_sample = true},
    {.name = "sm_120", .kind = WAY_ASSEMBLE, .architecture = 120, .is_sample = true},
    {.name = "sm_121", .kind = WAY_ASSEMBLE, .architecture = 121, .is_sample = true},
};
enum { WAY_COUNT = sizeof ways / sizeof *ways };

enum outcome { PASSED, FAILED, NO_GPU, HAS_GPU, NO_ASSEMBLER, NOT_SAMPLED, TOO_LARGE, OUTCOMES };
static const char *const outcome_names[OUTCOMES] = {
    "passed",
    "FAILED",
    "skipped (no GPU)",
    "skipped (the GPU runs them)",
    "skipped (no assembler)",
    "skipped (not in the sample)",
    "skipped (large)",
};

// In memory that all the processes share. Job n is way n / count of case n % count.
struct progress {
    atomic_int next_job;
    atomic_int jobs[MAX_WORKERS]; // what each worker has in hand, or -1
    atomic_int counts[WAY_COUNT][OUTCOMES];
};

struct suite {
    struct case_list list;
    const char *filter;
    bool chosen[WAY_COUNT];
    bool all_samples;
    int worker_count;
    struct progress *progress;
};

static enum outcome reason_to_skip(const struct suite *suite, const struct way *way, int number)
{
    const struct test_case *test = &suite->list.cases[number];
    if (way->kind == WAY_CPU) {
        bool is_plain = !way->architecture && !way->is_unoptimized;
        return !is_plain && script_has_flag(test, "large") ? TOO_LARGE : PASSED;
    }
    // A GPU that is present but unusable counts as one, so that its cases fail with the cause.
    tg_device_info device = {0};
    bool has_gpu = tg_device_describe(tg_device_default(), &device) != TG_OK || device.is_cuda;
    if (way->kind == WAY_GPU && strstr(device.name, "Simulated") && script_has_flag(test, "large"))
        return TOO_LARGE;
    if (way->kind == WAY_GPU)
        return has_gpu ? PASSED : NO_GPU;
    if (has_gpu)
        return HAS_GPU;
    bool is_sample = way->is_sample || script_has_flag(test, "sampled") ||
                     (!way->is_ptx && test->repeat % REPEAT_PERIOD);
    bool is_taken = !is_sample || suite->all_samples || script_has_flag(test, "everywhere") ||
                    (number + 5 * (way - ways)) % SAMPLE_PERIOD == 0;
    return is_taken ? PASSED : NOT_SAMPLED;
}

static void report(const struct suite *suite, int job, const char *message)
{
    printf("FAIL %s [%s]%s\n", suite->list.cases[job % suite->list.count].name,
           ways[job / suite->list.count].name, message);
    fflush(stdout);
}

// False if the process is of no further use.
static bool run_job(const struct suite *suite, int job)
{
    int number = job % suite->list.count, which = job / suite->list.count;
    const struct way *way = &ways[which];
    if (!suite->chosen[which] || !strstr(suite->list.cases[number].name, suite->filter))
        return true;
    alarm(SECONDS_FOR_A_CASE);
    enum outcome outcome = reason_to_skip(suite, way, number);
    tg_status status = TG_OK;
    if (outcome == PASSED) {
        if (way->is_ptx) // or else PTX would be left for a driver to assemble
            setenv("TEGULA_PTXAS", "ptxas", 0);
        status = tg_device_use(way->kind == WAY_GPU ? tg_device_default() : tg_device_cpu(0));
        if (status == TG_OK)
            status = script_run(&suite->list.cases[number], way);
        if (status != TG_OK)
            outcome = status == TG_UNAVAILABLE && way->kind == WAY_ASSEMBLE ? NO_ASSEMBLER : FAILED;
    }
    if (outcome == FAILED)
        report(suite, job, tg_error());
    suite->progress->counts[which][outcome]++;
    return status != TG_DEVICE_ERROR;
}

static pid_t start_worker(const struct suite *suite, int worker)
{
    struct progress *progress = suite->progress;
    progress->jobs[worker] = -1;
    pid_t child = fork();
    if (child != 0)
        return child;
    for (bool is_sound = true; is_sound;) {
        int job = progress->next_job++;
        if (job >= suite->list.count * WAY_COUNT)
            break;
        progress->jobs[worker] = job;
        is_sound = run_job(suite, job);
        progress->jobs[worker] = -1;
    }
    exit(EXIT_SUCCESS);
}

// False if a worker failed outside any case, as it does when a sanitizer finds a leak.
static bool run_workers(const struct suite *suite)
{
    struct progress *progress = suite->progress;
    pid_t workers[MAX_WORKERS] = {0};
    for (int i = 0; i < suite->worker_count; i++)
        workers[i] = start_worker(suite, i);
    bool is_clean = true;
    int how = 0;
    for (pid_t ended; (ended = wait(&how)) > 0;) {
        int worker = 0;
        while (worker < suite->worker_count - 1 && workers[worker] != ended)
            worker++;
        int job = progress->jobs[worker];
        if (job >= 0) {
            bool is_late = WIFSIGNALED(how) && WTERMSIG(how) == SIGALRM;
            report(suite, job, is_late ? ": it did not end" : ": it crashed");
            progress->counts[job / suite->list.count][FAILED]++;
        }
        is_clean &= how == 0;
        if (progress->next_job < suite->list.count * WAY_COUNT)
            workers[worker] = start_worker(suite, worker);
    }
    return is_clean && progress->next_job >= suite->list.count * WAY_COUNT;
}

static int summarize(const struct suite *suite, bool is_clean)
{
    int totals[OUTCOMES] = {0};
    for (int way = 0; way < WAY_COUNT; way++) {
        if (!suite->chosen[way])
            continue;
        printf("%-12s", ways[way].name);
        for (int outcome = 0; outcome < OUTCOMES; outcome++) {
            int count = suite->progress->counts[way][outcome];
            totals[outcome] += count;
            if (count || outcome == PASSED)
                printf("%s%d %s", outcome ? ", " : "", count, outcome_names[outcome]);
        }
        printf("\n");
    }
    if (totals[FAILED] || !is_clean)
        return EXIT_FAILURE;
    return totals[PASSED] ? EXIT_SUCCESS : EXIT_SKIPPED;
}

static bool choose_ways(struct suite *suite, char *names)
{
    static const char *const groups[] = {"host", "gpu", "assemble"};
    memset(suite->chosen, 0, sizeof suite->chosen);
    for (char *name; (name = strsep(&names, ","));) {
        bool is_known = false;
        for (int i = 0; i < WAY_COUNT; i++)
            if (strcmp(name, ways[i].name) == 0 || strcmp(name, groups[ways[i].kind]) == 0)
                is_known = suite->chosen[i] = true;
        if (!is_known)
            return false;
    }
    return true;
}

static bool read_options(struct suite *suite, int count, char **words)
{
    long workers = sysconf(_SC_NPROCESSORS_ONLN);
    memset(suite->chosen, true, sizeof suite->chosen);
    for (int option; (option = getopt(count, words, "aj:w:")) != -1;) {
        if (option == 'a')
            suite->all_samples = true;
        else if (option == 'j')
            workers = strtol(optarg, NULL, 10);
        else if (option != 'w' || !choose_ways(suite, optarg))
            return false;
    }
    suite->worker_count = workers < MAX_WORKERS ? (int)workers : MAX_WORKERS;
    suite->filter = optind < count ? words[optind++] : "";
    return optind == count && workers > 0;
}

static void read_cases(struct arena *arena, void *list)
{
    cases_read(arena, TEGULA_SOURCE_DIR "/tests/conformance/cases", list);
}

int main(int count, char **words)
{
    static struct arena arena; // reachable when a worker exits
    struct suite suite = {0};
    if (!read_options(&suite, count, words)) {
        fprintf(stderr, "usage: conformance [-a] [-j WORKERS] [-w WAY,...] [PART OF A NAME]\n");
        return 2;
    }
    if (arena_try(&arena, read_cases, &suite.list) != TG_OK) {
        fprintf(stderr, "%s\n", tg_error());
        return EXIT_FAILURE;
    }
    suite.progress = mmap(NULL, sizeof *suite.progress, PROT_READ | PROT_WRITE,
                          MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (suite.progress == MAP_FAILED) {
        perror("mmap");
        return EXIT_FAILURE;
    }
    return summarize(&suite, run_workers(&suite));
}
