/* A table that is both looked up and multiplied by, as a language model's embedding is, is kept
 * only in its packed form. Exporters often store it a second time, transposed, so contents are
 * compared.
 */
#include "kernel/pack.h"
#include "loop/build.h"

#include <string.h>

enum { WORTHWHILE_BYTES = 4 << 20, BLOCK = 32 };

/* The point of a packed copy that has each element of a matrix. */
typedef struct packed_matrix {
    const buffer *source, *packed;
    dims element, place;
} packed_matrix;

static bool is_large_matrix(const buffer *tensor) {
    return tensor->role == BUFFER_CONSTANT && tensor->data && tensor->shape.rank == 2 &&
           tensor->data->bytes >= WORTHWHILE_BYTES;
}

static bool as_packed_matrix(const stage *s, packed_matrix *out) {
    if (!s->packs || !stage_is_map(s) || s->results.count != 1) return false;
    const result *copy = &s->results.at[0];
    expr read = copy->value;
    if (read->op != OP_LOAD || !is_large_matrix(loaded_buffer(read)) ||
        loaded_buffer(read)->dtype != copy->target->dtype)
        return false;
    *out = (packed_matrix){loaded_buffer(read), copy->target, {2}, copy->index};
    rewriter digits = {0};
    int axes = 0;
    for (int d = 0; d < 2; d++) {
        expr extent = out->source->shape.at[d];
        out->element.at[d] = axis_new(extent);
        int count = invert_index(s, read->args[1 + d], out->element.at[d], extent, &digits);
        if (count < 0) return false;
        axes += count;
    }
    for (int d = 0; d < out->place.rank; d++) out->place.at[d] = rewrite(&digits, out->place.at[d]);
    /* The guard may leave out only the padding. */
    return axes == s->axes.count && rewrite(&digits, read) == load(out->source, out->element);
}

/* Inlined with a constant size, each memcmp is one comparison. */
static inline bool is_transposed(const char *a, const char *b, int64_t rows, int64_t columns,
                                 int64_t size) {
    for (int64_t top = 0; top < rows; top += BLOCK)
        for (int64_t j = 0; j < columns; j++)
            for (int64_t i = top; i < top + BLOCK && i < rows; i++)
                if (memcmp(a + (i * columns + j) * size, b + (j * rows + i) * size, (size_t)size) !=
                    0)
                    return false;
    return true;
}

static bool holds_same(const buffer *later, const buffer *first, bool transposed) {
    const dims *shape = &later->shape;
    if (later->dtype != first->dtype || shape->at[0] != first->shape.at[transposed] ||
        shape->at[1] != first->shape.at[!transposed])
        return false;
    blob *a = later->data, *b = first->data;
    if (!transposed && a->serial == b->serial) return true;
    if (a->equals[transposed] == b->serial || b->equals[transposed] == a->serial) return true;
    if (!a->data || !b->data) return false;
    int64_t rows = shape->at[0]->value.i, columns = shape->at[1]->value.i;
    int size = dtype_size(later->dtype);
    bool same = !transposed ? !memcmp(a->data, b->data, a->bytes)
                : size == 4 ? is_transposed(a->data, b->data, rows, columns, 4)
                            : size == 2 && is_transposed(a->data, b->data, rows, columns, 2);
    if (!same) return false;
    a->equals[transposed] = b->serial;
    blob_done_with(a, 0, a->bytes);
    blob_done_with(b, 0, b->bytes);
    return true;
}

static bool is_lookup(expr read) {
    return is_large_matrix(loaded_buffer(read)) && has_op(read->args[1], OP_LOAD);
}

static void find_twins_of(buffer *table) {
    table->same_as.matrix = table;
    EACH (other, table->owner->buffers)
        for (int transposed = 0; transposed < 2; transposed++)
            if (is_large_matrix(*other) && !(*other)->same_as.matrix &&
                holds_same(*other, table, transposed))
                (*other)->same_as = (matrix_twin){table, transposed};
}

void find_tied_weights(routine *r) {
    stage_list stages = routine_stages(r);
    EACH (s, stages) {
        expr_list loads = stage_loads(*s);
        EACH (read, loads)
            if (is_lookup(*read) && !loaded_buffer(*read)->same_as.matrix)
                find_twins_of(loaded_buffer(*read));
    }
}

typedef struct tie {
    const buffer *table;
    const packed_matrix *copy;
    bool transposed;
} tie;

static expr look_up_packed(rewriter *self, expr e) {
    const tie *found = self->context;
    if (e->op != OP_LOAD || loaded_buffer(e) != found->table || !is_lookup(e)) return e;
    rewriter at = {0};
    for (int d = 0; d < 2; d++)
        rewriter_replace(&at, found->copy->element.at[d], e->args[1 + (d ^ found->transposed)]);
    dims place = found->copy->place;
    for (int d = 0; d < place.rank; d++) place.at[d] = rewrite(&at, place.at[d]);
    return load_guarded(found->copy->packed, place, e->args[0]);
}

typedef LIST(packed_matrix) matrix_list;

static tie *find_tie(const buffer *table, matrix_list copies) {
    tie *found = NEW(table->owner->memory, tie);
    EACH (copy, copies)
        if (!found->table &&
            (copy->source == table ||
             (table->same_as.matrix && table->same_as.matrix == copy->source->same_as.matrix)))
            *found =
                (tie){table, copy, table->same_as.transposed != copy->source->same_as.transposed};
    return found;
}

void share_tied_weights(routine *r) {
    matrix_list copies = {0};
    EACH (s, r->init->stages) {
        packed_matrix copy;
        if (as_packed_matrix(*s, &copy)) PUSH(r->memory, copies, copy);
    }
    stage_list stages = copies.count ? routine_stages(r) : (stage_list){0};
    map ties = {0}; /* by table */
    EACH (s, stages) {
        expr_list loads = (*s)->home == r->init ? (expr_list){0} : stage_loads(*s);
        EACH (read, loads) {
            const buffer *table = loaded_buffer(*read);
            if (!is_lookup(*read)) continue;
            if (!map_get(&ties, table)) map_put(r->memory, &ties, table, find_tie(table, copies));
            tie *found = map_get(&ties, table);
            if (found->table)
                stage_rewrite(*s, &(rewriter){look_up_packed, found, OP_BIT(OP_LOAD)});
        }
    }
}
