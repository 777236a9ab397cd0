// Writes a kernel's entry: the start that both roles share, then each role's way through the
// program.
#include "target/ptx/emit.h"

#include "target/ptx/block.h"
#include "target/ptx/product.h"
#include "target/ptx/staging.h"
#include "target/ptx/streaming.h"

// Shared memory that a product's operands leave for the exchanges round it.
enum { SPARE_BYTES = 35 << 10 };

struct ir_traits ptx_traits(int format)
{
    bool is_hopper = format == PTX_TARGET_SM_90A;
    return (struct ir_traits){
        .dtypes = DTYPES_BOOL | DTYPES_NUMBER | DTYPE_BIT(TG_F16) | DTYPE_BIT(TG_BF16) |
                  DTYPE_BIT(TG_TF32) |
                  (is_hopper ? DTYPE_BIT(TG_F8E4M3) | DTYPE_BIT(TG_F8E5M2) : 0),
        .any_section = true,
        .likes_persistence = is_hopper,
        .is_asynchronous = is_hopper,
    };
}

static void survey(struct generator *g, const struct ir_region *region, bool repeats)
{
    IR_EACH_OP (op, region) {
        struct value *value = value_of(g, op);
        value->position = g->op_count;
        value->repeats = repeats;
        ARENA_PUSH(g->arena, g->ops, g->op_count, op);
        for (int k = 0; k < op->operand_count; k++)
            value_of(g, op->operands[k])->uses++;
        if (op->opcode == IR_FOR && g->f->plan->loops && region == g->f->body)
            g->program_loop = op;
        for (int k = 0; k < 2 && op->regions[k] && ir_form_of(op) == IR_FORM_CONTROL; k++)
            survey(g, op->regions[k], repeats || (op->opcode != IR_IF && op != g->program_loop));
        value->end = g->op_count - 1;
    }
    for (int k = 0; k < region->yield_count; k++)
        value_of(g, region->yields[k])->uses++;
}

static struct generator new_generator(const struct ir_function *f, bool is_hopper)
{
    struct arena *arena = f->arena;
    struct ptx_module *module = ARENA_NEW(arena, struct ptx_module, 1);
    *module = (struct ptx_module){.arena = arena, .is_hopper = is_hopper, .preamble.arena = arena};
    struct generator g = {
        .arena = arena,
        .w = ARENA_NEW(arena, struct ptx_writer, 1),
        .f = f,
        .values = ARENA_NEW(arena, struct value, (size_t)f->op_count + 1),
        .is_hopper = is_hopper,
        .pending = ARENA_NEW(arena, unsigned char, (size_t)f->chain_count),
    };
    *g.w = (struct ptx_writer){.arena = arena, .module = module, .location = f->location};
    f->plan->map_count = 0;
    f->plan->maps = NULL;
    survey(&g, f->body, false);
    return g;
}

static void meet_all(struct generator *g)
{
    if (!g->is_paired) {
        ptx_effect(g->w, 0, "bar.sync 0");
        return;
    }
    ptx_effect(g->w, 0, "barrier.cluster.arrive.relaxed");
    ptx_effect(g->w, 0, "barrier.cluster.wait");
}

// Programs 2 i and 2 i + 1 are in one column if the rows are even in number.
static void find_pairing(struct generator *g)
{
    for (int i = 0; i < g->ring_count && !g->is_paired; i++) {
        if (!g->rings[i]->is_paired)
            continue;
        ptx_reg rows = ptx_variable(g->w, PTX_32);
        ptx_define(g->w, 0, "ld.param.u32 =, [slot#]", rows, SLOT_GRID + g->f->plan->grid_rank - 2);
        g->is_paired = ptx_u32_with(g->w, IR_EQ, ptx_u32_with(g->w, IR_AND, rows, 1), 0);
        g->rank = ptx_special(g->w, "%cluster_ctarank");
    }
}

static void write_start(struct generator *g)
{
    struct ptx_writer *w = g->w;
    g->thread = ptx_special(w, "%tid.x");
    ptx_reg warp = ptx_u32_with(w, IR_SHR, g->thread, WARP_BITS);
    if (g->ring_count)
        warp = PTX(w, PTX_32, "shfl.sync.idx.b32 =, $, 0, 31, -1", warp);
    g->warp_thread = ptx_u32_with(w, IR_SHL, warp, WARP_BITS);
    g->shared = ptx_special(w, "memory");
    g->scratch_start = ptx_late_constant(w);
    g->outbox_start = ptx_late_constant(w);
    find_pairing(g);
    if (g->ring_count) {
        ptx_fetch_maps(g);
        ptx_prepare_rings(g);
        meet_all(g);
    }
}

// Nothing in global memory is touched until the kernel before has ended.
static void write_role(struct generator *g)
{
    if (g->is_hopper) {
        ptx_prefetch(g);
        ptx_effect(g->w, 0, "griddepcontrol.wait");
        ptx_effect(g->w, 0, "griddepcontrol.launch_dependents");
    }
    ptx_rewind_rings(g);
    ptx_write_region(g, g->f->body);
}

// A block must outlive what it and its pair still do in its shared memory.
static void write_end(struct generator *g)
{
    if (g->is_paired)
        meet_all(g);
    ptx_effect(g->w, 0, "ret");
}

static void write_workers(struct generator *g, const struct block *block)
{
    if (block->registers)
        ptx_effect(g->w, 0, "setmaxnreg.inc.sync.aligned.u32 #", block->worker_registers);
    ptx_begin_turns(g);
    write_role(g);
    if (g->outbox_bytes)
        ptx_effect(g->w, 0, "cp.async.bulk.wait_group.read 0");
    write_end(g);
}

