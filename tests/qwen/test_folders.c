// Model folders as people have them: made of symbolic links, or saved on Windows.
#include "chat_format.h"
#include "json.h"
#include "model.h"

#include <setjmp.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include <cmocka.h>

#define RECORDED TEGULA_SOURCE_DIR "/tests/qwen/recorded/qwen"
#define SMOL_STYLE TEGULA_SOURCE_DIR "/tests/qwen/text/smol"
#define LLAMA_STYLE TEGULA_SOURCE_DIR "/tests/qwen/text/llama3"
#define SHARD "model-00002-of-00002.safetensors"
#define MARK "\xEF\xBB\xBF"

enum { VOCABULARY = 50 };

static char folder[] = TEGULA_BINARY_DIR "/a model \xC3\xA9-XXXXXX";

// The path lasts until the next call.
static const char *cleared(const char *name)
{
    static char path[QWEN_PATH_SIZE];
    assert_true(qwen_path(folder, name, path));
    unlink(path);
    return path;
}

static void link_to(const char *other, const char *name)
{
    char target[QWEN_PATH_SIZE];
    assert_true(qwen_path(other, name, target));
    assert_int_equal(symlink(target, cleared(name)), 0);
}

static void save_as_on_windows(const char *name, const char *text)
{
    FILE *file = fopen(cleared(name), "wb");
    assert_non_null(file);
    fputs(MARK, file);
    for (const char *c = text; *c; c++)
        fprintf(file, "%s%c", *c == '\n' ? "\r" : "", *c);
    assert_int_equal(fclose(file), 0);
}

static void copy_as_on_windows(const char *other, const char *name)
{
    struct qwen_text text = {0};
    assert_true(qwen_file_read_text(other, name, &text));
    save_as_on_windows(name, text.bytes);
    free(text.bytes);
}

static const char *const names[] = {"model-00001-of-00002.safetensors", SHARD, "config.json",
                                    "generation_config.json", "model.safetensors.index.json"};

static void link_model(void)
{
    for (size_t i = 0; i < sizeof names / sizeof *names; i++)
        link_to(RECORDED, names[i]);
}

static void score(const char *from, float logits[VOCABULARY])
{
    struct qwen_model *model = qwen_model_load(from, NULL, NULL);
    if (!model)
        fail_msg("%s", qwen_error());
    struct qwen_sequence *sequence = qwen_sequence_open(model, 4);
    assert_true(sequence && qwen_sequence_append(sequence, &(int32_t){7}, 1));
    assert_true(qwen_sequence_logits(sequence, logits));
    qwen_sequence_close(sequence);
    qwen_model_close(model);
}

static void links_and_windows_files_give_the_same_logits(void **state)
{
    (void)state;
    float expected[VOCABULARY], found[VOCABULARY];
    score(RECORDED, expected);
    link_model();
    score(folder, found);
    assert_memory_equal(found, expected, sizeof found);
    for (size_t i = 2; i < sizeof names / sizeof *names; i++)
        copy_as_on_windows(RECORDED, names[i]);
    score(folder, found);
    assert_memory_equal(found, expected, sizeof found);
}

// A file that may be absent must not be taken for absent when only its link's target is.
static void a_broken_link_is_named(void **state)
{
    (void)state;
    for (size_t i = 0; i < sizeof names / sizeof *names; i++) {
        link_model();
        link_to("blobs", names[i]);
        assert_null(qwen_model_load(folder, NULL, NULL));
        assert_non_null(strstr(qwen_error(), names[i]));
        assert_non_null(strstr(qwen_error(), "a symbolic link to blobs/"));
    }
}

static struct qwen_tokens prompt_of(const char *from)
{
    struct qwen_tokenizer *tokenizer = qwen_tokenizer_load(from);
    struct qwen_chat_format *format = tokenizer ? qwen_chat_format_load(from, tokenizer) : NULL;
    if (!format)
        fail_msg("%s", qwen_error());
    struct qwen_tokens tokens = {0};
    assert_true(qwen_chat_format_prompt(format, &(struct qwen_message){QWEN_USER, "Hi", 2}, 1, true,
                                        &tokens));
    qwen_chat_format_close(format);
    qwen_tokenizer_close(tokenizer);
    return tokens;
}

static void a_template_from_windows_keeps_its_system_message(void **state)
{
    (void)state;
    copy_as_on_windows(SMOL_STYLE, "tokenizer.json");
    save_as_on_windows("chat_template.jinja", "{{ '<|im_start|>system\nBe brief.<|im_end|>\n' }}");
    struct qwen_tokens expected = prompt_of(SMOL_STYLE), found = prompt_of(folder);
    assert_int_equal(found.count, expected.count);
    assert_memory_equal(found.ids, expected.ids, found.count * sizeof *found.ids);
    free(expected.ids);
    free(found.ids);
}

