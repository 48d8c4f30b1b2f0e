#include "ir/ir.h"

#include "support/text.h"

#include <inttypes.h>
#include <string.h>

void module_init(Module *module, Trap *trap) {
  *module = (Module){.arena.trap = trap, .trap = trap};
  module->constants.map.arena = &module->arena;
}

void module_free(Module *module) {
  arena_free(&module->arena);
  module_init(module, module->trap);
}

Function *module_find_function(const Module *module, const char *name) {
  for (size_t i = 0; i < module->functions.count; i++) {
    if (strcmp(module->functions.at[i]->name, name) == 0) {
      return module->functions.at[i];
    }
  }
  return NULL;
}

static Value *intern(Module *module, ValueKind kind, Scalar scalar, uint64_t bits) {
  const uint64_t key[] = {kind, scalar, bits};
  Value *value = dictionary_get(&module->constants, key, sizeof key);
  if (!value) {
    value = value_new(module, kind, scalar_type(scalar));
    value->bits = bits;
    dictionary_put(&module->constants, key, sizeof key, value);
  }
  return value;
}

Value *module_literal(Module *module, Scalar scalar, uint64_t bits) {
  return intern(module, VALUE_LITERAL, scalar, scalar_truncate(scalar, bits));
}

Value *module_type(Module *module, Scalar scalar) {
  return intern(module, VALUE_TYPE, scalar, 0);
}

Value *module_string(Module *module, const char *text, size_t length) {
  // The quote keeps the key apart from those of other constants, which start with a small number.
  char *key = ARENA_ARRAY(&module->arena, char, length + 2);
  key[0] = '"';
  if (length > 0) {
    memcpy(key + 1, text, length);
  }
  Value *value = dictionary_get(&module->constants, key, length + 1);
  if (!value) {
    value = value_new(module, VALUE_STRING, scalar_type(SCALAR_BOOL));
    value->name = key + 1;
    value->bits = length;
    dictionary_put(&module->constants, key, length + 1, value);
  }
  return value;
}

static Value *allocate_value(Module *module, ValueKind kind, Scalar scalar) {
  Value *value = ARENA_NEW(&module->arena, Value);
  value->kind = kind;
  value->id = module->value_count++;
  value->type.scalar = scalar;
  return value;
}

Value *value_new(Module *module, ValueKind kind, Type type) {
  Value *value = allocate_value(module, kind, type.scalar);
  value->type.sizes = values_copy(&module->arena, type.sizes);
  for (size_t axis = 0; axis < type.sizes.count; axis++) {
    if (!type.sizes.at[axis]) {
      value_own_size(module, value, axis);
    }
  }
  return value;
}

void value_own_size(Module *module, Value *array, size_t axis) {
  Value *size = allocate_value(module, VALUE_SIZE, SCALAR_I64);
  size->owner = array;
  size->position = axis;
  array->type.sizes.at[axis] = size;
}

Values values_slice(Values values, size_t start, size_t count) {
  return count > 0 ? (Values){values.at + start, count, 0} : NO_VALUES;
}

Values values_drop(Values values, size_t count) {
  return values_slice(values, count, values.count - count);
}

Values values_take(Values *values, size_t count) {
  Values taken = values_slice(*values, 0, count);
  *values = values_drop(*values, count);
  return taken;
}

void set_add_all(Map *set, Values values) {
  for (size_t i = 0; i < values.count; i++) {
    set_add(set, values.at[i]);
  }
}

bool set_has_any(const Map *set, Values values) {
  for (size_t i = 0; i < values.count; i++) {
    if (set_has(set, values.at[i])) {
      return true;
    }
  }
  return false;
}

Values values_copy(Arena *arena, Values values) {
  return values_concat(arena, values, NO_VALUES);
}

Values values_concat(Arena *arena, Values first, Values second) {
  Values both = NO_VALUES;
  values_append(arena, &both, first);
  values_append(arena, &both, second);
  both.capacity = 0;
  return both;
}

Values values_repeat(Arena *arena, Value *value, size_t count) {
  Values values = {ARENA_ARRAY(arena, Value *, count), count, 0};
  for (size_t i = 0; i < count; i++) {
    values.at[i] = value;
  }
  return values;
}

void values_append(Arena *arena, Values *values, Values more) {
  if (more.count == 0) {
    return;
  }
  values->at = vector_reserve(arena, values->at, values->count, &values->capacity, more.count,
                              sizeof(Value *));
  memcpy(values->at + values->count, more.at, more.count * sizeof(Value *));
  values->count += more.count;
}

bool values_equal(Values first, Values second) {
  return first.count == second.count &&
         (first.count == 0 || memcmp(first.at, second.at, first.count * sizeof(Value *)) == 0);
}

bool values_contain(Values values, const Value *value) {
  for (size_t i = 0; i < values.count; i++) {
    if (values.at[i] == value) {
      return true;
    }
  }
  return false;
}

bool values_contain_any(Values values, Values wanted) {
  for (size_t i = 0; i < wanted.count; i++) {
    if (values_contain(values, wanted.at[i])) {
      return true;
    }
  }
  return false;
}

bool values_contain_array(Values values) {
  for (size_t i = 0; i < values.count; i++) {
    if (value_is_array(values.at[i])) {
      return true;
    }
  }
  return false;
}

