// Tries random kernels on all cores, and on the GPU if there is one. Prints those that go wrong.
#include "random/run.h"
#include "runtime/cache/backend.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <tegula/tegula.h>
#include <unistd.h>

enum { MAX_THREADS = 64, MAX_SOURCES_SHOWN = 10, PROGRESS_LINES = 20, SKIPPED = 77 };

static const char usage[] =
    "usage: random_kernels [--count N] [--seed FIRST] [--threads N] [--assemble ARCHITECTURE]\n"
    "                      [--ptx | --tileir] [--wide | --pipelines] [--cpu] [--reduce] [--show]\n"
    "  --assemble 90  also assembles each kernel for sm_90, which needs no GPU\n"
    "  --ptx          forces that back end for the GPU, as does --tileir\n"
    "  --wide         draws larger tiles, which many warps share\n"
    "  --pipelines    draws loops of large matrix products\n"
    "  --cpu          leaves the GPU out\n"
    "  --reduce       takes away each line that a fault does not need\n"
    "  --show         prints each kernel before it runs\n";

struct campaign {
    long count, seed, threads;
    bool cpu_only, reduces, shows;
    enum family family;
    struct run_options options;
    atomic_long started, finished, faults, rebound, verdicts[VERDICT_FIRST_FAULT];
};

// The end of the statement that begins a line: of its block, if it opens one.
static size_t statement_end(const char *source, size_t start)
{
    int depth = 0;
    size_t end = start;
    for (; source[end] && (source[end] != '\n' || depth > 0); end++)
        depth += (source[end] == '{') - (source[end] == '}');
    return end + (source[end] == '\n');
}

// Takes away statements, from the last, while the same kind of fault remains.
static void reduce(const struct campaign *campaign, struct trial *trial, enum verdict verdict,
                   struct buffer *report)
{
    for (size_t start = trial->source.size; start-- > 0;) {
        const char *source = trial->source.bytes;
        if ((start > 0 && source[start - 1] != '\n') ||
            source[start + strspn(source + start, " ")] == '}')
            continue;
        struct buffer shorter = {0}, its_report = {0};
        buffer_append(&shorter, source, start);
        buffer_print(&shorter, "%s", source + statement_end(source, start));
        bool remains = strstr(buffer_text(&shorter), "kernel void") &&
                       run_trial(trial, shorter.bytes, &campaign->options, &its_report) == verdict;
        buffer_release(remains ? &trial->source : &shorter);
        buffer_release(remains ? report : &its_report);
        if (remains) {
            trial->source = shorter;
            *report = its_report;
        }
    }
}

static void describe(const struct trial *trial, struct buffer *text)
{
    buffer_print(text, "%s// s = %d, t = %d, r = %.9g\n", buffer_text(&trial->source), trial->s,
                 trial->t, trial->r);
    for (int role = 0; role < TENSOR_COUNT; role++) {
        const struct layout *tensor = &trial->tensors[role];
        buffer_print(text, "%s %s", role ? "," : "// [extent / stride]:", tensor->name);
        for (int k = 0; k < tensor->shape.rank; k++)
            buffer_print(text, "[%" PRId64 " / %" PRId64 "]", tensor->shape.extents[k],
                         tensor->strides[k]);
    }
    for (int i = 0;
         trial->segmented_axis >= 0 && i < trial->tensors[TENSOR_OFFSETS].shape.extents[0]; i++)
        buffer_print(
            text, "%s%" PRId64, i ? ", " : "\n// offsets: ",
            (int64_t)dtype_integer_value(trial->tensors[TENSOR_OFFSETS].dtype, trial->offsets[i]));
    buffer_byte(text, '\n');
}

static void print_trial(const struct trial *trial, const char *label, struct buffer *text)
{
    printf("%s seed %" PRIu64 ": %s\n", label, trial->seed, buffer_text(text));
    fflush(stdout);
    buffer_release(text);
}

static void try_seed(struct campaign *campaign, uint64_t seed)
{
    struct trial trial;
    struct buffer report = {0};
    trial_generate(seed, campaign->family, &trial);
    if (campaign->shows) {
        buffer_byte(&report, '\n');
        describe(&trial, &report);
        print_trial(&trial, "//", &report);
    }
    enum verdict verdict =
        run_trial(&trial, buffer_text(&trial.source), &campaign->options, &report);
    if (verdict < VERDICT_FIRST_FAULT) {
        campaign->verdicts[verdict]++;
    } else {
        if (campaign->faults++ < MAX_SOURCES_SHOWN) {
            if (campaign->reduces && verdict != VERDICT_NOT_COMPILED)
                reduce(campaign, &trial, verdict, &report);
            describe(&trial, &report);
        }
        print_trial(&trial, "FAULT at", &report);
    }
    buffer_release(&report);
    buffer_release(&trial.source);
}

