// What fusion needs to know of an op in order to move or repeat it.
#include "passes/fuse/fuse.h"

#include "ir/walk.h"

enum {
  DIVISION_COST = 4
};

static unsigned contents_of(const Op *op) {
  switch (op->code) {
  case OP_ASSERT:
  case OP_CALL:
    return HAS_ASSERTS;
  case OP_CHECK:
    return HAS_CHECKS;
  case OP_CONTRIBUTE:
    return HAS_CONTRIBUTIONS;
  case OP_FOR:
  case OP_WHILE:
    return HAS_LOOPS;
  case OP_IF:
    return 0;
  default:
    if (op_is_segop(op) || op_is_ordering(op)) {
      return HAS_SEGOPS;
    }
    return op_calls_library(op) || op_has_trait(op, TRAIT_DISTINCT) ? HAS_COSTLY_OPS : 0;
  }
}

typedef struct {
  const Fusion *fusion;
  const Op *subject;
  Summary summary;
} Survey;

static void note_arrays(Survey *survey, Values values) {
  for (size_t i = 0; i < values.count; i++) {
    size_t update = next_update(&survey->fusion->aliases, values.at[i], survey->subject);
    summary_add(&survey->summary, (Summary){.deadline = update});
  }
}

// An accumulator's operator runs where the contribution is made.
static bool note_op(Op *op, void *state) {
  Survey *survey = state;
  if (op == survey->subject && op_is_segop(op)) {
    return false;
  }
  Summary *summary = &survey->summary;
  summary->contents |= contents_of(op);
  summary->cost += op_has_trait(op, TRAIT_DIVIDES) ? DIVISION_COST : 1;
  summary->reads += op->code == OP_INDEX;
  const Op *scope = op->code == OP_CONTRIBUTE ? accumulator_scope(op->operands.at[0]) : NULL;
  if (scope && op_operator(scope)) {
    walk_region(op_operator(scope), note_op, survey);
    note_arrays(survey, region_free_values(survey->fusion->pass->scratch, op_operator(scope)));
  }
  return false;
}

Summary summarize(const Fusion *fusion, Op *op, Values free) {
  Survey survey = {fusion, op, {.deadline = NEVER}};
  walk_op(op, note_op, &survey);
  note_arrays(&survey, free);
  return survey.summary;
}

void summary_add(Summary *total, Summary more) {
  total->contents |= more.contents;
  total->cost += more.cost;
  total->reads += more.reads;
  total->deadline = more.deadline < total->deadline ? more.deadline : total->deadline;
}
