// Turns a `match` into branches. A few cases are tested one after another. Many are searched by
// halves, so that neither the depth of the code nor the tests that a thread makes grow with them.
#include "passes/desugar/desugar.h"

#include <stdlib.h>

enum {
  MAX_CASES_IN_CHAIN = 8
};

typedef struct {
  uint64_t key;
  size_t arm;
} MatchCase;

typedef struct {
  Desugarer *desugarer;
  const Op *match;
  Value *key; // The subject, as a u64.
} CaseSearch;

static Values emit_arm(Desugarer *desugarer, const Op *match, size_t arm) {
  return rewrite_ops(&desugarer->rewriter, match->regions.at[arm]);
}

static Values test_in_turn(Desugarer *desugarer, const Op *match, Value *subject) {
  Builder *builder = desugarer->builder;
  Values cases = op_group(match, LABEL_CASES);
  for (size_t arm = 0; arm < cases.count; arm++) {
    Op *branch = if_begin(builder, emit_binary(builder, OP_EQ, subject, cases.at[arm]));
    if_else(builder, branch, emit_arm(desugarer, match, arm));
  }
  Values results = emit_arm(desugarer, match, cases.count);
  for (size_t arm = 0; arm < cases.count; arm++) {
    results = body_end(builder, results);
  }
  return results;
}

static int compare_cases(const void *first, const void *second) {
  const MatchCase *a = first;
  const MatchCase *b = second;
  if (a->key != b->key) {
    return a->key < b->key ? -1 : 1;
  }
  return (a->arm > b->arm) - (a->arm < b->arm);
}

// Sorts the cases, keeps the first arm of each key, and gives how many are left.
static size_t sort_cases(MatchCase *cases, size_t count) {
  qsort(cases, count, sizeof *cases, compare_cases);
  size_t kept = 1;
  for (size_t i = 1; i < count; i++) {
    if (cases[i].key != cases[kept - 1].key) {
      cases[kept++] = cases[i];
    }
  }
  return kept;
}

static Op *if_below(const CaseSearch *search, uint64_t key) {
  Builder *builder = search->desugarer->builder;
  return if_begin(builder, emit_immediate(builder, OP_LT, search->key, (int64_t)key));
}

// Whether the subject is among the cases. A run of keys with no gap takes one test.
static Value *emit_is_among(const CaseSearch *search, const MatchCase *cases, size_t count) {
  Builder *builder = search->desugarer->builder;
  if (cases[count - 1].key - cases[0].key == count - 1) {
    Value *distance = emit_immediate(builder, OP_SUB, search->key, (int64_t)cases[0].key);
    return emit_immediate(builder, OP_LT, distance, (int64_t)count);
  }
  size_t half = count / 2;
  Op *branch = if_below(search, cases[half].key);
  if_else(builder, branch, VALUES(emit_is_among(search, cases, half)));
  return body_end(builder, VALUES(emit_is_among(search, cases + half, count - half))).at[0];
}

// Runs the arm of the subject's case, given that the subject is among these cases.
static Values emit_its_arm(const CaseSearch *search, const MatchCase *cases, size_t count) {
  Builder *builder = search->desugarer->builder;
  if (count == 1) {
    return emit_arm(search->desugarer, search->match, cases[0].arm);
  }
  size_t half = count / 2;
  Op *branch = if_below(search, cases[half].key);
  if_else(builder, branch, emit_its_arm(search, cases, half));
  return body_end(builder, emit_its_arm(search, cases + half, count - half));
}

Values desugar_match(Desugarer *desugarer, const Op *op) {
  Builder *builder = desugarer->builder;
  Value *subject = new_operand(desugarer, op, LABEL_NONE);
  Values literals = op_group(op, LABEL_CASES);
  if (literals.count <= MAX_CASES_IN_CHAIN) {
    return test_in_turn(desugarer, op, subject);
  }
  MatchCase *cases = ARENA_ARRAY(desugarer->scratch, MatchCase, literals.count);
  for (size_t arm = 0; arm < literals.count; arm++) {
    cases[arm] = (MatchCase){emit_cast(builder, literals.at[arm], SCALAR_U64)->bits, arm};
  }
  size_t count = sort_cases(cases, literals.count);
  CaseSearch search = {desugarer, op, emit_cast(builder, subject, SCALAR_U64)};
  Op *branch = if_begin(builder, emit_is_among(&search, cases, count));
  if_else(builder, branch, emit_its_arm(&search, cases, count));
  return body_end(builder, emit_arm(desugarer, op, literals.count));
}
