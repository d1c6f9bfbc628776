/* The steps that the operators on sequences and optionals are made of. */
#pragma once

#include "base/table.h"
#include "loop/alternatives.h"
#include "ops/common.h"

static inline expr table_rows(const buffer *held) { return held->contents->table->shape.at[0]; }
expr item_count(const buffer *held);
/* `kind` gives the dtype, and whether it is a sequence or an optional. */
buffer *container_of(routine *r, envelope kind, buffer *const items[], int count);
/* The same tensors, as another kind of container. */
buffer *container_as(const buffer *held, bool sequence, bool optional);
/* The shapes that its tensors may have, of which there is at least one. It may leave, so that the
 * session compiles again for the ranks of an input. */
dims_list item_shapes(const buffer *held);
/* Here and below, a position is a size that is in range. */
buffer *item_at(const buffer *held, expr position);
/* With `item` put at the position; or, if that is NULL, without the tensor there. */
buffer *spliced(const buffer *held, expr position, buffer *item);
