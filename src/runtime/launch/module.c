// Makes modules, and finds their kernels and variables.
#include "runtime/launch/module.h"

#include "base/fork.h"
#include "base/memory.h"
#include "runtime/cache/kernel_cache.h"
#include "runtime/handles/leaks.h"
#include "runtime/launch/launch.h"
#include "runtime/launch/launch_cache.h"
#include "runtime/trace/stages.h"

#include <stdlib.h>
#include <string.h>
#include <tegula/embedded.h>

struct kernel_reference {
    struct object object;
    struct loaded_kernel *kernel; // holds a reference to its owner
};

static pthread_mutex_t opening = PTHREAD_MUTEX_INITIALIZER; // of a module that lasts

static void destroy_module(struct object *object)
{
    struct loaded_module *loaded = (struct loaded_module *)object;
    for (int i = 0; i < loaded->module->kernel_count; i++) {
        launch_cache_release(&loaded->kernels[i]);
        kernel_cache_release(&loaded->kernels[i]);
    }
    for (int i = 0; loaded->variables && i < loaded->module->variable_count * MAX_DEVICES; i++)
        tensor_release(loaded->variables[i]);
    memory_free((void *)loaded->variables);
    buffer_release(&loaded->precompiled);
    module_destroy(loaded->module);
    memory_free(loaded);
}

// Precompiled kernels are found by this, so its recipe is part of their format.
static struct digest digest_source(const struct module *module)
{
    struct digest digest = digest_add_number((struct digest){0}, module->file_count);
    for (int i = 0; i < module->file_count; i++) {
        const struct module_file *file = &module->files[i];
        digest = digest_add(digest, file->text, file->size);
        digest = digest_add(digest, file->includes, (size_t)file->include_count * sizeof(int));
    }
    for (int i = 0; i < module->define_count; i++)
        digest = digest_add_text(digest, module->defines[i]);
    return digest;
}

static struct loaded_module *wrap(struct module *module)
{
    struct loaded_module *loaded =
        memory_allocate(sizeof *loaded + (size_t)module->kernel_count * sizeof loaded->kernels[0]);
    if (!loaded) {
        module_destroy(module);
        return NULL;
    }
    object_init(&loaded->object, destroy_module);
    loaded->module = module;
    loaded->digest = digest_source(module);
    loaded->sanitize = sanitizer_is_wanted();
    for (int i = 0; i < module->kernel_count; i++) {
        loaded->kernels[i].owner = loaded;
        loaded->kernels[i].kernel = &module->kernels[i];
        loaded->kernels[i].key_size = variant_size(&module->kernels[i]);
    }
    return loaded;
}

static tg_status open_module(const struct module_options *options, const void *precompiled,
                             size_t precompiled_size, struct loaded_module **result)
{
    struct module *module;
    struct stages stages;
    stages_begin(&stages, "check", options->files[0].name ? options->files[0].name : "");
    tg_status status = module_create(options, &module);
    stages_end(&stages);
    TRY(status);
    struct loaded_module *loaded = wrap(module);
    if (!loaded)
        return FAIL_OUT_OF_MEMORY();
    if (precompiled)
        buffer_append(&loaded->precompiled, precompiled, precompiled_size);
    size_t places = (size_t)module->variable_count * MAX_DEVICES;
    if (places > 0)
        loaded->variables = memory_allocate(places * sizeof *loaded->variables);
    if (loaded->precompiled.failed || (places > 0 && !loaded->variables)) {
        destroy_module(&loaded->object);
        return FAIL_OUT_OF_MEMORY();
    }
    *result = loaded;
    return TG_OK;
}

static bool are_texts(const char *const *texts, int count)
{
    for (int i = 0; i < count; i++)
        if (!texts || !texts[i])
            return false;
    return count >= 0;
}

static tg_module module_from_file(struct module_file file, const tg_module_options *given)
{
    static const tg_module_options none;
    given = given ? given : &none;
    if (!are_texts(given->defines, given->define_count) ||
        !are_texts(given->folders, given->folder_count))
        return (tg_module){handle_failure(
            FAIL(TG_INVALID, "a module's defines and folders must be as many as their counts"))};
    struct module_options options = {.file_count = 1,
                                     .files = &file,
                                     .folder_count = given->folder_count,
                                     .folders = given->folders,
                                     .define_count = given->define_count,
                                     .defines = given->defines,
                                     .no_unsafe = given->no_unsafe};
    struct loaded_module *loaded = NULL;
    tg_status status = open_module(&options, given->precompiled, given->precompiled_size, &loaded);
    return (tg_module){status == TG_OK ? handle_create(HANDLE_MODULE, &loaded->object)
                                       : handle_failure(status)};
}

