// See documents.h. This file gives the tokenizer, which text/ then checks. GGUF holds the tokens
// and merges, but only names the rules that split text.
#include "documents.h"

#include <string.h>

#define TOKENS "tokenizer.ggml.tokens"
#define TYPES "tokenizer.ggml.token_type"
#define MERGES "tokenizer.ggml.merges"
#define WORDS(digits)                                                                             \
    "(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\\r\\n\\p{L}\\p{N}]?\\p{L}+|" digits "| ?[^\\s\\p{L}\\p{N}]+" \
    "[\\r\\n]*|\\s*[\\r\\n]+|\\s+(?!\\S)|\\s+"

enum token_type { NORMAL = 1, UNKNOWN, CONTROL, USER_DEFINED, UNUSED };

static const struct splitting {
    const char *name, *pattern;
    bool then_as_gpt2, is_nfc, ignores_merges, has_beginning;
} splittings[] = {
    {"qwen2", WORDS("\\p{N}"), .is_nfc = true},
    {"deepseek-r1-qwen", WORDS("\\p{N}"), .is_nfc = true},
    {"llama-bpe", WORDS("\\p{N}{1,3}"), .ignores_merges = true, .has_beginning = true},
    {"llama3", WORDS("\\p{N}{1,3}"), .ignores_merges = true, .has_beginning = true},
    {"smollm", "\\p{N}", .then_as_gpt2 = true},
};

static const struct splitting *find_splitting(const struct gguf *file)
{
    json_t *model = qwen_gguf_value(file, "tokenizer.ggml.model");
    json_t *name = qwen_gguf_value(file, "tokenizer.ggml.pre");
    const struct splitting *found = NULL;
    for (size_t i = 0; i < sizeof splittings / sizeof *splittings; i++)
        if (qwen_json_is(model, "gpt2") && qwen_json_is(name, splittings[i].name))
            found = &splittings[i];
    if (!found)
        qwen_set_error("the tokenizer '%s' with the pre-tokenizer '%s' is not supported, only gpt2 "
                       "with qwen2, llama-bpe or smollm",
                       json_is_string(model) ? json_string_value(model) : "",
                       json_is_string(name) ? json_string_value(name) : "");
    json_decref(model);
    json_decref(name);
    return found;
}

static json_t *text_of(struct gguf_string string)
{
    return memchr(string.bytes, 0, string.size) ? NULL : json_stringn(string.bytes, string.size);
}

static bool add_token(const json_t *text, double type, json_int_t id, json_t *spellings,
                      json_t *added)
{
    const char *spelling = json_string_value(text);
    if (type == UNUSED)
        return true;
    if (!spelling)
        return QWEN_FAIL("token %lld is not UTF-8 text", id);
    if (type == NORMAL && json_object_get(spellings, spelling))
        return QWEN_FAIL("the token \"%s\" comes twice", spelling);
    int failed =
        type == NORMAL
            ? json_object_set_new(spellings, spelling, json_integer(id))
            : json_array_append_new(added, json_pack("{sIsssb}", "id", id, "content", spelling,
                                                     "special", type != USER_DEFINED));
    return !failed || QWEN_FAIL("out of memory");
}

static bool add_tokens(const struct gguf *file, json_t *spellings, json_t *added)
{
    struct gguf_items tokens = qwen_gguf_find(file, TOKENS), types = qwen_gguf_find(file, TYPES);
    struct gguf_string token;
    double type;
    json_int_t id = 0;
    for (bool has_types = tokens.count == types.count;
         has_types && qwen_gguf_next_number(&types, &type) &&
         qwen_gguf_next_string(&tokens, &token);
         id++) {
        json_t *text = text_of(token);
        bool is_added = add_token(text, type, id, spellings, added);
        json_decref(text);
        if (!is_added)
            return false;
    }
    return (id > 0 && tokens.count == 0) ||
           QWEN_FAIL("'" TOKENS "' must list strings, and '" TYPES "' as many numbers");
}

