// Compiles kernels to PTX.
#include "backend/device/device.h"
#include "backend/device/negations.h"
#include "backend/device/ptx.h"
#include "backend/scalar/scalar.h"
#include "ir/walk.h"

enum {
  MAX_PARAMETER_BYTES = 32764,
  // Several of LLVM's passes take time that grows with the square or the cube of a function's basic
  // blocks, or recurse along a chain of its instructions. A larger one is left to ptxas.
  MAX_OPTIMISED_BLOCKS = 2048,
  MAX_OPTIMISED_INSTRUCTIONS = 50000,
};

// The hidden parameters.
enum {
  RECORD,
  LAUNCH,
  MAY_HAVE_FAILED,
};

// Loops are already unrolled, heddle's passes have simplified the code, and ptxas optimises it
// again, so the few passes here give what a standard pipeline does in a fraction of its time.
#define LIBRARY_PASSES "always-inline,globaldce," PTX_REFLECT_PASS ","
#define TIDYING_PASSES "function(sroa,infer-address-spaces,early-cse,simplifycfg)"
#define KERNEL_PASSES                                                                              \
  "function(sroa,infer-address-spaces,early-cse,simplifycfg,"                                      \
  "instcombine<no-verify-fixpoint>,sroa,loop-mssa(loop-rotate,licm),early-cse<memssa>,"            \
  "simplifycfg,adce)"

typedef struct {
  const Backend *backend;
  const Function *const *kernels;
  size_t count;
  DeviceOutput output;
  Arena *arena;
  const char *text;
} KernelsJob;

static LLVMTypeRef parameter_type(const Emitter *emitter, Scalar scalar) {
  return scalar == SCALAR_PTR ? code_pointer_type(emitter->code, SPACE_GLOBAL)
                              : code_stored_type(emitter->code, emitter_type(emitter, scalar));
}

// After its own parameters, a kernel that has sites takes the number of the first.
static bool takes_first_site(const Backend *backend, const Function *kernel) {
  return backend_facts(backend, kernel)->has_sites;
}

static LlvmValue begin_kernel(Emitter *emitter, const Function *kernel) {
  LlvmCode *code = emitter->code;
  Values parameters = kernel->body->parameters;
  size_t count = HEDDLE_RT_HIDDEN_PARAMETERS + parameters.count;
  LLVMTypeRef *types = ARENA_ARRAY(code->arena, LLVMTypeRef, count + 1);
  types[RECORD] = parameter_type(emitter, SCALAR_PTR);
  types[LAUNCH] = parameter_type(emitter, SCALAR_U32);
  types[MAY_HAVE_FAILED] = parameter_type(emitter, SCALAR_U32);
  for (size_t i = 0; i < parameters.count; i++) {
    types[HEDDLE_RT_HIDDEN_PARAMETERS + i] = parameter_type(emitter, parameters.at[i]->type.scalar);
  }
  if (takes_first_site(emitter->backend, kernel)) {
    types[count++] = parameter_type(emitter, SCALAR_U32);
  }
  LLVMTypeRef type = LLVMFunctionType(code_void_type(code), types, (unsigned)count, false);
  const char *symbol = backend_facts(emitter->backend, kernel)->symbol;
  LlvmValue function = code_begin_function(code, symbol, type, LLVMExternalLinkage);
  ptx_mark_kernel(code, function, kernel->threads);
  return function;
}

static LlvmValues kernel_arguments(Emitter *emitter, LlvmValue function, Values parameters) {
  LlvmCode *code = emitter->code;
  LlvmValues arguments = llvm_values_new(code, parameters.count);
  for (unsigned i = 0; i < parameters.count; i++) {
    Scalar scalar = parameters.at[i]->type.scalar;
    LlvmValue passed = LLVMGetParam(function, HEDDLE_RT_HIDDEN_PARAMETERS + i);
    arguments.at[i] = scalar == SCALAR_PTR
                          ? code_to_space(code, passed, SPACE_GENERIC)
                          : code_from_stored(code, passed, emitter_type(emitter, scalar));
  }
  return arguments;
}

// Jumps if an earlier launch may have failed, and has.
static void heed_failure(Emitter *emitter, LlvmBlock exit) {
  LlvmCode *code = emitter->code;
  LlvmValue kernel = LLVMGetBasicBlockParent(exit);
  if (backend_expects_failures(emitter->backend)) {
    CODE_IF (code, code_compare_to(code, LLVMIntNE, LLVMGetParam(kernel, MAY_HAVE_FAILED), 0)) {
      leave_after_earlier_failure(code, LLVMGetParam(kernel, RECORD), LLVMGetParam(kernel, LAUNCH),
                                  exit);
    }
  }
}

LlvmValue generate_has_failed(Emitter *emitter) {
  LlvmCode *code = emitter->code;
  LlvmValue has_failed = code_variable(code, code_bool(code, true));
  LlvmBlock end = code_new_block(code);
  heed_failure(emitter, end);
  code_set(code, has_failed, code_bool(code, false));
  code_jump(code, end);
  code_enter(code, end);
  return code_get(code, has_failed);
}

