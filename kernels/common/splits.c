#include "kernels/common/splits.h"

#include "ir/analysis/digits.h"
#include "ir/walk.h"

typedef struct {
  Arena *arena;
  const Region *body;
  Value *index;
  AffineAnalysis affine;
  Map moving; // The index and its remainders.
  Map steady; // What the body can compute ahead, and is the same along a run.
} SplitFinder;

static bool is_steady(const SplitFinder *finder, const Value *value) {
  return !value_is_inside(value, finder->body) || set_has(&finder->steady, value);
}

static bool are_steady(const SplitFinder *finder, Values values) {
  for (size_t i = 0; i < values.count; i++) {
    if (!is_steady(finder, values.at[i])) {
      return false;
    }
  }
  return true;
}

static bool moves_by_one(const SplitFinder *finder, AffineForm form) {
  size_t moving = 0;
  for (size_t i = 0; i < form.count; i++) {
    AffineTerm term = form.at[i];
    bool is_unit = term.scale == 1 && term.factors.count == 0;
    if (term.variable && is_unit && set_has(&finder->moving, term.variable)) {
      moving++;
    } else if (term.variable && !is_steady(finder, term.variable)) {
      return false;
    }
  }
  return moving == 1;
}

// Whether all that it is computed from is steady or moving, and so at hand before the body runs.
static bool is_at_hand(const SplitFinder *finder, const Map *at_hand, Values values) {
  for (size_t i = 0; i < values.count; i++) {
    if (!is_steady(finder, values.at[i]) && !set_has(at_hand, values.at[i])) {
      return false;
    }
  }
  return true;
}

static bool add_read(const SplitFinder *finder, const Map *at_hand, Splits *splits, Op *op) {
  Values leading = op_group(op, LABEL_AT);
  Value *last = leading.at[--leading.count];
  AffineForm form = affine_form(&finder->affine, last);
  bool is_run = op->parent == finder->body && !value_is_inside(op->operands.at[0], finder->body) &&
                are_steady(finder, op->guards) && are_steady(finder, leading) &&
                is_at_hand(finder, at_hand, VALUES(last)) && moves_by_one(finder, form);
  if (is_run) {
    VECTOR_PUSH(finder->arena, &splits->reads, (AffineRead){op, .last = form});
  }
  return is_run;
}

typedef struct {
  const SplitFinder *finder;
  const Map *at_hand;
  AffineReads along;
  Splits *splits;
} ReadSorter;

static bool sort_read(Op *op, void *state) {
  const ReadSorter *sorter = state;
  const SplitFinder *finder = sorter->finder;
  if (op->code == OP_INDEX && !is_among(sorter->along, op) &&
      !add_read(finder, sorter->at_hand, sorter->splits, op)) {
    IndexSet index = affine_motion(&finder->affine, VALUES(finder->index)).uses;
    sorter->splits->has_other_reads |=
        (affine_motion(&finder->affine, op->operands).direct & index) &&
        !are_steady(finder, op->operands);
  }
  return false;
}

Splits find_splits(Arena *arena, const Region *body, size_t rank, AffineReads along) {
  SplitFinder finder = {arena, body, body->parameters.at[rank - 1], .moving.arena = arena,
                        .steady.arena = arena};
  Map at_hand = {.arena = arena};
  set_add(&finder.moving, finder.index);
  set_add(&at_hand, finder.index);
  set_add_all(&finder.steady, values_slice(body->parameters, 0, rank - 1));
  Splits splits = {0};
  FOR_EACH_OP (op, body) {
    bool divides = divides_index_by_size(op) && are_steady(&finder, op->guards);
    bool is_arithmetic = opcode_is_scalar(op->code) && op_is_speculatable(op) &&
                         op->results.at[0]->type.scalar == SCALAR_I64;
    if (!(divides || is_arithmetic) || !is_at_hand(&finder, &at_hand, op->operands)) {
      continue;
    }
    Value *result = op->results.at[0];
    set_add(&at_hand, result);
    VECTOR_PUSH(arena, &splits.positions, op);
    if (divides && set_has(&finder.moving, op->operands.at[0]) &&
        !value_is_inside(op->operands.at[1], body)) {
      VECTOR_PUSH(arena, &splits.divisions, op);
      set_add(op->code == OP_DIV ? &finder.steady : &finder.moving, result);
    } else if (are_steady(&finder, op->operands)) {
      set_add(&finder.steady, result);
    }
  }
  if (splits.divisions.count > 0) {
    finder.affine = affine_analyse(arena, body);
    walk_region(body, sort_read, &(ReadSorter){&finder, &at_hand, along, &splits});
  }
  return splits.divisions.count > 0 ? splits : (Splits){0};
}