tg_module tg_module_compile(const char *source, const tg_module_options *options)
{
    if (!source)
        return (tg_module){handle_failure(FAIL(TG_INVALID, "a module's source is NULL"))};
    const char *name = options && options->name ? options->name : "<source>";
    return module_from_file(
        (struct module_file){.name = name, .text = source, .size = strlen(source)}, options);
}

tg_module tg_module_load(const char *path, const tg_module_options *options)
{
    if (!path)
        return (tg_module){handle_failure(FAIL(TG_INVALID, "a module's path is NULL"))};
    return module_from_file((struct module_file){.name = path}, options);
}

tg_status module_open_once(void **state, const struct module_options *options,
                           const void *precompiled, size_t precompiled_size, bool is_builtin,
                           struct loaded_module **module)
{
    tg_status status = TG_OK;
    pthread_mutex_lock(&opening);
    *module = module_remembered(state);
    if (!*module) {
        status = open_module(options, precompiled, precompiled_size, module);
        if (status == TG_OK) {
            (*module)->is_lasting = true;
            (*module)->is_builtin = is_builtin;
            (*module)->sanitize &= !is_builtin;
            __atomic_store_n(state, *module, __ATOMIC_RELEASE);
        }
    }
    pthread_mutex_unlock(&opening);
    return status;
}

static tg_status open_embedded(const tg_embedded_module *embedded, struct loaded_module **module)
{
    if (embedded && embedded->version != TG_EMBEDDED_VERSION)
        return FAIL(TG_INVALID,
                    "these launchers have version %d, and the library takes up to %d; "
                    "run this library's `tegula gen` again",
                    embedded->version, TG_EMBEDDED_VERSION);
    if (!embedded || !embedded->state || !embedded->files || embedded->file_count < 1)
        return FAIL(TG_INVALID, "an embedded module needs its files and its state");
    *module = module_remembered(embedded->state);
    if (*module)
        return TG_OK;
    struct module_file *files = memory_allocate((size_t)embedded->file_count * sizeof *files);
    if (!files)
        return FAIL_OUT_OF_MEMORY();
    for (int i = 0; i < embedded->file_count; i++) {
        const tg_embedded_file *file = &embedded->files[i];
        files[i] = (struct module_file){file->name, file->text, file->size, file->include_count,
                                        file->includes};
    }
    struct module_options options = {.file_count = embedded->file_count,
                                     .files = files,
                                     .sealed = true,
                                     .define_count = embedded->define_count,
                                     .defines = embedded->defines};
    tg_status status = module_open_once(embedded->state, &options, embedded->precompiled,
                                        embedded->precompiled_size, false, module);
    memory_free(files);
    return status;
}

static tg_status check_kernel_index(const struct loaded_module *loaded, int index)
{
    if (index < 0 || index >= loaded->module->kernel_count)
        return FAIL(TG_INVALID, "there is no kernel %d in '%s', which has %d", index,
                    loaded->module->files[0].name, loaded->module->kernel_count);
    return TG_OK;
}

__attribute__((noinline)) static tg_op open_and_launch(const tg_embedded_module *module, int kernel,
                                                       const tg_argument *arguments, int count)
{
    struct loaded_module *loaded = NULL;
    tg_status status = open_embedded(module, &loaded);
    if (status == TG_OK)
        status = check_kernel_index(loaded, kernel);
    if (status != TG_OK)
        return (tg_op){handle_failure(status)};
    return launch_create(&loaded->kernels[kernel], arguments, count, NULL);
}

HOT tg_op tg_embedded_launch(const tg_embedded_module *module, int kernel,
                             const tg_argument *arguments, int count)
{
    bool is_whole = module && module->version == TG_EMBEDDED_VERSION && module->state;
    struct loaded_module *loaded = is_whole ? module_remembered(module->state) : NULL;
    if (loaded && kernel >= 0 && kernel < loaded->module->kernel_count)
        return launch_create(&loaded->kernels[kernel], arguments, count, NULL);
    return open_and_launch(module, kernel, arguments, count);
}

tg_module tg_embedded_open(const tg_embedded_module *module)
{
    struct loaded_module *loaded = NULL;
    tg_status status = open_embedded(module, &loaded);
    if (status != TG_OK)
        return (tg_module){handle_failure(status)};
    object_retain(&loaded->object);
    return (tg_module){handle_create(HANDLE_MODULE, &loaded->object)};
}

static tg_status get_module(tg_module handle, struct loaded_module **loaded)
{
    struct object *object = NULL;
    tg_status status = handle_get(handle.id, HANDLE_MODULE, &object);
    *loaded = (struct loaded_module *)object;
    return status;
}

static void destroy_kernel_reference(struct object *object)
{
    object_release(&((struct kernel_reference *)object)->kernel->owner->object);
    memory_free(object);
}

