// Maps, filters, reductions and scans, at both levels. Each visits its elements in order, and
// combines them from the left.
#include "ir/interpret/machine.h"

#include <string.h>

// A position along each of the leading axes.
typedef struct {
  int64_t at[MAX_RANK];
  size_t rank;
} Point;

static ArrayPlace place_at_point(StridedArray *array, const Point *point) {
  ArrayPlace place = place_of(array);
  for (size_t axis = 0; axis < point->rank; axis++) {
    place = place_at(place, point->at[axis]);
  }
  return place;
}

// Writes one cell into each of the arrays, and releases the cells.
static void write_rows(Machine *machine, const RunStep *step, const Cell *arrays,
                       const Point *point, Values values, Cell *cells) {
  for (size_t i = 0; i < values.count; i++) {
    place_write(machine, step, place_at_point(arrays[i].array, point), cells[i]);
  }
  cells_release(machine, values, cells);
}

static void read_rows(Machine *machine, const RunStep *step, int64_t position, Cell *cells) {
  for (size_t i = 0; i < step->op->group_ends[0]; i++) {
    cells[i] = place_read(machine, place_at(place_of(step->operands[i].array), position));
  }
}

static void share_cells(Cell *to, Values values, const Cell *from) {
  for (size_t i = 0; i < values.count; i++) {
    to[i] = cell_share(values.at[i], from[i]);
  }
}

static void allocate_results(Machine *machine, RunStep *step) {
  for (size_t i = 0; i < step->op->results.count; i++) {
    step->results[i].array = zeros_like(machine, step, step->op->results.at[i]);
  }
}

// The sizes that a map's results own are those of its first rows.
static void take_sizes_from_rows(Machine *machine, const Op *map, const Cell *rows) {
  for (size_t i = 0; i < map->results.count; i++) {
    const Value *result = map->results.at[i];
    for (size_t axis = 1; axis < value_rank(result); axis++) {
      if (value_owns_size(result, axis)) {
        machine->slots[value_size(result, axis)->id].integer = rows[i].array->axes[axis - 1].size;
      }
    }
  }
}

static void run_map(Machine *machine, RunStep *step) {
  RunBlock *body = step->blocks[0];
  int64_t length = step->operands[0].array->axes[0].size;
  if (length == 0) {
    find_sizes_of_empty_map(machine, step->op);
    allocate_results(machine, step);
  }
  for (Point point = {.rank = 1}; point.at[0] < length; point.at[0]++) {
    read_rows(machine, step, point.at[0], body->arguments);
    Cell *rows = block_run(machine, step, body);
    if (point.at[0] == 0) {
      take_sizes_from_rows(machine, step->op, rows);
      allocate_results(machine, step);
    }
    write_rows(machine, step, step->results, &point, body->region->yields, rows);
  }
}

// Finds the positions to keep, and then copies those rows.
static void run_filter(Machine *machine, RunStep *step) {
  RunBlock *body = step->blocks[0];
  int64_t length = step->operands[0].array->axes[0].size;
  StridedArray *kept = array_zeros(&machine->heap, SCALAR_I64, &length, 1);
  int64_t count = 0;
  for (int64_t i = 0; i < length; i++) {
    read_rows(machine, step, i, body->arguments);
    if (block_run(machine, step, body)[0].bits) {
      place_write(machine, step, place_at(place_of(kept), count++), (Cell){.integer = i});
    }
  }
  for (size_t i = 0; i < step->op->results.count; i++) {
    machine->slots[value_size(step->op->results.at[i], 0)->id].integer = count;
  }
  allocate_results(machine, step);
  for (Point point = {.rank = 1}; point.at[0] < count; point.at[0]++) {
    int64_t position = place_read(machine, place_at_point(kept, &point)).integer;
    read_rows(machine, step, position, body->arguments);
    write_rows(machine, step, step->results, &point, body->region->parameters, body->arguments);
  }
  array_release(&machine->heap, kept);
}

// The running total of a reduction or scan lives in its operator's first arguments.
typedef struct {
  RunBlock *block;
  Values neutral;
  Cell *total;
  Cell *next;
} Fold;

