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
// A histogram's operator may round. Its contributions are then combined in chunks that have bins of
// their own (chunks.c), or sorted by bin (sorted.c), whichever is estimated to cost less.
#include "ir/guards.h"
#include "ir/walk.h"
#include "passes/common/dead.h"
#include "passes/common/idioms.h"
#include "passes/order/histograms.h"
#include "passes/passes.h"

// What has been done for a contribution before its kernel runs.
typedef struct {
  const Contributor *contributor;
  Value *winners; // For a scatter, the element that writes to each place. Null for a histogram.
} OrderedContribution;

// Scatters.

static void divert_to_winners(Replay *replay, const Op *contribution, Values at, Values values) {
  (void)values;
  Builder *builder = replay->contributor->builder;
  emit_as_proved(builder);
  emit_contribute(builder, replay->state, at,
                  VALUES(emit_element_number(replay->contributor, contribution)));
}

static Value *find_winners(Contributor *contributor) {
  Builder *builder = contributor->builder;
  number_elements(contributor);
  Values sizes = contributor->bin_sizes;
  Values operands = open_filled(builder, sizes, VALUES(literal_i64(builder, -1)));
  Value *later = emit(builder, OP_MAX, values_drop(operands, sizes.count));
  Value *winners = body_end(builder, VALUES(later)).at[0];
  replay_kernel(
      &(Replay){.contributor = contributor, .divert = divert_to_winners, .state = winners});
  return emit_unary(builder, OP_CLOSE, winners);
}

static void contribute_if_last(Rewriter *rewriter, Op *op, const OrderedContribution *ordered) {
  Builder *builder = rewriter->builder;
  Values at = rewritten_all(rewriter, op_group(op, LABEL_AT));
  Op *outer = if_begin(builder, emit_all_in_range(builder, at, ordered->winners->type.sizes));
  emit_as_proved(builder);
  Value *element = emit_element_number(ordered->contributor, op);
  Op *inner = if_begin(
      builder, emit_binary(builder, OP_EQ, emit_index(builder, ordered->winners, at), element));
  clone_op(rewriter, op);
  if_end_void(builder, inner);
  if_end_void(builder, outer);
}

// Histograms.

// Chunks would give each segment of a ragged kernel only one thread.
static Value *emit_prefers_sorting(const Contributor *contributor) {
  Builder *builder = contributor->builder;
  Value *is_cheaper = literal_bool(builder, true);
  if (!contributor->ragged) {
    Estimator *estimator = estimator_on_host(builder, contributor->arena, NULL);
    Cost sorting = cost_of_sorting(contributor, estimator);
    Cost chunks = cost_of_chunks(contributor, estimator, emit_contributions_per_point(contributor));
    is_cheaper = emit_is_cheaper(estimator, sorting, chunks);
  }
  Value *bins = emit_product(builder, contributor->bin_sizes);
  return emit_reaches(builder, bins, "histogram.sort_from", is_cheaper);
}

static void accumulate_in_order(Pass *pass, Contributor *contributor) {
  Builder *builder = contributor->builder;
  Location place = contributor->open->attributes.location;
  if (!can_accumulate_sorted(contributor)) {
    pass_remark(pass, REMARK_MISSED, place,
                "a histogram with many bins has few threads, since the contributions to it "
                "cannot be counted");
    accumulate_in_chunks(contributor);
    return;
  }
  pass_remark(pass, REMARK_DONE, place,
              "a histogram is combined in a fixed order: in chunks with bins of their own, or "
              "after a sort if it has many bins");
  Op *sorts = if_begin(builder, emit_prefers_sorting(contributor));
  if_else(builder, sorts, VALUES(accumulate_sorted(contributor)));
  Value *is_done = body_end(builder, VALUES(literal_bool(builder, false))).at[0];
  Op *chunks = if_begin(builder, emit_unary(builder, OP_NOT, is_done));
  accumulate_in_chunks(contributor);
  if_end_void(builder, chunks);
}

// The kernel itself.

typedef struct {
  const Op *kernel;
  Map ordered; // From a contribution to its OrderedContribution.
} OrderedKernel;

static bool rewrite_contribution(Rewriter *rewriter, Op *op) {
  const OrderedContribution *ordered = map_get(&((OrderedKernel *)rewriter->state)->ordered, op);
  if (ordered && ordered->winners) {
    contribute_if_last(rewriter, op, ordered);
  }
  return ordered != NULL;
}

static bool is_left_to_do(Op *op, void *state) {
  const OrderedKernel *kernel = state;
  const OrderedContribution *ordered = map_get(&kernel->ordered, op);
  return op_uses_accumulator(op) && !value_is_inside_op(op->operands.at[0], kernel->kernel) &&
         (!ordered || ordered->winners);
}

static void order_contributions(Pass *pass, OrderedKernel *kernel, Contributor *contributor) {
  OrderedContribution *ordered = ARENA_NEW(pass->scratch, OrderedContribution);
  ordered->contributor = contributor;
  if (op_operator(contributor->open)) {
    accumulate_in_order(pass, contributor);
  } else {
    ordered->winners = find_winners(contributor);
  }
  for (size_t i = 0; i < contributor->contributions.count; i++) {
    map_put(&kernel->ordered, contributor->contributions.at[i], ordered);
  }
}

static bool order_kernel(Rewriter *rewriter, Op *op) {
  Pass *pass = rewriter->state;
  if (!op_is_segop(op)) {
    return false;
  }
  // The new code stays within its own arrays and the kernel's space.
  emit_as_proved(rewriter->builder);
  OrderedKernel kernel = {op, {.arena = pass->scratch}};
  rewriter->hook = NULL;
  Values used = op_free_values(pass->scratch, op);
  for (size_t i = 0; i < used.count; i++) {
    Contributor *contributor =
        value_defined_by(used.at[i], OP_OPEN) ? contributor_new(rewriter, op, used.at[i]) : NULL;
    if (contributor && needs_order(contributor)) {
      order_contributions(pass, &kernel, contributor);
    }
  }
  if (kernel.ordered.count == 0 || op->results.count > 0 || walk_op(op, is_left_to_do, &kernel)) {
    rewriter->hook = rewrite_contribution;
    rewriter->state = &kernel;
    clone_op(rewriter, op);
  }
  rewriter->hook = order_kernel;
  rewriter->state = pass;
  return true;
}

void pass_order(Pass *pass, Function *function) {
  if (pass->settings->deterministic) {
    rewrite_function(pass->module, function, pass->scratch, order_kernel, pass);
    remove_dead_code(function, pass->scratch);
  }
}
