// The graph is captured with larger inputs and tame scalars, so that its checks pass where the
// trial's may not. It is offered arguments that a launch would refuse, and then the trial's.
#include "random/rebind.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { GROWTH = 16 }; // of an input's extents, which then divide by what they did

// It has the strides and the alignment of the tensor that it stands in for, and is never touched.
static tg_tensor decoy_for(const struct layout *tensor, bool grows)
{
    tg_shape shape = tensor->shape;
    int64_t reach = tensor->allocated;
    for (int k = 0; k < shape.rank; k++) {
        shape.extents[k] += grows && shape.extents[k] > 1 ? GROWTH : 0;
        reach += GROWTH * llabs(tensor->strides[k]);
    }
    reach += -reach & (GROWTH - 1);
    tg_tensor whole = tg_empty(tensor->dtype, TG_SHAPE(2 * reach));
    tg_tensor decoy = tg_strided(whole, reach - (tensor->allocated & -GROWTH) + tensor->offset,
                                 shape, tensor->strides);
    tg_release(whole);
    return decoy;
}

// Releases `to`.
static void offer(struct rebinding *rebinding, tg_graph graph, tg_tensor from, tg_tensor to,
                  const char *what)
{
    if (!rebinding->accepted && tg_rebind_tensor(graph, from, to) == TG_OK)
        rebinding->accepted = what;
    tg_release(to);
}

static void offer_unsafe_arguments(struct rebinding *rebinding, tg_graph graph,
                                   const tg_tensor *captured)
{
    const struct layout *tensors = rebinding->trial->tensors;
    tg_tensor mark = captured[TENSOR_MARK];
    tg_shape shape = tensors[TENSOR_MARK].shape;
    offer(rebinding, graph, mark,
          tg_empty(TG_I32, TG_SHAPE(shape.extents[0], shape.extents[1] + 16)),
          "an output of another extent than its peers");
    offer(rebinding, graph, captured[TENSOR_IDS], tg_select(mark, 0, 0),
          "an input that overlaps an output");
    if (shape.extents[0] > 1) {
        int64_t strides[] = {0, tensors[TENSOR_MARK].strides[1]};
        offer(rebinding, graph, mark, tg_strided(mark, 0, shape, strides),
              "an output that overlaps itself");
    }
    if (rebinding->trial->has_variable) {
        tg_tensor variable = tg_module_variable(rebinding->module, "visits");
        offer(rebinding, graph, variable, tg_empty(TG_I32, TG_SHAPE(VARIABLE_EXTENT - GROWTH)),
              "a module variable that is too short");
        tg_release(variable);
    }
}

static tg_status rebind(tg_graph graph, const tg_tensor *captured, const struct arguments *wanted)
{
    tg_binding bindings[TENSOR_COUNT + 3] = {
        [TENSOR_COUNT] = {.kind = TG_BIND_INTEGER, .name = "s", .integer = wanted->s},
        {.kind = TG_BIND_INTEGER, .name = "t", .integer = wanted->t},
        {.kind = TG_BIND_REAL, .name = "r", .real = wanted->r},
    };
    for (int role = 0; role < TENSOR_COUNT; role++)
        bindings[role] = (tg_binding){.from = captured[role], .to = wanted->tensors[role]};
    return tg_rebind(graph, bindings, TENSOR_COUNT + 3);
}

static bool replay(struct rebinding *rebinding, tg_graph graph, const tg_tensor *captured)
{
    offer_unsafe_arguments(rebinding, graph, captured);
    if (rebinding->accepted)
        return true;
    rebinding->status = rebind(graph, captured, rebinding->wanted);
    if (rebinding->status == TG_INVALID && strstr(tg_error(), "capture anew"))
        return false;
    if (rebinding->status == TG_OK)
        rebinding->status = tg_sync(tg_replay(graph));
    return true;
}

bool run_by_rebinding(struct rebinding *rebinding)
{
    const struct trial *trial = rebinding->trial;
    struct arguments decoys = {.s = trial->s & 3, .r = isfinite(trial->r) ? trial->r / 2 : 1};
    for (int role = 0; role < TENSOR_COUNT; role++)
        decoys.tensors[role] =
            decoy_for(&trial->tensors[role], role >= TENSOR_A && trial->family != FAMILY_PIPELINES);
    tg_graph graph = tg_capture(rebinding->launch(rebinding->context, &decoys));
    bool is_reached = tg_check(graph) == TG_OK && replay(rebinding, graph, decoys.tensors);
    tg_release(graph);
    for (int role = 0; role < TENSOR_COUNT; role++)
        tg_release(decoys.tensors[role]);
    return is_reached;
}
