// Times two pieces of work by turns, since heat and power move a GPU's speed within one run.
#ifndef TEGULA_BENCH_CONTEST_H
#define TEGULA_BENCH_CONTEST_H

enum { CONTEST_MAX_ROUNDS = 101 };

struct contender {
    void (*submit)(const void *context); // one run, to the stream; NULL if there is no contender
    const void *context;
    double work; // of one run, in bytes or operations
};

struct outcome {            // each is the median of the rounds
    double rate, peer_rate; // work in a second
    double ratio;           // of the two rates within a round
};

struct outcome contest(struct contender ours, struct contender peer, int rounds);

#endif
