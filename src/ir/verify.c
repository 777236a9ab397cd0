// Checks a function against the rules of ops.def, in one walk.
//
// The table gives each op's count of operands and the element types of the first; its form, or the
// op itself, gives the rest. Each `*_fault` function returns the rule that is broken, or NULL.
#include "ir/ir.h"

#include <string.h>

// Passes may grow a tile past the language's limit, but its elements are always counted in an int.
enum { MAX_ELEMENTS = 1 << 30 };

enum {
    DTYPES_IN_MEMORY = DTYPES_ALL & ~(DTYPES_BOOL | DTYPES_PACKED),
    DTYPES_F8 = DTYPE_BIT(TG_F8E4M3) | DTYPE_BIT(TG_F8E5M2),
    DTYPES_HALF = DTYPE_BIT(TG_F16) | DTYPE_BIT(TG_BF16),
    DTYPES_BYTE = DTYPE_BIT(TG_I8) | DTYPE_BIT(TG_U8),
};

struct verifier {
    const struct ir_function *f;
    const char *stage;
    const struct ir_op **visible; // by id: the values that the current op may use
    bool *defined;                // by id
};

#define REQUIRE(condition, fault) \
    do {                          \
        if (!(condition))         \
            return (fault);       \
    } while (0)

static struct ir_type operand_type(const struct ir_op *op, int index)
{
    return op->operands[index]->type;
}

static bool is_scalar_of(const struct ir_op *op, tg_dtype dtype)
{
    return op->type.rank == 0 && op->type.dtype == dtype;
}

static bool has_shape_and_dtype(const struct ir_op *op, struct ir_type shape, tg_dtype dtype)
{
    return op->type.dtype == dtype && ir_same_shape(op->type, shape);
}

static bool is_axis(int axis, struct ir_type type)
{
    return axis >= 0 && axis < type.rank;
}

static bool bits_fit(uint64_t bits, tg_dtype dtype)
{
    int width = dtype == TG_BOOL ? 1 : tg_dtype_bits(dtype);
    return width == 64 || bits >> width == 0;
}

static bool has_value(enum ir_opcode opcode)
{
    return opcode != IR_STORE && opcode != IR_SCATTER && opcode != IR_FENCE && opcode != IR_PRINT &&
           opcode != IR_ASSUME && ir_opcodes[opcode].form != IR_FORM_CONTROL;
}

static const char *type_fault(const struct ir_op *op)
{
    struct ir_type type = op->type;
    if (!has_value(op->opcode))
        return type.dtype == DTYPE_NONE ? NULL : "it must have no value";
    REQUIRE(dtype_in(type.dtype, DTYPES_ALL), "it has no element type");
    REQUIRE(type.rank >= 0 && type.rank <= TG_MAX_RANK, "its rank is out of range");
    if (op->opcode == IR_VIEW)
        return NULL;
    for (int k = 0; k < TG_MAX_RANK; k++)
        REQUIRE(k < type.rank ? type.shape[k] > 0 : type.shape[k] == 0, "an extent is wrong");
    REQUIRE(ir_element_count(type) <= MAX_ELEMENTS, "it has too many elements");
    return NULL;
}

static const char *leaf_fault(const struct ir_op *op)
{
    int index = op->attributes.index;
    switch (op->opcode) {
    case IR_CONSTANT:
        return bits_fit(op->attributes.bits, op->type.dtype) ? NULL : "its bits exceed its type";
    case IR_PARAMETER:
        REQUIRE(index >= 0 && index < MAX_SLOTS, "there is no such slot");
        return op->type.rank == 0 ? NULL : "it must be a scalar";
    case IR_IOTA:
        return op->type.dtype == TG_I32 && op->type.rank == 1 ? NULL : "it must be a row of i32";
    case IR_ARGUMENT:
    case IR_RESULT:
        return "it must be in no list of ops";
    default:
        REQUIRE(index >= 0 && index < TG_MAX_RANK, "there is no such grid axis");
        return is_scalar_of(op, TG_I32) ? NULL : "it must be a scalar i32";
    }
}

