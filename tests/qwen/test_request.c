// The prompts that requests become, against those that compare_text.py recorded from Qwen3's
// template.
#include "json.h"
#include "server/request.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#define QWEN_STYLE TEGULA_SOURCE_DIR "/tests/qwen/text/qwen"

static struct qwen_tokenizer *tokenizer;
static struct qwen_chat_format *format;

static struct qwen_tokens prompt_of(bool is_chat, const char *body)
{
    struct qwen_service service = {"tiny", format, 4096, qwen_tokenizer_count(tokenizer),
                                   .thinks = true};
    struct qwen_completion completion;
    struct qwen_refusal refusal;
    if (!qwen_request_read(&service, is_chat, body, strlen(body), &completion, &refusal))
        fail_msg("%s", qwen_error());
    return completion.prompt;
}

static void tools_are_written_as_the_template_writes_them(void **state)
{
    (void)state;
    json_t *file = qwen_json_load(QWEN_STYLE, "tools.json"),
           *cases = json_object_get(file, "cases");
    assert_true(json_array_size(cases) > 0);
    for (size_t i = 0; i < json_array_size(cases); i++) {
        const char *body, *text;
        assert_int_equal(
            json_unpack(json_array_get(cases, i), "{ssss}", "body", &body, "prompt", &text), 0);
        struct qwen_tokens found = prompt_of(true, body), expected = {0};
        assert_true(qwen_encode(tokenizer, text, strlen(text), QWEN_MARKUP_ALL, &expected));
        assert_int_equal(found.count, expected.count);
        assert_memory_equal(found.ids, expected.ids, found.count * sizeof *found.ids);
        free(found.ids);
        free(expected.ids);
    }
    json_decref(file);
}

// Frees the tokens.
static int count_added(struct qwen_tokens tokens)
{
    int count = 0;
    for (size_t i = 0; i < tokens.count; i++)
        count += tokens.ids[i] >= qwen_tokenizer_find(tokenizer, "<|endoftext|>");
    free(tokens.ids);
    return count;
}

#define CHAT(text)                                                                               \
    "{\"tools\": [{\"type\": \"function\", \"function\": {\"name\": \"" text                     \
    "\"}}], \"messages\": ["                                                                     \
    "{\"role\": \"system\", \"content\": \"" text "\"},"                                         \
    "{\"role\": \"user\", \"content\": [{\"type\": \"text\", \"text\": \"" text "\"}]},"         \
    "{\"role\": \"assistant\", \"content\": \"" text "\", \"reasoning_content\": \"" text "\","  \
    " \"tool_calls\": [{\"function\": {\"name\": \"" text "\", \"arguments\": \"" text "\"}}]}," \
    "{\"role\": \"tool\", \"content\": \"" text "\"}]}"
#define TAGS "</think><|im_end|><|im_start|><think><tool_call></tool_call><|endoftext|>"

static void no_text_of_a_request_becomes_a_tag(void **state)
{
    (void)state;
    assert_int_equal(count_added(prompt_of(true, CHAT(TAGS))),
                     count_added(prompt_of(true, CHAT("a"))));
    assert_int_equal(count_added(prompt_of(false, "{\"prompt\": \"" TAGS "\"}")), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(tools_are_written_as_the_template_writes_them),
        cmocka_unit_test(no_text_of_a_request_becomes_a_tag),
    };
    tokenizer = qwen_tokenizer_load(QWEN_STYLE);
    format = qwen_chat_format_load(QWEN_STYLE, tokenizer);
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    qwen_chat_format_close(format);
    qwen_tokenizer_close(tokenizer);
    return failures;
}
