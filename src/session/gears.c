/* Finding the axes that gears and hints speak of. */
#include "graph/ports.h"
#include "session/source.h"

#include <inttypes.h>

enum { MOST_GEARS = 256 };

typedef LIST(named_axes *) name_list;

static name_list names_in(port_pointers inputs, arena *owner) {
    name_list all = {0};
    map by_name = {0};
    for (int i = 0; i < inputs.count; i++)
        for (int d = 0; d < inputs.at[i]->declared.rank; d++) {
            const char *name = inputs.at[i]->declared.symbols[d];
            named_axes *entry = name ? map_get_name(&by_name, name) : NULL;
            if (name && !entry) {
                PUSH(owner, all, entry = NEW(owner, named_axes));
                map_put_name(owner, &by_name, entry->name = arena_string(owner, name), entry);
            }
            if (entry) PUSH(owner, entry->places, (axis_place){i, d});
        }
    return all;
}

static void add_gear_size(named_axes *entry, int64_t size, port_pointers inputs, arena *owner) {
    EACH (place, entry->places) {
        const frit_port *declared = &inputs.at[place->input]->declared;
        if (size < declared->least[place->axis] || size > port_most(declared, place->axis))
            fail(owner, FRIT_BAD_INPUT, "gears: %s cannot be %" PRId64 " in input \"%s\"",
                 entry->name, size, declared->name);
    }
    EACH (known, entry->gears)
        if (*known == size) return;
    PUSH(owner, entry->gears, size);
}

static void add_gear(size_names *names, name_list all, const frit_gear *gear, port_pointers inputs,
                     arena *owner) {
    string_list known = {0};
    EACH (entry, all) PUSH(owner, known, (*entry)->name);
    int position = find_name(known, gear->symbol);
    if (position < 0 || position >= all.count)
        fail(owner, FRIT_BAD_INPUT, "gears: no input has a size named \"%s\"; they have: %s",
             gear->symbol ? gear->symbol : "", joined_names(owner, known));
    named_axes *entry = all.at[position];
    if (entry->gears.count || !gear->count)
        fail(owner, FRIT_BAD_INPUT, "gears: \"%s\" needs one list, with at least one size",
             entry->name);
    for (int i = 0; i < gear->count && entry->gears.count <= MOST_GEARS; i++)
        add_gear_size(entry, gear->sizes[i], inputs, owner);
    names->gear_count = (names->gear_count ? names->gear_count : 1) * entry->gears.count;
    if (names->gear_count > MOST_GEARS)
        fail(owner, FRIT_UNSUPPORTED, "gears: there are more combinations than the limit of %d",
             MOST_GEARS);
    PUSH(owner, names->geared, *entry);
}

size_names size_names_new(const frit_graph *graph, const bool kept[], const frit_options *options,
                          arena *owner) {
    port_pointers inputs = all_inputs(owner, graph);
    name_list all = names_in(inputs, owner);
    size_names names = {0};
    for (int i = 0; i < options->gear_count; i++)
        add_gear(&names, all, &options->gears[i], inputs, owner);
    EACH (entry, all) {
        named_axes hints = {(*entry)->name};
        EACH (place, (*entry)->places)
            if (!kept[place->input] && (!hints.places.count || !inputs.at[place->input]->checked))
                PUSH(owner, hints.places, *place);
        if (hints.places.count > 1) PUSH(owner, names.hinted, hints);
    }
    return names;
}
