// See options.h.
#include "options.h"

#include "devices/team.h"
#include "engine.h"

#include <ctype.h>
#include <errno.h>
#include <getopt.h>
#include <limits.h>
#include <stdlib.h>
#include <time.h>

const char qwen_usage[] =
    "usage: tegula-qwen --model DIR [--prompt TEXT] [OPTION...]\n"
    "       tegula-qwen --model DIR --serve [OPTION...]\n"
    "       tegula-qwen --model DIR (--perplexity FILE [--context N] | --check)\n"
    "       tegula-qwen --bench (--model DIR | --size SIZE) [--longest N | --sequences N]\n"
    "\n"
    "Answers one prompt, or with none holds a chat, in which /help lists the commands.\n"
    "\n"
    "  --model DIR      Qwen3, Qwen2.5 or a Llama: a Hugging Face folder, a GGUF file, or\n"
    "                   OWNER/NAME in the Hugging Face cache\n"
    "  --prompt TEXT    the user's message; - reads it from standard input\n"
    "  --system TEXT    the system message\n"
    "  --raw            goes on from the prompt's text, with no chat format\n"
    "  --no-think       has Qwen3 answer without reasoning first\n"
    "  --max-tokens N   the longest reply (default: as long as fits)\n"
    "  --context N      tokens in a conversation (default: 8192, or the model's limit if less;\n"
    "                   for a server, the model's limit)\n"
    "  --temperature X  0 is greedy (default, as for the next four: generation_config.json)\n"
    "  --top-k N        draws from the N likeliest tokens; 0 keeps all\n"
    "  --top-p X        draws from the likeliest tokens that add up to X; 1 keeps all\n"
    "  --min-p X        drops tokens with less than X times the best's chance; 0 keeps all\n"
    "  --repetition-penalty X\n"
    "                   makes the tokens so far less likely; 1 does not\n"
    "  --seed N         makes the draws repeatable\n"
    "  --devices N      splits the model over the first N GPUs, through NCCL\n"
    "\n"
    "  --serve          serves OpenAI's API; the options above become the requests' defaults\n"
    "  --host ADDRESS   where to listen (default: 127.0.0.1)\n"
    "  --port N         0 picks a free one (default: 8000)\n"
    "  --api-key KEY    that clients must send (default: $TEGULA_API_KEY, or none)\n"
    "  --name NAME      of the model in requests (default: the last part of --model)\n"
    "  --sequences N    requests that run at once (default: 256 on a GPU, 16 on a CPU)\n"
    "  --queue N        requests that may wait beyond those (default: 1024)\n"
    "  --cache-tokens N the size of the cache (default: from the free memory)\n"
    "\n"
    "  --perplexity FILE\n"
    "                   scores a text, in chunks of --context tokens (default: 512)\n"
    "  --check          checks all but the weights, which need not be there\n"
    "  --bench          times prefill and decode for prompts of several lengths;\n"
    "                   with --sequences, checks and times batches of up to that many\n"
    "  --size SIZE      a Qwen3 size, such as 4B, with random weights; a server then takes\n"
    "                   only the tokenizer from --model\n"
    "  --weights FORM   of those: bf16 (the default), Q8_0, Q4_K_M, AWQ or FP8\n"
    "  --longest N      the longest prompt to time (default: 8192)\n";

enum { MAX_QUEUE = 1 << 16 };

enum option_code {
    MODEL = 256,
    PROMPT,
    SYSTEM,
    NO_THINK,
    MAX_TOKENS,
    CONTEXT,
    TEMPERATURE,
    TOP_K,
    TOP_P,
    SEED,
    BENCH,
    SIZE,
    LONGEST,
    MIN_P,
    REPETITION_PENALTY,
    SEQUENCES,
    SERVE,
    RAW,
    CHECK,
    PERPLEXITY,
    WEIGHTS,
    DEVICES,
    HOST, // from here on, only for a server
    PORT,
    API_KEY,
    NAME,
    QUEUE,
    CACHE_TOKENS,
    HELP = 'h',
};

#define BIT(code) (1U << ((code)-MODEL))

static const struct option known[] = {
    {"model", required_argument, NULL, MODEL},
    {"prompt", required_argument, NULL, PROMPT},
    {"system", required_argument, NULL, SYSTEM},
    {"no-think", no_argument, NULL, NO_THINK},
    {"max-tokens", required_argument, NULL, MAX_TOKENS},
    {"context", required_argument, NULL, CONTEXT},
    {"temperature", required_argument, NULL, TEMPERATURE},
    {"top-k", required_argument, NULL, TOP_K},
    {"top-p", required_argument, NULL, TOP_P},
    {"seed", required_argument, NULL, SEED},
    {"bench", no_argument, NULL, BENCH},
    {"size", required_argument, NULL, SIZE},
    {"longest", required_argument, NULL, LONGEST},
    {"sequences", required_argument, NULL, SEQUENCES},
    {"min-p", required_argument, NULL, MIN_P},
    {"repetition-penalty", required_argument, NULL, REPETITION_PENALTY},
    {"serve", no_argument, NULL, SERVE},
    {"raw", no_argument, NULL, RAW},
    {"check", no_argument, NULL, CHECK},
    {"perplexity", required_argument, NULL, PERPLEXITY},
    {"weights", required_argument, NULL, WEIGHTS},
    {"devices", required_argument, NULL, DEVICES},
    {"host", required_argument, NULL, HOST},
    {"port", required_argument, NULL, PORT},
    {"api-key", required_argument, NULL, API_KEY},
    {"name", required_argument, NULL, NAME},
    {"queue", required_argument, NULL, QUEUE},
    {"cache-tokens", required_argument, NULL, CACHE_TOKENS},
    {"help", no_argument, NULL, HELP},
    {0},
};

