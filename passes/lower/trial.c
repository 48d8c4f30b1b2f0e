// Runs the second arm of a #[fallback] branch as a trial, which the runtime takes back if it runs
// out of memory. It cannot take back a write to an older array, so host code announces each. The
// exception is a contribution that may be made twice, or whose destination has been saved.
#include "passes/lower/lower.h"

#include "ir/walk.h"
#include "kernels/thread/accumulate.h"

enum {
  // A destination is saved if the copy costs about what a launch does, or little beside the arrays
  // that the trial writes anyway.
  FEW_BYTES = 1 << 20,
  MIN_WRITTEN_PER_SAVED_BYTE = 32,
};

// An accumulator from outside the trial that it may contribute to, and still be taken back.
typedef struct {
  Accumulator *accumulator;
  // These are null if making a contribution twice does no harm. They have no rows if the
  // destinations are too large to be saved.
  Array *parts;
  Array *copies;
} SavedAccumulator;

typedef VECTOR(SavedAccumulator) SavedAccumulators;

static bool contributes_to(Op *op, void *handle) {
  return op_uses_accumulator(op) && op->operands.at[0] == handle;
}

// Whether another kernel, which may need memory, can follow one that contributes.
static bool contributes_early(const Region *region, Value *handle) {
  bool has_contributed = false;
  FOR_EACH_OP (op, region) {
    bool contributes = walk_op(op, contributes_to, handle);
    if ((has_contributed && op_contains_kernel(op)) || (contributes && op_is_loop(op))) {
      return true;
    }
    for (size_t i = 0; contributes && op->code == OP_IF && i < op->regions.count; i++) {
      if (contributes_early(op->regions.at[i], handle)) {
        return true;
      }
    }
    has_contributed |= contributes;
  }
  return false;
}

// The bytes of an array that the arm makes, as an f64, which cannot overflow. It is 0 if a size is
// not known before the arm runs.
static Value *foreseen_bytes(Lowering *host, const Region *arm, const Value *array) {
  Builder *builder = host->builder;
  Value *bytes = cast(builder, scalar_bytes(array->type.scalar), SCALAR_F64);
  for (size_t axis = 0; axis < value_rank(array); axis++) {
    Value *size = value_size(array, axis);
    size = value_is_inside(size, arm) ? i64(builder, 0) : lowered(host, size);
    bytes = mul(builder, bytes, cast(builder, size, SCALAR_F64));
  }
  return bytes;
}

// Adds the bytes of the arrays that a part of the arm makes for its kernels to fill or update.
static Value *add_written(Lowering *host, const Region *arm, const Region *part, Value *bytes) {
  FOR_EACH_OP (op, part) {
    bool allocates = op_is_segop(op) || op->code == OP_SCRATCH || op->code == OP_COPY;
    for (size_t i = 0; allocates && i < op->results.count; i++) {
      bytes = add(host->builder, bytes, foreseen_bytes(host, arm, op->results.at[i]));
    }
    for (size_t i = 0; !op_is_segop(op) && i < op->regions.count; i++) {
      bytes = add_written(host, arm, op->regions.at[i], bytes);
    }
  }
  return bytes;
}

static Value *most_saved_bytes(Lowering *host, const Region *arm) {
  Builder *builder = host->builder;
  Value *written = i64(builder, add_written(host, arm, arm, cast(builder, 0, SCALAR_F64)));
  return max(builder, divide(builder, written, MIN_WRITTEN_PER_SAVED_BYTE), FEW_BYTES);
}

static SavedAccumulator save_destinations(Lowering *host, const Region *arm,
                                          Accumulator *accumulator) {
  Builder *builder = host->builder;
  Values destinations = op_inputs(accumulator->open);
  Value *bytes = i64(builder, 0);
  for (size_t i = 0; i < destinations.count; i++) {
    Array whole = accumulator->destinations[i];
    bytes = add(builder, bytes, vector_bytes(builder, product(builder, whole.sizes), whole.scalar));
  }
  if (accumulator->allowing_trials == 0) {
    accumulator->is_too_large = gt(builder, bytes, most_saved_bytes(host, arm));
  }
  SavedAccumulator saved = {accumulator, ARENA_ARRAY(host->arena, Array, destinations.count),
                            ARENA_ARRAY(host->arena, Array, destinations.count)};
  for (size_t i = 0; i < destinations.count; i++) {
    Array part = accumulator->destinations[i];
    part.sizes = values_copy(host->arena, part.sizes);
    part.sizes.at[0] = choose(builder, accumulator->is_too_large, 0, part.sizes.at[0]);
    saved.parts[i] = part;
    saved.copies[i] = copy_array(host, destinations.at[i], part);
  }
  return saved;
}

