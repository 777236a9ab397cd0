// Lists the cases, and writes their kernels.
#include "lane_cases.h"

#include "target/ptx/element/arithmetic.h"

tg_dtype lane_case_operand(const struct lane_case *c, int k)
{
    return c->opcode == IR_SELECT && k ? c->to : c->from;
}

static void add(struct lane_cases *list, struct lane_case c)
{
    ARENA_PUSH(&list->arena, list->cases, list->count, c);
}

// The constants that have short cuts, on either side. A guard keeps some from some ops.
static void add_constants(struct lane_cases *list, struct lane_case c)
{
    bool divides = c.opcode == IR_DIV || c.opcode == IR_REM;
    bool shifts = c.opcode == IR_SHL || c.opcode == IR_SHR;
    bool is_float = dtype_is_float(c.from);
    const double reals[] = {1, -0.25, 3};
    for (int i = 0; i < 3; i++) {
        c.constant = is_float ? dtype_encode(c.from, reals[i]) : dtype_wrap(c.from, i - 1);
        for (int k = 0; k < 2; k++) {
            c.is_constant[k] = true;
            c.is_constant[!k] = false;
            if (is_float || k == 0 || !((divides && i < 2) || (shifts && i < 1)))
                add(list, c);
        }
    }
}

// Each method of division by a constant, at both ends of its range.
static void add_divisors(struct lane_cases *list, struct lane_case c)
{
    wide highest = dtype_highest(c.from);
    const wide divisors[] = {3,
                             7,
                             16,
                             -10,
                             highest / 2 + 2,
                             highest,
                             dtype_lowest(c.from) - 2 * !dtype_is_signed(c.from)};
    c.is_constant[1] = true;
    for (size_t i = 0; i < sizeof divisors / sizeof *divisors; i++) {
        c.constant = dtype_wrap(c.from, divisors[i]);
        add(list, c);
    }
}

static void add_arithmetic(struct lane_cases *list, enum ir_opcode opcode, tg_dtype dtype)
{
    const struct ir_opcode_info *info = &ir_opcodes[opcode];
    bool compares = info->form == IR_FORM_COMPARE;
    struct lane_case c = {.opcode = opcode, .from = dtype, .to = compares ? TG_BOOL : dtype};
    add(list, c);
    bool has_short_cuts = dtype == TG_BOOL || dtype == TG_I8 || dtype == TG_U64;
    if (dtype_is_float(dtype) ? opcode == IR_DIV
                              : has_short_cuts && info->operand_count == 2 && !compares)
        add_constants(list, c);
    if (dtype_is_integer(dtype) && (opcode == IR_DIV || opcode == IR_REM))
        add_divisors(list, c);
    c.fast = true;
    if (dtype == TG_F32)
        add(list, c);
}

static bool converts(tg_dtype from, tg_dtype to)
{
    if (dtype_in(from, DTYPES_NARROW) || dtype_in(to, DTYPES_NARROW))
        return from == TG_F32 || to == TG_F32 || (from == TG_F64 && tg_dtype_bits(to) == 16);
    return true;
}

static void add_moves(struct lane_cases *list, tg_dtype from, tg_dtype to)
{
    struct lane_case c = {.opcode = IR_CONVERT, .from = from, .to = to};
    if (from != to && converts(from, to))
        add(list, c);
    c.opcode = IR_BITCAST;
    if (from != TG_BOOL && to != TG_BOOL && tg_dtype_bits(from) == tg_dtype_bits(to))
        add(list, c);
    c.opcode = IR_SELECT;
    if (from == TG_BOOL)
        add(list, c);
    for (int i = 0; i < 4 && from == TG_BOOL && to == TG_BOOL; i++)
        add(list, (struct lane_case){IR_SELECT, from, to, .is_constant = {false, i < 2, i >= 2},
                                     .constant = (uint64_t)i % 2});
}

static void list_cases(struct lane_cases *list)
{
    unsigned dtypes =
        DTYPES_BOOL | DTYPES_NUMBER | DTYPE_BIT(TG_F16) | DTYPE_BIT(TG_BF16) | DTYPE_BIT(TG_TF32);
    if (list->is_hopper)
        dtypes |= DTYPE_BIT(TG_F8E4M3) | DTYPE_BIT(TG_F8E5M2);
    for (tg_dtype from = TG_BOOL; (int)from < DTYPE_COUNT; from++) {
        for (enum ir_opcode opcode = IR_ADD; opcode < IR_SELECT; opcode++)
            if (dtype_in(from, ir_opcodes[opcode].dtypes))
                add_arithmetic(list, opcode, from);
        for (tg_dtype to = TG_BOOL; (int)to < DTYPE_COUNT; to++)
            if (dtype_in(from, dtypes) && dtype_in(to, dtypes))
                add_moves(list, from, to);
    }
}

static ptx_reg thread_address(struct ptx_writer *w, int parameter, tg_dtype dtype)
{
    ptx_reg base = ptx_variable(w, PTX_64), block = ptx_variable(w, PTX_32);
    ptx_reg thread = ptx_variable(w, PTX_32);
    ptx_define(w, 0, "ld.param.u64 =, [address_#]", base, parameter);
    ptx_define(w, 0, "mov.u32 =, %ctaid.x", block);
    ptx_define(w, 0, "mov.u32 =, %tid.x", thread);
    ptx_reg index = PTX(w, PTX_32, "mad.lo.s32", block, ptx_int(w, CASE_THREADS), thread);
    ptx_reg size = ptx_int(w, (int64_t)CASE_THREAD_LANES * dtype_size(dtype));
    return PTX(w, PTX_64, "add.s64", base, PTX(w, PTX_64, "mul.wide.u32", index, size));
}

