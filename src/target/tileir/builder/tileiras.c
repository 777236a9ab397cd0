#include "target/tileir/builder/tileiras.h"

#include "target/assembler.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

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
    struct process_result result;
    TRY(assembler_ask(&tileiras, toolchain, "--help", &result));
    for (const char *name = result.output; (name = strstr(name, "sm_")); name++)
        if (strtol(name + strlen("sm_"), NULL, 10) == toolchain->architecture)
            return TG_OK;
    return FAIL(TG_UNAVAILABLE, "%s at %s is too old for this GPU, as it has no sm_%d: %s",
                toolchain->identity, toolchain->program, toolchain->architecture,
                tileiras.install_remedy);
}

tg_status tileiras_find(struct toolchain *toolchain)
{
    return assembler_find(&tileiras, toolchain);
}

tg_status tileiras_run(const struct toolchain *toolchain, const struct buffer *code,
                       struct buffer *cubin)
{
    char gpu[32];
    snprintf(gpu, sizeof gpu, "--gpu-name=sm_%d", toolchain->architecture);
    struct process_result result;
    return assembler_run(&tileiras, toolchain, (const char *[]){gpu, "-O3", "--lineinfo", NULL},
                         code, cubin, &result);
}