static bool read_whole(const char *name, uint64_t least, uint64_t most, uint64_t *value)
{
    char *end;
    errno = 0;
    *value = strtoull(optarg, &end, 10);
    if (isdigit((unsigned char)*optarg) && !*end && !errno && *value >= least && *value <= most)
        return true;
    return QWEN_FAIL("--%s needs a whole number from %llu to %llu, not '%s'", name,
                     (unsigned long long)least, (unsigned long long)most, optarg);
}

static bool read_count(const char *name, int least, int most, int *count)
{
    uint64_t value;
    if (!read_whole(name, least, most, &value))
        return false;
    *count = (int)value;
    return true;
}

static bool read_real(const char *name, float least, float most, float *value)
{
    char *end;
    *value = strtof(optarg, &end);
    return (end != optarg && !*end && *value >= least && *value <= most) ||
           QWEN_FAIL("--%s needs a number from %g to %g, not '%s'", name, least, most, optarg);
}

static bool read_server_option(int code, const char *name, struct qwen_options *options)
{
    switch (code) {
    case HOST:
        options->host = optarg;
        return true;
    case API_KEY:
        options->key = optarg;
        return true;
    case NAME:
        options->name = optarg;
        return true;
    case PORT:
        return read_count(name, 0, UINT16_MAX, &options->port);
    case QUEUE:
        return read_count(name, 0, MAX_QUEUE, &options->queue);
    default:
        return read_count(name, 1, INT_MAX, &options->cache_tokens);
    }
}

static bool read_option(int code, const char *name, struct qwen_options *options)
{
    switch (code) {
    case MODEL:
        options->model = optarg;
        return true;
    case PROMPT:
        options->prompt = optarg;
        return true;
    case SYSTEM:
        options->system = optarg;
        return true;
    case SIZE:
        options->size = optarg;
        return true;
    case WEIGHTS:
        options->weights = optarg;
        return true;
    case PERPLEXITY:
        options->scored = optarg;
        return true;
    case RAW:
        options->is_raw = true;
        return true;
    case CHECK:
        options->wants_check = true;
        return true;
    case NO_THINK:
        options->thinks = false;
        return true;
    case BENCH:
        options->wants_bench = true;
        return true;
    case SERVE:
        options->wants_server = true;
        return true;
    case MAX_TOKENS:
        return read_count(name, 1, INT_MAX, &options->limit);
    case CONTEXT:
        return read_count(name, 1, INT_MAX, &options->context);
    case LONGEST:
        return read_count(name, 1, INT_MAX, &options->longest);
    case DEVICES:
        return read_count(name, 1, QWEN_MAX_DEVICES, &options->devices);
    case SEQUENCES:
        return read_count(name, 1, QWEN_MAX_SEQUENCES, &options->sequences);
    case TOP_K:
        return read_count(name, 0, INT_MAX, &options->sampling.top_k);
    case TEMPERATURE:
        return read_real(name, 0, 100, &options->sampling.temperature);
    case TOP_P:
        return read_real(name, 1e-6F, 1, &options->sampling.top_p);
    case SEED:
        return read_whole(name, 0, UINT64_MAX, &options->sampling.seed);
    case MIN_P:
        return read_real(name, 0, 1, &options->filters.min_p);
    case REPETITION_PENALTY:
        return read_real(name, 0.01F, 100, &options->filters.repetition_penalty);
    case HELP:
        options->wants_help = true;
        return true;
    default:
        return read_server_option(code, name, options);
    }
}

static bool check_server(const struct qwen_options *options, bool has_seed)
{
    if (options->wants_bench || options->prompt || options->system || has_seed)
        return QWEN_FAIL("--serve takes no --bench, --prompt, --system or --seed");
    if (options->key && !*options->key)
        return QWEN_FAIL("the API key is empty");
    for (const char *at = options->key; at && *at; at++)
        if (!isgraph((unsigned char)*at))
            return QWEN_FAIL("the API key must be ASCII, with no spaces or line ends");
    if (options->name && !*options->name)
        return QWEN_FAIL("--name is empty");
    return options->model || QWEN_FAIL("--model is missing");
}

