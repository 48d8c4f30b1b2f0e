#include "tools/heddle/made_up.h"

#include "support/floats.h"
#include "tools/heddle/values/values.h"

#include <stdlib.h>
#include <string.h>

enum {
  MADE_UP_INTEGERS = 100
};

static bool is_only_a_type(const heddle_value *value) {
  return !value->data && element_count(value) > 0;
}

bool has_only_a_type(EntryCall call) {
  for (size_t i = 0; i < call.entry->parameter_count; i++) {
    if (is_only_a_type(&call.arguments[i])) {
      return true;
    }
  }
  return false;
}

static uint64_t made_up_bits(Scalar scalar, double fraction) {
  if (scalar_is(scalar, CLASS_FLOAT)) {
    return float_from_double(scalar, fraction);
  }
  return (uint64_t)(fraction * (scalar == SCALAR_BOOL ? 2 : MADE_UP_INTEGERS));
}

const heddle_value *make_up_elements(Job *job, EntryCall call, FILE *notes) {
  if (has_only_a_type(call)) {
    fprintf(
        notes,
        "An array that is only a type gets random elements: floats up to 1, integers below %d.\n",
        MADE_UP_INTEGERS);
    fflush(notes);
  }
  unsigned short state[3] = {1, 2, 3};
  heddle_value *values = ARENA_ARRAY(&job->arena, heddle_value, call.entry->parameter_count);
  for (heddle_value *value = values; value < values + call.entry->parameter_count; value++) {
    *value = call.arguments[value - values];
    if (!is_only_a_type(value)) {
      continue;
    }
    size_t count = element_count(value);
    size_t width = element_bytes(value);
    char *elements = arena_allocate(&job->arena, count, width);
    for (size_t i = 0; i < count; i++) {
      uint64_t bits = made_up_bits((Scalar)value->scalar, erand48(state));
      memcpy(elements + i * width, &bits, width);
    }
    value->data = elements;
  }
  return values;
}
