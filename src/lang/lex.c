#include "lang/lex.h"

#include "base/memory.h"

#include <string.h>

struct lexer lex_start(struct arena *arena, const struct source *source)
{
    return (struct lexer){arena, {source, 0, 1, 1, NULL, NULL}};
}

static const char *here(const struct lexer *lexer)
{
    return lexer->at.source->text + lexer->at.offset;
}

static bool at_end(const struct lexer *lexer)
{
    return lexer->at.offset >= lexer->at.source->size;
}

static void advance(struct lexer *lexer, size_t count)
{
    for (; count && !at_end(lexer); count--, lexer->at.offset++) {
        if (*here(lexer) == '\n') {
            lexer->at.line++;
            lexer->at.column = 1;
        } else if ((*here(lexer) & 0xC0) != 0x80) {
            lexer->at.column++;
        }
    }
}

static void skip_block_comment(struct lexer *lexer)
{
    struct location start = lexer->at;
    for (advance(lexer, 2); here(lexer)[0] != '*' || here(lexer)[1] != '/'; advance(lexer, 1))
        if (at_end(lexer))
            source_error(lexer->arena, &start, "close it with `*/`", "this comment never ends");
    advance(lexer, 2);
}

// Returns whether it passed the end of a line.
static bool skip_blanks(struct lexer *lexer)
{
    bool is_new_line = lexer->at.line == 1 && lexer->at.column == 1;
    while (!at_end(lexer)) {
        const char *c = here(lexer);
        if (c[0] == '/' && c[1] == '/') {
            while (!at_end(lexer) && *here(lexer) != '\n')
                advance(lexer, 1);
        } else if (c[0] == '/' && c[1] == '*') {
            skip_block_comment(lexer);
        } else if (c[0] == '\\' && c[1] == '\n') {
            advance(lexer, 2);
        } else if (c[0] == ' ' || (c[0] >= '\t' && c[0] <= '\r')) {
            is_new_line |= c[0] == '\n';
            advance(lexer, 1);
        } else {
            break;
        }
    }
    return is_new_line;
}

static bool is_digit(char c)
{
    return c >= '0' && c <= '9';
}

static bool is_word(char c)
{
    return is_digit(c) || c == '_' || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z');
}

static size_t number_length(const char *text)
{
    const char *exponents = text[0] == '0' && (text[1] == 'x' || text[1] == 'X') ? "pP" : "eE";
    size_t length = 1;
    while (is_word(text[length]) || text[length] == '.' ||
           ((text[length] == '+' || text[length] == '-') && strchr(exponents, text[length - 1])))
        length++;
    return length;
}

static size_t string_length(const char *text) // 0 if it does not end on its line
{
    for (size_t length = 1; text[length] && text[length] != '\n'; length++) {
        if (text[length] == '"')
            return length + 1;
        length += text[length] == '\\' && text[length + 1];
    }
    return 0;
}

static size_t character_length(const char *text) // 0 unless it is one character in quotes
{
    if (text[0] != '\'' || (unsigned char)text[1] < ' ' || (unsigned char)text[1] > '~')
        return 0;
    size_t last = text[1] == '\\' && text[2] ? 3 : 2;
    return text[last] == '\'' ? last + 1 : 0;
}

static size_t punctuation_length(const char *text)
{
    static const char *const longer[] = {
        "<<=", ">>=", "<<", ">>", "<=", ">=", "==", "!=", "&&", "||", "++", "--",
        "+=",  "-=",  "*=", "/=", "%=", "&=", "|=", "^=", "::", "##", "..."};
    if (!text[0] || !strchr("+-*/%&|^~!<>=?:;,()[]{}#.", text[0]))
        return 0;
    for (int k = 0; k < COUNT_OF(longer); k++)
        if (text[0] == longer[k][0] && strncmp(text, longer[k], strlen(longer[k])) == 0)
            return strlen(longer[k]);
    return 1;
}

struct token lex_next(struct lexer *lexer)
{
    bool starts_line = skip_blanks(lexer);
    const char *text = here(lexer);
    struct token token = {
        .text = text, .starts_line = starts_line || at_end(lexer), .location = lexer->at};
    size_t length = 0;
    if (at_end(lexer)) {
        token.kind = TOKEN_END;
    } else if (is_digit(text[0]) || (text[0] == '.' && is_digit(text[1]))) {
        token.kind = TOKEN_NUMBER;
        length = number_length(text);
    } else if (character_length(text)) {
        token.kind = TOKEN_NUMBER;
        length = character_length(text);
    } else if (is_word(text[0])) {
        token.kind = TOKEN_NAME;
        while (is_word(text[length]))
            length++;
    } else {
        length = text[0] == '"' ? string_length(text) : punctuation_length(text);
        token.kind = !length ? TOKEN_BAD : text[0] == '"' ? TOKEN_STRING : TOKEN_PUNCTUATION;
        length += !length;
    }
    advance(lexer, length);
    token.length = (uint32_t)length;
    token.end = lexer->at.offset;
    return token;
}

// Gives 0 unless the text begins with a UTF-8 character of several bytes.
static unsigned wide_character(const char *text)
{
    unsigned first = (unsigned char)text[0];
    int count = first < 0xC2 || first > 0xF4 ? 0 : first < 0xE0 ? 2 : first < 0xF0 ? 3 : 4;
    unsigned character = count ? first & 0x7FU >> count : 0;
    for (int k = 1; k < count; k++) {
        if ((text[k] & 0xC0) != 0x80)
            return 0;
        character = character << 6 | (text[k] & 0x3F);
    }
    return character;
}

// Text that is pasted from a page has characters that look like C's, or like nothing.
static const char *advice_for_character(unsigned character)
{
    if (character == 0xA0 || character == 0xFEFF || (character >= 0x2000 && character <= 0x200F))
        return "this is an invisible character: write a plain space in its place";
    if (character == 0x2212 || (character >= 0x2010 && character <= 0x2015))
        return "write `-`";
    if (character >= 0x2018 && character <= 0x201F)
        return "write `\"`";
    return "outside comments, write only C's ASCII characters, in UTF-8";
}

void lex_refuse(struct arena *arena, const struct token *bad, const struct location *at)
{
    unsigned byte = (unsigned char)bad->text[0], character = wide_character(bad->text);
    if (byte == '"')
        source_error(arena, at, "close it with `\"`", "this string never ends");
    if (character)
        source_error(arena, at, advice_for_character(character), "unexpected character U+%04X",
                     character);
    const char *advice = advice_for_foreign(arena, bad);
    source_error(arena, at, advice ? advice : advice_for_character(character),
                 byte > ' ' && byte < 127 ? "unexpected character '%c'" : "unexpected byte 0x%02X",
                 byte);
}

bool token_is(const struct token *token, const char *text)
{
    return token->text[0] == text[0] && strncmp(token->text, text, token->length) == 0 &&
           !text[token->length];
}
