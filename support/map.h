// Hash tables in an arena. Neither can be iterated, so the order of pointers never reaches output.
#ifndef HEDDLE_SUPPORT_MAP_H
#define HEDDLE_SUPPORT_MAP_H

#include "support/arena.h"

#include <stdbool.h>

// Keyed by address. Start one as (Map){.arena = arena}.
typedef struct {
  Arena *arena;
  struct MapSlot *slots;
  size_t count;
  size_t capacity;
} Map;

// Null when the key is absent. Putting null removes a key.
void *map_get(const Map *map, const void *key);
void map_put(Map *map, const void *key, void *value);

// A map used as a set. set_add returns whether the key is new.
bool set_add(Map *set, const void *key);
bool set_has(const Map *set, const void *key);

// Keyed by a string of bytes, which it copies. Start one as (Dictionary){.map.arena = arena}.
typedef struct {
  Map map;
} Dictionary;

void *dictionary_get(const Dictionary *dictionary, const void *key, size_t length);
void dictionary_put(Dictionary *dictionary, const void *key, size_t length, void *value);

// A dictionary used as a set of strings. names_add returns whether the name is new.
bool names_add(Dictionary *names, const char *name);
bool names_have(const Dictionary *names, const char *name);

#endif
