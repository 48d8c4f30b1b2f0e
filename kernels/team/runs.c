// A team's map or reduction along a row, where a thread takes a *run* of neighbours at a time, in
// one access for each array:
//
//   if (the rows are contiguous and aligned && n % WIDTH == 0 && n >= 2 * size) {
//     for (i = lane * WIDTH; i < n; i += size * WIDTH) {
//       x = load_vector(&xs[row][i]);
//       for (j < WIDTH) y[j], own = body(x[j]), own op ...;
//       store_vector(&ys[i], y);
//     }
//   }
#include "kernels/team/internal.h"

#include "ir/walk.h"
#include "kernels/thread/accumulate.h"

enum {
  MAX_RUN_WIDTH = 4,
  MAX_BODY_WEIGHT = 100,
};

// Finding the accesses.

static bool is_fixed_read(const Op *op, const Op *segop) {
  return op->code == OP_INDEX && !any_is_inside_op(op->operands, segop);
}

// Whether the op reads or writes one row, at the segop's index plus a fixed shift.
static bool goes_along_row(const AffineAnalysis *analysis, const Op *op, const Op *segop) {
  const Region *body = segop->regions.at[0];
  Values at = op_group(op, LABEL_AT);
  if (op->parent != body || value_is_inside(op->operands.at[0], body) || at.count == 0 ||
      any_is_inside_op(values_slice(at, 0, at.count - 1), segop)) {
    return false;
  }
  if (op->code == OP_CONTRIBUTE) {
    const Op *open = accumulator_scope(op->operands.at[0]);
    if (!op_has_flag(open, FLAG_DISJOINT) || op_operator(open) || op_inputs(open).count > 1 ||
        value_rank(open->operands.at[0]) != at.count) {
      return false;
    }
  }
  AffineForm last = affine_form(analysis, at.at[at.count - 1]);
  return affine_shifted_variable(last) == body->parameters.at[0];
}

static void narrow_to(TeamRuns *runs, Scalar scalar) {
  size_t fitting = VECTOR_BYTES / scalar_bytes(scalar);
  runs->width = fitting < runs->width ? fitting : runs->width;
}

typedef struct {
  Arena *arena;
  const Op *segop;
  TeamRuns *runs;
} RunSurvey;

static bool rules_out_runs(Op *op, void *state) {
  const RunSurvey *survey = state;
  TeamRuns *runs = survey->runs;
  if ((op->code != OP_INDEX && op->code != OP_CONTRIBUTE) || is_fixed_read(op, survey->segop)) {
    return false;
  }
  VECTOR_PUSH(survey->arena, &runs->accesses, op);
  const Value *element = op->code == OP_INDEX ? op->results.at[0] : op_value(op, LABEL_VALUES);
  narrow_to(runs, element->type.scalar);
  return !goes_along_row(&runs->analysis, op, survey->segop);
}

TeamRuns find_team_runs(Arena *arena, const Op *segop) {
  const Region *body = segop->regions.at[0];
  bool keeps_no_order = segop->code == OP_SEGMAP ||
                        (segop->code == OP_SEGREDUCE && op_has_flag(segop, FLAG_COMMUTATIVE));
  if (!keeps_no_order || op_inputs(segop).count > 1 || region_can_fail(body) ||
      region_weight(body) > MAX_BODY_WEIGHT) {
    return (TeamRuns){.width = 1};
  }
  TeamRuns runs = {MAX_RUN_WIDTH, .analysis = affine_analyse(arena, body)};
  for (size_t i = op_group(segop, LABEL_INIT).count; i < segop->results.count; i++) {
    narrow_to(&runs, segop->results.at[i]->type.scalar);
  }
  if (walk_region(body, rules_out_runs, &(RunSurvey){arena, segop, &runs}) ||
      runs.accesses.count == 0) {
    runs.width = 1;
  }
  return runs;
}

// Running them.

static Array accessed_array(Kernel *k, const Op *access) {
  Value *target = access->operands.at[0];
  return access->code == OP_INDEX ? lowered_array(k, target)
                                  : accumulator_of(k->lowering, target)->destinations[0];
}

// The access's indices at this index of the segop.
static Values accessed_indices(Kernel *k, const TeamRuns *runs, const Op *access, Value *index) {
  Values at = op_group(access, LABEL_AT);
  AffineForm last = affine_form(&runs->analysis, at.at[--at.count]);
  Value *shift = emit_affine_coefficient(&k->lowering->rewriter, last, NULL);
  return values_concat(k->arena, lowered_all(k, at), VALUES(add(k, index, shift)));
}

static Value *row_suits_runs(Kernel *k, const TeamRuns *runs, Array array, Values start) {
  Value *first = array_element(k->builder, array, start).address;
  return both(k, eq(k, array.strides.at[array.strides.count - 1], 1),
              is_aligned(k, first, runs->width * scalar_bytes(array.scalar)));
}

static Values stored_results(const Op *segop) {
  return values_drop(segop->results, op_group(segop, LABEL_INIT).count);
}

