// NumPy's .npy files: a Python dictionary that describes an array, then its elements.
#include "base/file.h"
#include "base/memory.h"
#include "runtime/memory/tensor.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <tegula/data.h>

static const char magic[6] = "\x93NUMPY";

enum { VERSION_AT = 6, LENGTH_AT = 8, HEADER_ALIGNMENT = 64 };
enum { MAX_HEADER_BYTES = 1 << 20, CHUNK_SIZE = 16 << 10 };

// NumPy's kind and size for each type that it has.
static const char *const codes[DTYPE_COUNT] = {
    [TG_BOOL] = "b1", [TG_I8] = "i1",  [TG_I16] = "i2", [TG_I32] = "i4",
    [TG_I64] = "i8",  [TG_U8] = "u1",  [TG_U16] = "u2", [TG_U32] = "u4",
    [TG_U64] = "u8",  [TG_F16] = "f2", [TG_F32] = "f4", [TG_F64] = "f8",
};

struct header {
    tg_dtype dtype;
    tg_shape shape;
    bool is_big_endian, is_fortran;
};

struct cursor {
    const char *next, *end;
};

struct text {
    const char *start;
    size_t length;
};

static bool is_word(struct text text, const char *word)
{
    return word && text.length == strlen(word) && memcmp(text.start, word, text.length) == 0;
}

static bool accept(struct cursor *cursor, const char *word)
{
    while (cursor->next < cursor->end && isspace((unsigned char)*cursor->next))
        cursor->next++;
    size_t length = strlen(word);
    if ((size_t)(cursor->end - cursor->next) < length || memcmp(cursor->next, word, length) != 0)
        return false;
    cursor->next += length;
    return true;
}

static tg_status malformed(void)
{
    return FAIL(TG_INVALID, "its header is malformed");
}

static tg_status expect(struct cursor *cursor, const char *word)
{
    return accept(cursor, word) ? TG_OK : malformed();
}

static tg_status parse_string(struct cursor *cursor, struct text *text)
{
    if (!accept(cursor, "'") && !accept(cursor, "\""))
        return malformed();
    const char *close =
        memchr(cursor->next, cursor->next[-1], (size_t)(cursor->end - cursor->next));
    if (!close)
        return malformed();
    *text = (struct text){cursor->next, (size_t)(close - cursor->next)};
    cursor->next = close + 1;
    return TG_OK;
}

// code = '<f4'
static tg_status parse_code(struct cursor *cursor, struct header *header)
{
    struct text code;
    TRY(parse_string(cursor, &code));
    size_t skipped = code.length > 0 && code.start[0] && strchr("<>|=", code.start[0]);
    header->is_big_endian = skipped && code.start[0] == '>';
    for (int dtype = 0; dtype < DTYPE_COUNT; dtype++) {
        if (is_word((struct text){code.start + skipped, code.length - skipped}, codes[dtype])) {
            header->dtype = (tg_dtype)dtype;
            return TG_OK;
        }
    }
    return FAIL(TG_INVALID, "its element type '%.*s' is not a bool, an integer or a float",
                code.length < 32 ? (int)code.length : 32, code.start);
}

// type = code | [(name, code)]
static tg_status parse_type(struct cursor *cursor, struct header *header)
{
    if (!accept(cursor, "["))
        return parse_code(cursor, header);
    struct text name;
    TRY(expect(cursor, "("));
    TRY(parse_string(cursor, &name));
    TRY(expect(cursor, ","));
    TRY(parse_code(cursor, header));
    tg_dtype named = dtype_named(name.start, name.length);
    if (named == DTYPE_NONE || header->dtype != dtype_integer(8 * dtype_size(named), false) ||
        !accept(cursor, ")") || !accept(cursor, "]"))
        return FAIL(TG_INVALID, "its elements are records, and not the bits of one element type");
    header->dtype = named;
    return TG_OK;
}

// shape = (extent, ...)
static tg_status parse_shape(struct cursor *cursor, tg_shape *shape)
{
    TRY(expect(cursor, "("));
    *shape = TG_SCALAR;
    for (bool more = true; !accept(cursor, ")"); more = accept(cursor, ",")) {
        const char *first = cursor->next;
        int64_t extent = 0;
        while (cursor->next < cursor->end && isdigit((unsigned char)*cursor->next)) {
            extent = extent * 10 + (*cursor->next++ - '0');
            if (extent > INT32_MAX)
                return FAIL(TG_INVALID, "it has an extent over the limit of 2^31 - 1");
        }
        if (!more || cursor->next == first)
            return malformed();
        if (shape->rank == TG_MAX_RANK)
            return FAIL(TG_INVALID, "its rank is over the limit of %d", TG_MAX_RANK);
        shape->extents[shape->rank++] = extent;
        accept(cursor, "L"); // as Python 2 wrote them
    }
    return TG_OK;
}

