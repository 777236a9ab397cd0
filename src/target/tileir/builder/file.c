// The container of Tile IR bytecode, in the layouts of 13.2 to 13.5, and the cubin made of it.
//
// A file is a header and five sections: functions, constants, debug entries, types and strings.
#include "target/tileir/builder/builder.h"

#include "base/memory.h"

enum {
    SECTION_END,
    SECTION_STRINGS,
    SECTION_FUNCTIONS,
    SECTION_DEBUG,
    SECTION_CONSTANTS,
    SECTION_TYPES
};
enum { SECTION_IS_ALIGNED = 0x80, FILLER = 0xcb };
enum { FUNCTION_IS_ENTRY = 2, FUNCTION_HAS_HINTS = 4 };

static void align(struct buffer *buffer, int alignment)
{
    for (size_t left = -buffer->size % (size_t)alignment; left > 0; left--)
        buffer_byte(buffer, FILLER);
}

static void put_pool(struct buffer *section, const struct pool *pool, int offset_size)
{
    PUT(section, pool->count);
    align(section, offset_size);
    for (int i = 0; i < pool->count; i++)
        put_fixed(section, pool->offsets[i], offset_size);
    put_buffer(section, &pool->contents);
}

// Moves `section` to the end of the file.
static void put_section(struct buffer *file, int tag, int alignment, struct buffer *section)
{
    buffer_byte(file, (uint8_t)(tag | SECTION_IS_ALIGNED));
    PUT(file, (int64_t)section->size, alignment);
    align(file, alignment);
    put_buffer(file, section);
    section->size = 0;
}

#define ENTRY_HINT(options, name) \
    ((struct named_hint){(options)->name ? #name : NULL, (options)->name, false})

static void put_function(tg_tileir *b, struct buffer *section)
{
    const tg_tileir_options *options = &b->options;
    const struct named_hint hints[] = {ENTRY_HINT(options, num_cta_in_cga),
                                       ENTRY_HINT(options, num_worker_warps_per_cta),
                                       ENTRY_HINT(options, occupancy)};
    // From 13.5 an entry always has hints, and attributes for its parameters.
    int flags = FUNCTION_IS_ENTRY | (options->version < FORMAT_13_5 ? FUNCTION_HAS_HINTS : 0);
    int debug_position = 1;
    PUT(section, 1, b->name, builder_function_type(b), flags, debug_position, ATTRIBUTE_HINTS);
    put_hints(b, section, COUNT_OF(hints), hints);
    if (options->version >= FORMAT_13_5)
        PUT(section, ATTRIBUTE_ARRAY, 0);
    PUT(section, (int64_t)b->block->code.size);
    put_buffer(section, &b->block->code);
}

static void put_debug(const tg_tileir *b, struct buffer *section)
{
    PUT(section, 1); // one function, whose lines start at 0
    align(section, 4);
    put_fixed(section, 0, 4);
    PUT(section, (int64_t)b->lines.size / 8);
    align(section, 8);
    put_buffer(section, &b->lines);
    put_pool(section, &b->debug, 4);
}

static struct buffer write_file(tg_tileir *b)
{
    if (b->block->outer || b->block->regions_due)
        REFUSE(b, "an op has a region that was not entered and left");
    struct buffer file = {.arena = &b->arena}, section = file;
    buffer_append(&file, "\177TileIR", 8);
    PUT(&file, b->options.version / 100, b->options.version % 100, 0, 0);
    put_function(b, &section);
    put_section(&file, SECTION_FUNCTIONS, 8, &section);
    put_pool(&section, &b->constants, 8);
    put_section(&file, SECTION_CONSTANTS, 8, &section);
    put_debug(b, &section);
    put_section(&file, SECTION_DEBUG, 8, &section);
    put_pool(&section, &b->types, 4);
    put_section(&file, SECTION_TYPES, 4, &section);
    put_pool(&section, &b->strings, 4);
    put_section(&file, SECTION_STRINGS, 4, &section);
    buffer_byte(&file, SECTION_END);
    return file;
}

static tg_status assemble(const tg_tileir_options *options, const struct buffer *code,
                          struct buffer *cubin)
{
    struct toolchain toolchain = {.architecture = options->architecture};
    TRY(tileiras_find(&toolchain));
    if (toolchain.format_version < options->version)
        return FAIL(TG_UNAVAILABLE,
                    "%s at %s cannot read version %d: build for %d, or use a newer tileiras",
                    toolchain.identity, toolchain.program, options->version,
                    toolchain.format_version);
    return tileiras_run(&toolchain, code, cubin);
}

static struct buffer write_cubin(tg_tileir *b)
{
    struct buffer code = write_file(b), cubin = {.arena = &b->arena};
    tg_status status = assemble(&b->options, &code, &b->assembled);
    if (status != TG_OK)
        arena_unwind(&b->arena, status);
    put_buffer(&cubin, &b->assembled);
    buffer_release(&b->assembled);
    return cubin;
}

static void give(tg_tileir *b, struct buffer (*write)(tg_tileir *), const void **bytes,
                 size_t *size)
{
    BEGIN(b, );
    if (!bytes || !size)
        REFUSE(b, "the bytes and their size have nowhere to go");
    struct buffer written = write(b);
    *bytes = written.bytes;
    *size = written.size;
}

tg_status tg_tileir_bytecode(tg_tileir *builder, const void **bytes, size_t *size)
{
    give(builder, write_file, bytes, size);
    return builder ? builder->status : TG_OUT_OF_MEMORY;
}

tg_status tg_tileir_cubin(tg_tileir *builder, const void **bytes, size_t *size)
{
    give(builder, write_cubin, bytes, size);
    return builder ? builder->status : TG_OUT_OF_MEMORY;
}
