// Writes the structures of include/heddle/abi.h as constants, beside the host code that they name.
// LLVM lays out a structure as C does, so each is just its members in order.
#include "backend/library.h"

#include "backend/host/host.h"

#include <string.h>

_Static_assert(sizeof(heddle_scalar) == sizeof(int32_t) && sizeof(size_t) == sizeof(int64_t),
               "these are written as an i32 and an i64");

static LlvmValue null_pointer(const LlvmCode *code) {
  return LLVMConstNull(code_pointer_type(code, SPACE_GENERIC));
}

static LlvmValue define(LlvmCode *code, const char *name, LlvmValue contents, LLVMLinkage linkage) {
  LlvmValue global = LLVMAddGlobal(code->module, LLVMTypeOf(contents), name);
  LLVMSetInitializer(global, contents);
  LLVMSetGlobalConstant(global, true);
  LLVMSetLinkage(global, linkage);
  return global;
}

static LlvmValue address_of(LlvmCode *code, LlvmValue contents) {
  return define(code, "", contents, LLVMPrivateLinkage);
}

// They are followed by a 0.
static LlvmValue bytes(LlvmCode *code, const void *at, size_t count) {
  return address_of(code, LLVMConstStringInContext2(code->context, at, count, false));
}

static LlvmValue string(LlvmCode *code, const char *text) {
  return text ? bytes(code, text, strlen(text)) : null_pointer(code);
}

static LlvmValue structure(const LlvmCode *code, LlvmValues members) {
  return LLVMConstStructInContext(code->context, members.at, (unsigned)members.count, false);
}

static LlvmValue array(LlvmCode *code, LlvmValues items) {
  if (items.count == 0) {
    return null_pointer(code);
  }
  return address_of(code, LLVMConstArray2(LLVMTypeOf(items.at[0]), items.at, items.count));
}

static LlvmValue strings(LlvmCode *code, const char *const *texts, size_t count) {
  LlvmValues items = llvm_values_new(code, count);
  for (size_t i = 0; i < count; i++) {
    items.at[i] = string(code, texts[i]);
  }
  return array(code, items);
}

static LlvmValue write_kernels(LlvmCode *code, const heddle_rt_tables *tables) {
  LlvmValues items = llvm_values_new(code, tables->kernel_count);
  for (size_t i = 0; i < items.count; i++) {
    const heddle_rt_kernel *kernel = &tables->kernels[i];
    items.at[i] =
        structure(code, LLVM_VALUES(string(code, kernel->name), code_i32(code, kernel->threads),
                                    code_i32(code, kernel->can_fail)));
  }
  return array(code, items);
}

static LlvmValue write_sites(LlvmCode *code, const heddle_rt_tables *tables) {
  LlvmValues items = llvm_values_new(code, tables->site_count);
  for (size_t i = 0; i < items.count; i++) {
    const heddle_rt_site *site = &tables->sites[i];
    LlvmValue file = string(code, site->file);
    LlvmValue types = bytes(code, site->value_types, site->value_count);
    LlvmValue text = strings(code, site->text, site->value_count + 1);
    items.at[i] =
        structure(code, LLVM_VALUES(file, code_i32(code, site->line), code_i32(code, site->column),
                                    code_i32(code, site->value_count), types, text));
  }
  return array(code, items);
}

static LlvmValue write_tables(LlvmCode *code, const heddle_rt_tables *tables) {
  LlvmValue kernels = write_kernels(code, tables);
  LlvmValue sites = write_sites(code, tables);
  LlvmValue tuning_names = strings(code, tables->tuning_names, tables->tuning_count);
  LlvmValues members =
      LLVM_VALUES(code_i32(code, tables->kernel_count), code_i32(code, tables->site_count),
                  code_i32(code, tables->tuning_count), code_i32(code, tables->most_site_values),
                  kernels, sites, tuning_names);
  return address_of(code, structure(code, members));
}

static LlvmValue write_binders(LlvmCode *code, const heddle_binder *binders, size_t count) {
  LlvmValues items = llvm_values_new(code, count);
  for (size_t i = 0; i < count; i++) {
    LlvmValue declaration = string(code, binders[i].declaration);
    items.at[i] = structure(code, LLVM_VALUES(declaration, code_i32(code, binders[i].scalar),
                                              code_i64(code, (int64_t)binders[i].rank)));
  }
  return array(code, items);
}

static LlvmValue write_entry(LlvmCode *code, const heddle_entry *entry) {
  LlvmValue name = string(code, entry->name);
  LlvmValue parameters = write_binders(code, entry->parameters, entry->parameter_count);
  LlvmValue results = write_binders(code, entry->results, entry->result_count);
  return structure(code,
                   LLVM_VALUES(name, code_i64(code, (int64_t)entry->parameter_count), parameters,
                               code_i64(code, (int64_t)entry->result_count), results));
}

static LlvmValue write_function(Emitter *emitter, const Function *function) {
  const char *symbol = arena_format(emitter->code->arena, "entry_%s",
                                    backend_facts(emitter->backend, function)->symbol);
  generate_entry(emitter, function, symbol);
  LlvmValue generated = LLVMGetNamedFunction(emitter->code->module, symbol);
  LLVMSetLinkage(generated, LLVMInternalLinkage);
  return generated;
}

typedef struct {
  Backend *backend;
  Arena *arena;
  const Library *library;
  Bytes file;
} LibraryJob;

static LlvmValue write_ptx(LlvmCode *code, Backend *backend) {
  LlvmValues items = llvm_values_new(code, backend->tables.kernel_count);
  for (size_t i = 0; i < items.count; i++) {
    items.at[i] = string(code, backend_device_code(backend, code->arena, (int)i, OUTPUT_PTX));
  }
  return array(code, items);
}

static void compile_library(LlvmUnit *unit, void *data) {
  LibraryJob *job = data;
  const Library *library = job->library;
  Backend *backend = job->backend;
  LlvmCode *code = &unit->code;
  Emitter emitter = emitter_new(backend, unit);
  LlvmValues entries = llvm_values_new(code, library->entry_count);
  LlvmValues functions = llvm_values_new(code, library->entry_count);
  LlvmValues size_functions = llvm_values_new(code, library->entry_count);
  for (size_t i = 0; i < library->entry_count; i++) {
    entries.at[i] = write_entry(code, library->entries[i].description);
    functions.at[i] = write_function(&emitter, library->entries[i].function);
    size_functions.at[i] = write_function(&emitter, library->entries[i].size_function);
  }
  LlvmValue version = string(code, library->compiler_version);
  LlvmValue entry_list = array(code, entries);
  LlvmValue function_list = array(code, functions);
  LlvmValue size_function_list = array(code, size_functions);
  LlvmValue tables = write_tables(code, &backend->tables);
  LlvmValue ptx = write_ptx(code, backend);
  LlvmValue settings = string(code, library->settings);
  LlvmValues members = LLVM_VALUES(code_i32(code, HEDDLE_ABI_VERSION), version,
                                   code_i32(code, backend->target.architecture),
                                   code_i32(code, (int64_t)entries.count), entry_list,
                                   function_list, size_function_list, tables, ptx, settings);
  define(code, library->symbol, structure(code, members), LLVMExternalLinkage);
  unit_verify(unit);
  job->file = unit_emit_bytes(unit, job->arena);
}

Bytes backend_library(Backend *backend, Arena *arena, const Library *library) {
  LibraryJob job = {.backend = backend, .arena = arena, .library = library};
  unit_run(backend->module->trap, (LlvmTarget){0}, compile_library, &job);
  return job.file;
}
