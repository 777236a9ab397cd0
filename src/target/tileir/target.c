// The tileir back end: what each GPU and assembler can take, and the way from IR to a cubin.
#include "target/tileir/lower.h"

enum { OLDEST_ARCHITECTURE = 80 };

static struct ir_traits traits_of(int architecture, int version)
{
    struct ir_traits traits = {
        .likes_persistence = true,
        .dtypes = DTYPES_BOOL | DTYPES_NUMBER | DTYPE_BIT(TG_F16) | DTYPE_BIT(TG_BF16) |
                  DTYPE_BIT(TG_TF32),
    };
    if (architecture >= (version >= FORMAT_13_5 ? 89 : 90))
        traits.dtypes |= DTYPE_BIT(TG_F8E4M3) | DTYPE_BIT(TG_F8E5M2);
    if (architecture >= 100 && version >= FORMAT_13_3) {
        traits.dtypes |= DTYPE_BIT(TG_F8E8M0) | DTYPE_BIT(TG_F4E2M1);
        traits.scaled_mma = true;
    }
    return traits;
}

static tg_status open_for_emit(int architecture, struct toolchain *toolchain)
{
    if (architecture < OLDEST_ARCHITECTURE)
        return FAIL(TG_UNAVAILABLE,
                    "Tile IR needs a GPU of sm_%d or later, not sm_%d: set TEGULA_BACKEND=cpu to "
                    "run without it",
                    OLDEST_ARCHITECTURE, architecture);
    *toolchain = (struct toolchain){
        .target = &tileir_target,
        .architecture = architecture,
        .traits = traits_of(architecture, FORMAT_NEWEST),
        .format_version = FORMAT_NEWEST,
    };
    return TG_OK;
}

static tg_status open_with_assembler(int architecture, struct toolchain *toolchain)
{
    TRY(open_for_emit(architecture, toolchain));
    TRY(tileiras_find(toolchain));
    toolchain->traits = traits_of(architecture, toolchain->format_version);
    return TG_OK;
}

static tg_status assemble(const struct toolchain *toolchain, const struct buffer *code,
                          struct image *image)
{
    // The driver takes a tile kernel's true block size, shared memory and cluster from its cubin.
    *image = (struct image){.threads = 1};
    return tileiras_run(toolchain, code, &image->cubin);
}

const struct target tileir_target = {
    .name = "tileir",
    .open = open_with_assembler,
    .open_for_emit = open_for_emit,
    .emit = tileir_emit,
    .assemble = assemble,
};
