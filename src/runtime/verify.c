/* Checking a memory plan against the task graph, from the program alone. */
#include "program/task_sets.h"
#include "runtime/executable.h"

#include <stdlib.h>

typedef struct access {
    int segment, position; /* a position past the segment's tasks is the host's step */
    bool writes;
} access;

typedef struct lifetime {
    LIST(access) accesses; /* in the order of the program's text */
    int kept_through;      /* the last segment of a loop that uses it, though it was made before */
} lifetime;

typedef struct verifier {
    const program *code;
    arena *memory;
    lifetime *lives; /* by storage */
    LIST(const program_segment *) segments;
    LIST(const task_set *) later;
} verifier;

static void note(verifier *self, int_list storages, access use) {
    EACH (index, storages) PUSH(self->memory, self->lives[*index].accesses, use);
}

static void keep_through_loop(const verifier *self, int first) {
    EACH (index, self->code->arena_storages) {
        lifetime *life = &self->lives[*index];
        if (life->accesses.count && life->accesses.at[0].segment < first &&
            LAST(life->accesses).segment >= first)
            life->kept_through = self->segments.count - 1;
    }
}

static void walk(verifier *self, const program_block *block) {
    EACH (part, *block) {
        int number = self->segments.count;
        PUSH(self->memory, self->segments, part);
        PUSH(self->memory, self->later,
             later_tasks(self->memory, part->tasks.at, part->tasks.count));
        for (int i = 0; i < part->tasks.count; i++) {
            note(self, part->tasks.at[i].reads, (access){number, i});
            note(self, part->tasks.at[i].writes, (access){number, i, true});
        }
        if (part->step == STEP_MEASURE)
            note(self, (int_list){&(int){part->measured}, 1}, (access){number, part->tasks.count});
        walk(self, &part->body);
        if (part->step == STEP_REPEAT) keep_through_loop(self, number + 1);
    }
}

static bool precedes(const verifier *self, access a, access b) {
    if (a.segment != b.segment) return a.segment < b.segment;
    int tasks = self->segments.at[a.segment]->tasks.count;
    return a.position < tasks && (b.position == tasks ||
                                  task_set_has(&self->later.at[a.segment][a.position], b.position));
}

static const char *task_name(const verifier *self, access use) {
    const program_segment *part = self->segments.at[use.segment];
    if (use.position == part->tasks.count) return "the host";
    return arena_format(self->memory, "the task of %s",
                        joined_names(self->memory, part->tasks.at[use.position].nodes));
}

static _Noreturn void fail_pair(const verifier *self, access a, access b) {
    fail(self->memory, FRIT_INTERNAL, "%s and %s share bytes, but nothing keeps them apart",
         task_name(self, a), task_name(self, b));
}

static void check_own_accesses(const verifier *self, const lifetime *life) {
    EACH (writer, life->accesses) {
        if (!writer->writes) continue;
        for (int step = -1; step <= 1; step += 2)
            for (ptrdiff_t i = writer - life->accesses.at + step;
                 i >= 0 && i < life->accesses.count; i += step) {
                access other = life->accesses.at[i];
                if (other.segment != writer->segment) break;
                if (other.position != writer->position && !precedes(self, other, *writer) &&
                    !precedes(self, *writer, other))
                    fail_pair(self, *writer, other);
            }
    }
}

/* `first` is used first. */
static void check_turns(const verifier *self, const lifetime *first, const lifetime *second) {
    access birth = second->accesses.at[0];
    if (first->kept_through && first->kept_through >= birth.segment)
        fail_pair(self, LAST(first->accesses), birth);
    if (LAST(first->accesses).segment < birth.segment) return;
    EACH (a, first->accesses)
        EACH (b, second->accesses)
            if (!precedes(self, *a, *b)) fail_pair(self, *a, *b);
}

void verify_memory(const program *p, memory_map places, arena *memory) {
    verifier self = {p, memory, NEW_ARRAY(memory, lifetime, p->storages.count)};
    walk(&self, &p->root);
    if (!self.segments.at) return;
    /* Storages are numbered by their first use. These are the ones whose bytes no later one has all
     * of. */
    int_list exposed = {0};
    for (int index = 0; index < p->storages.count; index++) {
        check_own_accesses(&self, &self.lives[index]);
        extent own = places.storages[index];
        if (p->storages.at[index].where != PLACE_ARENA || !own.bytes) continue;
        if (own.offset + own.bytes > places.arena_bytes)
            fail(memory, FRIT_INTERNAL, "a storage lies outside the arena");
        int kept = 0;
        EACH (earlier, exposed) {
            extent other = places.storages[*earlier];
            if (other.offset < own.offset + own.bytes && own.offset < other.offset + other.bytes)
                check_turns(&self, &self.lives[*earlier], &self.lives[index]);
            if (other.offset < own.offset || other.offset + other.bytes > own.offset + own.bytes)
                exposed.at[kept++] = *earlier;
        }
        exposed.count = kept;
        PUSH(memory, exposed, index);
    }
}
