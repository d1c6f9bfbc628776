/* Outputs that are computed over an input. The pair is a variable whose memory each run brings. */
#include "compile/assembly.h"
#include "loop/build.h"

static int port_named(const routine *r, const port ports[], int count, const char *kind,
                      const char *name) {
    for (int i = 0; i < count; i++)
        if (same_string(ports[i].declared.name, name)) return i;
    fail(r->memory, FRIT_BAD_INPUT, "in_place: there is no %s named \"%s\"", kind, name);
}

static void refuse_second_use(const routine *r, const program *made, overwrite pair,
                              const frit_state *names) {
    bool used = false;
    EACH (other, made->overwrites)
        used |= other->input == pair.input || other->output == pair.output;
    EACH (other, made->states) used |= other->input == pair.input || other->output == pair.output;
    if (used)
        fail(r->memory, FRIT_BAD_INPUT, "in_place: \"%s\" or \"%s\" is in another pair or a state",
             names->input, names->output);
}

void plan_overwrites(routine *r, name_pairs in_place, program *made, arena *owner) {
    EACH (names, in_place) {
        overwrite pair = {port_named(r, r->inputs.at, r->inputs.count, "input", names->input),
                          port_named(r, r->outputs.at, r->outputs.count, "output", names->output)};
        refuse_second_use(r, made, pair, names);
        const port *input = &r->inputs.at[pair.input];
        buffer *before = input->tensor, *after = r->outputs.at[pair.output].tensor;
        /* Such an output is written as any other, which gives the same result. */
        if (before->role != BUFFER_INPUT || input->flat || before->strides || after->strides)
            continue;
        after->role = BUFFER_TEMPORARY;
        after->kept = false;
        const char *what = arena_format(r->memory, "in_place: input \"%s\"", names->input);
        buffer *next = buffer_copy(buffer_fitted(what, before, after));
        next->kept = true;
        PUSH(r->memory, r->variables, (variable){names->input, before, next});
        PUSH(owner, made->overwrites, pair);
    }
    if (in_place.count) routine_prune(r);
}
