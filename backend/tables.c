// Numbers a module's kernels, failure sites and tuning names, and names its functions.
#include "backend/tables.h"

#include "backend/destinations.h"
#include "ir/places.h"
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

const SiteList *backend_sites(const Backend *backend, const Function *function) {
  return map_get(&backend->site_lists, function);
}

uint32_t site_position(const SiteList *list, const Op *op) {
  return *(const uint32_t *)map_get(&list->positions, op);
}

static uint32_t *new_number(Arena *arena, size_t number) {
  uint32_t *boxed = ARENA_NEW(arena, uint32_t);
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

typedef struct {
  Backend *backend;
  Arena *arena;
  SiteList *list;
  Dictionary positions; // By site_key.
} SiteSearch;

static uint32_t *add_site(SiteSearch *search, const Op *guard) {
  heddle_rt_site site = describe_site(search->arena, guard);
  Text key = site_key(search->arena, &site);
  uint32_t *position = dictionary_get(&search->positions, key.bytes, key.length);
  if (!position) {
    position = new_number(search->arena, search->list->sites.count);
    dictionary_put(&search->positions, key.bytes, key.length, position);
    VECTOR_PUSH(search->arena, &search->list->sites, site);
  }
  return position;
}

heddle_rt_site site_at_call(heddle_rt_site site, const Places *places) {
  Location location = location_at_call((Location){site.file, site.line, site.column}, places);
  site.file = location.file;
  site.line = location.line;
  site.column = location.column;
  return site;
}

static SiteList *list_sites(Backend *backend, const Function *function);

static uint32_t *add_sites_of_call(SiteSearch *search, const Op *call) {
  const SiteList *callee = list_sites(search->backend, call->callee);
  uint32_t *first = new_number(search->arena, search->list->sites.count);
  for (size_t i = 0; i < callee->sites.count; i++) {
    VECTOR_PUSH(search->arena, &search->list->sites,
                site_at_call(callee->sites.at[i], call->places));
  }
  return first;
}

static bool find_sites(Op *op, void *state) {
  SiteSearch *search = state;
  Map *positions = &search->list->positions;
  if (op_is_guard(op)) {
    map_put(positions, op, add_site(search, op));
  } else if (op->callee && call_has_own_sites(op)) {
    map_put(positions, op, add_sites_of_call(search, op));
  } else if (op->callee && backend_facts(search->backend, op->callee)->has_sites &&
             set_add(positions, op->callee)) {
    walk_region(op->callee->body, find_sites, search);
  }
  return false;
}

// The function, and so all that it calls, has been surveyed.
static SiteList *list_sites(Backend *backend, const Function *function) {
  SiteList *list = map_get(&backend->site_lists, function);
  if (!list) {
    Arena *arena = &backend->module->arena;
    list = ARENA_NEW(arena, SiteList);
    list->positions.arena = arena;
    map_put(&backend->site_lists, function, list);
    walk_region(function->body, find_sites,
                &(SiteSearch){backend, arena, list, .positions.map.arena = arena});
  }
  return list;
}

static void add_to_tables(Census *census, SiteList *list) {
  heddle_rt_tables *tables = &census->backend->tables;
  list->first = (uint32_t)census->sites.count;
  for (size_t i = 0; i < list->sites.count; i++) {
    VECTOR_PUSH(census->arena, &census->sites, list->sites.at[i]);
    if (list->sites.at[i].value_count > tables->most_site_values) {
      tables->most_site_values = list->sites.at[i].value_count;
    }
  }
}

static uint32_t *number_tuning(Census *census, const Op *op) {
  const Value *name = op_value(op, LABEL_NAME);
  uint32_t *number = map_get(&census->tuning_numbers, name);
  if (!number) {
    number = new_number(census->arena, census->tuning_names.count);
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
    facts->has_sites = true;
    facts->can_fail |= !is_heap_refusal(op) && !op_has_flag(op, FLAG_QUIET);
  } else if (op->code == OP_TUNING) {
    map_put(&census->backend->numbers, op, number_tuning(census, op));
  } else if (op->code == OP_CALL) {
    const FunctionFacts *callee = survey_function(census, op->callee);
    facts->has_sites |= callee->has_sites;
    facts->can_fail |= callee->can_fail;
    if (op->callee->outline) {
      Ops *calls = &census->backend->late_calls;
      map_put(&census->backend->numbers, op, new_number(census->arena, calls->count));
      VECTOR_PUSH(census->arena, calls, op);
    }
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
  if (function->threads == 0) {
    find_memos(&census->backend->memos, function);
  }
  if (function->is_entry) {
    find_destinations(&census->backend->destinations, function);
    add_to_tables(census, list_sites(census->backend, function));
  }
  if (function->threads > 0) {
    facts->kernel = (uint32_t)census->kernels.count;
    VECTOR_PUSH(census->arena, &census->kernels,
                (heddle_rt_kernel){facts->symbol, function->threads, facts->can_fail});
    VECTOR_PUSH(census->arena, &census->backend->kernels, function);
    census->backend->part.expects_failures |= facts->can_fail;
    list_sites(census->backend, function);
  }
  return facts;
}

Backend *backend_new(Module *module, Target target) {
  return backend_new_for_part(module, target, (ProgramPart){0});
}

Backend *backend_new_for_part(Module *module, Target target, ProgramPart part) {
  Arena *arena = &module->arena;
  Backend *backend = ARENA_NEW(arena, Backend);
  *backend = (Backend){.module = module, .target = target, .part = part};
  backend->facts.arena = arena;
  backend->site_lists.arena = arena;
  backend->numbers.arena = arena;
  backend->destinations.arena = arena;
  backend->memos.by_first_op.arena = arena;
  Census census = {
      .backend = backend,
      .arena = arena,
      .symbols.map.arena = arena,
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

Ops backend_late_calls(const Backend *backend) {
  return backend->late_calls;
}

bool backend_expects_failures(const Backend *backend) {
  return backend->part.expects_failures;
}
