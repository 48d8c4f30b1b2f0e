#include "tools/generate/program.h"

#include "frontend/parse.h"
#include "ir/verify.h"
#include "support/floats.h"

#include <float.h>
#include <math.h>
#include <string.h>

bool program_is_specialized(const Program *program) {
  return program->seed % 2 == 1 && !program->settings.deterministic;
}

Function *program_parse(const Program *program, Module *module) {
  parse_hed(module, &module->arena, "generated.hed", program->text, strlen(program->text));
  verify_module(module, &module->arena, STATUS_REJECTED);
  return module_find_function(module, "main");
}

void declare_results(Builder *builder, Function *entry, Values results) {
  entry->results = NO_VALUES;
  for (size_t i = 0; i < results.count; i++) {
    Values unknown = values_repeat(&builder->module->arena, NULL, value_rank(results.at[i]));
    function_add_result(builder, entry, (Type){results.at[i]->type.scalar, unknown});
  }
  entry->body->yields = values_copy(&builder->module->arena, results);
}

uint64_t random_scalar(Random *random, Scalar scalar) {
  int64_t small = (int64_t)random_below(random, 13) - 3;
  if (scalar_is(scalar, CLASS_FLOAT)) {
    static const double unusual[] = {-0.0, 0.1,      1e-7,      1e-40, DBL_MIN,
                                     3e9,  INFINITY, -INFINITY, NAN};
    // Sevenths fill the significand, so that arithmetic on them rounds.
    double usual = (double)small / (one_in(random, 2) ? 2 : 7);
    return float_from_double(scalar, one_in(random, 12) ? RANDOM_ITEM(random, unusual) : usual);
  }
  uint64_t top_bit = (scalar_truncate(scalar, UINT64_MAX) >> 1) + 1;
  const uint64_t extremes[] = {top_bit, top_bit - 1, random_bits(random)};
  return scalar_truncate(scalar,
                         one_in(random, 8) ? RANDOM_ITEM(random, extremes) : (uint64_t)small);
}

static int64_t size_argument(const Program *program, const Value *size) {
  if (size->kind == VALUE_LITERAL) {
    return value_integer(size);
  }
  return program->sizes[value_binder(size)->position];
}

// Elements depend on the parameter's name, so that they stay when the shrinker drops another.
static HostValue make_argument(Arena *arena, const Program *program, const Value *parameter) {
  HostValue value = {.scalar = parameter->type.scalar, .rank = value_rank(parameter)};
  value.sizes = ARENA_ARRAY(arena, int64_t, value.rank);
  for (size_t axis = 0; axis < value.rank; axis++) {
    value.sizes[axis] = size_argument(program, value_size(parameter, axis));
  }
  Random random = {program->seed};
  for (const char *letter = parameter->name; letter && *letter; letter++) {
    random.state = random_bits(&random) + (uint64_t)*letter;
  }
  size_t count = host_value_count(&value);
  size_t bytes = scalar_bytes(value.scalar);
  bool is_size = value.rank == 0 && parameter->position < SIZE_COUNT;
  value.data = arena_allocate(arena, count, bytes);
  for (size_t i = 0; i < count; i++) {
    uint64_t bits = is_size ? (uint64_t)size_argument(program, parameter)
                            : random_scalar(&random, value.scalar);
    memcpy((char *)value.data + i * bytes, &bits, bytes);
  }
  return value;
}

HostValue *program_arguments(Arena *arena, const Program *program, const Function *entry) {
  Values parameters = entry->body->parameters;
  HostValue *arguments = ARENA_ARRAY(arena, HostValue, parameters.count);
  for (size_t i = 0; i < parameters.count; i++) {
    arguments[i] = make_argument(arena, program, parameters.at[i]);
  }
  return arguments;
}

size_t host_value_count(const HostValue *value) {
  size_t count = 1;
  for (size_t axis = 0; axis < value->rank; axis++) {
    count *= (size_t)value->sizes[axis];
  }
  return count;
}
