/* Loading four neighbouring factors as one vector, where a product can take a factor from a lane.
 */
#include "kernel/schedule.h"

enum { LANES = 4 };

static expr neighbour(expr read, int distance, int lanes) {
    return flat_load(loaded_buffer(read), read->args[0], plus(read->args[1], distance), lanes);
}

static expr take_from_lane(rewriter *self, expr e) {
    const map *factors = self->context;
    if (!map_get(factors, e)) return e;
    int lane = 0;
    while (map_get(factors, neighbour(e, -lane - 1, 0))) lane++;
    lane %= LANES;
    for (int later = 1; lane + later < LANES; later++)
        if (!map_get(factors, neighbour(e, later, 0))) return e;
    expr run = neighbour(e, -lane, LANES);
    return shuffle(run, run, 1, &lane);
}

/* The scalar loads that the step multiplies vectors by. */
static map scalar_factors(const statement *step) {
    expr_walk products = {OP_BIT(OP_FMA) | OP_BIT(OP_MUL) | OP_BIT(OP_DOT)};
    EACH (write, step->writes)
        if (write->kind == WRITE_VARIABLE) walk_add(&products, write->value);
    map factors = {0};
    EACH (product, products.nodes)
        for (int i = 0; i < 2 && (*product)->lanes == LANES; i++) {
            expr factor = (*product)->args[i];
            if (factor->op == OP_LOAD && factor->lanes == 1 && dtype_size(factor->type) == 4)
                map_put(expr_arena(factor), &factors, factor, (void *)factor);
        }
    return factors;
}

void use_lane_operands(statement_list body) {
    EACH (item, body) {
        use_lane_operands(item->body);
        map factors = scalar_factors(item);
        rewriter change = {take_from_lane, &factors, OP_BIT(OP_LOAD)};
        EACH (write, item->writes)
            if (write->kind == WRITE_VARIABLE) write->value = rewrite(&change, write->value);
    }
}
