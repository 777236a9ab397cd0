// Which pages of the cache are in use, and what the others still hold.
//
// A full page can be published, and is then never written again. It can be found by its tokens and
// all the tokens before them until it is taken for something else, least recently used first.
// A prefix is a number that names the tokens of some published pages; 0 names none.
#ifndef QWEN_PAGES_H
#define QWEN_PAGES_H

#include "step.h"

struct qwen_pages *qwen_pages_open(int count);
void qwen_pages_close(struct qwen_pages *pages); // NULL is allowed

int qwen_pages_free(const struct qwen_pages *pages); // those that no sequence holds

int32_t qwen_pages_take(struct qwen_pages *pages); // one must be free
void qwen_pages_release(struct qwen_pages *pages, int32_t page);

// Holds the page that has these QWEN_PAGE tokens after the prefix, and extends the prefix by it.
// Gives -1 if there is none.
int32_t qwen_pages_share(struct qwen_pages *pages, const int32_t *tokens, uint64_t *prefix);

// Says that a page has these tokens after the prefix, and extends the prefix by it.
void qwen_pages_publish(struct qwen_pages *pages, int32_t page, const int32_t *tokens,
                        uint64_t *prefix);

void qwen_pages_forget(struct qwen_pages *pages); // what all of them hold

#endif
