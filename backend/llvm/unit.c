#include "backend/llvm/unit.h"

#include <llvm-c/Analysis.h>
#include <llvm-c/Transforms/PassBuilder.h>
#include <llvm/Config/llvm-config.h>
#include <pthread.h>
#include <stdio.h>

enum {
  // More than this many bytes of parameters need a later version of PTX.
  CLASSIC_PARAMETER_BYTES = 4096,
  LARGE_PARAMETERS_PTX = 81,
};

// Each architecture with the first version of PTX that has it, so that old drivers can load the
// code. A GPU that is not listed runs the code of the one before it.
typedef struct {
  unsigned architecture;
  unsigned ptx_version;
} Generation;

static const Generation generations[] = {
    {75, 63},  {80, 70},  {86, 71}, {89, 78}, {90, 78},
#if LLVM_VERSION_MAJOR >= 22
    {100, 86}, {120, 87},
#endif
};

static void initialize_targets(void) {
  LLVMInitializeNVPTXTargetInfo();
  LLVMInitializeNVPTXTarget();
  LLVMInitializeNVPTXTargetMC();
  LLVMInitializeNVPTXAsmPrinter();
  LLVMInitializeNativeTarget();
  LLVMInitializeNativeAsmPrinter();
}

void unit_start_llvm(void) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, initialize_targets);
}

static void keep_first_error(LlvmUnit *unit, const char *message) {
  if (!unit->error[0]) {
    (void)snprintf(unit->error, sizeof unit->error, "%s", message);
  }
}

// Without a handler, LLVM prints its warnings and exits on an error.
static void handle_diagnostic(LLVMDiagnosticInfoRef diagnostic, void *unit) {
  if (LLVMGetDiagInfoSeverity(diagnostic) == LLVMDSError) {
    char *message = LLVMGetDiagInfoDescription(diagnostic);
    keep_first_error(unit, message);
    LLVMDisposeMessage(message);
  }
}

// Takes the message of one of the LLVM functions that return true on failure.
static void check_outcome(LlvmUnit *unit, bool has_failed, char *message, const char *doing) {
  if (has_failed) {
    keep_first_error(unit, message);
  }
  LLVMDisposeMessage(message);
  unit_check(unit, STATUS_INTERNAL, doing);
}

void unit_check(const LlvmUnit *unit, Status blame, const char *doing) {
  if (unit->error[0]) {
    trap_raise(unit->arena.trap, blame, NOWHERE, "LLVM cannot %s: %s", doing, unit->error);
  }
}

void raise_llvm_error(Trap *trap, LLVMErrorRef error, const char *doing) {
  if (!error) {
    return;
  }
  char copy[TRAP_MESSAGE_BYTES];
  char *message = LLVMGetErrorMessage(error);
  (void)snprintf(copy, sizeof copy, "%s", message);
  LLVMDisposeErrorMessage(message);
  trap_raise(trap, STATUS_INTERNAL, NOWHERE, "LLVM cannot %s: %s", doing, copy);
}

static const char *take_string(LlvmUnit *unit, char *string) {
  const char *copy = arena_format(&unit->arena, "%s", string);
  LLVMDisposeMessage(string);
  return copy;
}

static void set_target(LlvmUnit *unit, const char *triple, const char *processor,
                       const char *features, LLVMCodeGenOptLevel level) {
  LLVMTargetRef target = NULL;
  char *message = NULL;
  bool has_failed = LLVMGetTargetFromTriple(triple, &target, &message);
  check_outcome(unit, has_failed, message, "find its target");
  unit->machine = LLVMCreateTargetMachine(target, triple, processor, features, level, LLVMRelocPIC,
                                          LLVMCodeModelDefault);
  LLVMTargetDataRef layout = LLVMCreateTargetDataLayout(unit->machine);
  LLVMSetTarget(unit->code.module, triple);
  LLVMSetModuleDataLayout(unit->code.module, layout);
  LLVMDisposeTargetData(layout);
}

// Host code only steers kernels, so the time to compile it matters more than its speed.
static void target_host(LlvmUnit *unit) {
  const char *triple = take_string(unit, LLVMGetDefaultTargetTriple());
  set_target(unit, triple, "", "", LLVMCodeGenLevelNone);
}

