// Programs: making them, and lowering them.
#include "api/program.h"

#include "api/locate.h"
#include "api/sizes.h"
#include "api/tuning.h"
#include "frontend/parse.h"
#include "ir/copy.h"
#include "ir/limits.h"
#include "ir/verify.h"

static void create(void *data) {
  NewProgramRequest *request = data;
  heddle_context *context = request->request.context;
  heddle_program **program = request->result;
  REQUIRE_POINTER(context, program);
  request->program = program_new(context, compiler_provider());
  Compilation *compilation = trap_allocate(&context->trap, sizeof *compilation);
  module_init(&compilation->module, &context->trap);
  module_init(&compilation->lowered, &context->trap);
  compilation->emitted.trap = &context->trap;
  request->program->compilation = compilation;
  request->fill(request);
}

heddle_status program_create(heddle_context *context, NewProgramRequest *request,
                             heddle_program **result, void (*fill)(void *request)) {
  request->result = result;
  request->program = NULL;
  request->fill = fill;
  heddle_status status = context_serve(context, &request->request, create);
  if (status != HEDDLE_OK) {
    heddle_program_free(request->program);
  }
  if (result) {
    *result = status == HEDDLE_OK ? request->program : NULL;
  }
  return status;
}

static const heddle_binder *describe_binders(Arena *arena, Values values, bool has_names) {
  heddle_binder *binders = ARENA_ARRAY(arena, heddle_binder, values.count);
  for (size_t i = 0; i < values.count; i++) {
    const Value *value = values.at[i];
    const char *declaration = type_describe(arena, value->type);
    if (has_names && value->name) {
      declaration = arena_format(arena, "%s: %s", value->name, declaration);
    }
    binders[i] = (heddle_binder){declaration, (heddle_scalar)value->type.scalar, value_rank(value)};
  }
  return binders;
}

static heddle_entry describe_entry(Arena *arena, const Function *function) {
  Values parameters = function->body->parameters;
  return (heddle_entry){
      .name = function->name,
      .parameter_count = parameters.count,
      .parameters = describe_binders(arena, parameters, true),
      .result_count = function->results.count,
      .results = describe_binders(arena, function->results, false),
  };
}

void program_accept_module(heddle_program *program, Arena *scratch) {
  Compilation *compilation = program->compilation;
  Module *module = &compilation->module;
  verify_module(module, scratch, STATUS_REJECTED);
  check_limits(module, scratch);
  for (size_t i = 0; i < module->functions.count; i++) {
    const Function *function = module->functions.at[i];
    if (function->is_entry) {
      VECTOR_PUSH(&module->arena, &compilation->entries, describe_entry(&module->arena, function));
    }
  }
  program->entries = compilation->entries.at;
  program->entry_count = compilation->entries.count;
}

typedef struct {
  NewProgramRequest base;
  heddle_format format;
  const char *file;
  const char *text;
  size_t length;
} ParseRequest;

static void parse(void *data) {
  ParseRequest *source = data;
  heddle_context *context = source->base.request.context;
  Arena *scratch = &source->base.request.scratch;
  const char *file = source->file;
  const char *text = source->text;
  REQUIRE_POINTER(context, file);
  REQUIRE_POINTER(context, text);
  Module *module = &source->base.program->compilation->module;
  if (source->format == HEDDLE_FORMAT_FUTHARK) {
    parse_futhark(module, scratch, file, text, source->length);
  } else if (source->format == HEDDLE_FORMAT_HED) {
    parse_hed(module, scratch, file, text, source->length);
  } else {
    trap_raise(&context->trap, STATUS_REJECTED, NOWHERE, "unknown format %d", (int)source->format);
  }
  program_accept_module(source->base.program, scratch);
}

heddle_status heddle_program_parse(heddle_context *context, heddle_format format, const char *file,
                                   const char *text, size_t length, heddle_program **program) {
  ParseRequest source = {.format = format, .file = file, .text = text, .length = length};
  return program_create(context, &source.base, program, parse);
}

Compilation *program_compilation(heddle_program *program) {
  Trap *trap = &program->context->trap;
  Compilation *compilation = program->compilation;
  if (!compilation || compilation->lacks_ir) {
    trap_raise(trap, STATUS_REJECTED, NOWHERE, "the program is compiled code, and has no IR");
  }
  if (compilation->unfinished_pass) {
    trap_raise(trap, STATUS_REJECTED, NOWHERE,
               "the program cannot be used, because the pass '%s' failed on it",
               compilation->unfinished_pass);
  }
  return compilation;
}

const Settings *program_settings(heddle_program *program) {
  Compilation *compilation = program_compilation(program);
  if (!compilation->has_settings) {
    compilation->settings = compiler_of(program->context)->settings;
    program->settings = settings_describe(&compilation->module.arena, &compilation->settings);
    compilation->has_settings = true;
  }
  return &compilation->settings;
}

Target program_target(heddle_program *program) {
  heddle_context *context = program->context;
  return (Target){compiler_of(context)->architecture, locate_math_library(context)};
}

static void note_start(const PassInfo *pass, void *data) {
  Compilation *compilation = data;
  compilation->unfinished_pass = pass->name;
}

static void note_end(const PassInfo *pass, void *data) {
  (void)pass;
  Compilation *compilation = data;
  compilation->unfinished_pass = NULL;
}

void program_run_passes(heddle_program *program, Pipeline pipeline) {
  Compilation *compilation = program_compilation(program);
  if (compilation->has_settings) {
    trap_raise(&program->context->trap, STATUS_REJECTED, NOWHERE,
               "no pass can run on a program that has been lowered");
  }
  PipelineHooks hooks = {note_start, note_end, compilation};
  pipeline_run(&compilation->module, pipeline, &compiler_of(program->context)->settings, &hooks);
}

static bool has_variant(const Module *module) {
  for (size_t i = 0; i < module->functions.count; i++) {
    if (module->functions.at[i]->specialization) {
      return true;
    }
  }
  return false;
}

Module *program_lower(ProgramRequest *request) {
  Compilation *compilation = program_compilation(request->program);
  Arena *scratch = &request->request.scratch;
  Module *module = &compilation->lowered;
  if (compilation->is_lowered) {
    return module;
  }
  module_free(module); // An earlier attempt may have failed.
  module_copy(module, &compilation->module, NULL, scratch);
  pipeline_lower(module, program_settings(request->program), scratch);
  // A variant may lack some of the generic code's tuning values.
  if (!has_variant(module)) {
    tuning_check_names(request, module);
  }
  tuning_set_defaults(request, module);
  compilation->is_lowered = true;
  return module;
}

Module *program_lower_with_sizes(ProgramRequest *request) {
  heddle_program *program = request->program;
  if (has_variant(&program_compilation(program)->module)) {
    trap_raise(&program->context->trap, STATUS_REJECTED, NOWHERE,
               "the program has been specialised, so its code is not right for all arguments");
  }
  Module *module = program_lower(request);
  if (!program->compilation->has_size_functions) {
    add_size_functions(module, &request->request.scratch, program->entries, program->entry_count);
    program->compilation->has_size_functions = true;
  }
  return module;
}

static void lower(void *request) {
  program_lower(request);
}

heddle_status heddle_program_lower(heddle_program *program) {
  ProgramRequest request;
  return program_serve(program, &request, lower);
}