static bool converts_to(tg_dtype from, tg_dtype to)
{
    if (dtype_in(from, DTYPES_NUMBER | DTYPES_BOOL) && dtype_in(to, DTYPES_NUMBER))
        return true;
    if (from == TG_F32 || to == TG_F32)
        return dtype_in(from == TG_F32 ? to : from, DTYPES_NARROW);
    if (from == TG_F64)
        return dtype_in(to, DTYPES_HALF);
    return (from == TG_I8 && to == TG_I4) || (from == TG_I4 && to == TG_I8);
}

static const char *elementwise_fault(const struct ir_op *op)
{
    for (int i = 0; i < op->operand_count; i++)
        REQUIRE(ir_same_shape(operand_type(op, i), op->type), "an operand has another shape");
    tg_dtype from = operand_type(op, 0).dtype, to = op->type.dtype;
    if (op->opcode == IR_CONVERT)
        return converts_to(from, to) ? NULL : "there is no such conversion";
    if (op->opcode == IR_BITCAST)
        return to != TG_BOOL && tg_dtype_bits(from) == tg_dtype_bits(to) ? NULL
                                                                         : "the widths differ";
    bool compares = ir_form_of(op) == IR_FORM_COMPARE;
    REQUIRE(!compares || to == TG_BOOL, "it must give bools");
    for (int i = op->opcode == IR_SELECT; i < op->operand_count; i++)
        REQUIRE(operand_type(op, i).dtype == (compares ? from : to), "the element types differ");
    return NULL;
}

static bool same_but_for_axis(struct ir_type a, struct ir_type b, int axis)
{
    a.shape[axis] = b.shape[axis];
    return ir_same_shape(a, b);
}

static const char *packing_fault(struct ir_type elements, struct ir_type bytes)
{
    int last = elements.rank - 1;
    REQUIRE(bytes.dtype == TG_U8 && elements.dtype != TG_BOOL, "the element types are wrong");
    REQUIRE(last >= 0 && same_but_for_axis(elements, bytes, last), "the leading axes differ");
    int64_t bits = (int64_t)elements.shape[last] * tg_dtype_bits(elements.dtype);
    return bits == (int64_t)bytes.shape[last] * 8 ? NULL : "the counts of bits differ";
}

static const char *concat_fault(const struct ir_op *op)
{
    struct ir_type a = operand_type(op, 0), b = operand_type(op, 1);
    int axis = op->attributes.index;
    REQUIRE(is_axis(axis, a), "there is no such axis");
    REQUIRE(a.dtype == b.dtype, "the element types differ");
    REQUIRE(same_but_for_axis(a, b, axis) && same_but_for_axis(a, op->type, axis),
            "the other axes differ");
    return op->type.shape[axis] - a.shape[axis] == b.shape[axis] ? NULL : "its extent is wrong";
}

// For the ops that keep the rank and treat each axis by itself.
static const char *axes_fault(const struct ir_op *op)
{
    struct ir_type from = operand_type(op, 0), to = op->type;
    REQUIRE(from.rank == to.rank, "the ranks differ");
    unsigned taken = 0;
    for (int k = 0; k < to.rank; k++) {
        int given = op->attributes.axes[k];
        if (op->opcode == IR_BROADCAST) {
            REQUIRE(from.shape[k] == 1 || from.shape[k] == to.shape[k], "an axis cannot repeat");
        } else if (op->opcode == IR_SLICE) {
            REQUIRE(given >= 0 && given <= from.shape[k] - to.shape[k], "it leaves its operand");
        } else {
            REQUIRE(is_axis(given, from) && !(taken >> given & 1), "the axes are no permutation");
            REQUIRE(from.shape[given] == to.shape[k], "an extent is wrong");
            taken |= 1U << given;
        }
    }
    return NULL;
}

