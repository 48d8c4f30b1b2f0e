#include "passes/order/contributor.h"

#include "ir/analysis/affine.h"
#include "ir/analysis/operators.h"
#include "ir/walk.h"
#include "passes/common/idioms.h"
#include "passes/common/loops.h"
#include "passes/common/positions.h"

// What it is like.

const Region *top_region(const Contributor *contributor, const Op *contribution) {
  const Region *region = contribution->parent;
  while (region->parent != contributor->kernel) {
    region = region->parent->parent;
  }
  return region;
}

static bool note_op(Op *op, void *state) {
  Contributor *contributor = state;
  if (op->code == OP_CONTRIBUTE && op->operands.at[0]->op == contributor->open &&
      top_region(contributor, op) != op_operator(contributor->kernel)) {
    VECTOR_PUSH(contributor->arena, &contributor->contributions, op);
  } else if (op_is_segop(op) && op_has_flag(op, FLAG_RAGGED)) {
    contributor->ragged = op;
  }
  return false;
}

static int find_bin_axis(const Contributor *contributor, size_t axis) {
  for (size_t bin_axis = 0; bin_axis < contributor->bin_sizes.count; bin_axis++) {
    bool is_own = true;
    for (size_t i = 0; i < contributor->contributions.count; i++) {
      const Op *op = contributor->contributions.at[i];
      is_own &=
          op_group(op, LABEL_AT).at[bin_axis] == top_region(contributor, op)->parameters.at[axis];
    }
    if (is_own) {
      return (int)bin_axis;
    }
  }
  return NO_BIN_AXIS;
}

Contributor *contributor_new(Rewriter *rewriter, Op *kernel, Value *accumulator) {
  const Op *open = accumulator->op;
  Values bin_sizes = values_slice(open->operands.at[0]->type.sizes, 0, op_index_count(open));
  Contributor *contributor = ARENA_NEW(rewriter->values.arena, Contributor);
  *contributor = (Contributor){.rewriter = rewriter,
                               .builder = rewriter->builder,
                               .arena = rewriter->values.arena,
                               .kernel = kernel,
                               .open = open,
                               .accumulator = rewritten(rewriter, accumulator),
                               .space = rewritten_all(rewriter, op_inputs(kernel)),
                               .bin_sizes = rewritten_all(rewriter, bin_sizes),
                               .neutral = rewritten_all(rewriter, op_group(open, LABEL_INIT))};
  walk_op(kernel, note_op, contributor);
  for (size_t axis = 0; axis < contributor->space.count; axis++) {
    contributor->bin_axes[axis] = find_bin_axis(contributor, axis);
  }
  return contributor;
}

// Whether the place of a contribution tells which point of the kernel has made it.
static bool has_places_apart(const Contributor *contributor) {
  const Op *first = contributor->contributions.at[0];
  const Region *region = top_region(contributor, first);
  Values known = NO_VALUES;
  if (contributor->contributions.count == 1) {
    AffineAnalysis analysis = affine_analyse(contributor->arena, region);
    known = affine_recoverable(&analysis, op_group(first, LABEL_AT));
  }
  for (size_t axis = 0; axis < contributor->space.count; axis++) {
    if (contributor->bin_axes[axis] == NO_BIN_AXIS &&
        !value_is_integer(contributor->space.at[axis], 1) &&
        !values_contain(known, region->parameters.at[axis])) {
      return false;
    }
  }
  return true;
}

static bool writes_one_value(const Contributor *contributor) {
  Values values = op_group(contributor->contributions.at[0], LABEL_VALUES);
  for (size_t i = 1; i < contributor->contributions.count; i++) {
    if (!values_equal(op_group(contributor->contributions.at[i], LABEL_VALUES), values)) {
      return false;
    }
  }
  return !any_is_inside_op(values, contributor->kernel);
}

// The body of a scan runs in other threads than its last region does.
static bool has_thread_for_each_point(const Contributor *contributor) {
  Ops ops = contributor->contributions;
  return !contributor->ragged &&
         top_region(contributor, ops.at[0]) == top_region(contributor, ops.at[ops.count - 1]);
}

bool needs_order(const Contributor *contributor) {
  const Region *combine = op_operator(contributor->open);
  if (contributor->contributions.count == 0 || op_has_flag(contributor->open, FLAG_DISJOINT) ||
      (combine ? operator_is_exact(combine) : writes_one_value(contributor))) {
    return false;
  }
  return !has_thread_for_each_point(contributor) || !has_places_apart(contributor);
}

