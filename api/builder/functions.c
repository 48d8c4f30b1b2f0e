// Functions, with their parameters and the result types that follow from what they yield.
#include "api/builder/step.h"

#include "frontend/loop_sizes.h"

Function *current_function(heddle_builder *builder) {
  if (!builder->cursor.region) {
    build_reject(builder, "no function has been begun");
  }
  return builder->cursor.region->function;
}

void require_no_function(heddle_builder *builder) {
  if (builder->cursor.region) {
    build_reject(builder, "the function '%s' has not yielded", current_function(builder)->name);
  }
}

static void begin_function(void *data) {
  BuilderStep *step = data;
  heddle_builder *builder = step->builder;
  const char *name = require_name(step, "the function's name");
  require_no_function(builder);
  if (module_find_function(&builder->module, name)) {
    build_reject(builder, "a function named '%s' is already defined", name);
  }
  Function *function = function_begin(&builder->cursor, name, LEVEL_SOURCE);
  function->is_entry = step->integer != 0;
  function->attributes = take_attributes(builder);
  builder->undecided_sizes = (Map){.arena = &builder->arena};
  step->result = publish_referent(builder, (Referent){.function = function});
}

heddle_ref heddle_build_function(heddle_builder *builder, const char *name, int is_entry) {
  return take_step(begin_function, (BuilderStep){builder, .name = name, .integer = is_entry});
}

// Whether a function's signature may name the value as a size.
static bool is_in_signature(const Value *size, const Function *function) {
  const Value *binder = value_binder(size);
  return size->kind == VALUE_LITERAL ||
         (binder->kind == VALUE_PARAMETER && binder->region == function->body);
}

static Value *parameter_size(heddle_builder *builder, heddle_ref reference) {
  Value *size = data_value_of(builder, reference);
  if (value_is_array(size) || size->type.scalar != SCALAR_I64) {
    build_reject(builder, "a size is an i64, not %s", type_describe(&builder->arena, size->type));
  }
  if (!is_in_signature(size, current_function(builder))) {
    build_reject(builder,
                 "a parameter's size must be a constant, or come from an earlier parameter");
  }
  if (size->kind == VALUE_LITERAL && value_integer(size) < 0) {
    build_reject(builder, "a size cannot be negative");
  }
  return size;
}

static void add_parameter(void *data) {
  BuilderStep *step = data;
  heddle_builder *builder = step->builder;
  Function *function = current_function(builder);
  if (builder->open.count > 0) {
    build_reject(builder, "a parameter cannot be added inside an op");
  }
  if (step->count > MAX_SOURCE_RANK) {
    build_reject(builder, "an array may have at most %d axes", MAX_SOURCE_RANK);
  }
  Type type = {require_scalar(step, CLASS_DATA, "data"),
               values_repeat(&builder->arena, NULL, step->count)};
  for (size_t axis = 0; step->inputs && axis < step->count; axis++) {
    type.sizes.at[axis] = step->inputs[axis] ? parameter_size(builder, step->inputs[axis]) : NULL;
  }
  Value *parameter = function_add_parameter(&builder->cursor, function, type);
  parameter->name = step->name ? arena_format(&builder->module.arena, "%s", step->name) : NULL;
  step->result = publish_value(builder, parameter);
}

heddle_ref heddle_build_parameter(heddle_builder *builder, const char *name, heddle_scalar scalar,
                                  const heddle_ref *sizes, size_t rank) {
  return take_step(add_parameter,
                   (BuilderStep){builder, name, scalar, .inputs = sizes, .count = rank});
}

void end_function(heddle_builder *builder, Function *function) {
  settle_loop_sizes(function, &builder->arena, &builder->undecided_sizes);
  Values yields = function->body->yields;
  for (size_t i = 0; i < yields.count; i++) {
    Type type = {yields.at[i]->type.scalar, values_copy(&builder->arena, yields.at[i]->type.sizes)};
    for (size_t axis = 0; axis < type.sizes.count; axis++) {
      const Value *size = type.sizes.at[axis];
      bool is_negative = size->kind == VALUE_LITERAL && value_integer(size) < 0;
      if (is_negative || !is_in_signature(size, function)) {
        type.sizes.at[axis] = NULL;
      }
    }
    function_add_result(&builder->cursor, function, type);
  }
  builder->cursor.region = NULL;
  restore_cover(builder, 0);
}
