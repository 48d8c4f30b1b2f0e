// Programs as text, and as object files.
#include "api/program.h"

#include "api/sizes.h"
#include "backend/library.h"
#include "ir/print.h"
#include "ir/syntax.h"
#include "support/spelling.h"

#include <string.h>

typedef struct {
  ProgramRequest base;
  heddle_output output;
  const char **text;
  const char *kernel; // Null for all of them.
} EmitRequest;

static bool has_alias(const Function *kernel, const char *name, Arena *scratch) {
  for (size_t i = 0; i < kernel->aliases.count; i++) {
    const char *alias = kernel->aliases.at[i];
    if (strcmp(alias, name) == 0 || strcmp(arena_format(scratch, "kernel_%s", alias), name) == 0) {
      return true;
    }
  }
  return false;
}

// By its name in the IR, or by its symbol in the PTX, which profilers show.
static int find_kernel(EmitRequest *request, Backend *backend) {
  const heddle_rt_tables *tables = backend_tables(backend);
  Arena *scratch = &request->base.request.scratch;
  const char **names = ARENA_ARRAY(scratch, const char *, tables->kernel_count);
  for (uint32_t i = 0; i < tables->kernel_count; i++) {
    names[i] = backend_kernel(backend, i)->name;
    if (strcmp(names[i], request->kernel) == 0 ||
        strcmp(tables->kernels[i].name, request->kernel) == 0 ||
        has_alias(backend_kernel(backend, i), request->kernel, scratch)) {
      return (int)i;
    }
  }
  trap_raise(scratch->trap, STATUS_REJECTED, NOWHERE, "unknown kernel '%s'%s", request->kernel,
             spelling_hint(scratch, request->kernel, names, tables->kernel_count));
}

static const char *device_code(EmitRequest *request, Arena *arena, DeviceOutput output) {
  Module *module = program_lower(&request->base);
  Backend *backend = backend_new(module, program_target(request->base.program));
  int kernel = request->kernel ? find_kernel(request, backend) : ALL_KERNELS;
  return backend_device_code(backend, arena, kernel, output);
}

static void emit(void *data) {
  EmitRequest *request = data;
  heddle_program *program = request->base.program;
  const char **text = request->text;
  REQUIRE_POINTER(program->context, text);
  Compilation *compilation = program_compilation(program);
  Arena *arena = &compilation->emitted;
  arena_free(arena);
  Text printed = {.arena = arena};
  switch (request->output) {
  case HEDDLE_OUTPUT_IR:
    print_module(&printed, &compilation->module);
    *text = text_string(&printed);
    return;
  case HEDDLE_OUTPUT_PTX:
    *text = device_code(request, arena, OUTPUT_PTX);
    return;
  case HEDDLE_OUTPUT_LLVM:
    *text = device_code(request, arena, OUTPUT_LLVM);
    return;
  case HEDDLE_OUTPUT_MANIFEST:
    *text = program_manifest(&request->base, arena);
    return;
  }
  trap_raise(arena->trap, STATUS_REJECTED, NOWHERE, "unknown output %d", (int)request->output);
}

heddle_status heddle_program_emit(heddle_program *program, heddle_output output,
                                  const char **text) {
  EmitRequest request = {.output = output, .text = text};
  return program_serve(program, &request.base, emit);
}

static void emit_kernel(void *data) {
  EmitRequest *request = data;
  heddle_context *context = request->base.program->context;
  const char *kernel = request->kernel;
  REQUIRE_POINTER(context, kernel);
  if (request->output != HEDDLE_OUTPUT_PTX && request->output != HEDDLE_OUTPUT_LLVM) {
    trap_raise(&context->trap, STATUS_REJECTED, NOWHERE,
               "one kernel can be emitted only as PTX or LLVM IR");
  }
  emit(request);
}

heddle_status heddle_program_emit_kernel(heddle_program *program, const char *kernel,
                                         heddle_output output, const char **text) {
  EmitRequest request = {.output = output, .text = text, .kernel = kernel};
  return program_serve(program, &request.base, emit_kernel);
}

typedef struct {
  ProgramRequest base;
  const char *name;
  const void **object;
  size_t *object_bytes;
  const char **header;
} LibraryRequest;

static void require_identifier(Trap *trap, const char *name) {
  bool is_valid = *name && !is_digit(*name);
  for (const char *c = name; *c; c++) {
    is_valid &= is_name_character(*c);
  }
  if (!is_valid) {
    trap_raise(trap, STATUS_REJECTED, NOWHERE, "a library's name must be a C identifier, not '%s'",
               name);
  }
}

static LibraryEntry *list_entries(heddle_program *program, Arena *scratch, const Module *module) {
  LibraryEntry *entries = ARENA_ARRAY(scratch, LibraryEntry, program->entry_count);
  for (size_t i = 0; i < program->entry_count; i++) {
    const heddle_entry *entry = NULL;
    if (heddle_program_entry(program, program->entries[i].name, &entry) != HEDDLE_OK) {
      trap_raise_again(scratch->trap);
    }
    char sizes[SIZE_FUNCTION_NAME_BYTES];
    name_size_function(sizes, i);
    entries[i] = (LibraryEntry){entry, module_find_function(module, entry->name),
                                module_find_function(module, sizes)};
  }
  return entries;
}

static void emit_library(void *data) {
  LibraryRequest *request = data;
  heddle_program *program = request->base.program;
  heddle_context *context = program->context;
  Arena *scratch = &request->base.request.scratch;
  const char *name = request->name;
  const void **object = request->object;
  size_t *object_bytes = request->object_bytes;
  const char **header = request->header;
  REQUIRE_POINTER(context, name);
  REQUIRE_POINTER(context, object);
  REQUIRE_POINTER(context, object_bytes);
  REQUIRE_POINTER(context, header);
  require_identifier(&context->trap, name);
  Module *module = program_lower_with_sizes(&request->base);
  Arena *arena = &program->compilation->emitted;
  arena_free(arena);
  Library library = {.symbol = arena_format(scratch, "%s_library", name),
                     .compiler_version = heddle_version(),
                     .settings = settings_describe(scratch, program_settings(program)),
                     .entries = list_entries(program, scratch, module),
                     .entry_count = program->entry_count};
  Bytes file = backend_library(backend_new(module, program_target(program)), arena, &library);
  *header = program_header(program, arena, name);
  *object = file.at;
  *object_bytes = file.count;
}

heddle_status heddle_program_emit_library(heddle_program *program, const char *name,
                                          const void **object, size_t *object_bytes,
                                          const char **header) {
  LibraryRequest request = {
      .name = name, .object = object, .object_bytes = object_bytes, .header = header};
  return program_serve(program, &request.base, emit_library);
}
