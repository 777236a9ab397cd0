// A builder's life, its values and its regions.
#include "target/tileir/builder/builder.h"

#include "base/memory.h"

#include <stdio.h>
#include <string.h>

enum { OLDEST_ARCHITECTURE = 80 };

void builder_keep_failure(tg_tileir *b)
{
    b->status = b->arena.failure;
    snprintf(b->message, sizeof b->message, "%s", tg_error());
}

static void open_block(tg_tileir *b)
{
    struct block *block = ARENA_NEW(&b->arena, struct block, 1);
    *block = (struct block){.outer = b->block, .is_open = true, .code.arena = &b->arena};
    block->next_number = b->block ? b->block->next_number : 0;
    b->block = block;
}

static void start(tg_tileir *b, const tg_tileir_options *options)
{
    static const tg_tileir_options unset;
    BEGIN(b, );
    if (!options || !options->name || !*options->name)
        REFUSE(b, "the options must give the entry a name");
    if (memcmp(options->spare, unset.spare, sizeof unset.spare) != 0)
        REFUSE(b, "the options' spare fields must be zero");
    if (options->architecture < OLDEST_ARCHITECTURE)
        REFUSE(b, "Tile IR needs an architecture of %d or later, not %d", OLDEST_ARCHITECTURE,
               options->architecture);
    b->options = *options;
    b->options.name = b->options.file = NULL;
    if (!options->version)
        b->options.version = FORMAT_OLDEST;
    if (b->options.version < FORMAT_OLDEST || b->options.version > FORMAT_NEWEST)
        REFUSE(b, "the version must be from %d to %d, not %d", FORMAT_OLDEST, FORMAT_NEWEST,
               options->version);
    if (options->num_cta_in_cga < 0 || options->num_worker_warps_per_cta < 0 ||
        options->occupancy < 0)
        REFUSE(b, "a hint cannot be negative");
    open_block(b);
    b->name = builder_string(b, options->name);
    builder_begin_lines(b, options->file ? options->file : options->name,
                        options->line ? options->line : 1, options->column);
}

tg_tileir *tg_tileir_create(const tg_tileir_options *options)
{
    tg_tileir *b = memory_allocate(sizeof *b);
    if (!b)
        return NULL;
    b->arena.escape = &b->escape;
    b->entry.arena = b->lines.arena = b->is_place.arena = &b->arena;
    start(b, options);
    return b;
}

void tg_tileir_destroy(tg_tileir *builder)
{
    if (!builder)
        return;
    buffer_release(&builder->assembled);
    arena_release(&builder->arena);
    memory_free(builder);
}

const char *tg_tileir_error(const tg_tileir *builder)
{
    return builder ? builder->message : "out of host memory";
}

// Gives the first of them.
static int add_values(tg_tileir *b, int count)
{
    for (int i = 0; i < count; i++)
        ARENA_PUSH(&b->arena, b->values, b->value_count, (struct value_entry){0});
    return b->value_count - count + 1;
}

static int define_values(tg_tileir *b, int first, int count)
{
    for (int i = 0; i < count; i++)
        b->values[first - 1 + i] = (struct value_entry){b->block, b->block->next_number++};
    return count ? first : 0;
}

int builder_value_number(tg_tileir *b, int64_t value)
{
    if (value < 1 || value > b->value_count)
        REFUSE(b, "%lld is not a value", (long long)value);
    const struct value_entry *entry = &b->values[value - 1];
    if (!entry->block)
        REFUSE(b, "value %d is used inside the op whose result it is", (int)value);
    if (!entry->block->is_open)
        REFUSE(b, "value %d is used outside its region", (int)value);
    return entry->number;
}

int builder_end_op(tg_tileir *b, int result_count, int region_count)
{
    struct block *block = b->block;
    block->op_count++;
    put_fixed(&b->lines, (uint64_t)b->place, 8);
    int first = add_values(b, result_count);
    if (!region_count)
        return define_values(b, first, result_count);
    PUT(&block->code, region_count);
    block->regions_due = region_count;
    block->first_result = first;
    block->result_count = result_count;
    return result_count ? first : 0;
}

int tg_tileir_parameter(tg_tileir *builder, int type)
{
    BEGIN(builder, 0);
    if (builder->block->outer || builder->block->op_count)
        REFUSE(builder, "a parameter must come before the first op");
    builder_type(builder, type);
    ARENA_PUSH(&builder->arena, builder->parameter_types, builder->parameter_count, type);
    return define_values(builder, add_values(builder, 1), 1);
}

int tg_tileir_enter(tg_tileir *builder, const int64_t *argument_types, int count)
{
    BEGIN(builder, 0);
    if (!builder->block->regions_due)
        REFUSE(builder, "the latest op has no further region to enter");
    if (count < 0 || (count && !argument_types))
        REFUSE(builder, "the types of a region's %d arguments are missing", count);
    PUT(&builder->block->code, 1, count); // a region is one block
    put_types(builder, &builder->block->code, count, argument_types);
    open_block(builder);
    return define_values(builder, add_values(builder, count), count);
}

void tg_tileir_leave(tg_tileir *builder)
{
    BEGIN(builder, );
    struct block *inner = builder->block, *outer = inner->outer;
    if (!outer)
        REFUSE(builder, "there is no region to leave");
    if (inner->regions_due)
        REFUSE(builder, "a region is left while its last op lacks one");
    inner->is_open = false;
    builder->block = outer;
    PUT(&outer->code, inner->op_count);
    put_buffer(&outer->code, &inner->code);
    if (--outer->regions_due == 0)
        define_values(builder, outer->first_result, outer->result_count);
}
