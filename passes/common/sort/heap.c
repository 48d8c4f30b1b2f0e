// Sorts or selects inside a thread. A heap of the row's positions, least key on top, is built in
// linear time, and as many are taken from it as the results keep.
#include "passes/common/sort/sort.h"

typedef struct {
  const Ordering *ordering;
  Builder *builder;
  Values row;
} RowHeap;

// Whether the row's element at one position sorts before that at another.
static Value *precedes(const RowHeap *heap, Value *first, Value *second) {
  const Ordering *ordering = heap->ordering;
  Value *positions[] = {first, second};
  Value *keys[2];
  for (size_t i = 0; i < COUNT_OF(keys); i++) {
    Values at = along_row(ordering, heap->row, positions[i]);
    keys[i] =
        emit_key(heap->builder, ordering->code, emit_index(heap->builder, ordering->keys, at));
  }
  return emit_precedes(heap->builder, VALUES(keys[0], first), VALUES(keys[1], second));
}

// The child of a node that should move up into it, in preference to `position`, or -1.
static Value *rising_child(const RowHeap *heap, Value *nodes, Value *size, Value *node,
                           Value *position) {
  Builder *builder = heap->builder;
  Value *none = literal_i64(builder, -1);
  Value *left = emit_immediate(builder, OP_ADD, emit_add(builder, node, node), 1);
  Op *has_child = if_begin(builder, emit_binary(builder, OP_LT, left, size));
  Value *last = emit_immediate(builder, OP_SUB, size, 1);
  Value *right = emit_binary(builder, OP_MIN, emit_immediate(builder, OP_ADD, left, 1), last);
  Value *on_left = emit_index(builder, nodes, VALUES(left));
  Value *on_right = emit_index(builder, nodes, VALUES(right));
  Value *is_right = precedes(heap, on_right, on_left);
  Value *child = emit_select(builder, is_right, right, left);
  Value *rises = precedes(heap, emit_select(builder, is_right, on_right, on_left), position);
  if_else(builder, has_child, VALUES(emit_select(builder, rises, child, none)));
  return body_end(builder, VALUES(none)).at[0];
}

// Puts a position at a node, or below it if its children come first.
static Value *sift_down(const RowHeap *heap, Value *nodes, Value *size, Value *node,
                        Value *position) {
  Builder *builder = heap->builder;
  Value *first_child = rising_child(heap, nodes, size, node, position);
  Op *loop = op_begin(builder, OP_WHILE, VALUES(nodes, node, first_child));
  Values state = region_begin(builder, loop);
  region_end(builder, VALUES(emit_immediate(builder, OP_GE, state.at[2], 0)));

  state = region_begin(builder, loop);
  Value *child = state.at[2];
  Value *risen = emit_index(builder, state.at[0], VALUES(child));
  nodes = emit_update_row(builder, state.at[0], VALUES(state.at[1]), risen);
  Value *next_child = rising_child(heap, nodes, size, child, position);
  state = body_end(builder, VALUES(nodes, child, next_child));
  return emit_update_row(builder, state.at[0], VALUES(state.at[1]), position);
}

// Builds the heap bottom-up. Node k starts with position k, which then sifts down.
static Value *build_heap(const RowHeap *heap) {
  Builder *builder = heap->builder;
  Value *length = heap->ordering->length;
  Value *last = emit_immediate(builder, OP_SUB, length, 1);
  for_begin(builder, length, VALUES(emit_scratch(builder, (Type){SCALAR_I64, VALUES(length)})));
  Values state = builder->region->parameters;
  Value *node = emit_sub(builder, last, state.at[0]);
  return body_end(builder, VALUES(sift_down(heap, state.at[1], length, node, node))).at[0];
}

static Values empty_results(const Ordering *ordering) {
  Values arrays = values_concat(ordering->arena, VALUES(ordering->keys), ordering->values);
  for (size_t i = 0; i < arrays.count; i++) {
    arrays.at[i] =
        emit_scratch(ordering->builder, (Type){arrays.at[i]->type.scalar, VALUES(ordering->kept)});
  }
  if (ordering->code == OP_TOPK) {
    Value *positions = emit_scratch(ordering->builder, (Type){SCALAR_I64, VALUES(ordering->kept)});
    VECTOR_PUSH(ordering->arena, &arrays, positions);
  }
  return arrays;
}

// Takes the top of the heap for each element of the results.
static Values order_row(const RowHeap *heap) {
  Builder *builder = heap->builder;
  const Ordering *ordering = heap->ordering;
  Value *nodes = build_heap(heap);
  Values state = values_concat(ordering->arena, VALUES(nodes), empty_results(ordering));
  for_begin(builder, ordering->kept, state);
  Value *taken = builder->region->parameters.at[0];
  state = values_copy(ordering->arena, loop_carried(builder->region));

  Value *top = literal_i64(builder, 0);
  Values elements =
      ordering_results_at(ordering, heap->row, emit_index(builder, state.at[0], VALUES(top)));
  for (size_t i = 0; i < elements.count; i++) {
    state.at[1 + i] = emit_update_row(builder, state.at[1 + i], VALUES(taken), elements.at[i]);
  }
  Value *size = emit_immediate(builder, OP_SUB, emit_sub(builder, ordering->length, taken), 1);
  Value *moved = emit_index(builder, state.at[0], VALUES(size));
  state.at[0] = sift_down(heap, state.at[0], size, top, moved);
  return values_drop(body_end(builder, state), 1);
}

Values order_by_heap(const Ordering *ordering) {
  Builder *builder = ordering->builder;
  if (ordering->rows.count == 0) {
    return order_row(&(RowHeap){ordering, builder, NO_VALUES});
  }
  segmap_begin(builder, ordering->rows);
  return body_end(builder, order_row(&(RowHeap){ordering, builder, builder->region->parameters}));
}
