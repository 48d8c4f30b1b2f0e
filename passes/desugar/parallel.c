// Maps, reductions and scans become segops over one axis. Scatters, histograms and accumulator
// scopes become contributions between an `open` and a `close`.
#include "passes/desugar/desugar.h"

#include "passes/common/idioms.h"

static Op *begin_over_rows(Desugarer *desugarer, const Op *op, Opcode code, Values arrays) {
  return begin_replacement(desugarer, op, code, VALUES(value_size(arrays.at[0], 0)));
}

Values desugar_map(Desugarer *desugarer, const Op *op) {
  Values arrays = new_operands(desugarer, op, LABEL_NONE);
  Op *segmap = begin_over_rows(desugarer, op, OP_SEGMAP, arrays);
  Values indices = region_begin(desugarer->builder, segmap);
  Values rows = emit_rows(desugarer->builder, arrays, indices);
  rows = inline_region(&desugarer->rewriter, op->regions.at[0], rows);
  return body_end(desugarer->builder, with_outer_sizes(desugarer, segmap, rows));
}

// Copies an operator into the op that replaces its own. An `open` gives its operator indices before
// the operands, which a `hist` does not take.
static void add_operator(Desugarer *desugarer, Op *replacement, const Region *old) {
  Values parameters = region_begin(desugarer->builder, replacement);
  rewrite_bind_all(&desugarer->rewriter, old->parameters,
                   values_drop(parameters, parameters.count - old->parameters.count));
  Values right = values_drop(parameters, parameters.count - old->yields.count);
  region_end(desugarer->builder, desugar_region(desugarer, old, right));
}

Values desugar_reduce_or_scan(Desugarer *desugarer, const Op *op) {
  Builder *builder = desugarer->builder;
  Values arrays = new_operands(desugarer, op, LABEL_NONE);
  Values neutral = new_operands(desugarer, op, LABEL_INIT);
  for (size_t i = 0; i < neutral.count; i++) {
    neutral.at[i] =
        emit_with_shape(desugarer->builder, neutral.at[i], type_row(arrays.at[i]->type, 1).sizes);
  }
  Op *segop =
      begin_over_rows(desugarer, op, op->code == OP_SCAN ? OP_SEGSCAN : OP_SEGREDUCE, arrays);
  op_add(builder->module, segop, LABEL_INIT, neutral);
  region_end(builder, emit_rows(desugarer->builder, arrays, region_begin(builder, segop)));
  add_operator(desugarer, segop, op_operator(op));
  if (op->code == OP_SCAN) {
    region_end(builder, values_drop(region_begin(builder, segop), 1));
  }
  return op_end(builder, segop);
}

// Chunks may have any size, so the whole input is one.
Values desugar_stream(Desugarer *desugarer, const Op *op) {
  Arena *scratch = desugarer->scratch;
  Values arrays = new_operands(desugarer, op, LABEL_NONE);
  Values carried = new_operands(desugarer, op, LABEL_INIT);
  Value *length = value_size(arrays.at[0], 0);
  Values arguments = values_concat(scratch, VALUES(length), carried);
  const Region *body = op->regions.at[0];
  rewrite_bind_all(&desugarer->rewriter, body->parameters,
                   values_concat(scratch, arguments, arrays));
  Values results = desugar_region(desugarer, body, carried);
  for (size_t i = 0; i < results.count; i++) {
    Values shape = values_copy(scratch, (i < carried.count ? carried : results).at[i]->type.sizes);
    if (i >= carried.count) {
      require_equal_sizes(desugarer, VALUES(length), values_slice(shape, 0, 1));
      shape.at[0] = length;
    }
    results.at[i] = emit_with_shape(desugarer->builder, results.at[i], shape);
  }
  return results;
}

static Value *open_accumulator(Desugarer *desugarer, const Op *op, Values destinations,
                               size_t rank) {
  Builder *builder = desugarer->builder;
  Op *open = begin_replacement(desugarer, op, OP_OPEN, destinations);
  op_add(builder->module, open, LABEL_RANK, VALUES(literal_i64(builder, (int64_t)rank)));
  op_add(builder->module, open, LABEL_INIT, new_operands(desugarer, op, LABEL_INIT));
  if (op_operator(op)) {
    add_operator(desugarer, open, op_operator(op));
  }
  return op_end(builder, open).at[0];
}

