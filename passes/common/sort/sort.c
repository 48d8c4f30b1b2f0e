#include "passes/common/sort/sort.h"

#include "ir/guards.h"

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

// Leaves the op to the kernels that sort in shared memory.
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

Values order_in_parallel(const Ordering *ordering) {
  Builder *builder = ordering->builder;
  Value *suits_blocks = emit_immediate(builder, OP_LE, ordering->length, MAX_SORTED_IN_BLOCK);
  if (ordering->code == OP_TOPK) {
    Value *keeps_few = emit_immediate(builder, OP_LE, ordering->kept, MAX_SELECTED_IN_BLOCK);
    suits_blocks = emit_or(builder, suits_blocks, keeps_few);
  }
  Op *choice = if_begin(builder, suits_blocks);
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
