// Judges each access against the launch's arguments, and words the sanitizer's reports.
#include "target/cpu/sanitizer.h"

#include "base/memory.h"
#include "target/cpu/history.h"

#include <inttypes.h>

// The bytes of one argument: runs of `run` bytes, repeated along the axes.
struct argument {
    int32_t name;
    bool is_written;
    uint64_t base;      // the address of its first element
    uint64_t low, span; // what it lies within
    uint64_t run;
    int rank;
    struct stride {
        uint64_t extent, bytes;
    } axes[TG_MAX_RANK]; // by increasing stride
};

struct sanitizer {
    struct history *history;
    const struct argument *owner; // of the element that was admitted last
    int count;
    struct argument arguments[];
};

struct access access_of(const struct ir_op *op, tg_dtype dtype, int32_t site)
{
    enum ir_order order = op->attributes.access.order;
    struct access access = {
        .site = site,
        .size = dtype_size(dtype),
        .reads = op->opcode == IR_LOAD || op->opcode == IR_GATHER || op->opcode == IR_ATOMIC,
        .writes = ir_form_of(op) == IR_FORM_WRITE,
        .is_atomic = order != IR_WEAK && op->attributes.access.scope != IR_SCOPE_PROGRAM,
    };
    bool both = order == IR_ACQUIRE_RELEASE;
    access.acquires = access.is_atomic && access.reads && (both || order == IR_ACQUIRE);
    access.releases = access.is_atomic && access.writes && (both || order == IR_RELEASE);
    return access;
}

static void insert_axis(struct argument *argument, struct stride axis)
{
    int place = argument->rank++;
    for (; place > 0 && argument->axes[place - 1].bytes > axis.bytes; place--)
        argument->axes[place] = argument->axes[place - 1];
    argument->axes[place] = axis;
}

// An axis that leaves no gap, or that interleaves with those inside it, joins them in one run.
static void join_runs(struct argument *argument)
{
    int joined = 0;
    argument->span = argument->run;
    for (int i = 0; i < argument->rank; i++) {
        struct stride axis = argument->axes[i];
        bool joins = axis.bytes < argument->span || (axis.bytes == argument->run && joined == i);
        argument->span += (axis.extent - 1) * axis.bytes;
        if (joins) {
            argument->run = argument->span;
            joined = i + 1;
        }
    }
    argument->rank -= joined;
    memmove(argument->axes, argument->axes + joined,
            (size_t)argument->rank * sizeof(struct stride));
}

static struct argument measure(const struct watched_memory *memory, const uint64_t *frame)
{
    const uint64_t *slots = frame + memory->slot;
    uint64_t size = (uint64_t)dtype_size(memory->dtype);
    bool is_packed = dtype_in(memory->dtype, DTYPES_PACKED);
    struct argument argument = {memory->name, memory->is_written, slots[0], slots[0], .run = size};
    for (int axis = 0; axis < memory->rank; axis++) {
        struct stride stride = {slots[1 + 2 * axis], slots[2 + 2 * axis] * size};
        if (is_packed && axis == memory->rank - 1)
            stride.extent /= 2;
        else if (is_packed)
            stride.bytes = (uint64_t)((int64_t)stride.bytes / 2);
        if (stride.extent == 0)
            return argument;
        if ((int64_t)stride.bytes < 0) {
            argument.low += (stride.extent - 1) * stride.bytes;
            stride.bytes = 0 - stride.bytes;
        }
        if (stride.extent > 1 && stride.bytes != 0)
            insert_axis(&argument, stride);
    }
    join_runs(&argument);
    return argument;
}

struct sanitizer *sanitizer_new(const struct watched_memory *memories, int count,
                                const struct host_launch *launch, bool acquires)
{
    struct sanitizer *sanitizer =
        memory_allocate(sizeof *sanitizer + (size_t)count * sizeof(struct argument));
    if (!sanitizer)
        return NULL;
    sanitizer->history = history_new(launch->block_count, acquires);
    if (!sanitizer->history) {
        memory_free(sanitizer);
        return NULL;
    }
    sanitizer->count = count;
    for (int i = 0; i < count; i++)
        sanitizer->arguments[i] = measure(&memories[i], launch->frame);
    return sanitizer;
}

