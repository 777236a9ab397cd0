// Ops and graphs of many parts: their conflicts are exact, and finding them is near linear.
#include "support.h"

#include "runtime/schedule/graph.h"
#include "runtime/schedule/op.h"

// Looking at every pair would take PARTS / 2 steps for each part.
enum { SIDE = 64, PARTS = SIDE * SIDE, STEPS_PER_PART = 200, DRAWN = 40 };

static tg_status prepare_use(struct node *node)
{
    node->command.kind = COMMAND_NOTHING;
    return TG_OK;
}

// A part that declares one access and does nothing. It consumes the view.
static tg_op use(tg_tensor view, enum access_mode mode)
{
    static const struct node_class use_class = {.prepare = prepare_use};
    struct node *node = node_create(&use_class, sizeof *node, 1);
    node->accesses[0] = (struct access){NULL, mode, "view"};
    assert_ok(tensor_get(view, &node->accesses[0].tensor));
    tg_release(view);
    return op_from_node(node_find_device(node), node);
}

// Ways to cut a matrix of PARTS by PARTS bytes.
static tg_tensor part_of(tg_tensor matrix, int way, int i)
{
    if (way < 2)
        return tg_slice(matrix, way, i, i + 1);
    return tg_strided(matrix, (i / SIDE * PARTS + i % SIDE) * SIDE, TG_SHAPE(SIDE, SIDE),
                      (int64_t[]){PARTS, 1});
}

static void check_steps(void)
{
    assert_in_range(region_steps, PARTS, PARTS * STEPS_PER_PART);
    region_steps = 0;
}

static void disjoint_slices_take_few_steps(void **state)
{
    (void)state;
    tg_tensor matrix = keep(tg_empty(TG_U8, TG_SHAPE(PARTS, PARTS)));
    tg_tensor other = keep(tg_empty(TG_U8, TG_SHAPE(PARTS, PARTS)));
    for (int way = 0; way < 3; way++) {
        region_steps = 0;
        tg_op op = tg_nothing();
        for (int i = 0; i < PARTS; i++) {
            tg_op part = use(part_of(matrix, way, i * 7 % PARTS), ACCESS_WRITE);
            op = i % 2 ? tg_join(op, part) : tg_join(part, op);
        }
        check_steps();
        tg_graph graph = KEEP(tg_graph, tg_capture(op));
        check_steps();
        assert_ok(tg_rebind_tensor(graph, matrix, other));
        check_steps();
    }
}

// As a cache is used: one slice is written, and then the whole is read.
static void a_chain_takes_few_steps(void **state)
{
    (void)state;
    tg_tensor cache = keep(tg_empty(TG_U8, TG_SHAPE(PARTS)));
    tg_op op = tg_nothing();
    for (int i = 0; i < PARTS / 2; i++)
        op = TG_CHAIN(op, use(tg_slice(cache, 0, i, i + 1), ACCESS_WRITE),
                      use(tg_read_only(cache), ACCESS_READ));
    region_steps = 0;
    tg_graph_info info;
    assert_ok(tg_graph_describe(KEEP(tg_graph, tg_capture(op)), &info));
    check_steps();
    assert_int_equal(info.edges, PARTS - 1);
    assert_int_equal(info.depth, PARTS);
}

static void prepending_seldom_moves_the_rest(void **state)
{
    (void)state;
    tg_tensor x = filled(1, 0);
    tg_op shared = tg_touch(x), op = tg_fill(x, -1);
    struct node **last = NULL;
    int moves = 0;
    for (int i = 0; i < PARTS; i++) {
        struct op *taken;
        assert_ok(op_take(tg_then(tg_then(tg_share(shared), tg_fill(x, i)), op), &taken));
        assert_int_equal(taken->count, i + 3);
        moves += last != &taken->nodes[i + 2];
        last = &taken->nodes[i + 2];
        op = op_handle(TG_OK, taken);
    }
    assert_in_range(moves, 1, 16);
    tg_release(shared);
    assert_ok(tg_sync(op));
    assert_holds(x, -1);
}