static void *work(void *context)
{
    struct campaign *campaign = context;
    for (long next; (next = campaign->started++) < campaign->count;) {
        try_seed(campaign, (uint64_t)campaign->seed + (uint64_t)next);
        long finished = ++campaign->finished;
        if (finished % ((campaign->count - 1) / PROGRESS_LINES + 1) == 0) {
            printf("%ld done, %ld faults\n", finished, (long)campaign->faults);
            fflush(stdout);
        }
    }
    return NULL;
}

static bool parse(int count, char **arguments, struct campaign *campaign)
{
    long architecture = 0;
    bool by_ptx = false, by_tileir = false, is_wide = false, has_pipelines = false;
    const struct {
        const char *name;
        long *number;
        bool *flag;
    } options[] = {
        {"--count", .number = &campaign->count},
        {"--seed", .number = &campaign->seed},
        {"--threads", .number = &campaign->threads},
        {"--assemble", .number = &architecture},
        {"--cpu", .flag = &campaign->cpu_only},
        {"--reduce", .flag = &campaign->reduces},
        {"--show", .flag = &campaign->shows},
        {"--wide", .flag = &is_wide},
        {"--pipelines", .flag = &has_pipelines},
        {"--ptx", .flag = &by_ptx},
        {"--tileir", .flag = &by_tileir},
    };
    for (int i = 1; i < count; i++) {
        size_t k = 0, known = sizeof options / sizeof *options;
        while (k < known && strcmp(arguments[i], options[k].name) != 0)
            k++;
        if (k == known || (options[k].number && ++i == count))
            return false;
        char *end = "";
        if (options[k].flag)
            *options[k].flag = true;
        else if ((*options[k].number = strtol(arguments[i], &end, 10)) < 0 || *end)
            return false;
    }
    campaign->family = has_pipelines ? FAMILY_PIPELINES : is_wide ? FAMILY_WIDE : FAMILY_SMALL;
    campaign->options.rebound = &campaign->rebound;
    campaign->options.architecture = (int)architecture;
    campaign->options.backend = by_ptx ? VARIANT_BY_PTX : by_tileir ? VARIANT_BY_TILEIR : 0;
    if (architecture) // or else PTX would be left for a driver to assemble
        setenv("TEGULA_PTXAS", "ptxas", 0);
    return campaign->count > 0 && !(by_ptx && by_tileir) && !(is_wide && has_pipelines);
}

// A run in which few kernels get as far as their results would prove little.
static bool is_telling(const struct campaign *campaign)
{
    if (campaign->count < 100 ||
        (campaign->verdicts[VERDICT_AGREED] >= campaign->count / 2 &&
         campaign->rebound >= campaign->count / 10 &&
         (campaign->verdicts[VERDICT_CHECK_FAILED] >= campaign->count / 20 ||
          campaign->family == FAMILY_PIPELINES)))
        return true;
    puts("too few kernels ran to their end, failed a check, or were reached by rebinding");
    return false;
}

int main(int count, char **arguments)
{
    struct campaign campaign = {.count = 300, .seed = 1, .threads = sysconf(_SC_NPROCESSORS_ONLN)};
    if (!parse(count, arguments, &campaign)) {
        fputs(usage, stderr);
        return 2;
    }
    struct toolchain toolchain;
    int architecture = campaign.options.architecture;
    if (architecture && backend_open(backend_choose(architecture, campaign.options.backend),
                                     architecture, &toolchain) == TG_UNAVAILABLE) {
        printf("skipped: %s\n", tg_error());
        return SKIPPED;
    }
    int gpus = 0;
    if (!campaign.cpu_only && tg_device_cuda_count(&gpus) != TG_OK) {
        fprintf(stderr, "%s\n", tg_error());
        return 1;
    }
    campaign.options.uses_gpu = gpus > 0;

    pthread_t threads[MAX_THREADS];
    int started = 0;
    while (started + 1 < campaign.threads && started < MAX_THREADS &&
           pthread_create(&threads[started], NULL, work, &campaign) == 0)
        started++;
    work(&campaign);
    while (started > 0)
        pthread_join(threads[--started], NULL);

    printf("%ld kernels from seed %ld, on the CPU%s: %ld agreed, %ld failed a check in every way, "
           "%ld were rightly rejected; %ld launches by rebinding; %ld FAULTS\n",
           campaign.count, campaign.seed, gpus ? " and the GPU" : "",
           (long)campaign.verdicts[VERDICT_AGREED], (long)campaign.verdicts[VERDICT_CHECK_FAILED],
           (long)campaign.verdicts[VERDICT_REJECTED], (long)campaign.rebound,
           (long)campaign.faults);
    return campaign.faults == 0 && is_telling(&campaign) ? 0 : 1;
}
