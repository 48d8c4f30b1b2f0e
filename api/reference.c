// The interpreter does each op in the type that it is written with. The widen-sums pass defines
// what else a sum of 16-bit floats means, so a program that may have one runs as a widened copy.
#include "api/reference.h"

#include "ir/copy.h"
#include "ir/walk.h"
#include "passes/pipeline.h"

typedef struct {
  Arena *arena;
  const Function *entry;
  const HostValue *arguments;
  HostValue *results;
  Module copy;
} WidenedRun;

static bool combines_halves(Op *op, void *visited) {
  const Region *combine = op_operator(op);
  for (size_t i = 0; combine && i < combine->yields.count; i++) {
    if (scalar_is_half(combine->yields.at[i]->type.scalar)) {
      return true;
    }
  }
  return op->callee && set_add(visited, op->callee) &&
         walk_region(op->callee->body, combines_halves, visited);
}

static void run_widened(void *data) {
  WidenedRun *run = data;
  Arena *arena = &run->copy.arena;
  module_copy(&run->copy, run->entry->module, run->entry, arena);
  pipeline_run(&run->copy, pipeline_before(arena, "contract"), &(Settings){0}, NULL);
  interpret(run->arena, module_find_function(&run->copy, run->entry->name), run->arguments,
            run->results);
}

void reference_run(Arena *arena, const Function *entry, const HostValue *arguments,
                   HostValue *results) {
  if (entry->level != LEVEL_SOURCE ||
      !walk_region(entry->body, combines_halves, &(Map){.arena = arena})) {
    interpret(arena, entry, arguments, results);
    return;
  }
  Trap *trap = arena->trap;
  WidenedRun run = {.arena = arena, .entry = entry, .arguments = arguments, .results = results};
  module_init(&run.copy, trap);
  Status status = trap_run(trap, run_widened, &run);
  if (status != STATUS_OK && trap->location.file) {
    trap->location.file = arena_format(arena, "%s", trap->location.file);
  }
  module_free(&run.copy);
  if (status != STATUS_OK) {
    trap_raise_again(trap);
  }
}