static const char *shape_fault(const struct ir_op *op)
{
    struct ir_type from = operand_type(op, 0);
    if (op->opcode == IR_PACK)
        return packing_fault(from, op->type);
    if (op->opcode == IR_UNPACK)
        return packing_fault(op->type, from);
    REQUIRE(from.dtype == op->type.dtype, "the element types differ");
    if (op->opcode == IR_RESHAPE)
        return ir_element_count(from) == ir_element_count(op->type)
                   ? NULL
                   : "the counts of elements differ";
    if (op->opcode == IR_CONCAT)
        return concat_fault(op);
    return op->opcode == IR_BROADCAST && from.rank == 0 ? NULL : axes_fault(op);
}

static bool is_combiner_operand(const struct ir_op *value, const struct ir_region *region)
{
    return value->region == region || value->opcode == IR_CONSTANT;
}

static const char *combine_fault(const struct ir_op *op)
{
    struct ir_type expected = operand_type(op, 0);
    REQUIRE(is_axis(op->attributes.index, expected), "there is no such axis");
    if (op->opcode == IR_REDUCE)
        expected.shape[op->attributes.index] = 1;
    REQUIRE(ir_same_type(expected, op->type), "its type is wrong");
    REQUIRE(bits_fit(op->attributes.bits, expected.dtype), "its identity exceeds its type");

    const struct ir_region *region = op->regions[0];
    REQUIRE(region->argument_count == 2 && is_scalar_of(region->arguments[0], expected.dtype) &&
                is_scalar_of(region->arguments[1], expected.dtype),
            "its region must take two scalars");
    REQUIRE(region->yield_count == 1 && is_scalar_of(region->yields[0], expected.dtype) &&
                is_combiner_operand(region->yields[0], region),
            "its region must yield one scalar of its own");
    IR_EACH_OP (inner, region) {
        REQUIRE((ir_is_elementwise(inner) || inner->opcode == IR_CONSTANT) && inner->type.rank == 0,
                "its region may hold only element-wise scalar ops");
        for (int i = 0; i < inner->operand_count; i++)
            REQUIRE(is_combiner_operand(inner->operands[i], region),
                    "its region may use only its arguments and constants");
    }
    return NULL;
}

static const char *take_or_put_fault(const struct ir_op *op)
{
    struct ir_type part = operand_type(op, 0), row = operand_type(op, 1);
    REQUIRE(is_axis(op->attributes.index, part), "there is no such axis");
    REQUIRE(row.dtype == TG_I32 && row.rank == 1, "its indices must be a row of i32");
    part.shape[op->attributes.index] = row.shape[0];
    if (op->opcode == IR_TAKE)
        return ir_same_type(op->type, part) ? NULL : "its type is wrong";
    REQUIRE(ir_same_type(operand_type(op, 2), part) &&
                has_shape_and_dtype(op->operands[3], part, TG_BOOL),
            "its values or its mask do not suit its indices");
    return ir_same_type(op->type, operand_type(op, 0)) ? NULL : "its type is wrong";
}

static const char *product_shape_fault(struct ir_type a, struct ir_type b, struct ir_type sum)
{
    REQUIRE((a.rank == 2 || a.rank == 3) && b.rank == a.rank && sum.rank == a.rank,
            "the ranks must all be 2 or 3");
    int row = a.rank - 2, column = a.rank - 1;
    REQUIRE(row == 0 || (a.shape[0] == sum.shape[0] && b.shape[0] == sum.shape[0]),
            "the batches differ");
    REQUIRE(a.shape[row] == sum.shape[row] && b.shape[column] == sum.shape[column] &&
                a.shape[column] == b.shape[row],
            "the extents do not make a matrix product");
    return NULL;
}

static bool multiplies(tg_dtype a, tg_dtype b, tg_dtype sum)
{
    if (sum == TG_I32)
        return dtype_in(a, DTYPES_BYTE) && dtype_in(b, DTYPES_BYTE);
    if (sum == TG_F32)
        return a == b && (dtype_in(a, DTYPES_HALF | DTYPES_F8) || a == TG_TF32 || a == TG_F32);
    return sum == TG_F64 && a == TG_F64 && b == TG_F64;
}

