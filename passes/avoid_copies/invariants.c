#include "passes/avoid_copies/invariants.h"

#include "ir/guards.h"
#include "ir/walk.h"
#include "passes/avoid_copies/edits.h"
#include "passes/common/idioms.h"
#include "passes/common/trust.h"

typedef struct {
  Arena *arena;
  const CopyAnalysis *analysis;
  const Op *loop;
  Value *array;
  Ops reads;
} OldReadSearch;

static bool has_old(const OldReadSearch *search, Values values) {
  Values storages = storages_of(search->analysis, search->array);
  for (size_t i = 0; i < values.count; i++) {
    if (value_is_array(values.at[i]) && !value_is_inside_op(values.at[i], search->loop) &&
        values_contain_any(storages_of(search->analysis, values.at[i]), storages)) {
      return true;
    }
  }
  return false;
}

// Whether it is a part that takes one position of some axes, and all of the others.
static bool is_row(const OldReadSearch *search, const Op *view) {
  const Value *array = view->operands.at[0];
  for (size_t axis = 0; axis < value_rank(array); axis++) {
    AxisUse use = window_axis_use(op_window(view), axis);
    if (!use.position && use.length != value_size(array, axis)) {
      return false;
    }
  }
  return is_likely_part(search->analysis, view->results.at[0], search->array);
}

// Stops at a use that cannot leave the loop.
static bool note_read(Op *op, void *state) {
  OldReadSearch *search = state;
  for (size_t i = 0; i < op->regions.count; i++) {
    if (has_old(search, op->regions.at[i]->yields)) {
      return true;
    }
  }
  if (op == search->loop || !has_old(search, op->operands)) {
    return false;
  }
  VECTOR_PUSH(search->arena, &search->reads, op);
  return any_is_inside_op(op->operands, search->loop) ||
         !(op->code == OP_INDEX || (op->code == OP_VIEW && is_row(search, op)));
}

static Value *emit_element(Builder builder, const Op *read) {
  Value *array = read->operands.at[0];
  Values at = op_group(read, LABEL_AT);
  Op *branch = if_begin(&builder, emit_all_in_range(&builder, at, array->type.sizes));
  emit_as_proved(&builder);
  if_else(&builder, branch, VALUES(emit_index(&builder, array, at)));
  return body_end(&builder, literal_zeros(&builder, read->results)).at[0];
}

static Value *emit_row_copy(Builder builder, const Op *view) {
  Value *array = view->operands.at[0];
  Value *is_inside = literal_bool(&builder, true);
  for (size_t axis = 0; axis < value_rank(array); axis++) {
    Value *position = window_axis_use(op_window(view), axis).position;
    if (position) {
      is_inside =
          emit_and(&builder, is_inside, emit_in_range(&builder, position, value_size(array, axis)));
    }
  }
  if_begin(&builder, is_inside);
  emit_as_proved(&builder);
  Value *row = emit_unary(&builder, OP_COPY, emit_view(&builder, array, op_window(view)));
  return if_end_or_scratch(&builder, VALUES(row)).at[0];
}

bool hoist_old_reads(Pass *pass, const CopyAnalysis *analysis, Op *loop, Value *array) {
  OldReadSearch search = {pass->scratch, analysis, loop, .array = array};
  if (walk_op(loop, note_read, &search) || search.reads.count == 0) {
    return false;
  }
  Builder builder = builder_before(pass->module, loop);
  builder.guards = loop->guards;
  Rewriter rewriter = rewriter_new(&builder, pass->scratch, NULL, NULL);
  for (size_t i = 0; i < search.reads.count; i++) {
    Op *read = search.reads.at[i];
    // What trusted the read's value must still wait for its checks.
    mark_trusted(read->guards);
    if (read->code == OP_INDEX) {
      replace_read(read, emit_element(builder, read));
    } else {
      rewrite_bind(&rewriter, read->results.at[0], emit_row_copy(builder, read));
    }
  }
  for (size_t i = 0; i < loop->regions.count; i++) {
    replace_arrays(&rewriter, loop->regions.at[i]);
  }
  pass_remark(pass, REMARK_DONE, loop->attributes.location,
              "what a loop reads of its array's old contents is read before it");
  return true;
}
