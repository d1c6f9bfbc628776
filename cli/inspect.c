/* frit inspect: a model's inputs, outputs, operators and plan, as text, JSON or a page. */
#include "job.h"
#include "page.h"
#include "report.h"
#include "types.h"

#include <stdlib.h>
#include <string.h>

typedef const frit_port *port_reader(const frit_model *model, int index);

static void put_ports(json_object *list, const frit_model *model, port_reader *port_at) {
    for (int i = 0; port_at(model, i); i++) put_port(list, port_at(model, i));
}

/* By kernel. A GPU's cannot be had, which only --assembly takes for an error. */
static void put_assembly(json_object *list, const job *work, json_object *plan) {
    if (frit_model_gpu(work->model) >= 0 && !work->asked->assembly) return;
    int count = 0;
    EACH_ITEM (task, member(plan, "tasks"))
        EACH_ITEM (kernel, member(task, "kernels"))
            if (json_object_get_int(kernel) >= count) count = json_object_get_int(kernel) + 1;
    for (int kernel = 0; kernel < count; kernel++) {
        char *text;
        die_on(frit_model_assembly(work->model, kernel, &text));
        put_string(list, NULL, text);
        free(text);
    }
}

static void say_ports(const char *heading, const frit_model *model, port_reader *port_at) {
    say("%s\n", heading);
    for (int i = 0; port_at(model, i); i++) {
        char *type = port_type(port_at(model, i));
        say("  %s %s\n", port_at(model, i)->name, type);
        free(type);
    }
}

static void say_list(const char *label, json_object *list) {
    EACH_ITEM (item, list) say("%s%s", item_index ? ", " : label, json_object_get_string(item));
    if (json_object_array_length(list)) say("\n");
}

static void say_tensors(const char *label, json_object *list) {
    EACH_ITEM (tensor, list) {
        const char *name = member_text(tensor, "name"), *offset = member_text(tensor, "offset");
        say("    %s %s: %s%s%s\n", label, member_text(tensor, "type"), member_text(tensor, "place"),
            offset ? " at "
            : name ? " "
                   : "",
            offset ? offset
            : name ? name
                   : "");
    }
}

static void say_indented(const char *text) {
    while (*text) {
        int length = (int)strcspn(text, "\n");
        say("      ");
        /* `say` would escape the tabs of assembly. */
        for (int at = 0, word; at < length; at += word + 1) {
            word = (int)strcspn(text + at, "\t\n");
            say("%s%.*s", at ? "  " : "", word, text + at);
        }
        say("\n");
        text += length + (text[length] == '\n');
    }
}

static void say_plan(json_object *plan) {
    json_object *tasks = member(plan, "tasks");
    say("plan for %s: tasks %zu, kernels compiled %s, arena %s bytes\n",
        member_text(plan, "target"), json_object_array_length(tasks),
        member_text(plan, "kernels_compiled"), member_text(plan, "arena_bytes"));
    EACH_ITEM (task, tasks) {
        const char *border = member_text(task, "border"), *loops = member_text(task, "loops");
        const char *package = member_text(task, "package");
        say("  task %zu (%s%s%s)\n", task_index, member_text(task, "engine"), package ? " " : "",
            package ? package : "");
        say_list("    nodes: ", member(task, "nodes"));
        say_list("    kernels: ", member(task, "kernels"));
        say_list("    after: ", member(task, "after"));
        if (member_text(task, "stream")) say("    stream: %s\n", member_text(task, "stream"));
        if (member(task, "copies")) say("    on the host: what it reads and writes is copied\n");
        say_tensors("reads", member(task, "inputs"));
        say_tensors("writes", member(task, "outputs"));
        if (border) say("    border: %s\n", border);
        if (loops) say_indented(loops);
    }
}

static void say_text(const job *work, json_object *facts) {
    say("graph %s\n", member_text(facts, "name"));
    say_ports("inputs", work->model, frit_model_input);
    say_ports("outputs", work->model, frit_model_output);
    say("operators\n");
    json_object_iter entry;
    json_object_object_foreachC(member(facts, "operators"), entry) {
        say("  %s %s\n", entry.key, json_object_get_string(entry.val));
    }
    say_plan(member(facts, "plan"));
    if (!work->asked->assembly) return;
    EACH_ITEM (listing, member(facts, "assembly")) {
        say("kernel %zu\n", listing_index);
        say_indented(json_object_get_string(listing));
    }
}

int command_inspect(job *work) {
    const request *asked = work->asked;
    /* A plan describes the latest run, so given sizes take a run to show. */
    if (asked->files.count || asked->shapes.count) {
        inputs_read(work);
        inputs_invent(work);
    }
    die_on(frit_model_verify(work->model));
    char *text;
    json_object *facts = parse_json(frit_model_description(work->model));
    put_ports(put_list(facts, "inputs"), work->model, frit_model_input);
    put_ports(put_list(facts, "outputs"), work->model, frit_model_output);
    json_object *plan =
        put(facts, "plan",
            parse_result(frit_model_plan(work->model, asked->loops || asked->html, &text), &text));
    if (asked->assembly || asked->html) put_assembly(put_list(facts, "assembly"), work, plan);
    if (asked->html)
        write_page(work, facts);
    else if (asked->json)
        say_json(facts);
    else
        say_text(work, facts);
    json_object_put(facts);
    return 0;
}
