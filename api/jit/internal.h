// What the files of this folder share. A cache is constant once made, but for its entries and
// units, which have a lock each. What a call needs of them is published atomically, so it takes no
// lock.
#ifndef HEDDLE_API_JIT_INTERNAL_H
#define HEDDLE_API_JIT_INTERNAL_H

#include "api/jit/disk.h"
#include "api/jit/jit.h"
#include "heddle/heddle.h"
#include "passes/concretize/concretize.h"

#include <pthread.h>
#include <stdatomic.h>

// The result of running the passes once: a variant, an entry's generic code, or a whole binary.
typedef struct CodeUnit {
  const CodeCache *cache;
  const Function *function;             // In the cache's source. Null for a decoded binary.
  const Specialization *specialization; // Null for generic code.
  Digest name;
  void *loaded;

  pthread_mutex_t lock;
  Arena arena;
  Binary binary;
  HostCode *host;
  Code code;
  atomic_bool is_ready; // The three above are.
  // Code from the disk is lowered only if one of its kernels is not there.
  Module lowered;
  Backend *backend;
  const char *error_file;
  // Why a variant, or one of its kernels, cannot be compiled. Null unless that has turned out so.
  const char *_Atomic fault;
  atomic_size_t compilations; // Of host code or a kernel, by LLVM.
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
  Code decoded;

  pthread_mutex_t lock;
  Arena arena;
  KeyPlan plan; // With no decisions if the entry has no variants.
  CodeUnit generic;
  atomic_bool is_ready; // The two above are.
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
  CodeEntry *entries;
  size_t entry_count;
  CodeUnit decoded;
};

// What is done under a lock. Functions that need more put this first in a struct.
typedef struct {
  Arena scratch;
} Task;

// Calls body(task) with the lock held, unless that is null, and with errors raised on `trap`.
void task_run(Task *task, Trap *trap, pthread_mutex_t *lock, void (*body)(void *task));

void code_unit_init(CodeUnit *unit, const CodeCache *cache, const Function *function);
void code_unit_free(CodeUnit *unit, void (*unload)(void *loaded));
// Loads or compiles the host code, unless that has been done.
const Code *code_unit_prepare(CodeUnit *unit, Trap *trap);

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
void code_entry_free(CodeEntry *entry, void (*unload)(void *loaded));

HostCode *link_with_runtime(Trap *trap, const HostObject *object);

#endif
