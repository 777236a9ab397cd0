// Conversations, through the API and through tegula-qwen, with a model whose replies are scripted:
// its layer is all zeros, so each token depends only on the one before it.
#include "conversation.h"
#include "json.h"
#include "vocabulary.h"

#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cmocka.h>

#define PROGRAM TEGULA_BINARY_DIR "/bin/tegula-qwen"
#define TOKENIZER TEGULA_SOURCE_DIR "/tests/qwen/text/qwen"

// The reply to an ordinary prompt. With thinking off, the reply is an endless run of z.
#define REPLY "Q\xE2\x82\xAC"

enum { WIDTH = 16, ROWS = 512, LONGER_THAN_A_PIPE = 80000 };

static char folder[] = TEGULA_BINARY_DIR "/conversation-XXXXXX";
static struct qwen_assistant assistant;

static struct weights {
    float embedding[ROWS][WIDTH], head[ROWS][WIDTH], norms[3][WIDTH], layer[7][WIDTH][WIDTH];
} weights;

// Each token of the script has an axis of its own, and all others share axis 0.
static void script_weights(void)
{
    json_t *file = qwen_json_load(TOKENIZER, "tokenizer.json");
    struct qwen_vocabulary vocabulary = {0};
    assert_true(qwen_vocabulary_read(file, &vocabulary));
    const int32_t *of = vocabulary.byte_tokens;
    int32_t hidden = vocabulary.added[0], end = vocabulary.added[2];
    const int32_t script[] = {of['\n'], of['Q'], hidden, of[0xE2], of[0x82], of[0xAC], end};
    for (int row = 0; row < ROWS; row++)
        weights.embedding[row][0] = 1;
    weights.head[of['z']][0] = 1;
    weights.head[ROWS - 1][0] = 2; // a row that has no token must never be drawn
    for (size_t step = 1; step < sizeof script / sizeof *script; step++) {
        weights.embedding[script[step - 1]][0] = 0;
        weights.embedding[script[step - 1]][step] = weights.head[script[step]][step] = 1;
    }
    for (int axis = 0; axis < WIDTH; axis++)
        weights.norms[0][axis] = 1;
    qwen_vocabulary_free(&vocabulary);
    json_decref(file);
}

static FILE *create(const char *name)
{
    char path[QWEN_PATH_SIZE];
    assert_true(qwen_path(folder, name, path));
    FILE *file = fopen(path, "wb");
    assert_non_null(file);
    return file;
}

static void write_weights(void)
{
#define LAYER "model.layers.0."
    static const struct {
        const char *name;
        int rows; // 0 for a vector
    } tensors[] = {
        {"model.embed_tokens", ROWS},
        {"lm_head", ROWS},
        {"model.norm", 0},
        {LAYER "input_layernorm", 0},
        {LAYER "post_attention_layernorm", 0},
        {LAYER "self_attn.q_proj", WIDTH},
        {LAYER "self_attn.k_proj", WIDTH},
        {LAYER "self_attn.v_proj", WIDTH},
        {LAYER "self_attn.o_proj", WIDTH},
        {LAYER "mlp.gate_proj", WIDTH},
        {LAYER "mlp.up_proj", WIDTH},
        {LAYER "mlp.down_proj", WIDTH},
    };
    json_t *header = json_object();
    int start = 0;
    for (size_t i = 0; i < sizeof tensors / sizeof *tensors; i++) {
        int rows = tensors[i].rows, end = start + (rows ? rows : 1) * WIDTH * (int)sizeof(float);
        json_t *shape = rows ? json_pack("[ii]", rows, WIDTH) : json_pack("[i]", WIDTH);
        char name[64];
        snprintf(name, sizeof name, "%s.weight", tensors[i].name);
        json_object_set_new(
            header, name,
            json_pack("{sssos[ii]}", "dtype", "F32", "shape", shape, "data_offsets", start, end));
        start = end;
    }
    uint64_t size = json_dumpb(header, NULL, 0, 0);
    FILE *file = create("model.safetensors");
    fwrite(&size, sizeof size, 1, file);
    json_dumpf(header, file, 0);
    fwrite(&weights, sizeof weights, 1, file);
    assert_int_equal(fclose(file), 0);
    json_decref(header);
}

static int make_model(void **state)
{
    (void)state;
    char path[QWEN_PATH_SIZE];
    assert_true(mkdtemp(folder) && qwen_path(folder, "tokenizer.json", path));
    assert_int_equal(symlink(TOKENIZER "/tokenizer.json", path), 0);
    FILE *file = create("config.json");
    fprintf(file,
            "{\"model_type\": \"llama\", \"hidden_size\": %d, \"intermediate_size\": %d, "
            "\"num_hidden_layers\": 1, \"num_attention_heads\": 1, \"vocab_size\": %d, "
            "\"max_position_embeddings\": %d}",
            WIDTH, WIDTH, ROWS, LONGER_THAN_A_PIPE);
    fclose(file);
    script_weights();
    write_weights();
    if (!qwen_assistant_load(folder, NULL, NULL, &assistant))
        fail_msg("%s", qwen_error());
    return 0;
}

