// Links object files of host code into this process.
#include "backend/host/host.h"

#include <gnu/lib-names.h>
#include <llvm-c/LLJIT.h>

// A HostLinker is LLVM's JIT under another name.
static LLVMOrcLLJITRef jit_of(HostLinker *linker) {
  return (LLVMOrcLLJITRef)linker;
}

typedef struct {
  Arena arena;
  const RuntimeSymbol *symbols;
  size_t symbol_count;
  LLVMOrcLLJITRef jit;
} LinkerSetup;

// The lookup that caused an error fails as well, and is reported. By default it would be printed.
static void drop_error(void *context, LLVMErrorRef error) {
  (void)context;
  LLVMConsumeError(error);
}

static void provide_runtime(LinkerSetup *setup) {
  size_t count = setup->symbol_count;
  LLVMOrcCSymbolMapPair *pairs = ARENA_ARRAY(&setup->arena, LLVMOrcCSymbolMapPair, count);
  for (size_t i = 0; i < count; i++) {
    pairs[i].Name = LLVMOrcLLJITMangleAndIntern(setup->jit, setup->symbols[i].name);
    pairs[i].Sym.Address = (uintptr_t)setup->symbols[i].address;
    pairs[i].Sym.Flags.GenericFlags =
        LLVMJITSymbolGenericFlagsExported | LLVMJITSymbolGenericFlagsCallable;
  }
  LLVMOrcMaterializationUnitRef symbols = LLVMOrcAbsoluteSymbols(pairs, count);
  LLVMErrorRef error = LLVMOrcJITDylibDefine(LLVMOrcLLJITGetMainJITDylib(setup->jit), symbols);
  if (error) {
    LLVMOrcDisposeMaterializationUnit(symbols);
  }
  raise_llvm_error(setup->arena.trap, error, "define the runtime's functions");
}

// By name, since the process may have loaded it without making its symbols global.
static void provide_libm(Trap *trap, LLVMOrcLLJITRef jit) {
  LLVMOrcDefinitionGeneratorRef libm = NULL;
  LLVMErrorRef error = LLVMOrcCreateDynamicLibrarySearchGeneratorForPath(
      &libm, LIBM_SO, LLVMOrcLLJITGetGlobalPrefix(jit), NULL, NULL);
  raise_llvm_error(trap, error, "load " LIBM_SO);
  LLVMOrcJITDylibAddGenerator(LLVMOrcLLJITGetMainJITDylib(jit), libm);
}

static void set_up(void *data) {
  LinkerSetup *setup = data;
  Trap *trap = setup->arena.trap;
  raise_llvm_error(trap, LLVMOrcCreateLLJIT(&setup->jit, NULL), "start its JIT");
  LLVMOrcExecutionSessionRef session = LLVMOrcLLJITGetExecutionSession(setup->jit);
  LLVMOrcExecutionSessionSetErrorReporter(session, drop_error, NULL);
  provide_runtime(setup);
  provide_libm(trap, setup->jit);
}

HostLinker *host_linker_new(Trap *trap, const RuntimeSymbol *symbols, size_t symbol_count) {
  unit_start_llvm();
  LinkerSetup setup = {{.trap = trap}, symbols, symbol_count, NULL};
  Status status = trap_run(trap, set_up, &setup);
  arena_free(&setup.arena);
  HostLinker *linker = (HostLinker *)setup.jit;
  if (status != STATUS_OK) {
    host_linker_free(linker);
    trap_raise_again(trap);
  }
  return linker;
}

const heddle_rt_entry *host_linker_add(HostLinker *linker, Arena *arena, const HostObject *object) {
  LLVMOrcLLJITRef jit = jit_of(linker);
  heddle_rt_entry *entries = ARENA_ARRAY(arena, heddle_rt_entry, object->entry_count);
  LLVMMemoryBufferRef file =
      LLVMCreateMemoryBufferWithMemoryRangeCopy(object->file.at, object->file.count, "");
  LLVMErrorRef error = LLVMOrcLLJITAddObjectFile(jit, LLVMOrcLLJITGetMainJITDylib(jit), file);
  raise_llvm_error(arena->trap, error, "load the host code");
  for (size_t i = 0; i < object->entry_count; i++) {
    LLVMOrcExecutorAddress address = 0;
    error = LLVMOrcLLJITLookup(jit, &address, object->entries[i].symbol);
    raise_llvm_error(arena->trap, error, "link the host code");
    entries[i] = (heddle_rt_entry)address;
  }
  return entries;
}

void host_linker_free(HostLinker *linker) {
  LLVMErrorRef error = linker ? LLVMOrcDisposeLLJIT(jit_of(linker)) : NULL;
  if (error) {
    LLVMConsumeError(error);
  }
}