static tg_dtype stored_type(tg_dtype dtype)
{
    return dtype == TG_BOOL ? TG_U8 : dtype;
}

static void load(struct ptx_writer *w, int parameter, tg_dtype dtype, ptx_reg *lanes)
{
    int size = dtype_size(dtype);
    ptx_reg address = thread_address(w, parameter, dtype);
    for (int i = 0; i < CASE_THREAD_LANES; i += size < 4 ? 4 / size : 1) {
        lanes[i] = ptx_variable(w, size == 8 ? PTX_64 : PTX_32);
        ptx_define(w, 0, "ld.global.b# =, [$+#]", size == 8 ? 64 : 32, lanes[i], address, i * size);
        if (size < 8)
            ptx_unpack_word(w, stored_type(dtype), lanes[i], lanes + i);
    }
    for (int i = 0; i < CASE_THREAD_LANES; i++) {
        lanes[i] = ptx_convert(w, stored_type(dtype), dtype, lanes[i]);
        if (i >= CASE_THREAD_LANES / 2)
            lanes[i] = ptx_copy(w, lanes[i]);
    }
}

static void store(struct ptx_writer *w, tg_dtype dtype, const ptx_reg *lanes)
{
    int size = dtype_size(dtype);
    ptx_reg address = thread_address(w, 0, dtype);
    for (int i = 0; i < CASE_THREAD_LANES; i += size < 4 ? 4 / size : 1) {
        ptx_reg word = size == 8 ? lanes[i] : ptx_pack_word(w, stored_type(dtype), lanes + i);
        ptx_effect(w, 0, "st.global.b# [$+#], $", size == 8 ? 64 : 32, address, i * size, word);
    }
}

// Packing drops a lane's high bits, so a late lane whose high bits are wrong is spoiled first.
static ptx_reg spoil_unless_wrapped(struct ptx_writer *w, tg_dtype dtype, ptx_reg lane)
{
    if (ptx_width_of(dtype) != PTX_32 || dtype_size(dtype) == 4)
        return lane;
    ptx_reg is_wrapped = PTX(w, PTX_PREDICATE, "setp.eq.s32", lane, ptx_wrap(w, dtype, lane));
    return ptx_select(w, is_wrapped, lane, PTX(w, PTX_32, "xor.b32", lane, ptx_int(w, 0x55)));
}

static void write_kernel(struct ptx_writer *w, const struct lane_case *c)
{
    ptx_reg given[3][CASE_THREAD_LANES] = {0}, results[CASE_THREAD_LANES];
    for (int k = 0; k < ir_opcodes[c->opcode].operand_count; k++) {
        load(w, 1 + k, lane_case_operand(c, k), given[k]);
        for (int i = 0; i < CASE_THREAD_LANES && c->is_constant[k]; i++)
            given[k][i] = ptx_element_constant(w, lane_case_operand(c, k), c->constant);
    }
    for (int i = 0; i < CASE_THREAD_LANES; i++) {
        ptx_reg operands[] = {given[0][i], given[1][i], given[2][i]};
        ptx_reg result = c->has_common_divisor
                             ? ptx_divide_by_common(w, operands[0], operands[1])
                             : ptx_element(w, c->opcode, c->from, c->to, c->fast, operands);
        if (i >= CASE_THREAD_LANES / 2)
            result = spoil_unless_wrapped(w, c->to, ptx_copy(w, result));
        results[i] = ptx_convert(w, c->to, stored_type(c->to), result);
    }
    store(w, c->to, results);
    ptx_effect(w, 0, "ret");
}

static void make(struct arena *arena, void *context)
{
    struct lane_cases *list = context;
    struct ptx_module module = {arena, gpu_architecture_for(list->is_hopper ? 90 : 80, 0, NULL),
                                .preamble = {.arena = arena}};
    struct buffer entries = {.arena = arena};
    list_cases(list);
    add(list, (struct lane_case){IR_DIV, TG_F32, TG_F32, .has_common_divisor = true});
    for (int i = 0; i < list->count; i++) {
        struct ptx_writer w = {.arena = arena, .module = &module};
        write_kernel(&w, &list->cases[i]);
        buffer_print(&entries, ".visible .entry case_%d(", i);
        for (int k = 0; k < 4; k++)
            buffer_print(&entries, ".param .u64 address_%d%s", k, k < 3 ? ", " : ")\n{\n");
        ptx_print_body(&w, &entries);
        buffer_print(&entries, "}\n\n");
    }
    list->text.arena = arena;
    buffer_print(&list->text, ".version %s\n.address_size 64\n\n%s%s",
                 list->is_hopper ? "8.0\n.target sm_90a" : "7.0\n.target sm_80",
                 buffer_text(&module.preamble), buffer_text(&entries));
}

tg_status lane_cases_make(struct lane_cases *list)
{
    return arena_try(&list->arena, make, list);
}
