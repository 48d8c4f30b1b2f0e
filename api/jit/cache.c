// Making and freeing caches, and their store of launchers and kernels.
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
  code_unit_decode(unit, arena->trap, task->encoded);
  const HostObject *host = &unit->entry.binary.host;
  cache->entries = ARENA_ARRAY(arena, CodeEntry, host->entry_count);
  for (size_t i = 0; i < host->entry_count; i++) {
    code_init_entry(&add_entry(cache, host->entries[i].name, NULL)->decoded, unit, i);
  }
}

static void fill_cache(void *data) {
  NewCacheTask *task = data;
  task_run(&task->base, task->cache->source.trap, NULL, task->fill);
}

static CodeCache *new_cache(Trap *trap, const CodeCache *options, NewCacheTask task) {
  CodeCache *cache = trap_allocate(trap, sizeof *cache);
  *cache = *options;
  cache->store_lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
  cache->store.map.arena = &cache->store_arena;
  module_init(&cache->source, trap);
  code_unit_init(&cache->decoded, cache, NULL);
  task.cache = cache;
  if (trap_run(trap, fill_cache, &task) != STATUS_OK) {
    code_cache_free(cache);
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

void code_cache_free(CodeCache *cache) {
  if (!cache) {
    return;
  }
  for (size_t i = 0; i < cache->entry_count; i++) {
    code_entry_free(&cache->entries[i]);
  }
  code_unit_free(&cache->decoded);
  arena_free(&cache->store_arena);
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

Bytes store_find(CodeCache *cache, Digest name) {
  pthread_mutex_lock(&cache->store_lock);
  const Bytes *found = dictionary_get(&cache->store, &name, sizeof name);
  pthread_mutex_unlock(&cache->store_lock);
  return found ? *found : (Bytes){0};
}

typedef struct {
  Task base;
  CodeCache *cache;
  Digest name;
  Bytes bytes;
} StoreTask;

static void add_to_store(void *data) {
  StoreTask *task = data;
  Dictionary *store = &task->cache->store;
  Arena *arena = &task->cache->store_arena;
  arena->trap = task->base.scratch.trap;
  Bytes *kept = dictionary_get(store, &task->name, sizeof task->name);
  if (!kept) {
    kept = ARENA_NEW(arena, Bytes);
    *kept = (Bytes){arena_string(arena, task->bytes.at, task->bytes.count), task->bytes.count};
    dictionary_put(store, &task->name, sizeof task->name, kept);
  }
  task->bytes = *kept;
}

Bytes store_add(CodeCache *cache, Trap *trap, Digest name, Bytes bytes) {
  StoreTask task = {.cache = cache, .name = name, .bytes = bytes};
  task_run(&task.base, trap, &cache->store_lock, add_to_store);
  return task.bytes;
}
