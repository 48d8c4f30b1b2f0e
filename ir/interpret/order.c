// `sort` and `topk`. Both sort each row by comparing, and share nothing with the compiled versions.
#include "ir/interpret/machine.h"

#include "ir/scalar.h"

#include <inttypes.h>
#include <stdlib.h>

typedef struct {
  uint64_t key;
  int64_t position;
} SortEntry;

typedef struct {
  Machine *machine;
  const RunStep *step;
  Scalar scalar;
  bool is_descending;
  SortEntry *entries;
} Sorter;

static bool holds(Opcode code, Scalar scalar, uint64_t left, uint64_t right) {
  uint64_t result = 0;
  scalar_evaluate(code, scalar, SCALAR_BOOL, (const uint64_t[]){left, right}, &result);
  return result != 0;
}

static bool is_below(Scalar scalar, uint64_t left, uint64_t right) {
  bool only_right_is_nan = holds(OP_EQ, scalar, left, left) && holds(OP_NE, scalar, right, right);
  return only_right_is_nan || holds(OP_LT, scalar, left, right);
}

static int compare_entries(const void *first, const void *second, void *state) {
  const Sorter *sorter = state;
  const SortEntry *left = first;
  const SortEntry *right = second;
  int order = is_below(sorter->scalar, right->key, left->key) -
              is_below(sorter->scalar, left->key, right->key);
  if (order != 0) {
    return sorter->is_descending ? -order : order;
  }
  return (left->position > right->position) - (left->position < right->position);
}

// The row along the last axis that has this number, in row-major order.
static ArrayPlace numbered_row(StridedArray *array, int64_t number) {
  ArrayPlace place = {array, array->data, 1};
  for (size_t axis = array->rank - 1; axis-- > 0;) {
    place.data += (number % array->axes[axis].size) * array->axes[axis].stride;
    number /= array->axes[axis].size;
  }
  return place;
}

static void order_row(Sorter *sorter, int64_t number) {
  Machine *machine = sorter->machine;
  const RunStep *step = sorter->step;
  StridedArray *keys = step->operands[0].array;
  int64_t length = keys->axes[keys->rank - 1].size;
  ArrayPlace row = numbered_row(keys, number);
  for (int64_t i = 0; i < length; i++) {
    sorter->entries[i] = (SortEntry){place_read(machine, place_at(row, i)).bits, i};
  }
  qsort_r(sorter->entries, (size_t)length, sizeof(SortEntry), compare_entries, sorter);

  for (size_t result = 0; result < step->op->results.count; result++) {
    StridedArray *output = step->results[result].array;
    bool gives_positions = step->code == OP_TOPK && result == 1;
    ArrayPlace from = gives_positions ? row : numbered_row(step->operands[result].array, number);
    ArrayPlace to = numbered_row(output, number);
    for (int64_t i = 0; i < output->axes[output->rank - 1].size; i++) {
      Cell cell = {.integer = sorter->entries[i].position};
      if (!gives_positions) {
        cell = place_read(machine, place_at(from, cell.integer));
      }
      place_write(machine, step, place_at(to, i), cell);
    }
  }
}

void run_ordering_op(Machine *machine, RunStep *step) {
  const Op *op = step->op;
  const StridedArray *keys = step->operands[0].array;
  int64_t sizes[MAX_RANK];
  array_sizes(keys, sizes);
  int64_t length = sizes[keys->rank - 1];
  int64_t kept = step->code == OP_TOPK ? step_group(step, LABEL_K)->integer : length;
  if (kept < 0 || kept > length) {
    step_fail(machine, step, "cannot take %" PRId64 " of %" PRId64 " elements", kept, length);
  }
  for (size_t i = 0; i < op->results.count; i++) {
    step->results[i].array = zeros_like(machine, step, op->results.at[i]);
  }
  if (array_is_empty(step->results[0].array)) {
    return;
  }
  int64_t rows = 0;
  count_elements(sizes, keys->rank - 1, &rows);
  StridedArray *room = array_zeros(&machine->heap, SCALAR_U64, (const int64_t[]){length, 2}, 2);
  void *entries = room->data;
  Sorter sorter = {machine, step, op->operands.at[0]->type.scalar, step->code == OP_TOPK, entries};
  for (int64_t number = 0; number < rows; number++) {
    order_row(&sorter, number);
  }
  array_release(&machine->heap, room);
}
