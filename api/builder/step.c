// Runs a step, and checks its plain arguments.
#include "api/builder/step.h"

#include <stdio.h>
#include <string.h>

_Noreturn PRINTF_LIKE(2) void build_reject(heddle_builder *builder, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  char message[TRAP_MESSAGE_BYTES];
  vsnprintf(message, sizeof message, format, arguments);
  va_end(arguments);
  trap_raise(&builder->trap, STATUS_REJECTED, builder->cursor.attributes.location, "%s", message);
}

uint64_t take_step(void (*body)(void *step), BuilderStep step) {
  if (step.builder && step.builder->trap.status == STATUS_OK &&
      trap_run(&step.builder->trap, body, &step) == STATUS_OK) {
    return step.result;
  }
  if (step.outputs) {
    memset(step.outputs, 0, step.count * sizeof *step.outputs);
  }
  return 0;
}

const char *require_name(const BuilderStep *step, const char *what) {
  if (!step->name) {
    build_reject(step->builder, "%s is null", what);
  }
  return step->name;
}

Scalar require_scalar(const BuilderStep *step, ScalarClass classes, const char *expected) {
  if ((unsigned)step->scalar > HEDDLE_F64) {
    build_reject(step->builder, "unknown scalar type %d", (int)step->scalar);
  }
  Scalar scalar = (Scalar)step->scalar;
  if (!scalar_is(scalar, classes)) {
    build_reject(step->builder, "%s is not %s", scalar_name(scalar), expected);
  }
  return scalar;
}
