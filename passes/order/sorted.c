// Writes a kernel's contributions to a *log*, in the order of the program, and sorts that stably by
// bin. Each thread then combines the *runs* of equal keys in a stretch of 16 entries:
//
//   keys    3 3 5 5 | 5 5 5 8 | 8 9 9 9       contributes 3 and 5 | 8 | 9
//   next              5       | 8             contributes 5 and 8
//
// Only a stretch's first run can have begun before it. That one is handed on to a shorter log for
// the next launch, and so no bin gets two contributions in one launch, however skewed the keys are.
//
// An own axis on which no key depends makes *columns*. An entry then has one key and a whole row of
// values, and neighbouring threads take neighbouring columns.
#include "ir/analysis/affine.h"
#include "ir/analysis/operators.h"
#include "ir/guards.h"
#include "kernels/sort/costs.h"
#include "passes/common/positions.h"
#include "passes/common/sort/sort.h"
#include "passes/order/histograms.h"

enum {
  STRETCH_BITS = 4,
  STRETCH = 1 << STRETCH_BITS,
  // The most entries of a log whose length is not that of the kernel's space.
  MAX_ENTRIES = 1 << 27,
};

typedef struct {
  const Contributor *contributor;
  bool has_loops; // Around a contribution.
  // If the host knows the counts of those, each element has a *slot* for every time that a
  // `contribute` op may run. Otherwise each point's contributions are counted first.
  bool is_counted;
  Values first_slots;           // Of each op, and then the number of all.
  bool is_column[MAX_RANK];     // By the axis of the kernel.
  bool is_bin_column[MAX_RANK]; // By the axis of the bins.
  Values column_sizes;
  Values entry_sizes; // The kernel's other sizes.
  Values key_sizes;   // The bins' other sizes.
  Value *no_key;      // Their product, which stands for no bin.

  Value *length;
  // These are accumulators while the log is written.
  Value *keys;
  Values values;
  Value *order; // Where each sorted key's values are. Null if they are sorted too.
} ContributionLog;

// The plan.

static Op *control_around(const Contributor *contributor, const Op *op) {
  Op *around = op->parent->parent;
  return around == contributor->kernel ? NULL : around;
}

static bool has_uneven_count(const Contributor *contributor, const Op *op) {
  return op->code == OP_WHILE ||
         (op->code == OP_FOR && value_is_inside_op(op->operands.at[0], contributor->kernel));
}

// No counter can be carried out of an operator, a loop's condition or a ragged op.
bool can_accumulate_sorted(const Contributor *contributor) {
  for (size_t i = 0; i < contributor->contributions.count; i++) {
    for (const Op *op = contributor->contributions.at[i]; control_around(contributor, op);) {
      const Op *around = control_around(contributor, op);
      if (op->parent == op_operator(around) ||
          (op_is_loop(around) && op->parent != loop_body(around)) ||
          (contributor->ragged && has_uneven_count(contributor, around))) {
        return false;
      }
      op = around;
    }
  }
  return true;
}

// The indices that decide whether a contribution is made, and to which bin along all but one axis.
static IndexSet indices_behind_key(const Contributor *contributor, const Op *op, int bin_axis) {
  AffineAnalysis analysis = affine_analyse(contributor->arena, top_region(contributor, op));
  Values deciding = NO_VALUES;
  for (size_t k = 0; k < contributor->bin_sizes.count; k++) {
    values_append(contributor->arena, &deciding,
                  values_slice(op_group(op, LABEL_AT), k, (int)k != bin_axis));
  }
  while ((op = control_around(contributor, op))) {
    values_append(contributor->arena, &deciding, op->operands);
  }
  return affine_motion(&analysis, deciding).uses;
}

// What a scan gives to its last region may depend on any index.
static bool makes_columns(const ContributionLog *log, size_t axis) {
  const Contributor *contributor = log->contributor;
  int bin_axis = contributor->bin_axes[axis];
  bool makes = bin_axis != NO_BIN_AXIS && !log->has_loops && !contributor->ragged &&
               contributor->kernel->code != OP_SEGSCAN;
  for (size_t i = 0; makes && i < contributor->contributions.count; i++) {
    makes =
        !(indices_behind_key(contributor, contributor->contributions.at[i], bin_axis) >> axis & 1);
  }
  return makes;
}

static Values those_marked(Arena *arena, Values values, const bool *marks, bool wanted) {
  Values chosen = NO_VALUES;
  for (size_t i = 0; i < values.count; i++) {
    values_append(arena, &chosen, values_slice(values, i, marks[i] == wanted));
  }
  return chosen;
}

