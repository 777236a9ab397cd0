// Reads and writes the tuner's records. A file is replaced whole, and ends in a checksum.
#include "runtime/tune/tuning_record.h"

#include "base/file.h"
#include "runtime/cache/backend.h"

#include <inttypes.h>
#include <limits.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <tegula/cache.h>

#define VERSION_LINE "tegula tuning 1\n"
#define BEFORE_RELEASE "\ntoolchain Tegula "

enum {
    MAX_RECORD_BYTES = 16 << 20,
    CHECKSUM_LINE_SIZE = sizeof "checksum " - 1 + DIGEST_TEXT_SIZE
};

static int by_name(const void *a, const void *b)
{
    return strcmp(((const tg_setting *)a)->name, ((const tg_setting *)b)->name);
}

struct choice_text choice_text(const tg_choice *choice)
{
    tg_choice sorted = *choice;
    qsort(sorted.settings, (size_t)sorted.count, sizeof sorted.settings[0], by_name);
    struct choice_text result = {""};
    size_t length = 0;
    for (int i = 0; i < sorted.count; i++)
        length +=
            (size_t)snprintf(result.text + length, sizeof result.text - length, "%s%s=%" PRId64,
                             i > 0 ? " " : "", sorted.settings[i].name, sorted.settings[i].value);
    return result;
}

// Times are whole nanoseconds, so that no locale changes how they are written.
static void print_timing(struct buffer *text, const tg_choice *choice)
{
    buffer_print(text, "%s | %lld\n", choice_text(choice).text, llround(choice->seconds * 1e9));
}

// line = (name "=" value " ")* "| " nanoseconds
static bool parse_timing(const char *line, tg_choice *choice)
{
    *choice = (tg_choice){0};
    for (char *end; *line != '|'; line = end + 1) {
        size_t length = strcspn(line, "=\n");
        if (choice->count == TG_MAX_TUNABLES || line[length] != '=' ||
            length >= sizeof choice->settings[0].name)
            return false;
        tg_setting *setting = &choice->settings[choice->count++];
        memcpy(setting->name, line, length);
        setting->value = strtoll(line + length + 1, &end, 10);
        if (*end != ' ')
            return false;
    }
    choice->seconds = (double)strtoll(line + 1, NULL, 10) * 1e-9;
    return true;
}

bool tuning_record_find(const struct tuning_record *record, tg_choice *choice)
{
    char start[sizeof(struct choice_text) + sizeof "tried  | "];
    int length = snprintf(start, sizeof start, "tried %s | ", choice_text(choice).text);
    bool found = false;
    for (const char *line = buffer_text(&record->timings); (line = strstr(line, start));) {
        line += length;
        choice->seconds = (double)strtoll(line, NULL, 10) * 1e-9; // the latest counts
        found = true;
    }
    return found;
}

void tuning_record_add(struct tuning_record *record, const tg_choice *choice)
{
    buffer_print(&record->timings, "tried ");
    print_timing(&record->timings, choice);
}

static tg_status locate(struct digest key, bool make_folder, char path[PATH_MAX])
{
    char name[DIGEST_TEXT_SIZE];
    digest_text(key, name);
    TRY(tg_cache_folder(path, PATH_MAX - sizeof "/tuning/.txt" - sizeof name));
    size_t length = strlen(path);
    length += (size_t)snprintf(path + length, PATH_MAX - length, "/tuning");
    if (make_folder)
        TRY(file_make_folders(path, 0700));
    snprintf(path + length, PATH_MAX - length, "/%s.txt", name);
    return TG_OK;
}

static bool is_whole(const struct buffer *file)
{
    if (file->size < CHECKSUM_LINE_SIZE)
        return false;
    char checksum[DIGEST_TEXT_SIZE];
    digest_text(digest_of(file->bytes, file->size - CHECKSUM_LINE_SIZE), checksum);
    return memcmp(file->bytes + file->size - DIGEST_TEXT_SIZE, checksum, DIGEST_TEXT_SIZE - 1) == 0;
}

