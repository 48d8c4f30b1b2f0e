#include "passes/avoid_copies/edits.h"

// Types may name the result, so it stays, as that of a `select` which the simplifier removes.
Op *replace_read(Op *read, Value *element) {
  Builder builder = builder_before(read->parent->function->module, read);
  Op *same = op_begin(&builder, OP_SELECT, VALUES(literal_bool(&builder, true), element, element));
  op_end(&builder, same);
  same->results.at[0] = read->results.at[0];
  same->results.at[0]->op = same;
  op_remove(read);
  return same;
}

static void replace_all(const Rewriter *rewriter, Values values) {
  for (size_t i = 0; i < values.count; i++) {
    values.at[i] = rewritten(rewriter, values.at[i]);
  }
}

void replace_arrays(Rewriter *rewriter, const Region *region) {
  FOR_EACH_OP (op, region) {
    replace_all(rewriter, op->operands);
    for (size_t i = 0; i < op->regions.count; i++) {
      replace_arrays(rewriter, op->regions.at[i]);
    }
  }
  replace_all(rewriter, region->yields);
}