static bool add_merges(const struct gguf *file, json_t *merges)
{
    struct gguf_items items = qwen_gguf_find(file, MERGES);
    for (struct gguf_string merge; qwen_gguf_next_string(&items, &merge);)
        if (json_array_append_new(merges, text_of(merge)) != 0)
            return QWEN_FAIL("merge %zu is not UTF-8 text", json_array_size(merges));
    return json_array_size(merges) > 0 || QWEN_FAIL("'" MERGES "' must list strings");
}

// The text of the token that begins a sequence, or null.
static json_t *beginning_of(const struct gguf *file)
{
    struct gguf_items tokens = qwen_gguf_find(file, TOKENS);
    struct gguf_items ids = qwen_gguf_find(file, "tokenizer.ggml.bos_token_id");
    struct gguf_string token;
    double wanted = -1;
    qwen_gguf_next_number(&ids, &wanted);
    for (int id = 0; id <= wanted && qwen_gguf_next_string(&tokens, &token); id++)
        if (id == wanted)
            return text_of(token);
    return NULL;
}

static json_t *post_processor(const struct gguf *file, const struct splitting *splitting)
{
    struct gguf_items items = qwen_gguf_find(file, "tokenizer.ggml.add_bos_token");
    double has_beginning = splitting->has_beginning;
    qwen_gguf_next_number(&items, &has_beginning);
    return has_beginning == 0
               ? NULL
               : json_pack("{s[{s{so}}]}", "single", "SpecialToken", "id", beginning_of(file));
}

json_t *qwen_gguf_tokenizer(const struct gguf *file)
{
    const struct splitting *s = find_splitting(file);
    if (!s)
        return NULL;
    json_t *spellings = json_object(), *merges = json_array(), *added = json_array();
    json_t *rules =
        json_pack("[{ss s{ss} ss} {ss sb}]", "type", "Split", "pattern", "Regex", s->pattern,
                  "behavior", "Isolated", "type", "ByteLevel", "use_regex", s->then_as_gpt2);
    json_t *root = qwen_json_made(
        json_pack("{s{so so sb} so s{ss so} so? so?}", "model", "vocab", spellings, "merges",
                  merges, "ignore_merges", s->ignores_merges, "added_tokens", added,
                  "pre_tokenizer", "type", "Sequence", "pretokenizers", rules, "normalizer",
                  s->is_nfc ? json_pack("{ss}", "type", "NFC") : NULL, "post_processor",
                  post_processor(file, s)));
    if (root && add_tokens(file, spellings, added) && add_merges(file, merges))
        return root;
    json_decref(root);
    return NULL;
}

json_t *qwen_gguf_tokenizer_config(const struct gguf *file)
{
    static const char key[] = "tokenizer.chat_template";
    json_t *template = qwen_gguf_value(file, key);
    if (json_is_string(template) || qwen_gguf_find(file, key).count == 0)
        return qwen_json_made(
            json_pack("{so? so?}", "chat_template", template, "bos_token", beginning_of(file)));
    json_decref(template);
    qwen_set_error("'%s' is not UTF-8 text", key);
    return NULL;
}

// A file names only one or two of the tokens that generation_config.json listed. The others are
// known by their spelling.
json_t *qwen_gguf_stop_tokens(const struct gguf *file)
{
    static const char *const keys[] = {"tokenizer.ggml.eos_token_id",
                                       "tokenizer.ggml.eot_token_id"};
    static const char *const endings[] = {"<|endoftext|>", "<|end_of_text|>", "<|eom_id|>"};
    json_t *ids = json_array();
    for (size_t i = 0; i < sizeof keys / sizeof *keys; i++)
        json_array_append_new(ids, qwen_gguf_value(file, keys[i]));
    struct gguf_items tokens = qwen_gguf_find(file, TOKENS);
    struct gguf_string token;
    for (int id = 0; qwen_gguf_next_string(&tokens, &token); id++)
        for (size_t i = 0; i < sizeof endings / sizeof *endings; i++)
            if (qwen_gguf_string_is(token, endings[i]))
                json_array_append_new(ids, json_integer(id));
    return ids;
}
