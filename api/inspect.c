// Looking inside the compiler: single passes, remarks, and where each kernel came from.
#include "api/program.h"

#include "ir/places.h"
#include "ir/verify.h"
#include "ir/walk.h"
#include "support/spelling.h"

#include <string.h>

const char *heddle_pass_name(size_t index) {
  const PassInfo *pass = pass_at(index);
  return pass ? pass->name : NULL;
}

const char *heddle_pass_summary(size_t index) {
  const PassInfo *pass = pass_at(index);
  return pass ? pass->summary : NULL;
}

const char *heddle_pipeline_pass(size_t index) {
  return pipeline_default_name(index);
}

typedef struct {
  ProgramRequest base;
  const char *name;
} PassRequest;

static void run_pass(void *data) {
  PassRequest *request = data;
  Arena *scratch = &request->base.request.scratch;
  const char *name = request->name;
  REQUIRE_POINTER(request->base.program->context, name);
  const PassInfo *pass = pass_named(name);
  if (!pass) {
    VECTOR(const char *) names = {0};
    for (size_t i = 0; pass_at(i); i++) {
      VECTOR_PUSH(scratch, &names, pass_at(i)->name);
    }
    trap_raise(scratch->trap, STATUS_REJECTED, NOWHERE, "unknown pass '%s'%s", name,
               spelling_choices(scratch, name, names.at, names.count));
  }
  program_run_passes(request->base.program, (Pipeline){&pass, 1, 0});
}

heddle_status heddle_program_run_pass(heddle_program *program, const char *name) {
  PassRequest request = {.name = name};
  return program_serve(program, &request.base, run_pass);
}

static void verify(void *data) {
  ProgramRequest *request = data;
  Module *module = &program_compilation(request->program)->module;
  verify_module(module, &request->request.scratch, STATUS_INTERNAL);
}

heddle_status heddle_program_verify(heddle_program *program) {
  ProgramRequest request;
  return program_serve(program, &request, verify);
}

size_t heddle_program_op_count(const heddle_program *program) {
  if (!program || !program->compilation || program->compilation->unfinished_pass) {
    return 0;
  }
  const Module *module = &program->compilation->module;
  size_t count = 0;
  for (size_t i = 0; i < module->functions.count; i++) {
    count += region_op_count(module->functions.at[i]->body);
  }
  return count;
}

static void keep_entry(void *data) {
  PassRequest *request = data;
  heddle_program *program = request->base.program;
  Compilation *compilation = program_compilation(program);
  const heddle_entry *kept = NULL;
  for (size_t i = 0; request->name && i < program->entry_count; i++) {
    kept = strcmp(program->entries[i].name, request->name) == 0 ? &program->entries[i] : kept;
  }
  if (!kept && heddle_program_entry(program, request->name, &kept) != HEDDLE_OK) {
    trap_raise_again(&program->context->trap);
  }
  if (compilation->has_settings) {
    trap_raise(&program->context->trap, STATUS_REJECTED, NOWHERE,
               "no entry can be forgotten once a program has been lowered");
  }
  program->entries = kept;
  program->entry_count = 1;
  for (size_t i = 0; i < compilation->module.functions.count; i++) {
    Function *function = compilation->module.functions.at[i];
    function->is_entry = strcmp(function->name, kept->name) == 0;
  }
}

heddle_status heddle_program_keep_entry(heddle_program *program, const char *name) {
  PassRequest request = {.name = name};
  return program_serve(program, &request.base, keep_entry);
}

// Those of single passes come first, and then those of lowering.
static const Remark *remark_at(const Compilation *compilation, size_t index) {
  size_t earlier = compilation->module.remarks.count;
  if (index < earlier) {
    return &compilation->module.remarks.at[index];
  }
  bool exists = compilation->is_lowered && index - earlier < compilation->lowered.remarks.count;
  return exists ? &compilation->lowered.remarks.at[index - earlier] : NULL;
}

