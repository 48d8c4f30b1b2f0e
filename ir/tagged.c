#include "ir/tagged.h"

FlaggedPair segmented_begin(Builder *builder, Values left, Values right) {
  FlaggedPair pair = {values_drop(left, 1), values_drop(right, 1), values_slice(left, 0, 1),
                      values_slice(right, 0, 1)};
  if_else(builder, if_begin(builder, right.at[0]), pair.right);
  return pair;
}

Values segmented_end(Builder *builder, FlaggedPair pair, Values combined) {
  Values values = body_end(builder, combined);
  Value *holds_start = emit_or(builder, pair.left_tags.at[0], pair.right_tags.at[0]);
  return values_concat(&builder->module->arena, VALUES(holds_start), values);
}

// A `select` takes only scalars, so arrays need a branch.
static Values emit_choice(Builder *builder, Value *condition, Values if_true, Values if_false) {
  if (!values_contain_array(if_true)) {
    return emit_selects(builder, condition, if_true, if_false);
  }
  if_else(builder, if_begin(builder, condition), if_true);
  return body_end(builder, if_false);
}

FlaggedPair tagged_begin(Builder *builder, Values operands, size_t count) {
  Values left = values_slice(operands, 0, operands.count / 2);
  Values right = values_drop(operands, left.count);
  if (left.count > count) {
    if_begin(builder, emit_and(builder, left.at[count], right.at[count]));
  }
  return (FlaggedPair){values_slice(left, 0, count), values_slice(right, 0, count),
                       values_drop(left, count), values_drop(right, count)};
}

Values tagged_end(Builder *builder, FlaggedPair pair, Values combined) {
  if (pair.left_tags.count == 0) {
    return combined;
  }
  Arena *arena = &builder->module->arena;
  if_else(builder, builder->region->parent, values_concat(arena, combined, pair.right_tags));
  Values left = values_concat(arena, pair.left, pair.left_tags);
  Values right = values_concat(arena, pair.right, pair.right_tags);
  return body_end(builder, emit_choice(builder, pair.left_tags.at[0], left, right));
}

Values emit_untagged(Builder *builder, Values total, Values neutral) {
  Values values = values_slice(total, 0, neutral.count);
  return total.count > neutral.count
             ? emit_choice(builder, total.at[neutral.count], values, neutral)
             : values;
}