static void target_device(LlvmUnit *unit, LlvmTarget machine) {
  Generation chosen = generations[0];
  if (machine.architecture < chosen.architecture) {
    trap_raise(unit->arena.trap, STATUS_REJECTED, NOWHERE,
               "sm_%u is too old: heddle needs sm_%u or later", machine.architecture,
               chosen.architecture);
  }
  for (size_t i = 0; i < COUNT_OF(generations); i++) {
    if (generations[i].architecture <= machine.architecture) {
      chosen = generations[i];
    }
  }
  if (machine.parameter_bytes > CLASSIC_PARAMETER_BYTES &&
      chosen.ptx_version < LARGE_PARAMETERS_PTX) {
    chosen.ptx_version = LARGE_PARAMETERS_PTX;
  }
  const char *processor = arena_format(&unit->arena, "sm_%u", chosen.architecture);
  const char *features = arena_format(&unit->arena, "+ptx%u", chosen.ptx_version);
  unit->code.architecture = chosen.architecture;
  set_target(unit, "nvptx64-nvidia-cuda", processor, features, LLVMCodeGenLevelLess);
}

typedef struct {
  LlvmUnit unit;
  LlvmTarget machine;
  void (*body)(LlvmUnit *unit, void *data);
  void *data;
} UnitJob;

static void run_job(void *data) {
  UnitJob *job = data;
  if (job->machine.architecture == 0) {
    target_host(&job->unit);
  } else {
    target_device(&job->unit, job->machine);
  }
  job->body(&job->unit, job->data);
}

static void open_unit(LlvmUnit *unit, Trap *trap) {
  LLVMContextRef context = LLVMContextCreate();
  LLVMContextSetDiagnosticHandler(context, handle_diagnostic, unit);
  unit->arena.trap = trap;
  unit->code = (LlvmCode){
      .arena = &unit->arena,
      .context = context,
      .module = LLVMModuleCreateWithNameInContext("heddle", context),
      .builder = LLVMCreateBuilderInContext(context),
  };
}

static void close_unit(LlvmUnit *unit) {
  LLVMDisposeMessage(unit->printed);
  LLVMDisposeMemoryBuffer(unit->output);
  LLVMDisposeBuilder(unit->code.builder);
  LLVMContextDispose(unit->code.context); // It owns the modules.
  LLVMDisposeTargetMachine(unit->machine);
  arena_free(&unit->arena);
}

void unit_run(Trap *trap, LlvmTarget machine, void (*body)(LlvmUnit *unit, void *data),
              void *data) {
  unit_start_llvm();
  UnitJob job = {.machine = machine, .body = body, .data = data};
  open_unit(&job.unit, trap);
  Status status = trap_run(trap, run_job, &job);
  close_unit(&job.unit);
  if (status != STATUS_OK) {
    trap_raise_again(trap);
  }
}

void unit_verify(LlvmUnit *unit) {
  char *message = NULL;
  bool has_failed = LLVMVerifyModule(unit->code.module, LLVMReturnStatusAction, &message);
  check_outcome(unit, has_failed, message, "accept the generated code");
}

void unit_optimize(LlvmUnit *unit, const char *passes) {
  LLVMPassBuilderOptionsRef options = LLVMCreatePassBuilderOptions();
  LLVMErrorRef error = LLVMRunPasses(unit->code.module, passes, unit->machine, options);
  LLVMDisposePassBuilderOptions(options);
  raise_llvm_error(unit->arena.trap, error, "optimise");
  unit_check(unit, STATUS_INTERNAL, "optimise");
}

void unit_hurry_code_generator(LlvmUnit *unit) {
  LLVMTargetMachineRef old = unit->machine;
  const char *triple = take_string(unit, LLVMGetTargetMachineTriple(old));
  const char *processor = take_string(unit, LLVMGetTargetMachineCPU(old));
  const char *features = take_string(unit, LLVMGetTargetMachineFeatureString(old));
  set_target(unit, triple, processor, features, LLVMCodeGenLevelNone);
  LLVMDisposeTargetMachine(old);
}

void unit_emit(LlvmUnit *unit) {
  LLVMCodeGenFileType kind = code_is_device(&unit->code) ? LLVMAssemblyFile : LLVMObjectFile;
  char *message = NULL;
  bool has_failed = LLVMTargetMachineEmitToMemoryBuffer(unit->machine, unit->code.module, kind,
                                                        &message, &unit->output);
  check_outcome(unit, has_failed, message, "generate machine code");
}

const char *unit_print(LlvmUnit *unit) {
  unit->printed = LLVMPrintModuleToString(unit->code.module);
  return unit->printed;
}

Bytes unit_emit_bytes(LlvmUnit *unit, Arena *arena) {
  unit_emit(unit);
  size_t size = LLVMGetBufferSize(unit->output);
  return (Bytes){arena_string(arena, LLVMGetBufferStart(unit->output), size), size};
}
