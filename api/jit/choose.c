// Chooses the code for a call: the variant for its key while there is room and if it compiles, else
// the generic code.
#include "api/jit/internal.h"

#include "ir/copy.h"
#include "passes/concretize/analysis.h"
#include "passes/pipeline.h"

#include <string.h>

typedef struct {
  Task base;
  CodeEntry *entry;
  Module module;
  const uint64_t *arguments;
  const Key *key;
  CodeVariant *variant;
} EntryTask;

const char *variants_obstacle(CodePolicy policy, const Settings *settings, const Function *entry) {
  if (!policy.specializes) {
    return "specialisation is off";
  }
  // Whether a call gets a variant depends on the calls before it, and one may round differently.
  if (settings->deterministic) {
    return "deterministic code is never specialised";
  }
  return entry->level == LEVEL_SOURCE ? NULL : "only the source level is specialised";
}

// Names the entry's generic code, and finds the decisions that make up its keys. That takes a copy
// of the entry as the `concretize` pass will see it.
static void study_copy(void *data) {
  EntryTask *task = data;
  CodeEntry *entry = task->entry;
  const CodeCache *cache = entry->cache;
  Arena *scratch = &task->base.scratch;
  Module *module = &task->module;
  module_copy(module, &cache->source, entry->function, scratch);
  if (cache->disk.folder) {
    entry->generic.entry.name = digest_module(cache->toolchain, module, scratch);
  }
  if (!variants_obstacle(cache->policy, &cache->settings, entry->function)) {
    pipeline_run(module, pipeline_before(scratch, "concretize"), &cache->settings, NULL);
    const Function *function = module_find_function(module, entry->name);
    entry->plan = analyse_shapes(&entry->arena, scratch, function).plan;
  }
}

static void study(void *data) {
  EntryTask *task = data;
  CodeEntry *entry = task->entry;
  Trap *trap = task->base.scratch.trap;
  if (entry->is_ready) {
    return;
  }
  entry->arena.trap = trap;
  module_init(&task->module, trap);
  Status status = trap_run(trap, study_copy, task);
  module_free(&task->module);
  if (status != STATUS_OK) {
    trap->location = entry->function->attributes.location;
    trap_raise_again(trap);
  }
  entry->is_ready = true;
}

static void prepare_entry(CodeEntry *entry, Trap *trap) {
  if (!entry->is_ready) {
    EntryTask task = {.entry = entry};
    task_run(&task.base, trap, &entry->lock, study);
  }
}

static void note_generic_cause(void *data) {
  EntryTask *task = data;
  CodeEntry *entry = task->entry;
  if (!entry->has_generic_cause) {
    entry->arena.trap = task->base.scratch.trap;
    entry->generic_cause = explain_generic_code(entry, task->key, task->variant);
    entry->has_generic_cause = true;
  }
}

static const JitCode *fall_back(CodeEntry *entry, Trap *trap, const Key *key,
                                CodeVariant *variant) {
  if (!entry->has_generic_cause) {
    EntryTask task = {.entry = entry, .key = key, .variant = variant};
    task_run(&task.base, trap, &entry->lock, note_generic_cause);
  }
  return code_unit_prepare(&entry->generic, trap);
}

const JitCode *code_generic(CodeEntry *entry, Trap *trap) {
  if (!entry->function) {
    return &entry->decoded;
  }
  prepare_entry(entry, trap);
  return fall_back(entry, trap, NULL, NULL);
}

static inline CodeVariant *_Atomic *bucket_of(CodeEntry *entry, const Key *key) {
  return &entry->buckets[key_hash(&entry->plan, key) >> (64 - BUCKET_BITS)];
}

static inline CodeVariant *find_variant(CodeEntry *entry, const Key *key) {
  CodeVariant *variant = *bucket_of(entry, key);
  while (variant && memcmp(variant->key, key->bytes, entry->plan.key_bytes) != 0) {
    variant = variant->next_in_bucket;
  }
  return variant;
}

static void *keep(Arena *arena, const void *bytes, size_t count) {
  return memcpy(arena_allocate(arena, count, 1), bytes, count);
}

