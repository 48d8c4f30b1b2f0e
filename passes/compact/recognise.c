// A filter is recognised by what its arithmetic comes to, and not by its spelling. The scatter's
// index is evaluated symbolically for a kept element and for a dropped one, and the destination's
// size for an empty input and for any other. Then the scatter must be able to move into the scan.
#include "passes/compact/recognise.h"

#include "ir/scalar.h"
#include "ir/walk.h"
#include "passes/common/filters.h"

enum {
  // Expressions share parts, so a search of them is cut off.
  MAX_STEPS = 4096,
  MAX_FILLING_OPS = 4,
};

typedef enum {
  BASE_UNKNOWN,
  BASE_ZERO,
  BASE_RANK,
  BASE_TOTAL,
  BASE_LENGTH,   // Of an input that is not empty.
  BASE_NEGATIVE, // Some number below 0.
} SymbolicBase;

// An integer or a bool that is base + offset.
typedef struct {
  SymbolicBase base;
  int64_t offset;
} Symbolic;

// What an expression is evaluated for.
typedef enum {
  FOR_KEPT_ELEMENT,
  FOR_DROPPED_ELEMENT,
  FOR_SOME_ELEMENTS,
  FOR_NO_ELEMENTS,
  FOR_NEGATIVE_SIZE, // There are no elements, since the length is max(k, 0) and k is negative.
} Situation;

typedef struct {
  const SpelledFilter *filter;
  Situation situation;
  size_t steps;
} Evaluation;

static const Symbolic unknown = {BASE_UNKNOWN, 0};

static Value *length_of(const SpelledFilter *filter) {
  return filter->scan->operands.at[0];
}

static const Region *last_region(const SpelledFilter *filter) {
  return scan_last_region(filter->scan);
}

static Value *rank_of(const SpelledFilter *filter) {
  return last_region(filter)->parameters.at[1];
}

static bool reads_scan(const SpelledFilter *filter, const Op *op) {
  return op && op->code == OP_INDEX && op->operands.at[0]->op == filter->scan &&
         op->operands.count == 2;
}

bool reads_own_element(const SpelledFilter *filter, const Op *op) {
  return reads_scan(filter, op) &&
         op->operands.at[1] == filter->scatter->regions.at[0]->parameters.at[0];
}

// An array that is made with a size k has max(k, 0) as its length. This gives k, or else null.
static const Value *unclamped_length(const SpelledFilter *filter) {
  Value *length = length_of(filter);
  return unclamped(length) != length ? unclamped(length) : NULL;
}

// Whether the value is the length, provided that there are any elements.
static bool is_length(const SpelledFilter *filter, const Value *value) {
  return value == length_of(filter) || value == unclamped_length(filter);
}

static bool is_last_index(const SpelledFilter *filter, const Value *index) {
  const Value *length = length_of(filter);
  if (index->kind == VALUE_LITERAL && length->kind == VALUE_LITERAL) {
    return value_integer(index) == value_integer(length) - 1;
  }
  const Op *sum = value_defined_by(index, OP_ADD);
  return sum && is_length(filter, sum->operands.at[0]) && value_is_integer(sum->operands.at[1], -1);
}

bool reads_last_element(const SpelledFilter *filter, const Op *op) {
  return reads_scan(filter, op) && is_last_index(filter, op->operands.at[1]);
}

static bool reads_total(const SpelledFilter *filter, const Op *op) {
  return reads_last_element(filter, op) &&
         last_region(filter)->yields.at[op->operands.at[0]->position] == rank_of(filter);
}

// Follows a value of the scatter or of the scan's last region back to where it is computed.
static Value *origin(const SpelledFilter *filter, Value *value) {
  const Region *body = filter->scan->regions.at[0];
  if (reads_own_element(filter, value->op)) {
    value = last_region(filter)->yields.at[value->op->operands.at[0]->position];
  }
  if (value->region == last_region(filter) && value->position > 1) {
    return body->yields.at[value->position - 1];
  }
  bool is_index = value->position == 0 && (value->region == last_region(filter) ||
                                           value->region == filter->scatter->regions.at[0]);
  return is_index ? body->parameters.at[0] : value;
}

