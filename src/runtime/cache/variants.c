// Compares what two variants assume.
#include "runtime/cache/variants.h"

#include "ir/passes.h"

#include <inttypes.h>
#include <string.h>

enum slot_class slot_class_coarse(enum slot_class class)
{
    if (class == CLASS_ADDRESS_BY_4 || class == CLASS_ADDRESS_BY_8)
        return CLASS_ANY;
    return class == CLASS_STRIDE_BY_4 || class == CLASS_STRIDE_BY_8 ? CLASS_POSITIVE : class;
}

bool variant_coarsen(const struct kernel *kernel, struct variant *variant)
{
    uint8_t *classes = (uint8_t *)&variant->data[kernel->generic_count];
    bool was_fine = false;
    for (int i = 0; i < kernel->slot_count - SLOT_FIRST_PARAMETER; i++) {
        was_fine |= classes[i] != slot_class_coarse(classes[i]);
        classes[i] = (uint8_t)slot_class_coarse(classes[i]);
    }
    return was_fine;
}

static bool class_covers(enum slot_class general, enum slot_class exact)
{
    if (slot_class_alignment(general))
        return slot_class_alignment(exact) >= slot_class_alignment(general);
    return general == exact || general == CLASS_ANY ||
           (general == CLASS_POSITIVE && exact != CLASS_ANY && exact != CLASS_EMPTY) ||
           (general == CLASS_BY_8 && exact == CLASS_BY_16);
}

bool variant_covers(const struct kernel *kernel, const struct variant *general,
                    const struct variant *exact)
{
    size_t fixed = offsetof(struct variant, data) + (size_t)kernel->generic_count * sizeof(int64_t);
    if (memcmp(general, exact, fixed) != 0)
        return false;
    const uint8_t *assumed = (const uint8_t *)general + fixed;
    const uint8_t *known = (const uint8_t *)exact + fixed;
    for (int i = 0; i < kernel->slot_count - SLOT_FIRST_PARAMETER; i++)
        if (!class_covers(assumed[i], known[i]))
            return false;
    return true;
}

static const char *class_text(enum slot_class class)
{
    static const char *const texts[] = {
        [CLASS_ALIGNED] = "a multiple of 16 bytes",
        [CLASS_POSITIVE] = "positive",
        [CLASS_UNIT] = "1",
        [CLASS_EMPTY] = "0",
        [CLASS_BY_8] = "a multiple of 8, with a stride of 1",
        [CLASS_BY_16] = "a multiple of 16, with a stride of 1",
        [CLASS_MODERATE] = "positive, and neither tiny nor huge",
    };
    return texts[class];
}

static tg_status explain_slot(const struct kernel *kernel, int slot, enum slot_class assumed)
{
    const struct parameter *parameter = &kernel->parameters[kernel->parameter_count - 1];
    while (parameter->slot > slot)
        parameter--;
    int place = slot - parameter->slot;
    if (place == 0)
        return FAIL(TG_INVALID, "%s: its code assumes that the %s of '%s' is %s", kernel->name,
                    parameter->kind == PARAMETER_SCALAR ? "value" : "address", parameter->name,
                    class_text(assumed));
    return FAIL(TG_INVALID, "%s: its code assumes that the %s of '%s' on axis %d is %s",
                kernel->name, place % 2 != 0 ? "extent" : "stride", parameter->name,
                (place - 1) / 2, class_text(assumed));
}

static tg_status explain_generic(const struct kernel *kernel, int generic, int64_t assumed,
                                 int64_t given)
{
    const char *name = kernel->generics[generic].name;
    for (int i = 0; i < kernel->parameter_count; i++)
        for (int axis = 0; axis < kernel->parameters[i].rank; axis++)
            if (kernel->parameters[i].axes[axis].generic == generic)
                return FAIL(TG_INVALID,
                            "%s: its code has %s = %" PRId64 ", but '%s' gives %s = %" PRId64,
                            kernel->name, name, assumed, kernel->parameters[i].name, name, given);
    return FAIL(TG_INVALID, "%s: its code has another value of the generic '%s'", kernel->name,
                name);
}

tg_status variant_explain_uncovered(const struct kernel *kernel, const struct variant *general,
                                    const struct variant *exact)
{
    for (int i = 0; i < kernel->generic_count; i++)
        if (general->data[i] != exact->data[i])
            return explain_generic(kernel, i, general->data[i], exact->data[i]);
    const uint8_t *assumed = (const uint8_t *)&general->data[kernel->generic_count];
    const uint8_t *known = (const uint8_t *)&exact->data[kernel->generic_count];
    for (int i = 0; i < kernel->slot_count - SLOT_FIRST_PARAMETER; i++)
        if (!class_covers(assumed[i], known[i]))
            return explain_slot(kernel, SLOT_FIRST_PARAMETER + i, assumed[i]);
    return FAIL(TG_INVALID, "%s: %s", kernel->name,
                exact->flags & ~general->flags & IR_HUGE_GRID
                    ? "its code cannot run so large a grid"
                    : "its code leaves to the launch a check that these arguments make too long");
}
