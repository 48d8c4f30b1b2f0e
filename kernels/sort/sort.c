// A `sort` or a `topk` that is marked #[in_block]. Blocks sort its keys with a bitonic network in
// shared memory: whole rows if they fit, and otherwise tiles, which are then merged. A topk that
// keeps few of a long row can filter it instead.
#include "kernels/sort/sort.h"

#include "kernels/sort/algorithms.h"

// The logarithm of the tile's length that makes a merge sort cheapest, and the nanoseconds it
// takes.
typedef struct {
  Host log2;
  Host time;
} SortTileChoice;

static SortTileChoice choose_tile(HostCode *host, Estimator *estimator, SortSizes sizes) {
  SortTileChoice best = {i64(host, SORT_SLOTS_LOG2), cast(host, INT64_MAX, SCALAR_F64)};
  FOR (host, log2, MIN_TILE_LOG2, SORT_SLOTS_LOG2 + 1, 1, VAR(best.log2), VAR(best.time)) {
    Cost cost = merge_sort_cost(estimator, sizes, plan_merges(estimator, sizes, log2));
    Host time = as_host(emit_formula(&estimator->algebra, cost.time));
    Host is_better = le(host, time, best.time);
    best.log2 = choose(host, is_better, as_host(log2), best.log2);
    best.time = choose(host, is_better, time, best.time);
  }
  return best;
}

static Host prefers_selecting(HostCode *host, Estimator *estimator, const SortLaunch *sort,
                              Host merging_time) {
  if (sort->op->code == OP_SORT) {
    return boolean(host, false);
  }
  Cost cost = cost_of_selecting(host, estimator, sort);
  Host is_cheaper = le(host, as_host(emit_formula(&estimator->algebra, cost.time)), merging_time);
  Host must = gt(host, row_length(sort), MAX_MERGED);
  return both(host, le(host, sort->kept, MAX_SELECTED_IN_BLOCK), either(host, is_cheaper, must));
}

static void order_long_rows(HostCode *host, const SortLaunch *sort) {
  Estimator *estimator = estimator_on_host(host->builder, host->arena, NULL);
  SortSizes sizes = sizes_of_sort(sort);
  SortTileChoice tile = choose_tile(host, estimator, sizes);
  IF (host, prefers_selecting(host, estimator, sort, tile.time)) {
    select_from_long_rows(host, sort);
  } else {
    sort_by_merging(host, sort, plan_merges(estimator, sizes, tile.log2.value));
  }
}

void lower_ordering(HostCode *host, Op *op) {
  if (!op_has_flag(op, FLAG_IN_BLOCK)) {
    trap_raise(host->arena->trap, STATUS_REJECTED, op->attributes.location,
               "%s has no kernel yet; run expand-sorts before lower", op_name(op));
  }
  SortLaunch sort = {op, lowered_array(host, op->operands.at[0]),
                     .results = result_arrays(host, op)};
  sort.kept = hosts_last(sort.results.at[0].sizes);
  Host rows = product(host, hosts_leading(sort.keys.sizes));
  sort.rows = choose(host, gt(host, sort.kept, 0), rows, 0);
  IF (host, le(host, row_length(&sort), SORT_SLOTS)) {
    sort_packed_rows(host, &sort);
  } else {
    order_long_rows(host, &sort);
  }
}
