/* Candidates leave a heap, so that those after the limit are never sorted. Each is held against a
 * block of taken boxes at a time, in a loop that vectorises. */
#include "library/suppression.h"

#include "library/order_key.h"

typedef struct box {
    float low[2], high[2], area;
} box;

/* A place that is not used yet is all zeros, which overlaps nothing. */
typedef struct box_block {
    float low[2][BOXES_A_BLOCK], high[2][BOXES_A_BLOCK], area[BOXES_A_BLOCK];
} box_block;

_Static_assert(sizeof(box_block) == BOX_BLOCK_FLOATS * sizeof(float), "the scratch holds blocks");

static inline float lesser(float a, float b) { return a < b ? a : b; }
static inline float greater(float a, float b) { return a > b ? a : b; }

static box box_from(const float given[4], bool centred) {
    box made = {.area = 1};
    for (int axis = 0; axis < 2; axis++) {
        float a = given[axis], b = given[2 + axis];
        made.low[axis] = centred ? a - b / 2 : lesser(a, b);
        made.high[axis] = centred ? a + b / 2 : greater(a, b);
        made.area *= made.high[axis] - made.low[axis];
    }
    return made;
}

static inline float shared_side(const box_block *block, int i, const box *other, int axis) {
    return lesser(block->high[axis][i], other->high[axis]) -
           greater(block->low[axis][i], other->low[axis]);
}

static bool is_suppressed(box candidate, const box_block taken[], int64_t count, float threshold) {
    for (; count > 0; count -= BOXES_A_BLOCK, taken++) {
        int overlaps = 0;
        for (int i = 0; i < BOXES_A_BLOCK; i++) {
            float height = shared_side(taken, i, &candidate, 0),
                  width = shared_side(taken, i, &candidate, 1), shared = height * width;
            overlaps |= (height > 0) & (width > 0) &
                        (shared / (taken->area[i] + candidate.area - shared) > threshold);
        }
        if (overlaps) return true;
    }
    return false;
}

static void take(box chosen, box_block taken[], int64_t count) {
    box_block *block = &taken[count / BOXES_A_BLOCK];
    int64_t i = count % BOXES_A_BLOCK;
    if (!i) *block = (box_block){0};
    for (int axis = 0; axis < 2; axis++) {
        block->low[axis][i] = chosen.low[axis];
        block->high[axis][i] = chosen.high[axis];
    }
    block->area[i] = chosen.area;
}

static void sink(uint64_t heap[], int64_t count, int64_t at, uint64_t candidate) {
    for (int64_t child; (child = 2 * at + 1) < count; at = child) {
        child += child + 1 < count && heap[child + 1] > heap[child];
        if (heap[child] < candidate) break;
        heap[at] = heap[child];
    }
    heap[at] = candidate;
}

/* A candidate is the key of its score and then its inverted position, so the first wins a tie. */
static int64_t heap_candidates(uint64_t heap[], const float scores[], int64_t boxes,
                               const float *threshold) {
    key_bits special = key_bits_of(FRIT_F32);
    int64_t count = 0;
    for (int64_t i = 0; i < boxes; i++)
        if (!threshold || scores[i] > *threshold)
            heap[count++] = order_key(special, &scores[i], sizeof(float)) << 32 | ~(uint32_t)i;
    for (int64_t at = count / 2 - 1; at >= 0; at--) sink(heap, count, at, heap[at]);
    return count;
}

static int32_t suppress_part(const frit_kernel_run *run, int64_t part, float overlap) {
    const frit_tensor *in = run->inputs, *out = run->outputs;
    const frit_tensor *scores = &in[SUPPRESSION_SCORES], *least = &in[SUPPRESSION_SCORE_THRESHOLD];
    int64_t boxes = scores->shape[2], limit = out[SUPPRESSION_TAKEN].shape[1];
    if (!limit) return 0;
    const float *given = (float *)in[SUPPRESSION_BOXES].data + part / scores->shape[1] * boxes * 4;
    int32_t *positions = (int32_t *)out[SUPPRESSION_TAKEN].data + part * limit, count = 0;
    /* The first part's scratch serves the others too, and so stays in cache. */
    uint64_t *heap = (uint64_t *)out[SUPPRESSION_HEAP].data + run->begin * boxes;
    box_block *taken =
        (box_block *)out[SUPPRESSION_BLOCKS].data + run->begin * out[SUPPRESSION_BLOCKS].shape[1];
    int64_t left = heap_candidates(heap, (float *)scores->data + part * boxes, boxes,
                                   least->dtype ? least->data : NULL);
    while (left && count < limit) {
        int64_t best = ~(uint32_t)heap[0];
        left--;
        sink(heap, left, 0, heap[left]);
        box candidate = box_from(given + 4 * best, *(const bool *)run->parameters);
        if (is_suppressed(candidate, taken, count, overlap)) continue;
        take(candidate, taken, count);
        positions[count++] = (int32_t)best;
    }
    return count;
}

const char *suppress_boxes(const frit_kernel_run *run) {
    float overlap = *(const float *)run->inputs[SUPPRESSION_OVERLAP_THRESHOLD].data;
    if (!(overlap >= 0 && overlap <= 1)) return "input \"iou_threshold\" must be from 0 to 1";
    int32_t *counts = run->outputs[SUPPRESSION_COUNTS].data;
    for (int64_t part = run->begin; part < run->end; part++)
        counts[part] = suppress_part(run, part, overlap);
    return NULL;
}
