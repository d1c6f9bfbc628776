/* Makes an operator's definition out of a loop graph. */
#include "ops/registered.h"

#include "graph/operator.h"
#include "loop/written.h"

#include <string.h>

typedef struct registration {
    op_def def; /* first, so that a call's `def` leads back here */
    const loop_operator *body;
} registration;

/* Each attribute gives a size. */
static void lower_registered(op_call *call) {
    LIST(frit_size) given = {0};
    EACH (item, call->node->attributes) {
        if (item->kind != FRIT_ATTR_INT)
            REJECT(call, "attribute \"%s\" must be an int that gives a size", item->name);
        PUSH(call->r->memory, given, (frit_size){item->name, item->whole});
    }
    const registration *self = (const registration *)call->def;
    call->out = loop_operator_apply(self->body, call->r, given.at, given.count, call->in);
}

static void describe_ports(op_def *def, const loop_operator *body, arena *owner) {
    loop_ports inputs = loop_operator_inputs(body, owner);
    loop_ports outputs = loop_operator_outputs(body, owner);
    if (inputs.count > FRIT_MAX_PORTS || outputs.count > FRIT_MAX_PORTS)
        fail(owner, FRIT_UNSUPPORTED,
             "the operator \"%s\" has %d inputs and %d outputs; the limit is %d of each", def->name,
             inputs.count, outputs.count, FRIT_MAX_PORTS);
    for (int i = 0; i < inputs.count; i++)
        def->inputs[i] = (input_def){inputs.at[i].name, DTYPE_BIT(inputs.at[i].dtype)};
    for (int i = 0; i < outputs.count; i++) def->outputs[i] = outputs.at[i].name;
}

static void check_name(const op_registry *operators, const char *domain, const char *name,
                       arena *memory) {
    if (!name || !*name || strchr(name, '.'))
        fail(memory, FRIT_BAD_INPUT, "\"%s\" cannot name an operator: expected a name with no dot",
             name ? name : "");
    const op_def *namesake = registry_find(operators, domain, name);
    if (!namesake) return;
    fail(memory, FRIT_BAD_INPUT, "the operator \"%s%s%s\" is %s; choose another domain or name",
         domain, *domain ? "." : "", name,
         namesake->package || namesake->lower == lower_registered ? "already registered"
                                                                  : "built in");
}

const op_def *loop_operator_def(const op_registry *operators, const char *domain, const char *name,
                                const frit_loops *loops, arena *owner) {
    domain = plain_domain(domain);
    check_name(operators, domain, name, owner);
    registration *self = NEW(owner, registration);
    *self = (registration){{arena_string(owner, name), arena_string(owner, domain),
                            .checks_own_attributes = true, .lower = lower_registered},
                           loop_operator_new(loops, owner)};
    describe_ports(&self->def, self->body, owner);
    return &self->def;
}
