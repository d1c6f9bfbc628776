/* Timing a segment's tasks. */
#include "runtime/observer.h"

#include "base/platform.h"
#include "runtime/cuda/launch.h"

#include <stdlib.h>

static frit_error *time_on_gpu(frame *run, const program_segment *part, task_span spans[],
                               int threads) {
    TRY(gpu_settle(run, true));
    for (int i = 0; i < part->tasks.count; i++, spans += threads) {
        spans->begin = platform_nanoseconds();
        TRY(gpu_launch(run, part, i, i + 1));
        TRY(gpu_settle(run, true));
        spans->end = platform_nanoseconds();
    }
    return NULL;
}

static frit_error *time_and_report(frame *run, const program_segment *part, task_span spans[]) {
    const task_graph *graph = &run->segments[part->id].graph;
    const task_observer *observer = run->request->observer;
    TRY(run->queue ? time_on_gpu(run, part, spans, graph->threads)
                   : frame_time_graph(run, graph, run->space->scratch.data, spans));
    for (int i = 0; i < graph->count; i++, spans += graph->threads) {
        if (graph->launches[i].tiles <= 0) continue;
        task_report report = {run->loaded->code, &graph->tasks[i], spans, graph->threads};
        TRY(frame_evaluate(run, report.job->work, run->formulas));
        for (int k = 0; k < WORK_FORMULAS; k++) report.work[k] = run->formulas[k].i;
        TRY(observer->hear(observer->context, &report));
    }
    return NULL;
}

frit_error *frame_run_observed(frame *run, const program_segment *part) {
    const task_graph *graph = &run->segments[part->id].graph;
    task_span *spans = calloc((size_t)graph->count * (size_t)graph->threads, sizeof *spans);
    frit_error *error = spans ? time_and_report(run, part, spans) : error_no_memory();
    free(spans);
    return error;
}
