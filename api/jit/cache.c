// Making and freeing caches.
#include "api/jit/internal.h"

#include "api/jit/toolchain.h"
#include "ir/copy.h"

#include <stdlib.h>
#include <string.h>

typedef struct {
  Task base;
  CodeCache *cache;
  const Module *module;
  Bytes encoded;
  void (*fill)(void *task);
} NewCacheTask;

static CodeEntry *add_entry(CodeCache *cache, const char *name, const Function *function) {
  CodeEntry *entry = &cache->entries[cache->entry_count++];
  *entry = (CodeEntry){
      .cache = cache, .name = name, .function = function, .lock = PTHREAD_MUTEX_INITIALIZER};
  code_unit_init(&entry->generic, cache, function);
  return entry;
}

static void copy_program(void *data) {
  NewCacheTask *task = data;
  CodeCache *cache = task->cache;
  Module *source = &cache->source;
  Arena *scratch = &task->base.scratch;
  module_copy(source, task->module, NULL, scratch);
  cache->entries = ARENA_ARRAY(&source->arena, CodeEntry, source->functions.count);
  for (size_t i = 0; i < source->functions.count; i++) {
    const Function *function = source->functions.at[i];
    if (function->is_entry) {
      add_entry(cache, function->name, function);
    }
  }
  if (cache->target.math_library) {
    cache->target.math_library = arena_format(&source->arena, "%s", cache->target.math_library);
  }
  if (toolchain_digest(scratch, &cache->settings, cache->target, &cache->toolchain)) {
    cache->disk = disk_new(&source->arena, cache->policy);
  }
  cache->policy.folder = cache->disk.folder;
}

static void link_binary(void *data) {
  NewCacheTask *task = data;
  CodeCache *cache = task->cache;
  Arena *arena = &cache->source.arena;
  CodeUnit *unit = &cache->decoded;
  unit->binary = binary_decode(arena, task->encoded);
  const Binary *binary = &unit->binary;
  for (uint32_t i = 0; i < binary->tables.kernel_count; i++) {
    if (!binary->ptx[i]) {
      trap_raise(arena->trap, STATUS_REJECTED, NOWHERE, "the compiled code lacks its kernel %s",
                 binary->tables.kernels[i].name);
    }
  }
  unit->host = link_with_runtime(arena->trap, &binary->host);
  unit->is_ready = true;
  cache->entries = ARENA_ARRAY(arena, CodeEntry, binary->host.entry_count);
  for (size_t i = 0; i < binary->host.entry_count; i++) {
    CodeEntry *entry = add_entry(cache, binary->host.entries[i].name, NULL);
    entry->decoded = (Code){host_code_entry(unit->host, i), &binary->tables, &unit->loaded, unit};
  }
}

static void fill_cache(void *data) {
  NewCacheTask *task = data;
  task_run(&task->base, task->cache->source.trap, NULL, task->fill);
}

static CodeCache *new_cache(Trap *trap, const CodeCache *options, NewCacheTask task) {
  CodeCache *cache = malloc(sizeof *cache);
  if (!cache) {
    trap_raise(trap, STATUS_ENVIRONMENT, NOWHERE, "out of host memory");
  }
  *cache = *options;
  module_init(&cache->source, trap);
  code_unit_init(&cache->decoded, cache, NULL);
  task.cache = cache;
  if (trap_run(trap, fill_cache, &task) != STATUS_OK) {
    code_cache_free(cache, NULL);
    trap_raise_again(trap);
  }
  return cache;
}

CodeCache *code_cache_new(Trap *trap, const Module *module, const Settings *settings, Target target,
                          CodePolicy policy) {
  CodeCache options = {.settings = *settings, .target = target, .policy = policy};
  return new_cache(trap, &options, (NewCacheTask){.module = module, .fill = copy_program});
}

CodeCache *code_cache_decode(Trap *trap, Bytes encoded) {
  return new_cache(trap, &(CodeCache){0}, (NewCacheTask){.encoded = encoded, .fill = link_binary});
}

void code_cache_free(CodeCache *cache, void (*unload)(void *loaded)) {
  if (!cache) {
    return;
  }
  for (size_t i = 0; i < cache->entry_count; i++) {
    code_entry_free(&cache->entries[i], unload);
  }
  code_unit_free(&cache->decoded, unload);
  module_free(&cache->source);
  free(cache);
}

CodeEntry *code_cache_entry(CodeCache *cache, const char *name) {
  for (size_t i = 0; i < cache->entry_count; i++) {
    if (strcmp(cache->entries[i].name, name) == 0) {
      return &cache->entries[i];
    }
  }
  return NULL;
}
