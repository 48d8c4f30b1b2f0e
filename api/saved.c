// Saving and loading. A saved program holds its generic code, and the source level that the code
// came from. Loaded, it is like a program that was parsed, except that calls run the saved code for
// as long as that can be used.
#include "api/program.h"

#include "api/saved_file.h"
#include "api/tuning.h"
#include "frontend/parse.h"
#include "ir/copy.h"
#include "ir/print.h"
#include "ir/walk.h"

#include <string.h>

static const char FILE_NAME[] = "<saved program>";

typedef struct {
  ProgramRequest base;
  const void **saved;
  size_t *bytes;
  Module located; // A copy of the source, to print.
} SaveRequest;

static Binary compile_everything(ProgramRequest *request) {
  Arena *scratch = &request->request.scratch;
  Target target = program_target(request->program);
  Backend *backend = backend_new(program_lower_with_sizes(request), target);
  Binary binary = {.architecture = target.architecture, .tables = *backend_tables(backend)};
  binary.host = backend_host_object(backend, scratch);
  binary.ptx = ARENA_ARRAY(scratch, const char *, binary.tables.kernel_count);
  for (uint32_t i = 0; i < binary.tables.kernel_count; i++) {
    binary.ptx[i] = backend_device_code(backend, scratch, (int)i, OUTPUT_PTX);
  }
  return binary;
}

static bool mark_located(Op *op, void *state) {
  (void)state;
  op->attributes.flags |= FLAG_LOCATED;
  return false;
}

// Every op is printed with its place, which errors and the names of tuning values are made from.
// The lower levels are no stable format, so a program that has one is saved with no source.
static const char *print_source(SaveRequest *request) {
  Arena *scratch = &request->base.request.scratch;
  Module *module = &request->located;
  module_copy(module, &request->base.program->compilation->module, NULL, scratch);
  for (size_t i = 0; i < module->functions.count; i++) {
    Function *function = module->functions.at[i];
    if (function->level != LEVEL_SOURCE) {
      return "";
    }
    function->attributes.flags |= FLAG_LOCATED;
    walk_region(function->body, mark_located, NULL);
  }
  Text text = {.arena = scratch};
  print_module(&text, module);
  return text_string(&text);
}

static void save(void *data) {
  SaveRequest *request = data;
  heddle_program *program = request->base.program;
  Arena *scratch = &request->base.request.scratch;
  const void **saved = request->saved;
  size_t *bytes = request->bytes;
  REQUIRE_POINTER(program->context, saved);
  REQUIRE_POINTER(program->context, bytes);
  Binary binary = compile_everything(&request->base);
  SavedProgram contents = {.settings = program->settings,
                           .entries = program->entries,
                           .entry_count = program->entry_count};
  contents.launch_values = tuning_describe_launch_values(&request->base, &binary.tables);
  contents.source = print_source(request);
  contents.code = binary_encode(scratch, &binary);
  arena_free(&program->compilation->emitted);
  Bytes encoded = saved_file_encode(&program->compilation->emitted, &contents);
  *saved = encoded.at;
  *bytes = encoded.count;
}

heddle_status heddle_program_save(heddle_program *program, const void **saved, size_t *bytes) {
  SaveRequest request = {.saved = saved, .bytes = bytes};
  module_init(&request.located, program ? &program->context->trap : NULL);
  heddle_status status = program_serve(program, &request.base, save);
  module_free(&request.located);
  return status;
}

typedef struct {
  NewProgramRequest base;
  Bytes file;
  SavedProgram saved;
  const char *wanted_settings;
} LoadRequest;

static bool has_word(Arena *scratch, const char *words, const char *word) {
  const char *spaced = arena_format(scratch, " %s ", words);
  return strstr(spaced, arena_format(scratch, " %s ", word)) != NULL;
}

// Those of the words that are not among the others.
static const char *words_without(Arena *scratch, const char *words, const char *others) {
  Text rest = {.arena = scratch};
  char *unread = arena_format(scratch, "%s", words);
  for (const char *word; (word = strsep(&unread, " "));) {
    if (*word && !has_word(scratch, others, word)) {
      text_format(&rest, "%s%s", rest.length > 0 ? " " : "", word);
    }
  }
  return text_string(&rest);
}