// Numbers beyond the most entries count as that, so that no product of two wraps.
static Value *capped(Builder *builder, Value *number) {
  return emit_immediate(builder, OP_MIN, number, MAX_ENTRIES);
}

static Value *emit_iterations(const Contributor *contributor, const Op *loop) {
  Builder *builder = contributor->builder;
  Value *count =
      emit_immediate(builder, OP_MAX, rewritten(contributor->rewriter, loop->operands.at[0]), 0);
  count = emit_immediate(builder, OP_MIN, emit_cast(builder, count, SCALAR_U64), MAX_ENTRIES);
  return emit_cast(builder, count, SCALAR_I64);
}

static Values emit_first_slots(const Contributor *contributor) {
  Builder *builder = contributor->builder;
  Values slots = values_repeat(contributor->arena, literal_i64(builder, 0), 1);
  for (size_t i = 0; i < contributor->contributions.count; i++) {
    Value *runs = literal_i64(builder, 1);
    for (const Op *op = control_around(contributor, contributor->contributions.at[i]); op;
         op = control_around(contributor, op)) {
      if (op->code == OP_FOR) {
        runs = capped(builder, emit_mul(builder, runs, emit_iterations(contributor, op)));
      }
    }
    Value *end = capped(builder, emit_add(builder, slots.at[i], runs));
    VECTOR_PUSH(contributor->arena, &slots, end);
  }
  return slots;
}

static Value *slot_count(const ContributionLog *log) {
  return log->first_slots.at[log->first_slots.count - 1];
}

static ContributionLog plan_log(const Contributor *contributor) {
  Arena *arena = contributor->arena;
  ContributionLog log = {.contributor = contributor};
  for (size_t i = 0; i < contributor->contributions.count; i++) {
    for (const Op *op = control_around(contributor, contributor->contributions.at[i]); op;
         op = control_around(contributor, op)) {
      log.has_loops |= op_is_loop(op);
      log.is_counted |= has_uneven_count(contributor, op);
    }
  }
  for (size_t axis = 0; axis < contributor->space.count; axis++) {
    if (makes_columns(&log, axis)) {
      log.is_column[axis] = log.is_bin_column[contributor->bin_axes[axis]] = true;
    }
  }
  log.column_sizes = those_marked(arena, contributor->space, log.is_column, true);
  log.entry_sizes = those_marked(arena, contributor->space, log.is_column, false);
  log.key_sizes = those_marked(arena, contributor->bin_sizes, log.is_bin_column, false);
  log.no_key = emit_product(contributor->builder, log.key_sizes);
  log.first_slots = log.is_counted ? values_repeat(arena, literal_i64(contributor->builder, 1), 1)
                                   : emit_first_slots(contributor);
  return log;
}

// Writing the log.

static Value *position_in(Builder *builder, Values sizes, Values indices) {
  return sizes.count > 0 ? emit_flat_position(builder, sizes, indices) : literal_i64(builder, 0);
}

static Value *open_disjoint(Builder *builder, Values arrays, size_t rank) {
  Op *open = open_begin(builder, arrays, rank, NO_VALUES);
  open->attributes.flags |= FLAG_DISJOINT;
  return op_end(builder, open).at[0];
}

static Value *open_values(const ContributionLog *log, Value *length) {
  const Contributor *contributor = log->contributor;
  Values sizes = values_concat(contributor->arena, VALUES(length), log->column_sizes);
  Values arrays = values_copy(contributor->arena, contributor->neutral);
  for (size_t i = 0; i < arrays.count; i++) {
    arrays.at[i] = emit_scratch(contributor->builder,
                                type_array_of(contributor->arena, sizes, arrays.at[i]->type));
  }
  return open_disjoint(contributor->builder, arrays, sizes.count);
}

static Value *slot_of(const ContributionLog *log, const Op *contribution) {
  const Contributor *contributor = log->contributor;
  Builder *builder = contributor->builder;
  Value *run = literal_i64(builder, 0);
  for (const Op *op = control_around(contributor, contribution); op;
       op = control_around(contributor, op)) {
    if (op->code == OP_FOR) {
      Value *counter = rewritten(contributor->rewriter, loop_body(op)->parameters.at[0]);
      run = emit_mul(builder, run, emit_iterations(contributor, op));
      run = emit_add(builder, run, emit_cast(builder, counter, SCALAR_I64));
    }
  }
  size_t position = 0;
  while (contributor->contributions.at[position] != contribution) {
    position++;
  }
  return emit_add(builder, log->first_slots.at[position], run);
}

