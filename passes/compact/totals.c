#include "passes/compact/totals.h"

#include "ir/analysis/costs.h"
#include "ir/analysis/operators.h"
#include "ir/analysis/segops.h"
#include "ir/guards.h"
#include "ir/rewrite.h"
#include "ir/walk.h"
#include "passes/common/dead.h"
#include "passes/common/loops.h"
#include "passes/compact/recognise.h"

enum {
  // A multiprocessor issues about this many instructions of a thread while it moves a byte.
  INSTRUCTIONS_PER_BYTE = 10,
  GATHERED_BYTES = 32,
};

typedef struct {
  SpelledFilter pair; // Only its scan, and as its scatter the map.
  Op *reduction;
  Values cells;    // Of the totals, as `defer` would keep them.
  Values elements; // What stands for the scan's results at the map's own index.
} SplitScan;

typedef struct {
  Pass *pass;
  Aliases aliases;
  Uses uses;
  VECTOR(SplitScan *) all;
  Map splits; // By the scan, and by the map.
} ScanSplitter;

// Finding them.

// Which of the operator's values an op reads the total of, or SIZE_MAX.
static size_t total_read_by(const SpelledFilter *pair, const Op *op) {
  const Region *last = scan_last_region(pair->scan);
  const Value *element =
      reads_last_element(pair, op) ? last->yields.at[op->operands.at[0]->position] : NULL;
  bool is_scanned = element && element->region == last && element->position > 0 &&
                    element->position <= op_group(pair->scan, LABEL_INIT).count;
  return is_scanned ? element->position - 1 : SIZE_MAX;
}

static bool does_more_than_compute(const Op *op) {
  return !op_is_scalar_code(op) && !op_is_guard(op) && op->code != OP_VIEW;
}

// A total that was grouped otherwise than the scan could round otherwise than its last element.
static bool can_run_twice(const Op *scan) {
  return op_inputs(scan).count == 1 && !why_not_parallel(scan) && !is_marked_sequential(scan) &&
         operator_is_exact(op_operator(scan)) &&
         !values_contain_array(scan->regions.at[0]->yields) &&
         !region_holds(scan->regions.at[0], does_more_than_compute) &&
         !region_holds(scan_last_region(scan), does_more_than_compute) &&
         !region_can_fail(scan_last_region(scan));
}

static bool can_follow_scan(const Op *scan, const Op *op) {
  const Region *body = op->code == OP_SEGMAP ? op->regions.at[0] : NULL;
  return body && values_equal(op_inputs(op), op_inputs(scan)) && !is_marked_sequential(op) &&
         !op_holds(op, op_needs_own_kernel) && region_weight(body) < HEAVY_WEIGHT &&
         !(op_can_fail((Op *)scan) && region_holds(body, op_trusts_operands));
}

static Op *sibling_around(const Op *scan, Op *op) {
  while (op->parent != scan->parent) {
    op = op->parent->parent;
  }
  return op;
}

// The first op that uses more of the scan than its totals, if one of those is read before it ends.
static Op *find_consumer(const ScanSplitter *splitter, const SpelledFilter *pair) {
  const Aliases *aliases = &splitter->aliases;
  Op *consumer = NULL;
  size_t first_total = NEVER;
  for (size_t i = 0; i < pair->scan->results.count; i++) {
    Ops users = users_of(&splitter->uses, pair->scan->results.at[i]);
    for (size_t k = 0; k < users.count; k++) {
      Op *user = users.at[k];
      size_t time = user ? op_span(aliases, user).first : NEVER;
      if (user && total_read_by(pair, user) != SIZE_MAX) {
        first_total = time < first_total ? time : first_total;
      } else if (user && (!consumer || time < op_span(aliases, consumer).first)) {
        consumer = sibling_around(pair->scan, user);
      }
    }
  }
  return consumer && first_total <= op_span(aliases, consumer).last ? consumer : NULL;
}

