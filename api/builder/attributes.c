// Locations and attributes, which wait for the next op or function.
#include "api/builder/step.h"

#include "support/spelling.h"

#include <string.h>

static void set_location(void *data) {
  BuilderStep *step = data;
  Attributes *attributes = &step->builder->cursor.attributes;
  const char *file = step->location.file;
  attributes->location = NOWHERE;
  attributes->flags &= ~(unsigned)FLAG_LOCATED;
  if (file) {
    attributes->location = step->location;
    attributes->location.file = module_string(&step->builder->module, file, strlen(file))->name;
    attributes->flags |= FLAG_LOCATED;
  }
}

void heddle_build_location(heddle_builder *builder, const char *file, uint32_t line,
                           uint32_t column) {
  take_step(set_location, (BuilderStep){builder, .location = {file, line, column}});
}

static void add_attribute(void *data) {
  static const char *const NAMES[] = {"checked",    "unchecked",        "commutative",
                                      "sequential", "sequential_outer", "sequential_inner",
                                      "strict",     "noinline"};
  static const unsigned MEANINGS[COUNT_OF(NAMES)] = {0,
                                                     FLAG_UNCHECKED,
                                                     FLAG_COMMUTATIVE,
                                                     FLAG_SEQUENTIAL,
                                                     FLAG_SEQUENTIAL_OUTER,
                                                     FLAG_SEQUENTIAL_INNER,
                                                     FLAG_STRICT,
                                                     FLAG_NOINLINE};
  BuilderStep *step = data;
  heddle_builder *builder = step->builder;
  const char *name = require_name(step, "the attribute's name");
  for (size_t i = 0; i < COUNT_OF(NAMES); i++) {
    if (strcmp(NAMES[i], name) == 0) {
      builder->next_flags |= MEANINGS[i];
      builder->is_next_checked |= MEANINGS[i] == 0;
      return;
    }
  }
  build_reject(builder, "unknown attribute '%s'%s", name,
               spelling_choices(&builder->arena, name, NAMES, COUNT_OF(NAMES)));
}

void heddle_build_attribute(heddle_builder *builder, const char *name) {
  take_step(add_attribute, (BuilderStep){builder, .name = name});
}

Attributes take_attributes(heddle_builder *builder) {
  Attributes *cover = &builder->cursor.attributes;
  if (builder->is_next_checked) {
    cover->flags &= ~(unsigned)FLAG_UNCHECKED;
  }
  cover->flags |= builder->next_flags & FLAG_UNCHECKED;
  Attributes attributes = *cover;
  attributes.flags |= builder->next_flags;
  builder->next_flags = 0;
  builder->is_next_checked = false;
  return attributes;
}

void restore_cover(heddle_builder *builder, unsigned outer_flags) {
  builder->cursor.attributes.flags &= ~(unsigned)FLAG_UNCHECKED;
  builder->cursor.attributes.flags |= outer_flags & FLAG_UNCHECKED;
}