Value *allows_team_runs(Kernel *k, const Team *team, const Op *segop, const TeamRuns *runs) {
  if (runs->width == 1) {
    return boolean(k, false);
  }
  Value *length = lowered(k, segop->operands.at[0]);
  // With fewer elements, runs would leave most of the threads idle.
  Value *allows = both(k, is_multiple(k, length, runs->width),
                       ge(k, length, i64(k, mul(k, team->size, runs->width / 2))));
  for (size_t i = 0; i < runs->accesses.count; i++) {
    const Op *access = runs->accesses.at[i];
    Array array = accessed_array(k, access);
    Values start = accessed_indices(k, runs, access, i64(k, 0));
    allows = both(k, allows, row_suits_runs(k, runs, array, start));
    // A contribution that is out of bounds is dropped, which takes a test for each element.
    if (access->code == OP_CONTRIBUTE) {
      Values end = accessed_indices(k, runs, access, sub(k, length, 1));
      allows = both(k, allows, array_holds(k->builder, array, start));
      allows = both(k, allows, array_holds(k->builder, array, end));
    }
  }
  Values results = stored_results(segop);
  for (size_t i = 0; i < results.count; i++) {
    allows = both(k, allows,
                  row_suits_runs(k, runs, lowered_array(k, results.at[i]), VALUES(i64(k, 0))));
  }
  return allows;
}

static Pointer run_address(Kernel *k, Array array, Values indices) {
  array.strides = values_copy(k->arena, array.strides);
  array.strides.at[array.strides.count - 1] = i64(k, 1);
  return array_element(k->builder, array, indices);
}

static Pointer accessed_run(Kernel *k, const TeamRuns *runs, const Op *access, Value *first) {
  return run_address(k, accessed_array(k, access), accessed_indices(k, runs, access, first));
}

// Runs the body on element j of a run. `vectors` has one for each access and then for each stored
// result, and those that are to be written get one element longer. Returns the operands.
static Values visit_element(Kernel *k, const Op *segop, const TeamRuns *runs, Values *vectors,
                            size_t j) {
  const Region *body = segop->regions.at[0];
  size_t next = 0;
  FOR_EACH_OP (op, body) {
    if (next == runs->accesses.count || op != runs->accesses.at[next]) {
      lower_op(k->lowering, op);
    } else if (op->code == OP_INDEX) {
      bind_scalar(k->lowering, op->results.at[0], vectors[next++].at[j]);
    } else {
      values_append(k->arena, &vectors[next++], lowered_all(k, op_group(op, LABEL_VALUES)));
    }
  }
  Values yields = lowered_all(k, body->yields);
  Values operands = values_take(&yields, op_group(segop, LABEL_INIT).count);
  for (size_t i = 0; i < yields.count; i++) {
    values_append(k->arena, &vectors[next + i], values_slice(yields, i, 1));
  }
  return operands;
}

Values visit_run(Kernel *k, const Op *segop, const TeamRuns *runs, Combiner combiner, Value *first,
                 Values total) {
  Ops accesses = runs->accesses;
  Values results = stored_results(segop);
  Values *vectors = ARENA_ARRAY(k->arena, Values, accesses.count + results.count);
  for (size_t i = 0; i < accesses.count; i++) {
    if (accesses.at[i]->code == OP_INDEX) {
      vectors[i] = load_vector(k, accessed_run(k, runs, accesses.at[i], first), 0, runs->width);
    }
  }
  for (size_t j = 0; j < runs->width; j++) {
    bind_scalar(k->lowering, segop->regions.at[0]->parameters.at[0], add(k, first, j));
    Values operands = visit_element(k, segop, runs, vectors, j);
    total = total.count > 0 ? combine(combiner, total, operands) : total;
  }
  for (size_t i = 0; i < accesses.count; i++) {
    if (accesses.at[i]->code == OP_CONTRIBUTE) {
      store_vector(k, accessed_run(k, runs, accesses.at[i], first), 0, vectors[i]);
    }
  }
  for (size_t i = 0; i < results.count; i++) {
    store_vector(k, run_address(k, lowered_array(k, results.at[i]), VALUES(first)), 0,
                 vectors[accesses.count + i]);
  }
  return total;
}

// Without runs, a read could not pass the write before it, which for all LLVM knows is to the same
// place. So each element would wait for memory by itself.

static Values read_element(Kernel *k, const TeamRuns *runs, Value *index) {
  Values read = NO_VALUES;
  for (size_t i = 0; i < runs->accesses.count; i++) {
    const Op *access = runs->accesses.at[i];
    if (access->code == OP_INDEX) {
      Values at = accessed_indices(k, runs, access, index);
      Pointer element = array_element(k->builder, accessed_array(k, access), at);
      values_append(k->arena, &read, load_vector(k, element, 0, 1));
    }
  }
  return read;
}

static Values finish_element(Kernel *k, const Op *segop, Value *index, Values read) {
  const Region *body = segop->regions.at[0];
  bind_scalar(k->lowering, body->parameters.at[0], index);
  FOR_EACH_OP (op, body) {
    if (op->code == OP_INDEX && !is_fixed_read(op, segop)) {
      bind_scalar(k->lowering, op->results.at[0], values_take(&read, 1).at[0]);
    } else {
      lower_op(k->lowering, op);
    }
  }
  Values yields = lowered_all(k, body->yields);
  Values operands = values_take(&yields, op_group(segop, LABEL_INIT).count);
  Values results = stored_results(segop);
  for (size_t i = 0; i < results.count; i++) {
    Pointer element = array_element(k->builder, lowered_array(k, results.at[i]), VALUES(index));
    store_vector(k, element, 0, values_slice(yields, i, 1));
  }
  return operands;
}

Values visit_apart(Kernel *k, const Op *segop, const TeamRuns *runs, Combiner combiner,
                   Values indices, Values total) {
  Values *read = ARENA_ARRAY(k->arena, Values, indices.count);
  for (size_t j = 0; j < indices.count; j++) {
    read[j] = read_element(k, runs, indices.at[j]);
  }
  for (size_t j = 0; j < indices.count; j++) {
    Values operands = finish_element(k, segop, indices.at[j], read[j]);
    total = total.count > 0 ? combine(combiner, total, operands) : total;
  }
  return total;
}
