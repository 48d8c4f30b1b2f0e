// The ops that make, read and update arrays.
#include "ir/interpret/machine.h"

#include <inttypes.h>

// An update's value may be a row of its destination. Copying the row is enough to part them.
StridedArray *claim_destination(Machine *machine, RunStep *step, size_t position) {
  Cell *destination = &step->operands[position];
  const Value *value = op_value(step->op, LABEL_VALUE);
  if (value && value_is_array(value)) {
    Cell *row = step_group(step, LABEL_VALUE);
    if (arrays_share_storage(row->array, destination->array)) {
      row->array = array_make_private(&machine->heap, row->array);
    }
  }
  destination->array = array_make_private(&machine->heap, destination->array);
  return destination->array;
}

static ArrayPlace indexed_place(Machine *machine, const RunStep *step, size_t index_count) {
  StridedArray *array = step->operands[0].array;
  ArrayPlace place = place_of(array);
  for (size_t axis = 0; axis < index_count; axis++) {
    Scalar scalar = step->op->operands.at[1 + axis]->type.scalar;
    uint64_t bits = step->operands[1 + axis].bits;
    int64_t position = scalar == SCALAR_I64 ? (int64_t)bits : scalar_to_integer(scalar, bits);
    if (position < 0 || position >= array->axes[axis].size) {
      step_fail(machine, step, "position %s is out of bounds for size %" PRId64,
                describe_scalar(machine, scalar, bits), array->axes[axis].size);
    }
    place = place_at(place, position);
  }
  return place;
}

static Cell run_update(Machine *machine, RunStep *step) {
  size_t last = step->op->operands.count - 1;
  claim_destination(machine, step, 0);
  place_write(machine, step, indexed_place(machine, step, last - 1), step->operands[last]);
  return cell_take(&step->operands[0]);
}

static Cell run_update_view(Machine *machine, RunStep *step) {
  claim_destination(machine, step, 0);
  write_window(machine, step);
  return cell_take(&step->operands[0]);
}

static StridedArray *run_iota(Machine *machine, const RunStep *step) {
  StridedArray *array = zeros_like(machine, step, step->op->results.at[0]);
  for (int64_t i = 0; i < array->axes[0].size; i++) {
    place_write(machine, step, place_at(place_of(array), i), (Cell){.integer = i});
  }
  return array;
}

static void fill(Machine *machine, StridedArray *array, const Value *value, Cell cell) {
  int64_t sizes[MAX_RANK];
  array_sizes(array, sizes);
  StridedArray *repeated = stretch(machine, value, cell, sizes, array->rank);
  array_write_to(repeated, array->data, array->axes);
  array_release(&machine->heap, repeated);
}

static StridedArray *run_full(Machine *machine, const RunStep *step) {
  StridedArray *array = zeros_like(machine, step, step->op->results.at[0]);
  fill(machine, array, step->op->operands.at[0], step->operands[0]);
  return array;
}

static StridedArray *run_array(Machine *machine, const RunStep *step) {
  StridedArray *array = zeros_like(machine, step, step->op->results.at[0]);
  for (int64_t i = 0; i < array->axes[0].size; i++) {
    place_write(machine, step, place_at(place_of(array), i), step->operands[i]);
  }
  return array;
}

static StridedArray *run_concat(Machine *machine, const RunStep *step) {
  size_t count = op_inputs(step->op).count;
  size_t axis = op_axis(step->op);
  int64_t sizes[MAX_RANK];
  array_sizes(step->operands[0].array, sizes);
  for (size_t i = 1; i < count; i++) {
    if (__builtin_add_overflow(sizes[axis], step->operands[i].array->axes[axis].size,
                               &sizes[axis])) {
      step_fail(machine, step, "the total size does not fit an i64");
    }
  }
  const Value *result = step->op->results.at[0];
  StridedArray *array = array_zeros(&machine->heap, result->type.scalar, sizes, value_rank(result));
  char *next = array->data;
  for (size_t i = 0; i < count; i++) {
    const StridedArray *piece = step->operands[i].array;
    array_write_to(piece, next, array->axes);
    next += piece->axes[axis].size * array->axes[axis].stride;
  }
  return array;
}

int64_t padded_size(int64_t size, int64_t before, int64_t after) {
  __int128_t total = (__int128_t)size + before + after;
  return total >= 0 && total <= INT64_MAX ? (int64_t)total : -1;
}

// Copies what the widths do not cut off.
static void write_inside_padding(Machine *machine, StridedArray *from, StridedArray *to,
                                 const Cell *before) {
  StridedArray *kept = array_row(&machine->heap, from, from->data, from->rank);
  char *target = to->data;
  for (size_t axis = 0; axis < from->rank; axis++) {
    __int128_t shift = before[axis].integer;
    __int128_t first = shift > 0 ? shift : 0;
    __int128_t end = shift + from->axes[axis].size;
    end = end < to->axes[axis].size ? end : to->axes[axis].size;
    if (end <= first) {
      kept->axes[axis].size = 0;
      break;
    }
    kept->axes[axis].size = (int64_t)(end - first);
    kept->data += (int64_t)(first - shift) * from->axes[axis].stride;
    target += (int64_t)first * to->axes[axis].stride;
  }
  array_write_to(kept, target, to->axes);
  array_release(&machine->heap, kept);
}

static StridedArray *run_pad(Machine *machine, const RunStep *step) {
  StridedArray *input = step->operands[0].array;
  const Cell *before = step_group(step, LABEL_BEFORE);
  const Cell *after = step_group(step, LABEL_AFTER);
  int64_t sizes[MAX_RANK];
  for (size_t axis = 0; axis < input->rank; axis++) {
    sizes[axis] = padded_size(input->axes[axis].size, before[axis].integer, after[axis].integer);
    if (sizes[axis] < 0) {
      step_fail(machine, step, "widths %" PRId64 " and %" PRId64 " do not fit size %" PRId64,
                before[axis].integer, after[axis].integer, input->axes[axis].size);
    }
  }
  const Value *filler = op_value(step->op, LABEL_VALUE);
  StridedArray *array = array_zeros(&machine->heap, filler->type.scalar, sizes, input->rank);
  fill(machine, array, filler, *step_group(step, LABEL_VALUE));
  write_inside_padding(machine, input, array, before);
  return array;
}

static Cell run_copy(Machine *machine, RunStep *step) {
  if (value_is_array(step->op->operands.at[0])) {
    claim_destination(machine, step, 0);
  }
  return cell_take(&step->operands[0]);
}

static Cell result_of(Machine *machine, RunStep *step) {
  switch (step->code) {
  case OP_SIZE:
    return (Cell){.integer = step->operands[0].array->axes[op_axis(step->op)].size};
  case OP_INDEX:
    return place_read(machine, indexed_place(machine, step, step->op->operands.count - 1));
  case OP_UPDATE:
    return run_update(machine, step);
  case OP_UPDATE_VIEW:
    return run_update_view(machine, step);
  case OP_COPY:
    return run_copy(machine, step);
  case OP_IOTA:
    return (Cell){.array = run_iota(machine, step)};
  case OP_FULL:
    return (Cell){.array = run_full(machine, step)};
  case OP_ARRAY:
    return (Cell){.array = run_array(machine, step)};
  case OP_CONCAT:
    return (Cell){.array = run_concat(machine, step)};
  case OP_PAD:
    return (Cell){.array = run_pad(machine, step)};
  default:
    return (Cell){.array = zeros_like(machine, step, step->op->results.at[0])};
  }
}

void run_array_op(Machine *machine, RunStep *step) {
  step->results[0] = result_of(machine, step);
}
