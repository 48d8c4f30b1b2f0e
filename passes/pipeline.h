// The table of passes, the order in which they run by default, and the code that runs them.
#ifndef HEDDLE_PASSES_PIPELINE_H
#define HEDDLE_PASSES_PIPELINE_H

#include "passes/common/pass.h"

typedef struct {
  const char *name;
  void (*run)(Pass *pass, Function *function);
  unsigned levels;      // A bit for each Level whose functions it runs on.
  bool drops_functions; // Afterwards, functions that no entry reaches are removed.
  const char *summary;
} PassInfo;

// Each gives null past the last pass, or for an unknown name.
const PassInfo *pass_at(size_t index);
const PassInfo *pass_named(const char *name);

typedef VECTOR(const PassInfo *) Pipeline;

// Takes a module of any level to the kernel level.
Pipeline pipeline_default(Arena *arena);
// Its passes that come before the first use of this one.
Pipeline pipeline_before(Arena *arena, const char *name);
// The name of one of its passes, or null past the last.
const char *pipeline_default_name(size_t index);

// For printing, verifying and timing. Either function may be null.
typedef struct {
  void (*before)(const PassInfo *pass, void *state);
  void (*after)(const PassInfo *pass, void *state);
  void *state;
} PipelineHooks;

// Raises errors on the module's trap. `hooks` may be null.
void pipeline_run(Module *module, Pipeline pipeline, const Settings *settings,
                  const PipelineHooks *hooks);
// Brings a module to the kernel level, unless it is there, and verifies it.
void pipeline_lower(Module *module, const Settings *settings, Arena *scratch);

#endif
