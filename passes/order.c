// Makes contributions to accumulators deterministic, under --deterministic. They have no order of
// their own, so a result can depend on how threads are scheduled in two ways.
//
// A scatter may write to one place twice. It now runs twice itself, and the last element wins:
//
//   segmap(n) |i| {                      winners = a histogram of max(i) over the places is[i]
//     contribute(acc; at: is[i])   =>    segmap(n) |i| {
//   }                                      if(eq(winners[is[i]], i)) { contribute(acc; at: is[i]) }
//                                        }
//
// A histogram's operator may round. Its elements are then cut into chunks. One thread goes through
// each chunk in order with bins of its own, and one thread for each bin combines the chunks in
// order.
#include "ir/analysis/operators.h"
#include "ir/guards.h"
#include "ir/rewrite.h"
#include "ir/walk.h"
#include "passes/common/dead.h"
#include "passes/common/idioms.h"
#include "passes/common/positions.h"
#include "passes/passes.h"

enum {
  MAX_CHUNKS = 4096
};

// A kernel is cloned once for each accumulator that needs ordering, and then a last time. This says
// what becomes of its contributions to outer accumulators in the clone that is being made.
typedef struct {
  const Op *kernel;
  Map winners;     // From a scatter's accumulator to the array of the positions that write.
  Value *selected; // The one accumulator that this clone is for, or null in the last clone.
  Value *stand_in; // The accumulator that takes the selected one's contributions.
  Value *chunk;    // For a histogram, the index of the thread's chunk. Null for a scatter.
  bool is_muted;   // Every contribution is left out.
} Determinizer;

static Values bin_sizes(const Rewriter *rewriter, const Op *open) {
  Values sizes = values_slice(open->operands.at[0]->type.sizes, 0, op_index_count(open));
  return rewritten_all(rewriter, sizes);
}

static bool rounds(const Value *accumulator) {
  const Region *operator_region = op_operator(accumulator->op);
  return operator_region && !operator_is_exact(operator_region);
}

// The row-major position of the element that makes a contribution.
static Value *element_position(Rewriter *rewriter, const Op *kernel, const Op *contribution) {
  const Region *region = contribution->parent;
  while (region->parent != kernel) {
    region = region->parent->parent;
  }
  Values sizes = rewritten_all(rewriter, op_inputs(kernel));
  Values indices = rewritten_all(rewriter, values_slice(region->parameters, 0, sizes.count));
  return emit_flat_position(rewriter->builder, sizes, indices);
}

static void contribute_if_last(Rewriter *rewriter, Op *op, Value *winners, Values indices) {
  Builder *builder = rewriter->builder;
  const Determinizer *state = rewriter->state;
  Op *outer = if_begin(builder, emit_all_in_range(builder, indices, winners->type.sizes));
  emit_as_proved(builder);
  Value *position = element_position(rewriter, state->kernel, op);
  Op *inner = if_begin(
      builder, emit_binary(builder, OP_EQ, emit_index(builder, winners, indices), position));
  clone_op(rewriter, op);
  if_end_void(builder, inner);
  if_end_void(builder, outer);
}

static bool rewrite_contribution(Rewriter *rewriter, Op *op) {
  const Determinizer *state = rewriter->state;
  if (op->code != OP_CONTRIBUTE || value_is_inside_op(op->operands.at[0], state->kernel)) {
    return false;
  }
  if (state->is_muted) {
    return true;
  }
  Value *accumulator = op->operands.at[0];
  Values indices = rewritten_all(rewriter, op_group(op, LABEL_AT));
  Value *winners = map_get(&state->winners, accumulator);
  if (accumulator == state->selected && state->chunk) {
    emit_contribute(rewriter->builder, state->stand_in,
                    values_concat(rewriter->values.arena, VALUES(state->chunk), indices),
                    rewritten_all(rewriter, op_group(op, LABEL_VALUES)));
  } else if (accumulator == state->selected) {
    emit_contribute(rewriter->builder, state->stand_in, indices,
                    VALUES(element_position(rewriter, state->kernel, op)));
  } else if (!state->selected && winners) {
    contribute_if_last(rewriter, op, winners, indices);
  } else {
    // It is dropped if another clone makes it.
    return state->selected || rounds(accumulator);
  }
  return true;
}

// Begins an accumulator over new arrays that are filled with `neutral`, and opens its operator.
static Values open_filled(Builder *builder, Values sizes, Values neutral) {
  segmap_begin(builder, sizes);
  Values arrays = body_end(builder, neutral);
  Op *open = open_begin(builder, arrays, sizes.count, neutral);
  return region_begin(builder, open);
}

// Emits a clone of the kernel that finds, for each place of a scatter, the last element to write
// it.
static void find_winners(Rewriter *rewriter, Op *kernel, Value *accumulator) {
  Builder *builder = rewriter->builder;
  Determinizer *state = rewriter->state;
  Values sizes = bin_sizes(rewriter, accumulator->op);
  Values operands = open_filled(builder, sizes, VALUES(literal_i64(builder, -1)));
  Value *later = emit(builder, OP_MAX, values_drop(operands, sizes.count));
  state->stand_in = body_end(builder, VALUES(later)).at[0];
  state->selected = accumulator;
  state->chunk = NULL;
  clone_op(rewriter, kernel);
  map_put(&state->winners, accumulator, emit_unary(builder, OP_CLOSE, state->stand_in));
}

