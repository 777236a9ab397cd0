// `tegula doctor`: tries each device and back end, and reports what it finds.
//
// It fails only if the default device, which programs get, cannot run a kernel.
#include "command.h"
#include "runtime/cache/backend.h"
#include "target/ptx/emit.h"

#include <limits.h>
#include <stdlib.h>

enum { ARCHITECTURE_WITHOUT_GPU = 90, MEBIBYTE = 1 << 20 };

// Later lines of a finding stay under its first.
static void report(const char *topic, const char *verdict, const char *finding)
{
    printf("%-10s%s", topic, verdict);
    for (const char *c = finding; *c; c++)
        printf(*c == '\n' ? "%c          " : "%c", *c);
    putchar('\n');
}

// Gives the architecture that the assembler has to serve.
static int report_gpus(struct arena *arena)
{
    int count = 0, architecture = ARCHITECTURE_WITHOUT_GPU;
    if (tg_device_cuda_count(&count) != TG_OK) {
        report("GPU", "unusable: ", tg_error());
        return architecture;
    }
    if (count == 0)
        report("GPU", "none; ", "using one takes an NVIDIA GPU from sm_80 on, and its driver");
    for (int i = 0; i < count; i++) {
        const char *topic = arena_format(arena, "GPU %d", i);
        tg_device_info gpu;
        if (tg_device_describe(tg_device_cuda(i), &gpu) != TG_OK) {
            report(topic, "unusable: ", tg_error());
            continue;
        }
        report(topic, "",
               arena_format(arena, "%s, sm_%d, %d multiprocessors, %zu MiB, driver for CUDA %d.%d",
                            gpu.name, gpu.architecture, gpu.processors, gpu.memory_bytes / MEBIBYTE,
                            gpu.driver_version / 1000, gpu.driver_version % 1000 / 10));
        if (i == 0)
            architecture = gpu.architecture;
    }
    return architecture;
}

static void report_cpu(struct arena *arena)
{
    tg_device_info cpu;
    struct toolchain toolchain = {0};
    if (tg_device_describe(tg_device_cpu(0), &cpu) != TG_OK ||
        cpu_target.open(0, &toolchain) != TG_OK)
        report("cpu", "unusable: ", tg_error());
    else
        report("cpu", "works: ", arena_format(arena, "%s, %d threads", cpu.name, cpu.processors));
}

static void report_ptx(struct arena *arena, int architecture)
{
    struct toolchain toolchain;
    if (backend_open(&ptx_target, architecture, &toolchain) != TG_OK)
        report("ptx", "unusable: ", tg_error());
    else
        report("ptx", "",
               arena_format(arena, "compiles for sm_%d with %s, from %s's PTX", architecture,
                            toolchain.program[0] ? toolchain.program : "the driver",
                            gpu_architecture_of_format(toolchain.format_version)->name));
}

static void report_tileir(struct arena *arena, int architecture)
{
    struct toolchain toolchain = {0};
    if (tileir_target.open(architecture, &toolchain) != TG_OK)
        report("tileir", "unusable: ", tg_error());
    else
        report("tileir", "",
               arena_format(arena, "compiles for sm_%d with %s, bytecode %d.%d", architecture,
                            toolchain.program, toolchain.format_version / 100,
                            toolchain.format_version % 100));
}

static tg_status try_a_kernel(void)
{
    enum { COUNT = 100 };
    static const char source[] = "kernel void count(mut int y[N] at [i : 64])\n"
                                 "{ y[i : 64] = i + iota<64>(); }\n";
    int32_t result[COUNT];
    tg_module module = tg_module_compile(source, NULL);
    tg_kernel kernel = tg_module_kernel(module, "count");
    tg_tensor y = tg_zeros(TG_I32, TG_SHAPE(COUNT));
    tg_argument argument = tg_pieces_argument(tg_mut(y));
    tg_status status =
        tg_sync(tg_then(tg_launch(kernel, &argument, 1), tg_read(y, result, sizeof result)));
    tg_release(y);
    tg_release(kernel);
    tg_release(module);
    for (int i = 0; status == TG_OK && i < COUNT; i++)
        if (result[i] != i)
            return FAIL(TG_INTERNAL_ERROR, "a test kernel gave %d for %d", result[i], i);
    return status;
}

void subcommand_doctor(struct command *command)
{
    struct arena *arena = command->arena;
    command_refuse_rest(command);
    report("tegula", "", TG_VERSION);
    int architecture = report_gpus(arena);
    report_cpu(arena);
    report_ptx(arena, architecture);
    report_tileir(arena, architecture);
    char folder[PATH_MAX];
    if (tg_cache_folder(folder, sizeof folder) == TG_OK)
        report("cache", "", folder);
    else
        report("cache", "none: ", tg_error());

    const char *backend;
    command_require(command, tg_device_backend(tg_device_default(), &backend));
    command_require(command, try_a_kernel());
    report("default", backend, ", which ran a test kernel");
}
