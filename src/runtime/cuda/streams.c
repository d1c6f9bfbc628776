/* A task goes where it waits for nothing that it would not wait for anyway, if it can. */
#include "runtime/cuda/streams.h"

#include "program/task_sets.h"

typedef enum fit { UNRELATED, UNUSED, FOLLOWS, CONTINUES } fit;

static fit fit_after(const task *job, int position, int latest, const task_set later[]) {
    if (latest < 0) return UNUSED;
    EACH (earlier, job->after)
        if (*earlier == latest) return CONTINUES;
    return task_set_has(&later[latest], position) ? FOLLOWS : UNRELATED;
}

int *assign_streams(arena *memory, const program_segment *part) {
    const task_set *later = later_tasks(memory, part->tasks.at, part->tasks.count);
    int *streams = NEW_ARRAY(memory, int, part->tasks.count), latest[MOST_STREAMS];
    for (int s = 0; s < MOST_STREAMS; s++) latest[s] = -1;
    for (int i = 0; i < part->tasks.count; i++) {
        const task *job = &part->tasks.at[i];
        int best = 0;
        fit best_fit = fit_after(job, i, latest[0], later);
        for (int s = 1; s < MOST_STREAMS && !job->variants.at->context; s++) {
            fit own = fit_after(job, i, latest[s], later);
            if (own < best_fit || (own == best_fit && (own || latest[s] > latest[best]))) continue;
            best = s;
            best_fit = own;
        }
        latest[streams[i] = best] = i;
    }
    return streams;
}
