// What is behind a context and a program. The compiler extends both, so libheddle works only with
// the libheddle_rt of its own release; the version of heddle_private_serve's symbol enforces that.
#ifndef HEDDLE_RUNTIME_HANDLES_H
#define HEDDLE_RUNTIME_HANDLES_H

#include "heddle/runtime.h"
#include "runtime/runtime.h"
#include "support/spelling.h"
#include "support/tuning_names.h"
#include "support/vector.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>

struct heddle_context {
  Trap trap;
  // The error's location points here, since the module that it came from may be gone.
  char error_file[PATH_MAX];
  size_t references; // The caller's, and one for each program and builder.

  heddle_allocator allocator;
  const char *simulator; // Null for the usual one.
  bool interprets;
  Runtime *runtime;
  unsigned architecture; // Of the runtime's device.

  // Room for the running call's bookkeeping, which is kept so that calls need not allocate it.
  void *frame;
  size_t frame_bytes;

  struct Compiler *compiler;
  void (*free_compiler)(struct Compiler *compiler);
};

typedef VECTOR(const char *) Names;

// Where a program's code comes from: a linked object file, or the compiler. Each may raise an
// error.
typedef struct {
  // The code for these argument words.
  RuntimeCode (*select)(heddle_program *program, size_t entry, const uint64_t *arguments);
  // The code that gives the sizes of the entry's results.
  RuntimeCode (*select_sizes)(heddle_program *program, size_t entry);
  Names (*tuning_names)(heddle_program *program);
  // Null if there is no IR. The values are dense, and in host memory.
  void (*interpret)(heddle_program *program, Arena *arena, size_t entry,
                    const heddle_value *arguments, heddle_value *results);
  // Null if there is nothing to free.
  void (*free)(heddle_program *program);
} Provider;

struct heddle_program {
  heddle_context *context;
  const Provider *provider;
  const heddle_entry *entries;
  size_t entry_count;
  Residence residence;
  const char *settings; // As NAME=VALUE words. It may be null until tuning_names has been called.
  Arena arena;
  VECTOR(heddle_warning) warnings;

  const heddle_library *library;
  void *library_kernels;
  struct Compilation *compilation;
};

// What one call of the interface works with. Functions that need more put this first in a struct.
typedef struct {
  heddle_context *context;
  Arena scratch;
} Request;

// The same for a call about a program.
typedef struct {
  Request request;
  heddle_program *program;
} ProgramRequest;

heddle_status heddle_private_serve(heddle_context *context, Request *request,
                                   void (*body)(void *request));

// Calls body(request), frees the scratch arena, and turns a raised error into a status.
static inline heddle_status context_serve(heddle_context *context, Request *request,
                                          void (*body)(void *request)) {
  return heddle_private_serve(context, request, body);
}

static inline heddle_status program_serve(heddle_program *program, ProgramRequest *request,
                                          void (*body)(void *request)) {
  request->program = program;
  return context_serve(program ? program->context : NULL, &request->request, body);
}

// Raises STATUS_REJECTED if a pointer from the caller is null.
#define REQUIRE_POINTER(context, pointer)                                                          \
  ((pointer) ? (void)0                                                                             \
             : trap_raise(&(context)->trap, STATUS_REJECTED, NOWHERE, "%s is null", #pointer))

static inline heddle_location public_location(Location location) {
  return (heddle_location){location.file, location.line, location.column};
}

static inline heddle_program *program_new(heddle_context *context, const Provider *provider) {
  heddle_program *program = trap_allocate(&context->trap, sizeof *program);
  program->context = context;
  program->provider = provider;
  program->arena.trap = &context->trap;
  context->references++;
  return program;
}

// Adds a warning, unless the program has that one already.
PRINTF_LIKE(3)
static inline void program_warn(heddle_program *program, Location location, const char *format,
                                ...) {
  char message[TRAP_MESSAGE_BYTES];
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(message, sizeof message, format, arguments);
  va_end(arguments);
  for (size_t i = 0; i < program->warnings.count; i++) {
    if (strcmp(program->warnings.at[i].message, message) == 0) {
      return;
    }
  }
  Arena *arena = &program->arena;
  location.file = location.file ? arena_format(arena, "%s", location.file) : NULL;
  heddle_warning warning = {public_location(location), arena_format(arena, "%s", message)};
  VECTOR_PUSH(arena, &program->warnings, warning);
}

// For a tuning value that is not among the program's names. If it comes from a file, and some
// release has had its name, this warns and returns true. Any other is the caller's error.
static inline bool program_passes_over(ProgramRequest *request, const char *name, Location location,
                                       Names known) {
  if (!location.file || tuning_name_kind(name) == TUNING_NAME_UNKNOWN) {
    return false;
  }
  program_warn(request->program, location,
               "the program has no tuning value '%s', so it is passed over%s", name,
               spelling_hint(&request->request.scratch, name, known.at, known.count));
  return true;
}

// PTX runs on the architecture that it was compiled for, and on later ones.
static inline void context_require_architecture(heddle_context *context, unsigned architecture) {
  if (context->architecture < architecture) {
    trap_raise(&context->trap, STATUS_ENVIRONMENT, NOWHERE,
               "the program was compiled for sm_%u, and the device is an sm_%u", architecture,
               context->architecture);
  }
}

// The rest is libheddle_rt's own.

// Raises STATUS_REJECTED unless a GPU or the simulator is open.
Runtime *context_runtime(heddle_context *context);
// Raises STATUS_REJECTED unless the program has such an entry, and it can be called.
const heddle_entry *program_find_entry(ProgramRequest *request, const char *name);

#endif
