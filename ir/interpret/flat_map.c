// `flat_map`. The rows are kept until all are known, and then joined.
#include "ir/interpret/machine.h"

static Cell *cells_of(const StridedArray *array) {
  void *data = array->data;
  return data;
}

// Fills in the offsets, and `rows` with a tuple for each element.
static void run_bodies(Machine *machine, const RunStep *step, int64_t count, Cell *offsets,
                       Cell *rows) {
  RunBlock *body = step->blocks[0];
  size_t width = body->region->yields.count;
  for (int64_t i = 0; i < count; i++, rows += width) {
    for (size_t k = 0; k < step->op->operands.count; k++) {
      body->arguments[k] = place_read(machine, place_at(place_of(step->operands[k].array), i));
    }
    Cell *yields = block_run(machine, step, body);
    int64_t length = yields[0].array->axes[0].size;
    for (size_t k = 0; k < width; k++) {
      expect_equal_sizes(machine, step, length, yields[k].array->axes[0].size);
      rows[k] = cell_take(&yields[k]);
    }
    if (__builtin_add_overflow(offsets[i].integer, length, &offsets[i + 1].integer)) {
      step_fail(machine, step, "the total size does not fit an i64");
    }
  }
}

static StridedArray *join_rows(Machine *machine, const RunStep *step, size_t position,
                               const StridedArray *offsets, Cell *rows) {
  const Value *result = step->op->results.at[position];
  size_t width = step->op->results.count - 1;
  int64_t count = offsets->axes[0].size - 1;
  int64_t sizes[MAX_RANK] = {cells_of(offsets)[count].integer};
  for (size_t axis = 1; axis < value_rank(result); axis++) {
    int64_t estimate = machine->slots[value_size(result, axis)->id].integer;
    sizes[axis] = count > 0 ? rows[position].array->axes[axis].size : (estimate > 0 ? estimate : 0);
  }
  StridedArray *joined =
      array_zeros(&machine->heap, result->type.scalar, sizes, value_rank(result));
  for (int64_t i = 0; i < count; i++) {
    StridedArray *row = rows[(size_t)i * width + position].array;
    for (size_t axis = 1; axis < row->rank; axis++) {
      expect_equal_sizes(machine, step, sizes[axis], row->axes[axis].size);
    }
    char *start = joined->data + cells_of(offsets)[i].integer * joined->axes[0].stride;
    array_write_to(row, start, joined->axes);
    array_release(&machine->heap, row);
  }
  return joined;
}

void run_flat_map(Machine *machine, RunStep *step) {
  size_t width = step->op->results.count - 1;
  int64_t count = step->operands[0].array->axes[0].size;
  if (count == 0) {
    find_sizes_of_empty_map(machine, step->op);
  }
  StridedArray *rows =
      array_zeros(&machine->heap, SCALAR_U64, (const int64_t[]){count, (int64_t)width}, 2);
  StridedArray *offsets = array_zeros(&machine->heap, SCALAR_I64, (const int64_t[]){count + 1}, 1);
  run_bodies(machine, step, count, cells_of(offsets), cells_of(rows));
  for (size_t i = 0; i < width; i++) {
    step->results[i].array = join_rows(machine, step, i, offsets, cells_of(rows));
  }
  step->results[width].array = offsets;
  array_release(&machine->heap, rows);
}
