#include "passes/pipeline.h"

#include "ir/verify.h"
#include "ir/walk.h"
#include "passes/passes.h"

#include <string.h>

enum {
  SOURCE = 1 << LEVEL_SOURCE,
  SEGOP = 1 << LEVEL_SEGOP,
  KERNEL = 1 << LEVEL_KERNEL
};

static const PassInfo PASSES[] = {
    {"inline", pass_inline, SOURCE, true, "replace calls by the code that they call"},
    {"widen-sums", pass_widen_sums, SOURCE, false, "keep sums of f16 and bf16 in f32"},
    {"contract", pass_contract, SOURCE, false, "decide which products become part of an fma"},
    {"place-math", pass_place_math, SOURCE, false, "give each math function to host or device"},
    {"concretize", pass_concretize, SOURCE, false, "specialise an entry for its arguments' key"},
    {"desugar", pass_desugar, SOURCE, false, "rewrite the source level as the segop level"},
    {"simplify", pass_simplify, SEGOP | KERNEL, false, "fold, share, hoist and remove dead code"},
    {"avoid-copies", pass_avoid_copies, SEGOP, false, "delay updates, and drop needless copies"},
    {"fuse", pass_fuse, SEGOP, false, "merge producers, consumers and siblings"},
    {"uncover", pass_uncover, SEGOP, false, "bring products out of flat indices and branches"},
    {"join", pass_join, SEGOP, false, "give reductions over several axes one form"},
    {"interchange", pass_interchange, SEGOP, false,
     "turn an operator that maps into a map of operators"},
    {"loop-teams", pass_loop_teams, SEGOP, false, "let one block run a loop of small steps"},
    {"expand-operators", pass_expand_operators, SEGOP, false,
     "give the other operators on arrays an algorithm"},
    {"fuse-columns", pass_fuse_columns, SEGOP, false,
     "reduce columns in the pass that goes along the rows"},
    {"extract", pass_extract, SEGOP, false, "distribute nests into flat kernels"},
    {"expand-sorts", pass_expand_sorts, SEGOP, false, "give each sort and topk an algorithm"},
    {"tile", pass_tile, SEGOP, false, "let a block's threads share what their loops read"},
    {"layout", pass_layout, SEGOP, false, "order axes and storage so that accesses coalesce"},
    {"defer", pass_defer, SEGOP, false, "keep on the device the scalars that only kernels use"},
    {"compact", pass_compact, SEGOP, false, "run filters in one pass"},
    {"stage", pass_stage, SEGOP, false, "copy rows that a team reads often to shared memory"},
    {"schedule", pass_schedule, SEGOP, false, "choose among versions by their estimated costs"},
    {"flatten", pass_flatten, SEGOP, false, "spread irregular nests evenly over threads"},
    {"sequentialize", pass_sequentialize, SEGOP, false, "turn segops inside kernels into loops"},
    {"order", pass_order, SEGOP, false, "with --deterministic, fix the order of contributions"},
    {"share-launches", pass_share_launches, SEGOP, false, "launch independent maps as one grid"},
    {"place-copies", pass_place_copies, SEGOP, false, "copy what cannot be updated in place"},
    {"write-through", pass_write_through, SEGOP, false,
     "write results straight into their windows"},
    {"expand-filters", pass_expand_filters, SEGOP, false,
     "turn the filters that cannot run in one pass into scans"},
    {"lower", pass_lower, SEGOP, true, "plan memory, and write host code and kernels"},
};

static const char *const DEFAULT_PIPELINE[] = {
    "inline",
    // How each float is rounded is settled before any code is specialised or duplicated.
    "widen-sums",
    "contract",
    "place-math",
    // From the source level to the segop level.
    "concretize",
    "desugar",
    // Nests are fused whole, before they are taken apart.
    "simplify",
    "avoid-copies",
    "fuse",
    "uncover",
    "simplify",
    "join",
    // From nests to flat kernels.
    "interchange",
    "loop-teams",
    "expand-operators",
    "fuse-columns",
    "extract",
    "expand-sorts",
    "simplify",
    "fuse",
    "tile",
    "layout",
    "simplify",
    // These choose exact shapes, which the simplifier would disturb.
    "defer",
    "compact",
    "stage",
    "schedule",
    "flatten",
    // From the segop level to the kernel level.
    "sequentialize",
    "order",
    "share-launches",
    "place-copies",
    "write-through",
    "expand-filters",
    "lower",
    "simplify",
};

const PassInfo *pass_at(size_t index) {
  return index < COUNT_OF(PASSES) ? &PASSES[index] : NULL;
}

const PassInfo *pass_named(const char *name) {
  for (size_t i = 0; i < COUNT_OF(PASSES); i++) {
    if (strcmp(PASSES[i].name, name) == 0) {
      return &PASSES[i];
    }
  }
  return NULL;
}

