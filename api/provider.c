// How the runtime gets the code of a program that the compiler has made or loaded.
#include "api/program.h"

#include "api/reference.h"
#include "api/sizes.h"
#include "api/tuning.h"

#include <stdlib.h>

static Target device_target(heddle_program *program) {
  Target target = program_target(program);
  if (program->context->runtime) {
    target.architecture = program->context->architecture;
  }
  return target;
}

CodeCache *program_code(heddle_program *program) {
  heddle_context *context = program->context;
  if (!program->compilation || !program->compilation->code) {
    Compilation *compilation = program_compilation(program);
    const Settings *settings = program_settings(program);
    Target target = device_target(program);
    compilation->code = code_cache_new(&context->trap, &compilation->module, settings, target,
                                       compiler_of(context)->policy);
    compilation->code_architecture = target.architecture;
  }
  return program->compilation->code;
}

// For the steps that need scratch memory, within a call that has none to lend.
static void serve_within(heddle_program *program, void (*body)(void *request)) {
  ProgramRequest request;
  if (program_serve(program, &request, body) != HEDDLE_OK) {
    trap_raise_again(&program->context->trap);
  }
}

static void find_tables(void *data) {
  ProgramRequest *request = data;
  Backend *backend = backend_new(program_lower(request), program_target(request->program));
  request->program->compilation->tables = backend_tables(backend);
}

static void start_calls(void *request) {
  tuning_start_calls(request);
}

// The context's values come first, so that heddle_program_tune overrides them.
static void take_launch_tuning(heddle_program *program) {
  Compilation *compilation = program->compilation;
  compilation->has_launch_tuning = true; // Taking them asks for the names, which comes back here.
  ProgramRequest request;
  if (program_serve(program, &request, start_calls) != HEDDLE_OK) {
    compilation->has_launch_tuning = false;
    trap_raise_again(&program->context->trap);
  }
}

static Names tuning_names(heddle_program *program) {
  Compilation *compilation = program->compilation;
  if (!compilation->tables) {
    serve_within(program, find_tables);
    INVARIANT(&program->context->trap, compilation->tables);
  }
  if (!compilation->has_launch_tuning) {
    take_launch_tuning(program);
  }
  const heddle_rt_tables *tables = compilation->tables;
  return (Names){(const char **)tables->tuning_names, tables->tuning_count, 0};
}

static void require_architecture(void *data) {
  heddle_program *program = data;
  context_require_architecture(program->context, program->compilation->code_architecture);
}

static void prepare_for_calls(heddle_program *program) {
  Compilation *compilation = program->compilation;
  Arena *arena = &compilation->module.arena;
  if (!compilation->saved_code || compilation->code != compilation->saved_code) {
    require_architecture(program);
  } else if (trap_run(arena->trap, require_architecture, program) != STATUS_OK) {
    program_give_up_saved_code(program);
  }
  if (!compilation->has_launch_tuning) {
    take_launch_tuning(program);
  }
  CodeCache *cache = program_code(program);
  CodeEntry **entries = ARENA_ARRAY(arena, CodeEntry *, program->entry_count);
  for (size_t i = 0; i < program->entry_count; i++) {
    entries[i] = code_cache_entry(cache, program->entries[i].name);
    INVARIANT(arena->trap, entries[i]);
  }
  compilation->code_entries = entries;
}

static RuntimeCode select_entry(heddle_program *program, size_t entry, const uint64_t *arguments) {
  Compilation *compilation = program->compilation;
  if (!compilation->code_entries) {
    prepare_for_calls(program);
  }
  Trap *trap = &program->context->trap;
  return code_for_call(compilation->code_entries[entry], trap, arguments)->runtime;
}

static void make_size_code(void *data) {
  ProgramRequest *request = data;
  heddle_program *program = request->program;
  const Module *module = program_lower_with_sizes(request);
  Compilation *compilation = program->compilation;
  compilation->size_code = code_cache_new(&program->context->trap, module, &compilation->settings,
                                          device_target(program), (CodePolicy){0});
}

static RuntimeCode select_sizes(heddle_program *program, size_t entry) {
  Compilation *compilation = program->compilation;
  Trap *trap = &program->context->trap;
  if (!compilation->saved_code && !compilation->size_code) {
    serve_within(program, make_size_code);
  }
  char name[SIZE_FUNCTION_NAME_BYTES];
  name_size_function(name, entry);
  CodeEntry *function = code_cache_entry(
      compilation->saved_code ? compilation->saved_code : compilation->size_code, name);
  INVARIANT(trap, function);
  return code_generic(function, trap)->runtime;
}

static void interpret_entry(heddle_program *program, Arena *arena, size_t position,
                            const heddle_value *arguments, heddle_value *results) {
  const heddle_entry *entry = &program->entries[position];
  const Function *function =
      module_find_function(&program_compilation(program)->module, entry->name);
  if (function->level == LEVEL_KERNEL) {
    trap_raise(arena->trap, STATUS_REJECTED, NOWHERE,
               "the interpreter cannot run '%s', which is at the kernel level", function->name);
  }
  HostValue *inputs = ARENA_ARRAY(arena, HostValue, entry->parameter_count);
  for (size_t i = 0; i < entry->parameter_count; i++) {
    const heddle_value *value = &arguments[i];
    inputs[i] = (HostValue){(Scalar)value->scalar, value->rank, (int64_t *)value->sizes,
                            (void *)value->data};
  }
  HostValue *outputs = ARENA_ARRAY(arena, HostValue, entry->result_count);
  reference_run(arena, function, inputs, outputs);
  for (size_t i = 0; i < entry->result_count; i++) {
    results[i] = (heddle_value){.scalar = (heddle_scalar)outputs[i].scalar,
                                .rank = outputs[i].rank,
                                .sizes = outputs[i].sizes,
                                .data = outputs[i].data};
  }
}

static void free_compilation(heddle_program *program) {
  Compilation *compilation = program->compilation;
  if (!compilation) {
    return;
  }
  if (compilation->code != compilation->saved_code) {
    code_cache_free(compilation->code);
  }
  code_cache_free(compilation->saved_code);
  code_cache_free(compilation->size_code);
  arena_free(&compilation->emitted);
  module_free(&compilation->lowered);
  module_free(&compilation->module);
  free(compilation);
}

const Provider *compiler_provider(void) {
  static const Provider PROVIDER = {select_entry, select_sizes, tuning_names, interpret_entry,
                                    free_compilation};
  return &PROVIDER;
}
