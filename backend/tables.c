// Numbers a module's kernels, failure sites and tuning names, and names its functions.
#include "backend/tables.h"

#include "backend/destinations.h"
#include "ir/walk.h"
#include "support/text.h"

#include <string.h>

typedef struct {
  Backend *backend;
  Arena *arena;
  VECTOR(heddle_rt_kernel) kernels;
  VECTOR(heddle_rt_site) sites;
  VECTOR(const char *) tuning_names;
  Dictionary symbols;
  Dictionary site_numbers;
  Map tuning_numbers;
  FunctionFacts *current;
} Census;

const heddle_rt_tables *backend_tables(const Backend *backend) {
  return &backend->tables;
}

const FunctionFacts *backend_facts(const Backend *backend, const Function *function) {
  return map_get(&backend->facts, function);
}

uint32_t backend_number(const Backend *backend, const Op *op) {
  return *(const uint32_t *)map_get(&backend->numbers, op);
}

static uint32_t *new_number(Census *census, size_t number) {
  uint32_t *boxed = ARENA_NEW(census->arena, uint32_t);
  *boxed = (uint32_t)number;
  return boxed;
}

static heddle_rt_site describe_site(Arena *arena, const Op *op) {
  Values parts = op_group(op, LABEL_MESSAGE);
  uint8_t *types = ARENA_ARRAY(arena, uint8_t, parts.count);
  const char **pieces = ARENA_ARRAY(arena, const char *, parts.count + 1);
  uint32_t count = 0;
  Text piece = {.arena = arena};
  text_append(&piece, parts.count == 0 ? "assertion failed" : "");
  for (size_t i = 0; i < parts.count; i++) {
    const Value *part = parts.at[i];
    if (part->kind == VALUE_STRING) {
      text_append(&piece, part->name);
      continue;
    }
    types[count] = (uint8_t)part->type.scalar;
    pieces[count++] = text_string(&piece);
    piece = (Text){.arena = arena};
  }
  pieces[count] = text_string(&piece);
  Location location = op->attributes.location;
  return (heddle_rt_site){location.file, location.line, location.column, count, types, pieces};
}

// Bytes that are equal only for equal sites.
static Text site_key(Arena *arena, const heddle_rt_site *site) {
  Text key = {.arena = arena};
  text_format(&key, "%u:%u:%u:%s", site->line, site->column, site->value_count,
              site->file ? site->file : "");
  for (uint32_t i = 0; i <= site->value_count; i++) {
    text_append_bytes(&key, "", 1);
    text_append(&key, site->text[i]);
  }
  text_append_bytes(&key, (const char *)site->value_types, site->value_count);
  return key;
}

static uint32_t *number_site(Census *census, const Op *op) {
  heddle_rt_site site = describe_site(census->arena, op);
  Text key = site_key(census->arena, &site);
  uint32_t *number = dictionary_get(&census->site_numbers, key.bytes, key.length);
  if (number) {
    return number;
  }
  number = new_number(census, census->sites.count);
  dictionary_put(&census->site_numbers, key.bytes, key.length, number);
  VECTOR_PUSH(census->arena, &census->sites, site);
  heddle_rt_tables *tables = &census->backend->tables;
  if (site.value_count > tables->most_site_values) {
    tables->most_site_values = site.value_count;
  }
  return number;
}

static uint32_t *number_tuning(Census *census, const Op *op) {
  const Value *name = op_value(op, LABEL_NAME);
  uint32_t *number = map_get(&census->tuning_numbers, name);
  if (!number) {
    number = new_number(census, census->tuning_names.count);
    map_put(&census->tuning_numbers, name, number);
    VECTOR_PUSH(census->arena, &census->tuning_names, name->name);
  }
  return number;
}

static bool is_symbol_character(char c) {
  return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9');
}