const char *pipeline_default_name(size_t index) {
  return index < COUNT_OF(DEFAULT_PIPELINE) ? DEFAULT_PIPELINE[index] : NULL;
}

Pipeline pipeline_default(Arena *arena) {
  Pipeline pipeline = {0};
  for (size_t i = 0; i < COUNT_OF(DEFAULT_PIPELINE); i++) {
    const PassInfo *pass = pass_named(DEFAULT_PIPELINE[i]);
    INVARIANT(arena->trap, pass != NULL);
    VECTOR_PUSH(arena, &pipeline, pass);
  }
  return pipeline;
}

Pipeline pipeline_before(Arena *arena, const char *name) {
  Pipeline pipeline = pipeline_default(arena);
  size_t count = 0;
  while (count < pipeline.count && strcmp(pipeline.at[count]->name, name) != 0) {
    count++;
  }
  pipeline.count = count;
  return pipeline;
}

static bool reach_callee(Op *op, void *reached) {
  if (op->callee && set_add(reached, op->callee)) {
    walk_region(op->callee->body, reach_callee, reached);
  }
  return false;
}

// A module with no entry is a collection of functions, and keeps them all.
static void drop_unreached_functions(Module *module, Arena *scratch) {
  Map reached = {.arena = scratch};
  for (size_t i = 0; i < module->functions.count; i++) {
    Function *function = module->functions.at[i];
    if (function->is_entry && set_add(&reached, function)) {
      walk_region(function->body, reach_callee, &reached);
    }
  }
  if (reached.count == 0) {
    return;
  }
  size_t kept = 0;
  for (size_t i = 0; i < module->functions.count; i++) {
    if (set_has(&reached, module->functions.at[i])) {
      module->functions.at[kept++] = module->functions.at[i];
    }
  }
  module->functions.count = kept;
}

// The search starts where the function was, which is nearly always where it is.
static bool still_has(const Module *module, const Function *function, size_t old_position) {
  size_t count = module->functions.count;
  for (size_t i = 0; i < count; i++) {
    if (module->functions.at[(old_position + i) % count] == function) {
      return true;
    }
  }
  return false;
}

typedef struct {
  const PassInfo *info;
  Pass pass;
  Arena arena; // Lasts for all functions.
} PassRun;

static void run_on_functions(void *data) {
  PassRun *run = data;
  Module *module = run->pass.module;
  size_t count = module->functions.count;
  Function **functions = ARENA_ARRAY(&run->arena, Function *, count);
  for (size_t i = 0; i < count; i++) {
    functions[i] = module->functions.at[i];
  }
  pass_begin_remarks(&run->pass, &run->arena);
  for (size_t i = 0; i < count; i++) {
    if ((run->info->levels & (1U << functions[i]->level)) && still_has(module, functions[i], i)) {
      run->info->run(&run->pass, functions[i]);
      arena_free(run->pass.scratch);
    }
  }
  pass_end_remarks(&run->pass);
  if (run->info->drops_functions) {
    drop_unreached_functions(module, run->pass.scratch);
  }
}

static void run_pass(Module *module, const PassInfo *info, const Settings *settings) {
  Arena scratch = {.trap = module->trap};
  PassRun run = {
      info, {info->name, module, &scratch, .settings = settings}, {.trap = module->trap}};
  Status status = trap_run(module->trap, run_on_functions, &run);
  arena_free(&scratch);
  arena_free(&run.arena);
  if (status != STATUS_OK) {
    trap_raise_again(module->trap);
  }
}

void pipeline_run(Module *module, Pipeline pipeline, const Settings *settings,
                  const PipelineHooks *hooks) {
  for (size_t i = 0; i < pipeline.count; i++) {
    if (hooks && hooks->before) {
      hooks->before(pipeline.at[i], hooks->state);
    }
    run_pass(module, pipeline.at[i], settings);
    if (hooks && hooks->after) {
      hooks->after(pipeline.at[i], hooks->state);
    }
  }
}

static bool is_at_kernel_level(const Module *module) {
  for (size_t i = 0; i < module->functions.count; i++) {
    if (module->functions.at[i]->level != LEVEL_KERNEL) {
      return false;
    }
  }
  return true;
}

void pipeline_lower(Module *module, const Settings *settings, Arena *scratch) {
  if (!is_at_kernel_level(module)) {
    pipeline_run(module, pipeline_default(scratch), settings, NULL);
  }
  INVARIANT(scratch->trap, is_at_kernel_level(module));
  // LLVM may end the process on code that is not valid, so none must reach it.
  verify_module(module, scratch, STATUS_INTERNAL);
}