// Makes ready to take back the arm's contributions to accumulators from outside, where that is
// needed and possible.
static SavedAccumulators allow_contributions(Lowering *host, const Region *arm) {
  SavedAccumulators all = {0};
  Values used = region_free_values(host->arena, arm);
  for (size_t i = 0; i < used.count; i++) {
    Accumulator *accumulator = accumulator_of(host, used.at[i]);
    if (accumulator && accumulator_is_idempotent(accumulator->open)) {
      accumulator->is_too_large = boolean(host->builder, false);
      VECTOR_PUSH(host->arena, &all, (SavedAccumulator){.accumulator = accumulator});
      accumulator->allowing_trials++;
    } else if (accumulator && contributes_early(arm, used.at[i])) {
      VECTOR_PUSH(host->arena, &all, save_destinations(host, arm, accumulator));
      accumulator->allowing_trials++;
    }
  }
  return all;
}

static void restore_unless(Lowering *host, Value *has_finished, SavedAccumulator saved) {
  saved.accumulator->allowing_trials--;
  for (size_t i = 0; saved.copies && i < op_inputs(saved.accumulator->open).count; i++) {
    IF (host->builder, is_false(host->builder, has_finished)) {
      host->executor->copy(host, saved.parts[i], saved.copies[i]);
    }
    release_array(host, saved.copies[i]);
  }
}

// Runs an arm if `is_wanted`. Gives whether it has run to its end, and then the words of its
// yields.
static Values lower_trial(Lowering *host, Value *is_wanted, const Region *arm) {
  Builder *builder = host->builder;
  Op *choice = if_begin(builder, is_wanted);
  SavedAccumulators saved = allow_contributions(host, arm);
  emit(builder, OP_BEGIN_TRIAL, NO_VALUES);
  Op *attempt = op_begin(builder, OP_ATTEMPT, NO_VALUES);
  region_begin(builder, attempt);
  host->trial_depth++;
  Values words = lower_arm(host, arm);
  host->trial_depth--;

  // A word from outside, such as a stride of 1, stands in for itself, so that it stays known.
  Values missing = literal_zeros(builder, words);
  for (size_t i = 0; i < words.count; i++) {
    missing.at[i] = value_is_inside(words.at[i], builder->region) ? missing.at[i] : words.at[i];
  }
  missing = values_concat(host->arena, VALUES(boolean(builder, false)), missing);
  op_add(builder->module, attempt, LABEL_NONE, missing);
  words = values_concat(host->arena, VALUES(boolean(builder, true)), words);
  Values outcome = values_copy(host->arena, body_end(builder, words));
  for (size_t i = 0; i < words.count; i++) {
    outcome.at[i] = words.at[i] == missing.at[i] ? words.at[i] : outcome.at[i];
  }

  emit(builder, OP_END_TRIAL, NO_VALUES);
  for (size_t i = 0; i < saved.count; i++) {
    restore_unless(host, outcome.at[0], saved.at[i]);
  }
  if_else(builder, choice, outcome);
  return body_end(builder, missing);
}

void lower_with_fallback(Lowering *host, Op *branch) {
  Builder *builder = host->builder;
  Value *is_wanted = is_false(builder, lowered(host, branch->operands.at[0]));
  Values words = lower_trial(host, is_wanted, branch->regions.at[1]);
  Value *has_finished = values_take(&words, 1).at[0];
  IF (builder, is_false(builder, has_finished), VAR(words)) {
    words = lower_arm(host, branch->regions.at[0]);
  }
  bind_words(host, branch->results, words);
}
