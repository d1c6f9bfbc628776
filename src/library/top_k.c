/* A heap of the best positions so far, kept in the output itself. */
#include "library/top_k.h"

#include "library/order_key.h"

typedef struct line {
    const char *values;
    int64_t *heap; /* its root is the worst */
    int64_t stride, length, k;
    int size;
    key_bits special;
    bool has_dense_floats;
    uint64_t flip; /* all ones if the smallest are wanted */
} line;

static inline uint64_t key_at(const line *self, int64_t position, int size) {
    return order_key(self->special, self->values + position * self->stride * size, size) ^
           self->flip;
}

__attribute__((always_inline)) static inline bool is_worse(const line *self, int64_t a, int64_t b,
                                                           int size) {
    uint64_t first = key_at(self, a, size), second = key_at(self, b, size);
    return first < second || (first == second && a > b);
}

__attribute__((always_inline)) static inline void sink(const line *self, int64_t position,
                                                       int64_t at, int64_t count, int size) {
    int64_t *heap = self->heap, stride = self->stride;
    for (int64_t child; (child = 2 * at + 1) < count; at = child) {
        child += child + 1 < count &&
                 is_worse(self, heap[(child + 1) * stride], heap[child * stride], size);
        if (!is_worse(self, heap[child * stride], position, size)) break;
        heap[at * stride] = heap[child * stride];
    }
    heap[at * stride] = position;
}

/* The first f32 from `at` on that may beat the worst that is kept, as a NaN may; or the last. */
static inline int64_t next_candidate(const line *self, int64_t at) {
    typedef float four
        __attribute__((vector_size(4 * sizeof(float)), aligned(sizeof(float)), may_alias));
    const float *values = (const float *)self->values;
    float sign = self->flip ? -1 : 1, worst = sign * values[*self->heap];
    for (; at + 16 < self->length; at += 16) {
        const four *block = (const four *)(values + at);
        __auto_type beaten = (sign * block[0] <= worst) & (sign * block[1] <= worst) &
                             (sign * block[2] <= worst) & (sign * block[3] <= worst);
        uint64_t halves[2];
        memcpy(halves, &beaten, sizeof halves);
        if ((halves[0] & halves[1]) != UINT64_MAX) break;
    }
    while (at + 1 < self->length && sign * values[at] <= worst) at++;
    return at;
}

__attribute__((always_inline)) static inline void select_line(line self, char *out, int size) {
    int64_t *heap = self.heap;
    for (int64_t i = self.k - 1; i >= 0; i--) sink(&self, i, i, self.k, size);
    uint64_t worst = key_at(&self, *heap, size);
    for (int64_t i = self.k; i < self.length; i++) {
        if (self.has_dense_floats) i = next_candidate(&self, i);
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
    self.has_dense_floats = x->dtype == FRIT_F32 && self.stride == 1;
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