static int draw(int limit)
{
    static uint64_t seed;
    seed = seed * 6364136223846793005U + 1442695040888963407U;
    return (int)(seed >> 33) % limit;
}

struct drawn {
    int offset, rows, columns, pitch;
    bool writes;
    bool bytes[512];
};

static void draw_view(struct drawn *view)
{
    *view =
        (struct drawn){100 + draw(300), 1 + draw(4), 1 + draw(5), (int[]){16, -16, 24, 5}[draw(4)],
                       draw(3) == 0,    {0}};
    for (int i = 0; i < view->rows * view->columns; i++)
        view->bytes[view->offset + i / view->columns * view->pitch + i % view->columns] = true;
}

static tg_op use_view(tg_tensor whole, const struct drawn *view)
{
    return use(tg_strided(whole, view->offset, TG_SHAPE(view->rows, view->columns),
                          (int64_t[]){view->pitch, 1}),
               view->writes ? ACCESS_WRITE : ACCESS_READ);
}

// For each view, a bit for each earlier one that shares a byte with it, where either writes.
static void draw_views(struct drawn *views, uint64_t *conflicts)
{
    for (int later = 0; later < DRAWN; later++) {
        draw_view(&views[later]);
        conflicts[later] = 0;
        for (int earlier = 0; earlier < later; earlier++)
            for (int i = 0; i < COUNT_OF(views->bytes); i++)
                if (views[earlier].bytes[i] && views[later].bytes[i] &&
                    (views[earlier].writes || views[later].writes))
                    conflicts[later] |= (uint64_t)1 << earlier;
    }
}

static void check_edges(tg_graph handle, const uint64_t *conflicts)
{
    struct graph *graph;
    uint64_t ancestors[DRAWN];
    assert_ok(graph_get(handle, &graph));
    for (int node = 0; node < DRAWN; node++) {
        uint64_t implied = 0, found = 0;
        for (int earlier = 0; earlier < node; earlier++)
            implied |= conflicts[node] >> earlier & 1 ? ancestors[earlier] : 0;
        ancestors[node] = conflicts[node] | implied;
        int count;
        for (const int *after = edges_into(&graph->edges, node, &count); count > 0; count--)
            found |= (uint64_t)1 << *after++;
        assert_int_equal(found, conflicts[node] & ~implied);
    }
    object_release(&graph->object);
    tg_release(handle);
}

static void conflicts_are_those_of_the_bytes(void **state)
{
    (void)state;
    tg_tensor whole = keep(tg_empty(TG_U8, TG_SHAPE(512)));
    struct drawn views[DRAWN];
    uint64_t conflicts[DRAWN];
    for (int round = 0; round < 200; round++) {
        draw_views(views, conflicts);
        tg_op chain = tg_nothing();
        for (int i = 0; i < DRAWN; i++) {
            tg_op earlier = tg_nothing();
            for (int k = 0; i % 8 == 0 && k < i; k++)
                earlier = tg_then(earlier, use_view(whole, &views[k]));
            tg_op joined = tg_join(earlier, use_view(whole, &views[i]));
            assert_int_equal(tg_check(joined), i % 8 == 0 && conflicts[i] ? TG_INVALID : TG_OK);
            tg_release(joined);
            chain = tg_then(chain, use_view(whole, &views[i]));
        }
        check_edges(tg_capture(chain), conflicts);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        HOST_TEST(disjoint_slices_take_few_steps),
        HOST_TEST(a_chain_takes_few_steps),
        HOST_TEST(prepending_seldom_moves_the_rest),
        HOST_TEST(conflicts_are_those_of_the_bytes),
    };
    return run_on(tg_device_cpu(0), tests, (size_t)COUNT_OF(tests));
}