static void a_template_may_be_listed_and_may_have_a_first_token(void **state)
{
    (void)state;
#define SYSTEM "{{ '<|im_start|>system\\nBe brief.<|im_end|>\\n' }}\""
    static const struct {
        const char *settings;
        size_t extra; // tokens before the usual prompt
    } cases[] = {
        {"{\"bos_token\": \"<|im_start|>\", \"chat_template\": \"" SYSTEM "}", 0},
        {"{\"bos_token\": \"<|endoftext|>\", \"chat_template\": \"{{ bos_token }}" SYSTEM "}", 1},
        {"{\"bos_token\": {\"content\": \"<|endoftext|>\"}, "
         "\"chat_template\": \"<|endoftext|>" SYSTEM "}",
         1},
        {"{\"chat_template\": [{\"name\": \"rag\", \"template\": \"\"}, "
         "{\"name\": \"default\", \"template\": \"" SYSTEM "}]}",
         0},
    };
    link_to(SMOL_STYLE, "tokenizer.json");
    cleared("chat_template.jinja");
    struct qwen_tokenizer *tokenizer = qwen_tokenizer_load(folder);
    struct qwen_tokens expected = prompt_of(SMOL_STYLE);
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        save_as_on_windows("tokenizer_config.json", cases[i].settings);
        struct qwen_tokens found = prompt_of(folder);
        assert_int_equal(found.count, cases[i].extra + expected.count);
        assert_memory_equal(found.ids + cases[i].extra, expected.ids, expected.count * 4);
        if (cases[i].extra)
            assert_int_equal(found.ids[0], qwen_tokenizer_find(tokenizer, "<|endoftext|>"));
        free(found.ids);
    }
    save_as_on_windows("tokenizer_config.json", "{\"chat_template\": []}");
    assert_null(qwen_chat_format_load(folder, tokenizer));
    assert_non_null(strstr(qwen_error(), "one named default"));
    free(expected.ids);
    qwen_tokenizer_close(tokenizer);
}

static bool is_dated(const char *template, const char *date)
{
    char expected[256];
    snprintf(
        expected, sizeof expected,
        "<|begin_of_text|><|start_header_id|>system<|end_header_id|>\n\nCutting Knowledge Date: "
        "December 2023\nToday Date: %s\n\n<|eot_id|><|start_header_id|>user<|end_header_id|>"
        "\n\nHi<|eot_id|><|start_header_id|>assistant<|end_header_id|>\n\n",
        date);
    save_as_on_windows("chat_template.jinja", template);
    struct qwen_tokenizer *tokenizer = qwen_tokenizer_load(folder);
    struct qwen_tokens found = prompt_of(folder), tokens = {0};
    assert_true(qwen_encode(tokenizer, expected, strlen(expected), QWEN_MARKUP_ALL, &tokens));
    bool is_same =
        found.count == tokens.count && memcmp(found.ids, tokens.ids, 4 * found.count) == 0;
    free(found.ids);
    free(tokens.ids);
    qwen_tokenizer_close(tokenizer);
    return is_same;
}

static bool is_dated_today(const char *template)
{
    char today[32];
    strftime(today, sizeof today, "%d %b %Y", localtime(&(time_t){time(NULL)}));
    return is_dated(template, today);
}

static void llamas_later_templates_date_the_system_message(void **state)
{
    (void)state;
#define DATED "<|start_header_id|>{{ 'Cutting Knowledge Date' }}"
    link_to(LLAMA_STYLE, "tokenizer.json");
    cleared("tokenizer_config.json");
    assert_true(is_dated(DATED, "26 Jul 2024"));
    for (int tries = 0; !is_dated_today(DATED "{{ strftime_now }}"); tries++)
        assert_int_equal(tries, 0); // midnight may pass once
}

// Saves the recorded model's file with one setting changed.
static void save_with(const char *name, const char *key, json_t *value)
{
    json_t *settings = qwen_json_load(RECORDED, name);
    json_object_set_new(settings, key, value);
    assert_int_equal(json_dump_file(settings, cleared(name), 0), 0);
    json_decref(settings);
}

static void a_head_of_its_own_is_used_though_marked_as_tied(void **state)
{
    (void)state;
    float expected[VOCABULARY], found[VOCABULARY];
    score(RECORDED, expected);
    link_model();
    save_with("config.json", "tie_word_embeddings", json_true());
    score(folder, found);
    assert_memory_equal(found, expected, sizeof found);
}

static void generation_settings_are_read_or_named(void **state)
{
    (void)state;
    struct qwen_config config;
    link_model();
    save_as_on_windows("generation_config.json", "{\"repetition_penalty\": 5, \"min_p\": 0.25, "
                                                 "\"num_beams\": 1, \"typical_p\": 0.5}");
    assert_true(qwen_config_read(folder, &config));
    assert_true(config.filters.repetition_penalty == 5 && config.filters.min_p == 0.25F);
    assert_string_equal(config.unsupported_setting, "typical_p");
}

static int make_folder(void **state)
{
    (void)state;
    return !mkdtemp(folder);
}

static int remove_folder(void **state)
{
    (void)state;
    for (size_t i = 0; i < sizeof names / sizeof *names; i++)
        cleared(names[i]);
    cleared("tokenizer.json");
    cleared("tokenizer_config.json");
    cleared("chat_template.jinja");
    return rmdir(folder);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(links_and_windows_files_give_the_same_logits),
        cmocka_unit_test(a_broken_link_is_named),
        cmocka_unit_test(a_template_from_windows_keeps_its_system_message),
        cmocka_unit_test(a_template_may_be_listed_and_may_have_a_first_token),
        cmocka_unit_test(llamas_later_templates_date_the_system_message),
        cmocka_unit_test(a_head_of_its_own_is_used_though_marked_as_tied),
        cmocka_unit_test(generation_settings_are_read_or_named),
    };
    return cmocka_run_group_tests(tests, make_folder, remove_folder);
}
