// Segmented cuts on random offsets, good and hostile, all through one captured graph.
#include "launch/support.h"
#include "segments.tile.h"

#include <limits.h>

enum { ROWS = 61, MOST_OFFSETS = 12, PIECE = 4, ROUNDS = 60 };

static int below(unsigned *seed, int limit)
{
    return rand_r(seed) % limit;
}

// Every other draw has some offsets spoilt. Gives whether they still ascend within the rows.
static bool draw_offsets(unsigned *seed, int *offsets, int count)
{
    static const int wild[] = {INT_MIN, -1, 0, ROWS, ROWS + 1, INT_MAX};
    for (int k = 0, last = 0; k < count; k++) {
        last += below(seed, 3) ? below(seed, 2 * ROWS / count) : 0;
        offsets[k] = last < ROWS ? last : ROWS;
    }
    for (int left = below(seed, 2) * (1 + below(seed, 3)); left > 0; left--) {
        int value = below(seed, 3) ? below(seed, ROWS) : wild[below(seed, COUNT_OF(wild))];
        offsets[below(seed, count)] = value;
    }
    bool are_good = offsets[0] >= 0 && offsets[count - 1] <= ROWS;
    for (int k = 1; k < count; k++)
        are_good &= offsets[k - 1] <= offsets[k];
    return are_good;
}

static int label_of(int row, const int *offsets, int count)
{
    for (int g = 0; g + 1 < count; g++)
        if (row >= offsets[g] && row < offsets[g + 1])
            return 1000 * g + row - (row - offsets[g]) % PIECE + 1;
    return 0;
}

static void try_offsets(unsigned *seed, int count)
{
    tg_tensor labels = TENSOR(tg_empty(TG_I32, TG_SHAPE(ROWS)));
    tg_tensor owners = TENSOR(tg_empty(TG_I32, TG_SHAPE(ROWS)));
    tg_tensor bounds = TENSOR(tg_zeros(TG_I32, TG_SHAPE(count)));
    tg_graph graph = KEEP(tg_graph, tg_capture(claim_rows(tg_mut(labels), owners, bounds)));
    for (int round = 0; round < ROUNDS; round++) {
        int offsets[MOST_OFFSETS], found[ROWS] = {0}, claims[ROWS] = {0};
        bool are_good = draw_offsets(seed, offsets, count);
        EXPECT_OK(tg_sync(tg_write(bounds, offsets, sizeof(int) * (size_t)count)));
        EXPECT_OK(tg_sync(tg_write(labels, found, sizeof found)));
        EXPECT_OK(tg_sync(tg_write(owners, claims, sizeof claims)));
        EXPECT_FAILURE(tg_sync(tg_replay(graph)), are_good ? TG_OK : TG_CHECK_FAILED,
                       are_good ? "" : "the offsets 'offsets' must ascend");
        EXPECT_OK(tg_sync(tg_read(labels, found, sizeof found)));
        EXPECT_OK(tg_sync(tg_read(owners, claims, sizeof claims)));
        for (int row = 0; row < ROWS; row++) {
            assert_int_equal(claims[row], found[row] != 0);
            if (are_good)
                assert_int_equal(found[row], label_of(row, offsets, count));
        }
    }
}

static void each_row_has_at_most_one_owner(void **state)
{
    (void)state;
    unsigned seed = 1;
    for (int count = 2; count <= MOST_OFFSETS; count++)
        try_offsets(&seed, count);
}

int main(void)
{
    const struct CMUnitTest tests[] = {TEST(each_row_has_at_most_one_owner)};
    return run_on_each_device(tests, COUNT_OF(tests));
}
