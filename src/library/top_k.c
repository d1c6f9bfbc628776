/* A heap of the best positions so far, kept in the output itself. */
#include "library/top_k.h"

#include "library/order_key.h"

typedef struct line {
    const char *values;
    int64_t *heap; /* its root is the worst */
    int64_t stride, length, k;
    int size;
    key_bits special;
    uint64_t flip; /* all ones if the smallest are wanted */
} line;

static inline uint64_t key_at(const line *self, int64_t position, int size) {
    return order_key(self->special, self->values + position * self->stride * size, size) ^
           self->flip;
}

static inline bool is_worse(const line *self, int64_t a, int64_t b, int size) {
    uint64_t first = key_at(self, a, size), second = key_at(self, b, size);
    return first < second || (first == second && a > b);
}

static inline void sink(const line *self, int64_t position, int64_t at, int64_t count, int size) {
    int64_t *heap = self->heap, stride = self->stride;
    for (int64_t child; (child = 2 * at + 1) < count; at = child) {
        child += child + 1 < count &&
                 is_worse(self, heap[(child + 1) * stride], heap[child * stride], size);
        if (!is_worse(self, heap[child * stride], position, size)) break;
        heap[at * stride] = heap[child * stride];
    }
    heap[at * stride] = position;
}

__attribute__((always_inline)) static inline void select_line(line self, char *out, int size) {
    int64_t *heap = self.heap;
    for (int64_t i = self.k - 1; i >= 0; i--) sink(&self, i, i, self.k, size);
    uint64_t worst = key_at(&self, *heap, size);
    for (int64_t i = self.k; i < self.length; i++) {
        if (key_at(&self, i, size) <= worst) continue;
        sink(&self, i, 0, self.k, size);
        worst = key_at(&self, *heap, size);
    }
    for (int64_t last = self.k - 1; last >= 0; last--) {
        int64_t root = *heap;
        sink(&self, heap[last * self.stride], 0, last, size);
        heap[last * self.stride] = root;
        memcpy(out + last * self.stride * size, self.values + root * self.stride * size,
               (size_t)size);
    }
}

const char *top_k(const frit_kernel_run *run) {
    const top_k_parameters *wanted = run->parameters;
    const frit_tensor *x = run->inputs, *values = &run->outputs[0], *indices = &run->outputs[1];
    line self = {.stride = 1,
                 x->shape[wanted->axis],
                 values->shape[wanted->axis],
                 dtype_size(x->dtype),
                 key_bits_of(x->dtype),
                 .flip = wanted->largest ? 0 : UINT64_MAX};
    for (int d = wanted->axis + 1; d < x->rank; d++) self.stride *= x->shape[d];
    for (int64_t part = run->begin; self.k && part < run->end; part++) {
        int64_t outer = part / self.stride * self.stride, inner = part % self.stride;
        self.values = (const char *)x->data + (outer * self.length + inner) * self.size;
        self.heap = (int64_t *)indices->data + outer * self.k + inner;
        char *out = (char *)values->data + (outer * self.k + inner) * self.size;
        switch (self.size) {
        case 1: select_line(self, out, 1); break;
        case 2: select_line(self, out, 2); break;
        case 4: select_line(self, out, 4); break;
        default: select_line(self, out, 8);
        }
    }
    return NULL;
}