static Value *entry_of(const Replay *replay, const Op *contribution, Values point) {
  const ContributionLog *log = replay->state;
  const Contributor *contributor = log->contributor;
  Builder *builder = contributor->builder;
  if (log->is_counted) {
    return replay->counter;
  }
  Value *element =
      contributor->ragged
          ? emit_element_number(contributor, contribution)
          : position_in(builder, log->entry_sizes,
                        those_marked(contributor->arena, point, log->is_column, false));
  Value *first = emit_mul(builder, element, slot_count(log));
  return emit_add(builder, first, slot_of(log, contribution));
}

// The first column's thread writes the key.
static void divert_to_log(Replay *replay, const Op *contribution, Values at, Values values) {
  const ContributionLog *log = replay->state;
  const Contributor *contributor = log->contributor;
  Builder *builder = contributor->builder;
  Arena *arena = contributor->arena;
  emit_as_proved(builder);
  Values point =
      values_slice(top_region(contributor, contribution)->parameters, 0, contributor->space.count);
  point = rewritten_all(contributor->rewriter, point);
  Value *entry = entry_of(replay, contribution, point);
  Values column = those_marked(arena, point, log->is_column, true);
  emit_contribute(builder, log->values.at[0], values_concat(arena, VALUES(entry), column), values);

  Values bin = those_marked(arena, at, log->is_bin_column, false);
  Value *writes = emit_all_in_range(builder, bin, log->key_sizes);
  for (size_t i = 0; i < column.count; i++) {
    writes = emit_and(builder, writes, emit_immediate(builder, OP_EQ, column.at[i], 0));
  }
  Op *branch = if_begin(builder, writes);
  Value *key = emit_cast(builder, position_in(builder, log->key_sizes, bin), SCALAR_U32);
  emit_contribute(builder, log->keys, VALUES(entry), VALUES(key));
  if_end_void(builder, branch);
}

// Where the contributions of each point end in the log.
static Value *count_contributions(const Contributor *contributor, Replay replay) {
  Builder *builder = contributor->builder;
  Value *point = lengths_scan_begin(builder, emit_product(builder, contributor->space));
  replay.divert = NULL;
  replay.counter = literal_i64(builder, 0);
  replay_point(&replay, emit_indices(builder, point, contributor->space));
  return lengths_scan_end(builder, replay.counter);
}

static void write_log(ContributionLog *log, Replay *replay, Value *ends) {
  const Contributor *contributor = log->contributor;
  Builder *builder = contributor->builder;
  Value *unused =
      emit_filled(builder, emit_cast(builder, log->no_key, SCALAR_U32), VALUES(log->length));
  log->keys = open_disjoint(builder, VALUES(unused), 1);
  log->values = values_repeat(contributor->arena, open_values(log, log->length), 1);
  if (log->is_counted) {
    Value *point = segmap_begin(builder, ends->type.sizes)->regions.at[0]->parameters.at[0];
    replay->counter = emit_length_before(builder, ends, point);
    replay_point(replay, emit_indices(builder, point, contributor->space));
    body_end(builder, NO_VALUES);
  } else {
    replay_kernel(replay);
  }
  log->keys = emit_close(builder, log->keys).at[0];
  log->values = emit_close(builder, log->values.at[0]);
}

// Scalars move with their keys, and rows stay where they are.
static void sort_log(ContributionLog *log) {
  Builder *builder = log->contributor->builder;
  Arena *arena = log->contributor->arena;
  bool has_rows = log->column_sizes.count > 0 || values_contain_array(log->contributor->neutral);
  Values moved = log->values;
  if (has_rows) {
    moved =
        body_end(builder, segmap_begin(builder, VALUES(log->length))->regions.at[0]->parameters);
  }
  Ordering ordering =
      ordering_new(builder, arena, OP_SORT, values_concat(arena, VALUES(log->keys), moved), NULL);
  ordering.bits = emit_bit_count(builder, log->no_key);
  Values sorted = order_in_parallel(&ordering);
  log->keys = sorted.at[0];
  log->order = has_rows ? sorted.at[1] : NULL;
  log->values = has_rows ? log->values : values_drop(sorted, 1);
}

// Combining the runs.

// One thread of one launch.
typedef struct {
  const ContributionLog *log;
  Value *keys;
  Values values;
  Value *is_first_launch;
  Value *handed_on; // The accumulator of the next log's values.
  Value *stretch;
  Values column;
} RunCombiner;

