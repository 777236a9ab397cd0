// What searches found for one launch on one device: a text file, laid out in docs/tuning.md.
#ifndef TEGULA_RUNTIME_TUNE_TUNING_RECORD_H
#define TEGULA_RUNTIME_TUNE_TUNING_RECORD_H

#include "runtime/launch/launch.h"

#include <tegula/tune.h>

struct tuning_record { // starts zeroed
    struct digest key;
    struct buffer head;    // the lines that say what was timed
    struct buffer timings; // a line for each candidate
    bool has_best;
    tg_choice best;
    struct digest space; // of the candidates that `best` was chosen from
};

// The same for equal devices: a CPU's own name has its index in it.
static inline const char *tuning_device_name(const struct device *device)
{
    return device->info.is_cuda ? device->info.name : "CPU";
}

// Reads the launch's record, unless `afresh`. One that is absent, damaged, or of an unknown format
// or another toolchain is an empty one. Release the record even if this fails.
tg_status tuning_record_open(struct tuning_record *record, const struct node *launch,
                             struct digest key, bool afresh);
void tuning_record_release(struct tuning_record *record);

// Whether the choice was tried; if so, sets its time, which is 0 for a failure.
bool tuning_record_find(const struct tuning_record *record, tg_choice *choice);
void tuning_record_add(struct tuning_record *record, const tg_choice *choice);

// Records only save time, so a failure to write one is no error.
void tuning_record_save(const struct tuning_record *record);

// Such as "BM=128 BN=256 warps=8": in the order of the names, so equal choices have equal texts.
struct choice_text {
    char text[TG_MAX_TUNABLES * 56];
};
struct choice_text choice_text(const tg_choice *choice);

#endif
