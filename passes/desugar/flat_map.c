// A flat_map runs its body twice: for the lengths of the rows, and then, once a scan of those has
// given each row its place, for their elements. What the lengths do not need is dead the first
// time.
#include "passes/desugar/desugar.h"

#include "passes/common/idioms.h"

static Values begin_body(Desugarer *desugarer, const Op *op) {
  Values arrays = new_operands(desugarer, op, LABEL_NONE);
  Op *segmap = begin_replacement(desugarer, op, OP_SEGMAP, VALUES(value_size(arrays.at[0], 0)));
  Values elements = emit_rows(desugarer->builder, arrays, region_begin(desugarer->builder, segmap));
  return inline_region(&desugarer->rewriter, op->regions.at[0], elements);
}

static Values with_first_size(Desugarer *desugarer, Values shape, Value *size) {
  return values_concat(desugarer->scratch, VALUES(size), values_drop(shape, 1));
}

// Runs the body for its sizes alone. The first result is the vector of the rows' lengths. Then, for
// each array that the body yields, comes an empty [n][0]... array whose remaining axes have the
// rows' other sizes, found and checked as a map's are.
static Values measure_rows(Desugarer *desugarer, const Op *op) {
  Builder *builder = desugarer->builder;
  const Op *outer_measured = desugarer->measured;
  desugarer->measured = op;
  Values rows = begin_body(desugarer, op);
  desugarer->measured = outer_measured;
  Value *length = value_size(rows.at[0], 0);
  for (size_t i = 0; i < rows.count; i++) {
    require_equal_sizes(desugarer, VALUES(length), VALUES(value_size(rows.at[i], 0)));
    Values shape = with_first_size(desugarer, rows.at[i]->type.sizes, literal_i64(builder, 0));
    rows.at[i] = emit_scratch(builder, (Type){rows.at[i]->type.scalar, shape});
  }
  rows = with_outer_sizes(desugarer, builder->region->parent, rows);
  return body_end(builder, values_concat(desugarer->scratch, VALUES(length), rows));
}

// Runs the body again, and writes each row's elements at its place. `ends` has the running sums of
// the lengths.
static void write_rows(Desugarer *desugarer, const Op *op, Values accumulators, Value *ends) {
  Builder *builder = desugarer->builder;
  Values rows = begin_body(desugarer, op);
  Value *length = value_size(rows.at[0], 0);
  Value *start = emit_sub(builder, emit_index(builder, ends, builder->region->parameters), length);
  for (size_t i = 0; i < rows.count; i++) {
    Values sizes = accumulators.at[i]->op->operands.at[0]->type.sizes;
    Values indices =
        segmap_begin(builder, with_first_size(desugarer, sizes, length))->regions.at[0]->parameters;
    Value *element = emit_index(builder, rows.at[i], indices);
    Values at = with_first_size(desugarer, indices, emit_add(builder, start, indices.at[0]));
    emit_contribute(builder, accumulators.at[i], at, VALUES(element));
    body_end(builder, NO_VALUES);
  }
  body_end(builder, NO_VALUES);
}

Values desugar_flat_map(Desugarer *desugarer, const Op *op) {
  Builder *builder = desugarer->builder;
  Values measures = measure_rows(desugarer, op);
  Value *count = value_size(measures.at[0], 0);
  Value *index = lengths_scan_begin(builder, count);
  Value *ends = lengths_scan_end(builder, emit_index(builder, measures.at[0], VALUES(index)));
  Value *total = as_size(desugarer, emit_length_before(builder, ends, count));

  Values results = values_copy(desugarer->scratch, values_drop(measures, 1));
  for (size_t i = 0; i < results.count; i++) {
    Values shape = with_first_size(desugarer, values_drop(results.at[i]->type.sizes, 1), total);
    results.at[i] = open_new_array(builder, (Type){results.at[i]->type.scalar, shape});
  }
  write_rows(desugarer, op, results, ends);
  for (size_t i = 0; i < results.count; i++) {
    results.at[i] = emit_close(builder, results.at[i]).at[0];
  }
  segmap_begin(builder, VALUES(as_size(desugarer, emit_immediate(builder, OP_ADD, count, 1))));
  Value *offset = emit_length_before(builder, ends, builder->region->parameters.at[0]);
  return values_concat(desugarer->scratch, results, body_end(builder, VALUES(offset)));
}