// The prefix keeps it apart from the names that PTX, libm and the runtime have taken.
static const char *new_symbol(Census *census, const Function *function) {
  const char *prefix = function->threads > 0 ? "kernel" : "function";
  char *plain = arena_format(census->arena, "%s_%s", prefix, function->name);
  for (char *c = plain; *c; c++) {
    if (!is_symbol_character(*c)) {
      *c = '_';
    }
  }
  char *symbol = plain;
  for (unsigned i = 2; dictionary_get(&census->symbols, symbol, strlen(symbol)); i++) {
    symbol = arena_format(census->arena, "%s_%u", plain, i);
  }
  dictionary_put(&census->symbols, symbol, strlen(symbol), symbol);
  return symbol;
}

static const FunctionFacts *survey_function(Census *census, const Function *function);

// The runtime deals with one of these before it launches anything else.
static bool is_heap_refusal(const Op *guard) {
  const Value *message = op_value(guard, LABEL_MESSAGE);
  const Op *outer = guard->parent->parent;
  while (outer && outer->code != OP_TURN) {
    outer = outer->parent->parent;
  }
  return outer && guard->code == OP_CHECK && message && message->kind == VALUE_STRING &&
         strcmp(message->name, HEDDLE_RT_HEAP_REFUSAL) == 0;
}

static bool survey_op(Op *op, void *state) {
  Census *census = state;
  FunctionFacts *facts = census->current;
  if (op_is_guard(op)) {
    map_put(&census->backend->numbers, op, number_site(census, op));
    facts->can_fail |= !is_heap_refusal(op);
  } else if (op->code == OP_TUNING) {
    map_put(&census->backend->numbers, op, number_tuning(census, op));
  } else if (op->code == OP_CALL) {
    const FunctionFacts *callee = survey_function(census, op->callee);
    facts->can_fail |= callee->can_fail;
    if (op->callee->threads == 0 && stack_size(callee) > facts->callee_size) {
      facts->callee_size = stack_size(callee);
    }
  }
  facts->size += 1 + op->operands.count + op->results.count;
  return false;
}

static const FunctionFacts *survey_function(Census *census, const Function *function) {
  FunctionFacts *facts = map_get(&census->backend->facts, function);
  if (facts) {
    return facts;
  }
  INVARIANT(census->arena->trap, function->level == LEVEL_KERNEL);
  facts = ARENA_NEW(census->arena, FunctionFacts);
  facts->symbol = new_symbol(census, function);
  map_put(&census->backend->facts, function, facts);
  FunctionFacts *caller = census->current;
  census->current = facts;
  walk_region(function->body, survey_op, census);
  census->current = caller;
  if (function->is_entry) {
    find_destinations(&census->backend->destinations, function);
  }
  if (function->threads > 0) {
    facts->kernel = (uint32_t)census->kernels.count;
    VECTOR_PUSH(census->arena, &census->kernels,
                (heddle_rt_kernel){facts->symbol, function->threads, facts->can_fail});
    VECTOR_PUSH(census->arena, &census->backend->kernels, function);
    census->backend->has_failing_kernel |= facts->can_fail;
  }
  return facts;
}

Backend *backend_new(Module *module, Target target) {
  Arena *arena = &module->arena;
  Backend *backend = ARENA_NEW(arena, Backend);
  *backend = (Backend){.module = module, .target = target};
  backend->facts.arena = arena;
  backend->numbers.arena = arena;
  backend->destinations.arena = arena;
  Census census = {
      .backend = backend,
      .arena = arena,
      .symbols.map.arena = arena,
      .site_numbers.map.arena = arena,
      .tuning_numbers.arena = arena,
  };
  for (size_t i = 0; i < module->functions.count; i++) {
    survey_function(&census, module->functions.at[i]);
  }
  heddle_rt_tables *tables = &backend->tables;
  tables->kernel_count = (uint32_t)census.kernels.count;
  tables->kernels = census.kernels.at;
  tables->site_count = (uint32_t)census.sites.count;
  tables->sites = census.sites.at;
  tables->tuning_count = (uint32_t)census.tuning_names.count;
  tables->tuning_names = census.tuning_names.at;
  return backend;
}

const Function *backend_kernel(const Backend *backend, size_t kernel) {
  return backend->kernels.at[kernel];
}