// Whether two values are computed in the same way, though one may be in the scan and the other in
// the scatter.
static bool are_same(Evaluation *evaluation, Value *first, Value *second) {
  first = origin(evaluation->filter, first);
  second = origin(evaluation->filter, second);
  const Op *left = first->op;
  const Op *right = second->op;
  if (map_get(evaluation->filter->twins, first) == second) {
    return true;
  }
  if (first == second || !left || !right || ++evaluation->steps > MAX_STEPS) {
    return first == second;
  }
  bool is_same = left->code == right->code && left->operands.count == right->operands.count &&
                 (opcode_is_scalar(left->code) || left->code == OP_INDEX);
  for (size_t i = 0; is_same && i < left->operands.count; i++) {
    is_same = are_same(evaluation, left->operands.at[i], right->operands.at[i]);
  }
  if (is_same) {
    map_put(evaluation->filter->twins, first, second);
  }
  return is_same;
}

// Symbolic evaluation.

static Symbolic evaluate(Evaluation *evaluation, Value *value);

static Symbolic fold_constants(const Op *op, const Symbolic *operands, size_t count) {
  uint64_t bits[3] = {0};
  for (size_t i = 0; i < count; i++) {
    bits[i] = scalar_truncate(op->operands.at[i]->type.scalar, (uint64_t)operands[i].offset);
  }
  Scalar to = op->results.at[0]->type.scalar;
  uint64_t result = 0;
  if (!scalar_evaluate(op->code, op->operands.at[0]->type.scalar, to, bits, &result)) {
    return unknown;
  }
  return (Symbolic){BASE_ZERO, scalar_to_integer(to, result)};
}

// An op on a small constant and a symbol. A rank, the total and the length each have a least value
// and no greatest.
static Symbolic fold_mixed(const Evaluation *evaluation, const Op *op, const Symbolic *operands) {
  size_t moving = operands[0].base == BASE_ZERO;
  Symbolic symbolic = operands[moving];
  int64_t constant = operands[1 - moving].offset;
  if (operands[1 - moving].base != BASE_ZERO || constant < INT32_MIN || constant > INT32_MAX) {
    return unknown;
  }
  Symbolic low[2] = {operands[0], operands[1]};
  if (symbolic.base == BASE_NEGATIVE) {
    bool is_like_minus_one =
        constant >= 0 && (op->code == OP_MAX || op_has_trait(op, TRAIT_COMPARES));
    low[moving].offset = -1;
    return is_like_minus_one ? fold_constants(op, low, 2) : unknown;
  }
  if (op->code == OP_ADD || (op->code == OP_SUB && moving == 0)) {
    return (Symbolic){symbolic.base,
                      op->code == OP_ADD ? symbolic.offset + constant : symbolic.offset - constant};
  }
  if (op->code == OP_MUL && (constant == 0 || constant == 1)) {
    return constant == 0 ? operands[1 - moving] : symbolic;
  }
  int64_t least =
      symbolic.offset + (symbolic.base == BASE_LENGTH || evaluation->situation == FOR_KEPT_ELEMENT);
  if (op->code == OP_MAX && least >= constant) {
    return symbolic;
  }
  if (!op_has_trait(op, TRAIT_COMPARES) || least < constant || constant < 0) {
    return unknown;
  }
  // The answer holds if it is the same for the least value and for any larger one.
  Symbolic high[2] = {operands[0], operands[1]};
  low[moving].offset = least;
  high[moving].offset = least + 1;
  Symbolic answer = fold_constants(op, low, 2);
  return answer.offset == fold_constants(op, high, 2).offset ? answer : unknown;
}

