// A stored kernel, as in a cache entry or a precompiled file. Its size, key and checksum are made
// true, so that the reader goes on to the fields. One that fits the kernel below is then planned
// for a launch. It is accepted if it can be read.
#include "runtime/cache/stored.h"

#include "fuzz/fuzz.h"
#include "runtime/cache/precompiled.h"
#include "runtime/launch/bind.h"
#include "runtime/launch/module.h"

#include <string.h>

enum { SIZE_AT = 8, CHECKSUM_AT = 16, CHECKED_FROM = 32, KEY_AT = 36, ARCHITECTURE = 90 };

static struct loaded_kernel *the_kernel(void)
{
    static struct loaded_kernel *kernel;
    static const char source[] =
        "kernel void k<int B = 8>(mut f32 z[N] at [i : B], const f32 x[N], int n)\n"
        "    requires(N % 2 == 0)\n"
        "{ for (int j = 0; j < n; j++) z[i + j / 2] += x[min(i + j, 99) * (n >> 1)]; }";
    if (!kernel)
        FUZZ_REQUIRE(fuzz_folder() &&
                     module_get_kernel(tg_module_kernel(tg_module_compile(source, NULL), "k"),
                                       &kernel) == TG_OK);
    return kernel;
}

static struct launch_request the_request(void)
{
    static const tg_shape shape = {1, {64}};
    static const int64_t stride = 1;
    static const struct argument arguments[] = {
        {ARGUMENT_TENSOR, TG_F32, &shape, &stride, .address = 1 << 20},
        {ARGUMENT_TENSOR, TG_F32, &shape, &stride, .address = 2 << 20},
        {ARGUMENT_SIGNED, .signed_value = 3}};
    return (struct launch_request){.arguments = arguments, .architecture = ARCHITECTURE};
}

static void make_true(struct buffer *record)
{
    if (record->size < KEY_AT + sizeof(struct digest))
        return;
    static struct compiled empty = {.variant.architecture = ARCHITECTURE};
    struct buffer model = {0};
    precompiled_write(the_kernel(), &empty, &model);
    memcpy(record->bytes + KEY_AT, model.bytes + KEY_AT, sizeof(struct digest));
    buffer_release(&model);
    struct digest checksum = digest_of(record->bytes + CHECKED_FROM, record->size - CHECKED_FROM);
    memcpy(record->bytes + SIZE_AT, &(uint64_t){record->size}, sizeof(uint64_t));
    memcpy(record->bytes + CHECKSUM_AT, &checksum, sizeof checksum);
}

// Appends what the record says, as this version writes it.
static bool rewrite(const struct buffer *record, struct buffer *again)
{
    struct arena arena = {0};
    struct stored_kernel stored;
    tg_status status = stored_read(&arena, buffer_text(record), record->size, &stored);
    FUZZ_REQUIRE(status == TG_OK || status == TG_INVALID);
    if (status == TG_OK)
        stored_write(&stored, again);
    arena_release(&arena);
    return status == TG_OK;
}

static void plan_launch(const struct buffer *record)
{
    struct loaded_kernel *kernel = the_kernel();
    struct launch_request request = the_request();
    struct compiled compiled = {0};
    uint64_t frame[MAX_SLOTS] = {0};
    FUZZ_REQUIRE(bind_arguments(kernel->kernel, &request, &compiled.variant, frame) == TG_OK);
    kernel->owner->precompiled = *record;
    FUZZ_REQUIRE(precompiled_find(kernel, false, &compiled) == TG_OK);
    kernel->owner->precompiled = (struct buffer){0};
    if (compiled.plan) {
        struct plan plan = *compiled.plan;
        plan.no_device_checks = false; // that asks for a search of any length
        bool again;
        if (bind_plan(kernel->kernel, &request, &plan, &compiled.variant, frame, &again) == TG_OK)
            bind_block_count(&plan, frame, 132);
    }
    image_release(&compiled.image);
    arena_release(&compiled.arena);
}

bool fuzz_input(const char *bytes, size_t size)
{
    struct buffer record = {0}, first = {0}, second = {0};
    buffer_append(&record, bytes, size);
    make_true(&record);
    bool is_read = rewrite(&record, &first);
    if (is_read) {
        FUZZ_REQUIRE(rewrite(&first, &second) && first.size == second.size);
        FUZZ_REQUIRE(memcmp(first.bytes, second.bytes, first.size) == 0);
    }
    plan_launch(&record);
    buffer_release(&record);
    buffer_release(&first);
    buffer_release(&second);
    return is_read;
}