static const char *product_fault(const struct ir_op *op)
{
    struct ir_type a = operand_type(op, 0), b = operand_type(op, 1), sum = operand_type(op, 2);
    REQUIRE(ir_same_type(sum, op->type), "its type must be its sum's");
    const char *fault = product_shape_fault(a, b, sum);
    if (fault)
        return fault;
    if (op->opcode == IR_MMA)
        return multiplies(a.dtype, b.dtype, sum.dtype) ? NULL : "the element types are wrong";

    struct ir_type a_scales = operand_type(op, 3), b_scales = operand_type(op, 4);
    REQUIRE(a.dtype == b.dtype && (dtype_in(a.dtype, DTYPES_F8) || a.dtype == TG_F4E2M1) &&
                sum.dtype == TG_F32,
            "the element types are wrong");
    REQUIRE(a_scales.dtype == b_scales.dtype &&
                (a_scales.dtype == TG_F8E8M0 || a_scales.dtype == TG_F8E4M3),
            "the scales' element types are wrong");
    REQUIRE(a.rank == 2 && !product_shape_fault(a_scales, b_scales, sum) &&
                a.shape[1] % a_scales.shape[1] == 0,
            "the scales' shapes are wrong");
    return NULL;
}

static const char *view_fault(const struct ir_op *op)
{
    int rank = op->type.rank;
    REQUIRE(rank >= 1 && op->operand_count == 2 + 2 * rank, "its count of operands is wrong");
    REQUIRE(dtype_in(op->type.dtype, DTYPES_IN_MEMORY), "memory has no such element type");
    REQUIRE(is_scalar_of(op->operands[0], TG_U64), "its base must be a scalar u64");
    REQUIRE(is_scalar_of(op->operands[1], TG_I64), "its offset must be a scalar i64");
    for (int k = 0; k < rank; k++) {
        REQUIRE(is_scalar_of(op->operands[2 + k], TG_I32), "an extent must be a scalar i32");
        REQUIRE(is_scalar_of(op->operands[2 + rank + k], TG_I64), "a stride must be a scalar i64");
    }
    return NULL;
}

static const char *section_fault(const struct ir_op *op)
{
    REQUIRE(op->operand_count >= 2 && op->operands[0]->opcode == IR_VIEW, "it needs a view");
    struct ir_type view = operand_type(op, 0);
    struct ir_type tile = op->opcode == IR_LOAD ? op->type : operand_type(op, 1);
    REQUIRE(tile.dtype == view.dtype && tile.rank == view.rank, "the tile does not suit the view");
    REQUIRE(op->opcode == IR_STORE || is_scalar_of(op->operands[1], view.dtype),
            "its padding must be a scalar of its element type");
    REQUIRE(op->operand_count == 2 + view.rank, "it needs a start for each axis");
    for (int k = 0; k < view.rank; k++)
        REQUIRE(is_scalar_of(op->operands[2 + k], TG_I32), "a start must be a scalar i32");
    return op->attributes.access.order == IR_WEAK ? NULL : "its order must be weak";
}

static bool has_atomic(int kind, tg_dtype dtype)
{
    if (dtype_in(dtype, DTYPES_INTEGER))
        return tg_dtype_bits(dtype) >= 32 && kind >= 0 && kind <= IR_ATOMIC_COMPARE_EXCHANGE;
    if (dtype_in(dtype, DTYPES_REAL))
        return kind == IR_ATOMIC_ADD || kind == IR_ATOMIC_EXCHANGE;
    return dtype_in(dtype, DTYPES_HALF) && kind == IR_ATOMIC_ADD;
}

