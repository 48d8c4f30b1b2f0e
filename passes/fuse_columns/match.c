// Finds crossings. The rows and the columns may come in either order, with other ops between them.
// A reduction joins the pass if it reads what the rows read or make, one row at each step.
#include "passes/fuse_columns/crossing.h"

#include "ir/analysis/digits.h"
#include "ir/analysis/segops.h"
#include "ir/guards.h"
#include "ir/walk.h"

enum {
  // How many kernels of a region are looked at for the other members of a crossing.
  MAX_REACH = 32
};

static bool is_unusual(const Op *op) {
  return op_has_flag(op, SCHEDULE_FLAGS | COMPILER_FLAGS) || op_uses_accumulator(op) ||
         op_is_ordering(op);
}

static bool is_not_scalar_code(const Op *op) {
  return !op_is_scalar_code(op) && !op_is_guard(op) && !op->callee && op->code != OP_VIEW;
}

static bool is_scalar_code(const Op *op) {
  return !op_holds(op, is_not_scalar_code);
}

// Whether it is a segop of one axis, with only scalar code inside.
static bool is_sweep(const Op *op) {
  if (!op_is_segop(op) || op_inputs(op).count != 1) {
    return false;
  }
  for (size_t i = 0; i < op->regions.count; i++) {
    if (region_holds(op->regions.at[i], is_not_scalar_code) ||
        values_contain_array(op->regions.at[i]->yields)) {
      return false;
    }
  }
  return !op_operator(op) || !region_can_fail(op_operator(op));
}

// Whether the reduction's operator and neutral element mean the same outside an op around it.
static bool has_own_operator(Arena *arena, const Op *reduction, const Op *outer) {
  return !any_is_inside_op(reduction->operands, outer) &&
         !any_is_inside_op(region_free_values(arena, op_operator(reduction)), outer);
}

// The rows.

// The segmap of a body that has only that, and scalar code which cannot fail. Otherwise null.
static Op *next_level(const Region *body) {
  Op *level = NULL;
  FOR_EACH_OP (op, body) {
    if (!level && op->code == OP_SEGMAP && region_holds(op->regions.at[0], op_is_segop)) {
      level = op;
    } else if (level || !is_scalar_code(op) || op_can_fail(op)) {
      return NULL;
    }
  }
  for (size_t i = 0; level && i < body->yields.count; i++) {
    level = body->yields.at[i]->op == level ? level : NULL;
  }
  return level;
}

static bool match_rows(Arena *arena, Op *nest, RowNest *rows) {
  *rows = (RowNest){.yields = values_copy(arena, nest->results)};
  const Region *body = NULL;
  for (Op *level = nest; level; level = next_level(body)) {
    body = level->regions.at[0];
    VECTOR_PUSH(arena, &rows->levels, level);
    values_append(arena, &rows->sizes, op_inputs(level));
    values_append(arena, &rows->indices, body->parameters);
    for (size_t i = 0; i < rows->yields.count; i++) {
      rows->yields.at[i] = body->yields.at[rows->yields.at[i]->position];
    }
  }
  FOR_EACH_OP (op, body) {
    if (is_sweep(op) && (!rows->width || op->operands.at[0] == rows->width)) {
      rows->width = op->operands.at[0];
      VECTOR_PUSH(arena, &rows->segops, op);
    } else if (!is_scalar_code(op)) {
      return false;
    }
  }
  for (size_t i = 0; i < rows->yields.count; i++) {
    const Value *yield = rows->yields.at[i];
    if (value_is_array(yield) && !values_equal(yield->type.sizes, VALUES(rows->width))) {
      return false;
    }
  }
  return rows->width && !value_is_inside_op(rows->width, nest) &&
         !any_is_inside_op(rows->sizes, nest) && !op_holds(nest, is_unusual);
}

static bool is_combining(const Op *op) {
  return op_operator(op) != NULL;
}

