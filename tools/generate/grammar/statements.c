// Statements, and the entry that they make up.
#include "tools/generate/grammar/grammar.h"

#include "ir/print.h"

enum {
  MAX_IRREGULAR_SIZE = 4,
  MAX_RESULTS = 5,
};

void emit_assertion(Generator *generator, Value *condition, Value *shown) {
  Value *text = literal_string(&generator->builder, ASSERTION_TEXT);
  emit_with(&generator->builder, OP_ASSERT, VALUES(condition), LABEL_MESSAGE, VALUES(text, shown));
}

void make_assertion(Generator *generator) {
  Value *value = need_between(generator, 0, 9);
  int64_t limit = generator->failures == FAILURES_NONE ? 10 : 8;
  emit_assertion(generator, emit_immediate(&generator->builder, OP_LT, value, limit), value);
}

// Inside a map, its size differs from row to row.
static Value *make_irregular(Generator *generator) {
  Type row = scalar_type(pick_scalar(generator, CLASS_DATA));
  if (!is_affordable(generator, row, MAX_IRREGULAR_SIZE)) {
    return NULL;
  }
  Value *size = need_between(generator, 0, MAX_IRREGULAR_SIZE);
  return make(generator, array_of(generator, offer_size(generator, size, MAX_IRREGULAR_SIZE), row));
}

static Value *make_with_new_sizes(Generator *generator, Value *array) {
  switch (choose(generator, 8)) {
  case 0:
    return make_uneven_branch(generator, array);
  case 1:
    return make_growing_loop(generator, array);
  case 2:
    return make_resizing_map(generator, array);
  case 3:
  case 4:
    return make_filter(generator, array);
  default:
    return resize(generator, array, need_between(generator, -2, 3));
  }
}

static Value *make_from_array(Generator *generator) {
  Value *array = pick_array(generator);
  Value *result = array ? make_with_new_sizes(generator, array) : NULL;
  if (!result || !is_affordable(generator, result->type, 1)) {
    return NULL;
  }
  for (size_t axis = 0; axis < value_rank(result); axis++) {
    Value *size = value_size(result, axis);
    if (!values_contain(generator->scope.sizes, size)) {
      offer_size(generator, size, size_bound(generator, size));
    }
  }
  return offer(generator, result);
}

// Nests and operators on arrays, which the other rules seldom come upon by chance.
static Value *make_parallel_statement(Generator *generator) {
  if (chance(generator, 5)) {
    return make_array_fold(generator);
  }
  if (chance(generator, 4)) {
    return make_flat_nest(generator);
  }
  Type type = scalar_type(pick_scalar(generator, CLASS_INTEGER));
  for (size_t rank = 1 + choose(generator, 2); rank > 0; rank--) {
    type = array_of(generator, pick_size(generator, type), type);
  }
  Value *result = (chance(generator, 6) ? make_accumulation : make_nest)(generator, type);
  return offer(generator, result);
}

static Value *make_any_statement(Generator *generator) {
  generator->fuel--;
  if (chance(generator, generator->depth == 0 ? 6 : 30)) {
    return make_parallel_statement(generator);
  }
  size_t choice = choose(generator, 10);
  if (choice == 0 || (generator->failures != FAILURES_NONE && choice == 1)) {
    make_assertion(generator);
    return NULL;
  }
  if (choice == 2 && chance(generator, generator->scope.repeats > 1 ? 6 : 2)) {
    return make_flat_map(generator);
  }
  if (choice < 3 && generator->scope.repeats > 1) {
    return make_irregular(generator);
  }
  return choice < 5 ? make_from_array(generator) : make(generator, pick_type(generator));
}

Value *make_statement(Generator *generator) {
  Value *value = make_any_statement(generator);
  if (value) {
    map_put(&generator->used, value, NULL);
  }
  return value;
}

static Value *add_parameter(Generator *generator, Function *entry, Type type, const char *name) {
  Value *parameter = function_add_parameter(&generator->builder, entry, type);
  parameter->name = name;
  return offer(generator, parameter);
}

