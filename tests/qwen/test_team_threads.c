// A team of CPU devices whose ranks fall out of step.
#include "devices/team.h"

#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include <cmocka.h>

enum { RANKS = 3, COUNT = 5 };

struct sum {
    struct qwen_team *team;
    int failing; // a rank, or -1
    float values[RANKS][COUNT];
};

static bool add_up(void *context, int rank)
{
    struct sum *sum = context;
    if (rank == sum->failing)
        return QWEN_FAIL("no room");
    tg_device_use(qwen_team_device(sum->team, rank));
    for (int i = 0; i < COUNT; i++)
        sum->values[rank][i] = (float)(rank + i);
    tg_tensor tensor = tg_empty(TG_F32, TG_SHAPE(COUNT));
    tg_status status = tg_sync(TG_CHAIN(tg_write(tensor, sum->values[rank], sizeof *sum->values),
                                        qwen_all_reduce(sum->team, rank, tensor),
                                        tg_read(tensor, sum->values[rank], sizeof *sum->values)));
    tg_release(tensor);
    return qwen_succeeded(status);
}

static void a_rank_that_fails_leaves_none_waiting(void **state)
{
    (void)state;
    tg_device_use(tg_device_cpu(0));
    for (int failing = 0; failing < RANKS; failing++) {
        struct sum sum = {qwen_team_open(RANKS), .failing = -1};
        assert_true(sum.team && qwen_team_run(sum.team, add_up, &sum));
        for (int i = 0; i < RANKS * COUNT; i++)
            assert_int_equal(sum.values[i / COUNT][i % COUNT], RANKS * (i % COUNT + 1));
        sum.failing = failing;
        assert_false(qwen_team_run(sum.team, add_up, &sum));
        sum.failing = -1;
        assert_false(qwen_team_run(sum.team, add_up, &sum));
        assert_non_null(strstr(qwen_error(), "no room"));
        qwen_team_close(sum.team);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(a_rank_that_fails_leaves_none_waiting)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
