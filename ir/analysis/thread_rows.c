#include "ir/analysis/thread_rows.h"

#include "ir/analysis/affine.h"
#include "ir/analysis/costs.h"
#include "ir/analysis/segops.h"
#include "ir/walk.h"

enum {
  // To which the definition of an index is followed.
  MAX_INDEX_DEPTH = 8,
  MAX_SHORT_COUNT = 8,
};

// The share of the threads that are taken to run an arm of a branch.
static const double ARM_SHARE = 0.5;

typedef struct {
  Arena *arena;
  const Op *kernel;
  const Region *body;
  Values indices;
  AffineAnalysis affine;
  Map uses;     // From each array that is allocated, or is from outside, to Ops.
  Map escaping; // The arrays from outside that a region yields.
  Map origins;  // From an array to the one that its storage was allocated for.
  ThreadRows rows;
} RowSurvey;

static Values position_of(const Op *access) {
  return op_group(access, opcode_has_label(access->code, LABEL_AT) ? LABEL_AT : LABEL_START);
}

static Ops uses_of(const RowSurvey *survey, const Value *array) {
  const Ops *uses = map_get(&survey->uses, array);
  return uses ? *uses : (Ops){0};
}

static Value *origin_of(const RowSurvey *survey, Value *array) {
  Value *origin = map_get(&survey->origins, array);
  return origin ? origin : array;
}

// The walk.

static void note_use(RowSurvey *survey, Value *array, Op *op) {
  Ops *uses = map_get(&survey->uses, array);
  if (!uses) {
    uses = ARENA_NEW(survey->arena, Ops);
    map_put(&survey->uses, array, uses);
  }
  VECTOR_PUSH(survey->arena, uses, op);
}

static void note_made(RowSurvey *survey, Value *like, size_t copies) {
  if (any_is_inside_op(like->type.sizes, survey->kernel)) {
    survey->rows.has_other_scratch = true;
  } else {
    VECTOR_PUSH(survey->arena, &survey->rows.made, (MadeRows){like, .copies = copies});
  }
}

// An array that a loop replaces by a new one moves to places of the loop's own: to one if it fits
// registers, and otherwise to two in turn.
static void note_carried(RowSurvey *survey, const Op *loop, size_t position) {
  Value *result = loop->results.at[position];
  Value *origin = origin_of(survey, loop_inits(loop).at[position]);
  if (!loop_updates_in_place(loop, position) && makes_arrays(loop)) {
    bool is_fixed = fits_registers(result->type);
    origin = is_fixed ? result : loop_carried(loop_body(loop)).at[position];
    note_made(survey, origin, is_fixed ? 1 : 2);
  }
  if (value_is_inside_op(origin, survey->kernel)) {
    map_put(&survey->origins, result, origin);
    for (size_t i = 0; i < loop->regions.count; i++) {
      map_put(&survey->origins, loop_carried(loop->regions.at[i]).at[position], origin);
    }
  }
}

static bool allocates(const Op *op) {
  return op->code == OP_SCRATCH || op->code == OP_ARRAY || op->code == OP_COPY || op_is_segop(op);
}

static void note_array(RowSurvey *survey, Op *op, Value *array) {
  if (op_is_segop(op) || op->code == OP_COPY) {
    note_use(survey, array, op);
  }
  if (allocates(op) || (op->code == OP_IF && branch_gathers_result(op, array->position))) {
    note_made(survey, array, 1);
  } else if (op_is_loop(op)) {
    note_carried(survey, op, array->position);
  } else {
    Value *source = op_gives_alias(op) ? op->operands.at[0] : storage_source(op, array->position);
    if (source && value_is_inside_op(source, survey->kernel)) {
      map_put(&survey->origins, array, origin_of(survey, source));
    }
  }
}

static bool survey_op(Op *op, void *state) {
  RowSurvey *survey = state;
  if (op->code == OP_TAKE) {
    note_use(survey, op->operands.at[0], op);
  }
  for (size_t i = 0; i < op->operands.count; i++) {
    if (value_is_array(op->operands.at[i]) && !(op->code == OP_PUT && is_lent_in_place(op))) {
      note_use(survey, origin_of(survey, op->operands.at[i]), op);
    }
  }
  if (op->code == OP_CONTRIBUTE && value_is_inside_op(op->operands.at[0], survey->kernel)) {
    Values bins = op_inputs(accumulator_scope(op->operands.at[0]));
    for (size_t i = 0; i < bins.count; i++) {
      note_use(survey, origin_of(survey, bins.at[i]), op);
    }
  }
  survey->rows.has_other_scratch |= op->regions.count == 0 && !allocates(op) && needs_scratch(op);
  for (size_t i = 0; i < op->regions.count; i++) {
    set_add_all(&survey->escaping, op->regions.at[i]->yields);
  }
  for (size_t i = 0; i < op->results.count; i++) {
    if (value_is_array(op->results.at[i])) {
      note_array(survey, op, op->results.at[i]);
    }
  }
  return false;
}

