// Reads a reply as its tokens come: its reasoning, its answer up to a stop string, and its calls of
// tools. Failures follow error.h.
#ifndef QWEN_READER_H
#define QWEN_READER_H

#include "prompt.h"

#include <jansson.h>

enum { QWEN_MAX_STOPS = 16, QWEN_MAX_STOP_SIZE = 256 };

struct qwen_stops {
    int count;
    char strings[QWEN_MAX_STOPS][QWEN_MAX_STOP_SIZE + 1];
};

// Text of which only the first `ready` bytes are final. The rest may turn out to start a stop
// string, or to be the line ends before a tag.
struct qwen_growing_text {
    struct qwen_text text;
    size_t ready;
};

struct qwen_reader {
    struct qwen_growing_text reasoning, answer;
    json_t *calls;   // each with a `name`, and its `arguments` as a string; NULL before the first
    bool is_stopped; // by a stop string, which is not in the answer

    const struct qwen_tokenizer *tokenizer;
    const struct qwen_stops *stops;
    int32_t think, end_think, call, end_call; // -1 where it means nothing
    enum { QWEN_IN_ANSWER, QWEN_IN_REASONING, QWEN_IN_CALL } place;
    bool skips_line_ends;
    struct qwen_decoder decoder;
    struct qwen_text call_text;
};

// It borrows the stops. Without `is_chat` all is the answer.
struct qwen_reader qwen_reader_begin(const struct qwen_chat_format *format,
                                     const struct qwen_stops *stops, bool is_chat, bool may_call);
bool qwen_reader_take(struct qwen_reader *reader, int32_t token);
bool qwen_reader_finish(struct qwen_reader *reader); // makes all the text ready
void qwen_reader_free(struct qwen_reader *reader);

#endif
