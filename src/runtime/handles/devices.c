// Opens each device once, and chooses the default one.
#include "runtime/handles/devices.h"

#include "base/memory.h"
#include "runtime/handles/backend_names.h"
#include "runtime/handles/state.h"
#include "runtime/handles/stream.h"

#include <pthread.h>
#include <tegula/interop.h>

_Static_assert((int)MAX_SLOTS <= (int)DEVICE_MAX_SLOTS, "a device must take any frame");

struct device_name {
    bool is_cuda;
    int index;
    void *context; // in place of the index, for a context of the caller's
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct device *devices[MAX_DEVICES];
static atomic_int device_count;
static _Thread_local struct device *chosen;

static bool is_named(const struct device *device, struct device_name name)
{
    if (name.context || device->state->is_adopted)
        return device->info.context == name.context;
    return device->info.is_cuda == name.is_cuda && device->info.index == name.index;
}

static void free_state(struct object *state)
{
    memory_free(state);
}

static tg_status open_named(struct device_name name, struct device **device)
{
    if (name.context)
        return cuda_device_adopt(name.context, device);
    return name.is_cuda ? cuda_device_open(name.index, device)
                        : cpu_device_open(name.index, device);
}

// The device is opened last, as it cannot be closed.
static tg_status add_device(struct device_name name, struct device **device)
{
    if (device_count == MAX_DEVICES)
        return FAIL(TG_UNAVAILABLE, "no more than %d devices can be open", MAX_DEVICES);
    struct device_state *state = memory_allocate(sizeof *state);
    if (!state)
        return FAIL_OUT_OF_MEMORY();
    object_init(&state->object, free_state);
    uint64_t id = handle_create(HANDLE_DEVICE, &state->object);
    TRY(tg_handle_check(id));
    tg_status status = open_named(name, device);
    if (status != TG_OK) {
        struct object *object;
        handle_take(id, HANDLE_DEVICE, &object);
        object_release(object);
        return status;
    }
    state->device = *device;
    state->number = device_count;
    state->is_adopted = name.context != NULL;
    (*device)->state = state;
    (*device)->id = id;
    devices[device_count] = *device;
    device_count++;
    return TG_OK;
}

static tg_status find_device(struct device_name name, struct device **device)
{
    *device = NULL;
    pthread_mutex_lock(&lock);
    for (int i = 0; i < device_count && !*device; i++)
        if (is_named(devices[i], name))
            *device = devices[i];
    tg_status status = *device ? device_check(*device) : add_device(name, device);
    pthread_mutex_unlock(&lock);
    return status;
}

static tg_status find_default(struct device **device)
{
    const struct target *forced;
    TRY(backend_forced(&forced));
    if (!forced) {
        int gpus = 0;
        TRY(cuda_device_count(&gpus));
        return find_device((struct device_name){.is_cuda = gpus > 0}, device);
    }
    tg_status status = find_device((struct device_name){.is_cuda = forced != &cpu_target}, device);
    if (status != TG_OK)
        status_set("the %s back end cannot run: %s", forced->name, tg_error());
    return status;
}

int devices_count(void)
{
    return device_count;
}

struct device *device_numbered(int number)
{
    return devices[number];
}

void devices_hold(void)
{
    pthread_mutex_lock(&lock);
}

void devices_release(void)
{
    pthread_mutex_unlock(&lock);
}

int devices_driver_version(void)
{
    int version = 0;
    pthread_mutex_lock(&lock);
    for (int i = 0; i < device_count; i++)
        if (devices[i]->info.is_cuda)
            version = devices[i]->info.driver_version;
    pthread_mutex_unlock(&lock);
    return version;
}

static tg_device device_handle(tg_status status, struct device *const *device)
{
    return (tg_device){status == TG_OK ? (*device)->id : handle_failure(status)};
}

tg_status device_get(tg_device handle, struct device **device)
{
    struct object *object;
    TRY(handle_get(handle.id, HANDLE_DEVICE, &object));
    *device = ((struct device_state *)object)->device;
    object_release(object);
    return TG_OK;
}

tg_status device_current(struct device **device)
{
    *device = chosen;
    return chosen ? TG_OK : find_default(device);
}

int device_number(const struct device *device)
{
    return device->state->number;
}

tg_device tg_device_default(void)
{
    struct device *device;
    return device_handle(find_default(&device), &device);
}

tg_device tg_device_current(void)
{
    struct device *device;
    return device_handle(device_current(&device), &device);
}

tg_device tg_device_cpu(int index)
{
    if (index < 0 || index >= TG_MAX_CPU_DEVICES)
        return (tg_device){
            handle_failure(FAIL(TG_INVALID, "there is no CPU device %d: they are 0 to %d", index,
                                TG_MAX_CPU_DEVICES - 1))};
    struct device *device;
    return device_handle(find_device((struct device_name){.index = index}, &device), &device);
}

tg_device tg_device_cuda(int index)
{
    struct device *device;
    return device_handle(find_device((struct device_name){true, index, NULL}, &device), &device);
}

static tg_status find_context(void *context, struct device **device)
{
    if (!context)
        return FAIL(TG_INVALID, "tg_device_borrow: the context is NULL");
    int index = -1;
    TRY(cuda_primary_index(context, &index));
    return find_device((struct device_name){true, index, index < 0 ? context : NULL}, device);
}

tg_device tg_device_borrow(void *cuda_context)
{
    struct device *device;
    return device_handle(find_context(cuda_context, &device), &device);
}

tg_status tg_device_cuda_count(int *count)
{
    if (!count)
        return FAIL(TG_INVALID, "tg_device_cuda_count: 'count' is NULL");
    return cuda_device_count(count);
}

tg_status tg_device_use(tg_device device)
{
    return device_get(device, &chosen);
}

tg_status tg_device_describe(tg_device device, tg_device_info *info)
{
    struct device *found;
    TRY(device_get(device, &found));
    if (!info)
        return FAIL(TG_INVALID, "tg_device_describe: 'info' is NULL");
    *info = found->info;
    return TG_OK;
}

tg_status code_load(struct device *device, const struct image *image, const char *name,
                    const struct plan *plan, int frame_size, struct device_code **code)
{
    struct device_code *loaded =
        memory_allocate(sizeof *loaded + (size_t)plan->slot_count * sizeof loaded->slots[0]);
    if (!loaded)
        return FAIL_OUT_OF_MEMORY();
    loaded->device = device;
    loaded->frame_size = frame_size;
    loaded->launch = plan->launch;
    loaded->map_count = plan->map_count;
    loaded->maps = plan->maps;
    loaded->slot_count = plan->slot_count;
    for (int i = 0; i < plan->slot_count; i++)
        loaded->slots[i] = plan->slots[i].slot;
    tg_status status = device->class->load(loaded, image, name);
    if (status == TG_OK)
        *code = loaded;
    else
        memory_free(loaded);
    return status;
}

void code_unload(struct device_code *code)
{
    if (!code)
        return;
    if (code->device->info.is_cuda)      // its launches need not have kept their nodes
        (void)device_wait(code->device); // after a failure, too, nothing is running
    code->device->class->unload(code);
    memory_free(code);
}
