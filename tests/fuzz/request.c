// The body of a request to the server, which is accepted if either route takes it. Its prompt is
// then read as if it were the reply, with its own stop strings.
#include "fuzz/fuzz.h"
#include "server/response.h"

#include <stdlib.h>

enum { CONTEXT = 4096 };

static void check_text(const struct qwen_growing_text *growing)
{
    json_t *string = json_stringn(growing->ready ? growing->text.bytes : "", growing->ready);
    FUZZ_REQUIRE(string && growing->ready <= growing->text.size); // so, whole characters
    json_decref(string);
}

static void read_as_reply(const struct qwen_chat_format *format, const struct qwen_completion *c)
{
    struct qwen_reader reader = qwen_reader_begin(format, &c->stops, true, true);
    for (size_t i = 0; i < c->prompt.count && !reader.is_stopped; i++) {
        size_t ready = reader.answer.ready;
        FUZZ_REQUIRE(qwen_reader_take(&reader, c->prompt.ids[i]) && reader.answer.ready >= ready);
    }
    check_text(&reader.answer);
    FUZZ_REQUIRE(qwen_reader_finish(&reader));
    check_text(&reader.answer);
    check_text(&reader.reasoning);
    qwen_reader_free(&reader);
}

static bool read_request(const struct qwen_service *service, bool is_chat, const char *bytes,
                         size_t size)
{
    struct qwen_completion completion;
    struct qwen_refusal refusal;
    struct qwen_text answer = {0};
    bool is_read = qwen_request_read(service, is_chat, bytes, size, &completion, &refusal);
    if (is_read) {
        const struct qwen_task *task = &completion.task;
        FUZZ_REQUIRE(task->prompt_length > 0 && task->prompt_length < CONTEXT && task->limit >= 0);
        for (int i = 0; i < task->prompt_length; i++)
            FUZZ_REQUIRE(task->prompt[i] >= 0 && task->prompt[i] < service->token_count);
        read_as_reply(service->format, &completion);
    } else {
        FUZZ_REQUIRE(qwen_write_json(qwen_error_object(&refusal), false, &answer));
    }
    free(answer.bytes);
    free(completion.prompt.ids);
    return is_read;
}

bool fuzz_input(const char *bytes, size_t size)
{
    static struct qwen_service service = {"tiny", NULL, CONTEXT, .thinks = true};
    if (!service.format) {
        const char *folder = TEGULA_SOURCE_DIR "/tests/qwen/text/qwen";
        struct qwen_tokenizer *tokenizer = qwen_tokenizer_load(folder);
        FUZZ_REQUIRE(tokenizer && (service.format = qwen_chat_format_load(folder, tokenizer)));
        service.token_count = qwen_tokenizer_count(tokenizer);
    }
    bool is_chat = read_request(&service, true, bytes, size);
    return read_request(&service, false, bytes, size) || is_chat;
}