static void add_parameters(Generator *generator, Function *entry, const Program *program) {
  static const char *const size_names[SIZE_COUNT] = {"n", "m", "k"};
  static const char *const vector_names[SIZE_COUNT] = {"ns", "ms", "ks"};
  static const char *const names[] = {"a", "b", "c", "d"};
  for (size_t i = 0; i < SIZE_COUNT; i++) {
    Value *size = NULL;
    if (chance(generator, 2)) {
      size = add_parameter(generator, entry, scalar_type(SCALAR_I64), size_names[i]);
    } else {
      Type type = array_of(generator, NULL, scalar_type(pick_scalar(generator, CLASS_DATA)));
      size = value_size(add_parameter(generator, entry, type, vector_names[i]), 0);
      size->name = size_names[i];
    }
    offer_size(generator, size, program->sizes[i]);
  }
  for (size_t i = 0; i < COUNT_OF(names); i++) {
    Type type = scalar_type(pick_scalar(generator, CLASS_DATA));
    for (size_t rank = i < 3 ? i : 1 + choose(generator, 3); rank > 0; rank--) {
      type = array_of(generator, pick_size(generator, type), type);
    }
    add_parameter(generator, entry, type, names[i]);
  }
}

// An intermediate that is also a result can be neither fused away nor updated in place, so only
// some are.
static void make_entry(Generator *generator, const Program *program) {
  Function *entry = function_begin(&generator->builder, "main", LEVEL_SOURCE);
  entry->is_entry = true;
  add_parameters(generator, entry, program);
  Values computed = NO_VALUES;
  for (size_t count = 1 + choose(generator, 4); computed.count < count;) {
    generator->fuel = 3 + (int)choose(generator, 12);
    Value *value = make_statement(generator);
    if (value) {
      VECTOR_PUSH(generator->arena, &computed, value);
    }
  }
  Values results = NO_VALUES;
  for (size_t i = generator->scope.values.count; i-- > entry->body->parameters.count;) {
    Value *value = generator->scope.values.at[i];
    if (results.count < MAX_RESULTS &&
        (!set_has(&generator->used, value) || chance(generator, 12))) {
      VECTOR_PUSH(generator->arena, &results, value);
    }
  }
  declare_results(&generator->builder, entry, results.count > 0 ? results : computed);
}

// A third of the programs have one size that crosses a warp, a block or a tile.
static void pick_sizes(Random *random, Program *program) {
  static const int64_t small[] = {0, 1, 2, 2, 3, 3, 3, 5, 5, 7};
  static const int64_t large[] = {31, 33, 64, 67, 131, 257, 600, 1025, 2311, 4099, 9001};
  for (size_t i = 0; i < SIZE_COUNT; i++) {
    program->sizes[i] = RANDOM_ITEM(random, small);
  }
  if (one_in(random, 3)) {
    program->sizes[0] = RANDOM_ITEM(random, large);
  }
}

// Small blocks and tiles make for many of them at little cost.
static Settings pick_settings(Random *random) {
  static const uint32_t block_sizes[] = {0, 0, 32, 64};
  static const uint32_t item_counts[] = {0, 0, 1, 2};
  static const Versions versions[] = {VERSIONS_ALL,  VERSIONS_ALL,   VERSIONS_THREAD,
                                      VERSIONS_WARP, VERSIONS_BLOCK, VERSIONS_TILED,
                                      VERSIONS_FLAT};
  Settings settings = {.versions = RANDOM_ITEM(random, versions)};
  settings.block_size = RANDOM_ITEM(random, block_sizes);
  settings.items_per_thread = RANDOM_ITEM(random, item_counts);
  settings.deterministic = one_in(random, 8);
  settings.never_contracts = one_in(random, 2);
  return settings;
}

Program program_generate(Arena *arena, uint64_t seed) {
  Module module;
  module_init(&module, arena->trap);
  Generator generator = {.builder.module = &module,
                         .arena = &module.arena,
                         .random = {seed},
                         .scope.repeats = 1,
                         .used.arena = &module.arena,
                         .bounds.arena = &module.arena,
                         .ranges.arena = &module.arena};
  Program program = {.seed = seed, .settings = pick_settings(&generator.random)};
  pick_sizes(&generator.random, &program);
  program.tuning = chance(&generator, 2) ? 1 + (int64_t)choose(&generator, 3) : 0;
  if (chance(&generator, 4)) {
    program.failures = chance(&generator, 2) ? FAILURES_ASSERTS : FAILURES_ANY;
  }
  generator.failures = program.failures;
  // A few rules that meet often find what an even mix of all seldom does.
  generator.favourites = random_bits(&generator.random);
  generator.favourites &= random_bits(&generator.random);
  static const Scalar usual[] = {SCALAR_I32, SCALAR_I32, SCALAR_I64, SCALAR_F32};
  generator.palette[0] = RANDOM_ITEM(&generator.random, usual);
  for (size_t i = 1; i < PALETTE_SIZE; i++) {
    generator.palette[i] = (Scalar)choose(&generator, SCALAR_F64 + 1);
  }
  make_entry(&generator, &program);
  Text text = {.arena = arena};
  print_module(&text, &module);
  module_free(&module);
  program.text = text_string(&text);
  return program;
}