static tg_status parse_dictionary(struct cursor *cursor, struct header *header)
{
    bool has_order = false, has_shape = false;
    TRY(expect(cursor, "{"));
    for (bool more = true; !accept(cursor, "}"); more = accept(cursor, ",")) {
        struct text key;
        TRY(more ? parse_string(cursor, &key) : malformed());
        TRY(expect(cursor, ":"));
        if (is_word(key, "descr")) {
            TRY(parse_type(cursor, header));
        } else if (is_word(key, "shape")) {
            TRY(parse_shape(cursor, &header->shape));
            has_shape = true;
        } else if (is_word(key, "fortran_order")) {
            header->is_fortran = accept(cursor, "True");
            has_order = header->is_fortran || accept(cursor, "False");
        } else {
            return malformed();
        }
    }
    return header->dtype != DTYPE_NONE && has_order && has_shape ? TG_OK : malformed();
}

// The buffer grows only as bytes arrive, since a short file can claim any size.
static tg_status read_up_to(FILE *file, size_t size, struct buffer *bytes)
{
    char chunk[CHUNK_SIZE];
    while (bytes->size < size && !bytes->failed && !feof(file)) {
        size_t wanted = size - bytes->size < sizeof chunk ? size - bytes->size : sizeof chunk;
        buffer_append(bytes, chunk, fread(chunk, 1, wanted, file));
        if (ferror(file) && errno != EINTR)
            return FAIL(TG_IO_ERROR, "%s", strerror(errno));
        if (ferror(file))
            clearerr(file);
    }
    return buffer_status(bytes);
}

static tg_status read_header(FILE *file, struct buffer *text, struct header *header)
{
    TRY(read_up_to(file, LENGTH_AT + 4, text));
    const uint8_t *bytes = (const uint8_t *)buffer_text(text);
    if (strncmp(buffer_text(text), "PK\3\4", 4) == 0)
        return FAIL(TG_INVALID, "it is an archive, such as a .npz file: save one array of it with "
                                "numpy.save");
    if (text->size < LENGTH_AT + 4 || memcmp(bytes, magic, sizeof magic) != 0)
        return FAIL(TG_INVALID, "it is not a .npy file");
    if (bytes[VERSION_AT] < 1 || bytes[VERSION_AT] > 3)
        return FAIL(TG_INVALID, "it has version %d of the .npy format; 1 to 3 can be read",
                    bytes[VERSION_AT]);
    size_t width = bytes[VERSION_AT] == 1 ? 2 : 4, start = LENGTH_AT + width, length = 0;
    for (size_t i = 0; i < width; i++)
        length |= (size_t)bytes[LENGTH_AT + i] << 8 * i;
    if (length > MAX_HEADER_BYTES)
        return FAIL(TG_INVALID, "its header is over the limit of 1 MiB");
    TRY(read_up_to(file, start + length, text));
    if (text->size < start + length)
        return FAIL(TG_INVALID, "it ends inside its header");
    return parse_dictionary(&(struct cursor){text->bytes + start, text->bytes + start + length},
                            header);
}

static tg_status read_elements(FILE *file, const struct header *header, struct buffer *data)
{
    size_t size = (size_t)dtype_size(header->dtype);
    bool overflows = false, is_empty = false;
    for (int axis = 0; axis < header->shape.rank; axis++) {
        overflows |= __builtin_mul_overflow(size, header->shape.extents[axis], &size);
        is_empty |= header->shape.extents[axis] == 0;
    }
    overflows &= !is_empty;
    TRY(read_up_to(file, overflows ? 0 : size, data));
    if (overflows || data->size < size)
        return FAIL(TG_INVALID, "it is cut short: it does not hold all of %s%s",
                    tg_dtype_name(header->dtype), shape_text(&header->shape).text);
    return TG_OK;
}

// Where the element at a row-major position lies in the file.
static size_t position_in_file(const struct header *header, size_t position)
{
    if (!header->is_fortran)
        return position;
    size_t found = 0;
    for (int axis = header->shape.rank - 1; axis >= 0; axis--) {
        size_t extent = (size_t)header->shape.extents[axis];
        found = found * extent + position % extent;
        position /= extent;
    }
    return found;
}

// Into zeroed bytes, as a contiguous tensor holds them.
static void rearrange(const struct header *header, const struct buffer *data, uint8_t *bytes)
{
    size_t width = (size_t)dtype_size(header->dtype);
    bool is_packed = dtype_in(header->dtype, DTYPES_PACKED);
    for (size_t i = 0; i < data->size / width; i++) {
        const uint8_t *element = (const uint8_t *)data->bytes + position_in_file(header, i) * width;
        if (is_packed)
            bytes[i / 2] |= (uint8_t)((*element & 0xf) << i % 2 * 4);
        else if (header->dtype == TG_BOOL)
            bytes[i] = *element != 0;
        else
            for (size_t k = 0; k < width; k++)
                bytes[i * width + k] = element[header->is_big_endian ? width - 1 - k : k];
    }
}

