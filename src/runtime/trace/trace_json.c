// Writes a trace in the Trace Event Format: the host and each device are a process, whose threads
// are the host's threads or the device's streams.
#include "runtime/trace/trace.h"

#include <inttypes.h>

enum { HOST_PROCESS = 1, FIRST_DEVICE_PROCESS = 2 };

// Threads' numbers are the system's, which end at 2^22. Those of streams must differ from them.
enum { FIRST_STREAM_THREAD = 1 << 24 };

// The length of the UTF-8 character that `text` begins with, or 0 if it is none.
static int character_length(const unsigned char *text)
{
    static const uint32_t lowest[] = {0, 0, 0x80, 0x800, 0x10000};
    if (text[0] < 0x80)
        return 1;
    int length = text[0] >= 0xf8   ? 0
                 : text[0] >= 0xf0 ? 4
                 : text[0] >= 0xe0 ? 3
                 : text[0] >= 0xc0 ? 2
                                   : 0;
    uint32_t code = text[0] & (0x7fU >> length);
    for (int i = 1; i < length; i++) {
        if ((text[i] & 0xc0) != 0x80)
            return 0;
        code = code << 6 | (text[i] & 0x3f);
    }
    bool is_surrogate = code >= 0xd800 && code < 0xe000;
    return code >= lowest[length] && code <= 0x10ffff && !is_surrogate ? length : 0;
}

static void write_string(struct buffer *json, const char *string)
{
    buffer_byte(json, '"');
    for (const unsigned char *text = (const unsigned char *)string; *text;) {
        int length = character_length(text);
        if (length == 0)
            buffer_print(json, "\\ufffd");
        else if (*text < ' ' || *text == '"' || *text == '\\')
            buffer_print(json, "\\u%04x", *text);
        else
            buffer_append(json, text, (size_t)length);
        text += length > 0 ? length : 1;
    }
    buffer_byte(json, '"');
}

static int process_of(const struct span *span)
{
    return span->stream ? FIRST_DEVICE_PROCESS + device_number(span->stream->device) : HOST_PROCESS;
}

static int thread_of(const struct span *span)
{
    return span->stream ? FIRST_STREAM_THREAD + span->stream->number : span->thread;
}

// A GPU's clock is set by the rule that no command starts before it is submitted, which is tight
// for any that finds its stream idle.
static void align_clocks(const struct span *spans, size_t count, double offsets[MAX_DEVICES])
{
    for (int i = 0; i < MAX_DEVICES; i++)
        offsets[i] = -INFINITY;
    for (const struct span *span = spans; span < spans + count; span++) {
        if (!span->stream)
            continue;
        double *offset = &offsets[device_number(span->stream->device)];
        *offset =
            span->stream->device->info.is_cuda ? fmax(*offset, span->submitted - span->start) : 0;
    }
}

// Names each stream, and its device, where its first span is.
static void name_track(struct buffer *json, const struct span *span, struct buffer *named)
{
    const struct stream *stream = span->stream;
    while (named->size <= (size_t)stream->number && !named->failed)
        buffer_byte(named, false);
    json->failed |= named->failed;
    if (named->failed || buffer_text(named)[stream->number])
        return;
    named->bytes[stream->number] = true;
    buffer_print(json, ",\n{\"ph\":\"M\",\"name\":\"process_name\",\"pid\":%d,\"args\":{\"name\":",
                 process_of(span));
    write_string(json, stream->device->info.name);
    buffer_print(json,
                 "}},\n{\"ph\":\"M\",\"name\":\"thread_name\",\"pid\":%d,\"tid\":%d,"
                 "\"args\":{\"name\":\"stream %d\"}}",
                 process_of(span), thread_of(span), stream->number);
}

// As whole numbers, since the locale may have another decimal point.
static void write_time(struct buffer *json, const char *key, double microseconds)
{
    int64_t nanoseconds = (int64_t)(1e3 * fmax(microseconds, 0));
    buffer_print(json, ",\"%s\":%" PRId64 ".%03d", key, nanoseconds / 1000,
                 (int)(nanoseconds % 1000));
}

static void write_span(struct buffer *json, const struct span *span, const char *name, double start)
{
    buffer_print(json, ",\n{\"ph\":\"X\",\"pid\":%d,\"tid\":%d,\"name\":", process_of(span),
                 thread_of(span));
    write_string(json, name);
    write_time(json, "ts", start);
    write_time(json, "dur", span->length + fmin(start, 0)); // it may have begun before the trace
    if (span->flow)
        buffer_print(json, ",\"bind_id\":\"0x%" PRIx64 "\",\"flow_%s\":true", span->flow,
                     span->stream ? "in" : "out");
    buffer_byte(json, '}');
}

void trace_write(const struct trace *trace, struct buffer *json)
{
    const struct span *spans = (const void *)buffer_text(&trace->spans);
    size_t count = trace->spans.size / sizeof *spans;
    double offsets[MAX_DEVICES];
    align_clocks(spans, count, offsets);
    buffer_print(json,
                 "{\"otherData\":{\"dropped\":\"%" PRIu64 "\"},\"traceEvents\":[\n"
                 "{\"ph\":\"M\",\"name\":\"process_name\",\"pid\":%d,\"args\":{\"name\":\"Host\"}}",
                 trace->dropped, HOST_PROCESS);
    struct buffer named = {0}; // a byte for each stream
    for (const struct span *span = spans; span < spans + count; span++) {
        double offset = span->stream ? offsets[device_number(span->stream->device)] : 0;
        if (span->stream)
            name_track(json, span, &named);
        write_span(json, span, trace->names.bytes + span->name,
                   span->start + offset - trace->start);
    }
    buffer_release(&named);
    buffer_print(json, "\n]}\n");
}