Values emit_combination(const Contributor *contributor, Values bin, Values left, Values right) {
  Arena *arena = contributor->arena;
  Values results = inline_region(contributor->rewriter, op_operator(contributor->open),
                                 values_concat(arena, bin, values_concat(arena, left, right)));
  for (size_t i = 0; i < results.count; i++) {
    if (value_is_array(results.at[i])) {
      results.at[i] = emit_with_shape(contributor->builder, results.at[i],
                                      contributor->neutral.at[i]->type.sizes);
    }
  }
  return results;
}

// Replaying.

static bool replay_op(Rewriter *rewriter, Op *op);

static void begin_replay(Replay *replay, Rewriter *saved) {
  Rewriter *rewriter = replay->contributor->rewriter;
  *saved = *rewriter;
  rewriter->hook = replay_op;
  rewriter->state = replay;
}

static void end_replay(const Replay *replay, const Rewriter *saved) {
  replay->contributor->rewriter->hook = saved->hook;
  replay->contributor->rewriter->state = saved->state;
}

static bool is_diverted(Op *op, void *state) {
  const Contributor *contributor = state;
  for (size_t i = 0; op->code == OP_CONTRIBUTE && i < contributor->contributions.count; i++) {
    if (contributor->contributions.at[i] == op) {
      return true;
    }
  }
  return false;
}

// A loop or a branch that hands the counter on, as its last result.
typedef struct {
  Replay *replay;
  Value *initial;
} CountedControl;

static void count_in_region(void *state, const Region *old) {
  const CountedControl *control = state;
  Replay *replay = control->replay;
  Rewriter *rewriter = replay->contributor->rewriter;
  Builder *builder = rewriter->builder;
  replay->counter = control->initial;
  if (op_is_loop(old->parent)) {
    Values carried = loop_carried(builder->region);
    Values own = values_take(&carried, loop_carried(old).count);
    inherit_owned_sizes(builder->module, own, loop_carried(old));
    rewrite_bind_all(rewriter, loop_carried(old), own);
    replay->counter = carried.at[0];
  }
  Values yields = rewrite_ops(rewriter, old);
  bool is_condition = op_is_loop(old->parent) && old != loop_body(old->parent);
  region_end(builder, is_condition
                          ? yields
                          : values_concat(rewriter->values.arena, yields, VALUES(replay->counter)));
}

static void count_through(Replay *replay, const Op *op) {
  Rewriter *rewriter = replay->contributor->rewriter;
  Values inits = op_is_loop(op) ? values_concat(rewriter->values.arena,
                                                rewritten_all(rewriter, loop_inits(op)),
                                                VALUES(replay->counter))
                                : NO_VALUES;
  Values results = rebuild_control(rewriter, op, inits, count_in_region,
                                   &(CountedControl){replay, replay->counter});
  rewrite_bind_all(rewriter, op->results, values_take(&results, op->results.count));
  replay->counter = results.at[0];
}

static bool replay_op(Rewriter *rewriter, Op *op) {
  Replay *replay = rewriter->state;
  Contributor *contributor = (Contributor *)replay->contributor;
  Builder *builder = rewriter->builder;
  if (is_diverted(op, contributor)) {
    if (replay->divert) {
      replay->divert(replay, op, rewritten_all(rewriter, op_group(op, LABEL_AT)),
                     rewritten_all(rewriter, op_group(op, LABEL_VALUES)));
    }
    replay->counter = replay->counter ? emit_immediate(builder, OP_ADD, replay->counter, 1) : NULL;
  } else if (op->code == OP_TAKE) {
    Value *window = clone_op(rewriter, op)->results.at[0];
    rewrite_bind(rewriter, op->results.at[0], emit_unary(builder, OP_COPY, window));
  } else if (op == contributor->ragged && replay->is_in_one_thread) {
    rewrite_as_loops(rewriter, op);
  } else if (replay->counter && walk_op(op, is_diverted, contributor)) {
    count_through(replay, op);
  } else {
    return op_uses_accumulator(op) && !value_is_inside_op(op->operands.at[0], contributor->kernel);
  }
  return true;
}

void replay_kernel(Replay *replay) {
  Rewriter saved;
  begin_replay(replay, &saved);
  clone_op(replay->contributor->rewriter, replay->contributor->kernel);
  end_replay(replay, &saved);
}