static Symbolic evaluate_arithmetic(Evaluation *evaluation, const Op *op) {
  Symbolic operands[3] = {unknown, unknown, unknown};
  bool are_constants = true;
  for (size_t i = 0; i < op_inputs(op).count; i++) {
    operands[i] = evaluate(evaluation, op->operands.at[i]);
    if (operands[i].base == BASE_UNKNOWN) {
      return unknown;
    }
    are_constants &= operands[i].base == BASE_ZERO;
  }
  if (are_constants) {
    return fold_constants(op, operands, op_inputs(op).count);
  }
  if (op->code == OP_CAST) {
    bool keeps_value = op->results.at[0]->type.scalar == SCALAR_I64 &&
                       scalar_is(op->operands.at[0]->type.scalar, CLASS_SIGNED);
    return keeps_value ? operands[0] : unknown;
  }
  return op_inputs(op).count == 2 ? fold_mixed(evaluation, op, operands) : unknown;
}

static Symbolic evaluate_choice(Evaluation *evaluation, const Op *op, size_t position) {
  Symbolic condition = evaluate(evaluation, op->operands.at[0]);
  if (condition.base != BASE_ZERO) {
    return unknown;
  }
  size_t arm = condition.offset ? 0 : 1;
  return evaluate(evaluation, op->code == OP_SELECT ? op->operands.at[1 + arm]
                                                    : op->regions.at[arm]->yields.at[position]);
}

static Symbolic evaluate(Evaluation *evaluation, Value *value) {
  const SpelledFilter *filter = evaluation->filter;
  value = origin(filter, value);
  const Op *op = value->op;
  if (!scalar_is(value->type.scalar, CLASS_BITS) || ++evaluation->steps > MAX_STEPS) {
    return unknown;
  }
  if (value->kind == VALUE_LITERAL) {
    return (Symbolic){BASE_ZERO, value_integer(value)};
  }
  Situation situation = evaluation->situation;
  bool is_empty = situation == FOR_NO_ELEMENTS || situation == FOR_NEGATIVE_SIZE;
  if (situation == FOR_NEGATIVE_SIZE && value == unclamped_length(filter)) {
    return (Symbolic){BASE_NEGATIVE, 0};
  }
  if (is_length(filter, value)) {
    return (Symbolic){is_empty ? BASE_ZERO : BASE_LENGTH, 0};
  }
  if (value == rank_of(filter)) {
    return (Symbolic){BASE_RANK, 0};
  }
  // With no elements the read is out of bounds. Its check stays, so its value does not matter.
  if (reads_total(filter, op)) {
    return (Symbolic){is_empty ? BASE_ZERO : BASE_TOTAL, 0};
  }
  if (value->type.scalar == SCALAR_BOOL && are_same(evaluation, value, filter->keep)) {
    bool is_of_element = situation == FOR_KEPT_ELEMENT || situation == FOR_DROPPED_ELEMENT;
    return is_of_element ? (Symbolic){BASE_ZERO, situation == FOR_KEPT_ELEMENT} : unknown;
  }
  if (op && (op->code == OP_SELECT || op->code == OP_IF)) {
    return evaluate_choice(evaluation, op, value->position);
  }
  return op && opcode_is_scalar(op->code) ? evaluate_arithmetic(evaluation, op) : unknown;
}

static bool comes_to(const SpelledFilter *filter, Situation situation, Value *value,
                     Symbolic expected) {
  Symbolic symbolic = evaluate(&(Evaluation){filter, situation, 0}, value);
  return symbolic.base == expected.base && symbolic.offset == expected.offset;
}

static bool is_out_of_range(Symbolic index) {
  bool is_past_end = (index.base == BASE_TOTAL || index.base == BASE_LENGTH) && index.offset >= 0;
  return is_past_end || (index.base == BASE_ZERO && index.offset < 0);
}