static Value *key_at(const RunCombiner *combiner, Value *entry) {
  Builder *builder = combiner->log->contributor->builder;
  return emit_cast(builder, emit_index(builder, combiner->keys, VALUES(entry)), SCALAR_I64);
}

static Values bin_of(const RunCombiner *combiner, Value *key) {
  const ContributionLog *log = combiner->log;
  const Contributor *contributor = log->contributor;
  Values keyed = log->key_sizes.count > 0 ? emit_indices(contributor->builder, key, log->key_sizes)
                                          : NO_VALUES;
  Values bin = values_copy(contributor->arena, contributor->bin_sizes);
  for (size_t k = 0; k < bin.count; k++) {
    bin.at[k] = log->is_bin_column[k] ? NULL : values_take(&keyed, 1).at[0];
  }
  Values column = combiner->column;
  for (size_t axis = 0; axis < contributor->space.count; axis++) {
    if (log->is_column[axis]) {
      bin.at[contributor->bin_axes[axis]] = values_take(&column, 1).at[0];
    }
  }
  return bin;
}

static Values values_at(const RunCombiner *combiner, Value *entry) {
  const Contributor *contributor = combiner->log->contributor;
  Builder *builder = contributor->builder;
  if (combiner->log->order) {
    Value *place = emit_index(builder, combiner->log->order, VALUES(entry));
    entry = emit_select(builder, combiner->is_first_launch, place, entry);
  }
  return emit_rows(builder, combiner->values,
                   values_concat(contributor->arena, VALUES(entry), combiner->column));
}

static void end_run(const RunCombiner *combiner, Value *is_first_run, Values bin, Values totals) {
  const Contributor *contributor = combiner->log->contributor;
  Builder *builder = contributor->builder;
  Value *previous = emit_immediate(builder, OP_SUB, combiner->stretch, 1);
  Op *branch = if_begin(
      builder, emit_and(builder, is_first_run, emit_immediate(builder, OP_GE, previous, 0)));
  emit_contribute(builder, combiner->handed_on,
                  values_concat(contributor->arena, VALUES(previous), combiner->column), totals);
  if_else(builder, branch, NO_VALUES);
  emit_contribute(builder, contributor->accumulator, bin, totals);
  body_end(builder, NO_VALUES);
}

// The operator sees only bins that exist.
static Value *has_bin(const RunCombiner *combiner, Value *key) {
  const ContributionLog *log = combiner->log;
  Builder *builder = log->contributor->builder;
  Value *exists = emit_binary(builder, OP_LT, key, log->no_key);
  Values column = combiner->column;
  for (size_t axis = 0; axis < log->contributor->space.count; axis++) {
    if (log->is_column[axis]) {
      Value *size = log->contributor->bin_sizes.at[log->contributor->bin_axes[axis]];
      exists = emit_and(builder, exists,
                        emit_binary(builder, OP_LT, values_take(&column, 1).at[0], size));
    }
  }
  return exists;
}

static void combine_stretch(const RunCombiner *combiner) {
  const Contributor *contributor = combiner->log->contributor;
  Builder *builder = contributor->builder;
  Value *first = emit_immediate(builder, OP_MUL, combiner->stretch, STRETCH);
  Value *left = emit_sub(builder, value_size(combiner->keys, 0), first);
  Value *count = emit_immediate(builder, OP_MIN, left, STRETCH);
  Value *last = emit_immediate(builder, OP_SUB, emit_add(builder, first, count), 1);
  Value *first_key = key_at(combiner, first);

  for_begin(builder, count, contributor->neutral);
  Values running = loop_carried(builder->region);
  Value *entry = emit_add(builder, first, builder->region->parameters.at[0]);
  Value *key = key_at(combiner, entry);
  Value *next = emit_binary(builder, OP_MIN, emit_immediate(builder, OP_ADD, entry, 1), last);
  Value *ends_run = emit_binary(builder, OP_NE, key_at(combiner, next), key);
  ends_run = emit_or(builder, ends_run, emit_binary(builder, OP_EQ, entry, last));
  Op *counts = if_begin(builder, has_bin(combiner, key));
  Values bin = bin_of(combiner, key);
  Values totals = emit_combination(contributor, bin, running, values_at(combiner, entry));
  Op *ends = if_begin(builder, ends_run);
  end_run(combiner, emit_binary(builder, OP_EQ, key, first_key), bin, totals);
  if_else(builder, ends, contributor->neutral);
  if_else(builder, counts, body_end(builder, totals));
  body_end(builder, body_end(builder, running));
}