static Fold step_fold(const RunStep *step) {
  RunBlock *block = step->blocks[op_is_segop(step->op) ? 1 : 0];
  Values neutral = op_group(step->op, LABEL_INIT);
  return (Fold){block, neutral, block->arguments, block->arguments + neutral.count};
}

static void restart(const RunStep *step, const Fold *fold) {
  share_cells(fold->total, fold->neutral, step_group(step, LABEL_INIT));
}

static void combine_next(Machine *machine, const RunStep *step, const Fold *fold) {
  const Cell *total = block_run(machine, step, fold->block);
  memcpy(fold->total, total, fold->neutral.count * sizeof(Cell));
}

static void run_reduce(Machine *machine, RunStep *step) {
  Fold fold = step_fold(step);
  restart(step, &fold);
  for (int64_t i = 0; i < step->operands[0].array->axes[0].size; i++) {
    read_rows(machine, step, i, fold.next);
    combine_next(machine, step, &fold);
  }
  memcpy(step->results, fold.total, fold.neutral.count * sizeof(Cell));
}

static void run_scan(Machine *machine, RunStep *step) {
  Fold fold = step_fold(step);
  allocate_results(machine, step);
  restart(step, &fold);
  for (int64_t i = 0; i < step->operands[0].array->axes[0].size; i++) {
    read_rows(machine, step, i, fold.next);
    combine_next(machine, step, &fold);
    for (size_t k = 0; k < fold.neutral.count; k++) {
      place_write(machine, step, place_at(place_of(step->results[k].array), i), fold.total[k]);
    }
  }
  cells_release(machine, fold.neutral, fold.total);
}

// Chunks may have any size, so the whole input is one.
static void run_stream(Machine *machine, RunStep *step) {
  RunBlock *body = step->blocks[0];
  size_t input_count = op_inputs(step->op).count;
  size_t carried_count = step->op->operands.count - input_count;
  body->arguments[0].integer = step->operands[0].array->axes[0].size;
  for (size_t i = 0; i < carried_count; i++) {
    body->arguments[1 + i] = cell_take(&step->operands[input_count + i]);
  }
  for (size_t i = 0; i < input_count; i++) {
    body->arguments[1 + carried_count + i] = cell_take(&step->operands[i]);
  }
  const Cell *yields = block_run(machine, step, body);
  memcpy(step->results, yields, step->op->results.count * sizeof(Cell));
}

// Moves to the next point in row-major order, and returns whether there is one.
static bool advance(Point *point, const int64_t *sizes) {
  for (size_t axis = point->rank; axis-- > 0;) {
    if (++point->at[axis] < sizes[axis]) {
      return true;
    }
    point->at[axis] = 0;
  }
  return false;
}

static Cell *run_at(Machine *machine, const RunStep *step, RunBlock *block, const Point *point) {
  for (size_t axis = 0; axis < point->rank; axis++) {
    block->arguments[axis].integer = point->at[axis];
  }
  return block_run(machine, step, block);
}

// Runs the body, adds its operands to the total, and returns what else it yields.
static Cell *combine_at(Machine *machine, const RunStep *step, const Fold *fold,
                        const Point *point) {
  Cell *yields = run_at(machine, step, step->blocks[0], point);
  memcpy(fold->next, yields, fold->neutral.count * sizeof(Cell));
  combine_next(machine, step, fold);
  return yields + fold->neutral.count;
}

// Each of these handles the points along the last axis that start at `point`.

static void map_segment(Machine *machine, RunStep *step, Point point, int64_t length) {
  RunBlock *body = step->blocks[0];
  for (int64_t *i = &point.at[point.rank++]; *i < length; ++*i) {
    Cell *rows = run_at(machine, step, body, &point);
    write_rows(machine, step, step->results, &point, body->region->yields, rows);
  }
}

