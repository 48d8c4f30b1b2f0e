#include "support/map.h"

#include <string.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

typedef struct MapSlot {
  const void *key;
  void *value;
} MapSlot;

// Entries whose keys have the same hash form a list.
typedef struct DictionaryEntry {
  struct DictionaryEntry *next;
  const char *key;
  size_t length;
  void *value;
} DictionaryEntry;

static MapSlot *find_slot(const Map *map, const void *key) {
  const uint64_t golden_ratio = 0x9E3779B97F4A7C15U;
  size_t mask = map->capacity - 1;
  size_t position = (size_t)(((uintptr_t)key * golden_ratio) >> 32) & mask;
  while (map->slots[position].key && map->slots[position].key != key) {
    position = (position + 1) & mask;
  }
  return &map->slots[position];
}

static void grow(Map *map) {
  Map old = *map;
  size_t capacity = old.capacity ? 2 * old.capacity : 16;
  map->slots = ARENA_ARRAY(map->arena, MapSlot, capacity);
  map->capacity = capacity;
  for (size_t i = 0; i < old.capacity; i++) {
    if (old.slots[i].key) {
      *find_slot(map, old.slots[i].key) = old.slots[i];
    }
  }
}

void *map_get(const Map *map, const void *key) {
  return map->capacity ? find_slot(map, key)->value : NULL;
}

void map_put(Map *map, const void *key, void *value) {
  if (2 * (map->count + 1) > map->capacity) {
    grow(map);
  }
  MapSlot *slot = find_slot(map, key);
  map->count += slot->key == NULL;
  *slot = (MapSlot){key, value};
}

bool set_add(Map *set, const void *key) {
  if (set_has(set, key)) {
    return false;
  }
  map_put(set, key, (void *)key);
  return true;
}

bool set_has(const Map *set, const void *key) {
  return map_get(set, key) != NULL;
}

// The low bit is set because a null key marks an empty slot.
static const void *hash_key(const void *key, size_t length) {
  return (const void *)(uintptr_t)(XXH3_64bits(key, length) | 1);
}

static DictionaryEntry *find_entry(DictionaryEntry *entry, const void *key, size_t length) {
  while (entry && (entry->length != length || memcmp(entry->key, key, length) != 0)) {
    entry = entry->next;
  }
  return entry;
}

void *dictionary_get(const Dictionary *dictionary, const void *key, size_t length) {
  DictionaryEntry *entry =
      find_entry(map_get(&dictionary->map, hash_key(key, length)), key, length);
  return entry ? entry->value : NULL;
}

void dictionary_put(Dictionary *dictionary, const void *key, size_t length, void *value) {
  Arena *arena = dictionary->map.arena;
  const void *hash = hash_key(key, length);
  DictionaryEntry *first = map_get(&dictionary->map, hash);
  DictionaryEntry *entry = find_entry(first, key, length);
  if (!entry) {
    entry = ARENA_NEW(arena, DictionaryEntry);
    *entry =
        (DictionaryEntry){.next = first, .key = arena_string(arena, key, length), .length = length};
    map_put(&dictionary->map, hash, entry);
  }
  entry->value = value;
}

bool names_add(Dictionary *names, const char *name) {
  bool is_new = !names_have(names, name);
  dictionary_put(names, name, strlen(name), names);
  return is_new;
}

bool names_have(const Dictionary *names, const char *name) {
  return dictionary_get(names, name, strlen(name)) != NULL;
}
