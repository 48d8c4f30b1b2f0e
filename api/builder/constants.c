// Literals, strings and types.
#include "api/builder/step.h"

#include "support/floats.h"

#include <inttypes.h>
#include <string.h>

static void make_integer(void *data) {
  BuilderStep *step = data;
  Scalar scalar = require_scalar(step, CLASS_BITS, "an integer type");
  uint64_t bits = scalar_truncate(scalar, (uint64_t)step->integer);
  if (scalar_to_integer(scalar, bits) != step->integer) {
    build_reject(step->builder, "%" PRId64 " does not fit in %s", step->integer,
                 scalar_name(scalar));
  }
  step->result = publish_value(step->builder, module_literal(&step->builder->module, scalar, bits));
}

heddle_ref heddle_build_integer(heddle_builder *builder, heddle_scalar scalar, int64_t integer) {
  return take_step(make_integer, (BuilderStep){builder, .scalar = scalar, .integer = integer});
}

static void make_float(void *data) {
  BuilderStep *step = data;
  Scalar scalar = require_scalar(step, CLASS_FLOAT, "a float type");
  uint64_t bits = float_from_double(scalar, step->real);
  step->result = publish_value(step->builder, module_literal(&step->builder->module, scalar, bits));
}

heddle_ref heddle_build_float(heddle_builder *builder, heddle_scalar scalar, double real) {
  return take_step(make_float, (BuilderStep){builder, .scalar = scalar, .real = real});
}

static void make_string(void *data) {
  BuilderStep *step = data;
  const char *text = require_name(step, "the string");
  Value *string = module_string(&step->builder->module, text, strlen(text));
  step->result = publish_value(step->builder, string);
}

heddle_ref heddle_build_string(heddle_builder *builder, const char *text) {
  return take_step(make_string, (BuilderStep){builder, .name = text});
}

static void make_type(void *data) {
  BuilderStep *step = data;
  Value *type = module_type(&step->builder->module, require_scalar(step, CLASS_DATA, "data"));
  step->result = publish_value(step->builder, type);
}

heddle_ref heddle_build_type(heddle_builder *builder, heddle_scalar scalar) {
  return take_step(make_type, (BuilderStep){builder, .scalar = scalar});
}
