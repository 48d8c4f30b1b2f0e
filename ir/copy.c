#include "ir/copy.h"

#include "ir/builder.h"
#include "ir/walk.h"

#include <string.h>

typedef struct {
  Module *module;
  Map copies;         // Of values and strings.
  Map *callees;       // The copies of functions. Null if callees and names are borrowed.
  Function *function; // The copy that is being filled.
} Copier;

static const char *copy_string(Copier *copier, const char *string) {
  if (!string || !copier->callees) {
    return string;
  }
  char *copy = map_get(&copier->copies, string);
  if (!copy) {
    copy = arena_string(&copier->module->arena, string, strlen(string));
    map_put(&copier->copies, string, copy);
  }
  return copy;
}

static Attributes copy_attributes(Copier *copier, Attributes attributes) {
  attributes.location.file = copy_string(copier, attributes.location.file);
  attributes.hints = copy_string(copier, attributes.hints);
  return attributes;
}

static Value *copy_constant(Module *module, const Value *constant) {
  if (constant->kind == VALUE_STRING) {
    return module_string(module, constant->name, constant->bits);
  }
  Scalar scalar = constant->type.scalar;
  return constant->kind == VALUE_TYPE ? module_type(module, scalar)
                                      : module_literal(module, scalar, constant->bits);
}

static Values copy_values(Copier *copier, Values values);

// The op or region that defines the value links itself to the copy.
static Value *copy_value(Copier *copier, const Value *value) {
  Value *copy = map_get(&copier->copies, value);
  if (copy) {
    return copy;
  }
  if (value_is_constant(value)) {
    copy = copy_constant(copier->module, value);
    map_put(&copier->copies, value, copy);
    return copy;
  }
  copy = value_new(copier->module, value->kind, scalar_type(value->type.scalar));
  map_put(&copier->copies, value, copy);
  copy->name = copy_string(copier, value->name);
  copy->position = value->position;
  copy->bits = value->bits;
  copy->type.sizes = copy_values(copier, value->type.sizes);
  copy->owner = value->owner ? copy_value(copier, value->owner) : NULL;
  return copy;
}

static Values copy_values(Copier *copier, Values values) {
  Values copies = values_repeat(&copier->module->arena, NULL, values.count);
  for (size_t i = 0; i < values.count; i++) {
    copies.at[i] = copy_value(copier, values.at[i]);
  }
  return copies;
}

static const Places *copy_places(Copier *copier, const Places *places) {
  Places *copy = ARENA_NEW(&copier->module->arena, Places);
  for (size_t i = 0; i < places->count; i++) {
    Location place = places->at[i];
    place.file = copy_string(copier, place.file);
    VECTOR_PUSH(&copier->module->arena, copy, place);
  }
  return copy;
}

static Function *copied_callee(const Copier *copier, Function *callee) {
  Function *copy = callee && copier->callees ? map_get(copier->callees, callee) : NULL;
  return copy ? copy : callee;
}

static Region *copy_region(Copier *copier, const Region *region, Op *parent);

static Op *copy_op(Copier *copier, const Op *op) {
  Arena *arena = &copier->module->arena;
  Op *copy = ARENA_NEW(arena, Op);
  copy->code = op->code;
  copy->attributes = copy_attributes(copier, op->attributes);
  copy->operands = copy_values(copier, op->operands);
  memcpy(copy->group_ends, op->group_ends, sizeof op->group_ends);
  copy->callee = copied_callee(copier, op->callee);
  copy->places = op->places ? copy_places(copier, op->places) : NULL;
  for (size_t i = 0; i < op->regions.count; i++) {
    VECTOR_PUSH(arena, &copy->regions, copy_region(copier, op->regions.at[i], copy));
  }
  copy->guards = copy_values(copier, op->guards);
  if (op->token) {
    copy->token = copy_value(copier, op->token);
    copy->token->op = copy;
  }
  copy->results = copy_values(copier, op->results);
  for (size_t i = 0; i < op->results.count; i++) {
    copy->results.at[i]->op = copy;
  }
  return copy;
}