// Whether a scatter to this index, into an array of this size, writes just the kept elements.
static bool has_filter_arithmetic(const SpelledFilter *filter, Value *index, Value *size) {
  const Symbolic zero = {BASE_ZERO, 0};
  Value *flag = filter->scan->regions.at[0]->yields.at[0];
  const Value *length = length_of(filter);
  bool may_be_empty = length->kind != VALUE_LITERAL || length->bits == 0;
  return comes_to(filter, FOR_KEPT_ELEMENT, flag, (Symbolic){BASE_ZERO, 1}) &&
         comes_to(filter, FOR_DROPPED_ELEMENT, flag, zero) &&
         comes_to(filter, FOR_KEPT_ELEMENT, index, (Symbolic){BASE_RANK, -1}) &&
         is_out_of_range(evaluate(&(Evaluation){filter, FOR_DROPPED_ELEMENT, 0}, index)) &&
         comes_to(filter, FOR_SOME_ELEMENTS, size, (Symbolic){BASE_TOTAL, 0}) &&
         (!may_be_empty || comes_to(filter, FOR_NO_ELEMENTS, size, zero)) &&
         (!unclamped_length(filter) || comes_to(filter, FOR_NEGATIVE_SIZE, size, zero));
}

// Moving the scatter into the scan.

// `seen` has the values that have been followed already.
static bool may_depend_on_rank(const SpelledFilter *filter, Map *seen, Value *value) {
  value = origin(filter, value);
  if (value == rank_of(filter) || seen->count > MAX_STEPS) {
    return true;
  }
  if (!set_add(seen, value)) {
    return false;
  }
  bool is_computed = value->op && (value_is_inside_op(value, filter->scatter) ||
                                   value_is_inside(value, last_region(filter)));
  Values used = is_computed ? op_free_values(seen->arena, value->op) : NO_VALUES;
  for (size_t i = 0; i < used.count; i++) {
    if (may_depend_on_rank(filter, seen, used.at[i])) {
      return true;
    }
  }
  return false;
}

static bool does_more_than_read(const Op *op) {
  return !op_is_scalar_code(op) && !op_is_guard(op);
}

// Whether the op can run in a segfilter's body, where the ranks are not known.
static bool can_run_early(const SpelledFilter *filter, Arena *arena, Op *op) {
  if (op_is_speculatable(op)) {
    return true;
  }
  Values used = op_free_values(arena, op);
  for (size_t i = 0; i < used.count; i++) {
    if (may_depend_on_rank(filter, &(Map){.arena = arena}, used.at[i])) {
      return false;
    }
  }
  return !op_holds(op, does_more_than_read);
}

static void want(Map *wanted, Values values) {
  for (size_t i = 0; i < values.count; i++) {
    set_add(wanted, value_binder(values.at[i]));
  }
}

static bool is_wanted(const Map *wanted, const Op *op) {
  return set_has_any(wanted, op->results) || (op->token && set_has(wanted, op->token));
}

// Whether the values can be had where the scan is: none needs its token, or a later op.
static bool are_ready_at_scan(const Aliases *aliases, const SpelledFilter *filter, Values values) {
  size_t scan_number = op_span(aliases, filter->scan).first;
  for (size_t i = 0; i < values.count; i++) {
    const Value *value = value_binder(values.at[i]);
    if (value == filter->scan->token || (value->op && !value_is_inside_op(value, filter->scatter) &&
                                         op_span(aliases, value->op).first > scan_number)) {
      return false;
    }
  }
  return true;
}

// Finds the ops that compute and guard the values, and returns whether they can all run in the
// scan's body.
static bool can_move_values(const Aliases *aliases, SpelledFilter *filter) {
  Arena *arena = aliases->arena;
  const Region *body = filter->scatter->regions.at[0];
  Map wanted = {.arena = arena};
  want(&wanted, filter->values);
  FOR_EACH_OP_REVERSE (op, body) {
    want(&wanted, is_wanted(&wanted, op) ? op_free_values(arena, op) : NO_VALUES);
  }
  bool can_move = are_ready_at_scan(aliases, filter, filter->values);
  FOR_EACH_OP (op, body) {
    if (is_wanted(&wanted, op)) {
      VECTOR_PUSH(arena, &filter->moved, op);
      can_move = can_move && can_run_early(filter, arena, op) &&
                 are_ready_at_scan(aliases, filter, op_free_values(arena, op));
    }
  }
  FOR_EACH_OP (op, last_region(filter)) {
    can_move = can_move && can_run_early(filter, arena, op);
  }
  for (size_t i = 0; can_move && i < filter->values.count; i++) {
    can_move = !may_depend_on_rank(filter, &(Map){.arena = arena}, filter->values.at[i]);
  }
  return can_move;
}

