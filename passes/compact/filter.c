// A filter is recognised by what its arithmetic comes to, and not by its spelling: the scatter's
// index is evaluated for a kept element and for a dropped one, and the destination's size for an
// empty input and for any other.
#include "passes/compact/filter.h"

#include "ir/analysis/operators.h"
#include "ir/scalar.h"
#include "ir/walk.h"

enum {
  // Expressions share parts, so a search of them is cut off.
  MAX_STEPS = 4096
};

typedef enum {
  BASE_UNKNOWN,
  BASE_ZERO,
  BASE_RANK,
  BASE_TOTAL,
  BASE_LENGTH
} Base;

// An integer or a bool that is base + offset.
typedef struct {
  Base base;
  int64_t offset;
} Term;

typedef struct {
  const Filter *filter;
  bool is_kept;
  bool is_of_size; // The destination's size is evaluated, and not something of one element.
  bool is_empty;
  size_t steps;
} Assumption;

static const Term unknown = {BASE_UNKNOWN, 0};

static Value *length_of(const Filter *filter) {
  return filter->scan->operands.at[0];
}

static const Region *last_region(const Filter *filter) {
  return scan_last_region(filter->scan);
}

static Value *rank_of(const Filter *filter) {
  return last_region(filter)->parameters.at[1];
}

static bool reads_scan(const Filter *filter, const Op *op) {
  return op && op->code == OP_INDEX && op->operands.at[0]->op == filter->scan &&
         op->operands.count == 2;
}

bool filter_reads_element(const Filter *filter, const Op *op) {
  return reads_scan(filter, op) &&
         op->operands.at[1] == filter->scatter->regions.at[0]->parameters.at[0];
}

FilterSearch filter_search_new(Arena *arena, const Function *function) {
  return (FilterSearch){
      aliases_find(arena, function), uses_find(arena, function), {.map.arena = arena}};
}

typedef struct {
  uint32_t code;
  uint32_t left;
  uint32_t right;
} Comparison;

// Whether a check of the comparison has passed by the time of the op, which is the latest one met.
static bool has_passed(const FilterSearch *search, Comparison comparison, const Op *op) {
  const Op *check = dictionary_get(&search->checks, &comparison, sizeof comparison);
  while (check && op && op->parent != check->parent) {
    op = op->parent->parent;
  }
  return check && op;
}

void filter_search_pass_check(FilterSearch *search, Op *check) {
  const Op *test = check->operands.at[0]->op;
  if (!test || test->operands.count != 2) {
    return;
  }
  Comparison comparison = {test->code, test->operands.at[0]->id, test->operands.at[1]->id};
  if (!has_passed(search, comparison, check)) {
    dictionary_put(&search->checks, &comparison, sizeof comparison, check);
  }
}

static bool is_checked(const Filter *filter, Opcode code, const Value *left, const Value *right) {
  return has_passed(filter->search, (Comparison){code, left->id, right->id}, filter->scan);
}

// An array that was made with a size has the greater of that and 0 as its length.
static bool is_length(const Filter *filter, Value *value) {
  const Op *clamp = value_defined_by(length_of(filter), OP_MAX);
  return value == length_of(filter) ||
         (clamp && clamp->operands.at[0] == value && value_is_integer(clamp->operands.at[1], 0) &&
          is_checked(filter, OP_LE, clamp->operands.at[1], value));
}

static bool is_last_index(const Filter *filter, const Value *index) {
  const Value *length = length_of(filter);
  if (index->kind == VALUE_LITERAL && length->kind == VALUE_LITERAL) {
    return value_integer(index) == value_integer(length) - 1;
  }
  const Op *sum = value_defined_by(index, OP_ADD);
  return sum && is_length(filter, sum->operands.at[0]) && value_is_integer(sum->operands.at[1], -1);
}

static bool filter_reads_total(const Filter *filter, const Op *op) {
  return reads_scan(filter, op) && is_last_index(filter, op->operands.at[1]) &&
         last_region(filter)->yields.at[op->operands.at[0]->position] == rank_of(filter);
}

