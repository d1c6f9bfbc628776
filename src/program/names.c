/* What profilers call tasks and kernels. */
#include "program/program.h"

enum { MOST_IN_TITLE = 6 };

const char *operators_title(string_list operators, arena *memory) {
    text title = {memory};
    for (int i = 0; i < operators.count && i <= MOST_IN_TITLE; i++)
        text_add(&title, "%s%s", i ? "+" : "", i < MOST_IN_TITLE ? operators.at[i] : "...");
    return operators.count ? title.chars : "copy";
}

static void name_kernels(const program_segment *part, const char *prefix, const char *names[],
                         arena *memory) {
    EACH (job, part->tasks)
        EACH (way, job->variants)
            if (!way->host && !way->vendor && !names[way->object])
                names[way->object] = arena_format(memory, "frit_%d %s%s (%s)", way->object, prefix,
                                                  operators_title(job->operators, memory),
                                                  job->nodes.count ? LAST(job->nodes) : "");
    EACH (inner, part->body) name_kernels(inner, prefix, names, memory);
}

const char **kernel_names(const program *p, arena *memory) {
    const char **names = NEW_ARRAY(memory, const char *, p->objects.count);
    EACH (part, p->root) name_kernels(part, "", names, memory);
    name_kernels(&p->init, "weights of ", names, memory);
    return names;
}
