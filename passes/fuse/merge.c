// Writes a group of segops as one. Their bodies run one after another at each point, their
// operators become one operator on a tuple, and every result is kept, for the simplifier to drop.
// A reduction beside a scan is scanned too, and the last point of each segment writes its total.
#include "passes/fuse/fuse.h"

#include "ir/analysis/segops.h"
#include "ir/guards.h"
#include "passes/common/idioms.h"
#include "passes/common/positions.h"

typedef struct {
  const Map *leaders;
  Map rows; // While a group is written: from a member's result to its row at the current point.
} Merger;

typedef struct {
  Rewriter *rewriter;
  Merger *merger;
  Arena *scratch;
  const GroupMember *first;
  Op *op;
  Values reduced; // The members' results that have no row at each point.
  Values mapped;  // Their other results, so far as they are made.
  Values totals;  // In a scan: an accumulator for each of the reduced results.
} GroupMerge;

size_t operand_count(const Op *op) {
  return op->code == OP_SEGFILTER ? 1 + filter_packed_results(op).count
                                  : op_group(op, LABEL_INIT).count;
}

static void set_rows(GroupMerge *merge, Values results, Values rows) {
  for (size_t i = 0; i < results.count; i++) {
    map_put(&merge->merger->rows, results.at[i], rows.at[i]);
  }
}

static void add_mapped(GroupMerge *merge, Values results, Values rows) {
  set_rows(merge, results, rows);
  values_append(merge->scratch, &merge->mapped, results);
}

static Values mapped_rows(const GroupMerge *merge) {
  Values rows = values_copy(merge->scratch, merge->mapped);
  for (size_t i = 0; i < rows.count; i++) {
    rows.at[i] = map_get(&merge->merger->rows, rows.at[i]);
  }
  return rows;
}

Opcode merged_code(Opcode first, Opcode second) {
  return first == OP_SEGMAP || second == OP_SEGSCAN ? second : first;
}

// Opens the accumulator for the totals of a reduction that runs in a scan. The total of an empty
// segment is never written, so then the array starts out as `neutral`.
static Value *open_total(Builder *builder, Values space, Value *neutral) {
  size_t last = space.count - 1;
  Values shape = last > 0 ? values_slice(space, 0, last) : VALUES(literal_i64(builder, 1));
  Op *branch = if_begin(builder, emit_immediate(builder, OP_GT, space.at[last], 0));
  if_else(builder, branch, VALUES(emit_scratch(builder, (Type){neutral->type.scalar, shape})));
  Values array = body_end(builder, VALUES(emit_filled(builder, neutral, shape)));
  return emit_open(builder, array, shape.count);
}

static void open_totals(GroupMerge *merge, Values space) {
  for (const GroupMember *member = merge->first; member; member = member->next) {
    Values neutral = rewritten_all(merge->rewriter, op_group(member->op, LABEL_INIT));
    for (size_t i = 0; i < reduction_count(member->op); i++) {
      Value *total = open_total(merge->rewriter->builder, space, neutral.at[i]);
      VECTOR_PUSH(merge->scratch, &merge->totals, total);
    }
  }
}

static void write_totals(const GroupMerge *merge, Values point, Values scanned) {
  Builder *builder = merge->rewriter->builder;
  size_t last = point.count - 1;
  Values segment = last > 0 ? values_slice(point, 0, last) : VALUES(literal_i64(builder, 0));
  Value *end = emit_immediate(builder, OP_SUB, op_inputs(merge->op).at[last], 1);
  Op *branch = if_begin(builder, emit_binary(builder, OP_EQ, point.at[last], end));
  for (size_t i = 0; i < scanned.count; i++) {
    emit_contribute(builder, merge->totals.at[i], segment, values_slice(scanned, i, 1));
  }
  if_end_void(builder, branch);
}

static Values close_totals(const GroupMerge *merge) {
  Builder *builder = merge->rewriter->builder;
  Values totals = values_copy(merge->scratch, merge->totals);
  for (size_t i = 0; i < totals.count; i++) {
    totals.at[i] = emit_close(builder, totals.at[i]).at[0];
    if (!value_is_array(merge->reduced.at[i])) {
      totals.at[i] = emit_index(builder, totals.at[i], VALUES(literal_i64(builder, 0)));
    }
  }
  return totals;
}

// The merged op takes its members' guards, but for those that other members give.
static void rely_on_guards(const GroupMerge *merge) {
  for (const GroupMember *member = merge->first; member; member = member->next) {
    rewrite_bind_token(merge->rewriter, member->op, NO_VALUES);
  }
  for (const GroupMember *member = merge->first; member; member = member->next) {
    rely_on(merge->rewriter->builder, rewritten_guards(merge->rewriter, member->op->guards));
  }
}

// Begins the merged op, which takes the attributes of the last member of its own kind.
static void begin_merged(GroupMerge *merge) {
  Builder *builder = merge->rewriter->builder;
  const Op *model = merge->first->op;
  unsigned commutes = FLAG_COMMUTATIVE;
  Values neutral = NO_VALUES;
  for (const GroupMember *member = merge->first; member; member = member->next) {
    const Op *op = member->op;
    model = merged_code(model->code, op->code) == op->code ? op : model;
    commutes &= op->code == OP_SEGMAP ? FLAG_COMMUTATIVE : op->attributes.flags;
    values_append(merge->scratch, &neutral, op_group(op, LABEL_INIT));
  }
  Values space = rewritten_all(merge->rewriter, op_inputs(model));
  if (model->code == OP_SEGSCAN) {
    open_totals(merge, space);
  }
  merge->op = op_begin(builder, model->code, space);
  merge->op->attributes = model->attributes;
  merge->op->attributes.flags &= ~(unsigned)FLAG_COMMUTATIVE | commutes;
  op_add(builder->module, merge->op, LABEL_INIT, rewritten_all(merge->rewriter, neutral));
  op_add(builder->module, merge->op, LABEL_COUNT, op_group(model, LABEL_COUNT));
}

