// What passes say they did and missed.
#include "passes/common/pass.h"

#include <string.h>

static const char *key_at(Pass *pass, Location place, const char *text) {
  return arena_format(pass->scratch, "%s:%u:%u: %s", place.file ? place.file : "", place.line,
                      place.column, text);
}

static bool is_retracted(Pass *pass, const Remark *remark) {
  return remark->kind == REMARK_MISSED && pass->remarks.retracted.map.count > 0 &&
         names_have(&pass->remarks.retracted, key_at(pass, remark->location, remark->pass));
}

// Returns whether no remark that stands says the same.
static bool index_remark(Pass *pass, Remark remark) {
  Dictionary *said = &pass->remarks.said;
  const char *key = key_at(pass, remark.location, remark.message);
  const Remark *earlier = dictionary_get(said, key, strlen(key));
  if (earlier && earlier->kind == remark.kind && !is_retracted(pass, earlier)) {
    return false;
  }
  Remark *kept = ARENA_NEW(said->map.arena, Remark);
  *kept = (Remark){remark.kind, remark.pass, remark.location, NULL};
  dictionary_put(said, key, strlen(key), kept);
  return true;
}

void pass_remark(Pass *pass, RemarkKind kind, Location location, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  Remark remark = {kind, pass->name, location, arena_format_list(pass->scratch, format, arguments)};
  va_end(arguments);
  Module *module = pass->module;
  while (pass->remarks.indexed < module->remarks.count) {
    index_remark(pass, module->remarks.at[pass->remarks.indexed++]);
  }
  if (index_remark(pass, remark)) {
    remark.message = arena_string(&module->arena, remark.message, strlen(remark.message));
    VECTOR_PUSH(&module->arena, &module->remarks, remark);
    pass->remarks.indexed++;
  }
}

void pass_retract_misses(Pass *pass, const char *name, Location place) {
  names_add(&pass->remarks.retracted, key_at(pass, place, name));
}

static bool is_own_miss(Pass *pass, const Remark *remark) {
  return remark->kind == REMARK_MISSED && strcmp(remark->pass, pass->name) == 0;
}

static void drop_remarks(Pass *pass, bool (*goes)(Pass *pass, const Remark *remark)) {
  Module *module = pass->module;
  size_t kept = 0;
  for (size_t i = 0; i < module->remarks.count; i++) {
    if (!goes(pass, &module->remarks.at[i])) {
      module->remarks.at[kept++] = module->remarks.at[i];
    }
  }
  module->remarks.count = kept;
}

void pass_begin_remarks(Pass *pass, Arena *arena) {
  pass->remarks = (RemarkIndex){.said.map.arena = arena, .retracted.map.arena = arena};
  drop_remarks(pass, is_own_miss);
}

void pass_end_remarks(Pass *pass) {
  drop_remarks(pass, is_retracted);
}
