#include "ir/guards.h"

#include "ir/modest.h"
#include "ir/walk.h"

// What a function that stays a call may do, itself or through its own calls.
enum {
  HAZARDS_KNOWN = 1,
  HAZARD_ASSERTS = 2,
  HAZARD_MAY_NOT_END = 4,
  HAZARD_TRUSTS_OPERANDS = 8,
  HAZARD_FAILS = 16,
};

static bool is_assert(const Op *op);
static bool is_failure(const Op *op);

// Adds what the op may do to its function's hazards. The function may still be at the source level,
// where an op that may fault checks for itself, and so can fail.
static bool add_hazards(Op *op, void *hazards) {
  *(unsigned *)hazards |= (is_failure(op) || op_may_fault(op) ? HAZARD_FAILS : 0) |
                          (is_assert(op) ? HAZARD_ASSERTS : 0) |
                          (op_may_not_end(op) ? HAZARD_MAY_NOT_END : 0) |
                          (op_trusts_operands(op) ? HAZARD_TRUSTS_OPERANDS : 0);
  return false;
}

// Whether the op calls a function that has the hazard. A function is searched only once.
static bool calls_with_hazard(const Op *op, unsigned hazard) {
  Function *callee = op->callee;
  if (callee && !callee->hazards) {
    callee->hazards = HAZARDS_KNOWN;
    walk_region(callee->body, add_hazards, &callee->hazards);
  }
  return callee && (callee->hazards & hazard);
}

Value *op_token(Op *op) {
  if (!op->token) {
    op->token = value_new(op->parent->function->module, VALUE_TOKEN, scalar_type(SCALAR_BOOL));
    op->token->op = op;
  }
  return op->token;
}

// Whether any op inside passes the test. An accumulator's operator runs until its `close`, and is
// counted there.
static bool holds_failure(Op *op, OpTest fails) {
  if (op->code != OP_CLOSE) {
    return op->code != OP_OPEN && op_holds(op, fails);
  }
  const Region *combine = op_operator(accumulator_scope(op->operands.at[0]));
  return combine && region_holds(combine, fails);
}

static bool is_assert(const Op *op) {
  return op->code == OP_ASSERT || calls_with_hazard(op, HAZARD_ASSERTS);
}

static bool is_failure(const Op *op) {
  return op_is_guard(op) || calls_with_hazard(op, HAZARD_FAILS);
}

bool op_can_fail(Op *op) {
  return holds_failure(op, is_failure);
}

bool op_can_fail_assert(Op *op) {
  return holds_failure(op, is_assert);
}

// Whether both are literals, and 0 <= low <= high - gap.
static bool are_literals_in_order(const Value *low, const Value *high, int64_t gap) {
  return low->kind == VALUE_LITERAL && high->kind == VALUE_LITERAL && value_integer(low) >= 0 &&
         value_integer(high) >= gap && value_integer(low) <= value_integer(high) - gap;
}

static bool is_in_range(const Value *position, const Value *size) {
  return counter_limit(position) == size || are_literals_in_order(position, size, 1);
}

static bool are_in_range(Values positions, const Value *array) {
  for (size_t axis = 0; axis < positions.count; axis++) {
    if (!is_in_range(positions.at[axis], value_size(array, axis))) {
      return false;
    }
  }
  return true;
}

AxisUse window_axis_use(Window window, size_t axis) {
  AxisUse use = {.position = window.start.at[axis]};
  for (size_t k = 0; k < window.shape.count; k++) {
    if (value_is_integer(window.axes.at[k], (int64_t)axis) &&
        !value_is_integer(window.step.at[k], 0)) {
      bool is_prefix = use.position && value_is_integer(use.position, 0) &&
                       value_is_integer(window.step.at[k], 1);
      use = (AxisUse){.length = is_prefix ? window.shape.at[k] : NULL};
    }
  }
  return use;
}

static bool fits_axis(AxisUse use, const Value *size) {
  if (use.length) {
    return use.length == size || are_literals_in_order(use.length, size, 0);
  }
  return use.position && is_in_range(use.position, size);
}

static bool is_inside(Window window, const Value *array) {
  for (size_t axis = 0; axis < value_rank(array); axis++) {
    if (!fits_axis(window_axis_use(window, axis), value_size(array, axis))) {
      return false;
    }
  }
  return true;
}

bool op_is_access_or_division(const Op *op) {
  switch (op->code) {
  case OP_INDEX:
  case OP_UPDATE:
  case OP_VIEW:
  case OP_UPDATE_VIEW:
  case OP_RESHAPE:
  case OP_TOPK:
    return true;
  default:
    return op_has_trait(op, TRAIT_DIVIDES);
  }
}

bool op_may_fault(const Op *op) {
  switch (op->code) {
  case OP_INDEX:
  case OP_UPDATE:
    return !are_in_range(op_group(op, LABEL_AT), op->operands.at[0]);
  case OP_VIEW:
  case OP_UPDATE_VIEW:
    return !is_inside(op_window(op), op->operands.at[0]);
  default:
    return op_is_access_or_division(op) && !op_is_speculatable(op);
  }
}