// Takes over the reference to `loaded`, which is NULL only with a failure.
static tg_kernel kernel_handle(tg_status status, struct loaded_module *loaded, int index)
{
    struct kernel_reference *reference =
        status == TG_OK ? memory_allocate(sizeof *reference) : NULL;
    if (!reference) {
        tg_kernel failed = {handle_failure(status == TG_OK ? FAIL_OUT_OF_MEMORY() : status)};
        object_release((struct object *)loaded);
        return failed;
    }
    object_init(&reference->object, destroy_kernel_reference);
    reference->kernel = &loaded->kernels[index];
    return (tg_kernel){handle_create(HANDLE_KERNEL, &reference->object)};
}

static tg_status find_kernel(const struct module *module, const char *name, int *index)
{
    const struct kernel *kernel = name ? module_find_kernel(module, name) : NULL;
    if (kernel) {
        *index = (int)(kernel - module->kernels);
        return TG_OK;
    }
    status_set("there is no kernel '%s' in '%s'", name ? name : "", module->files[0].name);
    for (int i = 0; i < module->kernel_count && i < 32; i++)
        status_set("%s%s %s", tg_error(), i == 0 ? "; it has" : ",", module->kernels[i].name);
    return TG_INVALID;
}

tg_kernel tg_module_kernel(tg_module module, const char *name)
{
    struct loaded_module *loaded;
    int index = 0;
    tg_status status = get_module(module, &loaded);
    if (status == TG_OK)
        status = find_kernel(loaded->module, name, &index);
    return kernel_handle(status, loaded, index);
}

tg_kernel tg_module_kernel_at(tg_module module, int index)
{
    struct loaded_module *loaded;
    tg_status status = get_module(module, &loaded);
    if (status == TG_OK)
        status = check_kernel_index(loaded, index);
    return kernel_handle(status, loaded, index);
}

int tg_module_kernel_count(tg_module module)
{
    struct loaded_module *loaded;
    if (get_module(module, &loaded) != TG_OK)
        return 0;
    int count = loaded->module->kernel_count;
    object_release(&loaded->object);
    return count;
}

tg_status module_get_kernel(tg_kernel handle, struct loaded_kernel **kernel)
{
    struct object *object;
    TRY(handle_get(handle.id, HANDLE_KERNEL, &object));
    *kernel = ((struct kernel_reference *)object)->kernel;
    object_retain(&(*kernel)->owner->object);
    object_release(object);
    return TG_OK;
}

// The first value goes as bytes, since a double cannot hold every integer.
static tg_status fill_variable(struct tensor *tensor, uint64_t bits)
{
    size_t size = tensor_size(tensor), width = (size_t)dtype_size(tensor->dtype);
    char *bytes = memory_allocate(size + 1);
    if (!bytes)
        return FAIL_OUT_OF_MEMORY();
    for (size_t i = 0; i < size; i++)
        bytes[i] = (char)(bits >> 8 * (i % width));
    tg_tensor handle = tensor_handle(TG_OK, tensor_retain(tensor));
    tg_status status = tg_submit(tg_write(handle, bytes, size));
    tg_release(handle);
    memory_free(bytes);
    return status;
}

tg_status module_get_variable(struct loaded_module *module, int index, struct device *device,
                              struct tensor **tensor)
{
    struct tensor *_Atomic *place = &module->variables[index * MAX_DEVICES + device_number(device)];
    struct tensor *known = atomic_load(place);
    if (!known) {
        const struct module_variable *variable = &module->module->variables[index];
        struct tensor *made;
        TRY(tensor_allocate(device, variable->dtype, &variable->shape, false, &made));
        tg_status status = fill_variable(made, variable->bits);
        if (status == TG_OK && atomic_compare_exchange_strong(place, &known, made))
            known = made;
        else
            tensor_release(made);
        TRY(status);
    }
    *tensor = tensor_retain(known);
    return TG_OK;
}

static tg_status find_variable(struct loaded_module *loaded, const char *name,
                               struct tensor **tensor)
{
    struct device *device;
    TRY(device_current(&device));
    for (int i = 0; name && i < loaded->module->variable_count; i++)
        if (strcmp(loaded->module->variables[i].name, name) == 0)
            return module_get_variable(loaded, i, device, tensor);
    return FAIL(TG_INVALID, "there is no variable '%s' in '%s'", name ? name : "",
                loaded->module->files[0].name);
}

tg_tensor tg_module_variable(tg_module module, const char *name)
{
    struct loaded_module *loaded;
    struct tensor *tensor = NULL;
    tg_status status = get_module(module, &loaded);
    if (status == TG_OK)
        status = find_variable(loaded, name, &tensor);
    tg_tensor handle = tensor_handle(status, tensor);
    object_release((struct object *)loaded);
    return handle;
}

// A module that another thread was opening is not remembered yet.
static void forget_in_child(void)
{
    opening = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
}

AT_FORK(FORK_RANK_LEAF, NULL, NULL, forget_in_child)