static CodeVariant *new_variant(CodeEntry *entry, const uint64_t *arguments, const Key *key) {
  Arena *arena = &entry->arena;
  const KeyPlan *plan = &entry->plan;
  Specialization *specialization = ARENA_NEW(arena, Specialization);
  specialization->arguments = keep(arena, arguments, plan->word_count * sizeof *arguments);
  CodeVariant *variant = ARENA_NEW(arena, CodeVariant);
  variant->key = keep(arena, key->bytes, plan->key_bytes);
  variant->rationale = explain_variant(entry, variant->key);
  code_unit_init(&variant->unit, entry->cache, entry->function);
  variant->unit.specialization = specialization;
  variant->unit.entry.name =
      digest_bytes(entry->generic.entry.name, (Bytes){variant->key, plan->key_bytes});
  return variant;
}

// It is compiled later, under its own lock, so that other keys need not wait.
static void add_variant(void *data) {
  EntryTask *task = data;
  CodeEntry *entry = task->entry;
  task->variant = find_variant(entry, task->key);
  if (task->variant || entry->variant_count >= entry->cache->policy.variant_limit) {
    return;
  }
  entry->arena.trap = task->base.scratch.trap;
  task->variant = new_variant(entry, task->arguments, task->key);
  CodeVariant *_Atomic *end = &entry->variants;
  while (*end) {
    end = &(*end)->next;
  }
  *end = task->variant;
  CodeVariant *_Atomic *bucket = bucket_of(entry, task->key);
  task->variant->next_in_bucket = *bucket;
  *bucket = task->variant;
  entry->variant_count++;
}

typedef struct {
  CodeUnit *unit;
  Trap *trap;
} Preparation;

static void prepare_variant(void *data) {
  Preparation *preparation = data;
  code_unit_prepare(preparation->unit, preparation->trap);
}

static bool can_serve(CodeVariant *variant, Trap *trap) {
  CodeUnit *unit = &variant->unit;
  if (!unit->is_ready && !unit->fault &&
      trap_run(trap, prepare_variant, &(Preparation){unit, trap}) != STATUS_OK && !unit->fault) {
    trap_raise_again(trap);
  }
  return !unit->fault;
}

const JitCode *code_for_call(CodeEntry *entry, Trap *trap, const uint64_t *arguments) {
  if (!entry->function) {
    return &entry->decoded;
  }
  prepare_entry(entry, trap);
  if (entry->plan.decisions.count == 0) {
    return fall_back(entry, trap, NULL, NULL);
  }
  // Arguments that do not fit have no key. The generic code says what is wrong with them.
  Key key;
  if (!key_evaluate(&entry->plan, arguments, &key)) {
    return fall_back(entry, trap, &key, NULL);
  }
  bool has_room = entry->variant_count < entry->cache->policy.variant_limit;
  CodeVariant *variant = find_variant(entry, &key);
  if (!variant && has_room) {
    EntryTask task = {.entry = entry, .arguments = arguments, .key = &key};
    task_run(&task.base, trap, &entry->lock, add_variant);
    variant = task.variant;
  }
  return variant && can_serve(variant, trap) ? &variant->unit.code
                                             : fall_back(entry, trap, &key, variant);
}

void code_require_key(CodeEntry *entry, Arena *scratch, const uint64_t *arguments) {
  if (!entry->function) {
    return;
  }
  prepare_entry(entry, scratch->trap);
  Key *key = ARENA_NEW(scratch, Key);
  if (!key_evaluate(&entry->plan, arguments, key) && !key->misfit->is_conditional) {
    Remark misfit = key_describe_misfit(scratch, key);
    trap_raise(scratch->trap, STATUS_FAILED, misfit.location, "%s", misfit.message);
  }
}

void code_entry_free(CodeEntry *entry) {
  for (CodeVariant *variant = entry->variants; variant; variant = variant->next) {
    code_unit_free(&variant->unit);
  }
  code_unit_free(&entry->generic);
  arena_free(&entry->arena);
}
