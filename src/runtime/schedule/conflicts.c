// Reads are kept apart from writes, so that a read never looks at other reads.
#include "runtime/schedule/conflicts.h"

tg_status access_index_add(struct access_index *index, const struct node *node, int order)
{
    for (int i = 0; i < node->access_count; i++) {
        const struct access *access = &node->accesses[i];
        if (access->tensor && access->tensor->count > 0)
            TRY(region_tree_add(access->mode == ACCESS_READ ? &index->reads : &index->writes,
                                region_of_tensor(access->tensor), access, order));
    }
    return TG_OK;
}

void access_index_release(struct access_index *index)
{
    region_tree_release(&index->reads);
    region_tree_release(&index->writes);
}

static enum visit visit_region(struct region_search *regions, const void *item, int order)
{
    struct conflict_search *search = (struct conflict_search *)regions;
    search->found = item;
    return tensors_overlap(search->access->tensor, search->found->tensor)
               ? search->visit(search, order)
               : VISIT_KEEP;
}

bool access_index_search(struct access_index *index, const struct node *node,
                         struct conflict_search *search)
{
    search->regions.visit = visit_region;
    for (int i = 0; i < node->access_count; i++) {
        const struct access *access = search->access = &node->accesses[i];
        if (!access->tensor || access->tensor->count == 0)
            continue;
        search->regions.region = region_of_tensor(access->tensor);
        if (region_tree_search(&index->writes, &search->regions) ||
            (access->mode != ACCESS_READ && region_tree_search(&index->reads, &search->regions)))
            return true;
    }
    return false;
}