// The settings that the context leaves at their defaults ask for nothing.
static const char *find_wanted_settings(Request *request, const char *saved) {
  Arena *scratch = &request->scratch;
  const char *defaults = settings_describe(scratch, &(Settings){0});
  const char *own = settings_describe(scratch, &compiler_of(request->context)->settings);
  return words_without(scratch, words_without(scratch, own, defaults), saved);
}

static void restore_source(LoadRequest *request) {
  Request *base = &request->base.request;
  heddle_program *program = request->base.program;
  Compilation *compilation = program->compilation;
  Module *module = &compilation->module;
  const SavedProgram *saved = &request->saved;
  parse_hed(module, &base->scratch, FILE_NAME, saved->source, strlen(saved->source));
  program_accept_module(program, &base->scratch);
  TuningTarget target = {&module->arena, &compilation->settings, &compilation->saved_tunings};
  const char *words = arena_format(&base->scratch, "%s %s %s", saved->settings,
                                   saved->launch_values, request->wanted_settings);
  tuning_restore(base, target, words, (Location){.file = FILE_NAME});
  compilation->has_settings = true;
  program->settings = settings_describe(&module->arena, &compilation->settings);
}

static void link_code(void *data) {
  static const heddle_rt_tables NO_TABLES = {0};
  LoadRequest *request = data;
  Trap *trap = &request->base.request.context->trap;
  Compilation *compilation = request->base.program->compilation;
  if (*request->wanted_settings) {
    trap_raise(trap, STATUS_REJECTED, NOWHERE,
               "the context asks for %s, but the program was compiled with %s",
               request->wanted_settings, request->saved.settings);
  }
  Binary binary = binary_decode(&request->base.request.scratch, request->saved.code);
  compilation->saved_code = code_cache_decode(trap, request->saved.code);
  compilation->code = compilation->saved_code;
  compilation->code_architecture = binary.architecture;
  compilation->tables = &NO_TABLES;
  if (binary.host.entry_count > 0) {
    CodeEntry *any = code_cache_entry(compilation->code, binary.host.entries[0].name);
    compilation->tables = code_generic(any, trap)->runtime.tables;
  }
}

void program_give_up_saved_code(heddle_program *program) {
  Compilation *compilation = program->compilation;
  Trap *trap = &program->context->trap;
  if (compilation->lacks_ir) {
    trap_raise_again(trap);
  }
  compilation->code = NULL;
  compilation->code_architecture = 0;
  compilation->tables = NULL;
  program_warn(program, NOWHERE, "the saved program is compiled again from its source: %s",
               trap->message);
  trap->message[0] = '\0';
}

static void load(void *data) {
  LoadRequest *request = data;
  Request *base = &request->base.request;
  heddle_program *program = request->base.program;
  Compilation *compilation = program->compilation;
  const void *saved = request->file.at;
  REQUIRE_POINTER(base->context, saved);
  request->saved = saved_file_decode(&compilation->module.arena, &base->scratch, request->file);
  request->wanted_settings = find_wanted_settings(base, request->saved.settings);
  program->settings = request->saved.settings;
  compilation->lacks_ir = !*request->saved.source;
  if (!compilation->lacks_ir) {
    restore_source(request);
  }
  // The printer names every size, so these may read differently from the source's own.
  program->entries = request->saved.entries;
  program->entry_count = request->saved.entry_count;
  Status status = trap_run(&base->context->trap, link_code, request);
  if (status == STATUS_ENVIRONMENT) {
    trap_raise_again(&base->context->trap); // Running out of memory says nothing about the code.
  }
  if (status != STATUS_OK) {
    program_give_up_saved_code(program);
  }
}

heddle_status heddle_program_load(heddle_context *context, const void *saved, size_t bytes,
                                  heddle_program **program) {
  LoadRequest request = {.file = {saved, bytes}};
  return program_create(context, &request.base, program, load);
}