// Follows a value of the scatter or of the scan's last region back to where it is computed.
static Value *origin(const Filter *filter, Value *value) {
  const Region *body = filter->scan->regions.at[0];
  if (filter_reads_element(filter, value->op)) {
    value = last_region(filter)->yields.at[value->op->operands.at[0]->position];
  }
  if (value->region == last_region(filter) && value->position > 1) {
    return body->yields.at[value->position - 1];
  }
  bool is_index = value->position == 0 && (value->region == last_region(filter) ||
                                           value->region == filter->scatter->regions.at[0]);
  return is_index ? body->parameters.at[0] : value;
}

static bool are_same(Assumption *assumption, Value *first, Value *second) {
  first = origin(assumption->filter, first);
  second = origin(assumption->filter, second);
  const Op *left = first->op;
  const Op *right = second->op;
  if (first == second || !left || !right || ++assumption->steps > MAX_STEPS) {
    return first == second;
  }
  bool is_same = left->code == right->code && left->operands.count == right->operands.count &&
                 (opcode_is_scalar(left->code) || left->code == OP_INDEX);
  for (size_t i = 0; is_same && i < left->operands.count; i++) {
    is_same = are_same(assumption, left->operands.at[i], right->operands.at[i]);
  }
  return is_same;
}

static Term evaluate(Assumption *assumption, Value *value);

static Term fold_constants(const Op *op, const Term *operands, size_t count) {
  uint64_t bits[3] = {0};
  for (size_t i = 0; i < count; i++) {
    bits[i] = scalar_truncate(op->operands.at[i]->type.scalar, (uint64_t)operands[i].offset);
  }
  Scalar to = op->results.at[0]->type.scalar;
  uint64_t result = 0;
  if (!scalar_evaluate(op->code, op->operands.at[0]->type.scalar, to, bits, &result)) {
    return unknown;
  }
  return (Term){BASE_ZERO, scalar_to_integer(to, result)};
}

// A rank, the total or the length, which has a least value and no greatest, against a small
// constant.
static Term fold_mixed(const Assumption *assumption, const Op *op, const Term *operands) {
  size_t moving = operands[0].base == BASE_ZERO;
  Term term = operands[moving];
  int64_t constant = operands[1 - moving].offset;
  if (operands[1 - moving].base != BASE_ZERO || constant < INT32_MIN || constant > INT32_MAX) {
    return unknown;
  }
  if (op->code == OP_ADD || (op->code == OP_SUB && moving == 0)) {
    return (Term){term.base, op->code == OP_ADD ? term.offset + constant : term.offset - constant};
  }
  if (op->code == OP_MUL && (constant == 0 || constant == 1)) {
    return constant == 0 ? operands[1 - moving] : term;
  }
  int64_t least = term.offset + (term.base == BASE_LENGTH || assumption->is_kept);
  if (op->code == OP_MAX && least >= constant) {
    return term;
  }
  if (!op_has_trait(op, TRAIT_COMPARES) || least < constant || constant < 0) {
    return unknown;
  }
  // The answer holds if it is the same for the least value and for any larger one.
  Term low[2] = {operands[0], operands[1]};
  Term high[2] = {operands[0], operands[1]};
  low[moving].offset = least;
  high[moving].offset = least + 1;
  Term answer = fold_constants(op, low, 2);
  return answer.offset == fold_constants(op, high, 2).offset ? answer : unknown;
}

