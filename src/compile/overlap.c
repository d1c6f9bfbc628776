/* Work in the background starts as soon as its inputs can be made, and is finished only when
 * nothing else can run. All else keeps its order as far as that allows. */
#include "compile/overlap.h"

enum {
    MOST_STARTED = 8, /* at once, since each holds its inputs and outputs */
    LOOKAHEAD = 256,  /* groups */
};

typedef struct job {
    group *kernel;
    LIST(struct job *) after;
    int serves;    /* the first start that needs it, or their count */
    bool is_split; /* into a start and a finish */
    bool updates;  /* a variable or an input */
    bool started, done;
} job;

typedef LIST(job *) job_list;

typedef struct storage_use {
    job *writer;
    job_list readers; /* since then */
} storage_use;

typedef struct scheduler {
    arena *memory;
    map uses; /* by storage */
    job_list jobs, splits;
    int first_open;        /* of `jobs`: the first that has not started */
    int started, finished; /* of `splits` */
    group_list order;
} scheduler;

static const kernel_call *call_of(const group *kernel) {
    return kernel->stages.count ? kernel->stages.at[0]->call : NULL;
}

bool works_in_background(const group *kernel) { return call_of(kernel) && call_of(kernel)->step; }

/* ---- What waits for what ---- */

static void follow(const scheduler *self, job *own, job *earlier) {
    if (earlier && earlier != own) PUSH(self->memory, own->after, earlier);
}

static void note_access(scheduler *self, job *own, buffer *tensor, bool writes) {
    const buffer *storage = buffer_storage(tensor);
    storage_use *use = map_get(&self->uses, storage);
    if (!use) map_put(self->memory, &self->uses, storage, use = NEW(self->memory, storage_use));
    follow(self, own, use->writer);
    if (!writes) {
        PUSH(self->memory, use->readers, own);
        return;
    }
    EACH (reader, use->readers) follow(self, own, *reader);
    *use = (storage_use){own};
    own->updates |= storage->role == BUFFER_VARIABLE || storage->role == BUFFER_INPUT;
}

static void note_accesses(scheduler *self, job *own, const group *kernel) {
    if (kernel->special) note_accesses(self, own, kernel->special);
    EACH (s, kernel->stages) {
        expr_list loads = stage_loads(*s);
        EACH (read, loads) note_access(self, own, loaded_buffer(*read), false);
        EACH (out, (*s)->results) note_access(self, own, out->target, true);
    }
}

static void list_jobs(scheduler *self, group_list groups, bool on_gpu) {
    job *latest_effect = NULL;
    EACH (kernel, groups) {
        if (!(*kernel)->stages.count) continue;
        const kernel_call *call = call_of(*kernel);
        job *own = NEW(self->memory, job);
        own->kernel = *kernel;
        own->is_split = works_in_background(*kernel) && (!on_gpu || call->uses_device);
        note_accesses(self, own, *kernel);
        PUSH(self->memory, self->jobs, own);
        if (own->is_split) PUSH(self->memory, self->splits, own);
        if (!call || !call->has_effects) continue;
        if (!own->is_split || !latest_effect || !latest_effect->is_split)
            follow(self, own, latest_effect);
        latest_effect = own;
    }
}

static void find_what_starts_need(const scheduler *self) {
    EACH (own, self->jobs) (*own)->serves = self->splits.count;
    for (int i = 0; i < self->splits.count; i++) self->splits.at[i]->serves = i;
    for (int i = self->jobs.count - 1; i >= 0; i--) {
        const job *own = self->jobs.at[i];
        EACH (earlier, own->after)
            if ((*earlier)->serves > own->serves) (*earlier)->serves = own->serves;
    }
}

/* ---- The order ---- */

static bool is_ready(const job *own) {
    EACH (earlier, own->after)
        if (!(*earlier)->done) return false;
    return true;
}

static void take(scheduler *self, job *own) {
    PUSH(self->memory, self->order, own->kernel);
    own->started = true;
    own->done = !own->is_split;
    self->started += own->is_split;
    while (self->first_open < self->jobs.count && self->jobs.at[self->first_open]->started)
        self->first_open++;
}

static void finish_earliest(scheduler *self) {
    job *own = self->splits.at[self->finished++];
    own->done = true;
    stage *s = arena_copy(self->memory, own->kernel->stages.at[0], 1, sizeof *s);
    kernel_call *call = arena_copy(self->memory, s->call, 1, sizeof *call);
    call->step = FRIT_FINISH;
    s->call = call;
    group *finish = NEW(self->memory, group);
    PUSH(self->memory, finish->stages, s);
    finish->border = "it waits for the work that an earlier task started in the background";
    PUSH(self->memory, self->order, finish);
}

/* What leads to the next start comes first, if there is room for that. Updates come last, so that
 * work which fails leaves the variables as they were. */
static job *other_work(const scheduler *self, bool has_room) {
    job *first = NULL;
    for (int i = self->first_open; i < self->jobs.count && i < self->first_open + LOOKAHEAD; i++) {
        job *own = self->jobs.at[i];
        if (own->started || own->is_split || own->updates || !is_ready(own)) continue;
        if (!has_room || own->serves == self->started) return own;
        if (!first) first = own;
    }
    return first;
}

static void take_next(scheduler *self) {
    job *start = self->started < self->splits.count ? self->splits.at[self->started] : NULL;
    int unfinished = self->started - self->finished;
    bool can_start = start && is_ready(start);
    if (can_start && unfinished < MOST_STARTED) {
        take(self, start);
        return;
    }
    /* A start that needs nothing, as on a weight, must not push the others out before they are of
     * use. */
    job *other =
        can_start && start->after.count ? NULL : other_work(self, unfinished < MOST_STARTED);
    if (other)
        take(self, other);
    else if (unfinished)
        finish_earliest(self);
    else
        take(self, self->jobs.at[self->first_open]);
}

group_list order_for_overlap(group_list groups, bool on_gpu, arena *memory) {
    bool any = false;
    EACH (kernel, groups) any |= works_in_background(*kernel);
    if (!any) return groups;
    scheduler self = {memory};
    list_jobs(&self, groups, on_gpu);
    find_what_starts_need(&self);
    while (self.finished < self.splits.count) take_next(&self);
    EACH (own, self.jobs)
        if (!(*own)->started) take(&self, *own);
    return self.order;
}
