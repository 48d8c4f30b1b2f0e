// From a program to the native code that serves one call. Behind this are the choice of a variant,
// the passes, the compilation of each launcher and each kernel when it first runs, and the disk
// cache.
//
// Any number of threads may share a cache, so each function takes its caller's trap. After an error
// the cache is still usable.
#ifndef HEDDLE_API_JIT_JIT_H
#define HEDDLE_API_JIT_JIT_H

#include "api/jit/binary.h"
#include "api/jit/policy.h"
#include "passes/common/pass.h"
#include "runtime/runtime.h"

// All the compiled code of one program, for one target.
typedef struct CodeCache CodeCache;
// The variants of one entry, and its generic code.
typedef struct CodeEntry CodeEntry;

// One entry, or one of its calls of a launcher, compiled. It lives as long as its cache.
typedef struct {
  RuntimeCode runtime; // Its `source` is this structure.
  struct CodeUnit *unit;
  struct CodePart *part;
  const Places *places; // Of the call. Null for an entry.
} JitCode;

// Copies all that it is given, and compiles nothing yet. The module is verified and of any level,
// but only the source level has variants.
CodeCache *code_cache_new(Trap *trap, const Module *module, const Settings *settings, Target target,
                          CodePolicy policy);
// Serves every call from an encoded binary that has all its kernels. No LLVM pass runs.
CodeCache *code_cache_decode(Trap *trap, Bytes encoded);
// Null is allowed.
void code_cache_free(CodeCache *cache);

// Null if there is no such entry.
CodeEntry *code_cache_entry(CodeCache *cache, const char *name);

// The code for these argument words, which are laid out as in include/heddle/abi.h. It reads their
// addresses, sizes, strides and scalars, and allocates nothing unless it has to compile.
const JitCode *code_for_call(CodeEntry *entry, Trap *trap, const uint64_t *arguments);
// The code that is right for all arguments.
const JitCode *code_generic(CodeEntry *entry, Trap *trap);

// Compiles every launcher and kernel that an entry's code might come to need.
void code_compile_all(const JitCode *code, Trap *trap);

#endif
