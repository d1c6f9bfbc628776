/* Walking and rebuilding expressions. Fusion bounds their depth, so recursion is safe. */
#include "expr/rewrite.h"

void rewriter_replace(rewriter *self, expr from, expr to) {
    self->leaves |= from->leaves;
    if (!from->leaves) self->ops |= OP_BIT(from->op);
    map_put(expr_arena(from), &self->done, from, to);
}

expr rewrite(rewriter *self, expr e) {
    if (!e || (!(e->ops & self->ops) && !(e->leaves & self->leaves))) return e;
    expr result = map_get(&self->done, e);
    if (result) return result;
    expr args[MAX_OPERANDS];
    bool changed = false;
    for (int i = 0; i < e->count; i++) {
        args[i] = rewrite(self, e->args[i]);
        changed |= args[i] != e->args[i];
    }
    result = changed ? expr_remake(e, args) : e;
    /* If it simplified to one of its parts, the rule has seen that already. */
    bool seen = result->op != e->op;
    for (int i = 0; i < e->count; i++) seen |= result == args[i];
    if (self->rule && !seen) result = self->rule(self, result);
    if (e->count || self->rule) map_put(expr_arena(e), &self->done, e, result);
    return result;
}

expr substitute(expr e, expr from, expr to) {
    if (from->leaves && !(e->leaves & from->leaves)) return e;
    rewriter swap = {.done = BRIEF_MAP};
    rewriter_replace(&swap, from, to);
    return rewrite(&swap, e);
}

expr guard_node(expr e, expr condition) {
    if (e->op != OP_LOAD && e->op != OP_CHECK) return e;
    expr args[MAX_OPERANDS];
    for (int i = 1; i < e->count; i++) args[i] = e->args[i];
    args[0] =
        e->op == OP_LOAD ? both(e->args[0], condition) : either(e->args[0], invert(condition));
    return expr_remake(e, args);
}

static expr add_guard(rewriter *self, expr e) { return guard_node(e, self->context); }

expr guarded(expr e, expr condition) {
    if (is_true(condition)) return e;
    if (is_size(e) && !has_op(e, OP_CHECK)) return choose(condition, e, number(e, 0));
    rewriter guard = {add_guard, (void *)condition, OP_BIT(OP_LOAD) | OP_BIT(OP_CHECK)};
    return rewrite(&guard, e);
}

void walk_add(expr_walk *walk, expr e) {
    if (!e || !(e->ops & walk->ops) || map_get(&walk->seen, e)) return;
    map_put(expr_arena(e), &walk->seen, e, e);
    for (int i = 0; i < e->count; i++) walk_add(walk, e->args[i]);
    if (walk->ops & OP_BIT(e->op)) PUSH(expr_arena(e), walk->nodes, e);
}

expr_search search_begin(expr_pool *pool, uint64_t ops) {
    return (expr_search){ops, pool_next_mark(pool)};
}

void search_add(expr_search *search, expr e) {
    if (!e || !(e->ops & search->ops) || e->mark == search->mark) return;
    ((struct expr_node *)e)->mark = search->mark;
    for (int i = 0; i < e->count; i++) search_add(search, e->args[i]);
    if (search->ops & OP_BIT(e->op)) PUSH(expr_arena(e), search->nodes, e);
}

expr_list loads_of(expr e) {
    if (!e) return (expr_list){0};
    expr_search loads = search_begin(e->pool, OP_BIT(OP_LOAD));
    search_add(&loads, e);
    return loads.nodes;
}

static bool reaches(expr e, expr leaf, uint64_t mark) {
    if (e == leaf) return true;
    if (!(e->leaves & leaf->leaves) || e->mark == mark) return false;
    ((struct expr_node *)e)->mark = mark;
    for (int i = 0; i < e->count; i++)
        if (reaches(e->args[i], leaf, mark)) return true;
    return false;
}

bool depends_on(expr e, expr leaf) { return e && reaches(e, leaf, pool_next_mark(e->pool)); }