int heddle_program_remark(const heddle_program *program, size_t index, heddle_remark *remark) {
  const Remark *found =
      program && program->compilation && remark ? remark_at(program->compilation, index) : NULL;
  if (!found) {
    return 0;
  }
  *remark = (heddle_remark){found->pass, found->kind == REMARK_MISSED,
                            public_location(found->location), found->message};
  return 1;
}

typedef struct {
  Arena *arena;
  Dictionary seen;
  Map callees;
  VECTOR(heddle_location) lines;
} LineCollector;

static void collect_line(LineCollector *collector, Location location) {
  if (!location.file) {
    return;
  }
  const char *key = arena_format(collector->callees.arena, "%u %s", location.line, location.file);
  if (names_add(&collector->seen, key)) {
    VECTOR_PUSH(collector->arena, &collector->lines, public_location(location));
  }
}

static bool collect_op_line(Op *op, void *state) {
  LineCollector *collector = state;
  collect_line(collector, op->attributes.location);
  if (op->callee && set_add(&collector->callees, op->callee)) {
    walk_region(op->callee->body, collect_op_line, collector);
  }
  return false;
}

typedef struct {
  Map collectors;       // By kernel.
  const Places *places; // Of the call of the launcher that is being searched, or null.
} LaunchSearch;

// A kernel has code from the places of all its launches.
static bool collect_launch_lines(Op *op, void *state) {
  const LaunchSearch *search = state;
  if (!op->places) {
    return false;
  }
  LineCollector *collector = map_get(&search->collectors, op->callee);
  if (!collector) {
    walk_region(op->callee->body, collect_launch_lines,
                &(LaunchSearch){search->collectors, op->places});
  }
  for (size_t i = 0; collector && i < op->places->count; i++) {
    collect_line(collector, location_at_call(op->places->at[i], search->places));
  }
  return false;
}

static Map collect_lines_of_kernels(Module *module, Arena *scratch) {
  LaunchSearch search = {.collectors.arena = scratch};
  for (size_t i = 0; i < module->functions.count; i++) {
    const Function *kernel = module->functions.at[i];
    if (kernel->threads > 0) {
      LineCollector *collector = ARENA_NEW(scratch, LineCollector);
      *collector =
          (LineCollector){&module->arena, .seen.map.arena = scratch, .callees.arena = scratch};
      map_put(&search.collectors, kernel, collector);
      collect_line(collector, kernel->attributes.location);
      walk_region(kernel->body, collect_op_line, collector);
    }
  }
  for (size_t i = 0; i < module->functions.count; i++) {
    if (module->functions.at[i]->is_entry) {
      walk_region(module->functions.at[i]->body, collect_launch_lines, &search);
    }
  }
  return search.collectors;
}

typedef struct {
  ProgramRequest base;
  const heddle_kernel **kernels;
  size_t *count;
} KernelRequest;

static void list_kernels(void *data) {
  KernelRequest *request = data;
  heddle_program *program = request->base.program;
  const heddle_kernel **kernels = request->kernels;
  size_t *count = request->count;
  REQUIRE_POINTER(program->context, kernels);
  REQUIRE_POINTER(program->context, count);
  Module *module = program_lower(&request->base);
  Map collectors = collect_lines_of_kernels(module, &request->base.request.scratch);
  VECTOR(heddle_kernel) list = {0};
  for (size_t i = 0; i < module->functions.count; i++) {
    const Function *function = module->functions.at[i];
    const LineCollector *found = map_get(&collectors, function);
    if (found) {
      VECTOR_PUSH(
          &module->arena, &list,
          (heddle_kernel){function->name, function->threads, found->lines.count, found->lines.at});
    }
  }
  *kernels = list.at;
  *count = list.count;
}

heddle_status heddle_program_kernels(heddle_program *program, const heddle_kernel **kernels,
                                     size_t *count) {
  KernelRequest request = {.kernels = kernels, .count = count};
  return program_serve(program, &request.base, list_kernels);
}
