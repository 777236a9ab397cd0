// See splitter.h. Every rule becomes a regular expression that cuts before and after each match,
// and each rule cuts the pieces that the one before it left.
#include "splitter.h"

#include "lists.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>
#include <stdlib.h>
#include <string.h>
#include <utf8proc.h>

enum { MAX_RULES = 8 };

// What ByteLevel means by use_regex.
static const char byte_level_pattern[] =
    "'s|'t|'re|'ve|'m|'ll|'d| ?\\p{L}+| ?\\p{N}+| ?[^\\s\\p{L}\\p{N}]+|\\s+(?!\\S)|\\s+";

struct qwen_splitter {
    utf8proc_option_t normal_form; // 0 leaves the text as it is
    pcre2_code *rules[MAX_RULES];
    int rule_count;
    bool has_byte_level;
};

static const char *string_in(const json_t *object, const char *key)
{
    const char *value = json_string_value(json_object_get(object, key));
    return value ? value : "(none)";
}

static bool read_normaliser(const json_t *node, struct qwen_splitter *splitter)
{
    static const struct {
        const char *name;
        utf8proc_option_t options;
    } forms[] = {{"NFC", UTF8PROC_COMPOSE},
                 {"NFD", UTF8PROC_DECOMPOSE},
                 {"NFKC", UTF8PROC_COMPOSE | UTF8PROC_COMPAT},
                 {"NFKD", UTF8PROC_DECOMPOSE | UTF8PROC_COMPAT}};
    if (!node || json_is_null(node))
        return true;
    const char *type = string_in(node, "type");
    if (strcmp(type, "Sequence") == 0) {
        const json_t *steps = json_object_get(node, "normalizers");
        for (size_t i = 0; i < json_array_size(steps); i++)
            if (!read_normaliser(json_array_get(steps, i), splitter))
                return false;
        return true;
    }
    for (size_t i = 0; i < sizeof forms / sizeof *forms; i++) {
        if (strcmp(type, forms[i].name) != 0)
            continue;
        // Of several forms the last decides, but what an earlier one folded stays folded.
        splitter->normal_form =
            (splitter->normal_form & UTF8PROC_COMPAT) | forms[i].options | UTF8PROC_STABLE;
        return true;
    }
    return QWEN_FAIL("the normalizer %s is not supported", type);
}

// Patterns are written for Oniguruma, whose \s is Unicode's White_Space. PCRE2's has U+180E too,
// and PCRE2 10.37 does not know \p{White_Space}, so the characters are spelled out.
#define SPACES                                                                               \
    "\\t-\\r \\x{85}\\x{A0}\\x{1680}\\x{2000}-\\x{200A}\\x{2028}\\x{2029}\\x{202F}\\x{205F}" \
    "\\x{3000}-\\x{3000}"
#define ALL_BUT_SPACES                                                                        \
    "\\x{0}-\\x{8}\\x{E}-\\x{1F}!-\\x{84}\\x{86}-\\x{9F}\\x{A1}-\\x{167F}\\x{1681}-\\x{1FFF}" \
    "\\x{200B}-\\x{2027}\\x{202A}-\\x{202E}\\x{2030}-\\x{205E}\\x{2060}-\\x{2FFF}"            \
    "\\x{3001}-\\x{10FFFF}"

// The width of a pattern's next item: an escape, a class's opening, a name in a class, or a byte.
static size_t item_width(const char *at, bool is_in_class)
{
    if (at[0] == '\\')
        return at[1] ? 2 : 1;
    if (at[0] != '[')
        return 1;
    if (is_in_class) {
        const char *end = at[1] == ':' ? strstr(at + 2, ":]") : NULL;
        return end ? (size_t)(end + 2 - at) : 1;
    }
    size_t width = at[1] == '^' ? 2 : 1;
    return width + (at[width] == ']'); // which is a member when it comes first
}

static bool translate_pattern(const char *pattern, struct qwen_text *translated)
{
    bool ok = qwen_text_append(translated, "", 0), is_in_class = false;
    for (const char *at = pattern; ok && *at;) {
        size_t width = item_width(at, is_in_class);
        const char *spelled = NULL;
        if (at[0] == '\\' && at[1] == 's')
            spelled = is_in_class ? SPACES : "[" SPACES "]";
        else if (at[0] == '\\' && at[1] == 'S')
            spelled = is_in_class ? ALL_BUT_SPACES : "[^" SPACES "]";
        else if (at[0] == '[' || at[0] == ']')
            is_in_class = at[0] == '[';
        ok =
            qwen_text_append(translated, spelled ? spelled : at, spelled ? strlen(spelled) : width);
        at += width;
    }
    return ok;
}

static bool regex_failed(const char *doing, int code)
{
    PCRE2_UCHAR reason[256];
    pcre2_get_error_message(code, reason, sizeof reason);
    return QWEN_FAIL("cannot %s a split pattern: %s", doing, (char *)reason);
}

static bool add_rule(struct qwen_splitter *splitter, const char *pattern)
{
    if (splitter->rule_count == MAX_RULES)
        return QWEN_FAIL("more than %d split rules are not supported", MAX_RULES);
    struct qwen_text translated = {0};
    if (!translate_pattern(pattern, &translated)) {
        free(translated.bytes);
        return false;
    }
    int code;
    size_t offset;
    pcre2_code *rule = pcre2_compile(
        (PCRE2_SPTR)translated.bytes, translated.size,
        PCRE2_UTF | PCRE2_UCP | PCRE2_MULTILINE | PCRE2_NEVER_BACKSLASH_C, &code, &offset, NULL);
    free(translated.bytes);
    if (!rule)
        return regex_failed("compile", code);
    pcre2_jit_compile(rule, PCRE2_JIT_COMPLETE); // where it fails, matching is only slower
    splitter->rules[splitter->rule_count++] = rule;
    return true;
}