// Yields all operands, then what each scan passes on, then the rows of what has been mapped.
static void write_body(GroupMerge *merge) {
  Values point = region_begin(merge->rewriter->builder, merge->op);
  Values operands = NO_VALUES;
  Values passed = NO_VALUES;
  for (const GroupMember *member = merge->first; member; member = member->next) {
    const Op *op = member->op;
    if (member->is_after_scan) {
      continue;
    }
    Values yields = inline_region(merge->rewriter, op->regions.at[0], point);
    values_append(merge->scratch, &operands, values_take(&yields, operand_count(op)));
    if (op->code == OP_SEGSCAN) {
      values_append(merge->scratch, &passed, yields);
    } else {
      Values results = op->results;
      values_append(merge->scratch, &merge->reduced, values_take(&results, operand_count(op)));
      add_mapped(merge, results, yields);
    }
  }
  values_append(merge->scratch, &operands, passed);
  values_append(merge->scratch, &operands, mapped_rows(merge));
  region_end(merge->rewriter->builder, operands);
}

static void write_operator(GroupMerge *merge) {
  Values right = region_begin(merge->rewriter->builder, merge->op);
  Values left = values_take(&right, operand_count(merge->op));
  Values results = NO_VALUES;
  for (const GroupMember *member = merge->first; member; member = member->next) {
    size_t count = operand_count(member->op);
    if (count > 0) {
      Values arguments =
          values_concat(merge->scratch, values_take(&left, count), values_take(&right, count));
      values_append(merge->scratch, &results,
                    inline_region(merge->rewriter, op_operator(member->op), arguments));
    }
  }
  region_end(merge->rewriter->builder, results);
}

static void write_after_scan(GroupMerge *merge) {
  Values passed = region_begin(merge->rewriter->builder, merge->op);
  Values point = values_take(&passed, op_inputs(merge->op).count);
  Values scanned = values_take(&passed, operand_count(merge->op));
  set_rows(merge, merge->mapped, values_drop(passed, passed.count - merge->mapped.count));
  Values totals = NO_VALUES;
  for (const GroupMember *member = merge->first; member; member = member->next) {
    const Op *op = member->op;
    if (op->code == OP_SEGREDUCE) {
      values_append(merge->scratch, &totals, values_take(&scanned, operand_count(op)));
    } else if (op->code == OP_SEGSCAN) {
      size_t count = operand_count(op);
      Values arguments = values_concat(merge->scratch, point, values_take(&scanned, count));
      values_append(merge->scratch, &arguments,
                    values_take(&passed, op->regions.at[0]->yields.count - count));
      add_mapped(merge, op->results,
                 inline_region(merge->rewriter, scan_last_region(op), arguments));
    } else if (member->is_after_scan) {
      add_mapped(merge, op->results, inline_region(merge->rewriter, op->regions.at[0], point));
    }
  }
  if (totals.count > 0) {
    write_totals(merge, point, totals);
  }
  region_end(merge->rewriter->builder, mapped_rows(merge));
}

static void write_group(Rewriter *rewriter, const GroupMember *first) {
  Merger *merger = rewriter->state;
  GroupMerge merge = {
      .rewriter = rewriter, .merger = merger, .scratch = merger->rows.arena, .first = first};
  const Op *previous = builder_previous(rewriter->builder);
  rely_on_guards(&merge);
  begin_merged(&merge);
  write_body(&merge);
  if (op_value(merge.op, LABEL_INIT)) {
    write_operator(&merge);
  }
  if (merge.op->code == OP_SEGSCAN) {
    write_after_scan(&merge);
  }
  set_rows(&merge, merge.mapped, values_repeat(merge.scratch, NULL, merge.mapped.count));
  Values old = values_concat(merge.scratch, merge.reduced, merge.mapped);
  Values results = op_end(rewriter->builder, merge.op);
  results = values_concat(merge.scratch, close_totals(&merge), results);
  rewrite_bind_all(rewriter, old, results);
  for (const GroupMember *member = first->next; member; member = member->next) {
    rewrite_bind_emitted(rewriter, member->op, previous);
  }
  for (size_t i = 0; i < results.count; i++) {
    results.at[i]->name = old.at[i]->name;
  }
}

static bool merge_op(Rewriter *rewriter, Op *op) {
  const Merger *merger = rewriter->state;
  const GroupMember *first = map_get(merger->leaders, op);
  if (first) {
    write_group(rewriter, first);
    return true;
  }
  Value *row = op->operands.count > 0 ? map_get(&merger->rows, op->operands.at[0]) : NULL;
  if (row) {
    rewrite_bind(rewriter, op->results.at[0], emit_read_of_row(rewriter, op, row));
  }
  return row != NULL;
}

void emit_groups(Fusion *fusion, const Map *leaders) {
  Pass *pass = fusion->pass;
  Merger merger = {leaders, {.arena = pass->scratch}};
  rewrite_function(pass->module, fusion->function, pass->scratch, merge_op, &merger);
}
