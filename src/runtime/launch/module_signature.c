// Describes kernels' signatures to bindings.
#include "runtime/launch/module.h"

static tg_status check_request(const struct kernel *kernel, const char *what, int index, int count,
                               const void *info)
{
    if (!info)
        return FAIL(TG_INVALID, "the description of '%s' has nowhere to go", kernel->name);
    if (index < 0 || index >= count)
        return FAIL(TG_INVALID, "there is no %s %d in %s", what, index, kernel->signature);
    return TG_OK;
}

tg_status tg_kernel_describe(tg_kernel kernel, tg_kernel_info *info)
{
    struct loaded_kernel *loaded;
    TRY(module_get_kernel(kernel, &loaded));
    const struct kernel *found = loaded->kernel;
    tg_status status = check_request(found, "kernel", 0, 1, info);
    if (status == TG_OK)
        *info = (tg_kernel_info){.name = found->name,
                                 .signature = found->signature,
                                 .parameter_count = found->declared_count,
                                 .generic_count = found->generic_count,
                                 .is_unsafe = found->is_unsafe,
                                 .needs_grid = found->needs_grid,
                                 .uses_variables = found->parameter_count > found->declared_count};
    object_release(&loaded->owner->object);
    return status;
}

static tg_parameter_info describe_parameter(const struct parameter *parameter)
{
    static const tg_parameter_kind kinds[] = {
        [PARAMETER_SCALAR] = TG_PARAMETER_SCALAR,
        [PARAMETER_CONST] = TG_PARAMETER_CONST,
        [PARAMETER_MUT] = TG_PARAMETER_MUT,
        [PARAMETER_ATOMIC] = TG_PARAMETER_ATOMIC,
        [PARAMETER_CONST_POINTER] = TG_PARAMETER_CONST_POINTER,
        [PARAMETER_POINTER] = TG_PARAMETER_POINTER,
    };
    tg_parameter_info info = {.name = parameter->name,
                              .kind = kinds[parameter->kind],
                              .dtype = parameter->dtype,
                              .generic = parameter->generic,
                              .rank = parameter_is_pointer(parameter) ? 0 : parameter->rank};
    for (int axis = 0; axis < info.rank; axis++)
        info.extents[axis] = parameter->axes[axis].text;
    return info;
}

tg_status tg_kernel_parameter(tg_kernel kernel, int index, tg_parameter_info *info)
{
    struct loaded_kernel *loaded;
    TRY(module_get_kernel(kernel, &loaded));
    const struct kernel *found = loaded->kernel;
    tg_status status = check_request(found, "parameter", index, found->declared_count, info);
    if (status == TG_OK)
        *info = describe_parameter(&found->parameters[index]);
    object_release(&loaded->owner->object);
    return status;
}

tg_status tg_kernel_generic(tg_kernel kernel, int index, tg_generic_info *info)
{
    static const tg_generic_kind kinds[] = {
        [GENERIC_TYPE] = TG_GENERIC_TYPE,
        [GENERIC_INT] = TG_GENERIC_INT,
        [GENERIC_BOOL] = TG_GENERIC_BOOL,
    };
    struct loaded_kernel *loaded;
    TRY(module_get_kernel(kernel, &loaded));
    const struct kernel *found = loaded->kernel;
    tg_status status = check_request(found, "generic", index, found->generic_count, info);
    if (status == TG_OK) {
        const struct generic *generic = &found->generics[index];
        *info = (tg_generic_info){.name = generic->name,
                                  .kind = kinds[generic->kind],
                                  .has_default = generic->has_default};
    }
    object_release(&loaded->owner->object);
    return status;
}