// A nest that only maps is better fused into what reads it, unless it has to be stored.
static bool is_pass_of_its_own(const Op *nest) {
  return op_holds(nest, is_combining) || values_contain_any(nest->parent->yields, nest->results);
}

// What the columns read.

static bool have_equal_products(Arena *arena, Values first, Values second) {
  return size_products_equal(arena, size_product(arena, first), size_product(arena, second));
}

// Whether these are the indices of the row whose flat position is the reduction's index.
static bool are_row_indices(Arena *arena, const RowNest *rows, const Op *reduction, Values at) {
  if (!have_equal_products(arena, op_inputs(reduction), rows->sizes)) {
    return false;
  }
  if (at.count == 1) {
    return values_equal(at, reduction->regions.at[0]->parameters);
  }
  Digits digits = find_digits(arena, reduction);
  for (size_t i = 0; i < at.count; i++) {
    SizeProduct size = size_product(arena, values_slice(rows->sizes, i, 1));
    if (digits.list.count != at.count || digits.list.at[i].index != at.at[i] ||
        !size_products_equal(arena, digits.list.at[i].size, size)) {
      return false;
    }
  }
  return true;
}

// The array that an op in a column's reduction reads at the row at hand, and if `is_of_matrix` at
// the column; or null. The op may read it through a reshape that joins the rows' axes.
static Value *read_by_column(Arena *arena, const RowNest *rows, const Op *reduction, const Op *op,
                             bool is_of_matrix) {
  Values at = op->code == OP_INDEX ? op_group(op, LABEL_AT) : NO_VALUES;
  const Value *column = reduction->parent->parameters.at[0];
  if (at.count <= is_of_matrix || (is_of_matrix && at.at[at.count - 1] != column)) {
    return NULL;
  }
  at.count -= is_of_matrix;
  Value *array = op->operands.at[0];
  if (at.count == rows->sizes.count) {
    return are_row_indices(arena, rows, reduction, at) ? array : NULL;
  }
  const Op *reshape = value_defined_by(array, OP_RESHAPE);
  if (!reshape || !values_equal(at, reduction->regions.at[0]->parameters)) {
    return NULL;
  }
  // A reshape keeps the number of elements, so its first axis counts the rows.
  Values row = values_repeat(arena, rows->width, is_of_matrix);
  Values unjoined = values_concat(arena, rows->sizes, row);
  bool joins_rows = values_equal(reshape->operands.at[0]->type.sizes, unjoined) &&
                    values_equal(values_drop(array->type.sizes, 1), row) &&
                    have_equal_products(arena, op_inputs(reduction), VALUES(value_size(array, 0)));
  return joins_rows ? reshape->operands.at[0] : NULL;
}

// The array that an op in a segop of the rows reads at the row and the column at hand, or null.
static Value *read_by_row(const RowNest *rows, const Op *segop, const Op *op) {
  Values at = op->code == OP_INDEX ? op_group(op, LABEL_AT) : NO_VALUES;
  bool is_own = at.count > 1 && at.at[at.count - 1] == segop->regions.at[0]->parameters.at[0] &&
                values_equal(values_slice(at, 0, at.count - 1), rows->indices) &&
                !value_is_inside_op(op->operands.at[0], rows->levels.at[0]);
  return is_own ? op->operands.at[0] : NULL;
}

static void note_row_reads(Crossing *crossing, const Op *segop, const Region *region) {
  FOR_EACH_OP (op, region) {
    Value *array = read_by_row(&crossing->rows, segop, op);
    if (array) {
      map_put(&crossing->reads, op, array);
      set_add(&crossing->swept, array);
    }
    for (size_t i = 0; i < op->regions.count; i++) {
      note_row_reads(crossing, segop, op->regions.at[i]);
    }
  }
}

