// A tensor as text: its type and shape, then its elements in nested brackets.
#include "base/memory.h"
#include "runtime/memory/tensor.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>
#include <tegula/data.h>

enum { MOST_SHOWN_WHOLE = 1000, EDGE = 3 };

struct printer {
    tg_tensor_info info;
    const uint8_t *bytes; // the elements, in row-major order
    struct buffer text;
};

static void print_element(struct printer *printer, int64_t position)
{
    tg_dtype dtype = printer->info.dtype;
    uint64_t bits = 0;
    if (dtype_in(dtype, DTYPES_PACKED))
        bits = printer->bytes[position / 2] >> position % 2 * 4 & 0xf;
    else
        memcpy(&bits, printer->bytes + position * dtype_size(dtype), (size_t)dtype_size(dtype));
    if (dtype == TG_BOOL)
        buffer_print(&printer->text, "%s", bits ? "true" : "false");
    else if (dtype_is_signed(dtype))
        buffer_print(&printer->text, "%" PRId64, (int64_t)dtype_integer_value(dtype, bits));
    else if (dtype_is_integer(dtype))
        buffer_print(&printer->text, "%" PRIu64, bits);
    else if (isnan(dtype_decode(dtype, bits)))
        buffer_print(&printer->text, "nan"); // whatever its sign, which devices disagree on
    else
        buffer_print(&printer->text, "%.*g", dtype == TG_F64 ? 15 : 6, dtype_decode(dtype, bits));
}

// `outer` is the row-major position among the axes before this one.
static void print_axis(struct printer *printer, int axis, int64_t outer)
{
    const tg_shape *shape = &printer->info.shape;
    if (axis == shape->rank) {
        print_element(printer, outer);
        return;
    }
    int64_t extent = shape->extents[axis];
    bool is_shortened = printer->info.count > MOST_SHOWN_WHOLE && extent > EDGE + EDGE;
    buffer_byte(&printer->text, '[');
    for (int64_t i = 0; i < extent; i++) {
        if (i > 0 && axis == shape->rank - 1)
            buffer_print(&printer->text, ", ");
        else if (i > 0)
            buffer_print(&printer->text, ",\n%*s", axis + 1, "");
        if (is_shortened && i == EDGE) {
            buffer_print(&printer->text, "...");
            i = extent - EDGE - 1;
        } else {
            print_axis(printer, axis + 1, outer * extent + i);
        }
    }
    buffer_byte(&printer->text, ']');
}

static tg_status print_all(struct printer *printer, FILE *stream)
{
    buffer_print(&printer->text, "%s%s\n", tg_dtype_name(printer->info.dtype),
                 printer->info.shape.rank > 0 ? shape_text(&printer->info.shape).text : "");
    if (printer->info.count > 0)
        print_axis(printer, 0, 0);
    else
        buffer_print(&printer->text, "[]");
    buffer_byte(&printer->text, '\n');
    TRY(buffer_status(&printer->text));
    if (fputs(printer->text.bytes, stream) == EOF)
        return FAIL(TG_IO_ERROR, "cannot write the tensor to the stream");
    return TG_OK;
}

tg_status tg_print(tg_tensor tensor, FILE *stream)
{
    struct printer printer = {0};
    TRY(tg_tensor_describe(tensor, &printer.info));
    if (!stream)
        return FAIL(TG_INVALID, "tg_print needs a stream");
    uint8_t *bytes = memory_allocate(printer.info.size + 1);
    if (!bytes)
        return FAIL_OUT_OF_MEMORY();
    printer.bytes = bytes;
    tg_status status = tg_sync(tg_read(tensor, bytes, printer.info.size));
    if (status == TG_OK)
        status = print_all(&printer, stream);
    buffer_release(&printer.text);
    memory_free(bytes);
    return status;
}
