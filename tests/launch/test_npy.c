// .npy files as NumPy writes them, and as it does not.
#include "base/file.h"
#include "launch/support.h"

static tg_tensor load(int version, const char *header, const void *data, size_t size)
{
    struct buffer file = {0};
    uint32_t length = (uint32_t)strlen(header);
    buffer_append(&file, "\x93NUMPY", 6);
    buffer_append(&file, (char[]){(char)version, 0}, 2);
    buffer_append(&file, &length, version == 1 ? 2 : 4);
    buffer_append(&file, header, length);
    buffer_append(&file, data, size);
    EXPECT_OK(file_replace(scratch_path("in.npy"), file.bytes, file.size));
    buffer_release(&file);
    return TENSOR(tg_load_npy(scratch_path("in.npy")));
}

static void expect_type(tg_tensor tensor, tg_dtype dtype, tg_shape shape)
{
    tg_tensor_info info;
    EXPECT_OK(tg_tensor_describe(tensor, &info));
    assert_int_equal(info.dtype, dtype);
    assert_int_equal(info.shape.rank, shape.rank);
    assert_memory_equal(info.shape.extents, shape.extents, (size_t)shape.rank * sizeof(int64_t));
}

static void every_version_and_order_is_read(void **state)
{
    (void)state;
    for (int version = 1; version <= 3; version++)
        EXPECT_VALUES(load(version, "{'descr': '<i2', 'fortran_order': False, 'shape': (2,), }\n",
                           "\1\2\xff\xff", 4),
                      513, -1);
    EXPECT_VALUES(
        load(1, "{\"shape\":(1L,),\"fortran_order\":False,\"descr\":\">f4\"}", "\x3f\xc0\0\0", 4),
        1.5);
    tg_tensor fortran = load(1, "{'descr': '|u1', 'fortran_order': True, 'shape': (2, 3, 2)}",
                             "\0\6\2\10\4\12\1\7\3\11\5\13", 12);
    expect_type(fortran, TG_U8, TG_SHAPE(2, 3, 2));
    EXPECT_VALUES(fortran, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11);
    tg_tensor flags = load(1, "{'descr': '|b1', 'fortran_order': False, 'shape': (2,)}", "\0\7", 2);
    EXPECT_VALUES(TENSOR(tg_reinterpret(flags, TG_U8)), 0, 1);
}

static void bad_files_are_refused_with_the_cause(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"{'descr': '<f4', 'fortran_order': False, 'shape': (3,)}", "cut short"},
        {"{'descr': '<f4', 'fortran_order': False, 'shape': (2147483647, 2147483647, 4)}", "short"},
        {"{'descr': '<f4', 'fortran_order': False, 'shape': (99999999999999999999,)}", "2^31"},
        {"{'descr': '<f4', 'fortran_order': False, 'shape': (1,1,1,1,1,1,1,1,1)}", "rank"},
        {"{'descr': '<f4', 'fortran_order': False, 'shape': (-1,)}", "malformed"},
        {"{'descr': '<f4', 'fortran_order': False, 'shape': (1 1)}", "malformed"},
        {"{'descr': '<f4', 'shape': (1,)}", "malformed"},
        {"{'descr': '<f4", "malformed"},
        {"{'descr': '<c8', 'fortran_order': False, 'shape': (1,)}", "'<c8'"},
        {"{'descr': '|O', 'fortran_order': False, 'shape': (1,)}", "'|O'"},
        {"{'descr': [('x', '<f4')], 'fortran_order': False, 'shape': (1,)}", "records"},
        {"{'descr': [('i4', '|u1')], 'fortran_order': False, 'shape': (3,)}", "even"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++)
        EXPECT_FAILURE(tg_check(load(1, cases[i][0], "12345678", 8)), TG_INVALID, cases[i][1]);
    EXPECT_FAILURE(tg_check(load(4, "{}", "", 0)), TG_INVALID, "version 4");
    EXPECT_FAILURE(tg_check(tg_load_npy(scratch_path("absent.npy"))), TG_IO_ERROR, "absent.npy");
}

static void every_type_and_shape_comes_back(void **state)
{
    (void)state;
    const tg_shape shapes[] = {TG_SHAPE(2, 4), TG_SHAPE(6), TG_SHAPE(3, 0), TG_SCALAR};
    for (tg_dtype dtype = TG_BOOL; dtype <= TG_I4; dtype++) {
        for (int i = 0; i < COUNT_OF(shapes) - (tg_dtype_bits(dtype) == 4); i++) {
            tg_tensor saved = TENSOR(tg_empty(dtype, shapes[i]));
            tg_tensor_info info;
            EXPECT_OK(tg_tensor_describe(saved, &info));
            uint8_t bytes[64], back[64];
            for (size_t k = 0; k < sizeof bytes; k++)
                bytes[k] = (uint8_t)(dtype == TG_BOOL ? k % 2 : 37 * k + 1);
            EXPECT_OK(tg_submit(tg_write(saved, bytes, info.size)));
            EXPECT_OK(tg_save_npy(saved, scratch_path("out.npy")));
            tg_tensor loaded = TENSOR(tg_load_npy(scratch_path("out.npy")));
            expect_type(loaded, dtype, shapes[i]);
            EXPECT_OK(tg_sync(tg_read(loaded, back, info.size)));
            assert_memory_equal(back, bytes, info.size);
        }
    }
}

static void a_file_is_written_in_numpy_form_and_read_only_whole(void **state)
{
    (void)state;
    static const char header[] = "\x93NUMPY\1\0\x76\0"
                                 "{'descr': '<f4', 'fortran_order': False, 'shape': (3,), }  ";
    EXPECT_OK(tg_save_npy(TENSOR(tg_ones(TG_F32, TG_SHAPE(3))), scratch_path("out.npy")));
    struct buffer file = {0};
    EXPECT_OK(file_read(scratch_path("out.npy"), 1000, &file));
    assert_int_equal(file.size, 128 + 12);
    assert_memory_equal(file.bytes, header, sizeof header - 1);
    assert_int_equal(file.bytes[127], '\n');
    for (size_t size = 0; size < file.size; size++) {
        EXPECT_OK(file_replace(scratch_path("cut.npy"), file.bytes, size));
        EXPECT_FAILURE(tg_check(tg_load_npy(scratch_path("cut.npy"))), TG_INVALID, "cut.npy");
    }
    buffer_release(&file);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(every_version_and_order_is_read),
        TEST(bad_files_are_refused_with_the_cause),
        TEST(every_type_and_shape_comes_back),
        TEST(a_file_is_written_in_numpy_form_and_read_only_whole),
    };
    return run_on_each_device(tests, COUNT_OF(tests));
}