// The arrays of what a scan gives to its last region.
static Values scan_without_last_region(Rewriter *rewriter, const Op *scan) {
  Determinizer *state = rewriter->state;
  state->is_muted = true;
  Op *clone = clone_op_begin(rewriter, scan);
  clone_region(rewriter, clone, scan->regions.at[0]);
  clone_region(rewriter, clone, scan->regions.at[1]);
  state->is_muted = false;
  return segop_end_plainly(rewriter->builder, clone);
}

// Emits the kernel as a loop over each chunk, in a thread of its own.
static void run_chunks(Rewriter *rewriter, const Op *kernel, Value *chunks, Value *total) {
  Builder *builder = rewriter->builder;
  Determinizer *state = rewriter->state;
  Values scanned =
      kernel->code == OP_SEGSCAN ? scan_without_last_region(rewriter, kernel) : NO_VALUES;
  // Each chunk stays within the kernel's space.
  emit_as_proved(builder);
  Value *share = emit_divide_up(builder, total, chunks);
  segmap_begin(builder, VALUES(chunks));
  state->chunk = builder->region->parameters.at[0];
  Value *first = emit_mul(builder, state->chunk, share);
  for_begin(builder, emit_binary(builder, OP_MIN, share, emit_sub(builder, total, first)),
            NO_VALUES);
  Value *position = emit_add(builder, first, builder->region->parameters.at[0]);
  Values indices = emit_indices(builder, position, rewritten_all(rewriter, op_inputs(kernel)));
  inline_region(rewriter, kernel->regions.at[0], indices);
  if (kernel->code == OP_SEGSCAN) {
    Values given = emit_rows(builder, scanned, indices);
    inline_region(rewriter, scan_last_region(kernel),
                  values_concat(rewriter->values.arena, indices, given));
  }
  body_end(builder, NO_VALUES);
  body_end(builder, NO_VALUES);
}

// Emits a kernel that combines each bin over the chunks, and makes one contribution of that.
static void merge_chunks(Rewriter *rewriter, Value *accumulator, Values private_bins,
                         Value *chunks) {
  Builder *builder = rewriter->builder;
  Arena *arena = rewriter->values.arena;
  const Op *open = accumulator->op;
  segmap_begin(builder, bin_sizes(rewriter, open));
  Values bin = builder->region->parameters;
  for_begin(builder, chunks, rewritten_all(rewriter, op_group(open, LABEL_INIT)));
  Values parameters = builder->region->parameters;
  Values part =
      emit_rows(builder, private_bins, values_concat(arena, values_slice(parameters, 0, 1), bin));
  Values operands = values_concat(arena, values_drop(parameters, 1), part);
  Values total = body_end(
      builder, inline_region(rewriter, op_operator(open), values_concat(arena, bin, operands)));
  emit_contribute(builder, rewritten(rewriter, accumulator), bin, total);
  body_end(builder, NO_VALUES);
}

// There are so few chunks that their bins take no more room than the elements would.
static void accumulate_in_chunks(Rewriter *rewriter, const Op *kernel, Value *accumulator) {
  Builder *builder = rewriter->builder;
  Determinizer *state = rewriter->state;
  const Op *open = accumulator->op;
  Values sizes = bin_sizes(rewriter, open);
  Value *total = emit_product(builder, rewritten_all(rewriter, op_inputs(kernel)));
  Value *bins = emit_immediate(builder, OP_MAX, emit_product(builder, sizes), 1);
  Value *chunks =
      emit_immediate(builder, OP_MIN, emit_binary(builder, OP_DIV, total, bins), MAX_CHUNKS);
  chunks = emit_immediate(builder, OP_MAX, chunks, 1);

  Values operands =
      open_filled(builder, values_concat(rewriter->values.arena, VALUES(chunks), sizes),
                  rewritten_all(rewriter, op_group(open, LABEL_INIT)));
  Values combined = inline_region(rewriter, op_operator(open), values_drop(operands, 1));
  state->stand_in = body_end(builder, combined).at[0];
  state->selected = accumulator;
  run_chunks(rewriter, kernel, chunks, total);
  Values private_bins = emit_close(builder, state->stand_in);
  merge_chunks(rewriter, accumulator, private_bins, chunks);
}

static bool order_kernel(Rewriter *rewriter, Op *op) {
  if (!op_is_segop(op)) {
    return false;
  }
  Determinizer state = {.kernel = op, .winners.arena = rewriter->values.arena};
  rewriter->state = &state;
  rewriter->hook = rewrite_contribution;
  Values used = op_free_values(rewriter->values.arena, op);
  for (size_t i = 0; i < used.count; i++) {
    const Op *open = value_defined_by(used.at[i], OP_OPEN);
    if (open && !op_operator(open) && !op_has_flag(open, FLAG_DISJOINT)) {
      find_winners(rewriter, op, used.at[i]);
    } else if (open && rounds(used.at[i])) {
      accumulate_in_chunks(rewriter, op, used.at[i]);
    }
  }
  state.selected = NULL;
  clone_op(rewriter, op);
  rewriter->hook = order_kernel;
  rewriter->state = NULL;
  return true;
}

void pass_order(Pass *pass, Function *function) {
  if (pass->settings->deterministic) {
    rewrite_function(pass->module, function, pass->scratch, order_kernel, NULL);
    remove_dead_code(function, pass->scratch);
  }
}
