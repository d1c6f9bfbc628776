/* Placing fused multiply-adds. A product with one use is rounded the same way wherever it is
 * computed, however often fusion later repeats the sum. */
#include "loop/build.h"
#include "loop/fusion.h"
#include "loop/uses.h"

/* The product that `read` loads, if this is its only use and each element is read once. */
static expr sole_product(stage *s, expr read, const int uses[]) {
    const stage *writer = map_behind(read);
    if (!writer || !is_plain_load(read)) return NULL;
    const buffer *source = loaded_buffer(read);
    if (uses[source->id] != 1 || source->kept || writer->home != s->home ||
        writer->axes.count < s->axes.count + s->reduce.count)
        return NULL;
    expr value = value_behind(read);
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