static const char *elements_access_fault(const struct ir_op *op)
{
    bool is_atomic = op->opcode == IR_ATOMIC;
    bool compares = is_atomic && op->attributes.index == IR_ATOMIC_COMPARE_EXCHANGE;
    REQUIRE(op->operand_count == 4 + compares, "its count of operands is wrong");
    struct ir_type base = operand_type(op, 0), values = operand_type(op, 3);
    REQUIRE(dtype_in(values.dtype, DTYPES_IN_MEMORY), "memory has no such element type");
    REQUIRE(base.rank == 0 || ir_same_shape(base, values), "its base has another shape");
    REQUIRE(has_shape_and_dtype(op->operands[1], values, TG_I64), "its offsets' type is wrong");
    REQUIRE(has_shape_and_dtype(op->operands[2], values, TG_BOOL), "its mask's type is wrong");
    REQUIRE(op->opcode == IR_SCATTER || ir_same_type(op->type, values), "its type is wrong");
    REQUIRE(!compares || ir_same_type(operand_type(op, 4), values),
            "the expected values' type is wrong");
    REQUIRE(!is_atomic || has_atomic(op->attributes.index, values.dtype),
            "there is no such atomic op");
    return NULL;
}

static const char *print_fault(const struct ir_op *op)
{
    const char *text = op->attributes.text;
    REQUIRE(text, "it has no text");
    int count = 0;
    for (; (text = strchr(text, '%')); text++) {
        text += 1 + strspn(text + 1, "-+ #.0123456789");
        REQUIRE(*text && strchr("%duxXofegEG", *text), "a conversion is unknown");
        if (*text == '%')
            continue;
        REQUIRE(count < op->operand_count, "it has too few operands");
        tg_dtype dtype = operand_type(op, count++).dtype;
        REQUIRE(strchr("fegEG", *text) ? dtype == TG_F64 : dtype == TG_I64 || dtype == TG_U64,
                "an operand does not suit its conversion");
    }
    return count == op->operand_count ? NULL : "it has too many operands";
}

static const char *check_fault(const struct ir_function *f, const struct ir_op *op)
{
    REQUIRE(ir_same_type(op->type, operand_type(op, 0)), "its type must be its condition's");
    REQUIRE(has_shape_and_dtype(op->operands[1], op->type, TG_I64) &&
                has_shape_and_dtype(op->operands[2], op->type, TG_I64),
            "its values must be i64, of its shape");
    int site = op->attributes.index;
    return site >= 0 && site < f->plan->site_count ? NULL : "there is no such site";
}

static const char *effect_fault(const struct ir_function *f, const struct ir_op *op)
{
    switch (op->opcode) {
    case IR_FENCE:
    case IR_ASSUME:
        return NULL;
    case IR_PRINT:
        return print_fault(op);
    case IR_CHECK:
        return check_fault(f, op);
    default:
        break;
    }
    int chain = op->attributes.access.chain;
    REQUIRE(chain >= 0 && (chain < IR_CHAIN_FIRST_FREE || chain < f->chain_count),
            "there is no such chain");
    REQUIRE(chain != IR_CHAIN_NONE || ir_form_of(op) == IR_FORM_READ, "a write needs a chain");
    bool is_section = op->opcode == IR_LOAD || op->opcode == IR_STORE;
    return is_section ? section_fault(op) : elements_access_fault(op);
}

// Whether `values`, after the first `skipped`, have the types of the op's results.
static bool match_results(const struct ir_op *op, struct ir_op *const *values, int count,
                          int skipped)
{
    if (count != skipped + op->result_count)
        return false;
    for (int i = 0; i < op->result_count; i++)
        if (!ir_same_type(values[skipped + i]->type, op->results[i]->type))
            return false;
    return true;
}

static const char *if_fault(const struct ir_op *op)
{
    REQUIRE(operand_type(op, 0).rank == 0, "its condition must be a scalar");
    for (int r = 0; r < 2; r++) {
        const struct ir_region *region = op->regions[r];
        REQUIRE(region->argument_count == 0, "its regions take no arguments");
        REQUIRE(match_results(op, region->yields, region->yield_count, 0),
                "a region does not yield its results");
    }
    return NULL;
}