static void parse_best(struct tuning_record *record, const char *line)
{
    char halves[2][17] = {"", ""};
    if (strspn(line, "0123456789abcdef") != DIGEST_TEXT_SIZE - 1 ||
        line[DIGEST_TEXT_SIZE - 1] != ' ')
        return;
    memcpy(halves[0], line, 16);
    memcpy(halves[1], line + 16, 16);
    record->space.high = strtoull(halves[0], NULL, 16);
    record->space.low = strtoull(halves[1], NULL, 16);
    record->has_best = parse_timing(line + DIGEST_TEXT_SIZE, &record->best);
}

// Compares all of the head but the release that wrote it, since records outlive an upgrade.
static bool has_head(const char *text, const char *head)
{
    const char *release = strstr(head, BEFORE_RELEASE);
    if (release) {
        size_t length = (size_t)(release - head) + strlen(BEFORE_RELEASE);
        if (strncmp(text, head, length) != 0)
            return false;
        text += length + strcspn(text + length, ",\n");
        head += length + strlen(TG_VERSION);
    }
    return strncmp(text, head, strlen(head)) == 0;
}

static void parse(struct tuning_record *record, const struct buffer *file)
{
    if (!is_whole(file) || !has_head(file->bytes, record->head.bytes))
        return;
    for (const char *line = file->bytes, *end; (end = strchr(line, '\n')); line = end + 1) {
        if (strncmp(line, "tried ", strlen("tried ")) == 0)
            buffer_append(&record->timings, line, (size_t)(end + 1 - line));
        else if (strncmp(line, "best ", strlen("best ")) == 0)
            parse_best(record, line + strlen("best "));
    }
}

tg_status tuning_record_open(struct tuning_record *record, const struct node *launch,
                             struct digest key, bool afresh)
{
    int architecture = launch->device->info.architecture;
    const struct target *target = backend_choose(architecture, 0);
    record->key = digest_add_text(key, target->name);
    buffer_print(&record->head, VERSION_LINE "kernel %s\ndevice %s\n", launch_kernel(launch)->name,
                 tuning_device_name(launch->device));
    // A program that has only precompiled kernels takes the record of whichever toolchain made it.
    struct toolchain toolchain;
    tg_status status = backend_open(target, architecture, &toolchain);
    if (status == TG_OUT_OF_MEMORY)
        return status;
    if (status == TG_OK)
        buffer_print(&record->head, "toolchain Tegula %s, %s\n", TG_VERSION, toolchain.identity);
    TRY(buffer_status(&record->head));

    char path[PATH_MAX];
    if (afresh || locate(record->key, false, path) != TG_OK)
        return TG_OK;
    struct buffer file = {0};
    status = file_read(path, MAX_RECORD_BYTES, &file);
    if (status == TG_OK)
        parse(record, &file);
    buffer_release(&file);
    return status == TG_OUT_OF_MEMORY ? status : buffer_status(&record->timings);
}

void tuning_record_save(const struct tuning_record *record)
{
    char path[PATH_MAX], digits[DIGEST_TEXT_SIZE];
    struct buffer file = {0};
    buffer_print(&file, "%s%s", buffer_text(&record->head), buffer_text(&record->timings));
    if (record->has_best) {
        digest_text(record->space, digits);
        buffer_print(&file, "best %s ", digits);
        print_timing(&file, &record->best);
    }
    digest_text(digest_of(file.bytes, file.size), digits);
    buffer_print(&file, "checksum %s\n", digits);
    if (!file.failed && !record->timings.failed && locate(record->key, true, path) == TG_OK)
        file_replace(path, file.bytes, file.size);
    buffer_release(&file);
}

void tuning_record_release(struct tuning_record *record)
{
    buffer_release(&record->head);
    buffer_release(&record->timings);
}