static Region *copy_region(Copier *copier, const Region *region, Op *parent) {
  Region *copy = ARENA_NEW(&copier->module->arena, Region);
  copy->parent = parent;
  copy->function = copier->function;
  copy->parameters = copy_values(copier, region->parameters);
  for (size_t i = 0; i < region->parameters.count; i++) {
    copy->parameters.at[i]->region = copy;
  }
  FOR_EACH_OP (op, region) {
    op_insert(copy_op(copier, op), copy, NULL);
  }
  copy->yields = copy_values(copier, region->yields);
  return copy;
}

static void copy_function(Copier *copier, const Function *function, Function *copy) {
  *copy = *function;
  copier->function = copy;
  copy->module = copier->module;
  copy->name = copy_string(copier, function->name);
  memset(&copy->aliases, 0, sizeof copy->aliases);
  for (size_t i = 0; i < function->aliases.count; i++) {
    VECTOR_PUSH(&copier->module->arena, &copy->aliases,
                copy_string(copier, function->aliases.at[i]));
  }
  copy->attributes = copy_attributes(copier, function->attributes);
  copy->body = copy_region(copier, function->body, NULL);
  copy->results = copy_values(copier, function->results);
  VECTOR_PUSH(&copier->module->arena, &copier->module->functions, copy);
}

// The functions that have been given room for a copy, but no code yet.
typedef struct {
  Copier *copier;
  VECTOR(const Function *) functions;
} Reservations;

static bool reserve_callee(Op *op, void *reservations);

static void reserve_function(Reservations *reservations, const Function *function) {
  Copier *copier = reservations->copier;
  if (function->module != copier->module && !map_get(copier->callees, function)) {
    map_put(copier->callees, function, ARENA_NEW(&copier->module->arena, Function));
    VECTOR_PUSH(copier->copies.arena, &reservations->functions, function);
    walk_region(function->body, reserve_callee, reservations);
  }
}

static bool reserve_callee(Op *op, void *reservations) {
  if (op->callee) {
    reserve_function(reservations, op->callee);
  }
  return false;
}

void module_copy(Module *copy, const Module *original, const Function *entry, Arena *scratch) {
  Copier copier = {copy, {.arena = scratch}, .callees = &(Map){.arena = scratch}};
  Reservations reservations = {.copier = &copier};
  for (size_t i = 0; i < original->functions.count; i++) {
    if (!entry || original->functions.at[i] == entry) {
      reserve_function(&reservations, original->functions.at[i]);
    }
  }
  for (size_t i = 0; i < original->functions.count; i++) {
    const Function *function = original->functions.at[i];
    Function *reserved = map_get(copier.callees, function);
    if (reserved) {
      copy_function(&copier, function, reserved);
      reserved->is_entry = entry ? function == entry : function->is_entry;
    }
  }
}

Function *function_copy(Module *module, const Function *original, Map *callees, Arena *scratch) {
  Copier copier = {module, {.arena = scratch}, .callees = callees};
  Reservations reservations = {.copier = &copier};
  walk_region(original->body, reserve_callee, &reservations);
  for (size_t i = 0; i < reservations.functions.count; i++) {
    const Function *callee = reservations.functions.at[i];
    copy_function(&copier, callee, map_get(callees, callee));
  }
  Function *copy = ARENA_NEW(&module->arena, Function);
  copy_function(&copier, original, copy);
  return copy;
}

Function *outline_ops(Module *module, Ops ops, Values parameters, Arena *scratch) {
  Function *function = ARENA_NEW(&module->arena, Function);
  Region *body = ARENA_NEW(&module->arena, Region);
  *function = (Function){.module = module, .name = "", .body = body};
  body->function = function;
  Copier copier = {module, {.arena = scratch}, .function = function};
  Builder builder = {.module = module};
  for (size_t i = 0; i < parameters.count; i++) {
    const Value *original = parameters.at[i];
    Type type = {original->type.scalar, copy_values(&copier, original->type.sizes)};
    Value *parameter = function_add_parameter(&builder, function, type);
    parameter->name = original->name;
    map_put(&copier.copies, original, parameter);
  }
  for (size_t i = 0; i < ops.count; i++) {
    op_insert(copy_op(&copier, ops.at[i]), body, NULL);
  }
  return function;
}