static const char *loop_fault(const struct ir_op *op)
{
    const struct ir_region *body = op->regions[0];
    REQUIRE(match_results(op, op->operands, op->operand_count, ir_first_carried_operand(op)),
            "its initial values do not match its results");
    REQUIRE(match_results(op, body->arguments, body->argument_count, ir_first_carried_argument(op)),
            "its arguments do not match its results");
    REQUIRE(match_results(op, body->yields, body->yield_count, 1),
            "its yields do not match its results");
    REQUIRE(is_scalar_of(body->yields[0], TG_BOOL), "it must yield whether to go on");
    if (op->opcode == IR_LOOP)
        return NULL;
    REQUIRE(body->arguments[0]->type.rank == 0, "its counter must be a scalar");
    for (int i = 0; i < 3; i++)
        REQUIRE(ir_same_type(operand_type(op, i), body->arguments[0]->type),
                "its bounds must have its counter's type");
    return NULL;
}

static const char *meaning_fault(const struct ir_function *f, const struct ir_op *op)
{
    switch (ir_form_of(op)) {
    case IR_FORM_LEAF:
        return leaf_fault(op);
    case IR_FORM_SHAPE:
        return shape_fault(op);
    case IR_FORM_TILE:
        if (op->opcode == IR_TAKE || op->opcode == IR_PUT)
            return take_or_put_fault(op);
        return op->regions[0] ? combine_fault(op) : product_fault(op);
    case IR_FORM_ADDRESS:
        return view_fault(op);
    case IR_FORM_READ:
    case IR_FORM_WRITE:
        return effect_fault(f, op);
    case IR_FORM_CONTROL:
        return op->opcode == IR_IF ? if_fault(op) : loop_fault(op);
    default:
        return elementwise_fault(op);
    }
}

static const char *use_fault(const struct verifier *v, const struct ir_op *value, bool takes_view)
{
    REQUIRE(value, "it uses a null value");
    REQUIRE(value->id >= 0 && value->id < v->f->op_count && v->visible[value->id] == value,
            "it uses a value that is not defined before it, in a region around it");
    REQUIRE(value->type.dtype != DTYPE_NONE, "it uses an op that has no value");
    REQUIRE(takes_view || value->opcode != IR_VIEW, "only a load or store may use a view");
    return NULL;
}

static int region_count(enum ir_opcode opcode)
{
    if (opcode == IR_IF)
        return 2;
    return opcode == IR_FOR || opcode == IR_LOOP || opcode == IR_REDUCE || opcode == IR_SCAN;
}

// What the table says, and that the op's pointers are safe to follow.
static const char *structure_fault(const struct verifier *v, const struct ir_op *op)
{
    const struct ir_opcode_info *info = &ir_opcodes[op->opcode];
    REQUIRE(op->location, "it has no location");
    REQUIRE(info->operand_count < 0 || op->operand_count == info->operand_count,
            "its count of operands is wrong");
    for (int i = 0; i < op->operand_count; i++) {
        bool takes_view = i == 0 && (op->opcode == IR_LOAD || op->opcode == IR_STORE);
        const char *fault = use_fault(v, op->operands[i], takes_view);
        if (fault)
            return fault;
    }
    REQUIRE(op->operand_count == 0 || dtype_in(operand_type(op, 0).dtype, info->dtypes),
            "it does not take that element type");
    for (int r = 0; r < 2; r++) {
        REQUIRE((op->regions[r] != NULL) == (r < region_count(op->opcode)),
                "its count of regions is wrong");
        REQUIRE(!op->regions[r] ||
                    (op->regions[r]->owner == op && op->regions[r]->depth == op->region->depth + 1),
                "its region is not its own");
    }
    REQUIRE(op->result_count == 0 || info->form == IR_FORM_CONTROL, "it must have no results");
    return NULL;
}

