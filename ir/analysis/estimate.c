#include "ir/analysis/estimate.h"

#include "ir/scalar.h"

static const double NS_PER_CYCLE = 1 / 1.98;
static const double WAIT_NS = 3300;
// For each multiprocessor.
static const double DRAM_BYTES_PER_CYCLE = 11.3;
// A launch that nearly reaches two bounds is slower than either.
static const double LESSER_BOUND_SHARE = 0.2;

enum {
  REGISTERS = 64 << 10, // Of a multiprocessor.
  MAX_RESIDENT_BLOCKS = 32,
  // Multiprocessors with more shared memory also hold more threads.
  SHARED_BYTES_PER_THREAD = 64,
  MAX_RESIDENT_THREADS = 2048,
  SHARED_BYTES_RESERVED = 1024, // For each block.
  BLOCK_TURNOVER = 400,         // The cycles from one block's end to the next one's start.
  // What is taken for a size or a count that only the data decide.
  NOMINAL_SIZE = 1024,
  NOMINAL_ITERATIONS = 16,
  // The most ops that are followed back from a size.
  MAX_CHAIN = 64,
};

// The target.

static Estimator *estimator_new(Builder *builder, Arena *arena, Value *multiprocessors,
                                Value *shared_limit) {
  Estimator *estimator = ARENA_NEW(arena, Estimator);
  *estimator = (Estimator){{builder, arena}, .typical.arena = arena};
  const Algebra *a = &estimator->algebra;
  estimator->multiprocessors = formula_of(a, multiprocessors);
  estimator->per_multiprocessor =
      formula_divide(a, formula_number(a, 1), estimator->multiprocessors);
  Formula shared = formula_of(a, shared_limit);
  estimator->shared_bytes = formula_plus(a, shared, SHARED_BYTES_RESERVED);
  estimator->resident_threads =
      formula_min(a, formula_times(a, shared, 1.0 / SHARED_BYTES_PER_THREAD),
                  formula_number(a, MAX_RESIDENT_THREADS));
  return estimator;
}

Estimator *estimator_on_host(Builder *builder, Arena *arena, const Op *subject) {
  Value *multiprocessors = emit(builder, OP_MULTIPROCESSORS, NO_VALUES);
  Value *shared_limit = emit(builder, OP_SHARED_LIMIT, NO_VALUES);
  Estimator *estimator = estimator_new(builder, arena, multiprocessors, shared_limit);
  estimator->subject = subject;
  return estimator;
}

// All its code folds, so the builder needs no region.
Estimator *estimator_of_numbers(Module *module, Arena *arena) {
  Builder *builder = ARENA_NEW(arena, Builder);
  builder->module = module;
  Estimator *estimator =
      estimator_new(builder, arena, literal_i64(builder, NOMINAL_MULTIPROCESSORS),
                    literal_i64(builder, NOMINAL_SHARED_LIMIT));
  estimator->is_numeric = true;
  return estimator;
}

// Sizes.

typedef struct {
  Value *value; // Null if there is none.
  bool is_exact;
  Value *size; // The same, but not below 0, once that has been asked for.
} TypicalValue;

static TypicalValue *remember(Estimator *estimator, const Value *integer, TypicalValue found) {
  TypicalValue *typical = ARENA_NEW(estimator->algebra.arena, TypicalValue);
  *typical = found;
  map_put(&estimator->typical, integer, typical);
  return typical;
}

void estimator_assume(Estimator *estimator, const Value *integer, Value *value) {
  remember(estimator, integer, (TypicalValue){value, .is_exact = true});
}

static TypicalValue *find_typical(Estimator *estimator, Value *integer, size_t chain);

// The host may run a division that the program never gets to, so its divisor is kept from 0.
static Value *repeat_scalar_op(Builder *builder, const Op *op, Values operands) {
  Scalar scalar = operands.at[0]->type.scalar;
  if (op_has_trait(op, TRAIT_LIBRARY) && (scalar_is(scalar, CLASS_FLOAT) || op->code == OP_POW)) {
    return NULL;
  }
  if (op->code == OP_CAST || op->code == OP_BITCAST) {
    return emit_with(builder, op->code, operands, LABEL_TO, op_group(op, LABEL_TO));
  }
  if (op_has_trait(op, TRAIT_DIVIDES) && scalar_is(scalar, CLASS_INTEGER)) {
    operands.at[1] = emit_immediate(builder, OP_MAX, operands.at[1], 1);
  }
  return emit(builder, op->code, operands);
}

