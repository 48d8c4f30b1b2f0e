// What libheddle adds to a program: its IR, and the code that is compiled from it.
#ifndef HEDDLE_API_PROGRAM_H
#define HEDDLE_API_PROGRAM_H

#include "api/context.h"
#include "api/jit/jit.h"
#include "passes/pipeline.h"

typedef struct Compilation {
  // As written, unless single passes have been run.
  Module module;
  bool lacks_ir; // It was loaded from a file that holds only code, so the module is empty.
  // A pass that fails leaves the module half rewritten. This names it.
  const char *unfinished_pass;
  // Taken at the start, because the kernel level no longer knows an entry's types.
  VECTOR(heddle_entry) entries;

  // The context's, from when the program is first lowered or called.
  bool has_settings;
  Settings settings;
  bool has_launch_tuning;

  // These two are a loaded program's. Its calls use the code for as long as `code` is the same.
  CodeCache *saved_code;
  LaunchTunings saved_tunings;

  // Each of the rest is made when it is first needed.
  bool is_lowered;
  bool has_size_functions;
  Module lowered; // The generic code, at the kernel level.
  const heddle_rt_tables *tables;
  CodeCache *code;
  unsigned code_architecture; // It may have been chosen before a device was opened.
  CodeEntry **code_entries;   // For each entry.
  CodeCache *size_code;

  Arena emitted;
} Compilation;

// program.c

// A Request that makes a program. Functions that need more put this first in a struct.
typedef struct {
  Request request;
  heddle_program **result;
  heddle_program *program;
  void (*fill)(void *request);
} NewProgramRequest;

// Calls fill(request) with an empty request->program, which *result gets unless there is an error.
heddle_status program_create(heddle_context *context, NewProgramRequest *request,
                             heddle_program **result, void (*fill)(void *request));
// Verifies the module that has been put in a program, and describes its entries.
void program_accept_module(heddle_program *program, Arena *scratch);

// Raises STATUS_REJECTED unless the program has IR, and no pass has failed on that.
Compilation *program_compilation(heddle_program *program);
const Settings *program_settings(heddle_program *program);
void program_run_passes(heddle_program *program, Pipeline pipeline);
Module *program_lower(ProgramRequest *request);
// The same module, with a function for the sizes of each entry's results; see api/sizes.h. It
// serves any arguments, so this raises STATUS_REJECTED if the program has been specialised.
Module *program_lower_with_sizes(ProgramRequest *request);
// What emitted and saved code is for.
Target program_target(heddle_program *program);

// saved.c

// Follows an error that has been caught, and that says why the saved code cannot be used. A program
// that has its source gets that as a warning, and is compiled like any other. For the rest the
// error is raised again.
void program_give_up_saved_code(heddle_program *program);

// provider.c

const Provider *compiler_provider(void);
// For the open device, or else for program_target.
CodeCache *program_code(heddle_program *program);

// manifest.c and header.c

const char *program_manifest(ProgramRequest *request, Arena *arena);
// `name` starts every name in it.
const char *program_header(heddle_program *program, Arena *arena, const char *name);

#endif
