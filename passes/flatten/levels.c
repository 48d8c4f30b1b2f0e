// Flattens a further level of a nest. Each element of an inner segop becomes a segment of a new
// nest, which is flattened in turn:
//
//   segmap(n) |i| {                  ends = a scan of the lengths
//     segmap(length) |j| {     =>    owners = for each element, its segment's number
//       ...                          segmap(total) |p| {
//     }                                i = owners[p];  j = p - (ends[i] - length)
//   }                                  ...
//                                    }
//
// If the inner sizes are the same for all segments, the new nest just has their axes too.
#include "passes/flatten/flatten.h"

#include "ir/analysis/segops.h"
#include "passes/common/positions.h"

// Each of these opens the new nest, starts the old segment's code, and gives the element's indices.

static Values regular_level_begin(Flattener *flattener, Values sizes) {
  Builder *builder = flattener->builder;
  segmap_begin(builder, values_concat(flattener->arena, VALUES(flattener->segments->count), sizes));
  Values indices = builder->region->parameters;
  segment_begin(flattener, indices.at[0]);
  return values_drop(indices, 1);
}

static Values irregular_level_begin(Flattener *flattener, Values sizes) {
  Builder *builder = flattener->builder;
  FlatLayout layout = dense_layout(flattener, sizes);
  Value *owners = emit_end_to_end(flattener, layout, NO_VALUES, SCALAR_I64).at[0];
  Values position = segmap_begin(builder, VALUES(layout.total))->regions.at[0]->parameters;
  NestPoint *point = segment_begin(flattener, emit_index(builder, owners, position));
  HomePart part =
      part_of(flattener, (Home){owners, layout.ends, layout.segments}, point_values(point, sizes));
  return emit_indices(builder, emit_sub(builder, position.at[0], part.start), part.sizes);
}

void emit_inner_nest(Flattener *flattener, const Op *op, Values arrays) {
  Builder *builder = flattener->builder;
  Values sizes = op_inputs(op);
  Values indices = any_is_inside_op(sizes, flattener->plan->root)
                       ? irregular_level_begin(flattener, sizes)
                       : regular_level_begin(flattener, sizes);
  Op *nest = builder->region->parent;
  nest->attributes.flags |= op->attributes.flags & SCHEDULE_FLAGS;
  Values yields = point_inline(flattener->point, op->regions.at[0], indices);
  for (size_t i = 0; i < arrays.count; i++) {
    write_part(flattener, part_for(flattener, arrays.at[i]), indices, yields.at[i]);
  }
  body_end(builder, NO_VALUES);
  flatten_segmap(flattener->plan->pass, builder, nest);
}

// The arrays are named as if they were results of the op.
Values emit_operands(Flattener *flattener, Op *op) {
  Values yields = op->regions.at[0]->yields;
  size_t count = op->code == OP_SEGSCAN ? yields.count : reduction_count(op);
  Values operands = NO_VALUES;
  for (size_t i = 0; i < count; i++) {
    Type type = type_array_of(flattener->arena, op_inputs(op), yields.at[i]->type);
    Value *array = value_new(flattener->builder->module, VALUE_RESULT, type);
    array->op = op;
    VECTOR_PUSH(flattener->arena, &operands, array);
  }
  Values mapped = op->code == OP_SEGSCAN ? NO_VALUES : values_drop(op->results, count);
  open_homes(flattener, op, operands);
  emit_inner_nest(flattener, op, values_concat(flattener->arena, operands, mapped));
  close_homes(flattener, operands);
  return operands;
}