// Rows that are read.

// Whether the op reads an element or a window of the array, within one row of its `leading` axes.
static bool reads_in_row(const Op *op, const Value *array, size_t leading) {
  if ((op->code != OP_INDEX && op->code != OP_VIEW && op->code != OP_TAKE) ||
      leading >= value_rank(array)) {
    return false;
  }
  Values axes = op_group(op, LABEL_AXES);
  for (size_t k = 0; k < axes.count; k++) {
    if (value_integer(axes.at[k]) < (int64_t)leading) {
      return false;
    }
  }
  return true;
}

static bool visits_several(const RowSurvey *survey, Ops reads) {
  if (reads.count > 1 || reads.at[0]->code != OP_INDEX) {
    return true;
  }
  return affine_motion(&survey->affine, position_of(reads.at[0])).uses >> survey->indices.count;
}

static void add_own_read(RowSurvey *survey, ReadRows row, Op *read) {
  for (size_t i = 0; i < survey->rows.own.count; i++) {
    ReadRows *known = &survey->rows.own.at[i];
    if (read->code != OP_TAKE && known->updates.count == 0 && known->array == row.array &&
        values_equal(known->fixed, row.fixed)) {
      VECTOR_PUSH(survey->arena, &known->reads, read);
      return;
    }
  }
  VECTOR_PUSH(survey->arena, &row.reads, read);
  VECTOR_PUSH(survey->arena, &survey->rows.own, row);
}

static void find_own_reads(RowSurvey *survey, Value *array, Ops uses) {
  for (size_t i = 0; i < uses.count; i++) {
    Values at = reads_in_row(uses.at[i], array, 0) ? position_of(uses.at[i]) : NO_VALUES;
    size_t fixed = 0;
    while (fixed < at.count && !value_is_inside_op(at.at[fixed], survey->kernel)) {
      fixed++;
    }
    size_t leading = fixed + survey->indices.count;
    if (reads_in_row(uses.at[i], array, leading) &&
        values_equal(values_slice(at, fixed, survey->indices.count), survey->indices)) {
      add_own_read(survey, (ReadRows){array, leading, .fixed = values_slice(at, 0, fixed)},
                   uses.at[i]);
    }
  }
}

// One more than the first axis along which the read moves with the lanes, if it moves by one there.
// Otherwise 0.
static size_t axes_up_to_lanes(const RowSurvey *survey, const Op *read) {
  IndexSet lanes = (IndexSet)1 << (survey->indices.count - 1);
  Values at = read->code == OP_INDEX || read->code == OP_VIEW ? position_of(read) : NO_VALUES;
  for (size_t axis = 0; axis < at.count; axis++) {
    Motion motion = affine_motion(&survey->affine, values_slice(at, axis, 1));
    if (motion.uses & lanes) {
      return (motion.moves & ~motion.jumps & lanes) ? axis + 1 : 0;
    }
  }
  return 0;
}

static void find_following_reads(RowSurvey *survey, Value *array) {
  Ops uses = uses_of(survey, array);
  size_t leading = uses.count > 0 ? axes_up_to_lanes(survey, uses.at[0]) : 0;
  bool follows = leading > 0 && !set_has(&survey->escaping, array);
  for (size_t i = 0; follows && i < uses.count; i++) {
    follows =
        axes_up_to_lanes(survey, uses.at[i]) == leading && reads_in_row(uses.at[i], array, leading);
  }
  if (follows && visits_several(survey, uses)) {
    VECTOR_PUSH(survey->arena, &survey->rows.following, (ReadRows){array, leading, .reads = uses});
  }
}

// A row is staged only if the thread has no other window of its array.
static void find_lent_rows(RowSurvey *survey, const Value *accumulator) {
  Ops takes = uses_of(survey, accumulator);
  if (takes.count != 1 || !is_lent_in_place(takes.at[0])) {
    return;
  }
  ReadRowsList *own = &survey->rows.own;
  size_t count = own->count;
  Ops updates = uses_of(survey, takes.at[0]->results.at[0]);
  if (updates.count > 0) {
    find_own_reads(survey, accumulator_scope(accumulator)->operands.at[0], takes);
  }
  if (own->count > count) {
    own->at[count].updates = updates;
  }
}

