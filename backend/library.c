// Writes the structures of include/heddle/abi.h as constants, beside the host code that they name.
// LLVM lays out a structure as C does, so each is just its members in order.
#include "backend/library.h"

#include "backend/host/host.h"

#include <string.h>

_Static_assert(sizeof(heddle_scalar) == sizeof(int32_t) && sizeof(size_t) == sizeof(int64_t),
               "these are written as an i32 and an i64");

static Term null_pointer(const Code *code) {
  return LLVMConstNull(code_pointer_type(code, SPACE_GENERIC));
}

static Term define(Code *code, const char *name, Term contents, LLVMLinkage linkage) {
  Term global = LLVMAddGlobal(code->module, LLVMTypeOf(contents), name);
  LLVMSetInitializer(global, contents);
  LLVMSetGlobalConstant(global, true);
  LLVMSetLinkage(global, linkage);
  return global;
}

static Term address_of(Code *code, Term contents) {
  return define(code, "", contents, LLVMPrivateLinkage);
}

// They are followed by a 0.
static Term bytes(Code *code, const void *at, size_t count) {
  return address_of(code, LLVMConstStringInContext2(code->context, at, count, false));
}

static Term string(Code *code, const char *text) {
  return text ? bytes(code, text, strlen(text)) : null_pointer(code);
}

static Term structure(const Code *code, Terms members) {
  return LLVMConstStructInContext(code->context, members.at, (unsigned)members.count, false);
}

static Term array(Code *code, Terms items) {
  if (items.count == 0) {
    return null_pointer(code);
  }
  return address_of(code, LLVMConstArray2(LLVMTypeOf(items.at[0]), items.at, items.count));
}

static Term strings(Code *code, const char *const *texts, size_t count) {
  Terms items = terms_new(code, count);
  for (size_t i = 0; i < count; i++) {
    items.at[i] = string(code, texts[i]);
  }
  return array(code, items);
}

static Term write_kernels(Code *code, const heddle_rt_tables *tables) {
  Terms items = terms_new(code, tables->kernel_count);
  for (size_t i = 0; i < items.count; i++) {
    const heddle_rt_kernel *kernel = &tables->kernels[i];
    items.at[i] = structure(code, TERMS(string(code, kernel->name), code_i32(code, kernel->threads),
                                        code_i32(code, kernel->can_fail)));
  }
  return array(code, items);
}

static Term write_sites(Code *code, const heddle_rt_tables *tables) {
  Terms items = terms_new(code, tables->site_count);
  for (size_t i = 0; i < items.count; i++) {
    const heddle_rt_site *site = &tables->sites[i];
    Term file = string(code, site->file);
    Term types = bytes(code, site->value_types, site->value_count);
    Term text = strings(code, site->text, site->value_count + 1);
    items.at[i] =
        structure(code, TERMS(file, code_i32(code, site->line), code_i32(code, site->column),
                              code_i32(code, site->value_count), types, text));
  }
  return array(code, items);
}

static Term write_tables(Code *code, const heddle_rt_tables *tables) {
  Term kernels = write_kernels(code, tables);
  Term sites = write_sites(code, tables);
  Term tuning_names = strings(code, tables->tuning_names, tables->tuning_count);
  Terms members = TERMS(code_i32(code, tables->kernel_count), code_i32(code, tables->site_count),
                        code_i32(code, tables->tuning_count),
                        code_i32(code, tables->most_site_values), kernels, sites, tuning_names);
  return address_of(code, structure(code, members));
}

static Term write_binders(Code *code, const heddle_binder *binders, size_t count) {
  Terms items = terms_new(code, count);
  for (size_t i = 0; i < count; i++) {
    Term declaration = string(code, binders[i].declaration);
    items.at[i] = structure(code, TERMS(declaration, code_i32(code, binders[i].scalar),
                                        code_i64(code, (int64_t)binders[i].rank)));
  }
  return array(code, items);
}

static Term write_entry(Code *code, const heddle_entry *entry) {
  Term name = string(code, entry->name);
  Term parameters = write_binders(code, entry->parameters, entry->parameter_count);
  Term results = write_binders(code, entry->results, entry->result_count);
  return structure(code, TERMS(name, code_i64(code, (int64_t)entry->parameter_count), parameters,
                               code_i64(code, (int64_t)entry->result_count), results));
}

static Term write_function(Emitter *emitter, const Function *function) {
  const char *symbol = arena_format(emitter->code->arena, "entry_%s",
                                    backend_facts(emitter->backend, function)->symbol);
  generate_entry(emitter, function, symbol);
  Term generated = LLVMGetNamedFunction(emitter->code->module, symbol);
  LLVMSetLinkage(generated, LLVMInternalLinkage);
  return generated;
}

typedef struct {
  Backend *backend;
  Arena *arena;
  const Library *library;
  Bytes file;
} LibraryJob;

static Term write_ptx(Code *code, Backend *backend) {
  Terms items = terms_new(code, backend->tables.kernel_count);
  for (size_t i = 0; i < items.count; i++) {
    items.at[i] = string(code, backend_device_code(backend, code->arena, (int)i, OUTPUT_PTX));
  }
  return array(code, items);
}

static void compile_library(Unit *unit, void *data) {
  LibraryJob *job = data;
  const Library *library = job->library;
  Backend *backend = job->backend;
  Code *code = &unit->code;
  Emitter emitter = emitter_new(backend, unit);
  Terms entries = terms_new(code, library->entry_count);
  Terms functions = terms_new(code, library->entry_count);
  Terms size_functions = terms_new(code, library->entry_count);
  for (size_t i = 0; i < library->entry_count; i++) {
    entries.at[i] = write_entry(code, library->entries[i].description);
    functions.at[i] = write_function(&emitter, library->entries[i].function);
    size_functions.at[i] = write_function(&emitter, library->entries[i].size_function);
  }
  Term version = string(code, library->compiler_version);
  Term entry_list = array(code, entries);
  Term function_list = array(code, functions);
  Term size_function_list = array(code, size_functions);
  Term tables = write_tables(code, &backend->tables);
  Term ptx = write_ptx(code, backend);
  Term settings = string(code, library->settings);
  Terms members =
      TERMS(code_i32(code, HEDDLE_ABI_VERSION), version,
            code_i32(code, backend->target.architecture), code_i32(code, (int64_t)entries.count),
            entry_list, function_list, size_function_list, tables, ptx, settings);
  define(code, library->symbol, structure(code, members), LLVMExternalLinkage);
  unit_verify(unit);
  job->file = unit_emit_bytes(unit, job->arena);
}

Bytes backend_library(Backend *backend, Arena *arena, const Library *library) {
  LibraryJob job = {.backend = backend, .arena = arena, .library = library};
  unit_run(backend->module->trap, (Machine){0}, compile_library, &job);
  return job.file;
}