// Opens the accumulators of a scatter, a histogram or an `accumulate`. With an operator there is
// one, which combines all destinations at once. Without, each destination has its own, which takes
// single scalars.
static Values open_destinations(Desugarer *desugarer, const Op *op, size_t rank) {
  Values destinations = new_operands(desugarer, op, LABEL_NONE);
  if (op_operator(op)) {
    return values_repeat(desugarer->scratch, open_accumulator(desugarer, op, destinations, rank),
                         1);
  }
  for (size_t i = 0; i < destinations.count; i++) {
    Value *destination = destinations.at[i];
    destinations.at[i] =
        open_accumulator(desugarer, op, VALUES(destination), value_rank(destination));
  }
  return destinations;
}

static Values close_all(Desugarer *desugarer, Values accumulators) {
  Values arrays = NO_VALUES;
  for (size_t i = 0; i < accumulators.count; i++) {
    values_append(desugarer->scratch, &arrays, emit_close(desugarer->builder, accumulators.at[i]));
  }
  return arrays;
}

static void overwrite_row(Desugarer *desugarer, Value *accumulator, Values at, Value *row) {
  Builder *builder = desugarer->builder;
  if (!value_is_array(row)) {
    emit_contribute(builder, accumulator, at, VALUES(row));
    return;
  }
  Values within = segmap_begin(builder, row->type.sizes)->regions.at[0]->parameters;
  Value *element = emit_index(builder, row, within);
  emit_contribute(builder, accumulator, values_concat(desugarer->scratch, at, within),
                  VALUES(element));
  body_end(builder, NO_VALUES);
}

static void contribute_to_all(Desugarer *desugarer, Values accumulators, Values at, Values rows) {
  at = as_indices(desugarer, at);
  if (op_operator(accumulators.at[0]->op)) {
    emit_contribute(desugarer->builder, accumulators.at[0], at, rows);
    return;
  }
  for (size_t i = 0; i < rows.count; i++) {
    overwrite_row(desugarer, accumulators.at[i], at, rows.at[i]);
  }
}

Values desugar_scatter_or_hist(Desugarer *desugarer, const Op *op) {
  Values positions = new_operands(desugarer, op, LABEL_AT);
  Values accumulators = open_destinations(desugarer, op, positions.count);
  Op *segmap = begin_over_rows(desugarer, op, OP_SEGMAP, positions);
  Values indices = region_begin(desugarer->builder, segmap);
  Values at = emit_rows(desugarer->builder, positions, indices);
  Values rows = emit_rows(desugarer->builder, new_operands(desugarer, op, LABEL_VALUES), indices);
  contribute_to_all(desugarer, accumulators, at, rows);
  body_end(desugarer->builder, NO_VALUES);
  return close_all(desugarer, accumulators);
}

Values desugar_accumulate(Desugarer *desugarer, const Op *op) {
  const Region *body = op->regions.at[0];
  Values *accumulators = ARENA_NEW(desugarer->scratch, Values);
  *accumulators = open_destinations(desugarer, op, op_index_count(op));
  map_put(&desugarer->accumulators, body->parameters.at[0], accumulators);
  Values others = rewrite_ops(&desugarer->rewriter, body);
  return values_concat(desugarer->scratch, close_all(desugarer, *accumulators), others);
}

void desugar_contribute(Desugarer *desugarer, const Op *op) {
  const Value *accumulator = op->operands.at[0];
  Values destinations = new_operands(desugarer, accumulator_scope(accumulator), LABEL_NONE);
  Values at = new_operands(desugarer, op, LABEL_AT);
  Values rows = new_operands(desugarer, op, LABEL_VALUES);
  for (size_t i = 0; i < rows.count; i++) {
    require_equal_sizes(desugarer, type_row(destinations.at[i]->type, at.count).sizes,
                        rows.at[i]->type.sizes);
  }
  if (desugarer->measured && !value_is_inside_op(accumulator, desugarer->measured)) {
    return;
  }
  const Values *accumulators = map_get(&desugarer->accumulators, accumulator);
  contribute_to_all(desugarer, *accumulators, at, rows);
}
