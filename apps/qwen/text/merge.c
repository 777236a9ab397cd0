// Turns one word into tokens: the neighbours with the lowest rank merge first, and the leftmost
// among equals. A heap of candidates keeps a word of any length to O(n log n).
#include "vocabulary.h"

#include <stdlib.h>

enum { NONE = -1 };

struct symbol {
    int32_t id; // NONE once it has merged into its left neighbour
    int32_t previous, next;
};

struct word {
    const struct qwen_vocabulary *vocabulary;
    struct symbol *symbols;
    uint64_t *heap; // a rank above the position of the left symbol; some are out of date
    size_t heap_size;
};

static void push(struct word *word, uint64_t candidate)
{
    size_t at = word->heap_size++;
    for (; at > 0 && word->heap[(at - 1) / 2] > candidate; at = (at - 1) / 2)
        word->heap[at] = word->heap[(at - 1) / 2];
    word->heap[at] = candidate;
}

static uint64_t pop(struct word *word)
{
    uint64_t *heap = word->heap, least = heap[0], last = heap[--word->heap_size];
    size_t at = 0;
    for (size_t child = 1; child < word->heap_size; at = child, child = 2 * at + 1) {
        if (child + 1 < word->heap_size && heap[child + 1] < heap[child])
            child++;
        if (last <= heap[child])
            break;
        heap[at] = heap[child];
    }
    heap[at] = last;
    return least;
}

// The merge of the symbol at `left` with the next, or NULL.
static const struct qwen_merge *merge_at(const struct word *word, int32_t left)
{
    if (left == NONE || word->symbols[left].id == NONE || word->symbols[left].next == NONE)
        return NULL;
    const struct symbol *symbol = &word->symbols[left];
    const struct qwen_merge *merge =
        qwen_vocabulary_merge(word->vocabulary, symbol->id, word->symbols[symbol->next].id);
    return merge->rank ? merge : NULL;
}

static void propose(struct word *word, int32_t left)
{
    const struct qwen_merge *merge = merge_at(word, left);
    if (merge)
        push(word, (uint64_t)merge->rank << 32 | (uint64_t)left);
}

static void merge_all(struct word *word, int32_t count)
{
    for (int32_t left = 0; left < count; left++)
        propose(word, left);
    while (word->heap_size > 0) {
        uint64_t candidate = pop(word);
        int32_t left = (int32_t)(candidate & UINT32_MAX);
        const struct qwen_merge *merge = merge_at(word, left);
        if (!merge || merge->rank != (int32_t)(candidate >> 32))
            continue;
        struct symbol *symbol = &word->symbols[left], *right = &word->symbols[symbol->next];
        symbol->id = merge->result;
        symbol->next = right->next;
        right->id = NONE;
        if (symbol->next != NONE)
            word->symbols[symbol->next].previous = left;
        propose(word, symbol->previous);
        propose(word, left);
    }
}

// Makes a symbol of each byte that has a token, and counts them.
static int32_t link_bytes(struct word *word, const char *bytes, size_t size)
{
    int32_t count = 0;
    for (size_t i = 0; i < size; i++) {
        int32_t id = word->vocabulary->byte_tokens[(unsigned char)bytes[i]];
        if (id == NONE)
            continue;
        word->symbols[count] = (struct symbol){id, count - 1, count + 1};
        count++;
    }
    if (count > 0)
        word->symbols[count - 1].next = NONE;
    return count;
}

bool qwen_encode_word(const struct qwen_vocabulary *vocabulary, const char *word, size_t size,
                      struct qwen_tokens *tokens)
{
    int32_t whole;
    if (size > INT32_MAX)
        return QWEN_FAIL("a word of %zu bytes is too long", size);
    if (!qwen_vocabulary_whole_word(vocabulary, word, size, &whole))
        return false;
    if (whole != NONE)
        return qwen_tokens_append(tokens, whole);

    // Each merge takes one candidate and adds at most two.
    struct word state = {vocabulary, qwen_allocate(size, sizeof *state.symbols),
                         qwen_allocate(2 * size, sizeof *state.heap), 0};
    bool ok = state.symbols && state.heap;
    int32_t count = ok ? link_bytes(&state, word, size) : 0;
    merge_all(&state, count);
    for (int32_t at = 0; ok && at < count; at++)
        ok = state.symbols[at].id == NONE || qwen_tokens_append(tokens, state.symbols[at].id);
    free(state.symbols);
    free(state.heap);
    return ok;
}