bool op_may_not_end(const Op *op) {
  return op->code == OP_WHILE || (op->code == OP_FOR && !count_is_modest(op->operands.at[0])) ||
         calls_with_hazard(op, HAZARD_MAY_NOT_END);
}

// Whether the array is known to be dense. A reshape of any other may have to copy it.
static bool is_surely_dense(const Value *array) {
  return array->op && (op_is_segop(array->op) || array->op->code == OP_RESHAPE);
}

Values op_counts(const Op *op) {
  switch (op->code) {
  case OP_FOR:
  case OP_SEGMAP:
  case OP_SEGREDUCE:
  case OP_SEGSCAN:
  case OP_SEGFILTER:
    return op_inputs(op);
  case OP_SCRATCH:
    return op_group(op, LABEL_SHAPE);
  case OP_RESHAPE:
    return is_surely_dense(op->operands.at[0]) ? NO_VALUES : op->operands.at[0]->type.sizes;
  case OP_COPY:
  case OP_SORT:
  case OP_TOPK:
  case OP_UPDATE:
  case OP_UPDATE_VIEW:
  case OP_OPEN:
    return op->operands.at[0]->type.sizes;
  default:
    return NO_VALUES;
  }
}

static bool has_immodest_rows(const Op *op) {
  for (size_t i = 0; op_is_segop(op) && i < op->results.count; i++) {
    if (!counts_are_modest(op->results.at[i]->type.sizes)) {
      return true;
    }
  }
  return false;
}

bool op_may_overrun(const Op *op) {
  return op->code == OP_WHILE || calls_with_hazard(op, HAZARD_TRUSTS_OPERANDS) ||
         !counts_are_modest(op_counts(op)) || has_immodest_rows(op);
}

bool op_trusts_operands(const Op *op) {
  return op_may_overrun(op) || (op_has_flag(op, FLAG_UNCHECKED) && op_may_fault(op));
}

Values without_tokens(Arena *arena, Values values) {
  Values data = NO_VALUES;
  for (size_t i = 0; i < values.count; i++) {
    if (!value_is_token(values.at[i])) {
      VECTOR_PUSH(arena, &data, values.at[i]);
    }
  }
  return data;
}

Values guards_union(Arena *arena, Values guards, Values more) {
  if (guards.count == 0 && more.count == 0) {
    return NO_VALUES;
  }
  guards.capacity = 0;
  for (size_t i = 0; i < more.count; i++) {
    if (!values_contain(guards, more.at[i])) {
      VECTOR_PUSH(arena, &guards, more.at[i]);
    }
  }
  return guards;
}

void rely_on(Builder *builder, Values tokens) {
  builder->guards = guards_union(&builder->module->arena, builder->guards, tokens);
}

void emit_as_proved(Builder *builder) {
  builder->attributes.flags |= FLAG_PROVED;
}

Value *emit_join(Builder *builder, Values tokens) {
  Op *join = op_begin(builder, OP_CHECK, VALUES(literal_bool(builder, true)));
  join->guards = values_copy(&builder->module->arena, tokens);
  op_end(builder, join);
  return op_token(join);
}

bool op_is_join(const Op *op) {
  return op->code == OP_CHECK && value_is_integer(op->operands.at[0], true);
}

// An accumulator's destinations must agree in size, and so must the rows that go into them.
static bool needs_equal_sizes(const Op *op) {
  if (op->code == OP_OPEN) {
    return op_inputs(op).count > 1 || values_contain_array(op_group(op, LABEL_INIT));
  }
  return op->code == OP_CONTRIBUTE && values_contain_array(op_group(op, LABEL_VALUES));
}

// Whether an op that cannot fault must still keep its guards. Every call does, since its callee may
// not have been built yet.
static bool has_use_for_guards(const Op *op, Level level) {
  if (level == LEVEL_SOURCE) {
    return op_has_trait(op, TRAIT_UNSAFE | TRAIT_DIVIDES);
  }
  return level == LEVEL_SEGOP &&
         (op_is_guard(op) || op->callee || op_may_overrun(op) || needs_equal_sizes(op) ||
          op->code == OP_TAKE || op->code == OP_PUT);
}

void trim_guards(Op *op) {
  if (op->guards.count == 0 && !op_has_flag(op, FLAG_PROVED)) {
    return;
  }
  Level level = op->parent->function->level;
  bool may_fault = level == LEVEL_SEGOP && op_may_fault(op);
  if (!may_fault && !has_use_for_guards(op, level)) {
    op->guards = NO_VALUES;
  }
  if (!may_fault || op->guards.count > 0 || op_has_flag(op, FLAG_UNCHECKED)) {
    op->attributes.flags &= ~(unsigned)FLAG_PROVED;
  }
}

void set_proved(Op *op, Values tokens) {
  op->guards = values_copy(&op->parent->function->module->arena, tokens);
  op->attributes.flags = (op->attributes.flags & ~(unsigned)FLAG_UNCHECKED) | FLAG_PROVED;
  trim_guards(op);
}

static bool erase(Op *op, void *state) {
  (void)state;
  op->guards = NO_VALUES;
  op->token = NULL;
  op->attributes.flags &= ~(unsigned)(FLAG_PROVED | FLAG_TRUSTED);
  return false;
}

void erase_guards(const Region *region) {
  walk_region(region, erase, NULL);
}
