// A checked module: the signatures of its kernels, and the way from one of them to IR.
//
// A module is immutable, so any number of threads may use it at once.
#ifndef TEGULA_LANG_MODULE_H
#define TEGULA_LANG_MODULE_H

#include "ir/ir.h"
#include "lang/messages.h"

enum { MAX_SOURCE_BYTES = 16 << 20, MAX_GENERICS = 32, MAX_PARAMETERS = 64 };

// A file that a module was made from.
struct module_file {
    const char *name; // as it was opened, and as messages give it
    const char *text; // of a C file, only the kernel language; its other lines are empty
    size_t size;
    // For each of its #include lines, in order, the file that it brought in, or -1 if that was in
    // already. Unless the options are sealed, this is ignored and includes come from the disk.
    int include_count;
    const int *includes;
};

struct module_options {
    // The module is files[0]. If its text is NULL, it is read from disk by its name. Passing a
    // module's own `files` and `defines` back, with `sealed`, makes it again without the disk.
    int file_count;
    const struct module_file *files;
    bool sealed; // also skips trying the kernels, which was done when the files were first read
    int folder_count;
    const char *const *folders; // -I
    int define_count;
    const char *const *defines; // -D: "NAME" or "NAME=value"
    bool no_unsafe;
};

enum generic_kind { GENERIC_TYPE, GENERIC_INT, GENERIC_BOOL };

struct generic {
    const char *name;
    enum generic_kind kind;
    bool has_default;
};

enum parameter_kind {
    PARAMETER_SCALAR,
    PARAMETER_CONST,
    PARAMETER_MUT,
    PARAMETER_ATOMIC,
    // A raw pointer of an unsafe kernel. It is given a tensor of any shape, which the runtime keeps
    // alive and orders as a read or a write, but does not test for overlap.
    PARAMETER_CONST_POINTER,
    PARAMETER_POINTER,
};

enum cut { CUT_WHOLE, CUT_ONE, CUT_SIZED }; // [:], [h], [m : BM]

struct parameter_axis {
    const char *text; // the extent as written
    int extent;       // which of the kernel's extents it is, or -1
    int generic;      // which generic it is, or -1
    enum cut cut;
    int grid_axis;     // if it is cut
    int piece_generic; // which generic the size of its piece is, or -1
    int offsets;       // which parameter bounds the segments of its cut, or -1
};

struct parameter {
    const char *name;
    enum parameter_kind kind;
    tg_dtype dtype; // DTYPE_NONE if it is a generic's
    int generic;    // that generic, or -1
    int rank;
    bool has_pieces; // it has an `at`
    int variable;    // the module variable that it stands for, or -1
    // A scalar takes this slot. A tensor or pointer has its address there, and then an extent and
    // a stride for each axis; a pointer has one axis, whose extent is the elements that it spans.
    int slot;
    struct parameter_axis axes[TG_MAX_RANK];
};

struct extent {
    const char *name;
    int parameter, axis; // where it first stands alone
};

struct kernel {
    const char *name;
    const char *signature; // as written, on one line
    const struct location *location;
    bool is_unsafe, has_fast_math;
    int generic_count, extent_count;
    struct generic *generics;
    struct extent *extents;
    // The declared parameters, then an atomic one for each module variable that the kernel uses.
    int declared_count, parameter_count;
    struct parameter *parameters;
    int grid_rank;   // by its `at`s
    bool needs_grid; // it has no `at` and no `mut`, so the launch gives the grid
    int slot_count;
    const struct function *function;
};

// `atomic int counter = 1;` The runtime keeps one contiguous tensor of it for each device.
struct module_variable {
    const char *name;
    tg_dtype dtype;
    tg_shape shape;
    uint64_t bits; // every element's first value
};

struct module {
    int file_count, define_count, kernel_count, variable_count;
    struct module_file *files;
    const char **defines;
    struct kernel *kernels;
    struct module_variable *variables;
    const struct unit *unit;
    struct messages warnings; // from trying the kernels
    struct arena arena;
};

// Reads and checks a module. It copies what it needs from the options.
tg_status module_create(const struct module_options *options, struct module **module);
void module_destroy(struct module *module);
const struct kernel *module_find_kernel(const struct module *module, const char *name);

// What a variant assumes of a slot.
enum slot_class {
    CLASS_ANY,
    CLASS_ALIGNED,  // an address or positive stride that is a multiple of 16 bytes
    CLASS_POSITIVE, // a stride below 2^38, as aligned ones are; an extent
    CLASS_UNIT,     // a stride of 1
    CLASS_EMPTY,    // an extent of 0
    CLASS_BY_8,     // a positive extent that is a multiple of 8
    CLASS_BY_16,
    CLASS_MODERATE, // an f32 scalar of a [[fast_math]] kernel, that is positive: see IR_MODERATE
    // The fine classes, for elements of less than 4 bytes: multiples of so many bytes.
    CLASS_ADDRESS_BY_4,
    CLASS_ADDRESS_BY_8,
    CLASS_STRIDE_BY_4,
    CLASS_STRIDE_BY_8,
};

// The bytes that a class's addresses or strides are multiples of; 0 if it promises none.
static inline int slot_class_alignment(enum slot_class class)
{
    return class == CLASS_ALIGNED                                      ? 16
           : class == CLASS_ADDRESS_BY_8 || class == CLASS_STRIDE_BY_8 ? 8
           : class == CLASS_ADDRESS_BY_4 || class == CLASS_STRIDE_BY_4 ? 4
                                                                       : 0;
}

enum {
    // The low bits of a variant's flags are enum ir_options.
    VARIANT_UNOPTIMIZED = 1 << 8,
    VARIANT_SANITIZED = 1 << 9,
};

#define GENERIC_UNSET INT64_MIN // takes its default

// Everything that selects one compilation of a kernel. Its first variant_size bytes are its key.
struct variant {
    uint32_t flags;
    int32_t architecture;      // such as 90; 0 for a CPU
    int32_t hints[HINT_COUNT]; // from the launch; 0 keeps the source's
    int32_t grid_rank;
    // An int64_t for each generic, then a byte of enum slot_class for each parameter's slot.
    int64_t data[MAX_GENERICS + MAX_SLOTS / 8];
};

size_t variant_size(const struct kernel *kernel);

// Lowers one variant to IR, ready for ir_prepare. Inside arena_try.
struct ir_function *module_lower(struct arena *arena, const struct module *module,
                                 const struct kernel *kernel, const struct variant *variant);

// The element type and shape of a parameter, from the generics (which may be GENERIC_UNSET) and the
// kernel's extents (-1 where unknown). The message names what is missing.
tg_status module_parameter_type(const struct module *module, const struct kernel *kernel,
                                int parameter, const int64_t *generics, const int64_t *extents,
                                tg_dtype *dtype, tg_shape *shape);

#endif
