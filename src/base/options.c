/* The options, in this header's size. */
#include "base/options.h"

#include <string.h>

static frit_error *check_list(const char *count_name, int count, const void *items) {
    if (count >= 0 && (!count || items)) return NULL;
    return error_new(FRIT_BAD_INPUT, "%s is %d, but there are not that many", count_name, count);
}

frit_error *options_read(const frit_options *given, frit_options *out) {
    *out = (frit_options)FRIT_OPTIONS_INIT;
    if (!given) return NULL;
    if (given->struct_size < offsetof(frit_options, states))
        return error_new(FRIT_BAD_INPUT, "the options did not start from FRIT_OPTIONS_INIT");
    memcpy(out, given, given->struct_size < sizeof *out ? given->struct_size : sizeof *out);
#define CHECK_LIST(count, items) TRY(check_list(#count, out->count, (const void *)out->items))
    CHECK_LIST(state_count, states);
    CHECK_LIST(in_place_count, in_place);
    CHECK_LIST(exact_node_count, exact_nodes);
    CHECK_LIST(gear_count, gears);
    CHECK_LIST(layout_count, layouts);
    CHECK_LIST(engine_count, engines);
    CHECK_LIST(pass_count, passes);
    CHECK_LIST(disabled_pass_count, disabled_passes);
    CHECK_LIST(fixed_input_count, fixed_inputs);
    CHECK_LIST(extra_output_count, extra_outputs);
    for (int i = 0; i < out->gear_count; i++) CHECK_LIST(gears[i].count, gears[i].sizes);
    return NULL;
}
