// Holds a compiled program, and runs it.
#include "target/cpu/program.h"

#include "base/float_mode.h"
#include "base/memory.h"
#include "target/cpu/sanitizer.h"

#include <stdio.h>

_Static_assert(sizeof(struct machine) <= NO_OPERAND, "the machine must fit below the tiles");

struct program {
    struct host_code code;
    const void *prologue, *body;
    const char *texts;
    const struct watched_memory *memories;
    int memory_count;
    size_t scalar_bytes;
    bool acquires;
};

void watch_fail(struct watch *watch, tg_status status, const char *format, ...)
{
    if (atomic_exchange(&watch->failed, true))
        return;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(watch->message, sizeof watch->message, format, arguments);
    va_end(arguments);
    watch->status = status;
}

static const void *run_stop(const void *code, char *scratch)
{
    (void)code, (void)scratch;
    return NULL;
}

static void run_steps(const void *step, char *scratch)
{
    while (step)
        step = (*(step_function *const *)step)(step, scratch);
}

static void run_blocks(const struct host_code *code, const struct host_launch *launch,
                       uint32_t first_block, uint32_t count, void *memory)
{
    const struct program *program = (const struct program *)code;
    char *scratch = (char *)memory + program->scalar_bytes;
    struct machine machine = {launch->frame, program->texts, launch->state, 0, launch->block_count};
    memcpy(scratch, &machine, sizeof machine);
    femode_t mode = float_mode_reset(); // a host op may have changed that of a stream's thread
    run_steps(program->prologue, scratch);
    for (uint32_t i = 0; i < count && !(machine.watch && machine.watch->failed); i++) {
        ELEMENT_AT(u32, scratch + offsetof(struct machine, block)) = first_block + i;
        run_steps(program->body, scratch);
    }
    float_mode_restore(mode);
}

static tg_status begin_watch(const struct host_code *code, struct host_launch *launch)
{
    const struct program *program = (const struct program *)code;
    struct watch *watch = memory_allocate(sizeof *watch);
    if (!watch)
        return FAIL_OUT_OF_MEMORY();
    if (code->serial) {
        watch->sanitizer =
            sanitizer_new(program->memories, program->memory_count, launch, program->acquires);
        if (!watch->sanitizer) {
            memory_free(watch);
            return FAIL_OUT_OF_MEMORY();
        }
    }
    launch->state = watch;
    return TG_OK;
}

static tg_status end_watch(const struct host_code *code, struct host_launch *launch)
{
    (void)code;
    struct watch *watch = launch->state;
    tg_status status = watch->failed ? FAIL(watch->status, "%s", watch->message) : TG_OK;
    sanitizer_free(watch->sanitizer);
    memory_free(watch);
    launch->state = NULL;
    return status;
}

static void destroy(struct host_code *code)
{
    memory_free(code);
}

static struct buffer list_memories(struct compiler *c, const struct ir_function *function)
{
    struct buffer list = {.arena = c->arena};
    for (int i = 0; c->toolchain->sanitize && i < function->memory_count; i++) {
        const struct ir_memory *memory = &function->memories[i];
        struct watched_memory watched = {cpu_add_text(c, memory->name), memory->slot, memory->rank,
                                         memory->dtype, memory->is_written};
        buffer_append(&list, &watched, sizeof watched);
    }
    return list;
}

static const void *take(char **place, const struct buffer *part)
{
    const void *start = memcpy(*place, buffer_text(part), part->size);
    *place += part->size;
    return start;
}

struct host_code *cpu_program_new(struct compiler *c, const struct ir_function *function)
{
    step_function *stop = run_stop;
    buffer_append(&c->prologue, &stop, sizeof stop);
    buffer_append(&c->body, &stop, sizeof stop);
    struct buffer memories = list_memories(c, function);
    struct program *program = memory_allocate(sizeof *program + c->prologue.size + c->body.size +
                                              memories.size + c->texts.size);
    if (!program)
        arena_unwind(c->arena, FAIL_OUT_OF_MEMORY());
    char *place = (char *)(program + 1);
    program->prologue = take(&place, &c->prologue);
    program->body = take(&place, &c->body);
    program->memories = take(&place, &memories);
    program->texts = take(&place, &c->texts);
    program->memory_count = (int)(memories.size / sizeof *program->memories);
    program->scalar_bytes = (size_t)((c->scalar_bytes + 63) & -64);
    program->acquires = c->acquires;
    bool is_watched = c->is_watched || c->toolchain->sanitize;
    program->code = (struct host_code){
        .scratch_size = program->scalar_bytes + (size_t)c->tile_bytes,
        .serial = c->toolchain->sanitize,
        .begin = is_watched ? begin_watch : NULL,
        .end = is_watched ? end_watch : NULL,
        .run = run_blocks,
        .destroy = destroy,
    };
    return &program->code;
}