static void reduce_segment(Machine *machine, RunStep *step, Point point, int64_t length) {
  Fold fold = step_fold(step);
  size_t width = fold.neutral.count;
  Values mapped = values_drop(step->blocks[0]->region->yields, width);
  restart(step, &fold);
  for (int64_t *i = &point.at[point.rank++]; *i < length; ++*i) {
    Cell *rows = combine_at(machine, step, &fold, &point);
    write_rows(machine, step, step->results + width, &point, mapped, rows);
  }
  point.rank--;
  write_rows(machine, step, step->results, &point, fold.neutral, fold.total);
}

static void scan_segment(Machine *machine, RunStep *step, Point point, int64_t length) {
  Fold fold = step_fold(step);
  size_t width = fold.neutral.count;
  size_t passed_count = step->blocks[0]->region->yields.count - width;
  RunBlock *post = step->blocks[2];
  restart(step, &fold);
  for (int64_t *i = &point.at[point.rank++]; *i < length; ++*i) {
    const Cell *passed = combine_at(machine, step, &fold, &point);
    share_cells(post->arguments + point.rank, fold.neutral, fold.total);
    memcpy(post->arguments + point.rank + width, passed, passed_count * sizeof(Cell));
    Cell *rows = run_at(machine, step, post, &point);
    write_rows(machine, step, step->results, &point, post->region->yields, rows);
  }
  cells_release(machine, fold.neutral, fold.total);
}

static void filter_segment(Machine *machine, RunStep *step, Point point, int64_t length) {
  RunBlock *body = step->blocks[0];
  size_t first_mapped = 1 + filter_packed_results(step->op).count;
  Values packed = values_slice(body->region->yields, 1, first_mapped - 1);
  Values mapped = values_drop(body->region->yields, first_mapped);
  Point next = {.rank = 1};
  for (int64_t *i = &point.at[point.rank++]; *i < length; ++*i) {
    Cell *yields = run_at(machine, step, body, &point);
    write_rows(machine, step, step->results + first_mapped, &point, mapped, yields + first_mapped);
    if (yields[0].bits) {
      write_rows(machine, step, step->results + 1, &next, packed, yields + 1);
      next.at[0]++;
    }
  }
  place_write(machine, step, place_of(step->results[0].array), (Cell){.integer = next.at[0]});
}

// A scalar result, such as a total or a count, has until now been an array of no axes.
static void unwrap_scalars(Machine *machine, RunStep *step) {
  for (size_t i = 0; i < step->op->results.count; i++) {
    StridedArray *array = step->results[i].array;
    if (array->rank == 0) {
      step->results[i] = place_read(machine, place_of(array));
      array_release(&machine->heap, array);
    }
  }
}

static void run_segop(Machine *machine, RunStep *step,
                      void (*run_segment)(Machine *, RunStep *, Point, int64_t)) {
  int64_t sizes[MAX_RANK];
  size_t rank = step_integers(step, LABEL_NONE, sizes);
  expect_sizes_not_negative(machine, step, sizes, rank);
  allocate_results(machine, step);
  // Only a reduction has anything to do for an empty segment.
  int64_t count = 0;
  bool is_huge = !count_elements(sizes, step->code == OP_SEGREDUCE ? rank - 1 : rank, &count);
  Point point = {.rank = rank - 1};
  for (bool has_next = is_huge || count > 0; has_next; has_next = advance(&point, sizes)) {
    run_segment(machine, step, point, sizes[rank - 1]);
  }
  unwrap_scalars(machine, step);
}

void run_parallel_op(Machine *machine, RunStep *step) {
  switch (step->code) {
  case OP_MAP:
    run_map(machine, step);
    break;
  case OP_FILTER:
    run_filter(machine, step);
    break;
  case OP_REDUCE:
    run_reduce(machine, step);
    break;
  case OP_SCAN:
    run_scan(machine, step);
    break;
  case OP_STREAM:
    run_stream(machine, step);
    break;
  case OP_SEGMAP:
    run_segop(machine, step, map_segment);
    break;
  case OP_SEGREDUCE:
    run_segop(machine, step, reduce_segment);
    break;
  case OP_SEGFILTER:
    run_segop(machine, step, filter_segment);
    break;
  default:
    run_segop(machine, step, scan_segment);
  }
}
