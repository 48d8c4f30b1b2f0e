// Allocation, the hash table, the settings, and the ways to print.
#include "base.h"

#include "device.h"

#include <ctype.h>
#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

Settings settings = {.driver_version = NEWEST_DRIVER};

void report(const char *format, ...) {
  char line[2048];
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(line, sizeof line, format, arguments);
  va_end(arguments);
  fprintf(stderr, "ptxsim: %s\n", line);
}

void write_file(const char *path, void (*print)(FILE *file)) {
  if (!path) {
    return;
  }
  FILE *file = fopen(path, "w");
  if (file) {
    print(file);
  }
  if (!file || fclose(file) != 0) {
    report("cannot write %s: %s", path, strerror(errno));
  }
}

static void *required(void *memory) {
  if (!memory) {
    report("the host is out of memory");
    _Exit(3);
  }
  return memory;
}

void *allocate_zeroed(size_t count, size_t size) {
  return required(calloc(larger(count, 1), larger(size, 1)));
}

void *allocate_aligned(size_t size) {
  return required(aligned_alloc(64, round_up(size + 1, 64)));
}

void *reallocate(void *memory, size_t size) {
  return required(realloc(memory, size));
}

struct ArenaChunk {
  struct ArenaChunk *next;
  _Alignas(16) char bytes[];
};

static void *add_chunk(Arena *arena, size_t size) {
  struct ArenaChunk *chunk = allocate_zeroed(1, sizeof *chunk + size);
  // A timed launch goes round the registers of thousands of warps, and small pages slow that down.
  if (size >= HUGE_PAGE_BYTES) {
    size_t skipped = -(uintptr_t)chunk % HOST_PAGE_BYTES;
    madvise((char *)chunk + skipped, size - skipped, MADV_HUGEPAGE);
  }
  chunk->next = arena->chunks;
  arena->chunks = chunk;
  return chunk->bytes;
}

void *arena_allocate(Arena *arena, size_t size) {
#ifdef HEDDLE_SANITIZE
  // AddressSanitizer sees only the ends of chunks.
  return add_chunk(arena, size);
#endif
  size = round_up(size, 16);
  if (!arena->chunks || size > arena->capacity - arena->used) {
    // Chunks double, so that a small arena is cheap to clear and a large one has few of them.
    arena->capacity = larger(size, smaller(arena->capacity * 2 + 4096, 1 << 25));
    add_chunk(arena, arena->capacity);
    arena->used = 0;
  }
  void *memory = arena->chunks->bytes + arena->used;
  arena->used += size;
  return memory;
}

void arena_free(Arena *arena) {
  while (arena->chunks) {
    struct ArenaChunk *next = arena->chunks->next;
    free(arena->chunks);
    arena->chunks = next;
  }
  *arena = (Arena){0};
}

struct TableEntry {
  uint64_t key, value;
};

static struct TableEntry *probe(const Table *table, uint64_t key) {
  size_t index = mix(0, key) & (table->capacity - 1);
  while (table->entries[index].key != 0 && table->entries[index].key != key) {
    index = (index + 1) & (table->capacity - 1);
  }
  return &table->entries[index];
}

static void grow_table(Table *table) {
  Table old = *table;
  table->capacity = larger(64, old.capacity * 2);
  table->entries = allocate_zeroed(table->capacity, sizeof *table->entries);
  for (size_t i = 0; i < old.capacity; i++) {
    if (old.entries[i].key != 0) {
      *probe(table, old.entries[i].key) = old.entries[i];
    }
  }
  free(old.entries);
}

uint64_t *table_find(const Table *table, uint64_t key) {
  if (table->count == 0) {
    return NULL;
  }
  struct TableEntry *entry = probe(table, key);
  return entry->key != 0 ? &entry->value : NULL;
}

uint64_t *table_insert(Table *table, uint64_t key) {
  if (table->count * 2 >= table->capacity) {
    grow_table(table);
  }
  struct TableEntry *entry = probe(table, key);
  if (entry->key == 0) {
    entry->key = key;
    table->count++;
  }
  return &entry->value;
}

