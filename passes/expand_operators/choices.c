// An operator that keeps one of its operands, such as the row with the greatest key, is a branch
// whose arms only yield. As a map of selects it has no branch, and is distributed like any map.
#include "ir/guards.h"
#include "passes/common/idioms.h"
#include "passes/expand_operators/expand.h"

Values select_rows(Builder *builder, Value *condition, Values if_true, Values if_false) {
  Values rows = values_copy(&builder->module->arena, if_true);
  for (size_t i = 0; i < rows.count; i++) {
    bool is_array = value_is_array(rows.at[i]);
    Values at = is_array ? segmap_begin(builder, rows.at[i]->type.sizes)->regions.at[0]->parameters
                         : NO_VALUES;
    Values pair = emit_rows(builder, VALUES(if_true.at[i], if_false.at[i]), at);
    Value *element = emit_select(builder, condition, pair.at[0], pair.at[1]);
    rows.at[i] = is_array ? body_end(builder, VALUES(element)).at[0] : element;
  }
  return rows;
}

static bool is_choice_of_rows(const Op *op) {
  if (op->code != OP_IF || op->regions.at[0]->first || op->regions.at[1]->first) {
    return false;
  }
  for (size_t i = 0; i < op->results.count; i++) {
    if (!values_equal(op->regions.at[0]->yields.at[i]->type.sizes,
                      op->regions.at[1]->yields.at[i]->type.sizes)) {
      return false;
    }
  }
  return values_contain_array(op->results);
}

static bool replace_choice(Rewriter *rewriter, Op *op) {
  if (!is_choice_of_rows(op)) {
    return false;
  }
  emit_as_proved(rewriter->builder);
  Values if_true = rewritten_all(rewriter, op->regions.at[0]->yields);
  Values if_false = rewritten_all(rewriter, op->regions.at[1]->yields);
  Value *condition = rewritten(rewriter, op->operands.at[0]);
  rewrite_bind_all(rewriter, op->results,
                   select_rows(rewriter->builder, condition, if_true, if_false));
  return true;
}

Values rewrite_operator(Rewriter *rewriter, const Region *combine) {
  RewriteHook hook = rewriter->hook;
  rewriter->hook = replace_choice;
  Values yields = rewrite_ops(rewriter, combine);
  rewriter->hook = hook;
  return yields;
}