static void write_producer(struct generator *g, const struct block *block)
{
    struct ptx_writer *w = g->w;
    struct generator producer = *g;
    producer.pending = ARENA_NEW(g->arena, unsigned char, (size_t)g->f->chain_count);
    int outer = ptx_scope_begin(w);
    int workers = 1 << g->thread_bits, done = ptx_label(w);
    producer.is_producer = true;
    producer.thread_bits = GROUP_BITS;
    producer.thread = ptx_u32_with(w, IR_SUB, g->thread, workers);
    producer.warp_thread = ptx_u32_with(w, IR_SUB, g->warp_thread, workers);
    if (block->registers)
        ptx_effect(w, 0, "setmaxnreg.dec.sync.aligned.u32 #", block->producer_registers);
    if (!g->has_copying_threads)
        ptx_jump(w, ptx_u32_with(w, IR_NE, producer.warp_thread, 0), done);
    write_role(&producer);
    if (g->has_copying_threads)
        ptx_effect(w, 0, "cp.async.wait_all");
    ptx_scope_end(w, outer);
    ptx_place(w, done);
    write_end(g);
}

static bool write_body(struct generator *g, struct block *block)
{
    g->thread_bits = WARP_BITS + bits_of(block->warps);
    g->may_pair = g->is_hopper && g->f->plan->loops;
    if (block->stages)
        ptx_choose_staged(g);
    block_share_registers(g, block);
    ptx_find_passing(g);
    ptx_plan_products(g);
    ptx_assign_layouts(g);
    g->takes_turns = block_takes_turns(g);

    write_start(g);
    if (g->ring_count) {
        int workers = ptx_label(g->w);
        ptx_jump(g->w, ptx_u32_with(g->w, IR_LT, g->warp_thread, 1 << g->thread_bits), workers);
        write_producer(g, block);
        ptx_place(g->w, workers);
    }
    write_workers(g, block);
    return block_share_memory(g, block);
}

static void print_head(const struct generator *g, const struct block *block, struct buffer *code)
{
    const struct plan *plan = g->f->plan;
    buffer_print(code, ".visible .entry " IMAGE_ENTRY_PREFIX "%s(", g->f->name);
    for (int i = 0; i < plan->slot_count; i++)
        buffer_print(code, "%s\n\t.param .u%d slot%d", i ? "," : "",
                     8 * dtype_size(plan->slots[i].dtype), plan->slots[i].slot);
    for (int i = 0; i < plan->map_count; i++)
        buffer_print(code, ",\n\t.param .align 64 .b8 map%d[128]", i);
    buffer_print(code, ")\n.reqntid %d, 1, 1\n", block->threads);
    if (block->occupancy)
        buffer_print(code, ".minnctapersm %d\n", block->occupancy);
    if (block->registers)
        buffer_print(code, ".maxnreg %d\n", block->registers);
    if (g->is_paired)
        buffer_print(code, ".reqnctapercluster 2, 1, 1\n");
}

// The assembler takes only plain characters in a file's name.
static void print_files(const struct ptx_module *module, struct buffer *code)
{
    for (int i = 0; i < module->file_count; i++) {
        buffer_print(code, ".file %d \"", i + 1);
        for (const unsigned char *c = (const unsigned char *)module->files[i]; *c; c++)
            buffer_byte(code, *c < ' ' || *c > '~' || *c == '"' || *c == '\\' ? '_' : *c);
        buffer_print(code, "\"\n");
    }
}

static void print_module(const struct generator *g, const struct block *block, struct buffer *code)
{
    const struct ptx_module *module = g->w->module;
    buffer_print(code, ".version %s\n.target %s\n.address_size 64\n\n",
                 g->is_hopper ? "8.0" : "7.1", g->is_hopper ? "sm_90a" : "sm_80");
    buffer_print(code, ".extern .shared .align %d .b8 memory[];\n%s\n", SHARED_ALIGNMENT,
                 buffer_text(&module->preamble));
    print_head(g, block, code);
    buffer_print(code, "{\n");
    ptx_print_body(g->w, code);
    buffer_print(code, "}\n");
    print_files(module, code);
}

static void record_launch(const struct generator *g, const struct block *block)
{
    enum { USUAL_THREADS = 1024 }; // on a multiprocessor
    struct plan *plan = g->f->plan;
    plan->launch = (struct plan_launch){block->threads, block->shared_bytes, g->is_paired ? 2 : 1,
                                        g->is_hopper};
    plan->hints[HINT_WARPS] = block->warps;
    plan->hints[HINT_CLUSTER] = plan->launch.cluster;
    plan->hints[HINT_OCCUPANCY] =
        block->occupancy ? block->occupancy : USUAL_THREADS / block->threads;
}

void ptx_emit(const struct toolchain *toolchain, struct ir_function *function, struct buffer *code)
{
    bool is_hopper = toolchain->format_version == PTX_TARGET_SM_90A;
    const struct ir_function *f =
        ptx_expand(function, block_shared_limit(toolchain->architecture) - SPARE_BYTES);
    struct generator g = new_generator(f, is_hopper);
    struct block block = block_choose(&g, toolchain->architecture);
    while (!write_body(&g, &block)) {
        if (!block_retreat(&block))
            source_error(f->arena, f->location, "use smaller tiles",
                         "the kernel needs more shared memory than this GPU has");
        g = new_generator(f, is_hopper);
    }
    print_module(&g, &block, code);
    record_launch(&g, &block);
}
