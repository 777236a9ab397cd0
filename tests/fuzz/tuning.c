// The lines of a tuning record, between a true head and a true checksum. They are accepted if they
// name a winner with which the kernel runs.
#include "fuzz/fuzz.h"
#include "runtime/tune/tuned.h"

#include <tegula/tegula.h>

static tg_op launch(void)
{
    static tg_kernel kernel;
    static tg_tensor z;
    if (!kernel.id) {
        FUZZ_REQUIRE(fuzz_folder() && tg_device_use(tg_device_cpu(0)) == TG_OK);
        tg_module module = tg_module_compile(
            "kernel void k<int B = 4, bool ON = true>(mut int z[N] at [i : B]) { z[i] = ON; }",
            NULL);
        kernel = tg_module_kernel(module, "k");
        z = tg_zeros(TG_I32, TG_SHAPE(8));
    }
    return tg_launch(kernel, (tg_argument[]){tg_pieces_argument(tg_mut(z))}, 1);
}

static void write_and_read(const char *bytes, size_t size, struct tuning_record *read)
{
    struct node *node;
    struct digest key;
    struct tuning_record written = {0};
    FUZZ_REQUIRE(tuned_take(launch(), __func__, &node, &key) == TG_OK);
    FUZZ_REQUIRE(tuning_record_open(&written, node, key, true) == TG_OK);
    buffer_append(&written.timings, bytes, size);
    tuning_record_save(&written);
    tuning_record_release(&written);
    FUZZ_REQUIRE(tuning_record_open(read, node, key, false) == TG_OK);
    tg_release(op_from_node(TG_OK, node));
}

bool fuzz_input(const char *bytes, size_t size)
{
    struct tuning_record record = {0};
    write_and_read(bytes, size, &record);
    tg_status status = TG_INVALID;
    if (record.has_best) {
        status = tg_sync(tg_choose(launch(), &record.best));
        FUZZ_REQUIRE(status == TG_OK || status == TG_INVALID || status == TG_COMPILE_ERROR);
        tuning_record_add(&record, &record.best);
        FUZZ_REQUIRE(tuning_record_find(&record, &record.best));
    }
    tuning_record_release(&record);
    return status == TG_OK;
}