// A stage would leave the reads of other threads' rows strided, where transposing serves them all.
static bool loops_along_other_rows(const RowSurvey *survey, ReadRows own) {
  for (size_t i = 0; i < survey->rows.following.count; i++) {
    ReadRows all = survey->rows.following.at[i];
    if (all.array == own.array && own.fixed.count == 0 && all.reads.count > own.reads.count) {
      return any_is_in_long_loop(all.reads, survey->kernel);
    }
  }
  return false;
}

static void find_read_rows(RowSurvey *survey) {
  Values used = region_free_values(survey->arena, survey->body);
  for (size_t i = 0; i < used.count; i++) {
    if (value_rank(used.at[i]) > 1) {
      find_own_reads(survey, used.at[i], uses_of(survey, used.at[i]));
      find_following_reads(survey, used.at[i]);
    } else if (used.at[i]->type.scalar == SCALAR_ACC) {
      find_lent_rows(survey, used.at[i]);
    }
  }
  size_t kept = 0;
  for (size_t i = 0; i < survey->rows.own.count; i++) {
    ReadRows own = survey->rows.own.at[i];
    if (visits_several(survey, own.reads) && !loops_along_other_rows(survey, own)) {
      survey->rows.own.at[kept++] = own;
    }
  }
  survey->rows.own.count = kept;
}

// Rows that are made.

// Whether the values become literals once the loops of literal count are unrolled.
static bool unroll_to_literals(const RowSurvey *survey, Values values, int depth) {
  for (size_t i = 0; i < values.count; i++) {
    const Value *value = values.at[i];
    const Value *count = value->region == survey->body ? NULL : counter_limit(value);
    bool is_computed = value->op && opcode_is_scalar(value->op->code) && depth < MAX_INDEX_DEPTH;
    if (count) {
      if (count->kind != VALUE_LITERAL) {
        return false;
      }
    } else if (!value_is_constant(value) &&
               !(is_computed && unroll_to_literals(survey, value->op->operands, depth + 1))) {
      return false;
    }
  }
  return true;
}

static bool stays_in_registers(const RowSurvey *survey, MadeRows made) {
  bool stays = fits_registers(made.like->type);
  for (size_t i = 0; stays && i < made.accesses.count; i++) {
    const Op *op = made.accesses.at[i];
    bool is_indexed =
        op->code == OP_CONTRIBUTE || origin_of(survey, op->operands.at[0]) == made.like;
    stays = !is_indexed || unroll_to_literals(survey, position_of(op), 0);
  }
  return stays;
}

// The array of the body's own whose storage a row certainly has, or null.
static const Value *allocation_of(const Region *body, const Value *row) {
  while (row && row->op && row->op->parent == body && !allocates(row->op)) {
    row = updated_in_place(row->op, row->position);
  }
  return row && row->op && row->op->parent == body ? row : NULL;
}

static void find_made_rows(RowSurvey *survey) {
  size_t kept = 0;
  for (size_t i = 0; i < survey->rows.made.count; i++) {
    MadeRows made = survey->rows.made.at[i];
    made.accesses = uses_of(survey, made.like);
    if (!stays_in_registers(survey, made)) {
      survey->rows.made.at[kept++] = made;
    }
  }
  survey->rows.made.count = kept;
}

static bool views_whole_row(const Op *view, ReadRows row) {
  Window window = op_window(view);
  bool is_whole = values_equal(window.shape, values_drop(row.array->type.sizes, row.leading));
  for (size_t k = 0; is_whole && k < window.shape.count; k++) {
    is_whole = value_is_integer(window.axes.at[k], (int64_t)(row.leading + k)) &&
               value_is_integer(window.start.at[row.leading + k], 0) &&
               value_is_integer(window.step.at[k], 1);
  }
  return is_whole;
}

// The copy must run once for each point, or a later one would see the updates of the first.
static const Op *find_only_copy(const RowSurvey *survey, ReadRows row) {
  const Op *view = row.reads.at[0];
  if (row.reads.count > 1 || view->code != OP_VIEW || !views_whole_row(view, row) ||
      set_has(&survey->escaping, view->results.at[0])) {
    return NULL;
  }
  Ops uses = uses_of(survey, view->results.at[0]);
  const Op *copy = uses.count == 1 ? uses.at[0] : NULL;
  if (!copy || copy->code != OP_COPY || copy->parent != survey->body) {
    return NULL;
  }
  for (size_t i = 0; i < survey->rows.made.count; i++) {
    if (survey->rows.made.at[i].like == copy->results.at[0]) {
      return copy;
    }
  }
  return NULL;
}

