/* A hash table finds the distinct rows, so that only those are sorted. */
#include "library/unique.h"

#include "library/order_key.h"

typedef struct matrix {
    const char *data;
    int64_t rows, width;
    int size;
    key_bits special;
} matrix;

typedef struct entry {
    uint64_t leading; /* the key of the first element, which decides most comparisons */
    int64_t row;
} entry;

static inline uint64_t key_at(const matrix *x, int64_t row, int64_t column) {
    const char *element = x->data + (row * x->width + column) * x->size;
    switch (x->size) {
    case 1: return order_key(x->special, element, 1);
    case 2: return order_key(x->special, element, 2);
    case 4: return order_key(x->special, element, 4);
    default: return order_key(x->special, element, 8);
    }
}

static inline int compare_rows(const matrix *x, int64_t a, int64_t b) {
    for (int64_t column = 0; column < x->width; column++) {
        uint64_t first = key_at(x, a, column), second = key_at(x, b, column);
        if (first != second) return first < second ? -1 : 1;
    }
    return 0;
}

static inline int64_t first_slot(const matrix *x, int64_t row, int64_t slots) {
    const uint64_t golden_ratio = 0x9e3779b97f4a7c15;
    uint64_t hash = 0;
    for (int64_t column = 0; column < x->width; column++) {
        hash = (hash ^ key_at(x, row, column)) * golden_ratio;
        hash = (hash ^ hash >> 32) * golden_ratio;
    }
    return (int64_t)(__extension__(unsigned __int128) hash * (uint64_t)slots >> 64);
}

/* Numbers the distinct rows as they first occur, and gives how many there are. */
static int64_t number_rows(const matrix *x, int64_t table[], int64_t firsts[], int64_t inverse[]) {
    int64_t slots = 2 * x->rows, total = 0;
    for (int64_t slot = 0; slot < slots; slot++) table[slot] = -1;
    for (int64_t row = 0; row < x->rows; row++) {
        int64_t slot = first_slot(x, row, slots);
        while (table[slot] >= 0 && compare_rows(x, firsts[table[slot]], row))
            slot = slot + 1 < slots ? slot + 1 : 0;
        if (table[slot] < 0) {
            firsts[total] = row;
            table[slot] = total++;
        }
        inverse[row] = table[slot];
    }
    return total;
}

static inline bool precedes(const matrix *x, entry a, entry b) {
    return a.leading != b.leading ? a.leading < b.leading : compare_rows(x, a.row, b.row) < 0;
}

static void merge(const matrix *x, const entry *from, int64_t middle, int64_t end, entry *to) {
    int64_t left = 0, right = middle;
    while (left < middle && right < end) {
        bool takes_right = precedes(x, from[right], from[left]);
        *to++ = from[takes_right ? right : left];
        right += takes_right;
        left += !takes_right;
    }
    while (left < middle) *to++ = from[left++];
    while (right < end) *to++ = from[right++];
}

/* Gives the half of `room`, which holds twice `total`, in which the rows end up in order. */
static const entry *sorted_rows(const matrix *x, const int64_t rows[], int64_t total, entry *room) {
    entry *from = room, *to = room + total;
    for (int64_t i = 0; i < total; i++) from[i] = (entry){key_at(x, rows[i], 0), rows[i]};
    for (int64_t run = 1; run < total; run *= 2) {
        for (int64_t at = 0; at < total; at += 2 * run) {
            int64_t rest = total - at;
            merge(x, from + at, run < rest ? run : rest, 2 * run < rest ? 2 * run : rest, to + at);
        }
        entry *merged = to;
        to = from;
        from = merged;
    }
    return from;
}

const char *unique_rows(const frit_kernel_run *run) {
    const frit_tensor *in = run->inputs, *out = run->outputs;
    matrix x = {in->data, in->shape[0], in->shape[1], dtype_size(in->dtype),
                key_bits_of(in->dtype)};
    int64_t *firsts = out[UNIQUE_FIRSTS].data, *inverse = out[UNIQUE_INVERSE].data,
            *counts = out[UNIQUE_COUNTS].data;
    int64_t total = number_rows(&x, out[UNIQUE_SCRATCH].data, firsts, inverse);
    if (*(const bool *)run->parameters && total > 1) {
        const entry *order = sorted_rows(&x, firsts, total, out[UNIQUE_SCRATCH].data);
        int64_t *renumbered = counts;
        for (int64_t i = 0; i < total; i++) {
            firsts[i] = order[i].row;
            renumbered[inverse[order[i].row]] = i;
        }
        for (int64_t row = 0; row < x.rows; row++) inverse[row] = renumbered[inverse[row]];
    }
    for (int64_t i = 0; i < total; i++) counts[i] = 0;
    for (int64_t row = 0; row < x.rows; row++) counts[inverse[row]]++;
    *(int64_t *)out[UNIQUE_TOTAL].data = total;
    return NULL;
}
