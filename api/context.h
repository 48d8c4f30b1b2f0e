// What libheddle adds to a context: the options and tuning values that programs are compiled with.
#ifndef HEDDLE_API_CONTEXT_H
#define HEDDLE_API_CONTEXT_H

#include "api/jit/policy.h"
#include "heddle/inspect.h"
#include "passes/common/pass.h"
#include "runtime/handles.h"

typedef struct {
  const char *name;
  int64_t value;
  Location location; // In a tuning file or a saved program, or nowhere.
} LaunchTuning;

typedef VECTOR(LaunchTuning) LaunchTunings;

typedef struct Compiler {
  Arena arena;
  Settings settings;
  CodePolicy policy;
  LaunchTunings tunings;
  unsigned architecture;
  const char *math_library; // Null until it is set or first needed.
} Compiler;

// Makes it on first use, which may raise an error.
Compiler *compiler_of(heddle_context *context);

#endif
