// Turns a module at the kernel level into PTX and native host code. Nothing outside this folder
// sees LLVM. Errors are raised on the module's trap, after LLVM's objects have been released.
#ifndef HEDDLE_BACKEND_BACKEND_H
#define HEDDLE_BACKEND_BACKEND_H

#include "heddle/abi.h"
#include "ir/ir.h"
#include "support/bytes.h"

typedef struct {
  unsigned architecture; // 90 for sm_90.
  // A libdevice or libclc bitcode file, or null. It is read only if a kernel needs it.
  const char *math_library;
} Target;

typedef enum {
  OUTPUT_PTX,
  OUTPUT_LLVM
} DeviceOutput;

// A module with its kernels, failure sites and tuning names numbered. Lives in the module's arena.
typedef struct Backend Backend;

Backend *backend_new(Module *module, Target target);
const heddle_rt_tables *backend_tables(const Backend *backend);

// By its position in the tables.
const Function *backend_kernel(const Backend *backend, size_t kernel);

// Raises now, and cheaply, the errors that compiling the kernels can be foreseen to raise.
void backend_check_kernels(const Backend *backend);

// The text of one kernel, or of all of them in one module.
enum {
  ALL_KERNELS = -1
};
const char *backend_device_code(Backend *backend, Arena *arena, int kernel, DeviceOutput output);

typedef struct {
  const char *name;
  const char *symbol; // Of its heddle_rt_entry.
} HostEntry;

// The host code of every entry.
typedef struct {
  Bytes file; // A position-independent object file. It needs the runtime's functions, and libm.
  const HostEntry *entries;
  size_t entry_count;
} HostObject;

HostObject backend_host_object(Backend *backend, Arena *arena);

// Names the version of LLVM that is in use.
const char *backend_version(Arena *arena);

// A function of the runtime, by the name that generated code calls it.
typedef struct {
  const char *name;
  void (*address)(void);
} RuntimeSymbol;

// A host object, linked into this process.
typedef struct HostCode HostCode;

// Compiles nothing, and does not keep the object.
HostCode *host_code_link(Trap *trap, const HostObject *object, const RuntimeSymbol *symbols,
                         size_t symbol_count);
// By its position among the object's entries.
heddle_rt_entry host_code_entry(const HostCode *code, size_t entry);
// Null is allowed.
void host_code_free(HostCode *code);

#endif
