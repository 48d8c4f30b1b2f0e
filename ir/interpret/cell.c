// What every op needs: its operands, the places that it reads and writes, and a way to fail.
#include "ir/interpret/machine.h"

#include "support/floats.h"
#include "support/text.h"

#include <inttypes.h>

void step_fail(Machine *machine, const RunStep *step, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  const char *message = arena_format_list(&machine->arena, format, arguments);
  va_end(arguments);
  const Op *op = step->op;
  bool may_fail = op->parent->function->level == LEVEL_SOURCE || op_has_flag(op, FLAG_UNCHECKED);
  trap_raise(machine->arena.trap, may_fail ? STATUS_FAILED : STATUS_INTERNAL,
             op->attributes.location, "%s: %s%s", op_subject(op), message,
             may_fail ? "" : ", which no check guards against");
}

// The size that an array gets where its type names this value. An empty map makes no row that could
// fail, so its type may name a negative value, which then stands for 0. Below the source level no
// size is negative.
static int64_t inherited_size(const RunStep *step, int64_t size) {
  return size < 0 && step && step->op->parent->function->level == LEVEL_SOURCE ? 0 : size;
}

void expect_equal_sizes(Machine *machine, const RunStep *step, int64_t expected, int64_t actual) {
  bool is_stated = step && (step->code == OP_COERCE || step->code == OP_CALL);
  expected = is_stated ? expected : inherited_size(step, expected);
  actual = inherited_size(step, actual);
  if (expected != actual) {
    step_fail(machine, step, "sizes differ: %" PRId64 " and %" PRId64, expected, actual);
  }
}

void expect_sizes_not_negative(Machine *machine, const RunStep *step, const int64_t *sizes,
                               size_t rank) {
  for (size_t axis = 0; axis < rank; axis++) {
    if (sizes[axis] < 0) {
      step_fail(machine, step, "size %" PRId64 " is negative", sizes[axis]);
    }
  }
}

const char *describe_sizes(Machine *machine, const int64_t *sizes, size_t rank) {
  Text text = {.arena = &machine->arena};
  for (size_t axis = 0; axis < rank; axis++) {
    text_format(&text, "[%" PRId64 "]", sizes[axis]);
  }
  return text_string(&text);
}

const char *describe_scalar(Machine *machine, Scalar scalar, uint64_t bits) {
  if (scalar == SCALAR_BOOL) {
    return bits ? "true" : "false";
  }
  if (scalar_is(scalar, CLASS_FLOAT)) {
    char *text = ARENA_ARRAY(&machine->arena, char, FLOAT_TEXT_BYTES);
    float_print(scalar, bits, text);
    return text;
  }
  if (scalar_is(scalar, CLASS_SIGNED)) {
    return arena_format(&machine->arena, "%" PRId64, scalar_to_integer(scalar, bits));
  }
  return arena_format(&machine->arena, "%" PRIu64, bits);
}

Cell *step_group(const RunStep *step, Label label) {
  Values group = op_group(step->op, label);
  return group.count > 0 ? step->operands + (group.at - step->op->operands.at) : NULL;
}

size_t step_integers(const RunStep *step, Label label, int64_t integers[static MAX_RANK]) {
  size_t count = op_group(step->op, label).count;
  const Cell *cells = step_group(step, label);
  for (size_t i = 0; i < count; i++) {
    integers[i] = cells[i].integer;
  }
  return count;
}

Cell cell_share(const Value *value, Cell cell) {
  if (value_is_array(value)) {
    array_retain(cell.array);
  }
  return cell;
}

Cell cell_take(Cell *cell) {
  Cell taken = *cell;
  cell->array = NULL;
  return taken;
}

void cells_release(Machine *machine, Values values, Cell *cells) {
  for (size_t i = 0; i < values.count; i++) {
    if (value_is_array(values.at[i])) {
      array_release(&machine->heap, cell_take(&cells[i]).array);
    }
  }
}

StridedArray *zeros_like(Machine *machine, const RunStep *step, const Value *value) {
  int64_t sizes[MAX_RANK];
  size_t rank = value_rank(value);
  for (size_t axis = 0; axis < rank; axis++) {
    bool is_stated = step->code == OP_IOTA || axis < op_group(step->op, LABEL_SHAPE).count;
    int64_t size = machine->slots[value_size(value, axis)->id].integer;
    sizes[axis] = is_stated ? size : inherited_size(step, size);
  }
  expect_sizes_not_negative(machine, step, sizes, rank);
  return array_zeros(&machine->heap, value->type.scalar, sizes, rank);
}

ArrayPlace place_of(StridedArray *array) {
  return (ArrayPlace){array, array->data, array->rank};
}

static const Axis *place_axes(ArrayPlace place) {
  return place.array->axes + (place.array->rank - place.rank);
}

ArrayPlace place_at(ArrayPlace place, int64_t position) {
  return (ArrayPlace){place.array, place.data + position * place_axes(place)->stride,
                      place.rank - 1};
}

Cell place_read(Machine *machine, ArrayPlace place) {
  if (place.rank == 0) {
    return (Cell){.bits = element_load(place.data, place.array->element_bytes)};
  }
  return (Cell){.array = array_row(&machine->heap, place.array, place.data, place.rank)};
}

void place_write(Machine *machine, const RunStep *step, ArrayPlace place, Cell cell) {
  if (place.rank == 0) {
    element_store(place.data, place.array->element_bytes, cell.bits);
    return;
  }
  const Axis *axes = place_axes(place);
  for (size_t axis = 0; axis < place.rank; axis++) {
    expect_equal_sizes(machine, step, axes[axis].size, cell.array->axes[axis].size);
  }
  array_write_to(cell.array, place.data, axes);
}
