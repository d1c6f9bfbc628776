/* An empty program. */
#include "program/program.h"

static void free_init_memory(void *made) { arena_free(((program *)made)->init_memory); }

program *program_new(arena *owner) {
    program *made = NEW(owner, program);
    arena_defer(owner, free_init_memory, made);
    made->init_memory = arena_new_within(owner);
    return made;
}