// A remainder of what varies is typically half of the divisor. A minimum or a select of something
// unknown is its other operand.
static TypicalValue typical_result(Estimator *estimator, const Op *op, size_t chain) {
  Builder *builder = estimator->algebra.builder;
  Values operands = values_copy(estimator->algebra.arena, op_inputs(op));
  bool is_exact = true;
  for (size_t i = 0; i < operands.count; i++) {
    const TypicalValue *operand = find_typical(estimator, operands.at[i], chain + 1);
    operands.at[i] = operand->value;
    is_exact &= operand->is_exact;
  }
  bool is_remainder = (op->code == OP_REM || op->code == OP_MOD) && operands.at[1] &&
                      scalar_is(operands.at[1]->type.scalar, CLASS_INTEGER);
  if (is_remainder && !is_exact) {
    return (TypicalValue){.value = emit_immediate(builder, OP_SHR, operands.at[1], 1)};
  }
  if (values_contain(operands, NULL)) {
    Values others = values_drop(operands, op->code == OP_SELECT);
    bool has_other = op->code == OP_MIN || op->code == OP_SELECT;
    return (TypicalValue){.value = has_other ? others.at[others.at[0] == NULL] : NULL};
  }
  Value *result = repeat_scalar_op(builder, op, operands);
  return (TypicalValue){result, .is_exact = is_exact && result};
}

// What a loop's parameter or result starts as, or what a branch's first arm gives. Otherwise null.
static Value *first_source(const Value *value) {
  const Value *binder = value_binder(value);
  const Op *op = binder->kind == VALUE_PARAMETER ? binder->region->parent : binder->op;
  Value *source = NULL;
  if (op && op_is_loop(op)) {
    source = loop_inits(op).at[binder->op ? binder->position : carried_position(binder)];
  } else if (op && op->code == OP_IF) {
    source = op->regions.at[0]->yields.at[binder->position];
  }
  return source && value != binder ? value_size(source, value->position) : source;
}

static bool is_at_hand(const Estimator *estimator, const Value *integer) {
  const Op *subject = estimator->subject;
  if (integer->kind == VALUE_LITERAL || estimator->is_numeric) {
    return integer->kind == VALUE_LITERAL;
  }
  return !subject ||
         (!value_is_inside_op(integer, subject) && value_binder(integer)->op != subject);
}

static TypicalValue work_out(Estimator *estimator, Value *integer, size_t chain) {
  if (is_at_hand(estimator, integer)) {
    return (TypicalValue){integer, .is_exact = true};
  }
  if (chain > MAX_CHAIN) {
    return (TypicalValue){0};
  }
  if (counter_limit(integer)) {
    Value *count = find_typical(estimator, counter_limit(integer), chain + 1)->value;
    Builder *builder = estimator->algebra.builder;
    return (TypicalValue){.value = count ? emit_immediate(builder, OP_SHR, count, 1) : NULL};
  }
  if (integer->op && opcode_is_scalar(integer->op->code)) {
    return typical_result(estimator, integer->op, chain);
  }
  if (value_defined_by(integer, OP_TUNING)) {
    return *find_typical(estimator, integer->op->operands.at[0], chain + 1);
  }
  // A scalar that a loop carries may become anything.
  bool is_steady = integer->kind == VALUE_SIZE || value_defined_by(integer, OP_IF);
  Value *source = is_steady ? first_source(integer) : NULL;
  return (TypicalValue){.value = source ? find_typical(estimator, source, chain + 1)->value : NULL};
}

static TypicalValue *find_typical(Estimator *estimator, Value *integer, size_t chain) {
  TypicalValue *typical = map_get(&estimator->typical, integer);
  return typical ? typical : remember(estimator, integer, work_out(estimator, integer, chain));
}