void sanitizer_free(struct sanitizer *sanitizer)
{
    if (sanitizer)
        history_free(sanitizer->history);
    memory_free(sanitizer);
}

static bool holds(const struct argument *argument, uint64_t address, int32_t size)
{
    uint64_t offset = address - argument->low;
    if (offset >= argument->span)
        return false;
    for (int i = argument->rank - 1; i >= 0; i--) {
        if (offset / argument->axes[i].bytes >= argument->axes[i].extent)
            return false;
        offset %= argument->axes[i].bytes;
    }
    return offset + (uint64_t)size <= argument->run;
}

// Where arguments overlap, one that may be written.
static const struct argument *find_owner(const struct sanitizer *sanitizer, uint64_t address,
                                         int32_t size)
{
    const struct argument *owner = NULL;
    for (int i = 0; i < sanitizer->count && !(owner && owner->is_written); i++)
        if (holds(&sanitizer->arguments[i], address, size))
            owner = &sanitizer->arguments[i];
    return owner;
}

static const struct argument *find_nearest(const struct sanitizer *sanitizer, uint64_t address)
{
    const struct argument *nearest = NULL;
    uint64_t least = UINT64_MAX;
    for (int i = 0; i < sanitizer->count; i++) {
        const struct argument *argument = &sanitizer->arguments[i];
        uint64_t end = argument->low + argument->span;
        uint64_t distance = address < argument->low ? argument->low - address
                            : address >= end        ? address - end + 1
                                                    : 0;
        if (distance < least) {
            nearest = argument;
            least = distance;
        }
    }
    return nearest;
}

static const char *describe(bool writes, bool is_atomic)
{
    if (is_atomic)
        return writes ? "atomic write" : "atomic read";
    return writes ? "write" : "read";
}

static void report_stray(const struct machine *machine, const struct access *access,
                         uint64_t address, const struct argument *near, const char *fault)
{
    const char *site = machine->texts + access->site;
    const char *action = describe(access->writes, access->is_atomic);
    if (near)
        watch_fail(machine->watch, TG_CHECK_FAILED,
                   "%s: stray access: program %u's %d-byte %s, at byte %" PRId64 " of '%s', %s",
                   site, machine->block, access->size, action, (int64_t)(address - near->base),
                   machine->texts + near->name, fault);
    else
        watch_fail(machine->watch, TG_CHECK_FAILED,
                   "%s: stray access: program %u's %d-byte %s, at address 0x%" PRIx64 ", %s", site,
                   machine->block, access->size, action, address, fault);
}

bool sanitizer_admits(const struct machine *machine, const struct access *access, uint64_t address)
{
    struct sanitizer *sanitizer = machine->watch->sanitizer;
    const struct argument *owner = find_owner(sanitizer, address, access->size);
    sanitizer->owner = owner;
    if (!owner)
        report_stray(machine, access, address, find_nearest(sanitizer, address),
                     "is outside the launch's arguments");
    else if (address & (uint64_t)(access->size - 1))
        report_stray(machine, access, address, owner, "is misaligned");
    else if (access->writes && !owner->is_written)
        report_stray(machine, access, address, owner, "is to a read-only argument");
    else
        return true;
    return false;
}

void sanitizer_record(const struct machine *machine, const struct access *access, uint64_t address)
{
    struct watch *watch = machine->watch;
    const struct argument *owner = watch->sanitizer->owner;
    struct rival rival = {0};
    if (!owner->is_written || watch->failed)
        return;
    if (!history_add(watch->sanitizer->history, machine->block, access, address, &rival))
        watch_fail(watch, TG_OUT_OF_MEMORY, "out of host memory for the sanitizer's records");
    else if (rival.exists)
        watch_fail(watch, TG_CHECK_FAILED,
                   "%s: race: program %u's %s, at byte %" PRId64 " of '%s', is not ordered with\n"
                   "%s: program %u's %s",
                   machine->texts + access->site, machine->block,
                   describe(access->writes, access->is_atomic), (int64_t)(address - owner->base),
                   machine->texts + owner->name, machine->texts + rival.site, rival.program,
                   describe(rival.writes, rival.is_atomic));
}
