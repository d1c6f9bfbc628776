/* Walking and rebuilding expressions. Shared parts are met once. */
#pragma once

#include "expr/expr.h"

/* Set the fields that are wanted and leave the rest zero. It may be applied to many expressions. */
typedef struct rewriter {
    /* Gives the replacement for `e`, whose operands are already rewritten; or `e` itself. */
    expr (*rule)(struct rewriter *self, expr e);
    void *context;
    uint64_t ops;    /* parts with none of these primitives, and no replaced leaf, are skipped */
    uint64_t leaves; /* kept by rewriter_replace */
    map done;
} rewriter;

#define OP_BIT(op) (UINT64_C(1) << (op))
#define ALL_OPS UINT64_MAX

/* Makes the rewriter turn `from` into `to`. Call it before the first rewrite. */
void rewriter_replace(rewriter *self, expr from, expr to);
/* NULL stays NULL. */
expr rewrite(rewriter *self, expr e);
expr substitute(expr e, expr from, expr to);

/* `e`, with its loads and checks taking effect only where `condition` holds. Elsewhere a load gives
 * 0, and so does an `e` that may be a load which has folded to a known element. */
expr guarded(expr e, expr condition);
/* The same for `e` alone, and not its operands. */
expr guard_node(expr e, expr condition);

/* The distinct nodes of some expressions, each after its operands. */
typedef struct expr_walk {
    uint64_t ops; /* only nodes of these primitives are listed */
    expr_list nodes;
    map seen;
} expr_walk;

/* NULL is passed over. */
void walk_add(expr_walk *walk, expr e);
/* A walk that marks the nodes themselves, and so takes no memory to remember them. Nothing else may
 * be done with the pool's expressions until it is over. */
typedef struct expr_search {
    uint64_t ops, mark;
    expr_list nodes;
} expr_search;

expr_search search_begin(expr_pool *pool, uint64_t ops);
void search_add(expr_search *search, expr e);
/* The distinct loads of an expression. */
expr_list loads_of(expr e);
