// Rounds, turns and medians.
#include "contest.h"

#include "peers.h"

#include <stdlib.h>

enum { RUNS_IN_A_TURN = 4 };

// One run ahead of the timer keeps the device busy while the others are submitted.
static double take_turn(struct contender contender)
{
    if (!contender.submit)
        return 0;
    contender.submit(contender.context);
    peers_start_timer();
    for (int i = 0; i < RUNS_IN_A_TURN; i++)
        contender.submit(contender.context);
    return RUNS_IN_A_TURN * contender.work / peers_stop_timer();
}

static int compare(const void *first, const void *second)
{
    double a = *(const double *)first, b = *(const double *)second;
    return (a > b) - (a < b);
}

static double median(double *values, int count)
{
    qsort(values, (size_t)count, sizeof *values, compare);
    return (values[(count - 1) / 2] + values[count / 2]) / 2;
}

struct outcome contest(struct contender ours, struct contender peer, int rounds)
{
    double rates[CONTEST_MAX_ROUNDS], peer_rates[CONTEST_MAX_ROUNDS], ratios[CONTEST_MAX_ROUNDS];
    take_turn(peer);
    take_turn(ours);
    for (int i = 0; i < rounds; i++) {
        if (i % 2 == 0) {
            rates[i] = take_turn(ours);
            peer_rates[i] = take_turn(peer);
        } else {
            peer_rates[i] = take_turn(peer);
            rates[i] = take_turn(ours);
        }
        ratios[i] = peer.submit ? rates[i] / peer_rates[i] : 0;
    }
    return (struct outcome){median(rates, rounds), median(peer_rates, rounds),
                            median(ratios, rounds)};
}