Value *typical_value(Estimator *estimator, Value *integer) {
  return find_typical(estimator, integer, 0)->value;
}

static Formula estimate_count(Estimator *estimator, Value *count, double nominal) {
  TypicalValue *typical = find_typical(estimator, count, 0);
  if (!typical->value) {
    estimator->has_guessed = true;
    return formula_number(&estimator->algebra, nominal);
  }
  if (!typical->size) {
    typical->size = typical->value->kind == VALUE_SIZE
                        ? typical->value
                        : emit_immediate(estimator->algebra.builder, OP_MAX, typical->value, 0);
  }
  return formula_of(&estimator->algebra, typical->size);
}

Formula estimate_size(Estimator *estimator, Value *size) {
  // Taking a product apart lets terms meet, and gives each unknown factor the nominal size.
  const Op *product = value_defined_by(size, OP_MUL);
  if (product && product->operands.at[0]->kind == VALUE_SIZE) {
    return estimate_points(estimator, product->operands);
  }
  return estimate_count(estimator, unclamped(size), NOMINAL_SIZE);
}

Formula estimate_points(Estimator *estimator, Values sizes) {
  Formula points = formula_number(&estimator->algebra, 1);
  for (size_t axis = 0; axis < sizes.count; axis++) {
    points =
        formula_multiply(&estimator->algebra, points, estimate_size(estimator, sizes.at[axis]));
  }
  return points;
}

Formula estimate_bytes(Estimator *estimator, const Value *array) {
  return formula_times(&estimator->algebra, estimate_points(estimator, array->type.sizes),
                       (double)scalar_bytes(array->type.scalar));
}

Formula estimate_iterations(Estimator *estimator, const Op *loop) {
  estimator->has_guessed |= loop->code == OP_WHILE;
  return loop->code == OP_FOR
             ? estimate_count(estimator, unclamped(loop->operands.at[0]), NOMINAL_ITERATIONS)
             : formula_number(&estimator->algebra, NOMINAL_ITERATIONS);
}

// Costs.

// How many of the launch's blocks a multiprocessor holds at once.
static Formula resident_blocks(Estimator *estimator, LaunchShape launch) {
  const Algebra *a = &estimator->algebra;
  double by_registers = REGISTERS / (launch.registers * launch.threads);
  Formula blocks = formula_min(
      a, formula_times(a, estimator->resident_threads, 1 / launch.threads),
      formula_number(a, by_registers < MAX_RESIDENT_BLOCKS ? by_registers : MAX_RESIDENT_BLOCKS));
  if (launch.shared_bytes.count == 0) {
    return blocks;
  }
  Formula each = formula_plus(a, launch.shared_bytes, SHARED_BYTES_RESERVED);
  return formula_min(a, blocks, formula_divide(a, estimator->shared_bytes, each));
}

static Formula both_bounds(const Algebra *a, Formula first, Formula second) {
  Formula greater = formula_times(a, formula_max(a, first, second), 1 - LESSER_BOUND_SHARE);
  return formula_add(a, greater,
                     formula_times(a, formula_add(a, first, second), LESSER_BOUND_SHARE));
}

Cost launch_cost(Estimator *estimator, LaunchShape launch) {
  const Algebra *a = &estimator->algebra;
  Formula one = formula_number(a, 1);
  Formula issue = formula_times(a, launch.instructions, 1.0 / INSTRUCTIONS_PER_CYCLE);
  Formula block_work = formula_settle(a, formula_max(a, issue, launch.access_cycles));
  // The blocks of the multiprocessor that has most.
  Formula own =
      formula_round_up(a, formula_multiply(a, launch.blocks, estimator->per_multiprocessor));
  Formula waves = formula_max(a, formula_divide(a, own, resident_blocks(estimator, launch)), one);

  Cost cost = {.traffic = launch.traffic, .launches = one};
  cost.work = formula_multiply(a, block_work, launch.blocks);
  cost.depth = formula_multiply(a, formula_plus(a, launch.depth, BLOCK_TURNOVER), waves);
  Formula moving = formula_multiply(a, formula_times(a, launch.traffic, 1 / DRAM_BYTES_PER_CYCLE),
                                    estimator->per_multiprocessor);
  Formula busy = formula_max(a, moving, formula_multiply(a, block_work, own));
  Formula cycles = both_bounds(a, busy, formula_settle(a, cost.depth));
  cost.time = formula_times(a, formula_plus(a, cycles, LAUNCH_CYCLES), NS_PER_CYCLE);
  return cost;
}