static void generate_kernel(Emitter *emitter, const Function *kernel) {
  LlvmCode *code = emitter->code;
  LlvmValue function = begin_kernel(emitter, kernel);
  LlvmValue record = LLVMGetParam(function, RECORD);
  LlvmValue launch = LLVMGetParam(function, LAUNCH);
  LlvmBlock exit = code_new_block(code);
  if (!region_contains(kernel->body, OP_HAS_FAILED)) {
    heed_failure(emitter, exit);
  }
  LlvmValues arguments = kernel_arguments(emitter, function, kernel->body->parameters);
  SiteBase sites = {backend_sites(emitter->backend, kernel),
                    takes_first_site(emitter->backend, kernel) ? LLVMGetLastParam(function) : NULL};
  generate_body(emitter, kernel, LLVM_VALUES(record, launch), sites, arguments, exit);
  code_jump(code, exit);
  code_enter(code, exit);
  code_return(code, NULL);
}

static bool is_huge(LlvmValue function) {
  size_t count = 0;
  for (LlvmBlock block = LLVMGetFirstBasicBlock(function); block;
       block = LLVMGetNextBasicBlock(block)) {
    for (LlvmValue next = LLVMGetFirstInstruction(block); next;
         next = LLVMGetNextInstruction(next)) {
      count++;
    }
  }
  return count > MAX_OPTIMISED_INSTRUCTIONS ||
         LLVMCountBasicBlocks(function) > MAX_OPTIMISED_BLOCKS;
}

static bool has_huge_function(const LlvmCode *code) {
  for (LlvmValue function = LLVMGetFirstFunction(code->module); function;
       function = LLVMGetNextFunction(function)) {
    if (is_huge(function)) {
      return true;
    }
  }
  return false;
}

static void optimize_kernels(LlvmUnit *unit) {
  const char *passes = KERNEL_PASSES;
  if (has_huge_function(&unit->code)) {
    passes = TIDYING_PASSES;
    unit_hurry_code_generator(unit);
  }
  const char *library_passes = link_library(unit) ? LIBRARY_PASSES : "";
  unit_optimize(unit, arena_format(&unit->arena, "%s%s", library_passes, passes));
}

static void compile_kernels(LlvmUnit *unit, void *data) {
  KernelsJob *job = data;
  Emitter emitter = emitter_new(job->backend, unit);
  for (size_t i = 0; i < job->count; i++) {
    generate_kernel(&emitter, job->kernels[i]);
  }
  unit_verify(unit);
  optimize_kernels(unit);
  keep_bits_of_nans(&unit->code);
  if (job->output == OUTPUT_LLVM) {
    job->text = arena_format(job->arena, "%s", unit_print(unit));
    return;
  }
  const char *ptx = hide_negations(&unit->arena, unit_emit_bytes(unit, &unit->arena).at);
  job->text = arena_format(job->arena, "%s", apply_ptxas_workarounds(&unit->arena, ptx));
}

// Each parameter is aligned to its size.
static size_t parameter_bytes(const Backend *backend, const Function *kernel) {
  size_t total = sizeof(uint64_t) + 2 * sizeof(uint32_t);
  Values parameters = kernel->body->parameters;
  for (size_t i = 0; i < parameters.count; i++) {
    size_t bytes = scalar_bytes(parameters.at[i]->type.scalar);
    total = (total + bytes - 1) / bytes * bytes + bytes;
  }
  if (takes_first_site(backend, kernel)) {
    total = (total + 2 * sizeof(uint32_t) - 1) / sizeof(uint32_t) * sizeof(uint32_t);
  }
  if (total > MAX_PARAMETER_BYTES) {
    trap_raise(backend->module->trap, STATUS_REJECTED, kernel->attributes.location,
               "a kernel needs %zu bytes of parameters, and the GPU allows %d", total,
               MAX_PARAMETER_BYTES);
  }
  return total;
}

void backend_check_kernels(const Backend *backend) {
  for (size_t i = 0; i < backend->kernels.count; i++) {
    parameter_bytes(backend, backend->kernels.at[i]);
  }
}

const char *backend_device_code(Backend *backend, Arena *arena, int kernel, DeviceOutput output) {
  Trap *trap = backend->module->trap;
  KernelsJob job = {backend, backend->kernels.at, backend->kernels.count, output, arena, NULL};
  if (kernel != ALL_KERNELS) {
    INVARIANT(trap, (size_t)kernel < job.count);
    job.kernels += kernel;
    job.count = 1;
  }
  INVARIANT(trap, backend->target.architecture != 0);
  LlvmTarget machine = {.architecture = backend->target.architecture};
  for (size_t i = 0; i < job.count; i++) {
    size_t bytes = parameter_bytes(backend, job.kernels[i]);
    machine.parameter_bytes = bytes > machine.parameter_bytes ? bytes : machine.parameter_bytes;
  }
  unit_run(trap, machine, compile_kernels, &job);
  return job.text;
}
