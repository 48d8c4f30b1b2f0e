// From a program to the native code that serves one call. Behind this are the choice of a variant,
// the passes, the JIT, the compilation of each kernel when it is first launched, and the disk
// cache.
//
// Any number of threads may share a cache, so each function takes its caller's trap. After an error
// the cache is still usable.
#ifndef HEDDLE_API_JIT_JIT_H
#define HEDDLE_API_JIT_JIT_H

#include "api/jit/binary.h"
#include "api/jit/policy.h"
#include "passes/common/pass.h"

// All the compiled code of one program, for one target.
typedef struct CodeCache CodeCache;
// The variants of one entry, and its generic code.
typedef struct CodeEntry CodeEntry;

// One entry, compiled. It lives as long as its cache.
typedef struct {
  heddle_rt_entry run;
  const heddle_rt_tables *tables;
  // The caller's, for the program that it has loaded on a device; null at first. The entries of a
  // binary share their tables and this slot.
  void **loaded;
  struct CodeUnit *unit;
} Code;

// Copies all that it is given, and compiles nothing yet. The module is verified and of any level,
// but only the source level has variants.
CodeCache *code_cache_new(Trap *trap, const Module *module, const Settings *settings, Target target,
                          CodePolicy policy);
// Serves every call from an encoded binary that has all its kernels. No LLVM pass runs.
CodeCache *code_cache_decode(Trap *trap, Bytes encoded);
// First calls `unload`, unless that is null, on each slot that has been filled. A null cache is
// allowed.
void code_cache_free(CodeCache *cache, void (*unload)(void *loaded));

// Null if there is no such entry.
CodeEntry *code_cache_entry(CodeCache *cache, const char *name);

// The code for these argument words, which are laid out as in include/heddle/abi.h. It reads their
// addresses, sizes, strides and scalars, and allocates nothing unless it has to compile.
const Code *code_for_call(CodeEntry *entry, Trap *trap, const uint64_t *arguments);
// The code that is right for all arguments.
const Code *code_generic(CodeEntry *entry, Trap *trap);

// One kernel of `code->tables`, as a module of its own. The text lives as long as the cache.
const char *code_ptx(const Code *code, Trap *trap, uint32_t kernel);

#endif