static bool is_own_contribution(const SpelledFilter *filter, const Op *op) {
  for (size_t i = 0; i < filter->contributions.count; i++) {
    if (filter->contributions.at[i] == op) {
      return true;
    }
  }
  return false;
}

static bool is_own_accumulator(const SpelledFilter *filter, const Value *value) {
  for (size_t i = 0; i < filter->contributions.count; i++) {
    if (filter->contributions.at[i]->operands.at[0] == value) {
      return true;
    }
  }
  return false;
}

// Whether what else the scatter's kernel does needs the scan's results.
static bool other_work_reads_scan(Arena *arena, const SpelledFilter *filter) {
  const Region *body = filter->scatter->regions.at[0];
  Map wanted = {.arena = arena};
  want(&wanted, body->yields);
  FOR_EACH_OP_REVERSE (op, body) {
    if (set_has_any(&wanted, op->results) ||
        (op_contains_trait(op, TRAIT_EFFECT) && !is_own_contribution(filter, op))) {
      want(&wanted, op_free_values(arena, op));
    }
  }
  return set_has_any(&wanted, filter->scan->results);
}

// The op in the scan's region that holds this one.
static Op *enclosing_sibling(const SpelledFilter *filter, Op *op) {
  while (op->parent != filter->scan->parent) {
    op = op->parent->parent;
  }
  return op;
}

// Whether the op only makes what the destinations start with, all of which the scatter replaces.
// Futhark starts them as a copy of the input.
static bool only_fills_destinations(const Uses *uses, const SpelledFilter *filter, Op *op,
                                    size_t depth) {
  op = enclosing_sibling(filter, op);
  if (op->code == OP_OPEN) {
    return is_own_accumulator(filter, op->results.at[0]);
  }
  bool only_fills = depth < MAX_FILLING_OPS && !op_contains_trait(op, TRAIT_EFFECT) &&
                    (op->code == OP_VIEW || op->code == OP_COPY || op->code == OP_SEGMAP);
  for (size_t i = 0; only_fills && i < op->results.count; i++) {
    Ops users = users_of(uses, op->results.at[i]);
    for (size_t k = 0; only_fills && k < users.count; k++) {
      only_fills = users.at[k] && only_fills_destinations(uses, filter, users.at[k], depth + 1);
    }
  }
  return only_fills;
}

static bool are_uses_known(const Uses *uses, const SpelledFilter *filter, const Value *value) {
  Ops users = users_of(uses, value);
  for (size_t i = 0; i < users.count; i++) {
    Op *op = users.at[i];
    if (!op || !(is_own_contribution(filter, op) || op->code == OP_CLOSE ||
                 reads_own_element(filter, op) || reads_total(filter, op) ||
                 only_fills_destinations(uses, filter, op, 0))) {
      return false;
    }
  }
  return true;
}

// Finds any use of the ranks or of the accumulators that the filter does not account for.
static bool has_other_use(const Uses *uses, const SpelledFilter *filter) {
  bool are_known = true;
  for (size_t i = 0; i < filter->scan->results.count; i++) {
    are_known &= are_uses_known(uses, filter, filter->scan->results.at[i]);
  }
  for (size_t i = 0; i < filter->contributions.count; i++) {
    are_known &= are_uses_known(uses, filter, filter->contributions.at[i]->operands.at[0]);
  }
  return !are_known;
}

// Finding the parts.

