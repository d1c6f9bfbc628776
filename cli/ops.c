/* frit ops: the operators and passes, and who supplies each. */
#include "job.h"
#include "json.h"
#include "report.h"

#include <stdlib.h>
#include <string.h>

static const char *supplier(json_object *entry) {
    const char *package = member_text(entry, "package");
    return package ? package : "built in";
}

static char *full_name(json_object *entry) {
    const char *domain = member_text(entry, "domain");
    return format_text("%s%s%s", domain, *domain ? "." : "", member_text(entry, "name"));
}

static void say_operators(json_object *list) {
    say("%-44s %-10s %s\n", "operator", "engine", "supplier");
    EACH_ITEM (entry, list) {
        char *name = full_name(entry);
        const char *winner = NULL;
        for (size_t earlier = entry_index; earlier--;) {
            char *other = full_name(json_object_array_get_idx(list, earlier));
            if (!strcmp(name, other)) winner = supplier(json_object_array_get_idx(list, earlier));
            free(other);
        }
        say("%-44s %-10s %s%s%s\n", name, member_text(entry, "engine"), supplier(entry),
            winner ? ", after " : "", winner ? winner : "");
        free(name);
    }
}

void command_ops(const request *asked) {
    char *text;
    json_object *registry = parse_result(frit_registry_describe(&text), &text);
    if (asked->json) {
        say_json(registry);
    } else {
        say_operators(member(registry, "operators"));
        say("\n%-55s %s\n", "pass", "supplier");
        EACH_ITEM (entry, member(registry, "passes"))
            say("%-55s %s\n", member_text(entry, "name"), supplier(entry));
    }
    json_object_put(registry);
}
