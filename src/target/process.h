// Runs another program, with no shell and with a time limit. Any thread may call it.
#ifndef TEGULA_TARGET_PROCESS_H
#define TEGULA_TARGET_PROCESS_H

#include "base/buffer.h"

enum process_ending {
    PROCESS_EXITED,    // `code` is its exit status
    PROCESS_KILLED,    // `code` is the signal
    PROCESS_TIMED_OUT, // and was killed, with its children
    PROCESS_NOT_RUN,   // `code` is the errno
};

struct process_result {
    enum process_ending ending;
    int code;
    char output[16384]; // the start of its standard output and error, as a string
};

// `arguments` begins with the program's path. Both lists end with NULL.
void process_run(char *const *arguments, char *const *environment, double seconds,
                 struct process_result *result);

#endif
