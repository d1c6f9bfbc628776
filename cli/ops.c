/* frit ops: the operators and passes, and who supplies each. */
#include "job.h"
#include "report.h"

#include <json-c/json.h>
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
    for (size_t i = 0; i < json_object_array_length(list); i++) {
        json_object *entry = json_object_array_get_idx(list, i);
        char *name = full_name(entry);
        const char *winner = NULL;
        for (size_t earlier = i; earlier--;) {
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
    die_on(frit_registry_describe(&text));
    json_object *registry = parse_json(text), *passes = json_object_object_get(registry, "passes");
    free(text);
    if (asked->json) {
        say_json(registry);
    } else {
        say_operators(json_object_object_get(registry, "operators"));
        say("\n%-55s %s\n", "pass", "supplier");
        for (size_t i = 0; i < json_object_array_length(passes); i++) {
            json_object *entry = json_object_array_get_idx(passes, i);
            say("%-55s %s\n", member_text(entry, "name"), supplier(entry));
        }
    }
    json_object_put(registry);
}
