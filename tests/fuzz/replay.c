// Gives a harness each file of its corpus, without libFuzzer. It must accept those in accepted/,
// and refuse those in refused/.
//
// usage: replay_NAME CORPUS
#include "base/file.h"
#include "fuzz/fuzz.h"

#include <dirent.h>
#include <limits.h>
#include <stdio.h>

static bool replay_file(const char *path, bool is_good)
{
    struct buffer file = {0};
    printf("%s\n", path);
    fflush(stdout); // so that a crash follows the name of its cause
    FUZZ_REQUIRE(file_read(path, 1 << 20, &file) == TG_OK);
    bool agrees = fuzz_input(buffer_text(&file), file.size) == is_good;
    if (!agrees)
        printf("FAILED: it was %s\n", is_good ? "refused" : "accepted");
    buffer_release(&file);
    return agrees;
}

static bool replay_folder(const char *corpus, const char *name, bool is_good)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", corpus, name);
    DIR *listing = opendir(path);
    FUZZ_REQUIRE(listing);
    bool all_agree = true;
    for (const struct dirent *item; (item = readdir(listing));) {
        snprintf(path, sizeof path, "%s/%s/%s", corpus, name, item->d_name);
        if (item->d_name[0] != '.')
            all_agree &= replay_file(path, is_good);
    }
    closedir(listing);
    return all_agree;
}

int main(int count, char **arguments)
{
    FUZZ_REQUIRE(count == 2);
    bool accepts = replay_folder(arguments[1], "accepted", true);
    return !replay_folder(arguments[1], "refused", false) || !accepts;
}
