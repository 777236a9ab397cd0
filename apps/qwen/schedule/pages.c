// See pages.h. A prefix's number is never used again, so a page whose predecessor has been reused
// cannot be found, and tokens are compared in full: sharing never rests on a hash.
#include "pages.h"

#include "lists.h"

#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>

struct page {
    int holders;
    uint64_t before, prefix; // without it and with it; the second is 0 unless it is published
    int32_t tokens[QWEN_PAGE];
    TAILQ_ENTRY(page) in_free;
    LIST_ENTRY(page) in_bucket;
};

LIST_HEAD(bucket, page);

struct qwen_pages {
    int count, free_count;
    uint64_t last_prefix;
    TAILQ_HEAD(, page) free; // in the order in which they are taken
    struct bucket *buckets;  // as many as there are pages
    struct page all[];
};

struct qwen_pages *qwen_pages_open(int count)
{
    struct qwen_pages *pages = qwen_allocate(1, sizeof *pages + (size_t)count * sizeof *pages->all);
    if (!pages || !(pages->buckets = qwen_allocate(count, sizeof *pages->buckets))) {
        free(pages);
        return NULL;
    }
    pages->count = pages->free_count = count;
    TAILQ_INIT(&pages->free);
    for (int i = 0; i < count; i++)
        TAILQ_INSERT_TAIL(&pages->free, &pages->all[i], in_free);
    return pages;
}

void qwen_pages_close(struct qwen_pages *pages)
{
    if (pages)
        free(pages->buckets);
    free(pages);
}

int qwen_pages_free(const struct qwen_pages *pages)
{
    return pages->free_count;
}

static int32_t hold(struct qwen_pages *pages, struct page *page)
{
    if (page->holders++ == 0) {
        TAILQ_REMOVE(&pages->free, page, in_free);
        pages->free_count--;
    }
    return (int32_t)(page - pages->all);
}

static void withdraw(struct page *page)
{
    if (page->prefix)
        LIST_REMOVE(page, in_bucket);
    page->prefix = 0;
}

int32_t qwen_pages_take(struct qwen_pages *pages)
{
    struct page *page = TAILQ_FIRST(&pages->free);
    withdraw(page);
    return hold(pages, page);
}

void qwen_pages_release(struct qwen_pages *pages, int32_t index)
{
    struct page *page = &pages->all[index];
    if (--page->holders > 0)
        return;
    if (page->prefix)
        TAILQ_INSERT_TAIL(&pages->free, page, in_free);
    else
        TAILQ_INSERT_HEAD(&pages->free, page, in_free);
    pages->free_count++;
}

static struct bucket *bucket_of(struct qwen_pages *pages, const int32_t *tokens, uint64_t before)
{
    uint64_t hash = before;
    for (int i = 0; i < QWEN_PAGE; i++)
        hash = (hash ^ hash >> 32) * 0x9E3779B97F4A7C15U + (uint32_t)tokens[i];
    return &pages->buckets[hash % (uint64_t)pages->count];
}

static struct page *find(struct qwen_pages *pages, const int32_t *tokens, uint64_t before)
{
    struct page *page = LIST_FIRST(bucket_of(pages, tokens, before));
    while (page &&
           (page->before != before || memcmp(page->tokens, tokens, sizeof page->tokens) != 0))
        page = LIST_NEXT(page, in_bucket);
    return page;
}

int32_t qwen_pages_share(struct qwen_pages *pages, const int32_t *tokens, uint64_t *prefix)
{
    struct page *page = find(pages, tokens, *prefix);
    if (!page)
        return -1;
    *prefix = page->prefix;
    return hold(pages, page);
}

// Where two sequences have computed the same page, the first one's stands for both.
void qwen_pages_publish(struct qwen_pages *pages, int32_t index, const int32_t *tokens,
                        uint64_t *prefix)
{
    struct page *page = find(pages, tokens, *prefix);
    if (!page) {
        struct bucket *bucket = bucket_of(pages, tokens, *prefix);
        page = &pages->all[index];
        page->before = *prefix;
        page->prefix = ++pages->last_prefix;
        memcpy(page->tokens, tokens, sizeof page->tokens);
        LIST_INSERT_HEAD(bucket, page, in_bucket);
    }
    *prefix = page->prefix;
}

void qwen_pages_forget(struct qwen_pages *pages)
{
    for (int i = 0; i < pages->count; i++)
        withdraw(&pages->all[i]);
}