static void report(const struct verifier *v, const struct ir_op *op, const char *fault)
{
    if (!fault)
        return;
    struct arena *arena = v->f->arena;
    struct buffer operands = {.arena = arena};
    for (int i = 0; i < op->operand_count && op->operands[i]; i++)
        buffer_print(&operands, "%s%s %s", i ? ", " : "", ir_opcodes[op->operands[i]->opcode].name,
                     ir_type_text(arena, operand_type(op, i)));
    arena_fail(arena, TG_INTERNAL_ERROR,
               "internal error: after %s, kernel '%s' has a bad op from line %u: %s %s(%s): %s",
               v->stage, v->f->name, op->location ? op->location->line : 0,
               op->type.dtype == DTYPE_NONE ? "void" : ir_type_text(arena, op->type),
               ir_opcodes[op->opcode].name, buffer_text(&operands), fault);
}

static const char *definition_fault(const struct verifier *v, const struct ir_op *op,
                                    const struct ir_region *region)
{
    REQUIRE(op->id >= 0 && op->id < v->f->op_count, "its id is out of range");
    REQUIRE(!v->defined[op->id], "its id is taken");
    REQUIRE(op->region == region, "it names another region than the one that holds it");
    return type_fault(op);
}

static void define(struct verifier *v, const struct ir_op *op, const struct ir_region *region)
{
    report(v, op, definition_fault(v, op, region));
    v->defined[op->id] = true;
}

static void set_visible(struct verifier *v, struct ir_op *const *values, int count, bool visible)
{
    for (int i = 0; i < count; i++)
        v->visible[values[i]->id] = visible ? values[i] : NULL;
}

static void verify_region(struct verifier *v, const struct ir_region *region);

static void verify_op(struct verifier *v, const struct ir_op *op, const struct ir_region *region)
{
    define(v, op, region);
    report(v, op, structure_fault(v, op));
    for (int r = 0; r < region_count(op->opcode); r++)
        verify_region(v, op->regions[r]);
    for (int i = 0; i < op->result_count; i++) {
        const struct ir_op *result = op->results[i];
        if (!result || result->opcode != IR_RESULT || result->owner != op ||
            result->attributes.index != i)
            report(v, op, "a result is not its own");
        else
            define(v, result, region);
    }
    report(v, op, meaning_fault(v->f, op));
    v->visible[op->id] = op;
    set_visible(v, op->results, op->result_count, true);
}

static void verify_region(struct verifier *v, const struct ir_region *region)
{
    for (int i = 0; i < region->argument_count; i++) {
        const struct ir_op *argument = region->arguments[i];
        define(v, argument, region);
        if (argument->opcode != IR_ARGUMENT || argument->attributes.index != i)
            report(v, argument, "it is not that argument of its region");
    }
    set_visible(v, region->arguments, region->argument_count, true);
    IR_EACH_OP (op, region) {
        verify_op(v, op, region);
        if (!op->next && op != region->last)
            report(v, op, "it ends its region, which names another last op");
    }
    for (int i = 0; i < region->yield_count; i++)
        report(v, region->owner, use_fault(v, region->yields[i], false));

    set_visible(v, region->arguments, region->argument_count, false);
    IR_EACH_OP (op, region) {
        v->visible[op->id] = NULL;
        set_visible(v, op->results, op->result_count, false);
    }
}

void ir_verify(const struct ir_function *function, const char *stage)
{
    struct arena *arena = function->arena;
    const struct ir_region *body = function->body;
    if (body->owner || body->argument_count || body->yield_count)
        arena_fail(arena, TG_INTERNAL_ERROR,
                   "internal error: after %s, the body of kernel '%s' takes or yields values",
                   stage, function->name);
    struct verifier verifier = {
        .f = function,
        .stage = stage,
        .visible = ARENA_NEW(arena, const struct ir_op *, function->op_count),
        .defined = ARENA_NEW(arena, bool, function->op_count),
    };
    verify_region(&verifier, body);
}
