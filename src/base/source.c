// The text of an error that points into a source.
#include "base/source.h"

#include <stdio.h>
#include <string.h>

enum { SHOWN_BEFORE = 100, SHOWN_AFTER = 60, SHOWN_CALLERS = 8, SHOWN_MESSAGE = 2048 };
enum { SHOWN_GENERICS = 120 }; // bytes, for each function

static bool continues_character(char byte)
{
    return ((unsigned char)byte & 0xc0) == 0x80;
}

static bool ends_line(char byte)
{
    return byte == '\n' || byte == '\r';
}

// Control bytes could upset a terminal, or end the message.
static char printable(char byte)
{
    bool is_control = (unsigned char)byte < ' ' || byte == 0x7f;
    return (char)(is_control && byte != '\t' ? '?' : byte);
}

// The caret's line repeats the source's tabs, so the two align at any tab width.
static void show_line(struct buffer *out, const struct source *source, size_t offset)
{
    const char *text = source->text;
    size_t start = offset, end = offset;
    while (start > 0 && text[start - 1] != '\n' && offset - start < SHOWN_BEFORE)
        start--;
    bool cut_before = start > 0 && text[start - 1] != '\n';
    while (start < offset && continues_character(text[start]))
        start++;
    while (end < source->size && !ends_line(text[end]) && end - offset < SHOWN_AFTER)
        end++;
    bool cut_after = end < source->size && !ends_line(text[end]);
    while (cut_after && end > offset && continues_character(text[end]))
        end--;

    buffer_print(out, "\n%s", cut_before ? "..." : "");
    for (size_t i = start; i < end; i++)
        if (text[i] != '\r')
            buffer_byte(out, (uint8_t)printable(text[i]));
    buffer_print(out, "%s\n%s", cut_after ? "..." : "", cut_before ? "   " : "");
    for (size_t i = start; i < offset; i++)
        if (!continues_character(text[i]) && text[i] != '\r')
            buffer_byte(out, text[i] == '\t' ? '\t' : ' ');
    buffer_byte(out, '^');
}

static void show_place(struct buffer *out, const struct location *location)
{
    buffer_print(out, "%s:%u:%u", location->source->name, location->line, location->column);
}

static void show_instance(struct buffer *out, const struct instance *instance)
{
    size_t start = out->size;
    buffer_print(out, " in %.80s", instance->name);
    for (int i = 0; i < instance->generic_count; i++) {
        const struct instance_generic *generic = &instance->generics[i];
        buffer_print(out, "%s", i == 0 ? "<" : ", ");
        if (out->size - start > SHOWN_GENERICS) {
            buffer_print(out, "...");
            break;
        }
        if (generic->word)
            buffer_print(out, "%.40s = %s", generic->name, generic->word);
        else
            buffer_print(out, "%.40s = %d", generic->name, generic->number);
    }
    if (instance->generic_count > 0)
        buffer_byte(out, '>');
}

// A long chain keeps its innermost calls and its outermost, which is in the kernel.
void source_write_notes(struct buffer *out, const struct location *location)
{
    if (location->note)
        buffer_print(out, "\nnote: %s", location->note);
    if (location->instance) {
        buffer_print(out, "\nnote:");
        show_instance(out, location->instance);
    }
    const struct location *caller = location_caller(location);
    for (int depth = 1; caller && caller->source; caller = location_caller(caller), depth++) {
        if (depth >= SHOWN_CALLERS && location_caller(caller))
            continue;
        if (depth > SHOWN_CALLERS)
            buffer_print(out, "\nnote: through %d more calls", depth - SHOWN_CALLERS);
        buffer_print(out, "\nnote: called from ");
        show_place(out, caller);
        if (caller->instance)
            show_instance(out, caller->instance);
    }
}

void source_write_message(struct buffer *out, const struct location *location, const char *severity,
                          const char *message, const char *fix)
{
    if (location && location->source) {
        const struct source *source = location->source;
        show_place(out, location);
        buffer_print(out, ": %s: %s", severity, message);
        if (source->text && location->offset <= source->size)
            show_line(out, source, location->offset);
        source_write_notes(out, location);
    } else {
        buffer_print(out, "%s: %s", severity, message);
    }
    if (fix)
        buffer_print(out, "\nfix: %s", fix);
}

_Noreturn void source_error(struct arena *arena, const struct location *location, const char *fix,
                            const char *format, ...)
{
    char message[SHOWN_MESSAGE];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);

    struct buffer out = {.arena = arena};
    source_write_message(&out, location, "error", message, fix);
    arena_fail(arena, TG_COMPILE_ERROR, "%s", buffer_text(&out));
}