static Term evaluate_arithmetic(Assumption *assumption, const Op *op) {
  Term operands[3] = {unknown, unknown, unknown};
  bool are_constants = true;
  for (size_t i = 0; i < op_inputs(op).count; i++) {
    operands[i] = evaluate(assumption, op->operands.at[i]);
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
  return op_inputs(op).count == 2 ? fold_mixed(assumption, op, operands) : unknown;
}

static Term evaluate_choice(Assumption *assumption, const Op *op, size_t position) {
  Term condition = evaluate(assumption, op->operands.at[0]);
  if (condition.base != BASE_ZERO) {
    return unknown;
  }
  size_t arm = condition.offset ? 0 : 1;
  return evaluate(assumption, op->code == OP_SELECT ? op->operands.at[1 + arm]
                                                    : op->regions.at[arm]->yields.at[position]);
}

static Term evaluate(Assumption *assumption, Value *value) {
  const Filter *filter = assumption->filter;
  value = origin(filter, value);
  const Op *op = value->op;
  if (!scalar_is(value->type.scalar, CLASS_BITS) || ++assumption->steps > MAX_STEPS) {
    return unknown;
  }
  if (value->kind == VALUE_LITERAL) {
    return (Term){BASE_ZERO, value_integer(value)};
  }
  if (is_length(filter, value)) {
    return (Term){assumption->is_empty ? BASE_ZERO : BASE_LENGTH, 0};
  }
  if (value == rank_of(filter)) {
    return (Term){BASE_RANK, 0};
  }
  if (!assumption->is_empty && filter_reads_total(filter, op)) {
    return (Term){BASE_TOTAL, 0};
  }
  if (value->type.scalar == SCALAR_BOOL && are_same(assumption, value, filter->keep)) {
    return assumption->is_of_size ? unknown : (Term){BASE_ZERO, assumption->is_kept};
  }
  if (op && (op->code == OP_SELECT || op->code == OP_IF)) {
    return evaluate_choice(assumption, op, value->position);
  }
  return op && opcode_is_scalar(op->code) ? evaluate_arithmetic(assumption, op) : unknown;
}

static bool comes_to(Assumption assumption, Value *value, Base base, int64_t offset) {
  Term term = evaluate(&assumption, value);
  return term.base == base && term.offset == offset;
}

static bool is_out_of_range(Term index) {
  bool is_past_end = (index.base == BASE_TOTAL || index.base == BASE_LENGTH) && index.offset >= 0;
  return is_past_end || (index.base == BASE_ZERO && index.offset < 0);
}

static bool has_filter_arithmetic(const Filter *filter, Value *index, Value *size) {
  Assumption kept = {.filter = filter, .is_kept = true};
  Assumption dropped = {.filter = filter};
  Assumption filled = {.filter = filter, .is_of_size = true};
  Assumption empty = {.filter = filter, .is_of_size = true, .is_empty = true};
  Value *flag = filter->scan->regions.at[0]->yields.at[0];
  const Value *length = length_of(filter);
  bool may_be_empty = length->kind != VALUE_LITERAL || length->bits == 0;
  return comes_to(kept, flag, BASE_ZERO, 1) && comes_to(dropped, flag, BASE_ZERO, 0) &&
         comes_to(kept, index, BASE_RANK, -1) && comes_to(filled, size, BASE_TOTAL, 0) &&
         (!may_be_empty || comes_to(empty, size, BASE_ZERO, 0)) &&
         is_out_of_range(evaluate(&dropped, index));
}

static bool may_depend_on_rank(Assumption *assumption, Arena *arena, Value *value) {
  const Filter *filter = assumption->filter;
  value = origin(filter, value);
  if (value == rank_of(filter) || ++assumption->steps > MAX_STEPS) {
    return true;
  }
  bool is_computed = value->op && (value_is_inside_op(value, filter->scatter) ||
                                   value_is_inside(value, last_region(filter)));
  Values used = is_computed ? op_free_values(arena, value->op) : NO_VALUES;
  for (size_t i = 0; i < used.count; i++) {
    if (may_depend_on_rank(assumption, arena, used.at[i])) {
      return true;
    }
  }
  return false;
}

static bool does_more_than_read(Op *op, void *state) {
  (void)state;
  return !opcode_is_scalar(op->code) && !op_is_guard(op) && op->code != OP_INDEX &&
         (op->code != OP_IF || values_contain_array(op->results));
}

// In the one pass, an op runs before the ranks are known.
static bool can_run_early(const Filter *filter, Arena *arena, Op *op) {
  if (op_is_speculatable(op)) {
    return true;
  }
  Values used = op_free_values(arena, op);
  for (size_t i = 0; i < used.count; i++) {
    if (may_depend_on_rank(&(Assumption){.filter = filter}, arena, used.at[i])) {
      return false;
    }
  }
  return !walk_op(op, does_more_than_read, NULL);
}

static void want(Map *wanted, Values values) {
  for (size_t i = 0; i < values.count; i++) {
    set_add(wanted, value_binder(values.at[i]));
  }
}

static bool is_wanted(const Map *wanted, const Op *op) {
  return set_has_any(wanted, op->results) || (op->token && set_has(wanted, op->token));
}

static bool are_ready_at_scan(const Aliases *aliases, const Filter *filter, Values values) {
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
static bool can_move_values(const Aliases *aliases, Filter *filter) {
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
    can_move = !may_depend_on_rank(&(Assumption){.filter = filter}, arena, filter->values.at[i]);
  }
  return can_move;
}

static bool is_own_contribution(const Filter *filter, const Op *op) {
  for (size_t i = 0; i < filter->contributions.count; i++) {
    if (filter->contributions.at[i] == op) {
      return true;
    }
  }
  return false;
}

static bool is_own_accumulator(const Filter *filter, const Value *value) {
  for (size_t i = 0; i < filter->contributions.count; i++) {
    if (filter->contributions.at[i]->operands.at[0] == value) {
      return true;
    }
  }
  return false;
}

// Whether what else the scatter's kernel does needs the scan's results.
static bool other_work_reads_scan(Arena *arena, const Filter *filter) {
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

static bool are_uses_known(const Filter *filter, const Value *value) {
  Ops users = users_of(&filter->search->uses, value);
  for (size_t i = 0; i < users.count; i++) {
    const Op *op = users.at[i];
    if (!op || !(is_own_contribution(filter, op) || op->code == OP_CLOSE ||
                 filter_reads_element(filter, op) || filter_reads_total(filter, op))) {
      return false;
    }
  }
  return true;
}

// Finds any use of the ranks or of the accumulators that the filter does not account for.
static bool has_other_use(const Filter *filter) {
  bool are_known = true;
  for (size_t i = 0; i < filter->scan->results.count; i++) {
    are_known &= are_uses_known(filter, filter->scan->results.at[i]);
  }
  for (size_t i = 0; i < filter->contributions.count; i++) {
    are_known &= are_uses_known(filter, filter->contributions.at[i]->operands.at[0]);
  }
  return !are_known;
}

static bool sums_flags(Filter *filter) {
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
         !region_contains(scan->regions.at[0], OP_CONTRIBUTE);
}

static bool stores_survivors(const Filter *filter, const Op *op) {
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

// The op beside the scan that holds this one.
static Op *enclosing_sibling(const Filter *filter, Op *op) {
  while (op->parent != filter->scan->parent) {
    op = op->parent->parent;
  }
  return op;
}

// Only the scatter may read more of the scan than its total, so any op that does will find it.
static Op *find_reader(const Filter *filter) {
  for (size_t i = 0; i < filter->scan->results.count; i++) {
    Ops users = users_of(&filter->search->uses, filter->scan->results.at[i]);
    for (size_t k = 0; k < users.count; k++) {
      if (users.at[k] && !filter_reads_total(filter, users.at[k])) {
        return enclosing_sibling(filter, users.at[k]);
      }
    }
  }
  return NULL;
}

static bool find_scatter(Arena *arena, Filter *filter) {
  Op *kernel = find_reader(filter);
  if (!kernel || !op_is_segop(kernel) ||
      !values_equal(op_inputs(kernel), op_inputs(filter->scan))) {
    return false;
  }
  filter->scatter = kernel;
  FOR_EACH_OP (op, kernel->regions.at[0]) {
    if (stores_survivors(filter, op)) {
      VECTOR_PUSH(arena, &filter->contributions, op);
      values_append(arena, &filter->values, op_group(op, LABEL_VALUES));
    }
  }
  return filter->contributions.count > 0;
}

bool filter_match(const FilterSearch *search, Op *segscan, Filter *filter) {
  const Aliases *aliases = &search->aliases;
  *filter = (Filter){.search = search, .scan = segscan};
  return segscan->results.count > 0 && sums_flags(filter) && find_scatter(aliases->arena, filter) &&
         tuple_bytes(filter->values) <= MAX_TUPLE_BYTES / 2 && can_move_values(aliases, filter) &&
         !other_work_reads_scan(aliases->arena, filter) && !has_other_use(filter);
}
