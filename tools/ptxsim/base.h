// What every part of the simulator shares: lanes, allocation, hashing and the settings.
#ifndef PTXSIM_BASE_H
#define PTXSIM_BASE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define PRINTF_LIKE(index) __attribute__((format(printf, index, (index) + 1)))

// Marks a function whose loops over lanes deserve the widest vectors that the host has.
#if defined(__x86_64__) && !defined(__clang__) && __GNUC__ >= 12
#define VECTORISED __attribute__((target_clones("arch=x86-64-v4", "arch=x86-64-v3", "default")))
#else
#define VECTORISED
#endif

// Goes before a loop over lanes whose arrays overlap exactly or not at all.
#ifdef __clang__
#define INDEPENDENT_ITERATIONS
#else
#define INDEPENDENT_ITERATIONS _Pragma("GCC ivdep")
#endif

enum {
  WARP_SIZE = 32,
  HOST_PAGE_BYTES = 4096,
  HUGE_PAGE_BYTES = 2 << 20,
};

// A set of lanes of one warp, a bit for each.
typedef uint32_t Lanes;
#define ALL_LANES UINT32_MAX

static inline unsigned first_lane(Lanes lanes) {
  return (unsigned)__builtin_ctz(lanes);
}

static inline Lanes lane_bit(unsigned lane) {
  return (Lanes)1 << lane;
}

static inline bool has_lane(Lanes lanes, unsigned lane) {
  return (lanes >> lane & 1) != 0;
}

static inline unsigned count_lanes(Lanes lanes) {
  return (unsigned)__builtin_popcount(lanes);
}

static inline uint64_t low_bits(unsigned count) {
  return count >= 64 ? UINT64_MAX : (1ULL << count) - 1;
}

static inline uint64_t round_up(uint64_t value, uint64_t multiple) {
  return (value + multiple - 1) / multiple * multiple;
}

static inline uint64_t smaller(uint64_t a, uint64_t b) {
  return a < b ? a : b;
}

static inline uint64_t larger(uint64_t a, uint64_t b) {
  return a > b ? a : b;
}

static inline uint64_t mix(uint64_t hash, uint64_t value) {
  hash = (hash ^ value) * 0x9E3779B97F4A7C15ULL;
  return hash ^ hash >> 29;
}

// These end the process if the host cannot hold the simulator's own tables.
void *allocate_zeroed(size_t count, size_t size) __attribute__((returns_nonnull));
void *allocate_aligned(size_t size) __attribute__((returns_nonnull));
void *reallocate(void *memory, size_t size) __attribute__((returns_nonnull));

// A growing array. APPEND evaluates `vector` more than once.
#define VECTOR(Element)                                                                            \
  struct {                                                                                         \
    __typeof__(Element) *at;                                                                       \
    uint32_t count, capacity;                                                                      \
  }
#define APPEND(vector, ...)                                                                        \
  do {                                                                                             \
    if ((vector).count == (vector).capacity) {                                                     \
      (vector).capacity = (vector).capacity * 2 + 16;                                              \
      (vector).at = (__typeof__((vector).at))reallocate((void *)(vector).at,                       \
                                                        (vector).capacity * sizeof *(vector).at);  \
    }                                                                                              \
    (vector).at[(vector).count] = (__VA_ARGS__);                                                   \
    (vector).count++;                                                                              \
  } while (0)

// Zeroed memory that is all freed at once.
typedef struct {
  struct ArenaChunk *chunks;
  size_t used, capacity;
} Arena;

void *arena_allocate(Arena *arena, size_t size) __attribute__((returns_nonnull));
void arena_free(Arena *arena);

// A hash table from non-zero 64-bit keys to 64-bit values, which start as zero.
typedef struct {
  struct TableEntry *entries;
  size_t count, capacity;
} Table;

uint64_t *table_find(const Table *table, uint64_t key);
uint64_t *table_insert(Table *table, uint64_t key);
void table_remove(Table *table, uint64_t key);
void table_free(Table *table);

// The PTXSIM_* variables, read once by cuInit.
typedef struct {
  bool check;
  bool hostile;
  bool timing;
  bool is_dry;                // Launches are counted, and do not run.
  uint64_t start_up_launches; // The estimate of the whole run begins after these.
  uint64_t span_limit;        // 0 for none.
  uint64_t instruction_limit; // Likewise.
  uint64_t seed;
  char *stats_path;
  char *profile_path;
  uint64_t memory_bytes;
  int device_count;
  int architecture;        // 90 for sm_90.
  int driver_version;      // 12010 for CUDA 12.1.
  int opt_in_shared_bytes; // The most that a block of that architecture can ask for.
} Settings;

extern Settings settings;

// Says what is wrong and returns false if a variable has a bad value.
bool settings_read(void);

// The next number of the sequence that PTXSIM_SEED starts.
uint64_t random_next(void);

// Prints one line on stderr.
void report(const char *format, ...) PRINTF_LIKE(1);
// Does nothing if there is no path, and reports a failure.
void write_file(const char *path, void (*print)(FILE *file));

#endif
