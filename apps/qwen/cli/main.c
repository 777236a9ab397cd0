// tegula-qwen: one prompt, a chat, a server, or the benchmark. The exit status is 0 when done, 1
// for a failure and 2 for wrong usage.
#include "commands.h"
#include "engine.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { EXIT_USAGE = 2 };

void qwen_print_error(void)
{
    fprintf(stderr, "tegula-qwen: %s\n", qwen_error());
}

// A terminal gets one line that is rewritten, and a log gets only its last state.
static void show_progress(void *context, size_t done, size_t total)
{
    (void)context;
    bool is_terminal = isatty(STDERR_FILENO);
    if (is_terminal || done == total)
        fprintf(stderr, "%sLoaded %.2f of %.2f GB%s", is_terminal ? "\r" : "", (double)done / 1e9,
                (double)total / 1e9, done == total ? "\n" : "");
}

bool qwen_load_with_progress(const char *folder, struct qwen_assistant *assistant)
{
    if (!qwen_assistant_load(folder, show_progress, NULL, assistant))
        return false;
    const char *setting = qwen_model_config(assistant->model)->unsupported_setting;
    if (setting)
        fprintf(stderr,
                "tegula-qwen: '%s' in generation_config.json is not supported, and has no effect\n",
                setting);
    return true;
}

static bool bench(const struct qwen_options *options)
{
    struct qwen_model *model = options->size ? qwen_model_random(options->size)
                                             : qwen_model_load(options->model, show_progress, NULL);
    bool ok = model && (options->sequences ? qwen_bench_batches(model, options->sequences)
                                           : qwen_bench(model, options->longest));
    qwen_model_close(model);
    return ok;
}

static bool run(const struct qwen_options *options)
{
    if (!options->wants_server)
        return options->wants_bench ? bench(options) : qwen_converse(options);
#ifdef QWEN_HAS_SERVER
    return qwen_serve(options);
#else
    return QWEN_FAIL("this build has no server, which needs libmicrohttpd as a shared library");
#endif
}

int main(int count, char **arguments)
{
    struct qwen_options options;
    if (!qwen_options_read(count, arguments, &options)) {
        qwen_print_error();
        fputs("Try 'tegula-qwen --help'.\n", stderr);
        return EXIT_USAGE;
    }
    if (options.wants_help) {
        fputs(qwen_usage, stdout);
        return EXIT_SUCCESS;
    }
    if (run(&options))
        return EXIT_SUCCESS;
    qwen_print_error();
    return EXIT_FAILURE;
}
