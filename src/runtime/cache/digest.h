// XXH3-128, which names and checks what is kept on disk.
#ifndef TEGULA_RUNTIME_DIGEST_H
#define TEGULA_RUNTIME_DIGEST_H

#include <stddef.h>
#include <stdint.h>

struct digest {
    uint64_t low, high;
};

enum { DIGEST_TEXT_SIZE = 33 };

struct digest digest_of(const void *bytes, size_t size);

// The digest of what gave `digest`, then one more field. Fields never run into each other.
struct digest digest_add(struct digest digest, const void *bytes, size_t size);
struct digest digest_add_text(struct digest digest, const char *text);
struct digest digest_add_number(struct digest digest, int64_t number);

void digest_text(struct digest digest, char text[DIGEST_TEXT_SIZE]); // in hexadecimal

// A quicker hash, for tables in memory.
uint64_t digest_short(const void *bytes, size_t size);

#endif
