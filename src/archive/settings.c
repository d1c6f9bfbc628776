/* These bytes are part of the file format. */
#include "archive/settings.h"

/* The caller's lists are constant, so this gives a copy to work on. */
static void *code_list(codec *c, const void *items, int *count, size_t item_bytes) {
    *count = code_count(c, *count);
    return c->reads ? arena_alloc(c->memory, (size_t)*count, item_bytes)
                    : arena_copy(c->memory, items, (size_t)*count, item_bytes);
}

#define CODE_LIST(c, items, count)                                                                 \
    ((items) = (__typeof__(items))code_list(c, (const void *)(items), &(count), sizeof *(items)))

void code_settings(codec *c, frit_options *options) {
    options->precision = code_string(c, options->precision ? options->precision : "f32");
    const char **nodes =
        (const char **)CODE_LIST(c, options->exact_nodes, options->exact_node_count);
    for (int i = 0; i < options->exact_node_count; i++) CODE_STRING(c, nodes[i]);
    frit_state *states = (frit_state *)CODE_LIST(c, options->states, options->state_count);
    for (int i = 0; i < options->state_count; i++) {
        CODE_STRING(c, states[i].input);
        CODE_STRING(c, states[i].output);
    }
    frit_gear *gears = (frit_gear *)CODE_LIST(c, options->gears, options->gear_count);
    for (int i = 0; i < options->gear_count; i++) {
        CODE_STRING(c, gears[i].symbol);
        int64_t *sizes = (int64_t *)CODE_LIST(c, gears[i].sizes, gears[i].count);
        for (int j = 0; j < gears[i].count; j++) CODE(c, sizes[j]);
    }
    frit_port_layout *layouts =
        (frit_port_layout *)CODE_LIST(c, options->layouts, options->layout_count);
    for (int i = 0; i < options->layout_count; i++) {
        CODE_STRING(c, layouts[i].port);
        CODE(c, layouts[i].layout);
    }
    frit_node_engine *engines =
        (frit_node_engine *)CODE_LIST(c, options->engines, options->engine_count);
    for (int i = 0; i < options->engine_count; i++) {
        CODE_STRING(c, engines[i].node);
        CODE_STRING(c, engines[i].engine);
    }
    const char **passes =
        (const char **)CODE_LIST(c, options->disabled_passes, options->disabled_pass_count);
    for (int i = 0; i < options->disabled_pass_count; i++) CODE_STRING(c, passes[i]);
}

static span settings_bytes(frit_options options, arena *memory) {
    codec c = {memory};
    code_settings(&c, &options);
    return codec_written(&c);
}

frit_options settings_copy(frit_options options, arena *owner) {
    frit_options copy = FRIT_OPTIONS_INIT;
    codec c = codec_reading(owner, settings_bytes(options, owner));
    code_settings(&c, &copy);
    return copy;
}

frit_options with_settings(frit_options given, const frit_options *stored) {
    if (!given.precision) given.precision = stored->precision;
#define INHERIT(items, count)                                                                      \
    (given.count ? 0 : (given.items = stored->items, given.count = stored->count))
    INHERIT(exact_nodes, exact_node_count);
    INHERIT(states, state_count);
    INHERIT(gears, gear_count);
    INHERIT(layouts, layout_count);
    INHERIT(engines, engine_count);
    INHERIT(disabled_passes, disabled_pass_count);
    return given;
}

bool changes_code(frit_options given, const frit_options *stored, arena *memory) {
    return given.interpret || given.pass_count || given.fixed_input_count ||
           given.extra_output_count || given.dump_folder ||
           !same_digest(digest_of(settings_bytes(with_settings(given, stored), memory)),
                        digest_of(settings_bytes(*stored, memory)));
}
