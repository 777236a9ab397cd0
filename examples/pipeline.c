// Keeps several batches in flight from one thread that only ever blocks in poll, as a server would.
// Each batch is one op: upload, compute, download.
#ifdef __TEGULA__
// clang-format off
kernel void row_sums<int C, int B = 8>(mut i32 sums[R][1] at [r : B][:], const i32 x[R][C])
{
    sums[r : B][:] = reduce_sum(x[r : B][:], 1);
}
// clang-format on
#else
#include "example.h"
#include "pipeline.tile.h"

#include <errno.h>
#include <poll.h>

enum { BATCHES = 12, LANES = 3, ROWS = 64, COLUMNS = 256 };

struct lane {
    tg_tensor input, output;
    tg_future future;
    int batch;
    int32_t sums[ROWS];
};

// Gives the file descriptor to wait on.
static int start(struct lane *lane, int batch)
{
    static int32_t data[ROWS][COLUMNS]; // free again as soon as tg_write returns
    for (int row = 0; row < ROWS; row++)
        for (int column = 0; column < COLUMNS; column++)
            data[row][column] = batch + row;

    tg_op op = tg_write(lane->input, data, sizeof data);
    op = tg_then(op, row_sums(tg_mut(lane->output), lane->input));
    op = tg_then(op, tg_read(lane->output, lane->sums, sizeof lane->sums));
    lane->future = tg_async(op);
    lane->batch = batch;
    int descriptor;
    must(tg_future_fd(lane->future, &descriptor));
    return descriptor;
}

static void finish(struct lane *lane)
{
    must(tg_wait(lane->future)); // returns at once, and fills `sums`
    tg_release(lane->future);
    for (int row = 0; row < ROWS; row++)
        expect(lane->sums[row] == (lane->batch + row) * COLUMNS, "each row's sum");
    printf("batch %d is done\n", lane->batch);
}

int main(void)
{
    struct lane lanes[LANES];
    struct pollfd watched[LANES];
    int started = 0;
    for (int i = 0; i < LANES; i++) {
        lanes[i].input = tg_empty(TG_I32, TG_SHAPE(ROWS, COLUMNS));
        lanes[i].output = tg_empty(TG_I32, TG_SHAPE(ROWS, 1));
        watched[i] = (struct pollfd){.fd = start(&lanes[i], started++), .events = POLLIN};
    }
    for (int finished = 0; finished < BATCHES;) {
        int ready = poll(watched, LANES, -1);
        expect(ready > 0 || errno == EINTR, "poll to succeed");
        for (int i = 0; ready > 0 && i < LANES; i++) {
            if (!(watched[i].revents & POLLIN))
                continue;
            finish(&lanes[i]);
            finished++;
            watched[i].fd = started < BATCHES ? start(&lanes[i], started++) : -1;
        }
    }
    for (int i = 0; i < LANES; i++) {
        tg_release(lanes[i].input);
        tg_release(lanes[i].output);
    }
    return 0;
}
#endif
