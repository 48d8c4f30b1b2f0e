#include "passes/avoid_copies/forward.h"

#include "ir/guards.h"
#include "ir/walk.h"
#include "passes/avoid_copies/edits.h"
#include "passes/common/positions.h"

enum {
  // Each read gains a comparison or a position for each op that it goes through.
  MAX_FORWARDED_OPS = 8
};

struct Forwarder {
  Arena *arena;
  const Op *update;
  Map lengths; // From a forwarded array to the number of ops that a read of it goes through.
};

// The chain.

static size_t chain_length(const Forwarder *forwarder, const Value *value) {
  const size_t *length = map_get(&forwarder->lengths, value);
  return length ? *length : 0;
}

bool is_forwarded(const Forwarder *forwarder, const Value *value) {
  return chain_length(forwarder, value) > 0;
}

// Whether it replaces a box that is not the whole array.
static bool updates_box(const Op *op) {
  Window window = op_window(op);
  for (size_t k = 0; k < window.step.count; k++) {
    if (!value_is_integer(window.step.at[k], 1)) {
      return false;
    }
  }
  return window_is_one_to_one(window) && !values_equal(window.shape, op->results.at[0]->type.sizes);
}

bool forward_result(Forwarder *forwarder, const Op *op) {
  bool can_pass = op->code == OP_UPDATE || op->code == OP_VIEW || op->code == OP_RESHAPE ||
                  (op->code == OP_UPDATE_VIEW && updates_box(op));
  if (!can_pass || (op != forwarder->update && !is_forwarded(forwarder, op->operands.at[0]))) {
    return false;
  }
  size_t *length = ARENA_NEW(forwarder->arena, size_t);
  *length = 1;
  for (size_t i = 0; i < op->operands.count; i++) {
    *length += chain_length(forwarder, op->operands.at[i]);
  }
  if (*length > MAX_FORWARDED_OPS) {
    return false;
  }
  map_put(&forwarder->lengths, op->results.at[0], length);
  return true;
}

Forwarder *forwarder_new(Arena *arena, const Op *update) {
  Forwarder *forwarder = ARENA_NEW(arena, Forwarder);
  *forwarder = (Forwarder){arena, update, {.arena = arena}};
  return op_is_update(update) && forward_result(forwarder, update) ? forwarder : NULL;
}

// Which reads.

static bool has_forwarded(const Forwarder *forwarder, Values values) {
  return set_has_any(&forwarder->lengths, values);
}

// Under more loops than its array has axes, a read is likely to meet each element many times.
static bool repeats_often(const Forwarder *forwarder, const Op *read) {
  size_t loops = 0;
  for (const Op *op = read; op->parent != forwarder->update->parent;) {
    op = op->parent->parent;
    loops += op_is_segop(op) ? op_inputs(op).count : op_has_trait(op, TRAIT_REPEATS);
  }
  return loops > value_rank(forwarder->update->results.at[0]);
}

static bool needs_array(Op *op, void *state) {
  Forwarder *forwarder = state;
  for (size_t i = 0; i < op->regions.count; i++) {
    if (walk_region(op->regions.at[i], needs_array, forwarder) ||
        has_forwarded(forwarder, op->regions.at[i]->yields)) {
      return true;
    }
  }
  return has_forwarded(forwarder, op->operands) &&
         (op->code == OP_INDEX ? repeats_often(forwarder, op)
                               : op_is_update(op) || !forward_result(forwarder, op));
}

bool can_forward_reads(Forwarder *forwarder, Op *op) {
  return op->code != OP_CLOSE && op->code != OP_OPEN && !needs_array(op, forwarder);
}

// Rewriting them.

static Value *emit_element(const Forwarder *forwarder, Builder builder, Value *array, Values at);

static Value *through_update(const Forwarder *forwarder, Builder *builder, const Op *op,
                             Values at) {
  Value *is_there = literal_bool(builder, true);
  for (size_t axis = 0; axis < at.count; axis++) {
    Value *place = op_group(op, LABEL_AT).at[axis];
    is_there = emit_and(builder, is_there, emit_binary(builder, OP_EQ, at.at[axis], place));
  }
  Value *old = emit_element(forwarder, *builder, op->operands.at[0], at);
  return emit_select(builder, is_there, op_value(op, LABEL_VALUE), old);
}

static Value *through_box(const Forwarder *forwarder, Builder *builder, const Op *op, Values at) {
  Window window = op_window(op);
  Values inner = values_copy(forwarder->arena, window.shape);
  Value *is_inside = literal_bool(builder, true);
  for (size_t axis = 0; axis < at.count; axis++) {
    Value *offset = emit_sub(builder, at.at[axis], window.start.at[axis]);
    Value *size = literal_i64(builder, 1);
    for (size_t k = 0; k < inner.count; k++) {
      if (value_is_integer(window.axes.at[k], (int64_t)axis)) {
        bool moves = !value_is_integer(window.shape.at[k], 1);
        size = moves ? window.shape.at[k] : size;
        inner.at[k] = moves ? offset : literal_i64(builder, 0);
      }
    }
    is_inside = emit_and(builder, is_inside, emit_in_range(builder, offset, size));
  }
  Op *branch = if_begin(builder, is_inside);
  if_else(builder, branch,
          VALUES(emit_element(forwarder, *builder, op_value(op, LABEL_VALUE), inner)));
  return body_end(builder, VALUES(emit_element(forwarder, *builder, op->operands.at[0], at))).at[0];
}

// A read relies on the guards of all that it goes through.
static Value *emit_element(const Forwarder *forwarder, Builder builder, Value *array, Values at) {
  if (!is_forwarded(forwarder, array)) {
    return emit_index(&builder, array, at);
  }
  const Op *op = array->op;
  Value *behind = op->operands.at[0];
  Arithmetic arithmetic = builder_arithmetic(&builder);
  builder.attributes.flags |= op->attributes.flags & FLAG_UNCHECKED;
  rely_on(&builder, op->guards);
  switch (op->code) {
  case OP_UPDATE:
    return through_update(forwarder, &builder, op, at);
  case OP_UPDATE_VIEW:
    return through_box(forwarder, &builder, op, at);
  case OP_VIEW:
    at = position_behind_window(arithmetic, op_window(op), at);
    break;
  default:
    at = position_behind_reshape(arithmetic, behind->type.sizes, array->type.sizes, at);
  }
  return emit_element(forwarder, builder, behind, at);
}

static Op *forward_read(const Forwarder *forwarder, Op *read) {
  Builder builder = builder_before(read->parent->function->module, read);
  builder.attributes = read->attributes;
  builder.guards = read->guards;
  emit_as_proved(&builder);
  return replace_read(
      read, emit_element(forwarder, builder, read->operands.at[0], op_group(read, LABEL_AT)));
}

Op *forward_reads(Forwarder *forwarder, Op *op) {
  for (size_t i = 0; i < op->regions.count; i++) {
    FOR_EACH_OP (inner, op->regions.at[i]) {
      forward_reads(forwarder, inner);
    }
  }
  bool is_read = op->code == OP_INDEX && is_forwarded(forwarder, op->operands.at[0]);
  return is_read ? forward_read(forwarder, op) : op;
}