static bool is_unfit_for_filter(const Op *op) {
  return op->code == OP_CONTRIBUTE || op_is_kernel(op);
}

// Whether the scan adds up numbers that one bool decides, and notes that bool.
static bool sums_flags(SpelledFilter *filter) {
  const Op *scan = filter->scan;
  const Region *operator_region = op_operator(scan);
  const Op *sum = value_defined_by(operator_region->yields.at[0], OP_ADD);
  const Op *flag = scan->regions.at[0]->yields.at[0]->op;
  if (scan->operands.count != 2 || !value_is_integer(scan->operands.at[1], 0) || !sum || !flag ||
      region_op_count(operator_region) != 1 || sum->operands.at[0] == sum->operands.at[1] ||
      sum->operands.at[0]->region != operator_region ||
      sum->operands.at[1]->region != operator_region ||
      (flag->code != OP_CAST && flag->code != OP_SELECT && flag->code != OP_IF)) {
    return false;
  }
  // Narrower ranks would wrap in arrays of ordinary sizes.
  filter->keep = flag->operands.at[0];
  return filter->keep->type.scalar == SCALAR_BOOL && !value_is_constant(filter->keep) &&
         scalar_bytes(sum->results.at[0]->type.scalar) >= sizeof(int32_t) &&
         !region_holds(scan->regions.at[0], is_unfit_for_filter);
}

static bool stores_kept_elements(const SpelledFilter *filter, const Op *op) {
  if (op->code != OP_CONTRIBUTE || is_own_accumulator(filter, op->operands.at[0])) {
    return false;
  }
  const Op *open = accumulator_scope(op->operands.at[0]);
  Values destinations = op_inputs(open);
  for (size_t i = 0; i < destinations.count; i++) {
    if (value_rank(destinations.at[i]) != 1) {
      return false;
    }
  }
  return !op_operator(open) && open->parent == filter->scan->parent &&
         has_filter_arithmetic(filter, op_value(op, LABEL_AT), value_size(destinations.at[0], 0));
}

static bool is_contribution(const Op *op) {
  return op->code == OP_CONTRIBUTE;
}

// The first kernel that reads more of the scan than its total, and scatters.
static Op *find_reader(const Uses *uses, const SpelledFilter *filter) {
  for (size_t i = 0; i < filter->scan->results.count; i++) {
    Ops users = users_of(uses, filter->scan->results.at[i]);
    for (size_t k = 0; k < users.count; k++) {
      Op *reader = users.at[k] ? enclosing_sibling(filter, users.at[k]) : NULL;
      if (reader && !reads_total(filter, users.at[k]) && op_holds(reader, is_contribution)) {
        return reader;
      }
    }
  }
  return NULL;
}

static bool find_scatter(Arena *arena, const Uses *uses, SpelledFilter *filter) {
  Op *kernel = find_reader(uses, filter);
  if (!kernel || !op_is_segop(kernel) ||
      !values_equal(op_inputs(kernel), op_inputs(filter->scan))) {
    return false;
  }
  filter->scatter = kernel;
  FOR_EACH_OP (op, kernel->regions.at[0]) {
    if (stores_kept_elements(filter, op)) {
      VECTOR_PUSH(arena, &filter->contributions, op);
      values_append(arena, &filter->values, op_group(op, LABEL_VALUES));
    }
  }
  return filter->contributions.count > 0;
}

bool recognise_filter(const Aliases *aliases, const Uses *uses, Op *segscan,
                      SpelledFilter *filter) {
  Arena *arena = aliases->arena;
  *filter = (SpelledFilter){.scan = segscan};
  filter->twins = ARENA_NEW(arena, Map);
  filter->twins->arena = arena;
  return segscan->results.count > 0 && sums_flags(filter) && find_scatter(arena, uses, filter) &&
         tuple_bytes(filter->values) <= MAX_PACKED_BYTES && can_move_values(aliases, filter) &&
         !other_work_reads_scan(arena, filter) && !has_other_use(uses, filter);
}
