// The page /metrics.
#include "server.h"

#include <math.h>
#include <stdlib.h>

static void introduce(FILE *page, const char *name, const char *type, const char *help)
{
    fprintf(page, "# HELP tegula_%s %s\n# TYPE tegula_%s %s\n", name, help, name, type);
}

static void print_numbers(FILE *page, const struct qwen_statistics *s, int connections)
{
    const struct {
        const char *name, *type, *help;
        unsigned long long value;
    } numbers[] = {
        {"connections", "gauge", "Open connections.", connections},
        {"requests_running", "gauge", "Requests in the batch.", s->running},
        {"requests_waiting", "gauge", "Requests in the queue.", s->waiting},
        {"cache_pages", "gauge", "Pages of 64 tokens in the cache.", s->pages},
        {"cache_free_pages", "gauge", "Pages that no request holds.", s->free_pages},
        {"steps_total", "counter", "Batches that the model has run.", s->steps},
        {"preemptions_total", "counter", "Times that a request gave up its pages.", s->preemptions},
        {"prompt_tokens_total", "counter", "Tokens of prompts.", s->prompt_tokens},
        {"cached_tokens_total", "counter", "Tokens of prompts found in the cache.",
         s->cached_tokens},
        {"generated_tokens_total", "counter", "Tokens of replies.", s->generated_tokens},
    };
    for (size_t i = 0; i < sizeof numbers / sizeof *numbers; i++) {
        introduce(page, numbers[i].name, numbers[i].type, numbers[i].help);
        fprintf(page, "tegula_%s %llu\n", numbers[i].name, numbers[i].value);
    }
}

static void print_latencies(FILE *page, const struct qwen_worker_statistics *s)
{
    static const char name[] = "time_to_first_token_seconds";
    introduce(page, name, "histogram", "From joining the queue to the first token.");
    for (int i = 0; i < QWEN_LATENCY_BUCKETS; i++) {
        char bound[16] = "+Inf";
        if (isfinite(qwen_latency_bounds[i]))
            snprintf(bound, sizeof bound, "%g", qwen_latency_bounds[i]);
        fprintf(page, "tegula_%s_bucket{le=\"%s\"} %llu\n", name, bound,
                (unsigned long long)s->first_tokens[i]);
    }
    fprintf(page, "tegula_%s_sum %f\ntegula_%s_count %llu\n", name, s->first_token_seconds, name,
            (unsigned long long)s->first_tokens[QWEN_LATENCY_BUCKETS - 1]);
}

char *qwen_metrics(struct qwen_server *server, size_t *size)
{
    struct qwen_worker_statistics statistics = qwen_worker_statistics(server->worker);
    char *text = NULL;
    FILE *page = open_memstream(&text, size);
    if (!page)
        return NULL;
    print_numbers(page, &statistics.engine, server->connections);
    print_latencies(page, &statistics);
    introduce(page, "responses_total", "counter", "Responses, by the class of their status.");
    for (int i = 0; i < 3; i++)
        fprintf(page, "tegula_responses_total{status=\"%cxx\"} %llu\n", "245"[i],
                (unsigned long long)server -> statuses[i]);
    fclose(page);
    return text;
}