static bool read_split(const json_t *node, struct qwen_splitter *splitter)
{
    const char *pattern =
        json_string_value(json_object_get(json_object_get(node, "pattern"), "Regex"));
    if (!pattern || strcmp(string_in(node, "behavior"), "Isolated") != 0)
        return QWEN_FAIL("a Split is supported only with a Regex and the behavior Isolated");
    return add_rule(splitter, pattern);
}

static bool read_byte_level(const json_t *node, struct qwen_splitter *splitter)
{
    if (json_is_true(json_object_get(node, "add_prefix_space")))
        return QWEN_FAIL("add_prefix_space is not supported");
    splitter->has_byte_level = true;
    return json_is_false(json_object_get(node, "use_regex")) ||
           add_rule(splitter, byte_level_pattern);
}

static bool read_rules(const json_t *node, struct qwen_splitter *splitter)
{
    const char *type = string_in(node, "type");
    if (splitter->has_byte_level)
        return QWEN_FAIL("a pre_tokenizer after ByteLevel is not supported");
    if (strcmp(type, "Split") == 0)
        return read_split(node, splitter);
    if (strcmp(type, "ByteLevel") == 0)
        return read_byte_level(node, splitter);
    if (strcmp(type, "Digits") == 0) {
        bool is_individual = json_is_true(json_object_get(node, "individual_digits"));
        return add_rule(splitter, is_individual ? "\\p{N}" : "\\p{N}+");
    }
    if (strcmp(type, "Sequence") != 0)
        return QWEN_FAIL("the pre_tokenizer %s is not supported", type);
    const json_t *steps = json_object_get(node, "pretokenizers");
    for (size_t i = 0; i < json_array_size(steps); i++)
        if (!read_rules(json_array_get(steps, i), splitter))
            return false;
    return true;
}

struct qwen_splitter *qwen_splitter_read(const json_t *file)
{
    struct qwen_splitter *splitter = qwen_allocate(1, sizeof *splitter);
    if (splitter && read_normaliser(json_object_get(file, "normalizer"), splitter) &&
        read_rules(json_object_get(file, "pre_tokenizer"), splitter) &&
        (splitter->has_byte_level || QWEN_FAIL("only byte-level tokenizers are supported")))
        return splitter;
    qwen_splitter_free(splitter);
    return NULL;
}

void qwen_splitter_free(struct qwen_splitter *splitter)
{
    for (int i = 0; splitter && i < splitter->rule_count; i++)
        pcre2_code_free(splitter->rules[i]);
    free(splitter);
}

struct splitting {
    const struct qwen_splitter *splitter;
    pcre2_match_data *match;
    qwen_word_visitor *visit;
    void *context;
};

static bool apply_rules(const struct splitting *splitting, int rule, const char *text, size_t size)
{
    if (size == 0)
        return true;
    if (rule == splitting->splitter->rule_count)
        return splitting->visit(splitting->context, text, size);
    for (size_t at = 0; at < size;) {
        int code = pcre2_match(splitting->splitter->rules[rule], (PCRE2_SPTR)text, size, at,
                               PCRE2_NO_UTF_CHECK | PCRE2_NOTEMPTY, splitting->match, NULL);
        if (code == PCRE2_ERROR_NOMATCH)
            return apply_rules(splitting, rule + 1, text + at, size - at);
        if (code < 0)
            return regex_failed("apply", code);
        const size_t *bounds = pcre2_get_ovector_pointer(splitting->match);
        size_t start = bounds[0], end = bounds[1];
        if (!apply_rules(splitting, rule + 1, text + at, start - at) ||
            !apply_rules(splitting, rule + 1, text + start, end - start))
            return false;
        at = end;
    }
    return true;
}

// With no form this copies, and still checks the encoding.
static bool append_normal(utf8proc_option_t form, const char *text, size_t size,
                          struct qwen_text *normal)
{
    uint8_t *bytes = NULL;
    ptrdiff_t length = utf8proc_map((const uint8_t *)text, (ptrdiff_t)size, &bytes, form);
    if (length == UTF8PROC_ERROR_INVALIDUTF8)
        return QWEN_FAIL("the text is not valid UTF-8");
    if (length < 0)
        return QWEN_FAIL("cannot normalise the text: %s", utf8proc_errmsg(length));
    bool ok = qwen_text_append(normal, (char *)bytes, length);
    free(bytes);
    return ok;
}

// utf8proc 2.8 loses a U+11A7 that follows a Hangul syllable, so each starts a piece of its own.
static bool normalise(utf8proc_option_t form, const char *text, size_t size,
                      struct qwen_text *normal)
{
    for (const char *end = text + size, *next; text < end; text = next) {
        next = memmem(text + 1, end - text - 1, "\xE1\x86\xA7", 3);
        if (!next)
            next = end;
        if (!append_normal(form, text, next - text, normal))
            return false;
    }
    return true;
}

bool qwen_split(const struct qwen_splitter *splitter, const char *text, size_t size,
                qwen_word_visitor *visit, void *context)
{
    struct splitting splitting = {splitter, pcre2_match_data_create(1, NULL), visit, context};
    if (!splitting.match)
        return QWEN_FAIL("out of memory");
    struct qwen_text normal = {0};
    bool ok = normalise(splitter->normal_form, text, size, &normal) &&
              apply_rules(&splitting, 0, normal.bytes, normal.size);
    pcre2_match_data_free(splitting.match);
    free(normal.bytes);
    return ok;
}