static bool is_moving(const Splits *splits, const Value *variable) {
  for (size_t i = 0; i < splits->divisions.count; i++) {
    const Op *division = splits->divisions.at[i];
    if (division->operands.at[0] == variable ||
        (division->code == OP_REM && variable->op == division)) {
      return true;
    }
  }
  return false;
}

static Host read_is_aligned(HostCode *host, const Splits *splits, AffineRead read, size_t width) {
  HostArray array = lowered_array(host, read.op->operands.at[0]);
  Host holds = eq(host, hosts_last(array.strides), 1);
  for (size_t axis = 0; axis + 1 < array.strides.count; axis++) {
    holds = both(host, holds, is_multiple(host, array.strides.at[axis], width));
  }
  for (size_t i = 0; i < read.last.count; i++) {
    const Value *variable = read.last.at[i].variable;
    if (variable && !is_moving(splits, variable)) {
      Value *step = emit_affine_coefficient(&host->lowering->rewriter, read.last, variable);
      holds = both(host, holds, is_multiple(host, as_host(step), width));
    }
  }
  Host first = as_host(advance(host, host_pointer(array), read_shift(host, read)).address);
  return both(host, holds, is_aligned(host, first, width * scalar_bytes(array.scalar)));
}

Host splits_allow_runs(HostCode *host, const Splits *splits, size_t width) {
  Host holds = boolean(host, true);
  for (size_t i = 0; i < splits->divisions.count; i++) {
    Host divisor = lowered(host, splits->divisions.at[i]->operands.at[1]);
    holds = both(host, holds, is_multiple(host, divisor, width));
  }
  for (size_t i = 0; i < splits->reads.count; i++) {
    holds = both(host, holds, read_is_aligned(host, splits, splits->reads.at[i], width));
  }
  return holds;
}

SplitRun load_split_run(Kernel *k, const Splits *splits, size_t width) {
  SplitRun run = {.vectors = ARENA_ARRAY(k->arena, Values, splits->reads.count)};
  for (size_t i = 0; i < splits->positions.count; i++) {
    lower_op(k->lowering, splits->positions.at[i]);
  }
  for (size_t i = 0; i < splits->divisions.count; i++) {
    VECTOR_PUSH(k->arena, &run.parts, lowered(k, splits->divisions.at[i]->results.at[0]));
  }
  for (size_t i = 0; i < splits->reads.count; i++) {
    const Op *read = splits->reads.at[i].op;
    run.vectors[i] = load_contiguous(k, read, lowered_all(k, op_group(read, LABEL_AT)), width);
  }
  return run;
}

void bind_split_run(Kernel *k, const Splits *splits, SplitRun run, size_t element,
                    AffineReads *skipped) {
  for (size_t i = 0; i < splits->divisions.count; i++) {
    Op *division = splits->divisions.at[i];
    size_t moved = division->code == OP_REM ? element : 0;
    bind_scalar(k->lowering, division->results.at[0], add(k, run.parts.at[i], moved));
    VECTOR_PUSH(k->arena, skipped, (AffineRead){.op = division});
  }
  for (size_t i = 0; i < splits->reads.count; i++) {
    bind_scalar(k->lowering, splits->reads.at[i].op->results.at[0], run.vectors[i].at[element]);
    VECTOR_PUSH(k->arena, skipped, splits->reads.at[i]);
  }
}
