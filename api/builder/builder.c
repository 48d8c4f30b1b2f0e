// Makes a builder, and turns what it has built into a program.
#include "api/builder/step.h"

#include "ir/copy.h"

#include <stdlib.h>
#include <string.h>

heddle_builder *heddle_builder_new(heddle_context *context) {
  heddle_builder *builder = context ? calloc(1, sizeof *builder) : NULL;
  if (builder) {
    builder->context = context;
    context->references++;
    module_init(&builder->module, &builder->trap);
    builder->arena.trap = &builder->trap;
    builder->cursor = (Builder){.module = &builder->module, .is_front_end = true};
  } else if (context) {
    context->trap.location = NOWHERE;
    strcpy(context->trap.message, "out of host memory");
  }
  return builder;
}

static void check_finished(void *data) {
  require_no_function(((BuilderStep *)data)->builder);
}

typedef struct {
  NewProgramRequest base;
  heddle_builder *builder;
} FinishRequest;

static void finish(void *data) {
  FinishRequest *request = data;
  Arena *scratch = &request->base.request.scratch;
  heddle_builder *builder = request->builder;
  take_step(check_finished, (BuilderStep){.builder = builder});
  const Trap *error = &builder->trap;
  if (error->status != STATUS_OK) {
    trap_raise(scratch->trap, error->status, error->location, "%s", error->message);
  }
  module_copy(&request->base.program->compilation->module, &builder->module, NULL, scratch);
  program_accept_module(request->base.program, scratch);
}

heddle_status heddle_builder_finish(heddle_builder *builder, heddle_program **program) {
  FinishRequest request = {.builder = builder};
  if (!builder) {
    if (program) {
      *program = NULL;
    }
    return HEDDLE_REJECTED;
  }
  heddle_status status = program_create(builder->context, &request.base, program, finish);
  heddle_context_free(builder->context);
  module_free(&builder->module);
  arena_free(&builder->arena);
  free(builder);
  return status;
}
