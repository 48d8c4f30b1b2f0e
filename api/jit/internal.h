// What the files of this folder share. A cache is constant once made, but for its entries, its
// units and its store, which have a lock each. What a call needs of them is published atomically,
// so it takes no lock.
#ifndef HEDDLE_API_JIT_INTERNAL_H
#define HEDDLE_API_JIT_INTERNAL_H

#include "api/jit/disk.h"
#include "api/jit/jit.h"
#include "heddle/heddle.h"
#include "ir/specialization.h"
#include "passes/concretize/key.h"

#include <pthread.h>
#include <stdatomic.h>

// Where an entry calls a launcher that is compiled apart from it.
typedef struct {
  uint32_t launcher; // Among those of the entry.
  Places places;
} LateCall;

typedef VECTOR(Digest) Digests;

// What host code needs beyond its own object. Each digest names code in the store and on disk.
typedef struct {
  bool expects_failures; // See backend_expects_failures.
  Digests kernels;
  Digests launchers;
  VECTOR(LateCall) calls;
} CodeLinks;

// Host code that is compiled at once, with its kernels: an entry's, or a launcher's.
typedef struct CodePart {
  Digest name;
  Binary binary;
  CodeLinks links;
  const heddle_rt_entry *entries; // Null until it has been linked.
  KernelText *kernels;            // Each is zeros until it is first asked for.
  size_t missing_kernels;
  // The IR, which is freed once no kernel is missing. A part that came from the store or the disk
  // has none, until one of its kernels is found in neither and it has to be lowered again.
  Module lowered;
  Backend *backend;
} CodePart;

// The result of running the passes once: a variant, an entry's generic code, or a whole binary.
typedef struct CodeUnit {
  CodeCache *cache;
  const Function *function;             // In the cache's source. Null for a decoded binary.
  const Specialization *specialization; // Null for generic code.
  void *loaded;                         // The runtime's.

  pthread_mutex_t lock;
  Arena arena;
  HostLinker *linker;
  CodePart entry;
  JitCode code;
  atomic_bool is_ready; // Set once the three fields above can be used.
  CodePart *launchers;  // For each of entry.links.launchers.
  JitCode *calls;       // For each of entry.links.calls. Each is zeros until it is first made.

  Module draft; // What the passes work on. It is freed when they have run.
  Module outlined;
  const struct Outline **outlines; // In `outlined`, for each launcher. Null until the passes run.
  const char *error_file;
  // Why a variant, or a part of it, cannot be compiled. Null unless that has turned out so.
  const char *_Atomic fault;
  atomic_size_t compilations; // Of host code or a kernel, by LLVM.
  atomic_size_t lowerings;    // Of the entry or a launcher.
} CodeUnit;

// Why some code was compiled, and what it assumes.
typedef struct {
  heddle_remark cause;
  heddle_remark *decisions;
  size_t decision_count;
} Rationale;

enum {
  BUCKET_BITS = 6
};

// An entry's variants form a list and a hash table, which only grow.
typedef struct CodeVariant {
  CodeUnit unit;
  const uint8_t *key;
  Rationale rationale;
  struct CodeVariant *_Atomic next;
  struct CodeVariant *next_in_bucket;
} CodeVariant;

struct CodeEntry {
  CodeCache *cache;
  const char *name;
  const Function *function; // Null in a decoded cache, which has `decoded` instead.
  JitCode decoded;

  pthread_mutex_t lock;
  Arena arena;
  KeyPlan plan; // With no decisions if the entry has no variants.
  CodeUnit generic;
  atomic_bool is_ready; // Set once the two fields above can be used.
  CodeVariant *_Atomic variants;
  CodeVariant *_Atomic buckets[1 << BUCKET_BITS];
  atomic_size_t variant_count;
  heddle_remark generic_cause;
  atomic_bool has_generic_cause;
};

struct CodeCache {
  Module source; // Its arena is the cache's.
  Settings settings;
  Target target;
  CodePolicy policy;
  Disk disk;
  Digest toolchain;
  // The *store* has the launchers and the kernels that any unit has compiled or read, by digest.
  pthread_mutex_t store_lock;
  Arena store_arena;
  Dictionary store;
  CodeEntry *entries;
  size_t entry_count;
  CodeUnit decoded;
};

// Work that is done under a lock. To pass it arguments, make this the first member of a struct.
typedef struct {
  Arena scratch;
} Task;

// Calls body(task) with the lock held, unless that is null, and with errors raised on `trap`.
void task_run(Task *task, Trap *trap, pthread_mutex_t *lock, void (*body)(void *task));

void code_unit_init(CodeUnit *unit, CodeCache *cache, const Function *function);
void code_unit_free(CodeUnit *unit);
// Loads or compiles the host code, unless that has been done.
const JitCode *code_unit_prepare(CodeUnit *unit, Trap *trap);

// Gives a unit that has no source the code of a binary that has all its kernels.
void code_unit_decode(CodeUnit *unit, Trap *trap, Bytes encoded);
// For one of the entries of the unit's binary.
void code_init_entry(JitCode *code, CodeUnit *unit, size_t entry);

// The bytes with this name in the store, which last as long as the cache, or none.
Bytes store_find(CodeCache *cache, Digest name);
// Copies bytes to the store, unless it has that name by now, and returns the store's.
Bytes store_add(CodeCache *cache, Trap *trap, Digest name, Bytes bytes);

// links.c
Bytes links_encode(Arena *arena, const CodeLinks *links);
CodeLinks links_decode(Arena *arena, Bytes encoded);
HostLinker *linker_with_runtime(Trap *trap);

// Of the variant that is about to be added to the entry. It lives in the entry's arena.
Rationale explain_variant(CodeEntry *entry, const uint8_t *key);
// Of the generic code, which a call with this key needs. Null stands for no key having been sought.
// `variant` is the key's, if it has one.
heddle_remark explain_generic_code(CodeEntry *entry, const Key *key, const CodeVariant *variant);
// Why the entry can have no variants, or null if it can.
const char *variants_obstacle(CodePolicy policy, const Settings *settings, const Function *entry);
// Raises STATUS_FAILED if the arguments have no key, because they would make an op fail that
// always runs.
void code_require_key(CodeEntry *entry, Arena *scratch, const uint64_t *arguments);
void code_entry_free(CodeEntry *entry);

#endif