// How many bytes of each element need not be stored and read again. It is negative if the map reads
// the scan at other places than its own.
static int64_t saved_bytes(const ScanSplitter *splitter, const SpelledFilter *pair) {
  int64_t saved = 0;
  for (size_t i = 0; i < pair->scan->results.count; i++) {
    const Value *result = pair->scan->results.at[i];
    Ops users = users_of(&splitter->uses, result);
    bool is_stored = false;
    for (size_t k = 0; k < users.count; k++) {
      Op *user = users.at[k];
      if (user && (total_read_by(pair, user) != SIZE_MAX || reads_own_element(pair, user))) {
        continue;
      }
      if (user && sibling_around(pair->scan, user) == pair->scatter) {
        return -1;
      }
      is_stored = true;
    }
    saved += (is_stored ? 1 : 2) * (int64_t)scalar_bytes(result->type.scalar);
  }
  return saved;
}

static bool add_read_bytes(Op *op, void *bytes) {
  if (op->code == OP_INDEX) {
    const Value *last = op->operands.at[op->operands.count - 1];
    bool is_gather = value_defined_by(last, OP_INDEX) || value_defined_by(last, OP_CAST);
    *(int64_t *)bytes +=
        is_gather ? GATHERED_BYTES : (int64_t)scalar_bytes(op->results.at[0]->type.scalar);
  }
  return false;
}

static int64_t repeated_bytes(const Op *scan) {
  int64_t bytes = (int64_t)region_weight(scan->regions.at[0]) / INSTRUCTIONS_PER_BYTE;
  walk_region(scan->regions.at[0], add_read_bytes, &bytes);
  return bytes;
}

static bool yields_result_inside(Op *op, void *scan) {
  for (size_t i = 0; i < op->regions.count; i++) {
    if (values_contain_any(op->regions.at[i]->yields, ((Op *)scan)->results)) {
      return true;
    }
  }
  return false;
}

// The scan moves down to the map.
static bool can_move_scan(const ScanSplitter *splitter, const SpelledFilter *pair) {
  Values used = op_free_values(splitter->pass->scratch, pair->scan);
  size_t time = op_span(&splitter->aliases, pair->scatter).last;
  for (size_t i = 0; i < used.count; i++) {
    if (value_is_array(used.at[i]) &&
        next_update(&splitter->aliases, used.at[i], pair->scan) <= time) {
      return false;
    }
  }
  for (Op *op = pair->scan->next; op != pair->scatter->next; op = op->next) {
    if (walk_op(op, yields_result_inside, pair->scan)) {
      return false;
    }
  }
  return true;
}

static void find_splits(ScanSplitter *splitter, const Region *region) {
  FOR_EACH_OP (op, region) {
    for (size_t i = 0; (op->code == OP_IF || op_is_loop(op)) && i < op->regions.count; i++) {
      find_splits(splitter, op->regions.at[i]);
    }
    SpelledFilter pair = {.scan = op};
    pair.scatter =
        op->code == OP_SEGSCAN && can_run_twice(op) ? find_consumer(splitter, &pair) : NULL;
    if (!pair.scatter || set_has(&splitter->splits, pair.scatter) ||
        !can_follow_scan(op, pair.scatter) || saved_bytes(splitter, &pair) <= repeated_bytes(op) ||
        !can_move_scan(splitter, &pair)) {
      continue;
    }
    SplitScan *split = ARENA_NEW(splitter->pass->scratch, SplitScan);
    split->pair = pair;
    VECTOR_PUSH(splitter->pass->scratch, &splitter->all, split);
    map_put(&splitter->splits, op, split);
    map_put(&splitter->splits, pair.scatter, split);
    pass_retract_misses(splitter->pass, "fuse", op->attributes.location);
    pass_remark(
        splitter->pass, REMARK_DONE, op->attributes.location,
        "a reduction finds this scan's total first, so that what follows fuses into the scan");
  }
}

// Rewriting.

