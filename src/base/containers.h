/* Lists, maps and text that grow in an arena. All zero is empty. */
#pragma once

#include "base/arena.h"

#include <stdbool.h>
#include <stdint.h>

#define LIST(type)                                                                                 \
    struct {                                                                                       \
        type *at;                                                                                  \
        int count, capacity;                                                                       \
    }

/* The item is evaluated first, so it may itself push to the list. */
#define PUSH(memory, list, ...)                                                                    \
    do {                                                                                           \
        __typeof__(*(list).at) pushed_ = __VA_ARGS__;                                              \
        if ((list).count == (list).capacity)                                                       \
            (list).at = (__typeof__((list).at))list_grow(memory, (const void *)(list).at,          \
                                                         &(list).capacity, sizeof pushed_);        \
        (list).at[(list).count++] = pushed_;                                                       \
    } while (0)

/* `item` points at each element in turn. The list must not grow meanwhile. */
#define EACH(item, list)                                                                           \
    for (__typeof__(*(list).at) *(item) = (list).at; (item) && (item) < (list).at + (list).count;  \
         (item)++)

/* Gives a copied list items of its own. */
#define DETACH(memory, list)                                                                       \
    ((list).at = (__typeof__((list).at))arena_copy(memory, (const void *)(list).at,                \
                                                   (size_t)(list).count, sizeof *(list).at),       \
     (list).capacity = (list).count)

#define LAST(list) ((list).at[(list).count - 1])

/* Takes out the item that `item` points at, and keeps the order of the rest. */
#define REMOVE(list, item)                                                                         \
    list_remove((void *)(item), (const void *)((list).at + (list).count--), sizeof *(list).at)

/* Where a list of pointers has this one; its count if nowhere. */
#define INDEX_OF(list, item) list_find((const void *)(list).at, (list).count, item)
#define CONTAINS(list, item) (INDEX_OF(list, item) < (list).count)

int list_find(const void *pointers, int count, const void *item);
void list_remove(void *item, const void *end, size_t item_size);
void *list_grow(arena *memory, const void *items, int *capacity, size_t item_size);

typedef LIST(int) int_list;
typedef LIST(const char *) string_list;

/* A map from pointers, or from strings, to pointers. A map has one kind of key, never NULL, and
 * does not copy it. A missing key gives NULL. */
typedef struct map {
    struct map_entry *entries;
    size_t count, capacity;
} map;

struct map_entry {
    const void *key, *value;
};

/* An empty map that ends with the enclosing block, and takes nothing from an arena while small. */
#define BRIEF_MAP ((map){.entries = (struct map_entry[128]){{0}}, .capacity = 128})

/* A hash in the place of a pointer. */
static inline const void *hash_as_key(uint64_t hash) {
    return (const void *)(uintptr_t)(hash | 1); // NOLINT(performance-no-int-to-ptr): never followed
}

void *map_get(const map *table, const void *key);
void map_put(arena *memory, map *table, const void *key, const void *value);
void *map_get_name(const map *table, const char *key);
void map_put_name(arena *memory, map *table, const char *key, const void *value);
/* A map from each of the names to itself. */
map name_set(arena *memory, string_list names);
/* Numbers keys 0, 1, 2... in the order in which they are first asked for. */
int map_number(arena *memory, map *table, const void *key);

typedef struct text {
    arena *memory;
    char *chars;
    size_t length, capacity;
} text;

void text_add(text *out, const char *format, ...) PRINTF_LIKE(2);
/* "a, b, c", or "none". */
const char *joined_names(arena *memory, string_list names);
/* The items between separators, without the spaces around them. A blank string has none. */
string_list split_at(arena *memory, const char *list, char separator);
/* By their bytes, whatever the locale. */
void sort_names(string_list names);
/* Either may be NULL. */
bool same_string(const char *a, const char *b);
static inline const char *text_chars(const text *source) {
    return source->chars ? source->chars : "";
}