double instructions_per_byte(void) {
  return INSTRUCTIONS_PER_CYCLE * WARP_SIZE / DRAM_BYTES_PER_CYCLE;
}

double launch_cost_in_bytes(void) {
  return LAUNCH_NS / NS_PER_CYCLE * DRAM_BYTES_PER_CYCLE * NOMINAL_MULTIPROCESSORS;
}

Cost wait_cost(Estimator *estimator) {
  return (Cost){.time = formula_number(&estimator->algebra, WAIT_NS)};
}

Cost cost_then(Estimator *estimator, Cost first, Cost second) {
  const Algebra *a = &estimator->algebra;
  return (Cost){formula_add(a, first.time, second.time),
                formula_add(a, first.traffic, second.traffic),
                formula_add(a, first.work, second.work),
                formula_add(a, first.depth, second.depth),
                formula_add(a, first.launches, second.launches),
                formula_add(a, first.memory, second.memory)};
}

// An iteration takes the memory that the last has given back.
Cost cost_repeated(Estimator *estimator, Cost cost, Formula count) {
  const Algebra *a = &estimator->algebra;
  return (Cost){formula_multiply(a, cost.time, count),     formula_multiply(a, cost.traffic, count),
                formula_multiply(a, cost.work, count),     formula_multiply(a, cost.depth, count),
                formula_multiply(a, cost.launches, count), cost.memory};
}

// Where the host chooses, it is told only the time and the memory.
Cost cost_select(Estimator *estimator, Value *condition, Cost if_true, Cost if_false) {
  if (condition->kind == VALUE_LITERAL) {
    return condition->bits ? if_true : if_false;
  }
  const Algebra *a = &estimator->algebra;
  Cost cost = {.time = formula_select(a, condition, if_true.time, if_false.time)};
  cost.memory = formula_select(a, condition, if_true.memory, if_false.memory);
  return cost;
}

Value *emit_is_cheaper(Estimator *estimator, Cost first, Cost second) {
  return emit_at_most(&estimator->algebra, first.time, second.time);
}

Cost cheaper_cost(Estimator *estimator, Cost first, Cost second) {
  return cost_select(estimator, emit_is_cheaper(estimator, first, second), first, second);
}

// With three digits, and a prefix such as k or M.
static const char *describe_amount(Arena *arena, Formula amount, const char *unit) {
  static const char *const prefixes[] = {"", "k", "M", "G", "T"};
  double number = formula_constant(amount);
  size_t power = 0;
  for (; number >= 999.5 && power + 1 < COUNT_OF(prefixes); power++) {
    number /= 1000;
  }
  int64_t tenths = number < 1e15 ? (int64_t)(number * 10 + 0.5) : INT64_MAX;
  const char *digits = tenths < 1000 && power > 0
                           ? arena_format(arena, "%d.%d", (int)(tenths / 10), (int)(tenths % 10))
                           : arena_format(arena, "%.0f", number);
  return arena_format(arena, "%s %s%s", digits, prefixes[power], unit);
}

const char *cost_describe(Arena *arena, Cost cost) {
  double launches = formula_constant(cost.launches);
  double tenths = formula_constant(cost.time) / 100;
  int64_t rounded = tenths < 1e17 ? (int64_t)(tenths + 0.5) : INT64_MAX;
  return arena_format(
      arena, "%lld.%d us (%.0f launch%s, traffic %s, work %s, depth %s, memory %s)",
      (long long)(rounded / 10), (int)(rounded % 10), launches, launches < 1.5 ? "" : "es",
      describe_amount(arena, cost.traffic, "B"), describe_amount(arena, cost.work, "cycles"),
      describe_amount(arena, cost.depth, "cycles"), describe_amount(arena, cost.memory, "B"));
}