// Returns whether sharing the pass would spare the reduction a read of a matrix. It then has a step
// for each row.
static bool note_column_reads(Crossing *crossing, const Op *reduction, const Region *region) {
  Arena *arena = crossing->reads.arena;
  bool gains = false;
  FOR_EACH_OP (op, region) {
    Value *matrix = read_by_column(arena, &crossing->rows, reduction, op, true);
    Value *array = matrix ? matrix : read_by_column(arena, &crossing->rows, reduction, op, false);
    bool is_result = array && array->op == crossing->rows.levels.at[0];
    if (is_result || (matrix && set_has(&crossing->swept, matrix))) {
      map_put(&crossing->reads, op, array);
      gains |= matrix != NULL;
    }
    for (size_t i = 0; i < op->regions.count; i++) {
      gains |= note_column_reads(crossing, reduction, op->regions.at[i]);
    }
  }
  return gains;
}

Value *row_yield_read_by(const Crossing *crossing, const Op *op) {
  const Value *array = map_get(&crossing->reads, op);
  bool is_result = array && array->op == crossing->rows.levels.at[0];
  return is_result ? crossing->rows.yields.at[array->position] : NULL;
}

// The columns.

static bool match_columns(Arena *arena, Crossing *crossing, Op *segmap, ColumnMap *map) {
  *map = (ColumnMap){.segmap = segmap};
  if (segmap->code != OP_SEGMAP || !values_equal(op_inputs(segmap), VALUES(crossing->rows.width)) ||
      op_holds(segmap, is_unusual)) {
    return false;
  }
  // What needs a segop of the body follows it.
  Gathering late = gathering_new(crossing->gathering.aliases);
  FOR_EACH_OP (op, segmap->regions.at[0]) {
    bool is_early = !depends_on_gathering(&late, op);
    if (is_early && is_scalar_code(op)) {
      VECTOR_PUSH(arena, &map->prologue, op);
      continue;
    }
    if (is_early && op->code == OP_SEGREDUCE && is_sweep(op) &&
        op->results.count == reduction_count(op) && has_own_operator(arena, op, segmap) &&
        note_column_reads(crossing, op, op->regions.at[0])) {
      VECTOR_PUSH(arena, &map->reductions, op);
    }
    add_follower(&late, op);
  }
  return map->reductions.count > 0;
}

typedef struct {
  const Crossing *crossing;
  const ColumnMap *map;
} ColumnSearch;

static bool holds_any(const Gathering *gathering, Values values) {
  for (size_t i = 0; i < values.count; i++) {
    if (gathering_holds(gathering, values.at[i])) {
      return true;
    }
  }
  return false;
}

static bool is_in_joining_reduction(const ColumnMap *map, const Op *op) {
  for (size_t i = 0; i < map->reductions.count; i++) {
    if (value_is_inside_op(op->results.at[0], map->reductions.at[i])) {
      return true;
    }
  }
  return false;
}

// Whether an op of the columns needs more from the other members than the row at hand.
static bool needs_whole_result(Op *op, void *state) {
  const ColumnSearch *search = state;
  const Gathering *gathering = &search->crossing->gathering;
  bool is_at_hand =
      row_yield_read_by(search->crossing, op) && is_in_joining_reduction(search->map, op);
  const Op *reshape = is_at_hand ? value_defined_by(op->operands.at[0], OP_RESHAPE) : NULL;
  if (reshape && (holds_any(gathering, values_drop(reshape->operands, 1)) ||
                  holds_any(gathering, reshape->guards))) {
    return true;
  }
  bool needs = holds_any(gathering, values_drop(op->operands, is_at_hand)) ||
               holds_any(gathering, op->guards);
  for (size_t i = 0; i < op->regions.count; i++) {
    needs |= holds_any(gathering, op->regions.at[i]->yields);
  }
  return needs;
}

// Makes the op a member if it suits the rows.
static bool try_to_join(Crossing *crossing, Op *op) {
  Arena *arena = crossing->gathering.held.arena;
  ColumnMap map;
  if (!match_columns(arena, crossing, op, &map) ||
      walk_op(op, needs_whole_result, &(ColumnSearch){crossing, &map})) {
    return false;
  }
  VECTOR_PUSH(arena, &crossing->columns, map);
  add_member(&crossing->gathering, op);
  return true;
}