// The entries that follow may have been placed past this one, so each is placed again.
void table_remove(Table *table, uint64_t key) {
  if (!table_find(table, key)) {
    return;
  }
  size_t index = (size_t)(probe(table, key) - table->entries);
  table->entries[index] = (struct TableEntry){0};
  table->count--;
  size_t mask = table->capacity - 1;
  for (index = (index + 1) & mask; table->entries[index].key != 0; index = (index + 1) & mask) {
    struct TableEntry moved = table->entries[index];
    table->entries[index] = (struct TableEntry){0};
    *probe(table, moved.key) = moved;
  }
}

void table_free(Table *table) {
  free(table->entries);
  *table = (Table){0};
}

static const char *variable(const char *name) {
  const char *text = getenv(name);
  return text && *text ? text : NULL;
}

static bool read_number(const char *name, uint64_t *number) {
  const char *text = variable(name);
  if (!text) {
    return true;
  }
  char *end = NULL;
  errno = 0;
  *number = strtoull(text, &end, 10);
  if (errno != 0 || !isdigit((unsigned char)*text) || *end != '\0') {
    report("%s must be a whole number, not '%s'", name, text);
    return false;
  }
  return true;
}

// An architecture that is not listed is like the one before it.
static int opt_in_shared_bytes(int architecture) {
  static const struct {
    int architecture, kibibytes;
  } limits[] = {{70, 96}, {75, 64}, {80, 163}, {86, 99}, {87, 163}, {88, 99}, {90, 227}, {120, 99}};
  int bytes = DEFAULT_SHARED_BYTES;
  for (size_t i = 0; i < COUNT_OF(limits) && limits[i].architecture <= architecture; i++) {
    bytes = limits[i].kibibytes * 1024;
  }
  return bytes;
}

bool settings_read(void) {
  uint64_t check = 0;
  uint64_t timing = 0;
  uint64_t dry = 0;
  uint64_t memory = DEVICE_MEMORY_BYTES;
  uint64_t devices = 1;
  uint64_t architecture = DEFAULT_ARCHITECTURE;
  uint64_t driver = NEWEST_DRIVER;
  if (!read_number("PTXSIM_CHECK", &check) || !read_number("PTXSIM_SEED", &settings.seed) ||
      !read_number("PTXSIM_MEMORY", &memory) || !read_number("PTXSIM_DEVICES", &devices) ||
      !read_number("PTXSIM_ARCH", &architecture) || !read_number("PTXSIM_DRIVER", &driver) ||
      !read_number("PTXSIM_TIMING", &timing) || !read_number("PTXSIM_DRY_RUN", &dry) ||
      !read_number("PTXSIM_SPAN_LIMIT", &settings.span_limit) ||
      !read_number("PTXSIM_INSTRUCTION_LIMIT", &settings.instruction_limit) ||
      !read_number("PTXSIM_START_UP", &settings.start_up_launches)) {
    return false;
  }
  const char *stats_path = variable("PTXSIM_STATS");
  const char *profile_path = variable("PTXSIM_PROFILE");
  settings.check = check != 0;
  settings.hostile = variable("PTXSIM_SEED") != NULL;
  settings.is_dry = dry != 0;
  settings.timing = !settings.is_dry && (timing != 0 || variable("PTXSIM_COST") != NULL);
  settings.stats_path = stats_path ? required(strdup(stats_path)) : NULL;
  settings.profile_path = profile_path ? required(strdup(profile_path)) : NULL;
  settings.memory_bytes = smaller(memory, DEVICE_MEMORY_BYTES);
  settings.device_count = (int)smaller(devices, MAX_DEVICES);
  settings.architecture = (int)smaller(architecture, INT32_MAX);
  settings.driver_version = (int)smaller(driver, NEWEST_DRIVER);
  settings.opt_in_shared_bytes = opt_in_shared_bytes(settings.architecture);
  return true;
}

uint64_t random_next(void) {
  static uint64_t draws;
  draws++;
  return mix(mix(mix(1, settings.seed), draws), draws << 32);
}
