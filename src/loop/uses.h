/* What reads each buffer. */
#pragma once
#include "loop/form.h"

/* By buffer id: how many operations and results take a value that is loaded from it. */
int *count_uses(const routine *r);
/* By buffer: the stages that load it, in order. */
map find_readers(const routine *r);
stage_list readers_of(const map *readers, const buffer *tensor);
/* The list that `lists` has for `key`, which is added if need be. */
stage_list *stages_for(arena *memory, map *lists, const void *key);
