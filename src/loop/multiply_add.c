/* Placing fused multiply-adds. A product with one use is rounded the same way wherever it is
 * computed, however often fusion later repeats the sum. */
#include "loop/build.h"
#include "loop/fusion.h"

int *count_uses(const routine *r) {
    stage_list stages = routine_stages(r);
    int *uses = NEW_ARRAY(r->memory, int, r->buffers.count);
    EACH (s, stages) {
        expr_list nodes = stage_nodes(*s, ALL_OPS);
        EACH (node, nodes)
            for (int i = 0; i < (*node)->count; i++)
                if ((*node)->args[i]->op == OP_LOAD) uses[loaded_buffer((*node)->args[i])->id]++;
        expr_slots slots = stage_slots(*s);
        EACH (slot, slots)
            if ((**slot)->op == OP_LOAD) uses[loaded_buffer(**slot)->id]++;
    }
    return uses;
}

/* The product that `read` loads, if this is its only use and each element is read once. */
static expr sole_product(stage *s, expr read, const int uses[]) {
    if (read->op != OP_LOAD || !is_true(read->args[0])) return NULL;
    const buffer *source = loaded_buffer(read);
    stage *writer = source->writer;
    if (!writer || uses[source->id] != 1 || source->kept || !stage_is_map(writer) ||
        writer->home != s->home || writer->axes.count < s->axes.count + s->reduce.count)
        return NULL;
    expr value = result_at(stage_result_for(writer, source), loaded_index(read));
    if (value->op != OP_MUL) return NULL;
    stage_adopt_nodes(s, writer);
    return value;
}

static expr join_product(stage *s, expr sum, const int uses[]) {
    if ((sum->op != OP_ADD && sum->op != OP_SUB) || !dtype_is_float(sum->type)) return sum;
    for (int side = 1; side >= 0; side--) {
        expr product = sole_product(s, sum->args[side], uses), other = sum->args[!side];
        if (!product) continue;
        bool subtracts = sum->op == OP_SUB;
        return multiply_add(product->args[0],
                            subtracts && side ? negate(product->args[1]) : product->args[1],
                            subtracts && !side ? negate(other) : other);
    }
    return sum;
}

void place_multiply_adds(routine *r) {
    stage_list stages = routine_stages(r);
    const int *uses = count_uses(r);
    EACH (s, stages) {
        EACH (total, (*s)->accumulators) total->step = join_product(*s, total->step, uses);
        EACH (out, (*s)->results) out->value = join_product(*s, out->value, uses);
    }
    routine_prune(r);
}
