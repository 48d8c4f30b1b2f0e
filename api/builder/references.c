// The numbers by which a front end knows values and functions, and what it may ask of them.
#include "api/builder/step.h"

// The high half of a reference tells builders that exist together apart, nearly always.
static uint64_t tag_of(const heddle_builder *builder) {
  return (uint64_t)((uintptr_t)builder / _Alignof(max_align_t)) << 32;
}

heddle_ref publish_referent(heddle_builder *builder, Referent referent) {
  VECTOR_PUSH(&builder->arena, &builder->referents, referent);
  return tag_of(builder) + builder->referents.count;
}

heddle_ref publish_value(heddle_builder *builder, Value *value) {
  return publish_referent(builder, (Referent){.value = value});
}

Referent referent_of(heddle_builder *builder, heddle_ref reference) {
  uint64_t position = reference - tag_of(builder) - 1;
  if (reference == 0 || position >= builder->referents.count) {
    build_reject(builder,
                 reference == 0 ? "a reference is 0" : "a reference is not from this builder");
  }
  return builder->referents.at[position];
}

Value *any_value_of(heddle_builder *builder, heddle_ref reference) {
  Referent referent = referent_of(builder, reference);
  if (!referent.value) {
    build_reject(builder, "the function '%s' is not a value", referent.function->name);
  }
  return referent.value;
}

Value *data_value_of(heddle_builder *builder, heddle_ref reference) {
  Value *value = any_value_of(builder, reference);
  if (value->kind == VALUE_STRING || value->kind == VALUE_TYPE) {
    build_reject(builder, "a string or a type can be given only after a label");
  }
  return value;
}

static Value *require_in_scope(heddle_builder *builder, Value *value) {
  const Region *home = value_region(value);
  const Region *region = builder->cursor.region;
  while (home && region && region != home) {
    region = region->parent ? region->parent->parent : NULL;
  }
  if (home && !region) {
    build_reject(builder, "a value of type %s is used outside the region that defines it",
                 type_describe(&builder->arena, value->type));
  }
  return value;
}

void require_list(const BuilderStep *step, const heddle_ref *list) {
  if (step->count > 0 && !list) {
    build_reject(step->builder, "a list of %zu references is null", step->count);
  }
}

Values read_inputs(const BuilderStep *step, size_t first,
                   Value *(*value_of)(heddle_builder *, heddle_ref)) {
  heddle_builder *builder = step->builder;
  require_list(step, step->inputs);
  Values values = NO_VALUES;
  for (size_t i = first; i < step->count; i++) {
    Value *value = require_in_scope(builder, value_of(builder, step->inputs[i]));
    VECTOR_PUSH(&builder->arena, &values, value);
  }
  return values;
}

void write_outputs(const BuilderStep *step, const Op *op, Values values, const char *what) {
  require_list(step, step->outputs);
  if (values.count != step->count) {
    build_reject(step->builder, "%s: expected room for %zu %s%s, found %zu", op_name(op),
                 values.count, what, values.count == 1 ? "" : "s", step->count);
  }
  for (size_t i = 0; i < values.count; i++) {
    step->outputs[i] = publish_value(step->builder, values.at[i]);
  }
}

static void get_scalar(void *data) {
  BuilderStep *step = data;
  step->result = data_value_of(step->builder, step->subject)->type.scalar;
}

heddle_scalar heddle_ref_scalar(heddle_builder *builder, heddle_ref value) {
  return (heddle_scalar)take_step(get_scalar, (BuilderStep){builder, .subject = value});
}

static void get_rank(void *data) {
  BuilderStep *step = data;
  step->result = value_rank(data_value_of(step->builder, step->subject));
}

size_t heddle_ref_rank(heddle_builder *builder, heddle_ref value) {
  return take_step(get_rank, (BuilderStep){builder, .subject = value});
}

static void get_size(void *data) {
  BuilderStep *step = data;
  heddle_builder *builder = step->builder;
  const Value *array = data_value_of(builder, step->subject);
  if (step->count >= value_rank(array)) {
    build_reject(builder, "%s has no axis %zu", type_describe(&builder->arena, array->type),
                 step->count);
  }
  step->result = publish_value(builder, value_size(array, step->count));
}

heddle_ref heddle_ref_size(heddle_builder *builder, heddle_ref array, size_t axis) {
  return take_step(get_size, (BuilderStep){builder, .subject = array, .count = axis});
}
