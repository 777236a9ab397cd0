// The tileir back end: what each GPU and assembler can take, and the way from IR to a cubin.
#include "target/assembler.h"
#include "target/tileir/lower.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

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

static tg_status examine(struct toolchain *toolchain, int version);

static const struct assembler tileiras = {
    .name = "tileiras",
    .description = "NVIDIA's Tile IR assembler",
    .variable = "TEGULA_TILEIRAS",
    .install_remedy = "run `tegula-install-tileiras`, or install CUDA 13.3 or later, or set "
                      "TEGULA_TILEIRAS to the path of such a tileiras",
    .failure_remedy =
        "check that the ptxas and libnvvm of its version are beside it; if so, try "
        "the hint stages(1) or other tile sizes, or set TEGULA_TILEIRAS to a newer one",
    .oldest_version = FORMAT_OLDEST,
    .examine = examine,
};

// Its help lists the GPUs that it knows, as `=sm_90 - SM 90`.
static tg_status examine(struct toolchain *toolchain, int version)
{
    toolchain->format_version = version < FORMAT_NEWEST ? version : FORMAT_NEWEST;
    toolchain->traits = traits_of(toolchain->architecture, toolchain->format_version);
    struct process_result result;
    TRY(assembler_ask(&tileiras, toolchain, "--help", &result));
    for (const char *name = result.output; (name = strstr(name, "sm_")); name++)
        if (strtol(name + strlen("sm_"), NULL, 10) == toolchain->architecture)
            return TG_OK;
    return FAIL(TG_UNAVAILABLE, "%s at %s is too old for this GPU, as it has no sm_%d: %s",
                toolchain->identity, toolchain->program, toolchain->architecture,
                tileiras.install_remedy);
}

static tg_status open_with_assembler(int architecture, struct toolchain *toolchain)
{
    TRY(open_for_emit(architecture, toolchain));
    return assembler_find(&tileiras, toolchain);
}

static tg_status assemble(const struct toolchain *toolchain, const struct buffer *code,
                          struct image *image)
{
    // The driver takes a tile kernel's true block size, shared memory and cluster from its cubin.
    *image = (struct image){.threads = 1};
    char gpu[32];
    snprintf(gpu, sizeof gpu, "--gpu-name=sm_%d", toolchain->architecture);
    struct process_result result;
    return assembler_run(&tileiras, toolchain, (const char *[]){gpu, "-O3", "--lineinfo", NULL},
                         code, &image->cubin, &result);
}

const struct target tileir_target = {
    .name = "tileir",
    .open = open_with_assembler,
    .open_for_emit = open_for_emit,
    .emit = tileir_emit,
    .assemble = assemble,
};
