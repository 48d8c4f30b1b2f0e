// A parsed PTX module, and a kernel linked from it.
#ifndef PTXSIM_MODULE_H
#define PTXSIM_MODULE_H

#include "device.h"
#include "ptx/instruction.h"

typedef VECTOR(Instruction) Code;

typedef struct Variable {
  const char *name;
  Space space;
  bool is_dynamic; // Shared memory whose size the launch gives.
  uint64_t size, alignment;
  // Global, constant and kernel-parameter addresses are fixed when the variable is declared.
  // Any other is given anew by each kernel that uses the variable.
  uint64_t address;
  const struct Kernel *placed_by;
} Variable;

typedef VECTOR(Variable *) Variables;

// `value`, plus the address of `base` if there is one.
typedef struct {
  uint64_t value;
  Variable *base;
} Constant;

typedef struct {
  uint32_t x, y, z;
} Dimensions;

static inline uint64_t volume(Dimensions dimensions) {
  return (uint64_t)dimensions.x * dimensions.y * dimensions.z;
}

typedef struct {
  uint64_t start, size;
} Extent;

typedef struct Function {
  const char *name;
  bool is_entry, is_defined;
  uint32_t called_at; // The line of a call, or 0.
  Variables parameters, returns;
  uint32_t parameter_bytes;
  uint64_t max_threads;     // From .maxntid, or 0.
  Dimensions exact_threads; // From .reqntid, or zeros.
  uint64_t min_blocks;      // From .minnctapersm, or 0.
  uint64_t max_registers;   // From .maxnreg, or 0.
  Extent text;              // Of an entry's definition, in the module's text.
  Code code;
  VECTOR(Constant) constants;
  uint32_t register_count;
  struct Module *module;
  struct Kernel *kernel; // Linked when first asked for.
} Function;

// What ptxas gives each thread of a kernel.
typedef struct {
  uint32_t registers;
  uint32_t spill_bytes; // Stored and loaded, counting each instruction once.
  bool is_exact;        // Otherwise ptxas was not to be had, and these are estimates.
} Allocation;

// An entry with its calls inlined, its blocks in the order that makes lanes reconverge, and its
// registers packed into few slots.
typedef struct Kernel {
  const Function *entry;
  Code code;
  Register *constants;
  uint32_t slot_count;
  uint32_t undefined_slots; // Slots 1 to this one may be read before they are written.
  uint32_t local_bytes;
  uint32_t static_shared_bytes;
  uint32_t dynamic_shared_start;
  uint32_t dynamic_shared_limit;
  VECTOR(Extent) shared_variables;
  uint32_t live_words; // The most 32-bit words that its registers hold at once.
  // The timing model fills these in when it first needs them.
  Allocation allocation;
  const struct Price *prices;
} Kernel;

typedef struct Module {
  Arena arena;
  VECTOR(Function *) functions;
  VECTOR(Function *) entries; // Those that are defined, in the order of the text.
  const char *text;           // Kept only for the timing model and the profile.
  VECTOR(Function *) callees; // Indexed by a call's target.
  Variables globals;
  uint64_t constant_bytes;
  uint64_t dynamic_alignment; // Of its dynamic shared memory, or 0 if it declares none.
  uint32_t version;           // Ten times the ISA version.
  uint32_t target;            // 90 for sm_90.
} Module;

typedef struct {
  CUresult result;
  char text[512];
} LoadError;

// Both return null and fill in `error` if they fail.
Module *module_parse(const char *text, LoadError *error);
Kernel *kernel_link(Function *entry, LoadError *error);

void module_free(Module *module);
void kernel_free(Kernel *kernel);

// The steps of linking that follow inlining.
void order_blocks(Code *code);
void assign_slots(Kernel *kernel, uint32_t register_count);

// The basic blocks of code whose last instruction does not fall through.
#define NO_BLOCK UINT32_MAX

typedef struct {
  uint32_t start, end;
  uint32_t successors[2]; // Where its branch goes, and where it falls through to.
} BasicBlock;

typedef VECTOR(BasicBlock) FlowGraph;

FlowGraph flow_graph(const Code *code);

// Whether control can get from one instruction to a later one without going round a loop.
bool leads_to(const Code *code, uint32_t from, uint32_t to);

#endif