static void find_yielded_rows(RowSurvey *survey) {
  for (size_t i = 0; i < survey->body->yields.count; i++) {
    const Value *row = survey->body->yields.at[i];
    Value *result = survey->kernel->results.at[i];
    if (!value_is_array(row)) {
      continue;
    }
    VECTOR_PUSH(survey->arena, &survey->rows.yielded, result);
    const Value *allocation = allocation_of(survey->body, row);
    for (size_t k = 0; k < survey->rows.made.count; k++) {
      MadeRows *made = &survey->rows.made.at[k];
      made->result = made->like == allocation && !made->result ? result : made->result;
    }
  }
}

ThreadRows find_thread_rows(Arena *arena, const Op *kernel) {
  const Region *body = kernel->regions.at[0];
  const Map empty = {.arena = arena};
  RowSurvey survey = {.arena = arena,
                      .kernel = kernel,
                      .body = body,
                      .indices = body->parameters,
                      .affine = affine_analyse(arena, body),
                      .uses = empty,
                      .escaping = empty,
                      .origins = empty};
  set_add_all(&survey.escaping, body->yields);
  walk_region(body, survey_op, &survey);
  find_read_rows(&survey);
  find_made_rows(&survey);
  for (size_t i = 0; i < survey.rows.own.count; i++) {
    survey.rows.own.at[i].copy = find_only_copy(&survey, survey.rows.own.at[i]);
  }
  if (kernel->code == OP_SEGMAP) {
    find_yielded_rows(&survey);
  }
  return survey.rows;
}

const ReadRows *following_reads(const ThreadRows *rows, const Value *array) {
  for (size_t i = 0; i < rows->following.count; i++) {
    if (rows->following.at[i].array == array) {
      return &rows->following.at[i];
    }
  }
  return NULL;
}

const MadeRows *maker_of_rows(const ThreadRows *rows, const Value *result) {
  for (size_t i = 0; i < rows->made.count; i++) {
    if (rows->made.at[i].result == result) {
      return &rows->made.at[i];
    }
  }
  return NULL;
}

bool is_copied_by_stage(const ThreadRows *rows, const Value *array) {
  for (size_t i = 0; array->op && i < rows->own.count; i++) {
    if (rows->own.at[i].copy == array->op) {
      return true;
    }
  }
  return false;
}

bool has_rows_moved(const ThreadRows *rows, const Value *array, bool is_staged) {
  ReadRowsList reads = is_staged ? rows->own : rows->following;
  for (size_t i = 0; i < reads.count; i++) {
    if (reads.at[i].array == array) {
      return true;
    }
  }
  return values_contain(rows->yielded, array);
}

// Visits.

static bool repeats_often(const Op *op) {
  Values counts = op->code == OP_FOR || op_is_segop(op) ? op_inputs(op) : NO_VALUES;
  int64_t turns = register_count((Type){.sizes = counts});
  return op->code == OP_WHILE || turns < 0 || turns > MAX_SHORT_COUNT;
}

bool any_is_in_long_loop(Ops accesses, const Op *kernel) {
  for (size_t i = 0; i < accesses.count; i++) {
    for (const Op *op = accesses.at[i]->parent->parent; op != kernel; op = op->parent->parent) {
      if (repeats_often(op)) {
        return true;
      }
    }
  }
  return false;
}

// What is left of a view once the simplifier has forwarded its reads is used whole.
static Values sizes_touched(const Op *access) {
  if (access->code == OP_UPDATE_VIEW || access->code == OP_PUT) {
    return op_value(access, LABEL_VALUE)->type.sizes;
  }
  if (op_is_segop(access)) {
    return op_inputs(access);
  }
  bool is_whole = access->code == OP_VIEW || access->code == OP_COPY;
  return is_whole ? access->results.at[0]->type.sizes : NO_VALUES;
}

Formula estimate_visits(Estimator *estimator, const Op *kernel, Ops accesses) {
  const Algebra *a = &estimator->algebra;
  Formula total = {0};
  for (size_t i = 0; i < accesses.count; i++) {
    const Op *access = accesses.at[i];
    Formula visits = estimate_points(estimator, sizes_touched(access));
    for (const Op *outer = access->parent->parent; outer != kernel; outer = outer->parent->parent) {
      if (op_is_loop(outer)) {
        visits = formula_multiply(a, visits, estimate_iterations(estimator, outer));
      } else if (op_is_segop(outer)) {
        visits = formula_multiply(a, visits, estimate_points(estimator, op_inputs(outer)));
      } else {
        visits = formula_times(a, visits, ARM_SHARE);
      }
    }
    total = formula_add(a, total, visits);
  }
  return total;
}