// Strips.

static bool reads_row_total(Op *op, void *crossing) {
  const Value *yield = row_yield_read_by(crossing, op);
  return yield && !value_is_array(yield);
}

// It takes a single map or reduction along the row, whose totals only scalar code uses.
static bool allows_strips(Arena *arena, const Crossing *crossing) {
  const RowNest *rows = &crossing->rows;
  const Op *segop = rows->segops.at[0];
  bool allows = rows->segops.count == 1 && segop->code != OP_SEGSCAN &&
                (!op_operator(segop) || has_own_operator(arena, segop, rows->levels.at[0]));
  for (size_t i = 0; i < rows->yields.count; i++) {
    allows &= !value_is_array(rows->yields.at[i]) || rows->yields.at[i]->op == segop;
  }
  Values arrays = values_drop(segop->results, reduction_count(segop));
  for (const Op *op = segop->next; op; op = op->next) {
    allows &= !values_contain_any(op_free_values(arena, op), arrays);
  }
  for (size_t i = 0; i < crossing->columns.count; i++) {
    allows &= !walk_op(crossing->columns.at[i].segmap, reads_row_total, (void *)crossing);
  }
  return allows;
}

// The search.

// Walks on from the first member, and returns whether it has come to the rows and to some columns.
static bool find_members(Crossing *crossing, Op *first) {
  Gathering *gathering = &crossing->gathering;
  Op *nest = crossing->rows.levels.at[0];
  for (size_t i = 0; i < crossing->rows.segops.count; i++) {
    const Op *segop = crossing->rows.segops.at[i];
    note_row_reads(crossing, segop, segop->regions.at[0]);
  }
  bool has_rows = false;
  size_t reach = 0;
  for (Op *op = first; op && reach < MAX_REACH && can_sink_past(gathering, op); op = op->next) {
    reach += op_contains_kernel(op);
    if (op == nest && !depends_on_gathering(gathering, op)) {
      has_rows = true;
      add_member(gathering, op);
    } else if (op == nest || (!try_to_join(crossing, op) && op == first)) {
      return false;
    } else if (!set_has(&gathering->held, op) && depends_on_gathering(gathering, op)) {
      add_follower(gathering, op);
    }
  }
  return has_rows && crossing->columns.count > 0;
}

static void find_reshapes(Arena *arena, Crossing *crossing) {
  const Gathering *gathering = &crossing->gathering;
  for (size_t i = 0; i < gathering->passed_followers; i++) {
    Op *op = gathering->followers.at[i];
    bool is_used = false;
    for (size_t k = 0; op->code == OP_RESHAPE && k < crossing->columns.count; k++) {
      Values used = op_free_values(arena, crossing->columns.at[k].segmap);
      is_used |= values_contain(used, op->results.at[0]);
    }
    if (is_used) {
      VECTOR_PUSH(arena, &crossing->reshapes, op);
    }
  }
}

bool find_crossing(const Aliases *aliases, Op *first, Crossing *crossing) {
  Arena *arena = aliases->arena;
  if (first->code != OP_SEGMAP || !region_holds(first->regions.at[0], op_is_segop)) {
    return false;
  }
  size_t reach = 0;
  for (Op *nest = first; nest && reach < MAX_REACH; nest = nest->next) {
    reach += op_contains_kernel(nest);
    *crossing =
        (Crossing){.gathering = gathering_new(aliases), .reads.arena = arena, .swept.arena = arena};
    if (nest->code == OP_SEGMAP && match_rows(arena, nest, &crossing->rows) &&
        is_pass_of_its_own(nest) && find_members(crossing, first)) {
      find_reshapes(arena, crossing);
      crossing->allows_strips = allows_strips(arena, crossing);
      return true;
    }
  }
  return false;
}
