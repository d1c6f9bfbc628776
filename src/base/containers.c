/* Lists, open-addressed maps and text. */
#include "base/containers.h"

#include <limits.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

void *list_grow(arena *memory, const void *items, int *capacity, size_t item_size) {
    if (*capacity > INT_MAX / 2) fail_on(memory, error_no_memory());
    int grown = *capacity ? 2 * *capacity : 4;
    void *result = arena_alloc(memory, (size_t)grown, item_size);
    if (items) memcpy(result, items, (size_t)*capacity * item_size);
    *capacity = grown;
    return result;
}

int list_find(const void *pointers, int count, const void *item) {
    int index = 0;
    while (index < count && memcmp((const char *)pointers + (size_t)index * sizeof item,
                                   (const void *)&item, sizeof item) != 0)
        index++;
    return index;
}

void list_remove(void *item, const void *end, size_t item_size) {
    const char *next = (const char *)item + item_size;
    memmove(item, next, (size_t)((const char *)end - next));
}

static struct map_entry *find(const map *table, const void *key, bool named) {
    uint64_t hash = named ? XXH3_64bits(key, strlen(key))
                          : ((uintptr_t)key * UINT64_C(0x9E3779B97F4A7C15)) >> 32;
    for (;; hash++) {
        struct map_entry *entry = &table->entries[hash & (table->capacity - 1)];
        if (!entry->key || entry->key == key || (named && !strcmp(entry->key, key))) return entry;
    }
}

static void put(arena *memory, map *table, const void *key, const void *value, bool named) {
    if (2 * table->count >= table->capacity && !(table->count && find(table, key, named)->key)) {
        map grown = {.count = table->count, .capacity = table->capacity ? 4 * table->capacity : 16};
        grown.entries = NEW_ARRAY(memory, struct map_entry, grown.capacity);
        for (size_t i = 0; i < table->capacity; i++) {
            struct map_entry old = table->entries[i];
            if (old.key) *find(&grown, old.key, named) = old;
        }
        *table = grown;
    }
    struct map_entry *entry = find(table, key, named);
    table->count += !entry->key;
    *entry = (struct map_entry){key, value};
}

void *map_get(const map *table, const void *key) {
    return table->count ? (void *)find(table, key, false)->value : NULL;
}

void *map_get_name(const map *table, const char *key) {
    return table->count ? (void *)find(table, key, true)->value : NULL;
}

void map_put(arena *memory, map *table, const void *key, const void *value) {
    put(memory, table, key, value, false);
}

void map_put_name(arena *memory, map *table, const char *key, const void *value) {
    put(memory, table, key, value, true);
}

map name_set(arena *memory, string_list names) {
    map all = {0};
    EACH (name, names) map_put_name(memory, &all, *name, *name);
    return all;
}

int map_number(arena *memory, map *table, const void *key) {
    int *number = map_get(table, key);
    if (!number) {
        number = NEW(memory, int);
        *number = (int)table->count;
        map_put(memory, table, key, number);
    }
    return *number;
}

void text_add(text *out, const char *format, ...) {
    for (;;) {
        va_list arguments;
        va_start(arguments, format);
        size_t room = out->capacity - out->length;
        char *end = out->chars ? out->chars + out->length : NULL;
        size_t length = (size_t)vsnprintf(end, room, format, arguments);
        va_end(arguments);
        if (length < room) {
            out->length += length;
            return;
        }
        size_t capacity = 2 * (out->length + length) + 32;
        char *grown = arena_alloc(out->memory, capacity, 1);
        if (out->chars) memcpy(grown, out->chars, out->length);
        out->chars = grown;
        out->capacity = capacity;
    }
}

const char *joined_names(arena *memory, string_list names) {
    text out = {memory};
    EACH (name, names) text_add(&out, "%s%s", name == names.at ? "" : ", ", *name);
    return names.count ? text_chars(&out) : "none";
}

string_list split_at(arena *memory, const char *list, char separator) {
    string_list items = {0};
    if (!list[strspn(list, " ")]) return items;
    for (const char *start = list, *end;; start = end + 1) {
        start += strspn(start, " ");
        end = strchrnul(start, separator);
        int length = (int)(end - start);
        while (length && start[length - 1] == ' ') length--;
        PUSH(memory, items, arena_format(memory, "%.*s", length, start));
        if (!*end) return items;
    }
}

static int by_bytes(const void *a, const void *b) {
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

void sort_names(string_list names) {
    if (names.count) qsort((void *)names.at, (size_t)names.count, sizeof *names.at, by_bytes);
}

bool same_string(const char *a, const char *b) { return a && b ? !strcmp(a, b) : a == b; }