bool value_owns_size(const Value *array, size_t axis) {
  const Value *size = value_size(array, axis);
  return size->kind == VALUE_SIZE && size->owner == array && size->position == axis;
}

bool value_is_constant(const Value *value) {
  return value->kind == VALUE_LITERAL || value->kind == VALUE_STRING || value->kind == VALUE_TYPE;
}

int64_t value_integer(const Value *literal) {
  return scalar_to_integer(literal->type.scalar, literal->bits);
}

bool value_is_integer(const Value *value, int64_t integer) {
  return value->kind == VALUE_LITERAL && scalar_is(value->type.scalar, CLASS_BITS) &&
         value_integer(value) == integer;
}

Op *value_defined_by(const Value *value, Opcode code) {
  return value->kind == VALUE_RESULT && value->op && value->op->code == code ? value->op : NULL;
}

Region *value_region(const Value *value) {
  value = value_binder(value);
  return value->op ? value->op->parent : value->region;
}

static const Region *enclosing_region(const Region *region) {
  return region->parent ? region->parent->parent : NULL;
}

bool any_is_inside_op(Values values, const Op *op) {
  for (size_t i = 0; i < values.count; i++) {
    if (value_is_inside_op(values.at[i], op)) {
      return true;
    }
  }
  return false;
}

bool value_is_inside(const Value *value, const Region *region) {
  for (const Region *at = value_region(value); at; at = enclosing_region(at)) {
    if (at == region) {
      return true;
    }
  }
  return false;
}

bool value_is_inside_op(const Value *value, const Op *op) {
  for (const Region *at = value_region(value); at; at = enclosing_region(at)) {
    if (at->parent == op) {
      return true;
    }
  }
  return false;
}

Type type_row(Type type, size_t axes) {
  return (Type){type.scalar, values_drop(type.sizes, axes)};
}

Type type_array_of(Arena *arena, Values outer_sizes, Type row) {
  return (Type){row.scalar, values_concat(arena, outer_sizes, row.sizes)};
}

const char *type_describe(Arena *arena, Type type) {
  Text text = {.arena = arena};
  for (size_t axis = 0; axis < type.sizes.count; axis++) {
    const Value *size = type.sizes.at[axis];
    if (size && size->kind == VALUE_LITERAL) {
      text_format(&text, "[%" PRId64 "]", value_integer(size));
    } else {
      text_format(&text, "[%s]", size && size->name ? size->name : "?");
    }
  }
  text_append(&text, scalar_name(type.scalar));
  return text_string(&text);
}

const char *op_name(const Op *op) {
  return op->callee ? op->callee->name : opcode_info(op->code)->name;
}

const char *op_subject(const Op *op) {
  const Value *name = op->code == OP_COERCE ? op_value(op, LABEL_NAME) : NULL;
  return name ? name->name : op_name(op);
}

bool op_has_trait(const Op *op, Traits traits) {
  return (opcode_info(op->code)->traits & traits) != 0;
}

bool op_has_flag(const Op *op, unsigned flags) {
  return (op->attributes.flags & flags) != 0;
}

// The positional operands are group 0. Returns -1 for a label that the op lacks.
static int group_of(Opcode code, Label label) {
  if (label == LABEL_NONE) {
    return 0;
  }
  for (int i = 0; i < MAX_LABELS; i++) {
    if (opcode_info(code)->labels[i] == label) {
      return i + 1;
    }
  }
  return -1;
}

bool opcode_has_label(Opcode code, Label label) {
  return group_of(code, label) >= 0;
}

Values op_group(const Op *op, Label label) {
  int group = group_of(op->code, label);
  if (group < 0) {
    return NO_VALUES;
  }
  size_t start = group > 0 ? op->group_ends[group - 1] : 0;
  return values_slice(op->operands, start, op->group_ends[group] - start);
}

Values op_inputs(const Op *op) {
  return op_group(op, LABEL_NONE);
}

Value *op_value(const Op *op, Label label) {
  Values group = op_group(op, label);
  return group.count > 0 ? group.at[0] : NULL;
}

size_t op_axis(const Op *op) {
  const Value *axis = op_value(op, LABEL_AXIS);
  return axis ? (size_t)value_integer(axis) : 0;
}

void op_add(Module *module, Op *op, Label label, Values values) {
  if (values.count == 0) {
    return;
  }
  int group = group_of(op->code, label);
  INVARIANT(module->trap, group >= 0);
  size_t end = op->group_ends[group];
  // Slices of the old operands may be in use, so those are never shifted in place.
  Values later = values_drop(op->operands, end);
  if (later.count > 0) {
    op->operands = values_slice(op->operands, 0, end);
  }
  values_append(&module->arena, &op->operands, values);
  values_append(&module->arena, &op->operands, later);
  for (int i = group; i <= MAX_LABELS; i++) {
    op->group_ends[i] += (uint32_t)values.count;
  }
}

void op_remove(Op *op) {
  *(op->previous ? &op->previous->next : &op->parent->first) = op->next;
  *(op->next ? &op->next->previous : &op->parent->last) = op->previous;
  op->previous = NULL;
  op->next = NULL;
}

void op_insert(Op *op, Region *region, Op *before) {
  op->parent = region;
  op->next = before;
  op->previous = before ? before->previous : region->last;
  *(op->previous ? &op->previous->next : &region->first) = op;
  *(before ? &before->previous : &region->last) = op;
}
