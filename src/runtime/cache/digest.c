// The one user of xxHash.
#include "runtime/cache/digest.h"

#define XXH_INLINE_ALL
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <xxhash.h>

struct digest digest_of(const void *bytes, size_t size)
{
    XXH128_hash_t hash = XXH3_128bits(bytes ? bytes : "", bytes ? size : 0);
    return (struct digest){hash.low64, hash.high64};
}

struct digest digest_add(struct digest digest, const void *bytes, size_t size)
{
    struct digest pair[2] = {digest, digest_of(bytes, size)};
    return digest_of(pair, sizeof pair);
}

struct digest digest_add_text(struct digest digest, const char *text)
{
    return digest_add(digest, text, strlen(text));
}

struct digest digest_add_number(struct digest digest, int64_t number)
{
    return digest_add(digest, &number, sizeof number);
}

void digest_text(struct digest digest, char text[DIGEST_TEXT_SIZE])
{
    snprintf(text, DIGEST_TEXT_SIZE, "%016" PRIx64 "%016" PRIx64, digest.high, digest.low);
}

uint64_t digest_short(const void *bytes, size_t size)
{
    return XXH3_64bits(bytes, size);
}