static void combine_runs(const ContributionLog *log) {
  Builder *builder = log->contributor->builder;
  Arena *arena = log->contributor->arena;
  Values carried = shrinking_begin(builder, values_concat(arena, VALUES(log->keys), log->values),
                                   VALUES(literal_bool(builder, true)), 0);
  RunCombiner combiner = {.log = log,
                          .keys = carried.at[0],
                          .values = values_slice(carried, 1, log->values.count),
                          .is_first_launch = carried.at[carried.count - 1]};
  Value *step = literal_i64(builder, STRETCH);
  Value *stretches = emit_divide_up(builder, value_size(combiner.keys, 0), step);
  Value *length = emit_immediate(builder, OP_SUB, stretches, 1);
  combiner.handed_on = open_values(log, length);
  segmap_begin(builder, values_concat(arena, VALUES(stretches), log->column_sizes));
  combiner.stretch = builder->region->parameters.at[0];
  combiner.column = values_drop(builder->region->parameters, 1);
  combine_stretch(&combiner);
  body_end(builder, NO_VALUES);

  Values next = NO_VALUES;
  Window firsts = {VALUES(step), VALUES(length), VALUES(literal_i64(builder, 0)), VALUES(step)};
  VECTOR_PUSH(arena, &next, emit_view(builder, combiner.keys, firsts));
  values_append(arena, &next, emit_close(builder, combiner.handed_on));
  VECTOR_PUSH(arena, &next, literal_bool(builder, false));
  body_end(builder, next);
}

// The whole.

Value *accumulate_sorted(Contributor *contributor) {
  Builder *builder = contributor->builder;
  ContributionLog log = plan_log(contributor);
  Replay replay = {.contributor = contributor, .divert = divert_to_log, .state = &log};
  bool has_limit = log.has_loops || contributor->ragged;
  Value *ends = NULL;
  if (log.is_counted) {
    prepare_points(&replay);
    ends = count_contributions(contributor, replay);
    log.length = emit_length_before(builder, ends, value_size(ends, 0));
  } else {
    number_elements(contributor);
    Value *elements = contributor->ragged ? emit_element_count(contributor)
                                          : emit_product(builder, log.entry_sizes);
    log.length =
        emit_mul(builder, has_limit ? capped(builder, elements) : elements, slot_count(&log));
  }
  Value *fits = emit_immediate(builder, OP_LE, log.no_key, UINT32_MAX);
  if (has_limit) {
    fits = emit_and(builder, fits, emit_immediate(builder, OP_LT, log.length, MAX_ENTRIES));
  }
  Op *branch = if_begin(builder, fits);
  write_log(&log, &replay, ends);
  sort_log(&log);
  combine_runs(&log);
  if_end_void(builder, branch);
  return fits;
}

Value *emit_contributions_per_point(const Contributor *contributor) {
  ContributionLog log = plan_log(contributor);
  return slot_count(&log);
}

Cost cost_of_sorting(const Contributor *contributor, Estimator *estimator) {
  const Algebra *a = &estimator->algebra;
  Builder *builder = contributor->builder;
  ContributionLog log = plan_log(contributor);
  Value *length = emit_mul(builder, emit_product(builder, log.entry_sizes), slot_count(&log));
  Formula entries = formula_of(a, length);
  Formula points =
      formula_multiply(a, entries, formula_of(a, emit_product(builder, log.column_sizes)));
  double bytes = (double)tuple_bytes(contributor->neutral);

  // The log is written, and read once more.
  Cost cost =
      cost_of_steps(estimator, points, formula_number(a, 2), formula_times(a, points, 4 * bytes));
  SortSizes sizes = {SCALAR_U32, sizeof(int64_t), literal_i64(builder, 1), length, length};
  Cost merging = merge_sort_cost(estimator, sizes, plan_merges(estimator, sizes, NULL));
  Cost by_digits = radix_sort_cost(estimator, sizes, emit_bit_count(builder, log.no_key));
  cost = cost_then(estimator, cost, cheaper_cost(estimator, merging, by_digits));
  Formula levels =
      formula_times(a, formula_of(a, emit_bit_count(builder, length)), 1.0 / STRETCH_BITS);
  Cost level =
      cost_of_steps(estimator, formula_number(a, 1), formula_number(a, STRETCH), (Formula){0});
  return cost_then(estimator, cost, cost_repeated(estimator, level, levels));
}
