// The chat format from within: what a folder's template tells, and prompts that have tools.
#ifndef QWEN_PROMPT_H
#define QWEN_PROMPT_H

#include "chat_format.h"

enum qwen_thinking { QWEN_NEVER_THINKS, QWEN_MAY_THINK, QWEN_ALWAYS_THINKS };

// In the last, a prompt is a text to go on from, with no markers.
enum qwen_dialect { QWEN_CHATML, QWEN_LLAMA3, QWEN_RAW };

// Llama 3.1 starts its system message with a fixed date, and 3.2 with today's.
enum qwen_dating { QWEN_UNDATED, QWEN_FIXED_DATE, QWEN_TODAY };

struct qwen_chat_format {
    const struct qwen_tokenizer *tokenizer;
    enum qwen_dialect dialect;
    enum qwen_dating dating;
    int32_t start, end_of_role, end; // of a message; -1 where there is none
    int32_t beginning;               // of a prompt, or -1
    enum qwen_thinking thinking;
    bool has_tools;                  // in Qwen's form: JSON within <tool_call> tags
    struct qwen_text default_system; // empty if there is none
};

// For a model of any template, or none.
struct qwen_chat_format *qwen_raw_format(const struct qwen_tokenizer *tokenizer);

// Refuses a template of another format, as loading would, but needs no tokenizer.
bool qwen_check_template(const char *source, bool *has_template);

struct qwen_call {
    const char *name, *arguments;
};

struct qwen_turn {
    struct qwen_message message;
    bool is_tool_result;     // whose role is the user's
    enum qwen_markup markup; // of the text
    const char *reasoning;   // an assistant's, or NULL
    const struct qwen_call *calls;
    size_t call_count;
};

struct qwen_dialogue {
    const struct qwen_turn *turns;
    size_t count;
    const char *tools; // the JSON of each, after a line's end; or NULL
    bool thinks;
};

// Appends the prompt for the next reply. Replies before the user's last message lose their
// reasoning.
bool qwen_write_prompt(const struct qwen_chat_format *format, const struct qwen_dialogue *dialogue,
                       struct qwen_tokens *tokens);

#endif
