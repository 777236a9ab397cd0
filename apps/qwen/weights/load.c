// Fills a model from a checkpoint. All of that is checked before any device memory is taken.
#include "mapping.h"
#include "weights.h"

#include <stdlib.h>
#include <string.h>

enum { UPLOAD_BYTES = 8 << 20 };

struct loader {
    struct qwen_model *model;
    struct qwen_checkpoint *checkpoint;
    tg_future upload; // the last one, which runs while the next is staged
    size_t done, total;
    qwen_progress *progress;
    void *context;
};

static bool find(const struct loader *loader, const struct qwen_plan *plan,
                 const struct qwen_plan_part *part, int expert, struct qwen_stored *stored)
{
    int64_t columns = qwen_plan_layout(plan, 0).columns;
    struct qwen_wanted wanted = {part->role, plan->layer, expert,
                                 part->rows, columns,     !plan->format};
    return qwen_checkpoint_find(loader->checkpoint, wanted, stored);
}

// Matrices that one launch multiplies share a format, though the file may give them several.
static bool choose_format(void *context, const struct qwen_plan *plan)
{
    const struct loader *loader = context;
    struct qwen_stored stored;
    for (int expert = 0; expert < qwen_plan_copies(loader->model, plan); expert++) {
        for (const struct qwen_plan_part *part = plan->parts; part->role; part++) {
            if (!find(loader, plan, part, expert, &stored))
                return false;
            int own = stored.encoding->format;
            bool is_first = expert == 0 && part == plan->parts;
            if (plan->format &&
                (*plan->format = is_first ? own : qwen_common_format(*plan->format, own)) < 0)
                return QWEN_FAIL("layer %d quantises only some of the matrices that are multiplied "
                                 "together, which is not supported",
                                 plan->layer);
        }
    }
    return true;
}

// A checkpoint that is marked as tied may hold a head all the same. Most often it is a copy of the
// embedding; one that differs was trained apart, and is used.
static bool untie_own_head(const struct loader *loader)
{
    struct qwen_config *config = &loader->model->config;
    if (!config->is_tied || !qwen_checkpoint_has_head(loader->checkpoint))
        return true;
    struct qwen_wanted wanted = {QWEN_EMBEDDING, .rows = config->vocabulary, config->hidden};
    struct qwen_stored embedding, head;
    if (!qwen_checkpoint_find(loader->checkpoint, wanted, &embedding))
        return false;
    wanted.role = QWEN_HEAD;
    if (!qwen_checkpoint_find(loader->checkpoint, wanted, &head))
        return false;
    config->is_tied = head.encoding == embedding.encoding;
    size_t size = qwen_stored_size(&head, head.rows);
    for (size_t start = 0; config->is_tied && start < size; start += UPLOAD_BYTES) {
        size_t length = size - start < UPLOAD_BYTES ? size - start : UPLOAD_BYTES;
        config->is_tied = memcmp(head.bytes + start, embedding.bytes + start, length) == 0;
        qwen_evict(head.bytes + start, length);
        qwen_evict(embedding.bytes + start, length);
    }
    return true;
}

static bool finish_upload(struct loader *loader, tg_future next)
{
    bool is_done = !loader->upload.id || qwen_succeeded(tg_wait(loader->upload));
    tg_release(loader->upload);
    loader->upload = next;
    return is_done;
}

// Writes at `*place` among the tensor's bytes, and moves that on.
static bool upload(struct loader *loader, tg_tensor tensor, int64_t *place, const void *bytes,
                   size_t size)
{
    tg_tensor whole = tg_reinterpret(tensor, TG_U8);
    tg_tensor part = tg_strided(whole, *place, TG_SHAPE((int64_t)size), (int64_t[]){1});
    tg_future next = tg_async(tg_write(part, bytes, size));
    tg_release(part);
    tg_release(whole);
    *place += (int64_t)size;
    loader->done += size;
    if (!finish_upload(loader, next))
        return false;
    if (loader->progress)
        loader->progress(loader->context, loader->done, loader->total);
    return true;
}

static bool upload_rows(struct loader *loader, const struct qwen_plan *plan,
                        struct qwen_stored *stored, int64_t *place)
{
    struct qwen_layout layout = qwen_plan_layout(plan, loader->model->dtype);
    size_t row = qwen_row_bytes(layout);
    int64_t most = (int64_t)(UPLOAD_BYTES / row) + 1;
    bool is_ready = stored->encoding->dtype == layout.dtype && !stored->paired_head;
    uint8_t *staged =
        is_ready ? NULL : qwen_allocate(stored->rows < most ? stored->rows : most, row);
    bool ok = is_ready || staged;
    if (ok && stored->zeros)
        ok = (stored->strip = qwen_allocate(stored->columns, QWEN_STRIP_ROWS / 2));
    for (int64_t first = 0, count; ok && first < stored->rows; first += count) {
        count = stored->rows - first < most ? stored->rows - first : most;
        const uint8_t *start = stored->bytes + qwen_stored_size(stored, first);
        ok = (is_ready || qwen_repack(stored, first, count, layout, staged)) &&
             upload(loader, *plan->tensor, place, is_ready ? start : staged, (size_t)count * row);
        if (!stored->strip) // else every row needs all the pages
            qwen_evict(start, qwen_stored_size(stored, count));
    }
    qwen_evict(stored->bytes, qwen_stored_size(stored, stored->rows));
    free(stored->strip);
    free(staged);
    return ok;
}

static bool upload_tensor(void *context, const struct qwen_plan *plan)
{
    struct loader *loader = context;
    struct qwen_stored stored;
    int64_t place = 0;
    for (int expert = 0; expert < qwen_plan_copies(loader->model, plan); expert++)
        for (const struct qwen_plan_part *part = plan->parts; part->role; part++)
            if (!find(loader, plan, part, expert, &stored) ||
                !upload_rows(loader, plan, &stored, &place))
                return false;
    return true;
}

static bool load(struct loader *loader)
{
    struct qwen_model *model = loader->model;
    if (!untie_own_head(loader) || !qwen_visit_plans(model, choose_format, loader) ||
        !qwen_checkpoint_check_rest(loader->checkpoint))
        return false;
    model->dtype = qwen_checkpoint_dtype(loader->checkpoint);
    loader->total = qwen_model_bytes(model);
    return qwen_model_allocate(model) && qwen_visit_plans(model, upload_tensor, loader) &&
           finish_upload(loader, (tg_future){0});
}

struct qwen_model *qwen_model_load(const char *folder, qwen_progress *progress, void *context)
{
    struct qwen_config config;
    if (!qwen_config_read(folder, &config))
        return NULL;
    struct loader loader = {qwen_model_new(&config, 0), qwen_checkpoint_open(folder, &config),
                            .progress = progress, .context = context};
    bool is_loaded = loader.model && loader.checkpoint && load(&loader);
    tg_release(loader.upload);
    qwen_checkpoint_close(loader.checkpoint);
    return qwen_model_kept_if(is_loaded, loader.model);
}