static int remove_model(void **state)
{
    (void)state;
    static const char *const names[] = {"tokenizer.json", "config.json", "model.safetensors"};
    qwen_assistant_close(&assistant);
    char path[QWEN_PATH_SIZE];
    for (size_t i = 0; i < sizeof names / sizeof *names; i++)
        assert_true(qwen_path(folder, names[i], path) && unlink(path) == 0);
    return rmdir(folder);
}

struct listener {
    char heard[64]; // each piece, then a bar
    int patience;   // the tokens after which it stops the reply; 0 for never
};

static bool listen_to(void *context, const char *text, size_t size)
{
    struct listener *listener = context;
    size_t used = strlen(listener->heard);
    snprintf(listener->heard + used, sizeof listener->heard - used, "%.*s|", (int)size, text);
    return --listener->patience != 0;
}

static struct qwen_request request_for(const char *text, struct listener *listener)
{
    return (struct qwen_request){text,
                                 strlen(text),
                                 .thinks = true,
                                 .sampling = {.top_p = 1},
                                 .on_text = listener ? listen_to : NULL,
                                 .context = listener};
}

static struct qwen_reply ask(struct qwen_conversation *conversation, struct qwen_request request)
{
    struct qwen_reply reply;
    if (!qwen_conversation_ask(conversation, &request, &reply))
        fail_msg("%s", qwen_error());
    return reply;
}

static struct qwen_conversation *open_conversation(int capacity, const char *system)
{
    struct qwen_conversation *conversation = qwen_conversation_open(&assistant, capacity, system);
    if (!conversation)
        fail_msg("%s", qwen_error());
    return conversation;
}

static void streams_whole_characters_and_keeps_its_cache(void **state)
{
    (void)state;
    struct qwen_conversation *conversation = open_conversation(256, "Be brief.");
    struct listener listener = {0};
    struct qwen_reply first = ask(conversation, request_for("Hello", &listener));
    assert_string_equal(listener.heard, "Q||||\xE2\x82\xAC|");
    assert_string_equal(first.text, REPLY);
    assert_int_equal(first.ending, QWEN_FINISHED);
    assert_int_equal(first.reply_tokens, 6);
    assert_int_equal(first.cached_tokens, 0);

    struct qwen_reply second = ask(conversation, request_for("Again", NULL));
    assert_string_equal(second.text, REPLY);
    assert_int_equal(second.cached_tokens, first.prompt_tokens + 1); // up to the hidden token

    qwen_conversation_clear(conversation);
    struct qwen_reply third = ask(conversation, request_for("Hello", NULL));
    assert_string_equal(third.text, REPLY);
    assert_int_equal(third.prompt_tokens, first.prompt_tokens);
    assert_int_equal(third.cached_tokens, first.prompt_tokens - 1);
    qwen_conversation_close(conversation);
}

static void a_reply_ends_when_stopped_cut_or_full(void **state)
{
    (void)state;
    struct qwen_conversation *conversation = open_conversation(200, NULL);
    struct listener listener = {.patience = 3};
    struct qwen_reply reply = ask(conversation, request_for("a", &listener));
    assert_int_equal(reply.ending, QWEN_STOPPED);
    assert_string_equal(reply.text, "Q");

    listener = (struct listener){0};
    struct qwen_request request = request_for("b", &listener);
    request.limit = 4;
    assert_int_equal(ask(conversation, request).ending, QWEN_AT_LIMIT);
    assert_string_equal(listener.heard, "Q||||\xEF\xBF\xBD|");

    request = request_for("c", NULL);
    request.thinks = false;
    reply = ask(conversation, request);
    assert_int_equal(reply.ending, QWEN_CONTEXT_FULL);
    assert_int_equal(reply.prompt_tokens + reply.reply_tokens, 200);
    assert_int_equal(strspn(reply.text, "z"), reply.reply_tokens);
    qwen_conversation_close(conversation);
}

static void a_refused_message_is_forgotten(void **state)
{
    (void)state;
    struct qwen_conversation *conversation = open_conversation(48, NULL);
    struct qwen_request request = request_for("0123456789012345678901234567890123456789", NULL);
    struct qwen_reply reply;
    assert_false(qwen_conversation_ask(conversation, &request, &reply));
    assert_non_null(strstr(qwen_error(), "no room in a context of 48"));
    request = request_for("\xFF", NULL);
    assert_false(qwen_conversation_ask(conversation, &request, &reply));
    assert_non_null(strstr(qwen_error(), "UTF-8"));
    assert_string_equal(ask(conversation, request_for("a", NULL)).text, REPLY);
    qwen_conversation_close(conversation);
}

