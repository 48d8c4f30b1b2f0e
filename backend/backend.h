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

// What the backend must know of a module that is only part of a program, as under the JIT.
typedef struct {
  bool is_launcher;      // Its one entry is a launcher, for heddle_rt_call_launcher.
  bool expects_failures; // A kernel of another part can fail.
} ProgramPart;

Backend *backend_new(Module *module, Target target);
Backend *backend_new_for_part(Module *module, Target target, ProgramPart part);
const heddle_rt_tables *backend_tables(const Backend *backend);

// By its position in the tables.
const Function *backend_kernel(const Backend *backend, size_t kernel);
// The calls of launchers that are not lowered yet, by the numbers that host code gives them.
Ops backend_late_calls(const Backend *backend);
// A site of a launcher's tables, as it is for a call with these places.
heddle_rt_site site_at_call(heddle_rt_site site, const Places *places);
// Whether each kernel starts by looking for the failure of an earlier one.
bool backend_expects_failures(const Backend *backend);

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

// Links host objects into this process, and holds their code.
typedef struct HostLinker HostLinker;

HostLinker *host_linker_new(Trap *trap, const RuntimeSymbol *symbols, size_t symbol_count);
// Gives the address of each of the object's entries. It compiles nothing, and does not keep the
// object.
const heddle_rt_entry *host_linker_add(HostLinker *linker, Arena *arena, const HostObject *object);
// Null is allowed.
void host_linker_free(HostLinker *linker);

#endif