// The name of one of the options, which have a bit each; NULL if there is none.
static const char *name_of_one(unsigned options)
{
    for (const struct option *o = known; o->val >= MODEL; o++)
        if (options & BIT(o->val))
            return o->name;
    return NULL;
}

static bool check_only(unsigned given, enum option_code command, unsigned allowed)
{
    const char *other = name_of_one(given & ~(allowed | BIT(command) | BIT(MODEL)));
    return !(given & BIT(command)) || !other ||
           QWEN_FAIL("--%s takes no --%s", name_of_one(BIT(command)), other);
}

// Scripts pass these, so they get a notice and not a refusal.
static unsigned unused_options(const struct qwen_options *options)
{
    return options->wants_bench ? ~(BIT(BENCH) | BIT(MODEL) | BIT(SIZE) | BIT(WEIGHTS) |
                                    BIT(DEVICES) | BIT(LONGEST) | BIT(SEQUENCES))
                                : BIT(LONGEST);
}

static bool check_modes(const struct qwen_options *options, unsigned given)
{
    if (!check_only(given, CHECK, BIT(RAW)) ||
        !check_only(given, PERPLEXITY, BIT(CONTEXT) | BIT(DEVICES)))
        return false;
    if (options->model && !*options->model)
        return QWEN_FAIL("--model is empty");
    if (options->weights && !options->size)
        return QWEN_FAIL("--weights needs --size");
    if (options->is_raw && (options->system || !options->thinks))
        return QWEN_FAIL("--raw takes no --system or --no-think");
    return !options->is_raw || given & (BIT(PROMPT) | BIT(SERVE) | BIT(CHECK)) ||
           QWEN_FAIL("--raw needs --prompt or --serve");
}

static bool check_together(const struct qwen_options *options)
{
    if (!options->wants_bench && options->sequences)
        return QWEN_FAIL("--sequences needs --serve or --bench");
    if (!options->wants_bench && options->size)
        return QWEN_FAIL("--size needs --bench or --serve");
    if (!options->wants_bench)
        return options->model || QWEN_FAIL("--model is missing");
    if (options->prompt)
        return QWEN_FAIL("--bench takes no --prompt");
    return !options->model != !options->size || QWEN_FAIL("--bench needs --model or --size");
}

bool qwen_options_read(int count, char **arguments, struct qwen_options *options)
{
    struct timespec now;
    timespec_get(&now, TIME_UTC);
    uint64_t seed = (uint64_t)now.tv_sec << 32 | (uint64_t)now.tv_nsec;
    *options = (struct qwen_options){.thinks = true,
                                     .longest = 8192,
                                     .sampling = {-1, -1, -1, seed},
                                     .filters = {-1, -1, -1, -1},
                                     .host = "127.0.0.1",
                                     .port = 8000,
                                     .queue = 1024,
                                     .key = getenv("TEGULA_API_KEY")};
    const char *for_a_server = NULL;
    unsigned given = 0;
    for (;;) {
        const char *word = arguments[optind];
        int index = 0, code = getopt_long(count, arguments, "+:h", known, &index);
        if (code == -1)
            break;
        if (code == ':')
            return QWEN_FAIL("%s needs a value", word);
        if (code == '?')
            return QWEN_FAIL("unknown option '%s'", word);
        if (!read_option(code, known[index].name, options))
            return false;
        for_a_server = code >= HOST ? known[index].name : for_a_server;
        given |= code >= MODEL ? BIT(code) : 0;
    }
    if (optind < count)
        return QWEN_FAIL("unexpected argument '%s'", arguments[optind]);
    if (!options->wants_help && !check_modes(options, given))
        return false;
    if (given & BIT(LONGEST) && (options->wants_server || options->sequences))
        return QWEN_FAIL("--longest goes with neither --serve nor --sequences");
    options->unused = name_of_one(given & unused_options(options));
    if (options->wants_help || options->wants_server)
        return options->wants_help || check_server(options, given & BIT(SEED));
    return for_a_server ? QWEN_FAIL("--%s needs --serve", for_a_server) : check_together(options);
}

struct qwen_sampling qwen_options_sampling(const struct qwen_options *options,
                                           struct qwen_sampling advice)
{
    struct qwen_sampling sampling = options->sampling;
    if (sampling.temperature < 0) {
        // Who asks for top-k, top-p or min-p wants draws, even from a model that is greedy by
        // default.
        bool wants_draws =
            sampling.top_k >= 0 || sampling.top_p >= 0 || options->filters.min_p >= 0;
        sampling.temperature = advice.temperature == 0 && wants_draws ? 1 : advice.temperature;
    }
    if (sampling.top_k < 0)
        sampling.top_k = advice.top_k;
    if (sampling.top_p < 0)
        sampling.top_p = advice.top_p;
    return sampling;
}

struct qwen_filters qwen_options_filters(const struct qwen_options *options,
                                         struct qwen_filters advice)
{
    if (options->filters.min_p >= 0)
        advice.min_p = options->filters.min_p;
    if (options->filters.repetition_penalty >= 0)
        advice.repetition_penalty = options->filters.repetition_penalty;
    return advice;
}
