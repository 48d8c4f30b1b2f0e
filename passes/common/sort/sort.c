#include "passes/common/sort/sort.h"

#include "ir/guards.h"
#include "kernels/sort/costs.h"

Ordering ordering_new(Builder *builder, Arena *arena, Opcode code, Values arrays, Value *kept) {
  arrays = values_copy(arena, arrays);
  Values sizes = arrays.at[0]->type.sizes;
  Value *length = sizes.at[sizes.count - 1];
  return (Ordering){.builder = builder,
                    .arena = arena,
                    .code = code,
                    .keys = arrays.at[0],
                    .values = values_drop(arrays, 1),
                    .rows = values_slice(sizes, 0, sizes.count - 1),
                    .length = length,
                    .kept = kept ? kept : length,
                    .bits = literal_i64(builder, (int64_t)key_bits(arrays.at[0]->type.scalar))};
}

Values along_row(const Ordering *ordering, Values row, Value *last) {
  return values_concat(ordering->arena, row, VALUES(last));
}

Values ordering_results_at(const Ordering *ordering, Values row, Value *position) {
  Values arrays = values_concat(ordering->arena, VALUES(ordering->keys), ordering->values);
  Values elements = emit_rows(ordering->builder, arrays, along_row(ordering, row, position));
  return ordering->code == OP_TOPK ? along_row(ordering, elements, position) : elements;
}

// Leaves the op to the kernels that sort in shared memory, and merge.
static Values order_in_blocks(const Ordering *ordering) {
  Builder *builder = ordering->builder;
  Op *op = op_begin(builder, ordering->code, VALUES(ordering->keys));
  op->attributes.flags |= FLAG_IN_BLOCK;
  if (ordering->code == OP_TOPK) {
    op_add(builder->module, op, LABEL_K, VALUES(ordering->kept));
  } else {
    op_add(builder->module, op, LABEL_VALUES, ordering->values);
  }
  return op_end(builder, op);
}

static SortSizes sizes_of_ordering(const Ordering *ordering) {
  size_t value_bytes = ordering->code == OP_TOPK ? sizeof(int64_t) : 0;
  for (size_t i = 0; i < ordering->values.count; i++) {
    value_bytes += scalar_bytes(ordering->values.at[i]->type.scalar);
  }
  return (SortSizes){ordering->keys->type.scalar, value_bytes,
                     emit_product(ordering->builder, ordering->rows), ordering->length,
                     ordering->kept};
}

static Value *emit_merging_is_cheaper(const Ordering *ordering) {
  Estimator *estimator = estimator_on_host(ordering->builder, ordering->arena, NULL);
  SortSizes sizes = sizes_of_ordering(ordering);
  Cost merging = merge_sort_cost(estimator, sizes, plan_merges(estimator, sizes, NULL));
  Cost by_digits = radix_sort_cost(estimator, sizes, ordering->bits);
  if (ordering->code == OP_TOPK) {
    by_digits = radix_select_cost(estimator, sizes, cheaper_cost(estimator, merging, by_digits));
  }
  return emit_is_cheaper(estimator, merging, by_digits);
}

static Value *emit_prefers_merging(const Ordering *ordering) {
  Builder *builder = ordering->builder;
  Value *fallback = literal_i64(builder, 0);
  if (!ordering->spares_memory) {
    Value *never = literal_i64(builder, INT64_MAX);
    fallback = emit_select(builder, emit_merging_is_cheaper(ordering), never, fallback);
  }
  Value *radix_from = emit_tuning(builder, "sort.radix_from", fallback);
  return emit_binary(builder, OP_LT, ordering->length,
                     emit_immediate(builder, OP_MIN, radix_from, MAX_MERGED));
}

Values order_in_parallel(const Ordering *ordering) {
  Builder *builder = ordering->builder;
  Value *suits_blocks = emit_immediate(builder, OP_LE, ordering->length, MAX_SORTED_IN_BLOCK);
  if (ordering->code == OP_TOPK) {
    Value *keeps_few = emit_immediate(builder, OP_LE, ordering->kept, MAX_SELECTED_IN_BLOCK);
    suits_blocks = emit_or(builder, suits_blocks, keeps_few);
  }
  if (value_is_integer(suits_blocks, 1)) {
    return order_in_blocks(ordering);
  }
  Op *choice = if_begin(builder, emit_or(builder, suits_blocks, emit_prefers_merging(ordering)));
  if_else(builder, choice, order_in_blocks(ordering));
  return body_end(builder, ordering->code == OP_TOPK ? select_by_digits(ordering)
                                                     : sort_by_digits(ordering));
}

void rewrite_ordering(Rewriter *rewriter, const Op *op, Values (*order)(const Ordering *ordering)) {
  // The algorithms stay within their arrays, whatever the keys are.
  emit_as_proved(rewriter->builder);
  Values arrays = rewritten_all(rewriter, op->code == OP_TOPK ? op_inputs(op) : op->operands);
  Value *kept = op->code == OP_TOPK ? rewritten(rewriter, op_value(op, LABEL_K)) : NULL;
  Ordering ordering =
      ordering_new(rewriter->builder, rewriter->values.arena, op->code, arrays, kept);
  rewrite_bind_all(rewriter, op->results, order(&ordering));
}
