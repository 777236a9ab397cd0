// The ptx back end: which PTX a GPU gets. The driver takes that text, so an assembler is optional.
#include "target/ptx/emit.h"
#include "target/ptx/ptxas.h"

#include <stdio.h>
#include <stdlib.h>

enum { OLDEST_ARCHITECTURE = 80, OLDEST_PTXAS = 1200 };

static const struct assembler ptxas = {
    .name = "ptxas",
    .description = "NVIDIA's PTX assembler",
    .variable = "TEGULA_PTXAS",
    .install_remedy = "run `tegula-install-tileiras`, which brings one, or install CUDA 12 or "
                      "later, or set TEGULA_PTXAS to the path of such a ptxas",
    .failure_remedy = "try other tile sizes, or set TEGULA_PTXAS to a newer one",
    .oldest_version = OLDEST_PTXAS,
};

tg_status ptx_open(int architecture, int cuda, struct toolchain *toolchain)
{
    if (architecture < OLDEST_ARCHITECTURE)
        return FAIL(TG_UNAVAILABLE,
                    "Tegula needs a GPU of sm_%d or later, not sm_%d: set TEGULA_BACKEND=cpu to "
                    "run without it",
                    OLDEST_ARCHITECTURE, architecture);
    const char *name = getenv("TEGULA_PTX_TARGET");
    const struct gpu_architecture *chosen =
        gpu_architecture_for(architecture, cuda, name && *name ? name : NULL);
    if (!chosen)
        return FAIL(TG_INVALID,
                    "TEGULA_PTX_TARGET is '%s'; it may only be sm_80, sm_89, sm_90 or sm_90a, and "
                    "one that sm_%d and its driver can run",
                    name, architecture);
    *toolchain = (struct toolchain){
        .target = &ptx_target,
        .architecture = architecture,
        .traits = ptx_traits(chosen),
        .format_version = chosen->format,
    };
    snprintf(toolchain->identity, sizeof toolchain->identity, "PTX for %s, format %d", chosen->name,
             chosen->format);
    return TG_OK;
}

static tg_status open_for_emit(int architecture, struct toolchain *toolchain)
{
    return ptx_open(architecture, 0, toolchain);
}

static tg_status open_with_assembler(int architecture, struct toolchain *toolchain)
{
    TRY(open_for_emit(architecture, toolchain));
    return assembler_find(&ptxas, toolchain);
}

tg_status ptxas_run(const struct toolchain *toolchain, const struct buffer *code,
                    struct buffer *cubin, struct process_result *said)
{
    char gpu[32];
    snprintf(gpu, sizeof gpu, "--gpu-name=sm_%d%s", toolchain->architecture,
             gpu_architecture_of_format(toolchain->format_version)->has_wgmma ? "a" : "");
    const char *options[] = {gpu, "--generate-line-info", "--verbose", NULL};
    return assembler_run(&ptxas, toolchain, options, code, cubin, said);
}

static tg_status assemble(const struct toolchain *toolchain, const struct buffer *code,
                          struct image *image)
{
    *image = (struct image){0};
    struct process_result said;
    return ptxas_run(toolchain, code, &image->cubin, &said);
}

const struct target ptx_target = {
    .name = "ptx",
    .open = open_with_assembler,
    .open_for_emit = open_for_emit,
    .emit = ptx_emit,
    .assemble = assemble,
};
