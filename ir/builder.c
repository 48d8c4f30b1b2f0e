// The builder's core: functions, ops and regions. emit.c has the shorthands.
#include "ir/builder.h"

#include "ir/guards.h"
#include "ir/typing.h"

#include <inttypes.h>
#include <string.h>

Builder builder_before(Module *module, Op *op) {
  return (Builder){.module = module,
                   .region = op->parent,
                   .before = op,
                   .attributes.location = op->attributes.location};
}

Builder builder_at_end(Module *module, Region *region) {
  return (Builder){.module = module, .region = region};
}

static Value *add_parameter(Module *module, Region *region, Type type) {
  Value *parameter = value_new(module, VALUE_PARAMETER, type);
  parameter->region = region;
  parameter->position = region->parameters.count;
  VECTOR_PUSH(&module->arena, &region->parameters, parameter);
  return parameter;
}

Builder builder_at_start(const Builder *builder) {
  Builder start = *builder;
  start.region = builder->region->function->body;
  start.before = start.region->first;
  start.guards = NO_VALUES;
  return start;
}

Op *builder_previous(const Builder *builder) {
  return builder->before ? builder->before->previous : builder->region->last;
}

Function *function_begin(Builder *builder, const char *name, Level level) {
  Arena *arena = &builder->module->arena;
  Function *function = ARENA_NEW(arena, Function);
  function->name = arena_string(arena, name, strlen(name));
  function->attributes.location = builder->attributes.location;
  function->level = level;
  function->module = builder->module;
  function->body = ARENA_NEW(arena, Region);
  function->body->function = function;
  VECTOR_PUSH(arena, &builder->module->functions, function);
  builder->region = function->body;
  builder->before = NULL;
  return function;
}

Value *function_add_parameter(Builder *builder, Function *function, Type type) {
  return add_parameter(builder->module, function->body, type);
}

Value *function_add_result(Builder *builder, Function *function, Type type) {
  Value *result = value_new(builder->module, VALUE_RESULT, type);
  result->position = function->results.count;
  VECTOR_PUSH(&builder->module->arena, &function->results, result);
  return result;
}

// Until op_end, `parent` and `next` remember where the op will go.
Op *op_begin(Builder *builder, Opcode code, Values inputs) {
  Op *op = ARENA_NEW(&builder->module->arena, Op);
  op->code = code;
  op->attributes = builder->attributes;
  op->guards = builder->guards;
  op->parent = builder->region;
  op->next = builder->before;
  op_add(builder->module, op, LABEL_NONE, inputs);
  return op;
}

static Status blame(const Builder *builder) {
  return builder->is_front_end ? STATUS_REJECTED : STATUS_INTERNAL;
}

static Types next_region_parameters(Builder *builder, const Op *op) {
  Module *module = builder->module;
  // Typing a match takes time for each of its arms, so it is not done again before each.
  if (op->code == OP_MATCH && op->regions.count > 0 &&
      op->regions.count <= op_group(op, LABEL_CASES).count) {
    return (Types){0};
  }
  Typing typing = type_op(&module->arena, op, blame(builder));
  if (op->regions.count >= typing.regions.count) {
    trap_raise(module->trap, blame(builder), op->attributes.location, "%s takes %zu region%s",
               op_name(op), typing.regions.count, typing.regions.count == 1 ? "" : "s");
  }
  return typing.regions.at[op->regions.count].parameters;
}

Values region_begin(Builder *builder, Op *op) {
  Module *module = builder->module;
  Types parameters = next_region_parameters(builder, op);
  Region *region = ARENA_NEW(&module->arena, Region);
  region->parent = op;
  region->function = op->parent->function;
  for (size_t i = 0; i < parameters.count; i++) {
    add_parameter(module, region, parameters.at[i]);
  }
  VECTOR_PUSH(&module->arena, &op->regions, region);
  builder->region = region;
  builder->before = NULL;
  return values_drop(region->parameters, 0);
}

static void forget_local_guards(Builder *builder) {
  Values outer = NO_VALUES;
  for (size_t i = 0; i < builder->guards.count; i++) {
    if (value_region(builder->guards.at[i]) != builder->region) {
      VECTOR_PUSH(&builder->module->arena, &outer, builder->guards.at[i]);
    }
  }
  builder->guards = outer;
}

void region_end(Builder *builder, Values yields) {
  Region *region = builder->region;
  forget_local_guards(builder);
  region->yields = values_copy(&builder->module->arena, yields);
  if (region->parent) {
    builder->region = region->parent->parent;
    builder->before = region->parent->next;
  }
}

static void reject_unequal_literals(Module *module, const Op *op, const Typing *typing) {
  for (size_t i = 0; i < typing->agreements.count; i++) {
    Agreement sizes = typing->agreements.at[i];
    if (sizes.expected->kind == VALUE_LITERAL && sizes.actual->kind == VALUE_LITERAL) {
      trap_raise(module->trap, STATUS_REJECTED, op->attributes.location,
                 "%s: sizes differ: %" PRId64 " and %" PRId64, op_name(op),
                 value_integer(sizes.expected), value_integer(sizes.actual));
    }
  }
}

// Gives all results of a broadcast the sizes that the first one owns.
static void share_broadcast_shape(Op *op) {
  for (size_t i = 1; i < op->results.count; i++) {
    op->results.at[i]->type.sizes = op->results.at[0]->type.sizes;
  }
}

Values op_end(Builder *builder, Op *op) {
  Module *module = builder->module;
  Typing typing = type_op(&module->arena, op, blame(builder));
  if (op->regions.count != typing.regions.count) {
    trap_raise(module->trap, blame(builder), op->attributes.location,
               "%s needs %zu region%s, and has %zu", op_name(op), typing.regions.count,
               typing.regions.count == 1 ? "" : "s", op->regions.count);
  }
  if (builder->is_front_end && op->parent->function->level == LEVEL_SOURCE &&
      !op_has_flag(op, FLAG_UNCHECKED)) {
    reject_unequal_literals(module, op, &typing);
  }
  for (size_t i = 0; i < typing.results.count; i++) {
    Value *result = value_new(module, VALUE_RESULT, typing.results.at[i]);
    result->op = op;
    result->position = i;
    VECTOR_PUSH(&module->arena, &op->results, result);
  }
  if (op->code == OP_BROADCAST) {
    share_broadcast_shape(op);
  }
  trim_guards(op);
  op_insert(op, op->parent, op->next);
  return values_drop(op->results, 0);
}
