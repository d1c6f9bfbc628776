/* frit check: the first node at which a model leaves its reference, and its first NaN. */
#include "job.h"
#include "report.h"

#include <stdlib.h>
#include <string.h>

static void say_place(const char *heading, json_object *place) {
    const char *node = member_text(place, "node");
    if (node)
        say("%s: node \"%s\" (%s)\n  value", heading, node, member_text(place, "operator"));
    else
        say("%s: it is given\n  input", heading);
    say(" \"%s\" %s", member_text(place, "value"), member_text(place, "type"));
    EACH_ITEM (position, member(place, "index"))
        say("%s%s", position_index ? "," : " at [", json_object_get_string(position));
    say("%s\n", json_object_array_length(member(place, "index")) ? "]" : "");
}

static void say_error(json_object *entry) {
    if (member(entry, "error"))
        say("error %.2g, tolerance %.2g\n", member_number(entry, "error"),
            member_number(entry, "tolerance"));
    else
        say("no tolerance covers it\n");
}

static void say_difference(json_object *place, bool against_exact) {
    say_place("first difference", place);
    say("  is %s, expected %s; ", member_text(place, "found"), member_text(place, "expected"));
    say_error(place);
    if (member_number(place, "only_fused"))
        say("  It agrees when every value is stored, so the difference comes of fusing it.\n");
    if (against_exact)
        say("  --exact keeps a product at full precision: try this one, or those before it.\n");
}

static void say_findings(const job *work, json_object *report) {
    say_inputs(work);
    const char *reference = member_text(report, "reference");
    bool against_exact = strcmp(reference, "interpreter") != 0;
    say("compared %s values with %s%s\n", member_text(report, "values"),
        against_exact ? "" : "the ", reference);
    EACH_ITEM (output, member(report, "outputs")) {
        say("output %s %s: ", member_text(output, "name"),
            member_number(output, "agrees") ? "agrees" : "differs");
        say_error(output);
    }
    json_object *difference = member(report, "difference"), *nan = member(report, "nan");
    json_object *largest = member(report, "largest_tolerated");
    if (largest && !difference) {
        say("least close: node \"%s\" (%s): ", member_text(largest, "node"),
            member_text(largest, "operator"));
        say_error(largest);
    }
    if (difference)
        say_difference(difference, against_exact);
    else
        say("no node differs\n");
    if (!nan) {
        say("no NaN\n");
        return;
    }
    say_place("first NaN", nan);
    if (member(nan, "node"))
        say("  The reference has %s there.\n",
            member_number(nan, "in_reference") ? "NaN too" : "none");
}

int command_check(job *work) {
    inputs_read(work);
    inputs_invent(work);
    int count;
    char *text;
    frit_tensor *given = job_given(work, &count);
    frit_graph *graph;
    die_on(frit_graph_open(work->asked->model_path, &graph));
    json_object *report =
        parse_result(frit_session_compare(work->session, graph, &work->asked->options, given, count,
                                          work->asked->tolerance, &text),
                     &text);
    frit_graph_free(graph);
    free(given);
    put_inputs(report, "inputs", work);
    if (work->asked->json)
        say_json(report);
    else
        say_findings(work, report);
    bool has_findings = member(report, "difference") || member(report, "nan");
    json_object_put(report);
    return has_findings ? EXIT_BAD_INPUT : 0;
}
