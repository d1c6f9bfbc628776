/* From a GPU schedule to its kernel: which rows a thread has, and where local buffers live. */
#include "kernel/schedule.h"
#include "loop/build.h"
#include "loop/estimate.h"
#include "program/gpu.h"
#include "target/cuda/cuda.h"
#include "target/cuda/lowering.h"

enum { SHARED_BYTES = 48 << 10, LANES_AT_ONCE = 1024 };

static bool trusts_data(expr index) {
    bool trusts = index->op == OP_LOAD;
    for (int i = 0; index->op != OP_CHECK && has_op(index, OP_LOAD) && !trusts && i < index->count;
         i++)
        trusts = trusts_data(index->args[i]);
    return trusts;
}

/* Whether it could leave its buffers, were an earlier kernel's results wrong. */
static bool follows_unchecked_indices(const gpu_schedule *whole) {
    EACH (plan, whole->stages) {
        expr_list accesses = stage_accesses(plan->source);
        EACH (access, accesses)
            if (trusts_data((*access)->args[1])) return true;
        EACH (range, plan->source->reduce)
            if (trusts_data(range->begin) || trusts_data(range->end)) return true;
    }
    return false;
}

/* A team that has no row leaves. */
static point_list take_rows(gpu_lowering *self) {
    printer *out = &self->out;
    const spread *rows = &self->whole->rows;
    routine *r = out->r;
    expr vectors = ceil_div(loops_count(r, rows->loops), size_of(r, rows->vector));
    out->code->tiles = ceil_div(vectors, size_of(r, rows->threads));
    int64_t blocks = out->code->tiles->high < INT32_MAX ? out->code->tiles->high : INT32_MAX;
    expr tile =
        print_register(out, axis_within(r->pool, NULL, blocks ? blocks - 1 : 0), "blockIdx.x");
    self->thread =
        print_register(out, axis_new(size_of(r, block_threads(self->whole))), "threadIdx.x");
    expr member = member_of(self, rows), position = add(times(tile, rows->threads), member);
    expr past = less_equal(vectors, position);
    if (!is_false(past)) print_line(out, "if (%s) return;", print_value(out, past));
    if (follows_unchecked_indices(self->whole))
        print_line(out, "if ((u64)load_fault(fault + 1) - 1 < (u64)task - 1) return;");
    expr first =
        times(print_register(out, axis_new(vectors), print_value(out, position)), rows->vector);
    point_list points = {0};
    point start = {.valid = bool_constant(r->pool, true)};
    for (int lane = 0; lane < rows->vector; lane++) {
        point row = point_in(r, start, rows->loops, first, lane, rows->vector);
        if (!lane || is_multiple(loops_count(r, rows->loops), rows->vector))
            row.valid = start.valid;
        row.row = plus(first, lane);
        row.row_in_block = plus(times(member, rows->vector), lane);
        PUSH(r->memory, points, row);
    }
    return points;
}

static void lower_once(gpu_lowering *self, kernel *code, int architecture) {
    routine *r = self->whole->owner;
    code->sizes.count = code->messages.count = 0;
    self->out = (printer){r, architecture, code, {r->memory}, .types = {r->memory}};
    self->exchange_words = 0;
    EACH (given, code->arguments) {
        memory_use *use = &self->uses[given->flat->id];
        *use = (memory_use){use->home, use->loaded};
        if (use->home == IN_SCRATCH)
            print_line(&self->out, "%s *b%d = (%s *)(scratch + %s);", type_text(given->flat->dtype),
                       given->flat->id, type_text(given->flat->dtype),
                       print_value(&self->out, given->scratch_offset));
    }
    point_list rows = take_rows(self);
    EACH (plan, self->whole->stages) lower_team_stage(self, plan, rows);
}

/* Gives memory to the local buffers that some thread reads from another, and declares it. */
static const char *house_locals(gpu_lowering *self, kernel *code) {
    const spread *rows = &self->whole->rows;
    routine *r = self->whole->owner;
    text declared = {r->memory};
    if (self->exchange_words)
        text_add(&declared, "  __shared__ u32 exchange[%d];\n", self->exchange_words);
    double room = SHARED_BYTES - GPU_ALIGNMENT - 4. * self->exchange_words;
    EACH (given, code->arguments) {
        const buffer *flat = given->flat;
        if (!flat->local || !self->uses[flat->id].loaded) continue;
        int size = dtype_size(flat->dtype);
        double elements = (double)flat->shape.at[0]->high * rows->threads * rows->vector;
        if (elements * size + GPU_ALIGNMENT <= room) {
            room -= elements * size + GPU_ALIGNMENT;
            self->uses[flat->id].home = IN_SHARED_MEMORY;
            text_add(&declared, "  __shared__ %s b%d[%d] __attribute__((aligned(%d)));\n",
                     type_text(flat->dtype), flat->id, elements > 1 ? (int)elements : 1,
                     GPU_ALIGNMENT);
            continue;
        }
        self->uses[flat->id].home = IN_SCRATCH;
        expr bytes = times(mul(flat->shape.at[0], loops_count(r, rows->loops)), size);
        given->scratch_offset = code->scratch_bytes;
        code->scratch_bytes = add(code->scratch_bytes,
                                  times(ceil_div(bytes, size_of(r, GPU_ALIGNMENT)), GPU_ALIGNMENT));
    }
    return text_chars(&declared);
}

/* Whether a thread has to get from memory something that the kernel stores. */
static bool loads_own_results(const gpu_lowering *self) {
    EACH (plan, self->whole->stages)
        EACH (out, plan->source->results)
            if (self->uses[out->target->id].loaded) return true;
    return false;
}

static kernel lower_kernel(const gpu_schedule *whole, int architecture) {
    routine *r = whole->owner;
    kernel code = {whole->arguments, .applies = whole->applies, .scratch_bytes = size_of(r, 0),
                   .cycles = size_of(r, 0), .block_threads = block_threads(whole)};
    EACH (plan, whole->stages)
        code.cycles = add(code.cycles, stage_cycles(plan->source, LANES_AT_ONCE));
    gpu_lowering self = {.whole = whole, NEW_ARRAY(r->memory, memory_use, whole->arguments.count)};
    /* The first time finds what has to be in memory, and so where threads have to wait. */
    lower_once(&self, &code, architecture);
    const char *declarations = house_locals(&self, &code);
    if (whole->stages.count > 1 && loads_own_results(&self)) lower_once(&self, &code, architecture);
    code.source = print_kernel(&self.out, declarations);
    return code;
}

kernel_list gpu_kernels_for(const group *source, int architecture) {
    kernel_list ways = {0};
    broadcast_cases cases = broadcast_cases_of(source);
    EACH (one, cases) {
        gpu_schedule_list schedules = gpu_schedules_for(source, &one->assumptions);
        EACH (whole, schedules) {
            PUSH(whole->owner->memory, ways, lower_kernel(whole, architecture));
            LAST(ways).applies = both(LAST(ways).applies, one->applies);
        }
    }
    return ways;
}
