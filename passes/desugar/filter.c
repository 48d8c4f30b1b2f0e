// A filter becomes a map that computes the flags, and a segfilter that packs the flagged elements.
// Fusion joins the two, unless the map has parallelism of its own inside.
//
// A segfilter packs only scalars, and not too many. For any other input it packs the positions of
// the rows, and a second map gathers those.
#include "passes/desugar/desugar.h"

#include "ir/analysis/segops.h"
#include "passes/common/filters.h"
#include "passes/common/idioms.h"

// Returns the count, and then the packed arrays: the kept positions, and the kept elements of each
// vector. Positions that nothing gathers by are dead code.
static Values pack(Desugarer *desugarer, const Op *op, Value *flags, Values vectors) {
  Builder *builder = desugarer->builder;
  Op *segfilter = segfilter_begin(builder, value_size(flags, 0), 1 + vectors.count);
  segfilter->attributes.flags |= op->attributes.flags & SCHEDULE_FLAGS;
  Values index = builder->region->parameters;
  Value *keep = emit_index(builder, flags, index);
  Values elements = emit_rows(builder, vectors, index);
  Values results =
      body_end(builder, values_concat(desugarer->scratch, VALUES(keep, index.at[0]), elements));
  if (op_is_in_thread(segfilter) || is_marked_sequential(segfilter)) {
    Rewriter copier = rewriter_new(builder, desugarer->scratch, NULL, NULL);
    results = emit_filter_as_scan(&copier, segfilter);
    op_remove(segfilter);
  }
  return results;
}

static Value *gather_rows(Desugarer *desugarer, const Op *op, Value *array, Value *positions) {
  Builder *builder = desugarer->builder;
  Arena *scratch = desugarer->scratch;
  Values shape = values_concat(scratch, positions->type.sizes, values_drop(array->type.sizes, 1));
  Values at = region_begin(builder, begin_replacement(desugarer, op, OP_SEGMAP, shape));
  Value *position = emit_index(builder, positions, values_slice(at, 0, 1));
  at = values_concat(scratch, VALUES(position), values_drop(at, 1));
  return body_end(builder, VALUES(emit_index(builder, array, at))).at[0];
}

Values desugar_filter(Desugarer *desugarer, const Op *op) {
  Builder *builder = desugarer->builder;
  Values arrays = new_operands(desugarer, op, LABEL_NONE);
  Value *flags = desugar_map(desugarer, op).at[0];

  bool *is_packed = ARENA_ARRAY(desugarer->scratch, bool, arrays.count);
  Values vectors = NO_VALUES;
  size_t bytes = sizeof(int64_t);
  for (size_t i = 0; i < arrays.count; i++) {
    size_t own_bytes = scalar_bytes(arrays.at[i]->type.scalar);
    is_packed[i] = value_rank(arrays.at[i]) == 1 && bytes + own_bytes <= MAX_PACKED_BYTES;
    if (is_packed[i]) {
      VECTOR_PUSH(desugarer->scratch, &vectors, arrays.at[i]);
      bytes += own_bytes;
    }
  }
  Values packed = pack(desugarer, op, flags, vectors);

  // The count is never above the length. Saying so shows that it is modest (ir/modest.h).
  Value *count = emit_binary(builder, OP_MIN, values_take(&packed, 1).at[0], value_size(flags, 0));
  Values shape = VALUES(as_size(desugarer, count));
  Value *positions = emit_with_shape(builder, values_take(&packed, 1).at[0], shape);
  for (size_t i = 0; i < arrays.count; i++) {
    arrays.at[i] = is_packed[i] ? emit_with_shape(builder, values_take(&packed, 1).at[0], shape)
                                : gather_rows(desugarer, op, arrays.at[i], positions);
  }
  return arrays;
}