static void old_turns_make_room_but_the_system_message_stays(void **state)
{
    (void)state;
    struct qwen_conversation *conversation = open_conversation(200, "Be brief.");
    struct qwen_request request = request_for("a", NULL);
    request.drops_old_turns = true;
    int first = ask(conversation, request).prompt_tokens;
    int turn = ask(conversation, request).prompt_tokens - first, turns = 2;
    for (int i = 0; i < 20; i++) {
        struct qwen_reply reply = ask(conversation, request);
        turns -= reply.dropped_turns;
        assert_string_equal(reply.text, REPLY);
        assert_int_equal(reply.prompt_tokens, first + turns++ * turn);
        assert_true(reply.prompt_tokens <= (reply.dropped_turns ? 100 : 175));
    }
    static char too_long[400];
    request.text = memset(too_long, '1', request.size = sizeof too_long);
    assert_false(qwen_conversation_ask(conversation, &request, &(struct qwen_reply){0}));
    assert_int_equal(ask(conversation, request_for("a", NULL)).prompt_tokens, first + turns * turn);
    qwen_conversation_close(conversation);
}

// Starts the program on the model, with what printf makes of `input`. It prints its id first.
static FILE *start(const char *input, const char *options, int *process)
{
    char line[2 * QWEN_PATH_SIZE];
    snprintf(line, sizeof line,
             "printf '%s' | sh -c 'echo $$ >&2; exec \"$@\"' - %s '%s' --model '%s' 2>&1 %s", input,
             TEGULA_EMULATOR, PROGRAM, folder, options);
    FILE *output = popen(line, "r");
    assert_true(output && fgets(line, sizeof line, output));
    *process = (int)strtol(line, NULL, 10);
    assert_true(*process > 1);
    return output;
}

static void expect_end(FILE *output, int status, const char *expected)
{
    struct qwen_text text = {0};
    assert_true(qwen_text_read(&text, output, "the output"));
    int ending = pclose(output);
    if (!WIFEXITED(ending) || WEXITSTATUS(ending) != status || !strstr(text.bytes, expected))
        fail_msg("expected %d and \"%s\", not %#x and: %s", status, expected, ending, text.bytes);
    free(text.bytes);
}

static void the_program_answers_or_says_why_not(void **state)
{
    (void)state;
    static const struct {
        const char *input, *options;
        int status;
        const char *expected;
    } runs[] = {
        {"", "--prompt Hello", 0, REPLY "\n[prompt: "},
        {"Hello", "--prompt - --top-k 1 --seed 7", 0, " GB/s]\n"},
        {"", "--prompt a --no-think --max-tokens 3", 0, "\nzzz\n"},
        {"a\\\\\\nb\\n\\n/clear\\nc", "", 0, "GB/s]\n" REPLY "\n"},
        {"\\357\\273\\277/clear\\r\\n\\r\\n\\377", "--context 4", 1, "not valid UTF-8"},
        {"a\\nb\\nc\\nd\\n", "--context 60", 0, "to make room]\n"},
        {"/help\\n/exit \\n\\377", "", 0, "/exit   leaves"},
        {"", "--prompt z --no-think --max-tokens 1 --repetition-penalty 0", 2, "from 0.01 to 100"},
        {"", "--bench --sequences 2 --longest 9", 2, "--longest goes with neither"},
        {"", "--bench --sequences 3", 0, "\n        3 "},
        {"", "--port 80", 2, "--port needs --serve"},
        {"", "--serve --seed 1", 2, "--serve takes no"},
        {"", "--help", 0, "usage: tegula-qwen"},
        {"", "--prompt Hello --context 4", 1, "no room in a context of 4"},
        {"", "--prompt a --context 80001", 1, "80000"},
        {"", "--prompt a --model /absent", 1, "/absent"},
        {"", "--prompt a >/dev/full", 1, "cannot write the reply"},
        {"", "--top-p 2", 2, "--top-p needs a number"},
        {"", "--seed -1", 2, "--seed needs a whole number"},
        {"", "--prompt", 2, "--prompt needs a value"},
        {"", "--loud", 2, "unknown option '--loud'"},
        {"", "--bench --size 4B", 2, "--bench needs"},
    };
    int process;
    for (size_t i = 0; i < sizeof runs / sizeof *runs; i++)
        expect_end(start(runs[i].input, runs[i].options, &process), runs[i].status,
                   runs[i].expected);
}

// The reply cannot end before the signal, as it does not fit in the pipe.
static void an_interrupt_stops_the_reply_but_not_the_chat(void **state)
{
    (void)state;
    int process, letter;
    FILE *output = start("a\\n\\377\\n", "--no-think --context 80000", &process);
    while ((letter = fgetc(output)) != 'z')
        assert_int_not_equal(letter, EOF);
    assert_int_equal(kill(process, SIGINT), 0);
    expect_end(output, 1, "; stopped]\ntegula-qwen: the text is not valid UTF-8");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(streams_whole_characters_and_keeps_its_cache),
        cmocka_unit_test(a_reply_ends_when_stopped_cut_or_full),
        cmocka_unit_test(a_refused_message_is_forgotten),
        cmocka_unit_test(old_turns_make_room_but_the_system_message_stays),
        cmocka_unit_test(the_program_answers_or_says_why_not),
        cmocka_unit_test(an_interrupt_stops_the_reply_but_not_the_chat),
    };
    return cmocka_run_group_tests(tests, make_model, remove_model);
}