static void emit_totals(Rewriter *rewriter, SplitScan *split) {
  Builder *builder = rewriter->builder;
  const Op *scan = split->pair.scan;
  Values neutral = rewritten_all(rewriter, op_group(scan, LABEL_INIT));
  Op *reduction = op_begin(builder, OP_SEGREDUCE, rewritten_all(rewriter, op_inputs(scan)));
  reduction->attributes.flags |= scan->attributes.flags & FLAG_COMMUTATIVE;
  op_add(builder->module, reduction, LABEL_INIT, neutral);
  Values yields = inline_region(rewriter, scan->regions.at[0], region_begin(builder, reduction));
  region_end(builder, values_slice(yields, 0, neutral.count));
  clone_region(rewriter, reduction, op_operator(scan));
  split->reduction = reduction;
  split->cells = values_copy(rewriter->values.arena, op_end(builder, reduction));
  for (size_t i = 0; i < split->cells.count; i++) {
    split->cells.at[i] = emit_unary(builder, OP_ARRAY, split->cells.at[i]);
  }
}

// The scan's token has gone to the reduction, and stays there.
static void emit_fused(Rewriter *rewriter, SplitScan *split) {
  Builder *builder = rewriter->builder;
  const Op *scan = split->pair.scan;
  const Op *map = split->pair.scatter;
  rely_on(builder, rewritten_guards(rewriter, scan->guards));
  Op *fused = op_begin(builder, OP_SEGSCAN, rewritten_all(rewriter, op_inputs(scan)));
  fused->attributes = scan->attributes;
  op_add(builder->module, fused, LABEL_INIT, rewritten_all(rewriter, op_group(scan, LABEL_INIT)));
  clone_region(rewriter, fused, scan->regions.at[0]);
  clone_region(rewriter, fused, op_operator(scan));
  Values given = clone_region_begin(rewriter, fused, scan_last_region(scan));
  split->elements = rewrite_ops(rewriter, scan_last_region(scan));
  Values yields = inline_region(rewriter, map->regions.at[0], values_slice(given, 0, 1));
  Values results =
      body_end(builder, values_concat(rewriter->values.arena, split->elements, yields));
  split->elements = NO_VALUES;
  rewrite_bind_all(rewriter, scan->results, values_take(&results, scan->results.count));
  rewrite_bind_all(rewriter, map->results, results);
}

static bool rewrite_read(Rewriter *rewriter, const SplitScan *split, const Op *read) {
  size_t total = total_read_by(&split->pair, read);
  if (total != SIZE_MAX) {
    Value *first = literal_i64(rewriter->builder, 0);
    rewrite_bind(rewriter, read->results.at[0],
                 emit_index(rewriter->builder, split->cells.at[total], VALUES(first)));
  } else if (split->elements.count > 0) {
    rewrite_bind(rewriter, read->results.at[0], split->elements.at[read->operands.at[0]->position]);
  }
  return total != SIZE_MAX || split->elements.count > 0;
}

static bool split_op(Rewriter *rewriter, Op *op) {
  const ScanSplitter *splitter = rewriter->state;
  const Op *key = op->code == OP_INDEX ? op->operands.at[0]->op : op;
  SplitScan *split = key ? map_get(&splitter->splits, key) : NULL;
  if (!split || op->code == OP_INDEX) {
    return split && key == split->pair.scan && rewrite_read(rewriter, split, op);
  }
  (op == split->pair.scan ? emit_totals : emit_fused)(rewriter, split);
  return true;
}

void find_totals_first(Pass *pass, Function *function) {
  if (!region_contains(function->body, OP_SEGSCAN)) {
    return;
  }
  ScanSplitter splitter = {pass, aliases_find(pass->scratch, function),
                           uses_find(pass->scratch, function), .splits.arena = pass->scratch};
  find_splits(&splitter, function->body);
  if (splitter.all.count == 0) {
    return;
  }
  rewrite_function(pass->module, function, pass->scratch, split_op, &splitter);
  remove_dead_code(function, pass->scratch);
  // The part of an operator that the totals need may commute where the whole does not.
  for (size_t i = 0; i < splitter.all.count; i++) {
    Op *reduction = splitter.all.at[i]->reduction;
    if (op_operator(reduction) && operator_commutes(op_operator(reduction))) {
      reduction->attributes.flags |= FLAG_COMMUTATIVE;
    }
  }
}
