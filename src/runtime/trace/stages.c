// Times the compiler's stages, and dumps what each made.
#include "runtime/trace/stages.h"

#include "base/file.h"
#include "runtime/trace/trace.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#define APPEND(text, ...) \
    (void)snprintf((text) + strlen(text), sizeof(text) - strlen(text), __VA_ARGS__)

static void complain(struct stages *stages)
{
    (void)fprintf(stderr, "tegula: TEGULA_DUMP: %s\n", tg_error());
    stages->folder[0] = 0;
}

// Writing it is no part of the next stage's time.
static void dump(struct stages *stages, const char *stage, const char *extension,
                 const struct buffer *contents)
{
    if (!stages->folder[0])
        return;
    char path[PATH_MAX + 64];
    (void)snprintf(path, sizeof path, "%s/%02d-%s.%s", stages->folder, stages->dump_count++, stage,
                   extension);
    for (char *c = path + strlen(stages->folder); *c; c++)
        if (*c == ' ')
            *c = '-';
    if (file_replace(path, contents->bytes, contents->size) != TG_OK)
        complain(stages);
    stages->latest = observe_clock();
}

void stages_pass(struct stages *stages, const char *name)
{
    double now = observe_clock();
    if (stages->is_timed)
        APPEND(stages->timings, "%10.3f ms    %s\n", 1e-3 * (now - stages->latest), name);
    if (stages->range.observers & OBSERVER_TRACE)
        trace_add_host(name, stages->latest, now, 0);
    stages->total += now - stages->latest;
    stages->latest = now;
}

static void after_pass(struct ir_observer *observer, const char *name, const struct ir_function *f)
{
    struct stages *stages = (struct stages *)observer;
    stages_pass(stages, name);
    struct buffer text = {.arena = f->arena};
    if (stages->folder[0])
        ir_print(f, &text);
    dump(stages, name, "ir", &text);
}

void stages_emit(struct stages *stages, const struct toolchain *toolchain,
                 struct ir_function *function, struct buffer *code)
{
    struct buffer own = {.arena = function->arena}, *given = function->listing;
    struct buffer *listing = function->listing = given ? given : stages->folder[0] ? &own : NULL;
    toolchain->target->emit(toolchain, function, code);
    function->listing = given;
    stages_pass(stages, "emitting");
    if (listing && listing->size)
        dump(stages, "scheduling", "gpu", listing);
    dump(stages, "emitting",
         toolchain->target == &tileir_target ? "tilebc" : toolchain->target->name, code);
}

void stages_assembled(struct stages *stages, const char *name, const struct image *image)
{
    stages_pass(stages, name);
    dump(stages, "assembling", "cubin", &image->cubin);
}

void stages_fall_back(struct stages *stages, const struct target *next)
{
    char name[512];
    (void)snprintf(name, sizeof name, "failing, so %s takes the kernel: %.*s", next->name,
                   (int)strcspn(tg_error(), "\n"), tg_error());
    stages_pass(stages, name);
}

void stages_begin(struct stages *stages, const char *verb, const char *subject)
{
    const char *timings = secure_getenv("TEGULA_TIMINGS");
    *stages = (struct stages){.observer = {after_pass},
                              .is_timed = timings && *timings && strcmp(timings, "0") != 0};
    APPEND(stages->subject, "%s", subject);
    stages->range = range_begin(verb, stages->subject);
    stages->latest = observe_clock();
}

// Takes the first number that is free, so that no dump is mixed with another, of any process.
static tg_status make_folder(struct stages *stages, const char *parent, const char *kernel)
{
    TRY(file_make_folders(parent, 0777));
    for (int number = 1;; number++) {
        if (snprintf(stages->folder, PATH_MAX, "%s/%.100s.%d", parent, kernel, number) >= PATH_MAX)
            return FAIL(TG_IO_ERROR, "the name '%s' is too long", parent);
        if (mkdir(stages->folder, 0777) == 0)
            return TG_OK;
        if (errno != EEXIST)
            return FAIL(TG_IO_ERROR, "cannot make the folder '%s': %s", stages->folder,
                        strerror(errno));
    }
}

void stages_begin_kernel(struct stages *stages, const struct kernel *kernel,
                         const struct variant *variant, const struct toolchain *toolchain)
{
    char subject[sizeof stages->subject] = "";
    APPEND(subject, "%.100s for %s", kernel->name, toolchain->target->name);
    if (toolchain->architecture)
        APPEND(subject, " sm_%d", toolchain->architecture);
    for (int i = 0; i < kernel->generic_count; i++) {
        const struct generic *generic = &kernel->generics[i];
        if (variant->data[i] != GENERIC_UNSET && generic->kind == GENERIC_TYPE)
            APPEND(subject, ", %s = %s", generic->name, tg_dtype_name((tg_dtype)variant->data[i]));
        else if (variant->data[i] != GENERIC_UNSET)
            APPEND(subject, ", %s = %" PRId64, generic->name, variant->data[i]);
    }
    stages_begin(stages, "compile", subject);
    const char *parent = secure_getenv("TEGULA_DUMP");
    if (parent && *parent && make_folder(stages, parent, kernel->name) != TG_OK)
        complain(stages);
    APPEND(subject, "\n");
    dump(stages, "variant", "txt", &(struct buffer){.bytes = subject, .size = strlen(subject)});
}

// One call prints it all, so that threads do not mix their lines.
void stages_end(struct stages *stages)
{
    double total = stages->total + observe_clock() - stages->latest;
    range_end(&stages->range);
    if (stages->is_timed)
        (void)fprintf(stderr, "%10.3f ms  %s %s\n%s", 1e-3 * total, stages->range.verb,
                      stages->subject, stages->timings);
}
