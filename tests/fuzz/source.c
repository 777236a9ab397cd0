// Kernel source: through the front end, the passes and a back end, short of an assembler. It may be
// refused at any stage, but only as the source's fault.
#include "fuzz/fuzz.h"
#include "lang/module.h"
#include "runtime/cache/digest.h"
#include "target/target.h"

#include <string.h>

enum { MOST_KERNELS = 3 };

static const struct route {
    const struct target *target;
    int architecture;
} routes[] = {{&cpu_target, 0},
              {&tileir_target, 80},
              {&tileir_target, 100},
              {&ptx_target, 80},
              {&ptx_target, 90}};

struct trial {
    const struct module *module;
    const struct kernel *kernel;
    const struct route *route;
    uint64_t dice; // from the source, so that an input always takes the same way
    struct image image;
};

static int roll(struct trial *trial, int sides)
{
    trial->dice = trial->dice * 6364136223846793005U + 1442695040888963407U;
    return (int)(trial->dice >> 33) % sides;
}

static void choose_generics(struct trial *trial, struct variant *variant)
{
    static const int32_t sizes[] = {16, 32, 64, 128, 16, 32, 64, 8, 1, 2, 3, 24, 0, -1, INT32_MAX};
    tg_dtype dtype = roll(trial, 2) ? TG_F16 : (tg_dtype)(1 + roll(trial, DTYPE_COUNT - 1));
    for (int k = 0; k < trial->kernel->generic_count; k++) {
        const struct generic *generic = &trial->kernel->generics[k];
        if (generic->has_default && roll(trial, 4))
            variant->data[k] = GENERIC_UNSET;
        else if (generic->kind == GENERIC_TYPE)
            variant->data[k] = dtype;
        else if (generic->kind == GENERIC_BOOL)
            variant->data[k] = roll(trial, 2);
        else
            variant->data[k] = sizes[roll(trial, COUNT_OF(sizes))];
    }
}

static void choose_layouts(struct trial *trial, struct variant *variant)
{
    static const uint8_t extents[] = {CLASS_BY_16, CLASS_BY_16, CLASS_POSITIVE, CLASS_EMPTY};
    uint8_t *classes = (uint8_t *)(variant->data + trial->kernel->generic_count);
    uint8_t extent = extents[roll(trial, COUNT_OF(extents))];
    for (int k = 0; k < trial->kernel->parameter_count; k++) {
        const struct parameter *parameter = &trial->kernel->parameters[k];
        uint8_t *own = classes + parameter->slot - SLOT_FIRST_PARAMETER;
        if (parameter->kind == PARAMETER_SCALAR)
            continue;
        own[0] = roll(trial, 4) ? CLASS_ALIGNED : CLASS_ANY;
        for (int axis = 0; axis < parameter->rank; axis++) {
            own[1 + 2 * axis] = extent;
            own[2 + 2 * axis] = axis == parameter->rank - 1 ? CLASS_UNIT : own[0];
        }
    }
}

static void translate(struct arena *arena, void *context)
{
    static const uint32_t flags[] = {0, 0, 0, IR_KEEP_CHECKS, IR_HUGE_GRID, VARIANT_UNOPTIMIZED};
    struct trial *trial = context;
    const struct target *target = trial->route->target;
    struct variant variant = {
        .flags = flags[roll(trial, COUNT_OF(flags))],
        .architecture = trial->route->architecture,
        .grid_rank = trial->kernel->needs_grid ? 3 : trial->kernel->grid_rank,
    };
    choose_generics(trial, &variant);
    choose_layouts(trial, &variant);
    struct toolchain toolchain = {0};
    FUZZ_REQUIRE((target->build ? target->open : target->open_for_emit)(variant.architecture,
                                                                        &toolchain) == TG_OK);
    struct ir_function *function = module_lower(arena, trial->module, trial->kernel, &variant);
    function = ir_prepare(function, &toolchain.traits, variant.flags & ~VARIANT_UNOPTIMIZED);
    FUZZ_REQUIRE(plan_launch_checks_are_valid(function->plan));
    if (target->build)
        target->build(&toolchain, function, &trial->image);
    else
        target->emit(&toolchain, function, &(struct buffer){.arena = arena});
}

static bool blames_source(tg_status status)
{
    return status == TG_OK || status == TG_COMPILE_ERROR || status == TG_INVALID;
}

static void try_kernel(const struct module *module, const struct kernel *kernel, uint64_t dice)
{
    for (int k = 0; k < COUNT_OF(routes); k++) {
        struct trial trial = {module, kernel, &routes[k], dice + (uint64_t)k, {0}};
        struct arena arena = {0};
        FUZZ_REQUIRE(blames_source(arena_try(&arena, translate, &trial)));
        image_release(&trial.image);
        arena_release(&arena);
    }
}

bool fuzz_input(const char *bytes, size_t size)
{
    static const char included[] = "auto twice(auto x) { return x + x; }\n";
    const struct module_file files[] = {{"fuzzed.h", bytes, size, 2, (const int[]){1, -1}},
                                        {"included.tile", included, sizeof included - 1, 0, NULL}};
    // A sealed module takes its includes from the list, so no input can name a file on the disk.
    struct module_options options = {
        .file_count = 2, .files = files, .sealed = memmem(bytes, size, "include", 7) != NULL};
    struct module *module;
    FUZZ_REQUIRE(blames_source(module_create(&options, &module)));
    if (!module)
        return false;
    for (int k = 0; k < module->kernel_count && k < MOST_KERNELS; k++)
        try_kernel(module, &module->kernels[k], digest_short(bytes, size));
    module_destroy(module);
    return true;
}