// Stores what a scan gives to its last region.
void prepare_points(Replay *replay) {
  const Op *scan = replay->contributor->kernel;
  Rewriter *rewriter = replay->contributor->rewriter;
  replay->is_in_one_thread = true;
  if (scan->code != OP_SEGSCAN) {
    return;
  }
  Replay muted = {.contributor = replay->contributor};
  Rewriter saved;
  begin_replay(&muted, &saved);
  Op *clone = clone_op_begin(rewriter, scan);
  clone_region(rewriter, clone, scan->regions.at[0]);
  clone_region(rewriter, clone, scan->regions.at[1]);
  end_replay(&muted, &saved);
  replay->scanned = segop_end_plainly(rewriter->builder, clone);
}

void replay_point(Replay *replay, Values indices) {
  const Contributor *contributor = replay->contributor;
  Rewriter saved;
  begin_replay(replay, &saved);
  inline_region(contributor->rewriter, contributor->kernel->regions.at[0], indices);
  if (contributor->kernel->code == OP_SEGSCAN) {
    Values given = emit_rows(contributor->builder, replay->scanned, indices);
    inline_region(contributor->rewriter, scan_last_region(contributor->kernel),
                  values_concat(contributor->arena, indices, given));
  }
  end_replay(replay, &saved);
}

// Numbering. A segment of a ragged kernel comes after its own elements.

void number_elements(Contributor *contributor) {
  if (!contributor->ragged) {
    return;
  }
  Rewriter *rewriter = contributor->rewriter;
  const Region *body = contributor->kernel->regions.at[0];
  Replay muted = {.contributor = contributor};
  Rewriter saved;
  begin_replay(&muted, &saved);
  rewrite_bind(rewriter, body->parameters.at[0],
               lengths_scan_begin(contributor->builder, contributor->space.at[0]));
  for (Op *op = body->first; op != contributor->ragged; op = op->next) {
    rewrite_op(rewriter, op);
  }
  Value *length = rewritten(rewriter, contributor->ragged->operands.at[0]);
  length = emit_immediate(contributor->builder, OP_MIN, length, INT64_MAX - 1);
  contributor->ends = lengths_scan_end(contributor->builder,
                                       emit_immediate(contributor->builder, OP_ADD, length, 1));
  end_replay(&muted, &saved);
}

Value *emit_element_count(const Contributor *contributor) {
  return contributor->ragged
             ? emit_length_before(contributor->builder, contributor->ends, contributor->space.at[0])
             : emit_product(contributor->builder, contributor->space);
}

Value *emit_element_number(const Contributor *contributor, const Op *contribution) {
  Builder *builder = contributor->builder;
  Values indices = top_region(contributor, contribution)->parameters;
  indices =
      rewritten_all(contributor->rewriter, values_slice(indices, 0, contributor->space.count));
  if (!contributor->ragged) {
    return emit_flat_position(builder, contributor->space, indices);
  }
  const Region *region = contribution->parent;
  while (region->parent != contributor->ragged && region->parent != contributor->kernel) {
    region = region->parent->parent;
  }
  if (region->parent == contributor->kernel) {
    return emit_immediate(builder, OP_SUB, emit_index(builder, contributor->ends, indices), 1);
  }
  Value *start = emit_length_before(builder, contributor->ends, indices.at[0]);
  return emit_add(builder, start, rewritten(contributor->rewriter, region->parameters.at[0]));
}

// Idioms.

static Values shrinking_region_begin(Builder *builder, Op *loop, size_t array_count) {
  Values parameters = region_begin(builder, loop);
  for (size_t i = 0; i < array_count; i++) {
    value_own_size(builder->module, parameters.at[i], 0);
  }
  return parameters;
}

Values shrinking_begin(Builder *builder, Values arrays, Values others, int64_t least) {
  Op *loop = op_begin(builder, OP_WHILE, values_concat(&builder->module->arena, arrays, others));
  Value *rows = value_size(shrinking_region_begin(builder, loop, arrays.count).at[0], 0);
  region_end(builder, VALUES(emit_immediate(builder, OP_GT, rows, least)));
  return shrinking_region_begin(builder, loop, arrays.count);
}

Values open_filled(Builder *builder, Values sizes, Values neutral) {
  segmap_begin(builder, sizes);
  Values arrays = body_end(builder, neutral);
  return region_begin(builder, open_begin(builder, arrays, sizes.count, neutral));
}
