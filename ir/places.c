#include "ir/places.h"

#include "ir/walk.h"
#include "support/text.h"

typedef struct {
  Arena *arena;
  Places *places;
  Dictionary lines; // From a location to the line of its relative one.
  Text key;
  bool wants_guards;
} PlaceNumbering;

static Location relative_location(PlaceNumbering *numbering, Location location) {
  if (!location.file && location.line == 0) {
    return NOWHERE;
  }
  Text *key = &numbering->key;
  const uint32_t position[] = {location.line, location.column};
  key->length = 0;
  text_append_bytes(key, (const char *)position, sizeof position);
  text_append(key, location.file ? location.file : "");
  uintptr_t line = (uintptr_t)dictionary_get(&numbering->lines, key->bytes, key->length);
  if (line == 0) {
    VECTOR_PUSH(numbering->arena, numbering->places, location);
    line = numbering->places->count;
    dictionary_put(&numbering->lines, key->bytes, key->length, (void *)line);
  }
  return (Location){.line = (uint32_t)line};
}

static bool number_place(Op *op, void *state) {
  PlaceNumbering *numbering = state;
  if (op_is_guard(op) == numbering->wants_guards) {
    op->attributes.location = relative_location(numbering, op->attributes.location);
    op->attributes.flags &= ~(unsigned)FLAG_LOCATED;
  }
  return false;
}

// With the checks first, their numbers do not depend on where the other ops came from.
const Places *make_places_relative(Function *function, Arena *arena, Arena *scratch) {
  PlaceNumbering numbering = {arena, ARENA_NEW(arena, Places), .lines.map.arena = scratch,
                              .key.arena = scratch, .wants_guards = true};
  relative_location(&numbering, function->attributes.location);
  walk_region(function->body, number_place, &numbering);
  numbering.wants_guards = false;
  walk_region(function->body, number_place, &numbering);
  return numbering.places;
}

Location location_at_call(Location location, const Places *places) {
  bool is_relative = places && !location.file && location.line - 1 < places->count;
  return is_relative ? places->at[location.line - 1] : location;
}
