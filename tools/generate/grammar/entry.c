// Whole programs: their sizes and settings, and an entry that is made of statements.
#include "tools/generate/grammar/grammar.h"

#include "ir/print.h"

enum {
  MAX_RESULTS = 5
};

static const char *const size_names[SIZE_COUNT] = {"n", "m", "k"};

static Value *add_parameter(Generator *generator, Function *entry, Type type, const char *name) {
  Value *parameter = function_add_parameter(&generator->builder, entry, type);
  parameter->name = name;
  return offer(generator, parameter);
}

static void add_parameters(Generator *generator, Function *entry, const Program *program) {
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

// It returns all that its one statement leaves unused.
static void make_wide_entry(Generator *generator, const Program *program) {
  Function *entry = function_begin(&generator->builder, "main", LEVEL_SOURCE);
  entry->is_entry = true;
  for (size_t i = 0; i < SIZE_COUNT; i++) {
    Value *size = add_parameter(generator, entry, scalar_type(SCALAR_I64), size_names[i]);
    set_bound(generator, size, program->sizes[i]);
  }
  make_wide_statement(generator);
  Values results = NO_VALUES;
  for (size_t i = SIZE_COUNT; i < generator->scope.values.count; i++) {
    if (!set_has(&generator->used, generator->scope.values.at[i])) {
      VECTOR_PUSH(generator->arena, &results, generator->scope.values.at[i]);
    }
  }
  declare_results(&generator->builder, entry, results);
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

static Generator generator_new(Module *module, uint64_t seed) {
  return (Generator){.builder.module = module,
                     .arena = &module->arena,
                     .random = {seed},
                     .scope.repeats = 1,
                     .used.arena = &module->arena,
                     .bounds.arena = &module->arena,
                     .ranges.arena = &module->arena};
}

static const char *print_and_free(Arena *arena, Module *module) {
  Text text = {.arena = arena};
  print_module(&text, module);
  module_free(module);
  return text_string(&text);
}

Program program_generate(Arena *arena, uint64_t seed) {
  Module module;
  module_init(&module, arena->trap);
  Generator generator = generator_new(&module, seed);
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
  program.text = print_and_free(arena, &module);
  return program;
}

// It keeps to one type of integers, and to the default settings.
Program program_generate_wide(Arena *arena, uint64_t seed) {
  static const int64_t lengths[] = {50021, 65536, 70001};
  static const int64_t counts[] = {7, 40, 300, 2000};
  static const Scalar scalars[] = {SCALAR_I32, SCALAR_I32, SCALAR_U32, SCALAR_I64, SCALAR_I16};
  Module module;
  module_init(&module, arena->trap);
  Generator generator = generator_new(&module, seed);
  generator.is_wide = true;
  Program program = {.seed = seed, .is_wide = true};
  program.sizes[WIDE_FEW] = chance(&generator, 4) ? 3 : 2;
  program.sizes[WIDE_LONG] = RANDOM_ITEM(&generator.random, lengths);
  program.sizes[WIDE_MANY] = RANDOM_ITEM(&generator.random, counts);
  Scalar scalar = RANDOM_ITEM(&generator.random, scalars);
  for (size_t i = 0; i < PALETTE_SIZE; i++) {
    generator.palette[i] = scalar;
  }
  make_wide_entry(&generator, &program);
  program.text = print_and_free(arena, &module);
  return program;
}