static tg_status write_elements(const struct header *header, const struct buffer *data,
                                tg_tensor tensor)
{
    tg_tensor_info info;
    TRY(tg_tensor_describe(tensor, &info));
    if (!header->is_fortran && !header->is_big_endian &&
        !dtype_in(header->dtype, DTYPES_PACKED | DTYPES_BOOL))
        return tg_submit(tg_write(tensor, buffer_text(data), info.size));
    uint8_t *bytes = memory_allocate(info.size + 1);
    if (!bytes)
        return FAIL_OUT_OF_MEMORY();
    rearrange(header, data, bytes);
    tg_status status = tg_submit(tg_write(tensor, bytes, info.size));
    memory_free(bytes);
    return status;
}

// The header is judged first, so that a large file that is past a limit is refused at once.
static tg_status load(const char *path, tg_tensor *tensor)
{
    FILE *file = fopen(path, "rbe");
    if (!file)
        return FAIL(TG_IO_ERROR, "%s", strerror(errno));
    struct header header = {0};
    struct buffer text = {0}, data = {0};
    tg_status status = read_header(file, &text, &header);
    if (status == TG_OK)
        status = read_elements(file, &header, &data);
    (void)fclose(file);
    if (status == TG_OK) {
        *tensor = tg_empty(header.dtype, header.shape);
        status = write_elements(&header, &data, *tensor);
    }
    buffer_release(&text);
    buffer_release(&data);
    return status;
}

tg_tensor tg_load_npy(const char *path)
{
    tg_tensor tensor = {0};
    tg_status status = path ? load(path, &tensor) : FAIL(TG_INVALID, "a .npy file's path is NULL");
    if (path && status != TG_OK)
        status_set("cannot load '%s': %s", path, tg_error());
    if (status == TG_OK)
        return tensor;
    tg_tensor failed = tensor_handle(status, NULL);
    tg_release(tensor);
    return failed;
}

static void write_header(const tg_tensor_info *info, struct buffer *header)
{
    int width = dtype_size(info->dtype);
    char order = width == 1 ? '|' : '<';
    buffer_append(header, magic, sizeof magic);
    buffer_append(header, "\1\0\0\0", 4);
    if (codes[info->dtype])
        buffer_print(header, "{'descr': '%c%s'", order, codes[info->dtype]);
    else
        buffer_print(header, "{'descr': [('%s', '%cu%d')]", tg_dtype_name(info->dtype), order,
                     width);
    buffer_print(header, ", 'fortran_order': False, 'shape': (");
    for (int axis = 0; axis < info->shape.rank; axis++)
        buffer_print(header, "%s%" PRId64, axis > 0 ? ", " : "", info->shape.extents[axis]);
    buffer_print(header, "%s), }", info->shape.rank == 1 ? "," : "");
    buffer_print(header, "%*s\n", HEADER_ALIGNMENT - 1 - (int)(header->size % HEADER_ALIGNMENT),
                 "");
    if (!header->failed) {
        size_t length = header->size - LENGTH_AT - 2;
        header->bytes[LENGTH_AT] = (char)length;
        header->bytes[LENGTH_AT + 1] = (char)(length >> 8);
    }
}

static tg_status save(tg_tensor tensor, const tg_tensor_info *info, const struct buffer *header,
                      const char *path)
{
    TRY(buffer_status(header));
    bool is_packed = dtype_in(info->dtype, DTYPES_PACKED);
    size_t size = header->size + (is_packed ? (size_t)info->count : info->size);
    uint8_t *file = memory_allocate(size);
    if (!file)
        return FAIL_OUT_OF_MEMORY();
    memcpy(file, header->bytes, header->size);
    uint8_t *data = file + header->size;
    tg_status status = tg_sync(tg_read(tensor, data, info->size));
    for (int64_t i = info->count - 1; is_packed && i >= 0; i--) // backwards, so in place
        data[i] = data[i / 2] >> i % 2 * 4 & 0xf;
    if (status == TG_OK)
        status = file_replace(path, file, size);
    memory_free(file);
    return status;
}

tg_status tg_save_npy(tg_tensor tensor, const char *path)
{
    tg_tensor_info info;
    TRY(tg_tensor_describe(tensor, &info));
    if (!path)
        return FAIL(TG_INVALID, "a .npy file's path is NULL");
    struct buffer header = {0};
    write_header(&info, &header);
    tg_status status = save(tensor, &info, &header, path);
    buffer_release(&header);
    return status;
}
