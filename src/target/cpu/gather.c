// Accesses with an address for each element: gathers, scatters and atomic ops.
//
// All but weak accesses are the processor's atomics, at least as strong as the order asked for.
#include "target/cpu/compiler.h"
#include "target/cpu/sanitizer.h"

struct elements_access_step {
    step_function *run;
    struct access access;
    enum ir_opcode opcode;
    enum ir_atomic kind;
    tg_dtype dtype;
    bool is_weak, is_sanitized;
    int32_t elements;
    struct element_run to, base, offsets, mask, values, expected;
};

ALWAYS_INLINE uint64_t address_of(const struct elements_access_step *step, char *scratch,
                                  int32_t element, int size)
{
    return ELEMENT_AT(u64, element_of(scratch, step->base, element)) +
           ELEMENT_AT(u64, element_of(scratch, step->offsets, element)) * (uint64_t)size;
}

// The step is a copy, so that writing elements cannot seem to change it.
ALWAYS_INLINE void move_weakly(struct elements_access_step step, char *scratch, int size)
{
    for (int32_t element = 0; element < step.elements; element++) {
        bool is_active = *element_of(scratch, step.mask, element);
        void *target = pointer_to(address_of(&step, scratch, element, size));
        const void *value = element_of(scratch, step.values, element);
        if (step.opcode == IR_GATHER)
            memcpy(element_of(scratch, step.to, element), is_active ? target : value, (size_t)size);
        else if (is_active)
            memcpy(target, value, (size_t)size);
    }
}

static const void *run_weak(const void *code, char *scratch)
{
    const struct elements_access_step *step = code;
    if (step->access.size == 1)
        move_weakly(*step, scratch, 1);
    else if (step->access.size == 2)
        move_weakly(*step, scratch, 2);
    else if (step->access.size == 4)
        move_weakly(*step, scratch, 4);
    else
        move_weakly(*step, scratch, 8);
    return step + 1;
}

// Runs `statement` with `word` pointing at the element as an unsigned integer of its size.
#define WITH_WORD(target, size, statement) \
    do {                                   \
        if ((size) == 1) {                 \
            u8 *word = (target);           \
            statement;                     \
        } else if ((size) == 2) {          \
            u16 *word = (target);          \
            statement;                     \
        } else if ((size) == 4) {          \
            u32 *word = (target);          \
            statement;                     \
        } else {                           \
            u64 *word = (target);          \
            statement;                     \
        }                                  \
    } while (0)

static uint64_t load_atomically(void *target, int size)
{
    uint64_t bits;
    WITH_WORD(target, size, bits = __atomic_load_n(word, __ATOMIC_ACQUIRE));
    return bits;
}

static void store_atomically(void *target, int size, uint64_t bits)
{
    WITH_WORD(target, size, __atomic_store_n(word, bits, __ATOMIC_RELEASE));
}

// Returns what was there.
static uint64_t compare_exchange(void *target, int size, uint64_t expected, uint64_t desired)
{
    uint64_t found;
    WITH_WORD(target, size, found = __sync_val_compare_and_swap(word, expected, desired));
    return found;
}

static uint64_t updated(enum ir_atomic kind, tg_dtype dtype, uint64_t old, uint64_t value)
{
    static const enum ir_opcode opcodes[] = {
        [IR_ATOMIC_ADD] = IR_ADD, [IR_ATOMIC_MIN] = IR_MIN, [IR_ATOMIC_MAX] = IR_MAX,
        [IR_ATOMIC_AND] = IR_AND, [IR_ATOMIC_OR] = IR_OR,   [IR_ATOMIC_XOR] = IR_XOR,
    };
    if (kind == IR_ATOMIC_EXCHANGE)
        return value;
    if (dtype_in(dtype, DTYPES_NARROW))
        return dtype_encode(dtype, dtype_decode(dtype, old) + dtype_decode(dtype, value));
    return ir_evaluate(opcodes[kind], dtype, dtype, (uint64_t[]){old, value, 0});
}

