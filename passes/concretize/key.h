// The key of a variant: the decisions that an entry's code depends on, as one flat string of bytes.
// It says nothing else about sizes, so few keys serve all calls.
#ifndef HEDDLE_PASSES_CONCRETIZE_KEY_H
#define HEDDLE_PASSES_CONCRETIZE_KEY_H

#include "ir/specialization.h"
#include "passes/concretize/size_expr.h"
#include "support/words.h"

enum {
  // Decisions beyond these limits are left to the code, which bounds the cost of a call.
  MAX_KEY_BYTES = 256,
  MAX_KEY_EXPRS = UINT8_MAX + 1,
};

// The comments give the expressions that each kind looks at, and the bytes that it puts in the key.
typedef enum {
  DECIDE_RESULTS, // One that is 0 if every result is empty. One bool, which zeroes the rest.
  DECIDE_LAYOUT,  // None. One ArgumentLayout.
  DECIDE_EXTENT,  // The size of a resized, constructed or top-k axis. One AxisExtent.
  DECIDE_UNIT,    // The length of a reduction or a scan. One bool: whether it is 1.
  DECIDE_EXPAND,  // An axis's sizes before and after. One bool: whether they differ.
  DECIDE_RESHAPE, // The sizes before and after. For each an AxisExtent, as below.
  DECIDE_LOOPS, // One that is 1 if loops keep their sizes. One bool; if false, it zeroes the rest.
} DecisionKind;

// Whether a size is 0, 1 or more. In a reshape, the longer axes fall into *runs*: the shortest
// groups that have as many elements after it as before. From [2][3][4] to [6][2][2], one run is
// 2 * 3 = 6 and the next is 4 = 2 * 2. An axis in run r has EXTENT_LONGER + r. An empty array has
// no runs, and each of its axes before the reshape has EXTENT_EMPTY, whatever its size.
typedef enum {
  EXTENT_EMPTY,
  EXTENT_UNIT,
  EXTENT_LONGER
} AxisExtent;

typedef struct {
  DecisionKind kind;
  SizeOrigin origin;
  SizeExprs exprs;
  SizeExprs checks; // Expressions that are evaluated only to see that the op would not fail.
  size_t operand;   // Of a broadcast, from 1; otherwise 0.
  size_t axis;
  size_t rank; // Of an argument, or of what is reshaped.
  // Of a reshape that may regroup a transposition's axes. One more byte is then 0, or 1 more than
  // the axis that it *cuts*: the result's last axis is an even part of that, and all later ones.
  bool has_cut;
  size_t word;   // The position of an argument's first word.
  size_t offset; // Of its bytes in the key.
} Decision;

// What there is to decide about an entry, in program order.
typedef struct {
  VECTOR(Decision *) decisions;
  SizeExprs exprs; // Only those that the decisions need, in the order of their slots.
  size_t key_bytes;
  size_t word_count;
} KeyPlan;

typedef struct {
  union {
    uint8_t bytes[MAX_KEY_BYTES];
    uint64_t words[MAX_KEY_BYTES / sizeof(uint64_t) + 1]; // The last is filled up with zeros.
  };
  // If the arguments have no key, since they would make an op fail: the expression that shows it.
  const SizeExpr *misfit;
  int64_t slots[MAX_KEY_EXPRS];
} Key;

typedef VECTOR(uint64_t) ArgumentWords;

// All that a key can depend on of an argument.
typedef struct {
  size_t rank;
  const int64_t *sizes;
  const int64_t *strides; // Null if it is dense.
  uint64_t bits;          // A scalar's value, or an array's address.
} ArgumentShape;

// Appends the words of an argument, to find the key of a call that is not being made.
void argument_words_add(Arena *arena, ArgumentWords *words, ArgumentShape argument);

size_t decision_bytes(const Decision *decision);

// The words are laid out as in include/heddle/abi.h. Returns whether they have a key.
bool key_evaluate(const KeyPlan *plan, const uint64_t *words, Key *key);

static inline bool key_has_empty_results(const KeyPlan *plan, const uint8_t *key) {
  return plan->decisions.count > 0 && plan->decisions.at[0]->kind == DECIDE_RESULTS && key[0];
}

// The upper bits are the best mixed.
static inline uint64_t key_hash(const KeyPlan *plan, const Key *key) {
  uint64_t hash = 0;
  for (size_t i = 0; i * sizeof(uint64_t) < plan->key_bytes; i++) {
    hash = (hash ^ hash >> 32 ^ key->words[i]) * UINT64_C(0x9e3779b97f4a7c15);
  }
  return hash;
}

// How many of the plan's decisions the key has taken, from the first.
size_t key_decision_count(const KeyPlan *plan, const uint8_t *key);

// These put a decision, or the reason that there is no key, into a remark of the pass `concretize`.
Remark key_describe_decision(Arena *arena, const Decision *decision, const uint8_t *key);
Remark key_describe_misfit(Arena *arena, const Key *key);
// Such as "n, size 1 of xs, groups". Null if no decision depends on a size or a scalar.
const char *key_describe_inputs(Arena *arena, const KeyPlan *plan);

#endif
