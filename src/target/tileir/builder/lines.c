// Line information. Debug entries are numbered from 1, and a place is one of them.
#include "target/tileir/builder/builder.h"

enum { DEBUG_UNIT = 1, DEBUG_FILE = 2, DEBUG_LINE = 4, DEBUG_SUBPROGRAM = 5, DEBUG_CALL = 6 };

static int intern_entry(tg_tileir *b)
{
    bool is_place = b->entry.bytes[0] == DEBUG_LINE || b->entry.bytes[0] == DEBUG_CALL;
    int number = builder_intern(b, &b->debug);
    if ((size_t)number == b->is_place.size)
        buffer_byte(&b->is_place, is_place);
    return number + 1;
}

#define DEBUG_ENTRY(b, ...) (PUT(&(b)->entry, __VA_ARGS__), intern_entry((b)))

// The assembler copies a file's name into PTX unquoted, and fails on what PTX cannot hold.
static int file_name(tg_tileir *b, const char *name)
{
    for (const unsigned char *c = (const unsigned char *)name; *c; c++)
        buffer_byte(&b->entry, *c < ' ' || *c > '~' || *c == '"' || *c == '\\' ? '_' : *c);
    return builder_intern(b, &b->strings);
}

static int file_entry(tg_tileir *b, int name)
{
    return DEBUG_ENTRY(b, DEBUG_FILE, name, builder_string(b, "."));
}

static int subprogram(tg_tileir *b, int file, int line, int name)
{
    PUT(&b->entry, DEBUG_SUBPROGRAM, file, line, name, name, b->unit, line);
    if (b->options.version >= FORMAT_13_5)
        PUT(&b->entry, 0); // flags
    return intern_entry(b);
}

static int locate(tg_tileir *b, const char *file, int line, int column, int caller)
{
    if (!file || line < 0 || column < 0)
        REFUSE(b, "a place needs a file, and a line and a column that are not negative");
    if (caller < 0 || caller > b->debug.count || (caller && !b->is_place.bytes[caller - 1]))
        REFUSE(b, "%d is not a place", caller);
    int name = file_name(b, file), scope = b->subprogram;
    if (caller) { // the helpers of one file share a scope
        int entry = file_entry(b, name);
        scope = subprogram(b, entry, 1, builder_string(b, "helper"));
    }
    b->place = DEBUG_ENTRY(b, DEBUG_LINE, scope, name, line, column);
    if (caller)
        b->place = DEBUG_ENTRY(b, DEBUG_CALL, b->place, caller);
    return b->place;
}

int tg_tileir_locate(tg_tileir *builder, const char *file, int line, int column, int caller)
{
    BEGIN(builder, 0);
    return locate(builder, file, line, column, caller);
}

void builder_begin_lines(tg_tileir *b, const char *file, int line, int column)
{
    int entry = file_entry(b, file_name(b, file));
    b->unit = DEBUG_ENTRY(b, DEBUG_UNIT, entry);
    b->subprogram = subprogram(b, entry, line, b->name);
    put_fixed(&b->lines, (uint64_t)locate(b, file, line, column, 0), 8);
}
