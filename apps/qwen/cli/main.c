// tegula-qwen: one prompt, a chat, a server, or a measurement. The exit status is 0 when done, 1
// for a failure and 2 for wrong usage.
#include "commands.h"
#include "model/bench.h"
#include "model/perplexity.h"
#include "source.h"
#include "text/prompt.h"
#include "weights/weights.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>
#include <utf8proc.h>

enum { EXIT_USAGE = 2, SCORED_CONTEXT = 512 };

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

bool qwen_load_with_progress(const struct qwen_options *options, struct qwen_assistant *assistant)
{
    if (!qwen_assistant_load_as(options->source, options->is_raw, options->devices, show_progress,
                                NULL, assistant))
        return false;
    const char *setting = qwen_model_config(assistant->model)->unsupported_setting;
    if (setting)
        fprintf(stderr, "tegula-qwen: '%s' in %s is not supported, and has no effect\n", setting,
                qwen_source_is_gguf(options->source) ? "the GGUF file" : "generation_config.json");
    if (!options->thinks && assistant->format->thinking == QWEN_ALWAYS_THINKS)
        fputs("tegula-qwen: --no-think has no effect, as this model always reasons\n", stderr);
    return true;
}

struct qwen_model *qwen_random_model(const struct qwen_options *options)
{
    struct qwen_config config;
    return qwen_config_named(options->size, &config)
               ? qwen_model_random_like(&config, options->weights, options->devices)
               : NULL;
}

static bool bench(const struct qwen_options *options)
{
    struct qwen_model *model =
        options->size ? qwen_random_model(options)
                      : qwen_model_load_on(options->source, options->devices, show_progress, NULL);
    bool ok = model && (options->sequences ? qwen_bench_batches(model, options->sequences)
                                           : qwen_bench(model, options->longest));
    qwen_model_close(model);
    return ok;
}

static bool score_text(const struct qwen_options *options, const struct qwen_text *text,
                       const struct qwen_assistant *assistant)
{
    int most = qwen_model_config(assistant->model)->max_context;
    int context = options->context        ? options->context
                  : most < SCORED_CONTEXT ? most
                                          : SCORED_CONTEXT;
    int32_t beginning = qwen_tokenizer_beginning(assistant->tokenizer);
    struct qwen_tokens tokens = {0};
    struct qwen_perplexity found;
    bool ok =
        (beginning < 0 || qwen_tokens_append(&tokens, beginning)) &&
        qwen_encode(assistant->tokenizer, text->bytes, text->size, QWEN_MARKUP_NONE, &tokens) &&
        qwen_perplexity(assistant->model, &tokens, context, beginning, &found);
    free(tokens.ids);
    if (ok)
        printf("perplexity %.4f +/- %.4f, over %zu tokens in %zu chunks of %d\n", found.value,
               found.error, found.scored, found.chunks, context);
    return ok;
}

static bool check_encoding(const char *path, const struct qwen_text *text)
{
    int32_t letter;
    for (size_t at = 0, line = 1; at < text->size; line += letter == '\n') {
        ptrdiff_t width = utf8proc_iterate((const uint8_t *)text->bytes + at,
                                           (ptrdiff_t)(text->size - at), &letter);
        if (width < 0)
            return QWEN_FAIL("%s:%zu: this is not UTF-8; save the file as that", path, line);
        at += (size_t)width;
    }
    return true;
}

static bool measure_perplexity(const struct qwen_options *options)
{
    FILE *file = qwen_file_open(options->scored);
    if (!file)
        return QWEN_FAIL("%s: %s", options->scored, qwen_error());
    struct qwen_text text = {0};
    struct qwen_assistant assistant = {0};
    bool ok = qwen_text_read(&text, file, options->scored) &&
              check_encoding(options->scored, &text) &&
              qwen_assistant_load_as(options->source, true, options->devices, show_progress, NULL,
                                     &assistant) &&
              score_text(options, &text, &assistant);
    qwen_assistant_close(&assistant);
    free(text.bytes);
    fclose(file);
    return ok;
}

static bool run(const struct qwen_options *options)
{
    if (options->wants_check)
        return qwen_check_source(options->source, options->is_raw);
    if (options->scored)
        return measure_perplexity(options);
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
    if (options.unused)
        fprintf(stderr, "tegula-qwen: --%s has no effect %s --bench\n", options.unused,
                options.wants_bench ? "with" : "without");
    char source[QWEN_PATH_SIZE];
    options.source = source;
    if ((!options.model || qwen_locate(options.model, source)) && run(&options))
        return EXIT_SUCCESS;
    qwen_print_error();
    return EXIT_FAILURE;
}
