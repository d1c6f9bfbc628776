/* Which operators and passes there are, and who supplies each. */
#pragma once

#include "graph/graph.h"

#include <frit/package.h>

typedef struct op_def op_def;
typedef LIST(const op_def *) def_list;

typedef struct supplied_pass {
    const frit_pass *pass;
    const char *package; /* NULL for a built-in */
} supplied_pass;

typedef LIST(supplied_pass) pass_list;

/* It never changes, so those who hold one need no lock. */
typedef struct op_registry {
    def_list defs;    /* by priority */
    pass_list passes; /* of packages */
    map by_name;      /* def_list */
} op_registry;

const op_registry *registry_new(arena *owner, def_list defs, pass_list passes);
/* The built-ins and the packages, which last as long as the process. It fails if FRIT_OP_PATH has a
 * package that cannot be loaded. It is defined where the operators are. */
const op_registry *current_operators(arena *memory);

/* Those of this name in any domain, by priority. */
def_list registry_named(const op_registry *operators, const char *type);
/* The first implementation, or NULL. A NULL domain is that of a built-in, or else any. */
const op_def *registry_find(const op_registry *operators, const char *domain, const char *type);

/* Frit's own of this name, whatever packages there are; or NULL. */
const op_def *registry_builtin(const op_registry *operators, const char *type);

static inline const op_def *node_def(const frit_node *node, const op_registry *operators) {
    return node->own_def ? node->own_def : registry_find(operators, node->domain, node->type);
}

/* "" for each way to spell ONNX's. */
const char *plain_domain(const char *domain);
const char *domain_of(const op_def *def);
/* "generated", "library" or "package". */
const char *engine_of(const op_def *def);

/* Whether it, or a node in its subgraphs, does more than give its outputs. */
bool node_has_effects(const frit_node *node, const op_registry *operators);
/* Whether its outputs follow from its inputs alone, and nothing depends on when it runs. */
bool node_is_pure(const frit_node *node, const op_registry *operators);
/* The variables that the nodes of its subgraphs update. */
value_list variables_updated_inside(arena *memory, const frit_node *node,
                                    const op_registry *operators);