static uint64_t update_atomically(const struct elements_access_step *step, void *target,
                                  uint64_t value, uint64_t expected)
{
    int size = step->access.size;
    uint64_t old;
    if (step->kind == IR_ATOMIC_COMPARE_EXCHANGE)
        return compare_exchange(target, size, expected, value);
    if (step->kind == IR_ATOMIC_ADD && dtype_is_integer(step->dtype)) {
        WITH_WORD(target, size, old = __atomic_fetch_add(word, value, __ATOMIC_ACQ_REL));
        return old;
    }
    uint64_t found = load_atomically(target, size);
    do {
        old = found;
        found = compare_exchange(target, size, old, updated(step->kind, step->dtype, old, value));
    } while (found != old);
    return old;
}

// Makes the access of one true element, and returns what it read.
static uint64_t access_element(const struct elements_access_step *step, char *scratch,
                               int32_t element)
{
    struct access access = step->access;
    int size = access.size;
    uint64_t address = address_of(step, scratch, element, size), result = 0;
    uint64_t value = element_read(element_of(scratch, step->values, element), size);
    void *target = pointer_to(address);
    if (step->is_sanitized && !sanitizer_admits(machine_of(scratch), &access, address))
        return 0;
    if (step->opcode == IR_ATOMIC) {
        uint64_t expected = element_read(element_of(scratch, step->expected, element), size);
        result = update_atomically(step, target, value, expected);
        access.writes = step->kind != IR_ATOMIC_COMPARE_EXCHANGE || result == expected;
    } else if (step->opcode == IR_GATHER) {
        result = step->is_weak ? element_read(target, size) : load_atomically(target, size);
    } else if (step->is_weak) {
        element_write(target, size, value);
    } else {
        store_atomically(target, size, value);
    }
    if (step->is_sanitized)
        sanitizer_record(machine_of(scratch), &access, address);
    return result;
}

static const void *run_any(const void *code, char *scratch)
{
    const struct elements_access_step *step = code;
    int size = step->access.size;
    for (int32_t element = 0; element < step->elements; element++) {
        uint64_t result = 0;
        if (*element_of(scratch, step->mask, element))
            result = access_element(step, scratch, element);
        else if (step->opcode == IR_GATHER)
            result = element_read(element_of(scratch, step->values, element), size);
        if (step->opcode != IR_SCATTER)
            element_write(element_of(scratch, step->to, element), size, result);
    }
    return step + 1;
}

// Whether every block reads the same one element, which nothing writes.
static bool is_uniform_read(const struct compiler *c, const struct ir_op *op)
{
    bool is_uniform = op->opcode == IR_GATHER && op->type.rank == 0 && !op->region->owner &&
                      op->attributes.access.chain == IR_CHAIN_NONE;
    for (int k = 0; k < op->operand_count; k++)
        is_uniform = is_uniform && operand_value(c, op, k).storage->is_uniform;
    return is_uniform;
}

struct value cpu_compile_elements_access(struct compiler *c, const struct ir_op *op)
{
    struct ir_type type = op->operands[3]->type;
    struct elements_access_step step = {
        .opcode = op->opcode,
        .kind = (enum ir_atomic)op->attributes.index,
        .dtype = type.dtype,
        .is_weak = op->opcode != IR_ATOMIC && op->attributes.access.order == IR_WEAK,
        .is_sanitized = c->toolchain->sanitize && op->attributes.access.chain != IR_CHAIN_REPORT,
        .elements = (int32_t)ir_element_count(type),
        .expected = {NO_OPERAND, 0},
    };
    step.run = step.is_weak && !step.is_sanitized ? run_weak : run_any;
    step.access = access_of(op, type.dtype, step.is_sanitized ? cpu_add_site(c) : 0);
    c->acquires |= step.access.acquires;
    struct element_run *runs[] = {&step.base, &step.offsets, &step.mask, &step.values,
                                  &step.expected};
    for (int k = 0; k < op->operand_count; k++)
        *runs[k] = cpu_element_run(c, operand_value(c, op, k));
    struct value result = {0};
    if (op->opcode != IR_SCATTER) {
        result = cpu_new_value(c, type);
        step.to = (struct element_run){result.offset, step.access.size};
    }
    bool is_uniform = step.run == run_weak && is_uniform_read(c, op);
    if (is_uniform)
        result.storage->is_uniform = true;
    buffer_append(is_uniform ? &c->prologue : &c->body, &step, sizeof step);
    return result;
}
